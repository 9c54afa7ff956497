//! The SQS source: through the real binary against the simulator and moto, and on a paused clock.

mod age;
mod commands;
mod cost;
mod counts;
mod dead_letters;
mod emulator;
mod faults;
mod flow;
mod identity;
mod paused;
mod recordings;
mod timeline;

use lab::exporter::Launch;
use lab::scrape::Scrape;
use lab::sqs::REGION;

/// A source that reads on every scrape. `more` continues its keys, or starts `queues:`.
fn config(endpoint: &str, more: &str) -> String {
    format!(
        "sqs:\n  - name: billing\n    region: {REGION}\n    endpoint_url: {endpoint}\n    \
         min_interval: 1ms\n{more}\n"
    )
}

fn watching(endpoint: &str, more: &str) -> Launch {
    lab::queuewatch!().config(config(endpoint, more))
}

fn info<'a>(scrape: &'a Scrape, queue: &str, label: &str) -> Option<&'a str> {
    scrape.all("queue_info", &[("queue", queue)]).first().map(|sample| sample.label(label))
}

fn errors(scrape: &Scrape, kind: &str) -> f64 {
    scrape.value("source_errors_total", &[("error", kind)]).unwrap_or(0.0)
}

const fn minutes(count: u64) -> std::time::Duration {
    std::time::Duration::from_secs(count * 60)
}
