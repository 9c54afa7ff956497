//! When CloudWatch is asked for an age, and what is made of its answer.

use std::collections::BTreeSet;

use crate::timeline::{Timeline, is_inexact, simulator};
use crate::{errors, minutes};

const AGE: &str = "oldest_message_age_seconds";
const SINCE: &str = "oldest_message_timestamp_seconds";

#[tokio::test]
async fn the_time_since_a_queue_was_empty_stands_in_for_three_minutes() {
    let aws = simulator().await;
    let orders = aws.create("orders");
    let mut time = Timeline::start(&aws, "").await;
    orders.send(1);

    let scrape = time.skip(2).await;
    assert!((120.0..180.0).contains(&scrape.queue(AGE, "orders").unwrap()));
    assert!(is_inexact(scrape, "orders", AGE));
    assert_eq!(aws.metrics_billed(), 0);

    let scrape = time.skip(2).await;
    assert!((90.0..=240.0).contains(&scrape.queue(AGE, "orders").unwrap()));
    assert!(!is_inexact(scrape, "orders", AGE));
    assert_eq!(aws.metrics_billed(), 1);
}

#[tokio::test]
async fn a_stand_in_never_puts_a_healthy_queue_past_a_short_objective() {
    let aws = simulator().await;
    let orders = aws.create("orders");
    let mut time = Timeline::start(&aws, "queues:\n  - {match: '*', max_age: 90s}").await;
    orders.phantom_in_flight(3);
    for _ in 0..6 {
        let age = time.minute().await.queue(AGE, "orders");
        assert!(age.is_none_or(|age| age < 90.0), "{age:?}");
    }
    assert_eq!(time.last.queue(AGE, "orders"), Some(0.0));
}

#[tokio::test]
async fn each_queue_is_asked_about_as_often_as_its_age_could_matter() {
    let aws = simulator().await;
    let healthy = aws.create("healthy").send_aged(1, minutes(4));
    aws.create("stalled").send_aged(1, minutes(30));
    aws.create("held-dlq").send_aged(1, minutes(600));
    let mut time = Timeline::start(&aws, "").await;
    let scrape = time.run(62, || drop((healthy.send(1), healthy.consume(1)))).await;

    let held_for = scrape.queue("dead_letter_oldest_age_seconds", "held-dlq").unwrap();
    assert!((held_for / 60.0 - 662.0).abs() < 2.0, "{held_for}");
    assert!((13..=14).contains(&time.asked("healthy", "Age")));
    assert_eq!(time.asked("stalled", "Age"), 63);
    assert_eq!(time.asked("held-dlq", "Age"), 2);
}

#[tokio::test]
async fn the_timestamp_of_a_stalled_queue_stands_still_under_jitter() {
    let aws = simulator().await;
    aws.faults(|faults| (faults.cloudwatch_jitter, faults.wobble) = (60, 0.5));
    let sent = aws.now() - 1800;
    let orders = aws.create("orders").send_aged(1, minutes(30)).send_aged(5, minutes(10));
    let mut time = Timeline::start(&aws, "").await;

    let mut seen = BTreeSet::new();
    for _ in 0..30 {
        seen.insert(time.minute().await.queue(SINCE, "orders").unwrap() as i64);
    }
    assert!(seen.len() == 1 && seen.iter().all(|since| (since - sent).abs() <= 62), "{seen:?}");

    orders.consume(1);
    let moved = time.run(4, || ()).await.queue(SINCE, "orders").unwrap() as i64;
    assert!((moved - sent - 1200).abs() <= 62);
}

#[tokio::test]
async fn a_datapoint_from_before_the_queue_was_empty_is_dropped() {
    let aws = simulator().await;
    let orders = aws.create("orders").send_aged(5, minutes(60)).cloudwatch_lag(minutes(5));
    let mut time = Timeline::start(&aws, "").await;
    assert!(time.last.queue(AGE, "orders").unwrap() > 3000.0);

    orders.consume(5);
    assert_eq!(time.minute().await.queue(AGE, "orders"), Some(0.0));
    orders.send(1);
    let mut absent = 0;
    for _ in 0..9 {
        let age = time.minute().await.queue(AGE, "orders");
        assert!(age.is_none_or(|age| age < 600.0), "{age:?}");
        absent += usize::from(age.is_none());
    }
    assert!(absent > 0 && time.last.queue(AGE, "orders").is_some());
}

#[tokio::test]
async fn a_recreated_queue_does_not_inherit_the_age_of_its_predecessor() {
    let aws = simulator().await;
    let orders = aws.create("orders").send_aged(5, minutes(60)).cloudwatch_lag(minutes(4));
    let mut time = Timeline::start(&aws, "").await;

    // CloudWatch keeps the old queue's datapoints under the same name.
    time.skip(2).await;
    orders.purge().attribute("CreatedTimestamp", aws.now()).send(1);
    for _ in 0..8 {
        let age = time.minute().await.queue(AGE, "orders");
        assert!(age.is_none_or(|age| age < 600.0), "{age:?}");
    }
    assert!(time.last.queue(AGE, "orders").is_some());
}

#[tokio::test]
async fn each_result_has_its_own_status_and_pages_are_followed() {
    let aws = simulator().await;
    aws.faults(|faults| faults.cloudwatch_page = 2);
    let names = ["broken", "forbidden", "waking", "x", "y"];
    let [broken, forbidden, waking, ..] = names.map(|n| aws.create(n).send_aged(1, minutes(30)));
    broken.cloudwatch_status(Some("InternalError"));
    forbidden.cloudwatch_status(Some("Forbidden"));
    waking.cloudwatch_lag(minutes(15));
    let mut time = Timeline::start(&aws, "").await;

    for (queue, readable) in names.into_iter().zip([false, false, false, true, true]) {
        assert_eq!(time.last.queue(AGE, queue).is_some(), readable, "{queue}");
        assert_eq!(time.last.queue("detail_up", queue), Some(f64::from(readable)), "{queue}");
        assert_eq!(time.last.queue("backlog_messages", queue), Some(1.0));
    }
    assert!(errors(&time.last, "server") > 0.0 && errors(&time.last, "denied") > 0.0);

    broken.cloudwatch_status(None);
    assert!(time.minute().await.queue(AGE, "broken").is_some());
    broken.cloudwatch_status(Some("InternalError"));
    assert_eq!(time.minute().await.queue(AGE, "broken"), None);
}

#[tokio::test]
async fn without_the_cloudwatch_right_counts_work_and_the_right_is_named_once() {
    let aws = simulator().await;
    aws.faults(|faults| faults.denied = ["cloudwatch:GetMetricData"].into());
    for name in ["a", "b", "a-dlq"] {
        aws.create(name).send_aged(2, minutes(30));
    }
    let mut time = Timeline::start(&aws, "queues:\n  - {match: a, flow: true}").await;
    let scrape = time.run(5, || ()).await;

    assert_eq!(scrape.queue("backlog_messages", "a"), Some(2.0));
    assert_eq!(scrape.queue(AGE, "a"), None);
    assert_eq!(scrape.value("source_up", &[]), Some(1.0));
    assert_eq!(
        scrape.value("source_cost_units_total", &[("unit", "cloudwatch_metrics")]),
        Some(0.0)
    );
    let log = time.exporter.server.log();
    assert_eq!(log.matches("cloudwatch:GetMetricData").count(), 1, "{log}");

    aws.faults(|faults| faults.denied.clear());
    assert!(time.minute().await.queue(AGE, "a").is_some());
}

#[tokio::test]
async fn cloudwatch_can_be_turned_off() {
    let aws = simulator().await;
    aws.create("orders").send_aged(2, minutes(30));
    let mut time = Timeline::start(&aws, "    cloudwatch: false").await;
    let scrape = time.minute().await;
    assert_eq!(scrape.queue("backlog_messages", "orders"), Some(2.0));
    assert_eq!((scrape.queue(AGE, "orders"), scrape.queue("detail_up", "orders")), (None, None));
    assert_eq!(aws.count("cloudwatch:"), 0);
}

#[tokio::test]
async fn a_clock_that_is_off_or_jumps_changes_no_age() {
    for offset in [-7200, 7200] {
        let aws = simulator().await;
        aws.faults(|faults| faults.clock_offset = offset);
        let orders = aws.create("orders").send_aged(1, minutes(30));
        let mut time = Timeline::start(&aws, "").await;
        assert!((1650.0..1800.0).contains(&time.last.queue(AGE, "orders").unwrap()), "{offset}");

        aws.faults(|faults| faults.clock_offset -= 86_400);
        orders.purge().send_aged(1, minutes(10));
        assert!((450.0..700.0).contains(&time.minute().await.queue(AGE, "orders").unwrap()));
    }
}
