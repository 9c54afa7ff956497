//! SQL conditions from the configuration, checked so that they stay one expression.
//!
//! Whatever two SQL dialects could read differently (comments, backslashes, dollar quotes) is
//! refused, so the quotes and brackets seen here are the ones that the server sees.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// A word that is a column if the table has one by that name.
    Name {
        name: String,
        is_quoted: bool,
    },
    /// `{a|b}` in a preset: the first of these columns that the table has.
    OneOf(Vec<String>),
    Sql(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConditionError {
    #[error("the condition is empty")]
    Empty,
    #[error("a condition is one SQL expression, and cannot hold `{0}`")]
    Forbidden(String),
    #[error("the condition has a quote or a bracket that is not closed")]
    Unbalanced,
}

const KEYWORDS: &[&str] = &[
    "and", "or", "not", "is", "null", "in", "like", "between", "true", "false", "case", "when",
    "then", "else", "end", "interval", "distinct", "from", "as", "at", "zone",
];
const STATEMENT_WORDS: &[&str] = &["into", "insert", "update", "delete"];
/// Functions that act although the transaction is read-only, by the start of their names.
const ACTING_FUNCTIONS: &[&str] = &[
    "set_config",
    "dblink",
    "lo_",
    "query_to_xml",
    "ts_stat",
    "ts_rewrite",
    "get_lock",
    "load_",
    "sys_",
];

impl Condition {
    pub fn parse(text: &str) -> Result<Self, ConditionError> {
        Self::read(text, false)
    }

    pub fn of_preset(text: &str) -> Self {
        Self::read(text, true).expect("the presets hold valid conditions")
    }

    fn read(text: &str, is_preset: bool) -> Result<Self, ConditionError> {
        let tokens = tokens(text.trim(), is_preset)?;
        let mut parts = Vec::new();
        let mut depth = 0_usize;
        // Names inside a subquery belong to other tables.
        let mut subquery_depth = None;
        for (at, &token) in tokens.iter().enumerate() {
            let significant = |token: &&&str| !token.trim().is_empty();
            let before = tokens[..at].iter().rfind(significant).copied().unwrap_or_default();
            let after = tokens[at + 1..].iter().find(significant).copied().unwrap_or_default();
            let name = token.trim_matches(['"', '`']);
            let word = token.to_ascii_lowercase();
            let is_name = token.starts_with(|c: char| c.is_alphabetic() || "_\"`".contains(c));
            if STATEMENT_WORDS.contains(&word.as_str()) || (is_name && after == "(" && acts(name)) {
                return Err(ConditionError::Forbidden(name.to_owned()));
            }
            match word.as_str() {
                "(" => depth += 1,
                ")" => depth = depth.checked_sub(1).ok_or(ConditionError::Unbalanced)?,
                "select" => subquery_depth = subquery_depth.or(Some(depth)),
                _ => {}
            }
            subquery_depth = subquery_depth.filter(|start| depth >= *start);
            let may_be_column = is_name
                && subquery_depth.is_none()
                && !KEYWORDS.contains(&word.as_str())
                && !matches!(before, "." | ":")
                && !after.starts_with(['(', '.', '\'']);
            parts.push(if token.starts_with('{') {
                Part::OneOf(token.trim_matches(['{', '}']).split('|').map(str::to_owned).collect())
            } else if may_be_column {
                Part::Name { name: name.to_owned(), is_quoted: name != token }
            } else {
                Part::Sql(token.to_owned())
            });
        }
        match (depth, parts.is_empty()) {
            (_, true) => Err(ConditionError::Empty),
            (0, _) => Ok(Self { parts }),
            _ => Err(ConditionError::Unbalanced),
        }
    }
}

/// PostgreSQL's administration functions all start with `pg_`; waiting is the one harmless kind.
fn acts(function: &str) -> bool {
    let function = function.to_ascii_lowercase();
    (function.starts_with("pg_") && function != "pg_sleep")
        || ACTING_FUNCTIONS.iter().any(|start| function.starts_with(start))
}

fn tokens(mut rest: &str, is_preset: bool) -> Result<Vec<&str>, ConditionError> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    if let Some(c) = rest.chars().find(|c| matches!(c, '\\' | '\0')) {
        return Err(ConditionError::Forbidden(c.escape_default().take(1).collect()));
    }
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let closed_by =
            |end: char| rest[1..].find(end).map(|at| at + 2).ok_or(ConditionError::Unbalanced);
        let length = match first {
            '\'' | '"' | '`' => closed_by(first)?,
            '{' if is_preset => closed_by('}')?,
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        // Only MySQL and SQLite read backticks as quotes, so what they enclose must be harmless bare.
        let exposed = if first == '`' { token } else { &rest[..first.len_utf8()] };
        let forbidden = ["--", "/*", ":=", "U&", "u&"]
            .into_iter()
            .find(|text| rest.starts_with(text) || exposed.contains(text));
        let stray = || exposed.matches([';', '#', '$', '[', ']']).next();
        let hidden = || token.matches(['\'', '"', '(', ')']).next().filter(|_| first == '`');
        let brace = || Some("{").filter(|_| first == '{' && !is_preset);
        if let Some(text) = forbidden.or_else(stray).or_else(hidden).or_else(brace) {
            return Err(ConditionError::Forbidden(text.to_owned()));
        }
        tokens.push(token);
        rest = after;
    }
    Ok(tokens)
}
