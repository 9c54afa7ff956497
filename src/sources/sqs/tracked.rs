//! What is remembered about one watched queue between refreshes.

use std::time::Duration;

use super::api::Attributes;
use super::details::{AgeTracker, FlowTracker, Surroundings, TimeInSources};
use crate::model::{Counts, ErrorKind, Name};

/// AWS's clock has gone back if it reads this many seconds less than before.
const CLOCK_JUMP: i64 = 60;

#[derive(Default)]
pub struct Tracked {
    pub url: String,
    /// Known for a configured URL, which need not be in the caller's own account.
    pub account: Option<Name>,
    /// The sweeps that last listed it and last finished a request for it.
    pub listed: u64,
    pub tried: u64,
    pub failure: Option<ErrorKind>,
    /// The uptime of its latest reading, good or bad.
    pub recorded: Duration,
    pub delay: i64,
    created: Option<f64>,
    seen: Option<i64>,
    pub age: AgeTracker,
    pub flow: FlowTracker,
    pub time_in_sources: TimeInSources,
    pub surroundings: Surroundings,
}

impl Tracked {
    pub fn new(url: String, account: Option<Name>) -> Box<Self> {
        Box::new(Self { url, account, ..Self::default() })
    }

    pub fn was_ever_read(&self) -> bool {
        self.seen.is_some()
    }

    /// Takes in a reading, and completes it with what slower requests have found.
    pub fn observe(&mut self, read: Attributes, now: i64, watching_since: Option<i64>) -> Counts {
        let Attributes { mut counts, delay } = read;
        let known = std::mem::replace(&mut self.created, counts.created);
        let recreated = known.is_some() && known != counts.created;
        if recreated || self.seen > Some(now + CLOCK_JUMP) {
            (self.age, self.time_in_sources, self.surroundings) = Default::default();
            self.flow.restart();
        }
        // CloudWatch goes by name, and still holds the datapoints of any earlier queue that had it.
        if let Some(created) = counts.created.map(|created| (created as i64).min(now))
            && (recreated || known.is_none() && watching_since.is_some_and(|t| created > t))
        {
            self.age.observe(0, created);
        }
        (self.seen, self.delay) = (Some(now), delay);
        self.age.observe(counts.backlog.unwrap_or_default(), now);
        self.flow.observe(counts.in_flight.unwrap_or_default(), now);
        self.surroundings.complete(&mut counts.settings);
        counts
    }
}
