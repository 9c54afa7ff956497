//! What every request to one namespace needs: its address, a token, credits and the time.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::clock::BrokerClock;
use super::credits::Credits;
use crate::config::Common;
use crate::config::servicebus::{Connection, ConnectionString, Credential, Settings};
use crate::credentials::entra::{Audience, TokenProvider};
use crate::credentials::read_secret;
use crate::model::{ErrorKind, Name, SourceError};
use crate::sources::Context;
use crate::sources::budget::Meter;

pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const SIGNATURE_LIFETIME: Duration = Duration::from_secs(3600);
const EMULATOR_MANAGEMENT_PORT: u16 = 5300;
/// However short the interval, a round of work gets this long before it counts as late.
const LEAST_WORKING_TIME: Duration = Duration::from_secs(5);

pub struct Namespace {
    pub common: Common,
    pub settings: Settings,
    pub meter: Rc<Meter>,
    pub credits: Credits,
    pub clock: BrokerClock,
    entra: OnceCell<TokenProvider>,
}

pub struct Endpoints {
    /// The namespace's own name, also behind a proxy.
    pub host: String,
    pub management: Url,
    pub amqp: Url,
}

pub struct Token {
    pub text: SecretString,
    pub is_bearer: bool,
    /// The URI that it was asked for.
    pub resource: String,
    pub lifetime: Duration,
}

impl Namespace {
    pub fn new(settings: &Settings, Context { common, meter, clock }: Context) -> Self {
        Self {
            credits: Credits::new(
                settings.credits_per_second(),
                common.min_interval,
                meter.clone(),
            ),
            settings: settings.clone(),
            common,
            meter,
            clock: BrokerClock::new(clock),
            entra: OnceCell::new(),
        }
    }

    /// How long a round of work may take and still be over when the next is due.
    pub fn working_time(&self) -> Duration {
        self.common.min_interval.mul_f64(0.9).max(LEAST_WORKING_TIME)
    }

    /// Counts an error that did not come from a request.
    pub fn counted(&self, error: SourceError) -> SourceError {
        self.meter.error(error.kind);
        error
    }

    /// Read for each use, so that a rotated file needs no restart.
    fn connection_string(&self) -> Result<ConnectionString, SourceError> {
        let unusable = |problem: String| SourceError::new(ErrorKind::Unauthenticated, problem);
        let parsed =
            self.settings.connection().map_err(unusable).and_then(|connection| match connection {
                Connection::Host(host) => Ok(ConnectionString::for_entra(host)),
                Connection::String(secret) => {
                    ConnectionString::parse(read_secret(&secret)?.expose_secret()).map_err(unusable)
                }
            });
        parsed.map_err(|error| self.counted(error))
    }

    /// The entities to read one by one. With none, the namespace is listed.
    pub fn named_entities(&self) -> Result<Vec<Name>, SourceError> {
        Ok(match &*self.settings.entities {
            [] => self.connection_string()?.entity.into_iter().collect(),
            paths => paths.iter().map(|path| path.value().0).collect(),
        })
    }

    pub fn endpoints(&self) -> Result<Endpoints, SourceError> {
        let string = self.connection_string()?;
        let websockets = self.settings.websockets.as_deref().copied().unwrap_or(string.websockets);
        let [management, amqp] = default_urls(&string, websockets);
        let choose = |configured: Option<&Url>, default: String| {
            configured.cloned().or_else(|| default.parse().ok()).ok_or_else(|| {
                self.counted(SourceError::new(
                    ErrorKind::Connection,
                    "the namespace's host name is not valid",
                ))
            })
        };
        Ok(Endpoints {
            management: choose(self.settings.management_url.as_deref(), management)?,
            amqp: choose(self.settings.amqp_url.as_deref(), amqp)?,
            host: string.host,
        })
    }

    /// A signature is made for the one path, since a key may belong to a single entity.
    pub async fn token(&self, scheme: &str, path: &str) -> Result<Token, SourceError> {
        let ConnectionString { host, credential, .. } = self.connection_string()?;
        let resource =
            format!("{scheme}://{host}/{}", if path.starts_with('$') { "" } else { path });
        let (text, is_bearer, lifetime) = match credential {
            Credential::Key { name, key } => {
                let expiry = self.clock.now() / 1000 + SIGNATURE_LIFETIME.as_secs() as i64;
                (sign(&resource, &name, &key, expiry), false, SIGNATURE_LIFETIME)
            }
            Credential::Signature(text) => (text, false, SIGNATURE_LIFETIME),
            Credential::Entra => {
                let provider =
                    || TokenProvider::new(&self.settings.auth(), Audience::ServiceBus, &host);
                let signing_in = tokio::time::timeout(
                    self.common.timeout,
                    self.entra.get_or_init(provider).token(),
                );
                let late =
                    |_| Err(SourceError::new(ErrorKind::Timeout, "Entra ID gave no token in time"));
                let token =
                    signing_in.await.unwrap_or_else(late).map_err(|error| self.counted(error))?;
                let left = jiff::Timestamp::now().duration_until(token.expires_at);
                (token.secret, true, left.try_into().unwrap_or_default())
            }
        };
        Ok(Token { text, is_bearer, resource, lifetime })
    }

    /// Repeats a request after the faults that a second try can cure: a connection that went stale,
    /// a token that ran out or was signed on a wrong clock, and throttling, after a pause.
    pub async fn retrying<T>(
        &self,
        attempt: impl AsyncFn() -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let mut tries = 0;
        loop {
            let outcome = attempt().await;
            tries += 1;
            let allowed = match outcome.as_ref().map_err(|error| error.kind) {
                Ok(_) => {
                    self.credits.backoff.succeeded();
                    1
                }
                Err(ErrorKind::Throttled) => {
                    self.credits.backoff.throttled();
                    3
                }
                Err(ErrorKind::Unauthenticated) => {
                    if let Some(provider) = self.entra.get() {
                        provider.forget();
                    }
                    2
                }
                Err(ErrorKind::Connection) => 2,
                Err(_) => 1,
            };
            if tries >= allowed {
                return outcome;
            }
        }
    }
}

fn default_urls(string: &ConnectionString, websockets: bool) -> [String; 2] {
    let host = &string.host;
    if string.emulator {
        // Microsoft's guide gives the emulator one connection string for each of its two ports.
        let port = string.port.filter(|port| *port != EMULATOR_MANAGEMENT_PORT).unwrap_or(5672);
        [format!("http://{host}:{EMULATOR_MANAGEMENT_PORT}"), format!("amqp://{host}:{port}")]
    } else {
        [
            format!("https://{host}"),
            format!("{}://{host}", if websockets { "wss" } else { "amqps" }),
        ]
    }
}

/// The key is used as its text, although it looks like base64.
fn sign(resource: &str, key_name: &str, key: &SecretString, expiry: i64) -> SecretString {
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let resource = encode(resource);
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.expose_secret().as_bytes());
    let signature =
        encode(&STANDARD.encode(hmac::sign(&key, format!("{resource}\n{expiry}").as_bytes())));
    format!(
        "SharedAccessSignature sr={resource}&sig={signature}&se={expiry}&skn={}",
        encode(key_name)
    )
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_follow_the_connection_string() {
        let urls = |rest: &str, websockets| {
            let text = format!("SharedAccessKeyName=a;SharedAccessKey=b;Endpoint=sb://{rest}");
            default_urls(&ConnectionString::parse(&text).unwrap(), websockets)
        };
        assert_eq!(urls("shop.example/", false), ["https://shop.example", "amqps://shop.example"]);
        assert_eq!(urls("shop.example/", true)[1], "wss://shop.example");
        for port in ["", ":5300", ":5672"] {
            let emulator = urls(&format!("localhost{port};UseDevelopmentEmulator=true"), false);
            assert_eq!(emulator, ["http://localhost:5300", "amqp://localhost:5672"]);
        }
    }
}
