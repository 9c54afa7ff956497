//! What watching an outbox costs PostgreSQL, beside prometheus-sql-exporter with three queries.
//!
//! Pages and time come from pg_stat_statements, and include planning and every side statement.

use std::time::Duration;

use lab::databases::{Client, Database, Engine, Options, PASSWORD};
use lab::process::{self, Server, Usage};
use lab::{http, wait};

use crate::Bench;

const COUNTED: &str = "SELECT count(*) FILTER (WHERE processed_at IS NULL)::float AS backlog, \
    extract(epoch FROM now() - min(created_at) FILTER (WHERE processed_at IS NULL))::float AS oldest FROM outbox";
const SORTED: &str = "SELECT count(*)::float AS backlog, extract(epoch FROM now() - min(created_at))::float AS oldest, \
    extract(epoch FROM now() - percentile_disc(0.5) WITHIN GROUP (ORDER BY created_at))::float AS p50, \
    extract(epoch FROM now() - percentile_disc(0.05) WITHIN GROUP (ORDER BY created_at))::float AS p95 \
    FROM outbox WHERE processed_at IS NULL";
const STEPPED: &str = "WITH n AS (SELECT count(*) AS total FROM outbox WHERE processed_at IS NULL), \
    ages AS NOT MATERIALIZED (SELECT created_at FROM outbox WHERE processed_at IS NULL ORDER BY created_at) \
    SELECT total::float AS backlog, extract(epoch FROM now() - (SELECT * FROM ages ORDER BY 1 LIMIT 1))::float AS oldest, \
    extract(epoch FROM now() - (SELECT * FROM ages ORDER BY 1 LIMIT 1 OFFSET total / 2))::float AS p50, \
    extract(epoch FROM now() - (SELECT * FROM ages ORDER BY 1 LIMIT 1 OFFSET total / 20))::float AS p95 FROM n";

const PEER_QUERIES: [(&str, &str, &str); 3] = [
    ("usual `count(*) FILTER`", COUNTED, "backlog, oldest"),
    ("expert's `percentile_disc`", SORTED, "backlog, oldest, p50, p95"),
    ("expert's count and `OFFSET`", STEPPED, "backlog, oldest, p50, p95"),
];
const SCRAPES_BEFORE_MEMORY: usize = 100;

#[derive(Clone, Copy, Default)]
struct Work {
    pages: f64,
    milliseconds: f64,
    calls: f64,
}

/// What the role `watcher` has made the database do, since the last call if `reset`.
async fn work(admin: &mut Client, reset: bool) -> Work {
    let totals = "SELECT coalesce(sum(shared_blks_hit + shared_blks_read + temp_blks_read), 0), \
        coalesce(sum(total_plan_time + total_exec_time), 0), coalesce(max(calls), 0) FROM pg_stat_statements WHERE userid = 'watcher'::regrole";
    let rows =
        admin.sql(&format!("{totals}; SELECT pg_stat_statements_reset() WHERE {reset}")).await;
    let [pages, milliseconds, calls] = [0, 1, 2].map(|at| rows[0][at].parse().expect("a total"));
    Work { pages, milliseconds, calls }
}

pub async fn run(bench: &Bench) {
    let large: u64 =
        bench.option("rows").map_or(5_000_000, |rows| rows.parse().expect("--rows takes a number"));
    let settings = [
        "shared_preload_libraries=pg_stat_statements",
        "pg_stat_statements.track_planning=on",
        "shared_buffers=512MB",
        "max_parallel_workers_per_gather=0",
        "autovacuum=off",
    ];
    let database =
        Database::start_with(Engine::Postgres, Options { settings: &settings, tls: None }).await;
    let mut admin = database.connect().await;
    let setup = format!(
        "CREATE EXTENSION pg_stat_statements; CREATE USER watcher PASSWORD '{PASSWORD}';
         CREATE UNLOGGED TABLE outbox (id bigserial PRIMARY KEY, type text, payload text, created_at timestamptz NOT NULL, processed_at timestamptz);
         CREATE INDEX waiting ON outbox (created_at) WHERE processed_at IS NULL; GRANT SELECT (id, created_at, processed_at) ON outbox TO watcher"
    );
    admin.sql(&setup).await;

    println!(
        "| Rows | Pending | Exporter | Pages a reading | Database ms a reading | Resident MiB | Anonymous MiB |\n|---|---|---|---|---|---|---|"
    );
    let mut notes = Vec::new();
    for (rows, pending) in [(50_000, 1000), (large, 1000), (large, large / 5)] {
        fill(&mut admin, rows, pending).await;
        let print = |name: &str, work: Work, usage: Usage| {
            let (pages, milliseconds) = (work.pages / work.calls, work.milliseconds / work.calls);
            println!(
                "| {rows} | {pending} | {name} | {pages:.0} | {milliseconds:.2} | {:.1} | {:.1} |",
                usage.resident_mib, usage.anonymous_mib
            );
        };
        for (name, query, values) in PEER_QUERIES {
            let (work, usage) = peer(&database, &mut admin, query, values).await;
            print(&format!("sql_exporter, {name}"), work, usage);
        }
        let (work, usage, note) = ours(bench, &database, &mut admin, pending).await;
        print("queuewatch", work, usage);
        notes.push(format!("- queuewatch, {rows} rows, {pending} pending: {note}"));
    }
    println!("\n{}", notes.join("\n"));
}

/// Brings the table to this many rows, the newest of them pending, and vacuums it.
async fn fill(admin: &mut Client, rows: u64, pending: u64) {
    let published = rows - pending;
    let load = format!(
        "INSERT INTO outbox SELECT n, 'type' || n % 20, repeat('x', 200), now() - ({rows} - n) * interval '1 ms', CASE WHEN n <= {published} THEN now() END
         FROM generate_series((SELECT coalesce(max(id), 0) + 1 FROM outbox), {rows}) n;
         UPDATE outbox SET processed_at = now() WHERE processed_at IS NULL AND id <= {published};
         UPDATE outbox SET processed_at = NULL WHERE processed_at IS NOT NULL AND id > {published}"
    );
    admin.sql(&load).await;
    admin.sql("VACUUM ANALYZE outbox").await;
    // A real backlog grows at the end of its index and fills the pages, which the updates above do not.
    admin.sql("REINDEX INDEX waiting").await;
}

async fn peer(database: &Database, admin: &mut Client, query: &str, values: &str) -> (Work, Usage) {
    let (folder, address) = (process::scratch(), format!("127.0.0.1:{}", process::free_port()));
    let config = format!(
        "jobs:\n- name: outbox\n  interval: 200ms\n  connections: ['{}?sslmode=disable']\n  queries:\n  - {{name: outbox, help: Outbox, values: [{values}], query: \"{query}\"}}\n",
        database.url_for("watcher")
    );
    std::fs::write(folder.path().join("config.yml"), config)
        .expect("write the peer's configuration");
    let mut command = process::command("prometheus-sql-exporter");
    command.current_dir(folder.path()).args([
        "-config.file",
        "config.yml",
        "-web.listen-address",
        &address,
    ]);
    let mut server = Server::spawn(command, folder);
    let url = format!("http://{address}/metrics");
    let has_values = async |_: &Server| {
        let text = http::get(&url).await.map_err(|error| error.to_string())?;
        text.contains("sql_outbox{").then_some(()).ok_or(text)
    };
    server.ready(has_values).await;

    // The first run, on a cold connection, is left out for every exporter.
    work(admin, true).await;
    let work = wait::until("the peer's queries", async || {
        Some(work(admin, false).await).filter(|work| work.calls >= 4.0).ok_or(server.log())
    })
    .await;
    for _ in 0..SCRAPES_BEFORE_MEMORY {
        http::get(&url).await.expect("scrape the peer");
    }
    let usage = server.usage();
    drop(server);
    admin.sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'watcher'").await;
    (work, usage)
}

async fn ours(
    bench: &Bench,
    database: &Database,
    admin: &mut Client,
    pending: u64,
) -> (Work, Usage, String) {
    // One whole cycle of readings. A large backlog is paced by the clock, so it keeps the default interval.
    let is_large = pending > 10_000;
    let (interval, refreshes) = if is_large { (10_000, 6) } else { (200, 30) };
    let config = format!(
        "outbox:\n- name: shop\n  url: {}\n  min_interval: {interval}ms\n  tables:\n  - {{table: outbox, created_at: created_at, pending: processed_at IS NULL}}\n",
        database.url_for("watcher")
    );
    let exporter = bench.launch().config(config).serve().await;
    let mut ticks = tokio::time::interval(Duration::from_millis(interval));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    work(admin, true).await;
    let (mut readings, mut idle_cpu, mut counted) = (Vec::new(), 0.0, 0.0);
    for _ in 0..=refreshes {
        let before = exporter.server.usage().cpu_seconds;
        ticks.tick().await;
        idle_cpu += exporter.server.usage().cpu_seconds - before;
        let scrape = exporter.scrape().await;
        assert_eq!(
            scrape.queue("backlog_messages", "public.outbox"),
            Some(pending as f64),
            "{scrape}"
        );
        assert_eq!(scrape.all("message_age_seconds", &[]).len(), 2, "{scrape}");
        counted = scrape
            .value("source_requests_total", &[("operation", "backlog")])
            .expect("a count of readings");
        readings.push(work(admin, true).await);
    }
    for _ in 0..SCRAPES_BEFORE_MEMORY {
        exporter.scrape().await;
    }
    let (first, later) = readings.split_first().expect("a first refresh");
    let total = |figure: fn(&Work) -> f64| later.iter().map(figure).sum();
    let work = Work {
        pages: total(|work| work.pages),
        milliseconds: total(|work| work.milliseconds),
        calls: counted - 1.0,
    };
    let mut note = format!(
        "the first refresh read {:.0} pages, the catalogue included, and the dearest later one {:.0}",
        first.pages,
        later.iter().map(|work| work.pages).fold(0.0, f64::max)
    );
    if is_large {
        note += &format!("; {idle_cpu:.2} s of CPU in the minute between its scrapes");
    }
    (work, exporter.server.usage(), note)
}
