//! The `servicebus:` list.

use std::path::PathBuf;

use super::{Common, Glob, Secret, SecretText, Setting, SystemSettings, variable};
use crate::model::System;

source_settings! {
    /// One Azure Service Bus namespace.
    #[schemars(rename = "ServiceBus")]
    min_interval = 30;
    connection_string: Option<Setting<SecretText>>,
    connection_string_file: Option<Setting<PathBuf>>,
    /// Globs of the queues that serve as dead-letter queues, in place of the usual names.
    dead_letter_queues: Option<Vec<Setting<Glob>>>,
}

impl SystemSettings for Settings {
    fn check(&self) -> Result<Common, String> {
        Secret::choose("connection_string", &self.connection_string, &self.connection_string_file)?;
        Ok(Common {
            dead_letter_queues: self.dead_letter_queues.clone(),
            ..self.shared(System::ServiceBus)
        })
    }

    fn from_variables() -> Result<Option<serde_json::Value>, String> {
        Ok(variable("SERVICEBUS_CONNECTION_STRING").map(|_| {
            serde_json::json!({"name": "servicebus", "connection_string": "${SERVICEBUS_CONNECTION_STRING}"})
        }))
    }
}
