use super::{Metric, Series, metric};
use crate::model::{ErrorKind, Snapshot, SourceReport, Spending};

/// Each also has the labels `system` and `source`.
pub static SOURCE_METRICS: &[Metric<SourceReport>] = &[
    metric(
        "source_up",
        &[],
        "1 from the first good reply. 0 before it, and when every read fails.",
        |source, out| out.with(&[], source.up),
    ),
    metric(
        "source_queues",
        &[],
        "Queues known. Absent until the source has been read.",
        |source, out| out.known(source.last_success.map(|_| source.queues.len() as u64)),
    ),
    metric(
        "source_last_success_timestamp_seconds",
        &[],
        "When counts were last read.",
        |source, out| out.known(source.last_success),
    ),
    metric(
        "source_refresh_duration_seconds",
        &[],
        "How long the counts of the last finished refresh took.",
        |source, out| out.known(source.refresh_duration),
    ),
    metric(
        "source_replica_lag_seconds",
        &[],
        "How far the database replica that is read trails its primary. Absent on a primary.",
        |source, out| out.known(source.replica_lag),
    ),
    metric("source_requests_total", &["operation"], "Requests and queries sent.", |source, out| {
        for (operation, count) in &source.usage.requests {
            out.with(&[operation], *count);
        }
    }),
    metric(
        "source_errors_total",
        &["error"],
        "Failures by cause: timeout, connection, unauthenticated, denied, throttled, not_found, invalid_reply, server, query, limit, unsupported or internal.",
        |source, out| {
            for kind in ErrorKind::ALL {
                out.with(&[kind.as_str()], source.usage.errors.get(kind).copied().unwrap_or(0));
            }
        },
    ),
    metric(
        "source_cost_units_total",
        &["unit"],
        "What reading has spent: credits, sqs_requests, cloudwatch_metrics or database_seconds.",
        |source, out| per_unit(source, out, |spending| Some(spending.spent)),
    ),
    metric(
        "source_budget_units_per_second",
        &["unit"],
        "The rate to which spending is held.",
        |source, out| per_unit(source, out, |spending| spending.budget_per_second),
    ),
    metric(
        "source_budget_exhausted",
        &["unit"],
        "Whether the budget is making readings later than their schedule.",
        |source, out| {
            per_unit(source, out, |spending| {
                spending.budget_per_second.map(|_| spending.exhausted.into())
            })
        },
    ),
    metric(
        "source_unit_price_dollars",
        &["unit"],
        "The list price of one unit, for cost estimates.",
        |source, out| per_unit(source, out, |spending| spending.dollars_each),
    ),
];

pub static EXPORTER_METRICS: &[Metric<Snapshot>] = &[
    metric("build_info", &["version"], "1, with the version of queuewatch.", |_, out| {
        out.with(&[env!("CARGO_PKG_VERSION")], true)
    }),
    metric("start_timestamp_seconds", &[], "When this process started.", |snapshot, out| {
        out.with(&[], snapshot.started)
    }),
    metric(
        "shards",
        &["shard"],
        "The number of shards, with this process's index.",
        |snapshot, out| {
            out.with(&[&snapshot.shard.index.to_string()], u64::from(snapshot.shard.count))
        },
    ),
    metric(
        "config_last_reload_successful",
        &[],
        "0 while the file on disk is refused and the old configuration is in use.",
        |snapshot, out| out.with(&[], snapshot.reload_error.is_none()),
    ),
];

fn per_unit(source: &SourceReport, out: &mut Series<'_>, read: fn(&Spending) -> Option<f64>) {
    for (unit, spending) in &source.usage.spending {
        if let Some(value) = read(spending) {
            out.with(&[unit.as_str()], value);
        }
    }
}
