//! How many requests are open at once, and which failed ones are tried again.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::api::{Operation, Reply};
use crate::model::{ErrorKind, SourceError, Unit};
use crate::sources::budget::{Backoff, Meter};

/// Reads 1,000 queues in eight round trips.
pub const WIDEST: usize = 128;
/// Leaves room to get past a few requests that hang.
const NARROWEST: usize = 8;
/// A throttled request gives up after this many tries during which no other got through.
const FRUITLESS_ATTEMPTS: u32 = 5;
/// While others get through it has only been unlucky, and keeps trying for longer.
const THROTTLED_ATTEMPTS: u32 = 20;
/// The retries that one success earns, so that an outage adds a tenth to the load at most.
const RETRIES_PER_SUCCESS: f64 = 0.1;

/// Each failure closes one lane, and a full round of successes opens one.
pub struct Caller {
    meter: Rc<Meter>,
    lanes: Semaphore,
    width: Cell<usize>,
    /// In a row, and in all.
    successes: Cell<usize>,
    all_successes: Cell<u64>,
    retries: Cell<f64>,
    backoff: Backoff,
}

/// Whether the failure may be the service's, or the way to it, and not one queue's.
pub fn is_outage(error: &SourceError) -> bool {
    !matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound)
}

impl Caller {
    pub fn new(meter: Rc<Meter>) -> Self {
        Self {
            meter,
            lanes: Semaphore::new(WIDEST),
            width: Cell::new(WIDEST),
            successes: Cell::new(0),
            all_successes: Cell::new(0),
            retries: Cell::new(WIDEST as f64),
            backoff: Backoff::new(Duration::from_millis(200), Duration::from_secs(3)),
        }
    }

    /// A request that the counts depend on.
    pub async fn count<T, F: Future<Output = Reply<T>>>(
        &self,
        operation: Operation,
        request: impl Fn() -> F,
    ) -> Result<T, SourceError> {
        self.call(operation, true, request).await
    }

    pub async fn detail<T, F: Future<Output = Reply<T>>>(
        &self,
        operation: Operation,
        request: impl Fn() -> F,
    ) -> Result<T, SourceError> {
        self.call(operation, false, request).await
    }

    async fn call<T, F: Future<Output = Reply<T>>>(
        &self,
        operation: Operation,
        for_counts: bool,
        request: impl Fn() -> F,
    ) -> Result<T, SourceError> {
        let (mut attempts, mut fruitless) = (0, 0);
        let mut progress = self.all_successes.get();
        loop {
            attempts += 1;
            let lane = self.lanes.acquire().await.expect("the semaphore is never closed");
            self.backoff.wait().await;
            if operation != Operation::GetMetricData {
                self.meter.spend(Unit::SqsRequests, 1.0);
            }
            let transient = Cell::new(false);
            let attempt = async {
                request().await.map_err(|failure| {
                    transient.set(failure.transient);
                    failure.error
                })
            };
            let result = match for_counts {
                true => self.meter.count(operation.name(), attempt).await,
                false => self.meter.detail(operation.name(), attempt).await,
            };
            let Some(error) = result.as_ref().err().filter(|error| is_outage(error)) else {
                self.succeeded();
                return result;
            };
            self.narrow(lane);
            let again = if error.kind == ErrorKind::Throttled {
                self.backoff.throttled();
                let before = std::mem::replace(&mut progress, self.all_successes.get());
                fruitless = if progress == before { fruitless + 1 } else { 0 };
                fruitless < FRUITLESS_ATTEMPTS && attempts < THROTTLED_ATTEMPTS
            } else {
                transient.get() && attempts == 1 && self.take_retry()
            };
            if !again {
                return result;
            }
        }
    }

    fn succeeded(&self) {
        self.backoff.succeeded();
        self.all_successes.update(|count| count + 1);
        self.retries.update(|left| (left + RETRIES_PER_SUCCESS).min(WIDEST as f64));
        self.successes.update(|count| count + 1);
        if self.successes.get() >= self.width.get() && self.width.get() < WIDEST {
            self.successes.set(0);
            self.width.update(|width| width + 1);
            self.lanes.add_permits(1);
        }
    }

    fn narrow(&self, lane: SemaphorePermit) {
        self.successes.set(0);
        if self.width.get() > NARROWEST {
            self.width.update(|width| width - 1);
            lane.forget();
        }
    }

    fn take_retry(&self) -> bool {
        let allowed = self.retries.get() >= 1.0;
        if allowed {
            self.retries.update(|left| left - 1.0);
        }
        allowed
    }
}
