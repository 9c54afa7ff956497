//! A few minutes of one queue's past, which tell whether it is getting better. The windows and
//! margins are those of the alert rules, so that a page and the status page agree.

use std::time::Duration;

use crate::model::{Age, Progress, Trend};

const MINUTE: u32 = 60;
const HOUR: u32 = 60 * MINUTE;
/// One sample a minute is kept for this long.
const KEPT: u32 = 21 * MINUTE;
const WINDOW: u32 = 4 * MINUTE;
const LONG_WINDOW: u32 = 10 * MINUTE;
/// Readings closer than this show noise, and no trend.
const LEAST_SPAN: u32 = 45;
/// A message with less life left than this, in seconds, is as good as lost.
const EXPIRING: f64 = 180.0;

/// Times are whole seconds of uptime, to keep 10,000 busy queues small.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    at: u32,
    backlog: u32,
    retrying: u32,
    head: Option<Head>,
}

/// The oldest message, as last read.
#[derive(Clone, Copy, Debug)]
struct Head {
    age: u32,
    /// Unix seconds.
    due: u32,
}

#[derive(Debug, Default)]
pub struct History {
    /// Oldest first. An idle queue has only its last one.
    samples: Vec<Sample>,
    waiting_since: Option<u32>,
    seen_empty: bool,
    /// From when the loss of its messages counts as the queue's habit.
    habit_from: Option<u32>,
    /// The most new dead letters in 10 minutes, in this hour and the two before.
    dead_letter_peaks: [u32; 3],
    hour: u32,
    /// Since when there have been new dead letters in every 10 minutes.
    failing_since: Option<u32>,
}

fn small(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl History {
    pub fn record_backlog(&mut self, backlog: u64, at: Duration) {
        let (backlog, at) = (small(backlog), small(at.as_secs()));
        let last = self.samples.last().copied().unwrap_or_default();
        let sample = Sample { at, backlog, head: last.head.filter(|_| backlog > 0), ..last };
        if backlog == 0 {
            (self.waiting_since, self.seen_empty, self.habit_from) = (None, true, None);
        } else {
            self.waiting_since.get_or_insert(at);
        }
        self.samples.retain(|old| old.at + KEPT >= at && (backlog > 0 || sample.retrying > 0));
        if matches!(self.samples[..], [.., kept, last] if last.at - kept.at < MINUTE) {
            self.samples.pop();
        }
        self.samples.reserve_exact(1);
        self.samples.push(sample);
    }

    pub fn record_age(&mut self, age: &Age) {
        let Some(last) = self.samples.last_mut().filter(|last| last.backlog > 0) else { return };
        last.head = age.since.map(|due| Head { age: age.seconds as u32, due: due as u32 });
        let life_left = age.expires.zip(age.since).map(|(end, due)| end - due - age.seconds);
        if life_left.is_some_and(|left| left < EXPIRING) {
            let from_the_start = !self.seen_empty
                && self.waiting_since.is_some_and(|since| last.at < since + WINDOW);
            self.habit_from.get_or_insert(if from_the_start { last.at } else { last.at + HOUR });
        } else {
            self.habit_from = None;
        }
    }

    pub fn record_retrying(&mut self, retrying: u64) {
        if let Some(last) = self.samples.last_mut() {
            last.retrying = small(retrying);
        }
    }

    pub fn record_recent_dead_letters(&mut self, recent: u64, at: Duration) {
        let at = small(at.as_secs());
        self.failing_since = (recent > 0).then(|| self.failing_since.unwrap_or(at));
        let hour = at / HOUR;
        for _ in (self.hour..hour).take(self.dead_letter_peaks.len()) {
            self.dead_letter_peaks.rotate_right(1);
            self.dead_letter_peaks[0] = 0;
        }
        self.hour = hour;
        self.dead_letter_peaks[0] = self.dead_letter_peaks[0].max(small(recent));
    }

    /// `jitters` says that the source's ages are off by up to a minute, as those of SQS are.
    pub fn trend(&self, jitters: bool, now: Duration) -> Trend {
        let now = small(now.as_secs());
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        let change = self.samples.last().zip(self.within(WINDOW + MINUTE).next());
        Trend {
            waiting_for: seconds(self.waiting_since.map_or(0, |since| now.saturating_sub(since))),
            seen_empty: self.seen_empty,
            backlog_change: change.filter(|(last, first)| last.at - first.at >= LEAST_SPAN).map(
                |(last, first)| {
                    (
                        i64::from(last.backlog) - i64::from(first.backlog),
                        seconds(last.at - first.at),
                    )
                },
            ),
            progress: self.progress(jitters),
            backlog_growing: self.growing(|sample| sample.backlog),
            retries_growing: self.growing(|sample| sample.retrying),
            expires_habitually: self.habit_from.is_some_and(|from| from <= now),
            failing_for: self.failing_since.map(|since| seconds(now.saturating_sub(since))),
            usual_dead_letters: self.dead_letter_peaks[1].min(self.dead_letter_peaks[2]).into(),
        }
    }

    /// The samples that are less than `window` older than the last.
    fn within(&self, window: u32) -> impl Iterator<Item = &Sample> + Clone {
        let end = self.samples.last().map_or(0, |last| last.at);
        self.samples.iter().filter(move |sample| end - sample.at < window)
    }

    fn progress(&self, jitters: bool) -> Option<Progress> {
        let last = self.samples.last()?;
        let head = last.head?;
        let heads = |window| self.within(window).filter_map(|sample| sample.head);
        let read_at = |head: Head| head.due.saturating_add(head.age);
        if read_at(head).saturating_sub(read_at(heads(LONG_WINDOW).next()?)) < LEAST_SPAN {
            return None;
        }
        let younger = heads(LONG_WINDOW).any(|old| old.age.saturating_sub(head.age) > MINUTE)
            && heads(WINDOW).any(|old| old.age > head.age);
        let moved = |window, by| heads(window).any(|old| head.due.saturating_sub(old.due) > by);
        Some(if younger || self.draining(last.backlog) {
            Progress::CatchingUp
        } else if moved(WINDOW, 5) && (!jitters || moved(LONG_WINDOW, 90)) {
            Progress::FallingBehind
        } else {
            Progress::Stalled
        })
    }

    /// Down by more than a wobble, fast enough to empty within 6 hours, and at about its lowest.
    fn draining(&self, backlog: u32) -> bool {
        let backlogs = |window| self.within(window).map(|sample| f64::from(sample.backlog));
        let backlog = f64::from(backlog);
        let (low, high) =
            (backlogs(WINDOW).fold(backlog, f64::min), backlogs(WINDOW).fold(0.0, f64::max));
        backlogs(LONG_WINDOW).any(|old| old - backlog >= 3.0)
            && backlog * (1.0 + f64::from(WINDOW) / f64::from(6 * HOUR)) < high
            && backlog <= low + (high - low) / 5.0
    }

    /// Its floor rose in each of four windows, by more than it varies; or it is slow, and never fell.
    fn growing(&self, pile: impl Fn(&Sample) -> u32) -> bool {
        let Some(last) = self.samples.last() else { return false };
        let range = |width: u32, back: u32| {
            let window = self.samples.iter().filter(|sample| (last.at - sample.at) / width == back);
            let piles = window.map(|sample| u64::from(pile(sample)));
            piles.clone().min().zip(piles.max()).filter(|(low, _)| *low > 0)
        };
        let quickly = || {
            let [new, second, third, old] = [0, 1, 2, 3].map(|back| range(WINDOW, back));
            let (new, second, third, old) = (new?, second?, third?, old?);
            let rose =
                old.0 < third.0 && third.0 < second.0 && second.0 < new.0 && old.1 < second.0;
            Some(rose && new.0 > old.1 + (new.1 - new.0) + 2)
        };
        let slowly = || {
            let (new, old) = (range(LONG_WINDOW, 0)?, range(LONG_WINDOW, 1)?);
            Some(old.0 < old.1 && old.1 < new.1 && self.samples.is_sorted_by_key(&pile))
        };
        quickly() == Some(true) || slowly() == Some(true)
    }
}
