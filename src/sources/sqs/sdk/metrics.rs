//! GetMetricData requests and results.

use aws_sdk_cloudwatch::Client;
use aws_sdk_cloudwatch::operation::get_metric_data::builders::GetMetricDataFluentBuilder;
use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{
    self, Dimension, MetricDataQuery, MetricDataResult, MetricStat, StatusCode,
};

use crate::model::{ErrorKind, SourceError};
use crate::sources::sqs::api::{Metric, Points, Query, Series, Window};

/// Above any real age or count for one minute, and safe in arithmetic on times.
const LARGEST_VALUE: f64 = 1e10;

pub fn request(client: &Client, queries: &[Query], window: Window) -> GetMetricDataFluentBuilder {
    let queries = queries.iter().enumerate().map(|(position, query)| {
        let metric = types::Metric::builder()
            .namespace("AWS/SQS")
            .metric_name(query.metric.name())
            .dimensions(Dimension::builder().name("QueueName").value(&*query.queue).build());
        let statistic = if query.metric == Metric::Age { "Maximum" } else { "Sum" };
        let stat = MetricStat::builder().metric(metric.build()).period(60).stat(statistic);
        MetricDataQuery::builder()
            .id(format!("q{position}"))
            .set_account_id(query.account.as_deref().map(Into::into))
            .metric_stat(stat.build())
            .build()
    });
    (client.get_metric_data())
        .start_time(DateTime::from_secs(window.start))
        .end_time(DateTime::from_secs(window.end))
        .set_metric_data_queries(Some(queries.collect()))
}

/// Each result has its own status, also when the call as a whole succeeded.
pub fn series(result: &MetricDataResult) -> Option<Series> {
    let query = result.id()?.strip_prefix('q')?.parse().ok()?;
    let failed = |kind, status| {
        SourceError::new(kind, format!("CloudWatch answered {status} for this queue's metric"))
    };
    let points = match result.status_code() {
        Some(StatusCode::Complete | StatusCode::PartialData) => {
            points(result).ok_or_else(|| failed(ErrorKind::InvalidReply, "impossible values"))
        }
        Some(StatusCode::Forbidden) => Err(failed(ErrorKind::Denied, "Forbidden")
            .with_fix("Give another account's queues their own source, with a `role_arn` there.")),
        Some(StatusCode::InternalError) => Err(failed(ErrorKind::Server, "InternalError")),
        _ => Err(failed(ErrorKind::InvalidReply, "an unknown status")),
    };
    Some(Series { query, points, complete: result.status_code() != Some(&StatusCode::PartialData) })
}

fn points(result: &MetricDataResult) -> Option<Points> {
    let (times, values) = (result.timestamps(), result.values());
    let possible = values.iter().all(|value| (0.0..LARGEST_VALUE).contains(value));
    (possible && times.len() == values.len())
        .then(|| times.iter().map(DateTime::secs).zip(values.iter().copied()).collect())
}
