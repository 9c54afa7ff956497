//! The worst-first table and the tiles above it, on synthetic series from two replicas.

use lab::fleet::Story::{self, *};
use lab::fleet::{self, Queue};

use crate::common::{Past, WORST_FIRST, columns, rows, tile};

const TILES: [&str; 6] = [
    "Need a person now",
    "Overdue",
    "Dead-letter surges",
    "Loss ahead",
    "Sources down",
    "Unknown queues",
];

fn queue(name: &str, story: Story) -> Queue {
    Queue::new("servicebus", "shop", name, story)
}

async fn tiles(past: &Past, choices: &[(&str, &str)]) -> Vec<String> {
    let view = past.open("overview", choices).await;
    let mut shown = Vec::new();
    for title in TILES {
        shown.push(tile(&view, title).await);
    }
    shown
}

async fn states(past: &Past) -> Vec<String> {
    columns(&rows(&past.open("overview", &[]).await, WORST_FIRST).await, &["queue", "State"])
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn each_trouble_has_its_state_and_its_place_without_the_rules() {
    let worst_first = [
        (Expiring, "About to expire"),
        (NearlyFull, "Nearly full"),
        (Disabled, "Disabled"),
        (Surge, "Dead-letter surge"),
        (Stalled, "Stalled"),
        (FallingBehind, "Falling behind"),
        (Unreadable, "Unreadable"),
        (AgeUnknown, "Age unknown"),
        (CatchingUp, "Catching up"),
        (NewDeadLetters, "New dead letters"),
        (Retrying, "Retries growing"),
        (Abandoned, "Abandoned"),
        (OldDeadLetters, "Holds dead letters"),
        (Busy, "OK"),
        (Empty, "OK"),
    ];
    let past = Past::of(&worst_first.map(|(story, _)| queue(&format!("{story:?}"), story))).await;
    assert_eq!(
        states(&past).await,
        worst_first.map(|(story, state)| format!("{story:?} | {state}"))
    );
    assert_eq!(tiles(&past, &[]).await, ["6", "3", "1", "3", "0", "2"]);
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_queue_that_never_pages_is_not_red() {
    let stalled = |alerts| Queue { alerts, ..queue(alerts, Stalled) };
    let past =
        Past::of(&[stalled("off"), stalled("ticket"), stalled("page"), queue("b", Busy)]).await;
    assert_eq!(
        states(&past).await,
        ["page | Stalled", "ticket | Stalled (ticket)", "off | Stalled (off)", "b | OK"]
    );
    assert_eq!(tiles(&past, &[]).await, ["1", "1", "0", "0", "0", "0"]);
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn loaded_rules_have_the_last_word() {
    let queues = [("paged", Busy), ("ticketed", Busy), ("hidden", Stalled), ("usual", Surge)];
    let mut history = Past::begin(&queues.map(|(name, story)| queue(name, story))).await;
    let firing = |severity| {
        vec![("alertname", "QueuewatchSomething"), ("alertstate", "firing"), ("severity", severity)]
    };
    for (name, queue, own) in [
        ("ALERTS", "paged", firing("critical")),
        ("ALERTS", "ticketed", firing("warning")),
        ("queuewatch:late:state", "hidden", vec![("state", "waiting out a visibility timeout")]),
        ("queuewatch:dead_letters:usual10m", "usual", vec![]),
    ] {
        let labels = [vec![("system", "servicebus"), ("source", "shop"), ("queue", queue)], own];
        history.add(name, &labels.concat(), |_| Some(1.0)).await;
    }
    let past = Past::finish(history).await;
    assert_eq!(
        states(&past).await,
        [
            "paged | Page firing",
            "usual | New dead letters",
            "hidden | Awaiting visibility",
            "ticketed | Ticket firing"
        ]
    );
    assert_eq!(tiles(&past, &[]).await, ["1", "0", "0", "0", "0", "0"]);

    let view = past.open("queue", &[("queue", "paged")]).await;
    let annotation = &view.dashboard.json["annotations"]["list"][0];
    assert_eq!(view.run(annotation, annotation).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn unknown_zero_and_not_applicable_all_differ() {
    let past = Past::of(&[
        queue("empty", Empty),
        queue("ageless", AgeUnknown),
        Queue::new("servicebus", "dead", "unreadable", Unreadable),
        Queue::new("sqs", "billing", "invoices", Capped),
        Queue::new("sqs", "billing", "invoices-dlq", OldDeadLetters),
    ])
    .await;
    let table = rows(&past.open("overview", &[]).await, WORST_FIRST).await;
    assert_eq!(
        columns(&table, &["queue", "Oldest", "Backlog", "Trend", "Dead letters", "New", "≈"]),
        [
            "unreadable | unknown | unknown | unknown | unknown | unknown | ",
            "ageless | unknown | 40 | steady | 0 | 0 | ",
            "invoices-dlq | – | – | – | 37 | 0 | ",
            "invoices | 20 | 100000 | steady | – | – | ≈",
            "empty | 0 | 0 | steady | 0 | 0 | ",
        ]
    );
    assert_eq!(
        tiles(&past, &[("source", "dead")]).await,
        ["1", "unknown", "unknown", "unknown", "1", "1"]
    );
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn an_exporter_that_has_stopped_is_not_all_clear() {
    let mut past = Past::of(&[queue("orders", Busy)]).await;
    past.window.end += 600;
    assert_eq!(tiles(&past, &[]).await, ["1", "unknown", "unknown", "unknown", "1", "unknown"]);
    let sources = rows(&past.open("exporter", &[]).await, "Sources, worst first").await;
    assert_eq!(
        columns(&sources, &["source", "Health", "Queues", "A month"]),
        ["shop | Not scraped | unknown | unknown"]
    );
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn slots_that_are_lost_or_unread_need_a_person() {
    let mut history = Past::begin(&[Queue::new("outbox", "db", "public.outbox", Empty)]).await;
    for (slot, active, lost) in [("read", 1.0, 0.0), ("idle", 0.0, 0.0), ("lost", 0.0, 1.0)] {
        let labels = [("system", "outbox"), ("source", "db"), ("queue", slot)];
        let info = [&labels[..], &[("kind", "replication_slot"), ("alerts", "page")]].concat();
        history.add("queuewatch_queue_info", &info, |_| Some(1.0)).await;
        for (name, value) in [
            ("queue_up", 1.0),
            ("replication_slot_active", active),
            ("replication_slot_lost", lost),
            ("replication_slot_lag_bytes", 4096.0),
        ] {
            history.add(&format!("queuewatch_{name}"), &labels, |_| Some(value)).await;
        }
    }
    let past = Past::finish(history).await;
    assert_eq!(states(&past).await[..2], ["lost | Slot lost", "idle | Slot inactive"]);
    assert_eq!(tiles(&past, &[]).await, ["2", "0", "0", "2", "0", "0"]);
    assert_eq!(past.open("outbox", &[]).await.panel("Replication slot lag").await.len(), 3);
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_large_fleet_gives_a_short_table_and_few_lines_with_the_worst_in_them() {
    let mut queues = fleet::typical(300);
    queues.push(queue("zz-last-and-worst", Expiring));
    let past = Past::of(&queues).await;
    let view = past.open("overview", &[]).await;
    let table = rows(&view, WORST_FIRST).await;
    assert_eq!((table.len(), &*table[0]["queue"]), (100, "zz-last-and-worst"));
    assert!(table.iter().all(|row| row["owner"].starts_with("team-") || row == &table[0]));
    let lines = view.panel("Oldest message").await;
    assert_eq!(lines.len(), 6);
    assert!(lines.iter().any(|line| line.label("queue") == "zz-last-and-worst"));
}
