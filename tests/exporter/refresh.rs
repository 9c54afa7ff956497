//! When sources are read, on a paused clock and with a scripted source.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use queuewatch::config::Config;
use queuewatch::model::*;
use queuewatch::refresh::Watcher;
use queuewatch::sources::{Clock, Context, Sink, Source, Wanted};
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout};

#[derive(Default)]
struct Script {
    reply_time: Cell<Duration>,
    detail_seconds: Cell<u64>,
    panics: Cell<bool>,
    refreshes: Cell<u64>,
    detail_turns: Cell<u64>,
}

struct Scripted(Rc<Script>, Context);

#[async_trait(?Send)]
impl Source for Scripted {
    async fn read_counts(&self, sink: &dyn Sink) -> Result<(), SourceError> {
        let Self(script, context) = self;
        script.refreshes.update(|count| count + 1);
        assert!(!script.panics.get(), "a scripted bug");
        for queue in ["a", "b", "c"] {
            let reply = async {
                sleep(script.reply_time.get()).await;
                Ok(Counts { backlog: Some(script.refreshes.get()), ..Counts::default() })
            };
            let reading = context
                .meter
                .count("read", reply)
                .await
                .map_or_else(Reading::Unreadable, Reading::from);
            sink.record(&queue.into(), reading);
        }
        Ok(())
    }

    async fn read_details(&self, queues: &[Wanted], sink: &dyn Sink) {
        self.0.detail_turns.update(|count| count + 1);
        sleep(seconds(self.0.detail_seconds.get())).await;
        queues
            .iter()
            .for_each(|wanted| sink.record(&wanted.queue, Detail::Age(Age::default()).into()));
    }

    async fn inspect(&self, _: &[Wanted]) -> Inspection {
        unreachable!("a refresh tries no permissions")
    }

    async fn list_dead_letters(
        &self,
        _: &Wanted,
        _: &DeadLetterQuery,
        _: &dyn Fn(u64),
    ) -> Result<DeadLetterListing, SourceError> {
        unreachable!("a refresh lists no dead letters")
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Runs a test with a source whose interval is 30 s and whose timeout is 10 s.
fn with_source(test: impl AsyncFnOnce(Rc<Watcher>, Rc<Script>)) {
    let text = "sqs: [{name: shop, region: eu-west-1, min_interval: 30s}]";
    let mut config = Config::parse(text, Path::new("test.yml")).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, async {
        let script = Rc::new(Script::default());
        let watcher = Watcher::new(
            config.sources.remove(0),
            config.queues,
            Clock::simulated(1e9),
            Rc::default(),
            |_, context| Box::new(Scripted(script.clone(), context)),
        );
        test(watcher, script).await;
    });
}

fn backlogs(watcher: &Watcher) -> Vec<Option<u64>> {
    watcher.report().queues.iter().map(|queue| queue.backlog).collect()
}

#[test]
fn nothing_is_read_until_asked_and_then_at_nine_tenths_of_the_interval() {
    with_source(async |watcher, script| {
        sleep(seconds(3600)).await;
        assert_eq!((script.refreshes.get(), watcher.report().up), (0, false));
        for (pause, refreshes) in [(0, 1), (26, 1), (1, 2), (3600, 3)] {
            sleep(seconds(pause)).await;
            watcher.refresh().await;
            assert_eq!(script.refreshes.get(), refreshes);
        }
    });
}

#[test]
fn overlapping_scrapes_share_one_refresh() {
    with_source(async |watcher, script| {
        script.reply_time.set(seconds(1));
        join_all((0..20).map(|_| watcher.refresh())).await;
        assert_eq!(backlogs(&watcher), [Some(1); 3]);
        assert_eq!(watcher.report().usage.requests["read"], 3);
    });
}

#[test]
fn counts_show_as_they_come_and_the_refresh_outlives_its_scraper() {
    with_source(async |watcher, script| {
        script.reply_time.set(seconds(4));
        timeout(seconds(5), watcher.refresh()).await.unwrap_err();
        assert_eq!((backlogs(&watcher), watcher.report().up), (vec![Some(1)], true));
        sleep(seconds(8)).await;
        assert_eq!(backlogs(&watcher), [Some(1); 3]);
    });
}

#[test]
fn slow_details_hold_back_no_counts() {
    with_source(async |watcher, script| {
        script.detail_seconds.set(100);
        for refresh in 1..=3 {
            timeout(seconds(30), watcher.refresh()).await.unwrap_err();
            assert_eq!(backlogs(&watcher), [Some(refresh); 3]);
        }
    });
}

#[test]
fn scrapes_during_a_long_sweep_read_the_details_once_an_interval() {
    with_source(async |watcher, script| {
        // The sweep takes 29.7 s, and details are due again after 27 s.
        script.reply_time.set(Duration::from_millis(9900));
        for _ in 0..290 {
            timeout(Duration::from_millis(100), watcher.refresh()).await.unwrap_err();
        }
        assert_eq!((script.refreshes.get(), script.detail_turns.get()), (1, 1));
    });
}

#[test]
fn a_hung_source_fails_after_one_timeout_and_recovers() {
    with_source(async |watcher, script| {
        watcher.refresh().await;
        sleep(seconds(30)).await;
        script.reply_time.set(seconds(3600));
        let start = Instant::now();
        watcher.refresh().await;
        assert_eq!(start.elapsed().as_secs(), 10);
        let report = watcher.report();
        assert_eq!((report.up, report.error.unwrap().kind), (false, ErrorKind::Timeout));
        assert_eq!(backlogs(&watcher), [None; 3]);

        script.reply_time.set(seconds(0));
        sleep(seconds(30)).await;
        watcher.refresh().await;
        assert_eq!(backlogs(&watcher), [Some(3); 3]);
    });
}

#[test]
fn a_panic_fails_one_refresh_only() {
    with_source(async |watcher, script| {
        script.panics.set(true);
        watcher.refresh().await;
        assert_eq!(watcher.report().error.unwrap().kind, ErrorKind::Internal);
        script.panics.set(false);
        sleep(seconds(30)).await;
        watcher.refresh().await;
        assert!(watcher.report().up);
    });
}
