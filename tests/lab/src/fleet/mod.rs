//! Synthetic series in the shape of the exporter's, for timing and testing rules and dashboards.

mod queue;
mod story;

use std::collections::BTreeMap;

pub use queue::Queue;
pub use story::{ARRIVALS_A_SECOND, OBJECTIVE_SECONDS, Story};

use crate::history::History;

/// What each replica spends on each source.
pub const UNITS_A_SECOND: f64 = 2.0;
pub const SQS_REQUEST_DOLLARS: f64 = 0.4e-6;

const TROUBLES: [Story; 10] = [
    Story::Stalled,
    Story::FallingBehind,
    Story::CatchingUp,
    Story::Abandoned,
    Story::Surge,
    Story::NewDeadLetters,
    Story::OldDeadLetters,
    Story::Retrying,
    Story::Unreadable,
    Story::AgeUnknown,
];

/// Half on Service Bus, 1 in 100 outboxes and the rest on SQS, where every other queue takes dead
/// letters. A fifth are busy and about 3 in 100 are in trouble.
pub fn typical(count: usize) -> Vec<Queue> {
    let queue = |n: usize| {
        let story = match n {
            _ if n.is_multiple_of(31) => TROUBLES[n / 31 % TROUBLES.len()],
            _ if n.is_multiple_of(5) => Story::Busy,
            _ => Story::Empty,
        };
        let (system, name) = match n % 100 {
            0 => ("outbox", format!("app_{n}.outbox")),
            1..52 => ("servicebus", format!("queue-{n}")),
            _ if n.is_multiple_of(2) => ("sqs", format!("queue-{n}")),
            _ => ("sqs", format!("queue-{}-dlq", n - 1)),
        };
        let queue = Queue::new(system, &format!("{system}-{}", n / 1000), &name, story);
        Queue { owner: format!("team-{}", n % 23), ..queue }
    };
    (0..count).map(queue).collect()
}

/// Writes what `replicas` exporters, and the queues' consumers, would have reported.
pub async fn fill(history: &mut History, queues: &[Queue], replicas: usize) {
    let mut sources: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for queue in queues {
        sources.entry((queue.namespace, queue.system, &*queue.source)).or_default().push(queue);
    }
    let mut namespaces: Vec<_> = sources.keys().map(|key| key.0).collect();
    namespaces.dedup();
    for replica in 0..replicas {
        let instance = format!("queuewatch-{replica}:9742");
        let target = |namespace| {
            vec![("namespace", namespace), ("job", "queuewatch"), ("instance", &*instance)]
        };
        for namespace in &namespaces {
            write_process(&mut Writer { history, labels: target(namespace) }).await;
        }
        for (&(namespace, system, source), queues) in &sources {
            let labels = [target(namespace), vec![("system", system), ("source", source)]].concat();
            write_source(&mut Writer { history, labels: labels.clone() }, queues).await;
            for queue in queues {
                let labels = [&labels[..], &[("queue", &*queue.name)]].concat();
                queue.write(&mut Writer { history, labels }).await;
            }
        }
    }
    for queue in queues {
        queue.write_consumer(history).await;
    }
}

/// Adds series that share some labels.
struct Writer<'a> {
    history: &'a mut History,
    labels: Vec<(&'a str, &'a str)>,
}

impl Writer<'_> {
    async fn foreign(
        &mut self,
        name: &str,
        own: &[(&str, &str)],
        value: impl Fn(f64) -> Option<f64>,
    ) {
        self.history.add(name, &[&self.labels, own].concat(), value).await;
    }

    async fn add(&mut self, name: &str, own: &[(&str, &str)], value: impl Fn(f64) -> Option<f64>) {
        self.foreign(&format!("queuewatch_{name}"), own, value).await;
    }
}

/// A counter that has run for a day.
fn steady(per_second: f64) -> impl Fn(f64) -> Option<f64> {
    move |ago| Some(per_second * (86_400.0 - ago))
}

async fn write_process(out: &mut Writer<'_>) {
    let started = out.history.end as f64 - 86_400.0;
    out.foreign("up", &[], |_| Some(1.0)).await;
    out.foreign("process_cpu_seconds_total", &[], steady(0.004)).await;
    out.foreign("process_resident_memory_bytes", &[], |_| Some(2e7)).await;
    out.add("build_info", &[("version", "0.1.0")], |_| Some(1.0)).await;
    out.add("start_timestamp_seconds", &[], |_| Some(started)).await;
    out.add("shards", &[("shard", "0")], |_| Some(1.0)).await;
    out.add("config_last_reload_successful", &[], |_| Some(1.0)).await;
}

async fn write_source(out: &mut Writer<'_>, queues: &[&Queue]) {
    let end = out.history.end as f64;
    let up = |ago| queues.iter().any(|queue| queue.story.readable(ago));
    let last_read = |ago: f64| (ago as u32..).map(f64::from).find(|&ago| up(ago));
    out.add("source_up", &[], |ago| Some(up(ago).into())).await;
    out.add("source_queues", &[], |_| Some(queues.len() as f64)).await;
    out.add("source_last_success_timestamp_seconds", &[], |ago| Some(end - last_read(ago)?)).await;
    out.add("source_refresh_duration_seconds", &[], |_| Some(0.4)).await;
    out.add("source_requests_total", &[("operation", "list")], steady(1.0)).await;
    out.add("source_errors_total", &[("error", "throttled")], steady(0.0)).await;
    let failures = |ago| Some(((last_read(ago)? - ago) / 30.0).floor());
    out.add("source_errors_total", &[("error", "timeout")], failures).await;
    let (unit, budget, price) = match queues[0].system {
        "servicebus" => ("credits", Some(100.0), None),
        "sqs" => ("sqs_requests", None, Some(SQS_REQUEST_DOLLARS)),
        _ => ("database_seconds", None, None),
    };
    let unit = &[("unit", unit)];
    out.add("source_cost_units_total", unit, steady(UNITS_A_SECOND)).await;
    out.add("source_budget_units_per_second", unit, |_| budget).await;
    out.add("source_budget_exhausted", unit, |_| budget.and(Some(0.0))).await;
    out.add("source_unit_price_dollars", unit, |_| price).await;
}
