//! The real binary, minute by minute. It follows AWS's clock, so moving the simulator's moves it.

use lab::exporter::Exporter;
use lab::scrape::Scrape;
use lab::sqs::Simulator;

pub struct Timeline<'a> {
    aws: &'a Simulator,
    pub exporter: Exporter,
    pub last: Scrape,
}

/// With CloudWatch as late as it usually is.
pub async fn simulator() -> Simulator {
    let aws = Simulator::start().await;
    aws.faults(|faults| faults.cloudwatch_lag = 90);
    aws
}

impl<'a> Timeline<'a> {
    pub async fn start(aws: &'a Simulator, more: &str) -> Self {
        let exporter = crate::watching(&aws.url(), more).serve().await;
        let last =
            exporter.scrape_until("counts", |s| s.value("source_up", &[]) == Some(1.0)).await;
        Self { aws, exporter, last }
    }

    /// One refresh, a minute after the last.
    pub async fn minute(&mut self) -> &Scrape {
        self.skip(1).await
    }

    /// One refresh, with none in the minutes between.
    pub async fn skip(&mut self, minutes: i64) -> &Scrape {
        self.aws.faults(|faults| faults.clock_offset += 60 * minutes);
        let listings = self.aws.count("sqs:ListQueues");
        let refreshed = |_: &Scrape| self.aws.count("sqs:ListQueues") > listings;
        self.last = self.exporter.scrape_until("a refresh", refreshed).await;
        &self.last
    }

    pub async fn run(&mut self, minutes: usize, mut each: impl FnMut()) -> &Scrape {
        for _ in 0..minutes {
            each();
            self.minute().await;
        }
        &self.last
    }

    /// How often CloudWatch has been asked for a queue's metric whose name holds `metric`.
    pub fn asked(&self, queue: &str, metric: &str) -> usize {
        let all = self.aws.calls().into_iter().flat_map(|call| call.metrics);
        all.filter(|(name, asked)| name == queue && asked.contains(metric)).count()
    }
}

pub fn is_inexact(scrape: &Scrape, queue: &str, metric: &str) -> bool {
    scrape.value("inexact", &[("queue", queue), ("metric", metric)]) == Some(1.0)
}
