//! Oldest age, percentiles, flow and retries.

use jiff::SignedDuration;

use super::*;

const PERCENTILES: &str = "message_age_seconds";

#[tokio::test]
async fn only_waiting_messages_have_an_age() {
    let bus = namespace(&["orders", "deferred", "retried", "empty"]).await;
    let ago = |count| Message::new().ago(minutes(count));
    for queue in ["orders", "deferred"] {
        bus.defer(queue, bus.send(queue, ago(90)));
    }
    bus.send("orders", ago(80).time_to_live(minutes(1)));
    bus.send("orders", ago(70).scheduled(bus.now() + minutes(60)));
    let sent = bus.now() - minutes(20);
    bus.send("orders", Message::new().at(sent).time_to_live(minutes(100_000)));
    bus.send("retried", ago(60).scheduled(bus.now() - minutes(10)));

    let scrape = Watch::start(&bus, "").await.refresh().await;
    let ages = ["orders", "deferred", "retried", "empty"].map(|queue| scrape.minutes(queue));
    assert_eq!(ages, [20, 0, 10, 0].map(Some), "{scrape}");
    let sent = sent.as_millisecond() as f64 / 1000.0;
    assert_eq!(scrape.queue("oldest_message_timestamp_seconds", "orders"), Some(sent));
    assert_eq!(
        scrape.queue("expiry_timestamp_seconds", "orders").map(f64::floor),
        Some(sent.floor() + 6e6)
    );
    assert!(scrape.all("inexact", &[("metric", AGE)]).is_empty());
    assert!(bus.requests().iter().all(|request| request.path != "empty"));
}

#[tokio::test]
async fn ten_thousand_messages_ahead_of_the_oldest_are_read_once() {
    let bus = namespace(&["orders"]).await;
    let old = Message::new().ago(minutes(600));
    bus.send_many("orders", 5000, old.clone().scheduled(bus.now() + minutes(600)));
    bus.send_many("orders", 5000, old)
        .into_iter()
        .for_each(|sequence| bus.defer("orders", sequence));
    bus.send("orders", Message::new().ago(minutes(60)));
    bus.send_many("orders", 500, Message::new());

    let watch = Watch::start(&bus, "").await;
    let exact = |scrape: &Scrape| {
        assert!(scrape.minutes("orders") < Some(70));
        scrape.minutes("orders") >= Some(60) && !scrape.is_inexact(AGE, "orders")
    };
    watch.exporter.scrape_until("the exact age", exact).await;
    watch.refresh().await;
    assert!(watch.credits_of_peeks().await <= 3);
}

#[tokio::test]
async fn percentiles_are_exact_when_small_and_marked_when_large() {
    let bus = namespace(&["small", "large"]).await;
    for age in (1..=100).rev() {
        bus.send("small", Message::new().ago(minutes(age * 10)));
        bus.send_many("large", 50, Message::new().ago(minutes(age * 10)));
    }
    bus.behave(|bus| bus.short_batches = true);
    let watch = Watch::start(&bus, "").await;
    let scrape = watch.refresh().await;
    for queue in ["small", "large"] {
        let ages = scrape.by(PERCENTILES, queue, "percentile");
        assert_eq!((ages["50"] / 600, ages["95"] / 600), (50, 95));
        assert_eq!(scrape.is_inexact(PERCENTILES, queue), queue == "large");
    }
    let requests = bus.requests();
    assert!(requests.iter().filter(|r| r.path == "large").map(|r| r.credits).sum::<u32>() <= 100);
    assert_eq!(watch.credits_of_peeks().await, 4, "an age and a look past the end, for each");
}

#[tokio::test]
async fn flow_follows_sequence_numbers_and_catches_up_after_a_blind_spell() {
    let bus = namespace(&["orders", "quiet"]).await;
    let drain =
        |count| (0..count).for_each(|_| bus.complete("orders", bus.head("orders").unwrap()));
    let watch = Watch::start(&bus, "").await;
    let flow = async |queue| {
        let scrape = watch.refresh().await;
        ["enqueued_total", "dequeued_total"]
            .map(|metric| scrape.queue(metric, queue).map(|total| total as u64))
    };
    bus.send_many("orders", 40, Message::new());
    assert_eq!(flow("orders").await, [Some(0), Some(0)]);
    bus.send_many("orders", 300, Message::new());
    drain(25);
    assert_eq!(flow("orders").await, [Some(300), Some(25)]);
    bus.send_many("orders", 7, Message::new());
    drain(322);
    assert_eq!(flow("orders").await, [Some(300), Some(340)]);
    bus.send("orders", Message::new());
    assert_eq!(flow("orders").await, [Some(308), Some(347)]);

    assert_eq!(flow("quiet").await, [None, None]);
    poison(&bus, "quiet", 4, "Rejected");
    assert_eq!(flow("quiet").await, [Some(4), Some(4)]);
}

#[tokio::test]
async fn retries_come_from_delivery_counts_and_scheduled_copies() {
    let bus = namespace(&["orders"]).await;
    let later = || Message::new().scheduled(bus.now() + minutes(30));
    bus.send("orders", later().property("RetryAttempt", 2));
    bus.send("orders", later().property("MT-Redelivery-Count", "2"));
    bus.send("orders", later().id("order-7-retry-2-retry-45"));
    bus.send("orders", later());
    bus.abandon("orders", bus.send("orders", Message::new()));
    let watch = Watch::start(&bus, "").await;
    let retrying = async || watch.refresh().await.by("retrying_messages", "orders", "attempt");
    assert_eq!(retrying().await, tally([("1", 1), ("2", 2), ("10+", 1)]));

    bus.messages("orders").iter().for_each(|held| bus.complete("orders", held.sequence));
    assert_eq!(retrying().await, tally([]));
}

#[tokio::test]
async fn entities_that_must_not_be_peeked_keep_their_counts_and_say_why() {
    let bus = namespace(&["forwarding"]).await;
    let idle = |days: u64| Settings {
        auto_delete_on_idle: Some(minutes(days * 1440)),
        ..Settings::default()
    };
    bus.create_queue("temporary", idle(29));
    bus.create_queue("masstransit", idle(427));
    bus.create_queue("sessions", Settings { requires_session: true, ..Settings::default() });
    bus.create_queue("partitioned", Settings { partitions: 4, ..Settings::default() });
    bus.create_topic("fleeting", idle(1));
    let inherits = bus.create_subscription("fleeting", "s", Settings::default());
    let skipped = ["forwarding", "temporary", &inherits];
    let peeked = ["masstransit", "sessions", "partitioned"];
    for path in skipped.iter().chain(&peeked) {
        bus.send_many(path, 8, Message::new().ago(minutes(20)));
    }
    poison(&bus, "temporary", 1, "Rejected");
    bus.configure("forwarding", |queue| queue.forward_to = Some("sessions".into()));

    let watch = Watch::start(&bus, "").await;
    let scrape = watch.refresh().await;
    for path in skipped {
        assert_eq!(
            (scrape.queue("backlog_messages", path), scrape.minutes(path)),
            (Some(8.0), None)
        );
        assert_eq!(scrape.detail_up("age", path), Some(0.0));
        assert!(bus.attached().iter().all(|address| !address.starts_with(path)));
    }
    for path in peeked {
        assert_eq!(
            (scrape.minutes(path), scrape.is_inexact(AGE, path)),
            (Some(20), path == "partitioned")
        );
    }
    let status = launch(&bus, QUICK).run(&["status", "--json", "--all"]).await.stdout;
    assert!(status.contains("AutoDeleteOnIdle") && status.contains("auto-forwards"), "{status}");
}

#[tokio::test]
async fn without_peek_no_connection_is_made() {
    let bus = namespace(&["orders"]).await;
    bus.send("orders", Message::new());
    let scrape = Watch::start(&bus, "peek: false").await.refresh().await;
    assert_eq!(scrape.queue("backlog_messages", "orders"), Some(1.0));
    assert_eq!(
        (scrape.minutes("orders"), scrape.detail_up("age", "orders"), bus.connections()),
        (None, None, 0)
    );
}

#[tokio::test]
async fn ages_and_signatures_follow_the_brokers_clock() {
    let bus = namespace(&["orders"]).await;
    let watch = Watch::start(&bus, "").await;
    for hours in [-5, 3, 9] {
        bus.set_clock_offset(SignedDuration::from_hours(hours));
        let sequence = bus.send("orders", Message::new().ago(minutes(20)));
        assert_eq!(watch.refresh().await.minutes("orders"), Some(20), "{hours}");
        bus.complete("orders", sequence);
    }
}

#[tokio::test]
async fn a_recreated_queue_is_read_from_its_new_beginning() {
    let bus = namespace(&["orders"]).await;
    bus.send_many("orders", 10, Message::new())
        .into_iter()
        .for_each(|sequence| bus.defer("orders", sequence));
    poison(&bus, "orders", 3, "Old");
    let watch = Watch::start(&bus, "").await;
    assert_eq!(watch.refresh().await.minutes("orders"), Some(0));

    bus.delete("orders");
    bus.create_queue("orders", Settings::default());
    bus.send("orders", Message::new().ago(minutes(20)));
    poison(&bus, "orders", 3, "New");
    let scrape = watch.refresh().await;
    assert_eq!(
        (scrape.minutes("orders"), scrape.queue("dead_lettered_total", "orders")),
        (Some(20), Some(3.0))
    );
    assert_eq!(scrape.by("dead_letter_reason_messages", "orders", "reason"), tally([("New", 3)]));
}
