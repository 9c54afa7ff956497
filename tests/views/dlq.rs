//! `queuewatch dlq`.

use lab::process::Output;
use lab::servicebus::{Message, ServiceBus, Settings};
use serde_json::{Value, json};

use crate::{HOSTILE, assert_has, assert_inert, bus_with_dead_letters, on_sqs, troubled_region};

async fn dlq(bus: &ServiceBus, args: &[&str]) -> Output {
    let config = bus.source_yaml("shop") + "    credits_per_second: 1000\n";
    lab::queuewatch!().config(config).args(&["dlq", "shop"]).run(args).await
}

async fn listing(bus: &ServiceBus, args: &[&str]) -> Value {
    serde_json::from_str(&dlq(bus, &[args, &["--json"]].concat()).await.success()).unwrap()
}

#[tokio::test]
async fn reasons_come_first_then_twenty_messages_and_nothing_is_touched() {
    let bus = bus_with_dead_letters(&[("Timeout", 4), ("Rejected", 30)]).await;
    let text = dlq(&bus, &["Orders/$DeadLetterQueue"]).await.success();
    assert!(text.starts_with("orders on shop holds 34 dead letters\n"), "{text}");
    let reasons: Vec<_> =
        text.lines().skip_while(|line| !line.contains("COUNT")).skip(1).take(2).collect();
    assert!(reasons[0].starts_with("   30") && reasons[0].ends_with("UTC  Rejected"), "{text}");
    assert!(reasons[1].starts_with("    4") && reasons[1].ends_with("UTC  Timeout"), "{text}");
    assert_eq!(text.matches("because of").count(), 20);
    assert!(!text.contains("PAYLOAD"));
    assert_eq!(bus.dead_letters("orders").len(), 34);
    assert!(bus.attached().iter().all(|node| node == "$cbs" || node.ends_with("$management")));

    let narrowed = listing(&bus, &["orders", "--reason", "Rejected", "--limit", "2"]).await;
    let ids: Vec<_> =
        narrowed["messages"].as_array().unwrap().iter().map(|m| &m["message_id"]).collect();
    assert_eq!(ids, ["Rejected-0", "Rejected-1"]);
    assert_has(
        &dlq(&bus, &["orders", "--reason", "Other"]).await.success(),
        &["None of those read"],
    );
}

#[tokio::test]
async fn it_reads_a_thousand_unless_given_all() {
    let bus = bus_with_dead_letters(&[("Rejected", 1000), ("Late", 50)]).await;
    assert_has(&dlq(&bus, &["orders"]).await.success(), &["1,050 dead letters", "1,000", "--all"]);
    let peeked: u32 = bus.requests().iter().map(|request| request.credits).sum();
    assert!((1000..1100).contains(&peeked), "{peeked} credits");
    let all = listing(&bus, &["orders", "--all"]).await;
    assert_eq!((&all["read"], &all["reasons"][1]["count"]), (&json!(1050), &json!(50)));
}

#[tokio::test]
async fn text_from_messages_cannot_drive_the_terminal() {
    let bus = bus_with_dead_letters(&[]).await;
    let long = HOSTILE.repeat(50);
    let sequence = bus.send("orders", Message::new().id(HOSTILE));
    bus.dead_letter("orders", sequence, Some(HOSTILE), Some(&long));
    let text = dlq(&bus, &["orders"]).await.success();
    assert_inert(&text);
    assert_has(&text, &[r"\u{1b}]0;title", "…"]);

    let json = dlq(&bus, &["orders", "--json"]).await.success();
    assert_inert(&json);
    let message = &serde_json::from_str::<Value>(&json).unwrap()["messages"][0];
    assert_eq!((&message["message_id"], &message["description"]), (&json!(HOSTILE), &json!(long)));
    assert_inert(&dlq(&bus, &[HOSTILE]).await.stderr);
}

#[tokio::test]
async fn forwarded_dead_letters_are_followed_and_a_subscription_is_found() {
    let bus = ServiceBus::start().await;
    bus.create_queue("parked", Settings::default());
    bus.create_queue(
        "orders",
        Settings { forward_dead_letters_to: Some("parked".into()), ..Settings::default() },
    );
    bus.dead_letter("orders", bus.send("orders", Message::new().id("o-1")), Some("Rejected"), None);
    assert_has(
        &dlq(&bus, &["orders"]).await.success(),
        &["parked on shop holds 1 dead letter\n", "o-1"],
    );

    bus.create_topic("events", Settings::default());
    let audit = bus.create_subscription("events", "audit", Settings::default());
    bus.send("events", Message::new().id("e-1"));
    bus.dead_letter(&audit, bus.head(&audit).unwrap(), Some("Rejected"), None);
    assert_has(&dlq(&bus, &["events/Subscriptions/audit"]).await.success(), &["e-1"]);
}

#[tokio::test]
async fn a_wrong_name_or_a_missing_right_is_an_error_that_says_what_to_do() {
    let bus = bus_with_dead_letters(&[("Rejected", 1)]).await;
    let mistyped = dlq(&bus, &["ordres"]).await;
    assert_eq!((mistyped.code, &*mistyped.stdout), (Some(2), ""));
    assert_has(&mistyped.stderr, &["`ordres`", "queuewatch status"]);
    bus.behave(|bus| bus.listen = false);
    let denied = dlq(&bus, &["orders"]).await;
    assert_eq!(denied.code, Some(2));
    assert_has(&denied.stderr, &["Listen"]);
}

#[tokio::test]
async fn sqs_says_why_there_is_no_peek_and_reads_only_the_queues_concerned() {
    let aws = troubled_region().await;
    aws.create_many("other", 50);
    let text = on_sqs(&aws, "").run(&["dlq", "billing", "late"]).await.success();
    assert_has(
        &text,
        &["invoices-dlq on billing holds 37", "has no peek", "The oldest is", "deleted at"],
    );
    assert_eq!(aws.count("sqs:ReceiveMessage"), 0);
    assert!(aws.count("sqs:") < 15, "{} requests", aws.count("sqs:"));
}
