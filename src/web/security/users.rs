//! Basic authentication against bcrypt hashes.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use tokio::sync::Semaphore;

/// bcrypt is slow on purpose, so wrong guesses get one core and no more.
static BCRYPT_TURN: Semaphore = Semaphore::const_new(1);

#[derive(Default)]
pub struct Users(BTreeMap<String, User>);

struct User {
    hash: String,
    /// Stands for the password once bcrypt has accepted it, so that scrapes never queue behind guesses.
    accepted: OnceLock<Digest>,
}

impl Users {
    pub fn new(hashes: BTreeMap<String, String>) -> Result<Self, String> {
        let users = hashes.into_iter().map(|(name, hash)| {
            let hash = hash.trim().to_owned();
            if !hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| (4..=31).contains(&parts.get_cost())) {
                return Err(format!(
                    "the password of {name:?} is not a bcrypt hash: make one with `htpasswd -nBC 10 USER`"
                ));
            }
            Ok((name, User { hash, accepted: OnceLock::new() }))
        });
        users.collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub async fn admit(&self, authorization: Option<&HeaderValue>) -> bool {
        let Some(any_user) = self.0.values().next() else {
            return true;
        };
        let Some((name, password)) = authorization.and_then(credentials) else {
            return false;
        };
        let Some(user) = self.0.get(&name) else {
            // Takes as long as a wrong password, so that timing does not tell which names exist.
            verify(password, any_user.hash.clone()).await;
            return false;
        };
        let offered = digest(&SHA256, format!("{}{password}", user.hash).as_bytes());
        let is_offered =
            |known: &Digest| verify_slices_are_equal(known.as_ref(), offered.as_ref()).is_ok();
        if user.accepted.get().is_some_and(is_offered) {
            return true;
        }
        let right = verify(password, user.hash.clone()).await;
        if right {
            user.accepted.get_or_init(|| offered);
        }
        right
    }
}

fn credentials(authorization: &HeaderValue) -> Option<(String, String)> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (name, password) = decoded.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| (name.to_owned(), password.to_owned()))
}

async fn verify(password: String, hash: String) -> bool {
    let turn = BCRYPT_TURN.acquire().await;
    let verified = tokio::task::spawn_blocking(move || {
        // Held here, because the work goes on if the client hangs up.
        let _turn = turn;
        bcrypt::verify(password, &hash)
    });
    matches!(verified.await, Ok(Ok(true)))
}
