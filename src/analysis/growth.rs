//! Counts new dead letters, from depth and from what a source saw arrive, each of them once.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::model::{Name, NewDeadLetters, Tally};

const RECENT: Duration = Duration::from_secs(600);
/// Readings further apart than this have missed a refresh at any default interval. What they show
/// is spread over the gap, so that a slow trickle during an outage is not taken for a surge.
const GAP: Duration = Duration::from_secs(150);

#[derive(Clone, Debug)]
pub struct Growth {
    total: u64,
    /// The depth that is believed.
    level: u64,
    /// The depth that was last read, and when.
    last: (u64, Duration),
    /// When the arrivals that the last reading showed can have begun.
    since: Duration,
    compared: bool,
    /// Arrivals counted from depth that the source has not reported yet.
    unreported: u64,
    arrivals: VecDeque<Arrival>,
}

#[derive(Clone, Debug)]
struct Arrival {
    from: Duration,
    to: Duration,
    count: u64,
    reasons: Tally,
}

impl Arrival {
    /// The part of `count` that falls within the recent window.
    fn recent(&self, count: u64, now: Duration) -> f64 {
        let start = now.saturating_sub(RECENT);
        let share = match (self.from >= start, self.to > start) {
            (true, _) => 1.0,
            (false, true) => (self.to - start).div_duration_f64(self.to - self.from),
            (false, false) => 0.0,
        };
        count as f64 * share
    }
}

impl Growth {
    /// Starts from a depth that is not new.
    pub fn new(depth: u64, at: Duration) -> Self {
        Self {
            total: 0,
            level: depth,
            last: (depth, at),
            since: at,
            compared: false,
            unreported: 0,
            arrivals: VecDeque::new(),
        }
    }

    /// Takes another depth as not new, and keeps what was counted.
    pub fn rebase(&mut self, depth: u64, at: Duration) {
        (self.level, self.last, self.unreported) = (depth, (depth, at), 0);
    }

    /// Takes a depth. Where counts wobble, a fall or a rise of one must hold for two readings.
    pub fn observe(&mut self, depth: u64, wobbles: bool, at: Duration) {
        let (previous, previous_at) = std::mem::replace(&mut self.last, (depth, at));
        self.since = if at.saturating_sub(previous_at) > GAP { previous_at } else { at };
        self.compared = true;

        if depth < self.level && !wobbles {
            self.level = depth;
        } else if depth < self.level && previous < self.level {
            // Empty and then far below the old level is a purge with arrivals after it.
            let purged = previous == 0 && depth <= self.level / 2;
            self.level = if purged { 0 } else { depth.max(previous) };
        }
        let rise = depth.saturating_sub(self.level);
        let unconfirmed = wobbles && rise == 1 && previous < depth;
        if rise > 0 && !unconfirmed {
            self.level = depth;
            self.unreported += rise;
            self.add(rise, Vec::new(), self.since, at);
        }
    }

    /// Takes arrivals that the source saw, some of which depth may have shown already.
    pub fn identify(&mut self, new: NewDeadLetters, at: Duration) {
        let counted = new.count.min(self.unreported);
        self.unreported -= counted;
        if let Some(held) = new.held {
            // Depth may have been read after the scan, and shown arrivals that the next scan reports.
            self.unreported = self.unreported.min(self.level.saturating_sub(held));
            self.level = held + self.unreported;
            self.last.0 = self.level;
        }
        if self.since == self.last.1 {
            self.since = at;
        }
        if new.count > 0 {
            let since = new.over.map_or(self.since, |over| at.saturating_sub(over));
            self.add(new.count - counted, new.reasons, since, at);
        }
    }

    fn add(&mut self, count: u64, reasons: Tally, since: Duration, at: Duration) {
        self.total += count;
        self.arrivals.retain(|arrival| arrival.to + RECENT > at);
        let from = if at.saturating_sub(since) > GAP { since } else { at };
        self.arrivals.push_back(Arrival { from, to: at, count, reasons });
    }

    pub fn level(&self) -> u64 {
        self.level
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn compared(&self) -> bool {
        self.compared
    }

    pub fn recent(&self, now: Duration) -> u64 {
        self.arrivals.iter().map(|arrival| arrival.recent(arrival.count, now)).sum::<f64>().round()
            as u64
    }

    pub fn recent_reasons(&self, now: Duration) -> Tally {
        let mut reasons = BTreeMap::<&Name, f64>::new();
        for arrival in &self.arrivals {
            for (reason, count) in &arrival.reasons {
                *reasons.entry(reason).or_default() += arrival.recent(*count, now);
            }
        }
        let rounded =
            reasons.into_iter().map(|(reason, count)| (reason.clone(), count.round() as u64));
        rounded.filter(|(_, count)| *count > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minutes(count: u64) -> Duration {
        Duration::from_secs(count * 60)
    }

    fn after(depths: &[u64], wobbles: bool) -> Growth {
        let mut growth = Growth::new(depths[0], minutes(0));
        for (minute, &depth) in (1..).zip(&depths[1..]) {
            growth.observe(depth, wobbles, minutes(minute));
        }
        growth
    }

    fn seen(count: u64, held: Option<u64>) -> NewDeadLetters {
        NewDeadLetters { count, reasons: vec![("Rejected".into(), count)], held, over: None }
    }

    #[test]
    fn only_real_arrivals_count() {
        let cases: [(&[u64], u64); 11] = [
            (&[37, 37, 37], 0),
            (&[37, 38, 37, 38, 37], 0),
            (&[37, 36, 37, 36, 38, 37], 0),
            (&[37, 0, 37], 0),
            (&[100, 70, 40, 40], 0),
            (&[37, 38], 0),
            (&[37, 38, 38], 1),
            (&[37, 39], 2),
            (&[0, 1, 2, 3, 4], 4),
            (&[100, 0, 0, 5], 5),
            (&[100, 0, 12], 12),
        ];
        for (depths, new) in cases {
            assert_eq!(after(depths, true).total(), new, "{depths:?}");
        }
    }

    #[test]
    fn exact_depths_count_at_once() {
        assert_eq!(after(&[5, 6, 2, 3], false).total(), 2);
    }

    #[test]
    fn recent_arrivals_leave_after_ten_minutes() {
        let growth = after(&[0, 10], true);
        assert_eq!(growth.recent(minutes(10)), 10);
        assert_eq!(growth.recent(minutes(12)), 0);
    }

    #[test]
    fn a_rise_after_a_gap_is_spread_over_it() {
        let mut growth = Growth::new(0, minutes(0));
        growth.observe(30, true, minutes(60));
        growth.identify(seen(30, Some(30)), minutes(60));
        assert_eq!((growth.total(), growth.recent(minutes(60))), (30, 5));
        assert_eq!(growth.recent_reasons(minutes(60)), [("Rejected".into(), 5)]);
    }

    #[test]
    fn arrivals_hidden_by_a_replay_count_when_the_source_sees_them() {
        let mut growth = after(&[20, 20], true);
        growth.identify(seen(5, Some(20)), minutes(1));
        assert_eq!(growth.total(), 5);
    }

    #[test]
    fn a_drained_queue_counts_each_arrival_once() {
        let mut growth = after(&[0, 4, 0, 0], true);
        growth.identify(seen(9, None), minutes(4));
        assert_eq!(growth.total(), 9);
    }

    #[test]
    fn arrivals_that_come_to_light_late_are_spread_over_their_time() {
        let mut growth = after(&[0; 101], true);
        growth
            .identify(NewDeadLetters { over: Some(minutes(100)), ..seen(20, None) }, minutes(100));
        assert_eq!((growth.total(), growth.recent(minutes(100))), (20, 2));
    }

    #[test]
    fn depth_and_scans_in_any_order_count_each_arrival_once() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut growth = Growth::new(0, minutes(0));
            let (mut depth, mut scanned) = (0, 0);
            for minute in 1..60 {
                let scan = seen(depth - scanned, Some(depth));
                let scans = rng.bool();
                scanned = if scans { depth } else { scanned };
                depth += rng.u64(0..4);
                // The scan was read first, but its result may arrive after the next depth.
                let late = rng.bool();
                if scans && !late {
                    growth.identify(scan.clone(), minutes(minute));
                }
                growth.observe(depth, true, minutes(minute));
                if scans && late {
                    growth.identify(scan, minutes(minute));
                }
                assert!(growth.total() <= depth, "seed {seed}");
            }
            growth.identify(seen(depth - scanned, Some(depth)), minutes(60));
            assert_eq!(growth.total(), depth, "seed {seed}");
        }
    }
}
