//! Messages, kept as runs of identical ones so that a million cost as much as one.

use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub(super) struct Run {
    /// When they were sent, or moved into a dead-letter queue.
    pub since: i64,
    pub receives: u32,
    pub count: u64,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Messages(VecDeque<Run>);

impl Messages {
    pub fn count(&self) -> u64 {
        self.0.iter().map(|run| run.count).sum()
    }

    pub fn add(&mut self, run: Run) {
        if run.count == 0 {
            return;
        }
        let at = self.0.partition_point(|other| other.since < run.since);
        match self.0.get_mut(at) {
            Some(same) if (same.since, same.receives) == (run.since, run.receives) => {
                same.count += run.count;
            }
            _ => self.0.insert(at, run),
        }
    }

    /// Removes up to `count` of the oldest.
    pub fn take(&mut self, mut count: u64) -> Vec<Run> {
        let mut taken = Vec::new();
        while let Some(run) = self.0.front_mut().filter(|_| count > 0) {
            let part = run.count.min(count);
            taken.push(Run { count: part, ..*run });
            count -= part;
            run.count -= part;
            if run.count == 0 {
                self.0.pop_front();
            }
        }
        taken
    }

    pub fn oldest_received_at_most(&self, receives: u32) -> Option<i64> {
        self.0.iter().find(|run| run.receives <= receives).map(|run| run.since)
    }
}

pub(super) fn total(runs: &[Run]) -> u64 {
    runs.iter().map(|run| run.count).sum()
}
