//! Each framework's table, in its own shape, found with no configuration.

use lab::databases::{Database, Engine};

use crate::support::*;

const ALL: &[Engine] = &[Engine::Postgres, Engine::MySql, Engine::Sqlite];
const SERVERS: &[Engine] = &[Engine::Postgres, Engine::MySql];
const POSTGRES: &[Engine] = &[Engine::Postgres];
const MYSQL: &[Engine] = &[Engine::MySql];

struct Shape {
    engines: &'static [Engine],
    table: &'static str,
    columns: &'static str,
    /// `ID` becomes a new UUID each time.
    rows: &'static str,
    kind: &'static str,
    values: &'static [(&'static str, f64)],
    /// `None` where age can only count from first sight.
    age: Option<f64>,
}

const OUTBOX: Shape = Shape {
    engines: ALL,
    table: "",
    columns: "",
    rows: "",
    kind: "outbox",
    values: &[("backlog_messages", 1.0)],
    age: Some(1000.0),
};
const ONE_FAILED: &[(&str, f64)] = &[("backlog_messages", 1.0), ("dead_letter_messages", 1.0)];

const CAP: Shape = Shape {
    table: "cap.published",
    columns: r#""Id" bigint PRIMARY KEY, "Version" varchar(20), "Name" varchar(200), "Content" text, "Retries" int, "Added" ZONELESS NOT NULL, "ExpiresAt" ZONELESS, "StatusName" varchar(50)"#,
    rows: "(1, 'v1', 'a', 'MARKER', 0, AGO(1000 - 28800), NULL, 'Scheduled'), (2, 'v1', 'a', 'MARKER', 3, AGO(2000 - 28800), AGO(-900000), 'Failed'),
        (3, 'v1', 'a', 'MARKER', 50, AGO(9000), AGO(-900000), 'Failed'), (4, 'v1', 'a', 'MARKER', 0, AGO(9000), AGO(-90000), 'Delayed'),
        (5, 'v1', 'a', 'MARKER', 0, AGO(9000), AGO(-90000), 'Succeeded')",
    values: &[("backlog_messages", 2.0), ("scheduled_messages", 1.0), ("dead_letter_messages", 1.0), ("retrying_messages", 1.0)],
    age: None,
    ..OUTBOX
};

const SHAPES: &[Shape] = &[
    Shape {
        table: "OutboxMessage",
        columns: r#""SequenceNumber" SERIAL PRIMARY KEY, "EnqueueTime" ZONELESS, "SentTime" ZONELESS NOT NULL, "InboxMessageId" UUID, "OutboxId" UUID, "MessageType" text, "Body" text"#,
        rows: "(1, AGO(-9000), AGO(1000), NULL, ID, 'a;b', 'MARKER'), (2, NULL, AGO(9000), ID, NULL, 'a', 'MARKER')",
        ..OUTBOX
    },
    Shape {
        table: "inbox_state",
        columns: "id SERIAL PRIMARY KEY, message_id UUID, received ZONED, receive_count int, consumed ZONED, delivered ZONED",
        rows: "(1, ID, AGO(1000), 1, AGO(900), NULL), (2, ID, AGO(9000), 3, AGO(9000), AGO(9000))",
        kind: "inbox",
        ..OUTBOX
    },
    Shape {
        engines: SERVERS,
        table: "Sales_OutboxData",
        columns: r#""MessageId" varchar(200) PRIMARY KEY, "Dispatched" BIT NOT NULL, "DispatchedAt" ZONELESS, "Operations" text"#,
        rows: "('MARKER1', false, NULL, 'MARKER'), ('MARKER2', true, AGO(9000), '[]')",
        age: None,
        ..OUTBOX
    },
    CAP,
    Shape { table: "cap.received", kind: "inbox", ..CAP },
    Shape {
        table: "wolverine_outgoing_envelopes",
        columns: r#"id UUID PRIMARY KEY, owner_id int, body text, attempts int, message_type text, "timestamp" ZONED"#,
        rows: "(ID, 0, 'MARKER', 2, 'a', AGO(3600))",
        values: &[("backlog_messages", 1.0), ("retrying_messages", 1.0)],
        age: None,
        ..OUTBOX
    },
    Shape {
        table: "wolverine_incoming_envelopes",
        columns: "id UUID PRIMARY KEY, status varchar(25), execution_time ZONED, attempts int, body text, received_at varchar(250)",
        rows: "(ID, 'Incoming', NULL, 0, 'MARKER', 'q'), (ID, 'Scheduled', AGO(-9000), 0, 'MARKER', 'q'), (ID, 'Handled', NULL, 0, 'MARKER', 'q')",
        kind: "inbox",
        values: &[("backlog_messages", 1.0), ("scheduled_messages", 1.0)],
        age: None,
        ..OUTBOX
    },
    Shape {
        table: "wolverine_dead_letters",
        columns: "id UUID PRIMARY KEY, body text, exception_type varchar(250), exception_message text, sent_at ZONED",
        rows: "(ID, 'MARKER', 'Timeout', 'MARKER', AGO(9000)), (ID, 'MARKER', 'Timeout', 'MARKER', AGO(1000))",
        kind: "dead_letter_queue",
        values: &[("dead_letter_messages", 2.0), ("dead_letter_reason_messages", 2.0)],
        ..OUTBOX
    },
    Shape {
        table: "Outbox",
        columns: r#""Id" SERIAL PRIMARY KEY, "MessageId" varchar(255), "Topic" text, "Timestamp" ZONED, "Dispatched" ZONED, "Body" text"#,
        rows: "(1, 'MARKER', 'a', AGO(9000), AGO(9000), 'MARKER'), (2, 'MARKER', 'a', AGO(1000), NULL, 'MARKER')",
        ..OUTBOX
    },
    Shape {
        table: "AbpEventOutbox",
        columns: r#""Id" UUID PRIMARY KEY, "EventName" text, "EventData" text, "CreationTime" ZONELESS NOT NULL"#,
        rows: "(ID, 'a', 'MARKER', AGO(18000))",
        age: None,
        ..OUTBOX
    },
    Shape {
        table: "AbpEventInbox",
        columns: r#""Id" UUID PRIMARY KEY, "CreationTime" ZONELESS NOT NULL, "Processed" boolean, "ProcessedTime" ZONELESS"#,
        rows: "(ID, AGO(18000), false, NULL), (ID, AGO(18000), true, AGO(1))",
        kind: "inbox",
        age: None,
        ..OUTBOX
    },
    Shape {
        table: "V10EventInbox",
        columns: r#""Id" UUID PRIMARY KEY, "CreationTime" ZONELESS NOT NULL, "Status" int, "RetryCount" int"#,
        rows: "(ID, AGO(1), 0, 0), (ID, AGO(1), 1, 9), (ID, AGO(1), 2, 0)",
        kind: "inbox",
        values: ONE_FAILED,
        age: None,
        ..OUTBOX
    },
    Shape {
        table: "IntegrationEventLog",
        columns: r#""EventId" UUID PRIMARY KEY, "State" int, "TimesSent" int, "CreationTime" ZONED, "Content" text"#,
        rows: "(ID, 1, 1, AGO(1000), 'MARKER'), (ID, 2, 1, AGO(9000), 'MARKER'), (ID, 3, 1, AGO(9000), 'MARKER')",
        values: ONE_FAILED,
        ..OUTBOX
    },
    Shape {
        table: "outbox_messages",
        columns: "id UUID PRIMARY KEY, content text, occurred_on_utc ZONELESS, processed_on_utc ZONELESS, error text",
        rows: "(ID, 'MARKER', AGO(1000), NULL, NULL), (ID, 'MARKER', AGO(9000), AGO(1), 'MARKER'), (ID, 'MARKER', AGO(9000), AGO(1), NULL)",
        values: ONE_FAILED,
        ..OUTBOX
    },
    Shape {
        table: "OutboxMessages",
        columns: r#""Id" UUID PRIMARY KEY, "Content" text, "OccurredOnUtc" ZONELESS, "ProcessedOnUtc" ZONELESS, "DeadLetteredOnUtc" ZONELESS"#,
        rows: "(ID, 'MARKER', AGO(1000), NULL, NULL), (ID, 'MARKER', AGO(9000), NULL, AGO(1))",
        values: ONE_FAILED,
        ..OUTBOX
    },
    Shape {
        engines: SERVERS,
        table: "EVENT_PUBLICATION",
        columns: "ID UUID PRIMARY KEY, serialized_event text, PUBLICATION_DATE ZONED, COMPLETION_DATE ZONED, STATUS varchar(20)",
        rows: "(ID, 'MARKER', AGO(1000), NULL, 'PUBLISHED'), (ID, 'MARKER', AGO(1), NULL, 'FAILED'), (ID, 'MARKER', AGO(9000), AGO(1), 'COMPLETED')",
        values: &[("backlog_messages", 2.0), ("retrying_messages", 1.0)],
        ..OUTBOX
    },
    Shape {
        engines: POSTGRES,
        table: "txno_outbox",
        columns: "id varchar(36) PRIMARY KEY, invocation text, nextAttemptTime ZONELESS, attempts int, blocked boolean, processed boolean",
        rows: "(ID, 'MARKER', AGO(18000), 1, false, false), (ID, 'MARKER', AGO(1), 5, true, false), (ID, 'MARKER', AGO(1), 1, false, true)",
        values: ONE_FAILED,
        age: None,
        ..OUTBOX
    },
    Shape {
        engines: MYSQL,
        table: "TXNO_OUTBOX",
        columns: "id varchar(36) PRIMARY KEY, invocation text, nextAttemptTime ZONED, attempts int, blocked varchar(250), processed boolean",
        rows: "(ID, 'MARKER', AGO(1), 0, false, false), (ID, 'MARKER', AGO(1), 5, true, false), (ID, 'MARKER', AGO(-9000), 1, false, false)",
        values: &[
            ("backlog_messages", 1.0),
            ("scheduled_messages", 1.0),
            ("dead_letter_messages", 1.0),
            ("retrying_messages", 1.0),
        ],
        age: None,
        ..OUTBOX
    },
    Shape {
        engines: POSTGRES,
        table: "watermill_offsets_orders",
        columns: "consumer_group varchar(255) PRIMARY KEY, offset_acked bigint, last_processed_transaction_id xid8",
        rows: "('slow', 2, '9'), ('fast', 1, '10')",
        kind: "",
        ..OUTBOX
    },
    Shape {
        engines: POSTGRES,
        table: "watermill_orders",
        columns: r#""offset" SERIAL, created_at ZONELESS, payload text, transaction_id xid8, PRIMARY KEY (transaction_id, "offset")"#,
        rows: "(1, AGO(18000), 'MARKER', '10'), (2, AGO(18000), 'MARKER', '9')",
        age: None,
        ..OUTBOX
    },
    Shape {
        engines: MYSQL,
        table: "watermill_offsets_orders",
        columns: "consumer_group varchar(255) PRIMARY KEY, offset_acked bigint, offset_consumed bigint",
        rows: "('slow', 1, 2), ('fast', 2, 2)",
        kind: "",
        ..OUTBOX
    },
    Shape {
        engines: MYSQL,
        table: "watermill_orders",
        columns: r#""offset" SERIAL PRIMARY KEY, created_at ZONED, payload text"#,
        rows: "(1, AGO(9000), 'MARKER'), (2, AGO(1000), 'MARKER')",
        ..OUTBOX
    },
    Shape {
        engines: SERVERS,
        table: "watermill_jobs",
        columns: r#""offset" SERIAL PRIMARY KEY, payload text, acked boolean, created_at ZONED"#,
        rows: "(1, 'MARKER', true, AGO(9000)), (2, 'MARKER', false, AGO(1000))",
        ..OUTBOX
    },
    // Look-alikes.
    Shape {
        table: "mail_outbox",
        columns: "id int, subject text",
        rows: "(1, 'MARKER')",
        kind: "",
        ..OUTBOX
    },
    Shape {
        table: "articles_published",
        columns: "id int, added ZONED",
        rows: "(1, AGO(1))",
        kind: "",
        ..OUTBOX
    },
];

/// Makes the table and gives its label. A dot is a schema's on PostgreSQL, and else part of the name.
async fn create(database: &Database, shape: &Shape) -> String {
    let (name, queue) =
        match shape.table.split_once('.').filter(|_| database.engine == Engine::Postgres) {
            Some((schema, _)) => {
                run(database, &format!("CREATE SCHEMA IF NOT EXISTS {schema}")).await;
                (shape.table.to_owned(), shape.table.to_owned())
            }
            None => (format!("\"{}\"", shape.table), label(database, shape.table)),
        };
    let columns = shape
        .columns
        .replace("BIT", if database.engine == Engine::MySql { "bit" } else { "boolean" });
    let mut pieces = shape.rows.split("ID").enumerate();
    let start = pieces.next().unwrap().1.to_owned();
    let rows = pieces.fold(start, |rows, (at, piece)| format!("{rows}'{}'{piece}", uuid(at)));
    run(database, &format!("CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {rows}"))
        .await;
    queue
}

on_each_engine!(every_preset_is_found_and_read);
async fn every_preset_is_found_and_read(database: Database) {
    // The tables come after the exporter, which must find them all the same.
    let exporter = watch(&database, "").await;
    expect_log(&exporter, "no table that this user sees matches a preset").await;
    let mut watched = Vec::new();
    for shape in SHAPES.iter().filter(|shape| shape.engines.contains(&database.engine)) {
        let queue = create(&database, shape).await;
        watched.extend((!shape.kind.is_empty()).then_some((shape, queue)));
    }
    for (shape, queue) in &watched {
        let scrape = expect(&exporter, queue, shape.values).await;
        assert_eq!(
            scrape.all("queue_info", &[("queue", queue)])[0].label("kind"),
            shape.kind,
            "{queue}"
        );
        assert_eq!(scrape.queue("duplicates_dropped_total", queue), None);
        if shape.kind == "dead_letter_queue" {
            assert_age(scrape.queue("dead_letter_oldest_age_seconds", queue), 9000.0);
        } else {
            assert_eq!(is_marked(&scrape, queue, AGE), shape.age.is_none(), "{queue}");
            assert_age(scrape.queue(AGE, queue), shape.age.unwrap_or(0.0));
        }
    }
    let scrape = exporter.scrape().await;
    assert_eq!(scrape.all("queue_info", &[]).len(), watched.len(), "{scrape}");
    assert!(
        scrape.all("detail_up", &[]).iter().all(|detail| detail.value == 1.0),
        "{}",
        exporter.server.log()
    );

    // With its zone, CAP's local time gives a true age.
    let exporter = watch(&database, "timezone: Asia/Shanghai, tables: [{preset: cap}]").await;
    let (_, queue) = watched.iter().find(|(shape, _)| shape.table == CAP.table).unwrap();
    let scrape = expect(&exporter, queue, CAP.values).await;
    assert_age(scrape.queue(AGE, queue), 2000.0);
    assert_eq!(scrape.all("queue_info", &[]).len(), 2);
    assert!(!is_marked(&scrape, queue, AGE));

    if database.engine != Engine::Sqlite {
        eventuate_is_asked_about(&database).await;
    }
}

async fn eventuate_is_asked_about(database: &Database) {
    let then = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() - 1_000_000;
    let table = format!(
        "CREATE SCHEMA eventuate; CREATE TABLE eventuate.message (id varchar(255) PRIMARY KEY, payload text, published smallint, creation_time bigint);
         INSERT INTO eventuate.message VALUES ('a', 'MARKER', 0, {then}), ('b', 'MARKER', 1, {then})"
    );
    run(database, &table).await;
    let exporter = watch(database, "include: ['eventuate.*']").await;
    expect_down(&exporter, "eventuate.message").await;
    expect_log(&exporter, "eventuate-polling").await;

    let exporter = watch(database, "tables: [{preset: eventuate-polling}]").await;
    let scrape = expect(&exporter, "eventuate.message", &[("backlog_messages", 1.0)]).await;
    assert_age(scrape.queue(AGE, "eventuate.message"), 1000.0);
}
