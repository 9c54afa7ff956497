//! Finds the oldest waiting message.

use std::cell::Cell;

use super::{Browse, Message, Scan};
use crate::model::SourceError;

/// Probes that double their stride reach any backlog that a namespace can hold.
const MAX_PROBES: u32 = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Oldest {
    /// Nothing is waiting.
    Nothing,
    Exactly(Message),
    /// This one waits, and an older one may.
    AtLeast(Message),
    /// The allowance ended among messages that are not waiting.
    Unknown,
}

impl Oldest {
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Nothing | Self::Exactly(_))
    }
}

/// The sequence number below which nothing waits or ever will: a deferred or expired message stays
/// so, and a scheduled one comes back under a new number. Each of those is therefore read once.
#[derive(Default)]
pub struct Floor(Cell<i64>);

impl Floor {
    pub fn get(&self) -> i64 {
        self.0.get()
    }

    /// Reads on from the floor, and raises it.
    pub async fn find(
        &self,
        browser: &impl Browse,
        first_batch: u64,
        allowance: u64,
    ) -> Result<Oldest, SourceError> {
        let mut scan = Scan::new(self.get(), first_batch, allowance);
        let mut oldest: Option<Message> = None;
        while let Some(batch) = scan.batch(browser).await? {
            for message in batch {
                if !message.is_waiting(browser.now()) {
                    if oldest.is_none() {
                        self.0.set(message.sequence + 1);
                    }
                    continue;
                }
                // One that is due but not yet renumbered stands ahead of older messages.
                let in_order = !message.awaits_activation;
                let older = oldest.filter(|earlier| earlier.due <= message.due).unwrap_or(message);
                if in_order {
                    return Ok(Oldest::Exactly(older));
                }
                oldest = Some(older);
            }
        }
        Ok(match (oldest, scan.ended) {
            (Some(message), true) => Oldest::Exactly(message),
            (Some(message), false) => Oldest::AtLeast(message),
            (None, true) => Oldest::Nothing,
            (None, false) => Oldest::Unknown,
        })
    }

    /// Jumps ahead of a long run of messages that are not waiting, for a lower bound.
    pub async fn look_ahead(&self, browser: &impl Browse) -> Result<Oldest, SourceError> {
        let (mut passed, mut stride) = (self.get(), 16_i64);
        let mut found = Oldest::Unknown;
        // The first position that is known to hold a waiting message, or to lie past the end.
        let mut beyond: Option<i64> = None;
        for _ in 0..MAX_PROBES {
            let from =
                beyond.map_or(passed.saturating_add(stride), |beyond| passed.midpoint(beyond));
            if from <= passed {
                break;
            }
            stride = stride.saturating_mul(4);
            match browser.first(from).await? {
                Some(message) if !message.is_waiting(browser.now()) => passed = message.sequence,
                message => (beyond, found) = (Some(from), message.map_or(found, Oldest::AtLeast)),
            }
        }
        Ok(found)
    }
}

/// A partitioned entity answers from any one partition, so there is no floor and no certainty.
pub async fn in_any_partition(
    browser: &impl Browse,
    allowance: u64,
) -> Result<Oldest, SourceError> {
    Ok(match Floor::default().find(browser, 1, allowance).await? {
        Oldest::Exactly(message) | Oldest::AtLeast(message) => Oldest::AtLeast(message),
        Oldest::Nothing | Oldest::Unknown => Oldest::Unknown,
    })
}
