//! When a dear reading is due. Such readings share 1% of the database's time.

use std::time::Duration;

use crate::sources::budget::Allowance;

pub const BUSY_SHARE: f64 = 0.01;
/// Seconds that may be spent at once, so that small tables are never kept waiting.
const BURST: f64 = 0.25;
/// Seconds below which a reading through an index is not paced at all.
const CHEAP: f64 = 0.025;
/// Backlog and age are read this often whatever they cost.
pub const LONGEST_BACKLOG_GAP: Duration = Duration::from_secs(120);

/// The history of one recurring reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    last: Option<Duration>,
    latest_cost: Option<f64>,
    /// The lesser of the last two costs, so that one hiccup does not slow the schedule.
    cost: f64,
    is_paced: bool,
}

impl Job {
    pub fn last(&self) -> Option<Duration> {
        self.last
    }

    /// Makes it due at once.
    pub fn hurry(&mut self) {
        self.last = None;
    }
}

pub struct Pacer {
    allowance: Allowance,
    min_interval: Duration,
    /// Database seconds per second for each reading that wants more than it can have.
    share: f64,
    refreshed: Duration,
    /// The time between the last two refreshes.
    gap: Duration,
}

impl Pacer {
    pub fn new(min_interval: Duration) -> Self {
        Self {
            allowance: Allowance::new(BUSY_SHARE, BURST),
            min_interval,
            share: BUSY_SHARE,
            refreshed: Duration::ZERO,
            gap: min_interval,
        }
    }

    /// Divides the budget: light readings get all they ask for, and the others equal shares of the rest.
    pub fn begin_refresh(&mut self, jobs: impl Iterator<Item = Job>, now: Duration) {
        self.gap =
            now.saturating_sub(std::mem::replace(&mut self.refreshed, now)).max(self.min_interval);
        let mut demands: Vec<_> =
            jobs.filter(|job| job.is_paced).map(|job| job.cost / self.gap.as_secs_f64()).collect();
        demands.sort_by(f64::total_cmp);
        let mut left = BUSY_SHARE;
        for (served, demand) in demands.iter().enumerate() {
            self.share = left / (demands.len() - served) as f64;
            left -= demand.min(self.share);
        }
    }

    /// The time that the budget puts between two of these readings.
    pub fn interval(&self, job: &Job) -> Duration {
        if job.is_paced { Duration::from_secs_f64(job.cost / self.share) } else { Duration::ZERO }
    }

    /// For a reading that is wanted on every `nth` refresh.
    pub fn is_due(&self, job: &Job, nth: u32, now: Duration) -> bool {
        let Some(elapsed) = job.last.map(|last| now.saturating_sub(last)) else { return true };
        let is_wanted = nth == 1 || elapsed + self.min_interval / 2 >= self.min_interval * nth;
        is_wanted && (elapsed >= self.interval(job) || self.allowance.available(now) >= job.cost)
    }

    /// Whether waiting for the next refresh would leave the backlog unread for too long.
    pub fn is_overdue(&self, job: &Job, now: Duration) -> bool {
        job.last.is_some_and(|last| now.saturating_sub(last) + self.gap > LONGEST_BACKLOG_GAP)
    }

    pub fn record(&mut self, job: &mut Job, cost: f64, is_indexed: bool, started: Duration) {
        job.cost = job.latest_cost.replace(cost).map_or(cost, |latest| cost.min(latest));
        job.last = Some(started);
        job.is_paced = !is_indexed || job.cost > CHEAP;
        if job.is_paced {
            self.allowance.spend(cost, started);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start of each reading in a day of refreshes. The first job is a backlog.
    fn day(costs: &[f64], scrape_seconds: u64) -> Vec<Vec<u64>> {
        let mut pacer = Pacer::new(Duration::from_secs(10));
        let mut jobs = vec![Job::default(); costs.len()];
        let mut starts = vec![Vec::new(); costs.len()];
        for second in (0..86_400).step_by(scrape_seconds as usize) {
            let now = Duration::from_secs(second);
            pacer.begin_refresh(jobs.iter().copied(), now);
            for (at, job) in jobs.iter_mut().enumerate() {
                if pacer.is_due(job, 1, now) || (at == 0 && pacer.is_overdue(job, now)) {
                    pacer.record(job, costs[at], false, now);
                    starts[at].push(second);
                }
            }
        }
        starts
    }

    #[test]
    fn scans_together_use_most_of_one_percent_and_no_more() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20 {
            let mut costs = vec![0.001];
            costs.extend((0..random.usize(1..8)).map(|_| 0.2 + random.f64().powi(3) * 5.0));
            let starts = day(&costs, 10);
            let busy = costs
                .iter()
                .zip(&starts)
                .map(|(cost, starts)| cost * starts.len() as f64)
                .sum::<f64>()
                / 86_400.0;
            assert!((0.006..0.0103).contains(&busy), "{costs:?} keep the database {busy} busy");
            assert!(starts[0].len() > 8_600, "the light reading is held up by {costs:?}");
        }
    }

    #[test]
    fn one_hiccup_after_a_free_reading_does_not_slow_the_schedule() {
        let (mut pacer, mut job) = (Pacer::new(Duration::from_secs(10)), Job::default());
        pacer.record(&mut job, 0.0, true, Duration::ZERO);
        pacer.record(&mut job, 2.0, true, Duration::from_secs(10));
        assert!(pacer.is_due(&job, 1, Duration::from_secs(20)));
    }

    #[test]
    fn a_backlog_is_read_every_two_minutes_whatever_it_costs() {
        for scrape_seconds in [10, 15, 45, 60] {
            let starts = &day(&[8.0, 8.0], scrape_seconds)[0];
            assert!(starts.windows(2).all(|pair| (61..=120).contains(&(pair[1] - pair[0]))));
        }
    }
}
