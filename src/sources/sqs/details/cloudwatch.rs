//! Spends the budget on the most urgent questions, and sends them in batches.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};

use super::schedule::Cadence;
use crate::model::{ErrorKind, SourceError, Unit};
use crate::sources::sqs::Sqs;
use crate::sources::sqs::api::{Operation, Points, Query, Window};

const QUERIES_PER_CALL: usize = 500;
const CALLS_AT_ONCE: usize = 4;
const MOST_PAGES: usize = 20;

/// Metrics that are of use only together.
pub struct Question<T> {
    pub about: T,
    pub cadence: Cadence,
    pub window: Window,
    pub queries: Vec<Query>,
}

/// The points of each query of a question.
pub type Answer = Result<Vec<Points>, SourceError>;

impl<T> Question<T> {
    pub fn metrics_per_second(&self) -> f64 {
        self.queries.len() as f64 / self.cadence.interval as f64
    }
}

impl Sqs {
    /// Keeps the questions that are due and affordable, and says whether some were not affordable.
    pub(super) fn afford<T>(&self, questions: &mut Vec<Question<T>>) -> bool {
        questions.retain(|question| question.cadence.is_due());
        questions.sort_by(|a, b| b.cadence.urgency().total_cmp(&a.cadence.urgency()));
        let due = questions.len();
        // The last one may overdraw the budget, or a large question would never be asked.
        let mut left = self.budget.borrow().available(self.context.clock.now().uptime);
        questions.retain(|question| {
            let affordable = left >= 1.0;
            left -= question.queries.len() as f64;
            affordable
        });
        questions.len() < due
    }

    /// Answers in the order of the questions.
    pub(super) async fn ask<T>(&self, questions: &[Question<T>]) -> Vec<Answer> {
        let mut by_window = BTreeMap::<Window, (Vec<usize>, Vec<Query>)>::new();
        for (position, question) in questions.iter().enumerate() {
            let (owners, queries) = by_window.entry(question.window).or_default();
            owners.extend(question.queries.iter().map(|_| position));
            queries.extend_from_slice(&question.queries);
        }
        let batches = by_window.iter().flat_map(|(window, (owners, queries))| {
            let batches = owners.chunks(QUERIES_PER_CALL).zip(queries.chunks(QUERIES_PER_CALL));
            batches.map(|(owners, queries)| (owners, queries, *window))
        });

        // One failed call stands for those after it, which would only add to the load or the wait.
        let outage = std::cell::OnceCell::<SourceError>::new();
        let calls = stream::iter(batches).map(async |(owners, queries, window)| {
            let results = match outage.get() {
                Some(error) => Err(error.clone()),
                None => self.get_metrics(queries, window).await,
            };
            let failed = |error| vec![Err(outage.get_or_init(|| error).clone()); queries.len()];
            (owners, results.unwrap_or_else(failed))
        });
        let mut calls = std::pin::pin!(calls.buffered(CALLS_AT_ONCE));
        let mut answers: Vec<Answer> = vec![Ok(Vec::new()); questions.len()];
        while let Some((owners, results)) = calls.next().await {
            for (owner, result) in owners.iter().zip(results) {
                match (&mut answers[*owner], result) {
                    (Ok(series), Ok(points)) => series.push(points),
                    (answer, Err(error)) => *answer = Err(error),
                    (Err(_), Ok(_)) => {}
                }
            }
        }
        answers
    }

    /// One call with all its pages.
    pub(in crate::sources::sqs) async fn get_metrics(
        &self,
        queries: &[Query],
        window: Window,
    ) -> Result<Vec<Result<Points, SourceError>>, SourceError> {
        let mut results = vec![(Ok(Points::new()), false); queries.len()];
        let mut token = None;
        for _ in 0..MOST_PAGES {
            let request = || self.api.metric_data(queries, window, token.as_deref());
            let page = self.cloudwatch.detail(Operation::GetMetricData, request).await;
            self.pay(match &page {
                Ok(page) => page.items.len().min(queries.len()),
                // CloudWatch may have done the work although its reply was lost.
                Err(error) if was_lost(error) => queries.len(),
                Err(_) => 0,
            });
            let page = page?;
            for series in page.items {
                let Some((result, complete)) = results.get_mut(series.query) else { continue };
                *complete = series.complete;
                match (result, series.points) {
                    (Ok(points), Ok(more)) => points.extend(more),
                    (result, Err(error)) => *result = Err(error),
                    (Err(_), Ok(_)) => {}
                }
            }
            token = page.next.filter(|token| !token.is_empty());
            if token.is_none() {
                break;
            }
        }
        let message = "CloudWatch's reply left out this queue's metric, or part of it";
        let unfinished = SourceError::new(ErrorKind::InvalidReply, message);
        let finished = results.into_iter().map(|(result, complete)| {
            let result = if complete { result } else { Err(unfinished.clone()) };
            result.inspect_err(|error| self.context.meter.error(error.kind))
        });
        Ok(finished.collect())
    }

    fn pay(&self, metrics: usize) {
        self.budget.borrow_mut().spend(metrics as f64, self.context.clock.now().uptime);
        self.context.meter.spend(Unit::CloudWatchMetrics, metrics as f64);
    }
}

fn was_lost(error: &SourceError) -> bool {
    matches!(error.kind, ErrorKind::Timeout | ErrorKind::InvalidReply | ErrorKind::Limit)
}
