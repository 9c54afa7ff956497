//! `auth:`, the way to sign in to Microsoft Entra ID.

use std::borrow::Cow;
use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::{FromText, Secret, SecretText, Setting};

/// Defines an enum that is written as one of a few words.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant,)+
        }

        impl FromText for $name {
            fn from_text(text: &str) -> Result<Self, String> {
                match text.to_ascii_lowercase().replace('-', "_").as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("write one of {}", [$($word),+].join(", "))),
                }
            }

            fn schema() -> Schema {
                json_schema!({"anyOf": [{"enum": [$($word),+]}, {"type": "string", "pattern": "\\$\\{"}]})
            }
        }
    };
}

choice! {
    Method {
        Auto = "auto",
        WorkloadIdentity = "workload_identity",
        ManagedIdentity = "managed_identity",
        ClientSecret = "client_secret",
        AzureCli = "azure_cli",
    }
}

impl Method {
    /// For messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Auto => "Entra ID",
            Self::WorkloadIdentity => "workload identity",
            Self::ManagedIdentity => "managed identity",
            Self::ClientSecret => "a client secret",
            Self::AzureCli => "the Azure CLI",
        }
    }
}

choice! {
    Cloud {
        Public = "public",
        Government = "government",
        China = "china",
    }
}

/// A method's name, or a map of [`Options`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Auth(pub Options);

/// Sign-in to Microsoft Entra ID. What is left out comes from the usual `AZURE_*` variables.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "EntraOptions")]
pub struct Options {
    /// By default, the one that the other keys or the variables point to.
    pub method: Option<Setting<Method>>,
    /// Default `AZURE_TENANT_ID`.
    pub tenant_id: Option<Setting<String>>,
    /// The application, or a user-assigned managed identity. Default `AZURE_CLIENT_ID`.
    pub client_id: Option<Setting<String>>,
    /// Default `AZURE_CLIENT_SECRET`.
    client_secret: Option<Setting<SecretText>>,
    /// A file that holds the client secret.
    client_secret_file: Option<Setting<PathBuf>>,
    /// Workload identity's federated token. Default `AZURE_FEDERATED_TOKEN_FILE`.
    pub token_file: Option<Setting<PathBuf>>,
    /// By default, the cloud that the service's host name belongs to.
    pub cloud: Option<Setting<Cloud>>,
    /// The sign-in address of any other cloud. Default `AZURE_AUTHORITY_HOST`.
    pub authority_host: Option<Setting<Url>>,
}

impl Auth {
    pub fn client_secret(&self) -> Result<Option<Secret>, String> {
        Secret::choose("client_secret", &self.0.client_secret, &self.0.client_secret_file)
    }

    /// The method that these settings ask for, by name or by giving its key.
    pub fn method(&self) -> Result<Method, String> {
        let implied = match (self.client_secret()?, &self.0.token_file) {
            (Some(_), Some(_)) => {
                return Err("`auth` has both a client secret and a `token_file`; keep one".into());
            }
            (Some(_), None) => Method::ClientSecret,
            (None, Some(_)) => Method::WorkloadIdentity,
            (None, None) => Method::Auto,
        };
        match self.0.method.as_deref().copied().unwrap_or(Method::Auto) {
            Method::Auto => Ok(implied),
            named if implied == Method::Auto || implied == named => Ok(named),
            named => Err(format!(
                "`auth` signs in with {} but has a key for {}; remove one",
                named.as_str(),
                implied.as_str()
            )),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        if self.0.authority_host.as_ref().is_some_and(|url| url.scheme() != "https") {
            return Err("`authority_host` must start with https://".into());
        }
        let fits = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        if [&self.0.tenant_id, &self.0.client_id]
            .into_iter()
            .flatten()
            .any(|id| !id.chars().all(fits))
        {
            return Err("`tenant_id` and `client_id` take an id, not a name or a secret".into());
        }
        self.method().map(drop)
    }
}

impl<'de> Deserialize<'de> for Auth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An untagged enum would lose the line number and the reason of an error.
        struct NameOrMap;

        impl<'de> de::Visitor<'de> for NameOrMap {
            type Value = Options;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a method such as workload_identity, or a map of settings")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Options, E> {
                let method = Setting::deserialize(StrDeserializer::<E>::new(text))?;
                Ok(Options { method: Some(method), ..Options::default() })
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Options, M::Error> {
                Options::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(NameOrMap).map(Self)
    }
}

impl JsonSchema for Auth {
    fn schema_name() -> Cow<'static, str> {
        "Auth".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [Method::schema(), generator.subschema_for::<Options>()]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_yaml;

    fn method(yaml: &str) -> Result<Method, String> {
        let auth: Auth = parse_yaml(yaml, "auth.yml".as_ref()).map_err(|e| e.to_string())?;
        auth.check()?;
        auth.method()
    }

    #[test]
    fn a_method_is_named_or_implied_by_its_key() {
        assert_eq!(method("Azure-CLI"), Ok(Method::AzureCli));
        assert_eq!(
            method("{method: managed_identity, client_id: 0123}"),
            Ok(Method::ManagedIdentity)
        );
        assert_eq!(method("{client_secret_file: secret}"), Ok(Method::ClientSecret));
        assert_eq!(method("{token_file: token}"), Ok(Method::WorkloadIdentity));
        assert_eq!(method("{cloud: china}"), Ok(Method::Auto));
    }

    #[test]
    fn a_mistake_is_named_without_its_value() {
        for (yaml, expected) in [
            ("hunter2~", "write one of auto, workload_identity"),
            ("{method: azure_cli, client_secret: hunter2~}", "remove one"),
            ("{client_secret: hunter2~, token_file: token}", "keep one"),
            ("{client_id: hunter2~}", "not a name or a secret"),
            ("{authority_host: 'http://localhost'}", "https://"),
            ("{secret: hunter2~}", "secret"),
        ] {
            let error = method(yaml).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{yaml}: {error}");
        }
    }
}
