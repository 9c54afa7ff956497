//! What a queue is, and what its owners expect of it.

use std::borrow::Cow;
use std::time::Duration;

use super::Name;

label_values! {
    System {
        ServiceBus = "servicebus",
        Sqs = "sqs",
        Outbox = "outbox",
    }
}

label_values! {
    #[derive(Default)]
    Kind {
        #[default]
        Queue = "queue",
        Topic = "topic",
        Subscription = "subscription",
        /// Sources report `Queue`; analysis recognises which of them serve as dead-letter queues.
        DeadLetterQueue = "dead_letter_queue",
        Outbox = "outbox",
        Inbox = "inbox",
        ReplicationSlot = "replication_slot",
    }
}

impl Kind {
    /// Whether messages wait here for a consumer, so that backlog and age apply.
    pub fn has_backlog(self) -> bool {
        matches!(self, Self::Queue | Self::Subscription) || self.is_table()
    }

    pub fn is_table(self) -> bool {
        matches!(self, Self::Outbox | Self::Inbox)
    }
}

label_values! {
    #[derive(Default)]
    Alerts {
        #[default]
        Page = "page",
        Ticket = "ticket",
        Off = "off",
    }
}

/// The `queues:` settings in force for one queue, with defaults filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub owner: Option<Name>,
    pub runbook_url: Option<Name>,
    pub alerts: Alerts,
    pub max_age: Duration,
    pub dead_letter_surge: u64,
    /// Something drains this dead-letter queue, so its depth hides arrivals.
    pub consumed: bool,
    /// Flow figures are wanted even where they cost money.
    pub flow: bool,
    pub require_duplicate_detection: bool,
    pub audit_ignore: Vec<Check>,
}

label_values! {
    /// What the audit looks for.
    Check {
        ExpiryWithoutDeadLettering = "expiry_without_dead_lettering",
        NoDeadLetterQueue = "no_dead_letter_queue",
        DeadLetterQueueMissing = "dead_letter_queue_missing",
        DeadLetterRetentionShort = "dead_letter_retention_short",
        DeliveryLimitOne = "delivery_limit_one",
        DeliveryLimitHigh = "delivery_limit_high",
        DeadLettersUnowned = "dead_letters_unowned",
        TopicWithoutSubscription = "topic_without_subscription",
        DuplicateDetectionOff = "duplicate_detection_off",
        MissingIndex = "missing_index",
    }
}

/// An unsafe setting.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    /// The `check` label.
    pub check: &'static str,
    pub consequence: Cow<'static, str>,
    pub fix: Cow<'static, str>,
}

label_values! {
    /// How a queue stands, worst first.
    State {
        /// A person is needed now.
        Page = "page",
        /// A person is needed, and it can wait for the morning.
        Ticket = "ticket",
        /// A figure that the verdict needs could not be read.
        Unknown = "unknown",
        Ok = "ok",
        /// It has `alerts: off`.
        Off = "off",
    }
}

impl State {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|state| state.as_str() == name)
    }
}
