//! Every query, against a real Prometheus that scrapes the demo through two replicas.

use std::collections::BTreeSet;
use std::path::Path;

use lab::exporter::Exporter;
use lab::fleet::{Queue, Story};
use lab::grafana::{View, Window, list, text};
use lab::process::{self, Server, Signal};
use lab::prometheus::Prometheus;
use lab::{http, wait};
use serde_json::json;

use crate::common::{Past, WORST_FIRST, columns, rows, tile};

/// Each dashboard, and the queue dashboard for each sort of queue.
const VIEWS: [(&str, &[(&str, &str)]); 9] = [
    ("overview", &[]),
    ("outbox", &[]),
    ("exporter", &[]),
    ("queue", &[("source", "shop"), ("queue", "payments")]),
    ("queue", &[("source", "shop"), ("queue", "shipping")]),
    ("queue", &[("source", "shop"), ("queue", "order-events/subscriptions/loyalty")]),
    ("queue", &[("source", "billing"), ("queue", "invoices")]),
    ("queue", &[("source", "orders-db"), ("queue", "main.outbox_messages")]),
    ("queue", &[("source", "orders-db"), ("queue", "main.inbox_messages")]),
];

/// Queries for troubles and features that the demo lacks. A table's column follows its query, and
/// `labelsN` is its Nth source of labels.
const NOT_IN_DEMO: [&str; 9] = [
    "exporter: Errors by cause: B",
    "exporter: Sources, worst first: A: labels1",
    "exporter: Throttling: B",
    "exporter: What cannot be read: A: labels0",
    "outbox: Read replica lag: A",
    "outbox: Replication slot lag: A",
    "outbox: Tables and slots, worst first: A: ≈",
    "queue: About this queue: A: labels1",
    "queue: Size: B",
];

struct Shop {
    _demo: Server,
    _second_replica: Exporter,
    targets: serde_json::Value,
}

impl Shop {
    async fn open() -> Self {
        let exporter = Path::new(env!("CARGO_BIN_EXE_queuewatch"));
        let [first, consumers] = [(); 2].map(|()| format!("127.0.0.1:{}", process::free_port()));
        let folder = process::scratch();
        let mut command = process::command(exporter.with_file_name("demo"));
        command.args(["--listen", &first, "--consumer-listen", &consumers]);
        command.arg("--exporter").arg(exporter).arg("--folder").arg(folder.path());
        let mut demo = Server::spawn(command, folder);
        demo.stop_signal = Signal::TERM;
        demo.ready(async |_| http::get(&format!("http://{first}/-/ready")).await).await;

        let config = std::fs::read(demo.folder().join("queuewatch.yml")).unwrap();
        let second = lab::queuewatch!().config(config).serve().await;
        let targets = json!([
            {"job_name": "queuewatch", "static_configs": [{"targets": [first, second.address]}]},
            {"job_name": "shop", "static_configs": [{"targets": [consumers]}]},
        ]);
        Self { _demo: demo, _second_replica: second, targets }
    }
}

fn last_minutes() -> Window {
    // A moment ago, so that a scrape that is under way cannot change an answer.
    Window { end: jiff::Timestamp::now().as_second() - 5, length: 300, least_step: 2 }
}

/// The queries that have been run, and those of them that have given something.
#[derive(Default)]
struct Answers {
    asked: BTreeSet<String>,
    filled: BTreeSet<String>,
}

impl Answers {
    /// Fails on any error.
    async fn ask(&mut self, view: &View<'_>) {
        for panel in view.dashboard.panels() {
            for target in list(&panel["targets"]) {
                let names = [&view.dashboard.name, text(&panel["title"]), text(&target["refId"])];
                let place = names.join(": ");
                let found = view.run(panel, target).await;
                let found = found.unwrap_or_else(|error| panic!("{place}: {error}"));
                // A dash is a fallback, and proves nothing of the figure's own query.
                let figures = found.iter().filter(|series| !series.points[0].1.is_nan());
                if panel["type"] == "table" {
                    let columns = text(&target["expr"]).split(r#""column", ""#).skip(1);
                    let column = |name: &str| format!("{place}: {name}");
                    self.asked.extend(columns.map(|rest| column(rest.split('"').next().unwrap())));
                    self.filled.extend(figures.map(|series| column(series.label("column"))));
                } else {
                    self.filled.extend(figures.map(|_| place.clone()));
                    self.asked.insert(place);
                }
            }
        }
    }
}

async fn check_sums(prometheus: &Prometheus) {
    let window = last_minutes();
    let view = View::open(prometheus, "overview", &[], window).await;
    for (title, selector) in [
        ("Waiting messages", r#"queuewatch_backlog_messages{system!="outbox"}"#),
        ("Held", "queuewatch_dead_letter_messages"),
    ] {
        let series = prometheus.query(&format!("{selector} @ {}", window.end)).await.unwrap();
        let queues: BTreeSet<_> = series.iter().map(|sample| sample.label("queue")).collect();
        assert_eq!(series.len(), 2 * queues.len(), "both replicas should report each queue");
        let highest = |queue| {
            let own = series.iter().filter(|sample| sample.label("queue") == queue);
            own.map(|sample| sample.value).fold(0.0, f64::max)
        };
        let once: f64 = queues.into_iter().map(highest).sum();
        assert!(once > 0.0);
        assert_eq!(tile(&view, title).await, once.to_string(), "{title}");
    }
}

async fn check(prometheus: &Prometheus) {
    wait::until("the demo's trouble to head the table", async || {
        let view = View::open(prometheus, "overview", &[], last_minutes()).await;
        let found = columns(&rows(&view, WORST_FIRST).await, &["queue", "owner", "State"]);
        let troubles =
            ["payments | payments | Dead-letter surge", "shipping | fulfilment | Stalled"];
        let on_top = |row: &&str| found.iter().take(3).any(|found| found == row);
        troubles.iter().all(on_top).then_some(()).ok_or(found.join("\n"))
    })
    .await;
    let mut answers =
        Answers { filled: NOT_IN_DEMO.map(String::from).into(), ..Answers::default() };
    // SQS's flow comes from CloudWatch, in whole minutes.
    wait::within(2 * wait::PATIENCE, "every query to give something", async || {
        for (name, choices) in VIEWS {
            answers.ask(&View::open(prometheus, name, choices, last_minutes()).await).await;
        }
        let empty: Vec<_> = answers.asked.difference(&answers.filled).collect();
        empty.is_empty().then_some(()).ok_or(format!("{empty:#?}"))
    })
    .await;
    check_sums(prometheus).await;
}

#[tokio::test]
#[ignore = "needs prometheus, prometheus3 and the demo (cargo build --bin demo)"]
async fn every_query_answers_on_prometheus_2_without_the_rules_and_on_3_with_them() {
    let shop = Shop::open().await;
    let global = json!({"scrape_interval": "3s", "evaluation_interval": "5s"});
    let mut config = json!({"global": global, "scrape_configs": shop.targets});
    let without_rules = Prometheus::start(&config).await;
    config["rule_files"] = json!([lab::repository().join("alerts/*.rules.yml")]);
    let with_rules = Prometheus::start_with("prometheus3", &config, None).await;

    check(&without_rules).await;
    with_rules.wait_for("queuewatch:late:state").await;
    check(&with_rules).await;
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn what_the_demo_lacks_is_shown_from_synthetic_series() {
    let mut history = Past::begin(&[
        Queue::new("servicebus", "shop", "disabled", Story::Disabled),
        Queue::new("servicebus", "shop", "full", Story::NearlyFull),
        Queue::new("sqs", "dead", "invoices", Story::Unreadable),
        Queue::new("outbox", "db", "public.outbox", Story::Capped),
    ])
    .await;
    for (name, own) in [
        ("queuewatch_source_errors_total", ("error", "throttled")),
        ("queuewatch_source_replica_lag_seconds", ("queue", "")),
        ("queuewatch_replication_slot_lag_bytes", ("queue", "public.outbox")),
    ] {
        let labels = [("system", "outbox"), ("source", "db"), own];
        history.add(name, &labels, |ago| Some(3600.0 - ago)).await;
    }
    let past = Past::finish(history).await;
    let mut answers = Answers::default();
    for name in ["outbox", "exporter"] {
        answers.ask(&past.open(name, &[]).await).await;
    }
    for queue in ["disabled", "full"] {
        answers.ask(&past.open("queue", &[("source", "shop"), ("queue", queue)]).await).await;
    }
    for place in NOT_IN_DEMO {
        assert!(answers.filled.contains(place), "{place} is empty");
    }
}
