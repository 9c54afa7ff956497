//! The only module that knows the YAML parser.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::ConfigError;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Stops alias bombs, and leaves room for about 30,000 `queues:` entries.
const MAX_EVENTS: usize = 400_000;

thread_local! {
    /// The folder of the file being parsed. serde has no other way to pass it to a value.
    static FOLDER: RefCell<PathBuf> = RefCell::default();
}

/// Reads a small UTF-8 file, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    let text =
        std::str::from_utf8(&bytes).map_err(|_| "the file is not UTF-8; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn parse_yaml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T, ConfigError> {
    let options = serde_saphyr::options! {
        // A snippet can show a neighbouring line that holds a secret.
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! { max_events: MAX_EVENTS, enforce_alias_anchor_ratio: false },
    };
    FOLDER.set(path.parent().map(Path::to_owned).unwrap_or_default());
    let parsed = serde_saphyr::from_str_with_options(text, options);
    FOLDER.take();
    parsed.map_err(|error| {
        let line = error.location().map(|location| location.line());
        ConfigError::in_file(
            path,
            line,
            explain(&error.render_with_formatter(&UserMessageFormatter)),
        )
    })
}

pub(super) fn beside_file(path: &Path) -> PathBuf {
    FOLDER.with_borrow(|folder| folder.join(path))
}

/// Drops the parser's own position, and hides quoted text that may be a secret in the wrong place.
fn explain(message: &str) -> String {
    let message = message.rsplit_once(" at line ").map_or(message, |(message, _)| message);
    message.to_owned()
}

/// A value and the line on which it starts.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub line: u64,
    pub value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { line: referenced.line(), value })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}
