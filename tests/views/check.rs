//! `queuewatch check`.

use lab::sqs::Simulator;

use crate::{assert_has, bus_with_dead_letters, on_sqs, troubled_region, unreachable_yaml};

#[tokio::test]
async fn offline_validates_and_contacts_nothing() {
    let aws = Simulator::start().await;
    let valid = on_sqs(&aws, "").run(&["check", "--offline"]).await.success();
    assert_eq!(valid, "The configuration is valid: 1 source.\n");
    assert!(aws.calls().is_empty());

    let mistyped = on_sqs(&aws, "    exclud: []").run(&["check", "--offline"]).await;
    assert_eq!(mistyped.code, Some(2));
    assert_has(&mistyped.stderr, &["queuewatch.yml:5", "exclud"]);
    let web = on_sqs(&aws, "").run(&["check", "--offline", "--web.config.file", "web.yml"]).await;
    assert_eq!(web.code, Some(2));
    assert_has(&web.stderr, &["web.yml"]);
}

#[tokio::test]
async fn it_shows_cost_findings_unused_entries_and_what_would_page() {
    let aws = troubled_region().await;
    aws.create_many("bare", 8);
    let entries = "queues:\n  - {match: 'ordres*', owner: a}\n  - {match: late, alerts: ticket}";
    let report = on_sqs(&aws, entries).run(&["check"]).await.success();
    assert_has(&report, &["billing (sqs): 14 queues", "one sweep takes about", " and $"]);
    assert_has(
        &report,
        &["Audit findings", "no_dead_letter_queue: billing/bare", " and 3 more", "Fix:"],
    );
    assert_has(
        &report,
        &["match: \"ordres*\"", "would page billing/very-late", "ticket     billing/late"],
    );
    let all = on_sqs(&aws, entries).run(&["check", "--all"]).await.success();
    assert_eq!((report.matches("/bare").count(), all.matches("/bare").count()), (5, 8));
    assert!(!report.contains("match: \"late\"") && !report.contains("billing/busy"), "{report}");
}

#[tokio::test]
async fn each_missing_right_is_named_apart_from_those_that_work() {
    let aws = troubled_region().await;
    aws.faults(|faults| faults.denied = ["cloudwatch:GetMetricData"].into());
    let bus = bus_with_dead_letters(&[("Rejected", 1)]).await;
    bus.behave(|bus| bus.listen = false);
    let output = on_sqs(&aws, &bus.source_yaml("shop")).run(&["check"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(
        &output.stdout,
        &["cloudwatch:GetMetricData", "Listen", "2 sources cannot be read in full"],
    );
    assert_has(&output.stdout, &["FAILED peek orders", "FAILED cloudwatch:"]);
    assert_has(&output.stdout, &["ok     list queues", "ok     sqs:GetQueueAttributes"]);
}

#[tokio::test]
async fn an_entry_is_not_called_unused_while_a_source_is_unreadable() {
    let config = unreachable_yaml() + "queues:\n  - {match: 'public.*', owner: a}";
    let output = lab::queuewatch!().config(config).run(&["check"]).await;
    assert_eq!(output.code, Some(1));
    assert_has(&output.stdout, &["orders-db (outbox)", "Fix:"]);
    assert!(
        !output.stdout.contains("public.*") && !output.stdout.contains("hunter2"),
        "{output:?}"
    );
}
