//! The alerts that a concern can stand for, each with its first step.

use std::borrow::Cow;

use serde::Serialize;

use super::State;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Concern {
    pub state: State,
    /// The alert with this meaning, which also names its runbook.
    pub alert: Option<&'static str>,
    pub summary: String,
    pub next_step: Option<Cow<'static, str>>,
    /// How many times its threshold it is.
    #[serde(skip)]
    pub(super) weight: f64,
}

/// An alert, and what to do first.
pub struct Advice {
    pub alert: &'static str,
    pub state: State,
    next_step: &'static str,
}

macro_rules! advice {
    ($($name:ident = $state:ident $alert:literal $step:expr;)+) => {
        $(pub(super) const $name: Advice =
            Advice { alert: concat!("Queuewatch", $alert), state: State::$state, next_step: $step };)+
        /// A test holds these to the rule files.
        pub const ADVICE: &[Advice] = &[$($name),+];
    };
}

const CONSUMER: &str = "Check that the consumer is running, then read its log.";
const CLASSIFY: &str = "Find the cause first. Replay nothing until it is fixed.";
const DEPENDENCY: &str = "Find the failing dependency in the consumer's log.";
const MAKE_ROOM: &str = "Raise its maximum size, then find what holds the space.";
const CONNECTOR: &str = "Check the connector's state and log. Do not drop the slot.";
const HOLDER: &str = "Look for a consumer that receives messages and does not delete them.";

advice! {
    OVERDUE = Page "BacklogOverdue" CONSUMER;
    OUTBOX_OVERDUE = Page "OutboxOverdue" "Check that the dispatcher is running and can reach its broker.";
    LATE = Ticket "BacklogLate" "Check that it will clear in time. If this is routine, raise `max_age`.";
    ABANDONED = Ticket "BacklogAbandoned" "Find out whether anything should consume it.";
    GROWING = Page "BacklogGrowing" CONSUMER;
    STANDING = Ticket "BacklogStanding" CONSUMER;
    SURGE = Page "DeadLetterSurge" CLASSIFY;
    ROWS_FAILING = Page "OutboxRowsFailing" "Read the errors of the failed rows, and the dispatcher's log.";
    NEW_DEAD_LETTERS = Ticket "NewDeadLetters" CLASSIFY;
    UNDECIDED = Ticket "DeadLettersUndecided" "Find the cause of each kind, then replay or discard it.";
    DEAD_LETTERS_EXPIRING = Ticket "DeadLettersExpiring" "Raise this queue's retention, or replay them now.";
    RETRIES_PILING = Page "RetriesPilingUp" DEPENDENCY;
    RETRIES_RISING = Ticket "RetriesRising" DEPENDENCY;
    ABOUT_TO_EXPIRE = Page "MessagesAboutToExpire" "Get the consumer running, or lengthen the messages' life.";
    EXPIRING = Ticket "MessagesExpiring" "If these messages matter, consume them or lengthen their life.";
    ALMOST_FULL = Page "EntityAlmostFull" MAKE_ROOM;
    FILLING = Ticket "EntityFilling" MAKE_ROOM;
    QUOTA_NEAR = Page "InFlightQuotaNear" HOLDER;
    IN_FLIGHT_HIGH = Ticket "InFlightHigh" HOLDER;
    DISABLED = Page "EntityDisabled" "Find out who disabled it and why, then set it to Active.";
    NOT_ACTIVE = Ticket "EntityNotActive" "Check whether someone set this status, or the service is degraded.";
    SLOT_LOST = Page "ReplicationSlotLost" "Stop any job that cleans up the outbox table: its rows are now the only copy.";
    SLOT_INACTIVE = Page "ReplicationSlotInactive" CONNECTOR;
    SLOT_PAUSED = Ticket "ReplicationSlotUnhealthy" CONNECTOR;
}

impl Advice {
    pub(super) fn on(self, weight: f64, summary: String) -> Option<Concern> {
        let Self { alert, state, next_step } = self;
        Some(Concern {
            state,
            alert: Some(alert),
            summary,
            next_step: Some(next_step.into()),
            weight,
        })
    }
}
