//! Simulated SQS, CloudWatch and STS on one loopback port.
//!
//! Tests and the demo move messages through [`Queue`] handles; the exporter reads over HTTP.
//! Time is tokio's, so a paused clock can run a day in seconds.

mod cloudwatch;
mod faults;
mod history;
mod identity;
mod messages;
mod queue;
mod server;
mod service;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::time::Instant;

pub use cloudwatch::encode as cloudwatch_body;
pub use faults::{Faults, Listing};
pub use history::Flow;
pub use identity::{CONTAINER_PATH, SECRET};
pub use queue::Queue;
pub use server::Simulator;

use queue::QueueState;

/// The account of any access key that the simulated STS did not issue.
pub const ACCOUNT: &str = "012345678901";
pub const REGION: &str = "eu-west-1";

const CALLS_KEPT: usize = 100_000;

/// One request, as the simulator understood it.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// As an IAM policy names it, such as `sqs:ListQueues`.
    pub action: String,
    /// The queue, listing prefix or role that it was about.
    pub subject: String,
    pub access_key: String,
    pub region: String,
    /// The `(queue, metric)` pairs of a GetMetricData call.
    pub metrics: Vec<(String, String)>,
    /// The error code that it was answered with.
    pub error: Option<&'static str>,
}

/// The simulated services' state. Clones share it.
#[derive(Clone)]
pub struct Aws(Arc<Mutex<State>>);

struct State {
    started: Instant,
    started_at: jiff::Timestamp,
    /// By account, then name.
    queues: HashMap<String, BTreeMap<String, QueueState>>,
    faults: Faults,
    random: fastrand::Rng,
    identities: identity::Identities,
    calls: VecDeque<Call>,
    totals: BTreeMap<String, u64>,
    metrics_billed: u64,
    /// The second that the rate limit is counting, and its requests so far.
    rate_window: (i64, u32),
}

impl Default for Aws {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State {
            started: Instant::now(),
            started_at: jiff::Timestamp::now(),
            queues: HashMap::new(),
            faults: Faults::default(),
            random: fastrand::Rng::with_seed(5),
            identities: identity::Identities::default(),
            calls: VecDeque::new(),
            totals: BTreeMap::new(),
            metrics_billed: 0,
            rate_window: (0, 0),
        })))
    }
}

impl Aws {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("the simulator does not panic")
    }

    /// With a clock that starts at `unix`, so that a run on a paused clock repeats exactly.
    pub fn starting_at(unix: i64) -> Self {
        let aws = Self::default();
        aws.state().started_at = jiff::Timestamp::from_second(unix).expect("a possible time");
        aws
    }

    /// Seconds since the epoch on the services' clock.
    pub fn now(&self) -> i64 {
        self.state().now()
    }

    /// Creates an empty queue, in place of any that has this name.
    pub fn create(&self, name: &str) -> Queue {
        self.create_in(ACCOUNT, name)
    }

    pub fn create_in(&self, account: &str, name: &str) -> Queue {
        let mut state = self.state();
        let queue = QueueState::new(name, state.now());
        state.queues.entry(account.into()).or_default().insert(name.into(), queue);
        Queue::new(self.clone(), account, name)
    }

    /// Creates `PREFIX-00000`, `PREFIX-00001` and so on.
    pub fn create_many(&self, prefix: &str, count: usize) -> Vec<Queue> {
        (0..count).map(|n| self.create(&format!("{prefix}-{n:05}"))).collect()
    }

    pub fn faults(&self, change: impl FnOnce(&mut Faults)) {
        change(&mut self.state().faults);
    }

    /// Lets `role_arn` be assumed, with this external id if one is given.
    pub fn trust(&self, role_arn: &str, external_id: Option<&str>) {
        self.state().identities.trust(role_arn, external_id);
    }

    /// Makes every temporary key issued so far answer `ExpiredToken`.
    pub fn expire_keys(&self) {
        self.state().identities.expire_all();
    }

    /// The latest 100,000 requests, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.iter().cloned().collect()
    }

    /// Requests so far whose action starts with `action`, such as `sqs:` or `sqs:ListQueues`.
    pub fn count(&self, action: &str) -> u64 {
        let state = self.state();
        let matching = state.totals.iter().filter(|(name, _)| name.starts_with(action));
        matching.map(|(_, count)| count).sum()
    }

    /// Metrics requested through GetMetricData, which is what CloudWatch bills.
    pub fn metrics_billed(&self) -> u64 {
        self.state().metrics_billed
    }
}

impl State {
    fn now(&self) -> i64 {
        (self.started_at + self.started.elapsed()).as_second() + self.faults.clock_offset
    }

    fn queue(&mut self, account: &str, name: &str) -> Option<&mut QueueState> {
        self.queues.get_mut(account)?.get_mut(name)
    }

    fn record(&mut self, call: Call) {
        *self.totals.entry(call.action.clone()).or_default() += 1;
        self.metrics_billed += call.metrics.len() as u64;
        if self.calls.len() == CALLS_KEPT {
            self.calls.pop_front();
        }
        self.calls.push_back(call);
    }
}
