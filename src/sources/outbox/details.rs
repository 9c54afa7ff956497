//! The figures that are read apart from the backlog, each on its own schedule.

use std::collections::{BTreeMap, HashMap};

use super::catalog::Column;
use super::database::Purpose;
use super::dialect::{Dialect, Statement};
use super::first_seen::fingerprint;
use super::layout::Layout;
use super::plan::Route;
use super::rows::Row;
use super::table::{Reader, Task};
use crate::model::{
    DeadLetters, Detail, DetailKind, Figure, Flow, Kind, Reading, SourceError, Tally,
};

/// Values of a label that get their own series; the rest are summed as `other`.
const MOST_VALUES: usize = 20;
const LONGEST_VALUE: usize = 200;
/// Attempts from this one up share a series.
const LAST_ATTEMPT: u64 = 10;
/// Inbox rows whose duplicates are followed one by one.
const MOST_DUPLICATED_ROWS: usize = 10_000;

/// Details that pass over a large backlog are read on every sixth refresh.
const LARGE_EVERY: u32 = 6;

pub const TASKS: [Task; 5] =
    [Task::Failed, Task::Percentiles, Task::Retries, Task::Duplicates, Task::Breakdown];

/// A column's value, short enough for a label.
pub fn label(dialect: &dyn Dialect, column: &Column) -> String {
    format!("substr({}, 1, {LONGEST_VALUE})", dialect.text(column))
}

/// Selects the reason, the rows, the total of all reasons, and the oldest and newest time, for
/// the commonest reasons of failed rows.
pub fn failed_by_reason(dialect: &dyn Dialect, layout: &Layout, route: &Route) -> Statement {
    let time = layout.created_at.as_ref().map_or("NULL".into(), |time| dialect.quote(&time.name));
    match &layout.reason {
        None => route.select(&format!("NULL, count(*), count(*), min({time}), max({time})"), ""),
        Some(reason) => {
            let oldest = format!("min({time}), max({time}), min(min({time})) OVER ()");
            let oldest = if layout.created_at.is_some() { oldest.as_str() } else { "NULL, NULL" };
            route.select(
                &format!("{}, count(*), sum(count(*)) OVER (), {oldest}", label(dialect, reason)),
                &commonest(),
            )
        }
    }
}

fn commonest() -> String {
    format!("GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MOST_VALUES}")
}

/// The total, and a tally that adds up to it, from rows of value, count and total.
fn tally(rows: &[Row]) -> Result<(u64, Tally), SourceError> {
    let total: u64 = rows.first().map_or(Ok(0), |row| row.number(2))?;
    let mut counts = BTreeMap::<&str, u64>::new();
    for row in rows {
        *counts
            .entry(row.text(0).filter(|value| !value.is_empty()).unwrap_or("none"))
            .or_default() += row.number::<u64>(1)?;
    }
    let rest = total.saturating_sub(counts.values().sum());
    *counts.entry("other").or_default() += rest;
    Ok((
        total,
        counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(value, count)| (value.into(), count))
            .collect(),
    ))
}

impl Reader<'_> {
    /// Reads one detail, if the table has it and it is due.
    pub async fn read_detail(&self, task: Task) {
        let passes_backlog = matches!(task, Task::Percentiles | Task::Retries | Task::Breakdown);
        if !self.is_due(task, if passes_backlog && self.is_large() { LARGE_EVERY } else { 1 }) {
            return;
        }
        let plan = self.plan;
        let (kind, outcome) = match task {
            Task::Failed if let Some(route) = &plan.failed => {
                (DetailKind::FailedRows, self.read_failed(route).await)
            }
            Task::Percentiles if let Some(count) = self.awaits_percentiles() => {
                (DetailKind::Percentiles, self.read_percentiles(count).await)
            }
            Task::Retries if let Some(route) = &plan.retries => {
                (DetailKind::Retries, self.read_retries(route).await)
            }
            Task::Breakdown if let Some(route) = &plan.breakdown => {
                (DetailKind::Breakdown, self.read_breakdown(route).await)
            }
            Task::Duplicates if let Some(route) = &plan.duplicates => {
                (DetailKind::Flow, self.read_duplicates(route).await)
            }
            _ => return,
        };
        let Err(error) = outcome else { return };
        self.table.needs_plan.set(true);
        match task {
            Task::Duplicates => {
                self.table.memory.borrow_mut().duplicates_error = Some(error.clone())
            }
            Task::Failed if self.table.layout.kind == Kind::DeadLetterQueue => {
                return self.record(Reading::DetailFailed(DetailKind::DeadLetters, error));
            }
            Task::Failed => self.record(Reading::DetailAbsent(DetailKind::DeadLetters)),
            _ => {}
        }
        self.record(Reading::DetailFailed(kind, error));
    }

    async fn read_failed(&self, route: &Route) -> Result<(), SourceError> {
        let layout = &self.table.layout;
        let statement = failed_by_reason(self.session.dialect, layout, route);
        let rows =
            self.run(Task::Failed, Purpose::Detail("failed_rows"), &[statement]).await?.remove(0);
        let (count, reasons) = tally(&rows)?;
        if layout.kind.is_table() {
            self.record(Reading::Detail(
                Detail::FailedRows(count),
                self.quality(Task::Failed, &[(Figure::DeadLetters, true)]),
            ));
        }
        let now = self.database.now();
        let oldest = rows
            .first()
            .and_then(|row| layout.created_at.as_ref()?.instant(row.text(5).or(row.text(3))?, now));
        let held = DeadLetters {
            reasons: if layout.reason.is_some() { reasons } else { Tally::new() },
            oldest_age: oldest.map(|oldest| (now - oldest).max(0.0)),
            expires: None,
        };
        self.record(Reading::Detail(Detail::DeadLetters(held), self.quality(Task::Failed, &[])));
        Ok(())
    }

    /// The label is the attempt that comes next.
    async fn read_retries(&self, route: &Route) -> Result<(), SourceError> {
        let statement = match &self.table.layout.attempts {
            Some(column) => {
                let (failures, most) = (self.session.dialect.quote(&column.name), LAST_ATTEMPT - 1);
                route.select(
                    &format!(
                        "count(*), CASE WHEN {failures} < {most} THEN {failures} ELSE {most} END"
                    ),
                    "GROUP BY 2 ORDER BY 2",
                )
            }
            None => route.select("count(*)", ""),
        };
        let rows =
            self.run(Task::Retries, Purpose::Detail("retries"), &[statement]).await?.remove(0);
        let mut retrying = Tally::new();
        for row in &rows {
            let attempt = match row.optional::<u64>(1)?.map(|failures| failures + 1) {
                Some(LAST_ATTEMPT) => format!("{LAST_ATTEMPT}+"),
                Some(attempt) => attempt.to_string(),
                None => "2+".into(),
            };
            retrying.push((attempt.into(), row.number(0)?));
        }
        // No retries is 0, not unknown.
        if retrying.is_empty() {
            retrying.push(("2".into(), 0));
        }
        self.record(Reading::Detail(
            Detail::Retries(retrying),
            self.quality(Task::Retries, &[(Figure::Retrying, true)]),
        ));
        Ok(())
    }

    async fn read_breakdown(&self, route: &Route) -> Result<(), SourceError> {
        let (layout, dialect) = (&self.table.layout, self.session.dialect);
        let Some(column) = &layout.breakdown_by else { return Ok(()) };
        let (waiting, _) = layout.split(dialect, self.database.now());
        let what = format!("{}, count(*), sum(count(*)) OVER ()", label(dialect, column));
        let statement = route.statement(format!(
            "SELECT {what} FROM {} WHERE {waiting} {}",
            route.from,
            commonest()
        ));
        let rows =
            self.run(Task::Breakdown, Purpose::Detail("breakdown"), &[statement]).await?.remove(0);
        self.record(Reading::Detail(
            Detail::Breakdown(tally(&rows)?.1),
            self.quality(Task::Breakdown, &[(Figure::Breakdown, true)]),
        ));
        Ok(())
    }

    /// Rows are followed by key, since in a plain sum the inbox's clean-up cancels new duplicates.
    async fn read_duplicates(&self, route: &Route) -> Result<(), SourceError> {
        let (layout, dialect) = (&self.table.layout, self.session.dialect);
        let Some(column) = layout.duplicates.as_ref().map(|column| dialect.quote(&column.name))
        else {
            return Ok(());
        };
        let key: Vec<_> = layout.key().into_iter().map(|column| dialect.text(column)).collect();
        let purpose = Purpose::Detail("duplicates");
        let mut rows = Vec::new();
        if !key.is_empty() {
            let statement = route.select(
                &format!("{column}, {}", key.join(", ")),
                &format!("LIMIT {}", MOST_DUPLICATED_ROWS + 1),
            );
            rows = self.run(Task::Duplicates, purpose, &[statement]).await?.remove(0);
        }
        let is_summed = key.is_empty() || rows.len() > MOST_DUPLICATED_ROWS;
        if is_summed {
            rows = self
                .run(
                    Task::Duplicates,
                    purpose,
                    &[route.select(&format!("coalesce(sum({column}), 0)"), "")],
                )
                .await?
                .remove(0);
        }
        let counts = rows.iter().map(|row| Ok((fingerprint(&row.values[1..]), row.number(0)?)));
        let counts: HashMap<u64, u64> = counts.collect::<Result<_, SourceError>>()?;

        let mut memory = self.table.memory.borrow_mut();
        let total = fingerprint(&[]);
        let rise = memory.duplicates.as_ref().map_or(0, |before| {
            if is_summed || before.contains_key(&total) {
                counts.values().sum::<u64>().saturating_sub(before.values().sum())
            } else {
                counts
                    .iter()
                    .map(|(key, count)| count.saturating_sub(before.get(key).copied().unwrap_or(0)))
                    .sum()
            }
        });
        (memory.duplicates, memory.duplicates_error) = (Some(counts), None);
        drop(memory);
        self.record_flow(
            Flow { duplicates_dropped: Some(rise), ..Flow::default() },
            &[Figure::DuplicatesDropped],
            !is_summed,
        );
        Ok(())
    }
}
