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
            let outcome =
                reply.and_then(|results| results.into_iter().try_for_each(|r| r.map(drop)));
            tried(Operation::GetMetricData, outcome);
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
            notes.push("With `cloudwatch: false`, a queue that holds messages has no age.".into());
        }
        Cost {
            sweep,
            requests_per_sweep: (watched + pages) as u64,
            requests_per_month: requests as u64,
            dollars_per_month: Some(requests * DOLLARS_PER_REQUEST + metrics * DOLLARS_PER_METRIC),
        }
    }

    /// SQS cannot peek, so this says where the dead letters are, how many, and from where.
    pub(super) async fn describe_dead_letters(&self, wanted: &Wanted) -> DeadLetterListing {
        let name = &wanted.queue;
        let mut listing = DeadLetterListing::default();
        let own_url = self.with_queue(name, |queue| queue.url.clone()).unwrap_or_default();
        let url = match &wanted.counts.settings.dead_letter_queue {
            _ if wanted.kind == Kind::DeadLetterQueue => {
                listing.held = wanted.counts.dead_letter_depth(wanted.kind);
                own_url
            }
            None => {
                listing.notes.push(format!(
                    "{name} has no redrive policy, so a message that keeps failing stays in it \
                     until its retention ends."
                ));
                return listing;
            }
            Some(target) => {
                listing.notes.push(format!("The dead letters of {name} go to {target}."));
                let place = own_url.rsplit_once('/').filter(|_| !target.contains(':'));
                let Some((place, _)) = place else { return listing };
                let url = format!("{place}/{target}");
                let request = || self.api.attributes(&url);
                match self.sqs.detail(Operation::GetQueueAttributes, request).await {
                    Ok(read) => listing.held = read.counts.backlog,
                    Err(error) => listing.notes.push(format!("It is unreadable: {error}.")),
                }
                url
            }
        };
        let request = || self.api.dead_letter_sources(&url);
        if let Ok(urls) = self.sqs.detail(Operation::ListDeadLetterSourceQueues, request).await {
            let sources: Vec<_> = urls.iter().filter_map(|url| queue_name(url)).collect();
            listing.notes.push(match sources.as_slice() {
                [] => "No redrive policy names it, so whatever fills it sends to it directly, as \
                       SNS, Lambda and EventBridge do."
                    .into(),
                sources => format!("It takes dead letters from {}.", sources.join(", ")),
            });
        }
        listing.notes.push(
            "SQS records no reason and has no peek. Receiving a message raises its receive count \
             and can hide it from the age metric, so queuewatch lists none; the consumer's logs \
             have the cause."
                .into(),
        );
        listing
    }
}
