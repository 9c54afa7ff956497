//! The only module that knows the YAML parser.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Error, Spanned};

use super::ConfigError;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// Stops alias bombs, and leaves room for about 30,000 `queues:` entries.
const MAX_EVENTS: usize = 400_000;
const QUOTE_IT: &str = "Put a value in single quotes if it starts with `*`, `!`, `&` or `#`, holds `: ` or `\\`, or stands inside {} or [].";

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
    FOLDER.set(path.parent().map(Path::to_owned).unwrap_or_default());
    // Syntax comes first, or a slip in indentation would be reported as a missing key.
    let parsed = parse::<IgnoredAny>(text).and_then(|_| parse(text));
    FOLDER.take();
    parsed.map_err(|error| {
        let line = error.location().map(|location| location.line());
        ConfigError::in_file(path, line, explain(&error))
    })
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Box<Error>> {
    let options = serde_saphyr::options! {
        // A snippet can show a neighbouring line that holds a secret.
        with_snippet: false,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! { max_events: MAX_EVENTS, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(Box::new)
}

pub(super) fn beside_file(path: &Path) -> PathBuf {
    FOLDER.with_borrow(|folder| folder.join(path))
}

/// Says what is wrong and how to fix it. Text from the file may be a secret in the wrong place,
/// so it is repeated only where it has the shape of a key.
fn explain(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => explain(error),
        Error::Message { msg, .. } => msg.clone(),
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key{}; use one of {}", quoted_key(field), expected.join(", "))
        }
        Error::SerdeUnknownVariant { expected, .. } => {
            format!("write one of {}", expected.join(", "))
        }
        Error::SerdeMissingField { field, .. } => format!("this entry has no `{field}`; add it"),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => {
            format!("write {expected} here")
        }
        Error::DuplicateMappingKey { key, .. } => {
            format!(
                "the key{} stands twice; keep one",
                quoted_key(key.as_deref().unwrap_or_default())
            )
        }
        Error::Unexpected { expected: "sequence start", .. } => {
            "this must be a list; start each item with `- `, or write [\"one\", \"two\"]".into()
        }
        Error::Unexpected { expected: "mapping start", .. } => {
            "write `key: value` lines here".into()
        }
        Error::Unexpected { expected: "string scalar", .. } => {
            "write a single value here, not a list or keys".into()
        }
        Error::NullIntoString { .. } => format!("the value is missing; give one. {QUOTE_IT}"),
        Error::UnknownAnchor { .. } => {
            format!("this names an anchor that does not exist. {QUOTE_IT}")
        }
        Error::MultipleDocuments { .. } => {
            "the file has several documents; remove the `---` between them".into()
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            format!(
                "the file is over the limit of {MAX_EVENTS} YAML items, aliases expanded, or is nested too deeply"
            )
        }
        Error::ExternalMessage { msg, .. } => format!(
            "not valid YAML: {msg}. Indent with spaces, in line with the keys beside it. {QUOTE_IT}"
        ),
        _ => format!("not valid YAML. {QUOTE_IT}"),
    }
}

fn quoted_key(key: &str) -> String {
    let shaped = (1..=32).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphabetic() || "_-. ".contains(c));
    if shaped { format!(" `{key}`") } else { String::new() }
}

/// For a list that may be left with all its items commented out.
pub(super) fn list<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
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
