//! One reading of every entity's counts.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::ServiceBus;
use super::credits::Share;
use super::inventory::Known;
use super::management::{Collection, Entity, SUBSCRIPTIONS, invalid, missing};
use crate::config::Common;
use crate::model::{Counts, ErrorKind, Kind, Name, Reading, SourceError};
use crate::sources::{MAX_QUEUES, Sink};

/// How long the subscriptions of an empty topic go unlisted, and a Basic namespace's topics.
pub const RELIST: Duration = Duration::from_secs(600);
const CONCURRENCY: usize = 8;
/// A mass deletion is confirmed over several sweeps, so that it does not delay the living.
const MAX_CONFIRMATIONS: usize = 100;
/// An entity that is not watched has no series to protect, so it is forgotten without a request.
const SWEEPS_TO_FORGET: u64 = 3;

pub struct Sweep<'a> {
    bus: &'a ServiceBus,
    sink: &'a dyn Sink,
    number: u64,
    /// Entities that send dead letters to one that has not been seen yet.
    unrouted: RefCell<Vec<Known>>,
    first_failure: RefCell<Option<SourceError>>,
}

impl<'a> Sweep<'a> {
    pub async fn run(bus: &'a ServiceBus, sink: &'a dyn Sink) -> Result<(), SourceError> {
        let number = bus.inventory.begin_sweep();
        let sweep = Self {
            bus,
            sink,
            number,
            unrouted: RefCell::default(),
            first_failure: RefCell::default(),
        };
        let started = sweep.uptime();
        let named = bus.namespace.named_entities()?;
        if named.is_empty() {
            sweep.discover().await;
        } else {
            stream::iter(&named)
                .for_each_concurrent(CONCURRENCY, |path| sweep.read_named(path))
                .await;
        }
        // Queues must not wait for listings of subscriptions, which may never end.
        sweep.resolve_routes().await;
        sweep.read_subscriptions().await;
        sweep.resolve_routes().await;
        let late = sweep.uptime() - started > bus.namespace.working_time();
        bus.namespace.credits.set_late(Share::Counts, late);
        sweep.first_failure.take().map_or(Ok(()), Err)
    }

    fn uptime(&self) -> Duration {
        self.bus.namespace.clock.uptime()
    }

    fn fail(&self, error: SourceError) {
        self.first_failure.borrow_mut().get_or_insert(error);
    }

    async fn discover(&self) {
        let (queues, topics) = tokio::join!(self.list(Collection::Queues), self.list_topics());
        for (kind, outcome) in [(Kind::Queue, queues), (Kind::Topic, topics)] {
            let absent = |known: &Known| known.entity.kind == kind && known.sweep != self.number;
            match outcome {
                Ok(()) => self.confirm_absences(self.bus.inventory.select(absent)).await,
                Err(error) => self.fail(error),
            }
        }
    }

    async fn list(&self, collection: Collection<'_>) -> Result<(), SourceError> {
        self.bus.management.list(collection, |entity| self.accept(entity)).await
    }

    async fn list_topics(&self) -> Result<(), SourceError> {
        if self.uptime() < self.bus.no_topics_until.get() {
            return Ok(());
        }
        match self.list(Collection::Topics).await {
            Err(error) if self.bus.lacks_topics(&error).await => {
                self.bus.no_topics_until.set(self.uptime() + RELIST);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// An entity that the user named is never dropped: its absence is a fault to show.
    async fn read_named(&self, path: &Name) {
        let error = match self.fetch(path).await {
            Ok(true) => return,
            Ok(false) => missing(path).with_fix("Correct its name in `entities`, or remove it."),
            Err(error) => error,
        };
        let known = self.bus.inventory.get(path).map(|known| known.entity);
        let entity = known.unwrap_or_else(|| {
            let topic = topic_of(path).map(Name::from);
            let kind = if topic.is_some() { Kind::Subscription } else { Kind::Queue };
            Rc::new(Entity { path: path.clone(), topic, ..Entity::new(kind) })
        });
        self.withdraw(&entity, &error);
    }

    /// Reads one entity, and says whether it exists.
    async fn fetch(&self, path: &Name) -> Result<bool, SourceError> {
        let Some(mut entity) = self.bus.management.entity(path).await? else { return Ok(false) };
        if let Some(topic) = topic_of(path).filter(|_| entity.kind == Kind::Subscription) {
            let known = match self.bus.inventory.get(topic) {
                Some(known) => Some(Entity::clone(&known.entity)),
                // It says whether a peek is harmless, but a right on the subscription may not cover it.
                None => match self.bus.management.entity(topic).await {
                    Err(error) if error.kind == ErrorKind::Denied => None,
                    other => other?,
                },
            };
            entity.join(
                &known.unwrap_or_else(|| Entity { path: topic.into(), ..Entity::new(Kind::Topic) }),
            );
        }
        // It may have been shown as unreadable under the user's spelling.
        if entity.path != *path {
            self.sink.record(path, Reading::Deleted);
        }
        self.accept(entity).map(|()| true)
    }

    /// Asks for each entity that a listing left out, since paging by offset can skip some.
    async fn confirm_absences(&self, absent: Vec<Known>) {
        let (mut watched, unwatched): (Vec<_>, Vec<_>) = absent.into_iter().partition(|known| {
            let subscriptions = || self.bus.inventory.subscriptions(&known.entity.path);
            known.watched || subscriptions().iter().any(|subscription| subscription.watched)
        });
        for known in unwatched.iter().filter(|known| self.number - known.sweep >= SWEEPS_TO_FORGET)
        {
            self.delete(&known.entity.path);
        }
        fastrand::shuffle(&mut watched);
        let unconfirmed = SourceError::new(
            ErrorKind::NotFound,
            "it is no longer listed, and its deletion is not confirmed yet",
        );
        for known in watched.split_off(watched.len().min(MAX_CONFIRMATIONS)) {
            self.withdraw(&known.entity, &unconfirmed);
        }
        let confirm = async |known: Known| match self.fetch(&known.entity.path).await {
            Ok(true) => {}
            Ok(false) => self.delete(&known.entity.path),
            Err(error) => self.withdraw(&known.entity, &error),
        };
        stream::iter(watched).for_each_concurrent(CONCURRENCY, confirm).await;
    }

    fn delete(&self, path: &str) {
        for name in self.bus.inventory.remove(path) {
            self.sink.record(&name, Reading::Deleted);
        }
    }

    async fn read_subscriptions(&self) {
        let common = &self.bus.namespace.common;
        let mut topics = self.bus.inventory.select(|known| {
            known.entity.kind == Kind::Topic
                && known.sweep == self.number
                && may_watch_under(common, &known.entity.path)
        });
        topics.retain(|topic| !self.confirm_unlisted(topic));
        // Those that failed go last, and equals in any order, so that none is always stuck behind them.
        fastrand::shuffle(&mut topics);
        topics.sort_by_key(|topic| {
            (topic.failed_sweep, topic.entity.size_bytes == Some(0), topic.relist_at)
        });
        stream::iter(&topics)
            .for_each_concurrent(CONCURRENCY, |topic| self.list_subscriptions(topic))
            .await;
    }

    /// A topic's size covers its subscriptions, so one that holds no bytes vouches for them.
    fn confirm_unlisted(&self, topic: &Known) -> bool {
        let known = self.bus.inventory.subscriptions(&topic.entity.path);
        let holds_nothing =
            topic.entity.size_bytes == Some(0) && topic.entity.availability.is_none();
        let confirmed = topic.entity.settings.subscriptions == Some(known.len() as u64)
            && (known.is_empty() || self.uptime() < topic.relist_at)
            && known.iter().all(|known| !known.watched || holds_nothing && known.entity.is_empty());
        if confirmed {
            for subscription in known {
                self.keep(Known { sweep: self.number, seen_at: topic.seen_at, ..subscription });
            }
        }
        confirmed
    }

    async fn list_subscriptions(&self, topic: &Known) {
        let (inventory, path) = (&self.bus.inventory, &topic.entity.path);
        // It counts as failed until it ends, since the sweep may be given up first.
        inventory.set_listing(path, Duration::ZERO, Some(self.number));
        let outcome = self.list(Collection::Subscriptions(&topic.entity)).await;
        let mut unseen = inventory.subscriptions(path);
        unseen.retain(|known| known.sweep != self.number);
        match outcome {
            Ok(()) => {
                // Topics that are first listed together come up again at different times.
                let part =
                    if topic.relist_at.is_zero() { 1.0 - 0.9 * fastrand::f64() } else { 1.0 };
                inventory.set_listing(path, self.uptime() + RELIST.mul_f64(part), None);
                self.confirm_absences(unseen).await;
            }
            Err(error) if error.kind == ErrorKind::NotFound => self.delete(path),
            Err(error) => {
                unseen.iter().for_each(|known| self.unreadable(&known.entity, &error));
                self.fail(error);
            }
        }
    }

    fn accept(&self, entity: Entity) -> Result<(), SourceError> {
        let ServiceBus { inventory, namespace, .. } = self.bus;
        let mut before = inventory.get(&entity.path);
        // The name now belongs to another kind of entity, or is spelt in another case.
        if before
            .take_if(|old| (old.entity.kind, &old.entity.path) != (entity.kind, &entity.path))
            .is_some()
        {
            self.delete(&entity.path);
        }
        if before.is_none() && inventory.len() >= MAX_QUEUES {
            let message = format!("the namespace has more than the limit of {MAX_QUEUES} entities");
            let error = SourceError::new(ErrorKind::Limit, message)
                .with_fix("Narrow `include`, or name the entities to watch under `entities`.");
            return Err(namespace.counted(error));
        }
        // A subscription that is named beside its topic comes twice.
        if before.as_ref().is_some_and(|old| old.sweep == self.number) {
            return Ok(());
        }
        let same = before.filter(|old| old.entity.created == entity.created);
        self.keep(Known {
            watched: namespace.common.watches(&entity.path),
            sweep: self.number,
            seen_at: namespace.clock.now(),
            failed_sweep: same.as_ref().and_then(|old| old.failed_sweep),
            relist_at: same.map(|old| old.relist_at).unwrap_or_default(),
            entity: Rc::new(entity),
        });
        Ok(())
    }

    fn keep(&self, known: Known) {
        self.bus.inventory.insert(known.clone());
        let target = known.entity.settings.dead_letter_queue.as_ref();
        match target.map(|target| self.bus.inventory.get(target)) {
            None => self.publish(&known, None, false),
            Some(Some(target)) => self.publish(&known, Some(target.entity.path.clone()), false),
            Some(None) => self.unrouted.borrow_mut().push(known),
        }
    }

    /// Finds how each remaining dead-letter target is spelt, or that it does not exist.
    async fn resolve_routes(&self) {
        let mut asked: HashMap<Name, (Name, bool)> = HashMap::new();
        for known in self.unrouted.take() {
            let Some(target) = known.entity.settings.dead_letter_queue.clone() else { continue };
            let listed =
                self.bus.inventory.get(&target).map(|known| (known.entity.path.clone(), false));
            let (name, is_missing) = match listed.or_else(|| asked.get(&target).cloned()) {
                Some(found) => found,
                None if !known.watched => (target, false),
                None => {
                    let found = match self.bus.management.entity(&target).await {
                        Ok(Some(entity)) => (entity.path, false),
                        other => (target.clone(), other.is_ok()),
                    };
                    asked.entry(target).or_insert(found).clone()
                }
            };
            self.publish(&known, Some(name), is_missing);
        }
    }

    fn publish(&self, known: &Known, dead_letter_queue: Option<Name>, is_missing: bool) {
        let entity = &*known.entity;
        if !known.watched {
            return self.sink.record(&entity.path, Reading::Unwatched { dead_letter_queue });
        }
        let Some(mut counts) = entity.counts() else {
            return self.unreadable(entity, &invalid("has no message counts for this entity"));
        };
        counts.settings.dead_letter_queue = dead_letter_queue;
        counts.settings.dead_letter_queue_missing = is_missing;
        let has_percentiles = self.bus.peeks_in_order(entity);
        self.sink.record(&entity.path, Counts { has_percentiles, ..counts }.into());
    }

    /// A topic that cannot be read takes its subscriptions with it.
    fn withdraw(&self, entity: &Entity, error: &SourceError) {
        self.unreadable(entity, error);
        for subscription in self.bus.inventory.subscriptions(&entity.path) {
            self.unreadable(&subscription.entity, error);
        }
    }

    fn unreadable(&self, entity: &Entity, error: &SourceError) {
        if self.bus.namespace.common.watches(&entity.path) {
            let listed = Reading::Listed { kind: entity.kind, topic: entity.topic.clone() };
            self.sink.record(&entity.path, listed);
            self.sink.record(&entity.path, Reading::Unreadable(error.clone()));
        }
    }
}

fn topic_of(path: &str) -> Option<&str> {
    path.to_ascii_lowercase().rfind(SUBSCRIPTIONS).map(|end| &path[..end])
}

/// Whether `include` and `exclude` could let through any subscription of a topic.
pub fn may_watch_under(common: &Common, topic: &str) -> bool {
    let prefix = [topic, SUBSCRIPTIONS].concat().to_lowercase();
    let could_match = |pattern: String| {
        let literal = pattern.split(['*', '?']).next().unwrap_or_default().to_lowercase();
        literal.starts_with(&prefix)
            || literal.len() < pattern.len() && prefix.starts_with(&literal)
    };
    common
        .include
        .as_ref()
        .is_none_or(|globs| globs.iter().any(|glob| could_match(glob.to_string())))
        && !common
            .exclude
            .iter()
            .any(|glob| glob.to_string().ends_with('*') && glob.matches(&prefix))
}
