//! What is wrong with a whole source, or with the exporter.

use serde::Serialize;

use super::{State, words};
use crate::model::{Name, SourceReport};

/// A replica that trails by less than this, in seconds, changes no verdict.
const NOTABLE_LAG: f64 = 30.0;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trouble {
    pub state: State,
    pub summary: String,
    pub cause: Option<Name>,
    pub fix: Option<Name>,
    /// Some queues are unread or unlisted, so that no verdict on the rest is whole.
    pub hides_queues: bool,
}

impl Trouble {
    fn new(state: State, summary: String) -> Self {
        Self { state, summary, cause: None, fix: None, hides_queues: false }
    }

    pub fn of_reload(error: &str) -> Self {
        let summary = "The new configuration was refused, and the old one is in force";
        Self { cause: Some(error.into()), ..Self::new(State::Ticket, summary.into()) }
    }

    pub fn of_source(source: &SourceReport, now: f64) -> Vec<Self> {
        let name = format!("Source {} ({})", source.name, source.system);
        let mut troubles = Vec::new();
        if let Some(error) = &source.error {
            let (state, summary) = match (source.up, source.last_success) {
                (true, _) => (State::Unknown, format!("{name} can be read only in part")),
                (false, None) => (State::Page, format!("{name} cannot be read")),
                (false, Some(at)) => (
                    State::Page,
                    format!("{name} has been unreadable for {}", words::duration(now - at)),
                ),
            };
            let (cause, fix) = (Some(error.message.clone()), error.fix.clone());
            troubles.push(Self { state, summary, cause, fix, hides_queues: true });
        } else if source.refresh_duration.is_none() {
            let summary = format!("{name} has not finished its first reading");
            let cause = Some("it has not answered yet, or has more queues to go".into());
            let trouble = Self::new(State::Unknown, summary);
            troubles.push(Self { cause, hides_queues: true, ..trouble });
        } else if source.queues.is_empty() {
            let fix = "Check that it is the right one, and its `include` and `exclude`.";
            let summary = format!("{name} has no queue to watch");
            troubles.push(Self { fix: Some(fix.into()), ..Self::new(State::Unknown, summary) });
        }
        for (unit, _) in source.usage.spending.iter().filter(|(_, spending)| spending.exhausted) {
            let unit = unit.as_str().replace('_', " ");
            let summary = format!("{name} has used up its budget of {unit}, so readings come late");
            let fix = "Raise the budget, or exclude queues that need no watching.";
            troubles.push(Self { fix: Some(fix.into()), ..Self::new(State::Ticket, summary) });
        }
        if let Some(lag) = source.replica_lag.filter(|&lag| lag >= NOTABLE_LAG) {
            let summary = format!("{name} is a replica that trails by {}", words::duration(lag));
            let fix = "Its rows look older than they are. Mend the replica, or read the primary.";
            troubles.push(Self { fix: Some(fix.into()), ..Self::new(State::Ticket, summary) });
        }
        troubles
    }
}
