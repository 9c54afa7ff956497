//! One watched table: its plan, and what is remembered between readings.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::backlog::Backlog;
use super::database::{Database, Purpose, Session};
use super::dialect::{Access, Statement};
use super::failure::{is_lock, is_row_security};
use super::first_seen::FirstSeen;
use super::flow::Tracker;
use super::layout::Layout;
use super::pacing::{Job, Pacer};
use super::plan::Plan;
use super::rows::Rows;
use crate::model::{
    Detail, DetailKind, ErrorKind, Figure, Flow, Name, Quality, Reading, SourceError,
};
use crate::sources::{Clock, Sink};

/// The readings of a table that have their own schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Backlog,
    /// The whole count of a large backlog.
    Census,
    /// The keys of pending rows that have no usable time. It goes with `Backlog`.
    Sample,
    Percentiles,
    Failed,
    Retries,
    Breakdown,
    Duplicates,
}

#[derive(Default)]
pub struct Memory {
    pub jobs: [Job; 8],
    /// The last reading, which stands until the next one is due.
    pub backlog: Option<Result<Backlog, SourceError>>,
    pub first_seen: FirstSeen,
    pub tracker: Tracker,
    /// The duplicates of each inbox row, by its key's fingerprint.
    pub duplicates: Option<HashMap<u64, u64>>,
    pub duplicates_error: Option<SourceError>,
    /// The estimates among the counters, which share one detail.
    flow_marks: Vec<Figure>,
}

pub struct Watched {
    pub name: Name,
    pub layout: Layout,
    pub memory: RefCell<Memory>,
    plan: RefCell<Option<Rc<Plan>>>,
    /// An index may have come or gone.
    pub needs_plan: Cell<bool>,
    /// How many readings in a row have found no such table.
    pub misses: Cell<u32>,
}

impl Watched {
    pub fn new(name: Name, layout: Layout) -> Self {
        Self {
            name,
            layout,
            memory: RefCell::default(),
            plan: RefCell::new(None),
            needs_plan: Cell::new(true),
            misses: Cell::new(0),
        }
    }

    /// The same table after a migration, with all that is remembered of it.
    pub fn altered(&self, layout: Layout) -> Self {
        Self {
            memory: self.memory.take().into(),
            plan: self.plan().into(),
            ..Self::new(self.name.clone(), layout)
        }
    }

    pub fn plan(&self) -> Option<Rc<Plan>> {
        self.plan.borrow().clone()
    }

    pub async fn replan(&self, database: &Database) -> Result<Rc<Plan>, SourceError> {
        let old = self.plan();
        if let Some(plan) = old.clone().filter(|_| !self.needs_plan.get()) {
            return Ok(plan);
        }
        let plan = Rc::new(Plan::make(database, &self.layout).await?);
        if let Some(old) = old.filter(|old| *old != plan) {
            let mut memory = self.memory.borrow_mut();
            memory.jobs = Default::default();
            if old.arrivals != plan.arrivals {
                memory.tracker = Tracker::default();
            }
        }
        self.plan.replace(Some(plan.clone()));
        self.needs_plan.set(false);
        Ok(plan)
    }

    pub fn job(&self, task: Task) -> Job {
        self.memory.borrow().jobs[task as usize]
    }

    /// The statements that let the user read these columns, and the table that `pending` joins.
    pub fn grant(&self, session: &Session, columns: &[&str]) -> String {
        let Session { dialect, user, .. } = session;
        let columns: Vec<_> = columns.iter().map(|column| dialect.quote(column)).collect();
        let own = dialect.grant(&self.layout.table, &format!(" ({})", columns.join(", ")), user);
        let companion = self
            .layout
            .companion
            .as_ref()
            .map(|table| format!(" {}", dialect.grant(table, "", user)));
        own + &companion.unwrap_or_default()
    }

    /// Adds the statement that would lift a refusal.
    pub fn with_remedy(&self, error: SourceError, session: &Session) -> SourceError {
        if is_row_security(&error) {
            let role = session.dialect.quote(&session.user);
            error.with_fix(format!("ALTER ROLE {role} BYPASSRLS; or give it a policy that shows every row and set `trust_row_security: true`."))
        } else if error.kind == ErrorKind::Denied {
            error.with_fix(self.grant(session, &self.layout.columns_read(true)))
        } else {
            error
        }
    }
}

/// A table, with all that reading it takes.
pub struct Reader<'a> {
    pub table: &'a Watched,
    pub plan: &'a Plan,
    pub database: &'a Database,
    pub session: &'a Session,
    pub pacer: &'a RefCell<Pacer>,
    pub clock: Clock,
    pub sink: &'a dyn Sink,
    /// The database is a replica that trails, so that every figure is marked.
    pub is_behind: bool,
}

impl Reader<'_> {
    pub fn is_due(&self, task: Task, nth: u32) -> bool {
        self.pacer.borrow().is_due(&self.table.job(task), nth, self.clock.now().uptime)
    }

    /// Runs a task's statements and books their cost.
    pub async fn run(
        &self,
        task: Task,
        purpose: Purpose,
        statements: &[Statement],
    ) -> Result<Vec<Rows>, SourceError> {
        let started = self.clock.now().uptime;
        let reply = self.database.batch(purpose, statements).await;
        let job = &mut self.table.memory.borrow_mut().jobs[task as usize];
        let is_indexed = statements[0].access != Access::Scan;
        match &reply.results {
            // The server cancels a slow statement itself, so silence after a cheap one is the network's.
            Err(error) if error.kind == ErrorKind::Timeout && is_indexed => job.hurry(),
            // These cost the database nothing, and can pass at any moment.
            Err(error)
                if is_lock(error)
                    || !matches!(error.kind, ErrorKind::Query | ErrorKind::Timeout) =>
            {
                job.hurry()
            }
            _ => self.pacer.borrow_mut().record(job, reply.cost, is_indexed, started),
        }
        reply.results.map_err(|error| self.table.with_remedy(error, self.session))
    }

    /// The quality of a task's reading, given each of its figures and whether that is exact.
    pub fn quality(&self, task: Task, figures: &[(Figure, bool)]) -> Quality {
        let inexact = figures
            .iter()
            .filter(|(_, is_exact)| !is_exact || self.is_behind)
            .map(|(figure, _)| *figure);
        Quality {
            inexact: inexact.collect(),
            interval: Some(self.pacer.borrow().interval(&self.table.job(task))),
        }
    }

    pub fn record(&self, reading: impl Into<Reading>) {
        self.sink.record(&self.table.name, reading.into());
    }

    pub fn record_flow(&self, flow: Flow, figures: &[Figure], is_exact: bool) {
        let mut memory = self.table.memory.borrow_mut();
        memory.flow_marks.retain(|figure| !figures.contains(figure));
        if !is_exact || self.is_behind {
            memory.flow_marks.extend(figures);
        }
        self.record(Reading::Detail(
            Detail::Flow(flow),
            Quality { inexact: memory.flow_marks.clone(), interval: None },
        ));
        if let Some(error) = memory.duplicates_error.clone() {
            self.record(Reading::DetailFailed(DetailKind::Flow, error));
        }
    }
}
