//! Evaluates rules over recordings with `promtool test rules`, and reports what fired and when.
//!
//! promtool only compares. Expecting nothing makes it print what there was, which is read here.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lab::process;
use lab::scrape::{Sample, Scrape};
use serde_json::{Value, json};

use super::recording::{Recording, Setup};

/// One alert of one scenario. Times are seconds.
#[derive(Debug)]
pub struct Firing {
    pub labels: BTreeMap<String, String>,
    /// The first and last evaluation of each time that it fired.
    pub spells: Vec<(f64, f64)>,
}

impl Firing {
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

pub struct Evaluation {
    pub firings: Vec<Firing>,
    /// Each alert that was asked about, as promtool printed it, after `NAME, time: 24m,`.
    pub printed: Vec<String>,
}

/// The evaluations whose results fit the bits of one exact float.
const WORD: usize = 50;

/// `asked` names alerts and the seconds at which to print them.
pub async fn evaluate(
    promtool: &str,
    rules: &[PathBuf],
    setup: Setup,
    seconds: f64,
    recordings: &[Recording],
    asked: &[(String, f64)],
) -> Evaluation {
    let step = setup.evaluation_interval;
    let inputs = recordings.iter().flat_map(Recording::input_series);
    let words = (0..=(seconds / step) as usize / WORD)
        .flat_map(|word| (0..10).map(move |digit| word_query(word, digit, step, seconds)));
    let test = json!({
        "rule_files": rules,
        "evaluation_interval": format!("{step}s"),
        "group_eval_order": crate::rules::group_names(rules),
        "tests": [{
            "interval": format!("{}s", setup.scrape_interval),
            "input_series": Vec::from_iter(inputs.map(|(series, values)| json!({"series": series, "values": values}))),
            "promql_expr_test": Vec::from_iter(words),
            "alert_rule_test": Vec::from_iter(asked.iter().map(|(alert, at)| json!({"alertname": alert, "eval_time": format!("{at}s")}))),
        }],
    });
    let folder = process::scratch();
    let file = folder.path().join("test.yml");
    std::fs::write(&file, test.to_string()).unwrap();
    let mut command = process::command(promtool);
    command.args(["test", "rules"]).arg(file);
    let output = process::run(command).await;
    let text = output.stdout + &output.stderr;
    let failed = text.lines().find(|line| line.contains("err:"));
    assert!(failed.is_none() && text.contains("got:"), "{promtool}: {}", failed.unwrap_or(&text));
    Evaluation { firings: firings(&text, step), printed: printed(&text) }
}

/// For each alert, a number whose bits are the evaluations of one word at which it fired.
/// promtool holds few samples, so each query takes only the clusters that end in one digit.
fn word_query(word: usize, digit: u8, step: f64, seconds: f64) -> Value {
    let (first, end) = (word * WORD, (word + 1) * WORD);
    let bits = format!(
        r#"2 ^ (ALERTS{{alertstate="firing",cluster=~"(.*{digit})?"}} * time() / {step} - {first} >= 0 < {WORD})"#
    );
    let sum = format!("sum_over_time(({bits})[{}s:{step}s])", (WORD + 1) as f64 * step);
    json!({
        "expr": format!(r#"label_replace({sum}, "word", "{word}", "", "")"#),
        "eval_time": format!("{}s", seconds.min(end as f64 * step)),
    })
}

fn firings(text: &str, step: f64) -> Vec<Firing> {
    let mut evaluations = BTreeMap::<_, Vec<usize>>::new();
    let lists = text.lines().filter_map(|line| line.trim().strip_prefix("got: {"));
    for sample in lists.flat_map(|list| list.split(", {")) {
        let line = format!("alert{{{}", sample.replace("\", ", "\","));
        let Sample { mut labels, value, .. } = Scrape::parse(line).samples.remove(0);
        let word: usize = labels.remove("word").unwrap().parse().unwrap();
        let fired = (0..WORD).filter(|bit| (value as u64 >> bit) & 1 == 1);
        evaluations.entry(labels).or_default().extend(fired.map(|bit| word * WORD + bit));
    }
    let firings = evaluations.into_iter().map(|(labels, fired)| {
        let runs = fired.chunk_by(|earlier, later| earlier + 1 == *later);
        let spells = runs.map(|run| (run[0] as f64 * step, run[run.len() - 1] as f64 * step));
        Firing { labels, spells: spells.collect() }
    });
    firings.collect()
}

fn printed(text: &str) -> Vec<String> {
    let answers = text.split("alertname: ").skip(1).filter_map(|answer| answer.split_once('\n'));
    let alerts = answers.flat_map(|(question, alerts)| {
        alerts.split("Labels:").skip(1).map(move |alert| {
            format!("{question}{}", Vec::from_iter(alert.lines().take(2)).concat())
        })
    });
    alerts.collect()
}
