//! Single values. Each is read as text, has its variables expanded, and is then parsed, so that
//! quotes make no difference and a variable's content can never add keys.

use std::borrow::Cow;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use url::Url;
use wildmatch::WildMatch;

use super::variables::{expand, variable};
use super::yaml::beside_file;
use crate::model::{Alerts, Name};

const MAX_LABEL_CHARS: usize = 512;
const MAX_DURATION: Duration = Duration::from_secs(10 * 366 * 86_400);

/// A value that can be written in the configuration.
pub trait FromText: Sized {
    /// An error says what to write instead. It does not repeat the text, which may be a secret
    /// in the wrong place.
    fn from_text(text: &str) -> Result<Self, String>;

    fn schema() -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

/// Every scalar of the configuration is one of these.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setting<T>(pub T);

impl<T: Clone> Setting<T> {
    pub fn value(&self) -> T {
        self.0.clone()
    }
}

impl<T> Deref for Setting<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: FromText> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Parsing inside the visitor gives an error the value's own line.
        struct Text<T>(std::marker::PhantomData<T>);

        impl<T: FromText> de::Visitor<'_> for Text<T> {
            type Value = T;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a single value")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                expand(text, variable).and_then(|text| T::from_text(text.trim())).map_err(E::custom)
            }
        }

        deserializer.deserialize_string(Text(std::marker::PhantomData)).map(Self)
    }
}

impl<T: FromText> JsonSchema for Setting<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        T::schema()
    }
}

impl FromText for String {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the value is empty; give one or remove the key".into());
        }
        Ok(text.to_owned())
    }
}

/// Text that becomes a label value.
impl FromText for Name {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.chars().count() > MAX_LABEL_CHARS || text.contains(char::is_control) {
            return Err(format!("write one line of at most {MAX_LABEL_CHARS} characters"));
        }
        String::from_text(text).map(Self::from)
    }
}

/// The `source` label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceName(pub Name);

impl FromText for SourceName {
    fn from_text(text: &str) -> Result<Self, String> {
        // A connection string under the wrong key would otherwise be published as a label.
        if text.contains(['=', ';']) || text.contains("://") {
            return Err(
                "a source's name cannot hold `=`, `;` or `://`; use a short name such as `shop`"
                    .into(),
            );
        }
        Name::from_text(text).map(Self)
    }
}

impl FromText for PathBuf {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.contains("://") || text.contains(';') {
            return Err("this key takes the path of a file, not the secret itself".into());
        }
        String::from_text(text).map(|path| beside_file(path.as_ref()))
    }
}

impl FromText for Url {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::parse(text)
            .ok()
            .filter(Self::has_host)
            .ok_or("write a whole address, with its scheme and host".into())
    }
}

impl FromText for bool {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err("write true or false".into()),
        }
    }

    fn schema() -> Schema {
        json_schema!({"type": ["boolean", "string"]})
    }
}

/// A count or a rate, of at least 1.
impl FromText for u64 {
    fn from_text(text: &str) -> Result<Self, String> {
        text.parse::<u32>()
            .ok()
            .filter(|&number| number > 0)
            .map(Self::from)
            .ok_or(format!("write a whole number from 1 to {}, in digits alone", u32::MAX))
    }

    fn schema() -> Schema {
        json_schema!({"type": ["integer", "string"], "minimum": 1})
    }
}

impl FromText for Duration {
    fn from_text(text: &str) -> Result<Self, String> {
        // humantime reads `5M` as five months, which nobody means here.
        humantime::parse_duration(&text.to_ascii_lowercase())
            .ok()
            .filter(|duration| (Self::from_millis(1)..=MAX_DURATION).contains(duration))
            .ok_or(
                "write a duration with its unit, from 1ms to 10 years, such as 30s, 5m or 2h"
                    .into(),
            )
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "examples": ["30s", "5m"]})
    }
}

impl FromText for Alerts {
    fn from_text(text: &str) -> Result<Self, String> {
        // Tools that pass the file through YAML 1.1, Helm among them, turn `off` into `false`.
        let text = if text == "false" { "off" } else { text };
        let named = Self::ALL.iter().find(|alerts| alerts.as_str().eq_ignore_ascii_case(text));
        named.copied().ok_or("write page, ticket or off".into())
    }

    fn schema() -> Schema {
        json_schema!({"anyOf": [{"enum": ["page", "ticket", "off", false]}, {"type": "string", "pattern": "\\$\\{"}]})
    }
}

/// A pattern in which `*` stands for any text and `?` for one character. It ignores letter case.
#[derive(Clone, Debug, PartialEq)]
pub struct Glob(WildMatch);

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl std::fmt::Display for Glob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl FromText for Glob {
    fn from_text(text: &str) -> Result<Self, String> {
        // No queue's name holds these, so the pattern would silently match nothing.
        if text.contains(['[', '{', '^', '|', ',', '\\']) {
            return Err("a pattern is a glob with `*` and `?` alone; write several patterns in place of alternatives".into());
        }
        Name::from_text(text).map(|text| Self(WildMatch::new_case_insensitive(&text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capital_m_is_minutes_and_a_bare_number_is_refused() {
        assert_eq!(Duration::from_text("5M"), Ok(Duration::from_secs(300)));
        assert_eq!(Duration::from_text("1h 30m"), Ok(Duration::from_secs(5400)));
        for text in ["30", "0s", "-5m", "999999y", ""] {
            assert!(Duration::from_text(text).is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_is_a_duration_in_range_or_an_error() {
        let pieces = [
            "1",
            "0",
            "18446744073709551615",
            "999999999",
            ".",
            " ",
            "s",
            "m",
            "ms",
            "ns",
            "y",
            "-",
            "é",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let texts = (0..20_000).map(|_| {
            (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>()
        });
        let durations: Vec<_> = texts.filter_map(|text| Duration::from_text(&text).ok()).collect();
        assert!(durations.len() > 100);
        assert!(durations.iter().all(|duration| !duration.is_zero() && *duration <= MAX_DURATION));
    }

    #[test]
    fn globs_ignore_case_and_cross_slashes() {
        let glob = Glob::from_text("Orders*").unwrap();
        assert!(glob.matches("orders/subscriptions/billing"));
        assert!(!glob.matches("old-orders"));
    }
}
