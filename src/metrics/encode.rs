//! A snapshot as exposition text.

use std::fmt::{self, Write};
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabel, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet,
    prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::catalogue::{EXPORTER_METRICS, Metric, PREFIX, QUEUE_METRICS, SOURCE_METRICS, Series};
use super::process::ProcessMetrics;
use crate::model::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    OpenMetrics,
    Classic,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Classic => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// Writes the snapshot and this process's own metrics.
pub fn encode(snapshot: Arc<Snapshot>, format: Format, out: &mut impl Write) -> fmt::Result {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(SnapshotMetrics(snapshot)));
    registry.register_collector(Box::new(ProcessMetrics));
    match format {
        Format::OpenMetrics => text::encode(out, &registry),
        Format::Classic => prometheus_text::encode(out, &registry),
    }
}

#[derive(Debug)]
struct SnapshotMetrics(Arc<Snapshot>);

impl Collector for SnapshotMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let sources = || self.0.sources.iter();
        for metric in QUEUE_METRICS {
            let queues = sources().flat_map(|source| {
                source
                    .queues
                    .iter()
                    .map(|queue| (queue, [source.system.as_str(), &source.name, &queue.name]))
            });
            family(&mut encoder, metric, queues)?;
        }
        for metric in SOURCE_METRICS {
            family(
                &mut encoder,
                metric,
                sources().map(|source| (source, [source.system.as_str(), &source.name])),
            )?;
        }
        for metric in EXPORTER_METRICS {
            family(&mut encoder, metric, [(&*self.0, [])].into_iter())?;
        }
        Ok(())
    }
}

/// Writes one metric for all its subjects, each with the first `N` of system, source and queue.
fn family<'a, T: 'a, const N: usize>(
    encoder: &mut DescriptorEncoder,
    metric: &Metric<T>,
    subjects: impl Iterator<Item = (&'a T, [&'a str; N])>,
) -> fmt::Result {
    let full_name = [PREFIX, metric.name].concat();
    let (name, kind) = name_and_type(&full_name);
    let mut encoder = encoder.encode_descriptor(name, metric.help, None, kind)?;
    let mut result = Ok(());
    for (subject, identity) in subjects {
        let mut write = |values: &[&str], value| {
            let labels = Labels { identity: &identity, names: metric.labels, values };
            result = result.and_then(|()| match identity.len() + values.len() {
                0 => sample(&mut encoder, kind, value),
                _ => sample(&mut encoder.encode_family(&labels)?, kind, value),
            });
        };
        (metric.read)(subject, &mut Series(&mut write));
    }
    result
}

/// The library adds a counter's `_total` itself.
pub(super) fn name_and_type(name: &str) -> (&str, MetricType) {
    name.strip_suffix("_total")
        .map_or((name, MetricType::Gauge), |stem| (stem, MetricType::Counter))
}

pub(super) fn sample(encoder: &mut MetricEncoder, kind: MetricType, value: f64) -> fmt::Result {
    let whole = value as u64;
    match (kind, whole as f64 == value) {
        (MetricType::Counter, true) => encoder.encode_counter::<NoLabelSet, _, u64>(&whole, None),
        (MetricType::Counter, false) => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
        (_, true) => encoder.encode_gauge(&whole),
        (_, false) => encoder.encode_gauge(&value),
    }
}

struct Labels<'a> {
    identity: &'a [&'a str],
    names: &'a [&'a str],
    values: &'a [&'a str],
}

impl EncodeLabelSet for Labels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        let identity = ["system", "source", "queue"].iter().zip(self.identity);
        identity.chain(self.names.iter().zip(self.values)).try_for_each(|(name, value)| {
            EncodeLabel::encode(&(*name, *value), encoder.encode_label())
        })
    }
}
