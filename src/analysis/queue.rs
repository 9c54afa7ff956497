//! What is remembered about one queue, and what of it still holds.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::growth::Growth;
use super::history::History;
use crate::model::{
    Age, Counts, DeadLetterReport, Detail, DetailKind, ErrorKind, Figure, Flow, Kind, Name,
    NewDeadLetters, Percentiles, Policy, Quality, QueueReport, SourceError,
};

const LEAST_LIFETIME: Duration = Duration::from_secs(600);

static NOT_READ: LazyLock<SourceError> =
    LazyLock::new(|| SourceError::new(ErrorKind::Limit, "not read yet"));
static NO_COUNT: LazyLock<SourceError> = LazyLock::new(|| {
    SourceError::new(ErrorKind::InvalidReply, "the broker gave no usable count of dead letters")
});
static EXPIRED: LazyLock<SourceError> =
    LazyLock::new(|| SourceError::new(ErrorKind::Limit, "the last reading is too old to show"));

/// The time, and the source's usual time between two readings.
#[derive(Clone, Copy)]
pub struct Freshness {
    pub now: Duration,
    pub interval: Duration,
}

impl Freshness {
    fn holds(self, read: Duration, quality: &Quality) -> bool {
        let interval = self.interval.max(quality.interval.unwrap_or_default());
        self.now.saturating_sub(read) <= LEAST_LIFETIME.max(interval * 2)
    }
}

#[derive(Debug)]
pub enum DetailState {
    Read(Detail, Quality, Duration),
    Failed(SourceError),
    Absent,
}

#[derive(Debug)]
pub struct QueueState {
    /// With dead-letter queues told from work queues.
    pub kind: Kind,
    pub topic: Option<Name>,
    pub policy: Policy,
    /// The last good counts and their time. They outlive a failure, for routes and the audit.
    pub counts: Option<(Arc<Counts>, Duration)>,
    /// Why the last read failed.
    pub error: Option<SourceError>,
    /// The refresh that last read or failed to read it.
    pub refresh: u64,
    /// When it was made, if after start-up and its dead letters have not been read since.
    pub born: Option<Duration>,
    pub history: History,
    details: Vec<(DetailKind, DetailState)>,
    growth: Option<Box<Growth>>,
    flow: Flow,
}

impl QueueState {
    pub fn new(kind: Kind, topic: Option<Name>, policy: Policy) -> Self {
        Self {
            kind,
            topic,
            policy,
            counts: None,
            error: None,
            refresh: 0,
            born: None,
            history: History::default(),
            details: Vec::new(),
            growth: None,
            flow: Flow::default(),
        }
    }

    pub fn last_counts(&self) -> Option<&Arc<Counts>> {
        self.counts.as_ref().map(|(counts, _)| counts)
    }

    /// The counts, while they can be shown.
    pub fn current(&self, freshness: Freshness) -> Option<&Arc<Counts>> {
        let (counts, read) = self.counts.as_ref()?;
        (self.error.is_none() && freshness.holds(*read, &counts.quality)).then_some(counts)
    }

    /// Whether it serves as a dead-letter queue and these counts show only what it took as one.
    /// One more than that may be a wobble.
    pub fn still_holds_dead_letters(&self, counts: &Counts) -> bool {
        let depth = counts.dead_letter_depth(self.kind).unwrap_or(1);
        self.kind == Kind::DeadLetterQueue
            && self.last_counts().is_some_and(|last| last.created == counts.created)
            && self.growth.as_ref().is_some_and(|growth| (1..=growth.level() + 1).contains(&depth))
    }

    /// What was depth under the old role is not growth under the new one.
    pub fn set_kind(&mut self, kind: Kind) {
        if std::mem::replace(&mut self.kind, kind) == kind {
            return;
        }
        self.details.clear();
        let Some((counts, read)) = self.counts.clone() else { return };
        match (counts.dead_letter_depth(kind), &mut self.growth) {
            (Some(depth), Some(growth)) if !counts.partial => growth.rebase(depth, read),
            (Some(depth), None) if !counts.partial => self.observe_depth(depth, read),
            _ => self.growth = None,
        }
    }

    /// The queue was deleted and made again, so nothing read from the old one applies.
    pub fn recreated(&mut self, at: Duration) {
        self.details.clear();
        self.history = History::default();
        self.born = Some(at);
    }

    pub fn record_counts(&mut self, counts: Counts, at: Duration) {
        if counts.backlog == Some(0) {
            self.forget(&[DetailKind::Age, DetailKind::Percentiles, DetailKind::Breakdown]);
        }
        if let Some(depth) = counts.dead_letter_depth(self.kind) {
            let rose = self.growth.as_ref().is_some_and(|growth| depth > growth.level());
            // SQS can show a message in flight for minutes that does not exist. A real one
            // counts when it is visible again.
            let may_be_phantom = counts.in_flight > Some(0)
                && self.kind == Kind::DeadLetterQueue
                && self.born.is_none()
                && rose;
            if !counts.partial || rose || self.born.is_some() {
                self.observe_depth(depth - u64::from(may_be_phantom), at);
            }
        }
        let backlog = counts.backlog.filter(|_| self.kind.has_backlog());
        self.history.record_counts(backlog, counts.slot, at);
        if let Some(growth) = &self.growth {
            self.history.record_recent_dead_letters(growth.recent(at), at);
        }
        self.counts = Some((Arc::new(counts), at));
        self.error = None;
    }

    pub fn record_detail(&mut self, kind: DetailKind, state: DetailState, at: Duration) {
        match &state {
            DetailState::Read(Detail::Flow(flow), ..) => self.add_flow(flow),
            // Counters that nobody reads any more would pass for a rate of zero.
            DetailState::Absent if kind == DetailKind::Flow => self.flow = Flow::default(),
            DetailState::Read(Detail::FailedRows(depth), ..) => self.observe_depth(*depth, at),
            // It was asked for before the queue was seen empty, so it describes messages that are gone.
            DetailState::Read(
                Detail::Age(_) | Detail::Percentiles(_) | Detail::Breakdown(_),
                ..,
            ) if self.last_counts().is_some_and(|counts| counts.backlog == Some(0)) => return,
            DetailState::Read(Detail::Age(age), ..) => self.history.record_age(age),
            DetailState::Read(Detail::Retries(tally), ..) => {
                self.history.record_retrying(tally.iter().map(|(_, count)| count).sum());
            }
            _ => {}
        }
        self.details.retain(|(known, _)| *known != kind);
        self.details.reserve_exact(1);
        self.details.push((kind, state));
    }

    pub fn record_arrivals(&mut self, new: NewDeadLetters, at: Duration) {
        if let Some(growth) = &mut self.growth {
            growth.identify(new, at);
        }
    }

    fn observe_depth(&mut self, depth: u64, at: Duration) {
        if depth == 0 {
            self.forget(&[DetailKind::DeadLetters]);
        }
        let born = self.born.take();
        if born.is_none() && self.growth.is_none() {
            self.growth = Some(Box::new(Growth::new(depth, at)));
            return;
        }
        let growth = self.growth.get_or_insert_with(|| Box::new(Growth::new(0, at)));
        if let Some(born) = born {
            growth.rebase(0, born);
        }
        growth.observe(depth, !self.kind.is_table(), at);
    }

    fn forget(&mut self, kinds: &[DetailKind]) {
        self.details
            .retain(|(kind, state)| !kinds.contains(kind) || matches!(state, DetailState::Absent));
    }

    fn add_flow(&mut self, flow: &Flow) {
        self.history.record_flow(flow);
        for (total, increment) in [
            (&mut self.flow.enqueued, flow.enqueued),
            (&mut self.flow.dequeued, flow.dequeued),
            (&mut self.flow.redelivered, flow.redelivered),
            (&mut self.flow.duplicates_dropped, flow.duplicates_dropped),
        ] {
            if let Some(increment) = increment {
                *total = Some(total.unwrap_or(0).saturating_add(increment));
            }
        }
    }

    /// Everything but what depends on other queues: the owner, routes and findings.
    pub fn report(&self, name: &Name, freshness: Freshness) -> QueueReport {
        let growth = self.growth.as_deref();
        let takes_dead_letters = growth.is_some() || self.kind == Kind::DeadLetterQueue;
        let mut report = QueueReport {
            name: name.clone(),
            kind: self.kind,
            topic: self.topic.clone(),
            runbook_url: self.policy.runbook_url.clone(),
            alerts: self.policy.alerts,
            objective_age: self.kind.has_backlog().then_some(self.policy.max_age),
            objective_surge: takes_dead_letters.then_some(self.policy.dead_letter_surge),
            flow: self.flow,
            dead_letters: DeadLetterReport {
                total: growth.map(Growth::total),
                compared: growth.is_some_and(Growth::compared),
                ..DeadLetterReport::default()
            },
            ..QueueReport::default()
        };
        let Some(counts) = self.current(freshness) else {
            report.error =
                self.error.clone().or_else(|| self.counts.as_ref().map(|_| EXPIRED.clone()));
            return report;
        };
        self.report_counts(counts, &mut report);
        self.report_details(freshness, &mut report);
        self.report_emptiness(counts, &mut report);
        if let Some(growth) = growth.filter(|_| report.dead_letters.held.is_some()) {
            report.dead_letters.recent = Some(growth.recent(freshness.now));
            report.dead_letters.recent_reasons = growth.recent_reasons(freshness.now);
        }
        if counts.partial && growth.is_some() {
            report.inexact.push(Figure::DeadLettered);
        }
        report.details.sort_by_key(|(kind, _)| *kind);
        report.inexact.sort();
        report.inexact.dedup();
        report
    }

    fn report_counts(&self, counts: &Counts, report: &mut QueueReport) {
        report.up = true;
        report.status = counts.status;
        report.size_bytes = counts.size_bytes;
        report.slot = counts.slot;
        report.settings = counts.settings.clone();
        report.inexact.clone_from(&counts.quality.inexact);
        report.dead_letters.held = counts.dead_letter_depth(self.kind);
        report.dead_letters.transfer = counts.transfer_dead_letters;
        if self.kind != Kind::DeadLetterQueue {
            report.backlog = counts.backlog;
            report.in_flight = counts.in_flight;
            report.scheduled = counts.scheduled;
            report.transfer = counts.transfer;
        }
    }

    fn report_details(&self, freshness: Freshness, report: &mut QueueReport) {
        for (kind, state) in &self.details {
            let outcome = match state {
                DetailState::Absent => continue,
                _ if !self.kind.has_backlog()
                    && matches!(kind, DetailKind::Age | DetailKind::Percentiles) =>
                {
                    continue;
                }
                DetailState::Failed(error) => Err(error.clone()),
                DetailState::Read(_, quality, read) if !freshness.holds(*read, quality) => {
                    Err(EXPIRED.clone())
                }
                DetailState::Read(detail, quality, read) => {
                    show(detail, freshness.now.saturating_sub(*read), report);
                    report.inexact.extend(&quality.inexact);
                    Ok(())
                }
            };
            report.details.push((*kind, outcome));
        }
    }

    /// Empty is 0 without any further reading, and no surer than the count. A backlog whose age
    /// has not been read says so.
    fn report_emptiness(&self, counts: &Counts, report: &mut QueueReport) {
        if report.dead_letters.held == Some(0) {
            // A scan that began before the last one left can end after it.
            let held = &mut report.dead_letters;
            (held.oldest_age, held.expires, held.reasons) = (Some(0.0), None, Vec::new());
            if report.inexact.contains(&Figure::DeadLetters) {
                report.inexact.push(Figure::DeadLetterAge);
            }
        }
        // Service Bus can give a negative count beside good ones.
        if report.dead_letters.held.is_none() && counts.transfer_dead_letters.is_some() {
            report.details.retain(|(kind, _)| *kind != DetailKind::DeadLetters);
            report.details.push((DetailKind::DeadLetters, Err(NO_COUNT.clone())));
        }
        if !self.kind.has_backlog() {
            return;
        }
        if counts.backlog == Some(0) {
            report
                .details
                .retain(|(kind, _)| !matches!(kind, DetailKind::Age | DetailKind::Percentiles));
            report.age = Some(Age::default());
            report.details.push((DetailKind::Age, Ok(())));
            report.percentiles = counts.has_percentiles.then(Percentiles::default);
            if report.inexact.contains(&Figure::Backlog) {
                report.inexact.push(Figure::OldestAge);
                report.inexact.extend(counts.has_percentiles.then_some(Figure::Percentiles));
            }
        } else if self.details.iter().all(|(kind, _)| *kind != DetailKind::Age) {
            report.details.push((DetailKind::Age, Err(NOT_READ.clone())));
        }
    }
}

fn show(detail: &Detail, since_read: Duration, report: &mut QueueReport) {
    match detail {
        Detail::Age(age) => report.age = Some(*age),
        Detail::Percentiles(percentiles) => report.percentiles = Some(*percentiles),
        Detail::Flow(_) => {}
        Detail::Retries(tally) => report.retrying.clone_from(tally),
        Detail::Breakdown(tally) => report.breakdown.clone_from(tally),
        Detail::FailedRows(depth) => report.dead_letters.held = Some(*depth),
        Detail::DeadLetters(held) => {
            report.dead_letters.reasons.clone_from(&held.reasons);
            report.dead_letters.oldest_age =
                held.oldest_age.map(|age| age + since_read.as_secs_f64());
            report.dead_letters.expires = held.expires;
        }
    }
}
