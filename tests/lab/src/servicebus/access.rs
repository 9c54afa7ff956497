//! Verifies shared access signatures and bearer tokens.

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::namespace::{KEY_NAME, Namespace};
use crate::entra;

const SAS_PREFIX: &str = "SharedAccessSignature ";
const AUDIENCE: &str = "https://servicebus.azure.net";

/// What a valid token allows.
#[derive(Clone, Debug)]
pub(super) struct Grant {
    /// An entity's path, or nothing for the whole namespace.
    pub scope: String,
    pub expires: Timestamp,
}

impl Namespace {
    /// Checks a signature or a bare JSON web token. The error is the service's explanation.
    pub fn verify(&self, token: &str) -> Result<Grant, &'static str> {
        let grant = match token.strip_prefix(SAS_PREFIX) {
            Some(fields) => verify_signature(fields, &self.behaviour.key)
                .ok_or("InvalidSignature: The token has an invalid signature.")?,
            None => entra::verify(token)
                .filter(|claims| claims.audience.trim_end_matches('/') == AUDIENCE)
                .map(|claims| Grant { scope: String::new(), expires: claims.expires })
                .ok_or("claim is empty or token is invalid.")?,
        };
        if grant.expires <= self.now() {
            return Err("ExpiredToken: The token is expired.");
        }
        Ok(grant)
    }

    pub fn is_denied(&self, path: &str) -> bool {
        (self.behaviour.denied.iter()).any(|denied| covers(denied, path))
    }
}

fn verify_signature(fields: &str, key: &str) -> Option<Grant> {
    let field = |name| (fields.split('&')).find_map(|f| f.strip_prefix(name)?.strip_prefix('='));
    let (resource, expiry) = (field("sr")?, field("se")?);
    // As in any query string, a plus sign that the client left unescaped reads as a space.
    let presented = decode(&field("sig")?.replace('+', " "));
    let valid = decode(field("skn")?) == KEY_NAME && presented == sign(key, resource, expiry);
    valid.then_some(Grant {
        scope: path_of(&decode(resource)).to_owned(),
        expires: Timestamp::from_second(expiry.parse().ok()?).ok()?,
    })
}

fn sign(key: &str, encoded_resource: &str, expiry: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    let text = format!("{encoded_resource}\n{expiry}");
    STANDARD.encode(hmac::sign(&key, text.as_bytes()))
}

/// A ready `SharedAccessSignature ...` for a resource URI.
pub fn signature(key: &str, resource: &str, expires: Timestamp) -> String {
    let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let (resource, expiry) = (encode(resource), expires.as_second().to_string());
    let signed = encode(&sign(key, &resource, &expiry));
    format!("{SAS_PREFIX}sr={resource}&sig={signed}&se={expiry}&skn={KEY_NAME}")
}

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The entity path in an address, which may be a URI or the path alone.
pub(super) fn path_of(address: &str) -> &str {
    let path = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map_or("", |(_, path)| path),
        None => address,
    };
    path.split('?').next().unwrap_or(path).trim_matches('/')
}

/// Whether `path` is `scope` or lies under it.
pub(super) fn covers(scope: &str, path: &str) -> bool {
    let starts = (path.get(..scope.len())).is_some_and(|start| start.eq_ignore_ascii_case(scope));
    scope.is_empty() || starts && matches!(path.as_bytes().get(scope.len()), None | Some(b'/'))
}
