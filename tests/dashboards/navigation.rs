//! Filters and links, with names that mean something in a regex, a string or an address.

use lab::fleet::{Queue, Story};
use lab::grafana::{Dashboard, NAMES, View, list, text};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::common::{Past, Row, WORST_FIRST, column_property, columns, rows, tile};

/// As a pattern, each of the first ones would also match the one after it.
const NAMES_TO_ESCAPE: [&str; 11] = [
    "a.b",
    "axb",
    "c+",
    "cc",
    "d|e",
    "e",
    "events/subscriptions/audit",
    "$owner (eu) [1]^*?{2}",
    "50% & more #1=",
    r#"public."Out\box""#,
    "größe's",
];

async fn awkward() -> Past {
    let queues = NAMES_TO_ESCAPE.map(|name| Queue {
        owner: format!("team {name}"),
        ..Queue::new("servicebus", "shop.eu+1", name, Story::Busy)
    });
    Past::of(&queues).await
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn a_filter_selects_exactly_the_name_that_was_chosen() {
    let past = awkward().await;
    let listed = async |choices: &[(&str, &str)]| {
        let view = past.open("overview", choices).await;
        let mut names = columns(&rows(&view, WORST_FIRST).await, &["queue"]);
        assert_eq!(tile(&view, "Waiting messages").await, (40 * names.len()).to_string());
        assert_eq!(view.panel("Largest backlogs").await.len(), names.len());
        names.sort();
        names
    };
    for name in NAMES_TO_ESCAPE {
        assert_eq!(listed(&[("source", "shop.eu+1"), ("queue", name)]).await, [name]);
        let owner = format!("team {name}");
        assert_eq!(listed(&[("owner", &owner)]).await, [name]);
        assert_eq!(past.open("queue", &[("owner", &owner)]).await.options["queue"], [name]);
    }
    assert_eq!(listed(&[("queue", "a.b"), ("queue", "d|e")]).await, ["a.b", "d|e"]);
}

/// Fills in a link as Grafana does. It encodes a reserved character only when asked to.
async fn follow<'a>(past: &'a Past, link: &Value, labels: &Row) -> View<'a> {
    let mut parts = text(&link["url"]).split("${");
    let mut address = format!("http://localhost{}", parts.next().unwrap());
    for (reference, rest) in parts.map(|part| part.split_once('}').unwrap()) {
        let (name, format) = reference.split_once(':').unwrap_or((reference, ""));
        let label = ["__data.fields.", "__field.labels."].iter().find_map(|p| name.strip_prefix(p));
        let value = label.and_then(|label| labels.get(label)).map_or("", String::as_str);
        match format {
            "percentencode" => address.extend(utf8_percent_encode(value, NON_ALPHANUMERIC)),
            _ => address.push_str(value),
        }
        address.push_str(rest);
    }
    let address = url::Url::parse(&address).unwrap();
    let pairs: Vec<_> = address.query_pairs().collect();
    let choices =
        pairs.iter().filter_map(|(key, value)| Some((key.strip_prefix("var-")?, &**value)));
    let dashboard = address.path().strip_prefix("/d/queuewatch-").unwrap();
    past.open(dashboard, &choices.collect::<Vec<_>>()).await
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn rows_and_lines_lead_to_their_own_queue_and_source() {
    let past = awkward().await;
    let view = past.open("overview", &[]).await;
    let cell_link =
        |column| &column_property(view.dashboard.panel(WORST_FIRST), column, "links")[0];
    let line_link = &view.dashboard.panel("Oldest message")["fieldConfig"]["defaults"]["links"][0];
    let table = rows(&view, WORST_FIRST).await;
    assert_eq!(table.len(), NAMES_TO_ESCAPE.len());

    let lines = view.panel("Oldest message").await;
    let from_rows = table.iter().map(|row| (cell_link("queue"), row));
    for (link, labels) in from_rows.chain(lines.iter().map(|line| (line_link, &line.labels))) {
        let about = rows(&follow(&past, link, labels).await, "About this queue").await;
        assert_eq!(columns(&about, &["owner"]), [format!("team {}", labels["queue"])]);
    }
    let exporter = follow(&past, cell_link("source"), &table[0]).await;
    assert_eq!(columns(&rows(&exporter, "Sources, worst first").await, &["source"]), ["shop.eu+1"]);
}

#[test]
fn each_dashboard_links_to_the_other_three_and_keeps_the_data_source_and_time() {
    for dashboard in Dashboard::all() {
        let links = list(&dashboard.json["links"]);
        for other in NAMES.iter().filter(|other| **other != dashboard.name) {
            let start = format!("/d/queuewatch-{other}?${{datasource:queryparam}}");
            let link = links.iter().find(|link| text(&link["url"]).starts_with(&start));
            assert_eq!(link.expect(other)["keepTime"], true);
        }
    }
}
