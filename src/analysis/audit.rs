//! Finds settings that can lose or hide messages.

use crate::model::{Check, Counts, Finding, Kind, Policy, Settings};

/// From here on, a poison message is retried for so long that it looks like an outage.
const HIGH_DELIVERY_LIMIT: u64 = 100;
/// What NServiceBus sets, also before its error queue exists. Nobody chooses it by hand.
const UNLIMITED_DELIVERIES: u64 = i32::MAX as u64;

/// A queue, and what the audit needs to know of the queues around it.
pub struct Subject<'a> {
    pub kind: Kind,
    pub counts: &'a Counts,
    pub policy: &'a Policy,
    pub holds_dead_letters: bool,
    pub has_owner: bool,
    /// A framework moves its failed messages to an error queue, without the broker's help.
    pub has_error_queue: bool,
    /// The settings of the queue to which the broker moves its dead letters.
    pub dead_letter_queue: Option<&'a Settings>,
}

/// The source's own findings and those from the settings, but for the checks that are turned off.
pub fn findings(subject: &Subject) -> Vec<Finding> {
    let found =
        Check::ALL.iter().filter(|check| subject.fails(**check)).map(|check| finding(*check));
    let ignored = &subject.policy.audit_ignore;
    found
        .chain(subject.counts.findings.iter().cloned())
        .filter(|finding| ignored.iter().all(|check| check.as_str() != finding.check))
        .collect()
}

impl Subject<'_> {
    fn fails(&self, check: Check) -> bool {
        let settings = &self.counts.settings;
        let consumed = matches!(self.kind, Kind::Queue | Kind::Subscription) && !settings.forwards;
        let framework =
            self.has_error_queue || settings.delivery_limit == Some(UNLIMITED_DELIVERIES);
        let has_subqueue = self.counts.dead_letters.is_some();
        match check {
            // An error queue is no help here: no consumer ever sees an expired message.
            Check::ExpiryWithoutDeadLettering => {
                (consumed || self.kind == Kind::DeadLetterQueue)
                    && settings.retention.is_some()
                    && settings.dead_letters_on_expiry == Some(false)
            }
            // A delivery limit shows that there is a subqueue, also while its count is unknown.
            Check::NoDeadLetterQueue => {
                consumed
                    && !(framework || has_subqueue)
                    && settings.delivery_limit.is_none()
                    && settings.dead_letter_queue.is_none()
            }
            Check::DeadLetterQueueMissing => settings.dead_letter_queue_missing,
            // Only where the clock runs on from the first send, which is in a standard SQS queue.
            Check::DeadLetterRetentionShort => {
                let kept = self.dead_letter_queue.and_then(|target| target.retention);
                !(settings.fifo || has_subqueue)
                    && kept.zip(settings.retention).is_some_and(|(kept, own)| kept <= own)
            }
            Check::DeliveryLimitOne => consumed && settings.delivery_limit == Some(1),
            Check::DeliveryLimitHigh => {
                consumed && !framework && settings.delivery_limit >= Some(HIGH_DELIVERY_LIMIT)
            }
            Check::DeadLettersUnowned => self.holds_dead_letters && !self.has_owner,
            Check::TopicWithoutSubscription => settings.subscriptions == Some(0),
            // Topics and queues detect duplicates; their subscriptions cannot.
            Check::DuplicateDetectionOff => {
                self.policy.require_duplicate_detection
                    && matches!(self.kind, Kind::Queue | Kind::Topic)
                    && settings.duplicate_detection == Some(false)
            }
            // Only the source can see it, and it reports the statement with it.
            Check::MissingIndex => false,
        }
    }
}

/// What failing a check leads to, and what to do about it.
pub fn finding(check: Check) -> Finding {
    let (consequence, fix) = match check {
        Check::ExpiryWithoutDeadLettering => (
            "A message that outlives its time to live is deleted without a trace.",
            "Turn on dead-lettering on message expiration.",
        ),
        Check::NoDeadLetterQueue => (
            "A poison message is redelivered until it expires, and is then lost.",
            "Create a dead-letter queue and name it in a RedrivePolicy.",
        ),
        Check::DeadLetterQueueMissing => (
            "Its dead letters are sent to a queue that does not exist, so none arrives.",
            "Create that queue, or point the route at one that exists.",
        ),
        Check::DeadLetterRetentionShort => (
            "Retention runs from the first send, so a dead letter can expire as soon as it is moved.",
            "Give the dead-letter queue a longer retention than this one, up to 14 days.",
        ),
        Check::DeliveryLimitOne => (
            "One lost lock or consumer restart dead-letters a healthy message.",
            "Allow 3 to 10 deliveries.",
        ),
        Check::DeliveryLimitHigh => (
            "A poison message takes up a consumer for 100 deliveries or more before it shows.",
            "Allow 3 to 10 deliveries, and ride out outages with scheduled back-off.",
        ),
        Check::DeadLettersUnowned => (
            "Its dead letters alert no team in particular, so nobody decides about them.",
            "Set `owner` in a `queues:` entry that matches it.",
        ),
        Check::TopicWithoutSubscription => (
            "Every message that is sent to it is accepted and dropped.",
            "Create a subscription, or delete the topic.",
        ),
        Check::DuplicateDetectionOff => (
            "A send that is retried delivers its message twice.",
            "Recreate it with duplicate detection (on SQS, as a FIFO queue), and send stable message ids.",
        ),
        Check::MissingIndex => (
            "Reading the table scans it, so its figures are read less often.",
            "Run the CREATE INDEX statement that `queuewatch check` prints.",
        ),
    };
    Finding { check: check.as_str(), consequence: consequence.into(), fix: fix.into() }
}
