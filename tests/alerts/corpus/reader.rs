//! What each kind of source would read from the world, with its system's delays and blind spots.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use queuewatch::model::{
    Age, Counts, DeadLetters, Detail, DetailKind, ErrorKind, Figure, Flow, Kind, Name,
    NewDeadLetters, Percentiles, Quality, Reading, Settings, SourceError, System, Tally,
};

use super::world::{DAY, Fault, MINUTE, Totals, World};

pub const QUEUE: &str = "orders";
/// A queue that is always healthy, so that the source answers while `QUEUE` does not.
const BYSTANDER: &str = "bystander";
const SIZE_LIMIT: u64 = 1 << 30;
const IN_FLIGHT_LIMIT: u64 = 120_000;
/// How often Service Bus's retries and percentiles are read.
const SURVEY_INTERVAL: f64 = 5.0 * MINUTE;
const CLOUDWATCH_LAG: f64 = MINUTE;

/// What a source remembers from one refresh to the next.
pub struct Reader {
    system: System,
    rng: Rng,
    previous: Option<Totals>,
    first_read: Option<f64>,
    surveyed: f64,
    seen_empty: f64,
    /// This reading's counts are off. The exporter believes a count that holds for two.
    wobbly: bool,
    readings: Vec<(Name, Reading)>,
}

impl Reader {
    pub fn new(system: System, rng: Rng) -> Self {
        Self {
            system,
            rng,
            previous: None,
            first_read: None,
            surveyed: f64::NEG_INFINITY,
            seen_empty: f64::NEG_INFINITY,
            wobbly: false,
            readings: Vec::new(),
        }
    }

    pub fn read(&mut self, world: &World) -> Result<Vec<(Name, Reading)>, SourceError> {
        if world.knobs.fault == Some(Fault::SourceDown) {
            return Err(SourceError::new(ErrorKind::Connection, "refused"));
        }
        if world.knobs.fault == Some(Fault::QueueDenied) {
            self.put(BYSTANDER, Counts { backlog: Some(0), ..Counts::default() });
            self.put(QUEUE, Reading::Listed { kind: Kind::Queue, topic: None });
            self.put(QUEUE, Reading::Unreadable(denied()));
        } else if let Some(slot) = world.knobs.slot {
            self.put(
                QUEUE,
                Counts { kind: Kind::ReplicationSlot, slot: Some(slot), ..Counts::default() },
            );
        } else {
            match self.system {
                System::ServiceBus => self.service_bus(world),
                System::Sqs => self.sqs(world),
                System::Outbox => self.outbox(world),
            }
            self.previous = Some(world.totals);
        }
        Ok(std::mem::take(&mut self.readings))
    }

    fn put(&mut self, queue: &str, reading: impl Into<Reading>) {
        self.readings.push((queue.into(), reading.into()));
    }

    fn service_bus(&mut self, world: &World) {
        let (knobs, held) = (&world.knobs, world.dead.len() as u64);
        let own = if knobs.masstransit { 0 } else { held };
        let retrying: u64 = world.retrying().values().sum();
        let counts = Counts {
            status: knobs.status,
            backlog: Some(world.backlog()),
            scheduled: Some(knobs.scheduled + retrying),
            dead_letters: Some(own),
            size_bytes: Some((world.backlog() + own) * knobs.message_bytes),
            settings: Settings { size_limit_bytes: Some(SIZE_LIMIT), ..settings(world) },
            ..Counts::default()
        };
        self.put(QUEUE, counts);
        let mut holder = QUEUE;
        if let Some(first) = world.deaths.first().filter(|_| knobs.masstransit) {
            holder = "orders_error";
            self.put(
                holder,
                Counts { created: Some(*first), backlog: Some(held), ..Counts::default() },
            );
        }
        if self.age(world, world.time, world.age()) {
            self.exact_details(world);
            self.put(holder, dead_letters(world));
            let count = self.since_previous(world, |totals| totals.dead_lettered);
            let reasons = vec![(knobs.reason.into(), count)];
            self.put(
                holder,
                Reading::NewDeadLetters(NewDeadLetters {
                    count,
                    reasons,
                    held: Some(held),
                    ..NewDeadLetters::default()
                }),
            );
        }
    }

    fn sqs(&mut self, world: &World) {
        self.wobbly = self.previous.is_some() && !self.wobbly && self.rng.u8(..8) == 0;
        let backlog = self.wobble(world.backlog());
        let counts = Counts {
            backlog: Some(backlog),
            in_flight: Some(backlog - backlog.min(world.backlog() - world.in_flight())),
            scheduled: Some(world.knobs.scheduled),
            settings: Settings {
                retention: Some(Duration::from_secs_f64(
                    world.knobs.retention.unwrap_or(4.0 * DAY),
                )),
                in_flight_limit: Some(IN_FLIGHT_LIMIT),
                dead_letter_queue: Some("orders-dlq".into()),
                ..settings(world)
            },
            ..Counts::default()
        };
        self.put(QUEUE, counts);
        let held = self.wobble(world.dead.len() as u64);
        self.put("orders-dlq", Counts { backlog: Some(held), ..Counts::default() });

        if backlog == 0 {
            self.seen_empty = world.time;
        }
        let published = world.datapoints.iter().rfind(|(at, _)| *at <= world.time - CLOUDWATCH_LAG);
        let point = match published {
            _ if world.time - self.seen_empty < 3.0 * MINUTE => {
                (world.time, world.time - self.seen_empty)
            }
            Some(point) => *point,
            None => (world.time - CLOUDWATCH_LAG, (world.age() - CLOUDWATCH_LAG).max(0.0)),
        };
        if !self.age(world, point.0, point.1) {
            return;
        }
        self.put("orders-dlq", dead_letters(world));
        // Flow costs money, so it is read only while something points to a problem.
        if world.knobs.hidden > 0 || world.deaths_within(40.0 * MINUTE) > 0 {
            let flow = Flow {
                enqueued: Some(self.since_previous(world, |totals| totals.enqueued)),
                dequeued: Some(self.since_previous(world, |totals| totals.completed)),
                redelivered: Some(self.since_previous(world, |totals| totals.redelivered)),
                duplicates_dropped: None,
            };
            self.put(QUEUE, Detail::Flow(flow));
        }
    }

    fn outbox(&mut self, world: &World) {
        self.put(
            QUEUE,
            Counts { kind: Kind::Outbox, backlog: Some(world.backlog()), ..Counts::default() },
        );
        self.put(QUEUE, Detail::FailedRows(world.dead.len() as u64));
        let watched = world.time - *self.first_read.get_or_insert(world.time);
        let age = if world.knobs.timeless { world.age().min(watched) } else { world.age() };
        self.age(world, world.time, age);
        self.exact_details(world);
    }

    /// Reports the age as of `at`, and says whether details can be read.
    fn age(&mut self, world: &World, at: f64, seconds: f64) -> bool {
        let since = Some(at - seconds).filter(|_| world.backlog() > 0);
        let expires = since.zip(world.knobs.retention).map(|(since, life)| since + life);
        let reading = match world.knobs.fault {
            Some(Fault::AgeDenied) => Reading::DetailFailed(DetailKind::Age, denied()),
            Some(Fault::AgeOff) => Reading::DetailAbsent(DetailKind::Age),
            _ => {
                let inexact = Vec::from_iter(world.knobs.timeless.then_some(Figure::OldestAge));
                let quality = Quality { inexact, interval: None };
                Reading::Detail(Detail::Age(Age { seconds, since, expires }), quality)
            }
        };
        let read = matches!(reading, Reading::Detail(..));
        self.put(QUEUE, reading);
        read
    }

    fn exact_details(&mut self, world: &World) {
        if self.system == System::Outbox || world.time - self.surveyed >= SURVEY_INTERVAL {
            self.surveyed = world.time;
            let ages = Percentiles { p50: world.percentile(0.5), p95: world.percentile(0.95) };
            self.put(QUEUE, Detail::Percentiles(ages));
            let retrying = world.retrying().into_iter();
            let retrying = retrying.map(|(attempt, count)| (attempt.to_string().into(), count));
            self.put(QUEUE, Detail::Retries(retrying.collect()));
        }
        let flow = Flow {
            enqueued: Some(self.since_previous(world, |totals| totals.enqueued)),
            dequeued: Some(
                self.since_previous(world, |totals| totals.completed + totals.dead_lettered),
            ),
            ..Flow::default()
        };
        self.put(QUEUE, Detail::Flow(flow));
    }

    fn since_previous(&self, world: &World, total: fn(&Totals) -> u64) -> u64 {
        total(&world.totals) - total(self.previous.as_ref().unwrap_or(&world.totals))
    }

    /// SQS's counts are approximate: now and then one is off by one, or by a part in 200.
    fn wobble(&mut self, count: u64) -> u64 {
        let error = if self.wobbly && count > 1 { 1 + count / 200 } else { 0 };
        if self.rng.bool() { count - error } else { count + error.min(1) }
    }
}

fn settings(world: &World) -> Settings {
    Settings {
        delivery_limit: Some(10),
        lock_duration: Some(Duration::from_secs_f64(world.knobs.lock)),
        retention: world.knobs.retention.map(Duration::from_secs_f64),
        ..Settings::default()
    }
}

fn dead_letters(world: &World) -> Detail {
    let mut reasons = BTreeMap::<&str, u64>::new();
    world.dead.iter().for_each(|(_, reason)| *reasons.entry(reason).or_default() += 1);
    let reasons: Tally = reasons.into_iter().map(|(reason, n)| (reason.into(), n)).collect();
    let oldest = world.dead.front().map(|(at, _)| *at);
    Detail::DeadLetters(DeadLetters {
        reasons,
        oldest_age: oldest.map(|at| world.time - at),
        expires: oldest.zip(world.knobs.dead_letter_retention).map(|(at, life)| at + life),
    })
}

fn denied() -> SourceError {
    SourceError::new(ErrorKind::Denied, "denied")
}
