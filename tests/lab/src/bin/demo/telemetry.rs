//! The metrics that only a consumer can know, as docs/consumers.md asks applications to expose them.

use std::sync::Arc;

use lab::http::{self, HttpServer};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

const BUCKETS: [f64; 13] =
    [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 45.0, 60.0, 120.0, 240.0, 300.0];
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, &'static str)>;

#[derive(Clone)]
pub struct Telemetry {
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    retries: Family<Labels, Counter>,
    lost_locks: Family<Labels, Counter>,
    duplicates: Family<Labels, Counter>,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            durations: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            retries: Family::default(),
            lost_locks: Family::default(),
            duplicates: Family::default(),
        }
    }
}

impl Telemetry {
    pub fn serve(&self, listener: TcpListener) -> HttpServer {
        let Self { durations, retries, lost_locks, duplicates } = self.clone();
        let mut registry = Registry::with_prefix("messaging");
        registry.register("process_duration_seconds", "Time to handle a message", durations);
        registry.register("consumer_retries", "Messages put back for another try", retries);
        registry.register("consumer_lost_locks", "Locks that ran out mid-handling", lost_locks);
        registry.register("consumer_duplicates", "Messages that were handled before", duplicates);
        let registry = Arc::new(registry);
        http::serve_on(listener, move |_| {
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &registry).expect("encode");
            std::future::ready(http::response(200, OPENMETRICS, text))
        })
    }

    pub fn consumer(&self, system: &'static str, path: &'static str) -> Meter {
        let (name, subscription) = path.split_once("/subscriptions/").unzip();
        let mut labels = vec![
            ("messaging_system", system),
            ("messaging_destination_name", name.unwrap_or(path)),
        ];
        labels.extend(subscription.map(|name| ("messaging_destination_subscription_name", name)));
        // Counters start at 0, or the first increase would be lost.
        drop(self.lost_locks.get_or_create(&labels));
        drop(self.duplicates.get_or_create(&labels));
        Meter { all: self.clone(), labels }
    }
}

/// One consumer's view of the metrics.
pub struct Meter {
    all: Telemetry,
    labels: Labels,
}

impl Meter {
    pub fn handled(&self, seconds: f64, error: Option<&'static str>) {
        let mut labels = self.labels.clone();
        labels.extend(error.map(|error| ("error_type", error)));
        self.all.durations.get_or_create(&labels).observe(seconds);
    }

    pub fn retried(&self, error: &'static str, dependency: &'static str, contract: &'static str) {
        let more =
            [("error_type", error), ("dependency", dependency), ("contract_version", contract)];
        self.all.retries.get_or_create(&[&self.labels[..], &more].concat()).inc();
    }

    pub fn lost_lock(&self) {
        self.all.lost_locks.get_or_create(&self.labels).inc();
    }

    pub fn duplicate(&self) {
        self.all.duplicates.get_or_create(&self.labels).inc();
    }
}
