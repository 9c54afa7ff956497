//! What the trackers know, as readings.

use std::time::Duration;

use super::Pass;
use super::age::{Oldest, Role};
use super::flow::Purpose;
use crate::model::{
    Age, DeadLetters, Detail, DetailKind, ErrorKind, Figure, Flow, Quality, Reading, SourceError,
};
use crate::sources::Wanted;
use crate::sources::sqs::api::{Metric, Points};
use crate::sources::sqs::tracked::Tracked;

impl Pass<'_> {
    pub(super) fn publish_ages(&self, slowdown: f64) {
        let now = self.source.api.now();
        for wanted in self.queues {
            self.source.with_queue(&wanted.queue, |queue| {
                if queue.flow.purpose().is_none() && std::mem::take(&mut queue.flow.published) {
                    self.sink.record(&wanted.queue, Reading::DetailAbsent(DetailKind::Flow));
                }
                if !queue.age.is_busy() {
                    return;
                }
                let role = Self::role(wanted, queue);
                let reading = match (role, queue.age.oldest(role, now, slowdown)) {
                    (Role::Work { .. }, Ok(oldest)) => backlog_age(wanted, queue, oldest, now),
                    (Role::Work { .. }, Err(e)) => Reading::DetailFailed(DetailKind::Age, e),
                    (Role::DeadLetters, Ok(oldest)) => self.held(wanted, queue, oldest, now),
                    (Role::DeadLetters, Err(e)) => {
                        Reading::DetailFailed(DetailKind::DeadLetters, e)
                    }
                };
                self.sink.record(&wanted.queue, reading);
            });
        }
    }

    fn held(&self, wanted: &Wanted, queue: &Tracked, oldest: Oldest, now: i64) -> Reading {
        let fifo = wanted.counts.settings.fifo;
        let retained_since = match fifo {
            true => oldest.since,
            false => queue.time_in_sources.first_sent(self.feeders_of(wanted), oldest.since),
        };
        let held = DeadLetters {
            reasons: Vec::new(),
            oldest_age: Some(oldest.seconds),
            expires: expiry(wanted, retained_since, now),
        };
        let quality = inexact([
            (Figure::DeadLetterAge, oldest.inexact),
            (Figure::DeadLetterExpiry, oldest.inexact || !fifo),
        ]);
        Reading::Detail(Detail::DeadLetters(held), quality)
    }

    pub(super) fn publish_flow(
        &self,
        wanted: &Wanted,
        queue: &mut Tracked,
        answer: Result<Vec<(Metric, Points)>, SourceError>,
        slowdown: f64,
        now: i64,
    ) {
        let Some(purpose) = queue.flow.purpose() else { return };
        let blind = Self::role(wanted, queue) != Role::DeadLetters && queue.age.is_blind(now);
        let flow = match answer.map(|answer| queue.flow.absorb(&answer, blind, now)) {
            Ok(None) => return,
            Err(_) if purpose == Purpose::Suspicious && !queue.flow.published => return,
            Ok(Some(flow)) if flow != Flow::default() => Ok(flow),
            Ok(Some(_)) => Err(SourceError::new(
                ErrorKind::NotFound,
                "CloudWatch has no recent flow datapoints for this queue",
            )),
            Err(error) => Err(error),
        };
        queue.flow.published = true;
        let record = |reading| self.sink.record(&wanted.queue, reading);
        let flow = match flow {
            Ok(flow) => flow,
            Err(error) => return record(Reading::DetailFailed(DetailKind::Flow, error)),
        };
        let drained = wanted.policy.consumed && Self::role(wanted, queue) == Role::DeadLetters;
        let deleted = flow.dequeued.filter(|_| drained);
        if let Some(new) = deleted.and_then(|deleted| queue.flow.arrivals(deleted, now)) {
            record(Reading::NewDeadLetters(new));
        }
        let quality = Quality {
            interval: Some(Duration::from_secs_f64(purpose.interval() as f64 * slowdown)),
            ..inexact([
                (Figure::Redelivered, flow.redelivered.is_some()),
                (Figure::DeadLettered, drained),
            ])
        };
        record(Reading::Detail(Detail::Flow(flow), quality));
    }
}

fn backlog_age(wanted: &Wanted, queue: &Tracked, oldest: Oldest, now: i64) -> Reading {
    let age = Age {
        seconds: oldest.seconds,
        since: Some(oldest.since as f64),
        expires: expiry(wanted, oldest.since - queue.delay, now),
    };
    // A standard queue's metric leaves out messages that keep coming back.
    let hidden = queue.flow.is_troubled(now) && !wanted.counts.settings.fifo;
    Reading::Detail(Detail::Age(age), inexact([(Figure::OldestAge, oldest.inexact || hidden)]))
}

/// A message that is still there has not expired yet, whatever the estimate says.
fn expiry(wanted: &Wanted, retained_since: i64, now: i64) -> Option<f64> {
    let retention = wanted.counts.settings.retention?.as_secs() as i64;
    Some((retained_since + retention).max(now) as f64)
}

fn inexact<const N: usize>(figures: [(Figure, bool); N]) -> Quality {
    let marked = figures.into_iter().filter_map(|(figure, inexact)| inexact.then_some(figure));
    Quality { inexact: marked.collect(), interval: None }
}
