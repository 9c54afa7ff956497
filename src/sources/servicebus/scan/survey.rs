//! Age percentiles and retries: all of a small backlog, and a few probes of a large one.

use std::collections::BTreeMap;

use super::{Browse, Message, Scan, flow};
use crate::model::{Percentiles, SourceError, Tally};
use crate::sources::servicebus::clock::seconds;

const SMALL: u64 = 100;
/// With the 40 probes that may go to finding the end, a large backlog costs at most 100 messages.
const HEAD_SAMPLE: u64 = 20;
const PROBES: i64 = 12;
const PROBE_SIZE: u64 = 3;
const FINAL_PROBE_SIZE: u64 = 2;
const HIGHEST_ATTEMPT: u64 = 10;

#[derive(Debug)]
pub struct Survey {
    pub percentiles: Percentiles,
    pub percentiles_exact: bool,
    pub retries: Tally,
    pub retries_exact: bool,
}

/// Nothing below `floor` is waiting.
pub async fn survey(
    browser: &impl Browse,
    floor: i64,
    active: u64,
    scheduled: u64,
) -> Result<Survey, SourceError> {
    // Scheduled retries can lie below the floor.
    let held = active.saturating_add(scheduled);
    let from = if held <= SMALL || active == 0 { 0 } else { floor };
    let allowance = if active <= SMALL { SMALL + 1 } else { HEAD_SAMPLE };
    let mut scan = Scan::new(from, held.saturating_add(1), allowance);
    let mut seen = scan.collect(browser).await?;

    let counted = seen.iter().filter(|message| !message.awaits_activation).count() as u64;
    let percentiles_exact = scan.ended || (active <= SMALL && counted == active);
    let now = browser.now();
    let [p50, p95] = if percentiles_exact {
        let mut due: Vec<_> = seen
            .iter()
            .filter(|message| message.is_waiting(now))
            .map(|message| message.due)
            .collect();
        due.sort_unstable();
        [50, 95].map(|percent| due.get(older_than(percent, due.len() as u64) as usize).copied())
    } else {
        estimate(browser, &mut seen, floor, active).await?
    };
    let age = |due: Option<i64>| due.map_or(0.0, |due| seconds((now - due).max(0)));
    Ok(Survey {
        percentiles: Percentiles { p50: age(p50), p95: age(p95).max(age(p50)) },
        percentiles_exact,
        retries: retries(seen, now),
        retries_exact: scan.ended && (from == 0 || scheduled == 0),
    })
}

/// How many of `count` messages are older than the one at a percentile, by nearest rank.
fn older_than(percent: u64, count: u64) -> u64 {
    count - count.saturating_mul(percent).div_ceil(100)
}

/// A stretch of sequence numbers that is taken to be as full as its first few.
struct Stretch {
    start: i64,
    /// Waiting messages to a number.
    density: f64,
    messages: f64,
    /// The next probe fell into a hole, which may have begun anywhere in this stretch.
    doubtful: bool,
}

/// When the messages at p50 and p95 fell due. Arrival order is age order, so it is enough to find
/// where those ranks lie; how arrivals were spread over time does not matter.
async fn estimate(
    browser: &impl Browse,
    seen: &mut Vec<Message>,
    floor: i64,
    active: u64,
) -> Result<[Option<i64>; 2], SourceError> {
    let head = seen.first().map_or(floor, |first| first.sequence).max(floor);
    let known = seen.last().map_or(head, |last| last.sequence);
    let unbroken_end = head.saturating_add_unsigned(active) - 1;
    let tail = flow::highest(browser, known, unbroken_end, i64::MAX).await?;
    let stretches = if tail.abs_diff(unbroken_end) <= active / 100 {
        vec![Stretch {
            start: head,
            density: 1.0,
            messages: (tail - head + 1) as f64,
            doubtful: false,
        }]
    } else {
        probe_stretches(browser, seen, head, tail, active).await?
    };
    let total: f64 = stretches.iter().map(|stretch| stretch.messages).sum();
    let mut due = [None; 2];
    for (percent, due) in [50, 95].into_iter().zip(&mut due) {
        let place =
            locate(&stretches, older_than(percent, total as u64) as f64).unwrap_or(head).min(tail);
        seen.extend(
            Scan::new(place, FINAL_PROBE_SIZE, FINAL_PROBE_SIZE)
                .batch(browser)
                .await?
                .into_iter()
                .flatten(),
        );
        let waiting = seen.iter().filter(|message| message.is_waiting(browser.now()));
        let nearest = waiting
            .min_by_key(|message| (message.sequence < place, message.sequence.abs_diff(place)));
        *due = nearest.map(|message| message.due);
    }
    Ok(due)
}

async fn probe_stretches(
    browser: &impl Browse,
    seen: &mut Vec<Message>,
    head: i64,
    tail: i64,
    active: u64,
) -> Result<Vec<Stretch>, SourceError> {
    let mut stretches = Vec::new();
    let mut sample = seen.clone();
    for left in (0..=PROBES).rev() {
        let (Some(first), Some(last)) = (sample.first(), sample.last()) else { break };
        let (start, end) = (first.sequence.max(head), last.sequence + 1);
        let waiting =
            sample.iter().filter(|message| message.is_waiting(browser.now())).count() as f64;
        // A sample starts and ends on a message, so it spans one gap fewer than it has messages.
        let gap = ((end - 1 - start) as f64 / (sample.len() as f64 - 1.0)).max(1.0);
        let density = waiting / sample.len() as f64 / gap;
        let from = end.max(start + (tail + 1 - start) / (left + 1));
        sample = Vec::new();
        if from <= tail {
            sample = Scan::new(from, PROBE_SIZE, PROBE_SIZE).collect(browser).await?;
        }
        let doubtful = sample.first().is_some_and(|next| (next.sequence - from) as f64 > 8.0 * gap);
        stretches.push(Stretch {
            start,
            density,
            messages: density * (from - start) as f64,
            doubtful,
        });
        seen.extend(sample.iter().cloned());
    }
    let sum = |doubtful| {
        stretches.iter().filter(|s| s.doubtful == doubtful).map(|s| s.messages).sum::<f64>()
    };
    let scale = ((active as f64 - sum(false)) / sum(true)).clamp(0.0, 1.0);
    stretches
        .iter_mut()
        .filter(|stretch| stretch.doubtful)
        .for_each(|stretch| stretch.messages *= scale);
    Ok(stretches)
}

/// The sequence number that has `older` waiting messages before it.
fn locate(stretches: &[Stretch], mut older: f64) -> Option<i64> {
    for stretch in stretches {
        if older < stretch.messages {
            return Some(stretch.start.saturating_add((older / stretch.density) as i64));
        }
        older -= stretch.messages;
    }
    None
}

fn retries(mut seen: Vec<Message>, now: i64) -> Tally {
    seen.sort_by_key(|message| message.sequence);
    seen.dedup_by_key(|message| message.sequence);
    let mut tally = BTreeMap::<u64, u64>::new();
    for message in seen.iter().filter(|message| !message.deferred && !message.is_expired(now)) {
        let attempt = message.attempt.unwrap_or(0).saturating_add(message.delivery_count);
        if attempt > 0 {
            *tally.entry(attempt.min(HIGHEST_ATTEMPT)).or_default() += 1;
        }
    }
    let label = |attempt| format!("{attempt}{}", if attempt == HIGHEST_ATTEMPT { "+" } else { "" });
    tally.into_iter().map(|(attempt, count)| (label(attempt).into(), count)).collect()
}
