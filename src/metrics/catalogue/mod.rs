//! Every metric, with its help and where its value comes from. The scrape, the reference page and
//! the tests of rules and dashboards all read this.

mod queues;
mod sources;

pub use queues::QUEUE_METRICS;
pub use sources::{EXPORTER_METRICS, SOURCE_METRICS};

use crate::model::Tally;

pub const PREFIX: &str = "queuewatch_";

/// A metric whose series come from a `T`.
pub struct Metric<T> {
    /// Without the prefix. A counter's name ends in `_total`.
    pub name: &'static str,
    /// Its own labels, after those that name the source and the queue.
    pub labels: &'static [&'static str],
    /// One line, without quotes or backslashes, which OpenMetrics would need escaped.
    pub help: &'static str,
    pub read: fn(&T, &mut Series<'_>),
}

const fn metric<T>(
    name: &'static str,
    labels: &'static [&'static str],
    help: &'static str,
    read: fn(&T, &mut Series<'_>),
) -> Metric<T> {
    Metric { name, labels, help, read }
}

/// The full name of every metric.
pub fn names() -> Vec<String> {
    let queues = QUEUE_METRICS.iter().map(|metric| metric.name);
    let sources = SOURCE_METRICS.iter().map(|metric| metric.name);
    let exporter = EXPORTER_METRICS.iter().map(|metric| metric.name);
    queues.chain(sources).chain(exporter).map(|name| format!("{PREFIX}{name}")).collect()
}

/// Takes the series of one metric: their label values, and a value.
pub struct Series<'a>(pub(super) &'a mut dyn FnMut(&[&str], f64));

impl Series<'_> {
    fn with(&mut self, labels: &[&str], value: impl Number) {
        (self.0)(labels, value.number());
    }

    /// One series, or none when the value is unknown.
    fn known(&mut self, value: Option<impl Number>) {
        if let Some(value) = value {
            self.with(&[], value);
        }
    }

    /// A series of 1 for each label value.
    fn flags<'l>(&mut self, values: impl IntoIterator<Item = &'l str>) {
        values.into_iter().for_each(|value| self.with(&[value], true));
    }

    fn tally(&mut self, tally: &Tally) {
        tally.iter().for_each(|(label, count)| self.with(&[label], *count));
    }
}

trait Number {
    fn number(self) -> f64;
}

impl Number for f64 {
    fn number(self) -> f64 {
        self
    }
}

impl Number for u64 {
    fn number(self) -> f64 {
        self as f64
    }
}

impl Number for bool {
    fn number(self) -> f64 {
        self.into()
    }
}

impl Number for std::time::Duration {
    fn number(self) -> f64 {
        self.as_secs_f64()
    }
}
