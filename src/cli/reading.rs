//! Reading the sources once, for the commands that do not serve.

use std::rc::Rc;
use std::time::Duration;

use clap::Args;
use futures_util::future::join_all;
use indicatif::ProgressBar;
use tokio::time::{Instant, sleep, timeout};

use crate::analysis::verdict::words;
use crate::config::{Config, FromText};
use crate::model::{DetailKind, ErrorKind, QueueReport, Shard, SourceReport};
use crate::refresh::{Fleet, Watcher};
use crate::sources::Clock;

/// A quicker read shows no progress at all.
const PROGRESS_EVERY: Duration = Duration::from_millis(500);
const DETAIL_TIME: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(id = "reading")]
pub struct Options {
    /// Stop reading after this long, and show the rest as unknown
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = Duration::from_text)]
    timeout: Duration,
}

/// Reads every count and every age, within the same budgets as the server.
pub async fn read_once(config: Config, shard: Shard, options: &Options) -> Fleet {
    let fleet = Fleet::new(config, shard, Clock::system());
    let watchers = fleet.watchers();
    let reading = timeout(options.timeout, join_all(watchers.iter().map(read_source)));
    with_progress(reading, || progress(&fleet)).await.ok();
    fleet
}

/// One turn of details ends with its interval, which can leave some unread. Ages get more turns
/// while those help. Dead letters can take far longer, so they get them only for a while.
async fn read_source(watcher: &Rc<Watcher>) {
    let start = Instant::now();
    watcher.refresh().await;
    let (mut waited, mut asked) = (usize::MAX, 0);
    loop {
        let SourceReport { queues, usage, .. } = watcher.report();
        let waiting = queues.iter().filter(|queue| awaits_age(queue)).count();
        let requests = usage.requests.values().sum();
        let cut_short = usage.spending.values().any(|spending| spending.exhausted);
        let for_ages = (1..waited).contains(&waiting);
        let for_the_rest = cut_short && requests > asked && start.elapsed() < DETAIL_TIME;
        if !for_ages && !for_the_rest {
            return;
        }
        (waited, asked) = (waiting, requests);
        watcher.refresh_details().await;
    }
}

fn awaits_age(queue: &QueueReport) -> bool {
    queue.failure(DetailKind::Age).is_some_and(|error| error.kind == ErrorKind::Limit)
}

fn progress(fleet: &Fleet) -> String {
    let snapshot = fleet.snapshot();
    let queues = || snapshot.sources.iter().flat_map(|source| &source.queues);
    let done = queues().filter(|queue| queue.up && !awaits_age(queue)).count();
    let requests = snapshot.sources.iter().flat_map(|source| source.usage.requests.values()).sum();
    format!(
        "Read {} of {} found, in {}",
        words::count(done as u64),
        words::plural(queues().count() as u64, "queue"),
        words::plural(requests, "request")
    )
}

/// Shows a spinner while slow work runs.
pub async fn with_progress<T>(work: impl Future<Output = T>, message: impl Fn() -> String) -> T {
    show_while(work, ProgressBar::new_spinner(), |spinner| spinner.set_message(message())).await
}

/// Draws on standard error, and only if that is a terminal.
pub async fn show_while<T>(
    work: impl Future<Output = T>,
    bar: ProgressBar,
    update: impl Fn(&ProgressBar),
) -> T {
    let draw = async {
        while !bar.is_hidden() {
            sleep(PROGRESS_EVERY).await;
            update(&bar);
            bar.tick();
        }
        std::future::pending().await
    };
    let result = tokio::select! {
        result = work => result,
        never = draw => never,
    };
    bar.finish_and_clear();
    result
}

/// Keeps one source, so that the others cost nothing.
pub fn keep_source(config: &mut Config, name: &str) -> Result<(), String> {
    let names: Vec<_> = config.sources.iter().map(|source| &*source.common.name).collect();
    if !names.contains(&name) {
        let known = words::list(&names, 20).unwrap_or_default();
        return Err(format!("no source is named `{name}`; there is {known}"));
    }
    config.sources.retain(|source| *source.common.name == *name);
    Ok(())
}
