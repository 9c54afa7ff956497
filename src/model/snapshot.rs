//! Everything that is known at one moment. Metrics, the status page and the commands all show this.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{
    Age, Alerts, DetailKind, ErrorKind, Figure, Finding, Flow, Kind, Name, Percentiles, Settings,
    Slot, SourceError, System, Tally,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// Unix seconds.
    pub taken: f64,
    pub started: f64,
    pub shard: Shard,
    /// Why the last reload was refused.
    pub reload_error: Option<String>,
    pub sources: Vec<SourceReport>,
}

/// This process's share of the sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceReport {
    pub system: System,
    pub name: Name,
    pub up: bool,
    /// Why the last refresh failed, in whole or in part.
    pub error: Option<SourceError>,
    /// Unix seconds.
    pub last_success: Option<f64>,
    pub refresh_duration: Option<Duration>,
    /// Seconds by which the database replica that is read trails its primary.
    pub replica_lag: Option<f64>,
    pub usage: Usage,
    /// By name.
    pub queues: Vec<QueueReport>,
}

label_values! {
    /// What a source spends: the `unit` label.
    Unit {
        Credits = "credits",
        SqsRequests = "sqs_requests",
        CloudWatchMetrics = "cloudwatch_metrics",
        DatabaseSeconds = "database_seconds",
    }
}

/// What a source has asked and spent since start-up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub requests: BTreeMap<&'static str, u64>,
    pub errors: BTreeMap<ErrorKind, u64>,
    pub spending: BTreeMap<Unit, Spending>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spending {
    pub spent: f64,
    pub budget_per_second: Option<f64>,
    /// The budget is delaying readings.
    pub exhausted: bool,
    pub dollars_each: Option<f64>,
}

/// One queue. A figure that failed or expired is `None` or empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueReport {
    pub name: Name,
    pub kind: Kind,
    pub topic: Option<Name>,
    pub owner: Option<Name>,
    pub runbook_url: Option<Name>,
    pub alerts: Alerts,
    pub objective_age: Option<Duration>,
    pub objective_surge: Option<u64>,

    pub up: bool,
    /// Why it is not up, once a read has failed.
    pub error: Option<SourceError>,
    /// Each detail that applies, and whether it could be read.
    pub details: Vec<(DetailKind, Result<(), SourceError>)>,
    pub inexact: Vec<Figure>,
    pub status: Option<&'static str>,

    pub backlog: Option<u64>,
    pub in_flight: Option<u64>,
    pub scheduled: Option<u64>,
    pub transfer: Option<u64>,
    pub size_bytes: Option<u64>,
    pub age: Option<Age>,
    pub percentiles: Option<Percentiles>,
    pub retrying: Tally,
    pub breakdown: Tally,
    /// Totals since start-up.
    pub flow: Flow,
    pub slot: Option<Slot>,
    pub trend: Trend,

    pub dead_letters: DeadLetterReport,
    /// The queues that take this one's dead letters.
    pub routes: Vec<Name>,
    /// Empty while the queue is not up.
    pub settings: Settings,
    pub findings: Vec<Finding>,
}

impl QueueReport {
    /// Why a detail could not be read.
    pub fn failure(&self, detail: DetailKind) -> Option<&SourceError> {
        self.details.iter().find(|(kind, _)| *kind == detail)?.1.as_ref().err()
    }
}

/// What this process has seen a queue do. Prometheus has its own history, so this is no metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trend {
    pub watched_for: Duration,
    /// How long it has been seen with a backlog.
    pub waiting_for: Duration,
    pub seen_empty: bool,
    /// By how much, and in what time.
    pub backlog_change: Option<(i64, Duration)>,
    pub progress: Option<Progress>,
    /// It has kept growing for a quarter of an hour.
    pub backlog_growing: bool,
    pub retries_growing: bool,
    /// Ten or more have awaited a retry for a quarter of an hour, and no fewer do now.
    pub retries_standing: bool,
    /// It was losing messages when first watched, or has been for an hour.
    pub expires_habitually: bool,
    /// How long dead letters have kept arriving.
    pub failing_for: Option<Duration>,
    /// New dead letters in 10 minutes, as each of the last two hours had them.
    pub usual_dead_letters: u64,
    pub usual_retries: u64,
    /// In 5 minutes, while most deliveries keep failing.
    pub redelivered: Option<u64>,
    /// The time since a replication slot was last seen with a reader.
    pub slot_idle_for: Option<Duration>,
}

label_values! {
    /// What the oldest message of a backlog does.
    Progress {
        Stalled = "stalled",
        FallingBehind = "falling behind",
        CatchingUp = "catching up",
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeadLetterReport {
    pub held: Option<u64>,
    pub transfer: Option<u64>,
    /// New since start-up.
    pub total: Option<u64>,
    /// New in the last 10 minutes.
    pub recent: Option<u64>,
    /// Whether there has been a second reading. Until then, growth is unknown.
    pub compared: bool,
    pub reasons: Tally,
    pub recent_reasons: Tally,
    pub oldest_age: Option<f64>,
    pub expires: Option<f64>,
}
