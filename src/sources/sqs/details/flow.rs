//! One queue's flow figures: whether they are worth reading, and what each reading adds.

use super::minutes::Minutes;
use super::schedule::{Cadence, EVERY_HOUR, EVERY_MINUTE};
use crate::model::{Flow, NewDeadLetters};
use crate::sources::sqs::api::{Metric, Points, Window};

/// How far back the first look at a suspicious queue goes, and how long CloudWatch can lag.
const QUARTER_HOUR: i64 = 900;
/// A suspicious queue is followed for this long after its last sign of trouble.
const FOLLOWED_FOR: i64 = 1800;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// `flow: true`.
    Chosen,
    /// `consumed: true`, which needs the deletes alone.
    Drained,
    /// Its dead-letter queue has grown, and the rules compare that with what was sent.
    Failing,
    /// The age metric shows nothing, which a poison message would explain. So would a fast
    /// consumer, which is why a first look publishes nothing unless it finds trouble.
    Suspicious,
}

#[derive(Default)]
pub struct FlowTracker {
    /// The most in flight in this quarter of an hour and in the one before, and its number.
    in_flight: ([u64; 2], i64),
    resting_until: i64,
    reading: Option<Box<Series>>,
    /// Whether analysis holds flow figures, or a failure to read them.
    pub published: bool,
}

struct Series {
    purpose: Purpose,
    minutes: Minutes,
    answered: i64,
    troubled_at: Option<i64>,
    /// Messages that were there at the start, whose deletion is no arrival.
    inherited: u64,
    busy_at: i64,
}

impl Purpose {
    pub fn metrics(self, fifo: bool) -> &'static [Metric] {
        const ALL: &[Metric] =
            &[Metric::Deleted, Metric::Sent, Metric::Received, Metric::Deduplicated];
        match self {
            Self::Drained => &ALL[..1],
            _ if fifo => ALL,
            _ => &ALL[..3],
        }
    }

    pub fn interval(self) -> i64 {
        match self {
            Self::Chosen | Self::Drained => EVERY_MINUTE,
            // Often enough that every five-minute window of a rule sees the counters move.
            Self::Failing | Self::Suspicious => 2 * EVERY_MINUTE,
        }
    }

    /// Figures that nobody asked for give way to ages when the budget is short.
    fn weight(self) -> f64 {
        if matches!(self, Self::Chosen | Self::Drained) { 1.0 } else { 0.25 }
    }
}

impl FlowTracker {
    pub fn observe(&mut self, in_flight: u64, now: i64) {
        let (peaks, quarter) = &mut self.in_flight;
        if std::mem::replace(quarter, now / QUARTER_HOUR) != now / QUARTER_HOUR {
            *peaks = [0, peaks[0]];
        }
        peaks[0] = peaks[0].max(in_flight);
    }

    pub fn restart(&mut self) {
        *self = Self { published: self.published, ..Self::default() };
    }

    /// Starts, continues or ends the reading. `reason` is any but suspicion.
    pub fn direct(&mut self, reason: Option<Purpose>, blind: bool, depth: u64, now: i64) {
        let suspect = self.purpose() == Some(Purpose::Suspicious)
            || self.is_troubled(now)
            || (blind && now >= self.resting_until);
        let Some(purpose) = reason.or(suspect.then_some(Purpose::Suspicious)) else {
            self.reading = None;
            return;
        };
        let back = if purpose == Purpose::Suspicious { QUARTER_HOUR } else { 0 };
        let series = self.reading.get_or_insert_with(|| {
            Box::new(Series {
                purpose,
                minutes: Minutes::starting(now - back),
                answered: now - purpose.interval(),
                troubled_at: None,
                inherited: depth,
                busy_at: now,
            })
        });
        series.purpose = purpose;
        if depth > 0 {
            series.busy_at = now;
        }
    }

    pub fn purpose(&self) -> Option<Purpose> {
        self.reading.as_ref().map(|series| series.purpose)
    }

    pub fn plan(&self, now: i64) -> Option<(Purpose, Cadence, Window)> {
        let Series { purpose, answered, minutes, .. } = self.reading.as_deref()?;
        let cadence = Cadence {
            interval: purpose.interval(),
            waited: now - answered,
            weight: purpose.weight(),
        };
        Some((*purpose, cadence, minutes.window(now)))
    }

    /// Whether messages were redelivered lately, or a blind queue deleted none.
    pub fn is_troubled(&self, now: i64) -> bool {
        let troubled_at = self.reading.as_ref().and_then(|series| series.troubled_at);
        troubled_at.is_some_and(|at| now - at < FOLLOWED_FOR)
    }

    /// The increments to publish, if any.
    pub fn absorb(&mut self, answer: &[(Metric, Points)], blind: bool, now: i64) -> Option<Flow> {
        let series = self.reading.as_mut()?;
        let [peak, earlier_peak] = self.in_flight.0;
        let flow = series.minutes.absorb(answer, peak.max(earlier_peak), now);
        series.answered = now;
        if flow.redelivered > Some(0) || (blind && flow.dequeued == Some(0)) {
            series.troubled_at = Some(now);
        }
        if series.purpose == Purpose::Suspicious && !self.is_troubled(now) {
            let no_datapoints = flow == Flow::default();
            self.resting_until = now + if no_datapoints { QUARTER_HOUR } else { EVERY_HOUR };
            self.reading = None;
            return None;
        }
        Some(flow)
    }

    /// What a drained dead-letter queue's deletes say of its arrivals.
    pub fn arrivals(&mut self, deleted: u64, now: i64) -> Option<NewDeadLetters> {
        let series = self.reading.as_mut()?;
        let old = deleted.min(series.inherited);
        series.inherited -= old;
        // After this long empty, every delete is in. What is unaccounted for was purged or
        // expired, and must not be set against later arrivals.
        let settled = now - series.busy_at > QUARTER_HOUR;
        if settled {
            series.inherited = 0;
        }
        Some(NewDeadLetters {
            over: None,
            count: deleted - old,
            reasons: Vec::new(),
            held: settled.then_some(0),
        })
    }
}
