//! What reading costs the database, and the indexes that lower it.

use lab::databases::{Database, Engine};
use lab::scrape::Scrape;

use crate::support::*;

fn lacks_index(scrape: &Scrape) -> bool {
    scrape.value("audit_finding", &[("check", "missing_index")]).is_some()
}

async fn follow_advice(database: &Database, keys: &str) -> usize {
    let output = launch(&database.url(), keys).run(&["check"]).await.success();
    let advice = statements(&output, "CREATE INDEX");
    for statement in &advice {
        database.sql(statement).await;
    }
    advice.len()
}

on_each_engine!(the_advised_indexes_end_the_finding);
async fn the_advised_indexes_end_the_finding(database: Database) {
    run(&database, ORDERS).await;
    // It gives the order but finds no pending row, so the search could pass every row of the table.
    run(
        &database,
        &format!(
            "CREATE INDEX by_time ON orders_outbox (occurred_on_utc); {}",
            pending_orders(&[1000])
        ),
    )
    .await;
    let exporter = watch(&database, "").await;
    exporter.scrape_until("the finding", lacks_index).await;
    assert_eq!(follow_advice(&database, "").await, 2);
    exporter.scrape_until("the finding to end", |scrape| !lacks_index(scrape)).await;

    for (at, pending) in [
        "state = 0",
        "'state IN (0, 1)'",
        "state = 0 OR (state = 3 AND tries < 50)",
        "NOT done",
        "done = false AND tries < 5",
    ]
    .iter()
    .enumerate()
    {
        run(&database, &format!("CREATE TABLE t{at} (id SERIAL PRIMARY KEY, made ZONED, due ZONED, state int, tries int, done boolean)")).await;
        for due_at in ["", ", due_at: due"] {
            let keys =
                format!("tables: [{{table: t{at}, created_at: made, pending: {pending}{due_at}}}]");
            assert_eq!(
                follow_advice(&database, &keys).await,
                usize::from(due_at.is_empty()),
                "{pending}{due_at}"
            );
        }
    }
}

on_each_engine!(a_large_backlog_has_an_exact_oldest_age_and_marked_counts);
async fn a_large_backlog_has_an_exact_oldest_age_and_marked_counts(database: Database) {
    make_numbers(&database).await;
    let rows = "CREATE TABLE t (id COUNTED_KEY, made ZONED, tries int NOT NULL DEFAULT 0); INSERT INTO t (made) SELECT AGO(n) FROM numbers WHERE n < 20000";
    run(&database, rows).await;
    let (keys, queue) =
        ("tables: [{table: t, created_at: made, attempts: tries}]", label(&database, "t"));
    for is_indexed in [false, true] {
        let exporter = watch(&database, keys).await;
        let scrape = exporter
            .scrape_until("percentiles", |scrape| percentile(scrape, &queue, "50").is_some())
            .await;
        assert_eq!(scrape.queue("backlog_messages", &queue), Some(20_000.0));
        assert_age(scrape.queue(AGE, &queue), 19_999.0);
        assert_age(percentile(&scrape, &queue, "50"), 9_999.0);
        assert_age(percentile(&scrape, &queue, "95"), 18_999.0);
        assert!(!is_marked(&scrape, &queue, AGE));
        assert_eq!(is_marked(&scrape, &queue, "backlog_messages"), is_indexed);
        assert_eq!(lacks_index(&scrape), !is_indexed);
        if is_indexed {
            run(&database, "DELETE FROM t WHERE id > 15000").await;
            expect(
                &exporter,
                &queue,
                &[("backlog_messages", 15_000.0), ("dequeued_total", 5000.0)],
            )
            .await;
            run(&database, "DELETE FROM t WHERE id > 5000").await;
            let scrape = expect(&exporter, &queue, &[("backlog_messages", 5000.0)]).await;
            assert!(
                !is_marked(&scrape, &queue, "backlog_messages")
                    && !is_marked(&scrape, &queue, "message_age_seconds")
            );
        } else {
            assert_eq!(follow_advice(&database, keys).await, 2);
        }
    }
}

/// The benchmark does this on 5 million rows.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_indexed_table_is_never_scanned_even_with_wrong_statistics() {
    let database = Database::start(Engine::Postgres).await;
    let rows = "INSERT INTO orders_outbox (payload, occurred_on_utc) SELECT repeat('x', 200), AGO(n) FROM generate_series(1, 50000) n";
    run(&database, &format!("{ORDERS} WITH (autovacuum_enabled = off); {rows}; CREATE INDEX ON orders_outbox (occurred_on_utc)")).await;
    follow_advice(&database, "").await;
    // The planner goes on believing that every row is pending.
    run(
        &database,
        "ANALYZE orders_outbox; UPDATE orders_outbox SET processed_on_utc = now() WHERE id > 100",
    )
    .await;
    run(&database, "VACUUM orders_outbox").await;
    let mut client = database.connect().await;
    let mut settled = async |sql: &str| {
        let others = "SELECT count(*) FROM pg_stat_activity WHERE datname = 'shop' AND pid <> pg_backend_pid()";
        lab::wait::until("the sessions to end", async || {
            (client.number(others).await == 0.0).then_some(()).ok_or(String::new())
        })
        .await;
        client.number(sql).await
    };
    let pages = "SELECT heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit FROM pg_statio_user_tables";
    let before = settled(pages).await;

    let exporter = watch(&database, "").await;
    let refreshes = |scrape: &Scrape| {
        scrape.value("source_requests_total", &[("operation", "backlog")]).unwrap_or(0.0)
    };
    let scrape = exporter.scrape_until("five refreshes", |scrape| refreshes(scrape) >= 5.0).await;
    assert_eq!(scrape.queue("backlog_messages", "public.orders_outbox"), Some(100.0));
    assert_eq!(
        database
            .connect()
            .await
            .number("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'queuewatch'")
            .await,
        1.0
    );
    drop(exporter);
    let each = (settled(pages).await - before) / refreshes(&scrape);
    assert!((1.0..100.0).contains(&each), "{each} pages for each refresh");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_slow_figure_is_read_seldom_and_holds_up_no_other() {
    let database = Database::start(Engine::Postgres).await;
    let queue = two_orders(&database).await;
    let keys = "tables: [{table: orders_outbox, preset: efcore, failed: pg_sleep(0.5 + 0 * id) IS NOT NULL}]";
    let exporter = watch(&database, keys).await;
    expect(&exporter, &queue, &[("dead_letter_messages", 2.0)]).await;
    let requests = |scrape: &Scrape, operation| {
        scrape.value("source_requests_total", &[("operation", operation)]).unwrap()
    };
    let scrape = exporter
        .scrape_until("twenty refreshes", |scrape| requests(scrape, "backlog") >= 20.0)
        .await;
    assert_eq!(requests(&scrape, "failed_rows"), 1.0);
    assert_eq!(scrape.queue("dead_letter_messages", &queue), Some(2.0));
    assert!(lacks_index(&scrape));
}
