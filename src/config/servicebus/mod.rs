//! The `servicebus:` list.

mod connection_string;

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

pub use connection_string::{ConnectionString, Credential};

use super::entra::{Auth, Cloud};
use super::{Common, FromText, Glob, Secret, SecretText, Setting, SystemSettings, variable};
use crate::model::{Name, System};

const DEFAULT_CREDITS: u32 = 100;
/// From one management read a second to a hundred times what a Standard namespace has.
const CREDITS: std::ops::RangeInclusive<u64> = 10..=100_000;
const DEFAULT_SURVEY_INTERVAL: Duration = Duration::from_secs(300);
const DEFAULT_ATTEMPT_PROPERTIES: [&str; 2] = ["RetryAttempt", "MT-Redelivery-Count"];

source_settings! {
    /// One Azure Service Bus namespace.
    #[schemars(rename = "ServiceBus")]
    min_interval = 30;
    /// With a key or a ready signature, as the Azure portal shows it.
    connection_string: Option<Setting<SecretText>>,
    /// A file that holds the connection string. It is read again when it changes.
    connection_string_file: Option<Setting<PathBuf>>,
    /// The namespace's name or host name, to sign in with Entra ID in place of a connection string.
    namespace: Option<Setting<Host>>,
    /// How to sign in to Entra ID. By default, the way that the `AZURE_*` variables point to.
    auth: Option<Auth>,
    /// Queues, topics and `TOPIC/subscriptions/NAME` to read one by one, for a credential that cannot list.
    #[serde(default)]
    pub entities: Vec<Setting<EntityPath>>,
    /// Whether to peek, which gives ages, reasons, flow and retries. Default true.
    peek: Option<Setting<bool>>,
    /// Peek through port 443 in place of 5671. Default false.
    pub websockets: Option<Setting<bool>>,
    /// The most to spend of the namespace's credits, of which Standard has 1,000. Default 100.
    credits_per_second: Option<Setting<u64>>,
    /// How often to read percentiles, retries and unchanged dead letters again. Default 5m.
    survey_interval: Option<Setting<Duration>>,
    /// Dead-letter reasons that may become label values although they are not identifiers.
    #[serde(default)]
    pub dead_letter_reasons: Vec<Setting<Name>>,
    /// Message properties that hold a retry's number. Default RetryAttempt and MT-Redelivery-Count.
    attempt_properties: Option<Vec<Setting<String>>>,
    /// Globs of the queues that serve as dead-letter queues, in place of the usual names.
    dead_letter_queues: Option<Vec<Setting<Glob>>>,
    /// The management API's address, for an emulator or a proxy: http or https.
    pub management_url: Option<Setting<Url>>,
    /// The address to peek at, for an emulator or a proxy: amqp, amqps, ws or wss.
    pub amqp_url: Option<Setting<Url>>,
}

/// Where the namespace and its credential come from.
pub enum Connection {
    String(Secret),
    Host(String),
}

impl Settings {
    pub fn connection(&self) -> Result<Connection, String> {
        let (inline, file) = (&self.connection_string, &self.connection_string_file);
        match (Secret::choose("connection_string", inline, file)?, &self.namespace) {
            (Some(secret), None) => Ok(Connection::String(secret)),
            (None, Some(host)) => {
                Ok(Connection::Host(host.in_cloud(self.auth().0.cloud.as_deref())))
            }
            (Some(_), Some(_)) => {
                Err("a connection string and `namespace` are both set; keep one".into())
            }
            (None, None) => Err(
                "there is no way to connect; set `connection_string`, or `namespace` for Entra ID"
                    .into(),
            ),
        }
    }

    pub fn auth(&self) -> Auth {
        self.auth.clone().unwrap_or_default()
    }

    pub fn peek(&self) -> bool {
        self.peek.as_ref().is_none_or(Setting::value)
    }

    pub fn credits_per_second(&self) -> u32 {
        self.credits_per_second.as_ref().map_or(DEFAULT_CREDITS, |credits| credits.0 as u32)
    }

    pub fn survey_interval(&self) -> Duration {
        self.survey_interval.as_ref().map_or(DEFAULT_SURVEY_INTERVAL, Setting::value)
    }

    pub fn attempt_properties(&self) -> Vec<String> {
        match &self.attempt_properties {
            Some(names) => names.iter().map(Setting::value).collect(),
            None => DEFAULT_ATTEMPT_PROPERTIES.map(String::from).into(),
        }
    }
}

impl SystemSettings for Settings {
    fn check(&self) -> Result<Common, String> {
        self.auth().check()?;
        if let Connection::String(Secret::Inline(text)) = self.connection()? {
            let credential = ConnectionString::parse(text.expose())?.credential;
            if self.auth.is_some() && !matches!(credential, Credential::Entra) {
                return Err(
                    "the connection string has its own credential, so `auth` would do nothing; \
                            remove it, or use `namespace`"
                        .into(),
                );
            }
        }
        if self.credits_per_second.as_deref().is_some_and(|credits| !CREDITS.contains(credits)) {
            return Err(
                "`credits_per_second` must be from 10, the cost of one read, to 100000".into()
            );
        }
        for (key, url, schemes) in [
            ("management_url", &self.management_url, &["http", "https"][..]),
            ("amqp_url", &self.amqp_url, &["amqp", "amqps", "ws", "wss"]),
        ] {
            if url.as_ref().is_some_and(|url| !schemes.contains(&url.scheme())) {
                return Err(format!("the scheme of `{key}` must be one of {}", schemes.join(", ")));
            }
        }
        Ok(Common {
            dead_letter_queues: self.dead_letter_queues.clone(),
            ..self.shared(System::ServiceBus)
        })
    }

    fn from_variables() -> Result<Option<serde_json::Value>, String> {
        const STRING: &str = "SERVICEBUS_CONNECTION_STRING";
        const NAMESPACE: &str = "QUEUEWATCH_SERVICEBUS_NAMESPACE";
        let (name, host) = match (variable(STRING), variable(NAMESPACE)) {
            (Some(text), _) => (STRING, ConnectionString::parse(&text).map(|parsed| parsed.host)),
            (None, Some(text)) => (NAMESPACE, Host::from_text(&text).map(|host| host.0)),
            (None, None) => return Ok(None),
        };
        let host = host.map_err(|problem| format!("{name}: {problem}"))?;
        let short = host.split_once(".servicebus.").map_or(&*host, |(short, _)| short);
        let mut source = serde_json::json!({"name": short});
        for (name, key) in [
            (STRING, "connection_string"),
            (NAMESPACE, "namespace"),
            ("QUEUEWATCH_CREDITS_PER_SECOND", "credits_per_second"),
            ("QUEUEWATCH_SERVICEBUS_MANAGEMENT_URL", "management_url"),
            ("QUEUEWATCH_SERVICEBUS_AMQP_URL", "amqp_url"),
        ] {
            if variable(name).is_some() {
                source[key] = format!("${{{name}}}").into();
            }
        }
        if let Some(list) = variable("QUEUEWATCH_SERVICEBUS_ENTITIES") {
            source["entities"] = list.split(',').filter(|path| !path.trim().is_empty()).collect();
        }
        Ok(Some(source))
    }
}

/// A namespace's name or host name, which may be written as its URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Host(String);

impl Host {
    fn in_cloud(&self, cloud: Option<&Cloud>) -> String {
        let suffix = match cloud {
            _ if self.0.contains(['.', ':']) || self.0 == "localhost" => "",
            Some(Cloud::Public) | None => ".servicebus.windows.net",
            Some(Cloud::Government) => ".servicebus.usgovcloudapi.net",
            Some(Cloud::China) => ".servicebus.chinacloudapi.cn",
        };
        [&self.0, suffix].concat()
    }
}

impl FromText for Host {
    fn from_text(text: &str) -> Result<Self, String> {
        let problem =
            "write the namespace's name or host name alone, such as shop.servicebus.windows.net";
        connection_string::endpoint(text).map(|(host, _)| Self(host)).ok_or(problem.into())
    }
}

/// The exact path of one entity.
#[derive(Clone, Debug, PartialEq)]
pub struct EntityPath(pub Name);

impl FromText for EntityPath {
    fn from_text(text: &str) -> Result<Self, String> {
        let path = text.trim_matches('/');
        let fits = |c: char| c.is_alphanumeric() || "._-/~".contains(c);
        if !path.chars().all(fits) || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(
                "write an entity's exact name, such as orders or events/subscriptions/audit; \
                        patterns belong in `include`"
                    .into(),
            );
        }
        Name::from_text(path).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_yaml;

    fn checked(keys: &str) -> Result<Settings, String> {
        let settings: Settings = parse_yaml(&format!("{{name: a, {keys}}}"), "a.yml".as_ref())
            .map_err(|e| e.to_string())?;
        settings.check().map(|_| settings)
    }

    #[test]
    fn a_namespace_may_be_written_in_any_usual_way() {
        for (keys, expected) in [
            ("namespace: Shop", "shop.servicebus.windows.net"),
            (
                "namespace: 'https://shop.servicebus.windows.net:443/'",
                "shop.servicebus.windows.net",
            ),
            ("namespace: shop, auth: {cloud: china}", "shop.servicebus.chinacloudapi.cn"),
        ] {
            let connection = checked(keys).unwrap().connection().unwrap();
            assert!(matches!(connection, Connection::Host(host) if host == expected), "{keys}");
        }
    }

    #[test]
    fn a_mistake_is_named_without_its_value() {
        let string = "'Endpoint=sb://a/;SharedAccessKeyName=b;SharedAccessKey=hunter2'";
        for (keys, expected) in [
            ("peek: true".into(), "no way to connect"),
            (format!("namespace: {string}"), "host name alone"),
            (format!("namespace: a, connection_string: {string}"), "keep one"),
            (format!("auth: azure_cli, connection_string: {string}"), "would do nothing"),
            ("connection_string: hunter2".into(), "Endpoint="),
            ("namespace: a, credits_per_second: 9".into(), "from 10"),
            ("namespace: a, amqp_url: 'https://hunter2'".into(), "amqps"),
            ("namespace: a, entities: ['orders*']".into(), "`include`"),
        ] {
            let error = checked(&keys).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{keys}: {error}");
        }
    }
}
