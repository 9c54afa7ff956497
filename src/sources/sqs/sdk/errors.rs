//! SDK errors as ours. They are told apart by code, since SQS can throttle with status 403.
//! Of a reply, only that code reaches a message.

use std::error::Error;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use http_body_util::LengthLimitError;

use super::PAGE_LIMIT;
use crate::credentials::aws::{DEFAULT_REPLY_LIMIT, causes, explain};
use crate::model::{ErrorKind, SourceError};
use crate::sources::sqs::api::{Failure, Operation};

const CHECK_ENDPOINT: &str = "Check `region`, `endpoint_url` and any proxy on the way to AWS.";

pub fn classify<E>(operation: Operation, error: &SdkError<E>) -> Failure
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let name = operation.name();
    if let Some(reason) = explain(error) {
        return SourceError::new(ErrorKind::Unauthenticated, reason)
            .with_fix("Give the process an AWS identity, or check `profile` and `role_arn`.")
            .into();
    }
    if causes(error).any(|cause| cause.is::<LengthLimitError>()) {
        let paged = matches!(operation, Operation::ListQueues | Operation::GetMetricData);
        let kibibytes = if paged { PAGE_LIMIT } else { DEFAULT_REPLY_LIMIT } >> 10;
        let message = format!("the reply to {name} is larger than the limit of {kibibytes} KiB");
        return SourceError::new(ErrorKind::Limit, message).with_fix(CHECK_ENDPOINT).into();
    }
    let Some(reply) = error.raw_response() else { return unsent(name, error) };
    let status = reply.status().as_u16();
    let is_word = |code: &&str| {
        code.len() <= 64 && code.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'.')
    };
    let code = error.code().filter(is_word);
    let answer = code.map_or_else(|| format!("HTTP {status}"), str::to_owned);
    let refused = |kind| SourceError::new(kind, format!("AWS answered {name} with {answer}"));
    let transient = |error| Failure { error, transient: true };

    match code.unwrap_or_default().trim_end_matches("Exception") {
        code if code.contains("Throttl") || code == "RequestLimitExceeded" || status == 429 => {
            refused(ErrorKind::Throttled)
                .with_fix("Raise `min_interval`, or watch fewer queues.")
                .into()
        }
        "AccessDenied" => {
            let action = operation.action();
            let other_way = match operation {
                Operation::ListQueues => ", or name the queues in `queue_urls`",
                Operation::GetMetricData => ", or set `cloudwatch: false` to do without ages",
                _ => "",
            };
            refused(ErrorKind::Denied)
                .with_fix(format!("Allow {action} in the IAM policy{other_way}."))
                .into()
        }
        "AWS.SimpleQueueService.NonExistentQueue" | "QueueDoesNotExist" => {
            let message = "the queue does not exist, or this identity may not see it";
            SourceError::new(ErrorKind::NotFound, message).into()
        }
        // By now the SDK has learnt the clock's error or dropped the key, so a second try differs.
        "ExpiredToken"
        | "InvalidSignature"
        | "SignatureDoesNotMatch"
        | "RequestExpired"
        | "RequestTimeTooSkewed" => transient(
            refused(ErrorKind::Unauthenticated)
                .with_fix("Check the secret key, its expiry and this machine's clock."),
        ),
        "InvalidClientTokenId"
        | "UnrecognizedClient"
        | "InvalidSecurity"
        | "IncompleteSignature"
        | "MissingAuthenticationToken"
        | "InvalidAccessKeyId"
        | "OptInRequired" => refused(ErrorKind::Unauthenticated)
            .with_fix("Check the access key, and that its account can use this region.")
            .into(),
        "AWS.SimpleQueueService.UnsupportedOperation" | "InvalidAction" | "UnknownOperation" => {
            refused(ErrorKind::Unsupported).into()
        }
        _ if status >= 500 => transient(refused(ErrorKind::Server)),
        _ if causes(error).any(|cause| cause.is::<hyper::Error>()) => transient(SourceError::new(
            ErrorKind::Connection,
            format!("the connection broke during the reply to {name}"),
        )),
        "" => {
            let message = format!("the reply to {name} ({answer}) is not one that AWS would send");
            SourceError::new(ErrorKind::InvalidReply, message).with_fix(CHECK_ENDPOINT).into()
        }
        _ => refused(ErrorKind::InvalidReply).into(),
    }
}

/// With no reply, the innermost cause is the resolver's, the socket's or TLS's own text.
fn unsent<E: Error + 'static>(name: &str, error: &SdkError<E>) -> Failure {
    let timed_out = match error {
        SdkError::DispatchFailure(failure) => failure.is_timeout(),
        other => matches!(other, SdkError::TimeoutError(_)),
    };
    let kind = if timed_out { ErrorKind::Timeout } else { ErrorKind::Connection };
    let cause = causes(error).last().map(ToString::to_string).unwrap_or_default();
    let error = SourceError::new(kind, format!("cannot reach AWS for {name}: {cause:.200}"));
    Failure { error: error.with_fix(CHECK_ENDPOINT), transient: !timed_out }
}
