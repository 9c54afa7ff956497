//! The `outbox:` list.

mod address;
mod condition;
pub mod presets;

use std::path::PathBuf;

use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, json_schema};
use serde::Deserialize;

pub use address::{Address, AddressError, Engine, Tls};
pub use condition::{Condition, Part};

use super::entra::Auth;
use super::{Common, FromText, Secret, SecretText, Setting, SystemSettings, variable};
use crate::model::{Kind, System};

source_settings! {
    /// One database with outbox or inbox tables.
    #[schemars(rename = "Outbox")]
    min_interval = 10;
    /// A URL, a JDBC URL or a .NET connection string, for PostgreSQL, MySQL, MariaDB or SQLite.
    url: Option<Setting<SecretText>>,
    /// A file that holds `url`.
    url_file: Option<Setting<PathBuf>>,
    /// Replaces the password in `url`.
    password: Option<Setting<SecretText>>,
    /// A file that holds `password`.
    password_file: Option<Setting<PathBuf>>,
    /// Signs in with an Entra ID token, got in this way, in place of a password.
    pub auth: Option<Auth>,
    /// Signs in with an RDS IAM token in place of a password.
    #[serde(default)]
    pub rds_iam: Setting<bool>,
    /// For `rds_iam`: the region, where the host's name does not show it.
    pub region: Option<Setting<String>>,
    /// For `rds_iam`: the AWS profile.
    pub profile: Option<Setting<String>>,
    /// For `rds_iam`: a role to assume.
    pub role_arn: Option<Setting<String>>,
    /// The tables to watch. By default, every table that matches a preset.
    pub tables: Option<Vec<Table>>,
    /// PostgreSQL replication slots to watch, by name.
    #[serde(default)]
    pub replication_slots: Vec<Setting<String>>,
    /// The zone, such as Europe/Warsaw, of time columns that have none and are not known to be UTC.
    pub timezone: Option<Setting<TimeZone>>,
    /// Promises that row-level security shows this user every row. By default it is an error.
    #[serde(default)]
    pub trust_row_security: Setting<bool>,
}

/// A table, or all the tables of a preset. Each key replaces what the preset says.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Table {
    /// `schema.table` or `table`, in any letter case. `*` stands for any text.
    pub table: Option<Setting<String>>,
    /// The framework that made the table.
    pub preset: Option<Setting<PresetName>>,
    /// outbox or inbox.
    pub kind: Option<Setting<TableKind>>,
    /// The SQL condition of a row that waits to be published.
    pub pending: Option<Setting<Condition>>,
    /// The SQL condition of a row that has failed for good.
    pub failed: Option<Setting<Condition>>,
    /// The SQL condition of a row that waits for a later time and is not `pending`.
    pub scheduled: Option<Setting<Condition>>,
    /// The SQL condition of a pending row that has failed before.
    pub retrying: Option<Setting<Condition>>,
    /// Whether a row is deleted, rather than marked, once it is published.
    pub deleted_when_published: Option<Setting<bool>>,
    /// The column with the time at which the row was written.
    pub created_at: Option<Setting<String>>,
    /// The column with the time before which the row is not published.
    pub due_at: Option<Setting<String>>,
    /// The column with the time at which the row was published.
    pub published_at: Option<Setting<String>>,
    /// The column that counts failed attempts.
    pub attempts: Option<Setting<String>>,
    /// The column with a short class of failure. It becomes the `reason` label.
    pub reason: Option<Setting<String>>,
    /// The column with the error's text. Only `queuewatch dlq` reads it.
    pub error: Option<Setting<String>>,
    /// The inbox column that counts dropped duplicates.
    pub duplicates: Option<Setting<String>>,
    /// The column by which to break the backlog down. It becomes the `message_type` label.
    pub breakdown_by: Option<Setting<String>>,
    /// The zone of this table's time columns that have none.
    pub timezone: Option<Setting<TimeZone>>,
}

impl Settings {
    pub fn url(&self) -> Result<Secret, String> {
        Secret::choose("url", &self.url, &self.url_file)?
            .ok_or("say how to connect, with `url` or `url_file`".into())
    }

    pub fn password(&self) -> Result<Option<Secret>, String> {
        Secret::choose("password", &self.password, &self.password_file)
    }
}

impl SystemSettings for Settings {
    fn check(&self) -> Result<Common, String> {
        let ways = [self.password()?.is_some(), self.auth.is_some(), *self.rds_iam];
        if ways.into_iter().filter(|is_set| *is_set).count() > 1 {
            return Err(
                "`password`, `auth` and `rds_iam` are different ways to sign in; keep one".into()
            );
        }
        if !*self.rds_iam
            && [&self.region, &self.profile, &self.role_arn].iter().any(|key| key.is_some())
        {
            return Err("`region`, `profile` and `role_arn` need `rds_iam: true`".into());
        }
        self.auth.as_ref().map(Auth::check).transpose()?;
        if let Secret::Inline(url) = self.url()? {
            let address =
                Address::parse(url.expose()).map_err(|error| format!("`url`: {error}"))?;
            if address.engine != Engine::Postgres && !self.replication_slots.is_empty() {
                return Err("only PostgreSQL has `replication_slots`; remove the key".into());
            }
        }
        if self.tables.as_ref().is_some_and(Vec::is_empty) && self.replication_slots.is_empty() {
            return Err(
                "an empty `tables` would watch nothing; leave it out to find the tables".into()
            );
        }
        if self.tables.iter().flatten().any(|entry| entry.table.is_none() && entry.preset.is_none())
        {
            return Err("each entry of `tables` needs `table`, `preset` or both".into());
        }
        Ok(self.shared(System::Outbox))
    }

    fn from_variables() -> Result<Option<serde_json::Value>, String> {
        let Some(url) = variable("QUEUEWATCH_OUTBOX_URL") else { return Ok(None) };
        let address =
            Address::parse(&url).map_err(|error| format!("QUEUEWATCH_OUTBOX_URL: {error}"))?;
        let mut source =
            serde_json::json!({"name": address.name(), "url": "${QUEUEWATCH_OUTBOX_URL}"});
        if variable("QUEUEWATCH_OUTBOX_TIMEZONE").is_some() {
            source["timezone"] = "${QUEUEWATCH_OUTBOX_TIMEZONE}".into();
        }
        Ok(Some(source))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PresetName(pub &'static str);

fn preset_names() -> Vec<&'static str> {
    let mut names: Vec<_> = presets::PRESETS.iter().map(|preset| preset.name).collect();
    names.dedup();
    names
}

impl FromText for PresetName {
    fn from_text(text: &str) -> Result<Self, String> {
        let plain = |name: &str| name.replace(['-', '_', ' '], "").to_ascii_lowercase();
        let names = preset_names();
        let named = names.iter().find(|name| plain(name) == plain(text));
        named.map(|name| Self(name)).ok_or(format!("write one of {}", names.join(", ")))
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "examples": preset_names()})
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableKind(pub Kind);

impl FromText for TableKind {
    fn from_text(text: &str) -> Result<Self, String> {
        let named = [Kind::Outbox, Kind::Inbox]
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(text));
        named.map(Self).ok_or("write outbox or inbox".into())
    }
}

impl FromText for Condition {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|error| error.to_string())
    }

    fn schema() -> Schema {
        json_schema!({"type": ["string", "boolean"]})
    }
}

impl FromText for TimeZone {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::get(text).map_err(|_| "write a zone's IANA name, such as UTC or Europe/Warsaw".into())
    }
}
