//! What `check` and `dlq` say of tables.

use lab::databases::{Database, Engine};

use crate::support::*;

on_each_server!(the_printed_grant_is_enough_and_leaves_out_the_payload);
async fn the_printed_grant_is_enough_and_leaves_out_the_payload(database: Database) {
    let queue = two_orders(&database).await;
    add_user(&database, "watcher").await;
    // MySQL lets a user see only the columns that it has some right to.
    if database.engine == Engine::MySql {
        run(&database, "GRANT REFERENCES ON orders_outbox TO watcher").await;
    }
    let url = database.url_for("watcher");
    let refused = launch(&url, "").run(&["check"]).await;
    assert_eq!(refused.code, Some(1), "{refused:?}");
    let grants = statements(&refused.stdout, "GRANT");
    assert!(!grants.is_empty() && !refused.stdout.contains("payload"), "{}", refused.stdout);
    database.sql(grants[0]).await;
    if database.engine == Engine::MySql {
        run(&database, "REVOKE REFERENCES ON orders_outbox FROM watcher").await;
    }

    let check = async || launch(&url, "").run(&["check"]).await.success();
    let advice = check().await;
    assert_eq!(statements(&advice, "CREATE INDEX").len(), 1, "{advice}");
    database.sql(statements(&advice, "CREATE INDEX")[0]).await;
    assert_eq!(statements(&check().await, "CREATE INDEX"), [""; 0]);
    let exporter = launch(&url, "").serve().await;
    expect(
        &exporter,
        &queue,
        &[("backlog_messages", 2.0), ("dead_letter_messages", 0.0), ("enqueued_total", 0.0)],
    )
    .await;
    let mut watcher = lab::databases::Client::connect(&url).await.unwrap();
    assert!(watcher.try_sql("SELECT payload FROM orders_outbox").await.is_err());
}

#[tokio::test]
async fn check_says_why_a_figure_is_absent() {
    let database = Database::start(Engine::Sqlite).await;
    let tables = "CREATE TABLE AbpEventOutbox (Id TEXT PRIMARY KEY, CreationTime TEXT); CREATE TABLE jobs (made TEXT, status TEXT)";
    run(&database, tables).await;
    let keys =
        "tables: [{preset: abp}, {table: jobs, created_at: made}, {table: jobz}, {preset: cap}]";
    let output = launch(&database.url(), keys).run(&["check"]).await;
    assert_eq!(output.code, Some(1));
    for expected in [
        "CreationTime has no time zone",
        "dead letters (`failed`)",
        "arrivals and throughput are absent",
        "main.jobs: the table does not show which rows are pending",
        "no table main.jobz",
        "no table matches the preset cap",
    ] {
        assert!(unwrapped(&output.stdout).contains(expected), "{expected}\n{}", output.stdout);
    }
}

on_each_engine!(dlq_lists_failed_rows_oldest_first);
async fn dlq_lists_failed_rows_oldest_first(database: Database) {
    run(&database, ORDERS).await;
    let rows = "INSERT INTO orders_outbox (type, payload, occurred_on_utc, processed_on_utc, error) VALUES
        ('It''s', 'MARKER', AGO(1000), AGO(1), 'newer'), ('It''s', 'MARKER', AGO(2000), AGO(1), 'older'),
        ('Paid', 'MARKER', AGO(3000), AGO(1), 'other'), ('Paid', 'MARKER', AGO(4000), AGO(1), NULL)";
    run(&database, rows).await;
    let queue = label(&database, "orders_outbox");
    let dlq = async |keys, more: &[&str]| {
        let output = launch(&database.url(), keys)
            .run(&[&["dlq", "db", &queue, "--json"], more].concat())
            .await
            .success();
        assert!(!output.contains("MARKER"));
        serde_json::from_str::<serde_json::Value>(&output).unwrap()
    };
    let all = dlq("", &[]).await;
    assert_eq!(
        (&all["held"], &all["messages"][0]["description"]),
        (&3.into(), &"other".into()),
        "{all}"
    );

    let some = dlq(
        "tables: [{table: orders_outbox, reason: type}]",
        &["--reason", "It's", "--limit", "1"],
    )
    .await;
    assert_eq!(
        (&some["reasons"][0]["reason"], &some["reasons"][0]["count"]),
        (&"It's".into(), &2.into()),
        "{some}"
    );
    let listed: Vec<_> = some["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (&row["message_id"], &row["description"]))
        .collect();
    assert_eq!(listed, [(&"2".into(), &"older".into())]);
}
