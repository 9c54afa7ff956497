//! The rules of Grafana's dashboard linter, restated, and our own.

use std::collections::BTreeSet;

use lab::grafana::{Dashboard, list, text};
use queuewatch::metrics::catalogue;
use serde_json::{Value, json};

const FILTERS: [&str; 8] =
    ["cluster", "namespace", "job", "instance", "system", "source", "owner", "queue"];
const UNITS: [&str; 7] =
    ["locale", "s", "suffix:/min", "percentunit", "bytes", "currencyUSD", "string"];

fn each_panel(mut check: impl FnMut(&str, &Value)) {
    for dashboard in Dashboard::all() {
        for panel in dashboard.panels() {
            check(&format!("{}: {}", dashboard.name, panel["title"]), panel);
        }
    }
}

fn each_query(mut check: impl FnMut(&str, &str)) {
    each_panel(|place, panel| {
        assert!(!list(&panel["targets"]).is_empty(), "{place}");
        list(&panel["targets"]).iter().for_each(|target| check(place, text(&target["expr"])));
    });
}

/// Each metric name that has matchers, with them and with what follows them.
fn selectors(query: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    query.match_indices('{').map(|(at, _)| {
        let in_name = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
        let name = query[..at].rsplit(|c| !in_name(c)).next().unwrap();
        let (matchers, rest) = query[at + 1..].split_once('}').unwrap();
        (name, matchers, rest)
    })
}

fn metrics_used() -> BTreeSet<String> {
    let mut used = BTreeSet::new();
    each_query(|_, query| used.extend(selectors(query).map(|selector| selector.0.to_owned())));
    used
}

#[test]
fn dashboards_have_stable_uids_and_import_without_inputs() {
    for Dashboard { name, json } in Dashboard::all() {
        assert_eq!(json["uid"], format!("queuewatch-{name}"));
        assert!(json.get("__inputs").is_none() && json.get("id").is_none(), "{name}");
        assert_eq!(json["editable"], false, "{name}");
        let ids: BTreeSet<_> = list(&json["panels"]).iter().map(|p| p["id"].as_u64()).collect();
        assert_eq!(ids.len(), list(&json["panels"]).len(), "{name} repeats a panel's id");
        let titles: BTreeSet<_> = list(&json["panels"]).iter().map(|p| text(&p["title"])).collect();
        assert_eq!(titles.len(), ids.len(), "{name} repeats a title");
    }
}

#[test]
fn everything_uses_the_data_source_variable() {
    let expected = json!({"type": "prometheus", "uid": "${datasource}"});
    for dashboard in Dashboard::all() {
        let (first, others) = dashboard.variables().split_first().unwrap();
        assert_eq!(
            ["name", "type", "query"].map(|key| text(&first[key])),
            ["datasource", "datasource", "prometheus"]
        );
        let targets = dashboard.panels().flat_map(|panel| list(&panel["targets"]));
        let annotations = list(&dashboard.json["annotations"]["list"]);
        for user in dashboard.panels().chain(targets).chain(others).chain(annotations) {
            assert_eq!(user["datasource"], expected, "{}", dashboard.name);
        }
    }
}

#[test]
fn every_dashboard_has_the_filters_and_they_follow_the_time_range() {
    for dashboard in Dashboard::all() {
        let variables = &dashboard.variables()[1..];
        let visible = variables.iter().filter(|variable| variable["hide"] != 2);
        assert_eq!(visible.clone().map(|v| text(&v["name"])).collect::<Vec<_>>(), FILTERS);
        assert!(variables.iter().all(|variable| variable["refresh"] == 2), "{}", dashboard.name);
        for variable in visible.filter(|variable| variable["multi"] == true) {
            assert_eq!(variable["allValue"], ".*", "{}", variable["name"]);
        }
    }
}

#[test]
fn every_panel_has_a_title_a_unit_and_says_what_good_is() {
    each_panel(|place, panel| {
        assert!(["stat", "timeseries", "table", "bargauge"].contains(&text(&panel["type"])));
        assert!(!text(&panel["title"]).is_empty(), "{place}");
        assert!(text(&panel["description"]).contains("Good is "), "{place}");
        assert!(UNITS.contains(&text(&panel["fieldConfig"]["defaults"]["unit"])), "{place}");
    });
}

#[test]
fn panels_fill_the_grid_without_overlap() {
    for dashboard in Dashboard::all() {
        let mut cells = BTreeSet::new();
        for panel in list(&dashboard.json["panels"]) {
            let [x, y, w, h] =
                ["x", "y", "w", "h"].map(|key| panel["gridPos"][key].as_u64().unwrap());
            for cell in (y..y + h).flat_map(|y| (x..x + w).map(move |x| (y, x))) {
                assert!(cell.1 < 24 && cells.insert(cell), "{}", panel["title"]);
            }
        }
        assert_eq!(cells.len() as u64, 24 * (cells.last().unwrap().0 + 1), "{}", dashboard.name);
    }
}

#[test]
fn no_panel_can_show_unknown_as_zero_or_as_the_last_known_value() {
    each_panel(|place, panel| {
        let defaults = &panel["fieldConfig"]["defaults"];
        assert!(text(&defaults["noValue"]).parse::<f64>().is_err(), "{place}");
        if panel["type"] == "timeseries" {
            assert_eq!(defaults["custom"]["spanNulls"], false, "{place}");
        } else {
            assert!(list(&panel["targets"]).iter().all(|t| t["instant"] == true), "{place}");
        }
        if panel["type"] == "stat" {
            let first = &defaults["mappings"][0]["options"];
            assert_eq!([&first["match"], &first["result"]["text"]], ["null", "unknown"], "{place}");
            assert!(text(&first["result"]["color"]).ends_with("purple"), "{place}");
        }
    });
}

#[test]
fn the_exporters_series_are_matched_on_job_and_instance() {
    each_query(|place, query| {
        let ours = |name: &str| ["queuewatch_", "process_"].iter().any(|p| name.starts_with(p));
        let matched: Vec<_> = selectors(query).filter(|selector| ours(selector.0)).collect();
        let named = query.matches("queuewatch_").count() + query.matches("(process_").count();
        assert!(matched.len() >= named, "{place} has a metric without matchers");
        for (name, matchers, _) in matched {
            assert!(matchers.contains(r#"job=~"$job", instance=~"$instance""#), "{place}: {name}");
        }
    });
}

#[test]
fn a_variable_is_matched_as_a_regex_exactly_when_grafana_escapes_it_for_one() {
    for dashboard in Dashboard::all() {
        let json = dashboard.json.to_string();
        for variable in dashboard.variables() {
            let wrong: &[&str] = if variable["multi"] == true { &["="] } else { &["=~", "!~"] };
            for operator in wrong {
                let matcher = format!(r#"{operator}\"${}\""#, text(&variable["name"]));
                assert!(!json.contains(&matcher), "{}: {matcher}", dashboard.name);
            }
        }
    }
}

#[test]
fn counters_are_shown_as_rates_over_the_rate_interval() {
    each_query(|place, query| {
        for (name, _, rest) in selectors(query) {
            let counter = name.ends_with("_total") || name.ends_with("_bucket");
            assert!(!counter || rest.starts_with('['), "{place}: {name}");
        }
        for call in query.split("rate(").skip(1) {
            let rest = selectors(call).next().unwrap().2;
            assert!(rest.starts_with("[$__rate_interval]"), "{place}");
        }
    });
}

#[test]
fn the_dashboards_show_the_catalogue_and_nothing_else_under_its_prefix() {
    let mut shown = metrics_used();
    shown.retain(|name| name.starts_with(catalogue::PREFIX));
    let known: BTreeSet<_> = catalogue::names().into_iter().collect();
    assert_eq!(shown.difference(&known).collect::<Vec<_>>(), [""; 0], "not in the catalogue");
    assert_eq!(known.difference(&shown).collect::<Vec<_>>(), [""; 0], "on no dashboard");
}

#[test]
fn what_is_taken_from_the_rules_is_in_the_rules() {
    let files = std::fs::read_dir(lab::repository().join("alerts")).unwrap();
    let rules: String =
        files.map(|f| std::fs::read_to_string(f.unwrap().path()).unwrap()).collect();
    let mut borrowed = 0;
    each_query(|place, query| {
        for (name, matchers, _) in selectors(query).filter(|s| s.0.starts_with("queuewatch:")) {
            assert!(rules.contains(&format!("record: {name}\n")), "{place}: {name}");
            if let Some((_, state)) = matchers.split_once("state=") {
                assert!(rules.contains(&format!(r#""state", {state}"#)), "{place}: {state}");
            }
            borrowed += 1;
        }
    });
    assert!(borrowed > 0);
}
