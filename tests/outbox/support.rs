use lab::databases::{Database, Engine};
use lab::exporter::{Exporter, Launch};
use lab::scrape::Scrape;

/// Makes a test on each engine of `async fn(Database)`.
macro_rules! on_each_engine {
    ($test:ident) => {
        mod $test {
            use lab::databases::{Database, Engine};

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$test(Database::start(Engine::Postgres).await).await;
            }

            #[tokio::test]
            #[ignore = "needs MariaDB"]
            async fn mysql() {
                super::$test(Database::start(Engine::MySql).await).await;
            }

            #[tokio::test]
            async fn sqlite() {
                super::$test(Database::start(Engine::Sqlite).await).await;
            }
        }
    };
}

/// One source named `db`; `keys` are more of its settings, in YAML's flow style.
pub fn launch(url: &str, keys: &str) -> Launch {
    let config =
        format!("outbox:\n  - {{name: db, url: \"${{URL}}\", min_interval: 20ms, {keys}}}\n");
    lab::queuewatch!().config(config).env("URL", url).env("QUEUEWATCH_LOG_LEVEL", "trace")
}

pub async fn watch(database: &Database, keys: &str) -> Exporter {
    launch(&database.url(), keys).serve().await
}

/// Writes `SERIAL`, `ZONED`, `ZONELESS`, `UUID` and `AGO(seconds)` in the engine's own SQL. The
/// tests' sessions are in UTC.
pub fn portable(engine: Engine, sql: &str) -> String {
    let [serial, zoned, zoneless, uuid, before, after] = match engine {
        Engine::Postgres => [
            "bigserial",
            "timestamptz",
            "timestamp",
            "uuid",
            "(now() - (",
            ") * interval '1 second')",
        ],
        Engine::MySql => [
            "bigint AUTO_INCREMENT",
            "timestamp(6) NULL",
            "datetime(6)",
            "char(36)",
            "(now(6) - INTERVAL (",
            ") SECOND)",
        ],
        Engine::Sqlite => [
            "INTEGER",
            "TEXT",
            "TEXT",
            "TEXT",
            "datetime('now', 'subsec', (0 - (",
            ")) || ' seconds')",
        ],
    };
    let sql = sql
        .replace("SERIAL", serial)
        .replace("ZONED", zoned)
        .replace("ZONELESS", zoneless)
        .replace("UUID", uuid);
    let mut pieces = sql.split("AGO(");
    let start = pieces.next().unwrap().to_owned();
    pieces
        .map(|piece| piece.split_once(')').unwrap())
        .fold(start, |sql, (seconds, rest)| format!("{sql}{before}{seconds}{after}{rest}"))
}

pub async fn run(database: &Database, sql: &str) {
    database.sql(&portable(database.engine, sql)).await;
}

pub const ORDERS: &str = "CREATE TABLE orders_outbox (id SERIAL PRIMARY KEY, type varchar(100), payload text, occurred_on_utc ZONELESS NOT NULL, processed_on_utc ZONELESS, error text)";

pub fn label(database: &Database, table: &str) -> String {
    format!("{}.{table}", database.schema())
}

/// Scrapes until a queue has all these values.
pub async fn expect(exporter: &Exporter, queue: &str, values: &[(&str, f64)]) -> Scrape {
    let what = format!("{values:?} of {queue}");
    let scrape = exporter
        .scrape_until(&what, |scrape| {
            values.iter().all(|(name, value)| scrape.queue(name, queue) == Some(*value))
        })
        .await;
    assert!(
        !scrape.text.contains("MARKER") && !exporter.server.log().contains("MARKER"),
        "{scrape}{}",
        exporter.server.log()
    );
    scrape
}

pub const AGE: &str = "oldest_message_age_seconds";
/// Ages in the tests differ by more than this, which is longer than any test runs.
const SLACK: f64 = 500.0;

#[track_caller]
pub fn assert_age(age: Option<f64>, seconds: f64) {
    assert!(
        age.is_some_and(|age| (seconds - 1.5..seconds + SLACK).contains(&age)),
        "{age:?} is not {seconds} s"
    );
}

pub fn percentile(scrape: &Scrape, queue: &str, which: &str) -> Option<f64> {
    scrape.value("message_age_seconds", &[("queue", queue), ("percentile", which)])
}
