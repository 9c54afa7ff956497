//! The management API: lists and single entities, by GET alone.

mod atom;
mod duration;
mod entity;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::rc::Rc;

use percent_encoding::{AsciiSet, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, DATE, HeaderValue};
use secrecy::ExposeSecret;
use url::Url;

pub use entity::{Entity, SUBSCRIPTIONS};

use super::credits::{READ_CREDITS, Share};
use super::errors::{Right, refusal, unreachable};
use super::namespace::{Namespace, RESERVED};
use super::tls;
use crate::model::{ErrorKind, Kind, SourceError};
use atom::{Document, Unreadable};

pub const PAGE: usize = 100;
/// A full page is about 250 KB, and about 1 MB if every entity has all its twelve access rules.
const MAX_REPLY_BYTES: usize = 4 << 20;
/// Service Bus allows at most 16,000 queues and topics, and 2,000 subscriptions to a topic.
const MAX_LISTED: usize = 20_000;
/// Offsets shift while entities are made, so one page can repeat another; this many in a row cannot.
const MAX_BARREN_PAGES: u32 = 3;
const ESCAPED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/').remove(b'$');

#[derive(Clone, Copy)]
pub enum Collection<'a> {
    Queues,
    Topics,
    Subscriptions(&'a Entity),
}

pub struct Management {
    namespace: Rc<Namespace>,
    client: OnceCell<reqwest::Client>,
}

impl Management {
    pub fn new(namespace: Rc<Namespace>) -> Self {
        Self { namespace, client: OnceCell::new() }
    }

    /// Pages to the end, and hands over each entity once. A deleted topic is `NotFound`.
    pub async fn list(
        &self,
        collection: Collection<'_>,
        mut take: impl FnMut(Entity) -> Result<(), SourceError>,
    ) -> Result<(), SourceError> {
        let mut seen = HashSet::new();
        let mut barren_pages = 0;
        // The link to the next page is never followed, so no credential goes where a reply says.
        for skip in (0..=MAX_LISTED).step_by(PAGE) {
            let (entities, more) = self.page(collection, skip).await?;
            let last = !more && entities.len() < PAGE;
            barren_pages += 1;
            for entity in entities {
                if seen.insert(entity.path.clone()) {
                    barren_pages = 0;
                    take(entity)?;
                }
            }
            if last {
                return Ok(());
            }
            if barren_pages == MAX_BARREN_PAGES {
                return Err(self.namespace.counted(invalid("repeats its pages and never ends")));
            }
        }
        let message = format!("a listing goes on past the limit of {MAX_LISTED} entities");
        let error = SourceError::new(ErrorKind::Limit, message)
            .with_fix("Name the entities to watch under `entities`.");
        Err(self.namespace.counted(error))
    }

    /// One page, and whether it links to another.
    pub async fn page(
        &self,
        collection: Collection<'_>,
        skip: usize,
    ) -> Result<(Vec<Entity>, bool), SourceError> {
        let (operation, path, kind) = match collection {
            Collection::Queues => ("list_queues", "$Resources/queues".into(), Kind::Queue),
            Collection::Topics => ("list_topics", "$Resources/topics".into(), Kind::Topic),
            Collection::Subscriptions(topic) => {
                ("list_subscriptions", format!("{}/subscriptions", topic.path), Kind::Subscription)
            }
        };
        let query = format!("$skip={skip}&$top={PAGE}&");
        self.get(operation, &path, &query, |body| match (parse(body)?, collection) {
            (None | Some(Document::Missing), Collection::Subscriptions(topic)) => {
                Err(missing(&topic.path))
            }
            (Some(Document::Feed { mut entities, more }), _)
                if entities.iter().all(|entity| entity.kind == kind) =>
            {
                if let Collection::Subscriptions(topic) = collection {
                    entities.iter_mut().for_each(|subscription| subscription.join(topic));
                }
                Ok((entities, more))
            }
            _ => Err(invalid("is not the list that was asked for")),
        })
        .await
    }

    /// One entity, or `None` when the service says that there is none. A subscription has yet to
    /// be joined to its topic.
    pub async fn entity(&self, path: &str) -> Result<Option<Entity>, SourceError> {
        self.get("get_entity", path, "", |body| match parse(body)? {
            Some(Document::Entry(entity)) => Ok(Some(*entity)),
            Some(Document::Feed { .. }) => Err(invalid("is a list in place of one entity")),
            Some(Document::Missing) | None => Ok(None),
        })
        .await
    }

    /// Whether the namespace is of the tier that has no topics.
    pub async fn is_basic(&self) -> bool {
        let basic = |body: Option<&[u8]>| {
            Ok(String::from_utf8_lossy(body.unwrap_or_default()).contains(&tier_element("Basic")))
        };
        self.get("get_namespace", "$namespaceinfo", "", basic).await == Ok(true)
    }

    /// `read` gets the body, or `None` for the service's own 404.
    async fn get<T>(
        &self,
        operation: &'static str,
        path: &str,
        query: &str,
        read: impl Fn(Option<&[u8]>) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let namespace = &*self.namespace;
        let attempt = async || {
            let base = namespace.endpoints()?.management;
            let client = self.client(&base).map_err(|error| namespace.counted(error))?;
            let url = format!(
                "{}/{}?{query}api-version=2021-05",
                base.as_str().trim_end_matches('/'),
                utf8_percent_encode(path, ESCAPED_IN_PATH)
            );
            let token = namespace.token("https", path).await?;
            let scheme = if token.is_bearer { "Bearer " } else { "" };
            let mut authorization =
                HeaderValue::try_from([scheme, token.text.expose_secret()].concat()).map_err(
                    |_| SourceError::new(ErrorKind::Unauthenticated, "the token is not plain text"),
                )?;
            authorization.set_sensitive(true);
            let request = client.get(url).header(AUTHORIZATION, authorization);

            let _permit = namespace.credits.acquire(Share::Counts, READ_CREDITS).await;
            namespace.credits.spent(READ_CREDITS);
            let reply = async { read(self.send(request, &base).await?.as_deref()) };
            namespace.meter.count(operation, reply).await
        };
        namespace.retrying(attempt).await
    }

    async fn send(
        &self,
        request: reqwest::RequestBuilder,
        base: &Url,
    ) -> Result<Option<Vec<u8>>, SourceError> {
        let broken = |error: reqwest::Error| unreachable(base, &error.without_url());
        let sent = self.namespace.clock.uptime();
        let mut response = request.send().await.map_err(broken)?;
        if let Some(date) = response.headers().get(DATE).and_then(|date| date.to_str().ok()) {
            self.namespace.clock.observe(date, sent);
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                let message = "a management reply is larger than the limit of 4 MiB";
                return Err(SourceError::new(ErrorKind::Limit, message));
            }
            body.extend_from_slice(&chunk);
        }
        match response.status().as_u16() {
            200 => Ok(Some(body)),
            // A proxy's own 404 page must not pass for a deletion.
            404 if body.is_empty() || body.starts_with(b"<Error") => Ok(None),
            404 => Err(invalid("is a 404 page that is not from Service Bus")),
            status => Err(refusal(status, &String::from_utf8_lossy(&body), Right::Read)),
        }
    }

    fn client(&self, base: &Url) -> Result<&reqwest::Client, SourceError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let builder = reqwest::Client::builder()
            .user_agent(concat!("queuewatch/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none());
        let builder = match base.scheme() {
            "http" => builder.tls_certs_only([]),
            _ => builder.tls_backend_preconfigured(rustls::ClientConfig::clone(&tls::config())),
        };
        let client = builder.build().map_err(|error| unreachable(base, &error))?;
        Ok(self.client.get_or_init(|| client))
    }
}

fn parse(body: Option<&[u8]>) -> Result<Option<Document>, SourceError> {
    body.map(atom::parse).transpose().map_err(|Unreadable(problem)| invalid(problem))
}

fn tier_element(tier: &str) -> String {
    format!("<MessagingSKU>{tier}</MessagingSKU>")
}

pub fn invalid(problem: &str) -> SourceError {
    SourceError::new(ErrorKind::InvalidReply, format!("the management API's reply {problem}"))
}

pub fn missing(path: &str) -> SourceError {
    SourceError::new(ErrorKind::NotFound, format!("the namespace has no entity named {path}"))
}
