//! What `queuewatch check` learns: each right, why a figure is absent, and the cost.

use std::time::Duration;

use super::Outbox;
use super::backlog::Basis;
use super::database::{Purpose, Session};
use super::dialect::Replica;
use super::flow::Arrivals;
use super::pacing::LONGEST_BACKLOG_GAP;
use super::table::{Task, Watched};
use crate::config::outbox::presets::Published;
use crate::model::{Cost, ErrorKind, Inspection, Kind, Permission, Unit};

const MONTH: Duration = Duration::from_secs(30 * 86_400);

pub async fn inspect(source: &Outbox) -> Inspection {
    let mut inspection = Inspection::default();
    // `check` has made one refresh, so the totals are those of a first sweep.
    let usage = source.context.meter.usage();
    let connected = source.database.begin().await;
    inspection
        .permissions
        .push(Permission { action: "connect".into(), outcome: connected.clone().map(drop) });
    let Ok(session) = connected else { return inspection };

    for (name, error) in &source.roster.borrow().problems {
        inspection
            .permissions
            .push(Permission { action: format!("read {name}"), outcome: Err(error.clone()) });
    }
    if let Some(error) = source.roster.borrow().unmatched.clone() {
        inspection
            .permissions
            .push(Permission { action: "find the tables".into(), outcome: Err(error) });
    }
    for table in source.tables() {
        let columns = table
            .layout
            .columns_read(false)
            .into_iter()
            .map(|column| session.dialect.quote(column));
        let columns: Vec<_> = columns.chain(["1".to_owned()]).collect();
        let from = session.dialect.qualified(&table.layout.table);
        let sql = format!(
            "SELECT {} FROM {from} WHERE {} LIMIT 0",
            columns.join(", "),
            table.layout.open().sql
        );
        let outcome = source.database.query(Purpose::Detail("probe"), sql).await;
        let outcome = outcome.map(drop).map_err(|error| table.with_remedy(error, &session));
        inspection.permissions.push(Permission { action: format!("read {}", table.name), outcome });
        inspection.notes.extend(
            table_notes(source, &session, &table)
                .into_iter()
                .map(|note| format!("{}: {note}", table.name)),
        );
    }
    inspection.notes.extend(replica_note(source, &session));

    let once = ["connect", "discover", "plan"];
    let requests = usage
        .requests
        .iter()
        .filter(|(operation, _)| !once.contains(operation))
        .map(|(_, count)| count)
        .sum();
    inspection.cost = Some(Cost {
        sweep: Duration::from_secs_f64(
            usage.spending.get(&Unit::DatabaseSeconds).map_or(0.0, |spending| spending.spent),
        ),
        requests_per_sweep: requests,
        requests_per_month: requests
            * MONTH.div_duration_f64(source.context.common.min_interval) as u64,
        dollars_per_month: None,
    });
    inspection
}

fn replica_note(source: &Outbox, session: &Session) -> Option<String> {
    if source
        .replication
        .refusal
        .borrow()
        .as_ref()
        .is_some_and(|error| error.kind == ErrorKind::Denied)
    {
        return Some(format!(
            "If this server is a replica, its lag is not seen. Grant {} REPLICATION CLIENT (on MariaDB, SLAVE MONITOR) and restart.",
            session.user
        ));
    }
    match source.replication.replica.get() {
        Replica::No => None,
        Replica::Behind(seconds) => Some(format!(
            "This server is a replica, {seconds:.0} s behind. Its rows are that old; prefer the primary."
        )),
        Replica::Stopped => Some(
            "This server is a replica that has stopped replicating, so its rows are out of date."
                .into(),
        ),
    }
}

fn table_notes(source: &Outbox, session: &Session, table: &Watched) -> Vec<String> {
    let layout = &table.layout;
    let mut notes = Vec::new();
    if !layout.preset.name.is_empty() {
        notes.push(format!("read with the preset {}.", layout.preset.name));
    }
    if !layout.kind.is_table() {
        return notes;
    }
    notes.extend(age_note(table));
    let is_refused = |name: &&str| layout.table.column(name).is_some_and(|column| !column.readable);
    let (needed, helpful) = (layout.columns_read(false), layout.columns_read(true));
    if !needed.iter().any(is_refused) && helpful.iter().any(is_refused) {
        notes.push(format!(
            "throughput and age can be more exact with {}",
            table.grant(session, &helpful)
        ));
    }
    let absent = [
        (layout.failed.is_none(), "dead letters (`failed`)"),
        (
            layout.attempts.is_none() && layout.retrying.is_none(),
            "retries (`attempts` or `retrying`)",
        ),
        (layout.due_at.is_none() && layout.scheduled.is_none(), "scheduled rows (`due_at`)"),
        (layout.kind == Kind::Inbox && layout.duplicates.is_none(), "duplicates (`duplicates`)"),
    ];
    let absent: Vec<_> =
        absent.into_iter().filter_map(|(is_absent, figure)| is_absent.then_some(figure)).collect();
    if !absent.is_empty() {
        notes.push(format!(
            "no column is known to show {}, so these are absent.",
            absent.join(", ")
        ));
    }
    match table.plan().map(|plan| plan.arrivals.clone()) {
        None | Some(Some(Arrivals::Keys { .. })) => {}
        Some(Some(Arrivals::Counter(_))) if source.replication.replica.get() != Replica::No => {
            notes.push("a replica may keep no count of inserts, and then arrivals and throughput are absent.".into());
        }
        Some(Some(Arrivals::Counter(_))) => {
            notes.push("arrivals and throughput are estimates, from a count of inserts that includes rollbacks.".into());
        }
        Some(Some(Arrivals::Published { .. })) => notes.push("arrivals and throughput are estimates, from the times of publication.".into()),
        Some(None) if layout.published == Published::Deleted => {
            notes.push("arrivals and throughput are absent: published rows leave no trace without an auto-increment key.".into());
        }
        Some(None) => notes.push("arrivals and throughput are absent: they need an auto-increment key, or an index on `published_at`.".into()),
    }
    for (task, figure) in
        [(Task::Backlog, "the backlog"), (Task::Failed, "the count of failed rows")]
    {
        let mut interval = source.pacer.borrow().interval(&table.job(task));
        if task == Task::Backlog {
            interval = interval.min(LONGEST_BACKLOG_GAP);
        }
        if interval > source.context.common.min_interval {
            notes.push(format!(
                "to spare the database, {figure} will be read about every {:.0} s.",
                interval.as_secs_f64().ceil()
            ));
        }
    }
    notes
}

fn age_note(table: &Watched) -> Option<String> {
    let layout = &table.layout;
    let first_seen = "age counts from when a row was first seen, and has no percentiles";
    let basis = table
        .memory
        .borrow()
        .backlog
        .as_ref()
        .and_then(|backlog| Some(backlog.as_ref().ok()?.age_basis));
    Some(match (layout.created_at.as_ref().or(layout.due_at.as_ref()), basis) {
        (None, _) if layout.key().is_empty() => {
            "age is absent: the table has neither a creation time nor a readable key.".into()
        }
        (None, _) => format!(
            "it has no creation time, so {first_seen}. If it does have one, set `created_at`."
        ),
        (Some(time), _) if time.lacks_zone() => format!(
            "{} has no time zone, so {first_seen}. Set `timezone` to the writer's zone.",
            time.name
        ),
        (Some(time), Some(Basis::FirstSeen)) => format!(
            "the oldest {} is missing, a placeholder or in the future, so {first_seen}. Check `timezone`.",
            time.name
        ),
        (Some(_), _) if layout.created_at.is_none() => {
            "it has no creation time, so age is how long a row is overdue, which each retry resets."
                .into()
        }
        (Some(time), Some(Basis::Doubtful)) => format!(
            "some values of {} are missing or in the future, so age is marked inexact. Check `timezone`.",
            time.name
        ),
        _ => return None,
    })
}
