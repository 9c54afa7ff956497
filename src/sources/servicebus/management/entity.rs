//! What the management API says of one queue, topic or subscription.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::duration;
use crate::model::{Counts, Figure, Kind, Name, Quality, Settings};
use crate::sources::servicebus::clock::seconds;

/// "Never" has several spellings, all of about 29,000 years.
const NEVER: Duration = Duration::from_secs(1000 * 365 * 86_400);
const UNHEALTHY: [&str; 9] = [
    "Creating",
    "Deleting",
    "Disabled",
    "Limited",
    "ReceiveDisabled",
    "Renaming",
    "Restoring",
    "SendDisabled",
    "Unknown",
];
pub const SUBSCRIPTIONS: &str = "/subscriptions/";

/// A number that is absent or negative, as the service's counts can be, is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entity {
    pub kind: Kind,
    pub path: Name,
    pub topic: Option<Name>,
    /// Unix milliseconds.
    pub created: Option<i64>,
    pub status: Option<&'static str>,
    pub availability: Option<&'static str>,
    pub active: Option<u64>,
    pub scheduled: Option<u64>,
    pub transfer: Option<u64>,
    pub dead_letters: Option<u64>,
    pub transfer_dead_letters: Option<u64>,
    /// A subscription has its topic's.
    pub size_bytes: Option<u64>,
    pub largest_message_bytes: Option<u64>,
    pub partitioned: bool,
    pub deleted_when_idle: Option<Duration>,
    pub settings: Settings,
}

impl Entity {
    pub fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Takes one element of a description, and ignores those that it does not know.
    pub(super) fn set(&mut self, element: &str, text: &str) {
        let number = || text.parse::<u64>().ok();
        let span = || duration::parse(text).filter(|span| *span < NEVER);
        let flag = || text.parse::<bool>().ok();
        let settings = &mut self.settings;
        match element {
            "ActiveMessageCount" => self.active = number(),
            "ScheduledMessageCount" => self.scheduled = number(),
            "TransferMessageCount" => self.transfer = number(),
            "DeadLetterMessageCount" => self.dead_letters = number(),
            "TransferDeadLetterMessageCount" => self.transfer_dead_letters = number(),
            "SizeInBytes" => self.size_bytes = number(),
            "MaxMessageSizeInKilobytes" => {
                self.largest_message_bytes = number().and_then(|size| size.checked_mul(1 << 10));
            }
            "Status" => self.status = unless_healthy(text, "Active"),
            "EntityAvailabilityStatus" => self.availability = unless_healthy(text, "Available"),
            "CreatedAt" => self.created = text.parse().ok().map(jiff::Timestamp::as_millisecond),
            "EnablePartitioning" => self.partitioned = flag() == Some(true),
            "AutoDeleteOnIdle" => self.deleted_when_idle = span(),
            "MaxSizeInMegabytes" => {
                settings.size_limit_bytes = number().and_then(|size| size.checked_mul(1 << 20));
            }
            "SubscriptionCount" => settings.subscriptions = number(),
            "MaxDeliveryCount" => settings.delivery_limit = number(),
            "LockDuration" => settings.lock_duration = span(),
            "DefaultMessageTimeToLive" => settings.retention = span(),
            "DeadLetteringOnMessageExpiration" => settings.dead_letters_on_expiry = flag(),
            "RequiresDuplicateDetection" => settings.duplicate_detection = flag(),
            "ForwardTo" => settings.forwards = !text.is_empty(),
            "ForwardDeadLetteredMessagesTo" => settings.dead_letter_queue = path_in(text),
            _ => {}
        }
    }

    /// Completes a subscription, which is described by its own name alone, from its topic.
    pub fn join(&mut self, topic: &Self) {
        let shorter = |own: Option<Duration>, other| own.into_iter().chain(other).min();
        self.path = [&topic.path, SUBSCRIPTIONS, &self.path].concat().into();
        self.topic = Some(topic.path.clone());
        self.size_bytes = topic.size_bytes;
        self.largest_message_bytes = topic.largest_message_bytes;
        self.partitioned = topic.partitioned;
        self.deleted_when_idle = shorter(self.deleted_when_idle, topic.deleted_when_idle);
        self.settings.retention = shorter(self.settings.retention, topic.settings.retention);
    }

    pub fn is_empty(&self) -> bool {
        self.all_counts() == [Some(0); 5] && !self.is_partial()
    }

    /// Whether a partition is out of reach, and missing from the counts.
    pub fn is_partial(&self) -> bool {
        self.availability == Some("Limited")
    }

    fn all_counts(&self) -> [Option<u64>; 5] {
        [self.active, self.scheduled, self.transfer, self.dead_letters, self.transfer_dead_letters]
    }

    /// `None` when the reply had no counts.
    pub fn counts(&self) -> Option<Counts> {
        self.all_counts().into_iter().flatten().next()?;
        // A topic's messages are counted on its subscriptions, but for the scheduled ones.
        let own = |count: Option<u64>| count.filter(|_| self.kind != Kind::Topic);
        let transferred = self.transfer_dead_letters.unwrap_or(0);
        let mut inexact = Vec::new();
        if self.availability.is_some() {
            inexact.extend([Figure::Backlog, Figure::Scheduled, Figure::DeadLetters]);
        } else if self.transfer_dead_letters.is_none() {
            inexact.push(Figure::DeadLetters);
        }
        Some(Counts {
            kind: self.kind,
            topic: self.topic.clone(),
            created: self.created.map(seconds),
            status: self.status.or(self.availability),
            backlog: own(self.active),
            scheduled: self.scheduled,
            transfer: self.transfer,
            dead_letters: own(self.dead_letters.map(|count| count.saturating_add(transferred))),
            transfer_dead_letters: own(self.transfer_dead_letters),
            size_bytes: self.size_bytes.filter(|_| self.kind != Kind::Subscription),
            partial: self.is_partial(),
            settings: self.settings.clone(),
            quality: Quality { inexact, interval: None },
            ..Counts::default()
        })
    }
}

fn unless_healthy(text: &str, healthy: &str) -> Option<&'static str> {
    (text != healthy)
        .then(|| UNHEALTHY.into_iter().find(|known| *known == text).unwrap_or("Unknown"))
}

/// The path in a forwarding address, which is an `sb://` URL or the path alone.
fn path_in(address: &str) -> Option<Name> {
    let path = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?.1,
        None => address,
    };
    let path = percent_decode_str(path.trim_matches('/')).decode_utf8_lossy();
    (1..=super::atom::LONGEST_NAME).contains(&path.len()).then(|| path.into())
}
