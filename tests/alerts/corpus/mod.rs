//! The incident corpus: timeline → readings → the exporter's analysis and encoding → the rules.
//!
//! `CORPUS_SEED` draws other sizes, times and failures, and `CORPUS_ONLY` picks scenarios by a
//! part of their name.

mod harmless;
mod incidents;
mod promtool;
mod reader;
mod recording;
mod scenario;
mod status_page;
mod table;
mod verdict;
mod world;

use recording::Setup;
use scenario::{Dice, Scenario};
use verdict::Outcome;
use world::MINUTE;

const CALM: Setup = Setup {
    scrape_interval: 30.0,
    evaluation_interval: 30.0,
    replicas: 1,
    rough: false,
    pods: true,
};
const TWO_PODS: Setup = Setup { scrape_interval: 15.0, replicas: 2, rough: true, ..CALM };
const ONE_HOST: Setup = Setup {
    scrape_interval: 60.0,
    evaluation_interval: 60.0,
    replicas: 1,
    rough: true,
    pods: false,
};

/// Plays every scenario, and fails unless each comes out as it should.
async fn play(promtool: &str, setup: Setup, seed: u64) -> Vec<Outcome> {
    let mut dice = Dice(fastrand::Rng::with_seed(seed));
    let only = std::env::var("CORPUS_ONLY").unwrap_or_default();
    let scenarios = incidents::all(&mut dice).into_iter().chain(harmless::all(&mut dice));
    let scenarios = scenarios.map(|scenario| (scenario, dice.0.u64(..)));
    let (long, short): (Vec<_>, Vec<_>) = scenarios
        .filter(|(scenario, _)| scenario.name.contains(&only))
        .partition(|(scenario, _)| scenario.minutes > 60.0);

    let mut outcomes = play_together(promtool, setup, short).await;
    let seldom = Setup { evaluation_interval: MINUTE, ..setup };
    outcomes.extend(play_together(promtool, seldom, long).await);
    let faults = outcomes.iter().flat_map(|outcome| {
        let Scenario { name, system, .. } = outcome.scenario;
        outcome.faults().into_iter().map(move |fault| format!("{name} ({system}): {fault}"))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{promtool}, seed {seed}, {setup:?}:\n{}", faults.join("\n"));
    outcomes
}

/// Scenarios of one length share a run of promtool, each as a cluster of its own.
async fn play_together(
    promtool: &str,
    setup: Setup,
    scenarios: Vec<(Scenario, u64)>,
) -> Vec<Outcome> {
    let Some(seconds) = scenarios.first().map(|(scenario, _)| scenario.minutes * MINUTE) else {
        return Vec::new();
    };
    let recordings = scenarios.iter().enumerate();
    let recordings: Vec<_> = recordings
        .map(|(n, (scenario, seed))| recording::record(scenario, setup, n, *seed))
        .collect();
    let asked = scenarios.iter().filter_map(|(scenario, _)| scenario.says);
    let asked: Vec<_> =
        asked.map(|(alert, minute, _)| (format!("Queuewatch{alert}"), minute * MINUTE)).collect();
    let mut rules = crate::rules::files(".rules.yml");
    rules.push(lab::repository().join("tests/alerts/corpus/common.rules.yml"));
    let mut all = promtool::evaluate(promtool, &rules, setup, seconds, &recordings, &asked).await;

    let played = scenarios.into_iter().zip(recordings).enumerate();
    let outcomes = played.map(|(n, ((scenario, _), recording))| {
        let printed =
            all.printed.iter().filter(|alert| alert.contains(&format!("cluster=\"{n}\"")));
        let firings = all.firings.extract_if(.., |firing| firing.label("cluster") == n.to_string());
        Outcome {
            scenario,
            setup,
            recording,
            firings: firings.collect(),
            printed: printed.cloned().collect(),
        }
    });
    let outcomes = outcomes.collect();
    assert!(all.firings.is_empty(), "alerts that belong to no cluster: {:?}", all.firings);
    outcomes
}

fn seed(usual: u64) -> u64 {
    std::env::var("CORPUS_SEED").map_or(usual, |seed| seed.parse::<u64>().unwrap() * 100 + usual)
}

#[tokio::test]
#[ignore = "needs promtool3"]
async fn the_manual_shows_the_corpus_as_it_plays() {
    const PAGE: &str = "docs/alerts.md";
    let table = table::markdown(&play("promtool3", CALM, 1).await);
    let page = std::fs::read_to_string(lab::repository().join(PAGE)).unwrap();
    let (before, rest) = page.split_once("<!-- corpus -->\n").unwrap();
    let (_, after) = rest.split_once("<!-- /corpus -->").unwrap();
    lab::golden::assert_current(
        PAGE,
        &format!("{before}<!-- corpus -->\n{table}<!-- /corpus -->{after}"),
    );
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn two_pods_on_prometheus_2() {
    play("promtool", TWO_PODS, seed(2)).await;
}

#[tokio::test]
#[ignore = "needs promtool3"]
async fn two_pods_on_prometheus_3() {
    play("promtool3", TWO_PODS, seed(3)).await;
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn one_host_on_prometheus_2() {
    play("promtool", ONE_HOST, seed(4)).await;
}

#[tokio::test]
#[ignore = "needs promtool3"]
async fn one_host_on_prometheus_3() {
    play("promtool3", ONE_HOST, seed(5)).await;
}
