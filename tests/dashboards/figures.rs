//! Figures whose right value is known, on synthetic series from two replicas.

use lab::fleet::Story::*;
use lab::fleet::{
    ARRIVALS_A_SECOND, OBJECTIVE_SECONDS, Queue, SQS_REQUEST_DOLLARS, UNITS_A_SECOND,
};

use crate::common::{Past, WORST_FIRST, captioned, columns, line, rows, tile};

const A_MINUTE: f64 = 60.0 * ARRIVALS_A_SECOND;

#[tokio::test]
#[ignore = "needs prometheus"]
async fn queues_count_once_and_spending_counts_for_each_replica() {
    let past = Past::of(&[
        Queue::new("servicebus", "shop", "orders", Busy),
        Queue::new("servicebus", "shop", "refunds", OldDeadLetters),
        Queue::new("sqs", "billing", "invoices", Busy),
        Queue::new("outbox", "db", "public.outbox", Stalled),
    ])
    .await;
    let overview = past.open("overview", &[]).await;
    assert_eq!(captioned(&overview, "Waiting messages").await, ("80".into(), "in all".into()));
    assert_eq!(tile(&overview, "Pending rows").await, "4800");
    assert_eq!(tile(&overview, "Held").await, "37");
    assert_eq!(tile(&overview, "Held, by reason").await, "37");
    assert_eq!(line(&overview, "Arrived and settled", "Arrived").await, Some(A_MINUTE));

    let outbox = past.open("outbox", &[]).await;
    assert_eq!(tile(&outbox, "Dispatched").await, "0");
    assert_eq!(line(&outbox, "Written and dispatched", "Written").await, Some(A_MINUTE));
    assert_eq!(line(&outbox, "Pending by message type", "OrderPlaced").await, Some(4800.0));

    let exporter = past.open("exporter", &[]).await;
    let dollars = 2.0 * UNITS_A_SECOND * SQS_REQUEST_DOLLARS * 730.0 * 3600.0;
    assert_eq!(tile(&exporter, "Estimated monthly cost").await, format!("{dollars:.1}"));
    assert_eq!(tile(&exporter, "Budget used").await, "0.02");
    assert_eq!(tile(&exporter, "Missing shards").await, "0");
    assert_eq!(line(&exporter, "Requests", "sqs list").await, Some(120.0));
    assert_eq!(rows(&exporter, "Processes").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_total_says_when_it_is_partial_or_a_bound() {
    let past = Past::of(&[
        Queue::new("servicebus", "shop", "orders", Busy),
        Queue::new("servicebus", "shop", "denied", Unreadable),
        Queue::new("outbox", "db", "public.outbox", Capped),
    ])
    .await;
    let view = past.open("overview", &[]).await;
    assert_eq!(captioned(&view, "Waiting messages").await.1, "some are unreadable");
    assert_eq!(captioned(&view, "Pending rows").await.1, "a bound or an estimate");
    let without_tables = past.open("overview", &[("source", "shop")]).await;
    assert_eq!(tile(&without_tables, "Pending rows").await, "none watched");
    let only_denied = past.open("overview", &[("queue", "denied")]).await;
    assert_eq!(tile(&only_denied, "Waiting messages").await, "unknown");
    let view = past.open("queue", &[("source", "db")]).await;
    assert_eq!(captioned(&view, "Backlog").await.1, "a bound or an estimate");
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn two_deployments_with_the_same_names_stay_apart() {
    let orders =
        |namespace, story| Queue { namespace, ..Queue::new("sqs", "eu-west-1", "orders", story) };
    let past = Past::of(&[orders("production", Busy), orders("staging", Stalled)]).await;
    let view = past.open("overview", &[]).await;
    assert_eq!(
        columns(&rows(&view, WORST_FIRST).await, &["namespace", "State", "Backlog"]),
        ["staging | Stalled | 4800", "production | OK | 40"]
    );
    assert_eq!(tile(&view, "Waiting messages").await, "4840");
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_queues_tiles_and_lines_have_the_right_values() {
    let stories = [Empty, Stalled, CatchingUp, Surge, Unreadable];
    let mut queues =
        stories.map(|s| Queue::new("servicebus", "shop", &format!("{s:?}"), s)).to_vec();
    queues.push(Queue::new("sqs", "shop2", "invoices", Busy));
    queues.push(Queue::new("sqs", "shop2", "invoices-dlq", NewDeadLetters));
    let past = Past::of(&queues).await;
    let titles = ["Oldest message", "Backlog", "Time to drain", "New dead letters", "Dead letters"];
    for (source, queue, expected) in [
        ("shop", "Empty", ["0", "0", "empty", "0", "0"]),
        ("shop", "Stalled", ["2400", "4800", "not draining", "0", "0"]),
        ("shop", "CatchingUp", ["2400", "1200", "1200", "0", "0"]),
        ("shop", "Surge", ["20", "40", "keeping up", "30", "120"]),
        ("shop", "Unreadable", ["unknown"; 5]),
        ("shop2", "invoices", ["20", "40", "keeping up", "2", "2"]),
        ("shop2", "invoices-dlq", ["–", "–", "–", "2", "2"]),
    ] {
        let view = past.open("queue", &[("source", source), ("queue", queue)]).await;
        for (title, expected) in titles.iter().zip(expected) {
            assert_eq!(tile(&view, title).await, expected, "{queue}: {title}");
        }
    }

    let view = past.open("queue", &[("queue", "Stalled")]).await;
    for (legend, age) in
        [("Oldest", 2400.0), ("p95", 2280.0), ("p50", 1200.0), ("Objective", OBJECTIVE_SECONDS)]
    {
        assert_eq!(line(&view, "Age against its objective", legend).await, Some(age));
    }
    assert_eq!(line(&view, "Arrivals and departures", "Departures").await, Some(0.0));

    // Its counters stand still, but that is no rate of zero.
    let view = past.open("queue", &[("queue", "Unreadable")]).await;
    assert_eq!(line(&view, "Arrivals and departures", "Departures").await, None);
    assert_eq!(line(&view, "Backlog over time", "Backlog").await, None);
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_consumers_metrics_go_to_its_own_queue_or_subscription() {
    let retrying = |system, name| Queue::new(system, system, name, Retrying);
    let past = Past::of(&[
        retrying("servicebus", "events/subscriptions/audit"),
        retrying("servicebus", "events/subscriptions/mail"),
        retrying("servicebus", "orders"),
        retrying("sqs", "orders"),
    ])
    .await;
    for (source, queue) in [("servicebus", "events/subscriptions/audit"), ("sqs", "orders")] {
        let view = past.open("queue", &[("source", source), ("queue", queue)]).await;
        assert_eq!(line(&view, "Retries by cause", "Timeout payments v2").await, Some(30.0));
        assert_eq!(line(&view, "Lost locks", "Lost locks").await, Some(0.0));
        assert_eq!(line(&view, "Duplicates prevented", "By the consumer").await, Some(6.0));
        assert_eq!(line(&view, "Processing time against the lock", "p95").await, Some(20.0));
    }
    let view = past.open("overview", &[]).await;
    assert_eq!(line(&view, "Retries", "Retried").await, Some(120.0));
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_young_exporters_cost_is_not_spread_over_an_hour_that_it_did_not_run() {
    let mut history = Past::begin(&[]).await;
    let labels = [("system", "sqs"), ("source", "billing"), ("unit", "sqs_requests")];
    let uptime = |ago| (ago <= 120.0).then_some(120.0 - ago);
    history.add("queuewatch_source_cost_units_total", &labels, uptime).await;
    history
        .add("queuewatch_source_unit_price_dollars", &labels, |a| uptime(a).and(Some(1e-3)))
        .await;
    let past = Past::finish(history).await;
    assert_eq!(tile(&past.open("exporter", &[]).await, "Estimated monthly cost").await, "2628");
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn an_inbox_adds_nothing_to_the_dispatchers_throughput() {
    let table = |name| Queue::new("outbox", "db", name, Busy);
    let past = Past::of(&[table("public.outbox"), table("public.inbox")]).await;
    assert_eq!(tile(&past.open("outbox", &[]).await, "Dispatched").await, A_MINUTE.to_string());
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn another_owners_readable_queue_does_not_turn_an_unknown_rate_into_zero() {
    let owned = |owner: &str, story| Queue {
        owner: owner.into(),
        ..Queue::new("outbox", "db", owner, story)
    };
    let past = Past::of(&[owned("blind", Unreadable), owned("idle", Empty)]).await;
    for (owner, expected) in [("blind", "unknown"), ("idle", "0")] {
        assert_eq!(
            tile(&past.open("outbox", &[("owner", owner)]).await, "Dispatched").await,
            expected
        );
    }
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn one_sample_of_a_counter_is_no_rate_of_zero() {
    let mut past = Past::of(&[Queue::new("outbox", "db", "public.outbox", Busy)]).await;
    past.window.end -= i64::from(lab::history::LENGTH_SECONDS);
    let view = past.open("outbox", &[]).await;
    assert_eq!(tile(&view, "Pending rows").await, "40");
    assert_eq!(tile(&view, "Dispatched").await, "unknown");
}
