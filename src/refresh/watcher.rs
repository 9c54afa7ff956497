//! The refreshes of one source.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};

use crate::analysis::Ledger;
use crate::config::{QueueEntries, SourceConfig};
use crate::model::{DetailKind, ErrorKind, Name, Reading, SourceError, SourceReport};
use crate::sources::budget::Meter;
use crate::sources::{Clock, Context, Sink, Source, Wanted};

/// The slack stops a 30 s scrape from missing every other 30 s interval.
const DUE_AFTER: f64 = 0.9;

/// Counts and details run as two tasks, so that slow details never hold the counts back.
#[derive(Clone, Copy, Default)]
struct Activity {
    counting: bool,
    detailing: bool,
    details_due: bool,
}

pub struct Watcher {
    config: SourceConfig,
    source: Box<dyn Source>,
    meter: Rc<Meter>,
    clock: Clock,
    ledger: RefCell<Ledger>,
    last_begun: Cell<Option<Duration>>,
    /// When a scrape last started anything: a refresh, or the details during a long one.
    last_turn: Cell<Option<Duration>>,
    activity: watch::Sender<Activity>,
    stopped: Notify,
    version: Rc<Cell<u64>>,
    /// What has been logged, so that a lasting fault is not logged on every refresh.
    logged_health: Cell<Option<(bool, Option<ErrorKind>)>>,
    logged_details: RefCell<BTreeSet<(Name, ErrorKind)>>,
}

impl Watcher {
    pub fn new(
        config: SourceConfig,
        entries: QueueEntries,
        clock: Clock,
        version: Rc<Cell<u64>>,
        open: impl FnOnce(&SourceConfig, Context) -> Box<dyn Source>,
    ) -> Rc<Self> {
        let common = config.common.clone();
        let meter = Rc::new(Meter::new(common.timeout));
        Rc::new(Self {
            source: open(&config, Context { common: common.clone(), meter: meter.clone(), clock }),
            ledger: RefCell::new(Ledger::new(common, entries, clock.now())),
            config,
            meter,
            clock,
            last_begun: Cell::new(None),
            last_turn: Cell::new(None),
            activity: watch::Sender::default(),
            stopped: Notify::new(),
            version,
            logged_health: Cell::new(None),
            logged_details: RefCell::default(),
        })
    }

    pub fn config(&self) -> &SourceConfig {
        &self.config
    }

    pub fn source(&self) -> &dyn Source {
        &*self.source
    }

    pub fn report(&self) -> SourceReport {
        self.ledger.borrow().report(self.meter.usage(), self.clock.now())
    }

    /// The queues whose counts can be shown.
    pub fn wanted(&self) -> Vec<Wanted> {
        let ledger = self.ledger.borrow();
        let wanted = ledger.readable(self.clock.now()).map(|(queue, kind, counts, policy)| {
            Wanted { queue: queue.clone(), kind, counts: counts.clone(), policy: policy.clone() }
        });
        wanted.collect()
    }

    pub(super) fn set_entries(&self, entries: QueueEntries) {
        self.ledger.borrow_mut().set_entries(entries);
    }

    /// Ends its tasks, for a source that a reload removed.
    pub(super) fn stop(&self) {
        self.stopped.notify_waiters();
        self.activity.send_replace(Activity::default());
    }

    /// Starts a refresh if one is due, and returns when none is running.
    pub async fn refresh(self: &Rc<Self>) {
        let now = self.clock.now().uptime;
        let interval = self.config.common.min_interval.mul_f64(DUE_AFTER);
        let is_due =
            |last: &Cell<Option<Duration>>| last.get().is_none_or(|at| now - at >= interval);
        if !self.activity.borrow().counting && is_due(&self.last_begun) {
            self.last_begun.set(Some(now));
            self.last_turn.set(Some(now));
            self.activity.send_modify(|activity| activity.counting = true);
            self.spawn(self.clone().read_counts());
        } else if is_due(&self.last_turn) {
            // A long sweep must not let the ages of the queues that it has read go stale.
            self.last_turn.set(Some(now));
            self.want_details();
        }
        self.idle().await;
    }

    /// Gives the details another turn without waiting for an interval, for a one-off command.
    pub async fn refresh_details(self: &Rc<Self>) {
        self.want_details();
        self.idle().await;
    }

    async fn idle(&self) {
        self.activity.subscribe().wait_for(|now| !now.counting && !now.detailing).await.ok();
    }

    fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let watcher = self.clone();
        tokio::task::spawn_local(async move {
            tokio::select! {
                biased;
                () = watcher.stopped.notified() => {}
                () = task => {}
            }
        });
    }

    /// Reads the counts and nothing else. Only a one-off command calls it in place of `refresh`.
    pub async fn count(&self) {
        self.ledger.borrow_mut().begin_refresh(self.clock.now());
        let outcome = self.survive(self.meter.supervise(self.source.read_counts(self))).await;
        self.ledger.borrow_mut().end_refresh(outcome.flatten(), self.clock.now());
        self.log_health();
    }

    async fn read_counts(self: Rc<Self>) {
        self.count().await;
        self.want_details();
        self.finish(|activity| activity.counting = false);
    }

    fn want_details(self: &Rc<Self>) {
        let running = self.activity.borrow().detailing;
        self.activity
            .send_modify(|activity| (activity.detailing, activity.details_due) = (true, true));
        if !running {
            self.spawn(self.clone().read_details());
        }
    }

    async fn read_details(self: Rc<Self>) {
        while self.activity.borrow().details_due {
            self.activity.send_modify(|activity| activity.details_due = false);
            let wanted = self.wanted();
            if !wanted.is_empty() {
                self.survive(self.source.read_details(&wanted, &*self)).await.ok();
            }
        }
        self.finish(|activity| activity.detailing = false);
    }

    fn finish(&self, change: impl FnOnce(&mut Activity)) {
        self.version.update(|version| version + 1);
        self.activity.send_modify(change);
    }

    /// A panic in one source, or in a library under it, must not stop its refreshes or any other's.
    async fn survive<T>(&self, work: impl Future<Output = T>) -> Result<T, SourceError> {
        AssertUnwindSafe(work).catch_unwind().await.map_err(|_| {
            self.meter.error(ErrorKind::Internal);
            SourceError::new(ErrorKind::Internal, "the reading stopped on a bug in queuewatch")
        })
    }

    fn log_health(&self) {
        let ledger = self.ledger.borrow();
        let health = (ledger.is_up(), ledger.error().map(|error| error.kind));
        if self.logged_health.replace(Some(health)) == Some(health) {
            return;
        }
        let source = &*self.config.common.name;
        let Some(SourceError { kind, message, fix }) = ledger.error() else {
            return tracing::info!(source, "the source is readable");
        };
        let (error, cause, fix) = (kind.as_str(), &**message, fix.as_deref());
        if ledger.is_up() {
            tracing::warn!(source, error, cause, fix, "some queues are unreadable");
        } else {
            tracing::error!(source, error, cause, fix, "the source is unreadable");
        }
    }

    fn log_failure(&self, queue: &str, detail: Option<DetailKind>, failure: &SourceError) {
        let source = &*self.config.common.name;
        // One missing right can fail several details, and they share its fix.
        let subject = |detail: DetailKind| failure.fix.clone().unwrap_or(detail.as_str().into());
        let first = detail.is_some_and(|detail| {
            self.logged_details.borrow_mut().insert((subject(detail), failure.kind))
        });
        let (error, cause, fix) =
            (failure.kind.as_str(), &*failure.message, failure.fix.as_deref());
        let detail = detail.map(DetailKind::as_str);
        if first && failure.kind != ErrorKind::Unsupported {
            tracing::warn!(source, queue, detail, error, cause, fix, "a detail is unreadable");
        } else {
            tracing::debug!(source, queue, detail, error, cause, "a read failed");
        }
    }
}

impl Sink for Watcher {
    fn record(&self, queue: &Name, reading: Reading) {
        match &reading {
            Reading::Unreadable(error) => self.log_failure(queue, None, error),
            Reading::DetailFailed(detail, error) => self.log_failure(queue, Some(*detail), error),
            _ => {}
        }
        self.ledger.borrow_mut().record(queue, reading, self.clock.now());
    }

    fn replica_lag(&self, seconds: Option<f64>) {
        self.ledger.borrow_mut().set_replica_lag(seconds);
    }
}
