//! `check` and `dlq`, the configuration's refusals, and the IAM policy that the docs give.

use std::collections::BTreeSet;

use lab::sqs::Simulator;
use serde_json::Value;

use crate::timeline::{Timeline, simulator};
use crate::{minutes, watching};

fn shop(aws: &Simulator) {
    let dead = aws.create("parked").send_aged(3, minutes(120));
    aws.create("orders").redrive_to(&dead, 3).tag("team", "fulfilment").send_aged(2, minutes(30));
    aws.create("audit");
}

/// With its line breaks undone.
async fn output(aws: &Simulator, more: &str, args: &[&str]) -> (Option<i32>, String) {
    let output = watching(&aws.url(), more).run(args).await;
    let text = output.stdout + &output.stderr;
    (output.code, text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn documented_actions() -> BTreeSet<String> {
    let page = std::fs::read_to_string(lab::repository().join("docs/sqs.md")).unwrap();
    let policy = page.split("```json").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let policy: Value = serde_json::from_str(policy).unwrap();
    let statements = policy["Statement"].as_array().unwrap().iter();
    let actions = statements.flat_map(|statement| statement["Action"].as_array().unwrap());
    actions.map(|action| action.as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn every_feature_and_command_together_use_exactly_the_documented_policy() {
    let aws = simulator().await;
    shop(&aws);
    let gone = aws.create("gone");
    aws.create("lost.fifo").redrive_to(&gone, 3).phantom_in_flight(1);
    gone.remove();
    aws.create("tmp-denied").denied(true);
    let more = "    owner_tag: team\nqueues:\n  - {match: parked, consumed: true}\n  \
                - {match: orders, flow: true}";

    let mut time = Timeline::start(&aws, more).await;
    time.run(12, || ()).await;
    time.exporter.get("/").await;
    let commands: [&[&str]; 5] = [
        &["status", "--all"],
        &["check"],
        &["dlq", "billing", "orders", "--all"],
        &["dlq", "billing", "parked", "--json"],
        &["dlq", "billing", "audit"],
    ];
    for command in commands {
        let before = aws.count("");
        output(&aws, more, command).await;
        assert!(aws.count("") > before, "{command:?} asked nothing");
    }

    let used: BTreeSet<_> = aws.calls().into_iter().map(|call| call.action).collect();
    assert_eq!(used, documented_actions());
    assert!(used.iter().all(|action| action.contains(":List") || action.contains(":Get")));
}

#[tokio::test]
async fn check_names_each_missing_right() {
    let aws = Simulator::start().await;
    shop(&aws);
    let (_, text) = output(&aws, "    owner_tag: team", &["check"]).await;
    assert!(!text.contains("Allow "), "{text}");

    for action in documented_actions() {
        aws.faults(|faults| faults.denied = [&*action.clone().leak()].into());
        let (code, text) = output(&aws, "    owner_tag: team", &["check"]).await;
        assert!(code != Some(0) && text.contains(&format!("Allow {action} in")), "{text}");
    }
}

#[tokio::test]
async fn check_estimates_the_bill() {
    let aws = Simulator::start().await;
    let queues = aws.create_many("q", 1000);
    queues[..100].iter().for_each(|queue| drop(queue.send_aged(1, minutes(1))));
    let yaml = crate::config(&aws.url(), "    timeout: 60s").replace("1ms", "60s");
    let text = lab::queuewatch!().config(yaml).run(&["check"]).await.stdout;
    // 1,001 requests a minute at $0.40 a million, and 100 metrics each five minutes at $10.
    assert!(text.contains("$8.64") && text.contains("$25.94") && text.contains("$43.20"), "{text}");
}

#[tokio::test]
async fn a_missing_or_unwatched_dead_letter_queue_is_pointed_out() {
    let aws = simulator().await;
    shop(&aws);
    let (_, text) = output(&aws, "    exclude: [parked]", &["check"]).await;
    assert!(text.contains("go to parked, which this source does not watch"), "{text}");

    let mut time = Timeline::start(&aws, "").await;
    let findings = |scrape: &lab::scrape::Scrape| {
        let all = scrape.all("audit_finding", &[("queue", "orders")]);
        all.iter().filter(|finding| finding.label("check").contains("missing")).count()
    };
    assert_eq!(findings(&time.last), 0);
    aws.create("parked").remove();
    assert_eq!(findings(time.run(2, || ()).await), 1);
    aws.create("parked");
    assert_eq!(findings(time.run(2, || ()).await), 0);
}

#[tokio::test]
async fn dlq_says_how_many_from_where_since_when_and_why_it_lists_none() {
    let aws = Simulator::start().await;
    shop(&aws);
    for queue in ["orders", "parked"] {
        let (code, text) = output(&aws, "", &["dlq", "billing", queue]).await;
        assert_eq!(code, Some(0), "{text}");
        for part in
            ["parked on billing holds 3", "dead letters of orders", "The oldest is 2h", "no peek"]
        {
            assert!(text.contains(part), "{part}: {text}");
        }
    }
    let (_, text) = output(&aws, "", &["dlq", "billing", "audit"]).await;
    assert!(text.contains("no redrive policy"), "{text}");
}

#[tokio::test]
async fn a_wrong_setting_is_refused_with_its_fix() {
    let url = "https://sqs.eu-west-1.amazonaws.com/012345678901/orders";
    let elsewhere = url.replace("eu-west-1", "us-east-2");
    for (keys, fix) in [
        ("region: Ireland".to_owned(), "such as eu-west-1"),
        ("region: eu-west-1a".into(), "such as eu-west-1"),
        ("role_arn: arn:aws:iam::012345678901:user/me".into(), "a role's ARN"),
        ("external_id: x".into(), "add `role_arn`"),
        ("prefix: 'orders*'".into(), "put patterns in `include`"),
        ("endpoint_url: 'http://me:hunter2@127.0.0.1'".into(), "http://HOST:PORT"),
        ("queue_urls: []".into(), "would watch nothing"),
        ("queue_urls: ['arn:aws:sqs:eu-west-1:012345678901:orders']".into(), "a queue's URL"),
        (format!("queue_urls: ['{url}', '{url}/']"), "two `queue_urls` end in `orders`"),
        (format!("queue_urls: ['{elsewhere}']"), "is in us-east-2"),
        (format!("queue_urls: ['{url}'], prefix: o"), "keep one"),
        ("cloudwatch_metrics_per_hour: 0".into(), "from 1"),
    ] {
        let region = if keys.starts_with("region") { "" } else { "region: EU-West-1, " };
        let launch = lab::queuewatch!().config(format!("sqs:\n  - {{name: a, {region}{keys}}}\n"));
        let output = launch.run(&["check", "--offline"]).await;
        let text = output.stdout + &output.stderr;
        assert!(output.code != Some(0) && text.contains(":2") && text.contains(fix), "{text}");
        assert!(!text.contains("hunter2"));
    }
}
