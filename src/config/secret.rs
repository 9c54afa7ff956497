//! Settings that must never be shown.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

use super::{FromText, Setting};

/// Text that `Debug` hides.
#[derive(Clone, Debug)]
pub struct SecretText(SecretString);

impl SecretText {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for SecretText {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl FromText for SecretText {
    fn from_text(text: &str) -> Result<Self, String> {
        String::from_text(text).map(|text| Self(text.into()))
    }
}

/// A secret in either of its forms. `credentials::read_secret` gives its current value.
#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    Inline(SecretText),
    File(PathBuf),
}

impl Secret {
    /// Takes whichever of `KEY` and `KEY_file` is set.
    pub fn choose(
        key: &str,
        inline: &Option<Setting<SecretText>>,
        file: &Option<Setting<PathBuf>>,
    ) -> Result<Option<Self>, String> {
        match (inline, file) {
            (Some(_), Some(_)) => Err(format!("`{key}` and `{key}_file` are both set; keep one")),
            (Some(text), None) => Ok(Some(Self::Inline(text.value()))),
            (None, file) => Ok(file.as_ref().map(|path| Self::File(path.value()))),
        }
    }
}
