//! One sweep: find the queues, read each one's counts, and confirm deletions.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};

use super::Sqs;
use super::api::Operation;
use super::caller::{WIDEST, is_outage};
use super::tracked::Tracked;
use crate::config::sqs::queue_name;
use crate::model::{ErrorKind, Kind, Name, Reading, SourceError};
use crate::sources::{MAX_QUEUES, Sink};

/// After this many failures in a row the service is down, and the other queues are not tried.
const FAILURES_IN_AN_OUTAGE: usize = 32;
/// A listing that brings nothing new for this many pages is going in circles.
const IDLE_PAGES: usize = 3;
/// A listing of the most queues allowed takes 100 pages when they are full.
const MOST_PAGES: usize = 1000;
/// An unwatched queue is never asked about, so this many listings without it stand for proof.
const LISTINGS_TO_FORGET: u64 = 3;

impl Sqs {
    pub(super) async fn sweep(&self, sink: &dyn Sink) -> Result<(), SourceError> {
        self.sweep.update(|sweep| sweep + 1);
        if !self.settings.lists_queues() {
            if self.sweep.get() == 1 {
                self.queues.borrow().keys().for_each(|name| announce(name, sink));
            }
            return self.read_queues(sink).await;
        }

        // Known queues do not wait for the listing, so that its failure costs only new ones.
        let mut found = HashSet::new();
        let (listing, known) = tokio::join!(self.list(&mut found), self.read_queues(sink));
        self.admit(found, sink)?;
        if listing.is_ok() {
            self.forget_deleted(sink);
            self.first_listed.update(|first| first.or(Some(self.api.now())));
        }
        known?;
        self.read_queues(sink).await?;
        listing?;
        self.sees_all.set(
            self.settings.prefix().is_none()
                && self.unwatched.borrow().is_empty()
                && self.queues.borrow().values().all(|queue| queue.was_ever_read()),
        );
        Ok(())
    }

    /// Adds to `urls` as far as it gets, which is one past the limit at most.
    async fn list(&self, urls: &mut HashSet<String>) -> Result<(), SourceError> {
        let mut token = None;
        let mut idle_pages = 0;
        for _ in 0..MOST_PAGES {
            let request = || self.api.list_queues(self.settings.prefix(), token.as_deref());
            let page = self.sqs.count(Operation::ListQueues, request).await?;
            if page.items.iter().any(|url| queue_name(url).is_none()) {
                return Err(self.nonsense("ListQueues returned something that is no queue's URL"));
            }
            let before = urls.len();
            urls.extend(page.items);
            idle_pages = if urls.len() == before { idle_pages + 1 } else { 0 };
            token = page.next.filter(|token| !token.is_empty());
            if token.is_none() || urls.len() > MAX_QUEUES {
                return Ok(());
            }
            if idle_pages == IDLE_PAGES {
                break;
            }
        }
        Err(self.nonsense("ListQueues keeps offering another page, and its listing does not end"))
    }

    fn nonsense(&self, message: &str) -> SourceError {
        self.context.meter.error(ErrorKind::InvalidReply);
        SourceError::new(ErrorKind::InvalidReply, message)
    }

    fn admit(&self, urls: HashSet<String>, sink: &dyn Sink) -> Result<(), SourceError> {
        if urls.len() > MAX_QUEUES {
            self.context.meter.error(ErrorKind::Limit);
            let message = format!("the listing has more than {MAX_QUEUES} queues");
            return Err(SourceError::new(ErrorKind::Limit, message)
                .with_fix("Split the queues between several sources, each with its `prefix`."));
        }
        let sweep = self.sweep.get();
        let (mut queues, mut unwatched) = (self.queues.borrow_mut(), self.unwatched.borrow_mut());
        for url in urls {
            let Some(name) = queue_name(&url) else { continue };
            if let Some(queue) = queues.get_mut(name) {
                queue.listed = sweep;
            } else if let Some(listed) = unwatched.get_mut(name) {
                *listed = sweep;
            } else if self.context.common.watches(name) {
                let name = Name::from(name);
                announce(&name, sink);
                queues.entry(name).or_insert(Tracked::new(url, None)).listed = sweep;
            } else {
                let name = Name::from(name);
                sink.record(&name, Reading::Unwatched { dead_letter_queue: None });
                unwatched.insert(name, sweep);
            }
        }
        Ok(())
    }

    /// SQS also says "does not exist" of a queue that the caller may not see, and a listing can
    /// skip one, so it takes both.
    fn forget_deleted(&self, sink: &dyn Sink) {
        let sweep = self.sweep.get();
        let (mut queues, mut unwatched) = (self.queues.borrow_mut(), self.unwatched.borrow_mut());
        let watched = queues.extract_if(|_, queue| {
            queue.listed != sweep && queue.failure == Some(ErrorKind::NotFound)
        });
        let others = unwatched.extract_if(|_, listed| sweep - *listed >= LISTINGS_TO_FORGET);
        for name in watched.map(|(name, _)| name).chain(others.map(|(name, _)| name)) {
            sink.record(&name, Reading::Deleted);
        }
    }

    /// Reads the queues that this sweep has not read yet.
    async fn read_queues(&self, sink: &dyn Sink) -> Result<(), SourceError> {
        let sweep = self.sweep.get();
        // Those that failed go last, so that they cannot keep a sweep from reaching the rest.
        let mut waiting: Vec<_> = (self.queues.borrow().iter())
            .filter(|(_, queue)| queue.tried != sweep)
            .map(|(name, queue)| (queue.failure.is_some(), queue.tried, name.clone()))
            .collect();
        waiting.sort_unstable();

        let reads = stream::iter(waiting).map(|(_, _, name)| self.read_queue(name, sink));
        let mut reads = reads.buffer_unordered(WIDEST);
        let mut failures = 0;
        while let Some(outcome) = reads.next().await {
            let Some(error) = outcome.err().filter(is_outage) else {
                failures = 0;
                continue;
            };
            failures += 1;
            // Without credentials, each further request would ask for them again.
            if failures == FAILURES_IN_AN_OUTAGE || error.kind == ErrorKind::Unauthenticated {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn read_queue(&self, name: Name, sink: &dyn Sink) -> Result<(), SourceError> {
        let Some(url) = self.with_queue(&name, |queue| queue.url.clone()) else { return Ok(()) };
        let reply =
            self.sqs.count(Operation::GetQueueAttributes, || self.api.attributes(&url)).await;
        let outcome = reply.as_ref().map(drop).map_err(Clone::clone);
        let reading = self.with_queue(&name, |queue| {
            queue.tried = self.sweep.get();
            queue.recorded = self.context.clock.now().uptime;
            queue.failure = outcome.as_ref().err().map(|error| error.kind);
            match reply {
                Ok(mut read) => {
                    read.counts.settings.in_flight_limit = Some(self.settings.in_flight_quota());
                    queue.observe(read, self.api.now(), self.first_listed.get()).into()
                }
                Err(error) => Reading::Unreadable(error),
            }
        });
        if let Some(reading) = reading {
            sink.record(&name, reading);
        }
        outcome
    }
}

fn announce(name: &Name, sink: &dyn Sink) {
    sink.record(name, Reading::Listed { kind: Kind::Queue, topic: None });
}
