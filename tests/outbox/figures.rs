//! What a table's settings make of its rows.

use lab::databases::Database;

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
