//! What CloudWatch knows of one queue, minute by minute.

use std::collections::BTreeMap;

const KEPT_SECONDS: i64 = 15 * 24 * 3600;

/// Messages moved in one minute.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub sent: u64,
    pub received: u64,
    pub deleted: u64,
    pub deduplicated: u64,
}

#[derive(Default)]
pub(super) struct History {
    /// From each time on, when the oldest message that the age metric can see arrived.
    oldest: BTreeMap<i64, Option<i64>>,
    flow: BTreeMap<i64, Flow>,
}

impl History {
    pub fn set_oldest(&mut self, now: i64, oldest: Option<i64>) {
        if self.oldest.last_key_value().is_some_and(|(_, last)| *last == oldest) {
            return;
        }
        self.oldest.insert(now, oldest);
        while self.oldest.keys().nth(1).is_some_and(|next| *next < now - KEPT_SECONDS) {
            self.oldest.pop_first();
        }
    }

    /// Rewrites the past as if a message had been waiting since `since`.
    pub fn backdate(&mut self, since: i64) {
        let before = self.oldest_at(since).flatten();
        self.oldest.entry(since).or_insert(before);
        for (_, oldest) in self.oldest.range_mut(since..) {
            *oldest = Some(oldest.map_or(since, |oldest| oldest.min(since)));
        }
    }

    pub fn add_flow(&mut self, at: i64, more: Flow) {
        let flow = self.flow.entry(at - at.rem_euclid(60)).or_default();
        flow.sent += more.sent;
        flow.received += more.received;
        flow.deleted += more.deleted;
        flow.deduplicated += more.deduplicated;
        while self.flow.keys().next().is_some_and(|first| *first < at - KEPT_SECONDS) {
            self.flow.pop_first();
        }
    }

    /// Nothing before the queue existed.
    fn oldest_at(&self, time: i64) -> Option<Option<i64>> {
        self.oldest.range(..=time).next_back().map(|(_, oldest)| *oldest)
    }

    pub fn value(&self, metric: &str, minute: i64) -> Option<f64> {
        let flow = self.flow.get(&minute).copied();
        let flow = flow.or_else(|| self.oldest_at(minute).map(|_| Flow::default()));
        let value = match metric {
            "ApproximateAgeOfOldestMessage" => {
                self.oldest_at(minute)?.map_or(0, |since| (minute - since).max(0) as u64)
            }
            "NumberOfMessagesSent" => flow?.sent,
            "NumberOfMessagesReceived" => flow?.received,
            "NumberOfMessagesDeleted" => flow?.deleted,
            "NumberOfDeduplicatedSentMessages" => flow?.deduplicated,
            _ => return None,
        };
        Some(value as f64)
    }
}
