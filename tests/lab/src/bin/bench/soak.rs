//! Refreshes three times a second while queues come and go, and fails if anything keeps growing.
//!
//! `--minutes` sets the length, 20 by default. It needs PostgreSQL.

use std::time::{Duration, Instant};

use lab::rig::Rig;
use lab::scrape::Scrape;

use crate::Bench;

const ROWS: u32 = 10;
/// One queue of each kind is made and one deleted on every such refresh.
const CHURN_EVERY: u64 = 3;
const TRANSIENTS_ALIVE: u64 = 5;
/// A column's name, and how far it may end above its level in the first half, besides a tenth.
const COLUMNS: [(&str, f64); 7] = [
    ("Resident MiB", 1.0),
    ("Anonymous MiB", 1.0),
    ("Tasks", 4.0),
    ("Threads", 2.0),
    ("AMQP links", 12.0),
    ("File descriptors", 4.0),
    ("Series", 0.0),
];

fn measure(rig: &Rig, scrape: &Scrape) -> [f64; COLUMNS.len()] {
    let (usage, log) = (rig.exporter.server.usage(), rig.exporter.server.log());
    let tasks = log.rsplit_once("runtime_tasks=").and_then(|(_, rest)| rest.lines().next());
    let process = |name| scrape.value(name, &[]).expect("a process metric");
    [
        usage.resident_mib,
        usage.anonymous_mib,
        tasks.and_then(|tasks| tasks.parse().ok()).expect("the count of tasks in the log"),
        process("process_threads"),
        rig.bus.open_links() as f64,
        process("process_open_fds"),
        scrape.samples.len() as f64,
    ]
}

pub async fn run(bench: &Bench) {
    let minutes: f64 = bench.option("minutes").map_or(20.0, |text| text.parse().expect("minutes"));
    let launch = bench.launch().env("QUEUEWATCH_LOG_LEVEL", "debug");
    let mut rig = Rig::start(launch, Duration::from_secs(10), 1).await;
    let mut random = fastrand::Rng::with_seed(1);
    println!("| Minute | Refreshes | {} |", COLUMNS.map(|(name, _)| name).join(" | "));
    println!("{}|", "|--:".repeat(2 + COLUMNS.len()));

    let (started, mut refreshes, mut rows) = (Instant::now(), 0, Vec::new());
    for row in 1..=ROWS {
        let minute = minutes * f64::from(row) / f64::from(ROWS);
        let scrape = loop {
            for side in &mut rig.sides {
                side.trade(&mut random).await;
                if refreshes % CHURN_EVERY == 0 {
                    let number = refreshes / CHURN_EVERY;
                    side.transient(number, true).await;
                    if let Some(old) = number.checked_sub(TRANSIENTS_ALIVE) {
                        side.transient(old, false).await;
                    }
                }
            }
            let (scrape, _) = rig.refresh().await;
            refreshes += 1;
            if started.elapsed().as_secs_f64() >= minute * 60.0 {
                break scrape;
            }
        };
        assert!(scrape.all("source_up", &[]).iter().all(|up| up.value == 1.0), "{scrape}");
        let values = measure(&rig, &scrape);
        let cells = values.map(|value| ((value * 10.0).round() / 10.0).to_string());
        println!("| {minute} | {refreshes} | {} |", cells.join(" | "));
        rows.push(values);
    }

    let (first_half, last) = (&rows[..rows.len() / 2], rows[rows.len() - 1]);
    let grown = COLUMNS.iter().enumerate().filter(|(column, (_, slack))| {
        let level = first_half.iter().map(|row| row[*column]).fold(0.0, f64::max);
        last[*column] > level * 1.1 + slack
    });
    let grown: Vec<_> = grown.map(|(_, (name, _))| name).collect();
    assert!(grown.is_empty(), "these kept growing: {grown:?}");
}
