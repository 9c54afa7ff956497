//! The AMQP connection: transports, recovery and limits.

use super::*;

async fn stalled() -> ServiceBus {
    let bus = namespace(&["orders"]).await;
    bus.send("orders", Message::new().ago(minutes(20)));
    bus
}

#[tokio::test]
async fn peeks_work_over_tls_and_websockets_but_not_with_an_unknown_authority() {
    let bus = stalled().await;
    for scheme in ["amqps", "ws", "wss"] {
        let keys = format!("management_url: {}\namqp_url: {}", bus.url("https"), bus.url(scheme));
        assert_eq!(
            Watch::start(&bus, &keys).await.refresh().await.minutes("orders"),
            Some(20),
            "{scheme}"
        );
    }
    let distrustful =
        launch(&bus, &format!("amqp_url: {}", bus.url("amqps"))).without("SSL_CERT_FILE");
    let watch = Watch::of(&bus, distrustful).await;
    assert_eq!(watch.refresh().await.detail_up("age", "orders"), Some(0.0));
    assert!(watch.exporter.server.log().contains("certificate"));
}

#[tokio::test]
async fn a_refresh_survives_lost_connections_idle_links_and_expired_tokens() {
    let bus = stalled().await;
    bus.behave(|bus| bus.put_token_status = 200);
    let watch = Watch::start(&bus, "").await;
    watch.refresh().await;
    assert!(
        watch.requests_of_refresh(Operation::PutToken).await.is_empty()
            && bus.attached().is_empty()
    );

    bus.drop_connections();
    assert_eq!(watch.refresh().await.minutes("orders"), Some(20));
    for (skipped, age) in [(11, 31), (120, 151)] {
        bus.advance(minutes(skipped));
        assert_eq!(
            watch.refresh().await.minutes("orders"),
            Some(age),
            "{}",
            watch.exporter.server.log()
        );
    }
    assert_eq!(bus.connections(), 1);
}

#[tokio::test]
async fn a_deleted_queue_gives_up_its_links() {
    let bus = stalled().await;
    let exporter = launch(&bus, "").serve().await;
    exporter.scrape_until("the age", |scrape| scrape.queue(AGE, "orders").is_some()).await;
    bus.create_queue("empty", Settings::default());
    bus.delete("orders");
    exporter.scrape_until("only the links to $cbs", |_| bus.open_links() == 2).await;
}

#[tokio::test]
async fn the_cache_of_links_is_bounded() {
    let bus = namespace(&[]).await;
    for number in 0..400 {
        bus.create_queue(&format!("q{number}"), Settings::default());
        bus.send(&format!("q{number}"), Message::new());
    }
    let exporter = launch(&bus, "credits_per_second: 100000\nmin_interval: 1h").serve().await;
    let done = |scrape: &Scrape| scrape.all("detail_up", &[("detail", "retries")]).len() == 400;
    let scrape = exporter.scrape_until("every survey", done).await;
    assert_eq!((scrape.all(AGE, &[]).len(), scrape.errors("connection")), (400, 0.0));
    lab::wait::until("links to close", async || {
        let open = bus.open_links();
        (open <= 2 * 257).then_some(()).ok_or(open.to_string())
    })
    .await;
}

#[tokio::test]
async fn batches_shrink_to_fit_large_messages_and_a_huge_one_is_refused_once() {
    let bus = namespace(&["large", "huge"]).await;
    bus.send_many("large", 12, Message::new().body_size(2 << 20).ago(minutes(20)));
    bus.send("huge", Message::new().body_size(17 << 20));
    let watch = Watch::start(&bus, "timeout: 60s").await;
    let done = |scrape: &Scrape| {
        scrape.detail_up("percentiles", "large") == Some(1.0) && scrape.errors("limit") > 0.0
    };
    watch.exporter.scrape_until("both outcomes", done).await;
    let scrape = watch.refresh().await;
    assert_eq!((scrape.minutes("large"), scrape.minutes("huge")), (Some(20), None));
    assert_eq!(scrape.errors("limit"), 1.0);
    assert!(
        bus.requests().iter().all(|request| request.path != "large" || request.bytes < 3 << 20)
    );
    assert!(watch.exporter.server.log().contains("16 MiB"));
}

#[tokio::test]
async fn a_silent_port_costs_one_timeout_and_no_counts() {
    let bus = namespace(&["a", "b", "c"]).await;
    ["a", "b", "c"].into_iter().for_each(|queue| drop(bus.send_many(queue, 1, Message::new())));
    let silent = lab::http::listen();
    let keys = format!("amqp_url: amqps://{}\ntimeout: 3s", silent.local_addr().unwrap());
    let exporter = launch(&bus, &keys).serve().await;
    let scrape = exporter
        .scrape_until("the failure", |_| exporter.server.log().contains("websockets: true"))
        .await;
    assert_eq!(scrape.all("backlog_messages", &[]).len(), 3);
    assert_eq!(scrape.value("source_requests_total", &[("operation", "connect")]), Some(1.0));
}

#[tokio::test]
async fn a_broker_that_ignores_the_sequence_number_causes_no_loop() {
    let bus = stalled().await;
    poison(&bus, "orders", 3, "Old");
    bus.behave(|bus| bus.ignore_sequence_number = true);
    let scrape = Watch::start(&bus, "").await.refresh().await;
    assert_eq!(
        (scrape.minutes("orders"), scrape.detail_up("flow", "orders")),
        (Some(20), Some(0.0))
    );
    assert!(bus.requests().len() < 20);
}
