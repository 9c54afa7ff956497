//! The management API: routing, rights, credits and paging.

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, Response, header, http::request::Parts};
use jiff::fmt::rfc2822::DateTimePrinter;

use super::{
    access::{covers, decode},
    atom,
    broker::SUBSCRIPTIONS,
    entity::{Entity, Kind, Settings},
    namespace::{Listing, Namespace, Operation},
};

const READ_CREDITS: u32 = 10;
const PAGE: usize = 100;

/// A status and its explanation.
type Refusal = (u16, String);

pub(super) fn answer(namespace: &mut Namespace, request: &Parts) -> Response<Full<Bytes>> {
    let path = decode(request.uri.path());
    let path = path.trim_matches('/');
    let operation = match path.to_ascii_lowercase().as_str() {
        _ if request.method != Method::GET => Operation::Other,
        "$namespaceinfo" => Operation::NamespaceInfo,
        "$resources/queues" => Operation::ListQueues,
        "$resources/topics" => Operation::ListTopics,
        path if path.ends_with("/subscriptions") => Operation::ListSubscriptions,
        _ => Operation::GetEntity,
    };
    let now = namespace.now();
    let admitted = admit(namespace, request, operation, path);
    let credits = if admitted.is_ok() { READ_CREDITS } else { 0 };
    let (status, body) = match admitted.and_then(|()| read(namespace, request, operation, path)) {
        Ok(body) => (200, body),
        Err((status, detail)) => (status, atom::error(status, &detail, path, now)),
    };
    namespace.log(operation, path, status, (credits, body.len()));
    let content_type = match status {
        200 if body.starts_with("<feed") => "application/atom+xml;type=feed;charset=utf-8",
        200 => "application/atom+xml;type=entry;charset=utf-8",
        _ => "application/xml; charset=utf-8",
    };
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&now);
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, content_type)
        .header(header::DATE, date.expect("a printable date"))
        .body(body.into())
        .expect("a valid response")
}

fn admit(
    namespace: &mut Namespace,
    request: &Parts,
    operation: Operation,
    path: &str,
) -> Result<(), Refusal> {
    let token = request.headers.get(header::AUTHORIZATION);
    let token = token.and_then(|t| t.to_str().ok()).unwrap_or_default();
    let grant = namespace.verify(token.strip_prefix("Bearer ").unwrap_or(token));
    let grant = grant.map_err(|why| (401, why.to_owned()))?;
    if !covers(&grant.scope, path) {
        return Err((401, "InvalidAudience: The token is for another resource.".into()));
    }
    let behaviour = &namespace.behaviour;
    let lists = matches!(operation, Operation::ListQueues | Operation::ListTopics);
    if !behaviour.manage || lists && !behaviour.list || namespace.is_denied(path) {
        return Err((401, "Manage,EntityRead claims required for this operation.".into()));
    }
    if !namespace.spend(READ_CREDITS) {
        let detail = "SubCode=50004. The namespace is being throttled. Please wait 10 seconds and try again.";
        return Err((namespace.behaviour.throttle_status, detail.into()));
    }
    Ok(())
}

fn read(
    namespace: &mut Namespace,
    request: &Parts,
    operation: Operation,
    path: &str,
) -> Result<String, Refusal> {
    let now = namespace.now();
    let is_topic = |path| (namespace.broker.find(path)).is_some_and(|e| e.kind == Kind::Topic);
    match operation {
        Operation::NamespaceInfo => Ok(atom::namespace_info(namespace.behaviour.sku, now)),
        Operation::ListQueues => list(namespace, request, Kind::Queue, ""),
        Operation::ListTopics if namespace.behaviour.sku == "Basic" => {
            Err((400, "SubCode=40000. The Basic tier has no topics.".into()))
        }
        Operation::ListTopics => list(namespace, request, Kind::Topic, ""),
        Operation::ListSubscriptions => match path.rsplit_once('/') {
            Some((topic, _)) if is_topic(topic) => {
                list(namespace, request, Kind::Subscription, topic)
            }
            _ => Ok(atom::missing(now)),
        },
        Operation::GetEntity => {
            let topic = (path.to_ascii_lowercase().rfind(SUBSCRIPTIONS)).map(|end| &path[..end]);
            match namespace.broker.find(path) {
                Some(entity) => Ok(atom::entry(namespace, entity, true)),
                None if topic.is_some_and(is_topic) => {
                    Err((404, format!("Entity '{path}' was not found.")))
                }
                None => Ok(atom::missing(now)),
            }
        }
        _ => Err((405, "The simulator serves only GET.".into())),
    }
}

fn list(
    namespace: &mut Namespace,
    request: &Parts,
    kind: Kind,
    topic: &str,
) -> Result<String, Refusal> {
    let query = request.uri.query().unwrap_or_default().as_bytes();
    let number = |name: &str, default| {
        let mut pairs = url::form_urlencoded::parse(query);
        let given = pairs.find(|(key, _)| key.strip_prefix('$') == Some(name));
        let parsed = given.map_or(Ok(default), |(_, value)| value.parse::<usize>());
        parsed.map_err(|_| (400, format!("Parameter '{name}' should be non-negative integer.")))
    };
    let (skip, top) = (number("skip", 0)?, number("top", PAGE)?.min(PAGE));
    namespace.listings[kind as usize] += usize::from(skip == 0);

    let namespace = &*namespace;
    let (broker, now) = (&namespace.broker, namespace.now());
    let (title, all): (_, Vec<&Entity>) = match kind {
        Kind::Queue => ("Queues", broker.all(kind).collect()),
        Kind::Topic => ("Topics", broker.all(kind).collect()),
        Kind::Subscription => ("Subscriptions", broker.subscriptions(topic).collect()),
    };
    let mut page: Vec<_> = all.iter().copied().skip(skip).take(top).collect();
    // The service links onward from any full page, even the last.
    let mut more = page.len() == top;
    let made_up: Vec<Entity>;
    match namespace.behaviour.listing {
        Listing::Skips if !page.is_empty() => {
            page.remove(namespace.listings[kind as usize] % page.len());
        }
        Listing::Repeats if !page.is_empty() => page.push(page[0]),
        Listing::Endless if !all.is_empty() => {
            page = (skip..skip + top).map(|n| all[n % all.len()]).collect();
            more = true;
        }
        Listing::Inexhaustible => {
            let prefix = match kind {
                Kind::Queue => "made-up-queue".to_owned(),
                Kind::Topic => "made-up-topic".to_owned(),
                Kind::Subscription => format!("{topic}{SUBSCRIPTIONS}made-up"),
            };
            let make = |n| Entity::new(kind, &format!("{prefix}-{n}"), Settings::default(), now);
            made_up = (skip + page.len()..skip + top).map(make).collect();
            page.extend(&made_up);
            more = true;
        }
        _ => {}
    }
    let entries: String = (page.iter().map(|e| atom::entry(namespace, e, false))).collect();
    let (path, after) = (request.uri.path(), skip + top);
    let next = format!("{path}?%24top={top}&api-version=2021-05&%24skip={after}");
    let url = request.uri.to_string();
    Ok(atom::feed(title, &url, more.then_some(&next), &entries, now))
}
