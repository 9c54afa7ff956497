//! Exposition text, parsed apart from the code that wrote it.

use std::collections::{BTreeMap, HashSet};

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Sample {
    /// Empty when it has no such label.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

/// In its methods, a metric's name may leave out `queuewatch_`.
#[derive(Clone, Debug)]
pub struct Scrape {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Scrape {
    /// Fails on a malformed line or a repeated series.
    pub fn parse(text: String) -> Self {
        let mut seen = HashSet::new();
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let samples = lines.map(|line| {
            assert!(
                seen.insert(line.rsplit_once(' ').map(|(series, _)| series)),
                "repeated series: {line}"
            );
            parse_sample(line).unwrap_or_else(|| panic!("malformed sample: {line}"))
        });
        let samples = samples.collect();
        Self { text, samples }
    }

    /// The series of a metric that have these labels.
    pub fn all(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let named = |sample: &&Sample| {
            sample.name == name || sample.name.strip_prefix("queuewatch_") == Some(name)
        };
        let labelled =
            |sample: &&Sample| labels.iter().all(|(label, value)| sample.label(label) == *value);
        self.samples.iter().filter(named).filter(labelled).collect()
    }

    /// The value of the one series that matches; `None` when it is absent.
    #[track_caller]
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let found = self.all(name, labels);
        assert!(found.len() <= 1, "{name} {labels:?} matches several series: {found:?}");
        found.first().map(|sample| sample.value)
    }

    #[track_caller]
    pub fn queue(&self, name: &str, queue: &str) -> Option<f64> {
        self.value(name, &[("queue", queue)])
    }
}

impl std::fmt::Display for Scrape {
    /// The first samples, for a failure message.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text
            .lines()
            .filter(|line| !line.starts_with('#'))
            .take(250)
            .try_for_each(|line| writeln!(f, "{line}"))
    }
}

fn parse_sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, "}"));
    let mut labels = BTreeMap::new();
    while rest != "}" {
        let (label, quoted) = rest.split_once("=\"")?;
        let mut text = String::new();
        let mut chars = quoted.chars();
        loop {
            match chars.next()? {
                '"' => break,
                '\\' => text
                    .push(chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
                other => text.push(other),
            }
        }
        labels.insert(label.to_owned(), text);
        rest = chars.as_str().trim_start_matches(',');
    }
    Some(Sample { name: name.to_owned(), labels, value: value.parse().ok()? })
}
