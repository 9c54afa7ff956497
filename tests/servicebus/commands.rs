//! What the source gives `check` and `dlq`.

use super::*;

#[tokio::test]
async fn check_tries_each_right_and_reads_no_message_for_it() {
    let bus = namespace(&["orders", "error"]).await;
    bus.create_topic("events", Settings::default());
    bus.create_subscription("events", "audit", Settings::default());
    let report = launch(&bus, QUICK).run(&["check"]).await.success();
    for expected in [
        "list queues",
        "list topics",
        "subscriptions of events",
        "peek the dead letters",
        "ServiceControl",
    ] {
        assert!(report.contains(expected), "{expected}: {report}");
    }
    bus.behave(|bus| bus.listen = false);
    let refused = launch(&bus, QUICK).run(&["check"]).await;
    assert!(refused.code != Some(0) && refused.stdout.contains("Listen"), "{refused:?}");
}

#[tokio::test]
async fn dlq_lists_by_reason_up_to_its_limit() {
    let bus = namespace(&["orders"]).await;
    poison(&bus, "orders", 1200, "Rejected");
    let sequence = bus.send("orders", Message::new().id("order-7"));
    bus.abandon("orders", sequence);
    bus.dead_letter("orders", sequence, Some("No stock"), Some("Out of lamps"));
    let before = format!("{:?}", bus.dead_letters("orders"));
    let list = async |flags: &[&str]| {
        let output =
            launch(&bus, QUICK).args(&["dlq", "shop", "orders", "--json"]).run(flags).await;
        serde_json::from_str::<serde_json::Value>(&output.success()).unwrap()
    };
    let some = list(&[]).await;
    assert_eq!((some["held"].as_u64(), some["read"].as_u64()), (Some(1201), Some(1000)));
    assert_eq!(some["messages"].as_array().unwrap().len(), 20);

    let all = list(&["--all", "--reason", "no stock"]).await;
    assert_eq!(all["reasons"][0]["count"], 1200);
    let message = &all["messages"][0];
    assert_eq!([&message["message_id"], &message["description"]], ["order-7", "Out of lamps"]);
    assert_eq!(message["delivery_count"], 1);
    assert_eq!(format!("{:?}", bus.dead_letters("orders")), before);
}
