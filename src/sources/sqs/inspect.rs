//! What `check` and `dlq` are told.

use std::time::Duration;

use super::api::{Metric, Operation, Query};
use super::caller::WIDEST;
use super::details::AgeTracker;
use super::{DOLLARS_PER_METRIC, DOLLARS_PER_REQUEST, Sqs};
use crate::config::sqs::queue_name;
use crate::model::{Cost, DeadLetterListing, Inspection, Kind, Permission, SourceError};
use crate::sources::Wanted;

const SECONDS_PER_MONTH: f64 = 30.0 * 86_400.0;

const FILLED_DIRECTLY: &str = "No redrive policy names it, so it is sent to directly, as SNS, Lambda \
                               and EventBridge do.";
const NO_REDRIVE: &str = "It has no redrive policy, so a message that keeps failing stays in it \
                          until its retention ends.";
const NO_PEEK: &str = "SQS records no reason and has no peek. Receiving a message raises its receive \
                       count and can hide it from the age metric, so none is listed. The \
                       consumer's logs have the cause.";

impl Sqs {
    pub(super) async fn inspection(&self, queues: &[Wanted]) -> Inspection {
        let mut inspection = Inspection::default();
        let mut tried = |operation: Operation, outcome: Result<(), SourceError>| {
            inspection.permissions.push(Permission { action: operation.action().into(), outcome });
        };
        if self.settings.lists_queues() {
            let request = || self.api.list_queues(self.settings.prefix(), None);
            let reply = self.sqs.detail(Operation::ListQueues, request).await;
            tried(Operation::ListQueues, reply.map(drop));
        }

        // A readable queue if there is one, so that its own denial is not taken for the right's.
        let sample = (self.queues.borrow().iter())
            .min_by_key(|(name, queue)| (queue.failure.is_some(), *name))
            .map(|(name, queue)| (name.clone(), queue.url.clone(), queue.account.clone()));
        let mut round_trip = Duration::ZERO;
        if let Some((_, url, _)) = &sample {
            let started = tokio::time::Instant::now();
            let operation = Operation::GetQueueAttributes;
            tried(
                operation,
                self.sqs.detail(operation, || self.api.attributes(url)).await.map(drop),
            );
            round_trip = started.elapsed();

            let operation = Operation::ListDeadLetterSourceQueues;
            let reply = self.sqs.detail(operation, || self.api.dead_letter_sources(url)).await;
            tried(operation, reply.map(drop));

            if self.settings.owner_tag().is_some() {
                let operation = Operation::ListQueueTags;
                tried(operation, self.sqs.detail(operation, || self.api.tags(url)).await.map(drop));
            }
        }
        if self.settings.cloudwatch() {
            // The right does not depend on the queue, so any name will do when there is none.
            let (queue, account) = (sample.clone())
                .map_or(("queuewatch".into(), None), |(name, _, account)| (name, account));
            let query = [Query { queue, account, metric: Metric::Age }];
            let reply = self.get_metrics(&query, AgeTracker::window(self.api.now())).await;
            tried(Operation::GetMetricData, reply.and_then(|mut all| all.remove(0).map(drop)));
        }

        if sample.is_none() {
            inspection
                .notes
                .push("No queue was found, so the rights on queues are untried.".into());
        }
        inspection.notes.extend(self.unwatched_targets(queues));
        inspection.cost = Some(self.cost(queues, round_trip, &mut inspection.notes));
        inspection
    }

    fn unwatched_targets(&self, queues: &[Wanted]) -> Option<String> {
        let watched = self.queues.borrow();
        let mut blind = queues.iter().filter_map(|wanted| {
            let settings = &wanted.counts.settings;
            let target = settings.dead_letter_queue.as_ref()?;
            let unwatched = !watched.contains_key(target) && !settings.dead_letter_queue_missing;
            unwatched.then_some((&wanted.queue, target))
        });
        let (queue, target) = blind.next()?;
        let others = match blind.count() {
            0 => String::new(),
            more => format!(" The same goes for {more} more."),
        };
        Some(format!(
            "The dead letters of {queue} go to {target}, which this source does not watch.{others}"
        ))
    }

    fn cost(&self, queues: &[Wanted], round_trip: Duration, notes: &mut Vec<String>) -> Cost {
        let watched = self.queues.borrow().len();
        let listed = watched + self.unwatched.borrow().len();
        let pages = if self.settings.lists_queues() { listed.div_ceil(1000).max(1) } else { 0 };
        let sweep = round_trip * watched.div_ceil(WIDEST).max(pages) as u32;
        let interval = self.context.common.min_interval.max(sweep).as_secs_f64();
        let requests = (watched + pages) as f64 * SECONDS_PER_MONTH / interval;

        let mut metrics = 0.0;
        if self.settings.cloudwatch() {
            let most = self.settings.cloudwatch_metrics_per_hour() as f64 / 3600.0;
            let demand = self.metrics_per_second(queues);
            let monthly = |per_second: f64| per_second * SECONDS_PER_MONTH * DOLLARS_PER_METRIC;
            metrics = demand.min(most) * SECONDS_PER_MONTH;
            notes.push(format!(
                "CloudWatch is ${:.2} a month of the cost while the queues stay as they are now. \
                 `cloudwatch_metrics_per_hour` caps it at ${:.2}{}.",
                monthly(demand.min(most)),
                monthly(most),
                if demand > most { ", and is slowing the reading of ages" } else { "" },
            ));
        } else {
            notes.push(
                "With `cloudwatch: false`, a queue that holds messages has no age, and `flow` and \
                 `consumed` have no effect."
                    .into(),
            );
        }
        Cost {
            sweep,
            requests_per_sweep: (watched + pages) as u64,
            requests_per_month: requests as u64,
            dollars_per_month: Some(requests * DOLLARS_PER_REQUEST + metrics * DOLLARS_PER_METRIC),
        }
    }

    /// SQS cannot peek, so this says only how many dead letters there are, and from where.
    pub(super) async fn describe_dead_letters(&self, wanted: &Wanted) -> DeadLetterListing {
        let url = self.with_queue(&wanted.queue, |queue| queue.url.clone()).unwrap_or_default();
        let request = || self.api.dead_letter_sources(&url);
        let sources = self.sqs.detail(Operation::ListDeadLetterSourceQueues, request).await;
        let depth = wanted.counts.backlog.unwrap_or_default();
        let recognised = wanted.kind == Kind::DeadLetterQueue;
        let (held, origin) = match sources {
            Ok(urls) if !urls.is_empty() => {
                let names: Vec<_> = urls.iter().filter_map(|url| queue_name(url)).collect();
                (Some(depth), format!("It takes the dead letters of {}.", names.join(", ")))
            }
            Ok(_) if recognised => (Some(depth), FILLED_DIRECTLY.into()),
            Ok(_) => (Some(0), NO_REDRIVE.into()),
            Err(error) => (
                recognised.then_some(depth),
                format!("Its depth is {depth}. Which queues feed it is unknown: {error}."),
            ),
        };
        let notes = [origin].into_iter().chain((held != Some(0)).then(|| NO_PEEK.into()));
        DeadLetterListing { held, notes: notes.collect(), ..DeadLetterListing::default() }
    }
}
