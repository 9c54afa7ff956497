//! Holds one scrape against the truth.

use std::collections::{BTreeMap, HashMap};

use lab::rig::{Expected, Truth};
use lab::scrape::Scrape;

/// Far less than the step between two messages' ages, and more than any scrape takes.
const AGE_TOLERANCE: f64 = 60.0;
const BACKLOG: &str = "queuewatch_backlog_messages";
const DEAD_LETTERS: &str = "queuewatch_dead_letter_messages";
const AGE: &str = "queuewatch_oldest_message_age_seconds";
const NEW_DEAD_LETTERS: &str = "queuewatch_dead_lettered_total";
const UP: &str = "queuewatch_queue_up";

/// One source's part of a scrape: by queue, then by metric.
pub struct Shown<'a>(BTreeMap<&'a str, HashMap<&'a str, f64>>);

impl<'a> Shown<'a> {
    pub fn new(scrape: &'a Scrape, source: &str) -> Self {
        let mut queues = BTreeMap::<_, HashMap<_, _>>::new();
        for sample in scrape.samples.iter().filter(|sample| sample.label("source") == source) {
            queues.entry(sample.label("queue")).or_default().insert(&*sample.name, sample.value);
        }
        Self(queues)
    }

    fn value(&self, queue: &str, metric: &str) -> Option<f64> {
        self.0.get(queue)?.get(metric).copied()
    }

    /// Values that are shown and match none of these truths. Absence is never wrong.
    pub fn wrong(&self, truths: &[&Truth]) -> Vec<String> {
        let mut wrong = Vec::new();
        for (queue, values) in &self.0 {
            let known: Vec<_> = truths.iter().filter_map(|truth| truth.get(*queue)).collect();
            for metric in [BACKLOG, DEAD_LETTERS, AGE, NEW_DEAD_LETTERS] {
                let Some(&value) = values.get(metric) else { continue };
                // A counter outlives a queue until its deletion is confirmed.
                let outlived = known.is_empty() && metric == NEW_DEAD_LETTERS;
                if !outlived && !known.iter().any(|expected| agrees(metric, value, expected)) {
                    wrong.push(format!("{metric} of {queue} is {value}, against {known:?}"));
                }
            }
            if values.get(UP) == Some(&0.0) && values.contains_key(BACKLOG) {
                wrong.push(format!("{queue} is down and shows a backlog"));
            }
        }
        wrong
    }

    /// What a fully recovered source would show, and this does not.
    pub fn missing(&self, truth: &Truth) -> Vec<String> {
        let mut missing = self.wrong(&[truth]);
        if self.value("", "queuewatch_source_up") != Some(1.0) {
            missing.push("the source is down".into());
        }
        for (queue, expected) in truth {
            for (metric, wanted) in [
                (UP, true),
                (BACKLOG, expected.backlog.is_some()),
                (DEAD_LETTERS, expected.dead_letters.is_some()),
                (AGE, expected.oldest.is_some()),
            ] {
                if wanted && self.value(queue, metric).is_none() {
                    missing.push(format!("{metric} of {queue} is absent"));
                }
            }
        }
        missing.truncate(3);
        missing
    }
}

fn agrees(metric: &str, value: f64, expected: &Expected) -> bool {
    match (metric, expected.oldest) {
        (BACKLOG, _) => expected.backlog == Some(value),
        (DEAD_LETTERS, _) => expected.dead_letters == Some(value),
        (NEW_DEAD_LETTERS, _) => value <= expected.ever_dead_lettered,
        (_, Some(oldest)) => {
            let age = jiff::Timestamp::now().duration_since(oldest).as_secs_f64();
            (value - age.max(0.0)).abs() < AGE_TOLERANCE
        }
        (_, None) => value == 0.0 || value > 0.0 && expected.backlog > Some(0.0),
    }
}

/// The counters that fell between two scrapes.
pub fn fallen(before: &Scrape, after: &Scrape) -> Vec<String> {
    let counters = before.samples.iter().filter(|sample| sample.name.ends_with("_total"));
    let before: HashMap<_, _> = counters.map(|s| ((&s.name, &s.labels), s.value)).collect();
    let fell = after.samples.iter().filter_map(|sample| {
        let old = before.get(&(&sample.name, &sample.labels)).filter(|old| **old > sample.value)?;
        Some(format!("{sample:?} fell from {old}"))
    });
    fell.collect()
}

#[test]
fn each_kind_of_wrong_value_is_caught() {
    let oldest = Some(jiff::Timestamp::now() - std::time::Duration::from_secs(600));
    let expected =
        Expected { backlog: Some(3.0), dead_letters: Some(1.0), oldest, ever_dead_lettered: 2.0 };
    let truth = Truth::from([("q".to_owned(), expected)]);
    let scrape = |metric, queue, value| {
        Scrape::parse(format!("{metric}{{source=\"s\",queue=\"{queue}\"}} {value}"))
    };
    for (metric, right, wrong) in
        [(BACKLOG, 3, 0), (DEAD_LETTERS, 1, 2), (AGE, 601, 1200), (NEW_DEAD_LETTERS, 2, 3)]
    {
        let count = |value| Shown::new(&scrape(metric, "q", value), "s").wrong(&[&truth]).len();
        assert_eq!((count(right), count(wrong)), (0, 1), "{metric}");
    }
    assert_eq!(Shown::new(&scrape(BACKLOG, "deleted", 3), "s").wrong(&[&truth]).len(), 1);
    assert!(!Shown::new(&scrape(BACKLOG, "q", 3), "s").missing(&truth).is_empty());
    assert_eq!(
        fallen(&scrape(NEW_DEAD_LETTERS, "q", 2), &scrape(NEW_DEAD_LETTERS, "q", 1)).len(),
        1
    );
}
