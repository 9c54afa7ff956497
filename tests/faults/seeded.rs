//! Rounds of traffic, a fault on each source, and recovery.
//!
//! `FAULTS=1000 SEED=7` makes a longer run; `--nocapture` shows its tables.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use lab::proxy;
use lab::rig::{Fault, Rig, Side, Truth};
use lab::scrape::Scrape;

use crate::leaks;
use crate::verdict::{Shown, fallen};

/// Each has its own exporter and sources. They mostly wait for timeouts, so they overlap well.
const RIGS: u64 = 5;
const TIMEOUT: Duration = Duration::from_secs(2);
/// The longest that a scrape waits for a refresh.
const SCRAPE_WAIT: Duration = Duration::from_secs(5);
/// Prometheus's default timeout.
const SCRAPE_DEADLINE: Duration = Duration::from_secs(10);
const RECOVERY_REFRESHES: u32 = 2;
/// A refresh may make this many times the requests of a cold start, since a throttled request is
/// tried five times, with growing pauses.
const STORM: f64 = 5.0;
/// Far above what the exporter needs here, and far below an oversized reply.
const MEMORY_MIB: f64 = 200.0;

#[derive(Default)]
struct Tally {
    faults: BTreeMap<String, BTreeMap<&'static str, u32>>,
    recoveries: BTreeMap<u32, u32>,
    scrapes: u32,
    slowest_scrape: Duration,
    worst_storm: f64,
    peak_mib: f64,
    violations: Vec<String>,
}

struct Run<'a> {
    rig: Rig,
    random: Rng,
    tally: &'a std::cell::RefCell<Tally>,
    /// The seed, the round and its faults, for messages.
    place: String,
    last: Scrape,
    /// By side: the truth at the last full recovery.
    recovered: Vec<Truth>,
    cold_start: Vec<f64>,
}

/// The larger of what the exporter admits to and what the proxy saw.
fn requests(rig: &mut Rig, scrape: &Scrape) -> Vec<[f64; 2]> {
    let each = rig.sides.iter_mut().map(|side| {
        let counted = scrape.all("source_requests_total", &[("source", side.name())]);
        [counted.iter().map(|sample| sample.value).sum(), side.proxy().traffic().requests as f64]
    });
    each.collect()
}

impl Run<'_> {
    fn violation(&self, what: String) {
        eprintln!("{}: {what}", self.place);
        self.tally.borrow_mut().violations.push(format!("{}: {what}", self.place));
    }

    async fn truths(&mut self) -> Vec<Truth> {
        let mut truths = Vec::new();
        for side in &mut self.rig.sides {
            truths.push(side.truth().await);
        }
        truths
    }

    /// One refresh, with the checks that hold at any time. `earlier` were true since the last recovery.
    async fn observe(&mut self, truths: &[Truth], earlier: &[Truth]) -> Vec<Vec<String>> {
        let before = requests(&mut self.rig, &self.last);
        let (scrape, took) = self.rig.refresh().await;
        let after = requests(&mut self.rig, &scrape);
        let mut problems = fallen(&self.last, &scrape);
        let mut missing = Vec::new();
        let mut worst_storm = 0.0_f64;
        for (n, side) in self.rig.sides.iter().enumerate() {
            let shown = Shown::new(&scrape, side.name());
            // A scrape that stopped waiting rightly answers with the readings that it has.
            let allowed = [&truths[n], &earlier[n], &self.recovered[n]];
            problems.extend(shown.wrong(&allowed[..if took < SCRAPE_WAIT { 1 } else { 3 }]));
            missing.push(shown.missing(&truths[n]));
            let made = (after[n][0] - before[n][0]).max(after[n][1] - before[n][1]);
            worst_storm = worst_storm.max(made / self.cold_start[n]);
            if made > STORM * self.cold_start[n] {
                problems.push(format!("{made} requests to {} in one refresh", side.name()));
            }
        }
        let panics = scrape.all("source_errors_total", &[("error", "internal")]);
        problems.extend(panics.iter().filter(|s| s.value > 0.0).map(|s| format!("{s:?}")));
        problems.extend((took > SCRAPE_DEADLINE).then(|| format!("a scrape took {took:?}")));
        problems.extend(leaks::found(&scrape.text).iter().map(|line| format!("leak: {line}")));
        problems.into_iter().take(3).for_each(|problem| self.violation(problem));
        self.last = scrape;

        let mut tally = self.tally.borrow_mut();
        tally.scrapes += 1;
        tally.slowest_scrape = tally.slowest_scrape.max(took);
        tally.worst_storm = tally.worst_storm.max(worst_storm);
        missing
    }

    async fn set(&mut self, faults: &[Option<Fault>], on: bool) {
        for (side, fault) in self.rig.sides.iter_mut().zip(faults) {
            let Some(fault) = fault else { continue };
            fault.set(&mut **side, on, &mut self.random).await;
        }
    }

    fn broken_replies(&mut self) -> Vec<u64> {
        self.rig.sides.iter_mut().map(|side| side.proxy().traffic().broken).collect()
    }

    /// Returns how many faults struck.
    async fn round(&mut self, faults: &[Option<Fault>]) -> u64 {
        for side in &mut self.rig.sides {
            side.trade(&mut self.random).await;
        }
        let (traded, unbroken) = (self.truths().await, self.broken_replies());
        self.set(faults, true).await;
        let during = self.truths().await;
        for scrape in 0..self.random.usize(1..=2) {
            // The page has the errors in words. A scrape follows it, since it may refresh too.
            if scrape > 0 {
                let page = self.rig.page().await;
                leaks::found(&page).iter().for_each(|line| self.violation(format!("leak: {line}")));
            }
            let missing = self.observe(&during, &traded).await;
            for (missing, _) in
                missing.iter().zip(faults).filter(|(m, f)| f.is_none() && !m.is_empty())
            {
                self.violation(format!("a source without a fault suffered: {missing:?}"));
            }
        }
        let broken = self.broken_replies();
        self.set(faults, false).await;
        self.recover(&during).await;

        let mut struck = 0;
        for (n, fault) in faults.iter().enumerate() {
            let name = match *fault {
                Some(Fault::Wire(proxy::Fault::Refuse)) => "Refuse".to_owned(),
                Some(Fault::Wire(_) | Fault::Flaky(_)) if broken[n] == unbroken[n] => continue,
                Some(Fault::Wire(wire) | Fault::Flaky(wire)) => format!("{wire:?}"),
                Some(own) => format!("{own:?}"),
                None => continue,
            };
            let mut tally = self.tally.borrow_mut();
            *tally.faults.entry(name).or_default().entry(self.rig.sides[n].name()).or_default() +=
                1;
            struck += 1;
        }
        struck
    }

    async fn recover(&mut self, during: &[Truth]) {
        let healed = self.truths().await;
        let started = std::time::Instant::now();
        for refreshes in 1.. {
            let missing = self.observe(&healed, during).await.concat();
            if missing.is_empty() {
                *self.tally.borrow_mut().recoveries.entry(refreshes).or_default() += 1;
                break;
            }
            if refreshes == RECOVERY_REFRESHES {
                self.violation(format!("not recovered: {missing:?}"));
            }
            assert!(started.elapsed() < lab::wait::PATIENCE, "{}: {missing:?}", self.place);
        }
        self.recovered = healed;
    }
}

/// Every fault once before any comes again, with a rest for each source in between.
fn deal(rig: &Rig, decks: &mut [Vec<Option<Fault>>], random: &mut Rng) -> Vec<Option<Fault>> {
    let draw = |(deck, side): (&mut Vec<_>, &dyn Side)| {
        if deck.is_empty() {
            deck.extend(Fault::all_for(side).into_iter().map(Some).chain([None; 3]));
            random.shuffle(deck);
        }
        deck.pop().flatten()
    };
    decks.iter_mut().zip(rig.sides.iter().map(|side| &**side)).map(draw).collect()
}

async fn run(seed: u64, wanted: u64, tally: &std::cell::RefCell<Tally>) {
    let mut rig = Rig::start(leaks::tracing("text"), TIMEOUT, seed).await;
    let last = rig.refresh().await.0;
    let cold_start = requests(&mut rig, &last).iter().map(|both| both[0].max(both[1])).collect();
    let (random, place) = (Rng::with_seed(seed), format!("seed {seed}, start"));
    let mut run = Run { rig, random, tally, place, last, recovered: Vec::new(), cold_start };
    run.recovered = run.truths().await;

    let (mut decks, mut dealer) = (vec![Vec::new(); run.rig.sides.len()], Rng::with_seed(seed));
    let (mut struck, mut round) = (0, 0);
    while struck < wanted {
        let faults = deal(&run.rig, &mut decks, &mut dealer);
        round += 1;
        run.place = format!("seed {seed}, round {round}, {faults:?}");
        struck += run.round(&faults).await;
    }

    let server = &mut run.rig.exporter.server;
    let (log, peak_mib) = (server.log(), server.usage().peak_mib);
    assert!(server.exit_status().is_none() && !log.contains("panicked"), "{log}");
    assert!(log.contains("DEBUG"), "the log is at its most detailed");
    assert_eq!(leaks::found(&log), [""; 0]);
    assert!(peak_mib < MEMORY_MIB, "the exporter grew to {peak_mib} MiB");
    let mut tally = tally.borrow_mut();
    tally.peak_mib = tally.peak_mib.max(peak_mib);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn the_exporter_tells_the_truth_under_faults_and_recovers() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |v| v.parse::<u64>().unwrap());
    let (faults, seed) = (setting("FAULTS", 100), setting("SEED", 1));
    let tally = std::cell::RefCell::default();
    let runs = (0..RIGS).map(|n| run(seed * RIGS + n, faults.div_ceil(RIGS), &tally));
    futures_util::future::join_all(runs).await;

    let tally: Tally = tally.into_inner();
    println!("| Fault | Service Bus | SQS | PostgreSQL |\n|---|--:|--:|--:|");
    for (fault, by_source) in &tally.faults {
        let count = |source| by_source.get(source).map_or(String::new(), u32::to_string);
        println!("| {fault} | {} |", ["servicebus", "sqs", "outbox"].map(count).join(" | "));
    }
    let total: u32 = tally.faults.values().flat_map(BTreeMap::values).sum();
    let Tally { scrapes, slowest_scrape, recoveries, worst_storm, peak_mib, .. } = &tally;
    println!(
        "\n{total} faults; {scrapes} scrapes, the slowest {slowest_scrape:.1?}; peak {peak_mib:.0} MiB"
    );
    println!("rounds by refreshes to recover: {recoveries:?}");
    println!("most requests in a refresh: {worst_storm:.1} times a cold start's");
    assert!(tally.violations.is_empty(), "{} violations, printed above", tally.violations.len());
}
