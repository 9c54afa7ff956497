use lab::databases::{Database, Engine, PASSWORD};
use lab::exporter::{Exporter, Launch};
use lab::scrape::Scrape;

/// Makes a test of `async fn(Database)` for each database server, and for SQLite if that is added.
macro_rules! on_each_server {
    ($test:ident $(, $sqlite:ident)?) => {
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

            $(#[tokio::test]
            async fn $sqlite() {
                super::$test(Database::start(Engine::Sqlite).await).await;
            })?
        }
    };
}

macro_rules! on_each_engine {
    ($test:ident) => {
        on_each_server!($test, sqlite);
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
/// tests' sessions are in UTC. A `COUNTED_KEY` is never reused.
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
    let counted = if engine == Engine::Sqlite {
        "SERIAL PRIMARY KEY AUTOINCREMENT"
    } else {
        "SERIAL PRIMARY KEY"
    };
    let sql = sql
        .replace("COUNTED_KEY", counted)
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

/// A table `numbers` whose column `n` counts from 0 to 99,999.
pub async fn make_numbers(database: &Database) {
    let sql = "CREATE TABLE digits (d int); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
        CREATE VIEW numbers AS SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d AS n FROM digits a, digits b, digits c, digits d, digits e";
    run(database, sql).await;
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

pub async fn expect_log(exporter: &Exporter, text: &str) -> Scrape {
    exporter.scrape_until(text, |_| exporter.server.log().contains(text)).await
}

pub fn is_marked(scrape: &Scrape, queue: &str, metric: &str) -> bool {
    scrape.value("inexact", &[("queue", queue), ("metric", metric)]).is_some()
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

pub const ORDERS_INDEX: &str =
    "CREATE INDEX waiting ON orders_outbox (processed_on_utc, occurred_on_utc)";

pub fn pending_orders(ages: &[u32]) -> String {
    let rows: Vec<_> = ages.iter().map(|age| format!("('MARKER', AGO({age}))")).collect();
    format!("INSERT INTO orders_outbox (payload, occurred_on_utc) VALUES {}", rows.join(", "))
}

/// `orders_outbox` with two pending rows, and its label.
pub async fn two_orders(database: &Database) -> String {
    run(database, &format!("{ORDERS}; {ORDERS_INDEX}; {}", pending_orders(&[2000, 1000]))).await;
    label(database, "orders_outbox")
}

pub async fn add_user(database: &Database, user: &str) {
    let sql = match database.engine {
        Engine::Postgres => format!("CREATE USER {user} PASSWORD '{PASSWORD}'"),
        _ => format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'"),
    };
    database.sql(&sql).await;
}

/// Scrapes until the queue is down, and checks that it shows nothing as if it were known.
pub async fn expect_down(exporter: &Exporter, queue: &str) {
    let scrape = expect(exporter, queue, &[("queue_up", 0.0)]).await;
    for metric in ["backlog_messages", AGE, "dead_letter_messages"] {
        assert_eq!(scrape.queue(metric, queue), None, "{metric}");
    }
}

/// The lines of a command's output that hold SQL which starts with `verb`, from there on.
pub fn statements<'a>(output: &'a str, verb: &str) -> Vec<&'a str> {
    output
        .lines()
        .filter_map(|line| Some(&line[line.find(verb)?..]))
        .filter(|sql| sql.ends_with(';'))
        .collect()
}

/// A command's output without its line breaks.
pub fn unwrapped(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn uuid(number: usize) -> String {
    format!("00000000-0000-0000-0000-{number:012}")
}
