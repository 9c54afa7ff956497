//! The `queues:` list: owners and objectives.

use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;

use super::{FromText, Glob, Setting, SourceName};
use crate::model::{Alerts, Check, Kind, Name, Policy};

const BROKER_MAX_AGE: Duration = Duration::from_secs(15 * 60);
const TABLE_MAX_AGE: Duration = Duration::from_secs(5 * 60);
const DEAD_LETTER_SURGE: u64 = 10;

/// Settings for the queues that match.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueEntry {
    /// A glob of queue names.
    #[serde(rename = "match")]
    pub pattern: Setting<Glob>,
    /// Narrows the entry to one source.
    pub source: Option<Setting<SourceName>>,
    /// The team that alerts are routed to.
    owner: Option<Setting<Name>>,
    /// The team's own runbook for these queues.
    runbook_url: Option<Setting<Name>>,
    /// How long a message may wait. Default 15m on brokers and 5m in tables.
    max_age: Option<Setting<Duration>>,
    /// This many new dead letters in 10 minutes page. Default 10.
    dead_letter_surge: Option<Setting<u64>>,
    /// `page` (the default), `ticket` to never page, or `off`.
    alerts: Option<Setting<Alerts>>,
    /// Something drains this dead-letter queue, so count its arrivals and not its depth.
    consumed: Option<Setting<bool>>,
    /// Read sent, deleted and redelivered counts where they cost money (SQS).
    flow: Option<Setting<bool>>,
    /// Have the audit report these queues while their duplicate detection is off.
    require_duplicate_detection: Option<Setting<bool>>,
    /// Audit checks to turn off for these queues.
    audit_ignore: Option<Vec<Setting<Check>>>,
}

impl FromText for Check {
    fn from_text(text: &str) -> Result<Self, String> {
        let named = Self::ALL.iter().find(|check| check.as_str().eq_ignore_ascii_case(text));
        named.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|check| check.as_str()).collect();
            format!("write the name of an audit check: {}", names.join(", "))
        })
    }

    fn schema() -> Schema {
        json_schema!({"enum": Self::ALL})
    }
}

impl QueueEntry {
    pub fn matches(&self, source: &str, queue: &str) -> bool {
        self.source.as_deref().is_none_or(|name| *name.0 == *source) && self.pattern.matches(queue)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueEntries(pub Arc<[QueueEntry]>);

impl QueueEntries {
    /// For each setting, the first matching entry that has it wins.
    pub fn policy(&self, source: &str, queue: &str, kind: Kind) -> Policy {
        let matching: Vec<_> = self.0.iter().filter(|entry| entry.matches(source, queue)).collect();
        macro_rules! first {
            ($key:ident) => {
                matching.iter().find_map(|entry| entry.$key.as_ref().map(Setting::value))
            };
        }
        let default_age = if kind.is_table() { TABLE_MAX_AGE } else { BROKER_MAX_AGE };
        let ignored = matching.iter().find_map(|entry| entry.audit_ignore.as_ref());
        Policy {
            owner: first!(owner),
            runbook_url: first!(runbook_url),
            alerts: first!(alerts).unwrap_or_default(),
            max_age: first!(max_age).unwrap_or(default_age),
            dead_letter_surge: first!(dead_letter_surge).unwrap_or(DEAD_LETTER_SURGE),
            consumed: first!(consumed).unwrap_or_default(),
            flow: first!(flow).unwrap_or_default(),
            require_duplicate_detection: first!(require_duplicate_detection).unwrap_or_default(),
            audit_ignore: ignored.into_iter().flatten().map(Setting::value).collect(),
        }
    }
}
