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
pub struct TimeInSources(Option<Lookup>);

#[derive(Clone, Copy)]
struct Lookup {
    moved: i64,
    answered: i64,
    seconds: i64,
}

impl TimeInSources {
    /// Once for each oldest dead letter, and hourly at most.
    pub fn plan(&self, feeders: &[Feeder], moved: i64, now: i64) -> Option<(Cadence, Window)> {
        if self.0.is_some_and(|lookup| lookup.moved == moved) {
            return None;
        }
        let waited = now - self.0.map_or(moved.min(now) - EVERY_HOUR, |lookup| lookup.answered);
        let unseen = feeders.iter().map(|feeder| feeder.unseen).max()?.min(LONGEST_LOOK);
        let window = Window { start: moved - unseen - MARGIN, end: moved + MARGIN };
        Some((
            Cadence { interval: EVERY_HOUR, waited: waited.min(2 * EVERY_HOUR), weight: 1.0 },
            window,
        ))
    }

    /// Takes each feeder's ages around the move.
    pub fn absorb<'a>(
        &mut self,
        ages: impl Iterator<Item = (Feeder, &'a Points)>,
        moved: i64,
        now: i64,
    ) {
        let stays = ages.map(|(feeder, points)| {
            feeder.longest_stay(points.iter().map(|(_, age)| *age as i64).max().unwrap_or(0))
        });
        self.0 = Some(Lookup { moved, answered: now, seconds: stays.max().unwrap_or(0) });
    }

    /// Until the lookup, this allows for the retries alone.
    pub fn first_sent(&self, feeders: &[Feeder], moved: i64) -> i64 {
        let least = feeders.iter().map(|feeder| feeder.longest_stay(0)).max().unwrap_or(0);
        let looked_up = self.0.filter(|lookup| lookup.moved == moved);
        moved - looked_up.map_or(least, |lookup| lookup.seconds)
    }
}
