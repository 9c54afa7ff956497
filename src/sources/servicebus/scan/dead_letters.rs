//! One queue's dead letters: what is held, by reason, and which are new.
//!
//! A dead letter keeps its sequence number, so new ones appear in the middle. They are looked for
//! from the lowest number that was still live at the previous reading, and everything is read
//! again when the result does not add up to the broker's count.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::reasons::{Labels, tally};
use super::shelf::{Letter, Shelf};
use super::{Browse, Scan};
use crate::config::Setting;
use crate::model::{DeadLetters, Figure, Name, NewDeadLetters, SourceError};
use crate::sources::servicebus::amqp::Subqueue;
use crate::sources::servicebus::clock::{milliseconds, seconds};

pub const MAX_LETTERS: u64 = 1000;
/// One long-deferred message keeps the lowest live number down. While a count stands still, only
/// this many letters above it are read again.
const MAX_REREAD: usize = 100;
/// What arrived over a longer time than this is no longer news; depth has counted it.
const MAX_GAP_MS: i64 = 600_000;

/// What the counts and settings say, for one reading.
pub struct Situation<'a> {
    /// By subqueue. `Main` counts only for a queue that serves as a dead-letter queue.
    pub counts: [u64; 3],
    /// Whether the main queue holds messages, and they can be peeked.
    pub has_live: bool,
    pub partitioned: bool,
    /// Something drains it, so the letters that it holds are its newest.
    pub consumed: bool,
    /// Messages of the main queue are lost when they expire.
    pub loses_expired: bool,
    pub allowed: &'a [Setting<Name>],
    pub survey_interval: Duration,
    /// The broker's time at which to stop, and go on at the next reading.
    pub deadline: i64,
}

impl Situation<'_> {
    /// Whether there are too many to follow one by one. Partitions have no common order, so their
    /// letters can be followed only by reading them all each time.
    fn is_sampled(&self, counts: [u64; 3]) -> bool {
        total(counts) > if self.partitioned { MAX_REREAD as u64 } else { MAX_LETTERS }
    }
}

#[derive(Debug)]
pub struct Report {
    pub held: DeadLetters,
    /// In the order in which to record them.
    pub new: Vec<NewDeadLetters>,
    pub inexact: Vec<Figure>,
    /// The numbers that the new dead letters had in the main queue.
    pub sequences: Option<RangeInclusive<i64>>,
}

#[derive(Debug)]
pub enum Progress {
    Read(Report),
    NotDue,
    Interrupted,
}

#[derive(Default)]
pub struct Ledger {
    shelves: [Shelf; 3],
    labels: Labels,
    /// When every letter was last known, so that any other is new.
    complete_at: Option<i64>,
    /// When all were last read.
    surveyed_at: Option<i64>,
    counts: [u64; 3],
    lowest_live: i64,
    underway: Option<Reading>,
    /// Of a queue that serves as a dead-letter queue: the last arrival's number and time.
    last_arrival: Option<(i64, i64)>,
    /// Arrivals were drained before they could be seen.
    drained: bool,
}

/// A reading that can outlast one round.
struct Reading {
    counts: [u64; 3],
    whole: bool,
    /// Taken before the scans, for the next reading. `None` when nothing was live.
    lowest_live: Option<i64>,
    scans: [Option<Scan>; 3],
}

impl Ledger {
    /// The counts say that there is none, which takes no peek.
    pub fn confirm_empty(&mut self, now: i64) {
        self.shelves.iter_mut().for_each(Shelf::clear);
        (self.complete_at, self.surveyed_at, self.counts, self.underway) =
            (Some(now), None, [0; 3], None);
    }

    pub async fn read<B: Browse>(
        &mut self,
        situation: &Situation<'_>,
        open: impl Fn(Subqueue) -> B,
    ) -> Result<Progress, SourceError> {
        let main = open(Subqueue::Main);
        let mut reading = match self.underway.take() {
            Some(reading) => reading,
            None => {
                let Some(mut reading) = self.plan(situation, main.now()) else {
                    return Ok(Progress::NotDue);
                };
                if situation.has_live && !situation.partitioned {
                    // The main queue may refuse a peek, as a disabled one does, while its dead letters do not.
                    let live = main.first(self.lowest_live).await;
                    reading.lowest_live =
                        live.map_or(Some(self.lowest_live), |live| live.map(|live| live.sequence));
                }
                reading
            }
        };
        let outcome = self.scan(&mut reading, situation, &open).await;
        if !outcome.inspect_err(|_| self.surveyed_at = None)? {
            self.underway = Some(reading);
            return Ok(Progress::Interrupted);
        }
        Ok(Progress::Read(self.conclude(&reading, situation, main.now())))
    }

    fn plan(&self, situation: &Situation<'_>, now: i64) -> Option<Reading> {
        let counts = situation.counts;
        let survey_due =
            self.surveyed_at.is_none_or(|at| now - at >= milliseconds(situation.survey_interval));
        let sampled = situation.is_sampled(counts);
        // A sample is of the oldest letters, which change only when some are taken away.
        let sample_stands = total(counts) == total(self.counts)
            || total(counts) > total(self.counts) && total(self.counts) > MAX_LETTERS;
        if sampled && sample_stands && !survey_due {
            return None;
        }
        let whole = survey_due || sampled || situation.partitioned || self.complete_at.is_none();
        let scans = Subqueue::ALL.map(|subqueue| {
            let (shelf, count) = (&self.shelves[subqueue as usize], counts[subqueue as usize]);
            let from = match subqueue {
                _ if whole => 0,
                Subqueue::Main => shelf.end(),
                _ if counts == self.counts => self.lowest_live.max(shelf.start_of_last(MAX_REREAD)),
                _ => self.lowest_live,
            };
            scan_of(counts, count, from, shelf.letters.range(..from).count() as u64)
        });
        Some(Reading { counts, whole, lowest_live: None, scans })
    }

    /// Returns false if the deadline came first.
    async fn scan<B: Browse>(
        &mut self,
        reading: &mut Reading,
        situation: &Situation<'_>,
        open: impl Fn(Subqueue) -> B,
    ) -> Result<bool, SourceError> {
        loop {
            for (subqueue, scan) in Subqueue::ALL.into_iter().zip(&mut reading.scans) {
                let (shelf, browser) = (&mut self.shelves[subqueue as usize], open(subqueue));
                let Some(scan) = scan else {
                    shelf.clear();
                    continue;
                };
                let mut label = |message: &super::Message| {
                    self.labels.label(message.reason.as_deref(), situation.allowed)
                };
                while shelf.read(scan, &browser, &mut label).await? {
                    if browser.now() >= situation.deadline {
                        return Ok(false);
                    }
                }
            }
            // A count that is wrong for good is no reason to read everything on every refresh.
            let changed = reading.counts != self.counts
                || self.shelves.iter().any(|shelf| !shelf.fresh.is_empty());
            if reading.whole || !changed || self.held() == reading.counts {
                return Ok(true);
            }
            reading.whole = true;
            reading.scans = reading.counts.map(|count| scan_of(reading.counts, count, 0, 0));
        }
    }

    fn held(&self) -> [u64; 3] {
        self.shelves.each_ref().map(|shelf| shelf.letters.len() as u64)
    }

    fn conclude(&mut self, reading: &Reading, situation: &Situation<'_>, now: i64) -> Report {
        let all_ended = reading.scans.iter().flatten().all(|scan| scan.ended);
        let complete = self.held() == reading.counts
            || all_ended && !situation.partitioned && total(reading.counts) <= MAX_LETTERS;
        let comparable = complete && self.complete_at.is_some_and(|at| now - at <= MAX_GAP_MS);
        let mut fresh = self.shelves.each_mut().map(|shelf| std::mem::take(&mut shelf.fresh));
        if !comparable {
            fresh = Default::default();
            let last =
                self.shelves[0].letters.last_key_value().filter(|_| complete && situation.consumed);
            self.last_arrival = last.map(|(sequence, letter)| (*sequence, letter.enqueued));
        }
        self.counts = reading.counts;
        self.complete_at = complete.then_some(now);
        self.surveyed_at = if reading.whole { Some(now) } else { self.surveyed_at };
        self.lowest_live =
            reading.lowest_live.unwrap_or(self.lowest_live.max(self.shelves[1].end()));

        let mut new =
            Vec::from_iter(self.unseen_arrivals(&fresh[0], now).filter(|_| !situation.partitioned));
        let reasons = tally(fresh.iter().flat_map(BTreeMap::values).map(|letter| &letter.reason));
        new.extend(complete.then(|| NewDeadLetters {
            count: reasons.iter().map(|(_, count)| count).sum(),
            reasons,
            // Fewer than were counted: some have left unseen, and are not accounted for.
            held: Some(total(self.held())).filter(|held| *held >= total(reading.counts)),
            over: None,
        }));
        self.drained |= new.len() > 1;
        let marks = [
            (Figure::Reasons, !complete || situation.is_sampled(reading.counts)),
            (Figure::DeadLetterAge, !complete && situation.partitioned),
            (Figure::RecentReasons, !complete || self.drained || situation.consumed),
            (Figure::DeadLettered, !complete || self.drained || situation.consumed),
        ];
        let letters = || self.shelves.iter().flat_map(|shelf| shelf.letters.values());
        let expiries = self.shelves[0].letters.values().filter_map(|letter| letter.expires);
        Report {
            held: DeadLetters {
                reasons: tally(letters().map(|letter| &letter.reason)),
                oldest_age: letters()
                    .map(|letter| seconds((now - letter.enqueued).max(0)))
                    .reduce(f64::max),
                expires: expiries.min().filter(|_| situation.loses_expired).map(seconds),
            },
            new,
            inexact: marks
                .into_iter()
                .filter_map(|(figure, marked)| marked.then_some(figure))
                .collect(),
            sequences: fresh[1]
                .keys()
                .next()
                .zip(fresh[1].keys().last())
                .map(|(first, last)| *first..=*last),
        }
    }

    /// Numbers that were given out between the arrivals that were seen. The count starts from an
    /// arrival, as the last letter of a first reading may have had successors that were replayed.
    fn unseen_arrivals(
        &mut self,
        fresh: &BTreeMap<i64, Letter>,
        now: i64,
    ) -> Option<NewDeadLetters> {
        let ((first, earliest), (last, latest)) =
            fresh.first_key_value().zip(fresh.last_key_value())?;
        let (before, since) = self
            .last_arrival
            .replace((*last, latest.enqueued))
            .unwrap_or((first - 1, earliest.enqueued));
        let count =
            u64::try_from(last - before - fresh.len() as i64).ok().filter(|count| *count > 0)?;
        let over = u64::try_from(now - since).ok().map(Duration::from_millis);
        Some(NewDeadLetters { count, over, ..NewDeadLetters::default() })
    }
}

fn total(counts: [u64; 3]) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// A scan of a subqueue that holds `count` letters, `known` of them below `from`, within its part of the limit.
fn scan_of(counts: [u64; 3], count: u64, from: i64, known: u64) -> Option<Scan> {
    let part = (count as f64 * MAX_LETTERS as f64 / total(counts) as f64) as u64;
    (count > 0).then(|| {
        Scan::new(
            from,
            count.saturating_sub(known).saturating_add(1),
            part.saturating_sub(known).max(1),
        )
    })
}
