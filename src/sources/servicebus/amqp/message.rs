//! What is kept of a peeked message. The body is stepped over and never read.

use super::wire::{Malformed, Value, Values};

const HEADER: i64 = 0x70;
const ANNOTATIONS: i64 = 0x72;
const PROPERTIES: i64 = 0x73;
const APPLICATION_PROPERTIES: i64 = 0x74;
const DEFERRED: i64 = 1;
const SCHEDULED: i64 = 2;
/// The header's time to live stops here, at 49 days.
const SATURATED: i64 = u32::MAX as i64;
/// Unix milliseconds up to the year 3000. The service writes year 1 for "unset" and 9999 for "never".
const REAL_TIMES: std::ops::Range<i64> = 1..32_503_680_000_000;
const LONGEST_TEXT: usize = 4096;

/// In order of preference: the broker's, then those of MassTransit, NServiceBus and Wolverine.
const REASONS: [&str; 5] = [
    "DeadLetterReason",
    "MT-Fault-ExceptionType",
    "MT-Reason",
    "NServiceBus.ExceptionInfo.ExceptionType",
    "exception-type",
];
const DESCRIPTIONS: [&str; 4] = [
    "DeadLetterErrorDescription",
    "MT-Fault-Message",
    "NServiceBus.ExceptionInfo.Message",
    "exception-message",
];

/// Times are Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub sequence: i64,
    pub enqueued: i64,
    /// When it joined the backlog, or will.
    pub due: i64,
    pub deferred: bool,
    /// It still has the place of its sending, and will get a new number when it is activated.
    pub awaits_activation: bool,
    pub expires: Option<i64>,
    pub delivery_count: u64,
    /// Which retry its sender says that it is.
    pub attempt: Option<u64>,
    pub reason: Option<String>,
    /// These two are read only for the `dlq` command.
    pub id: Option<String>,
    pub description: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Decoding<'a> {
    pub attempt_properties: &'a [String],
    pub private_text: bool,
}

impl Message {
    pub fn is_expired(&self, now: i64) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether a consumer should have taken it by now.
    pub fn is_waiting(&self, now: i64) -> bool {
        !(self.deferred || self.is_expired(now) || self.awaits_activation && self.due > now)
    }

    pub fn decode(bytes: &[u8], decoding: Decoding<'_>) -> Result<Self, Malformed> {
        let mut message = Self::default();
        let (mut sequence, mut enqueued, mut scheduled, mut state) = (None, None, None, None);
        let (mut time_to_live, mut absolute_expiry) = (None, None);
        for section in Values(bytes) {
            let section = section?;
            match section.descriptor {
                Some(HEADER) => {
                    time_to_live = section.field(2)?.and_then(Value::integer);
                    message.delivery_count = section.field(4)?.and_then(positive).unwrap_or(0);
                }
                Some(ANNOTATIONS) => section.each_entry(|key, value| match key {
                    "x-opt-sequence-number" => sequence = value.integer(),
                    "x-opt-enqueued-time" => enqueued = time(value),
                    "x-opt-scheduled-enqueue-time" => scheduled = time(value),
                    "x-opt-message-state" => state = value.integer(),
                    _ => {}
                })?,
                Some(PROPERTIES) => {
                    let id = section.field(0)?;
                    message.attempt = id.and_then(Value::text).and_then(retry_suffix);
                    message.id = id.filter(|_| decoding.private_text).and_then(printed);
                    absolute_expiry = section.field(8)?.and_then(time);
                }
                // The sender wrote this section, and one bad sender must not hide a queue's age.
                Some(APPLICATION_PROPERTIES) => {
                    message.read_properties(section, decoding).ok();
                    break;
                }
                Some(0x75..) => break,
                _ => {}
            }
        }
        message.sequence =
            sequence.filter(|number| (0..i64::MAX).contains(number)).ok_or(Malformed)?;
        message.enqueued = enqueued.or(scheduled).ok_or(Malformed)?;
        message.due = message.enqueued.max(scheduled.unwrap_or(0));
        message.deferred = state == Some(DEFERRED);
        // An activated message can keep the state "scheduled", but it has a new enqueued time.
        message.awaits_activation = matches!(state, Some(SCHEDULED) | None)
            && (message.due > message.enqueued || enqueued.is_none());
        message.expires = match time_to_live {
            Some(span @ 1..SATURATED) => Some(message.due + span),
            _ => absolute_expiry.filter(|expiry| *expiry > message.due),
        };
        Ok(message)
    }

    fn read_properties(
        &mut self,
        section: Value<'_>,
        decoding: Decoding<'_>,
    ) -> Result<(), Malformed> {
        let mut reasons = [None; REASONS.len()];
        let mut descriptions = [None; DESCRIPTIONS.len()];
        section.each_entry(|key, value| {
            let text = || value.text().map(str::trim).filter(|text| !text.is_empty());
            if let Some(rank) = REASONS.iter().position(|name| *name == key) {
                reasons[rank] = text();
            } else if let Some(rank) = DESCRIPTIONS.iter().position(|name| *name == key) {
                descriptions[rank] = decoding.private_text.then(text).flatten();
            } else if decoding.attempt_properties.iter().any(|name| name.eq_ignore_ascii_case(key))
            {
                self.attempt = positive(value).or(self.attempt);
            }
        })?;
        self.reason = reasons.into_iter().flatten().next().map(shortened);
        self.description = descriptions.into_iter().flatten().next().map(shortened);
        Ok(())
    }
}

fn time(value: Value<'_>) -> Option<i64> {
    value.integer().filter(|time| REAL_TIMES.contains(time))
}

/// JavaScript senders write numbers as doubles, and many others as text.
fn positive(value: Value<'_>) -> Option<u64> {
    let number = value.integer().or_else(|| value.double().map(|number| number as i64));
    number.or_else(|| value.text()?.parse().ok())?.try_into().ok().filter(|number| *number > 0)
}

fn retry_suffix(id: &str) -> Option<u64> {
    id.rsplit_once("-retry-")?.1.parse().ok().filter(|attempt| *attempt > 0)
}

fn printed(id: Value<'_>) -> Option<String> {
    let number = || id.integer().map(|number| number.to_string());
    id.text()
        .map(shortened)
        .or_else(number)
        .or_else(|| id.uuid().map(|uuid| format!("{uuid:032x}")))
}

fn shortened(text: &str) -> String {
    let cut = text.floor_char_boundary(LONGEST_TEXT);
    [&text[..cut], if cut < text.len() { "…" } else { "" }].concat()
}

#[cfg(test)]
mod tests {
    use fe2o3_amqp::types::messaging::message::__private::Serializable;
    use fe2o3_amqp::types::messaging::{
        self as amqp, ApplicationProperties, Header, MessageAnnotations, Properties,
    };
    use fe2o3_amqp::types::primitives::{SimpleValue, Timestamp, Value as Any};

    use super::*;

    const SENT: i64 = 1_700_000_000_000;

    /// Encoded by fe2o3, which shares no code with the decoder.
    fn encode(
        annotations: &[(&str, Any)],
        ttl: Option<u32>,
        properties: &[(&str, SimpleValue)],
    ) -> Vec<u8> {
        let stamped = MessageAnnotations::builder()
            .insert("x-opt-sequence-number", 38_i64 << 48)
            .insert("x-opt-enqueued-time", Timestamp::from(SENT));
        let stamped =
            annotations.iter().fold(stamped, |all, (key, value)| all.insert(*key, value.clone()));
        let own = ApplicationProperties::builder();
        let own = properties.iter().fold(own, |all, (key, value)| all.insert(*key, value.clone()));
        let message = amqp::Message::builder()
            .header(Header { ttl, delivery_count: 300, ..Header::default() })
            .message_annotations(stamped.build())
            .properties(Properties::builder().message_id("MARKER-retry-2".to_owned()).build())
            .application_properties(own.build())
            .value("MARKER")
            .build();
        serde_amqp::to_vec(&Serializable(message)).unwrap()
    }

    fn decode(bytes: &[u8]) -> Result<Message, Malformed> {
        Message::decode(
            bytes,
            Decoding { attempt_properties: &["RetryAttempt".into()], private_text: false },
        )
    }

    #[test]
    fn only_what_is_measured_is_kept() {
        let properties = [
            ("MT-Reason", "fault".into()),
            ("MT-Fault-ExceptionType", "System.TimeoutException".into()),
            ("DeadLetterReason", " ".into()),
            ("DeadLetterErrorDescription", "MARKER".into()),
        ];
        let expected = Message {
            sequence: 38 << 48,
            enqueued: SENT,
            due: SENT,
            expires: Some(SENT + 5000),
            delivery_count: 300,
            attempt: Some(2),
            reason: Some("System.TimeoutException".into()),
            ..Message::default()
        };
        assert_eq!(decode(&encode(&[], Some(5000), &properties)), Ok(expected));
        assert_eq!(decode(&encode(&[], Some(u32::MAX), &[])).unwrap().expires, None);
    }

    #[test]
    fn numbers_are_read_in_any_type() {
        for seven in
            [7_u8.into(), 7_i16.into(), 7_i32.into(), 7_u64.into(), 7.0_f64.into(), "7".into()]
        {
            assert_eq!(
                decode(&encode(&[], None, &[("RetryAttempt", seven)])).unwrap().attempt,
                Some(7)
            );
        }
        for deferred in [Any::Byte(1), Any::Int(1), Any::Uint(1), Any::Long(1)] {
            assert!(
                decode(&encode(&[("x-opt-message-state", deferred)], None, &[])).unwrap().deferred
            );
        }
    }

    #[test]
    fn a_scheduled_message_waits_from_when_it_falls_due() {
        let scheduled = |due: i64| {
            let due = ("x-opt-scheduled-enqueue-time", Timestamp::from(due).into());
            decode(&encode(&[("x-opt-message-state", Any::Int(2)), due], None, &[])).unwrap()
        };
        let later = scheduled(SENT + 60_000);
        assert!(!later.is_waiting(SENT + 59_999) && later.is_waiting(SENT + 60_000));
        assert_eq!(later.due, SENT + 60_000);
        let year_one = -62_135_596_800_000;
        for activated in [scheduled(SENT - 20), scheduled(year_one)] {
            assert_eq!((activated.due, activated.awaits_activation), (SENT, false));
        }
    }

    #[test]
    fn damaged_messages_never_panic() {
        let valid = encode(&[], Some(1), &[("RetryAttempt", 3.into()), ("MT-Reason", "é".into())]);
        let outcomes: Vec<_> =
            lab::mutate::mutations(&valid, 20_000).map(|bytes| decode(&bytes)).collect();
        assert!(outcomes.iter().any(Result::is_err) && outcomes.iter().any(Result::is_ok));
        for message in outcomes.into_iter().flatten() {
            assert!(
                message.sequence >= 0 && message.due >= message.enqueued && message.id.is_none()
            );
        }
        assert_eq!(decode(&vec![0; 1 << 20]), Err(Malformed));
    }
}
