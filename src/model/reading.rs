//! What a source reports about one queue. Ages are seconds and times are Unix seconds, both on
//! the watched system's clock where it shows one.

use std::time::Duration;

use super::{Finding, Kind, Name, SourceError};

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// The queue exists. Needed only where its counts may come later, or not at all.
    Listed {
        kind: Kind,
        topic: Option<Name>,
    },
    /// The queue exists but is filtered out. It still helps to recognise dead-letter queues.
    Unwatched {
        dead_letter_queue: Option<Name>,
    },
    Counts(Box<Counts>),
    /// The counts could not be read.
    Unreadable(SourceError),
    /// The deletion is confirmed. One listing that leaves a queue out confirms nothing.
    Deleted,
    Detail(Detail, Quality),
    DetailFailed(DetailKind, SourceError),
    /// The detail does not apply to this queue, or is turned off.
    DetailAbsent(DetailKind),
    NewDeadLetters(NewDeadLetters),
}

impl From<Counts> for Reading {
    fn from(counts: Counts) -> Self {
        Self::Counts(Box::new(counts))
    }
}

impl From<Detail> for Reading {
    fn from(detail: Detail) -> Self {
        Self::Detail(detail, Quality::default())
    }
}

/// How far a reading can be trusted, and for how long.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quality {
    /// The figures in it that are a bound or an estimate.
    pub inexact: Vec<Figure>,
    /// The planned time to its next reading, if it is not read on every refresh. A value lasts
    /// for two of these, and for at least 10 minutes.
    pub interval: Option<Duration>,
}

label_values! {
    /// A figure that can be inexact, by the name of its metric.
    Figure {
        Backlog = "backlog_messages",
        Scheduled = "scheduled_messages",
        OldestAge = "oldest_message_age_seconds",
        Percentiles = "message_age_seconds",
        Enqueued = "enqueued_total",
        Dequeued = "dequeued_total",
        Redelivered = "redelivered_total",
        DuplicatesDropped = "duplicates_dropped_total",
        Retrying = "retrying_messages",
        DeadLetters = "dead_letter_messages",
        DeadLettered = "dead_lettered_total",
        Reasons = "dead_letter_reason_messages",
        RecentReasons = "dead_lettered_recent_reason_messages",
        DeadLetterAge = "dead_letter_oldest_age_seconds",
        DeadLetterExpiry = "dead_letter_expiry_timestamp_seconds",
        Breakdown = "backlog_by_type_messages",
    }
}

/// The cheap figures of one queue, read on every refresh.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    pub kind: Kind,
    pub topic: Option<Name>,
    /// A change means that the queue was deleted and made again.
    pub created: Option<f64>,
    /// The broker's word for any state but active and available.
    pub status: Option<&'static str>,
    /// Due and not yet settled, in flight included. At 0 the age is 0 with no further reading.
    pub backlog: Option<u64>,
    pub in_flight: Option<u64>,
    pub scheduled: Option<u64>,
    pub transfer: Option<u64>,
    /// The queue's own dead letters, the transfer ones included.
    pub dead_letters: Option<u64>,
    pub transfer_dead_letters: Option<u64>,
    pub size_bytes: Option<u64>,
    pub slot: Option<Slot>,
    /// Part of the queue went uncounted, so a fall is no departure and its end is no arrival.
    pub partial: bool,
    /// Whether the source reads age percentiles for this queue, which are then 0 while it is empty.
    pub has_percentiles: bool,
    pub settings: Settings,
    /// Unsafe settings that only the source can see, such as a missing index.
    pub findings: Vec<Finding>,
    pub quality: Quality,
}

impl Counts {
    /// The dead letters held, given whether this queue serves as a dead-letter queue.
    pub fn dead_letter_depth(&self, kind: Kind) -> Option<u64> {
        match kind {
            Kind::DeadLetterQueue => Some(self.backlog? + self.dead_letters.unwrap_or(0)),
            _ => self.dead_letters,
        }
    }
}

/// How the broker has the queue set up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub size_limit_bytes: Option<u64>,
    pub in_flight_limit: Option<u64>,
    pub delivery_limit: Option<u64>,
    pub lock_duration: Option<Duration>,
    /// How long a message lives; `None` for ever.
    pub retention: Option<Duration>,
    /// Whether an expired message is dead-lettered; `None` where the broker has no such choice.
    pub dead_letters_on_expiry: Option<bool>,
    pub duplicate_detection: Option<bool>,
    /// Messages keep their order, and a dead letter's retention starts again at the move.
    pub fifo: bool,
    /// Of a topic.
    pub subscriptions: Option<u64>,
    /// Messages are passed on to another entity and never consumed here.
    pub forwards: bool,
    /// Where dead letters go, spelt as the `queue` label of that queue where it is in this source.
    pub dead_letter_queue: Option<Name>,
    /// The source has confirmed that `dead_letter_queue` does not exist.
    pub dead_letter_queue_missing: bool,
    /// The broker says that other queues, perhaps unwatched ones, send their dead letters here.
    pub receives_dead_letters: bool,
    /// From a tag. A `queues:` entry wins over it.
    pub owner: Option<Name>,
}

/// A PostgreSQL replication slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Slot {
    pub lag_bytes: Option<u64>,
    pub active: bool,
    pub lost: bool,
}

label_values! {
    /// The `detail` label.
    DetailKind {
        Age = "age",
        Percentiles = "percentiles",
        Flow = "flow",
        Retries = "retries",
        DeadLetters = "dead_letters",
        FailedRows = "failed_rows",
        Breakdown = "breakdown",
    }
}

/// Message counts by a label value.
pub type Tally = Vec<(Name, u64)>;

/// A slower or dearer figure, which is read, fails and expires on its own.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    Age(Age),
    Percentiles(Percentiles),
    /// Increments since the previous `Flow`; analysis keeps the totals.
    Flow(Flow),
    /// By attempt.
    Retries(Tally),
    DeadLetters(DeadLetters),
    /// The dead letters of a table that counts them apart from its backlog.
    FailedRows(u64),
    /// The backlog by message type.
    Breakdown(Tally),
}

impl Detail {
    pub fn kind(&self) -> DetailKind {
        match self {
            Self::Age(_) => DetailKind::Age,
            Self::Percentiles(_) => DetailKind::Percentiles,
            Self::Flow(_) => DetailKind::Flow,
            Self::Retries(_) => DetailKind::Retries,
            Self::DeadLetters(_) => DetailKind::DeadLetters,
            Self::FailedRows(_) => DetailKind::FailedRows,
            Self::Breakdown(_) => DetailKind::Breakdown,
        }
    }
}

/// The oldest backlog message. The default says that nothing is waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Age {
    pub seconds: f64,
    /// When it fell due.
    pub since: Option<f64>,
    /// When the first message would be lost.
    pub expires: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p95: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Flow {
    pub enqueued: Option<u64>,
    pub dequeued: Option<u64>,
    pub redelivered: Option<u64>,
    pub duplicates_dropped: Option<u64>,
}

/// The dead letters that are held.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeadLetters {
    pub reasons: Tally,
    /// As of this reading; analysis advances it with the clock.
    pub oldest_age: Option<f64>,
    /// When the first one would be lost.
    pub expires: Option<f64>,
}

/// Arrivals since the previous such reading, seen by other means than depth. Report them all:
/// analysis leaves out those that a rise in depth has counted already.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewDeadLetters {
    pub count: u64,
    pub reasons: Tally,
    /// The exact depth, when every dead letter is accounted for. Send it with a first scan too.
    pub held: Option<u64>,
    /// The time over which they arrived, where that reaches back past the previous reading.
    pub over: Option<Duration>,
}
