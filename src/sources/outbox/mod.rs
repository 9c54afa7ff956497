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
mod roster;
mod rows;
mod table;
mod time;

use std::cell::{Cell, RefCell};

use std::rc::{Rc, Weak};
use std::time::Duration;

use async_trait::async_trait;

use super::{Context, Sink, Source, Wanted};
use crate::config::outbox::Settings;
use crate::model::{
    DeadLetterListing, DeadLetterQuery, ErrorKind, Inspection, Reading, SourceError, Unit,
};
use database::{Database, Purpose, Session};
use dialect::Access;
use failure::{is_lock, is_refusal};
use pacing::{BUSY_SHARE, Job, LONGEST_BACKLOG_GAP, Pacer};
use plan::Plan;
use replication::Replication;
use roster::Roster;
use table::{Reader, Task, Watched};

/// New tables and indexes are looked for on every 30th refresh, and after an error or a new connection.
const DISCOVER_EVERY: u32 = 30;

pub struct Outbox {
    context: Context,
    settings: Settings,
    database: Database,
    pacer: RefCell<Pacer>,
    roster: RefCell<Roster>,
    discovery: Cell<Job>,
    /// The connection on which every table was last planned, and when.
    planned: RefCell<(Weak<Session>, Duration)>,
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
            roster: RefCell::default(),
            discovery: Cell::default(),
            planned: RefCell::default(),
            replication: Replication::default(),
            in_doubt: Cell::new(false),
            context,
        }
    }

    fn uptime(&self) -> Duration {
        self.context.clock.now().uptime
    }

    fn tables(&self) -> Vec<Rc<Watched>> {
        self.roster.borrow().tables.values().cloned().collect()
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

    async fn discover_if_due(
        &self,
        session: &Rc<Session>,
        sink: &dyn Sink,
    ) -> Result<(), SourceError> {
        let (now, common, mut job) = (self.uptime(), &self.context.common, self.discovery.get());
        let (planned_on, planned_at) = self.planned.borrow().clone();
        // A new connection may have reached another server.
        let is_time = !planned_on.ptr_eq(&Rc::downgrade(session))
            || now - planned_at >= common.min_interval * DISCOVER_EVERY;
        if !(is_time || self.in_doubt.get()) || !self.pacer.borrow().is_due(&job, 1, now) {
            return Ok(());
        }
        let query = discovery::query(&self.settings, session);
        let reply = self.database.batch(Purpose::Count("discover"), &[query.into()]).await;
        let found =
            discovery::find(&self.settings, session, &catalog::Table::all(&reply.results?[0]));
        let mut roster = self.roster.borrow_mut();
        roster.update(found, common, sink)?;
        self.pacer.borrow_mut().record(&mut job, reply.cost, true, now);
        self.discovery.set(job);
        self.in_doubt.set(roster.awaits_change());
        if is_time {
            roster.tables.values().for_each(|table| table.needs_plan.set(true));
            self.planned.replace((Rc::downgrade(session), now));
        }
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
        self.roster.borrow().list(sink);
        let mut tables = self.tables();
        // Scans go last, so that they hold up no table that has its index.
        tables.sort_by_key(|table| {
            table.plan().is_some_and(|plan| plan.backlog.access == Access::Scan)
        });
        for table in &tables {
            let outcome = self.read_table(table, session, sink).await;
            let is_missing = outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::NotFound);
            table.misses.update(|misses| if is_missing { misses.saturating_add(1) } else { 0 });
            let Err(error) = outcome else { continue };
            // Anything else is the connection's fault, and would meet every table in turn.
            if !is_refusal(&error) {
                return Err(error);
            }
            table.needs_plan.set(true);
            self.in_doubt.update(|doubt| doubt || !is_lock(&error));
            sink.record(&table.name, Reading::Unreadable(table.with_remedy(error, session)));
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
        self.pacer.borrow_mut().begin_refresh(jobs.chain([self.discovery.get()]), self.uptime());

        let session = self.database.begin().await?;
        self.replication.read_lag(&self.database, &session, sink).await?;
        self.discover_if_due(&session, sink).await?;
        self.read_tables(&session, sink).await?;
        let captured = self.roster.borrow().captured.clone();
        self.replication
            .read_slots(&self.database, (&self.context.common, &self.settings), &captured, sink)
            .await?;

        let roster = self.roster.borrow();
        if let Some(error) = &roster.unmatched {
            return Err(error.clone());
        }
        if roster.is_empty() && self.replication.watches_nothing() {
            self.in_doubt.set(true);
            let error = SourceError::new(
                ErrorKind::NotFound,
                "no table that this user sees matches a preset",
            );
            return Err(error.with_fix(
                "Describe yours under `tables`, with `table`, `created_at` and `pending`. \
                 `queuewatch init` prints a file to start from.",
            ));
        }
        Ok(())
    }

    async fn read_details(&self, queues: &[Wanted], sink: &dyn Sink) {
        let Ok(session) = self.database.session() else { return };
        let tables: Vec<_> = queues
            .iter()
            .filter_map(|wanted| self.roster.borrow().tables.get(&wanted.queue).cloned())
            .collect();
        let mut tasks: Vec<_> =
            tables.iter().flat_map(|table| details::TASKS.map(|task| (table, task))).collect();
        tasks.sort_by_key(|(table, task)| table.job(*task).last());
        let common = &self.context.common;
        let deadline = self.uptime() + common.min_interval.max(common.timeout);
        for (table, task) in tasks {
            if self.uptime() >= deadline {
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
        let table = self.roster.borrow().tables.get(&queue.queue).cloned();
        let listing = dead_letters::list(&self.database, table.as_deref(), query).await?;
        progress(listing.read);
        Ok(listing)
    }
}
