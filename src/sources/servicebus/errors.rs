//! Failures in our own words. What the service says is matched but never repeated, since it can
//! echo a token or a message.

use std::error::Error;

use url::Url;

use crate::model::{ErrorKind, SourceError};

/// What a request needs.
#[derive(Clone, Copy)]
pub enum Right {
    Read,
    Peek,
}

/// A refusal over HTTP or AMQP, which share their status codes and explanations.
pub fn refusal(status: u16, explanation: &str, right: Right) -> SourceError {
    let explanation = explanation.to_ascii_lowercase();
    let says = |words: &str| explanation.contains(words);
    let (kind, message, fix) = match status {
        429 | 503 => (
            ErrorKind::Throttled,
            "the namespace is throttling requests",
            "Lower `credits_per_second`, or find what else spends the namespace's credits.",
        ),
        401 | 403 if says("ip has been prevented") => (
            ErrorKind::Denied,
            "the namespace's firewall refuses this address",
            "Allow the address in the namespace's network rules, or use its private endpoint.",
        ),
        401 if says("expired") => (
            ErrorKind::Unauthenticated,
            "the token or signature has expired",
            "Replace the signature, or use a connection string with a key.",
        ),
        401 if says("required") || says("authorization failed") => match right {
            Right::Read => (
                ErrorKind::Denied,
                "the credential may not read entities",
                "Give the key's policy the Manage right, or the identity the role Azure Service Bus \
                 Data Receiver on the namespace. With rights on single entities, name them under `entities`.",
            ),
            Right::Peek => (
                ErrorKind::Denied,
                "the credential may not peek",
                "Give the key's policy the Listen right, or the identity the role Azure Service Bus \
                 Data Receiver; or set `peek: false`.",
            ),
        },
        401 => (
            ErrorKind::Unauthenticated,
            "the namespace refused the credential",
            "Check that the key or identity belongs to this namespace and has not been rotated, and \
             that the namespace allows its kind of authentication.",
        ),
        404 | 410 => return SourceError::new(ErrorKind::NotFound, "the entity no longer exists"),
        _ if says("auto-forwarding") => return forwarding(),
        400 | 403 if says("disabled") => {
            return SourceError::new(ErrorKind::Unsupported, "the entity or namespace is disabled");
        }
        _ => {
            let message = format!("the namespace answered with status {status}");
            return SourceError::new(ErrorKind::Server, message);
        }
    };
    SourceError::new(kind, message).with_fix(fix)
}

pub fn forwarding() -> SourceError {
    SourceError::new(ErrorKind::Unsupported, "an entity that auto-forwards cannot be peeked")
        .with_fix(
            "If messages stay here, check that the destination exists, is enabled and has room.",
        )
}

/// A failure of name resolution, TCP or TLS.
pub fn unreachable(url: &Url, error: &(dyn Error + 'static)) -> SourceError {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    let message = format!("the connection to {} failed: {cause}", origin(url));
    SourceError::new(ErrorKind::Connection, message).with_fix(network_fix(url))
}

pub fn network_fix(url: &Url) -> &'static str {
    match url.scheme() {
        "amqps" => {
            "Open port 5671 to the namespace, or set `websockets: true` to peek through port 443."
        }
        _ => "Check the namespace's name, its network rules and the network path to it.",
    }
}

/// Without the user, password or path that a configured address may have.
pub fn origin(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort])
}
