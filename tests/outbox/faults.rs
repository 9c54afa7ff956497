//! A fault withdraws the values, and its end brings them back without a restart.

use lab::databases::{Database, Engine, PASSWORD};
use lab::proxy::{Fault, Proxy};

use crate::support::*;

const TWO: &[(&str, f64)] = &[("backlog_messages", 2.0)];

on_each_server!(a_restart_a_hang_and_a_new_password_pass);
async fn a_restart_a_hang_and_a_new_password_pass(mut database: Database) {
    let queue = two_orders(&database).await;
    add_user(&database, "watcher").await;
    run(&database, "GRANT SELECT ON orders_outbox TO watcher").await;
    let mut proxy = Proxy::start(([127, 0, 0, 1], database.port).into(), 1).await;
    let url = database
        .url_for("watcher")
        .replace(PASSWORD, "")
        .replace(&format!(":{}", database.port), &format!(":{}", proxy.address.port()));
    let exporter = launch(&url, "timeout: 2s, password_file: password")
        .file("password", format!("{PASSWORD}\n"))
        .serve()
        .await;
    expect(&exporter, &queue, TWO).await;
    run(&database, &pending_orders(&[1])).await;
    expect(&exporter, &queue, &[("enqueued_total", 1.0)]).await;
    let three = &[("backlog_messages", 3.0), ("enqueued_total", 1.0)];

    for fault in [Fault::Hang, Fault::Reset, Fault::Page(200), Fault::Truncate] {
        proxy.inject(fault, 1.0).await;
        expect_down(&exporter, &queue).await;
        proxy.heal().await;
        expect(&exporter, &queue, three).await;
    }

    let by = if database.engine == Engine::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
    run(&database, &format!("ALTER USER watcher {by} 'MARKER-new'")).await;
    database.stop().await;
    expect_down(&exporter, &queue).await;
    database.resume().await;
    exporter
        .scrape_until("a refusal", |scrape| {
            scrape.value("source_errors_total", &[("error", "unauthenticated")]) > Some(0.0)
        })
        .await;
    std::fs::write(exporter.server.folder().join("password"), "MARKER-new").unwrap();
    expect(&exporter, &queue, three).await;
}

on_each_engine!(a_table_is_dropped_changed_and_made_again);
async fn a_table_is_dropped_changed_and_made_again(database: Database) {
    let queue = two_orders(&database).await;
    let (found, named) =
        (watch(&database, "").await, watch(&database, "tables: [{table: orders_outbox}]").await);
    for exporter in [&found, &named] {
        expect(exporter, &queue, TWO).await;
    }

    run(&database, &pending_orders(&[1])).await;
    expect(&found, &queue, &[("enqueued_total", 1.0)]).await;
    run(&database, &format!("ALTER TABLE orders_outbox ADD note text; {}", pending_orders(&[1])))
        .await;
    run(&database, "CREATE TABLE later_outbox (occurred_on ZONED, processed_on ZONED)").await;
    expect(&found, &label(&database, "later_outbox"), &[("queue_up", 1.0)]).await;
    expect(&found, &queue, &[("enqueued_total", 2.0)]).await;

    // A table that no longer matches its preset has not gone away.
    run(&database, "ALTER TABLE orders_outbox RENAME COLUMN processed_on_utc TO finished").await;
    for exporter in [&found, &named, &found] {
        expect_down(exporter, &queue).await;
    }
    run(&database, "DROP TABLE orders_outbox").await;
    found
        .scrape_until("the series to end", |scrape| scrape.queue("queue_up", &queue).is_none())
        .await;
    expect_down(&named, &queue).await;

    run(&database, &format!("{ORDERS}; {}", pending_orders(&[5000]))).await;
    for exporter in [&found, &named] {
        let scrape =
            expect(exporter, &queue, &[("backlog_messages", 1.0), ("dead_letter_messages", 0.0)])
                .await;
        assert_age(scrape.queue(AGE, &queue), 5000.0);
    }
}

on_each_server!(a_lock_or_a_slow_query_takes_down_only_its_own_table);
async fn a_lock_or_a_slow_query_takes_down_only_its_own_table(database: Database) {
    let queue = two_orders(&database).await;
    run(&database, "CREATE TABLE other (at ZONED); CREATE TABLE slow (at ZONED); INSERT INTO slow VALUES (AGO(1))").await;
    let (lock, sleep, running) = match database.engine {
        Engine::Postgres => (
            "BEGIN; LOCK orders_outbox",
            "pg_sleep(600) IS NOT NULL",
            "pg_stat_activity WHERE state = 'active' AND query",
        ),
        _ => (
            "LOCK TABLES orders_outbox WRITE",
            "sleep(600) = 0",
            "information_schema.processlist WHERE info",
        ),
    };
    let keys = format!(
        "timeout: 3s, tables: [{{table: orders_outbox}}, {{table: other, created_at: at}}, {{table: slow, pending: at IS NOT NULL AND {sleep}}}]"
    );
    let exporter = watch(&database, &keys).await;
    expect_log(&exporter, "ran out of time").await;
    expect_down(&exporter, &label(&database, "slow")).await;
    assert_eq!(
        database
            .connect()
            .await
            .number(&format!("SELECT count(*) FROM {running} LIKE concat('%sleep', '(600)%')"))
            .await,
        0.0
    );
    expect(&exporter, &queue, TWO).await;

    let mut migration = database.connect().await;
    migration.sql(lock).await;
    expect_down(&exporter, &queue).await;
    expect_log(&exporter, "the table is locked").await;
    expect(&exporter, &label(&database, "other"), &[("backlog_messages", 0.0)]).await;
    // The exporter's failed transaction holds no lock of its own.
    run(&database, "ALTER TABLE slow ADD note text").await;
    drop(migration);
    expect(&exporter, &queue, TWO).await;
}

#[tokio::test]
async fn a_sqlite_file_that_is_missing_slow_or_replaced() {
    let (database, other) =
        tokio::join!(Database::start(Engine::Sqlite), Database::start(Engine::Sqlite));
    let file = database.path("watched.db");
    let exporter = launch(&format!("Data Source={}", file.display()), "").serve().await;
    expect_log(&exporter, "unable to open").await;
    assert!(!file.exists());

    let queue = two_orders(&database).await;
    database.sql(&format!("VACUUM INTO '{}'", file.display())).await;
    expect(&exporter, &queue, TWO).await;
    run(&other, &format!("{ORDERS}; VACUUM INTO '{}'", database.path("new.db").display())).await;
    std::fs::rename(database.path("new.db"), &file).unwrap();
    expect(&exporter, &queue, &[("backlog_messages", 0.0)]).await;

    make_numbers(&database).await;
    let endless = "timeout: 2s, tables: [{table: orders_outbox, pending: '0 < (SELECT count(*) FROM numbers a, numbers b)'}]";
    expect_log(&watch(&database, endless).await, "ran out of time").await;
}
