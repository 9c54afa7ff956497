//! One queue's age: what is known of it, and how soon CloudWatch is worth asking again.
//!
//! Age cannot grow faster than the clock, so an old reading bounds the present one.

use super::schedule::{Cadence, EVERY_FIVE_MINUTES, EVERY_HOUR, EVERY_MINUTE};
use crate::model::{ErrorKind, SourceError};
use crate::sources::sqs::api::{Points, Window};

/// CloudWatch's ages are off by up to this many seconds.
const JITTER: i64 = 60;
/// A queue that was empty this recently is not asked about.
const FRESHLY_EMPTY: i64 = 180;
/// A datapoint or an answer that is older than this no longer describes the queue.
const LIFETIME: i64 = 600;
/// Busy for this long with no age to show is how a poison message looks.
const SUSPICIOUSLY_BUSY: i64 = 300;
/// How much sooner a short budget returns to a queue that shows signs of trouble.
const TROUBLE_WEIGHT: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Work { max_age: i64 },
    DeadLetters,
}

/// The oldest message, as far as it is known.
#[derive(Clone, Copy)]
pub struct Oldest {
    pub seconds: f64,
    pub since: i64,
    pub inexact: bool,
}

#[derive(Clone, Copy)]
struct Datapoint {
    at: i64,
    seconds: i64,
    /// `at - seconds`, except that it stays put while that only jitters.
    since: i64,
}

#[derive(Default)]
pub struct AgeTracker {
    backlog: Option<u64>,
    empty_at: Option<i64>,
    /// When the present run of non-empty readings began.
    busy_since: Option<i64>,
    rose_at: Option<i64>,
    fell_at: Option<i64>,
    /// When CloudWatch last answered, and the backlog then.
    answered: Option<(i64, u64)>,
    latest: Option<Datapoint>,
    failure: Option<SourceError>,
}

impl AgeTracker {
    pub fn observe(&mut self, backlog: u64, now: i64) {
        if backlog == 0 {
            let rose_at = self.rose_at;
            *self = Self { backlog: Some(0), empty_at: Some(now), rose_at, ..Self::default() };
            return;
        }
        self.busy_since.get_or_insert(now);
        let before = self.backlog.replace(backlog).unwrap_or(backlog);
        if before < backlog {
            self.rose_at = Some(now);
        } else if before > backlog {
            self.fell_at = Some(now);
        }
    }

    pub fn rose_since(&self, time: i64) -> bool {
        self.rose_at.is_some_and(|at| at >= time)
    }

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    /// When it was last empty, while the time since then may stand in for the age. That is an
    /// upper bound, so it must stop short of the objective or it would raise a false alarm.
    fn stand_in(&self, role: Role, now: i64) -> Option<i64> {
        let longest = match role {
            Role::Work { max_age } => FRESHLY_EMPTY.min(max_age - 1),
            Role::DeadLetters => FRESHLY_EMPTY,
        };
        self.empty_at.filter(|empty_at| now - empty_at <= longest)
    }

    fn interval(&self, role: Role, now: i64) -> i64 {
        match (role, self.latest) {
            // Both the last datapoint and the next one can be off.
            (Role::Work { max_age }, Some(point))
                if now - point.at + point.seconds + 2 * JITTER < max_age =>
            {
                EVERY_FIVE_MINUTES
            }
            (Role::Work { .. }, _) => EVERY_MINUTE,
            (Role::DeadLetters, Some(point)) if !point.predates(self.rose_at.max(self.fell_at)) => {
                EVERY_HOUR
            }
            (Role::DeadLetters, _) => EVERY_FIVE_MINUTES,
        }
    }

    /// `None` while there is nothing to ask.
    pub fn cadence(&self, role: Role, now: i64) -> Option<Cadence> {
        let busy_since = self.busy_since.filter(|_| self.stand_in(role, now).is_none())?;
        let interval = self.interval(role, now);
        let asked = self.answered.map_or(busy_since - interval, |(at, _)| at);
        let growing = (self.answered.zip(self.backlog))
            .is_some_and(|((_, then), backlog)| backlog / 2 > then.saturating_add(2));
        let weight = if growing || self.is_late(role) { TROUBLE_WEIGHT } else { 1.0 };
        Some(Cadence { interval, waited: now - asked, weight })
    }

    /// Whether it was half-way to its objective or beyond.
    pub fn is_late(&self, role: Role) -> bool {
        matches!((role, self.latest), (Role::Work { max_age }, Some(point)) if point.seconds * 2 >= max_age)
    }

    /// Whether it stays non-empty while its age reads zero or nothing.
    pub fn is_blind(&self, now: i64) -> bool {
        self.busy_since.is_some_and(|since| now - since >= SUSPICIOUSLY_BUSY)
            && self.answered.is_some()
            && self.latest.is_none_or(|point| point.seconds == 0)
    }

    pub fn window(now: i64) -> Window {
        Window { start: now - LIFETIME, end: now + EVERY_MINUTE }
    }

    pub fn absorb(&mut self, role: Role, answer: Result<&Points, SourceError>, now: i64) {
        let Some(backlog) = self.backlog.filter(|backlog| *backlog > 0) else { return };
        self.failure = answer.as_ref().err().cloned();
        let Ok(points) = answer else { return };
        self.answered = Some((now, backlog));

        let Window { start, end } = Self::window(now);
        let recent = points.iter().filter(|(at, _)| (start - EVERY_MINUTE..end).contains(at));
        let newest = recent.max_by_key(|(at, _)| *at).map(|&(at, seconds)| Datapoint {
            at,
            seconds: seconds as i64,
            since: at - seconds as i64,
        });
        let newest = newest.filter(|point| !self.describes_an_earlier_backlog(point));
        self.latest = newest.map(|point| match self.latest {
            // Looking at dead letters a few times hides them from the metric; they are still there.
            Some(old)
                if role == Role::DeadLetters
                    && point.seconds == 0
                    && !old.predates(self.fell_at) =>
            {
                Datapoint { at: point.at, seconds: point.at - old.since, since: old.since }
            }
            Some(old)
                if (point.since - old.since).abs() <= 2 * JITTER && point.seconds > JITTER =>
            {
                Datapoint { since: old.since, ..point }
            }
            _ => point,
        });
    }

    /// A datapoint's sample can be taken a little before the time that it bears.
    fn describes_an_earlier_backlog(&self, point: &Datapoint) -> bool {
        self.empty_at.is_some_and(|empty_at| {
            point.at < empty_at || (point.at < empty_at + JITTER && point.since < empty_at - JITTER)
        })
    }

    /// `slowdown` is the factor by which the budget stretches every interval.
    pub fn oldest(&self, role: Role, now: i64, slowdown: f64) -> Result<Oldest, SourceError> {
        if let Some(since) = self.stand_in(role, now) {
            return Ok(Oldest { seconds: (now - since).max(0) as f64, since, inexact: true });
        }
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let planned = self.interval(role, now).max(LIFETIME / 2) as f64;
        if self.answered.is_none_or(|(at, _)| (now - at) as f64 > 2.0 * planned * slowdown) {
            let message = "the CloudWatch budget has not reached this queue yet";
            return Err(SourceError::new(ErrorKind::Limit, message)
                .with_fix("Raise `cloudwatch_metrics_per_hour`."));
        }
        let point = self.latest.ok_or_else(|| {
            let message = "CloudWatch has no recent datapoint for this queue; one that was idle \
                           or is new can take 15 minutes to get its first";
            SourceError::new(ErrorKind::NotFound, message)
        })?;
        Ok(match role {
            Role::Work { .. } => {
                Oldest { seconds: point.seconds as f64, since: point.since, inexact: false }
            }
            // Dead letters stay, so their age can be carried forward until some leave.
            Role::DeadLetters => Oldest {
                seconds: (now - point.since).max(0) as f64,
                since: point.since,
                inexact: point.seconds == 0 || point.predates(self.fell_at),
            },
        })
    }

    /// When the oldest message arrived, by CloudWatch.
    pub fn since(&self) -> Option<i64> {
        self.latest.map(|point| point.since)
    }
}

impl Datapoint {
    fn predates(self, event: Option<i64>) -> bool {
        event.is_some_and(|event| self.at < event + JITTER)
    }
}
