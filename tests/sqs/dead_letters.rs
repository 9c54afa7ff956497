//! Which queues hold dead letters, how many are new, and when they expire.

use std::time::Duration;

use crate::timeline::{Timeline, is_inexact, simulator};
use crate::{info, minutes};

const NEW: &str = "dead_lettered_total";
const EXPIRY: &str = "dead_letter_expiry_timestamp_seconds";
const DAY: f64 = 86_400.0;

#[tokio::test]
async fn no_dead_letter_queue_is_ever_shown_as_a_stalled_work_queue() {
    // With a filter or a denial some redrive policies are unseen; without, only another account's.
    for partial in [true, false] {
        let aws = simulator().await;
        let held = |name| aws.create(name).send_aged(3, minutes(600));
        let names =
            ["shared", "of-filtered", "of-denied", "of-foreign", "Stack-SnsDLQ-1VHR8KVX2MY48"];
        let [shared, of_filtered, of_denied, of_foreign, _] = names.map(held);
        aws.create("a").redrive_to(&shared, 3);
        aws.create("b").redrive_to(&shared, 3);
        aws.create("tmp-c").redrive_to(&of_filtered, 3);
        aws.create("d").redrive_to(&of_denied, 3).denied(partial);
        aws.create_in("999999999999", "e").redrive_to(&of_foreign, 3);
        held("really-stalled");

        let mut time =
            Timeline::start(&aws, if partial { "    exclude: [tmp-*]" } else { "" }).await;
        for _ in 0..3 {
            let scrape = &time.last;
            for name in names {
                assert_eq!(info(scrape, name, "kind"), Some("dead_letter_queue"), "{name}");
                assert_eq!(scrape.queue("oldest_message_age_seconds", name), None);
                assert_eq!(scrape.queue("backlog_messages", name), None);
                assert_eq!(scrape.queue("dead_letter_messages", name), Some(3.0));
                assert_eq!(scrape.queue(NEW, name), Some(0.0));
                assert!(scrape.queue("dead_letter_oldest_age_seconds", name).unwrap() > 35_000.0);
            }
            assert_eq!(
                scrape.all("dead_letter_route_info", &[("dead_letter_queue", "shared")]).len(),
                2
            );
            assert!(scrape.queue("oldest_message_age_seconds", "really-stalled").is_some());
            time.minute().await;
        }
        assert!(aws.count("sqs:ListDeadLetterSourceQueues") <= if partial { 7 } else { 2 });
    }
}

#[tokio::test]
async fn the_first_arrival_counts_in_a_queue_whose_source_is_filtered_out() {
    let aws = simulator().await;
    let source = aws.create("tmp-source").redrive_to(&aws.create("parked"), 3);
    let mut time = Timeline::start(&aws, "    exclude: [tmp-*]").await;
    source.send(1).dead_letter(1);
    assert_eq!(time.run(2, || ()).await.queue(NEW, "parked"), Some(1.0));
}

#[tokio::test]
async fn a_route_to_another_account_does_not_mark_a_namesake_here() {
    let aws = simulator().await;
    let foreign = aws.create_in("999999999999", "parked");
    aws.create("orders").redrive_to(&foreign, 3);
    aws.create("parked");
    let scrape = Timeline::start(&aws, "").await.last;
    assert_eq!(info(&scrape, "parked", "kind"), Some("queue"));
    assert_eq!(
        scrape.all("dead_letter_route_info", &[])[0].label("dead_letter_queue"),
        foreign.arn()
    );
}

#[tokio::test]
async fn wobbles_phantoms_and_a_look_in_the_console_are_not_arrivals() {
    let aws = simulator().await;
    let dead = aws.create("parked").send_aged(5, minutes(120));
    let orders = aws.create("orders").redrive_to(&dead, 3);
    let mut time = Timeline::start(&aws, "").await;

    for visible in [6, 5, 4, 5, 6, 5, 4, 6, 5] {
        dead.attribute("ApproximateNumberOfMessages", visible);
        time.minute().await;
    }
    dead.reset_attribute("ApproximateNumberOfMessages");
    for phantoms in [1, 0, 1, 0] {
        dead.phantom_in_flight(phantoms);
        time.minute().await;
    }
    for _ in 0..5 {
        dead.receive(5);
        time.minute().await;
        dead.release(5);
        time.minute().await;
    }
    assert_eq!(time.last.queue(NEW, "parked"), Some(0.0));

    orders.send(1).dead_letter(1);
    assert_eq!(time.run(2, || ()).await.queue(NEW, "parked"), Some(1.0));
    dead.purge();
    assert_eq!(time.run(3, || ()).await.queue(NEW, "parked"), Some(1.0));
}

#[tokio::test]
async fn a_phantom_that_stays_in_flight_for_minutes_is_not_an_arrival() {
    let aws = simulator().await;
    let [empty, held] = ["empty-dlq", "held-dlq"].map(|name| aws.create(name));
    held.send_aged(4, minutes(60));
    let mut time = Timeline::start(&aws, "").await;
    for phantoms in [1, 0] {
        empty.phantom_in_flight(phantoms);
        held.phantom_in_flight(phantoms);
        let scrape = time.run(6, || ()).await;
        assert_eq!([scrape.queue(NEW, "empty-dlq"), scrape.queue(NEW, "held-dlq")], [Some(0.0); 2]);
    }
    // A real arrival counts although a phantom is there too.
    empty.phantom_in_flight(1);
    time.run(3, || ()).await;
    empty.send(1);
    assert_eq!(time.run(2, || ()).await.queue(NEW, "empty-dlq"), Some(1.0));
}

#[tokio::test]
async fn dead_letters_that_were_looked_at_keep_their_age() {
    let aws = simulator().await;
    let dead = aws.create("orders-dlq").send_aged(1, minutes(120));
    let mut time = Timeline::start(&aws, "").await;
    (0..4).for_each(|_| assert_eq!(dead.release(dead.receive(1)), 1));

    let age = time.skip(61).await.queue("dead_letter_oldest_age_seconds", "orders-dlq").unwrap();
    assert_eq!(time.asked("orders-dlq", "Age"), 2);
    assert!((age / 60.0 - 181.0).abs() < 2.0, "{age}");
}

#[tokio::test]
async fn a_standard_dead_letter_expires_by_its_first_send_and_a_fifo_one_by_its_move() {
    let aws = simulator().await;
    let sent = aws.now() as f64 - DAY;
    for suffix in ["", ".fifo"] {
        let dead = aws.create(&format!("parked{suffix}"));
        let source = aws.create(&format!("orders{suffix}")).redrive_to(&dead, 3);
        source.send_aged(1, Duration::from_secs_f64(DAY)).dead_letter(1);
    }
    aws.faults(|faults| faults.clock_offset = 7200);
    let mut time = Timeline::start(&aws, "").await;
    let scrape = time.run(3, || ()).await;

    let error = scrape.queue(EXPIRY, "parked").unwrap() - (sent + 4.0 * DAY);
    assert!((-180.0..=0.0).contains(&error), "it may be early but not late: {error}");
    assert!(is_inexact(scrape, "parked", EXPIRY));
    let error = scrape.queue(EXPIRY, "parked.fifo").unwrap() - (sent + 5.0 * DAY);
    assert!(error.abs() < 60.0 && !is_inexact(scrape, "parked.fifo", EXPIRY), "{error}");
    assert_eq!((time.asked("orders", "Age"), time.asked("orders.fifo", "Age")), (1, 0));
}

#[tokio::test]
async fn a_drained_queue_counts_each_arrival_once_whether_or_not_it_was_seen_waiting() {
    let aws = simulator().await;
    let dead = aws.create("parked").send_aged(4, minutes(30));
    let orders = aws.create("orders").redrive_to(&dead, 3);
    let mut time = Timeline::start(&aws, "queues:\n  - {match: parked, consumed: true}").await;

    dead.consume(4);
    assert_eq!(time.run(4, || ()).await.queue(NEW, "parked"), Some(0.0));

    time.run(5, || assert_eq!(dead.consume(orders.send(3).dead_letter(3)), 3)).await;
    let scrape = time.run(4, || ()).await;
    assert_eq!(scrape.queue("dead_letter_messages", "parked"), Some(0.0));
    assert_eq!(scrape.queue(NEW, "parked"), Some(15.0));

    orders.send(10).dead_letter(10);
    assert_eq!(time.run(2, || ()).await.queue(NEW, "parked"), Some(25.0));
    dead.consume(10);
    assert_eq!(time.run(4, || ()).await.queue(NEW, "parked"), Some(25.0));

    // A purge leaves no delete behind, and must not swallow the next arrivals.
    orders.send(6).dead_letter(6);
    time.run(2, || ()).await;
    dead.purge();
    time.run(18, || ()).await;
    orders.send(2).dead_letter(2);
    dead.consume(2);
    assert_eq!(time.run(4, || ()).await.queue(NEW, "parked"), Some(33.0));
}

#[tokio::test]
async fn a_dead_letter_queue_that_is_made_again_counts_its_first_contents() {
    let aws = simulator().await;
    aws.create("orders-dlq").send(9);
    let mut time = Timeline::start(&aws, "").await;
    time.skip(2).await;
    aws.create("orders-dlq").send(2);
    assert_eq!(time.run(2, || ()).await.queue(NEW, "orders-dlq"), Some(2.0));
}
