//! A table's layout: its settings laid over its preset, and resolved against the catalogue.

use jiff::tz::TimeZone;

use super::catalog::{Column, Table, fold};
use super::dialect::Dialect;
use super::layout::{Clause, Layout};
use super::time::{Storage, TimeColumn};
use crate::config::Setting;
use crate::config::outbox::presets::{Preset, Published, Role};
use crate::config::outbox::{self as config, Condition, Part};
use crate::model::{ErrorKind, Kind, SourceError};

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
            (None, None)
                if preset.name.is_empty()
                    && settings.created_at.is_some()
                    && !self.may_mark_rows() =>
            {
                Published::Deleted
            }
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
        const WORDS: [&str; 15] = [
            "stat", "process", "publish", "dispatch", "sent", "deliver", "complet", "done",
            "handled", "acked", "relayed", "consumed", "finish", "fail", "error",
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
                // Left in double quotes, a misspelt name would be a text that is never null.
                Part::Name { name, is_quoted } => self.table.column(name).ok_or_else(|| {
                    if *is_quoted { self.dialect.quote(name) } else { name.clone() }
                }),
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
