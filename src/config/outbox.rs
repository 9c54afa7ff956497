//! The `outbox:` list.

use std::path::PathBuf;

use super::{Common, Secret, SecretText, Setting, SystemSettings, variable};
use crate::model::System;

source_settings! {
    /// One database with outbox or inbox tables.
    #[schemars(rename = "Outbox")]
    min_interval = 10;
    url: Option<Setting<SecretText>>,
    url_file: Option<Setting<PathBuf>>,
}

impl SystemSettings for Settings {
    fn check(&self) -> Result<Common, String> {
        Secret::choose("url", &self.url, &self.url_file)?;
        Ok(self.shared(System::Outbox))
    }

    fn from_variables() -> Result<Option<serde_json::Value>, String> {
        Ok(variable("QUEUEWATCH_OUTBOX_URL")
            .map(|_| serde_json::json!({"name": "outbox", "url": "${QUEUEWATCH_OUTBOX_URL}"})))
    }
}
