//! `cargo demo`, run as the README says.

use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use lab::process::{self, Server, Signal};
use lab::scrape::Scrape;
use lab::{http, wait};

/// What the demo's shop cannot show, since only PostgreSQL has it.
const POSTGRESQL_ONLY: [&str; 4] = [
    "queuewatch_replication_slot_active",
    "queuewatch_replication_slot_lag_bytes",
    "queuewatch_replication_slot_lost",
    "queuewatch_source_replica_lag_seconds",
];

/// It needs the whole environment to run cargo, and gives the exporter the safe one.
fn demo(listen: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_demo"));
    command.args(["--listen", listen, "--consumer-listen", "127.0.0.1:0"]);
    command
}

async fn printed(demo: &mut Server, label: &str) -> String {
    demo.ready(async |demo| {
        let log = demo.log();
        let line = log.lines().find_map(|line| line.trim().strip_prefix(label));
        let value = line.filter(|_| log.contains("Ctrl-C"));
        value.map(|value| value.trim().to_owned()).ok_or_else(String::new)
    })
    .await
}

#[tokio::test]
async fn the_story_unfolds_in_every_metric_and_the_demo_stops_cleanly() {
    let mut demo = Server::spawn(demo("127.0.0.1:0"), process::scratch());
    demo.stop_signal = Signal::TERM;
    let metrics = printed(&mut demo, "Metrics").await;
    let consumers = printed(&mut demo, "Consumer metrics").await;
    let config = printed(&mut demo, "Configuration").await;
    assert!(demo.log().contains("Service Bus and SQS are simulated"));

    let reference = std::fs::read_to_string(lab::repository().join("docs/metrics.md")).unwrap();
    let names =
        reference.lines().filter_map(|row| row.strip_prefix("| `")?.split(['`', '{']).next());
    let mut unseen: BTreeSet<_> = names.filter(|name| name.starts_with("queuewatch_")).collect();
    assert!(unseen.len() > 40, "docs/metrics.md lists the metrics");
    unseen.retain(|name| !POSTGRESQL_ONLY.contains(name));
    wait::within(wait::PATIENCE * 2, "the story", async || {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let scrape = Scrape::parse(http::get(&metrics).await?);
        unseen.retain(|name| scrape.all(name, &[]).is_empty());
        let sources_up = scrape.all("source_up", &[]).iter().filter(|up| up.value == 1.0).count();
        let stalled = scrape.queue("oldest_message_age_seconds", "shipping") > Some(30.0);
        let surging = scrape.queue("dead_lettered_recent_messages", "payments") >= Some(10.0);
        let reasons = scrape.all("dead_letter_reason_messages", &[("queue", "payments")]).len();
        let told = sources_up == 3 && stalled && surging && reasons > 1 && unseen.is_empty();
        told.then_some(())
            .ok_or(format!("{stalled} {surging} {reasons}, never seen: {unseen:?}\n{}", demo.log()))
    })
    .await;

    let own = Scrape::parse(http::get(&consumers).await.unwrap());
    let payments = [("messaging_system", "servicebus"), ("messaging_destination_name", "payments")];
    for name in [
        "process_duration_seconds_bucket",
        "consumer_retries_total",
        "consumer_lost_locks_total",
        "consumer_duplicates_total",
    ] {
        assert!(!own.all(&format!("messaging_{name}"), &payments).is_empty(), "{name}");
    }

    demo.signal(Signal::INT);
    assert!(demo.wait_for_exit().await.success(), "{}", demo.log());
    assert!(!Path::new(&config).exists());
    let address = metrics.trim_start_matches("http://").trim_end_matches("/metrics");
    let ended = async || TcpStream::connect(address).err().ok_or_else(String::new);
    wait::until("the exporter to end", ended).await;
}

#[tokio::test]
async fn a_port_in_use_is_explained() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let output = process::run(demo(&taken.local_addr().unwrap().to_string())).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stderr.contains("use --listen"), "{}", output.stderr);
}

#[tokio::test]
async fn a_real_configuration_is_not_overwritten() {
    let folder = process::scratch();
    let config = folder.path().join("queuewatch.yml");
    std::fs::write(&config, "sqs: []").unwrap();
    let mut command = demo("127.0.0.1:0");
    command.arg("--folder").arg(folder.path());
    assert!(process::run(command).await.stderr.contains("choose another --folder"));
    assert_eq!(std::fs::read_to_string(config).unwrap(), "sqs: []");
}
