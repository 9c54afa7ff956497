//! Access tokens from Microsoft Entra ID, shared by all of a source's requests and renewed early.

mod sign_in;

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::config::entra::{Auth, Method};
use crate::model::SourceError;
pub use sign_in::Audience;
use sign_in::SignIn;

/// The least time between two sign-ins, whatever fails and however many callers there are.
const PAUSE: Duration = Duration::from_secs(2);
const RENEW_BEFORE: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug)]
pub struct Token {
    pub secret: SecretString,
    pub expires_at: Timestamp,
}

/// These follow the wall clock, as the token does: the monotonic clock stops while a laptop sleeps.
struct Held {
    token: Token,
    renew_at: Timestamp,
    /// Short of the expiry, so that the token outlasts the request that carries it.
    use_until: Timestamp,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    /// How the last sign-in ended, and when.
    last: Option<(Result<Token, SourceError>, Instant)>,
    signing_in: bool,
}

impl State {
    fn usable(&self, now: Timestamp) -> Option<Token> {
        self.held.as_ref().filter(|held| now < held.use_until).map(|held| held.token.clone())
    }

    /// Whether the caller is the one to start a sign-in.
    fn claim(&mut self, now: Timestamp) -> bool {
        let due = self.held.as_ref().is_none_or(|held| held.renew_at <= now);
        let rested = self.last.as_ref().is_none_or(|(_, ended)| ended.elapsed() >= PAUSE);
        let claimed = due && rested && !self.signing_in;
        self.signing_in |= claimed;
        claimed
    }

    fn record(&mut self, outcome: Result<Token, SourceError>, now: Timestamp) {
        match &outcome {
            Ok(token) => {
                let margin = RENEW_BEFORE.min(now.duration_until(token.expires_at).abs() / 2);
                self.held = Some(Held {
                    token: token.clone(),
                    renew_at: token.expires_at - margin,
                    use_until: token.expires_at - margin / 2,
                });
            }
            Err(error) if self.usable(now).is_some() => {
                tracing::warn!(%error, "cannot renew the token yet; using the current one");
            }
            Err(_) => {}
        }
        self.last = Some((outcome, Instant::now()));
        self.signing_in = false;
    }
}

#[derive(Clone)]
pub struct TokenProvider {
    sign_in: Arc<SignIn>,
    state: watch::Sender<State>,
}

impl TokenProvider {
    /// Signs in only once a token is asked for. `host` is the service's, and tells its cloud.
    pub fn new(auth: &Auth, audience: Audience, host: &str) -> Self {
        let sign_in = SignIn::new(auth, audience, host, crate::config::variable);
        Self { sign_in: Arc::new(sign_in), state: watch::Sender::default() }
    }

    pub fn method(&self) -> Method {
        self.sign_in.method
    }

    /// Waits only when there is no usable token, so an outage of Entra ID costs nothing until the
    /// current one ends.
    pub async fn token(&self) -> Result<Token, SourceError> {
        let now = Timestamp::now();
        if self.state.send_if_modified(|state| state.claim(now)) {
            // Its own task, so that a slow sign-in outlives a caller's deadline and serves the next.
            let Self { sign_in, state } = self.clone();
            tokio::spawn(async move {
                let outcome = sign_in.token().await;
                state.send_modify(|state| state.record(outcome, Timestamp::now()));
            });
        }
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| !state.signing_in || state.usable(now).is_some());
        let state = state.await.expect("this provider holds the sender");
        match (state.usable(now), &state.last) {
            (Some(token), _) => Ok(token),
            (None, last) => last.as_ref().expect("a sign-in has ended").0.clone(),
        }
    }

    /// Call this when the service refuses the token.
    pub fn forget(&self) {
        self.state.send_modify(|state| state.held = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ErrorKind;

    fn at(minutes: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes)
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_early_and_kept_while_renewal_fails() {
        let mut state = State::default();
        assert!(state.claim(at(0)));
        assert!(!state.claim(at(0)), "one sign-in serves every caller");
        state.record(Ok(Token { secret: "first".into(), expires_at: at(60) }), at(0));
        tokio::time::advance(PAUSE).await;
        assert!(!state.claim(at(54)));
        assert!(state.claim(at(55)));

        state.record(Err(SourceError::new(ErrorKind::Server, "down")), at(55));
        assert!(!state.claim(at(55)), "a failure is not retried at once");
        assert!(state.usable(at(57)).is_some());
        assert!(state.usable(at(58)).is_none());
        tokio::time::advance(PAUSE).await;
        assert!(state.claim(at(58)));
    }
}
