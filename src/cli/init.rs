//! `queuewatch init`: a commented configuration for what it finds.

use std::process::ExitCode;

use clap::Args;
use serde_json::Value;

use super::terminal::{self, Screen};
use super::{Outcome, UNHEALTHY, reading};
use crate::analysis::verdict::{Filter, Overview, Trouble, words};
use crate::config::{self, Common, Described};
use crate::model::{Kind, Shard, Snapshot, SourceReport, System};

const SERVICEBUS: &str = "SERVICEBUS_CONNECTION_STRING";
const NAMESPACE: &str = "QUEUEWATCH_SERVICEBUS_NAMESPACE";
const SQS: &str = "QUEUEWATCH_SQS_REGION";
const OUTBOX: &str = "QUEUEWATCH_OUTBOX_URL";
const SOURCES: [&str; 4] = [SERVICEBUS, NAMESPACE, SQS, OUTBOX];
const LISTED_QUEUES: usize = 10;

/// Each key of a `queues:` entry, with an example and its meaning.
const QUEUE_KEYS: [(&str, &str, &str); 5] = [
    ("owner", "my-team", "alerts are routed by it"),
    ("runbook_url", "https://wiki.example.com/queues", "shown with each alert"),
    ("max_age", "15m", "how long a message may wait; default 15m, and 5m in tables"),
    ("dead_letter_surge", "10", "this many new dead letters in 10 minutes page"),
    ("alerts", "page", "or ticket (never page), or off"),
];

const OUTBOX_KEYS: &str = "\
# Time columns that have no zone, and are not known to be UTC, need one:
# timezone: UTC
# Left out, this is every table that matches a preset. A table of your own is described so:
# tables:
#   - table: public.outbox_messages
#     created_at: occurred_on_utc
#     pending: processed_on_utc IS NULL";

#[derive(Args)]
pub struct Options {
    /// A Service Bus connection string or host, an AWS region or a database URL; one of each at most.
    /// Without any, the variables say what to watch, which keeps secrets out of the shell's history
    #[arg(value_name = "WHAT")]
    targets: Vec<String>,
    #[command(flatten)]
    reading: reading::Options,
}

pub async fn run(options: Options) -> Outcome {
    assume(options.targets)?;
    let described = config::describe_variables()?;
    let fleet =
        reading::read_once(described.config.clone(), Shard::default(), &options.reading).await;
    let snapshot = fleet.snapshot();
    file(&described, &snapshot).print()?;

    // The file usually goes to a pipe, where a comment would not be seen.
    let troubles = Overview::new(&snapshot, &Filter::default()).troubles;
    for line in troubles.iter().flat_map(trouble_lines) {
        terminal::complain(&line);
    }
    let whole = !troubles.iter().any(|trouble| trouble.hides_queues);
    Ok(if whole { ExitCode::SUCCESS } else { ExitCode::from(UNHEALTHY) })
}

/// Arguments replace all these variables, so that one left in the shell adds no source.
fn assume(targets: Vec<String>) -> Result<(), String> {
    if targets.is_empty() && SOURCES.iter().all(|name| config::variable(name).is_none()) {
        return Err(format!(
            "give a Service Bus connection string, an AWS region or a database URL, \
             as an argument or in {SERVICEBUS}, {SQS} or {OUTBOX}"
        ));
    }
    for name in SOURCES.into_iter().filter(|_| !targets.is_empty()) {
        let mut given = targets.iter().filter(|target| variable_for(target) == name);
        config::assume_variable(name, given.next().cloned().unwrap_or_default());
        if given.next().is_some() {
            return Err("give one source of each system, and copy its entry for the others".into());
        }
    }
    Ok(())
}

fn variable_for(target: &str) -> &'static str {
    if target.to_ascii_lowercase().contains("sb://") {
        SERVICEBUS
    } else if target.contains(".servicebus.") {
        NAMESPACE
    } else if target.contains([':', '=', '/', '.']) {
        OUTBOX
    } else {
        SQS
    }
}

/// Names go through `Screen`, so none can end its comment and become a key.
fn file(described: &Described, snapshot: &Snapshot) -> Screen {
    let mut file = Screen::default();
    file.line(
        0,
        "# Save this as queuewatch.yml, and try it: queuewatch check --config.file queuewatch.yml",
    );
    let values =
        described.sources.iter().filter_map(Value::as_object).flat_map(|keys| keys.values());
    let variables: Vec<_> = values.filter_map(|value| reference(value.as_str()?)).collect();
    if let Some(list) = words::list(&variables, usize::MAX) {
        file.line(0, format!("# It holds no secret. Set {list} where queuewatch runs."));
    }
    let sources = described.sources.iter().zip(&described.config.sources).zip(&snapshot.sources);
    for ((keys, config), report) in sources {
        file.gap();
        file.line(0, format!("{}:", report.system));
        findings(&mut file, report, snapshot.taken);
        source(&mut file, keys, &config.common);
    }
    file.gap();
    queues(&mut file, &described.queue_keys, snapshot);
    file
}

fn reference(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}')
}

fn trouble_lines(trouble: &Trouble) -> impl Iterator<Item = String> {
    let cause = trouble.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let fix = trouble.fix.as_ref().map(|fix| format!("Fix: {fix}"));
    [format!("{}{cause}", trouble.summary)].into_iter().chain(fix)
}

fn findings(file: &mut Screen, source: &SourceReport, now: f64) {
    for line in Trouble::of_source(source, now).iter().flat_map(trouble_lines) {
        file.line(2, format!("# {line}"));
    }
    for &kind in Kind::ALL {
        let queues = source.queues.iter().filter(|queue| queue.kind == kind);
        let names: Vec<_> = queues.map(|queue| &*queue.name).collect();
        let noun = match kind {
            Kind::DeadLetterQueue => "dead-letter queue".into(),
            _ if kind.is_table() => format!("{kind} table"),
            _ => kind.as_str().replace('_', " "),
        };
        if let Some(list) = words::list(&names, LISTED_QUEUES) {
            file.line(2, format!("# Found {}: {list}", words::plural(names.len() as u64, &noun)));
        }
    }
}

/// JSON's strings and lists are YAML too.
fn source(file: &mut Screen, keys: &Value, common: &Common) {
    file.line(2, format!("- name: {}  # the `source` label", keys["name"]));
    for (key, value) in keys.as_object().into_iter().flatten().filter(|(key, _)| *key != "name") {
        file.line(4, format!("{key}: {value}"));
    }
    let interval = humantime::format_duration(common.min_interval).to_string();
    let optional = [
        ("include", "[\"orders*\"]", "globs of what to watch; everything by default"),
        ("exclude", "[\"tmp-*\"]", "wins over `include`"),
        ("min_interval", &interval, "the least time between two readings"),
    ];
    for (key, example, meaning) in optional.into_iter().filter(|(key, ..)| keys.get(key).is_none())
    {
        file.line(4, format!("# {key}: {example}  # {meaning}"));
    }
    if common.system == System::Outbox {
        let skipped = if keys.get("timezone").is_some() { 2 } else { 0 };
        OUTBOX_KEYS.lines().skip(skipped).for_each(|line| file.line(4, line));
    }
}

fn queues(file: &mut Screen, given: &[(&str, String)], snapshot: &Snapshot) {
    file.line(
        0,
        "# Owners and objectives. For each setting, the first matching entry that has it wins.",
    );
    file.line(0, "queues:");
    let verdicts = Overview::new(snapshot, &Filter::default()).queues;
    let late = verdicts.iter().filter(|verdict| verdict.share_of_objective() > Some(1.0));
    for verdict in late.take(LISTED_QUEUES) {
        let hours = (verdict.queue.age.unwrap_or_default().seconds * 2.0 / 3600.0).ceil();
        file.line(
            2,
            format!("# Past its objective now, at {}. Only if that is normal here:", verdict.age()),
        );
        file.line(2, format!("# - match: {}", Value::from(&*verdict.queue.name)));
        file.line(2, format!("#   max_age: {hours}h"));
    }
    file.line(2, "- match: \"*\"");
    for (key, example, meaning) in QUEUE_KEYS {
        match given.iter().find(|(name, _)| *name == key) {
            Some((_, value)) => {
                let value = Value::from(value.replace("${", "$${"));
                file.line(4, format!("{key}: {value}  # {meaning}"));
            }
            None => file.line(4, format!("# {key}: {example}  # {meaning}")),
        }
    }
}
