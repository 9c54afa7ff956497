use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// A pause that all of a source's requests share once one of them is throttled. It doubles while
/// throttling lasts, with jitter so that replicas do not return together.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Cell<Duration>,
    until: Cell<Option<Instant>>,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: Cell::new(first), until: Cell::new(None) }
    }

    /// Returns once requests may be sent.
    pub async fn wait(&self) {
        while let Some(until) = self.paused_until() {
            sleep_until(until).await;
        }
    }

    /// Starts a pause. Replies that were already on their way when one began do not lengthen it.
    pub fn throttled(&self) {
        if self.paused_until().is_none() {
            let pause = self.next.get();
            self.until.set(Some(Instant::now() + pause.mul_f64(1.0 + fastrand::f64() / 4.0)));
            self.next.set((pause * 2).min(self.longest));
        }
    }

    pub fn succeeded(&self) {
        if self.paused_until().is_none() {
            self.next.set(self.first);
        }
    }

    fn paused_until(&self) -> Option<Instant> {
        self.until.get().filter(|until| *until > Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn pause(backoff: &Backoff) -> f64 {
        let start = Instant::now();
        backoff.throttled();
        backoff.throttled();
        backoff.wait().await;
        start.elapsed().as_secs_f64()
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_to_the_limit_and_start_over_after_a_success() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(4));
        for least in [1.0, 2.0, 4.0, 4.0] {
            assert!((least..least * 1.26).contains(&pause(&backoff).await));
        }
        backoff.succeeded();
        assert!(pause(&backoff).await < 1.26);
    }
}
