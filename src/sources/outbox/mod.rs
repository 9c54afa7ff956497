//! Outbox and inbox tables in PostgreSQL, MySQL, MariaDB and SQLite.
//!
//! `discovery` matches the catalogue with the presets and gives each table a `layout`; `plan` asks
//! the planner how its figures can be reached; `backlog` and `details` read them when `pacing` allows.

mod advice;
mod backlog;
mod candidate;
mod catalog;
mod database;
mod dead_letters;
mod details;
mod dialect;
mod discovery;
mod driver;
mod failure;
mod first_seen;
mod flow;
mod inspect;
mod layout;
mod pacing;
mod plan;
mod replication;
mod rows;
mod table;
mod time;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Context, Sink, Source, Wanted};
use crate::config::outbox::Settings;
use crate::model::{
    DeadLetterListing, DeadLetterQuery, DetailKind, ErrorKind, Inspection, Kind, Name, Reading,
    SourceError, Unit,
};
use database::{Database, Purpose, Session};
use dialect::Access;
use failure::{is_lock, is_refusal};
use pacing::{BUSY_SHARE, Job, LONGEST_BACKLOG_GAP, Pacer};
use plan::Plan;
use replication::Replication;
use table::{Reader, Task, Watched};

/// New tables and indexes are looked for on every 30th refresh, and at once after an error.
const DISCOVER_EVERY: u32 = 30;
const MOST_TABLES: usize = 2000;

#[derive(Default)]
struct Known {
    tables: BTreeMap<Name, Rc<Watched>>,
    /// Tables that are wanted and cannot be read as they are configured.
    problems: BTreeMap<Name, SourceError>,
    /// Tables that a replication slot publishes.
    captured: Vec<Name>,
    /// Why something that should be watched was not found.
    missing: Option<SourceError>,
    /// Whether discovery found any table, excluded ones too.
    found_any: bool,
    job: Job,
    /// When every table was last planned.
    planned: Duration,
}

pub struct Outbox {
    context: Context,
    settings: Settings,
    database: Database,
    pacer: RefCell<Pacer>,
    known: RefCell<Known>,
    replication: Replication,
    /// A statement was refused, so the schema may have changed.
    in_doubt: Cell<bool>,
}

impl Outbox {
    pub fn new(settings: &Settings, context: Context) -> Self {
        context.meter.declare(Unit::DatabaseSeconds, Some(BUSY_SHARE), None);
        Self {
            database: Database::new(settings, context.common.timeout, context.meter.clone()),
            pacer: RefCell::new(Pacer::new(context.common.min_interval)),
            settings: settings.clone(),
            known: RefCell::default(),
            replication: Replication::default(),
            in_doubt: Cell::new(false),
            context,
        }
    }

    fn uptime(&self) -> Duration {
        self.context.clock.now().uptime
    }

    fn tables(&self) -> Vec<Rc<Watched>> {
        self.known.borrow().tables.values().cloned().collect()
    }

    fn reader<'a>(
        &'a self,
        table: &'a Watched,
        plan: &'a Plan,
        session: &'a Session,
        sink: &'a dyn Sink,
    ) -> Reader<'a> {
        let Self { database, pacer, .. } = self;
        Reader {
            table,
            plan,
            database,
            session,
            pacer,
            clock: self.context.clock,
            sink,
            is_behind: self.replication.is_behind(),
        }
    }

    async fn discover_if_due(&self, session: &Session, sink: &dyn Sink) -> Result<(), SourceError> {
        let (started, job) = (self.uptime(), self.known.borrow().job);
        let is_due = |nth| self.pacer.borrow().is_due(&job, nth, started);
        if !is_due(if self.in_doubt.get() { 1 } else { DISCOVER_EVERY }) {
            return Ok(());
        }
        let reply = self
            .database
            .batch(Purpose::Count("discover"), &[discovery::query(&self.settings, session).into()])
            .await;
        let catalog = catalog::Table::all(&reply.results?[0]);
        let mut found = discovery::find(&self.settings, session, &catalog);
        let known = &mut *self.known.borrow_mut();
        known.found_any = !found.tables.is_empty();
        found.tables.retain(|name, _| self.context.common.watches(name));
        if found.tables.len() > MOST_TABLES {
            let error =
                SourceError::new(ErrorKind::Limit, format!("more than {MOST_TABLES} tables match"));
            return Err(error.with_fix("Divide them among several sources with `include`."));
        }
        self.pacer.borrow_mut().record(&mut known.job, reply.cost, true, started);

        // Lasting doubt about one table must not have all the others planned on every refresh.
        if !self.in_doubt.replace(false)
            || started.saturating_sub(known.planned)
                >= self.context.common.min_interval * DISCOVER_EVERY
        {
            known.tables.values().for_each(|table| table.needs_plan.set(true));
            known.planned = started;
        }
        let problems = std::mem::take(&mut known.problems);
        problems
            .keys()
            .filter(|name| !found.tables.contains_key(*name))
            .for_each(|name| sink.record(name, Reading::Deleted));
        // A table that is no longer recognised, or that MySQL now hides, stays and shows its error.
        known.tables.retain(|name, table| {
            let is_dropped = table.is_missing.get()
                && !found.tables.contains_key(name)
                && !found.existing.iter().any(|label| **label == **name);
            if is_dropped {
                sink.record(name, Reading::Deleted);
            }
            !is_dropped
        });
        for (name, layout) in found.tables {
            match layout {
                Ok(layout)
                    if known.tables.get(&name).is_some_and(|table| table.layout == layout) => {}
                Ok(layout) => {
                    // The old table's details may be ones that the new table does not have.
                    if known
                        .tables
                        .insert(name.clone(), Rc::new(Watched::new(name.clone(), layout)))
                        .is_some()
                    {
                        DetailKind::ALL
                            .iter()
                            .for_each(|kind| sink.record(&name, Reading::DetailAbsent(*kind)));
                    }
                }
                Err(error) => {
                    known.tables.remove(&name);
                    known.problems.insert(name, error);
                }
            }
        }
        (known.captured, known.missing) = (found.captured, found.unmatched);
        Ok(())
    }

    async fn read_table(
        &self,
        table: &Watched,
        session: &Session,
        sink: &dyn Sink,
    ) -> Result<(), SourceError> {
        let plan = table.replan(&self.database).await?;
        self.reader(table, &plan, session, sink).read_backlog().await
    }

    async fn read_tables(&self, session: &Session, sink: &dyn Sink) -> Result<(), SourceError> {
        let mut tables = self.tables();
        for table in &tables {
            sink.record(&table.name, Reading::Listed { kind: table.layout.kind, topic: None });
        }
        for (name, error) in &self.known.borrow().problems {
            sink.record(name, Reading::Listed { kind: Kind::Outbox, topic: None });
            sink.record(name, Reading::Unreadable(error.clone()));
            self.in_doubt.set(self.in_doubt.get() || error.kind != ErrorKind::Unsupported);
        }
        // Scans go last, so that they hold up no table that has its index.
        tables.sort_by_key(|table| {
            table.plan().is_some_and(|plan| plan.backlog.access == Access::Scan)
        });
        for table in &tables {
            let outcome = self.read_table(table, session, sink).await;
            table
                .is_missing
                .set(outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound));
            match outcome {
                Ok(()) => {}
                Err(error)
                    if is_refusal(&error)
                        || table.job(Task::Backlog).last().is_some()
                            && error.kind == ErrorKind::Timeout =>
                {
                    table.needs_plan.set(true);
                    self.in_doubt.set(self.in_doubt.get() || !is_lock(&error));
                    sink.record(
                        &table.name,
                        Reading::Unreadable(table.with_remedy(error, session)),
                    );
                }
                Err(error) => return Err(error),
            }
        }
        let is_starved = |table: &Rc<Watched>| {
            self.pacer.borrow().interval(&table.job(Task::Backlog)) > LONGEST_BACKLOG_GAP
        };
        self.context.meter.set_exhausted(Unit::DatabaseSeconds, tables.iter().any(is_starved));
        Ok(())
    }
}

#[async_trait(?Send)]
impl Source for Outbox {
    async fn read_counts(&self, sink: &dyn Sink) -> Result<(), SourceError> {
        let jobs = self.tables().into_iter().flat_map(|table| table.memory.borrow().jobs);
        self.pacer.borrow_mut().begin_refresh(jobs.chain([self.known.borrow().job]), self.uptime());

        let session = self.database.begin().await?;
        self.replication.read_lag(&self.database, &session, sink).await?;
        self.discover_if_due(&session, sink).await?;
        self.read_tables(&session, sink).await?;
        let captured = self.known.borrow().captured.clone();
        self.replication
            .read_slots(&self.database, (&self.context.common, &self.settings), &captured, sink)
            .await?;

        let known = self.known.borrow();
        let nothing = (!known.found_any
            && known.tables.is_empty()
            && self.replication.watches_nothing())
        .then(|| {
            SourceError::new(ErrorKind::NotFound, "no table that this user sees matches a preset")
                .with_fix(
                    "Describe yours under `tables`, with `table`, `created_at` and `pending`. \
                     `queuewatch init` prints a file to start from.",
                )
        });
        known.missing.clone().or(nothing).map_or(Ok(()), |error| {
            self.in_doubt.set(true);
            Err(error)
        })
    }

    async fn read_details(&self, queues: &[Wanted], sink: &dyn Sink) {
        let Ok(session) = self.database.session() else { return };
        let tables: Vec<_> = queues
            .iter()
            .filter_map(|wanted| self.known.borrow().tables.get(&wanted.queue).cloned())
            .collect();
        let mut tasks: Vec<_> =
            tables.iter().flat_map(|table| details::TASKS.map(|task| (table, task))).collect();
        tasks.sort_by_key(|(table, task)| table.job(*task).last());
        let common = &self.context.common;
        let deadline = self.uptime() + common.min_interval.max(common.timeout);
        for (table, task) in tasks {
            if self.uptime() >= deadline || !self.database.is_connected().await {
                return;
            }
            if let Some(plan) = table.plan() {
                self.reader(table, &plan, &session, sink).read_detail(task).await;
            }
        }
    }

    async fn inspect(&self, _queues: &[Wanted]) -> Inspection {
        inspect::inspect(self).await
    }

    async fn list_dead_letters(
        &self,
        queue: &Wanted,
        query: &DeadLetterQuery,
        progress: &dyn Fn(u64),
    ) -> Result<DeadLetterListing, SourceError> {
        let table = self.known.borrow().tables.get(&queue.queue).cloned();
        let listing = dead_letters::list(&self.database, table.as_deref(), query).await?;
        progress(listing.read);
        Ok(listing)
    }
}
