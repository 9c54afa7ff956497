//! The peeks of one entity in one round, turned into readings.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::ServiceBus;
use super::amqp::{Browser, Subqueue, Weight};
use super::clock::seconds;
use super::credits::Share;
use super::errors::forwarding;
use super::inventory::Known;
use super::management::Entity;
use super::scan::age::{self, Floor, Oldest};
use super::scan::dead_letters::{Ledger, Progress, Situation};
use super::scan::{flow, survey};
use crate::model::{
    Age, Detail, DetailKind, ErrorKind, Figure, Kind, Quality, Reading, SourceError,
};
use crate::sources::{Sink, Wanted};

/// A peek keeps an entity alive, so one that is meant to vanish is left alone. MassTransit gives
/// its lasting queues 427 days.
const TEMPORARY: Duration = Duration::from_secs(30 * 86_400);
/// Messages that the first look at a backlog may read, and each later turn in the same round.
const FIRST_LOOK: u64 = 21;
const DEEPER_LOOK: u64 = 60;

/// Why an entity's subqueue must not or cannot be peeked.
pub fn obstacle(entity: &Entity, subqueue: Subqueue) -> Option<SourceError> {
    if entity.deleted_when_idle.is_some_and(|idle| idle < TEMPORARY) {
        let message = "a peek would keep this temporary entity alive, as its AutoDeleteOnIdle is under 30 days";
        return Some(SourceError::new(ErrorKind::Unsupported, message));
    }
    (subqueue == Subqueue::Main && entity.settings.forwards).then(forwarding)
}

/// The dead letters in each subqueue.
pub fn dead_letter_counts(entity: &Entity, kind: Kind) -> [u64; 3] {
    let main = entity.active.filter(|_| kind == Kind::DeadLetterQueue);
    [main, entity.dead_letters, entity.transfer_dead_letters].map(Option::unwrap_or_default)
}

/// What an entity's jobs share from round to round.
#[derive(Default)]
pub struct Memory {
    weight: Weight,
    floor: Floor,
    flow: flow::Tracker,
    /// It has been seen empty, so whatever it holds arrived while it was watched.
    pub was_empty: Cell<bool>,
    age_turn: Cell<Option<Duration>>,
}

/// The last survey, and what the backlog was like then.
pub struct Surveyed {
    at: Duration,
    counts: [u64; 2],
    p95: f64,
}

pub struct Visit<'a> {
    bus: &'a ServiceBus,
    sink: &'a dyn Sink,
    wanted: &'a Wanted,
    known: Known,
    memory: &'a Memory,
    deadline: Duration,
    /// The first look, made by whichever job needs it first.
    looked: OnceCell<()>,
    oldest: RefCell<Result<Oldest, SourceError>>,
}

impl<'a> Visit<'a> {
    pub fn new(
        bus: &'a ServiceBus,
        sink: &'a dyn Sink,
        wanted: &'a Wanted,
        known: Known,
        memory: &'a Memory,
        deadline: Duration,
    ) -> Self {
        Self {
            bus,
            sink,
            wanted,
            known,
            memory,
            deadline,
            looked: OnceCell::new(),
            oldest: Ok(Oldest::Unknown).into(),
        }
    }

    /// Records what takes no peek, and says whether flow, the survey and dead letters take one.
    /// `None` when nothing does.
    pub fn prepare(
        &self,
        surveyed: &mut Option<Surveyed>,
        ledger: &mut Ledger,
    ) -> Option<[bool; 3]> {
        let entity = self.entity();
        let has_dead_letters = self.dead_letter_counts() != [0; 3];
        let in_order = self.wanted.kind.has_backlog() && self.bus.peeks_in_order(entity);
        if let Some(obstacle) = obstacle(entity, Subqueue::Main).filter(|_| self.has_backlog()) {
            self.record(Reading::DetailFailed(DetailKind::Age, obstacle));
        }
        // The letters of a missing partition would be forgotten, and be new when it returns.
        let dead_letter_obstacle = obstacle(entity, Subqueue::DeadLetter)
            .or_else(|| entity.is_partial().then(partition_missing));
        if let Some(obstacle) = dead_letter_obstacle.clone().filter(|_| has_dead_letters) {
            self.record(Reading::DetailFailed(DetailKind::DeadLetters, obstacle));
        }
        if !has_dead_letters && entity.dead_letters.is_some() && !entity.is_partial() {
            ledger.confirm_empty(self.known.seen_at);
        }
        if (self.held() == 0 || !in_order) && surveyed.take().is_some() {
            self.record(Reading::DetailAbsent(DetailKind::Retries));
            self.record(Reading::DetailAbsent(DetailKind::Percentiles));
        }
        if !self.has_backlog() {
            self.memory.was_empty.update(|was| was || self.held() == 0);
            if let Some(highest) = self.memory.flow.highest() {
                self.record_flow(highest, 0, None);
            }
        }
        let due = [
            in_order && self.has_backlog(),
            in_order && self.held() > 0,
            has_dead_letters && dead_letter_obstacle.is_none(),
        ];
        (self.needs_age() || due.contains(&true)).then_some(due)
    }

    pub fn needs_age(&self) -> bool {
        self.has_backlog() && obstacle(self.entity(), Subqueue::Main).is_none()
    }

    pub fn age_turn(&self) -> Option<Duration> {
        self.memory.age_turn.get()
    }

    /// Takes the first look, unless it has been taken. Returns whether reading on would tell more.
    pub async fn read_age(&self) -> bool {
        let look = async || {
            let (browser, floor) = (self.browser(Subqueue::Main, Share::Age), &self.memory.floor);
            let oldest = match self.entity().partitioned {
                true => age::in_any_partition(&browser, FIRST_LOOK).await,
                false => match floor.find(&browser, 1, FIRST_LOOK).await {
                    Ok(Oldest::Unknown) => floor.look_ahead(&browser).await,
                    other => other,
                },
            };
            self.record_age(oldest);
        };
        self.looked.get_or_init(look).await;
        !self.entity().partitioned
            && self.oldest.borrow().as_ref().is_ok_and(|oldest| !oldest.is_settled())
    }

    pub async fn read_age_deeper(&self) -> bool {
        let (browser, floor) = (self.browser(Subqueue::Main, Share::Age), &self.memory.floor);
        let before = floor.get();
        match floor.find(&browser, DEEPER_LOOK, DEEPER_LOOK).await {
            Ok(Oldest::Unknown) => true,
            // A bound from further ahead stands if it is the better one.
            Ok(Oldest::AtLeast(_)) if floor.get() == before => false,
            oldest => {
                self.record_age(oldest);
                false
            }
        }
    }

    fn record_age(&self, oldest: Result<Oldest, SourceError>) {
        let since = self.memory.age_turn.replace(Some(self.uptime()));
        let since = since.filter(|_| self.bus.namespace.credits.is_late(Share::Age));
        let reading = match &oldest {
            Ok(Oldest::Nothing) => {
                Reading::Detail(Detail::Age(Age::default()), self.quality(Vec::new(), since))
            }
            Ok(found @ (Oldest::Exactly(message) | Oldest::AtLeast(message))) => {
                let age = Age {
                    seconds: self.age_of(message.due),
                    since: Some(seconds(message.due)),
                    expires: message.expires.filter(|_| self.loses_expired()).map(seconds),
                };
                Reading::Detail(
                    Detail::Age(age),
                    self.quality(marked(Figure::OldestAge, found.is_settled()), since),
                )
            }
            Ok(Oldest::Unknown) => Reading::DetailFailed(DetailKind::Age, still_looking()),
            Err(error) => Reading::DetailFailed(DetailKind::Age, error.clone()),
        };
        self.record(reading);
        *self.oldest.borrow_mut() = oldest;
    }

    async fn oldest(&self) -> Result<Oldest, SourceError> {
        if !self.has_backlog() {
            return Ok(Oldest::Nothing);
        }
        self.read_age().await;
        self.oldest.borrow().clone()
    }

    /// Like the two jobs below, it returns whether it finished, and is told since when the budget
    /// has kept it waiting.
    pub async fn read_flow(&self, since: Option<Duration>) -> bool {
        let search = async {
            let oldest = self.oldest().await?;
            let (floor, active) = (self.memory.floor.get(), self.entity().active.unwrap_or(0));
            let (head, counted) = match oldest {
                Oldest::Exactly(head) => (head.sequence, head.enqueued <= self.known.seen_at),
                _ => (floor, false),
            };
            let known = (head - i64::from(!counted)).max(self.memory.flow.highest().unwrap_or(0));
            let guess = head.saturating_add_unsigned(active) - 1;
            flow::highest(
                &self.browser(Subqueue::Main, Share::Rest),
                known,
                guess,
                self.known.seen_at,
            )
            .await
        };
        match search.await {
            // It emptied before the peek, so no number was seen.
            Ok(0) => {}
            Ok(highest) => self.record_flow(highest, self.held(), since),
            Err(error) => self.record(Reading::DetailFailed(DetailKind::Flow, error)),
        }
        true
    }

    fn record_flow(&self, highest: i64, new: u64, since: Option<Duration>) {
        let new = if self.memory.was_empty.get() { new } else { 0 };
        let flow = self.memory.flow.advance(highest, self.held(), new);
        self.record(Reading::Detail(
            Detail::Flow(flow),
            self.quality(vec![Figure::Enqueued, Figure::Dequeued], since),
        ));
    }

    pub async fn read_survey(
        &self,
        surveyed: &mut Option<Surveyed>,
        since: Option<Duration>,
    ) -> bool {
        let counts = [self.entity().active, self.entity().scheduled].map(Option::unwrap_or_default);
        let survey = async {
            let oldest = match self.oldest().await? {
                Oldest::Exactly(message) => self.age_of(message.due),
                Oldest::Nothing => 0.0,
                Oldest::AtLeast(_) | Oldest::Unknown => return Err(still_looking()),
            };
            if surveyed.as_ref().is_some_and(|last| self.still_describes(last, counts, oldest)) {
                return Ok(None);
            }
            let browser = self.browser(Subqueue::Main, Share::Rest);
            survey::survey(&browser, self.memory.floor.get(), counts[0], counts[1]).await.map(Some)
        };
        match survey.await {
            Ok(None) => {}
            Ok(Some(survey)) => {
                *surveyed =
                    Some(Surveyed { at: self.uptime(), counts, p95: survey.percentiles.p95 });
                let percentiles = marked(Figure::Percentiles, survey.percentiles_exact);
                let retries = marked(Figure::Retrying, survey.retries_exact);
                self.record(Reading::Detail(
                    Detail::Percentiles(survey.percentiles),
                    self.slow(percentiles, since),
                ));
                self.record(Reading::Detail(
                    Detail::Retries(survey.retries),
                    self.slow(retries, since),
                ));
            }
            Err(error) => {
                // Counts that nothing can match make the next round try again.
                *surveyed = Some(Surveyed { at: self.uptime(), counts: [u64::MAX; 2], p95: 0.0 });
                self.record(Reading::DetailFailed(DetailKind::Percentiles, error.clone()));
                self.record(Reading::DetailFailed(DetailKind::Retries, error));
            }
        }
        true
    }

    /// A survey stands for its interval, unless the backlog has halved, doubled or become much younger.
    fn still_describes(&self, last: &Surveyed, counts: [u64; 2], oldest: f64) -> bool {
        let alike = |(then, now): (u64, u64)| then == now || then.max(now) / 2 < then.min(now);
        self.uptime() - last.at < self.bus.namespace.settings.survey_interval()
            && last.counts.into_iter().zip(counts).all(alike)
            && last.p95 <= 2.0 * oldest + 1.0
    }

    pub async fn read_dead_letters(&self, ledger: &mut Ledger, since: Option<Duration>) -> bool {
        let (entity, namespace) = (self.entity(), &self.bus.namespace);
        let situation = Situation {
            counts: self.dead_letter_counts(),
            has_live: self.held() > 0
                && !entity.settings.forwards
                && entity.dead_letters != Some(0),
            partitioned: entity.partitioned,
            consumed: self.wanted.policy.consumed,
            loses_expired: self.loses_expired(),
            allowed: &namespace.settings.dead_letter_reasons,
            survey_interval: namespace.settings.survey_interval(),
            deadline: namespace.clock.at(self.deadline),
        };
        match ledger.read(&situation, |subqueue| self.browser(subqueue, Share::Rest)).await {
            Ok(Progress::Interrupted) => return false,
            Ok(Progress::NotDue) => {}
            Ok(Progress::Read(report)) => {
                report.new.into_iter().for_each(|new| self.record(Reading::NewDeadLetters(new)));
                self.record(Reading::Detail(
                    Detail::DeadLetters(report.held),
                    self.slow(report.inexact, since),
                ));
                // A quiet queue is empty whenever it is read, and its dead letters alone show its traffic.
                let shows_flow =
                    self.wanted.kind.has_backlog() && self.held() == 0 && !entity.partitioned;
                if let Some(numbers) = report.sequences.filter(|_| shows_flow) {
                    self.record_flow(
                        *numbers.end(),
                        numbers.end().abs_diff(*numbers.start()) + 1,
                        None,
                    );
                }
            }
            Err(error) => self.record(Reading::DetailFailed(DetailKind::DeadLetters, error)),
        }
        true
    }

    fn entity(&self) -> &Entity {
        &self.known.entity
    }

    /// A count that the broker got wrong is no proof that nothing waits.
    fn has_backlog(&self) -> bool {
        self.wanted.kind.has_backlog() && self.entity().active != Some(0)
    }

    fn held(&self) -> u64 {
        self.entity().active.unwrap_or(0).saturating_add(self.entity().scheduled.unwrap_or(0))
    }

    fn dead_letter_counts(&self) -> [u64; 3] {
        dead_letter_counts(self.entity(), self.wanted.kind)
    }

    fn loses_expired(&self) -> bool {
        self.entity().settings.dead_letters_on_expiry != Some(true)
    }

    fn uptime(&self) -> Duration {
        self.bus.namespace.clock.uptime()
    }

    fn age_of(&self, due: i64) -> f64 {
        seconds((self.bus.namespace.clock.now() - due).max(0))
    }

    fn browser(&self, subqueue: Subqueue, share: Share) -> Browser<'_> {
        self.bus.peeker.browser(self.entity(), subqueue, share, &self.memory.weight)
    }

    fn quality(&self, inexact: Vec<Figure>, since: Option<Duration>) -> Quality {
        Quality { inexact, interval: since.map(|since| self.uptime() - since) }
    }

    /// The quality of a figure that may not be read again until the next survey.
    fn slow(&self, inexact: Vec<Figure>, since: Option<Duration>) -> Quality {
        let Quality { inexact, interval } = self.quality(inexact, since);
        Quality {
            inexact,
            interval: interval.max(Some(self.bus.namespace.settings.survey_interval())),
        }
    }

    fn record(&self, reading: Reading) {
        self.sink.record(&self.wanted.queue, reading);
    }
}

fn marked(figure: Figure, exact: bool) -> Vec<Figure> {
    Vec::from_iter((!exact).then_some(figure))
}

fn partition_missing() -> SourceError {
    SourceError::new(ErrorKind::Server, "one of the entity's partitions is unavailable")
}

fn still_looking() -> SourceError {
    let message = "the oldest waiting message has not been reached yet, behind deferred, scheduled or expired ones";
    SourceError::new(ErrorKind::Limit, message)
}
