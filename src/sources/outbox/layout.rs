//! What a table's columns mean, and the SQL that follows from that.

use super::catalog::{Column, Table};
use super::dialect::Dialect;
use super::time::TimeColumn;
use crate::config::outbox::presets::{Preset, Published};
use crate::model::Kind;

/// A condition, in the database's own SQL.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clause {
    pub sql: String,
    pub columns: Vec<String>,
}

impl Clause {
    pub fn always() -> Self {
        Self { sql: "1 = 1".into(), columns: Vec::new() }
    }

    pub fn on(column: &str, test: &str, dialect: &dyn Dialect) -> Self {
        Self { sql: format!("{} {test}", dialect.quote(column)), columns: vec![column.to_owned()] }
    }

    pub fn join(&self, operator: &str, other: &Self) -> Self {
        if operator == "AND" && *self == Self::always() {
            return other.clone();
        }
        let mut columns = self.columns.clone();
        columns
            .extend(other.columns.iter().filter(|column| !self.columns.contains(column)).cloned());
        Self { sql: format!("({}) {operator} ({})", self.sql, other.sql), columns }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub table: Table,
    pub kind: Kind,
    pub preset: &'static Preset,
    /// A second table that `pending` reads.
    pub companion: Option<Table>,
    pub published: Published,
    pub pending: Clause,
    pub scheduled: Option<Clause>,
    pub failed: Option<Clause>,
    pub retrying: Option<Clause>,
    pub created_at: Option<TimeColumn>,
    pub due_at: Option<TimeColumn>,
    pub published_at: Option<Column>,
    pub attempts: Option<Column>,
    pub reason: Option<Column>,
    pub error: Option<Column>,
    pub duplicates: Option<Column>,
    pub breakdown_by: Option<Column>,
}

impl Layout {
    /// Whether the other is the same table, changed only in columns that no figure depends on.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.table.id == other.table.id
            && *other == Self { table: other.table.clone(), ..self.clone() }
    }

    /// Rows that are still to be published, now or later.
    pub fn open(&self) -> Clause {
        self.scheduled
            .as_ref()
            .map_or_else(|| self.pending.clone(), |later| self.pending.join("OR", later))
    }

    /// The conditions of the backlog, and of the rows that are not yet due.
    pub fn split(&self, dialect: &dyn Dialect, now: f64) -> (String, Option<String>) {
        let pending = &self.pending.sql;
        let scheduled = self.scheduled.as_ref().map(|clause| clause.sql.clone());
        let has_come = self.due_at.as_ref().and_then(|due_at| {
            Some(format!(
                "({} IS NULL OR {})",
                dialect.quote(&due_at.name),
                due_at.has_come(dialect, now)?
            ))
        });
        match (has_come, scheduled) {
            (None, scheduled) => (pending.clone(), scheduled),
            (Some(has_come), None) => (
                format!("({pending}) AND {has_come}"),
                Some(format!("({pending}) AND NOT {has_come}")),
            ),
            (Some(has_come), Some(later)) => (
                format!("({pending}) OR ({later}) AND {has_come}"),
                Some(format!("({later}) AND NOT {has_come}")),
            ),
        }
    }

    /// `due_at`, where it can be compared with the time.
    pub fn usable_due_at(&self) -> Option<&TimeColumn> {
        self.due_at.as_ref().filter(|column| !column.lacks_zone())
    }

    /// The column that says how to read the values of `due`.
    pub fn time(&self) -> Option<&TimeColumn> {
        self.created_at.as_ref().or(self.usable_due_at())
    }

    /// The expression that orders the backlog: when a row fell due, or else its serial number.
    pub fn due(&self, dialect: &dyn Dialect) -> Option<Clause> {
        let plain =
            |name: &str| Clause { sql: dialect.quote(name), columns: vec![name.to_owned()] };
        let (Some(created), Some(due)) = (&self.created_at, self.usable_due_at()) else {
            let name =
                self.time().map(|column| &column.name).or(self.serial().map(|column| &column.name));
            return name.map(|name| plain(name));
        };
        let (created, due) = (plain(&created.name), plain(&due.name));
        let is_later =
            format!("{} > {}", dialect.comparable(&due.sql), dialect.comparable(&created.sql));
        let applies = self
            .scheduled
            .as_ref()
            .map_or(is_later.clone(), |later| format!("({}) AND {is_later}", later.sql));
        let sql = format!("(CASE WHEN {applies} THEN {} ELSE {} END)", due.sql, created.sql);
        Some(Clause { sql, columns: [created.columns, due.columns].concat() })
    }

    fn keys_repeat(&self) -> bool {
        self.table.reuses_keys && self.published != Published::Kept
    }

    /// The column that numbers the rows as they arrive.
    pub fn serial(&self) -> Option<&Column> {
        self.table
            .columns
            .iter()
            .find(|column| column.is_serial && column.readable && !self.keys_repeat())
    }

    /// The columns that tell one row from every other, past or present. Empty if there are none.
    pub fn key(&self) -> Vec<&Column> {
        let key: Vec<_> = self.table.columns.iter().filter(|column| column.is_key).collect();
        let usable = |column: &&Column| {
            column.readable && !(self.keys_repeat() && column.type_name == "integer")
        };
        if !key.is_empty() && key.iter().all(usable) {
            key
        } else {
            self.serial().into_iter().collect()
        }
    }

    /// The columns without which a figure is missing, in the table's order. With `helpful`, also
    /// those that only make one more exact.
    pub fn columns_read(&self, helpful: bool) -> Vec<&str> {
        let clauses = [
            Some(&self.pending),
            self.scheduled.as_ref(),
            self.failed.as_ref(),
            self.retrying.as_ref(),
        ];
        let times =
            [&self.created_at, &self.due_at].into_iter().flatten().map(|column| &column.name);
        let others = [&self.attempts, &self.reason, &self.duplicates, &self.breakdown_by];
        let named: Vec<_> = (clauses.into_iter().flatten().flat_map(|clause| &clause.columns))
            .chain(times)
            .chain(others.into_iter().flatten().map(|column| &column.name))
            .collect();
        let helps = |column: &Column| {
            column.is_key || column.is_serial || Some(column) == self.published_at.as_ref()
        };
        let is_read =
            |column: &&Column| named.contains(&&column.name) || (helpful && helps(column));
        self.table.columns.iter().filter(is_read).map(|column| column.name.as_str()).collect()
    }
}
