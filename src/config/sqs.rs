//! The `sqs:` list.

use super::{Common, Glob, Setting, SystemSettings, variable};
use crate::model::System;

source_settings! {
    /// The Amazon SQS queues of one region and account.
    #[schemars(rename = "Sqs")]
    min_interval = 60;
    pub region: Setting<String>,
    /// Globs of the queues that serve as dead-letter queues, in place of the usual names.
    dead_letter_queues: Option<Vec<Setting<Glob>>>,
}

impl SystemSettings for Settings {
    fn check(&self) -> Result<Common, String> {
        Ok(Common {
            dead_letter_queues: self.dead_letter_queues.clone(),
            ..self.shared(System::Sqs)
        })
    }

    fn from_variables() -> Result<Option<serde_json::Value>, String> {
        Ok(variable("QUEUEWATCH_SQS_REGION")
            .map(|region| serde_json::json!({"name": region, "region": region})))
    }
}
