//! `alerts/alertmanager.yml` and its templates, on the real amtool and Alertmanager.

use lab::alertmanager::Alertmanager;
use lab::{http, process, wait};
use serde_json::{Value, json};

async fn amtool(arguments: &[&str]) -> String {
    let mut command = process::command("amtool");
    command.current_dir(lab::repository().join("alerts")).args(arguments);
    process::run(command).await.success()
}

fn alert(name: &str, severity: &str, queue: &str) -> Value {
    json!({
        "labels": {
            "alertname": format!("Queuewatch{name}"), "severity": severity, "namespace": "monitoring",
            "system": "servicebus", "source": "shop", "queue": queue, "owner": "fulfilment",
            "runbook_url": "https://wiki.example.com/orders",
        },
        "annotations": {
            "summary": "It is bad.",
            "description": format!("{queue} has waited 20m."),
            "first_step": "Check the consumer.",
            "runbook_url": format!("docs/runbooks/Queuewatch{name}.md"),
        },
    })
}

async fn render(template: &str, kind: &str, queues: &[&str]) -> String {
    let mut alerts =
        Vec::from_iter(queues.iter().map(|queue| alert("BacklogOverdue", "critical", queue)));
    alerts.iter_mut().for_each(|alert| alert["status"] = json!("firing"));
    let mut data = json!({
        "status": "firing", "alerts": alerts,
        "commonLabels": alerts[0]["labels"], "commonAnnotations": alerts[0]["annotations"],
    });
    if queues.len() > 1 {
        data["commonLabels"].as_object_mut().unwrap().remove("queue");
    }
    let folder = process::scratch();
    let file = folder.path().join("data.json");
    std::fs::write(&file, data.to_string()).unwrap();
    amtool(&[
        "template",
        "render",
        "--template.glob=queuewatch.tmpl",
        &format!("--template.type={kind}"),
        &format!("--template.data={}", file.display()),
        &format!(r#"--template.text={{{{ template "queuewatch.{template}" . }}}}"#),
    ])
    .await
}

#[tokio::test]
#[ignore = "needs amtool"]
async fn routes_go_by_severity_and_owner() {
    amtool(&["check-config", "alertmanager.yml"]).await;
    for (labels, receiver) in [
        (["severity=critical", "owner=example-team"], "example-team-page"),
        (["severity=critical", "owner=another"], "page"),
        (["severity=critical", "source=shop"], "page"),
        (["severity=warning", "owner=example-team"], "example-team-ticket"),
        (["severity=warning", "owner=another"], "ticket"),
        (["severity=info", "owner=example-team"], "digest"),
    ] {
        let test = ["config", "routes", "test", "--config.file=alertmanager.yml"];
        assert_eq!(amtool(&[&test[..], &labels].concat()).await.trim(), receiver, "{labels:?}");
    }
}

#[tokio::test]
#[ignore = "needs amtool"]
async fn templates_show_the_queue_the_owner_and_the_first_step() {
    assert_eq!(render("title", "text", &["orders"]).await, "[CRITICAL] orders (shop) It is bad.");
    for (template, kind) in [("text", "text"), ("slack.text", "text"), ("email.html", "html")] {
        let text = render(template, kind, &["orders"]).await;
        for part in [
            "orders has waited 20m.",
            "fulfilment",
            "Check the consumer.",
            "Overdue.md",
            "wiki.example",
        ] {
            assert!(text.contains(part), "{template} lacks {part}:\n{text}");
        }
    }
}

#[tokio::test]
#[ignore = "needs amtool"]
async fn a_queues_name_stays_text_and_a_long_list_is_cut() {
    for (template, kind) in [("slack.text", "text"), ("email.html", "html")] {
        let text = render(template, kind, &["<!channel>"]).await;
        assert!(text.contains("&lt;!channel&gt;") && !text.contains("<!channel>"), "{text}");
    }
    assert_eq!(render("title", "text", &["q"; 50]).await, "[CRITICAL] 50 queues (shop) It is bad.");
    let text = render("text", "text", &["q"; 50]).await;
    assert!(text.matches("has waited").count() == 10 && text.contains("10 of 50"), "{text}");
}

#[test]
fn inhibitions_name_alerts_that_exist() {
    let routes =
        std::fs::read_to_string(lab::repository().join("alerts/alertmanager.yml")).unwrap();
    let alerts = crate::rules::alerts();
    let patterns = routes.split("\"Queuewatch").skip(1).map(|rest| rest.split_once('"').unwrap().0);
    for pattern in patterns.filter(|pattern| *pattern != ".*") {
        let (stem, choices) = pattern.split_once('(').unwrap_or((pattern, ""));
        for choice in choices.trim_end_matches(')').split('|') {
            let name = format!("Queuewatch{stem}{choice}");
            assert!(alerts.iter().any(|alert| alert["alert"] == name), "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Alertmanager"]
async fn a_cause_is_delivered_and_its_effects_are_not() {
    let manager = Alertmanager::start().await;
    let api = format!("http://{}/api/v2/alerts", manager.address());
    let alerts = json!([
        alert("EntityDisabled", "critical", "orders"),
        alert("BacklogOverdue", "critical", "orders"),
        alert("NewDeadLetters", "warning", "orders"),
        alert("NewDeadLetters", "warning", "invoices"),
    ]);
    let post = http::client().post(&api).header("content-type", "application/json");
    post.body(alerts.to_string()).send().await.unwrap().error_for_status().unwrap();

    let first = async |integration| {
        let sent = async || manager.notifications(integration).pop().ok_or(manager.server.log());
        wait::until(integration, sent).await
    };
    let (page, ticket) = (first("pagerduty").await, first("slack").await);
    assert_eq!(page["payload"]["summary"], "[CRITICAL] orders (shop) It is bad.");
    let details = page["payload"]["custom_details"]["firing"].as_str().unwrap();
    assert!(
        details.contains("Owner: fulfilment") && details.contains("EntityDisabled.md"),
        "{details}"
    );
    let text = ticket["attachments"][0]["text"].as_str().unwrap();
    assert!(text.contains("invoices") && !text.contains("orders has"), "{text}");
    assert_eq!(manager.delivery("QueuewatchEntityDisabled", wait::PATIENCE).await.receiver, "page");

    let inhibited = http::get(&format!("{api}?active=false")).await.unwrap();
    let inhibited: Vec<Value> = serde_json::from_str(&inhibited).unwrap();
    let mut names = Vec::from_iter(
        inhibited.iter().map(|alert| alert["labels"]["alertname"].as_str().unwrap()),
    );
    names.sort_unstable();
    assert_eq!(names, ["QueuewatchBacklogOverdue", "QueuewatchNewDeadLetters"]);
}
