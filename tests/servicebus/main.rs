//! The real binary against the simulated Service Bus.

mod access;
mod ages;
mod commands;
mod counts;
mod dead_letters;
mod links;
mod truth;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use lab::exporter::{Exporter, Launch};
use lab::scrape::Scrape;
use lab::servicebus::{Message, Operation, Request, ServiceBus, Settings};

const AGE: &str = "oldest_message_age_seconds";
/// Every scrape refreshes, and the budget is no limit.
const QUICK: &str = "min_interval: 1ms\ncredits_per_second: 100000";

fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// A namespace that never throttles, with these queues.
async fn namespace(queues: &[&str]) -> ServiceBus {
    let bus = ServiceBus::start().await;
    bus.behave(|bus| bus.credits_per_second = None);
    queues.iter().for_each(|queue| bus.create_queue(queue, Settings::default()));
    bus
}

/// Sends messages and dead-letters them, and returns their sequence numbers.
fn poison(bus: &ServiceBus, path: &str, count: usize, reason: &str) -> Vec<i64> {
    let sequences = bus.send_many(path, count, Message::new());
    sequences.iter().for_each(|&sequence| bus.dead_letter(path, sequence, Some(reason), None));
    sequences
}

/// A source with these keys, one to a line. Those that are left out point at the simulator.
fn launch(bus: &ServiceBus, keys: &str) -> Launch {
    let connection = format!("connection_string: '{}'", bus.connection_string());
    let addresses =
        format!("management_url: {}\namqp_url: {}", bus.management_url(), bus.amqp_url());
    let own_connection = keys.contains("connection_string") || keys.contains("namespace:");
    let lines =
        addresses.lines().chain((!own_connection).then_some(&*connection)).chain(keys.lines());
    let by_key: BTreeMap<_, _> =
        lines.map(|line| (line.split(':').next(), format!("    {line}\n"))).collect();
    let yaml = format!("servicebus:\n  - name: shop\n{}", by_key.into_values().collect::<String>());
    lab::queuewatch!().config(yaml).env("SSL_CERT_FILE", bus.ca_file())
}

struct Watch {
    bus: ServiceBus,
    exporter: Exporter,
}

impl Watch {
    async fn start(bus: &ServiceBus, keys: &str) -> Self {
        Self::of(bus, launch(bus, &format!("{QUICK}\n{keys}"))).await
    }

    async fn of(bus: &ServiceBus, launch: Launch) -> Self {
        Self { bus: bus.clone(), exporter: launch.serve().await }
    }

    /// A scrape that waited for its whole refresh, as one that is answered before its deadline has.
    async fn refresh(&self) -> Scrape {
        lab::wait::until("a whole refresh", async || {
            let start = Instant::now();
            let scrape = self.exporter.scrape().await;
            (start.elapsed() < Duration::from_secs(4))
                .then_some(scrape)
                .ok_or_else(|| self.exporter.server.log())
        })
        .await
    }

    /// The requests of one kind that one more refresh makes.
    async fn requests_of_refresh(&self, operation: Operation) -> Vec<Request> {
        self.bus.clear_requests();
        self.refresh().await;
        self.bus.requests().into_iter().filter(|request| request.operation == operation).collect()
    }

    async fn credits_of_peeks(&self) -> u32 {
        self.requests_of_refresh(Operation::Peek).await.iter().map(|request| request.credits).sum()
    }
}

/// Shorthands for one queue's series.
trait Figures {
    fn by(&self, metric: &str, queue: &str, label: &str) -> BTreeMap<String, u64>;
    fn is_inexact(&self, metric: &str, queue: &str) -> bool;
    fn detail_up(&self, detail: &str, queue: &str) -> Option<f64>;
    fn errors(&self, kind: &str) -> f64;
    /// The oldest age, in whole minutes.
    fn minutes(&self, queue: &str) -> Option<u64>;
}

impl Figures for Scrape {
    fn by(&self, metric: &str, queue: &str, label: &str) -> BTreeMap<String, u64> {
        let samples = self.all(metric, &[("queue", queue)]);
        samples
            .into_iter()
            .map(|sample| (sample.label(label).into(), sample.value as u64))
            .collect()
    }

    fn is_inexact(&self, metric: &str, queue: &str) -> bool {
        self.value("inexact", &[("queue", queue), ("metric", metric)]).is_some()
    }

    fn detail_up(&self, detail: &str, queue: &str) -> Option<f64> {
        self.value("detail_up", &[("queue", queue), ("detail", detail)])
    }

    fn errors(&self, kind: &str) -> f64 {
        self.value("source_errors_total", &[("error", kind)]).unwrap_or(0.0)
    }

    fn minutes(&self, queue: &str) -> Option<u64> {
        self.queue(AGE, queue).map(|seconds| (seconds + 2.0) as u64 / 60)
    }
}

fn tally<const N: usize>(counts: [(&str, u64); N]) -> BTreeMap<String, u64> {
    counts.into_iter().map(|(label, count)| (label.into(), count)).collect()
}
