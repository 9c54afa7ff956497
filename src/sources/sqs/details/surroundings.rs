//! What a queue's own attributes do not say: its owner, whether unseen queues send it their dead
//! letters, and whether its own dead-letter queue exists.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::Pass;
use super::schedule::EVERY_HOUR;
use crate::config::FromText;
use crate::model::{ErrorKind, Kind, Name, Settings, SourceError};
use crate::sources::Wanted;
use crate::sources::sqs::api::Operation;
use crate::sources::sqs::caller::{WIDEST, is_outage};
use crate::sources::sqs::tracked::Tracked;

/// Tag calls share 30 a second with everything else in the account, deployments included.
const TAG_CALLS_PER_SECOND: usize = 5;
const LONGEST_TAG_READING: Duration = Duration::from_secs(10);
const TAG_LIFETIME: i64 = 6 * EVERY_HOUR;
const TARGET_LIFETIME: i64 = 600;

#[derive(Default)]
pub struct Surroundings {
    owner: Known<Option<Name>>,
    receives_dead_letters: Known<bool>,
    /// The dead-letter queue that was found not to exist.
    missing_target: Known<Option<Name>>,
}

#[derive(Default)]
struct Known<T> {
    value: T,
    as_of: Option<i64>,
}

impl<T> Known<T> {
    fn is_older(&self, lifetime: i64, now: i64) -> bool {
        self.as_of.is_none_or(|as_of| now - as_of >= lifetime)
    }

    /// A failure of this queue alone keeps the value, and waits its turn like a success.
    fn update(&mut self, value: Option<T>, now: i64) {
        self.as_of = Some(now);
        if let Some(value) = value {
            self.value = value;
        }
    }
}

impl Surroundings {
    pub fn complete(&self, settings: &mut Settings) {
        settings.owner.clone_from(&self.owner.value);
        settings.receives_dead_letters = self.receives_dead_letters.value;
        settings.dead_letter_queue_missing = settings.dead_letter_queue.is_some()
            && settings.dead_letter_queue == self.missing_target.value;
    }

    pub fn receives_dead_letters(&self) -> bool {
        self.receives_dead_letters.value
    }
}

impl Pass<'_> {
    /// Asks whether a queue is a dead-letter queue wherever its sources could have escaped us:
    /// of every queue when some are unseen, and otherwise before one is shown as late.
    pub(super) async fn find_dead_letter_queues(&self) {
        let (source, now) = (self.source, self.source.api.now());
        let due = self.select(|wanted, queue| {
            let known = &queue.surroundings.receives_dead_letters;
            let in_doubt = !source.sees_all.get() || queue.age.is_late(Self::role(wanted, queue));
            let matters = known.as_of.is_none() || queue.age.is_busy();
            (known.value || (wanted.kind == Kind::Queue && in_doubt && matters))
                && known.is_older(EVERY_HOUR, now)
        });
        let operation = Operation::ListDeadLetterSourceQueues;
        let ask = async |(wanted, url): &(&Wanted, String)| {
            let reply = source.sqs.detail(operation, || source.api.dead_letter_sources(url)).await;
            let value = reply.as_ref().ok().map(|sources| !sources.is_empty());
            if value.is_some() || is_own_fault(&reply) {
                self.learn(wanted, |known| known.receives_dead_letters.update(value, now));
            }
            let consequence = "a dead-letter queue whose sources are not watched is recognised \
                               only by its name";
            self.went_well(operation, consequence, reply)
        };
        // The right is optional, so one request tries it before the rest follow.
        let Some((first, rest)) = due.split_first() else { return };
        if ask(first).await {
            stream::iter(rest).map(&ask).buffer_unordered(WIDEST).all(async |well| well).await;
        }
    }

    /// Probes the dead-letter queues that redrive policies name and no listing shows.
    pub(super) async fn find_missing_targets(&self) {
        let (source, now) = (self.source, self.source.api.now());
        let mut feeders_by_url = BTreeMap::<String, Vec<&Wanted>>::new();
        for wanted in self.queues {
            let Some(target) = &wanted.counts.settings.dead_letter_queue else { continue };
            let exists = source.unwatched.borrow().contains_key(target)
                || source.with_queue(target, |queue| queue.failure != Some(ErrorKind::NotFound))
                    == Some(true);
            if exists || target.contains(':') {
                if wanted.counts.settings.dead_letter_queue_missing {
                    self.learn(wanted, |known| known.missing_target = Known::default());
                }
                continue;
            }
            let url = source.with_queue(&wanted.queue, |queue| {
                let (place, _) = queue.url.rsplit_once('/')?;
                let due = queue.surroundings.missing_target.is_older(TARGET_LIFETIME, now);
                // In another account, "does not exist" is also the answer to having no right.
                (due && queue.account.is_none()).then(|| format!("{place}/{target}"))
            });
            if let Some(url) = url.flatten() {
                feeders_by_url.entry(url).or_default().push(wanted);
            }
        }
        let probes = stream::iter(&feeders_by_url).map(async |(url, feeders)| {
            let request = || source.api.attributes(url);
            let reply = source.sqs.detail(Operation::GetQueueAttributes, request).await;
            let missing = matches!(&reply, Err(error) if error.kind == ErrorKind::NotFound);
            for wanted in feeders {
                let target = wanted.counts.settings.dead_letter_queue.clone().filter(|_| missing);
                self.learn(wanted, |known| known.missing_target.update(Some(target), now));
            }
            reply.is_ok() || is_own_fault(&reply)
        });
        probes.buffer_unordered(WIDEST).all(async |answered| answered).await;
    }

    /// Reads a few queues' tags, first those that hold messages and so could need their owner.
    pub(super) async fn read_owners(&self) {
        let (source, now) = (self.source, self.source.api.now());
        let Some(key) = source.settings.owner_tag() else { return };
        let mut due = self.select(|wanted, queue| {
            wanted.policy.owner.is_none() && queue.surroundings.owner.is_older(TAG_LIFETIME, now)
        });
        due.sort_by_cached_key(|(wanted, _)| {
            source.with_queue(&wanted.queue, |q| (q.surroundings.owner.as_of, !q.age.is_busy()))
        });
        let seconds = LONGEST_TAG_READING.min(source.context.common.min_interval / 2).as_secs();
        for batch in due.chunks(TAG_CALLS_PER_SECOND).take(seconds.max(1) as usize) {
            tokio::time::sleep_until(source.next_tag_calls.get()).await;
            let reads = batch.iter().map(async |(wanted, url)| {
                let reply =
                    source.sqs.detail(Operation::ListQueueTags, || source.api.tags(url)).await;
                if reply.is_ok() || is_own_fault(&reply) {
                    let owner = reply.as_ref().ok().map(|tags| owner(tags, key));
                    self.learn(wanted, |known| known.owner.update(owner, now));
                }
                self.went_well(Operation::ListQueueTags, "`owner_tag` has no effect", reply)
            });
            let outcomes = join_all(reads).await;
            source.next_tag_calls.set(tokio::time::Instant::now() + Duration::from_secs(1));
            if outcomes.contains(&false) {
                return;
            }
        }
    }

    fn select(&self, test: impl Fn(&Wanted, &Tracked) -> bool) -> Vec<(&Wanted, String)> {
        let queues = self.source.queues.borrow();
        let selected = self.queues.iter().filter_map(|wanted| {
            let queue = queues.get(&wanted.queue)?;
            test(wanted, queue).then(|| (wanted, queue.url.clone()))
        });
        selected.collect()
    }

    fn learn(&self, wanted: &Wanted, change: impl FnOnce(&mut Surroundings)) {
        self.source.with_queue(&wanted.queue, |queue| {
            change(&mut queue.surroundings);
            // Show it now and not after the next sweep, unless that would overwrite a later
            // reading or pass for a second reading of dead letters.
            if wanted.kind == Kind::Queue && queue.recorded <= self.began {
                let mut counts = (*wanted.counts).clone();
                queue.surroundings.complete(&mut counts.settings);
                if counts != *wanted.counts {
                    self.sink.record(&wanted.queue, counts.into());
                }
            }
        });
    }

    /// Logs the first failure of an optional operation.
    fn went_well<T>(
        &self,
        operation: Operation,
        consequence: &str,
        reply: Result<T, SourceError>,
    ) -> bool {
        let Some(error) = reply.err().filter(|error| error.kind != ErrorKind::NotFound) else {
            return true;
        };
        if self.source.warned.borrow_mut().insert((operation, error.kind)) {
            let source = &*self.source.context.common.name;
            let (cause, fix) = (&*error.message, error.fix.as_deref());
            tracing::warn!(source, error = error.kind.as_str(), cause, fix, "{consequence}");
        }
        false
    }
}

fn is_own_fault<T>(reply: &Result<T, SourceError>) -> bool {
    reply.as_ref().is_err_and(|error| !is_outage(error))
}

/// People spell the key `team` on one queue and `Team` on the next.
fn owner(tags: &HashMap<String, String>, key: &str) -> Option<Name> {
    let loosely = || tags.iter().filter(|(other, _)| other.eq_ignore_ascii_case(key)).min();
    let (_, value) = tags.get_key_value(key).or_else(loosely)?;
    Name::from_text(value.trim()).ok()
}
