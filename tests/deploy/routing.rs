//! The AlertmanagerConfig, run by Alertmanager's own tool.

use serde_json::{Value, json};

use crate::helm::{self, entries, items, render, text};
use crate::operator;

async fn alertmanager_file(changes: Value) -> Value {
    let secrets = json!({"pagerduty": {"routing-key": "test"}, "slack": {"webhook-url": "http://127.0.0.1:9"}});
    operator::alertmanager_file(
        render("servicebus", changes).await.one("AlertmanagerConfig"),
        &secrets,
    )
}

#[tokio::test]
#[ignore = "needs helm and amtool"]
async fn alerts_reach_their_owner_by_severity_and_other_releases_are_left_alone() {
    let folder = lab::process::scratch();
    let file = helm::write(folder.path(), "alertmanager.yml", alertmanager_file(json!({})).await);
    helm::run("amtool", &["check-config", &file]).await.success();
    for (labels, receiver) in [
        (["queuewatch=shop.watch", "severity=critical", "owner=fulfilment"], "page"),
        (["queuewatch=shop.watch", "severity=warning", "owner=fulfilment"], "fulfilment-ticket"),
        (["queuewatch=shop.watch", "severity=warning", "owner=billing"], "ticket"),
        (["queuewatch=shop.watch", "severity=info", "owner=fulfilment"], "digest"),
        (["queuewatch=shop.other", "severity=critical", "owner=fulfilment"], "discard"),
    ] {
        let args = ["config", "routes", "test", "--config.file", &file, "namespace=shop"];
        let reached = helm::run("amtool", &[&args[..], &labels].concat()).await.success();
        assert_eq!(reached.trim(), receiver, "{labels:?}");
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn with_no_pager_pages_go_where_tickets_go_and_the_users_fields_win() {
    let slack = json!({"slackConfigs": [{"title": "Mine", "sendResolved": false}]});
    let file =
        alertmanager_file(json!({"alertmanagerConfig": {"page": null, "ticket": slack}})).await;
    let receiver = |name: &str| helm::named(&file["receivers"], &json!(name));
    let slack = &receiver("page")["slack_configs"][0];
    assert_eq!((&slack["title"], &slack["send_resolved"]), (&json!("Mine"), &json!(false)));
    assert_eq!(receiver("fulfilment-page")["email_configs"][0]["to"], "fulfilment@example.com");
}

#[tokio::test]
#[ignore = "needs helm and amtool"]
async fn each_message_field_reads_as_the_shipped_template_does() {
    let folder = lab::process::scratch();
    let no_templates = helm::write(folder.path(), "empty.tmpl", "");
    let show = async |templates: &str, field: &str| {
        let args = ["template", "render", "--template.glob", templates, "--template.text", field];
        helm::run("amtool", &args).await.success()
    };
    let file = alertmanager_file(json!({})).await;
    let configs = items(&file["receivers"]).flat_map(entries).flat_map(|(_, list)| items(list));
    let values = configs
        .flat_map(entries)
        .flat_map(|(_, value)| entries(value).map(|entry| entry.1).chain([value]));
    let fields: Vec<_> = values
        .filter(|value| value.is_string())
        .map(text)
        .filter(|field| field.contains("{{ define"))
        .collect();
    assert!(fields.len() >= 9, "{fields:?}");
    for field in fields {
        let call = &field[field.rfind("{{ template").unwrap()..];
        assert_eq!(show(&no_templates, field).await, show("alerts/queuewatch.tmpl", call).await);
    }
}
