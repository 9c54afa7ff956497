//! The ways in which the simulated services can be slow, late or wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Faults {
    /// Added to every reply.
    pub latency: Duration,
    /// SQS requests past this many in one second get `RequestThrottled`, with status 403.
    pub requests_per_second: Option<u32>,
    /// Actions, such as `cloudwatch:GetMetricData`, that get `AccessDenied`.
    pub denied: BTreeSet<&'static str>,
    /// Actions that are never answered.
    pub hung: BTreeSet<&'static str>,
    /// Actions that get this status and body, whatever they ask.
    pub canned: BTreeMap<&'static str, (u16, bytes::Bytes)>,
    pub listing: Listing,
    /// The chance that a reading of a queue's visible count is off by one.
    pub wobble: f64,
    /// Seconds from the start of a minute until its datapoint can be read.
    pub cloudwatch_lag: i64,
    /// Ages are off by up to this many seconds either way.
    pub cloudwatch_jitter: i64,
    /// The most results in one GetMetricData reply; the rest follow a `NextToken`.
    pub cloudwatch_page: usize,
    /// Seconds by which the services' clock is ahead of this machine's.
    pub clock_offset: i64,
    /// How many seconds temporary keys last.
    pub key_lifetime: i64,
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            latency: Duration::ZERO,
            requests_per_second: None,
            denied: BTreeSet::new(),
            hung: BTreeSet::new(),
            canned: BTreeMap::new(),
            listing: Listing::Faithful,
            wobble: 0.0,
            cloudwatch_lag: 0,
            cloudwatch_jitter: 0,
            cloudwatch_page: 500,
            clock_offset: 0,
            key_lifetime: 3600,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    Faithful,
    /// Leaves out each queue with this chance.
    Skips(f64),
    /// Lists every queue twice.
    Repeats,
    /// Always offers another page, and starts again after the last queue.
    NeverEnds,
}
