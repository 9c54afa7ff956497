//! What sources tell the one-off commands.

use std::time::Duration;

use serde::Serialize;

use super::{Name, SourceError};

/// The outcome of trying a source's rights.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inspection {
    pub permissions: Vec<Permission>,
    /// Blind spots, and why a figure is absent.
    pub notes: Vec<String>,
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Permission {
    /// What was tried, such as "list queues".
    pub action: String,
    /// An error's `fix` names the missing role, IAM action or grant.
    pub outcome: Result<(), SourceError>,
}

/// An estimate for one replica that is scraped without pause.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub sweep: Duration,
    pub requests_per_sweep: u64,
    pub requests_per_month: u64,
    pub dollars_per_month: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadLetterQuery {
    /// How many to read at most; `None` for all.
    pub read: Option<u64>,
    /// How many to list one by one.
    pub list: usize,
    /// List only those with this reason.
    pub reason: Option<String>,
}

/// Dead letters as the user may see them on their own terminal. Nothing in it may reach a
/// metric, a page or a log, and its text is not yet safe to print.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeadLetterListing {
    pub held: Option<u64>,
    pub read: u64,
    pub reasons: Vec<ReasonSummary>,
    pub messages: Vec<DeadLetter>,
    /// Why there is no more to show.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReasonSummary {
    pub reason: Name,
    pub count: u64,
    /// Unix seconds.
    pub oldest: Option<f64>,
    pub newest: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeadLetter {
    pub message_id: Option<String>,
    pub reason: Option<String>,
    pub description: Option<String>,
    pub delivery_count: Option<u64>,
    /// Unix seconds.
    pub enqueued: Option<f64>,
}
