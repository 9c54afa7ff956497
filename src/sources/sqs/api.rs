//! Everything that this source can ask of AWS. None of it touches a message.

use std::collections::HashMap;

use async_trait::async_trait;

use crate::model::{Counts, Name, SourceError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    ListQueues,
    GetQueueAttributes,
    ListDeadLetterSourceQueues,
    ListQueueTags,
    GetMetricData,
}

impl Operation {
    /// As an IAM policy names it.
    pub fn action(self) -> &'static str {
        match self {
            Self::ListQueues => "sqs:ListQueues",
            Self::GetQueueAttributes => "sqs:GetQueueAttributes",
            Self::ListDeadLetterSourceQueues => "sqs:ListDeadLetterSourceQueues",
            Self::ListQueueTags => "sqs:ListQueueTags",
            Self::GetMetricData => "cloudwatch:GetMetricData",
        }
    }

    pub fn name(self) -> &'static str {
        self.action().rsplit(':').next().unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Failure {
    pub error: SourceError,
    /// The same request may well succeed at once.
    pub transient: bool,
}

impl From<SourceError> for Failure {
    fn from(error: SourceError) -> Self {
        Self { error, transient: false }
    }
}

pub type Reply<T> = Result<T, Failure>;

pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

#[derive(Default)]
pub struct Attributes {
    pub counts: Counts,
    /// Seconds for which a new message is held back. Retention runs meanwhile; age does not.
    pub delay: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Age,
    Sent,
    Received,
    Deleted,
    Deduplicated,
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Age => "ApproximateAgeOfOldestMessage",
            Self::Sent => "NumberOfMessagesSent",
            Self::Received => "NumberOfMessagesReceived",
            Self::Deleted => "NumberOfMessagesDeleted",
            Self::Deduplicated => "NumberOfDeduplicatedSentMessages",
        }
    }
}

/// One billed metric, by the minute.
#[derive(Clone, Debug)]
pub struct Query {
    pub queue: Name,
    /// Set where the queue may be another account's, so that a namesake in ours cannot answer.
    pub account: Option<Name>,
    pub metric: Metric,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub start: i64,
    pub end: i64,
}

/// Times and values, in no order.
pub type Points = Vec<(i64, f64)>;

/// One page's part of the answer to one query.
pub struct Series {
    /// The query's position in the request.
    pub query: usize,
    pub points: Result<Points, SourceError>,
    /// No more of it follows.
    pub complete: bool,
}

#[async_trait(?Send)]
pub trait Api {
    /// Unix seconds on AWS's clock, which is the one that datapoints are dated by.
    fn now(&self) -> i64;

    async fn list_queues(&self, prefix: Option<&str>, token: Option<&str>) -> Reply<Page<String>>;

    async fn attributes(&self, url: &str) -> Reply<Attributes>;

    /// The URLs of up to 100 queues whose redrive policy names this one.
    async fn dead_letter_sources(&self, url: &str) -> Reply<Vec<String>>;

    async fn tags(&self, url: &str) -> Reply<HashMap<String, String>>;

    async fn metric_data(
        &self,
        queries: &[Query],
        window: Window,
        token: Option<&str>,
    ) -> Reply<Page<Series>>;
}
