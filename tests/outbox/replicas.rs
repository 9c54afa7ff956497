//! A replica's rows are as old as its lag, and the exporter says so.

use lab::databases::{ADMIN, Database, Engine, Options, PASSWORD};
use lab::exporter::Exporter;

use crate::support::*;

async fn expect_current(exporter: &Exporter, queue: &str, backlog: f64) {
    let is_current = |scrape: &lab::scrape::Scrape| {
        scrape.value("source_replica_lag_seconds", &[]) == Some(0.0)
            && scrape.queue("backlog_messages", queue) == Some(backlog)
            && !is_marked(scrape, queue, "backlog_messages")
    };
    exporter.scrape_until("the replica to be current", is_current).await;
}

async fn expect_behind(exporter: &Exporter, queue: &str) -> Option<f64> {
    let scrape = exporter
        .scrape_until("marked figures", |scrape| is_marked(scrape, queue, "backlog_messages"))
        .await;
    assert!(is_marked(&scrape, queue, AGE));
    assert_eq!(scrape.queue("backlog_messages", queue), Some(2.0));
    scrape.value("source_replica_lag_seconds", &[])
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres() {
    let primary = Database::start(Engine::Postgres).await;
    let queue = two_orders(&primary).await;
    add_user(&primary, "watcher").await;
    run(&primary, "GRANT SELECT ON orders_outbox TO watcher").await;
    let replica = primary.postgres_replica().await;
    let scrape = expect(&watch(&primary, "").await, &queue, &[("queue_up", 1.0)]).await;
    assert_eq!(scrape.value("source_replica_lag_seconds", &[]), None);

    let exporter = launch(&replica.url_for("watcher"), "").serve().await;
    expect_current(&exporter, &queue, 2.0).await;
    run(&replica, "SELECT pg_wal_replay_pause()").await;
    run(&primary, &pending_orders(&[1])).await;
    assert!(expect_behind(&exporter, &queue).await >= Some(5.0));
    run(&replica, "SELECT pg_wal_replay_resume()").await;
    expect_current(&exporter, &queue, 3.0).await;
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mysql() {
    let logging = Options { settings: &["log-bin=log"], tls: None };
    let (primary, replica) =
        tokio::join!(Database::start_with(Engine::MySql, logging), Database::start(Engine::MySql));
    let queue = two_orders(&primary).await;
    let mut follow = format!(
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = '{ADMIN}', MASTER_PASSWORD = '{PASSWORD}'",
        primary.port
    );
    if !primary.sql("SELECT version()").await[0][0].contains("MariaDB") {
        follow = follow.replace("MASTER TO", "REPLICATION SOURCE TO").replace("MASTER_", "SOURCE_")
            + ", SOURCE_SSL = 1";
    }
    replica.sql(&format!("{follow}; START REPLICA")).await;

    let exporter = watch(&replica, "").await;
    expect_current(&exporter, &queue, 2.0).await;
    replica.sql("STOP REPLICA").await;
    run(&primary, &pending_orders(&[1])).await;
    assert_eq!(expect_behind(&exporter, &queue).await, None);
    replica.sql("START REPLICA").await;
    expect_current(&exporter, &queue, 3.0).await;
}
