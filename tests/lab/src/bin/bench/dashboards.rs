//! Times every panel's queries in a real Prometheus that holds an hour of a synthetic fleet.
//! Options: `--queues N`, `--replicas N`, `--prometheus PROGRAM` and `--slowest N`.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use lab::fleet;
use lab::grafana::{NAMES, View, Window, list, text};
use lab::history::History;

use crate::Bench;

const SCRAPE_SECONDS: u32 = 60;

pub async fn run(bench: &Bench) {
    let number = |name, default| bench.option(name).map_or(default, |n| n.parse().expect(name));
    let (queues, replicas) = (fleet::typical(number("queues", 10_000)), number("replicas", 2));
    let program = bench.option("prometheus").unwrap_or("prometheus");
    let mut history = History::start_with(program, SCRAPE_SECONDS).await;
    fleet::fill(&mut history, &queues, replicas).await;
    let window = Window { end: history.end, length: 3600, least_step: 15 };
    let prometheus = history.finish().await;

    println!(
        "`{program}` with {} synthetic queues from {replicas} replicas, a sample every \
         {SCRAPE_SECONDS} s, the last hour, one query at a time.\n",
        queues.len()
    );
    println!("| Dashboard | Panels | Variables | Median panel | All panels | Prometheus CPU |");
    println!("|---|---|---|---|---|---|");
    let mut all = Vec::new();
    for name in NAMES {
        let cpu = || prometheus.server.usage().cpu_seconds;
        let (start, cpu_before) = (Instant::now(), cpu());
        let view = View::open(&prometheus, name, &[], window).await;
        let variables = start.elapsed();
        let mut times = Vec::new();
        for panel in view.dashboard.panels() {
            let (title, start) = (text(&panel["title"]), Instant::now());
            let mut series = 0;
            for target in list(&panel["targets"]) {
                series += view.run(panel, target).await.expect(title).len();
            }
            times.push(start.elapsed());
            all.push((start.elapsed(), format!("{name}: {title}"), series));
        }
        times.sort();
        println!(
            "| {name} | {} | {variables:.0?} | {:.0?} | {:.1?} | {:.1} s |",
            times.len(),
            times[times.len() / 2],
            times.iter().sum::<Duration>(),
            cpu() - cpu_before
        );
    }

    println!("\n| Slowest panels | Time | Series returned |\n|---|---|---|");
    all.sort_by_key(|panel| Reverse(panel.0));
    for (time, panel, series) in all.iter().take(number("slowest", 5)) {
        println!("| {panel} | {} ms | {series} |", time.as_millis());
    }
}
