//! What holds for every rule: its metrics, its runbook, and the conventions that the chart needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lab::process;
use serde_json::Value;

/// The shipped rule files whose names end so.
pub fn files(ending: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(lab::repository().join("alerts")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect();
    paths.sort();
    paths
}

pub fn every_file() -> Vec<PathBuf> {
    [files(".rules.yml"), files(".optional.yml")].concat()
}

fn groups(files: &[PathBuf]) -> Vec<Value> {
    let groups = files.iter().flat_map(|file| {
        let rules: Value = queuewatch::config::parse_yaml(&read(file), file).unwrap();
        rules["groups"].as_array().unwrap().clone()
    });
    groups.collect()
}

pub fn group_names(files: &[PathBuf]) -> Vec<Value> {
    groups(files).iter().map(|group| group["name"].clone()).collect()
}

fn rules() -> Vec<Value> {
    groups(&every_file())
        .iter()
        .flat_map(|group| group["rules"].as_array().unwrap().clone())
        .collect()
}

pub fn alerts() -> Vec<Value> {
    rules().into_iter().filter(|rule| rule["alert"].is_string()).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    let path = lab::repository().join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn words<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':')
        .filter(move |word| word.starts_with(prefix) && word.len() > prefix.len())
}

fn runbooks() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(lab::repository().join("docs/runbooks")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("README.md")).collect()
}

#[test]
fn every_metric_in_a_rule_or_runbook_exists() {
    let catalogue = queuewatch::metrics::catalogue::names();
    let rules = rules();
    let consumers = read("docs/consumers.md");
    for file in [every_file(), runbooks()].concat() {
        let content = read(&file);
        for name in words(&content, "queuewatch_") {
            assert!(catalogue.iter().any(|known| known == name), "{name} in {file:?}");
        }
        for name in words(&content, "queuewatch:") {
            assert!(rules.iter().any(|rule| rule["record"] == name), "{name} in {file:?}");
        }
        for name in words(&content, "messaging_") {
            let family = name.trim_end_matches("_bucket").trim_end_matches("_count");
            assert!(consumers.contains(&format!("`{family}`")), "{name} in {file:?}");
        }
    }
}

#[test]
fn every_recorded_series_is_used() {
    let rules = rules();
    for name in rules.iter().filter_map(|rule| rule["record"].as_str()) {
        let others = rules.iter().filter(|rule| rule["record"] != name);
        let mut used = others.flat_map(|rule| words(text(&rule["expr"]), "queuewatch:"));
        assert!(used.any(|word| word == name), "{name}");
    }
}

#[test]
fn every_alert_has_one_rule_one_runbook_and_a_line_in_the_manual() {
    let manual = read("docs/alerts.md");
    let mut linked = BTreeSet::new();
    for alert in alerts() {
        let (name, annotations) = (text(&alert["alert"]), &alert["annotations"]);
        let path = format!("docs/runbooks/{name}.md");
        assert_eq!(annotations["runbook_url"], path);
        assert!(linked.insert(lab::repository().join(&path)), "{name} has two rules");
        assert!(
            ["critical", "warning", "info"].contains(&text(&alert["labels"]["severity"])),
            "{name}"
        );
        for key in ["summary", "description", "first_step"] {
            assert!(annotations[key].is_string(), "{name} has no {key}");
        }
        let runbook = read(&path);
        let headings: Vec<_> = runbook.lines().filter(|line| line.starts_with("## ")).collect();
        assert!(runbook.starts_with(&format!("# {name}\n")), "{path}");
        assert_eq!(
            headings,
            ["## Meaning", "## Impact", "## Diagnosis", "## Mitigation"],
            "{path}"
        );
        assert!(manual.contains(&format!("(runbooks/{name}.md)")), "{name} is not in the manual");
    }
    assert_eq!(linked, runbooks().into_iter().collect());
}

/// The chart extends this text to keep further labels of the target.
#[test]
fn label_lists_name_the_namespace_in_one_way() {
    for rule in rules() {
        let expression = text(&rule["expr"]);
        let lists = expression.matches("(cluster, namespace").count();
        assert_eq!(expression.matches("namespace").count(), lists, "{expression}");
        assert!(!expression.contains("ALERTS"), "alerts can be turned off: {expression}");
    }
}

#[tokio::test]
#[ignore = "needs promtool and promtool3"]
async fn promtool_accepts_the_files_and_passes_their_tests() {
    for promtool in ["promtool", "promtool3"] {
        let mut check = process::command(promtool);
        check.args(["check", "rules", "--lint-fatal"]).args(every_file());
        process::run(check).await.success();
        let mut test = process::command(promtool);
        test.current_dir(lab::repository().join("tests/alerts"));
        test.args(["test", "rules", "rules.test.yml", "days.test.yml"]);
        process::run(test).await.success();
    }
}
