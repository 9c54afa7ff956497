use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::model::{ErrorKind, SourceError, Spending, Unit, Usage};

/// Lets a request report its own timeout, which names the operation, before the refresh gives up.
const GRACE: Duration = Duration::from_millis(50);

/// Every request goes through here, to be counted and given its deadline. Wait for budget or
/// back-off before calling it, so that waiting is not taken for a hang.
#[derive(Debug)]
pub struct Meter {
    timeout: Duration,
    usage: RefCell<Usage>,
    counts_in_flight: Cell<usize>,
    unanswered_since: Cell<Option<Instant>>,
    last_failure: RefCell<Option<SourceError>>,
}

impl Meter {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            usage: RefCell::default(),
            counts_in_flight: Cell::new(0),
            unanswered_since: Cell::new(None),
            last_failure: RefCell::new(None),
        }
    }

    /// A request that `read_counts` makes. The refresh is given up when these go unanswered for
    /// one timeout.
    pub async fn count<T>(
        &self,
        operation: &'static str,
        request: impl Future<Output = Result<T, SourceError>>,
    ) -> Result<T, SourceError> {
        self.unanswered_since.update(|since| since.or_else(|| Some(Instant::now())));
        self.counts_in_flight.update(|count| count + 1);
        let in_flight = InFlight(&self.counts_in_flight);
        let result = self.detail(operation, request).await;
        drop(in_flight);

        // A refusal of one queue is an answer too: it must not end the reading of the others.
        let failure = result.as_ref().err().filter(|error| {
            !matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Query)
        });
        if failure.is_none() {
            self.unanswered_since.set((self.counts_in_flight.get() > 0).then(Instant::now));
        }
        self.last_failure.replace(failure.cloned());
        result
    }

    /// Any other request.
    pub async fn detail<T>(
        &self,
        operation: &'static str,
        request: impl Future<Output = Result<T, SourceError>>,
    ) -> Result<T, SourceError> {
        *self.usage.borrow_mut().requests.entry(operation).or_default() += 1;
        timeout(self.timeout, request)
            .await
            .unwrap_or_else(|_| Err(self.no_reply(operation)))
            .inspect_err(|error| self.error(error.kind))
    }

    /// Counts an error that is not a request's own result.
    pub fn error(&self, kind: ErrorKind) {
        *self.usage.borrow_mut().errors.entry(kind).or_default() += 1;
    }

    /// Announces a unit that this source spends, so that its series start at 0.
    pub fn declare(&self, unit: Unit, budget_per_second: Option<f64>, dollars_each: Option<f64>) {
        self.update(unit, |spending| {
            spending.budget_per_second = budget_per_second;
            spending.dollars_each = dollars_each;
        });
    }

    pub fn spend(&self, unit: Unit, amount: f64) {
        self.update(unit, |spending| spending.spent += amount);
    }

    /// Says whether the budget is making readings later than their schedule.
    pub fn set_exhausted(&self, unit: Unit, exhausted: bool) {
        self.update(unit, |spending| spending.exhausted = exhausted);
    }

    pub fn usage(&self) -> Usage {
        self.usage.borrow().clone()
    }

    /// Runs one reading of the counts, and gives it up when its requests go unanswered.
    pub async fn supervise(
        &self,
        reading: impl Future<Output = Result<(), SourceError>>,
    ) -> Result<(), SourceError> {
        self.unanswered_since.set(None);
        self.last_failure.take();
        tokio::select! {
            biased;
            result = reading => result,
            () = self.unanswered_too_long() => Err(self.last_failure.take().unwrap_or_else(|| {
                self.error(ErrorKind::Timeout);
                self.no_reply("any request")
            })),
        }
    }

    async fn unanswered_too_long(&self) {
        loop {
            match self.unanswered_since.get().map(|since| since + self.timeout + GRACE) {
                Some(deadline) if deadline <= Instant::now() => return,
                Some(deadline) => sleep_until(deadline).await,
                None => sleep(self.timeout).await,
            }
        }
    }

    fn no_reply(&self, operation: &str) -> SourceError {
        let limit = humantime::format_duration(self.timeout);
        SourceError::new(ErrorKind::Timeout, format!("no reply to {operation} within {limit}"))
            .with_fix("Check the network path and the service's health, or raise `timeout`.")
    }

    fn update(&self, unit: Unit, change: impl FnOnce(&mut Spending)) {
        change(self.usage.borrow_mut().spending.entry(unit).or_default());
    }
}

/// Keeps the count right when a request is dropped half-way.
struct InFlight<'a>(&'a Cell<usize>);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}
