use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use crate::model::Now;

/// The only way to the time, so that a test can run a day in a moment.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    start: Instant,
    simulated_start: Option<f64>,
}

impl Clock {
    pub fn system() -> Self {
        Self { start: Instant::now(), simulated_start: None }
    }

    /// A clock that starts at `unix` and follows tokio's, which a test can pause.
    pub fn simulated(unix: f64) -> Self {
        Self { start: Instant::now(), simulated_start: Some(unix) }
    }

    pub fn now(&self) -> Now {
        let uptime = self.start.elapsed();
        let unix = match self.simulated_start {
            Some(start) => start + uptime.as_secs_f64(),
            None => SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        };
        Now { uptime, unix }
    }
}
