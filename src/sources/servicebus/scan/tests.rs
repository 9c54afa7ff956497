//! The scans on backlogs too large for a simulated broker.

use std::cell::Cell;

use super::age::{Floor, Oldest};
use super::survey::survey;
use super::*;

/// Sequence numbers and enqueued times. Those up to `deferred_until` are deferred.
#[derive(Default)]
struct Backlog {
    messages: Vec<(i64, i64)>,
    deferred_until: i64,
    read: Cell<usize>,
}

impl Browse for Backlog {
    async fn peek(&self, from: i64, count: u32) -> Result<Vec<Message>, SourceError> {
        let start = self.messages.partition_point(|(sequence, _)| *sequence < from);
        let batch = self.messages[start..].iter().take(count.min(250) as usize);
        self.read.update(|read| read + batch.len());
        let message = |&(sequence, enqueued): &(i64, i64)| Message {
            sequence,
            enqueued,
            due: enqueued,
            deferred: sequence <= self.deferred_until,
            ..Message::default()
        };
        Ok(batch.map(message).collect())
    }

    fn now(&self) -> i64 {
        self.messages.last().map_or(0, |(_, enqueued)| enqueued + 1000)
    }
}

impl Backlog {
    /// Messages arrive in bursts, with lulls of up to ten minutes.
    fn bursty(seed: u64, sequences: impl Iterator<Item = i64>) -> Self {
        let (mut random, mut time) = (fastrand::Rng::with_seed(seed), 0);
        let arrive = |sequence| {
            time += if random.u32(..20_000) == 0 { random.i64(1..600_000) } else { 1 };
            (sequence, time)
        };
        Self { messages: sequences.map(arrive).collect(), ..Self::default() }
    }

    /// For p50 and p95, the percentile at which the estimate really lies.
    async fn true_ranks(&self) -> [f64; 2] {
        let count = self.messages.len();
        let survey = survey(self, 0, count as u64, 0).await.unwrap();
        assert!(!survey.percentiles_exact && self.read.get() <= 100, "{}", self.read.get());
        [survey.percentiles.p50, survey.percentiles.p95].map(|age| {
            let due = self.now() - (age * 1000.0).round() as i64;
            100.0 * (count - self.messages.partition_point(|(_, at)| *at < due)) as f64
                / count as f64
        })
    }
}

#[tokio::test]
async fn percentiles_of_a_million_without_gaps_fall_on_the_very_message() {
    for seed in 0..5 {
        let backlog = Backlog::bursty(seed, 7001..1_007_001);
        assert_eq!(backlog.true_ranks().await, [50.0, 95.0]);
        assert!(backlog.read.get() <= 30);
    }
}

#[tokio::test]
async fn percentiles_are_not_misled_by_a_few_stuck_messages_far_ahead() {
    for stuck in [1, 30, 200] {
        let [p50, p95] = Backlog::bursty(1, (1..=stuck).chain(900_000..950_000)).true_ranks().await;
        assert!((p50 - 50.0).abs() < 2.0 && (p95 - 95.0).abs() < 2.0, "{stuck}: {p50} {p95}");
    }
}

#[tokio::test]
async fn percentiles_stay_near_their_rank_when_messages_left_at_random() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [p50, p95] =
            Backlog::bursty(seed, (1..20_000).filter(|_| random.bool())).true_ranks().await;
        assert!((p50 - 50.0).abs() < 15.0 && (p95 - 95.0).abs() < 5.0, "seed {seed}: {p50} {p95}");
    }
}

#[tokio::test]
async fn a_long_deferred_run_gives_a_bound_at_once_and_is_read_once() {
    let backlog = Backlog { deferred_until: 10_000, ..Backlog::bursty(1, 1..=10_003) };
    let floor = Floor::default();
    assert_eq!(floor.find(&backlog, 1, 20).await, Ok(Oldest::Unknown));
    assert!(
        matches!(floor.look_ahead(&backlog).await, Ok(Oldest::AtLeast(m)) if m.sequence == 10_001)
    );
    assert!(backlog.read.get() < 60);

    while floor.find(&backlog, 60, 60).await == Ok(Oldest::Unknown) {}
    assert!(backlog.read.take() < 10_100);
    assert!(
        matches!(floor.find(&backlog, 1, 20).await, Ok(Oldest::Exactly(m)) if m.sequence == 10_001)
    );
    assert_eq!(backlog.read.get(), 1);
}

#[tokio::test]
async fn the_highest_number_is_found_from_any_guess() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let sequences: std::collections::BTreeSet<_> =
            (0..200).map(|_| random.i64(1..5_000_000)).collect();
        let backlog = Backlog::bursty(1, sequences.iter().copied());
        let (last, enqueued) = backlog.messages[random.usize(..sequences.len())];
        assert_eq!(flow::highest(&backlog, 0, random.i64(1..9_000_000), enqueued).await, Ok(last));
    }
}
