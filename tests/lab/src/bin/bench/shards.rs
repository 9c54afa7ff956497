//! 20 SQS sources with 50,000 queues, shared between 4 processes.
//!
//! `--sources`, `--queues` (for each source) and `--shards` change the size.

use std::fmt::Write;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lab::exporter::Exporter;
use lab::sqs::{REGION, Simulator};

use crate::Bench;

const PATIENCE: Duration = Duration::from_secs(600);
const SCRAPE_PAUSE: Duration = Duration::from_secs(1);
/// One queue in so many holds messages, and so has an age to fetch.
const BUSY_EVERY: usize = 20;

pub async fn run(bench: &Bench) {
    let size = |name, default| bench.option(name).map_or(default, |n| n.parse().expect("a number"));
    let (sources, queues, shards) = (size("sources", 20), size("queues", 2500), size("shards", 4));

    let mut accounts = Vec::new();
    let mut config = String::from("sqs:\n");
    for source in 0..sources {
        let aws = Simulator::start().await;
        for queue in aws.create_many("orders", queues).iter().step_by(BUSY_EVERY) {
            queue.send_aged(5, Duration::from_secs(600));
        }
        aws.faults(|faults| faults.latency = Duration::from_millis(20));
        // The long interval makes it one sweep, so that a repeated call would show.
        let url = aws.url();
        writeln!(config, "  - {{name: account-{source}, region: {REGION}, endpoint_url: '{url}', min_interval: 10m}}")
            .expect("write to a string");
        accounts.push(aws);
    }
    let launch =
        |shard| bench.launch().config(&config).env("QUEUEWATCH_SHARD", format!("{shard}/{shards}"));
    let exporters = join_all((0..shards).map(|shard| launch(shard).serve())).await;
    let times = join_all(exporters.iter().map(|exporter| sweep(exporter, queues))).await;

    println!(
        "| Shard | Sources | Queues | Series | All read after | CPU | Peak memory |\n|---|---|---|---|---|---|---|"
    );
    let mut watched = Vec::new();
    for (shard, (exporter, (time, text))) in exporters.iter().zip(times).enumerate() {
        let (usage, scrape) = (exporter.server.usage(), lab::scrape::Scrape::parse(text));
        let own = scrape.all("source_up", &[]);
        watched.extend(own.iter().map(|up| up.label("source").to_owned()));
        println!(
            "| {shard}/{shards} | {} | {} | {} | {time:.1?} | {:.2} s | {:.0} MiB |",
            own.len(),
            scrape.all("backlog_messages", &[]).len(),
            scrape.samples.len(),
            usage.cpu_seconds,
            usage.peak_mib,
        );
    }

    assert_eq!(watched.len(), sources, "{watched:?}");
    for aws in &accounts {
        assert_eq!(aws.count("sqs:GetQueueAttributes"), queues as u64, "each queue is read once");
    }
    let total = |action| accounts.iter().map(|aws| aws.count(action)).sum::<u64>();
    println!(
        "\n{} queues took {} GetQueueAttributes and {} ListQueues calls to a simulator that answers in 20 ms.",
        sources * queues,
        total("sqs:GetQueueAttributes"),
        total("sqs:ListQueues"),
    );
}

/// Scrapes until every queue of the process's sources has a backlog figure.
async fn sweep(exporter: &Exporter, queues: usize) -> (Duration, String) {
    let start = Instant::now();
    loop {
        let text = exporter.get("/metrics").await;
        let series = |name| text.lines().filter(|line| line.starts_with(name)).count();
        if series("queuewatch_backlog_messages{") == queues * series("queuewatch_source_up{") {
            return (start.elapsed(), text);
        }
        assert!(start.elapsed() < PATIENCE, "the sweep did not end:\n{}", exporter.server.log());
        tokio::time::sleep(SCRAPE_PAUSE).await;
    }
}
