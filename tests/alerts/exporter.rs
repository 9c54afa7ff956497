//! The exporter's own analysis and encoding, on a simulated clock that starts at the Unix epoch.

use std::sync::Arc;
use std::time::Duration;

use queuewatch::analysis::Ledger;
use queuewatch::config::{Common, QueueEntries, QueueEntry, parse_yaml};
use queuewatch::metrics::{Format, encode};
use queuewatch::model::{Name, Now, Reading, Shard, Snapshot, SourceError, System, Usage};

/// One process that watches one source.
pub struct Exporter {
    ledger: Ledger,
    started: f64,
    interval: f64,
    refreshed: Option<f64>,
    pub usage: Usage,
    pub shard: Shard,
    pub reload_error: Option<String>,
}

impl Exporter {
    /// `entries` is the `queues:` list.
    pub fn start(system: System, entries: &str, started: f64) -> Self {
        let interval = match system {
            System::ServiceBus => 30.0,
            System::Sqs => 60.0,
            System::Outbox => 10.0,
        };
        let common = Common {
            system,
            name: "shop".into(),
            include: None,
            exclude: Vec::new(),
            min_interval: Duration::from_secs_f64(interval),
            timeout: Duration::from_secs(10),
            dead_letter_queues: None,
        };
        let entries: Vec<QueueEntry> = parse_yaml(entries, "queues".as_ref()).unwrap();
        let now = Now { uptime: Duration::ZERO, unix: started };
        Self {
            ledger: Ledger::new(common, QueueEntries(entries.into()), now),
            started,
            interval,
            refreshed: None,
            usage: Usage::default(),
            shard: Shard::default(),
            reload_error: None,
        }
    }

    fn now(&self, unix: f64) -> Now {
        Now { uptime: Duration::from_secs_f64(unix - self.started), unix }
    }

    pub fn wants_refresh(&self, time: f64) -> bool {
        self.refreshed.is_none_or(|last| time - last >= 0.9 * self.interval)
    }

    pub fn refresh(&mut self, time: f64, readings: Result<Vec<(Name, Reading)>, SourceError>) {
        let now = self.now(time);
        self.refreshed = Some(time);
        *self.usage.requests.entry("read").or_default() += 1;
        self.ledger.begin_refresh(now);
        let outcome = readings.map(|readings| {
            readings.into_iter().for_each(|(name, reading)| self.ledger.record(&name, reading, now))
        });
        self.ledger.end_refresh(outcome, now);
    }

    pub fn snapshot(&self, time: f64) -> Snapshot {
        Snapshot {
            taken: time,
            started: self.started,
            shard: self.shard,
            reload_error: self.reload_error.clone(),
            sources: vec![self.ledger.report(self.usage.clone(), self.now(time))],
        }
    }

    pub fn scrape(&self, time: f64) -> String {
        let mut text = String::new();
        encode(Arc::new(self.snapshot(time)), Format::Classic, &mut text).unwrap();
        text
    }
}
