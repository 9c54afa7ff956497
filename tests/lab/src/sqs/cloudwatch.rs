//! GetMetricData for the `AWS/SQS` namespace, in Smithy's CBOR protocol.

use std::hash::{DefaultHasher, Hash, Hasher};

use ciborium::Value;

use super::{Call, State};

const INVALID: &str = "ValidationError";

impl State {
    pub(super) fn get_metric_data(
        &mut self,
        account: &str,
        call: &mut Call,
        body: &[u8],
    ) -> Result<Vec<u8>, &'static str> {
        let input: Value = ciborium::from_reader(body).map_err(|_| INVALID)?;
        let time = |name| field(&input, name).and_then(seconds).ok_or(INVALID);
        let (start, end) = (time("StartTime")?, time("EndTime")?);
        let queries = field(&input, "MetricDataQueries").and_then(Value::as_array);
        let queries = queries.filter(|all| (1..=500).contains(&all.len())).ok_or(INVALID)?;
        let first = text(&input, "NextToken").map_or(Ok(0), str::parse).map_err(|_| INVALID)?;
        let page = self.faults.cloudwatch_page;

        let mut results = Vec::new();
        for query in queries.iter().skip(first).take(page) {
            let (id, queue, metric) = parse(query).ok_or(INVALID)?;
            call.metrics.push((queue.into(), metric.into()));
            let status = match text(query, "AccountId") {
                Some(other) if other != account => Some("Forbidden"),
                _ => self.queue(account, queue).and_then(|queue| queue.cloudwatch_status),
            };
            let points = match status {
                None => self.datapoints(account, queue, metric, start, end),
                Some(_) => Vec::new(),
            };
            let times = points.iter().map(|(time, _)| Value::Tag(1, Box::new((*time).into())));
            results.push(map([
                ("Id", id.into()),
                ("StatusCode", status.unwrap_or("Complete").into()),
                ("Timestamps", Value::Array(times.collect())),
                ("Values", Value::Array(points.iter().map(|(_, value)| (*value).into()).collect())),
            ]));
        }
        let more = first + page < queries.len();
        let next = more.then(|| ("NextToken", (first + page).to_string().into()));
        Ok(encode(&map([("MetricDataResults", Value::Array(results))].into_iter().chain(next))))
    }

    /// Newest first.
    pub(super) fn datapoints(
        &mut self,
        account: &str,
        name: &str,
        metric: &str,
        start: i64,
        end: i64,
    ) -> Vec<(i64, f64)> {
        let published = self.now() - self.faults.cloudwatch_lag;
        let jitter = self.faults.cloudwatch_jitter;
        let Some(queue) = self.queue(account, name) else { return Vec::new() };
        let newest = (published - queue.cloudwatch_lag).min(end - 1);
        let minutes = (start.div_euclid(60)..=newest.div_euclid(60)).rev().map(|n| n * 60);
        let point = |minute| {
            let mut value = queue.history.value(metric, minute)?;
            if metric == "ApproximateAgeOfOldestMessage" && value > 0.0 {
                value = (value + error(name, minute, jitter)).max(0.0);
            }
            Some((minute, value))
        };
        minutes.filter_map(point).collect()
    }
}

/// The same for every reading of one datapoint.
fn error(queue: &str, minute: i64, jitter: i64) -> f64 {
    let mut hasher = DefaultHasher::new();
    (queue, minute).hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish()).i64(-jitter..=jitter) as f64
}

/// The id, queue and metric of a query that real CloudWatch would answer as we do.
fn parse(query: &Value) -> Option<(&str, &str, &str)> {
    let id = text(query, "Id").filter(|id| id.starts_with(|c: char| c.is_ascii_lowercase()))?;
    let stat = field(query, "MetricStat")?;
    let metric = field(stat, "Metric")?;
    let name = text(metric, "MetricName")?;
    let dimension = field(metric, "Dimensions")?.as_array()?.first()?;
    let statistic = if name.starts_with("Approximate") { "Maximum" } else { "Sum" };
    let understood = text(metric, "Namespace")? == "AWS/SQS"
        && text(dimension, "Name")? == "QueueName"
        && text(stat, "Stat")? == statistic
        && seconds(field(stat, "Period")?)? == 60;
    understood.then_some((id, text(dimension, "Value")?, name))
}

fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    let entry = value.as_map()?.iter().find(|(key, _)| key.as_text() == Some(name));
    entry.map(|(_, value)| value)
}

fn text<'a>(value: &'a Value, name: &str) -> Option<&'a str> {
    field(value, name)?.as_text()
}

fn seconds(value: &Value) -> Option<i64> {
    match value {
        Value::Tag(1, inner) => seconds(inner),
        Value::Float(seconds) => Some(*seconds as i64),
        other => other.as_integer()?.try_into().ok(),
    }
}

pub(super) fn map(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::Map(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

/// A reply body in CloudWatch's protocol.
pub fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("a vector takes any bytes");
    bytes
}
