//! How long the oldest dead letter had lived before it was moved.
//!
//! A standard queue's retention runs from the first send, but its age metric from the move. No
//! message in it can have been sent before the oldest one that its sources held at that time.

use super::schedule::{Cadence, EVERY_HOUR};
use crate::model::Counts;
use crate::sources::sqs::api::{Points, Window};

/// Covers the error in the time of the move.
const MARGIN: i64 = 300;
const LONGEST_LOOK: i64 = 3 * 3600;

/// A queue that feeds a dead-letter queue.
#[derive(Clone, Copy)]
pub struct Feeder {
    /// Seconds in which the age metric does not see a failing message: its delay and its retries.
    unseen: i64,
    retention: i64,
}

impl Feeder {
    pub fn new(counts: &Counts, delay: i64) -> Self {
        let settings = &counts.settings;
        let retention = settings.retention.unwrap_or_default().as_secs();
        let lock = settings.lock_duration.unwrap_or_default().as_secs();
        let retries = lock.saturating_mul(settings.delivery_limit.unwrap_or_default());
        Self { unseen: delay + retries.min(retention) as i64, retention: retention as i64 }
    }

    fn longest_stay(self, oldest_age: i64) -> i64 {
        (oldest_age + self.unseen).min(self.retention)
    }
}

#[derive(Default)]
pub struct TimeInSources {
    /// The time of a move, and the most seconds that a message had been in a source by then.
    known: Option<(i64, i64)>,
    asked: Option<i64>,
}

impl TimeInSources {
    fn before(&self, moved: i64) -> Option<i64> {
        self.known.filter(|(at, _)| *at == moved).map(|(_, seconds)| seconds)
    }

    /// Once for each oldest dead letter, and hourly at most.
    pub fn plan(&self, feeders: &[Feeder], moved: i64, now: i64) -> Option<(Cadence, Window)> {
        if self.before(moved).is_some() {
            return None;
        }
        let waited = now - self.asked.unwrap_or(moved.min(now) - EVERY_HOUR);
        let unseen = feeders.iter().map(|feeder| feeder.unseen).max()?.min(LONGEST_LOOK);
        let window = Window { start: moved - unseen - MARGIN, end: moved + MARGIN };
        Some((Cadence { interval: EVERY_HOUR, waited, weight: 1.0 }, window))
    }

    /// Takes each feeder's ages around the move, if they could be read.
    pub fn absorb(
        &mut self,
        ages: Option<impl Iterator<Item = (Feeder, Points)>>,
        moved: i64,
        now: i64,
    ) {
        let stays = ages.into_iter().flatten().map(|(feeder, points)| {
            feeder.longest_stay(points.iter().map(|(_, age)| *age as i64).max().unwrap_or(0))
        });
        *self = Self { known: stays.max().map(|seconds| (moved, seconds)), asked: Some(now) };
    }

    /// Until the lookup, this allows for the retries alone.
    pub fn first_sent(&self, feeders: &[Feeder], moved: i64) -> i64 {
        let least = feeders.iter().map(|feeder| feeder.longest_stay(0)).max();
        moved - self.before(moved).or(least).unwrap_or(0)
    }
}
