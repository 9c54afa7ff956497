//! A simulated Azure Service Bus namespace.
//!
//! Tests play the applications through [`ServiceBus`], and clients read it through the management
//! API and AMQP peeks. A path is a queue's or topic's name, or `TOPIC/subscriptions/NAME`. A call
//! that names something missing panics, since that is a mistake in the test.

mod access;
mod amqp;
mod atom;
mod broker;
mod entity;
mod management;
mod message;
mod namespace;
mod server;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};

pub use access::signature;
use broker::{Broker, SUBSCRIPTIONS};
pub use entity::{Counts, Settings, Truth};
use entity::{Kind, Subqueue};
pub use message::{DeadLetter, Held, Message, State};
use namespace::Shared;
pub use namespace::{Behaviour, KEY, KEY_NAME, Listing, Operation, Request};
use server::Server;

/// A handle to the namespace, which stops with the last of its clones.
#[derive(Clone)]
pub struct ServiceBus {
    shared: Arc<Shared>,
    server: Arc<Server>,
}

/// Reaching it.
impl ServiceBus {
    pub async fn start() -> Self {
        let shared = Arc::new(Shared::new());
        let server = Arc::new(Server::start(shared.clone()));
        Self { shared, server }
    }

    /// The one port that speaks every protocol.
    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The URL for `http`, `https`, `amqp`, `amqps`, `ws` or `wss`.
    pub fn url(&self, scheme: &str) -> String {
        let path = if scheme.starts_with("ws") { server::WEBSOCKET } else { "" };
        format!("{scheme}://{}{path}", self.address())
    }

    pub fn management_url(&self) -> String {
        self.url("http")
    }

    pub fn amqp_url(&self) -> String {
        self.url("amqp")
    }

    /// The authority behind its certificate, for `SSL_CERT_FILE`.
    pub fn ca_file(&self) -> PathBuf {
        self.server.tls.ca_file()
    }

    /// Holds the current key. Its host is `localhost`, so use it with the two URLs above.
    pub fn connection_string(&self) -> String {
        let key = &self.shared.lock().behaviour.key;
        format!("Endpoint=sb://localhost/;SharedAccessKeyName={KEY_NAME};SharedAccessKey={key}")
    }

    /// A configuration with this one source. Append further keys indented by four spaces.
    pub fn source_yaml(&self, name: &str) -> String {
        format!(
            "servicebus:\n  - name: {name}\n    connection_string: \"{}\"\n    management_url: {}\n    amqp_url: {}\n",
            self.connection_string(),
            self.management_url(),
            self.amqp_url()
        )
    }
}

/// Playing the administrator and the applications.
impl ServiceBus {
    fn broker<T>(&self, act: impl FnOnce(&mut Broker, Timestamp) -> T) -> T {
        let mut namespace = self.shared.lock();
        let now = namespace.now();
        act(&mut namespace.broker, now)
    }

    pub fn create_queue(&self, name: &str, settings: Settings) {
        self.broker(|broker, now| broker.create(Kind::Queue, name, settings, now));
    }

    pub fn create_topic(&self, name: &str, settings: Settings) {
        self.broker(|broker, now| broker.create(Kind::Topic, name, settings, now));
    }

    /// Returns the subscription's path.
    pub fn create_subscription(&self, topic: &str, name: &str, mut settings: Settings) -> String {
        let path = format!("{topic}{SUBSCRIPTIONS}{name}");
        self.broker(|broker, now| {
            settings.partitions = broker.entity(topic).settings.partitions;
            broker.create(Kind::Subscription, &path, settings, now);
        });
        path
    }

    pub fn configure(&self, path: &str, change: impl FnOnce(&mut Settings)) {
        self.broker(|broker, now| {
            let entity = broker.entity(path);
            change(&mut entity.settings);
            entity.updated = Some(now);
        });
    }

    /// A topic takes its subscriptions with it.
    pub fn delete(&self, path: &str) {
        self.broker(|broker, _| broker.delete(path));
    }

    /// Returns the sequence number. A topic copies the message to each subscription, and sending
    /// straight to one subscription stands in for a filter.
    pub fn send(&self, path: &str, message: Message) -> i64 {
        self.broker(|broker, now| broker.send(path, Arc::new(message), now))
    }

    /// Sends copies that share their memory, and returns their sequence numbers.
    pub fn send_many(&self, path: &str, count: usize, message: Message) -> Vec<i64> {
        let message = Arc::new(message);
        self.broker(|broker, now| {
            let copies = std::iter::repeat_n(message, count);
            copies.map(|copy| broker.send(path, copy, now)).collect()
        })
    }

    pub fn defer(&self, path: &str, sequence: i64) {
        self.broker(|broker, _| broker.entity(path).received(sequence).state = State::Deferred);
    }

    /// Removes a message. For a scheduled one, that cancels it.
    pub fn complete(&self, path: &str, sequence: i64) {
        let taken = self.broker(|broker, _| broker.entity(path).take(Subqueue::Main, sequence));
        assert!(taken.is_some(), "{path} holds no message {sequence}");
    }

    /// Raises the delivery count, and dead-letters the message at the entity's limit.
    pub fn abandon(&self, path: &str, sequence: i64) {
        self.broker(|broker, now| broker.abandon(path, sequence, now));
    }

    /// The message keeps its sequence number and enqueued time, unless dead letters are forwarded.
    pub fn dead_letter(
        &self,
        path: &str,
        sequence: i64,
        reason: Option<&str>,
        description: Option<&str>,
    ) {
        let why = DeadLetter {
            reason: reason.map(str::to_owned),
            description: description.map(str::to_owned),
            source: None,
        };
        self.broker(|broker, now| broker.dead_letter(path, sequence, why, now));
    }

    /// Removes a dead letter and sends a copy. Returns the copy's sequence number.
    pub fn replay(&self, path: &str, sequence: i64) -> i64 {
        self.broker(|broker, now| broker.replay(path, sequence, now))
    }

    /// Removes a dead letter for good.
    pub fn purge(&self, path: &str, sequence: i64) {
        self.broker(|broker, _| broker.purge(path, sequence));
    }

    /// Drops or dead-letters expired messages, which the service does only while a receiver runs.
    pub fn expire(&self, path: &str) {
        self.broker(|broker, now| broker.expire(path, now));
    }

    /// The message that a consumer would receive next.
    pub fn receivable(&self, path: &str) -> Option<Held> {
        self.broker(|broker, now| {
            let mut all = broker.entity(path).held(Subqueue::Main).values();
            all.find(|held| held.is_waiting(now)).cloned()
        })
    }

    /// The sequence number of that message.
    pub fn head(&self, path: &str) -> Option<i64> {
        self.receivable(path).map(|held| held.sequence)
    }
}

/// Its clock and its switches.
impl ServiceBus {
    pub fn now(&self) -> Timestamp {
        self.shared.lock().now()
    }

    /// Moves the broker's clock alone, which also ages tokens and idle links.
    pub fn advance(&self, by: Duration) {
        self.shared.lock().clock_offset += SignedDuration::try_from(by).expect("a sane duration");
    }

    /// Sets how far the broker's clock is ahead of this machine's.
    pub fn set_clock_offset(&self, offset: SignedDuration) {
        self.shared.lock().clock_offset = offset;
    }

    pub fn behave(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.shared.lock().behaviour);
    }

    /// Cuts every open connection without a word.
    pub fn drop_connections(&self) {
        self.server.drop_connections();
    }
}

/// What is true, and what clients did.
impl ServiceBus {
    pub fn exists(&self, path: &str) -> bool {
        self.broker(|broker, _| broker.find(path).is_some())
    }

    pub fn counts(&self, path: &str) -> Counts {
        self.broker(|broker, _| broker.entity(path).counts())
    }

    pub fn truth(&self, path: &str) -> Truth {
        self.broker(|broker, now| broker.entity(path).truth(now))
    }

    /// Everything outside the dead-letter subqueues, by sequence number.
    pub fn messages(&self, path: &str) -> Vec<Held> {
        self.broker(|broker, _| {
            broker.entity(path).held(Subqueue::Main).values().cloned().collect()
        })
    }

    /// The dead-letter subqueue, then the transfer dead-letter subqueue.
    pub fn dead_letters(&self, path: &str) -> Vec<Held> {
        self.broker(|broker, _| broker.entity(path).dead_letters().cloned().collect())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().requests.clone()
    }

    /// Forgets the requests and the attached addresses, and returns the requests.
    pub fn clear_requests(&self) -> Vec<Request> {
        let mut namespace = self.shared.lock();
        namespace.attached.clear();
        std::mem::take(&mut namespace.requests)
    }

    /// The most credits that the logged requests spent within any one second.
    pub fn peak_credits(&self) -> u32 {
        let requests = &self.shared.lock().requests;
        let (mut first, mut spent, mut peak) = (0, 0, 0);
        for request in requests {
            spent += request.credits;
            while request.at - requests[first].at >= Duration::from_secs(1) {
                spent -= requests[first].credits;
                first += 1;
            }
            peak = peak.max(spent);
        }
        peak
    }

    /// The address of every link that a client has asked for, refused ones too, in order.
    pub fn attached(&self) -> Vec<String> {
        self.shared.lock().attached.clone()
    }

    pub fn open_links(&self) -> usize {
        self.shared.lock().open_links
    }

    /// Open AMQP connections.
    pub fn connections(&self) -> usize {
        self.shared.lock().connections
    }
}
