//! The broker's time, against which ages and signatures are reckoned.

use std::cell::Cell;
use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;

use crate::sources::Clock;

/// How far a `Date` header, which is cut to whole seconds and may be cached, can trail the truth.
const DATE_LAG_MS: i64 = 2000;
const DATE_LEAD_MS: i64 = 250;

/// Our own clock while the broker's `Date` headers agree with it, since it is finer; otherwise
/// theirs. Between replies it runs on uptime, so a jump of our clock changes nothing.
pub struct BrokerClock {
    local: Clock,
    /// The broker's time when our uptime was zero.
    origin: Cell<i64>,
}

impl BrokerClock {
    pub fn new(local: Clock) -> Self {
        Self { local, origin: Cell::new(local_origin(&local)) }
    }

    pub fn uptime(&self) -> Duration {
        self.local.now().uptime
    }

    /// Unix milliseconds.
    pub fn now(&self) -> i64 {
        self.at(self.uptime())
    }

    pub fn at(&self, uptime: Duration) -> i64 {
        self.origin.get() + milliseconds(uptime)
    }

    /// Takes the `Date` of a reply to a request that left at `sent`.
    pub fn observe(&self, date: &str, sent: Duration) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else { return };
        let earliest = date.as_millisecond() - milliseconds(self.uptime());
        let latest = date.as_millisecond() - milliseconds(sent);
        let possible = earliest - DATE_LEAD_MS..=latest + DATE_LAG_MS;
        let mut candidates = [local_origin(&self.local), self.origin.get()].into_iter();
        self.origin
            .set(candidates.find(|origin| possible.contains(origin)).unwrap_or(earliest + 500));
    }
}

fn local_origin(local: &Clock) -> i64 {
    let now = local.now();
    ((now.unix - now.uptime.as_secs_f64()) * 1000.0).ceil() as i64
}

pub fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub fn seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn our_clock_is_used_only_while_the_broker_agrees() {
        let clock = BrokerClock::new(Clock::simulated(3600.75));
        let after = |date| {
            clock.observe(date, Duration::ZERO);
            clock.now()
        };
        assert_eq!(after("Thu, 01 Jan 1970 01:00:00 GMT"), 3_600_750);
        assert_eq!(after("Thu, 01 Jan 1970 03:00:00 GMT"), 10_800_500);
        assert_eq!(after("yesterday"), 10_800_500);
        assert_eq!(after("Thu, 01 Jan 1970 01:00:00 GMT"), 3_600_750);
    }
}
