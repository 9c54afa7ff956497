//! The commands in the order that a new user runs them, on real PostgreSQL and moto.

use lab::databases::{Database, Engine};
use lab::moto::Moto;
use lab::sqs::REGION;

use crate::{assert_has, assert_inert, minutes};

const OUTBOX: &str = r"
    CREATE TABLE outbox_messages (
        id bigserial PRIMARY KEY, type text, content text,
        occurred_on_utc timestamptz NOT NULL, processed_on_utc timestamptz, error text);
    INSERT INTO outbox_messages (content, occurred_on_utc)
        SELECT 'PAYLOAD', now() - interval '2 hours 30 minutes' FROM generate_series(1, 12);
    INSERT INTO outbox_messages (content, occurred_on_utc, processed_on_utc, error)
        VALUES ('PAYLOAD', now() - interval '2 days', now(), E'No route\x1b[2J\nforged line');";

#[tokio::test]
#[ignore = "needs PostgreSQL and moto"]
async fn two_variables_are_enough_for_a_right_answer() {
    let (database, moto) = tokio::join!(Database::start(Engine::Postgres), Moto::start());
    database.sql(OUTBOX).await;
    moto.create_queue("invoices").await;
    moto.send("invoices", 3).await;
    moto.put_age("invoices", minutes(40)).await;
    let launch = || {
        let launch = lab::queuewatch!().env("QUEUEWATCH_OUTBOX_URL", database.url());
        launch.env("QUEUEWATCH_SQS_REGION", REGION).env("AWS_ENDPOINT_URL", moto.url())
    };

    let status = launch().run(&["status"]).await;
    assert_eq!(status.code, Some(1), "{status:?}");
    let rows = status.stdout.lines().filter(|line| line.starts_with("page"));
    let rows: Vec<_> =
        rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_has(&rows[0], &["public.outbox_messages", " 2h 3", " 5m 12 1"]);
    assert_has(&rows[1], &["invoices", " 15m 3 -"]);

    let file = launch().run(&["init"]).await.success();
    assert_has(
        &file,
        &["# Found 1 outbox table: public.outbox_messages", "# Found 1 queue: invoices"],
    );
    assert!(!file.contains("postgres://"), "{file}");
    let check = launch().config(&file).run(&["check"]).await.success();
    assert_eq!(check.matches("would page").count(), 2, "{check}");

    let source = rows[0].split(' ').nth(2).unwrap();
    let failed = launch().config(&file).run(&["dlq", source, "outbox_messages"]).await.success();
    assert_has(&failed, &["holds 1 ", "No route"]);
    assert_inert(&failed);
    assert!(!failed.contains("PAYLOAD"));
}
