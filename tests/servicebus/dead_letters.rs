//! Dead letters by reason, and which of them are new.

use super::*;

const HELD: &str = "dead_letter_reason_messages";
const RECENT: &str = "dead_lettered_recent_reason_messages";
const NEW: &str = "dead_lettered_total";

#[tokio::test]
async fn new_dead_letters_are_found_among_old_ones_and_through_a_replay() {
    let bus = namespace(&["orders"]).await;
    let first = poison(&bus, "orders", 300, "Old");
    let slow = bus.send_many("orders", 5, Message::new());
    poison(&bus, "orders", 10, "Old");
    let watch = Watch::start(&bus, "").await;
    assert_eq!(watch.refresh().await.queue(NEW, "orders"), Some(0.0));
    assert!(
        watch.credits_of_peeks().await < 20,
        "only those above the lowest live number are read again"
    );

    for (&replayed, &failed) in first.iter().zip(&slow) {
        bus.replay("orders", replayed);
        bus.dead_letter("orders", failed, Some("System.TimeoutException"), None);
    }
    for _ in 0..2 {
        let scrape = watch.refresh().await;
        assert_eq!(scrape.queue(NEW, "orders"), Some(5.0));
        assert_eq!(scrape.by(RECENT, "orders", "reason"), tally([("System.TimeoutException", 5)]));
        assert_eq!(
            scrape.by(HELD, "orders", "reason"),
            tally([("Old", 305), ("System.TimeoutException", 5)])
        );
    }
}

#[tokio::test]
async fn a_count_that_wobbles_to_zero_makes_nothing_new() {
    let bus = namespace(&["orders"]).await;
    poison(&bus, "orders", 30, "Old");
    let watch = Watch::start(&bus, "").await;
    for reported in [None, Some(Default::default()), None, None] {
        bus.configure("orders", |queue| queue.reported_counts = reported);
        assert_eq!(watch.refresh().await.queue(NEW, "orders"), Some(0.0));
    }
}

#[tokio::test]
async fn the_letters_of_a_partition_that_returns_are_not_new() {
    for limited_from_the_start in [false, true] {
        let bus = namespace(&[]).await;
        bus.create_queue("orders", Settings { partitions: 2, ..Settings::default() });
        poison(&bus, "orders", 1, "Old");
        let watch = Watch::start(&bus, "").await;
        for limited in [limited_from_the_start, true, true, true, false, false] {
            bus.configure("orders", |queue| {
                queue.availability = if limited { "Limited" } else { "Available" };
                queue.reported_counts = limited.then(Default::default);
            });
            watch.refresh().await;
        }
        let scrape = watch.refresh().await;
        assert_eq!(scrape.by(HELD, "orders", "reason"), tally([("Old", 1)]));
        assert_eq!(scrape.queue(NEW, "orders"), Some(0.0));
    }
}

#[tokio::test]
async fn both_subqueues_count_and_free_text_stays_out_of_labels() {
    let bus = namespace(&["orders", "closed"]).await;
    bus.dead_letter("orders", bus.send("orders", Message::new().ago(minutes(90))), None, None);
    poison(&bus, "orders", 2, "No stock for jane@example.com");
    poison(&bus, "orders", 3, "Card declined");
    bus.configure("closed", |queue| queue.status = "Disabled");
    bus.configure("orders", |queue| queue.forward_to = Some("closed".into()));
    bus.send("orders", Message::new());
    assert_eq!(bus.counts("orders").transfer_dead_letter, 1);

    let scrape = Watch::start(&bus, "dead_letter_reasons: [Card declined]").await.refresh().await;
    let reasons = scrape.by(HELD, "orders", "reason");
    assert_eq!((reasons["other"] >= 2, reasons["Card declined"], reasons["none"]), (true, 3, 1));
    assert_eq!(reasons.values().sum::<u64>(), 7);
    assert_eq!(
        scrape.queue("dead_letter_oldest_age_seconds", "orders").map(|age| age as u64 / 600),
        Some(9)
    );
    assert!(!scrape.text.contains("jane"));
}

#[tokio::test]
async fn past_a_thousand_depth_counts_and_reasons_are_a_sample() {
    let bus = namespace(&["orders"]).await;
    let first = poison(&bus, "orders", 1000, "Old");
    let watch = Watch::start(&bus, "").await;
    assert!(!watch.refresh().await.is_inexact(HELD, "orders"));

    poison(&bus, "orders", 500, "Late");
    assert!(watch.credits_of_peeks().await <= 1000);
    poison(&bus, "orders", 20, "Late");
    assert_eq!(watch.credits_of_peeks().await, 0);
    let scrape = watch.refresh().await;
    assert_eq!(
        (scrape.queue(NEW, "orders"), scrape.is_inexact(HELD, "orders")),
        (Some(520.0), true)
    );
    assert_eq!(scrape.by(HELD, "orders", "reason"), tally([("Old", 1000)]));

    first.into_iter().for_each(|sequence| bus.purge("orders", sequence));
    let scrape = watch.refresh().await;
    assert_eq!(
        (scrape.queue(NEW, "orders"), scrape.is_inexact(HELD, "orders")),
        (Some(520.0), false)
    );
    assert_eq!(scrape.by(HELD, "orders", "reason"), tally([("Late", 520)]));
}

#[tokio::test]
async fn a_reading_longer_than_a_round_goes_on_where_it_stopped() {
    let bus = namespace(&["orders"]).await;
    poison(&bus, "orders", 900, "Old");
    let exporter = launch(&bus, "min_interval: 2s").serve().await;
    exporter
        .scrape_until("the reasons", |scrape| {
            scrape.by(HELD, "orders", "reason") == tally([("Old", 900)])
        })
        .await;
    let peeks = bus.requests().into_iter().filter(|request| request.operation == Operation::Peek);
    assert!(peeks.map(|peek| peek.credits).sum::<u32>() < 920 && bus.peak_credits() <= 100);
}

#[tokio::test]
async fn error_queues_show_their_frameworks_reasons() {
    let bus = namespace(&["pay", "pay_error"]).await;
    for (header, reason) in [
        ("MT-Fault-ExceptionType", "System.FormatException"),
        ("MT-Reason", "fault"),
        ("NServiceBus.ExceptionInfo.ExceptionType", "Shop.OutOfStock"),
        ("exception-type", "Shop.OutOfStock"),
    ] {
        bus.send("pay_error", Message::new().property(header, reason).time_to_live(minutes(600)));
    }
    let scrape = Watch::start(&bus, "").await.refresh().await;
    let expected = tally([("System.FormatException", 1), ("fault", 1), ("Shop.OutOfStock", 2)]);
    assert_eq!(scrape.by(HELD, "pay_error", "reason"), expected);
    assert!(scrape.queue("dead_letter_expiry_timestamp_seconds", "pay_error").is_some());
    assert_eq!(scrape.minutes("pay_error"), None);
}

#[tokio::test]
async fn a_drained_error_queue_counts_arrivals_by_their_numbers() {
    let bus = namespace(&["error"]).await;
    let arrive = |count, drained: usize| {
        let sequences = bus.send_many("error", count, Message::new());
        sequences[..drained].iter().for_each(|&sequence| bus.complete("error", sequence));
        sequences
    };
    // The newest were replayed before start-up, which must not pass for arrivals.
    let old = arrive(1, 0);
    arrive(500, 500);
    let watch = Watch::start(&bus, "").await;
    let new = async || watch.refresh().await.queue(NEW, "error");
    assert_eq!(new().await, Some(0.0));
    let seen = arrive(1, 0);
    assert_eq!(new().await, Some(1.0));

    [old[0], seen[0]].into_iter().for_each(|sequence| bus.complete("error", sequence));
    arrive(30, 30);
    assert_eq!(new().await, Some(1.0));
    arrive(12, 10);
    for _ in 0..2 {
        assert_eq!(new().await, Some(43.0));
    }
    assert!(watch.refresh().await.is_inexact(NEW, "error"));
}

#[tokio::test]
async fn depth_still_counts_where_peeks_are_refused_and_nothing_counts_twice() {
    let bus = namespace(&["orders"]).await;
    poison(&bus, "orders", 3, "Old");
    let watch = Watch::start(&bus, "").await;
    watch.refresh().await;
    poison(&bus, "orders", 4, "Late");
    for listen in [false, true] {
        bus.behave(|bus| bus.listen = listen);
        let scrape = watch.refresh().await;
        assert_eq!(scrape.detail_up("dead_letters", "orders"), Some(f64::from(listen)));
        assert_eq!(scrape.queue(NEW, "orders"), Some(4.0));
    }
}
