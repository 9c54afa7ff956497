//! What all sources have in common.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Glob, Setting, outbox, servicebus, sqs};
use crate::model::{Name, System};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Defines a system's `Settings` with the keys that every source has, and `Settings::shared`.
/// serde's `flatten` would do this too, but it accepts unknown keys and loses line numbers.
macro_rules! source_settings {
    ($(#[$meta:meta])* min_interval = $seconds:literal; $($fields:tt)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        #[serde(deny_unknown_fields)]
        pub struct Settings {
            /// The `source` label, unique across all sources.
            name: $crate::config::Setting<$crate::config::SourceName>,
            /// Globs of the queues to watch. All by default.
            include: Option<Vec<$crate::config::Setting<$crate::config::Glob>>>,
            /// Globs of the queues to leave out. It wins over `include`.
            exclude: Option<Vec<$crate::config::Setting<$crate::config::Glob>>>,
            #[doc = concat!("The least time between two refreshes. Default ", $seconds, "s.")]
            min_interval: Option<$crate::config::Setting<std::time::Duration>>,
            /// The limit for one request or query. Default 10s.
            timeout: Option<$crate::config::Setting<std::time::Duration>>,
            $($fields)*
        }

        impl Settings {
            fn shared(&self, system: $crate::model::System) -> $crate::config::Common {
                let default_interval = std::time::Duration::from_secs($seconds);
                $crate::config::Common {
                    system,
                    name: self.name.value().0,
                    include: self.include.clone(),
                    exclude: self.exclude.clone().unwrap_or_default(),
                    min_interval: self.min_interval.as_deref().copied().unwrap_or(default_interval),
                    timeout: self.timeout.as_deref().copied().unwrap_or($crate::config::source::DEFAULT_TIMEOUT),
                    dead_letter_queues: None,
                }
            }
        }
    };
}

/// The settings of one system.
pub trait SystemSettings: DeserializeOwned + Into<SystemConfig> {
    /// Checks what no single key can. An error says what is wrong and how to fix it.
    fn check(&self) -> Result<Common, String>;

    /// The source that the environment describes, if any, as it would stand in a file. Secrets
    /// stay `${VARIABLE}` references.
    fn from_variables() -> Result<Option<serde_json::Value>, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Common {
    pub system: System,
    pub name: Name,
    pub include: Option<Vec<Setting<Glob>>>,
    pub exclude: Vec<Setting<Glob>>,
    pub min_interval: Duration,
    pub timeout: Duration,
    /// Replaces the usual names of dead-letter queues.
    pub dead_letter_queues: Option<Vec<Setting<Glob>>>,
}

impl Common {
    pub fn watches(&self, queue: &str) -> bool {
        let any = |globs: &[Setting<Glob>]| globs.iter().any(|glob| glob.matches(queue));
        self.include.as_deref().is_none_or(any) && !any(&self.exclude)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceConfig {
    pub common: Common,
    pub system: SystemConfig,
}

impl SourceConfig {
    pub(super) fn new(settings: impl SystemSettings) -> Result<Self, String> {
        let common = settings.check()?;
        if common.include.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                "an empty `include` would watch nothing; leave it out to watch everything".into()
            );
        }
        Ok(Self { common, system: settings.into() })
    }
}

macro_rules! systems {
    ($($variant:ident($settings:ty),)+) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum SystemConfig {
            $($variant(Box<$settings>),)+
        }

        $(impl From<$settings> for SystemConfig {
            fn from(settings: $settings) -> Self {
                Self::$variant(Box::new(settings))
            }
        })+
    };
}

systems! {
    ServiceBus(servicebus::Settings),
    Sqs(sqs::Settings),
    Outbox(outbox::Settings),
}
