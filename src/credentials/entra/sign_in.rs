//! Chooses a way to sign in, and asks it for one token.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use azure_core::cloud::{CloudConfiguration, CustomConfiguration};
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind as AzureErrorKind;
use azure_core::http::{ClientOptions, RetryOptions};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::Token;
use crate::config::entra::{Auth, Cloud, Method};
use crate::config::{FromText, Secret, SecretText};
use crate::credentials::read_secret;
use crate::model::{ErrorKind, SourceError};

const TIMEOUT: Duration = Duration::from_secs(30);

/// What a token is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    ServiceBus,
    /// Azure Database for PostgreSQL or MySQL.
    Database,
}

impl Audience {
    fn scope(self, cloud: Cloud) -> &'static str {
        match (self, cloud) {
            (Self::ServiceBus, _) => "https://servicebus.azure.net/.default",
            (_, Cloud::Public) => "https://ossrdbms-aad.database.windows.net/.default",
            (_, Cloud::Government) => "https://ossrdbms-aad.database.usgovcloudapi.net/.default",
            (_, Cloud::China) => "https://ossrdbms-aad.database.chinacloudapi.cn/.default",
        }
    }
}

fn cloud_of(host: &str) -> Cloud {
    match host.to_ascii_lowercase().trim_end_matches('.') {
        host if host.ends_with(".usgovcloudapi.net") => Cloud::Government,
        host if host.ends_with(".chinacloudapi.cn") => Cloud::China,
        _ => Cloud::Public,
    }
}

/// `auth:`, with its gaps filled from the environment.
pub(super) struct SignIn {
    pub method: Method,
    scope: &'static str,
    authority: CloudConfiguration,
    tenant_id: Option<String>,
    client_id: Option<String>,
    client_secret: Option<Secret>,
    token_file: Option<PathBuf>,
}

impl SignIn {
    pub fn new(
        auth: &Auth,
        audience: Audience,
        host: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let options = &auth.0;
        let has_cli = || {
            let path = variable("PATH").unwrap_or_default();
            std::env::split_paths(&path).any(|folder| folder.join("az").is_file())
        };
        // One method, never a chain: falling back would hide the real error and change identity.
        let method = match auth.method().unwrap_or(Method::Auto) {
            Method::Auto if variable("AZURE_CLIENT_SECRET").is_some() => Method::ClientSecret,
            Method::Auto if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() => {
                Method::WorkloadIdentity
            }
            Method::Auto if variable("IDENTITY_ENDPOINT").is_none() && has_cli() => {
                Method::AzureCli
            }
            Method::Auto => Method::ManagedIdentity,
            named => named,
        };
        let named_cloud = options.cloud.as_deref().copied();
        let cloud = named_cloud.unwrap_or_else(|| cloud_of(host));
        let authority_host = options.authority_host.as_deref().map(ToString::to_string);
        let inherited = variable("AZURE_AUTHORITY_HOST").filter(|_| named_cloud.is_none());
        let authority = match (authority_host.or(inherited), cloud) {
            (Some(host), _) => {
                let mut custom = CustomConfiguration::default();
                // Other Azure SDKs take the variable without its scheme.
                custom.authority_host =
                    if host.contains("://") { host } else { format!("https://{host}") };
                custom.into()
            }
            (None, Cloud::Public) => CloudConfiguration::AzurePublic,
            (None, Cloud::Government) => CloudConfiguration::AzureGovernment,
            (None, Cloud::China) => CloudConfiguration::AzureChina,
        };
        let inherited_secret =
            || SecretText::from_text(variable("AZURE_CLIENT_SECRET")?.trim()).ok();
        Self {
            method,
            scope: audience.scope(cloud),
            authority,
            tenant_id: options
                .tenant_id
                .as_deref()
                .cloned()
                .or_else(|| variable("AZURE_TENANT_ID")),
            client_id: options
                .client_id
                .as_deref()
                .cloned()
                .or_else(|| variable("AZURE_CLIENT_ID")),
            client_secret: (auth.client_secret().ok().flatten())
                .or_else(|| inherited_secret().map(Secret::Inline)),
            token_file: (options.token_file.as_deref().cloned())
                .or_else(|| variable("AZURE_FEDERATED_TOKEN_FILE").map(PathBuf::from)),
        }
    }

    pub async fn token(&self) -> Result<Token, SourceError> {
        let credential = self.credential()?;
        let token = tokio::time::timeout(TIMEOUT, credential.get_token(&[self.scope], None))
            .await
            .map_err(|_| self.failure(ErrorKind::Timeout, "no answer came in time"))?
            .map_err(|error| self.explain(&error))?;
        let expires_at = Timestamp::from_second(token.expires_on.unix_timestamp())
            .ok()
            .filter(|expiry| expiry.as_second() > 0)
            .ok_or_else(|| {
                self.failure(ErrorKind::InvalidReply, "the token has no valid expiry")
            })?;
        tracing::debug!(method = self.method.as_str(), %expires_at, "signed in to Entra ID");
        Ok(Token { secret: token.token.secret().into(), expires_at })
    }

    /// A new one each time, so that rotated files are read and no refused token stays cached.
    fn credential(&self) -> Result<Arc<dyn TokenCredential>, SourceError> {
        let client_options = ClientOptions {
            cloud: Some(Arc::new(self.authority.clone())),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };
        let tenant_id = || self.need(&self.tenant_id, "tenant_id", "AZURE_TENANT_ID");
        let client_id = || self.need(&self.client_id, "client_id", "AZURE_CLIENT_ID");
        let made: azure_core::Result<Arc<dyn TokenCredential>> = match self.method {
            Method::ClientSecret => {
                let secret =
                    self.need(&self.client_secret, "client_secret", "AZURE_CLIENT_SECRET")?;
                let secret = read_secret(&secret)?.expose_secret().to_owned().into();
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant_id()?, client_id()?, secret, Some(options))
                    .map(|c| c as _)
            }
            Method::WorkloadIdentity => {
                let file =
                    self.need(&self.token_file, "token_file", "AZURE_FEDERATED_TOKEN_FILE")?;
                // The library reads it too, but this error says what is wrong with the file.
                read_secret(&Secret::File(file.clone()))?;
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    client_id: Some(client_id()?),
                    tenant_id: Some(tenant_id()?),
                    token_file_path: Some(file),
                }))
                .map(|c| c as _)
            }
            Method::ManagedIdentity | Method::Auto => {
                let user_assigned_id = self.client_id.clone().map(UserAssignedId::ClientId);
                let options = ManagedIdentityCredentialOptions { user_assigned_id, client_options };
                ManagedIdentityCredential::new(Some(options)).map(|c| c as _)
            }
            Method::AzureCli => {
                let tenant_id = self.tenant_id.clone();
                let options = AzureCliCredentialOptions { tenant_id, ..Default::default() };
                AzureCliCredential::new(Some(options)).map(|c| c as _)
            }
        };
        let why = "the tenant, the authority host or this kind of host is not supported";
        made.map_err(|_| self.failure(ErrorKind::Unauthenticated, why))
    }

    fn need<T: Clone>(
        &self,
        value: &Option<T>,
        key: &str,
        variable: &str,
    ) -> Result<T, SourceError> {
        value.clone().ok_or_else(|| {
            self.failure(ErrorKind::Unauthenticated, &format!("there is no {key}"))
                .with_fix(format!("Set {variable}, or `{key}` under `auth:`."))
        })
    }

    /// Keeps only the status and Entra ID's numeric code: the library's text quotes reply bodies.
    fn explain(&self, error: &azure_core::Error) -> SourceError {
        let causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
        let kinds =
            causes.filter_map(|cause| Some(cause.downcast_ref::<azure_core::Error>()?.kind()));
        for kind in kinds {
            match kind {
                AzureErrorKind::HttpResponse { status, error_code, .. } => {
                    let status = u16::from(*status);
                    let code = error_code
                        .as_deref()
                        .and_then(|code| code.split(',').next()?.parse::<u32>().ok());
                    let code = code.map(|code| format!(", AADSTS{code}")).unwrap_or_default();
                    let kind = match status {
                        429 => ErrorKind::Throttled,
                        500.. => ErrorKind::Server,
                        _ => ErrorKind::Unauthenticated,
                    };
                    return self.failure(kind, &format!("the answer was HTTP {status}{code}"));
                }
                AzureErrorKind::Connection | AzureErrorKind::Io => {
                    return self
                        .failure(ErrorKind::Connection, "the token endpoint cannot be reached");
                }
                _ => {}
            }
        }
        self.failure(ErrorKind::Unauthenticated, "it gave no token")
    }

    fn failure(&self, kind: ErrorKind, why: &str) -> SourceError {
        let fix = match self.method {
            Method::ClientSecret => {
                "Check the tenant id and the client id, and that the secret has not expired."
            }
            Method::WorkloadIdentity => {
                "Check that the identity has a federated credential for this service account and issuer."
            }
            Method::AzureCli => {
                "Run `az login` with Azure CLI 2.54 or later, or name another method in `auth:`."
            }
            Method::ManagedIdentity | Method::Auto => {
                "Assign the identity to this host and give its client id if it is user-assigned, or name another method in `auth:`."
            }
        };
        SourceError::new(kind, format!("cannot sign in with {}: {why}", self.method.as_str()))
            .with_fix(fix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_yaml;

    fn sign_in(yaml: &str, host: &str, variables: &[(&str, &str)]) -> SignIn {
        let auth = parse_yaml(yaml, "auth.yml".as_ref()).unwrap();
        let variable = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
        SignIn::new(&auth, Audience::Database, host, variable)
    }

    #[test]
    fn the_variables_choose_the_method_unless_it_is_named() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("az"), "").unwrap();
        let variables = [
            ("AZURE_CLIENT_SECRET", "secret"),
            ("AZURE_FEDERATED_TOKEN_FILE", "token"),
            ("IDENTITY_ENDPOINT", "http://127.0.0.1:9"),
            ("PATH", folder.path().to_str().unwrap()),
        ];
        let chosen = [0, 1, 2, 3, 4].map(|first| sign_in("auto", "db", &variables[first..]).method);
        use Method::*;
        assert_eq!(
            chosen,
            [ClientSecret, WorkloadIdentity, ManagedIdentity, AzureCli, ManagedIdentity]
        );
        assert_eq!(sign_in("azure_cli", "db", &variables).method, AzureCli);
    }

    #[test]
    fn the_cloud_follows_the_host_unless_it_is_named() {
        let china = sign_in("auto", "shop.postgres.database.ChinaCloudApi.cn", &[]);
        assert_eq!(china.authority, CloudConfiguration::AzureChina);
        assert_eq!(china.scope, "https://ossrdbms-aad.database.chinacloudapi.cn/.default");
        assert_eq!(sign_in("auto", "db", &[]).authority, CloudConfiguration::AzurePublic);

        let variables = [("AZURE_AUTHORITY_HOST", "login.example.com")];
        let named = sign_in("{cloud: government}", "db", &variables);
        assert_eq!(named.authority, CloudConfiguration::AzureGovernment);
        assert_eq!(named.scope, "https://ossrdbms-aad.database.usgovcloudapi.net/.default");
        let inherited = sign_in("auto", "db", &variables).authority;
        assert!(
            matches!(inherited, CloudConfiguration::Custom(c) if c.authority_host == "https://login.example.com")
        );
    }
}
