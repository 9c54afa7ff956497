//! Which of a database's tables to watch, and as what.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::candidate::Candidate;
use super::catalog::{Table, fold};
use super::database::Session;
use super::layout::Layout;
use crate::config::outbox::presets::{BLANK, PRESETS, Preset, Role};
use crate::config::outbox::{self as config, Settings};
use crate::model::{ErrorKind, Name, SourceError};

#[derive(Default)]
pub struct Found {
    /// Each table by its label, or why it cannot be read.
    pub tables: BTreeMap<Name, Result<Layout, SourceError>>,
    /// Tables that a replication slot publishes.
    pub captured: Vec<Name>,
    /// The labels of all tables that were looked at.
    pub existing: BTreeSet<Name>,
    /// An entry of `tables` that names a preset which no table fits.
    pub unmatched: Option<SourceError>,
}

/// Selects the columns of every table whose name could be wanted.
pub fn query(settings: &Settings, session: &Session) -> String {
    let of_presets =
        PRESETS.iter().flat_map(|preset| preset.tables).map(|pattern| (*pattern).to_owned());
    let named = settings.tables.iter().flatten().filter_map(|entry| entry.table.as_deref());
    // Only what follows the last dot is surely part of the table's own name.
    let named = named.map(|name| format!("*{}", fold(name.rsplit('.').next().unwrap_or(name))));
    let like = |pattern: String| pattern.replace(|c: char| !c.is_ascii_alphanumeric(), "%");
    let mut patterns: Vec<_> = of_presets.chain(named).map(like).collect();
    patterns.sort();
    patterns.dedup();
    session.dialect.columns(&|name| {
        let tests = patterns
            .iter()
            .map(|pattern| format!("replace(lower({name}), '_', '') LIKE '{pattern}'"));
        tests.collect::<Vec<_>>().join(" OR ")
    })
}

pub fn find(settings: &Settings, session: &Session, catalog: &[Table]) -> Found {
    let mut found = Found {
        existing: catalog.iter().map(|table| table.label().into()).collect(),
        ..Found::default()
    };
    let anything = [config::Table::default()];
    for entry in settings.tables.as_deref().unwrap_or(&anything) {
        let search = Search { settings, session, catalog, entry };
        let matches: Vec<_> = match entry.table.as_deref() {
            Some(name) => search
                .named(name)
                .into_iter()
                .map(|table| (table, search.describe(table)))
                .collect(),
            None => catalog
                .iter()
                .filter_map(|table| Some((table, Ok(search.recognise(table)?))))
                .collect(),
        };
        match (&entry.table, &entry.preset) {
            _ if !matches.is_empty() => {}
            (Some(name), _) => {
                let name = unquoted(name);
                let label =
                    if name.contains('.') { name } else { format!("{}.{name}", session.schema) };
                let error = SourceError::new(
                    ErrorKind::NotFound,
                    format!("this user sees no table {label}"),
                );
                found.tables.entry(label.into()).or_insert(Err(error.with_fix(NOT_SEEN)));
            }
            (None, Some(preset)) => {
                let error = SourceError::new(
                    ErrorKind::NotFound,
                    format!("no table matches the preset {}", preset.0.0),
                );
                found.unmatched = Some(error.with_fix(
                    "Name it with `table`. MySQL shows a table only to a user with a grant on it.",
                ));
            }
            (None, None) => {}
        }
        for (table, candidate) in matches {
            let label = Name::from(table.label());
            if candidate
                .as_ref()
                .is_ok_and(|candidate| candidate.preset.role == Role::ChangeCapture)
            {
                found.captured.push(label);
            } else {
                found.tables.entry(label).or_insert_with(|| candidate?.layout());
            }
        }
    }
    found
}

const NOT_SEEN: &str =
    "Check the name and the database. MySQL shows a table only to a user with a grant on it.";

fn unquoted(name: &str) -> String {
    name.replace(['"', '`'], "")
}

struct Search<'a> {
    settings: &'a Settings,
    session: &'a Session,
    catalog: &'a [Table],
    entry: &'a config::Table,
}

impl<'a> Search<'a> {
    /// The tables that a name means: the exact spelling first, and the default schema first.
    fn named(&self, name: &str) -> Vec<&'a Table> {
        let bare = unquoted(name);
        let pattern = WildMatch::new_case_insensitive(&bare);
        let is_glob = bare.contains('*');
        let in_default = |table: &Table| !is_glob && table.schema == self.session.schema;
        let tests: [&dyn Fn(&Table) -> bool; 4] = [
            &|table| {
                table.label() == name
                    || table.label() == bare
                    || (in_default(table) && table.name == bare)
            },
            &|table| in_default(table) && pattern.matches(&table.name),
            &|table| pattern.matches(&table.label()),
            &|table| pattern.matches(&table.name),
        ];
        let matching = |test: &dyn Fn(&Table) -> bool| -> Vec<_> {
            self.catalog.iter().filter(|table| (table.is_base || !is_glob) && test(table)).collect()
        };
        tests.into_iter().map(matching).find(|tables| !tables.is_empty()).unwrap_or_default()
    }

    /// A table that the configuration does not name, by its name and its columns.
    fn recognise(&self, table: &'a Table) -> Option<Candidate<'a>> {
        self.fitting(table).find(|candidate| table.is_base && has_usual_name(candidate))
    }

    /// A table that the configuration names.
    fn describe(&self, table: &'a Table) -> Result<Candidate<'a>, SourceError> {
        let usual = self.fitting(table).find(has_usual_name);
        match &self.entry.preset {
            Some(preset) => usual.or_else(|| self.fitting(table).next()).ok_or_else(|| {
                SourceError::new(
                    ErrorKind::Query,
                    format!("the table lacks columns of the preset {}", preset.0.0),
                )
                .with_fix(
                    "Grant them, or describe the table with `created_at` and `pending` instead.",
                )
            }),
            None => Ok(usual
                .filter(|_| self.entry.pending.is_none())
                .unwrap_or_else(|| self.candidate(table, &BLANK))),
        }
    }

    fn fitting(&self, table: &'a Table) -> impl Iterator<Item = Candidate<'a>> {
        let allowed = |preset: &&Preset| {
            self.entry.preset.as_deref().map_or(!preset.on_request, |name| name.0 == preset.name)
        };
        PRESETS
            .iter()
            .filter(allowed)
            .map(move |preset| self.candidate(table, preset))
            .filter(Candidate::fits)
    }

    fn candidate(&self, table: &'a Table, preset: &'static Preset) -> Candidate<'a> {
        let companion = preset.companion.and_then(|(start, replacement)| {
            let name = format!("{replacement}{}", table.name.strip_prefix(start)?);
            self.catalog.iter().find(|other| other.schema == table.schema && other.name == name)
        });
        Candidate {
            dialect: self.session.dialect,
            table,
            preset,
            companion,
            settings: self.entry,
            source_zone: self.settings.timezone.as_deref(),
        }
    }
}

fn has_usual_name(candidate: &Candidate<'_>) -> bool {
    let name = fold(&candidate.table.name);
    candidate.preset.tables.iter().any(|pattern| WildMatch::new(pattern).matches(&name))
}
