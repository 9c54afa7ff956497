//! The standard `process_` metrics.

use std::fmt;

use metrics_process::collector::{Metrics, collect};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::encode::{name_and_type, sample};

type Read = fn(&Metrics) -> Option<f64>;

pub(super) const PROCESS_METRICS: [(&str, &str, Read); 7] = [
    ("process_cpu_seconds_total", "User and system CPU time spent.", |m| m.cpu_seconds_total),
    ("process_resident_memory_bytes", "Resident memory.", |m| float(m.resident_memory_bytes)),
    ("process_virtual_memory_bytes", "Virtual memory.", |m| float(m.virtual_memory_bytes)),
    ("process_open_fds", "Open file descriptors.", |m| float(m.open_fds)),
    ("process_max_fds", "The limit on open file descriptors.", |m| float(m.max_fds)),
    ("process_threads", "Threads.", |m| float(m.threads)),
    ("process_start_time_seconds", "When the process started.", |m| float(m.start_time_seconds)),
];

fn float(value: Option<u64>) -> Option<f64> {
    value.map(|value| value as f64)
}

#[derive(Debug)]
pub(super) struct ProcessMetrics;

impl Collector for ProcessMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let metrics = collect();
        for (name, help, read) in PROCESS_METRICS {
            if let Some(value) = read(&metrics) {
                let (name, kind) = name_and_type(name);
                sample(&mut encoder.encode_descriptor(name, help, None, kind)?, kind, value)?;
            }
        }
        Ok(())
    }
}
