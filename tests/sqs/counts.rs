//! Discovery, counts and a first age.

use lab::sqs::{Listing, Simulator};

use crate::{errors, info, minutes, watching};

#[tokio::test]
async fn counts_settings_and_age_are_exported() {
    let aws = Simulator::start().await;
    let dead = aws.create("failed");
    let orders = aws.create("orders").redrive_to(&dead, 4).attribute("DelaySeconds", 10);
    orders.send_aged(7, minutes(20)).delayed(3).receive(2);
    aws.create("idle");

    let exporter = watching(&aws.url(), "").serve().await;
    let has_age =
        |s: &lab::scrape::Scrape| s.queue("oldest_message_age_seconds", "orders").is_some();
    let scrape = exporter.scrape_until("an age", has_age).await;

    for (metric, value) in [
        ("backlog_messages", 7.0),
        ("in_flight_messages", 2.0),
        ("in_flight_limit_messages", 120_000.0),
        ("scheduled_messages", 3.0),
        ("lock_duration_seconds", 30.0),
        ("retention_seconds", 345_600.0),
        ("delivery_limit", 4.0),
    ] {
        assert_eq!(scrape.queue(metric, "orders"), Some(value), "{metric}");
    }
    let since = scrape.queue("oldest_message_timestamp_seconds", "orders").unwrap();
    assert!((1200.0..1300.0).contains(&(aws.now() as f64 - since)));
    assert!(
        (1140.0..1300.0).contains(&scrape.queue("oldest_message_age_seconds", "orders").unwrap())
    );
    assert_eq!(scrape.queue("expiry_timestamp_seconds", "orders"), Some(since - 10.0 + 345_600.0));
    assert_eq!(scrape.queue("oldest_message_age_seconds", "idle"), Some(0.0));
    assert_eq!(info(&scrape, "failed", "kind"), Some("dead_letter_queue"));

    let asked: Vec<_> = aws.calls().into_iter().flat_map(|call| call.metrics).collect();
    assert!(asked.iter().all(|(queue, _)| queue == "orders"), "empty queues cost nothing");
    let billed = scrape.value("source_cost_units_total", &[("unit", "cloudwatch_metrics")]);
    assert_eq!(billed, Some(aws.metrics_billed() as f64));
}

#[tokio::test]
async fn discovery_goes_past_a_thousand_queues_and_ages_go_500_to_a_call() {
    let aws = Simulator::start().await;
    for queue in aws.create_many("q", 1203) {
        queue.send_aged(1, minutes(2));
    }
    let exporter = watching(&aws.url(), "    timeout: 60s").serve().await;
    let ages = |scrape: &lab::scrape::Scrape| scrape.all("oldest_message_age_seconds", &[]).len();
    let scrape = exporter.scrape_until("every age", |scrape| ages(scrape) == 1203).await;

    assert_eq!(scrape.value("source_queues", &[]), Some(1203.0));
    let batches = aws.calls().into_iter().map(|call| call.metrics.len());
    assert_eq!(batches.max(), Some(500));
    assert_eq!(aws.metrics_billed(), 1203);
}

#[tokio::test]
async fn a_denied_or_deleted_queue_affects_no_other() {
    let aws = Simulator::start().await;
    let [denied, deleted, _] = ["denied", "deleted", "fine"].map(|name| aws.create(name).send(7));
    let exporter = watching(&aws.url(), "").serve().await;
    exporter.scrape_until("counts", |s| s.all("backlog_messages", &[]).len() == 3).await;

    denied.denied(true);
    deleted.remove();
    let scrape = exporter
        .scrape_until("both", |s| {
            info(s, "deleted", "kind").is_none() && s.queue("queue_up", "denied") == Some(0.0)
        })
        .await;
    assert_eq!(scrape.queue("backlog_messages", "denied"), None);
    assert_eq!(scrape.queue("backlog_messages", "fine"), Some(7.0));
    assert_eq!(scrape.value("source_up", &[]), Some(1.0));
    assert!(errors(&scrape, "denied") > 0.0);

    denied.denied(false).send(92);
    exporter
        .scrape_until("recovery", |s| s.queue("backlog_messages", "denied") == Some(99.0))
        .await;
}

#[tokio::test]
async fn listings_that_skip_repeat_or_never_end_lose_no_queue() {
    let aws = Simulator::start().await;
    let queues = aws.create_many("q", 20);
    let exporter = watching(&aws.url(), "").serve().await;
    exporter.scrape_until("counts", |s| s.all("backlog_messages", &[]).len() == 20).await;

    let listings = [Listing::Skips(0.5), Listing::Skips(1.0), Listing::Repeats, Listing::NeverEnds];
    for (round, listing) in listings.into_iter().enumerate() {
        aws.faults(|faults| faults.listing = listing);
        queues.iter().for_each(|queue| drop(queue.send(1)));
        let listed = aws.count("sqs:ListQueues");
        exporter
            .scrape_until("new counts", |scrape| {
                let backlogs = scrape.all("backlog_messages", &[]);
                assert_eq!(backlogs.len(), 20, "{listing:?}");
                aws.count("sqs:ListQueues") > listed + 10
                    && backlogs.iter().all(|sample| sample.value == round as f64 + 1.0)
            })
            .await;
    }
    assert!(errors(&exporter.scrape().await, "invalid_reply") > 0.0);
    assert!(exporter.server.log().contains("does not end"));
}

#[tokio::test]
async fn a_prefix_narrows_the_listing_and_filtered_queues_cost_no_request() {
    let aws = Simulator::start().await;
    for name in ["orders", "orders-tmp", "payments"] {
        aws.create(name);
    }
    let more = "    prefix: orders\n    exclude: ['*-tmp']";
    let exporter = watching(&aws.url(), more).serve().await;
    let scrape =
        exporter.scrape_until("counts", |s| s.queue("queue_up", "orders") == Some(1.0)).await;

    assert_eq!(scrape.all("queue_info", &[]).len(), 1);
    assert!(aws.calls().iter().all(|call| call.subject == "orders"), "{:?}", aws.calls());
}

#[tokio::test]
async fn queue_urls_need_no_listing_and_a_missing_one_stays_visible() {
    let aws = Simulator::start().await;
    aws.create("orders").send_aged(2, minutes(5));
    aws.create("shared").send_aged(1, minutes(90));
    aws.create_in("999999999999", "shared").send(4);
    aws.faults(|faults| faults.denied = ["sqs:ListQueues"].into());
    let (orders, typo) = (aws.queue_url("orders"), aws.queue_url("typo"));
    let more = format!("    queue_urls: [{orders}/, {typo}, {}/999999999999/shared]", aws.url());
    let exporter = watching(&aws.url(), &more).serve().await;
    let scrape = exporter
        .scrape_until("an age", |s| s.queue("oldest_message_age_seconds", "orders").is_some())
        .await;

    assert_eq!(aws.count("sqs:ListQueues"), 0);
    assert_eq!(scrape.queue("queue_up", "typo"), Some(0.0));
    assert_eq!(scrape.queue("backlog_messages", "shared"), Some(4.0));
    // Our own account's queue of that name must not lend it its age.
    assert_eq!(scrape.queue("oldest_message_age_seconds", "shared"), None);
}

#[tokio::test]
async fn the_region_variable_alone_is_a_configuration() {
    let aws = Simulator::start().await;
    aws.create("orders").send(1);
    let launch = lab::queuewatch!().env("QUEUEWATCH_SQS_REGION", "eu-west-1");
    let exporter = launch.env("AWS_ENDPOINT_URL", aws.url()).serve().await;
    let labels = [("source", "eu-west-1"), ("system", "sqs"), ("queue", "orders")];
    exporter.scrape_until("counts", |s| s.value("backlog_messages", &labels) == Some(1.0)).await;
}
