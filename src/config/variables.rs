//! Environment variables: inside a file, and in place of one.

use std::cell::RefCell;

use serde_json::{Map, Value};

use super::{Config, QueueEntries, SourceConfig, SystemSettings, outbox, servicebus, sqs};

/// Variables that fill the one `queues:` entry, and its keys.
const QUEUE_VARIABLES: [(&str, &str); 5] = [
    ("QUEUEWATCH_OWNER", "owner"),
    ("QUEUEWATCH_RUNBOOK_URL", "runbook_url"),
    ("QUEUEWATCH_MAX_AGE", "max_age"),
    ("QUEUEWATCH_DEAD_LETTER_SURGE", "dead_letter_surge"),
    ("QUEUEWATCH_ALERTS", "alerts"),
];

thread_local! {
    static ASSUMED: RefCell<Vec<(&'static str, String)>> = RefCell::default();
}

/// Goes on as if the variable had this value, which `init` takes as an argument.
pub fn assume_variable(name: &'static str, value: String) {
    ASSUMED.with_borrow_mut(|assumed| assumed.push((name, value)));
}

/// A variable's value. An empty one counts as unset, as Compose and Helm leave them so.
pub fn variable(name: &str) -> Option<String> {
    let assumed = ASSUMED.with_borrow(|all| all.iter().find(|(known, _)| *known == name).cloned());
    let value = assumed.map(|(_, value)| value).or_else(|| std::env::var(name).ok())?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Replaces `${NAME}` and `${NAME:-default}`. `$${` is a literal `${`, and any other `$` is left
/// alone, because SQL and Service Bus paths use it.
pub(super) fn expand(
    text: &str,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let malformed =
            "write a variable as ${NAME} or ${NAME:-default}, or $${ for the characters themselves";
        let (reference, after) = after.split_once('}').ok_or(malformed)?;
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(n, d)| (n, Some(d)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed.into());
        }
        let value = lookup(name).or(default.map(str::to_owned)).ok_or_else(|| {
            format!("the variable {name} is not set; set it, or write ${{{name}:-default}}")
        })?;
        expanded.push_str(&value);
        rest = after;
    }
    Ok(expanded + rest)
}

/// The configuration that variables alone describe, and how it would stand in a file.
pub struct Described {
    pub config: Config,
    /// In the order of `config.sources`.
    pub sources: Vec<Value>,
    /// The keys of an entry that matches every queue.
    pub queue_keys: Vec<(&'static str, String)>,
}

pub fn describe_variables() -> Result<Described, String> {
    let found = [
        source::<servicebus::Settings>()?,
        source::<sqs::Settings>()?,
        source::<outbox::Settings>()?,
    ];
    let mut sources: Vec<SourceConfig> = Vec::new();
    let mut written = Vec::new();
    for (mut source, mut keys) in found.into_iter().flatten() {
        // A namespace and a database are often both named after the application.
        if sources.iter().any(|other| other.common.name == source.common.name) {
            source.common.name = format!("{}-{}", source.common.name, source.common.system).into();
        }
        keys["name"] = (*source.common.name).into();
        written.push(keys);
        sources.push(source);
    }
    if sources.is_empty() {
        return Err(
            "there is nothing to watch; pass --config.file, or set SERVICEBUS_CONNECTION_STRING, \
             QUEUEWATCH_SERVICEBUS_NAMESPACE, QUEUEWATCH_SQS_REGION or QUEUEWATCH_OUTBOX_URL"
                .into(),
        );
    }
    let entries = QUEUE_VARIABLES.into_iter().filter(|(name, _)| variable(name).is_some()).map(
        |(name, key)| {
            let entry = Map::from_iter([
                ("match".into(), "*".into()),
                (key.into(), format!("${{{name}}}").into()),
            ]);
            serde_json::from_value(entry.into()).map_err(|error| format!("{name}: {error}"))
        },
    );
    let config = Config { sources, queues: QueueEntries(entries.collect::<Result<_, _>>()?) };
    let queue_keys = QUEUE_VARIABLES.iter().filter_map(|(name, key)| Some((*key, variable(name)?)));
    Ok(Described { config, sources: written, queue_keys: queue_keys.collect() })
}

fn source<S: SystemSettings>() -> Result<Option<(SourceConfig, Value)>, String> {
    let Some(mut source) = S::from_variables()? else { return Ok(None) };
    for (name, key) in [("QUEUEWATCH_INCLUDE", "include"), ("QUEUEWATCH_EXCLUDE", "exclude")] {
        if let Some(list) = variable(name) {
            let globs: Value = list.split(',').filter(|glob| !glob.trim().is_empty()).collect();
            serde_json::from_value::<Vec<super::Setting<super::Glob>>>(globs.clone())
                .map_err(|error| format!("{name}: {error}"))?;
            source[key] = globs;
        }
    }
    let settings: S = serde_json::from_value(source.clone()).map_err(|error| error.to_string())?;
    Ok(Some((SourceConfig::new(settings)?, source)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, String> {
        expand(text, |name| (name == "SET").then(|| "${OTHER}".to_owned()))
    }

    #[test]
    fn references_expand_once_and_other_dollars_stay() {
        assert_eq!(expanded("a${SET}b${UNSET:-c}${UNSET:-}").unwrap(), "a${OTHER}bc");
        assert_eq!(
            expanded("q/$DeadLetterQueue $1 $${SET}").unwrap(),
            "q/$DeadLetterQueue $1 ${SET}"
        );
    }

    #[test]
    fn errors_name_a_variable_but_repeat_no_other_text() {
        assert!(expanded("${UNSET}").unwrap_err().contains("UNSET is not set"));
        for text in ["pa${ss-hunter2}", "pa${hunter2"] {
            assert!(!expanded(text).unwrap_err().contains("hunter2"));
        }
    }
}
