//! The namespace's entities, and how messages move between them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    entity::{Entity, Kind, Settings, Subqueue},
    message::{DeadLetter, Held, Message, State, whole_milliseconds},
};

pub(super) const SUBSCRIPTIONS: &str = "/subscriptions/";
const MAX_HOPS: u8 = 4;

/// A message on its way to an entity.
#[derive(Clone)]
struct Arrival {
    message: Arc<Message>,
    at: Timestamp,
    dead_letter: Option<Arc<DeadLetter>>,
    hops: u8,
}

#[derive(Default)]
pub(super) struct Broker {
    /// By kind, then by path in lower case.
    entities: [BTreeMap<String, Entity>; 3],
    timers: BTreeSet<(Timestamp, String, i64)>,
}

impl Broker {
    pub fn create(&mut self, kind: Kind, path: &str, settings: Settings, now: Timestamp) {
        assert!(self.find(path).is_none(), "{path} exists already");
        let entity = Entity::new(kind, path, settings, now);
        self.entities[kind as usize].insert(path.to_ascii_lowercase(), entity);
    }

    pub fn delete(&mut self, path: &str) {
        let kind = self.entity(path).kind;
        let key = path.to_ascii_lowercase();
        self.entities[kind as usize].remove(&key);
        self.timers.retain(|(_, owner, _)| *owner != key);
        if kind == Kind::Topic {
            let prefix = key + SUBSCRIPTIONS;
            self.entities[Kind::Subscription as usize].retain(|key, _| !key.starts_with(&prefix));
        }
    }

    pub fn find(&self, path: &str) -> Option<&Entity> {
        let key = path.to_ascii_lowercase();
        self.entities.iter().find_map(|of_kind| of_kind.get(&key))
    }

    pub fn entity(&mut self, path: &str) -> &mut Entity {
        let key = path.to_ascii_lowercase();
        let found = self.entities.iter_mut().find_map(|all| all.get_mut(&key));
        found.unwrap_or_else(|| panic!("no entity is called {path}"))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Entity> {
        self.entities[kind as usize].values()
    }

    pub fn subscriptions(&self, topic: &str) -> impl Iterator<Item = &Entity> + use<'_> {
        let prefix = topic.to_ascii_lowercase() + SUBSCRIPTIONS;
        self.entities[Kind::Subscription as usize]
            .range(prefix.clone()..)
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, entity)| entity)
    }

    pub fn send(&mut self, path: &str, message: Arc<Message>, now: Timestamp) -> i64 {
        let at = message.sent(now);
        let Some(due) = message.scheduled.filter(|due| *due > at) else {
            return self.deliver(path, Arrival::fresh(message, at));
        };
        let entity = self.entity(path);
        let held = entity.number(message, State::Scheduled, at, None);
        let sequence = held.sequence;
        entity.put(Subqueue::Main, held);
        let timer = (whole_milliseconds(due), path.to_ascii_lowercase(), sequence);
        self.timers.insert(timer);
        sequence
    }

    /// Moves each scheduled message that has fallen due to the end of its queue.
    pub fn activate(&mut self, now: Timestamp) {
        while self.timers.first().is_some_and(|(due, ..)| *due <= now) {
            let (due, path, sequence) = self.timers.pop_first().expect("a timer");
            // A message that is no longer there was cancelled.
            if let Some(held) = self.entity(&path).take(Subqueue::Main, sequence) {
                self.deliver(&path, Arrival::fresh(held.message, due));
            }
        }
    }

    fn deliver(&mut self, path: &str, arrival: Arrival) -> i64 {
        let entity = self.entity(path);
        entity.accessed = Some(arrival.at);
        let (message, cause) = (arrival.message.clone(), arrival.dead_letter.clone());
        let held = entity.number(message, State::Active, arrival.at, cause);
        let sequence = held.sequence;
        if entity.kind == Kind::Topic {
            let paths: Vec<_> = self.subscriptions(path).map(|s| s.path.clone()).collect();
            for subscription in paths {
                self.deliver(&subscription, arrival.clone());
            }
        } else if let Some(destination) = entity.settings.forward_to.clone() {
            self.forward(path, &destination, held, arrival);
        } else {
            entity.put(Subqueue::Main, held);
        }
        sequence
    }

    fn forward(&mut self, path: &str, destination: &str, mut held: Held, mut arrival: Arrival) {
        arrival.hops += 1;
        let failure = match self.find(destination).map(|found| found.settings.status) {
            _ if arrival.hops > MAX_HOPS => "MaxTransferHopCountExceeded",
            None => "MessagingEntityNotFoundException",
            Some("Disabled" | "SendDisabled") => "MessagingEntityDisabledException",
            Some(_) => {
                self.deliver(destination, arrival);
                return;
            }
        };
        held.dead_letter = Some(Arc::new(DeadLetter {
            reason: Some(failure.to_owned()),
            ..DeadLetter::default()
        }));
        let entity = self.entity(path);
        entity.dead_lettered += 1;
        entity.put(Subqueue::TransferDeadLetter, held);
    }

    pub fn dead_letter(&mut self, path: &str, sequence: i64, mut why: DeadLetter, now: Timestamp) {
        let entity = self.entity(path);
        entity.received(sequence).state = State::Active;
        let mut held = entity.take(Subqueue::Main, sequence).expect("just found");
        if let Some(destination) = entity.settings.forward_dead_letters_to.clone() {
            why.source = Some(entity.path.clone());
            let mut arrival = Arrival::fresh(held.message.clone(), whole_milliseconds(now));
            arrival.dead_letter = Some(Arc::new(why));
            self.forward(path, &destination, held, arrival);
        } else {
            held.dead_letter = Some(Arc::new(why));
            entity.dead_lettered += 1;
            entity.put(Subqueue::DeadLetter, held);
        }
    }

    pub fn abandon(&mut self, path: &str, sequence: i64, now: Timestamp) {
        let entity = self.entity(path);
        let limit = entity.settings.max_delivery_count;
        let held = entity.received(sequence);
        held.delivery_count += 1;
        if held.delivery_count >= limit {
            let description = format!("The message was delivered {limit} times.");
            let why = DeadLetter::because("MaxDeliveryCountExceeded", description);
            self.dead_letter(path, sequence, why, now);
        }
    }

    pub fn expire(&mut self, path: &str, now: Timestamp) {
        let entity = self.entity(path);
        let keep = entity.settings.dead_letter_on_expiry;
        let expired: Vec<_> = (entity.held(Subqueue::Main).values())
            .filter(|held| held.state == State::Active && held.is_expired(now))
            .map(|held| held.sequence)
            .collect();
        for sequence in expired {
            if keep {
                let why = DeadLetter::because("TTLExpiredException", "It expired.".to_owned());
                self.dead_letter(path, sequence, why, now);
            } else {
                self.entity(path).take(Subqueue::Main, sequence);
            }
        }
    }

    pub fn purge(&mut self, path: &str, sequence: i64) -> Held {
        let entity = self.entity(path);
        (entity.take(Subqueue::DeadLetter, sequence))
            .or_else(|| entity.take(Subqueue::TransferDeadLetter, sequence))
            .unwrap_or_else(|| panic!("{path} holds no dead letter {sequence}"))
    }

    pub fn replay(&mut self, path: &str, sequence: i64, now: Timestamp) -> i64 {
        let mut message = Arc::unwrap_or_clone(self.purge(path, sequence).message);
        message.scheduled = None;
        let arrival = Arrival::fresh(Arc::new(message), whole_milliseconds(now));
        self.deliver(path, arrival)
    }
}

impl Arrival {
    fn fresh(message: Arc<Message>, at: Timestamp) -> Self {
        Self { message, at, dead_letter: None, hops: 0 }
    }
}

impl DeadLetter {
    fn because(reason: &str, description: String) -> Self {
        Self { reason: Some(reason.to_owned()), description: Some(description), source: None }
    }
}
