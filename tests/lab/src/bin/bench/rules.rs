//! The time that a real Prometheus takes to evaluate every shipped rule once.

use std::time::{Duration, Instant};

use lab::history::History;
use lab::prometheus::Prometheus;
use lab::{fleet, process, wait};
use serde_json::{Value, json};

use crate::Bench;

const SCRAPE_SECONDS: u32 = 30;
const ROUNDS: usize = 3;

/// `--queues N` and `--replicas N` time one fleet in place of the usual three, and
/// `--prometheus PROGRAM` another build of the server.
pub async fn run(bench: &Bench) {
    let number = |name| bench.option(name).map(|text| text.parse::<usize>().expect("a number"));
    let fleets = match number("queues") {
        Some(queues) => vec![(queues, number("replicas").unwrap_or(1))],
        None => vec![(1000, 1), (10_000, 1), (10_000, 2)],
    };
    let program = bench.option("prometheus").unwrap_or("prometheus");
    println!(
        "| Queues | Replicas | Rules | Alerts | All rules, once | Server CPU for that | Slowest rule |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (queues, replicas) in fleets {
        let mut history = History::start_with(program, SCRAPE_SECONDS).await;
        fleet::fill(&mut history, &fleet::typical(queues), replicas).await;
        let mut prometheus = history.finish().await;
        let interval = 2 + queues * replicas / 1500;
        load_rules(&mut prometheus, interval);

        let mut rounds = Vec::new();
        let mut last = next_round(&prometheus, &[]).await;
        let (start, cpu_before) = (Instant::now(), prometheus.server.usage().cpu_seconds);
        for _ in 0..ROUNDS {
            last = next_round(&prometheus, &last).await;
            rounds.push(last.iter().map(seconds).sum::<f64>());
        }
        let cpu = (prometheus.server.usage().cpu_seconds - cpu_before) * interval as f64
            / start.elapsed().as_secs_f64();
        rounds.sort_by(f64::total_cmp);
        let rules = Vec::from_iter(last.iter().flat_map(|group| list(group, "rules")));
        let failed = rules.iter().find(|rule| rule["health"] != "ok");
        assert!(failed.is_none(), "{failed:?}");
        let slowest = rules.iter().max_by(|a, b| seconds(a).total_cmp(&seconds(b))).expect("rules");
        println!(
            "| {queues} | {replicas} | {} | {} | {:.2} s | {cpu:.2} s | `{}`, {:.2} s |",
            rules.len(),
            rules.iter().map(|rule| list(rule, "alerts").len()).sum::<usize>(),
            rounds[ROUNDS / 2],
            slowest["name"].as_str().unwrap_or_default(),
            seconds(slowest),
        );
    }
}

/// Only now, so that no evaluation competes with the writing of the history.
fn load_rules(prometheus: &mut Prometheus, interval_seconds: usize) {
    let config = json!({
        "global": {"evaluation_interval": format!("{interval_seconds}s")},
        "rule_files": [lab::repository().join("alerts/*.rules.yml")],
    });
    let file = prometheus.server.folder().join("prometheus.yml");
    std::fs::write(file, config.to_string()).expect("write the configuration");
    prometheus.server.signal(process::Signal::HUP);
}

/// The groups, once each has been evaluated again.
async fn next_round(prometheus: &Prometheus, before: &[Value]) -> Vec<Value> {
    wait::until("an evaluation of every group", async || {
        // Asking costs Prometheus time too, since the answer lists every alert.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let data = prometheus.api("rules", &[]).await?;
        let groups = list(&data, "groups");
        let is_new = |(n, group): (usize, &Value)| {
            seconds(group) > 0.0
                && before.get(n).is_none_or(|old| old["lastEvaluation"] != group["lastEvaluation"])
        };
        let done = !groups.is_empty() && groups.iter().enumerate().all(is_new);
        done.then(|| groups.to_vec()).ok_or_else(|| prometheus.server.log())
    })
    .await
}

fn list<'a>(parent: &'a Value, key: &str) -> &'a [Value] {
    parent[key].as_array().map_or(&[], Vec::as_slice)
}

fn seconds(group_or_rule: &Value) -> f64 {
    group_or_rule["evaluationTime"].as_f64().unwrap_or_default()
}
