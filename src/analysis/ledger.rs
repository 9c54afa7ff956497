//! What is known about one source: readings go in, and reports come out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::audit;
use super::queue::{DetailState, Freshness, QueueState};
use super::routes::Routes;
use crate::config::{Common, QueueEntries};
use crate::model::{
    Counts, Kind, Name, Now, Policy, QueueReport, Reading, SourceError, SourceReport, System, Usage,
};

/// How far a broker's clock may trail ours when it dates a queue that an earlier refresh did not see.
const CLOCK_SKEW_SECONDS: f64 = 300.0;

#[derive(Debug)]
pub struct Ledger {
    common: Common,
    entries: QueueEntries,
    started: Now,
    queues: BTreeMap<Name, QueueState>,
    routes: Routes,
    /// Counts the refreshes that have begun.
    refresh: u64,
    running_since: Option<Duration>,
    refresh_duration: Option<Duration>,
    listed_once: bool,
    up: bool,
    error: Option<SourceError>,
    last_success: Option<f64>,
    replica_lag: Option<f64>,
}

impl Ledger {
    pub fn new(common: Common, entries: QueueEntries, now: Now) -> Self {
        Self {
            routes: Routes::new(common.dead_letter_queues.clone()),
            common,
            entries,
            started: now,
            queues: BTreeMap::new(),
            refresh: 0,
            running_since: None,
            refresh_duration: None,
            listed_once: false,
            up: false,
            error: None,
            last_success: None,
            replica_lag: None,
        }
    }

    /// Applies a reloaded `queues:` list. Counters are kept.
    pub fn set_entries(&mut self, entries: QueueEntries) {
        for (name, queue) in &mut self.queues {
            queue.policy = entries.policy(&self.common.name, name, queue.kind);
        }
        self.entries = entries;
    }

    /// Call before the counts of each refresh.
    pub fn begin_refresh(&mut self, now: Now) {
        self.refresh += 1;
        self.running_since = Some(now.uptime);
    }

    /// Call after the counts. A failure withdraws every queue that this refresh did not reach.
    pub fn end_refresh(&mut self, outcome: Result<(), SourceError>, now: Now) {
        self.refresh_duration =
            self.running_since.take().map(|since| now.uptime.saturating_sub(since));
        if let Err(error) = &outcome {
            for queue in self.queues.values_mut().filter(|queue| queue.refresh != self.refresh) {
                queue.error = Some(error.clone());
            }
        }
        let freshness = self.freshness(now);
        self.up = self.queues.values().any(|queue| queue.current(freshness).is_some())
            || (outcome.is_ok() && self.queues.is_empty());
        self.listed_once |= outcome.is_ok();
        self.error =
            outcome.err().or_else(|| self.queues.values().find_map(|queue| queue.error.clone()));
        if self.up {
            self.last_success = Some(now.unix);
        } else {
            self.replica_lag = None;
        }
    }

    pub fn record(&mut self, name: &Name, reading: Reading, now: Now) {
        let at = now.uptime;
        match reading {
            Reading::Listed { kind, topic } => self.add(name, kind, topic),
            Reading::Unwatched { dead_letter_queue } => self.set_route(name, dead_letter_queue),
            Reading::Counts(counts) => self.record_counts(name, *counts, now),
            Reading::Unreadable(error) => {
                let refresh = self.refresh;
                self.update(name, |queue| (queue.error, queue.refresh) = (Some(error), refresh));
            }
            Reading::Deleted => {
                self.queues.remove(name);
                let affected = self.routes.remove(name);
                affected.iter().for_each(|name| self.classify(name));
            }
            Reading::Detail(detail, quality) => self.update(name, |queue| {
                queue.record_detail(detail.kind(), DetailState::Read(detail, quality, at), at);
            }),
            Reading::DetailFailed(kind, error) => {
                self.update(name, |queue| {
                    queue.record_detail(kind, DetailState::Failed(error), at)
                });
            }
            Reading::DetailAbsent(kind) => {
                self.update(name, |queue| queue.record_detail(kind, DetailState::Absent, at));
            }
            Reading::NewDeadLetters(new) => {
                self.update(name, |queue| queue.record_arrivals(new, at))
            }
        }
    }

    pub fn set_replica_lag(&mut self, seconds: Option<f64>) {
        self.replica_lag = seconds;
    }

    pub fn is_up(&self) -> bool {
        self.up
    }

    /// Why the last refresh failed, in whole or in part.
    pub fn error(&self) -> Option<&SourceError> {
        self.error.as_ref()
    }

    /// The queues whose counts can be shown.
    pub fn readable(&self, now: Now) -> impl Iterator<Item = (&Name, Kind, &Arc<Counts>, &Policy)> {
        let freshness = self.freshness(now);
        self.queues.iter().filter_map(move |(name, queue)| {
            Some((name, queue.kind, queue.current(freshness)?, &queue.policy))
        })
    }

    pub fn report(&self, usage: Usage, now: Now) -> SourceReport {
        let freshness = self.freshness(now);
        SourceReport {
            system: self.common.system,
            name: self.common.name.clone(),
            up: self.up,
            error: self.error.clone(),
            last_success: self.last_success,
            refresh_duration: self.refresh_duration,
            replica_lag: self.replica_lag,
            usage,
            queues: self
                .queues
                .iter()
                .map(|(name, queue)| self.report_queue(name, queue, freshness))
                .collect(),
        }
    }

    fn report_queue(&self, name: &Name, queue: &QueueState, freshness: Freshness) -> QueueReport {
        let mut report = queue.report(name, freshness);
        report.owner = self.own_owner(name).or_else(|| self.inherited_owner(name, queue.kind));
        report.trend = queue.history.trend(self.common.system == System::Sqs, freshness.now);
        report.routes = self.routes.targets_of(name);
        if let Some(counts) = queue.last_counts() {
            let route = counts.settings.dead_letter_queue.as_ref();
            let target = route.and_then(|route| self.queues.get(route)?.last_counts());
            report.findings = audit::findings(&audit::Subject {
                kind: queue.kind,
                counts,
                policy: &queue.policy,
                holds_dead_letters: report.dead_letters.held > Some(0),
                has_owner: report.owner.is_some(),
                has_error_queue: report.routes.iter().any(|other| Some(other) != route)
                    || self.routes.has_shared_error_queue(),
                dead_letter_queue: target.map(|counts| &counts.settings),
            });
        }
        report
    }

    fn own_owner(&self, name: &str) -> Option<Name> {
        match self.queues.get(name) {
            Some(queue) => {
                queue.policy.owner.clone().or_else(|| queue.last_counts()?.settings.owner.clone())
            }
            None => self.entries.policy(&self.common.name, name, Kind::Queue).owner,
        }
    }

    /// The owner on which all sources of a dead-letter queue agree.
    fn inherited_owner(&self, name: &str, kind: Kind) -> Option<Name> {
        if kind != Kind::DeadLetterQueue {
            return None;
        }
        let mut owners = self.routes.sources_of(name).map(|source| self.own_owner(source));
        let first = owners.next()??;
        owners.all(|owner| owner.as_ref() == Some(&first)).then_some(first)
    }

    /// A sweep that the budget makes longer than `min_interval` is the real interval.
    fn freshness(&self, now: Now) -> Freshness {
        let running = self.running_since.map(|since| now.uptime.saturating_sub(since));
        let sweep = self.refresh_duration.max(running).unwrap_or_default();
        Freshness { now: now.uptime, interval: self.common.min_interval.max(sweep) }
    }

    fn record_counts(&mut self, name: &Name, counts: Counts, now: Now) {
        self.add(name, counts.kind, counts.topic.clone());
        self.set_route(name, counts.settings.dead_letter_queue.clone());
        let kind = self.kind_of(name, counts.kind, Some(&counts));
        let born = counts.created.and_then(|created| self.birth(created, now));
        let refresh = self.refresh;
        self.update(name, |queue| {
            match (queue.last_counts().map(|last| last.created), counts.created) {
                (None, _) => queue.born = born,
                (Some(Some(old)), Some(new)) if old != new => {
                    queue.recreated(born.unwrap_or(now.uptime))
                }
                _ => {}
            }
            queue.set_kind(kind);
            queue.record_counts(counts, now.uptime);
            queue.refresh = refresh;
        });
        (self.up, self.last_success) = (true, Some(now.unix));
    }

    /// When a queue was made, if that was after start-up.
    fn birth(&self, created: f64, now: Now) -> Option<Duration> {
        let skew = if self.listed_once { CLOCK_SKEW_SECONDS } else { 0.0 };
        let age = Duration::try_from_secs_f64(now.unix - created).unwrap_or_default();
        (created > self.started.unix - skew)
            .then(|| now.uptime.saturating_sub(age).max(self.started.uptime))
    }

    fn add(&mut self, name: &Name, kind: Kind, topic: Option<Name>) {
        if self.queues.contains_key(name) {
            return;
        }
        let policy = self.entries.policy(&self.common.name, name, kind);
        self.queues
            .insert(name.clone(), QueueState::new(self.kind_of(name, kind, None), topic, policy));
        if !self.routes.exists(name) {
            self.set_route(name, None);
        }
    }

    fn set_route(&mut self, name: &Name, target: Option<Name>) {
        let affected = self.routes.set(name, target);
        affected.iter().for_each(|name| self.classify(name));
    }

    fn classify(&mut self, name: &str) {
        if let Some(queue) = self.queues.get(name) {
            let kind = self.kind_of(name, queue.kind, queue.last_counts().map(Arc::as_ref));
            self.update(name, |queue| queue.set_kind(kind));
        }
    }

    fn kind_of(&self, name: &str, kind: Kind, counts: Option<&Counts>) -> Kind {
        if !matches!(kind, Kind::Queue | Kind::DeadLetterQueue) {
            return kind;
        }
        let declared = counts.is_some_and(|counts| counts.settings.receives_dead_letters);
        // Dead letters do not turn into a stalled backlog when the queue that they came from goes.
        let left_over = (self.queues.get(name).zip(counts))
            .is_some_and(|(queue, counts)| queue.still_holds_dead_letters(counts));
        if declared || left_over || self.routes.is_dead_letter_queue(name) {
            Kind::DeadLetterQueue
        } else {
            Kind::Queue
        }
    }

    /// A reading for an unknown queue is one that its deletion overtook.
    fn update(&mut self, name: &str, change: impl FnOnce(&mut QueueState)) {
        if let Some(queue) = self.queues.get_mut(name) {
            change(queue);
        }
    }
}
