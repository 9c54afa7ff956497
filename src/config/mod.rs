//! Text to checked settings.

#[macro_use]
mod source;

pub mod entra;
pub mod outbox;
mod queues;
mod secret;
pub mod servicebus;
mod shard;
pub mod sqs;
mod value;
mod variables;
mod yaml;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub use queues::{QueueEntries, QueueEntry};
pub use secret::{Secret, SecretText};
pub use source::{Common, SourceConfig, SystemConfig, SystemSettings};
pub use value::{FromText, Glob, Setting, SourceName};
pub use variables::{Described, assume_variable, describe_variables, variable};
pub use yaml::{Located, parse_yaml, read_text};

use crate::model::Shard;

/// Why a configuration was refused: where, what, and the fix. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    /// `FILE:LINE`, `FILE`, or "environment".
    pub place: String,
    pub message: String,
}

impl ConfigError {
    pub fn in_file(path: &Path, line: Option<u64>, message: impl Into<String>) -> Self {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self { place: format!("{}{line}", path.display()), message: message.into() }
    }
}

/// The configuration file of queuewatch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "queuewatch")]
struct File {
    /// Azure Service Bus namespaces.
    #[serde(default, deserialize_with = "yaml::list")]
    servicebus: Vec<Located<servicebus::Settings>>,
    /// Amazon SQS regions and accounts.
    #[serde(default, deserialize_with = "yaml::list")]
    sqs: Vec<Located<sqs::Settings>>,
    /// Databases with outbox or inbox tables.
    #[serde(default, deserialize_with = "yaml::list")]
    outbox: Vec<Located<outbox::Settings>>,
    /// Owners and objectives. For each setting, the first matching entry that has it wins.
    #[serde(default, deserialize_with = "yaml::list")]
    queues: Vec<Located<QueueEntry>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub sources: Vec<SourceConfig>,
    pub queues: QueueEntries,
}

impl Config {
    /// Reads the file or, without one, the variables.
    pub fn load(path: Option<&Path>) -> Result<Self, ConfigError> {
        match path {
            Some(path) => Self::parse(&Self::read(path)?, path),
            None => describe_variables()
                .map(|described| described.config)
                .map_err(|message| ConfigError { place: "environment".into(), message }),
        }
    }

    pub fn read(path: &Path) -> Result<String, ConfigError> {
        read_text(path).map_err(|problem| ConfigError::in_file(path, None, problem))
    }

    /// `path` names the text in errors, and relative paths in it start from that file's folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let file: File = parse_yaml(text, path)?;
        let at = |line, message| ConfigError::in_file(path, Some(line), message);

        let mut sources = Vec::new();
        let mut first_lines = HashMap::new();
        let listed = checked(file.servicebus).chain(checked(file.sqs)).chain(checked(file.outbox));
        for Located { line, value } in listed {
            let source = value.map_err(|message| at(line, message))?;
            let name = &source.common.name;
            if let Some(other) = first_lines.insert(name.clone(), line) {
                let (first, second) = (line.min(other), line.max(other));
                let message = format!(
                    "the source name `{name}` is also used on line {first}; give each source its own"
                );
                return Err(at(second, message));
            }
            sources.push(source);
        }
        if sources.is_empty() {
            let message = "there is no source; add a `servicebus:`, `sqs:` or `outbox:` list";
            return Err(ConfigError::in_file(path, None, message));
        }
        for Located { line, value: entry } in &file.queues {
            if let Some(source) =
                entry.source.as_deref().filter(|s| !first_lines.contains_key(&s.0))
            {
                let known: Vec<_> = sources.iter().map(|source| &*source.common.name).collect();
                let message =
                    format!("no source is named `{}`; use one of {}", source.0, known.join(", "));
                return Err(at(*line, message));
            }
        }
        let entries: Arc<[_]> = file.queues.into_iter().map(|entry| entry.value).collect();
        Ok(Self { sources, queues: QueueEntries(entries) })
    }

    /// Keeps the sources that belong to this process.
    #[must_use]
    pub fn for_shard(mut self, shard: Shard) -> Self {
        let owners = shard::assign(self.sources.iter().map(|s| &*s.common.name), shard.count);
        let mut owners = owners.into_iter();
        self.sources.retain(|_| owners.next() == Some(shard.index));
        self
    }

    /// The JSON Schema of the file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(File).to_value()
    }
}

fn checked<S: SystemSettings>(
    list: Vec<Located<S>>,
) -> impl Iterator<Item = Located<Result<SourceConfig, String>>> {
    list.into_iter()
        .map(|Located { line, value }| Located { line, value: SourceConfig::new(value) })
}
