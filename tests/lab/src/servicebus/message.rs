//! Messages, as a test writes them and as the broker holds them.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_amqp::Value;

/// What the broker adds to an entity's size for each message, beside the body.
const OVERHEAD_BYTES: u64 = 148;

/// A message to send.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub id: Option<String>,
    pub properties: Vec<(String, Value)>,
    pub(super) body: Vec<u8>,
    pub(super) body_size: usize,
    pub(super) time_to_live: Option<Duration>,
    pub(super) scheduled: Option<Timestamp>,
    sent_at: Option<Timestamp>,
    sent_ago: Duration,
}

impl Message {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Adds an application property. It keeps its type on the wire.
    pub fn property(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.properties.push((name.to_owned(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self.body_size = self.body.len();
        self
    }

    /// Pads the body to this size. The padding takes no memory until it is peeked.
    pub fn body_size(mut self, bytes: usize) -> Self {
        self.body_size = bytes;
        self
    }

    pub fn time_to_live(mut self, time_to_live: Duration) -> Self {
        self.time_to_live = Some(time_to_live);
        self
    }

    /// Sends it as of this time, which should not precede that of an earlier message.
    pub fn at(mut self, time: Timestamp) -> Self {
        self.sent_at = Some(time);
        self
    }

    /// Sends it as of this long ago.
    pub fn ago(mut self, age: Duration) -> Self {
        self.sent_ago = age;
        self
    }

    /// Holds it back until this time, when it joins the end of the queue under a new number.
    pub fn scheduled(mut self, due: Timestamp) -> Self {
        self.scheduled = Some(due);
        self
    }

    pub(super) fn sent(&self, now: Timestamp) -> Timestamp {
        let sent = self.sent_at.unwrap_or(now - self.sent_ago);
        // AMQP carries milliseconds, and the truth must be no finer than what a client can see.
        whole_milliseconds(sent)
    }
}

pub(super) fn whole_milliseconds(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).expect("a time in range")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Active,
    Deferred,
    /// Not yet due.
    Scheduled,
}

/// Why a message was dead-lettered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadLetter {
    pub reason: Option<String>,
    pub description: Option<String>,
    /// The entity that forwarded it, under ForwardDeadLetteredMessagesTo.
    pub source: Option<String>,
}

/// A message that an entity holds.
#[derive(Clone, Debug)]
pub struct Held {
    pub sequence: i64,
    pub state: State,
    pub enqueued: Timestamp,
    pub expires: Option<Timestamp>,
    pub delivery_count: u32,
    pub dead_letter: Option<Arc<DeadLetter>>,
    pub message: Arc<Message>,
}

impl Held {
    pub fn id(&self) -> String {
        let given = self.message.id.clone();
        given.unwrap_or_else(|| format!("{:032x}", self.sequence))
    }

    pub fn reason(&self) -> Option<&str> {
        self.dead_letter.as_ref()?.reason.as_deref()
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether a consumer should have taken it by now.
    pub fn is_waiting(&self, now: Timestamp) -> bool {
        self.state == State::Active && !self.is_expired(now)
    }

    pub(super) fn size(&self) -> u64 {
        OVERHEAD_BYTES + self.message.body_size as u64
    }
}
