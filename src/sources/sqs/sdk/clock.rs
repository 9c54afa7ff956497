//! AWS's time, from the `Date` of its replies. CloudWatch windows are set by it, so a machine
//! whose clock is off still finds the latest datapoint.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_sdk_sqs::config::interceptors::BeforeDeserializationInterceptorContextRef as Exchange;
use aws_sdk_sqs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sqs::error::BoxError;
use aws_sdk_sqs::primitives::{DateTime, DateTimeFormat};
use tokio::time::Instant;

/// `Date` is rounded and a little old, so a smaller difference is no reason to set the clock.
const TOLERANCE_SECONDS: i64 = 2;

/// A time, and the instant at which it held.
#[derive(Clone, Debug)]
pub struct AwsClock(Arc<Mutex<(f64, Instant)>>);

impl Default for AwsClock {
    fn default() -> Self {
        let local = DateTime::from(std::time::SystemTime::now()).as_secs_f64();
        Self(Arc::new(Mutex::new((local, Instant::now()))))
    }
}

impl AwsClock {
    pub fn now(&self) -> i64 {
        let (time, instant) = *self.anchor();
        (time + instant.elapsed().as_secs_f64()) as i64
    }

    fn anchor(&self) -> MutexGuard<'_, (f64, Instant)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Intercept for AwsClock {
    fn name(&self) -> &'static str {
        "AwsClock"
    }

    fn read_after_transmit(
        &self,
        exchange: &Exchange<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let reply = exchange.response();
        // An error may be a proxy's, and so would its date be.
        let date = reply.headers().get("date").filter(|_| reply.status().is_success());
        if let Some(Ok(date)) = date.map(|text| DateTime::from_str(text, DateTimeFormat::HttpDate))
            && (date.secs() - self.now()).abs() > TOLERANCE_SECONDS
        {
            *self.anchor() = (date.as_secs_f64(), Instant::now());
        }
        Ok(())
    }
}
