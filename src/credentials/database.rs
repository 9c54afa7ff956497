//! Signing in to a database: with a password, an RDS IAM token or an Entra ID token.

use std::cell::RefCell;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::entra::{Audience, TokenProvider};
use super::{aws, read_secret};
use crate::config::outbox::{Address, Settings, Tls};
use crate::model::{ErrorKind, SourceError};

/// The longest that RDS accepts.
const RDS_TOKEN_LIFETIME: Duration = Duration::from_secs(900);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct SignIn {
    settings: Settings,
    entra: RefCell<Option<TokenProvider>>,
    aws: OnceCell<SdkConfig>,
}

fn unauthenticated(message: impl ToString) -> SourceError {
    SourceError::new(ErrorKind::Unauthenticated, message.to_string())
}

impl SignIn {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), entra: RefCell::new(None), aws: OnceCell::new() }
    }

    /// The connection string as it is now.
    pub fn url(&self) -> Result<SecretString, SourceError> {
        read_secret(&self.settings.url().map_err(unauthenticated)?)
    }

    /// The address for one new connection, with the current password or a fresh token.
    pub async fn address(&self, url: &SecretString) -> Result<Address, SourceError> {
        let unusable =
            |error| SourceError::new(ErrorKind::Unsupported, format!("`url_file`: {error}"));
        let mut address = Address::parse(url.expose_secret()).map_err(unusable)?;
        if let Some(password) = self.settings.password().map_err(unauthenticated)? {
            address.password = Some(read_secret(&password)?);
        } else if let Some(auth) = &self.settings.auth {
            address.tls = tls_for_token(&address)?;
            let new = || TokenProvider::new(auth, Audience::Database, &address.host);
            let provider = self.entra.borrow_mut().get_or_insert_with(new).clone();
            address.password = Some(provider.token().await?.secret);
        } else if *self.settings.rds_iam {
            address.tls = tls_for_token(&address)?;
            address.password = Some(Box::pin(self.rds_token(&address)).await?);
        }
        Ok(address)
    }

    /// Call this when a connection could not be made.
    pub fn failed(&self, error: &SourceError) {
        if let Some(provider) =
            self.entra.borrow().as_ref().filter(|_| error.kind == ErrorKind::Unauthenticated)
        {
            provider.forget();
        }
    }

    async fn rds_token(&self, address: &Address) -> Result<SecretString, SourceError> {
        let settings = &self.settings;
        let identity = aws::Identity {
            region: settings.region.as_deref().map(String::as_str).or(region_of(&address.host)),
            profile: settings.profile.as_deref().map(String::as_str),
            role_arn: settings.role_arn.as_deref().map(String::as_str),
            ..aws::Identity::default()
        };
        let config = self.aws.get_or_init(|| identity.load()).await;
        let region = config.region().ok_or_else(|| {
            unauthenticated("the database's region is unknown").with_fix("Set `region`.")
        })?;
        let missing = || unauthenticated("no AWS credentials were found");
        let credentials =
            config.credentials_provider().ok_or_else(missing)?.provide_credentials().await;
        let credentials = credentials
            .map_err(|error| aws::explain(&error).map_or_else(missing, unauthenticated))?;
        let token = presign(address, region.as_ref(), credentials, SystemTime::now());
        token.ok_or_else(|| {
            unauthenticated("an RDS token needs a host and a user").with_fix("Give both in `url`.")
        })
    }
}

/// The server gets a token as a clear password, so it must prove its name. Only a proxy on this
/// machine, such as a sidecar, may go without.
fn tls_for_token(address: &Address) -> Result<Tls, SourceError> {
    let is_local = address.is_socket()
        || address.host == "localhost"
        || address.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    match address.tls {
        Tls::Off if is_local => Ok(Tls::Off),
        Tls::Off => Err(unauthenticated("a token is never sent without TLS")
            .with_fix("Remove the TLS mode from `url`.")),
        _ => Ok(Tls::VerifyHost),
    }
}

/// From `NAME.ID.REGION.rds.amazonaws.com`, or `NAME.ID.rds.REGION.amazonaws.com.cn`.
fn region_of(host: &str) -> Option<&str> {
    host.split_once(".amazonaws.")?.0.rsplit('.').find(|label| *label != "rds")
}

/// An RDS token is a presigned URL without its scheme.
fn presign(
    address: &Address,
    region: &str,
    credentials: Credentials,
    now: SystemTime,
) -> Option<SecretString> {
    let user = utf8_percent_encode(address.user.as_deref()?, RESERVED);
    let mut token = format!("{}:{}/?Action=connect&DBUser={user}", address.host, address.port);
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(RDS_TOKEN_LIFETIME);
    let identity = credentials.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("rds-db")
        .time(now)
        .settings(settings)
        .build()
        .ok()?;
    let request = SignableRequest::new(
        "GET",
        format!("https://{token}"),
        std::iter::empty(),
        SignableBody::Bytes(&[]),
    )
    .ok()?;
    for (name, value) in sign(request, &parameters.into()).ok()?.output().params() {
        token += &format!("&{name}={}", utf8_percent_encode(value, RESERVED));
    }
    Some(token.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_comes_from_the_host() {
        assert_eq!(region_of("db.cluster-x.eu-west-1.rds.amazonaws.com"), Some("eu-west-1"));
        assert_eq!(region_of("db.x.rds.cn-north-1.amazonaws.com.cn"), Some("cn-north-1"));
        assert_eq!(region_of("db.internal"), None);
    }

    #[test]
    fn a_token_needs_a_verified_server_or_a_local_one() {
        let tls = |url| tls_for_token(&Address::parse(url).unwrap()).ok();
        assert_eq!(tls("postgres://u@db.internal/d?sslmode=require"), Some(Tls::VerifyHost));
        assert_eq!(tls("postgres://u@db.internal/d?sslmode=disable"), None);
        assert_eq!(tls("postgres://u@127.0.0.1/d?sslmode=disable"), Some(Tls::Off));
    }
}
