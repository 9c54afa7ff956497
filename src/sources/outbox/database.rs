//! The one connection to a database, and the database's clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::dialect::{self, Dialect, Limits, Statement};
use super::driver::Driver;
use super::failure::is_refusal;
use super::rows::{Rows, only, unexpected};
use crate::config::outbox::Settings;
use crate::credentials::database::SignIn;
use crate::model::{ErrorKind, SourceError, Unit};
use crate::sources::budget::Meter;

/// Whether a request belongs to the counts, whose silence ends a refresh.
#[derive(Clone, Copy)]
pub enum Purpose {
    Count(&'static str),
    Detail(&'static str),
}

/// What a connection has told about itself.
pub struct Session {
    pub dialect: &'static dyn Dialect,
    pub user: String,
    /// Where a table's name without a schema is looked up.
    pub schema: String,
    url: SecretString,
}

pub struct Reply {
    /// The rows of each statement, unless the batch failed.
    pub results: Result<Vec<Rows>, SourceError>,
    /// Seconds that the database spent, as near as a client can tell.
    pub cost: f64,
}

pub struct Database {
    sign_in: SignIn,
    limits: Limits,
    meter: Rc<Meter>,
    /// Empty while in use, so that an abandoned request closes the connection.
    idle: Mutex<Option<Driver>>,
    session: RefCell<Option<Rc<Session>>>,
    /// The quickest reply on this connection, which is nearly all network.
    round_trip: Cell<Duration>,
    clock: Cell<(f64, Instant)>,
}

impl Database {
    pub fn new(settings: &Settings, timeout: Duration, meter: Rc<Meter>) -> Self {
        Self {
            sign_in: SignIn::new(settings),
            // The server gives up first, so that its answer says why and the connection survives.
            limits: Limits {
                statement: timeout.mul_f64(0.9),
                lock: (timeout / 4).min(Duration::from_secs(1)),
                trust_row_security: *settings.trust_row_security,
            },
            meter,
            idle: Mutex::new(None),
            session: RefCell::new(None),
            round_trip: Cell::new(Duration::MAX),
            clock: Cell::new((0.0, Instant::now())),
        }
    }

    /// Starts a refresh: connects if need be, and reads the clock.
    pub async fn begin(&self) -> Result<Rc<Session>, SourceError> {
        let url = self.sign_in.url()?;
        let mut idle = self.idle.lock().await;
        let same_url =
            self.session().is_ok_and(|session| session.url.expose_secret() == url.expose_secret());
        idle.take_if(|driver| !same_url || driver.is_orphaned());
        let reused = idle.is_some();
        drop(idle);
        match self.read_clock().await {
            // The server may have closed the idle connection, or restarted.
            Err(error)
                if reused && matches!(error.kind, ErrorKind::Connection | ErrorKind::Server) =>
            {
                self.read_clock().await
            }
            outcome => outcome,
        }?;
        self.session()
    }

    pub fn session(&self) -> Result<Rc<Session>, SourceError> {
        self.session.borrow().clone().ok_or_else(not_connected)
    }

    /// Unix seconds on the database's clock.
    pub fn now(&self) -> f64 {
        let (unix, read) = self.clock.get();
        unix + read.elapsed().as_secs_f64()
    }

    async fn read_clock(&self) -> Result<(), SourceError> {
        let mut idle = self.idle.lock().await;
        if idle.is_none() {
            *idle = Some(self.metered(Purpose::Count("connect"), self.connect()).await?);
        }
        drop(idle);
        let rows = self.query(Purpose::Count("clock"), self.session()?.dialect.clock()).await?;
        self.clock.set((only(&rows)?.number(0)?, Instant::now()));
        Ok(())
    }

    pub async fn query(
        &self,
        purpose: Purpose,
        statement: impl Into<Statement>,
    ) -> Result<Rows, SourceError> {
        self.batch(purpose, &[statement.into()]).await.results?.pop().ok_or_else(unexpected)
    }

    /// Runs the statements read-only, on one snapshot.
    pub async fn batch(&self, purpose: Purpose, statements: &[Statement]) -> Reply {
        let mut idle = self.idle.lock().await;
        // Only the start of a refresh connects, so a broken link costs one attempt for each.
        let (Some(mut driver), Ok(session)) = (idle.take(), self.session()) else {
            return Reply { results: Err(not_connected()), cost: 0.0 };
        };
        let (script, positions) = dialect::script(session.dialect, statements, self.limits);
        let start = Instant::now();
        let request = async {
            let outcome = driver.run(script, self.limits.statement).await;
            let reusable = match (&outcome, session.dialect.end()) {
                (Err(error), _) if !is_refusal(error) => false,
                // An open transaction would keep its locks, and block a migration.
                (Err(_), Some(end)) => {
                    driver.run(end.to_owned(), self.limits.statement).await.is_ok()
                }
                _ => true,
            };
            *idle = reusable.then_some(driver);
            let mut results = outcome?;
            positions
                .iter()
                .map(|&at| results.get_mut(at).map(std::mem::take).ok_or_else(unexpected))
                .collect()
        };
        let results = self.metered(purpose, request).await;
        let elapsed = start.elapsed();
        if results.is_ok() {
            self.round_trip.update(|quickest| quickest.min(elapsed));
        }
        let cost = elapsed.saturating_sub(self.round_trip.get()).as_secs_f64();
        self.meter.spend(Unit::DatabaseSeconds, cost);
        Reply { results, cost }
    }

    async fn connect(&self) -> Result<Driver, SourceError> {
        let url = self.sign_in.url()?;
        let address = self.sign_in.address(&url).await?;
        let dialect = dialect::of(address.engine);
        let greet = async {
            let mut driver = Driver::open(&address, self.limits).await?;
            let greeting = driver.run(dialect.greeting(self.limits), self.limits.statement).await?;
            Ok::<_, SourceError>((driver, greeting))
        };
        let (driver, greeting) = greet.await.inspect_err(|error| self.sign_in.failed(error))?;
        let row = only(greeting.last().ok_or_else(unexpected)?)?;
        self.session.replace(Some(Rc::new(Session {
            dialect,
            user: row.string(0),
            schema: row.string(1),
            url,
        })));
        self.round_trip.set(Duration::MAX);
        Ok(driver)
    }

    async fn metered<T>(
        &self,
        purpose: Purpose,
        request: impl Future<Output = Result<T, SourceError>>,
    ) -> Result<T, SourceError> {
        // Boxed, or every caller's future would grow by the drivers' large ones.
        let request = Box::pin(request);
        match purpose {
            Purpose::Count(operation) => self.meter.count(operation, request).await,
            Purpose::Detail(operation) => self.meter.detail(operation, request).await,
        }
    }
}

fn not_connected() -> SourceError {
    SourceError::new(ErrorKind::Connection, "the connection to the database was lost")
}
