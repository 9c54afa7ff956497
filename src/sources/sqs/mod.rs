//! Amazon SQS: counts from SQS itself, and age and flow from CloudWatch, where they cost money.

pub mod api;
mod caller;
mod counts;
mod details;
mod inspect;
mod sdk;
mod tracked;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use tokio::time::Instant;

use super::budget::Allowance;
use super::{Context, Sink, Source, Wanted};
use crate::config::sqs::Settings;
use crate::model::{
    DeadLetterListing, DeadLetterQuery, ErrorKind, Inspection, Name, SourceError, Unit,
};
use api::{Api, Operation};
use caller::Caller;
use tracked::Tracked;

/// List prices in us-east-1.
const DOLLARS_PER_REQUEST: f64 = 0.40 / 1e6;
const DOLLARS_PER_METRIC: f64 = 0.01 / 1e3;

/// One region of one account. Every time in this module is Unix seconds on AWS's clock.
pub struct Sqs {
    settings: Settings,
    context: Context,
    api: Box<dyn Api>,
    /// SQS and CloudWatch throttle separately.
    sqs: Caller,
    cloudwatch: Caller,
    /// Boxed, since half of a table can be empty slots.
    queues: RefCell<HashMap<Name, Box<Tracked>>>,
    /// Queues that the filter leaves out, and the sweep that last listed each.
    unwatched: RefCell<HashMap<Name, u64>>,
    sweep: Cell<u64>,
    /// Whether the redrive policy of every queue in the account has been seen.
    sees_all: Cell<bool>,
    /// When a listing first reached its end.
    first_listed: Cell<Option<i64>>,
    budget: RefCell<Allowance>,
    /// The optional operations whose failure has been logged.
    warned: RefCell<BTreeSet<(Operation, ErrorKind)>>,
    next_tag_calls: Cell<Instant>,
}

impl Sqs {
    pub fn new(settings: &Settings, context: Context) -> Self {
        Self::with_api(settings, Box::new(sdk::Sdk::new(settings.clone())), context)
    }

    pub fn with_api(settings: &Settings, api: Box<dyn Api>, context: Context) -> Self {
        let meter = &context.meter;
        let per_hour = settings.cloudwatch_metrics_per_hour() as f64;
        meter.declare(Unit::SqsRequests, None, Some(DOLLARS_PER_REQUEST));
        if settings.cloudwatch() {
            let per_second = Some(per_hour / 3600.0);
            meter.declare(Unit::CloudWatchMetrics, per_second, Some(DOLLARS_PER_METRIC));
        }
        let configured = settings.queue_urls().map(|queue| {
            (queue.name.clone(), Tracked::new(queue.url.clone(), Some(queue.account.clone())))
        });
        Self {
            settings: settings.clone(),
            api,
            sqs: Caller::new(meter.clone()),
            cloudwatch: Caller::new(meter.clone()),
            queues: RefCell::new(configured.filter(|(n, _)| context.common.watches(n)).collect()),
            unwatched: RefCell::default(),
            sweep: Cell::new(0),
            sees_all: Cell::new(false),
            first_listed: Cell::new(None),
            budget: RefCell::new(Allowance::new(per_hour / 3600.0, per_hour)),
            warned: RefCell::default(),
            next_tag_calls: Cell::new(Instant::now()),
            context,
        }
    }

    /// `None` for a queue that was deleted while a request was on its way.
    fn with_queue<T>(&self, name: &str, change: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        self.queues.borrow_mut().get_mut(name).map(|queue| change(queue))
    }
}

#[async_trait(?Send)]
impl Source for Sqs {
    async fn read_counts(&self, sink: &dyn Sink) -> Result<(), SourceError> {
        self.sweep(sink).await
    }

    async fn read_details(&self, queues: &[Wanted], sink: &dyn Sink) {
        self.details(queues, sink).await;
    }

    async fn inspect(&self, queues: &[Wanted]) -> Inspection {
        self.inspection(queues).await
    }

    async fn list_dead_letters(
        &self,
        queue: &Wanted,
        _query: &DeadLetterQuery,
        _progress: &dyn Fn(u64),
    ) -> Result<DeadLetterListing, SourceError> {
        Ok(self.describe_dead_letters(queue).await)
    }
}
