//! Rows in PostgreSQL and messages in moto, through the binary, Prometheus, the shipped rules and
//! Alertmanager, to a webhook.

use std::collections::BTreeSet;
use std::time::Duration;

use lab::alertmanager::Alertmanager;
use lab::databases::{Database, Engine};
use lab::moto::{Moto, REGION};
use lab::prometheus::Prometheus;
use serde_json::json;

/// The age rules watch a queue for up to three minutes before they page.
const PATIENCE: Duration = Duration::from_secs(420);

#[tokio::test]
#[ignore = "needs PostgreSQL, moto, Prometheus and Alertmanager"]
async fn incidents_page_their_owners_and_old_dead_letters_page_nobody() {
    let (database, moto, alertmanager) =
        tokio::join!(Database::start(Engine::Postgres), Moto::start(), Alertmanager::start());
    database
        .sql(
            "CREATE TABLE outbox_messages (id serial PRIMARY KEY, occurred_on_utc timestamptz NOT NULL,
                 processed_on_utc timestamptz, error text);
             INSERT INTO outbox_messages (occurred_on_utc) VALUES (now() - interval '20 minutes'), (now())",
        )
        .await;
    for queue in ["invoices-parked", "legacy-dlq", "shipments"] {
        moto.create_queue(queue).await;
    }
    moto.create_queue_with_redrive("invoices", "invoices-parked", 1).await;
    moto.send("legacy-dlq", 37).await;
    moto.send("shipments", 3).await;
    moto.put_age("shipments", Duration::from_secs(3600)).await;

    let config = format!(
        "
sqs:
  - name: billing
    region: {REGION}
    endpoint_url: {}
    min_interval: 2s
outbox:
  - name: orders-db
    url: ${{DATABASE_URL}}
    min_interval: 2s
    tables:
      - table: public.outbox_messages
        created_at: occurred_on_utc
        pending: processed_on_utc IS NULL
        failed: error IS NOT NULL AND processed_on_utc IS NOT NULL
queues:
  - {{match: invoices, owner: finance}}
  - {{match: shipments, owner: logistics}}
  - {{match: '*', source: orders-db, owner: fulfilment}}
",
        moto.url()
    );
    let exporter =
        lab::queuewatch!().config(config).env("DATABASE_URL", database.url()).serve().await;
    let prometheus = Prometheus::start(&json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [lab::repository().join("alerts/*.rules.yml")],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address()]}]}]},
        "scrape_configs": [{
            "job_name": "queuewatch",
            "static_configs": [{"targets": [exporter.address], "labels": {"namespace": "monitoring"}}],
        }],
    }))
    .await;

    prometheus.wait_for("queuewatch_dead_letter_messages{queue='invoices-parked'} == 0").await;
    moto.send("invoices", 12).await;
    moto.dead_letter("invoices").await;

    let expected = [
        ["QueuewatchDeadLetterSurge", "billing", "invoices-parked", "finance", "monitoring"],
        [
            "QueuewatchOutboxOverdue",
            "orders-db",
            "public.outbox_messages",
            "fulfilment",
            "monitoring",
        ],
        ["QueuewatchBacklogOverdue", "billing", "shipments", "logistics", "monitoring"],
    ];
    for [alert, ..] in expected {
        let page = alertmanager.delivery(alert, PATIENCE).await;
        assert_eq!(page.receiver, "page", "{page:?}");
    }
    let deliveries = alertmanager.deliveries();
    let pages = deliveries.iter().filter(|delivery| delivery.labels["severity"] == "critical").map(
        |page| {
            ["alertname", "source", "queue", "owner", "namespace"]
                .map(|label| page.labels.get(label).map_or("", String::as_str))
        },
    );
    assert_eq!(pages.collect::<BTreeSet<_>>(), BTreeSet::from(expected));
    assert_eq!(prometheus.wait_for("queuewatch_dead_lettered_total > 0").await[0].value, 12.0);
}
