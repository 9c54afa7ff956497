//! Age for rows whose own time is missing or cannot be trusted: a lower bound, counted from when
//! the exporter first saw them pending.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

const MOST_MARKS: usize = 512;

/// A short stand-in for a row's key, which is a message id and so is not kept.
pub fn fingerprint(key: &[Option<String>]) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

#[derive(Debug, Default)]
pub struct FirstSeen {
    /// The newest position that was pending at each time, both rising.
    marks: Vec<(f64, f64)>,
    keys: HashMap<u64, f64>,
}

impl FirstSeen {
    /// For rows that arrive in order: a row was there by the time that it, or a later one, was seen.
    /// `is_whole` says that no pending row is newer than `newest`.
    pub fn by_position(&mut self, oldest: f64, newest: f64, is_whole: bool, now: f64) -> f64 {
        // Positions fall back when the clocks do, and a mark from before would then outlive its rows.
        if is_whole {
            self.marks.iter_mut().for_each(|(position, _)| *position = position.min(newest));
        }
        self.marks.dedup_by_key(|(position, _)| *position);
        self.marks.retain(|(position, _)| *position >= oldest);
        if self.marks.last().is_none_or(|(position, _)| *position < newest) {
            self.marks.push((newest, now));
        }
        if self.marks.len() > MOST_MARKS {
            self.marks = self.marks.iter().step_by(2).copied().collect();
        }
        self.marks[0].1
    }

    /// For rows in no order, from the same sample of their keys at each reading.
    pub fn by_key(&mut self, pending: impl Iterator<Item = u64>, now: f64) -> f64 {
        self.keys = pending.map(|key| (key, self.keys.get(&key).copied().unwrap_or(now))).collect();
        self.keys.values().copied().fold(now, f64::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dispatcher_that_trails_shows_how_far() {
        let mut seen = FirstSeen::default();
        // One row arrives each second, and one leaves every other second.
        let age = (1..=5000)
            .map(f64::from)
            .map(|now| now - seen.by_position((now / 2.0).ceil(), now, true, now))
            .last()
            .unwrap();
        assert!((2000.0..=2500.0).contains(&age), "{age}");
    }

    #[test]
    fn clocks_that_fall_back_do_not_age_a_flowing_backlog() {
        let mut seen = FirstSeen::default();
        for now in (0..1000).step_by(10).map(f64::from) {
            let wall = if now < 500.0 { 10_000.0 + now } else { 6400.0 + now };
            assert!(now - seen.by_position(wall - 1.0, wall, true, now) <= 10.0);
        }
    }

    #[test]
    fn a_key_counts_only_while_it_stays_pending() {
        let mut seen = FirstSeen::default();
        for (now, keys, since) in
            [(1.0, [1, 2], 1.0), (2.0, [2, 3], 1.0), (3.0, [3, 4], 2.0), (4.0, [1, 5], 4.0)]
        {
            assert_eq!(seen.by_key(keys.into_iter(), now), since);
        }
    }
}
