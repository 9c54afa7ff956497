//! Sent, deleted, redelivered and dropped.

use lab::sqs::Flow;

use crate::minutes;
use crate::timeline::{Timeline, is_inexact, simulator};

const CHOSEN: &str = "queues:\n  - {match: 'orders*', flow: true}";

#[tokio::test]
async fn each_datapoint_counts_once_also_when_it_is_late_or_grows() {
    let aws = simulator().await;
    let orders = aws.create("orders.fifo").flow(minutes(5), Flow { sent: 1000, ..Flow::default() });
    aws.create("other").flow(minutes(0), Flow { sent: 1, ..Flow::default() });
    let mut time = Timeline::start(&aws, CHOSEN).await;

    time.run(10, || drop((orders.send(7), orders.consume(7)))).await;
    orders.flow(minutes(8), Flow { sent: 2, deduplicated: 3, ..Flow::default() });
    orders.cloudwatch_lag(minutes(12));
    time.run(5, || drop((orders.send(1), orders.consume(1)))).await;
    time.run(16, || ()).await;
    // Nobody scrapes for two hours.
    orders.send(100).consume(100);
    let scrape = time.skip(120).await;

    let figures =
        ["enqueued_total", "dequeued_total", "redelivered_total", "duplicates_dropped_total"];
    let values = figures.map(|metric| scrape.queue(metric, "orders.fifo"));
    assert_eq!(values, [177.0, 175.0, 0.0, 3.0].map(Some));
    assert_eq!(scrape.queue("enqueued_total", "other"), None);
    assert_eq!(time.asked("other", ""), 0);
}

#[tokio::test]
async fn messages_in_flight_are_not_redeliveries() {
    let aws = simulator().await;
    let orders = aws.create("orders");
    let mut time = Timeline::start(&aws, CHOSEN).await;
    orders.send(200).receive(200);
    time.run(40, || ()).await;
    orders.delete(200);
    let scrape = time.run(35, || ()).await;
    assert_eq!(scrape.queue("dequeued_total", "orders"), Some(200.0));
    assert_eq!(scrape.queue("redelivered_total", "orders"), Some(0.0));
}

#[tokio::test]
async fn a_poison_message_that_the_age_hides_shows_as_redeliveries_with_no_configuration() {
    let aws = simulator().await;
    let poisoned = aws.create("poisoned").send(1);
    let fast = aws.create("fast").phantom_in_flight(2);
    let traffic = || {
        poisoned.release(poisoned.receive(1));
        poisoned.release(poisoned.receive(1));
        fast.send(50).consume(50);
    };
    let mut time = Timeline::start(&aws, "").await;
    let scrape = time.run(30, traffic).await;

    assert_eq!(scrape.queue("oldest_message_age_seconds", "poisoned"), Some(0.0));
    assert!(is_inexact(scrape, "poisoned", "oldest_message_age_seconds"));
    let redelivered = scrape.queue("redelivered_total", "poisoned").unwrap();
    assert!((45.0..=60.0).contains(&redelivered), "{redelivered}");
    // A fast consumer looks the same until its flow is read, once.
    assert_eq!(scrape.queue("redelivered_total", "fast"), None);
    assert_eq!(time.asked("fast", "Received"), 1);

    poisoned.purge();
    assert_eq!(time.run(40, || ()).await.queue("redelivered_total", "poisoned"), None);
}

#[tokio::test]
async fn a_queue_that_dead_letters_has_its_flow_read_for_a_while() {
    let aws = simulator().await;
    let orders = aws.create("orders").redrive_to(&aws.create("parked"), 3);
    let mut time = Timeline::start(&aws, "").await;
    assert_eq!(time.run(3, || ()).await.queue("enqueued_total", "orders"), None);

    orders.send(1).dead_letter(1);
    time.minute().await;
    orders.send(4).consume(4);
    assert_eq!(time.run(6, || ()).await.queue("enqueued_total", "orders"), Some(4.0));
    assert_eq!(time.run(36, || ()).await.queue("enqueued_total", "orders"), None);
}
