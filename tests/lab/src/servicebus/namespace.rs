//! The state that both protocols share: the broker, the clock, the switches and the meter.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::broker::Broker;

pub const KEY_NAME: &str = "queuewatch";
/// Looks like base64, as a real key does, so that a client that decodes it fails.
pub const KEY: &str = "c2ltdWxhdGVkK2tleS9mb3IrdGhlK2xhYj8+Pj4+Pj4=";

/// How list pages go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Faithful,
    /// Each listing leaves out one entity of each page, and the next listing another.
    Skips,
    /// Each page holds one entity twice.
    Repeats,
    /// Every page is full and links to a next one, going round the same entities.
    Endless,
    /// Every page is full of new, made-up entities and links to a next one.
    Inexhaustible,
}

/// Switches for the whole namespace.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// Added to every HTTP reply and every AMQP round trip.
    pub latency: Duration,
    /// Requests beyond this within one second are throttled. `None` is no limit.
    pub credits_per_second: Option<u32>,
    /// Throttles everything, as when the applications have spent every credit.
    pub throttle: bool,
    /// 429 or 503: the service is known to use both.
    pub throttle_status: u16,
    pub omit_count_details: bool,
    pub listing: Listing,
    /// `Basic` refuses to list topics.
    pub sku: &'static str,
    /// The key that signatures must be made with. It also appears in `AuthorizationRules`.
    pub key: String,
    /// The right to get an entity, and with `list` to list them.
    pub manage: bool,
    pub list: bool,
    /// The right to peek.
    pub listen: bool,
    /// Paths, with everything under them, on which the caller has no right.
    pub denied: Vec<String>,
    /// Peeks return a random part of what was asked, though never nothing.
    pub short_batches: bool,
    /// A peek's reply ends with the message that takes it past this size.
    pub peek_bytes: Option<usize>,
    /// Every peek starts from the head, as one emulator's does.
    pub ignore_sequence_number: bool,
    /// A scheduled message still shows as scheduled after it has fallen due.
    pub keep_scheduled_state: bool,
    /// An unused link is closed after this long, and a connection with no link after half of it.
    pub idle_link: Duration,
    /// Ends a token put on `$cbs` this soon, whatever its own expiry.
    pub token_lifetime: Option<Duration>,
    /// 202 or 200.
    pub put_token_status: u16,
    /// Links that one connection may hold.
    pub max_links: usize,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            latency: Duration::ZERO,
            credits_per_second: Some(1000),
            throttle: false,
            throttle_status: 429,
            omit_count_details: false,
            listing: Listing::Faithful,
            sku: "Standard",
            key: KEY.to_owned(),
            manage: true,
            list: true,
            listen: true,
            denied: Vec::new(),
            short_batches: false,
            peek_bytes: None,
            ignore_sequence_number: false,
            keep_scheduled_state: true,
            idle_link: Duration::from_secs(600),
            token_lifetime: None,
            put_token_status: 202,
            max_links: 5000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    ListQueues,
    ListTopics,
    ListSubscriptions,
    GetEntity,
    NamespaceInfo,
    PutToken,
    Peek,
    /// Anything that a harmless client would not ask for.
    Other,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Since the simulator started.
    pub at: Duration,
    pub operation: Operation,
    /// As the client spelt it; for a peek, with its subqueue.
    pub path: String,
    pub status: u16,
    /// 10 for a management read; for a peek, the messages returned and at least 1.
    pub credits: u32,
    /// The size of the reply's body.
    pub bytes: usize,
}

pub(super) struct Namespace {
    pub broker: Broker,
    pub behaviour: Behaviour,
    pub clock_offset: SignedDuration,
    pub requests: Vec<Request>,
    pub attached: Vec<String>,
    pub open_links: usize,
    pub connections: usize,
    /// Listings begun, by kind, so that `Listing::Skips` can leave out another entity each time.
    pub listings: [usize; 3],
    pub random: fastrand::Rng,
    started: (Instant, Timestamp),
    /// The current second, and the credits spent in it.
    spent: (u64, u32),
}

impl Namespace {
    /// Follows tokio's clock, so that a paused test moves it too.
    pub fn now(&self) -> Timestamp {
        self.started.1 + self.started.0.elapsed() + self.clock_offset
    }

    /// Takes the credits, unless the request is to be throttled.
    pub fn spend(&mut self, credits: u32) -> bool {
        let second = self.started.0.elapsed().as_secs();
        if self.spent.0 != second {
            self.spent = (second, 0);
        }
        let limit = self.behaviour.credits_per_second.unwrap_or(u32::MAX);
        let allowed = !self.behaviour.throttle && self.spent.1 + credits <= limit;
        if allowed {
            self.spent.1 += credits;
        }
        allowed
    }

    pub fn log(&mut self, operation: Operation, path: &str, status: u16, cost: (u32, usize)) {
        self.requests.push(Request {
            at: self.started.0.elapsed(),
            operation,
            path: path.to_owned(),
            status,
            credits: cost.0,
            bytes: cost.1,
        });
    }
}

pub(super) struct Shared(Mutex<Namespace>);

impl Shared {
    pub fn new() -> Self {
        Self(Mutex::new(Namespace {
            broker: Broker::default(),
            behaviour: Behaviour::default(),
            clock_offset: SignedDuration::ZERO,
            requests: Vec::new(),
            attached: Vec::new(),
            open_links: 0,
            connections: 0,
            listings: [0; 3],
            random: fastrand::Rng::with_seed(1),
            started: (Instant::now(), Timestamp::now()),
            spent: (0, 0),
        }))
    }

    /// The namespace as of now, with due messages activated.
    pub fn lock(&self) -> MutexGuard<'_, Namespace> {
        // A test's own panic is the one worth reading, so it does not spread to the servers.
        let mut namespace = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = namespace.now();
        namespace.broker.activate(now);
        namespace
    }
}
