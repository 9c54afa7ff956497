//! Arrivals and departures. One of the two is counted; the other follows from the change in the
//! number of open rows, which is read on the same snapshot.

use super::catalog::Index;
use super::dialect::{Access, Dialect, Statement, literal};
use super::layout::Layout;
use super::rows::{Row, only};
use crate::config::outbox::presets::Published;
use crate::model::{Flow, SourceError};

/// New rows that are counted one by one in a reading; beyond them, the keys' span is taken.
const MOST_NEW_ROWS: u64 = 20_000;
/// Gaps in the keys that are watched for a late commit, and for how many seconds.
const MOST_GAPS: usize = 50;
const GAP_LIFETIME: f64 = 600.0;
const LONGEST_USUAL_TRANSACTION: f64 = 30.0;
/// Seconds by which a server's statistics may trail its rows.
const STATISTICS_DELAY: f64 = 120.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Arrivals {
    /// The rows with a serial key that has not been seen. This is exact.
    Keys { from: String, column: String },
    /// The server's count of inserts, which includes those that were rolled back.
    Counter(String),
    /// Departures instead, by an indexed time of publication. It misses a late commit.
    Published { from: String, column: String },
}

impl Arrivals {
    pub fn choose(dialect: &dyn Dialect, layout: &Layout, indexes: &[Index]) -> Option<Self> {
        let from = dialect.qualified(&layout.table);
        if let Some(serial) = layout.serial().filter(|_| layout.published == Published::Kept) {
            return Some(Self::Keys { from, column: dialect.quote(&serial.name) });
        }
        dialect.insert_counter(&layout.table).map(Self::Counter).or_else(|| {
            let column = layout
                .published_at
                .as_ref()
                .filter(|column| column.readable && layout.published != Published::Deleted)?;
            let is_indexed = indexes
                .iter()
                .any(|index| index.starts_with(&column.name) && index.predicate.is_none());
            is_indexed.then(|| Self::Published { from, column: dialect.quote(&column.name) })
        })
    }
}

#[derive(Debug)]
struct Gap {
    first: i64,
    last: i64,
    since: f64,
}

#[derive(Debug, Default)]
pub struct Tracker {
    /// The highest key seen, or the counter's last value.
    cursor: Option<i64>,
    gaps: Vec<Gap>,
    /// The latest time of publication seen, and how many rows had it.
    latest: Option<(String, u64)>,
    open: Option<u64>,
    /// What has been counted since `open` was last known, less what is owed.
    unsettled: i64,
    owed_since: Option<f64>,
}

pub struct Movement {
    pub flow: Flow,
    pub is_exact: bool,
}

impl Tracker {
    pub fn statement(&self, method: &Arrivals) -> Statement {
        let sql = match (method, self.cursor, &self.latest) {
            (Arrivals::Counter(sql), ..) => return sql.into(),
            (Arrivals::Keys { from, column }, None, _) => {
                format!("SELECT NULL, max({column}) FROM {from}")
            }
            (Arrivals::Keys { from, column }, Some(cursor), _) => {
                let gaps: Vec<_> = self
                    .gaps
                    .iter()
                    .map(|gap| format!("{column} BETWEEN {} AND {}", gap.first, gap.last))
                    .collect();
                let late = if gaps.is_empty() {
                    String::new()
                } else {
                    format!(" UNION ALL SELECT {column} FROM {from} WHERE {}", gaps.join(" OR "))
                };
                // Each row of the result is a run of consecutive keys, but for the one with the highest key.
                format!(
                    "SELECT min(k), max(k) FROM (SELECT k, k + row_number() OVER (ORDER BY k DESC) AS run FROM (\
                     SELECT k FROM (SELECT {column} AS k FROM {from} WHERE {column} > {cursor} ORDER BY {column} LIMIT {MOST_NEW_ROWS}) tail{late}\
                     ) unseen) numbered GROUP BY run UNION ALL SELECT NULL, max({column}) FROM {from}"
                )
            }
            (Arrivals::Published { from, column }, _, latest) => {
                let count =
                    |test: &str| format!("(SELECT count(*) FROM {from} WHERE {column} {test})");
                let since = latest
                    .as_ref()
                    .map_or("0".into(), |(time, _)| count(&format!(">= {}", literal(time))));
                let newest = format!("(SELECT max({column}) FROM {from})");
                format!("SELECT {newest}, {}, {since}", count(&format!("= {newest}")))
            }
        };
        Statement { sql, access: Access::Indexed }
    }

    /// Takes the statement's rows, and the number of open rows where that was read with them.
    pub fn observe(
        &mut self,
        method: &Arrivals,
        rows: &[Row],
        open: Option<u64>,
        now: f64,
    ) -> Result<Option<Movement>, SourceError> {
        let (counted, is_exact) = match method {
            Arrivals::Keys { .. } => self.new_keys(rows, now)?,
            Arrivals::Counter(_) => {
                let Some(value) = only(rows)?.optional::<i64>(0)? else { return Ok(None) };
                (self.cursor.replace(value).map_or(0, |before| (value - before).max(0)), false)
            }
            Arrivals::Published { .. } => {
                let row = only(rows)?;
                // With no published row at all, the application may be one that deletes them.
                let Some(time) = row.text(0) else { return Ok(None) };
                let known = self
                    .latest
                    .replace((time.to_owned(), row.number(1)?))
                    .map_or(0, |(_, rows)| rows);
                (row.number::<u64>(2)?.saturating_sub(known) as i64, false)
            }
        };
        let counts_departures = matches!(method, Arrivals::Published { .. });
        let (returned, derived) = self.settle(counted, open, counts_departures, is_exact, now);
        let (enqueued, dequeued) =
            if counts_departures { (derived, counted) } else { (counted + returned, derived) };
        let flow = Flow {
            enqueued: Some(enqueued as u64),
            dequeued: Some(dequeued as u64),
            ..Flow::default()
        };
        Ok(Some(Movement { flow, is_exact }))
    }

    /// The rows that were reset to pending, and the movement on the side that is not counted.
    fn settle(
        &mut self,
        counted: i64,
        open: Option<u64>,
        counts_departures: bool,
        is_exact: bool,
        now: f64,
    ) -> (i64, i64) {
        self.unsettled += counted;
        let Some(open) = open else { return (0, 0) };
        let unsettled = std::mem::take(&mut self.unsettled);
        let Some(before) = self.open.replace(open) else { return (0, 0) };
        let growth = open as i64 - before as i64;
        let certain = if counts_departures { growth } else { -growth };
        let derived = unsettled + certain;
        let shown = derived.max(certain).max(0);
        let owed = shown - derived;
        if is_exact {
            return (owed, shown);
        }
        // Statistics that come late repay the debt. They must not pass for movement in a stall.
        self.owed_since = self
            .owed_since
            .or(Some(now))
            .filter(|since| owed > 0 && now - since < STATISTICS_DELAY);
        if self.owed_since.is_some() {
            self.unsettled = -owed;
        }
        (0, shown)
    }

    fn new_keys(&mut self, rows: &[Row], now: f64) -> Result<(i64, bool), SourceError> {
        let mut runs = Vec::new();
        let mut highest = -1;
        for row in rows {
            match (row.optional::<i64>(0)?, row.optional::<i64>(1)?) {
                (Some(first), Some(last)) => runs.push((first, last)),
                (_, last) => highest = last.unwrap_or(highest),
            }
        }
        // The highest key also falls, when the table is emptied or made again.
        let Some(cursor) = self.cursor.replace(highest) else { return Ok((0, true)) };
        runs.sort_unstable();
        let reached = runs.last().map_or(cursor, |(_, last)| cursor.max(*last));
        let uncounted = highest.saturating_sub(reached).max(0);

        let unseen = std::mem::take(&mut self.gaps).into_iter().chain([Gap {
            first: cursor.saturating_add(1),
            last: reached,
            since: now,
        }]);
        for Gap { mut first, last, since } in unseen.filter(|gap| now - gap.since < GAP_LIFETIME) {
            let (start, last) = (first, last.min(highest));
            for run in runs.iter().filter(|run| run.1 >= start && run.0 <= last) {
                self.gaps.push(Gap { first, last: run.0 - 1, since });
                first = run.1.saturating_add(1);
            }
            self.gaps.push(Gap { first, last, since });
        }
        self.gaps.retain(|gap| gap.first <= gap.last);
        let excess = self.gaps.len().saturating_sub(MOST_GAPS);
        let may_miss_rows =
            self.gaps.drain(..excess).any(|gap| now - gap.since < LONGEST_USUAL_TRANSACTION);
        let seen: i64 = runs.iter().map(|(first, last)| last - first + 1).sum();
        Ok((seen + uncounted, uncounted == 0 && !may_miss_rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn departures(tracker: &mut Tracker, inserts: i64, open: u64, now: f64) -> Option<u64> {
        let row = Row { names: [].into(), values: vec![Some(inserts.to_string())] };
        tracker
            .observe(&Arrivals::Counter(String::new()), &[row], Some(open), now)
            .unwrap()?
            .flow
            .dequeued
    }

    #[test]
    fn late_statistics_show_no_throughput_in_a_stall() {
        let mut tracker = Tracker::default();
        for (now, inserts, open) in
            [(0.0, 0, 0), (10.0, 0, 100), (20.0, 150, 200), (30.0, 200, 200)]
        {
            assert_eq!(departures(&mut tracker, inserts, open, now), Some(0));
        }
        assert_eq!(departures(&mut tracker, 210, 50, 40.0), Some(160));
    }

    #[test]
    fn rows_that_were_reset_count_when_they_leave_again() {
        let mut tracker = Tracker::default();
        departures(&mut tracker, 0, 0, 0.0);
        assert_eq!(departures(&mut tracker, 0, 1000, 10.0), Some(0));
        assert_eq!(departures(&mut tracker, 0, 900, 20.0), Some(100));
    }
}
