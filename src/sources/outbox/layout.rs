//! What a table's columns mean: its settings laid over its preset, resolved against the catalogue.

use jiff::tz::TimeZone;

use super::catalog::{Column, Table, fold};
use super::dialect::Dialect;
use super::time::{Storage, TimeColumn};
use crate::config::Setting;
use crate::config::outbox::presets::{Preset, Published, Role};
use crate::config::outbox::{self as config, Condition, Part};
use crate::model::{ErrorKind, Kind, SourceError};

/// A condition, in the database's own SQL.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clause {
    pub sql: String,
    pub columns: Vec<String>,
}

impl Clause {
    fn always() -> Self {
        Self { sql: "1 = 1".into(), columns: Vec::new() }
    }

    pub fn on(column: &str, test: &str, dialect: &dyn Dialect) -> Self {
        Self { sql: format!("{} {test}", dialect.quote(column)), columns: vec![column.to_owned()] }
    }

    pub fn join(&self, operator: &str, other: &Self) -> Self {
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

/// A table with what is known of it.
pub struct Candidate<'a> {
    pub dialect: &'a dyn Dialect,
    pub table: &'a Table,
    pub preset: &'static Preset,
    pub companion: Option<&'a Table>,
    pub settings: &'a config::Table,
    pub source_zone: Option<&'a TimeZone>,
}

impl Candidate<'_> {
    /// Whether the table has the columns by which its preset is known.
    pub fn fits(&self) -> bool {
        let preset = self.preset;
        preset.engine.is_none_or(|engine| engine == self.dialect.engine())
            && preset.columns.iter().all(|names| self.table.one_of(names.split('|')).is_some())
            && (self.settings.pending.is_some()
                || preset.pending.is_none()
                || self.clause(&None, preset.pending).is_some())
    }

    pub fn layout(&self) -> Result<Layout, SourceError> {
        let (preset, settings) = (self.preset, self.settings);
        let pending = self.clause(&settings.pending, preset.pending);
        let published = match (settings.deleted_when_published.as_deref(), &pending) {
            (Some(true), _) => Published::Deleted,
            (Some(false), _) => Published::Kept,
            (None, Some(pending)) if pending.columns.is_empty() => Published::Deleted,
            (None, None) if preset.name.is_empty() && !self.may_mark_rows() => Published::Deleted,
            (None, _) => preset.published,
        };
        if pending.is_none() && published != Published::Deleted && preset.role != Role::DeadLetters
        {
            let question = match preset.role {
                Role::Ask(question) => format!("{question}."),
                _ => "Set `pending` or `preset`, or `deleted_when_published: true` if every row is pending.".into(),
            };
            return Err(SourceError::new(
                ErrorKind::Unsupported,
                "the table does not show which rows are pending",
            )
            .with_fix(question));
        }
        let created_at = self.time("created_at", &settings.created_at, preset.created_at)?;
        let is_dead_letters = preset.role == Role::DeadLetters;
        Ok(Layout {
            table: self.table.clone(),
            kind: match (settings.kind.as_deref(), preset.role) {
                (_, Role::DeadLetters) => Kind::DeadLetterQueue,
                (Some(kind), _) => kind.0,
                (None, Role::Inbox) => Kind::Inbox,
                (None, _) if preset.name.is_empty() && fold(&self.table.name).contains("inbox") => {
                    Kind::Inbox
                }
                (None, _) => Kind::Outbox,
            },
            preset,
            companion: self.companion.cloned(),
            published: if is_dead_letters { Published::Deleted } else { published },
            pending: pending.unwrap_or_else(Clause::always),
            scheduled: self.clause(&settings.scheduled, preset.scheduled),
            failed: self
                .clause(&settings.failed, preset.failed)
                .or_else(|| is_dead_letters.then(Clause::always)),
            retrying: self.clause(&settings.retrying, preset.retrying),
            due_at: self.due_at(created_at.as_ref())?,
            created_at,
            published_at: self.column(
                "published_at",
                &settings.published_at,
                preset.published_at,
            )?,
            attempts: self.column("attempts", &settings.attempts, preset.attempts)?,
            reason: self.column("reason", &settings.reason, preset.reason)?,
            error: self.column("error", &settings.error, preset.error)?,
            duplicates: self.column("duplicates", &settings.duplicates, preset.duplicates)?,
            breakdown_by: self.column("breakdown_by", &settings.breakdown_by, None)?,
        })
    }

    /// Whether some column could say that a row is done, so that counting every row would be a guess.
    fn may_mark_rows(&self) -> bool {
        const WORDS: [&str; 12] = [
            "stat", "process", "publish", "dispatch", "sent", "deliver", "complet", "done",
            "handled", "acked", "relayed", "consumed",
        ];
        let created = self.settings.created_at.as_deref().and_then(|name| self.table.column(name));
        self.table.columns.iter().filter(|column| Some(*column) != created).any(|column| {
            let is_flag =
                ["bool", "tinyint", "bit"].iter().any(|name| column.type_name.starts_with(name));
            let is_open_time = column.nullable
                && (column.type_name.contains("time") || column.name.ends_with("_at"));
            is_flag || is_open_time || WORDS.iter().any(|word| fold(&column.name).contains(word))
        })
    }

    /// The user's condition, or else the preset's if the table has its columns.
    fn clause(&self, setting: &Option<Setting<Condition>>, preset: Option<&str>) -> Option<Clause> {
        let condition = setting.as_deref().cloned().or_else(|| preset.map(Condition::of_preset))?;
        let mut clause = Clause::default();
        for part in &condition.parts {
            let column = match part {
                Part::Sql(sql) => Err(sql.clone()),
                Part::Name { name, written } => {
                    self.table.column(name).ok_or_else(|| written.clone())
                }
                Part::OneOf(names) if names[0] == "companion" => {
                    Err(self.dialect.qualified(self.companion?))
                }
                Part::OneOf(names) => Ok(self.table.one_of(names.iter().map(String::as_str))?),
            };
            clause.sql += &column
                .as_ref()
                .map_or_else(Clone::clone, |column| self.dialect.quote(&column.name));
            if let Some(column) =
                column.ok().filter(|column| !clause.columns.contains(&column.name))
            {
                clause.columns.push(column.name.clone());
            }
        }
        Some(clause)
    }

    fn column(
        &self,
        key: &str,
        setting: &Option<Setting<String>>,
        preset: Option<&str>,
    ) -> Result<Option<Column>, SourceError> {
        let Some(name) = setting.as_deref() else {
            return Ok(preset.and_then(|names| self.table.one_of(names.split('|'))).cloned());
        };
        let column =
            self.table.column(name).or_else(|| self.table.column(name.trim_matches(['"', '`'])));
        column.cloned().map(Some).ok_or_else(|| {
            let known: Vec<_> =
                self.table.columns.iter().map(|column| column.name.as_str()).collect();
            SourceError::new(
                ErrorKind::Query,
                format!(
                    "`{key}` names the column {name}, which this user does not see in the table"
                ),
            )
            .with_fix(format!("Grant it, or name one of {}.", known.join(", ")))
        })
    }

    fn time(
        &self,
        key: &str,
        setting: &Option<Setting<String>>,
        preset: Option<&str>,
    ) -> Result<Option<TimeColumn>, SourceError> {
        let Some(column) = self.column(key, setting, preset)? else { return Ok(None) };
        let Some(storage) = self.dialect.storage(&column.type_name) else {
            let message = format!("`{key}` names a column of type {}", column.type_name);
            let error = SourceError::new(ErrorKind::Unsupported, message)
                .with_fix("Name a timestamp or an epoch number.");
            return if setting.is_some() { Err(error) } else { Ok(None) };
        };
        let says_utc = fold(&column.name).ends_with("utc")
            || column.name.to_lowercase().starts_with("utc")
            || column.defaults_to_utc;
        let zone = match (self.settings.timezone.as_deref(), self.preset.utc) {
            _ if storage == Storage::Zoned => Some(TimeZone::UTC),
            (Some(zone), _) => Some(zone.clone()),
            (None, utc) if says_utc || utc == Some(true) => Some(TimeZone::UTC),
            // SQLite's own functions write UTC.
            (None, None) if storage == Storage::Any => {
                self.source_zone.cloned().or(Some(TimeZone::UTC))
            }
            (None, _) => self.source_zone.cloned(),
        };
        Ok(Some(TimeColumn { name: column.name, storage, zone }))
    }

    /// The two times are compared with each other, so they must be stored alike.
    fn due_at(&self, created_at: Option<&TimeColumn>) -> Result<Option<TimeColumn>, SourceError> {
        match (self.time("due_at", &self.settings.due_at, self.preset.due_at)?, created_at) {
            (Some(due_at), Some(created_at)) if due_at.storage == created_at.storage => {
                Ok(Some(TimeColumn { zone: created_at.zone.clone(), ..due_at }))
            }
            (Some(_), Some(_)) if self.settings.due_at.is_some() => Err(SourceError::new(
                ErrorKind::Unsupported,
                "`created_at` and `due_at` have different types",
            )
            .with_fix("Set only one of them, or watch a view that casts one.")),
            (Some(_), Some(_)) => Ok(None),
            (due_at, _) => Ok(due_at),
        }
    }
}

impl Layout {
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

    /// The columns that a refresh reads or would like to, in the table's order.
    pub fn columns_read(&self) -> Vec<&str> {
        let clauses = [
            Some(&self.pending),
            self.scheduled.as_ref(),
            self.failed.as_ref(),
            self.retrying.as_ref(),
        ];
        let times =
            [&self.created_at, &self.due_at].into_iter().flatten().map(|column| &column.name);
        let others = [
            &self.published_at,
            &self.attempts,
            &self.reason,
            &self.duplicates,
            &self.breakdown_by,
        ];
        let named: Vec<_> = (clauses.into_iter().flatten().flat_map(|clause| &clause.columns))
            .chain(times)
            .chain(others.into_iter().flatten().map(|column| &column.name))
            .collect();
        let is_read =
            |column: &&Column| column.is_key || column.is_serial || named.contains(&&column.name);
        self.table.columns.iter().filter(is_read).map(|column| column.name.as_str()).collect()
    }
}
