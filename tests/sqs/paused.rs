//! The source, the refresh and the analysis on a paused clock, with the SDK and HTTP left out.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use async_trait::async_trait;
use lab::sqs::{Aws, Queue};
use queuewatch::config::{Config, SystemConfig};
use queuewatch::model::Counts;
use queuewatch::refresh::Watcher;
use queuewatch::sources::Clock;
use queuewatch::sources::sqs::Sqs;
use queuewatch::sources::sqs::api::{Api, Attributes, Page, Query, Reply, Series, Window};

/// What AWS would bill, counted on its side.
#[derive(Default)]
pub struct Bill {
    pub requests: Cell<u64>,
    pub metrics: Cell<u64>,
}

struct Direct {
    aws: Aws,
    /// By URL.
    queues: BTreeMap<String, Queue>,
    bill: Rc<Bill>,
}

/// Watches the queues with the default settings and `more`.
pub fn watch(aws: &Aws, queues: &[Queue], more: &str) -> (Rc<Watcher>, Rc<Bill>) {
    let yaml = format!("sqs:\n  - name: billing\n    region: eu-west-1\n{more}");
    let Config { mut sources, queues: entries } = Config::parse(&yaml, Path::new("test")).unwrap();
    let bill = Rc::new(Bill::default());
    let queues = queues.iter().map(|queue| (format!("/{}", queue.name()), queue.clone())).collect();
    let api = Box::new(Direct { aws: aws.clone(), queues, bill: bill.clone() });
    let clock = Clock::simulated(aws.now() as f64);
    let watcher =
        Watcher::new(sources.remove(0), entries, clock, Rc::default(), |config, context| {
            let SystemConfig::Sqs(settings) = &config.system else { unreachable!() };
            Box::new(Sqs::with_api(settings, api, context))
        });
    (watcher, bill)
}

impl Direct {
    fn request(&self) {
        self.bill.requests.update(|count| count + 1);
    }
}

#[async_trait(?Send)]
impl Api for Direct {
    fn now(&self) -> i64 {
        self.aws.now()
    }

    async fn list_queues(&self, _: Option<&str>, _: Option<&str>) -> Reply<Page<String>> {
        assert!(self.queues.len() <= 1000, "one page");
        self.request();
        Ok(Page { items: self.queues.keys().cloned().collect(), next: None })
    }

    async fn attributes(&self, url: &str) -> Reply<Attributes> {
        self.request();
        let counts = Counts { backlog: Some(self.queues[url].depth()), ..Counts::default() };
        Ok(Attributes { counts, delay: 0 })
    }

    async fn dead_letter_sources(&self, _: &str) -> Reply<Vec<String>> {
        self.request();
        Ok(Vec::new())
    }

    async fn tags(&self, url: &str) -> Reply<HashMap<String, String>> {
        self.request();
        Ok([("team".to_owned(), format!("team-{}", &url[1..]))].into())
    }

    async fn metric_data(
        &self,
        queries: &[Query],
        window: Window,
        _: Option<&str>,
    ) -> Reply<Page<Series>> {
        self.bill.metrics.update(|count| count + queries.len() as u64);
        let series = queries.iter().enumerate().map(|(query, Query { queue, metric, .. })| {
            let queue = &self.queues[&format!("/{queue}")];
            let points = queue.datapoints(metric.name(), window.start, window.end);
            Series { query, points: Ok(points), complete: true }
        });
        Ok(Page { items: series.collect(), next: None })
    }
}
