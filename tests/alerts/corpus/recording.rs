//! Plays a scenario to scraped exporters, and records the series that Prometheus would hold.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use queuewatch::analysis::verdict::{Filter, Overview};
use queuewatch::model::{ErrorKind, Shard, Spending, State, System, Unit};

use super::reader::{QUEUE, Reader};
use super::scenario::{Due, Scenario};
use super::world::{Fault, MINUTE, TICK, World};
use crate::exporter::Exporter;

pub const OWNER: &str = "fulfilment";
const BUCKETS: [f64; 6] = [2.5, 10.0, 30.0, 45.0, 60.0, f64::INFINITY];

/// How the exporter is deployed and scraped. Times are seconds.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub scrape_interval: f64,
    pub evaluation_interval: f64,
    pub replicas: usize,
    /// Each replica is replaced once, and now and then its scrapes fail for up to two minutes.
    pub rough: bool,
    /// A new process gets a new `instance`, as a pod does.
    pub pods: bool,
}

#[derive(Default)]
pub struct Recording {
    /// The value at each scrape.
    series: BTreeMap<String, Vec<Option<f64>>>,
    /// When the page became owed.
    pub due: Option<f64>,
    /// The scrapes in which no replica answered.
    pub blind: Vec<f64>,
    /// What the status page would have said at each scrape.
    pub states: Vec<(f64, State)>,
}

struct Replica {
    /// Seconds by which its scrapes precede the evaluation that first sees them.
    lead: f64,
    /// When it is not running.
    outages: Vec<(f64, f64)>,
    failing_until: f64,
    generation: u32,
    process: Option<(Exporter, Reader)>,
}

/// `cluster` is the label that sets this scenario's series apart.
pub fn record(scenario: &Scenario, setup: Setup, cluster: usize, seed: u64) -> Recording {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(rng.u64(..));
    let update = rng.f64() * scenario.minutes * MINUTE;
    let mut replicas: Vec<_> = (0..setup.replicas)
        .map(|n| Replica::new(scenario, setup, update + n as f64 * 45.0, &mut rng))
        .collect();
    let mut recording = Recording::default();
    let mut answered = Vec::new();
    while world.time <= scenario.minutes * MINUTE {
        let now = world.time;
        let changes = scenario.changes.iter().filter(|(at, _)| now - TICK < *at && *at <= now);
        changes.for_each(|(_, change)| change(&mut world));
        recording.due = recording.due.or(is_due(scenario, &world).then_some(now));

        for (number, replica) in replicas.iter_mut().enumerate() {
            if (now + replica.lead) % setup.scrape_interval != 0.0 {
                continue;
            }
            let scrape = ((now + replica.lead) / setup.scrape_interval) as usize;
            let text = replica.scrape(scenario, setup, &world, &mut rng);
            if let Some((exporter, _)) = &replica.process {
                let state = Overview::new(&exporter.snapshot(now), &Filter::default()).state();
                recording.states.push((now, state));
            }
            let generation = if setup.pods { replica.generation } else { 0 };
            let target = format!(
                r#"cluster="{cluster}",namespace="monitoring",job="watch",instance="{number}-{generation}""#
            );
            answered.extend(text.contains("up 1\n#").then_some(scrape));
            recording.add(&target, scrape, &text);
        }
        if now % setup.scrape_interval == 0.0 {
            let scrape = (now / setup.scrape_interval) as usize;
            let target = format!(r#"cluster="{cluster}",namespace="shop",job="consumer""#);
            recording.add_consumer(&target, scrape, &world);
            recording.blind.extend((!answered.contains(&scrape)).then_some(now));
        }
        world.step();
    }
    recording
}

fn is_due(scenario: &Scenario, world: &World) -> bool {
    let objective = if scenario.system == System::Outbox { 5.0 } else { 15.0 };
    world.time >= scenario.fault * MINUTE
        && scenario.page.is_some_and(|page| match page.due {
            Due::AtOnce => true,
            Due::WhenLate => world.age() > objective * MINUTE,
            Due::AtDeadLetter(count) => world.deaths_within(10.0 * MINUTE) >= count,
        })
}

impl Replica {
    fn new(scenario: &Scenario, setup: Setup, update: f64, rng: &mut Rng) -> Self {
        let restart = scenario.restart.map(|(from, to)| (from * MINUTE, to * MINUTE));
        let update = (update, update + setup.scrape_interval.max(30.0));
        Self {
            lead: TICK * f64::from(rng.u32(..(setup.scrape_interval / TICK) as u32)),
            outages: restart.or(setup.rough.then_some(update)).into_iter().collect(),
            failing_until: 0.0,
            generation: 0,
            process: None,
        }
    }

    /// The target's series, with `up` first.
    fn scrape(
        &mut self,
        scenario: &Scenario,
        setup: Setup,
        world: &World,
        rng: &mut Rng,
    ) -> String {
        let (now, fault) = (world.time, world.knobs.fault);
        let restarting = self.outages.iter().any(|(from, to)| (*from..*to).contains(&now));
        if restarting || matches!(fault, Some(Fault::ExporterDown | Fault::ExporterGone)) {
            self.generation += u32::from(self.process.take().is_some());
            let listed = fault != Some(Fault::ExporterGone) && !(restarting && setup.pods);
            return if listed { "up 0\n".into() } else { String::new() };
        }
        let (exporter, reader) = self.process.get_or_insert_with(|| {
            let entries = format!("[{{match: '*', owner: {OWNER}, {}}}]", scenario.entry);
            (
                Exporter::start(scenario.system, &entries, now),
                Reader::new(scenario.system, rng.fork()),
            )
        });
        // Failures stay apart, and apart from a restart: 5 minutes without a scrape rightly page.
        let apart = now > self.failing_until + 5.0 * MINUTE
            && self
                .outages
                .iter()
                .all(|(from, to)| now < from - 5.0 * MINUTE || now > to + 5.0 * MINUTE);
        if setup.rough && apart && rng.f64() < setup.scrape_interval / (10.0 * MINUTE) {
            self.failing_until = now + rng.f64() * 2.0 * MINUTE;
        }
        if now < self.failing_until {
            return "up 0\n".into();
        }

        if exporter.wants_refresh(now) {
            exporter.refresh(now, reader.read(world));
        }
        *exporter.usage.errors.entry(ErrorKind::Throttled).or_default() +=
            u64::from(fault == Some(Fault::Throttled));
        let exhausted = fault == Some(Fault::BudgetExhausted);
        let spending =
            Spending { exhausted, budget_per_second: Some(100.0), ..Spending::default() };
        exporter.usage.spending.insert(Unit::Credits, spending);
        exporter.reload_error = (fault == Some(Fault::BadReload)).then(String::new);
        exporter.shard =
            Shard { index: 0, count: 1 + u32::from(fault == Some(Fault::ShardMissing)) };
        format!("up 1\n{}", exporter.scrape(now))
    }
}

impl Recording {
    fn add(&mut self, target: &str, scrape: usize, text: &str) {
        for line in text.lines().filter(|line| !line.starts_with(['#', 'p'])) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
            self.set(format!("{name}{{{target},{labels}"), scrape, value.parse().unwrap());
        }
    }

    fn set(&mut self, series: String, scrape: usize, value: f64) {
        let values = self.series.entry(series).or_default();
        values.resize(scrape, None);
        values.push(Some(value));
    }

    fn add_consumer(&mut self, target: &str, scrape: usize, world: &World) {
        if world.knobs.consumer.is_none() {
            return;
        }
        let labels = format!(r#"{target},messaging_destination_name="{QUEUE}""#);
        let cause = r#"error_type="Timeout",dependency="payments",contract_version="v2""#;
        let totals = world.totals;
        self.set(
            format!("messaging_consumer_retries_total{{{labels},{cause}}}"),
            scrape,
            totals.retries as f64,
        );
        self.set(
            format!("messaging_consumer_lost_locks_total{{{labels}}}"),
            scrape,
            totals.lost_locks as f64,
        );

        let count = format!("messaging_process_duration_seconds_count{{{labels}}}");
        let completed = totals.completed as f64 - self.last(&count);
        self.set(count, scrape, totals.completed as f64);
        for bound in BUCKETS {
            let le = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
            let bucket =
                format!(r#"messaging_process_duration_seconds_bucket{{{labels},le="{le}"}}"#);
            let added = if world.knobs.handling <= bound { completed } else { 0.0 };
            self.set(bucket.clone(), scrape, self.last(&bucket) + added);
        }
    }

    fn last(&self, series: &str) -> f64 {
        self.series.get(series).and_then(|values| *values.last()?).unwrap_or(0.0)
    }

    /// Each series with its values in promtool's notation. One that ends is marked stale.
    pub fn input_series(&self) -> impl Iterator<Item = (&str, String)> {
        self.series.iter().map(|(series, values)| {
            let mut text = String::new();
            for run in values.chunk_by(PartialEq::eq) {
                match (run[0], run.len()) {
                    (Some(value), 1) => write!(text, "{value} "),
                    (Some(value), length) => write!(text, "{value}+0x{} ", length - 1),
                    (None, length) if text.is_empty() => write!(text, "{}", "_ ".repeat(length)),
                    (None, length) => write!(text, "stale {}", "_ ".repeat(length - 1)),
                }
                .unwrap();
            }
            (series.as_str(), text + "stale")
        })
    }
}
