//! The management API's XML, in the element order of recorded replies.

use std::{fmt::Display, fmt::Write, time::Duration};

use jiff::Timestamp;

use super::{
    broker::SUBSCRIPTIONS,
    entity::{Entity, Kind},
    namespace::{KEY_NAME, Namespace},
};

const ATOM: &str = r#"xmlns="http://www.w3.org/2005/Atom""#;
const CONNECT: &str = r#"xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect" xmlns:i="http://www.w3.org/2001/XMLSchema-instance""#;
const COUNTS: &str = "http://schemas.microsoft.com/netservices/2011/06/servicebus";
/// Bodies name a host that does not exist, so a client that follows their links fails.
const HOST: &str = "simulated.invalid";

#[derive(Default)]
struct Xml(String);

impl Xml {
    fn add(&mut self, name: &str, value: impl Display) -> &mut Self {
        write!(self.0, "<{name}>{value}</{name}>").expect("writing to a string");
        self
    }

    fn add_address(&mut self, name: &str, path: &Option<String>) -> &mut Self {
        match path {
            Some(path) => self.add(name, format_args!("sb://{HOST}/{}", escape(path))),
            None => self,
        }
    }
}

fn escape(text: &str) -> String {
    (text.replace('&', "&amp;").replace('<', "&lt;")).replace('"', "&quot;")
}

fn duration(duration: Option<Duration>) -> String {
    let Some(duration) = duration else {
        return "P10675199DT2H48M5.4775807S".to_owned();
    };
    let part = |amount: u64, unit| match amount {
        0 => String::new(),
        _ => format!("{amount}{unit}"),
    };
    let whole = duration.as_secs();
    let seconds = match duration.subsec_millis() {
        0 => part(whole % 60, 'S'),
        millis => format!("{}.{millis:03}S", whole % 60),
    };
    let time = part(whole / 3600 % 24, 'H') + &part(whole / 60 % 60, 'M') + &seconds;
    match (part(whole / 86_400, 'D').as_str(), time.as_str()) {
        ("", "") => "PT0S".to_owned(),
        (days, "") => format!("P{days}"),
        (days, time) => format!("P{days}T{time}"),
    }
}

fn time(time: Option<Timestamp>) -> String {
    time.map_or("0001-01-01T00:00:00".to_owned(), |t| format!("{t:.7}"))
}

pub(super) fn feed(
    title: &str,
    url: &str,
    next: Option<&str>,
    entries: &str,
    now: Timestamp,
) -> String {
    let link = |rel, url| format!(r#"<link rel="{rel}" href="https://{HOST}{}"/>"#, escape(url));
    let links = link("self", url) + &next.map(|url| link("next", url)).unwrap_or_default();
    format!(
        r#"<feed {ATOM}><title type="text">{title}</title><id>https://{HOST}{}</id><updated>{now:.0}</updated>{links}{entries}</feed>"#,
        escape(url)
    )
}

/// What the service answers, with status 200, for a queue or topic that does not exist.
pub(super) fn missing(now: Timestamp) -> String {
    format!(
        r#"<feed {ATOM}><title type="text">Publicly Listed Services</title><subtitle type="text">No service is listed.</subtitle><id>uuid:00000000-0000-0000-0000-000000000000;id=1</id><updated>{now:.0}</updated><generator>Service Bus 1.1</generator></feed>"#
    )
}

pub(super) fn error(status: u16, detail: &str, path: &str, now: Timestamp) -> String {
    format!(
        "<Error><Code>{status}</Code><Detail>{} TrackingId:00000000-0000-0000-0000-000000000000_G1, SystemTracker:{HOST}:{}, Timestamp:{}</Detail></Error>",
        escape(detail),
        escape(path),
        now.strftime("%FT%T")
    )
}

pub(super) fn namespace_info(sku: &str, now: Timestamp) -> String {
    let mut xml = Xml::default();
    xml.add("CreatedTime", time(Some(now))).add("MessagingSKU", sku);
    if sku == "Premium" {
        xml.add("MessagingUnits", 1);
    }
    xml.add("ModifiedTime", time(Some(now)))
        .add("Name", "simulated")
        .add("NamespaceType", "Messaging");
    envelope("NamespaceInfo", "$namespaceinfo", "simulated", now, &xml, true)
}

fn envelope(
    element: &str,
    path: &str,
    title: &str,
    at: Timestamp,
    xml: &Xml,
    alone: bool,
) -> String {
    let (path, title) = (escape(path), escape(title));
    let (attribute, base) = match alone {
        true => (ATOM.to_owned(), format!("https://{HOST}")),
        false => (format!(r#"xml:base="https://{HOST}/$Resources""#), "..".to_owned()),
    };
    format!(
        r#"<entry {attribute}><id>https://{HOST}/{path}?api-version=2021-05</id><title type="text">{title}</title><published>{at:.0}</published><updated>{at:.0}</updated><author><name>simulated</name></author><link rel="self" href="{base}/{path}?api-version=2021-05"/><content type="application/xml"><{element} {CONNECT}>{}</{element}></content></entry>"#,
        xml.0
    )
}

/// An entity's entry, `alone` or for a feed.
pub(super) fn entry(namespace: &Namespace, entity: &Entity, alone: bool) -> String {
    let mut writer = Description { namespace, entity, xml: Xml::default() };
    let mut title = entity.path.as_str();
    let element = match entity.kind {
        Kind::Queue => writer.queue(),
        Kind::Topic => writer.topic(),
        Kind::Subscription => {
            title = title.rsplit_once(SUBSCRIPTIONS).expect("a subscription").1;
            writer.subscription(if alone { "d3p1" } else { "d2p1" })
        }
    };
    envelope(element, &entity.path, title, entity.created, &writer.xml, alone)
}

struct Description<'a> {
    namespace: &'a Namespace,
    entity: &'a Entity,
    xml: Xml,
}

impl Description<'_> {
    fn queue(&mut self) -> &'static str {
        let settings = &self.entity.settings;
        let total = self.counts().total();
        self.xml
            .add("LockDuration", duration(Some(settings.lock_duration)))
            .add(
                "MaxSizeInMegabytes",
                settings.max_size_megabytes * u64::from(settings.partitions.max(1)),
            )
            .add("RequiresDuplicateDetection", settings.requires_duplicate_detection)
            .add("RequiresSession", settings.requires_session)
            .add("DefaultMessageTimeToLive", duration(settings.time_to_live))
            .add("DeadLetteringOnMessageExpiration", settings.dead_letter_on_expiry)
            .add("DuplicateDetectionHistoryTimeWindow", "PT10M")
            .add("MaxDeliveryCount", settings.max_delivery_count)
            .add("EnableBatchedOperations", true)
            .add("SizeInBytes", self.entity.size)
            .add("MessageCount", total);
        self.middle_of_top_level();
        self.end_of_top_level();
        self.xml
            .add_address("ForwardTo", &settings.forward_to)
            .add_address("ForwardDeadLetteredMessagesTo", &settings.forward_dead_letters_to)
            .add("MaxMessageSizeInKilobytes", 256);
        "QueueDescription"
    }

    fn topic(&mut self) -> &'static str {
        let settings = &self.entity.settings;
        let subscriptions = self.namespace.broker.subscriptions(&self.entity.path);
        let sizes: Vec<_> = subscriptions.map(|entity| entity.size).collect();
        self.xml
            .add("DefaultMessageTimeToLive", duration(settings.time_to_live))
            .add(
                "MaxSizeInMegabytes",
                settings.max_size_megabytes * u64::from(settings.partitions.max(1)),
            )
            .add("RequiresDuplicateDetection", settings.requires_duplicate_detection)
            .add("DuplicateDetectionHistoryTimeWindow", "PT10M")
            .add("EnableBatchedOperations", true)
            .add("SizeInBytes", self.entity.size + sizes.iter().sum::<u64>())
            .add("EnableSubscriptionPartitioning", false)
            .add("FilteringMessagesBeforePublishing", false);
        self.middle_of_top_level();
        self.xml.add("SubscriptionCount", sizes.len());
        self.end_of_top_level();
        "TopicDescription"
    }

    fn subscription(&mut self, prefix: &str) -> &'static str {
        let settings = &self.entity.settings;
        let total = self.counts().total();
        self.xml
            .add("LockDuration", duration(Some(settings.lock_duration)))
            .add("RequiresSession", settings.requires_session)
            .add("DefaultMessageTimeToLive", duration(settings.time_to_live))
            .add("DeadLetteringOnMessageExpiration", settings.dead_letter_on_expiry)
            .add("DeadLetteringOnFilterEvaluationExceptions", true)
            .add("MessageCount", total)
            .add("MaxDeliveryCount", settings.max_delivery_count)
            .add("EnableBatchedOperations", true)
            .add("Status", settings.status)
            .add_address("ForwardTo", &settings.forward_to);
        self.times();
        self.count_details(prefix);
        self.xml
            .add_address("ForwardDeadLetteredMessagesTo", &settings.forward_dead_letters_to)
            .add("AutoDeleteOnIdle", duration(settings.auto_delete_on_idle))
            .add("EntityAvailabilityStatus", settings.availability);
        "SubscriptionDescription"
    }

    fn middle_of_top_level(&mut self) {
        // Real bodies can hold keys, so a client that logs one leaks here too.
        let key = escape(&self.namespace.behaviour.key);
        let rule = format!(
            r#"<AuthorizationRule i:type="SharedAccessAuthorizationRule"><ClaimType>SharedAccessKey</ClaimType><ClaimValue>None</ClaimValue><Rights><AccessRights>Send</AccessRights></Rights><KeyName>{KEY_NAME}</KeyName><PrimaryKey>{key}</PrimaryKey><SecondaryKey>{key}</SecondaryKey></AuthorizationRule>"#
        );
        self.xml
            .add("IsAnonymousAccessible", false)
            .add("AuthorizationRules", rule)
            .add("Status", self.entity.settings.status);
        self.times();
        self.xml.add("SupportOrdering", self.entity.settings.partitions == 0);
        self.count_details("d2p1");
    }

    fn end_of_top_level(&mut self) {
        let settings = &self.entity.settings;
        self.xml
            .add("AutoDeleteOnIdle", duration(settings.auto_delete_on_idle))
            .add("EnablePartitioning", settings.partitions > 0);
        // The service repeats these once an entity has been updated.
        if self.entity.updated.is_some() {
            self.xml
                .add("IsAnonymousAccessible", false)
                .add("SupportOrdering", settings.partitions == 0);
        }
        self.xml.add("EntityAvailabilityStatus", settings.availability).add("EnableExpress", false);
    }

    fn times(&mut self) {
        let entity = self.entity;
        self.xml
            .add("CreatedAt", time(Some(entity.created)))
            .add("UpdatedAt", time(entity.updated.or(Some(entity.created))))
            .add("AccessedAt", time(entity.accessed));
    }

    fn counts(&self) -> super::Counts {
        let reported = self.entity.settings.reported_counts;
        reported.unwrap_or_else(|| self.entity.counts())
    }

    fn count_details(&mut self, prefix: &str) {
        if self.namespace.behaviour.omit_count_details {
            return;
        }
        let counts = self.counts();
        self.xml.0 += &format!(r#"<CountDetails xmlns:{prefix}="{COUNTS}">"#);
        for (name, count) in [
            ("Active", counts.active),
            ("DeadLetter", counts.dead_letter),
            ("Scheduled", counts.scheduled),
            ("Transfer", counts.transfer),
            ("TransferDeadLetter", counts.transfer_dead_letter),
        ] {
            self.xml.add(&format!("{prefix}:{name}MessageCount"), count);
        }
        self.xml.0 += "</CountDetails>";
    }
}
