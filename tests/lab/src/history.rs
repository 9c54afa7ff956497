//! Past samples in a real Prometheus, sent through its remote-write receiver. A block made by
//! promtool would take minutes for a large fleet, and cannot say that a series has ended.

use serde_json::json;

use crate::http;
use crate::prometheus::Prometheus;

/// Prometheus refuses a sample that is an hour older than its newest.
pub const LENGTH_SECONDS: u32 = 58 * 60;
/// What Prometheus records when a series is missing from a scrape.
const STALE: u64 = 0x7ff0_0000_0000_0002;
const BATCH_BYTES: usize = 4 << 20;

pub struct History {
    prometheus: Prometheus,
    /// Unix seconds of the last sample.
    pub end: i64,
    step_seconds: u32,
    batch: Vec<u8>,
}

impl History {
    pub async fn start(step_seconds: u32) -> Self {
        Self::start_with("prometheus", step_seconds).await
    }

    /// In another build of the program.
    pub async fn start_with(program: &str, step_seconds: u32) -> Self {
        let flags = ["--web.enable-remote-write-receiver"];
        let prometheus = Prometheus::start_with_flags(program, &json!({}), None, &flags).await;
        let end = jiff::Timestamp::now().as_second();
        Self { prometheus, end, step_seconds, batch: Vec::new() }
    }

    /// `value` is given the seconds before the end. Where it gives `None`, the series is absent.
    pub async fn add(
        &mut self,
        name: &str,
        labels: &[(&str, &str)],
        value: impl Fn(f64) -> Option<f64>,
    ) {
        let mut samples = Vec::new();
        let mut present = false;
        for step in (0..=LENGTH_SECONDS / self.step_seconds).rev() {
            let ago = step * self.step_seconds;
            let now = value(ago.into());
            if let Some(bits) = now.map(f64::to_bits).or(present.then_some(STALE)) {
                put_sample(&mut samples, bits, (self.end - i64::from(ago)) * 1000);
            }
            present = now.is_some();
        }
        if samples.is_empty() {
            return;
        }
        let mut labels = [labels, &[("__name__", name)]].concat();
        labels.retain(|(_, value)| !value.is_empty());
        labels.sort_unstable();
        let mut series = Vec::new();
        for (name, value) in labels {
            let mut label = Vec::new();
            put_field(&mut label, 1, name.as_bytes());
            put_field(&mut label, 2, value.as_bytes());
            put_field(&mut series, 1, &label);
        }
        series.extend(samples);
        put_field(&mut self.batch, 1, &series);
        if self.batch.len() > BATCH_BYTES {
            self.send().await;
        }
    }

    pub async fn finish(mut self) -> Prometheus {
        self.send().await;
        self.prometheus
    }

    async fn send(&mut self) {
        let Some(last) = self.batch.len().checked_sub(1) else { return };
        // Snappy's form for data that is stored as it is: loopback gains nothing from compression.
        let mut body = Vec::new();
        put_varint(&mut body, self.batch.len() as u64);
        body.push(63 << 2);
        body.extend((last as u32).to_le_bytes());
        body.append(&mut self.batch);
        let request = http::client().post(format!("{}/api/v1/write", self.prometheus.url));
        let reply = request.body(body).send().await.expect("send samples");
        assert!(reply.status().is_success(), "{:?}", reply.text().await);
    }
}

fn put_sample(out: &mut Vec<u8>, bits: u64, milliseconds: i64) {
    let mut sample = Vec::with_capacity(20);
    sample.push(1 << 3 | 1);
    sample.extend_from_slice(&bits.to_le_bytes());
    sample.push(2 << 3);
    put_varint(&mut sample, milliseconds as u64);
    put_field(out, 2, &sample);
}

/// A length-delimited Protocol Buffers field.
fn put_field(out: &mut Vec<u8>, number: u8, content: &[u8]) {
    out.push(number << 3 | 2);
    put_varint(out, content.len() as u64);
    out.extend_from_slice(content);
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
