//! What a table's settings make of its rows.

use lab::databases::{Database, Engine};

use crate::support::*;

on_each_engine!(a_described_table_shows_every_figure);
async fn a_described_table_shows_every_figure(database: Database) {
    run(&database, ORDERS).await;
    let queue = label(&database, "orders_outbox");
    let table = "tables: [{table: ORDERS_Outbox, created_at: Occurred_On_Utc, pending: Processed_On_Utc IS NULL, \
        failed: error IS NOT NULL AND processed_on_utc IS NOT NULL, retrying: error IS NOT NULL, breakdown_by: type}]";
    let exporter = watch(&database, table).await;
    let empty = [
        ("backlog_messages", 0.0),
        (AGE, 0.0),
        ("dead_letter_messages", 0.0),
        ("enqueued_total", 0.0),
    ];
    let scrape = expect(&exporter, &queue, &empty).await;
    assert_eq!(percentile(&scrape, &queue, "95"), Some(0.0));

    let rows = "INSERT INTO orders_outbox (type, payload, occurred_on_utc, processed_on_utc, error) VALUES
        ('Paid', 'MARKER', AGO(9000), AGO(8000), NULL), ('Paid', 'MARKER', AGO(8000), AGO(7000), 'MARKER'),
        ('Paid', 'MARKER', AGO(3000), NULL, 'MARKER'), ('Pla\"ced', 'MARKER', AGO(2000), NULL, NULL), ('Paid', 'MARKER', AGO(1000), NULL, NULL)";
    run(&database, rows).await;
    let values = [
        ("backlog_messages", 3.0),
        ("dead_letter_messages", 1.0),
        ("dead_lettered_total", 1.0),
        ("retrying_messages", 1.0),
        ("enqueued_total", 5.0),
        ("dequeued_total", 2.0),
    ];
    expect(&exporter, &queue, &values).await;
    let by_type = |scrape: &lab::scrape::Scrape, name| {
        scrape.value("backlog_by_type_messages", &[("message_type", name)])
    };
    let scrape =
        exporter.scrape_until("the breakdown", |scrape| by_type(scrape, "Paid") == Some(2.0)).await;
    assert_eq!(by_type(&scrape, "Pla\"ced"), Some(1.0));
    assert_age(scrape.queue(AGE, &queue), 3000.0);
    assert_age(percentile(&scrape, &queue, "50"), 2000.0);
    assert_age(percentile(&scrape, &queue, "95"), 3000.0);
    assert_age(scrape.queue("dead_letter_oldest_age_seconds", &queue), 8000.0);
    assert!(scrape.all("inexact", &[]).is_empty(), "{scrape}");
}

on_each_engine!(times_are_right_or_marked);
async fn times_are_right_or_marked(database: Database) {
    let hour_ago = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - 3600;
    let unknown_zone = if database.engine == Engine::Sqlite { Some(3600.0) } else { None };
    // The column, its type and value, more settings, and the age; `None` is counted from first sight.
    let cases = [
        ("at", "ZONED", "AGO(3600)".to_owned(), "", Some(3600.0)),
        ("at_utc", "ZONELESS", "AGO(3600)".into(), "", Some(3600.0)),
        ("at", "ZONELESS", "AGO(3600)".into(), "", unknown_zone),
        ("at", "ZONELESS", "AGO(3600 - 28800)".into(), "timezone: Asia/Shanghai", Some(3600.0)),
        ("at", "ZONELESS", "AGO(3600 + 18000)".into(), "timezone: America/Bogota", Some(3600.0)),
        ("at", "ZONELESS", "AGO(-28800)".into(), "timezone: UTC", None),
        ("at_utc", "ZONELESS", "'0001-01-01 00:00:00'".into(), "", None),
        ("at", "ZONED", "NULL".into(), "", None),
        ("at", "bigint", hour_ago.to_string(), "", Some(3600.0)),
        ("at", "bigint", (hour_ago * 1000).to_string(), "", Some(3600.0)),
    ];
    let mut tables = Vec::new();
    for (at, (column, kind, value, keys, _)) in cases.iter().enumerate() {
        let create = format!("CREATE TABLE t{at} (id UUID PRIMARY KEY, {column} {kind})");
        run(&database, &format!("{create}; INSERT INTO t{at} VALUES ('{}', {value})", uuid(1)))
            .await;
        tables.push(format!("{{table: t{at}, created_at: {column}, {keys}}}"));
    }
    let exporter = watch(&database, &format!("tables: [{}]", tables.join(", "))).await;
    for (at, case) in cases.iter().enumerate() {
        let queue = label(&database, &format!("t{at}"));
        let scrape =
            exporter.scrape_until("an age", |scrape| scrape.queue(AGE, &queue) > Some(0.2)).await;
        assert_age(scrape.queue(AGE, &queue), case.4.unwrap_or(0.0));
        assert_eq!(is_marked(&scrape, &queue, AGE), case.4.is_none(), "{case:?}");
        assert_eq!(percentile(&scrape, &queue, "50").is_some(), case.4.is_some(), "{case:?}");
    }
}

#[tokio::test]
async fn sqlite_text_is_ordered_by_time_whatever_its_offset() {
    let database = Database::start(Engine::Sqlite).await;
    let rows = "CREATE TABLE t (at TEXT); INSERT INTO t VALUES (datetime('now', '+7 hours') || '+09:00'), \
        (strftime('%Y-%m-%dT%H:%M:%SZ', 'now', '-1 hour')), (datetime('now', '-5 hours') || '.1234567-05:00')";
    run(&database, rows).await;
    let scrape = expect(
        &watch(&database, "tables: [{table: t, created_at: at}]").await,
        "main.t",
        &[("backlog_messages", 3.0)],
    )
    .await;
    assert_age(scrape.queue(AGE, "main.t"), 7200.0);
    assert_age(percentile(&scrape, "main.t", "50"), 3600.0);
}

on_each_engine!(age_counts_from_when_a_row_fell_due);
async fn age_counts_from_when_a_row_fell_due(database: Database) {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let tables = format!(
        "CREATE TABLE stamped (made ZONED, due ZONED);
         INSERT INTO stamped VALUES (AGO(90000), AGO(-5000)), (AGO(90000), AGO(2000)), (AGO(1000), NULL), (AGO(1000), AGO(80000));
         CREATE TABLE epochs (made bigint, due bigint);
         INSERT INTO epochs VALUES ({now} - 90000000, {now} + 5000000), ({now} - 90000000, {now} - 2000000), ({now}, NULL), ({now}, 0)"
    );
    run(&database, &tables).await;
    let keys = "created_at: made, due_at: due, deleted_when_published: true";
    let exporter = watch(
        &database,
        &format!("tables: [{{table: stamped, {keys}}}, {{table: epochs, {keys}}}]"),
    )
    .await;
    for queue in ["stamped", "epochs"].map(|table| label(&database, table)) {
        let scrape =
            expect(&exporter, &queue, &[("backlog_messages", 3.0), ("scheduled_messages", 1.0)])
                .await;
        assert_age(scrape.queue(AGE, &queue), 2000.0);
    }
}

on_each_engine!(rows_that_are_deleted_when_published_show_their_throughput);
async fn rows_that_are_deleted_when_published_show_their_throughput(database: Database) {
    run(&database, "CREATE TABLE \"Odd \"\"Name`; x\" (id COUNTED_KEY, \"Made At\" ZONED)").await;
    let exporter = watch(&database, "tables: [{table: 'odd *', created_at: made at}]").await;
    let queue = label(&database, "Odd \"Name`; x");
    expect(&exporter, &queue, &[("enqueued_total", 0.0)]).await;
    let table = "\"Odd \"\"Name`; x\"";
    let insert = format!("INSERT INTO {table} (\"Made At\") VALUES (AGO(1));");
    run(
        &database,
        &format!("BEGIN; {} DELETE FROM {table} WHERE id <= 3; COMMIT", insert.repeat(5)),
    )
    .await;
    expect(&exporter, &queue, &[("backlog_messages", 2.0), ("enqueued_total", 5.0)]).await;
    run(&database, &format!("DELETE FROM {table}")).await;
    let scrape =
        expect(&exporter, &queue, &[("backlog_messages", 0.0), ("dequeued_total", 5.0)]).await;
    assert!(is_marked(&scrape, &queue, "dequeued_total"));
}

on_each_engine!(an_inbox_counts_duplicates_through_its_clean_up);
async fn an_inbox_counts_duplicates_through_its_clean_up(database: Database) {
    let table = "CREATE TABLE inbox_messages (id UUID PRIMARY KEY, received_on_utc ZONELESS, processed_on_utc ZONELESS, duplicates int NOT NULL DEFAULT 0);
        CREATE INDEX done ON inbox_messages (processed_on_utc)";
    run(&database, table).await;
    // The upserts of docs/outbox.md.
    let conflict = match database.engine {
        Engine::MySql => "ON DUPLICATE KEY UPDATE duplicates = duplicates + 1",
        _ => "ON CONFLICT (id) DO UPDATE SET duplicates = inbox_messages.duplicates + 1",
    };
    let receive = |id, times| {
        format!(
            "INSERT INTO inbox_messages (id, received_on_utc) VALUES ('{}', AGO(1000)) {conflict};",
            uuid(id)
        )
        .repeat(times)
    };
    run(&database, &receive(1, 6)).await;
    let (exporter, queue) = (watch(&database, "").await, label(&database, "inbox_messages"));
    let scrape =
        expect(&exporter, &queue, &[("backlog_messages", 1.0), ("duplicates_dropped_total", 0.0)])
            .await;
    assert_eq!(scrape.all("queue_info", &[])[0].label("kind"), "inbox");
    assert_age(scrape.queue(AGE, &queue), 1000.0);
    run(&database, &format!("BEGIN; DELETE FROM inbox_messages; {} COMMIT", receive(2, 3))).await;
    expect(&exporter, &queue, &[("duplicates_dropped_total", 2.0)]).await;

    // With no serial key, throughput comes from statistics or from the times of publication.
    for (id, left) in [(3, 1.0), (4, 2.0)] {
        run(&database, &format!("UPDATE inbox_messages SET processed_on_utc = AGO(0) WHERE processed_on_utc IS NULL; {}", receive(id, 1))).await;
        exporter
            .scrape_until("throughput", |scrape| {
                scrape.queue("dequeued_total", &queue) >= Some(left - 1.0)
            })
            .await;
    }
}

#[tokio::test]
async fn a_value_that_is_not_text_costs_no_figure() {
    let database = Database::start(Engine::Sqlite).await;
    let queue = two_orders(&database).await;
    run(&database, "UPDATE orders_outbox SET type = CAST(x'ff41' AS text), occurred_on_utc = CAST(x'ff' AS text)").await;
    let exporter = watch(&database, "tables: [{table: orders_outbox, breakdown_by: type}]").await;
    let values = [
        ("backlog_messages", 2.0),
        ("backlog_by_type_messages", 2.0),
        ("dead_letter_messages", 0.0),
    ];
    assert!(is_marked(&expect(&exporter, &queue, &values).await, &queue, AGE));
}
