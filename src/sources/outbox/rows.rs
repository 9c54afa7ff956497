//! Replies, as text: the one form that every driver gives without prepared statements.

use std::rc::Rc;
use std::str::FromStr;

use crate::model::{ErrorKind, SourceError};

pub type Rows = Vec<Row>;

#[derive(Debug)]
pub struct Row {
    pub names: Rc<[String]>,
    pub values: Vec<Option<String>>,
}

impl Row {
    /// `None` for NULL.
    pub fn text(&self, at: usize) -> Option<&str> {
        self.values.get(at)?.as_deref()
    }

    pub fn string(&self, at: usize) -> String {
        self.text(at).unwrap_or_default().to_owned()
    }

    pub fn named(&self, name: &str) -> Option<&str> {
        self.text(self.names.iter().position(|known| known.eq_ignore_ascii_case(name))?)
    }

    pub fn flag(&self, at: usize) -> bool {
        matches!(self.text(at), Some("t" | "1"))
    }

    pub fn optional<T: FromStr>(&self, at: usize) -> Result<Option<T>, SourceError> {
        self.text(at).map(|text| text.parse().map_err(|_| unexpected())).transpose()
    }

    pub fn number<T: FromStr>(&self, at: usize) -> Result<T, SourceError> {
        self.optional(at)?.ok_or_else(unexpected)
    }
}

/// The one row of an aggregate.
pub fn only(rows: &[Row]) -> Result<&Row, SourceError> {
    rows.first().ok_or_else(unexpected)
}

pub fn unexpected() -> SourceError {
    SourceError::new(
        ErrorKind::InvalidReply,
        "the database's reply is not what the query asked for",
    )
}
