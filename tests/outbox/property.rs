//! Every value against a plain full scan, through a random history.

use std::collections::BTreeMap;

use lab::databases::{Client, Database, Engine};
use lab::scrape::Scrape;

use crate::support::*;

const TABLE: &str = "CREATE TABLE jobs (id SERIAL PRIMARY KEY, type varchar(20), made bigint NOT NULL, due bigint, state varchar(20) NOT NULL, tries int NOT NULL)";
const SETTINGS: &str = "pending: state = 'new', failed: state = 'dead', created_at: made, attempts: tries, breakdown_by: type";

#[derive(Debug, Default, PartialEq)]
struct Figures {
    backlog: f64,
    scheduled: f64,
    failed: f64,
    enqueued: f64,
    dequeued: f64,
    /// When the oldest row and the two percentiles fell due.
    times: Option<[i64; 3]>,
    retrying: BTreeMap<String, f64>,
    types: BTreeMap<String, f64>,
}

fn scraped(scrape: &Scrape, queue: &str) -> Option<Figures> {
    let value = |name| scrape.queue(name, queue);
    let tally = |name, label| {
        let samples = scrape.all(name, &[]).into_iter().filter(|sample| sample.value > 0.0);
        samples.map(|sample| (sample.label(label).to_owned(), sample.value)).collect()
    };
    let times = || {
        let oldest = value("oldest_message_timestamp_seconds")?;
        let due =
            |which| Some((oldest + value(AGE)? - percentile(scrape, queue, which)?).round() as i64);
        Some([oldest.round() as i64, due("50")?, due("95")?])
    };
    Some(Figures {
        backlog: value("backlog_messages")?,
        scheduled: value("scheduled_messages").unwrap_or(0.0),
        failed: value("dead_letter_messages")?,
        enqueued: value("enqueued_total")?,
        dequeued: value("dequeued_total")?,
        times: times(),
        retrying: tally("retrying_messages", "attempt"),
        types: tally("backlog_by_type_messages", "message_type"),
    })
}

/// A row that is reset to pending arrives, and leaves, a second time.
async fn full_scan(client: &mut Client, now: i64, resets: f64) -> Figures {
    let mut figures = Figures { enqueued: resets, dequeued: resets, ..Figures::default() };
    let mut times = Vec::new();
    for row in client.sql("SELECT type, made, due, state, tries FROM jobs").await {
        let [made, due, tries] = [1, 2, 4].map(|at| row[at].parse::<i64>().unwrap_or(0));
        figures.enqueued += 1.0;
        figures.failed += f64::from(row[3] == "dead");
        if row[3] != "new" {
            figures.dequeued += 1.0;
            continue;
        }
        if tries > 0 {
            *figures.retrying.entry((tries + 1).to_string()).or_default() += 1.0;
        }
        if due > now {
            figures.scheduled += 1.0;
        } else {
            *figures.types.entry(row[0].clone()).or_default() += 1.0;
            times.push(made.max(due));
        }
    }
    times.sort_by_key(|time| -time);
    figures.backlog = times.len() as f64;
    let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    figures.times = (!times.is_empty()).then(|| [rank(100), rank(50), rank(95)]);
    figures
}

on_each_engine!(values_match_a_full_scan);
async fn values_match_a_full_scan(database: Database) {
    // Without an index the readings are paced, so that history is the shortest.
    for (seed, steps, is_indexed, has_due) in
        [(1, 60, true, false), (2, 60, true, true), (3, 15, false, false)]
    {
        run(&database, &format!("DROP TABLE IF EXISTS jobs; {TABLE}")).await;
        if is_indexed {
            run(&database, "CREATE INDEX waiting ON jobs (state, made)").await;
        }
        history(&database, seed, steps, has_due).await;
    }
}

async fn history(database: &Database, seed: u64, steps: usize, has_due: bool) {
    let due_at = if has_due { ", due_at: due" } else { "" };
    let exporter = watch(database, &format!("tables: [{{table: jobs, {SETTINGS}{due_at}}}]")).await;
    let queue = label(database, "jobs");
    expect(&exporter, &queue, &[("enqueued_total", 0.0)]).await;

    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut client, mut slow) = (database.connect().await, database.connect().await);
    let (mut slow_is_open, mut resets) = (false, 0.0);
    for step in 0..steps {
        let row = |_| {
            let due = [None, None, Some(now - random.i64(1..90_000)), Some(now + 90_000)]
                [random.usize(..4)]
            .filter(|_| has_due);
            format!(
                "('t{}', {}, {}, 'new', 0)",
                random.u8(..4),
                now - random.i64(1..90_000),
                due.map_or("NULL".into(), |due| due.to_string())
            )
        };
        let insert = format!(
            "INSERT INTO jobs (type, made, due, state, tries) VALUES {}",
            (0..1 + step % 9).map(row).collect::<Vec<_>>().join(", ")
        );
        // By key, so that MySQL does not wait for the rows of the open transaction.
        let mut some = async |state: &str| {
            let ids = client.sql(&format!("SELECT id FROM jobs WHERE {state} ORDER BY id")).await;
            ids.into_iter()
                .filter(|_| random.u8(..3) == 0)
                .map(|mut row| row.remove(0))
                .collect::<Vec<_>>()
        };
        let (pending, finished) =
            (some("state = 'new' AND tries < 8").await, some("state <> 'new'").await);
        let update = |ids: &[String], change: &str| {
            ids.iter()
                .map(|id| format!("UPDATE jobs SET {change} WHERE id = {id};"))
                .collect::<String>()
        };
        let sql = match random.u8(..9) {
            0 | 1 => insert,
            2 => update(&pending, "state = 'done'"),
            3 => update(&pending, "state = 'dead'"),
            4 => update(&pending, "tries = tries + 1"),
            5 => format!("BEGIN; {insert}; ROLLBACK"),
            6 => {
                resets += finished.len() as f64;
                update(&finished, "state = 'new'")
            }
            // SQLite has one writer at a time, and so no late commits.
            _ if database.engine == Engine::Sqlite => insert,
            _ => {
                slow.sql(&if slow_is_open { "COMMIT".into() } else { format!("BEGIN; {insert}") })
                    .await;
                slow_is_open = !slow_is_open;
                if slow_is_open { insert } else { String::new() }
            }
        };
        if !sql.is_empty() {
            client.sql(&sql).await;
        }
        let truth = Some(full_scan(&mut client, now, resets).await);
        let what = format!("seed {seed}, step {step}: {truth:?}");
        let scrape = exporter.scrape_until(&what, |scrape| scraped(scrape, &queue) == truth).await;
        assert!(scrape.all("inexact", &[]).is_empty(), "{what}\n{scrape}");
    }
}
