//! The rig's Service Bus namespace.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::{AGE_STEP, Expected, Fault, MARKER, Side, Truth};
use crate::proxy::Proxy;
use crate::servicebus::{Listing, Message, ServiceBus, Settings};

/// Two of them follow the idle queues, on a listing's second page.
const BUSY: [&str; 4] = ["alpha", "zeta", "zulu", "events/subscriptions/audit"];
const IDLE: usize = 100;

pub struct Broker {
    pub bus: ServiceBus,
    proxy: Proxy,
    secret: PathBuf,
    dead_lettered: HashMap<&'static str, u32>,
    deleted: &'static str,
}

fn message() -> Message {
    let message = Message::new().id(format!("{MARKER}-id")).body(format!("{MARKER}-payload"));
    message.property("Customer", format!("{MARKER}-payload"))
}

impl Broker {
    pub async fn start(folder: &Path, seed: u64) -> Self {
        let bus = ServiceBus::start().await;
        bus.behave(|behaviour| {
            behaviour.key = format!("{MARKER}-key");
            behaviour.credits_per_second = None;
            behaviour.short_batches = true;
        });
        (0..IDLE).for_each(|n| bus.create_queue(&format!("idle-{n}"), Settings::default()));
        bus.create_topic("events", Settings::default());
        let proxy = Proxy::start(bus.address(), seed).await;
        let secret = folder.join("servicebus");
        let broker = Self { bus, proxy, secret, dead_lettered: HashMap::new(), deleted: "" };
        BUSY.iter().for_each(|path| broker.create(path));
        broker.hand_over_key();
        broker
    }

    fn create(&self, path: &str) {
        match path.split_once("/subscriptions/") {
            Some((topic, name)) => {
                _ = self.bus.create_subscription(topic, name, Settings::default())
            }
            None => self.bus.create_queue(path, Settings::default()),
        }
        self.fill(path, 6);
    }

    fn fill(&self, path: &str, count: u32) {
        (1..=count).rev().for_each(|n| _ = self.bus.send(path, message().ago(AGE_STEP * n)));
    }

    fn dead_letter(&self, path: &str, sequence: i64, reason: &str) {
        let description = format!("{MARKER}-description");
        self.bus.dead_letter(path, sequence, Some(reason), Some(&description));
    }

    fn hand_over_key(&self) {
        std::fs::write(&self.secret, self.bus.connection_string()).expect("write the secret");
    }
}

#[async_trait(?Send)]
impl Side for Broker {
    fn name(&self) -> &'static str {
        "servicebus"
    }

    fn config(&self) -> String {
        let (secret, address) = (&self.secret, self.proxy.address);
        format!(
            "connection_string_file: {secret:?}
    management_url: http://{address}
    amqp_url: amqp://{address}
    credits_per_second: 5000"
        )
    }

    fn proxy(&mut self) -> &mut Proxy {
        &mut self.proxy
    }

    fn faults(&self) -> &'static [Fault] {
        use Fault::*;
        &[
            Throttled,
            Credentials,
            ListingSkips,
            ListingRepeats,
            ListingEndless,
            CountsMissing,
            ClockJump,
            Deleted,
        ]
    }

    async fn trade(&mut self, random: &mut Rng) {
        for path in BUSY {
            if self.bus.head(path).is_none() {
                self.fill(path, random.u32(..9));
                continue;
            }
            for _ in 0..random.usize(..4) {
                let Some(head) = self.bus.head(path) else { break };
                if random.bool() {
                    self.bus.complete(path, head);
                    continue;
                }
                // A reason in free text may hold anything, so it must stay out of the labels.
                let free_text = format!("No account for {MARKER}-description");
                self.dead_letter(path, head, if random.bool() { "Rejected" } else { &free_text });
                *self.dead_lettered.entry(path).or_default() += 1;
            }
            let held = self.bus.dead_letters(path);
            if held.len() > 20 {
                held.iter().for_each(|held| self.bus.purge(path, held.sequence));
            }
        }
        self.bus.clear_requests();
    }

    async fn truth(&mut self) -> Truth {
        let ahead = Timestamp::now().duration_until(self.bus.now());
        let idle = (0..IDLE).map(|n| format!("idle-{n}"));
        let paths = idle.chain(BUSY.map(str::to_owned)).filter(|path| self.bus.exists(path));
        let expected = |path: String| {
            let truth = self.bus.truth(&path);
            let expected = Expected {
                backlog: Some(truth.counts.active as f64),
                dead_letters: Some(truth.counts.dead_letter as f64),
                oldest: truth.waiting_since.first().map(|since| *since - ahead),
                ever_dead_lettered: self.dead_lettered.get(&*path).copied().unwrap_or(0).into(),
            };
            (path, expected)
        };
        paths.map(expected).chain([("events".into(), Expected::default())]).collect()
    }

    async fn set(&mut self, fault: Fault, on: bool, random: &mut Rng) {
        let listing = |wrong| if on { wrong } else { Listing::Faithful };
        match (fault, on) {
            (Fault::Throttled, _) => self.bus.behave(|b| {
                (b.throttle, b.throttle_status) = (on, if random.bool() { 429 } else { 503 });
            }),
            (Fault::Credentials, true) => {
                self.bus.behave(|b| b.key = format!("{MARKER}-key-{}", random.u32(..)));
                self.bus.drop_connections();
            }
            (Fault::Credentials, false) => self.hand_over_key(),
            (Fault::ListingSkips, _) => self.bus.behave(|b| b.listing = listing(Listing::Skips)),
            (Fault::ListingRepeats, _) => {
                self.bus.behave(|b| b.listing = listing(Listing::Repeats))
            }
            (Fault::ListingEndless, _) => {
                self.bus.behave(|b| b.listing = listing(Listing::Endless))
            }
            (Fault::CountsMissing, _) => self.bus.behave(|b| b.omit_count_details = on),
            (Fault::ClockJump, true) => {
                // Up to two hours, which is past the life of a signature.
                let offset = SignedDuration::from_mins(random.i64(-120..=120));
                self.bus.set_clock_offset(offset);
            }
            (Fault::Deleted, true) => {
                self.deleted = BUSY[random.usize(..BUSY.len())];
                self.bus.delete(self.deleted);
            }
            (Fault::Deleted, false) => self.create(self.deleted),
            _ => {}
        }
    }

    async fn transient(&mut self, number: u64, exists: bool) {
        let (queue, topic) = (format!("transient-{number}"), format!("transient-topic-{number}"));
        if !exists {
            return [queue, topic].iter().for_each(|path| self.bus.delete(path));
        }
        self.bus.create_topic(&topic, Settings::default());
        for path in [queue, format!("{topic}/subscriptions/only")] {
            self.create(&path);
            self.dead_letter(&path, 1, "Rejected");
        }
    }
}
