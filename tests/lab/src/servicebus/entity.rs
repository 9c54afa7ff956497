//! One queue, topic or subscription: its settings and what it holds.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::message::{DeadLetter, Held, Message, State};

/// A sequence number's top 16 bits name its partition.
pub(super) const PARTITION_SHIFT: u32 = 48;
/// Real partition ids do not start at 0.
const FIRST_PARTITION: i64 = 38;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Queue,
    Topic,
    Subscription,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subqueue {
    Main,
    DeadLetter,
    TransferDeadLetter,
}

/// An entity's settings. `None` for a duration is "never".
#[derive(Clone, Debug)]
pub struct Settings {
    pub status: &'static str,
    pub availability: &'static str,
    /// 0 for an entity that is not partitioned. A subscription takes its topic's.
    pub partitions: u16,
    pub forward_to: Option<String>,
    pub forward_dead_letters_to: Option<String>,
    pub time_to_live: Option<Duration>,
    pub dead_letter_on_expiry: bool,
    pub auto_delete_on_idle: Option<Duration>,
    pub lock_duration: Duration,
    pub max_delivery_count: u32,
    pub max_size_megabytes: u64,
    pub requires_session: bool,
    pub requires_duplicate_detection: bool,
    /// Reported in place of the true counts, which the service lets wobble and even go negative.
    pub reported_counts: Option<Counts>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            status: "Active",
            availability: "Available",
            partitions: 0,
            forward_to: None,
            forward_dead_letters_to: None,
            time_to_live: None,
            dead_letter_on_expiry: false,
            auto_delete_on_idle: None,
            lock_duration: Duration::from_secs(60),
            max_delivery_count: 10,
            max_size_megabytes: 1024,
            requires_session: false,
            requires_duplicate_detection: false,
            reported_counts: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Includes deferred messages, and expired ones that are not yet purged.
    pub active: i64,
    pub dead_letter: i64,
    pub scheduled: i64,
    pub transfer: i64,
    pub transfer_dead_letter: i64,
}

impl Counts {
    pub fn total(&self) -> i64 {
        self.active + self.dead_letter + self.scheduled + self.transfer + self.transfer_dead_letter
    }
}

/// What a perfect observer would say of an entity.
#[derive(Clone, Debug)]
pub struct Truth {
    pub counts: Counts,
    /// When each waiting message fell due, oldest first.
    pub waiting_since: Vec<Timestamp>,
    /// Both dead-letter subqueues, by `DeadLetterReason`.
    pub reasons: BTreeMap<Option<String>, u64>,
    /// Messages that have joined the backlog; a scheduled one counts when it falls due.
    pub enqueued: u64,
    /// Messages that have left the backlog, in any way.
    pub dequeued: u64,
    pub dead_lettered: u64,
}

pub(super) struct Entity {
    pub kind: Kind,
    pub path: String,
    pub settings: Settings,
    pub created: Timestamp,
    pub updated: Option<Timestamp>,
    pub accessed: Option<Timestamp>,
    pub size: u64,
    pub dead_lettered: u64,
    subqueues: [BTreeMap<i64, Held>; 3],
    numbers_given: i64,
    scheduled: i64,
    enqueued: u64,
}

impl Entity {
    pub fn new(kind: Kind, path: &str, settings: Settings, created: Timestamp) -> Self {
        Self {
            kind,
            path: path.to_owned(),
            settings,
            created,
            updated: None,
            accessed: None,
            size: 0,
            dead_lettered: 0,
            subqueues: Default::default(),
            numbers_given: 0,
            scheduled: 0,
            enqueued: 0,
        }
    }

    pub fn held(&self, subqueue: Subqueue) -> &BTreeMap<i64, Held> {
        &self.subqueues[subqueue as usize]
    }

    pub fn dead_letters(&self) -> impl Iterator<Item = &Held> {
        self.subqueues[1..].iter().flat_map(BTreeMap::values)
    }

    /// Gives a message the next sequence number, without storing it yet.
    pub fn number(
        &mut self,
        message: Arc<Message>,
        state: State,
        enqueued: Timestamp,
        dead_letter: Option<Arc<DeadLetter>>,
    ) -> Held {
        let turn = self.numbers_given;
        self.numbers_given += 1;
        let sequence = match i64::from(self.settings.partitions) {
            0 => turn + 1,
            n => ((FIRST_PARTITION + turn % n) << PARTITION_SHIFT) + turn / n + 1,
        };
        let lifetimes = [message.time_to_live, self.settings.time_to_live];
        let starts = message.scheduled.map_or(enqueued, |due| due.max(enqueued));
        Held {
            sequence,
            state,
            enqueued,
            expires: lifetimes.into_iter().flatten().min().map(|d| starts + d),
            delivery_count: 0,
            dead_letter,
            message,
        }
    }

    pub fn put(&mut self, subqueue: Subqueue, held: Held) {
        self.size += held.size();
        match (subqueue, held.state) {
            (Subqueue::Main, State::Scheduled) => self.scheduled += 1,
            (Subqueue::Main, _) => self.enqueued += 1,
            _ => {}
        }
        self.subqueues[subqueue as usize].insert(held.sequence, held);
    }

    pub fn take(&mut self, subqueue: Subqueue, sequence: i64) -> Option<Held> {
        let held = self.subqueues[subqueue as usize].remove(&sequence)?;
        self.size -= held.size();
        self.scheduled -= i64::from(held.state == State::Scheduled);
        Some(held)
    }

    /// A message that a consumer could have received.
    pub fn received(&mut self, sequence: i64) -> &mut Held {
        let held = self.subqueues[Subqueue::Main as usize].get_mut(&sequence);
        held.filter(|held| held.state != State::Scheduled)
            .unwrap_or_else(|| panic!("{} holds no due message {sequence}", self.path))
    }

    pub fn counts(&self) -> Counts {
        let len = |subqueue| self.held(subqueue).len() as i64;
        Counts {
            active: len(Subqueue::Main) - self.scheduled,
            dead_letter: len(Subqueue::DeadLetter),
            scheduled: self.scheduled,
            transfer: 0,
            transfer_dead_letter: len(Subqueue::TransferDeadLetter),
        }
    }

    pub fn truth(&self, now: Timestamp) -> Truth {
        let main = self.held(Subqueue::Main).values();
        let waiting = main.filter(|held| held.is_waiting(now));
        let mut waiting_since: Vec<_> = waiting.map(|held| held.enqueued).collect();
        waiting_since.sort();
        let mut reasons = BTreeMap::new();
        for held in self.dead_letters() {
            *reasons.entry(held.reason().map(str::to_owned)).or_default() += 1;
        }
        let counts = self.counts();
        Truth {
            counts,
            waiting_since,
            reasons,
            enqueued: self.enqueued,
            dequeued: self.enqueued - counts.active as u64,
            dead_lettered: self.dead_lettered,
        }
    }
}
