//! The shipped dashboards, and the queries that Grafana would send to draw them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::prometheus::Prometheus;

pub const NAMES: [&str; 4] = ["overview", "queue", "outbox", "exporter"];
/// About the width of a graph in pixels, which Grafana takes as its number of points.
const DEFAULT_POINTS: u64 = 500;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub struct Dashboard {
    pub name: String,
    pub json: Value,
}

impl Dashboard {
    pub fn load(name: &str) -> Self {
        let file = crate::repository().join(format!("dashboards/queuewatch-{name}.json"));
        let json = std::fs::read_to_string(file).expect("read a dashboard");
        Self { name: name.into(), json: serde_json::from_str(&json).expect("JSON") }
    }

    pub fn all() -> [Self; 4] {
        NAMES.map(Self::load)
    }

    /// Without the rows' headings.
    pub fn panels(&self) -> impl Iterator<Item = &Value> {
        list(&self.json["panels"]).iter().filter(|panel| panel["type"] != "row")
    }

    #[track_caller]
    pub fn panel(&self, title: &str) -> &Value {
        let found = self.panels().find(|panel| panel["title"] == title);
        found.unwrap_or_else(|| panic!("{} has no panel {title}", self.name))
    }

    pub fn variables(&self) -> &[Value] {
        list(&self.json["templating"]["list"])
    }
}

/// The time range of a view, in seconds.
#[derive(Clone, Copy)]
pub struct Window {
    pub end: i64,
    pub length: u64,
    /// The data source's scrape interval.
    pub least_step: u64,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub labels: BTreeMap<String, String>,
    pub legend: String,
    /// Unix seconds and values.
    pub points: Vec<(f64, f64)>,
}

impl Series {
    /// Empty when it has no such label.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

/// A dashboard that is open, with its variables chosen.
pub struct View<'a> {
    prometheus: &'a Prometheus,
    pub dashboard: Dashboard,
    pub window: Window,
    /// Each variable as it goes into a query.
    values: BTreeMap<String, String>,
    /// What each variable's menu offers.
    pub options: BTreeMap<String, Vec<String>>,
}

impl<'a> View<'a> {
    /// A variable that is not among the `choices` is at All, or else at its first option.
    pub async fn open(
        prometheus: &'a Prometheus,
        name: &str,
        choices: &[(&str, &str)],
        window: Window,
    ) -> Self {
        let values = BTreeMap::from([("__range".into(), format!("{}s", window.length))]);
        let dashboard = Dashboard::load(name);
        let mut view = Self { prometheus, dashboard, window, values, options: BTreeMap::new() };
        for variable in view.dashboard.variables().to_vec() {
            if variable["type"] != "query" {
                continue;
            }
            let name = text(&variable["name"]);
            let options = view.label_values(text(&variable["query"])).await;
            let chosen: Vec<_> =
                choices.iter().filter(|choice| choice.0 == name).map(|choice| choice.1).collect();
            view.values.insert(name.into(), formatted(&variable, chosen, &options));
            view.options.insert(name.into(), options);
        }
        view
    }

    async fn label_values(&self, query: &str) -> Vec<String> {
        let arguments = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')'));
        let (selector, label) = arguments.and_then(|text| text.rsplit_once(", ")).expect(query);
        let (start, end) = self.bounds();
        let selector = interpolate(selector, &self.values);
        let parameters = [("match[]", &*selector), ("start", &start), ("end", &end)];
        let values = self.prometheus.api(&format!("label/{label}/values"), &parameters).await;
        let values = values.unwrap_or_else(|error| panic!("{selector}: {error}"));
        list(&values).iter().map(|value| text(value).to_owned()).collect()
    }

    fn bounds(&self) -> (String, String) {
        let Window { end, length, .. } = self.window;
        ((end - length as i64).to_string(), end.to_string())
    }

    /// The series of one of a panel's targets, or of an annotation.
    pub async fn run(&self, panel: &Value, target: &Value) -> Result<Vec<Series>, String> {
        let points = panel["maxDataPoints"].as_u64().unwrap_or(DEFAULT_POINTS);
        let own_step = text(&target["interval"]).strip_suffix('m');
        let own_step = own_step.map(|minutes| 60 * minutes.parse::<u64>().expect("minutes"));
        let least = own_step.unwrap_or(self.window.least_step);
        let step = least.max(self.window.length / points);
        let mut values = self.values.clone();
        values.insert("__rate_interval".into(), format!("{}s", (step + least).max(4 * least)));

        let query = interpolate(text(&target["expr"]), &values);
        let ((start, end), step) = (self.bounds(), step.to_string());
        let data = if target["instant"] == true {
            self.prometheus.api("query", &[("query", &query), ("time", &end)]).await?
        } else {
            let parameters =
                [("query", &*query), ("start", &start), ("end", &end), ("step", &step)];
            self.prometheus.api("query_range", &parameters).await?
        };
        Ok(list(&data["result"]).iter().map(|found| series(found, target)).collect())
    }

    /// The series of all of a panel's targets.
    pub async fn panel(&self, title: &str) -> Vec<Series> {
        let panel = self.dashboard.panel(title);
        let mut all = Vec::new();
        for target in list(&panel["targets"]) {
            let found = self.run(panel, target).await;
            all.extend(found.unwrap_or_else(|error| panic!("{title}: {error}")));
        }
        all
    }
}

fn series(found: &Value, target: &Value) -> Series {
    let labels: BTreeMap<String, String> =
        serde_json::from_value(found["metric"].clone()).expect("labels");
    let legend = labels.iter().fold(text(&target["legendFormat"]).to_owned(), |legend, label| {
        legend.replace(&format!("{{{{{}}}}}", label.0), label.1)
    });
    let points = found.get("value").into_iter().chain(list(&found["values"])).map(|point| {
        (point[0].as_f64().expect("a time"), text(&point[1]).parse().expect("a value"))
    });
    Series { labels, legend, points: points.collect() }
}

/// Grafana escapes a variable for a regular expression only if it can hold several values.
fn formatted<'a>(variable: &Value, mut chosen: Vec<&'a str>, options: &'a [String]) -> String {
    if chosen.is_empty() {
        if let Some(all) = variable["allValue"].as_str() {
            return all.into();
        }
        chosen = options.iter().map(String::as_str).collect();
    }
    let value = if variable["multi"] == true {
        let patterns = chosen.iter().map(|value| escaped(value, r"\.+*?()|[]{}^$"));
        format!("({})", patterns.collect::<Vec<_>>().join("|"))
    } else {
        chosen.first().copied().unwrap_or_default().to_owned()
    };
    escaped(&value, "\\\"")
}

fn escaped(value: &str, special: &str) -> String {
    value.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Replaces each `$name` that is known.
fn interpolate(template: &str, values: &BTreeMap<String, String>) -> String {
    let mut parts = template.split('$');
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        match values.get(&part[..part.len() - rest.len()]) {
            Some(value) => result.extend([value, rest]),
            None => result.extend(["$", part]),
        }
    }
    result
}
