//! Turns per-minute datapoints into increments, each of them once.

use std::collections::BTreeMap;

use crate::model::Flow;
use crate::sources::sqs::api::{Metric, Points, Window};

/// Datapoints can come 15 minutes late, so this much of the past is read again every time.
const LATENESS: i64 = 20 * 60;
/// The longest gap that is caught up on. 500 metrics over it still fit one reply.
const LONGEST_WINDOW: i64 = 3 * 3600;
/// Receives must stay ahead of deletes over this many minutes to count as redeliveries.
const MINUTES_AHEAD: usize = 3;

/// The values counted so far for one minute.
#[derive(Default)]
struct Minute {
    sent: Option<u64>,
    received: Option<u64>,
    deleted: Option<u64>,
    deduplicated: Option<u64>,
    /// Its share of `Minutes::unsettled`.
    unsettled: i64,
}

pub struct Minutes {
    /// Earlier datapoints are counted already, or from before the start.
    from: i64,
    minutes: BTreeMap<i64, Minute>,
    /// Receives that no delete has matched, and that are not yet counted as redeliveries.
    unsettled: i64,
}

impl Minutes {
    pub fn starting(from: i64) -> Self {
        Self { from: from - from.rem_euclid(60), minutes: BTreeMap::new(), unsettled: 0 }
    }

    /// One of two lengths, so that many queues can share a call.
    pub fn window(&self, now: i64) -> Window {
        let usual = LATENESS + 600;
        let length = if self.from >= now - usual { usual } else { LONGEST_WINDOW };
        Window { start: now - length, end: now + 60 }
    }

    /// A figure is `None` when CloudWatch has no datapoint for it.
    pub fn absorb(&mut self, series: &[(Metric, Points)], in_flight_peak: u64, now: i64) -> Flow {
        let mut flow = Flow::default();
        for (metric, points) in series.iter().filter(|(_, points)| !points.is_empty()) {
            let counted = self.from..now + 60;
            let points = points.iter().filter(|(at, _)| counted.contains(at));
            let increment = points.map(|&(at, value)| self.raise(*metric, at, value as u64)).sum();
            match metric {
                Metric::Sent => flow.enqueued = Some(increment),
                Metric::Deleted => flow.dequeued = Some(increment),
                Metric::Deduplicated => flow.duplicates_dropped = Some(increment),
                Metric::Received => flow.redelivered = Some(0),
                Metric::Age => {}
            }
        }
        self.from = self.from.max(now - LATENESS);
        if flow.redelivered.is_some() {
            flow.redelivered = Some(self.redelivered(in_flight_peak));
        }
        self.minutes = self.minutes.split_off(&self.from);
        flow
    }

    /// A datapoint grows while its minute's samples come in.
    fn raise(&mut self, metric: Metric, at: i64, value: u64) -> u64 {
        let minute = self.minutes.entry(at - at.rem_euclid(60)).or_default();
        let counted = match metric {
            Metric::Sent => &mut minute.sent,
            Metric::Received => &mut minute.received,
            Metric::Deleted => &mut minute.deleted,
            Metric::Deduplicated => &mut minute.deduplicated,
            Metric::Age => return 0,
        };
        let before = counted.unwrap_or(0);
        *counted = Some(before.max(value));
        value.saturating_sub(before)
    }

    /// Received less deleted, less whatever may only be in flight: a lower bound.
    fn redelivered(&mut self, in_flight_peak: u64) -> u64 {
        for (at, minute) in &mut self.minutes {
            // Receives whose deletes are merely late would all look redelivered.
            let both_known = minute.received.is_some() && minute.deleted.is_some();
            if both_known || *at < self.from {
                let ahead =
                    minute.received.unwrap_or(0) as i64 - minute.deleted.unwrap_or(0) as i64;
                self.unsettled += ahead - std::mem::replace(&mut minute.unsettled, ahead);
            }
        }
        let (mut earlier, mut lasting) = (self.unsettled, self.unsettled);
        for minute in self.minutes.values().rev().take(MINUTES_AHEAD - 1) {
            earlier -= minute.unsettled;
            lasting = lasting.min(earlier);
        }
        let in_flight = i64::from(u32::try_from(in_flight_peak).unwrap_or(u32::MAX));
        let redelivered = (lasting - in_flight).max(0);
        // Repeated deletes run the balance down, and must not hide later redeliveries.
        self.unsettled = (self.unsettled - redelivered).max(-in_flight);
        redelivered as u64
    }
}
