//! Arrivals and departures, from sequence numbers, which the broker gives out without gaps.

use std::cell::Cell;

use super::Browse;
use crate::model::{Flow, SourceError};

/// Enough to find the end of millions of messages from a bad guess.
const MAX_PROBES: u32 = 40;

/// The highest sequence number of the messages enqueued by `as_of`, given one that is `known`.
/// If the probes run out, it is the highest that was seen.
pub async fn highest(
    browser: &impl Browse,
    known: i64,
    guess: i64,
    as_of: i64,
) -> Result<i64, SourceError> {
    let (mut highest, mut stride) = (known, 1_i64);
    let mut beyond: Option<i64> = None;
    for probe in 0..MAX_PROBES {
        let from = match beyond {
            // The first probe settles a queue that has not changed, and the guess one without holes.
            None if probe == 1 && guess > highest => guess,
            None => highest.saturating_add(stride),
            // A guess that overshoots does so by the few that left since they were counted.
            Some(beyond) => highest.midpoint(beyond).max(beyond - stride),
        };
        if from <= highest {
            break;
        }
        if probe > 1 {
            stride = stride.saturating_mul(4);
        }
        match browser.first(from).await?.filter(|message| message.enqueued <= as_of) {
            Some(message) => highest = message.sequence,
            None => beyond = Some(from),
        }
    }
    Ok(highest)
}

/// How many numbers have been given out, and how many of those messages have left.
#[derive(Default)]
pub struct Tracker(Cell<Option<(i64, i64)>>);

impl Tracker {
    pub fn highest(&self) -> Option<i64> {
        self.0.get().map(|(highest, _)| highest)
    }

    /// Takes the highest number seen and the count of messages held. At the first sighting, `new`
    /// says how many numbers are known to have been given out since watching began.
    pub fn advance(&self, seen: i64, held: u64, new: u64) -> Flow {
        let departed_at = |highest: i64| highest.saturating_sub_unsigned(held);
        let start = seen.saturating_sub_unsigned(new);
        let (highest, departed) =
            self.0.get().unwrap_or((start, if new > 0 { start } else { departed_at(seen) }));
        let now_highest = highest.max(seen);
        let now_departed = departed.max(departed_at(now_highest));
        self.0.set(Some((now_highest, now_departed)));
        Flow {
            enqueued: Some(now_highest.abs_diff(highest)),
            dequeued: Some(now_departed.abs_diff(departed)),
            ..Flow::default()
        }
    }
}
