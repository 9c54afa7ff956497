//! The rules as the chart rewrites them, run by promtool.

use serde_json::{Value, json};

use crate::helm::{self, Objects, Template, render, text};

const HALF_HOUR_OF_ONES: &str = "1+0x30";
const HALF_HOUR_OF_ZEROS: &str = "0+0x30";

/// What the monitor of a release stores from one pod that has a source named `bus`.
fn scraped(release: &str, pod: u32, values: &str, source_up: &str, shards: &str) -> Vec<Value> {
    let target = target(release, pod);
    vec![
        json!({"series": format!("up{{{target}}}"), "values": values}),
        json!({"series": format!("queuewatch_build_info{{{target}}}"), "values": values}),
        json!({"series": format!(r#"queuewatch_shards{{{target},shard="{pod}"}}"#), "values": shards}),
        json!({"series": format!(r#"queuewatch_source_up{{{target},system="sqs",source="bus"}}"#), "values": source_up}),
    ]
}

fn target(release: &str, pod: u32) -> String {
    format!(r#"namespace="shop",job="{release}",instance="{pod}",queuewatch="shop.{release}""#)
}

/// Asserts the `(alert, release)` pairs that fire once each at any time in half an hour.
async fn assert_fired(releases: &[&Objects], series: Vec<Value>, expected: &[(&str, &str)]) {
    let folder = lab::process::scratch();
    let rule_file = |(index, objects): (usize, &&Objects)| {
        helm::write(folder.path(), &format!("{index}.yml"), &objects.one("PrometheusRule")["spec"])
    };
    let sample = |(alert, release): &(&str, &str)| json!({"labels": format!(r#"{{alertname="{alert}",namespace="shop",queuewatch="shop.{release}"}}"#), "value": 1});
    let test = json!({
        "rule_files": releases.iter().enumerate().map(rule_file).collect::<Value>(),
        "tests": [{
            "interval": "1m",
            "input_series": series,
            "promql_expr_test": [{
                "expr": r#"count by (alertname, namespace, queuewatch) (count_over_time(ALERTS{alertstate="firing"}[1h]))"#,
                "eval_time": "30m",
                "exp_samples": expected.iter().map(sample).collect::<Value>(),
            }],
        }],
    });
    helm::run("promtool", &["test", "rules", &helm::write(folder.path(), "test.yml", test)])
        .await
        .success();
}

#[tokio::test]
#[ignore = "needs helm and promtool"]
async fn every_examples_rules_are_valid() {
    let folder = lab::process::scratch();
    for example in helm::examples() {
        let objects = render(&example, json!({})).await;
        let file = helm::write(folder.path(), "rules.yml", &objects.one("PrometheusRule")["spec"]);
        helm::run("promtool", &["check", "rules", &file]).await.success();
    }
}

#[tokio::test]
#[ignore = "needs helm and promtool"]
async fn two_releases_in_one_namespace_alert_for_themselves_alone() {
    let first =
        Template { release: "first", ..Template::default() }.render("irsa", json!({})).await;
    let second =
        Template { release: "second", ..Template::default() }.render("irsa", json!({})).await;
    let (ones, zeros) = (HALF_HOUR_OF_ONES, HALF_HOUR_OF_ZEROS);
    let series = [scraped("first", 0, ones, zeros, ones), scraped("second", 0, ones, ones, ones)];
    assert_fired(&[&first, &second], series.concat(), &[("QueuewatchSourceDown", "first")]).await;
    // One that Prometheus never found is not hidden by the other.
    let series = scraped("first", 0, ones, ones, ones);
    assert_fired(&[&first, &second], series, &[("QueuewatchExporterGone", "second")]).await;
}

#[tokio::test]
#[ignore = "needs helm and promtool"]
async fn scaling_to_zero_pages_for_an_exporter_and_not_for_a_sidecar() {
    let until_minute_10 = "1+0x10 stale";
    let series = scraped("watch", 0, until_minute_10, until_minute_10, until_minute_10);
    assert_fired(&[&render("sidecar", json!({})).await], series.clone(), &[]).await;
    assert_fired(
        &[&render("irsa", json!({})).await],
        series,
        &[("QueuewatchExporterGone", "watch")],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs helm and promtool"]
async fn a_container_that_never_started_pages_once() {
    for example in ["sidecar", "irsa"] {
        let series = json!({"series": format!("up{{{}}}", target("watch", 0)), "values": HALF_HOUR_OF_ZEROS});
        assert_fired(
            &[&render(example, json!({})).await],
            vec![series],
            &[("QueuewatchExporterDown", "watch")],
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs helm and promtool"]
async fn a_missing_shard_pages() {
    let release = render("shards", json!({})).await;
    let pods = |count| {
        (0..count)
            .flat_map(|pod| scraped("watch", pod, HALF_HOUR_OF_ONES, HALF_HOUR_OF_ONES, "3+0x30"))
            .collect()
    };
    assert_fired(&[&release], pods(3), &[]).await;
    assert_fired(&[&release], pods(2), &[("QueuewatchShardMissing", "watch")]).await;
}

#[tokio::test]
#[ignore = "needs helm"]
async fn values_turn_alerts_off_relabel_them_and_set_the_runbooks_address() {
    let changes = json!({"prometheusRule": {
        "keepLabels": ["region"],
        "alerts": {
            "QueuewatchUnsafeSetting": {"enabled": false},
            "QueuewatchSourceDown": {"labels": {"severity": "warning", "team": "platform"}},
        },
        "rules": [{"alert": "Mine", "expr": "up == 0"}],
    }});
    let objects = render("gitops", changes).await;
    let alert = |name: &str| objects.rules().find(|rule| rule["alert"] == name);
    assert!(alert("QueuewatchUnsafeSetting").is_none());
    assert!(alert("QueuewatchAgeBudgetBurningFast").is_some());
    assert_eq!(alert("Mine").unwrap()["expr"], "up == 0");
    assert!(text(&alert("QueuewatchTest").unwrap()["expr"]).contains("namespace, region"));
    let changed = alert("QueuewatchSourceDown").unwrap();
    assert_eq!(
        changed["labels"],
        json!({"severity": "warning", "team": "platform", "environment": "production", "queuewatch": "shop.watch"})
    );
    assert_eq!(
        changed["annotations"]["runbook_url"],
        "https://wiki.example.com/queuewatch/QueuewatchSourceDown.md"
    );
    assert_eq!(alert("QueuewatchShardMissing").unwrap()["labels"]["severity"], "critical");
}
