//! Where a plain query gives a wrong answer on PostgreSQL.

use lab::databases::{Database, Engine, Options};

use crate::support::*;

const SETTINGS: &str = "SELECT name, setting FROM pg_settings WHERE name ~ '^(enable_|transaction_|jit$|row_sec|max_parallel)|timeout$'";

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn sources_that_share_pgbouncer_get_their_own_rows_and_leave_no_setting_behind() {
    let database = Database::start(Engine::Postgres).await;
    let pooler = database.pgbouncer().await;
    let mut config = String::from("outbox:\n");
    for rows in 1..=6 {
        run(&database, &format!("CREATE TABLE t{rows} AS SELECT now() AS at FROM generate_series(1, {rows}); CREATE INDEX ON t{rows} (at)")).await;
        config += &format!(
            "  - {{name: s{rows}, url: '{}', min_interval: 1ms, tables: [{{table: t{rows}, created_at: at}}]}}\n",
            pooler.url()
        );
    }
    let exporter = lab::queuewatch!().config(config).serve().await;
    exporter
        .scrape_until("every source", |scrape| scrape.all("backlog_messages", &[]).len() == 6)
        .await;
    let (mut application, before) = (pooler.connect().await, database.sql(SETTINGS).await);
    for _ in 0..100 {
        let (scrape, now) = tokio::join!(exporter.scrape(), application.sql(SETTINGS));
        assert_eq!(now, before);
        for rows in 1..=6 {
            assert_eq!(
                scrape.queue("backlog_messages", &format!("public.t{rows}")),
                Some(f64::from(rows)),
                "{scrape}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn row_level_security_is_an_error_and_not_a_zero() {
    let database = Database::start(Engine::Postgres).await;
    let queue = two_orders(&database).await;
    add_user(&database, "watcher").await;
    run(&database, "GRANT pg_read_all_data, pg_monitor TO watcher").await;
    let exporter = launch(&database.url_for("watcher"), "").serve().await;
    expect(&exporter, &queue, &[("backlog_messages", 2.0)]).await;

    run(&database, "ALTER TABLE orders_outbox ENABLE ROW LEVEL SECURITY").await;
    expect_down(&exporter, &queue).await;
    expect_log(&exporter, "BYPASSRLS").await;

    run(&database, "CREATE POLICY everything ON orders_outbox FOR SELECT TO watcher USING (true)")
        .await;
    let trusting = launch(&database.url_for("watcher"), "trust_row_security: true").serve().await;
    expect(&trusting, &queue, &[("backlog_messages", 2.0)]).await;
    run(&database, "ALTER ROLE watcher BYPASSRLS").await;
    expect(&exporter, &queue, &[("backlog_messages", 2.0)]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_partitioned_table_is_one_queue() {
    let database = Database::start(Engine::Postgres).await;
    let table = "CREATE TABLE orders_outbox (payload text, occurred_on_utc timestamp NOT NULL, processed_on_utc timestamp) PARTITION BY RANGE (occurred_on_utc);
        CREATE TABLE old_outbox PARTITION OF orders_outbox FOR VALUES FROM (MINVALUE) TO (now() - interval '1 hour');
        CREATE TABLE new_outbox PARTITION OF orders_outbox DEFAULT";
    run(&database, table).await;
    let output = launch(&database.url(), "").run(&["check"]).await.success();
    database.sql(statements(&output, "CREATE INDEX")[0]).await;

    let (exporter, queue) = (watch(&database, "").await, "public.orders_outbox");
    expect(&exporter, queue, &[("enqueued_total", 0.0)]).await;
    run(&database, &pending_orders(&[9000, 1000, 2000])).await;
    let scrape =
        expect(&exporter, queue, &[("backlog_messages", 3.0), ("enqueued_total", 3.0)]).await;
    assert_age(scrape.queue(AGE, queue), 9000.0);
    assert_eq!(scrape.all("queue_info", &[]).len(), 1);
    assert!(scrape.all("audit_finding", &[]).is_empty(), "{scrape}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_debezium_outbox_is_watched_by_its_slot() {
    let settings = [
        "wal_level=logical",
        "max_slot_wal_keep_size=1MB",
        "max_wal_size=32MB",
        "min_wal_size=32MB",
    ];
    let database =
        Database::start_with(Engine::Postgres, Options { settings: &settings, tls: None }).await;
    run(&database, "CREATE TABLE outboxevent (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb)").await;
    let exporter = watch(&database, "").await;
    expect_down(&exporter, "public.outboxevent").await;

    run(&database, "SELECT pg_create_logical_replication_slot('orders', 'pgoutput')").await;
    run(&database, "INSERT INTO outboxevent (type) SELECT 'Paid' FROM generate_series(1, 2000)")
        .await;
    let scrape = expect(
        &exporter,
        "orders",
        &[("replication_slot_active", 0.0), ("replication_slot_lost", 0.0)],
    )
    .await;
    assert_eq!(
        scrape.all("queue_info", &[]).iter().map(|info| info.label("kind")).collect::<Vec<_>>(),
        ["replication_slot"]
    );
    exporter
        .scrape_until("lag", |scrape| {
            scrape.queue("replication_slot_lag_bytes", "orders") > Some(100_000.0)
        })
        .await;

    let mut connector = lab::process::command("pg_recvlogical");
    connector.args([
        "-d",
        &database.url(),
        "-S",
        "orders",
        "--start",
        "-f",
        "-",
        "-o",
        "proto_version=1",
        "-o",
        "publication_names=none",
    ]);
    run(&database, "SELECT pg_replication_slot_advance('orders', pg_current_wal_lsn())").await;
    let connector = lab::process::Server::spawn(connector, lab::process::scratch());
    expect(&exporter, "orders", &[("replication_slot_active", 1.0)]).await;
    drop(connector);
    expect(&exporter, "orders", &[("replication_slot_active", 0.0)]).await;

    for _ in 0..3 {
        run(
            &database,
            "INSERT INTO outboxevent (type) VALUES ('Paid'); SELECT pg_switch_wal(); CHECKPOINT",
        )
        .await;
    }
    expect(&exporter, "orders", &[("replication_slot_lost", 1.0)]).await;

    let named = watch(&database, "tables: [], replication_slots: [orders]").await;
    expect(&named, "orders", &[("queue_up", 1.0)]).await;
    run(&database, "SELECT pg_drop_replication_slot('orders')").await;
    expect_down(&named, "orders").await;
}
