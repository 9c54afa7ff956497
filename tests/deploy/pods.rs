//! The real binary, started as the rendered pods start it.

use std::collections::BTreeSet;

use lab::alertmanager::Alertmanager;
use lab::process::Signal;
use lab::prometheus::Prometheus;
use lab::servicebus::{ServiceBus, Settings};
use lab::tls::Authority;
use serde_json::{Value, json};

use crate::certificates::{self, PASSWORD};
use crate::helm::{self, render};
use crate::kubelet::Pod;
use crate::operator;

const WEB_CONFIG: &str = "
tls_server_config:
  cert_file: /etc/queuewatch/tls/tls.crt
  key_file: /etc/queuewatch/tls/tls.key
  client_ca_file: /etc/queuewatch/tls/ca.crt
  client_auth_type: RequireAndVerifyClientCert
basic_auth_users:
  prometheus: ";

/// Every Secret that the examples name.
fn secrets() -> Value {
    let authority = Authority::default();
    let (server, client) =
        (authority.issue(&["watch-queuewatch.shop.svc"]), authority.issue(&["prometheus"]));
    json!({
        "shop-bus": {"connection-string": "Endpoint=sb://127.0.0.1:9/;SharedAccessKeyName=test;SharedAccessKey=test\n"},
        "orders-db": {"url": "postgres://test:test@127.0.0.1:9/shop"},
        "queuewatch-config": {"queuewatch.yml": "sqs: [{name: billing, region: eu-west-1}]"},
        "queuewatch-web": {"web.yml": format!("{WEB_CONFIG}{}", certificates::hash(PASSWORD))},
        "queuewatch-tls": {"tls.crt": server.certificate, "tls.key": server.key, "ca.crt": authority.certificate()},
        "prometheus-client-tls": {"tls.crt": client.certificate, "tls.key": client.key},
        "queuewatch-login": {"username": "prometheus", "password": PASSWORD},
    })
}

#[tokio::test]
#[ignore = "needs helm"]
async fn every_examples_pod_is_valid_starts_and_passes_its_probes() {
    let secrets = secrets();
    for example in helm::examples().iter().filter(|example| *example != "sidecar") {
        let objects = render(example, json!({})).await;
        let pod = Pod::new(&objects, &secrets);
        pod.launch().run(&["check", "--offline"]).await.success();
        let exporter = pod.launch().serve().await;
        pod.probe(&exporter).await;
    }
}

#[tokio::test]
#[ignore = "needs helm, prometheus and prometheus-alertmanager"]
async fn the_test_alert_travels_from_a_protected_pod_through_the_monitor_rules_and_route() {
    let (secrets, folder) = (secrets(), lab::process::scratch());
    let changes = |webhook: &str| {
        json!({
            "testAlert": {"enabled": true, "owner": "fulfilment"},
            "alertmanagerConfig": {"owners": {"fulfilment": {"page": {"webhookConfigs": [{"url": webhook}]}}}},
        })
    };
    let mut rendered = None;
    let alertmanager = Alertmanager::start_with(async |url| {
        let objects = rendered.insert(render("hardened", changes(&format!("{url}/webhook"))).await);
        operator::alertmanager_file(objects.one("AlertmanagerConfig"), &secrets)
    })
    .await;
    let objects = rendered.unwrap();
    let pod = Pod::new(&objects, &secrets);
    let exporter = pod.launch().serve().await;
    let _prometheus = Prometheus::start(&json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [helm::write(folder.path(), "rules.yml", &objects.one("PrometheusRule")["spec"])],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address()]}]}]},
        "scrape_configs": [operator::scrape_job(objects.one("ServiceMonitor"), &exporter.address, &secrets, folder.path())],
    }))
    .await;
    let delivery = alertmanager.delivery("QueuewatchTest", lab::wait::PATIENCE).await;
    assert_eq!(delivery.receiver, "fulfilment-page");
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_shards_cover_each_source_exactly_once() {
    let secrets = json!({});
    // With 8, some pods have no source, and must still serve.
    for shards in [3, 8] {
        let aws = lab::sqs::Simulator::start().await;
        aws.create("orders");
        let objects = render("shards", json!({"shards": shards})).await;
        let mut pod = Pod::new(&objects, &secrets);
        let mut sources = Vec::new();
        for index in 0..objects.one("StatefulSet")["spec"]["replicas"].as_u64().unwrap() {
            pod.index = index;
            let exporter = pod.launch().env("AWS_ENDPOINT_URL", aws.url()).serve().await;
            pod.probe(&exporter).await;
            let scrape = exporter
                .scrape_until("each source's queue", |scrape| {
                    scrape.all("backlog_messages", &[]).len() == scrape.all("source_up", &[]).len()
                })
                .await;
            assert_eq!(
                scrape.value("shards", &[("shard", &index.to_string())]),
                Some(f64::from(shards))
            );
            sources.extend(
                scrape.all("source_up", &[]).iter().map(|up| up.label("source").to_owned()),
            );
        }
        sources.sort();
        assert_eq!(sources, ["frankfurt", "ireland", "oregon", "sydney", "tokyo", "virginia"]);
        let listings: Vec<_> =
            aws.calls().into_iter().filter(|call| call.action == "sqs:ListQueues").collect();
        let regions: BTreeSet<_> = listings.iter().map(|call| &call.region).collect();
        assert_eq!((listings.len(), regions.len()), (6, 6));
    }
}

#[tokio::test]
async fn the_sidecar_watches_its_own_queues_on_a_small_budget() {
    let bus = ServiceBus::start().await;
    for queue in ["orders", "orders-retry", "invoices"] {
        bus.create_queue(queue, Settings::default());
    }
    let objects = helm::sidecar_example();
    let secrets = json!({"orders-queuewatch": {"connection-string": bus.connection_string()}});
    let exporter = Pod::new(&objects, &secrets)
        .launch()
        .env("QUEUEWATCH_SERVICEBUS_MANAGEMENT_URL", bus.management_url())
        .env("QUEUEWATCH_SERVICEBUS_AMQP_URL", bus.amqp_url())
        .serve()
        .await;
    let scrape = exporter
        .scrape_until("both queues", |scrape| scrape.all("backlog_messages", &[]).len() >= 2)
        .await;
    let queues: Vec<_> =
        scrape.all("queue_info", &[]).iter().map(|info| info.label("queue")).collect();
    assert_eq!(queues, ["orders", "orders-retry"]);
    assert_eq!(scrape.value("source_budget_units_per_second", &[("unit", "credits")]), Some(10.0));
}

#[tokio::test]
async fn the_sidecar_never_makes_its_pod_unready() {
    let objects = helm::sidecar_example();
    for secrets in [json!({}), json!({"orders-queuewatch": {"connection-string": "nonsense"}})] {
        let pod = Pod::new(&objects, &secrets);
        assert!(helm::entries(pod.container()).all(|(key, _)| !key.ends_with("Probe")));
        let mut server = pod.launch().spawn();
        server
            .ready(async |server| server.log().find("will try again").ok_or_else(String::new))
            .await;
        server.signal(Signal::TERM);
        assert!(server.wait_for_exit().await.success());
    }
}
