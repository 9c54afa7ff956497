//! Reading panels as a person would.

use std::collections::BTreeMap;

use lab::fleet::{self, Queue};
use lab::grafana::{Series, View, Window, list, text};
use lab::history::History;
use lab::prometheus::Prometheus;
use serde_json::Value;

pub const WORST_FIRST: &str = "Queues, worst first";

/// A Prometheus with an hour of synthetic series.
pub struct Past {
    pub prometheus: Prometheus,
    pub window: Window,
}

impl Past {
    /// As two replicas report them.
    pub async fn of(queues: &[Queue]) -> Self {
        Self::finish(Self::begin(queues).await).await
    }

    pub async fn begin(queues: &[Queue]) -> History {
        let mut history = History::start(30).await;
        fleet::fill(&mut history, queues, 2).await;
        history
    }

    pub async fn finish(history: History) -> Self {
        let window = Window { end: history.end, length: 3600, least_step: 15 };
        Self { prometheus: history.finish().await, window }
    }

    pub async fn open(&self, dashboard: &str, choices: &[(&str, &str)]) -> View<'_> {
        View::open(&self.prometheus, dashboard, choices, self.window).await
    }
}

/// The words that value mappings give, or else the number, to two decimals.
fn shown(mappings: &Value, value: Option<f64>) -> String {
    let applies = |options: &&Value| match (value, text(&options["match"])) {
        (None, special) => special == "null",
        (Some(value), special) if value.is_nan() => special == "nan",
        (Some(value), _) => {
            let bounds = options["from"].as_f64().zip(options["to"].as_f64());
            bounds.is_some_and(|(from, to)| (from..=to).contains(&value))
        }
    };
    match list(mappings).iter().map(|mapping| &mapping["options"]).find(applies) {
        Some(options) => text(&options["result"]["text"]).into(),
        None => value.map_or(String::new(), |value| ((value * 100.0).round() / 100.0).to_string()),
    }
}

/// What a tile with one figure shows, and its caption.
pub async fn captioned(view: &View<'_>, title: &str) -> (String, String) {
    let found = view.panel(title).await;
    assert!(found.len() <= 1, "{title} has several figures: {found:?}");
    let mappings = &view.dashboard.panel(title)["fieldConfig"]["defaults"]["mappings"];
    let caption = found.first().map(|series| series.legend.clone()).unwrap_or_default();
    (shown(mappings, found.first().map(|series| series.points[0].1)), caption)
}

pub async fn tile(view: &View<'_>, title: &str) -> String {
    captioned(view, title).await.0
}

/// The value at the right edge of a graph; `None` for a gap.
pub async fn line(view: &View<'_>, title: &str, legend: &str) -> Option<f64> {
    let found = view.panel(title).await;
    let named: Vec<&Series> = found.iter().filter(|series| series.legend == legend).collect();
    assert_eq!(named.len(), 1, "{title} should have one line {legend}: {found:?}");
    let (time, value) = *named[0].points.last()?;
    (time == view.window.end as f64).then(|| (value * 100.0).round() / 100.0)
}

/// A property that an override gives to a table's column.
pub fn column_property<'a>(panel: &'a Value, column: &str, id: &str) -> &'a Value {
    let overrides = list(&panel["fieldConfig"]["overrides"]).iter();
    let own = overrides.filter(|each| each["matcher"]["options"] == column);
    let found = own.flat_map(|each| list(&each["properties"])).find(|each| each["id"] == id);
    found.map_or(&Value::Null, |property| &property["value"])
}

pub type Row = BTreeMap<String, String>;

/// A table's rows, in order, as its transformations and mappings show them.
pub async fn rows(view: &View<'_>, title: &str) -> Vec<Row> {
    let panel = view.dashboard.panel(title);
    let option = |id: &str, pointer: &str| {
        let step = list(&panel["transformations"]).iter().find(|step| step["id"] == id);
        step.and_then(|step| step["options"].pointer(pointer)).unwrap_or(&Value::Null)
    };
    let mut merged: Vec<Row> = Vec::new();
    for Series { labels: mut cells, points, .. } in view.panel(title).await {
        let column = cells.remove("column").expect("a column's name");
        cells.insert(column, points[0].1.to_string());
        let agrees = |row: &&mut Row| {
            cells.iter().all(|(name, cell)| row.get(name).is_none_or(|old| old == cell))
        };
        match merged.iter_mut().find(agrees) {
            Some(row) => row.extend(cells),
            None => merged.push(cells),
        }
    }
    let number = |row: &Row, name: &str| row.get(name).map(|cell| cell.parse().expect("a number"));
    let rank = |row: &Row| number(row, text(option("sortBy", "/sort/0/field"))).unwrap_or(0.0_f64);
    merged.sort_by(|a, b| rank(b).total_cmp(&rank(a)));

    let columns = list(option("filterFieldsByName", "/include/names")).iter().map(text);
    let cell = |row: &Row, name: &str| match column_property(panel, name, "mappings") {
        Value::Null => row.get(name).cloned().unwrap_or_default(),
        mappings => shown(mappings, number(row, name)),
    };
    let show = |row| columns.clone().map(|name| (name.to_owned(), cell(row, name))).collect();
    merged.iter().map(show).collect()
}

/// Some columns of each row, joined by bars.
pub fn columns(rows: &[Row], names: &[&str]) -> Vec<String> {
    let cells = |row: &Row| names.iter().map(|name| &*row[*name]).collect::<Vec<_>>().join(" | ");
    rows.iter().map(cells).collect()
}
