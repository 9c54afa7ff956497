//! The ways to sign in, and what must never leak.

use lab::entra::Entra;

use super::*;

async fn shop() -> ServiceBus {
    let bus = namespace(&["orders", "other"]).await;
    bus.create_topic("events", Settings::default());
    bus.create_subscription("events", "audit", Settings::default());
    ["orders", "events"]
        .into_iter()
        .for_each(|path| drop(bus.send_many(path, 1, Message::new().ago(minutes(20)))));
    bus
}

fn key(bus: &ServiceBus) -> String {
    bus.connection_string().split_once("SharedAccessKey=").unwrap().1.into()
}

#[tokio::test]
async fn a_ready_signature_for_one_entity_reads_that_entity() {
    let bus = shop().await;
    let token =
        lab::servicebus::signature(&key(&bus), "sb://localhost/orders", bus.now() + minutes(60));
    let string =
        format!("Endpoint=sb://localhost/;SharedAccessSignature={token};EntityPath=orders");
    let watch = Watch::start(&bus, &format!("connection_string: '{string}'")).await;
    let scrape = watch.refresh().await;
    assert_eq!((scrape.all("queue_info", &[]).len(), scrape.minutes("orders")), (1, Some(20)));

    bus.advance(minutes(61));
    assert_eq!(watch.refresh().await.value("source_up", &[]), Some(0.0));
    assert!(watch.exporter.server.log().contains("has expired"));
}

#[tokio::test]
async fn named_entities_need_no_right_to_list() {
    let bus = shop().await;
    bus.behave(|bus| bus.list = false);
    for names in [
        "ORDERS, events/Subscriptions/audit",
        "orders, events",
        "orders, events, events/subscriptions/audit",
    ] {
        let watch = Watch::start(&bus, &format!("entities: [{names}, typo]")).await;
        let scrape = watch.refresh().await;
        assert_eq!(
            ["orders", "events/subscriptions/audit"].map(|path| scrape.minutes(path)),
            [Some(20); 2],
            "{scrape}"
        );
        assert_eq!(
            [scrape.queue("queue_up", "typo"), scrape.queue("queue_up", "other")],
            [Some(0.0), None]
        );
    }
}

#[tokio::test]
async fn one_denied_topic_affects_no_other_entity() {
    let bus = shop().await;
    let watch = Watch::start(&bus, "").await;
    watch.refresh().await;
    bus.behave(|bus| bus.denied.push("events".into()));
    let scrape = watch.refresh().await;
    assert_eq!(
        ["orders", "events/subscriptions/audit"].map(|path| scrape.queue("queue_up", path)),
        [Some(1.0), Some(0.0)]
    );
}

#[tokio::test]
async fn a_rotated_key_is_read_from_its_file() {
    let bus = shop().await;
    let keys = format!("{QUICK}\nconnection_string_file: secret");
    let watch =
        Watch::of(&bus, launch(&bus, &keys).file("secret", bus.connection_string() + ";\r\n"))
            .await;
    assert_eq!(watch.refresh().await.minutes("orders"), Some(20));
    bus.behave(|bus| bus.key = "rotated".into());
    assert!(watch.refresh().await.errors("unauthenticated") > 0.0);

    std::fs::write(watch.exporter.server.folder().join("secret"), bus.connection_string()).unwrap();
    bus.drop_connections();
    assert_eq!(watch.refresh().await.minutes("orders"), Some(20));
}

#[tokio::test]
async fn variables_alone_are_a_configuration() {
    let bus = shop().await;
    let launch = lab::queuewatch!().envs([
        ("SERVICEBUS_CONNECTION_STRING", bus.connection_string()),
        ("QUEUEWATCH_SERVICEBUS_MANAGEMENT_URL", bus.management_url()),
        ("QUEUEWATCH_SERVICEBUS_AMQP_URL", bus.amqp_url()),
        ("QUEUEWATCH_SERVICEBUS_ENTITIES", "orders, other".into()),
        ("QUEUEWATCH_CREDITS_PER_SECOND", "40".into()),
    ]);
    let scrape = Watch::of(&bus, launch).await.refresh().await;
    assert_eq!(scrape.value("source_queues", &[("source", "localhost")]), Some(2.0));
    assert_eq!(scrape.value("source_budget_units_per_second", &[]), Some(40.0));
}

#[tokio::test]
async fn entra_tokens_are_renewed_on_the_open_connection() {
    let (bus, entra) = (shop().await, Entra::start().await);
    entra.set_lifetime(Duration::from_secs(8));
    let keys = format!("{QUICK}\nnamespace: localhost\ninclude: [orders]");
    let watch = Watch::of(&bus, launch(&bus, &keys).envs(entra.workload_identity_env())).await;
    let outlived =
        |scrape: &Scrape| entra.issued().len() >= 3 && scrape.minutes("orders").is_some();
    watch.exporter.scrape_until("two renewals", outlived).await;
    let puts =
        bus.requests().into_iter().filter(|request| request.operation == Operation::PutToken);
    assert!(puts.count() >= 2 && bus.connections() == 1);
}

#[tokio::test]
async fn no_secret_payload_id_or_description_is_shown_anywhere() {
    let bus = shop().await;
    bus.behave(|bus| bus.key = "MARKER-key".into());
    let message = Message::new().id("MARKER-retry-1").body("MARKER").property("Customer", "MARKER");
    let sequences = bus.send_many("orders", 2, message);
    bus.dead_letter("orders", sequences[0], Some("No stock for MARKER"), Some("MARKER"));
    let traced = || launch(&bus, QUICK).env("QUEUEWATCH_LOG_LEVEL", "trace");
    let watch = Watch::of(&bus, traced()).await;
    let mut shown = String::new();
    let faults: [fn(&mut lab::servicebus::Behaviour); 3] =
        [|_| {}, |bus| bus.listen = false, |bus| bus.manage = false];
    for fault in faults {
        bus.behave(fault);
        shown += &(watch.refresh().await.text + &watch.exporter.get("/").await);
        for command in [&["check"][..], &["status", "--json", "--all"]] {
            let output = traced().run(command).await;
            shown += &(output.stdout + &output.stderr);
        }
    }
    shown += &watch.exporter.server.log();
    assert!(shown.contains("reason=\"other\"") && shown.contains("may not peek"));
    assert!(!shown.contains("MARKER") && !shown.contains("sig="));
}
