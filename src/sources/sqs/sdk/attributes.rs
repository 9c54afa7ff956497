//! A GetQueueAttributes reply, in which every value is text.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName as Attribute;
use serde_json::Value;

use crate::config::sqs::is_queue_name;
use crate::model::{Counts, ErrorKind, Name, Settings, SourceError};
use crate::sources::sqs::api::Attributes;

/// Not `All`, which adds an access policy of up to 8 kB to every reply.
pub const NEEDED: [Attribute; 9] = [
    Attribute::ApproximateNumberOfMessages,
    Attribute::ApproximateNumberOfMessagesNotVisible,
    Attribute::ApproximateNumberOfMessagesDelayed,
    Attribute::CreatedTimestamp,
    Attribute::DelaySeconds,
    Attribute::MessageRetentionPeriod,
    Attribute::VisibilityTimeout,
    Attribute::QueueArn,
    Attribute::RedrivePolicy,
];

const DEFAULT_MAX_RECEIVES: u64 = 10;
const LONGEST_ARN: usize = 200;

struct Reply<'a>(&'a HashMap<Attribute, String>);

pub fn parse(reply: &HashMap<Attribute, String>, fifo: bool) -> Result<Attributes, SourceError> {
    let reply = Reply(reply);
    let count = |name| reply.number::<u64>(&name)?.ok_or_else(|| unusable(&name));
    let seconds = |name| reply.number::<u32>(&name);
    let duration = |name| Ok(seconds(name)?.map(|seconds| Duration::from_secs(seconds.into())));

    let in_flight = count(Attribute::ApproximateNumberOfMessagesNotVisible)?;
    let (dead_letter_queue, delivery_limit) = reply.redrive()?.unzip();
    let counts = Counts {
        created: reply
            .number(&Attribute::CreatedTimestamp)?
            .filter(|t: &f64| t.is_normal() && *t > 0.0),
        backlog: Some(count(Attribute::ApproximateNumberOfMessages)?.saturating_add(in_flight)),
        in_flight: Some(in_flight),
        scheduled: reply.number(&Attribute::ApproximateNumberOfMessagesDelayed)?,
        settings: Settings {
            lock_duration: duration(Attribute::VisibilityTimeout)?,
            retention: duration(Attribute::MessageRetentionPeriod)?,
            fifo,
            dead_letter_queue,
            delivery_limit,
            ..Settings::default()
        },
        ..Counts::default()
    };
    Ok(Attributes { counts, delay: seconds(Attribute::DelaySeconds)?.unwrap_or(0).into() })
}

impl Reply<'_> {
    fn text(&self, name: &Attribute) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    fn number<T: std::str::FromStr>(&self, name: &Attribute) -> Result<Option<T>, SourceError> {
        self.text(name).map(|text| text.parse().map_err(|_| unusable(name))).transpose()
    }

    /// The dead-letter queue and the receives allowed before it.
    fn redrive(&self) -> Result<Option<(Name, u64)>, SourceError> {
        let name = &Attribute::RedrivePolicy;
        let Some(policy) = self.text(name) else { return Ok(None) };
        let policy: Value = serde_json::from_str(policy).map_err(|_| unusable(name))?;
        let limit = match &policy["maxReceiveCount"] {
            Value::Null => Some(DEFAULT_MAX_RECEIVES),
            // AWS returns a number, and some emulators the text that they were given.
            Value::String(text) => text.parse().ok(),
            number => number.as_u64(),
        };
        let target = policy["deadLetterTargetArn"].as_str().and_then(|arn| self.label(arn));
        target.zip(limit).map(Some).ok_or_else(|| unusable(name))
    }

    /// A queue elsewhere keeps its whole ARN, so that it is not taken for a namesake here.
    fn label(&self, arn: &str) -> Option<Name> {
        let (place, name) = arn.rsplit_once(':')?;
        let own_place = self.text(&Attribute::QueueArn).and_then(|own| own.rsplit_once(':'));
        let is_here = own_place.is_none_or(|(own, _)| own == place);
        let well_formed = arn.len() <= LONGEST_ARN && arn.bytes().all(|b| b.is_ascii_graphic());
        (well_formed && is_queue_name(name)).then(|| if is_here { name } else { arn }.into())
    }
}

fn unusable(name: &Attribute) -> SourceError {
    let message = format!("GetQueueAttributes returned no usable {}", name.as_str());
    SourceError::new(ErrorKind::InvalidReply, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: [&str; 12] = [
        "",
        "7",
        "-1",
        "1.5",
        "NaN",
        "18446744073709551615",
        "null",
        "arn:aws:sqs:eu-west-1:012345678901:q",
        r#"{"deadLetterTargetArn":"arn:aws:sqs:eu-west-1:012345678901:d","maxReceiveCount":"2"}"#,
        r#"{"deadLetterTargetArn":"arn:aws:sqs:eu-west-1:012345678901:d\n"}"#,
        r#"{"deadLetterTargetArn":7,"maxReceiveCount":-1}"#,
        "<html>",
    ];

    #[test]
    fn any_reply_gives_an_error_or_the_counts_that_it_holds() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..5_000 {
            let mut reply = HashMap::new();
            for (position, name) in NEEDED.into_iter().enumerate() {
                let usual = if position < 7 { "7" } else { "" };
                let odd = random.choice(PIECES).filter(|_| random.u8(..6) == 0);
                reply.insert(name, odd.unwrap_or(usual).to_owned());
            }
            let Ok(Attributes { counts, .. }) = parse(&reply, false) else { continue };
            accepted += 1;
            let [visible, in_flight] = [0, 1].map(|n| reply[&NEEDED[n]].parse::<u64>().unwrap());
            assert_eq!(counts.backlog, Some(visible.saturating_add(in_flight)));
            assert!(counts.created.is_none_or(f64::is_finite));
            assert!(counts.settings.dead_letter_queue.is_none_or(|name| name.ends_with('d')));
        }
        assert!((500..4_500).contains(&accepted), "{accepted}");
    }
}
