//! Backlog and age.
//!
//! Up to `CAP` rows, one statement gives every figure exactly. Past it, an index in order of age
//! still gives the oldest row on every refresh, while the count and the percentiles, which cost
//! as much as the backlog is long, are read less often and marked.

use super::advice;
use super::database::Purpose;
use super::dialect::{Access, Statement};
use super::first_seen::{FirstSeen, fingerprint};

use super::flow::{Arrivals, Movement};
use super::rows::{Row, Rows, only};
use super::table::{Reader, Task};
use super::time::position;
use crate::model::{
    Age, Counts, Detail, DetailKind, ErrorKind, Figure, Kind, Percentiles, Reading, Settings,
    SourceError,
};

pub const CAP: u64 = 10_000;
/// A large backlog is counted on every third refresh.
const CENSUS_EVERY: u32 = 3;

/// Keys that are remembered of a table with no usable time.
const SAMPLE: u64 = 1000;
/// Seconds by which a writer's clock may run ahead before its times are distrusted.
const CLOCK_TOLERANCE: f64 = 300.0;

#[derive(Clone, Debug, Default)]
pub struct Backlog {
    pub count: u64,
    scheduled: Option<u64>,
    /// The counts are of this reading, not a bound or an earlier one.
    is_counted: bool,
    /// `None` where the table can show no age.
    age: Option<Age>,
    pub age_basis: Basis,
    percentiles: Option<Percentiles>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    #[default]
    Exact,
    /// From the rows' times, some of which are missing, in the future, or moved by each retry.
    Doubtful,
    FirstSeen,
}

impl Backlog {
    pub fn is_large(&self) -> bool {
        self.count > CAP || self.scheduled.is_some_and(|scheduled| scheduled > CAP)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    /// The oldest `CAP` rows and one more.
    Oldest,
    /// Every row, sorted for percentiles.
    Sorted,
    /// Every row, unsorted.
    Counted,
    /// Every row, for their number alone.
    Total,
}

impl Reader<'_> {
    /// Reads the backlog if that is due, and records the latest reading.
    pub async fn read_backlog(&self) -> Result<(), SourceError> {
        let last = self.table.memory.borrow().backlog.clone();
        let is_overdue =
            self.pacer.borrow().is_overdue(&self.table.job(Task::Backlog), self.clock.now().uptime);
        let backlog = match last {
            Some(last) if !is_overdue && !self.is_due(Task::Backlog, 1) => {
                // A reading must not outlive its table, or the right to read it.
                self.database
                    .query(Purpose::Count("probe"), self.plan.backlog.select("1", "LIMIT 0"))
                    .await?;
                last
            }
            last => {
                let outcome = self.measure(last).await;
                // Until the next attempt, a reading that ran out of time is this table's own trouble.
                let held = outcome.clone().map_err(|error| match error.kind {
                    ErrorKind::Timeout => SourceError { kind: ErrorKind::Query, ..error },
                    _ => error,
                });
                self.table.memory.borrow_mut().backlog = Some(held);
                outcome
            }
        };
        self.record_backlog(&backlog?);
        Ok(())
    }

    async fn measure(
        &self,
        last: Option<Result<Backlog, SourceError>>,
    ) -> Result<Backlog, SourceError> {
        // Dead letters are always counted in full, since a rise from a bound would pass for new ones.
        let has_backlog = self.table.layout.kind.is_table();
        if self.plan.backlog.access != Access::Ordered || !has_backlog {
            // After a failure the size is unknown, and may be what made the sort too slow.
            let is_small = last.is_none_or(|last| last.is_ok_and(|last| !last.is_large()));
            let sorts = is_small && self.table.layout.time().is_some() && has_backlog;
            return self
                .read(Task::Backlog, if sorts { Extent::Sorted } else { Extent::Counted })
                .await;
        }
        let oldest = self.read(Task::Backlog, Extent::Oldest).await?;
        if !oldest.is_large() {
            return Ok(oldest);
        }
        let last = last.and_then(Result::ok).filter(Backlog::is_large);
        if last.is_none() || self.is_due(Task::Census, CENSUS_EVERY) {
            // An age from first sight needs the newest row as well.
            let extent =
                if oldest.age_basis == Basis::FirstSeen { Extent::Counted } else { Extent::Total };
            return match self.read(Task::Census, extent).await {
                Ok(Backlog { count, scheduled, .. }) => Ok(Backlog { count, scheduled, ..oldest }),
                // The lower bound is still worth having when the count takes too long.
                Err(error) if error.kind == ErrorKind::Query => Ok(oldest),
                Err(error) => Err(error),
            };
        }
        let last = last.unwrap_or_default();
        let held = |now: u64, before: u64| if now > CAP { now.max(before) } else { now };
        let scheduled = oldest.scheduled.map(|now| held(now, last.scheduled.unwrap_or(0)));
        Ok(Backlog { count: held(oldest.count, last.count), scheduled, ..oldest })
    }

    async fn read(&self, task: Task, extent: Extent) -> Result<Backlog, SourceError> {
        let (layout, route, dialect) =
            (&self.table.layout, &self.plan.backlog, self.session.dialect);
        let (waiting, later) = layout.split(dialect, self.database.now());
        let due = layout.due(dialect).map_or("0".into(), |due| due.sql);
        let rows = format!("SELECT {due} AS due FROM {} WHERE {waiting}", route.from);
        let limit =
            if extent == Extent::Oldest { format!(" LIMIT {}", CAP + 1) } else { String::new() };

        let mut statements = vec![match (extent, &route.order) {
            (Extent::Oldest, Some(order)) => Statement {
                sql: dialect.summary(&format!("{rows} ORDER BY {order}{limit}")),
                access: Access::Ordered,
            },
            (Extent::Counted, _) => route.statement(format!(
                "SELECT count(*), count(due), min(due), max(due) FROM ({rows}) waiting"
            )),
            (Extent::Total, _) => route.statement(format!("SELECT count(*) FROM ({rows}) waiting")),
            _ => route.statement(dialect.summary(&rows)),
        }];
        statements.extend(later.as_ref().map(|later| {
            route.statement(format!(
                "SELECT count(*) FROM (SELECT 1 AS one FROM {} WHERE {later}{limit}) later",
                route.from
            ))
        }));
        let arrivals = self.plan.arrivals.as_ref().filter(|_| layout.kind.is_table());
        statements
            .extend(arrivals.map(|method| self.table.memory.borrow().tracker.statement(method)));

        let operation = if task == Task::Census { "census" } else { "backlog" };
        let results = self.run(task, Purpose::Count(operation), &statements).await?;
        let now = self.database.now();
        let summary = only(&results[0])?;
        let mut backlog = Backlog {
            count: summary.number(0)?,
            scheduled: later.map(|_| only(&results[1])?.number(0)).transpose()?,
            ..Backlog::default()
        };
        backlog.is_counted = extent != Extent::Oldest || !backlog.is_large();
        let open = backlog.is_counted.then(|| backlog.count + backlog.scheduled.unwrap_or(0));
        self.observe_flow(arrivals.zip(results.last()), open, now);
        if backlog.count == 0 {
            self.table.memory.borrow_mut().first_seen = FirstSeen::default();
        } else if extent != Extent::Total
            && layout.kind.is_table()
            && !self.age_from_times(summary, &mut backlog, now)?
        {
            let since = self.first_seen(summary, &backlog, &waiting, now).await?;
            (backlog.age, backlog.age_basis) =
                (since.map(|since| age(since, now)), Basis::FirstSeen);
        }
        Ok(backlog)
    }

    fn observe_flow(&self, counted: Option<(&Arrivals, &Rows)>, open: Option<u64>, now: f64) {
        let movement = counted.map_or(Ok(None), |(method, rows)| {
            self.table.memory.borrow_mut().tracker.observe(method, rows, open, now)
        });
        match movement {
            Ok(Some(Movement { flow, is_exact })) => {
                self.record_flow(flow, &[Figure::Enqueued, Figure::Dequeued], is_exact)
            }
            Ok(None) if self.plan.duplicates.is_some() => {}
            Ok(None) => self.record(Reading::DetailAbsent(DetailKind::Flow)),
            Err(error) => self.record(Reading::DetailFailed(DetailKind::Flow, error)),
        }
    }

    /// Fills in age and percentiles, if the rows' own times can be believed.
    fn age_from_times(
        &self,
        summary: &Row,
        backlog: &mut Backlog,
        now: f64,
    ) -> Result<bool, SourceError> {
        let layout = &self.table.layout;
        let instant = |at| {
            layout
                .time()?
                .instant(summary.text(at)?, now)
                .filter(|time| *time < now + CLOCK_TOLERANCE)
        };
        let Some(oldest) = instant(2) else { return Ok(false) };
        backlog.age = Some(age(oldest, now));
        let is_sure = summary.number::<u64>(1)? == backlog.count
            && instant(3).is_some()
            && layout.created_at.is_some();
        backlog.age_basis = if is_sure { Basis::Exact } else { Basis::Doubtful };
        let percentiles =
            instant(4).zip(instant(5)).filter(|_| backlog.count <= CAP || backlog.is_counted);
        backlog.percentiles = percentiles.map(|(p50, p95)| Percentiles {
            p50: age(p50, now).seconds,
            p95: age(p95, now).seconds,
        });
        Ok(true)
    }

    async fn first_seen(
        &self,
        summary: &Row,
        backlog: &Backlog,
        waiting: &str,
        now: f64,
    ) -> Result<Option<f64>, SourceError> {
        let (layout, route, dialect) =
            (&self.table.layout, &self.plan.backlog, self.session.dialect);
        let position =
            |at| summary.text(at).and_then(position).filter(|_| layout.usable_due_at().is_none());
        if let Some((oldest, newest)) = position(2).zip(position(3)) {
            return Ok(Some(self.table.memory.borrow_mut().first_seen.by_position(
                oldest,
                newest,
                backlog.is_counted,
                now,
            )));
        }
        let key: Vec<_> = layout.key().into_iter().map(|column| dialect.text(column)).collect();
        if key.is_empty() {
            return Ok(None);
        }
        // Ordering by the keys' text keeps the planner off the primary key, which spans every row.
        let key = key.join(", ");
        let sample = route.statement(format!(
            "SELECT {key} FROM {} WHERE {waiting} ORDER BY {key} LIMIT {SAMPLE}",
            route.from
        ));
        let rows: Rows =
            self.run(Task::Sample, Purpose::Count("sample"), &[sample]).await?.remove(0);
        let keys = rows.iter().map(|row| fingerprint(&row.values));
        Ok(Some(self.table.memory.borrow_mut().first_seen.by_key(keys, now)))
    }

    fn record_backlog(&self, backlog: &Backlog) {
        let layout = &self.table.layout;
        let may_be_early = layout.due_at.is_some()
            && layout.usable_due_at().is_none()
            && layout.scheduled.is_none();
        let is_dead_letters = layout.kind == Kind::DeadLetterQueue;
        let figure = if is_dead_letters { Figure::DeadLetters } else { Figure::Backlog };
        let is_exact = |count: u64| backlog.is_counted || count <= CAP;
        let mut figures =
            vec![(figure, is_exact(backlog.count) && !(may_be_early && backlog.count > 0))];
        figures.extend(backlog.scheduled.map(|count| (Figure::Scheduled, is_exact(count))));
        self.record(Counts {
            kind: layout.kind,
            backlog: Some(backlog.count),
            scheduled: backlog.scheduled,
            has_percentiles: layout.time().is_some_and(|time| !time.lacks_zone()),
            settings: Settings { receives_dead_letters: is_dead_letters, ..Settings::default() },
            findings: advice::finding(self.session.dialect, layout, self.plan, backlog.count > CAP)
                .into_iter()
                .collect(),
            quality: self.quality(Task::Backlog, &figures),
            ..Counts::default()
        });
        if backlog.count == 0 || is_dead_letters {
            return;
        }
        let quality =
            |figure| self.quality(Task::Backlog, &[(figure, backlog.age_basis == Basis::Exact)]);
        self.record(match backlog.age {
            Some(age) => Reading::Detail(Detail::Age(age), quality(Figure::OldestAge)),
            None => {
                let error = SourceError::new(
                    ErrorKind::Unsupported,
                    "the table has neither a usable time nor a key to know its rows by",
                );
                Reading::DetailFailed(
                    DetailKind::Age,
                    error.with_fix("Set `created_at`, or grant the primary key's columns."),
                )
            }
        });
        match (backlog.percentiles, backlog.age_basis) {
            (Some(percentiles), _) => self.record(Reading::Detail(
                Detail::Percentiles(percentiles),
                quality(Figure::Percentiles),
            )),
            (None, Basis::FirstSeen) => self.record(Reading::DetailAbsent(DetailKind::Percentiles)),
            (None, _) => return,
        }
        // The next large backlog needs its own percentiles at once.
        self.table.memory.borrow_mut().jobs[Task::Percentiles as usize].hurry();
    }

    pub fn is_large(&self) -> bool {
        self.table
            .memory
            .borrow()
            .backlog
            .as_ref()
            .is_some_and(|backlog| backlog.as_ref().is_ok_and(Backlog::is_large))
    }

    /// The size of a backlog whose percentiles the counts left out.
    pub fn awaits_percentiles(&self) -> Option<u64> {
        let memory = self.table.memory.borrow();
        let backlog = memory.backlog.as_ref()?.as_ref().ok()?;
        (backlog.age.is_some()
            && backlog.percentiles.is_none()
            && backlog.age_basis != Basis::FirstSeen)
            .then_some(backlog.count)
    }

    /// Steps to the two ranks, which needs no sort where an index has the order.
    pub async fn read_percentiles(&self, count: u64) -> Result<(), SourceError> {
        let (layout, route, dialect) =
            (&self.table.layout, &self.plan.backlog, self.session.dialect);
        let Some((due, time)) = layout.due(dialect).zip(layout.time()) else { return Ok(()) };
        let (waiting, _) = layout.split(dialect, self.database.now());
        let order = route.order.as_ref().unwrap_or(&due.sql);
        let statements = [50, 95].map(|percentile| {
            let older = count - (count * percentile).div_ceil(100);
            let sql = format!(
                "SELECT {} FROM {} WHERE {waiting} ORDER BY {order} LIMIT 1 OFFSET {older}",
                due.sql, route.from
            );
            Statement { sql, access: route.access }
        });
        let results =
            self.run(Task::Percentiles, Purpose::Detail("percentiles"), &statements).await?;
        let now = self.database.now();
        let seconds =
            |rows: &Rows| Some(age(time.instant(rows.first()?.text(0)?, now)?, now).seconds);
        self.record(match seconds(&results[0]).zip(seconds(&results[1])) {
            Some((p50, p95)) => Reading::Detail(
                Detail::Percentiles(Percentiles { p50, p95 }),
                self.quality(Task::Percentiles, &[(Figure::Percentiles, false)]),
            ),
            // The backlog has shrunk since it was counted.
            None => Reading::DetailAbsent(DetailKind::Percentiles),
        });
        Ok(())
    }
}

fn age(since: f64, now: f64) -> Age {
    Age { seconds: (now - since).max(0.0), since: Some(since), expires: None }
}
