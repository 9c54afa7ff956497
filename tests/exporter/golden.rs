//! One whole scrape of all three systems, which pins the public names and labels.

use std::time::Duration;

use lab::databases::{Database, Engine};
use lab::scrape::Scrape;
use lab::servicebus::{Message, ServiceBus, Settings};
use lab::{process, sqs};

const GOLDEN: &str = "tests/exporter/golden.prom";

async fn scrape() -> Scrape {
    let hour = Duration::from_secs(3600);
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    let sent = bus.send_many("orders", 3, Message::new().body_size(100).ago(hour));
    bus.dead_letter("orders", sent[0], Some("OrderRejected"), None);
    bus.create_topic("events", Settings::default());
    bus.create_subscription("events", "audit", Settings::default());

    let aws = sqs::Simulator::start().await;
    let parked = aws.create("parked");
    parked.send_aged(2, hour);
    aws.create("invoices").redrive_to(&parked, 3).send_aged(4, hour);

    let database = Database::start(Engine::Sqlite).await;
    database
        .sql(
            "CREATE TABLE outbox (id INTEGER PRIMARY KEY, created TEXT, sent TEXT, error TEXT);
             INSERT INTO outbox (created, sent, error) VALUES
                 (datetime('now', '-1 hour'), NULL, NULL), (datetime('now'), datetime('now'), 'refused')",
        )
        .await;

    let config = format!(
        "{}    min_interval: 1h
sqs:
  - {{name: billing, region: {}, endpoint_url: '{}', min_interval: 1h}}
outbox:
  - name: orders-db
    url: '{}'
    min_interval: 1h
    tables: [{{table: outbox, created_at: created, pending: sent IS NULL, failed: error IS NOT NULL}}]
queues:
  - {{match: 'orders*', owner: 'the \"orders\" team', max_age: 5m}}
",
        bus.source_yaml("shop"),
        sqs::REGION,
        aws.url(),
        database.url()
    );
    let exporter = lab::queuewatch!().config(config).serve().await;
    lab::wait::until("the refreshes to end", async || {
        let (first, second) = (exporter.scrape().await, exporter.scrape().await);
        let ended = second.all("source_refresh_duration_seconds", &[]).len() == 3;
        if ended && steady(&first) == steady(&second) {
            Ok(second)
        } else {
            Err(second.to_string())
        }
    })
    .await
}

/// The text, with 0 in place of values that depend on the clock, the machine or the sources' methods.
fn steady(scrape: &Scrape) -> String {
    let varying = [
        "process_",
        "message_age",
        "oldest_age",
        "_timestamp_",
        "refresh_duration",
        "cost_units",
        "requests_total",
    ];
    let varies = |series: &str| {
        let name = series.split(['{', ' ']).next().unwrap();
        varying.iter().any(|word| name.contains(word))
    };
    let lines = scrape.text.lines().map(|line| match line.rsplit_once(' ') {
        Some((series, _)) if varies(series) => format!("{series} 0\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}

#[tokio::test]
async fn a_scrape_of_all_three_systems_matches_the_golden_file() {
    lab::golden::assert_current(GOLDEN, &steady(&scrape().await));
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn the_golden_scrape_passes_promtool() {
    let mut promtool = process::command("promtool");
    promtool
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(lab::repository().join(GOLDEN)).unwrap());
    process::run(promtool).await.success();
}
