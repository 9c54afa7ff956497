//! The rig's AWS account, reached through an assumed role.

use std::collections::BTreeMap;

use async_trait::async_trait;
use fastrand::Rng;

use super::{AGE_STEP, Expected, Fault, MARKER, Side, Truth};
use crate::proxy::Proxy;
use crate::sqs::{ACCOUNT, Listing, Queue, REGION, Simulator};

const BUSY: [&str; 5] = ["emails", "exports", "invoices", "refunds", "statements"];

pub struct Account {
    aws: Simulator,
    proxy: Proxy,
    queues: BTreeMap<&'static str, Queue>,
    dead_letters: Queue,
    dead_lettered: u64,
    deleted: &'static str,
    transients: BTreeMap<u64, Queue>,
}

fn role() -> String {
    format!("arn:aws:iam::{ACCOUNT}:role/queuewatch")
}

impl Account {
    pub async fn start(seed: u64) -> Self {
        let aws = Simulator::start().await;
        aws.trust(&role(), Some(&format!("{MARKER}-external-id")));
        // No renewal falls due during another fault: after a failed one the SDK waits a minute,
        // which is one default interval but two hundred of the rig's.
        aws.faults(|faults| faults.key_lifetime = 12 * 3600);
        let address = aws.url().trim_start_matches("http://").parse().expect("an address");
        let mut account = Self {
            proxy: Proxy::start(address, seed).await,
            queues: BTreeMap::new(),
            dead_letters: aws.create("billing-dlq"),
            dead_lettered: 0,
            deleted: "",
            transients: BTreeMap::new(),
            aws,
        };
        account.queues = BUSY.into_iter().map(|name| (name, account.create(name))).collect();
        account
    }

    fn create(&self, name: &str) -> Queue {
        self.aws.create(name).redrive_to(&self.dead_letters, 1000).send_aged(7, AGE_STEP)
    }
}

#[async_trait(?Send)]
impl Side for Account {
    fn name(&self) -> &'static str {
        "sqs"
    }

    fn config(&self) -> String {
        let (address, role) = (self.proxy.address, role());
        format!(
            "region: {REGION}
    endpoint_url: http://{address}
    role_arn: {role}
    external_id: {MARKER}-external-id"
        )
    }

    fn proxy(&mut self) -> &mut Proxy {
        &mut self.proxy
    }

    fn faults(&self) -> &'static [Fault] {
        use Fault::*;
        &[Throttled, Credentials, ListingSkips, ListingRepeats, ListingEndless, ClockJump, Deleted]
    }

    async fn trade(&mut self, random: &mut Rng) {
        for queue in self.queues.values() {
            queue.send(random.u64(..8));
            queue.delete(random.u64(..9));
            queue.receive(random.u64(..9));
            self.dead_lettered += queue.dead_letter(random.u64(..2));
        }
        if self.dead_letters.depth() > 50 {
            self.dead_letters.purge();
        }
    }

    /// CloudWatch has one age a minute, so ages are not compared.
    async fn truth(&mut self) -> Truth {
        let parked = Expected {
            dead_letters: Some(self.dead_letters.depth() as f64),
            ever_dead_lettered: self.dead_lettered as f64,
            ..Expected::default()
        };
        let backlog =
            |queue: &Queue| Expected { backlog: Some(queue.depth() as f64), ..Expected::default() };
        let queues = self.queues.values().map(|queue| (queue.name().to_owned(), backlog(queue)));
        queues.chain([(self.dead_letters.name().to_owned(), parked)]).collect()
    }

    async fn set(&mut self, fault: Fault, on: bool, random: &mut Rng) {
        let listing = |wrong| if on { wrong } else { Listing::Faithful };
        match (fault, on) {
            (Fault::Throttled, _) => self.aws.faults(|f| f.requests_per_second = on.then_some(2)),
            (Fault::Credentials, true) => self.aws.expire_keys(),
            (Fault::ListingSkips, _) => {
                self.aws.faults(|f| f.listing = listing(Listing::Skips(0.4)))
            }
            (Fault::ListingRepeats, _) => {
                self.aws.faults(|f| f.listing = listing(Listing::Repeats))
            }
            (Fault::ListingEndless, _) => {
                self.aws.faults(|f| f.listing = listing(Listing::NeverEnds))
            }
            // Up to half an hour, which is past what AWS allows a signature.
            (Fault::ClockJump, true) => {
                self.aws.faults(|f| f.clock_offset = random.i64(-1800..=1800))
            }
            (Fault::Deleted, true) => {
                self.deleted = BUSY[random.usize(..BUSY.len())];
                self.queues.remove(self.deleted).expect("a queue").remove();
            }
            (Fault::Deleted, false) => {
                _ = self.queues.insert(self.deleted, self.create(self.deleted))
            }
            _ => {}
        }
    }

    async fn transient(&mut self, number: u64, exists: bool) {
        match exists {
            true => _ = self.transients.insert(number, self.create(&format!("transient-{number}"))),
            false => self.transients.remove(&number).expect("a queue").remove(),
        }
    }
}
