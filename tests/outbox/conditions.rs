//! A condition from the configuration cannot add a statement, write, or leak a row.

use lab::databases::{Database, Engine};
use queuewatch::config::outbox::Condition;

use crate::support::*;

#[test]
fn only_one_expression_is_accepted() {
    let refused = [
        "",
        "true; DROP TABLE t",
        "true) OR (true",
        "true -- x",
        "true /* x */",
        "true # x",
        "a = $$x$$",
        "a = 'x\\'",
        "a = 'open",
        "`;`",
        "`'` = ';'",
        "[a'] = ';'",
        "(SELECT 1 INTO OUTFILE 'x')",
        "EXISTS (SELECT 1 FROM t FOR UPDATE)",
        "set_config('a', 'b', false) = ''",
        "pg_catalog.\"pg_terminate_backend\" (1)",
        "(@a := 1) = 1",
    ];
    for text in refused {
        assert!(Condition::parse(text).is_err(), "{text}");
    }
    for text in [
        "a IS NULL",
        "\"Odd; name\" = 'it''s; -- fine'",
        "`a b` IN (1, 2)",
        "lower(s::text) <> 'x' AND NOT update_pending",
    ] {
        assert!(Condition::parse(text).is_ok(), "{text}");
    }
}

#[tokio::test]
async fn a_bad_condition_stops_start_up_at_its_line() {
    let config = "outbox:\n  - name: db\n    url: sqlite:a.db\n    tables:\n      - table: t\n        pending: true; DELETE FROM t\n";
    let output = lab::queuewatch!().config(config).run(&["check", "--offline"]).await;
    assert_ne!(output.code, Some(0));
    assert!(
        output.stderr.contains("queuewatch.yml:6") && output.stderr.contains("cannot hold `;`"),
        "{}",
        output.stderr
    );
}

on_each_server!(a_function_cannot_write_and_an_error_quotes_no_row);
async fn a_function_cannot_write_and_an_error_quotes_no_row(database: Database) {
    let queue = two_orders(&database).await;
    let (function, failing) = match database.engine {
        Engine::Postgres => (
            "RETURNS int LANGUAGE sql AS 'INSERT INTO written VALUES (1) RETURNING 1'",
            "CAST(payload AS int) = 1",
        ),
        _ => (
            "RETURNS int DETERMINISTIC BEGIN INSERT INTO written VALUES (1); RETURN 1; END",
            "extractvalue('', concat('~', payload)) = 1",
        ),
    };
    run(&database, &format!("CREATE TABLE written (n int); CREATE FUNCTION scribble() {function}"))
        .await;
    for condition in ["scribble() = 1", failing] {
        let exporter = watch(
            &database,
            &format!("tables: [{{table: orders_outbox, pending: \"{condition}\"}}]"),
        )
        .await;
        expect_log(&exporter, "error=\"query\"").await;
        expect_down(&exporter, &queue).await;
        assert!(!exporter.get("/").await.contains("MARKER"));
    }
    assert_eq!(database.connect().await.number("SELECT count(*) FROM written").await, 0.0);
}
