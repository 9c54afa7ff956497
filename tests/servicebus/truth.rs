//! Random traffic, after every step of which each exported value is compared with the simulator's truth.

use fastrand::Rng;
use lab::servicebus::{Held, State};

use super::*;

const SUBSCRIPTION: &str = "events/subscriptions/audit";
const PATHS: [&str; 4] = ["orders", "crowded", SUBSCRIPTION, "partitioned"];
const REASONS: [Option<&str>; 4] =
    [Some("Rejected"), Some("System.TimeoutException"), Some("no stock"), None];
/// A clock that is not ours is known only from `Date` headers.
const CLOCK_SECONDS: f64 = 2.5;

#[tokio::test]
async fn every_value_is_exact_or_marked_and_on_the_right_side() {
    // Set `SEEDS` for a longer run.
    let seeds = std::env::var("SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        run(seed).await;
    }
}

async fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let bus = namespace(&PATHS[..2]).await;
    bus.create_queue("partitioned", Settings { partitions: 3, ..Settings::default() });
    bus.create_topic("events", Settings::default());
    bus.create_subscription("events", "audit", Settings::default());
    bus.behave(|bus| {
        (bus.short_batches, bus.keep_scheduled_state) = (seed.is_multiple_of(2), seed % 4 < 2)
    });
    // Most seeds survey on every refresh; the others rely on the cheap look for new dead letters.
    let surveys = seed % 3 != 1;
    let watch =
        Watch::start(&bus, if surveys { "survey_interval: 1ms" } else { "survey_interval: 1000h" })
            .await;
    watch.refresh().await;
    bus.send_many("crowded", 300, Message::new());

    let mut observers = PATHS.map(|path| Observer { path, surveys, ..Observer::default() });
    for step in 0..40 {
        for _ in 0..random.usize(..40) {
            act(&bus, &mut observers[random.usize(..PATHS.len())], &mut random);
        }
        // Time moves by even minutes and things happen at odd ones, so that nothing falls due or expires while it is being read.
        bus.advance(minutes(random.u64(..3) * 2));
        let before = bus.now();
        let scrape = watch.refresh().await;
        for observer in &mut observers {
            let context = format!("seed {seed}, step {step}, {}", observer.path);
            observer.compare(&bus, &scrape, before, &context);
        }
    }
    let harmless = |address: &String| address == "$cbs" || address.ends_with("/$management");
    assert!(bus.attached().len() > 8 && bus.attached().iter().all(harmless));
    assert!(bus.requests().iter().all(|request| request.operation != Operation::Other));
}

fn act(bus: &ServiceBus, observer: &mut Observer, random: &mut Rng) {
    let path = observer.path;
    let odd_minutes = minutes(1 + 2 * random.u64(..6));
    let due = bus
        .messages(path)
        .into_iter()
        .filter(|held| held.state != State::Scheduled)
        .collect::<Vec<_>>();
    let any = random.choice(&due).map(|held| held.sequence);
    let dead = random.choice(bus.dead_letters(path)).map(|held| held.sequence);
    let send = |message| {
        bus.send(path, message);
    };
    match (random.u8(..14), any, dead) {
        (0, ..) if path != SUBSCRIPTION => {
            observer.scheduled += 1;
            send(
                Message::new()
                    .scheduled(bus.now() + odd_minutes)
                    .property("RetryAttempt", random.u8(..4)),
            );
        }
        (1, ..) => send(Message::new().time_to_live(odd_minutes)),
        (2, Some(sequence), _) => bus.defer(path, sequence),
        (3, Some(sequence), _) => bus.abandon(path, sequence),
        (4 | 5, Some(sequence), _) => bus.complete(path, sequence),
        (6, Some(_), _) => bus.complete(path, due[0].sequence),
        (7 | 8, Some(sequence), _) => {
            bus.dead_letter(path, sequence, REASONS[random.usize(..4)], None)
        }
        (9, _, Some(sequence)) => {
            bus.replay(path, sequence);
        }
        (10, _, Some(sequence)) => bus.purge(path, sequence),
        _ => send(Message::new()),
    }
}

#[derive(Default)]
struct Observer {
    path: &'static str,
    surveys: bool,
    /// Every dead letter that was there at some refresh.
    dead_seen: std::collections::BTreeSet<i64>,
    /// Messages that took a number when they were scheduled, beside the one that they get when due.
    scheduled: u64,
}

impl Observer {
    fn compare(
        &mut self,
        bus: &ServiceBus,
        scrape: &Scrape,
        before: jiff::Timestamp,
        context: &str,
    ) {
        let (path, truth) = (self.path, bus.truth(self.path));
        let partitioned = path == "partitioned";
        let counts = ["backlog_messages", "scheduled_messages", "dead_letter_messages"]
            .map(|m| scrape.queue(m, path));
        let expected = [truth.counts.active, truth.counts.scheduled, truth.counts.dead_letter];
        assert_eq!(counts, expected.map(|count| Some(count as f64)), "{context}");

        // The ages that something of this time can have had during the refresh.
        let ages = |since: Option<jiff::Timestamp>| {
            let at = |now: jiff::Timestamp| {
                since.map_or(0.0, |since| now.duration_since(since).as_secs_f64())
            };
            at(before) - CLOCK_SECONDS..=at(bus.now()) + CLOCK_SECONDS
        };
        let oldest = truth.waiting_since.first().copied();
        match (scrape.queue(AGE, path), scrape.is_inexact(AGE, path)) {
            (Some(age), false) => {
                assert!(ages(oldest).contains(&age), "{context}: {age}");
                let since = oldest.map(|since| since.as_millisecond() as f64 / 1000.0);
                assert_eq!(
                    scrape.queue("oldest_message_timestamp_seconds", path),
                    since,
                    "{context}"
                );
            }
            (age, _) => {
                assert!(partitioned && age <= Some(*ages(oldest).end()), "{context}: {age:?}")
            }
        }
        if self.surveys && !partitioned {
            for (percent, label) in [(50, "50"), (95, "95")] {
                let age =
                    scrape.value("message_age_seconds", &[("queue", path), ("percentile", label)]);
                let count = truth.waiting_since.len();
                let exact =
                    truth.waiting_since.get(count - (count * percent).div_ceil(100)).copied();
                let allowed = match scrape.is_inexact("message_age_seconds", path) {
                    true => 0.0..=*ages(oldest).end(),
                    false => ages(exact),
                };
                assert!(
                    age.is_some_and(|age| allowed.contains(&age)),
                    "{context}: p{label} {age:?} {allowed:?}"
                );
            }
            compare_tally(
                scrape,
                "retrying_messages",
                "attempt",
                path,
                retries(bus, path),
                context,
            );
        }

        let dead = bus.dead_letters(path);
        let label = |held: &Held| held.reason().unwrap_or("none").replace("no stock", "other");
        compare_tally(
            scrape,
            "dead_letter_reason_messages",
            "reason",
            path,
            count_by(dead.iter().map(label)),
            context,
        );
        let age = scrape.queue("dead_letter_oldest_age_seconds", path).unwrap();
        let allowed = ages(dead.iter().map(|held| held.enqueued).min());
        assert!(
            allowed.contains(&age) || partitioned && age < *allowed.end(),
            "{context}: {age} {allowed:?}"
        );

        self.dead_seen.extend(dead.iter().map(|held| held.sequence));
        let new = scrape.queue("dead_lettered_total", path).unwrap() as usize;
        assert!(
            new == self.dead_seen.len() || partitioned && new <= truth.dead_lettered as usize,
            "{context}: {new}"
        );
        if !partitioned {
            self.compare_flow(bus, scrape, context);
        }
    }

    /// Arrivals never pass the numbers given out, nor departures the arrivals.
    fn compare_flow(&self, bus: &ServiceBus, scrape: &Scrape, context: &str) {
        let path = self.path;
        let Some(enqueued) = scrape.queue("enqueued_total", path) else {
            // Messages within the clock's uncertainty may count as later than the reading.
            let settled = |held: &Held| {
                bus.now().duration_since(held.enqueued) > jiff::SignedDuration::from_mins(1)
            };
            return assert!(
                bus.counts(path).active == 0 || !bus.messages(path).iter().any(settled),
                "{context}"
            );
        };
        assert!(scrape.is_inexact("enqueued_total", path), "{context}");
        let given = bus.truth(path).enqueued + self.scheduled;
        let dequeued = scrape.queue("dequeued_total", path).unwrap();
        assert!(
            enqueued <= given as f64 && dequeued <= enqueued,
            "{context}: {enqueued} {dequeued} {given}"
        );
    }
}

fn retries(bus: &ServiceBus, path: &str) -> BTreeMap<String, u64> {
    let attempt = |held: &Held| match held.message.properties.first() {
        Some((_, serde_amqp::Value::Ubyte(attempt))) => u32::from(*attempt) + held.delivery_count,
        _ => held.delivery_count,
    };
    let mut live = bus.messages(path);
    live.retain(|held| {
        held.state != State::Deferred && !held.is_expired(bus.now()) && attempt(held) > 0
    });
    count_by(
        live.iter()
            .map(|held| if attempt(held) < 10 { attempt(held).to_string() } else { "10+".into() }),
    )
}

fn count_by(labels: impl Iterator<Item = String>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    labels.for_each(|label| *counts.entry(label).or_default() += 1);
    counts
}

/// Equal to the truth or, where marked, nowhere above it.
fn compare_tally(
    scrape: &Scrape,
    metric: &str,
    label: &str,
    path: &str,
    truth: BTreeMap<String, u64>,
    context: &str,
) {
    let shown = scrape.by(metric, path, label);
    if scrape.is_inexact(metric, path) {
        assert!(
            shown.iter().all(|(label, count)| Some(count) <= truth.get(label)),
            "{context}: {shown:?} {truth:?}"
        );
    } else {
        assert_eq!(shown, truth, "{context}: {metric}");
    }
}
