//! docs/metrics.md, written from the catalogue.

use super::catalogue::{EXPORTER_METRICS, Metric, PREFIX, QUEUE_METRICS, SOURCE_METRICS};
use super::encode::name_and_type;
use super::process::PROCESS_METRICS;

const INTRODUCTION: &str = "\
# Metrics

<!-- Written from src/metrics/catalogue by `UPDATE=1 cargo test --test exporter reference`. -->

One model serves Service Bus, SQS and outbox tables, so one set of rules and dashboards does too.

- **Empty is 0, and unknown is absent.** When a value cannot be read its series ends at once, and
  `queuewatch_source_up`, `queuewatch_queue_up` or `queuewatch_detail_up` says so. Counters keep
  their totals meanwhile.
- **A bound or an estimate is marked** by `queuewatch_inexact`.
- **Values come from the last refresh**, which is [at most one `min_interval` old](architecture.md#refresh)
  while scrapes go on.
- **Replicas export the same queues**, so take `max by (system, source, queue)` before a sum or a join.
";

const QUEUES: &str = "\
Each has the labels `system` (`servicebus`, `sqs` or `outbox`), `source` and `queue`. `queue` is the
broker's name for it, `TOPIC/subscriptions/NAME` for a subscription, and `schema.table` for a table.
A [queue that serves as a dead-letter queue](configuration.md#dead-letter-queues) has the dead-letter
metrics, and no backlog or age.

";

pub fn reference() -> String {
    let process = PROCESS_METRICS.map(|(name, help, _)| row(name, &[], help)).concat();
    [
        INTRODUCTION,
        &table("Queues", QUEUES, QUEUE_METRICS),
        &table("Sources", "Each has the labels `system` and `source`.\n\n", SOURCE_METRICS),
        &table("The exporter", "", EXPORTER_METRICS),
        &process,
    ]
    .concat()
}

fn table<T>(title: &str, introduction: &str, metrics: &[Metric<T>]) -> String {
    let rows = metrics
        .iter()
        .map(|metric| row(&[PREFIX, metric.name].concat(), metric.labels, metric.help));
    let rows: String = rows.collect();
    format!("\n## {title}\n\n{introduction}| Metric | Type | Meaning |\n|---|---|---|\n{rows}")
}

fn row(name: &str, labels: &[&str], help: &str) -> String {
    let labels =
        if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
    format!("| `{name}{labels}` | {} | {help} |\n", name_and_type(name).1.as_str())
}
