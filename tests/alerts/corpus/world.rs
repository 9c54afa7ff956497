//! What a queue or table really holds as time passes. A scenario turns its knobs.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use queuewatch::model::Slot;

/// Seconds from one step to the next.
pub const TICK: f64 = 5.0;
pub const MINUTE: f64 = 60.0;
pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 86_400.0;
/// Minutes to wait before each further attempt, which add up to just over an hour.
const BACK_OFF: [f64; 6] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0];

/// Rates are per minute, and times are seconds.
#[derive(Default)]
pub struct Knobs {
    pub arrivals: f64,
    /// Arrivals come at even intervals, and not at random.
    pub evenly: bool,
    pub capacity: f64,
    /// How long the consumer holds each message.
    pub handling: f64,
    /// The share of messages that are dead-lettered.
    pub failing: f64,
    /// The share of attempts that fail and are scheduled again.
    pub retrying: f64,
    pub redeliveries: f64,
    pub reason: &'static str,
    /// When a message fell due that the consumer does not finish while others pass it.
    pub stuck: Option<f64>,
    /// Messages in flight that SQS's age leaves out.
    pub hidden: u64,
    pub scheduled: u64,
    pub lock: f64,
    pub retention: Option<f64>,
    pub dead_letter_retention: Option<f64>,
    pub message_bytes: u64,
    pub status: Option<&'static str>,
    pub slot: Option<Slot>,
    /// Failed messages go to `QUEUE_error`, which the first of them creates.
    pub masstransit: bool,
    /// The table has no times, so age counts from when the exporter first saw a row.
    pub timeless: bool,
    pub fault: Option<Fault>,
    /// What the consumer's own metrics show, when it has them.
    pub consumer: Option<Consumer>,
}

/// What keeps the exporter from seeing.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    SourceDown,
    QueueDenied,
    AgeDenied,
    /// No fault of the source: peeking is turned off.
    AgeOff,
    Throttled,
    BudgetExhausted,
    BadReload,
    ExporterDown,
    ExporterGone,
    ShardMissing,
}

#[derive(Clone, Copy, Default)]
pub struct Consumer {
    pub retries: f64,
    pub lost_locks: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub enqueued: u64,
    pub completed: u64,
    pub dead_lettered: u64,
    pub redelivered: u64,
    pub retries: u64,
    pub lost_locks: u64,
}

pub struct World {
    pub knobs: Knobs,
    pub time: f64,
    pub rng: Rng,
    pub totals: Totals,
    /// When they fell due, and how many.
    waiting: VecDeque<(f64, u64)>,
    /// When they are due, and which attempt that will be.
    retries: Vec<(f64, usize)>,
    /// When they were dead-lettered, and why.
    pub dead: VecDeque<(f64, &'static str)>,
    /// When each one was dead-lettered since the start, whether or not it is still held.
    pub deaths: Vec<f64>,
    /// The age that CloudWatch publishes for each minute.
    pub datapoints: Vec<(f64, f64)>,
    arrival_credit: f64,
    capacity_credit: f64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            knobs: Knobs {
                handling: 2.0,
                lock: MINUTE,
                reason: "MaxDeliveryCountExceeded",
                message_bytes: 1000,
                ..Knobs::default()
            },
            time: 0.0,
            rng: Rng::with_seed(seed),
            totals: Totals::default(),
            waiting: VecDeque::new(),
            retries: Vec::new(),
            dead: VecDeque::new(),
            deaths: Vec::new(),
            datapoints: Vec::new(),
            arrival_credit: 0.0,
            capacity_credit: 0.0,
        }
    }

    /// Healthy traffic, with a consumer that has room to spare.
    pub fn traffic(&mut self, arrivals: f64) {
        (self.knobs.arrivals, self.knobs.capacity) = (arrivals, 3.0 * arrivals + 60.0);
    }

    pub fn send(&mut self, count: f64) {
        self.push(self.time, count as u64);
    }

    /// A backlog that has arrived evenly since `age` ago.
    pub fn send_since(&mut self, age: f64, count: f64) {
        let parts = count.min(5000.0).floor();
        for part in 0..parts as u64 {
            self.push(
                self.time - age * (1.0 - part as f64 / parts),
                (count / parts).round() as u64,
            );
        }
    }

    fn push(&mut self, due: f64, count: u64) {
        if count > 0 {
            self.totals.enqueued += count;
            self.waiting.push_back((due, count));
        }
    }

    /// Messages that arrive and fail at once.
    pub fn poison(&mut self, count: f64) {
        self.totals.enqueued += count as u64;
        self.dead_letter(count as u64);
    }

    pub fn old_dead_letters(&mut self, count: f64, age: f64) {
        self.dead.extend(std::iter::repeat_n((self.time - age, "OldFault"), count as usize));
    }

    pub fn replay(&mut self, count: f64) {
        self.dead.drain(..self.dead.len().min(count as usize));
        self.send(count);
    }

    fn dead_letter(&mut self, count: u64) {
        self.totals.dead_lettered += count;
        self.dead.extend(std::iter::repeat_n((self.time, self.knobs.reason), count as usize));
        self.deaths.extend(std::iter::repeat_n(self.time, count as usize));
    }

    pub fn step(&mut self) {
        self.time += TICK;
        self.arrive();
        self.retry();
        self.consume();
        let oldest_kept = self.time - self.knobs.retention.unwrap_or(f64::INFINITY);
        while self.waiting.pop_front_if(|(due, _)| *due < oldest_kept).is_some() {}
        self.totals.redelivered += self.at_random(self.knobs.redeliveries);
        let consumer = self.knobs.consumer.unwrap_or_default();
        self.totals.retries += self.at_random(consumer.retries);
        self.totals.lost_locks += self.at_random(consumer.lost_locks);
        if self.time % MINUTE == 0.0 {
            // The error that was seen in a recording of the real service.
            let jitter = self.rng.f64() * 43.0 - 33.0;
            self.datapoints.push((self.time, (self.age() + jitter).max(0.0).round()));
        }
    }

    fn arrive(&mut self) {
        let count = if self.knobs.evenly {
            self.arrival_credit = self.arrival_credit.fract() + self.knobs.arrivals * TICK / MINUTE;
            self.arrival_credit as u64
        } else {
            self.at_random(self.knobs.arrivals)
        };
        let due = self.time - self.rng.f64() * TICK;
        self.push(due, count);
    }

    fn consume(&mut self) {
        self.capacity_credit = self.capacity_credit.fract() + self.knobs.capacity * TICK / MINUTE;
        let mut room = self.capacity_credit as u64;
        while let Some((due, count)) = self.waiting.front_mut()
            && room > 0
            && *due + self.knobs.handling <= self.time
        {
            let taken = room.min(*count);
            (room, *count) = (room - taken, *count - taken);
            self.waiting.pop_front_if(|(_, count)| *count == 0);
            (0..taken).for_each(|_| self.attempt(0));
        }
    }

    fn retry(&mut self) {
        let due: Vec<_> = self.retries.extract_if(.., |(due, _)| *due <= self.time).collect();
        due.into_iter().for_each(|(_, attempt)| self.attempt(attempt));
    }

    fn attempt(&mut self, attempt: usize) {
        let retried = self.rng.f64() < self.knobs.retrying;
        match BACK_OFF.get(attempt) {
            Some(wait) if retried => self.retries.push((self.time + wait * MINUTE, attempt + 1)),
            _ if retried || self.rng.f64() < self.knobs.failing => self.dead_letter(1),
            _ => self.totals.completed += 1,
        }
    }

    /// The events of a Poisson process in one tick.
    fn at_random(&mut self, per_minute: f64) -> u64 {
        let (mut left, mut count) = (per_minute * TICK / MINUTE, 0);
        loop {
            left += (1.0 - self.rng.f64()).ln();
            if left <= 0.0 {
                return count;
            }
            count += 1;
        }
    }

    pub fn backlog(&self) -> u64 {
        self.waiting.iter().map(|(_, count)| count).sum::<u64>() + self.held_back()
    }

    pub fn in_flight(&self) -> u64 {
        let handled = self.knobs.capacity * self.knobs.handling.max(TICK) / MINUTE;
        self.backlog().min(handled.ceil() as u64 + self.held_back())
    }

    fn held_back(&self) -> u64 {
        self.knobs.hidden + u64::from(self.knobs.stuck.is_some())
    }

    pub fn age(&self) -> f64 {
        let heads = self.waiting.front().map(|(due, _)| *due).into_iter().chain(self.knobs.stuck);
        heads.map(|due| self.time - due).fold(0.0, f64::max)
    }

    /// The age that this share of the backlog does not exceed.
    pub fn percentile(&self, share: f64) -> f64 {
        let mut rank = (self.backlog() as f64 * share).ceil() as u64;
        let found = self.waiting.iter().rev().find(|(_, count)| {
            rank = rank.saturating_sub(*count);
            rank == 0
        });
        found.map_or(self.age(), |(due, _)| self.time - due)
    }

    pub fn retrying(&self) -> BTreeMap<usize, u64> {
        let mut attempts = BTreeMap::new();
        self.retries.iter().for_each(|(_, attempt)| *attempts.entry(*attempt).or_default() += 1);
        attempts
    }

    pub fn deaths_within(&self, seconds: f64) -> usize {
        self.deaths.len() - self.deaths.partition_point(|at| *at <= self.time - seconds)
    }
}
