//! The bill, and how soon a stall is seen for it.

use std::rc::Rc;
use std::time::Duration;

use lab::sqs::{Aws, Queue};
use queuewatch::model::{SourceReport, Unit};
use queuewatch::refresh::Watcher;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::minutes;
use crate::paused::watch;

fn cloudwatch(lag: i64) -> Aws {
    // Each lag starts at another second of the minute.
    let aws = Aws::starting_at(1_800_000_017 + lag);
    aws.faults(|faults| (faults.cloudwatch_lag, faults.cloudwatch_jitter) = (lag, 60));
    aws
}

fn age(report: &SourceReport, queue: &Queue) -> Option<f64> {
    let found = report.queues.iter().find(|report| *report.name == *queue.name());
    Some(found?.age?.seconds)
}

/// A message that nobody takes, and the minutes in which each watcher first saw it past `max_age`.
struct Stall {
    queue: Queue,
    max_age: f64,
    seen_by_us: Option<u64>,
    seen_by_polling: Option<u64>,
}

impl Stall {
    fn begin(queue: &Queue, max_age: u64) -> Self {
        Self {
            queue: queue.send(1),
            max_age: max_age as f64,
            seen_by_us: None,
            seen_by_polling: None,
        }
    }

    fn look(&mut self, aws: &Aws, watcher: &Rc<Watcher>, minute: u64) {
        let now = aws.now();
        let polled = self.queue.datapoints("ApproximateAgeOfOldestMessage", now - 600, now + 60);
        if polled.first().is_some_and(|(_, age)| *age > self.max_age) {
            self.seen_by_polling.get_or_insert(minute);
        }
        if self.seen_by_us.is_none() && age(&watcher.report(), &self.queue) > Some(self.max_age) {
            self.seen_by_us = Some(minute);
        }
    }

    fn end(self) {
        assert!(self.seen_by_polling.is_some());
        assert_eq!(
            self.seen_by_us,
            self.seen_by_polling,
            "{} at {}",
            self.queue.name(),
            self.max_age
        );
        self.queue.consume(u64::MAX);
    }
}

/// The busy queues' ages read zero, which is the dearest way to be healthy: it takes a look at
/// their flow to tell them from queues that hold a poison message.
#[tokio::test(start_paused = true)]
async fn a_day_of_a_thousand_queues_costs_under_30_dollars_a_month_and_no_stall_is_seen_later() {
    LocalSet::new().run_until(day()).await;
}

async fn day() {
    let aws = cloudwatch(120);
    let queues = aws.create_many("q", 1000);
    let busy: Vec<_> = queues[..100].iter().map(|queue| queue.phantom_in_flight(2)).collect();
    sleep(minutes(10)).await;
    let (watcher, bill) = watch(&aws, &queues, "");
    let mut random = fastrand::Rng::with_seed(5);
    let (mut stall, mut stalls) = (None::<Stall>, 0);
    let start = Instant::now();

    for minute in 0..24 * 60 {
        sleep_until(start + minutes(minute)).await;
        watcher.refresh().await;
        stall.iter_mut().for_each(|stall| stall.look(&aws, &watcher, minute));
        sleep(Duration::from_secs(random.u64(..60))).await;
        match minute % 60 {
            // Half of the stalls hit a busy queue, and half an idle one.
            10 => stall = Some(Stall::begin(&queues[random.usize(..200)], 900)),
            40 => stalls += stall.take().map(Stall::end).iter().count(),
            _ => {}
        }
        let stalled = stall.as_ref().map(|stall| stall.queue.name());
        for queue in busy.iter().filter(|queue| Some(queue.name()) != stalled) {
            queue.send(20).consume(20);
        }
    }

    let (requests, metrics) = (bill.requests.get(), bill.metrics.get());
    let dollars = 30.0 * (requests as f64 * 0.40 / 1e6 + metrics as f64 * 0.01 / 1e3);
    println!(
        "{requests} requests and {metrics} metrics a day: ${dollars:.2} a month; {stalls} stalls"
    );
    assert!(dollars <= 30.0 && stalls == 24);
    let spending = watcher.report().usage.spending;
    assert_eq!(spending[&Unit::SqsRequests].spent, requests as f64);
    assert_eq!(spending[&Unit::CloudWatchMetrics].spent, metrics as f64);
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_seen_no_later_than_by_polling_at_any_objective_lag_or_phase() {
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..150 {
        let aws = cloudwatch(random.i64(60..300));
        let queue = aws.create("orders").phantom_in_flight(random.u64(..2));
        let max_age = random.u64(30..1800);
        let more = format!("queues:\n  - {{match: '*', max_age: {max_age}s}}");
        let stalls_at = random.u64(5..20);
        let run = async {
            let (watcher, _) = watch(&aws, std::slice::from_ref(&queue), &more);
            let mut stall = None::<Stall>;
            for minute in 0..60 {
                watcher.refresh().await;
                stall.iter_mut().for_each(|stall| stall.look(&aws, &watcher, minute));
                let phase = random.u64(..60);
                sleep(Duration::from_secs(phase)).await;
                if minute == stalls_at {
                    stall = Some(Stall::begin(&queue, max_age));
                }
                sleep(Duration::from_secs(60 - phase)).await;
            }
            stall.unwrap().end();
        };
        LocalSet::new().run_until(run).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_budget_slows_every_reading_stops_none_and_favours_trouble() {
    LocalSet::new().run_until(short_budget()).await;
}

async fn short_budget() {
    let aws = cloudwatch(120);
    let queues = aws.create_many("q", 100);
    queues.iter().for_each(|queue| drop(queue.send_aged(3, minutes(4))));
    let (stalled, healthy) = queues.split_last().unwrap();
    let (watcher, bill) = watch(&aws, &queues, "    cloudwatch_metrics_per_hour: 240");
    let mut readings = vec![std::collections::BTreeSet::new(); queues.len()];

    for minute in 0..180 {
        watcher.refresh().await;
        let report = watcher.report();
        assert!(bill.metrics.get() <= 240 + 4 * minute + 4);
        if minute > 30 {
            assert!(report.usage.spending[&Unit::CloudWatchMetrics].exhausted);
            for (readings, queue) in readings.iter_mut().zip(&report.queues) {
                readings.insert(queue.age.expect("no age lapses").since.unwrap() as i64);
            }
        }
        stalled.send(5);
        healthy.iter().for_each(|queue| drop((queue.send(1), queue.consume(1))));
        sleep(minutes(1)).await;
    }
    assert!(readings[..99].iter().all(|seen| (4..=8).contains(&seen.len())), "{readings:?}");
    let behind = 184.0 * 60.0 - age(&watcher.report(), stalled).unwrap();
    assert!(behind < 12.0 * 60.0, "the others wait 25 minutes, and it waited {behind} s");

    queues.iter().for_each(|queue| drop(queue.purge()));
    watcher.refresh().await;
    assert!(!watcher.report().usage.spending[&Unit::CloudWatchMetrics].exhausted);
}

#[tokio::test(start_paused = true)]
async fn tags_are_read_five_a_second_and_busy_queues_first() {
    let run = async {
        let aws = cloudwatch(0);
        let queues = aws.create_many("q", 120);
        queues[119].send(1);
        let (watcher, _) = watch(&aws, &queues, "    owner_tag: team");
        let owned = || watcher.report().queues.iter().filter(|queue| queue.owner.is_some()).count();

        let start = Instant::now();
        watcher.refresh().await;
        assert_eq!((owned(), start.elapsed().as_secs()), (50, 9));
        assert_eq!(watcher.report().queues[119].owner.as_deref(), Some("team-q-00119"));
        for _ in 0..30 {
            sleep(minutes(1)).await;
            watcher.refresh().await;
        }
        assert_eq!((owned(), watcher.report().usage.requests["ListQueueTags"]), (120, 120));
    };
    LocalSet::new().run_until(run).await;
}
