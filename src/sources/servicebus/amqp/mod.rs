//! The peek, which reads messages without locking them.

mod connection;
mod message;
mod node;
mod wire;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fe2o3_amqp::types::primitives::{OrderedMap, Value};
use tokio::sync::{Mutex, Semaphore};

pub use message::Message;

use super::credits::Share;
use super::management::Entity;
use super::namespace::Namespace;
use super::scan::Browse;
use crate::model::{ErrorKind, SourceError};
use connection::Connection;
use message::Decoding;
use node::{MAX_REPLY_BYTES, malformed, too_large};
use wire::Malformed;

const MAX_BATCH: u32 = 250;
/// What a batch is meant to weigh.
const BATCH_BYTES: u64 = 1 << 20;
/// The limit of Basic and Standard, for a description that does not give one.
const USUAL_LARGEST_MESSAGE: u64 = 256 << 10;
/// Finding a message too large costs 16 MiB of download, so it is not tried on every refresh.
const OVERSIZE_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subqueue {
    Main,
    DeadLetter,
    TransferDeadLetter,
}

impl Subqueue {
    pub const ALL: [Self; 3] = [Self::Main, Self::DeadLetter, Self::TransferDeadLetter];

    fn suffix(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::DeadLetter => "/$DeadLetterQueue",
            Self::TransferDeadLetter => "/$Transfer/$DeadLetterQueue",
        }
    }
}

/// What earlier replies from one entity weighed.
#[derive(Default)]
pub struct Weight {
    message_bytes: Cell<Option<u64>>,
    /// Where a single message was too large, and until what uptime that is believed.
    oversize: Cell<Option<(Subqueue, i64, Duration)>>,
}

pub struct Peeker {
    namespace: Rc<Namespace>,
    attempt_properties: Vec<String>,
    /// A failure to connect stands for the whole round, so that a blocked port costs one timeout.
    connection: Mutex<Option<Result<Rc<Connection>, SourceError>>>,
    /// Bytes that replies under way may reach: for ages, and for the rest.
    in_flight: [Semaphore; 2],
}

impl Peeker {
    pub fn new(namespace: Rc<Namespace>) -> Self {
        Self {
            attempt_properties: namespace.settings.attempt_properties(),
            namespace,
            connection: Mutex::default(),
            in_flight: [(); 2].map(|()| Semaphore::new(MAX_REPLY_BYTES as usize)),
        }
    }

    pub async fn begin_round(&self, exists: impl Fn(&str) -> bool) {
        let mut slot = self.connection.lock().await;
        match &*slot {
            Some(Ok(connection)) if connection.is_usable() => connection.reuse(exists),
            _ => *slot = None,
        }
    }

    pub fn browser<'a>(
        &'a self,
        entity: &'a Entity,
        subqueue: Subqueue,
        share: Share,
        weight: &'a Weight,
    ) -> Browser<'a> {
        Browser { peeker: self, entity, subqueue, share, weight, private_text: false }
    }

    /// The connection closes as soon as the requests under way have let go of it.
    fn abandon(&self, connection: &Connection) {
        connection.abandon();
        if let Ok(mut slot) = self.connection.try_lock() {
            slot.take_if(|held| held.as_ref().is_ok_and(|held| !held.is_usable()));
        }
    }

    async fn connection(&self) -> Result<Rc<Connection>, SourceError> {
        let mut slot = self.connection.lock().await;
        match &*slot {
            Some(Ok(connection)) if connection.is_usable() => return Ok(connection.clone()),
            Some(Err(error)) => return Err(error.clone()),
            _ => *slot = None,
        }
        let endpoints = self.namespace.endpoints()?;
        let opened =
            self.namespace.meter.detail("connect", Box::pin(Connection::open(&endpoints))).await;
        let with_fix =
            |error: SourceError| error.with_fix(super::errors::network_fix(&endpoints.amqp));
        slot.insert(opened.map(Rc::new).map_err(with_fix)).clone()
    }
}

/// Peeks at one subqueue.
pub struct Browser<'a> {
    peeker: &'a Peeker,
    entity: &'a Entity,
    subqueue: Subqueue,
    share: Share,
    weight: &'a Weight,
    /// Keep ids and descriptions.
    pub private_text: bool,
}

impl Browse for Browser<'_> {
    async fn peek(&self, from: i64, count: u32) -> Result<Vec<Message>, SourceError> {
        let namespace = &self.peeker.namespace;
        let known_too_large = |(subqueue, at, until)| {
            (subqueue, at) == (self.subqueue, from) && namespace.clock.uptime() < until
        };
        if self.weight.oversize.get().is_some_and(known_too_large) {
            return Err(too_large());
        }
        let mut count = self.batch(count);
        loop {
            let outcome =
                namespace.retrying(async || Box::pin(self.attempt(from, count)).await).await;
            if outcome.as_ref().is_err_and(|error| *error == too_large()) {
                self.weight.message_bytes.set(Some(MAX_REPLY_BYTES));
                if std::mem::replace(&mut count, 1) > 1 {
                    continue;
                }
                self.weight.oversize.set(Some((
                    self.subqueue,
                    from,
                    namespace.clock.uptime() + OVERSIZE_PAUSE,
                )));
            }
            return outcome;
        }
    }

    fn now(&self) -> i64 {
        self.peeker.namespace.clock.now()
    }
}

impl Browser<'_> {
    /// The most that one message can weigh, with room for what arrived since the size was read.
    fn heaviest(&self) -> u64 {
        let limit = self.entity.largest_message_bytes.unwrap_or(USUAL_LARGEST_MESSAGE);
        let held =
            self.entity.size_bytes.map_or(limit, |size| size.saturating_add(USUAL_LARGEST_MESSAGE));
        limit.min(held).max(self.weight.message_bytes.get().unwrap_or(1))
    }

    fn batch(&self, wanted: u32) -> u32 {
        let each = self.weight.message_bytes.get().unwrap_or_else(|| self.heaviest());
        let affordable = self.peeker.namespace.credits.guaranteed(self.share);
        wanted.min(MAX_BATCH).min(affordable).min((BATCH_BYTES / each) as u32).max(1)
    }

    async fn attempt(&self, from: i64, count: u32) -> Result<Vec<Message>, SourceError> {
        let connection = self.peeker.connection().await?;
        let outcome = self.exchange(&connection, from, count).await;
        match outcome.as_ref().map_err(|error| error.kind) {
            // The socket may be half open, or still busy with the rest of a huge reply.
            Err(ErrorKind::Timeout | ErrorKind::Limit) => self.peeker.abandon(&connection),
            // Several of its links may be stale, and there is only one more try.
            Err(ErrorKind::Connection | ErrorKind::Unauthenticated) if connection.is_reused() => {
                self.peeker.abandon(&connection)
            }
            Err(_) => connection.forget_token(&self.entity.path),
            Ok(_) => {}
        }
        outcome
    }

    async fn exchange(
        &self,
        connection: &Connection,
        from: i64,
        count: u32,
    ) -> Result<Vec<Message>, SourceError> {
        let namespace = &*self.peeker.namespace;
        let path = [&self.entity.path, self.subqueue.suffix()].concat();
        namespace.credits.backoff.wait().await;
        let node = connection.node(namespace, &self.entity.path, &path).await?;

        let bytes = self.heaviest().saturating_mul(count.into()).min(MAX_REPLY_BYTES) as u32;
        let _room = self.peeker.in_flight[usize::from(matches!(self.share, Share::Rest))]
            .acquire_many(bytes)
            .await;
        let permit = namespace.credits.acquire(self.share, count).await;
        let timeout = u32::try_from(namespace.common.timeout.as_millis()).unwrap_or(u32::MAX);
        let arguments = [
            ("operation", "com.microsoft:peek-message".into()),
            ("com.microsoft:server-timeout", timeout.into()),
        ];
        let body = [
            ("from-sequence-number", Value::Long(from)),
            ("message-count", Value::Int(count as i32)),
        ];
        let body: OrderedMap<_, _> =
            body.into_iter().map(|(key, value)| (Value::from(key), value)).collect();
        let call = async {
            let (node, reply) = node.call(&arguments, Value::Map(body)).await?;
            connection.keep(&path, node);
            self.unpack(&reply).map_err(|Malformed| malformed())
        };
        let outcome = namespace.meter.detail("peek", call).await;
        let cost = outcome.as_ref().map_or(count, |messages| messages.len().max(1) as u32);
        namespace.credits.spent(cost);
        permit.settle(cost);
        in_order(outcome?, from).map_err(|error| namespace.counted(error))
    }

    fn unpack(&self, reply: &Value) -> Result<Vec<Message>, Malformed> {
        let items = match (reply, entry(reply, "messages")) {
            (Value::Null, _) => return Ok(Vec::new()),
            (_, Some(Value::List(items))) => items,
            _ => return Err(Malformed),
        };
        let decoding = Decoding {
            attempt_properties: &self.peeker.attempt_properties,
            private_text: self.private_text,
        };
        let mut messages = Vec::new();
        let mut heaviest = self.weight.message_bytes.get().unwrap_or(0) / 2;
        for item in items {
            let Some(Value::Binary(bytes)) = entry(item, "message") else { return Err(Malformed) };
            messages.push(Message::decode(bytes, decoding)?);
            heaviest = heaviest.max(bytes.len() as u64);
            self.weight.message_bytes.set(Some(heaviest));
        }
        Ok(messages)
    }
}

fn entry<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    let Value::Map(map) = map else { return None };
    map.get(&Value::from(name)).or_else(|| map.get(&Value::Symbol(name.into())))
}

/// Makes sure that a scan moves on, which it would not against an emulator that ignores `from`.
fn in_order(mut messages: Vec<Message>, from: i64) -> Result<Vec<Message>, SourceError> {
    if !messages.is_empty() && messages.iter().all(|message| message.sequence < from) {
        return Err(SourceError::new(
            ErrorKind::Unsupported,
            "the broker does not peek past its first messages",
        ));
    }
    messages.retain(|message| message.sequence >= from);
    messages.sort_by_key(|message| message.sequence);
    messages.dedup_by_key(|message| message.sequence);
    Ok(messages)
}
