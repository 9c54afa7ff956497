//! A few minutes of one queue's past, which tell whether it is getting better. The windows and
//! margins are those of the alert rules, so that a page and the status page agree.

use std::ops::Range;
use std::time::Duration;

use crate::model::{Age, Flow, Progress, Slot, Trend};

const MINUTE: u32 = 60;
const HOUR: u32 = 60 * MINUTE;
/// One sample a minute is kept for this long.
const KEPT: u32 = 21 * MINUTE;
const WINDOW: u32 = 4 * MINUTE;
const LONG_WINDOW: u32 = 10 * MINUTE;
const QUARTER: u32 = 15 * MINUTE;
/// Readings closer than this show noise, and no trend.
const LEAST_SPAN: u32 = 45;
/// A message with less life left than this, in seconds, is as good as lost.
const EXPIRING: f64 = 180.0;
/// A habit of losing messages ends after this long without one past half its life.
const HABIT_LASTS: u32 = 3 * HOUR;

/// Times are whole seconds of uptime, to keep 10,000 busy queues small.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    at: u32,
    backlog: u32,
    retrying: u32,
    /// Totals, which may wrap.
    redelivered: u32,
    dequeued: u32,
    head: Option<Head>,
}

/// The oldest message, as last read.
#[derive(Clone, Copy, Debug)]
struct Head {
    age: u32,
    /// Unix seconds, which may wrap.
    due: u32,
}

impl Head {
    /// The seconds by which it fell due later than `old`.
    fn after(self, old: Self) -> i64 {
        self.due.wrapping_sub(old.due).cast_signed().into()
    }
}

/// A figure's highest value in this hour and in each of the two before.
#[derive(Debug, Default)]
struct Peaks {
    hour: u32,
    highest: [u32; 3],
}

impl Peaks {
    fn record(&mut self, value: u32, at: u32) {
        for _ in (self.hour..at / HOUR).take(self.highest.len()) {
            self.highest.rotate_right(1);
            self.highest[0] = 0;
        }
        self.hour = at / HOUR;
        self.highest[0] = self.highest[0].max(value);
    }

    /// What both whole hours reached, so that one past incident excuses nothing.
    fn usual(&self) -> u64 {
        self.highest[1].min(self.highest[2]).into()
    }
}

#[derive(Debug, Default)]
pub struct History {
    /// Oldest first. An idle queue has only its last one.
    samples: Vec<Sample>,
    first_read: Option<u32>,
    waiting_since: Option<u32>,
    slot_last_active: Option<u32>,
    seen_empty: bool,
    /// When the loss of its messages counts as the queue's habit.
    habit: Option<Range<u32>>,
    /// Of the new dead letters in 10 minutes.
    dead_letter_peaks: Peaks,
    retry_peaks: Peaks,
    /// Since when there have been new dead letters in every 10 minutes.
    failing_since: Option<u32>,
}

fn small(number: u64) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

impl History {
    /// `backlog` is `None` where messages wait for no consumer.
    pub fn record_counts(&mut self, backlog: Option<u64>, slot: Option<Slot>, at: Duration) {
        let at = small(at.as_secs());
        self.first_read.get_or_insert(at);
        if slot.is_some_and(|slot| slot.active) {
            self.slot_last_active = Some(at);
        }
        let Some(backlog) = backlog.map(small) else { return };
        let last = self.samples.last().copied().unwrap_or_default();
        let sample = Sample { at, backlog, head: last.head.filter(|_| backlog > 0), ..last };
        if backlog == 0 {
            (self.waiting_since, self.seen_empty) = (None, true);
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
        last.head = age.since.map(|due| Head { age: age.seconds as u32, due: due as i64 as u32 });
        let Some((end, due)) = age.expires.zip(age.since) else { return };
        let (life_left, at) = (end - due - age.seconds, last.at);
        self.habit.take_if(|habit| habit.end <= at);
        // A short life alone is no loss.
        if life_left > age.seconds {
            return;
        }
        if life_left < EXPIRING && self.habit.is_none() {
            let from_the_start = self.first_read.is_some_and(|first| at < first + 5 * MINUTE);
            self.habit = Some(if from_the_start { at..at } else { at + HOUR..at });
        }
        if let Some(habit) = &mut self.habit {
            habit.end = at + HABIT_LASTS;
        }
    }

    pub fn record_retrying(&mut self, retrying: u64) {
        if let Some(last) = self.samples.last_mut() {
            last.retrying = small(retrying);
            self.retry_peaks.record(last.retrying, last.at);
        }
    }

    pub fn record_flow(&mut self, flow: &Flow) {
        if let Some(last) = self.samples.last_mut() {
            last.redelivered = last.redelivered.wrapping_add(small(flow.redelivered.unwrap_or(0)));
            last.dequeued = last.dequeued.wrapping_add(small(flow.dequeued.unwrap_or(0)));
        }
    }

    pub fn record_recent_dead_letters(&mut self, recent: u64, at: Duration) {
        let at = small(at.as_secs());
        self.failing_since = (recent > 0).then(|| self.failing_since.unwrap_or(at));
        self.dead_letter_peaks.record(small(recent), at);
    }

    /// `jitters` says that the source's ages are off by up to a minute, as those of SQS are.
    pub fn trend(&self, jitters: bool, now: Duration) -> Trend {
        let now = small(now.as_secs());
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        let since = |time: Option<u32>| time.map(|time| seconds(now.saturating_sub(time)));
        let change = self.samples.last().zip(self.within(WINDOW + MINUTE).next());
        Trend {
            watched_for: since(self.first_read).unwrap_or_default(),
            waiting_for: since(self.waiting_since).unwrap_or_default(),
            slot_idle_for: since(self.slot_last_active),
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
            retries_standing: self.retries_standing(),
            expires_habitually: self.habit.as_ref().is_some_and(|habit| habit.contains(&now)),
            failing_for: since(self.failing_since),
            redelivered: self.redelivered(),
            usual_dead_letters: self.dead_letter_peaks.usual(),
            usual_retries: self.retry_peaks.usual(),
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
        let first = heads(LONG_WINDOW).next()?;
        let read_apart = head.after(first) + i64::from(head.age) - i64::from(first.age);
        if read_apart < LEAST_SPAN.into() {
            return None;
        }
        let younger = heads(LONG_WINDOW).any(|old| old.age.saturating_sub(head.age) > MINUTE)
            && heads(WINDOW).any(|old| old.age > head.age);
        let moved = |window, by| heads(window).any(|old| head.after(old) > by);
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

    fn retries_standing(&self) -> bool {
        let Some(last) = self.samples.last() else { return false };
        self.samples.iter().any(|old| last.at - old.at >= QUARTER && old.retrying >= 10)
            && self
                .within(QUARTER)
                .all(|old| f64::from(last.retrying) >= 0.95 * f64::from(old.retrying))
    }

    /// In the last 5 minutes, if they outnumber departures and the two spells before had some too.
    fn redelivered(&self) -> Option<u64> {
        let last = self.samples.last()?;
        let back = |time| self.samples.iter().rfind(|old| last.at - old.at >= time);
        let marks = [last, back(5 * MINUTE)?, back(10 * MINUTE)?, back(QUARTER)?];
        let spell = |n: usize| marks[n].redelivered.wrapping_sub(marks[n + 1].redelivered);
        let dominant = spell(0) > last.dequeued.wrapping_sub(marks[1].dequeued);
        (dominant && (0..3).all(|n| spell(n) >= 2)).then(|| spell(0).into())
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
            let rose = 85 * old.0 + 15 * new.0 < 100 * third.0
                && third.0 < second.0
                && second.0 < new.0
                && old.1 < second.0;
            Some(rose && new.0 > old.1 + (new.1 - new.0) + 2)
        };
        let slowly = || {
            let (new, old) = (range(LONG_WINDOW, 0)?, range(LONG_WINDOW, 1)?);
            let rises = self.samples.windows(2).filter(|two| pile(&two[0]) < pile(&two[1]));
            Some(
                rises.count() >= 4
                    && old.0 < old.1
                    && old.1 < new.1
                    && self.samples.is_sorted_by_key(&pile),
            )
        };
        quickly() == Some(true) || slowly() == Some(true)
    }
}
