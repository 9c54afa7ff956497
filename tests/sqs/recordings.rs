//! Replies that other projects recorded from AWS, replayed to the real binary.

use lab::scrape::Scrape;
use lab::sqs::{Simulator, cloudwatch_body};
use serde_json::{Value, json};

use crate::timeline::Timeline;
use crate::{errors, info, minutes, watching};

const ATTRIBUTES: &str = "sqs:GetQueueAttributes";

/// A Cloud Custodian file's reply, or the named one of a LocalStack file.
fn recording(file: &str, name: &str) -> Value {
    let mut all: Value =
        serde_json::from_str(&lab::samples::read(&format!("aws/{file}.json"))).unwrap();
    if file.starts_with("c7n") {
        return all["data"].take();
    }
    let test = all.as_object_mut().unwrap().values_mut().next().unwrap();
    test["recorded-content"][name].take()
}

fn replay(aws: &Simulator, action: &'static str, status: u16, body: &Value) {
    aws.faults(|faults| drop(faults.canned.insert(action, (status, body.to_string().into()))));
}

async fn scrape_of(aws: &Simulator, more: &str) -> Scrape {
    Timeline::start(aws, more).await.last
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_listings_name_their_queues_under_either_host() {
    for (file, names) in [
        (
            "c7n-list-queues",
            "devtest2 hubalytics-dev-ArchiveHourlyQueue-1VHR8KVX2MY48 maid-delivery",
        ),
        ("c7n-list-queues-legacy-host", "bar bar_dlq test test-dlq"),
    ] {
        let aws = Simulator::start().await;
        replay(&aws, "sqs:ListQueues", 200, &recording(file, ""));
        replay(&aws, ATTRIBUTES, 200, &recording("c7n-attributes-dlq-kms", ""));
        let scrape = scrape_of(&aws, "").await;
        let found: Vec<_> = scrape.all("queue_up", &[]).iter().map(|s| s.label("queue")).collect();
        assert_eq!(found.join(" "), names);
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_attributes_give_their_settings_and_routes() {
    for (file, name, lock, retention, route) in [
        ("c7n-attributes-source-with-redrive", "", 450.0, 345_600.0, Some(("bar_dlq", 3.0))),
        ("c7n-attributes-dlq-kms", "", 150.0, 345_600.0, None),
        ("localstack-attributes-standard", "get_queue_attributes", 20.0, 604_800.0, None),
        ("localstack-attributes-fifo", "before-update", 30.0, 345_600.0, None),
        ("localstack-attributes-redrive-cfn", "attributes", 45.0, 13_579.0, Some(("dlq", 7.0))),
    ] {
        // LocalStack put placeholders in its recordings, and unpacked their policies.
        let text = recording(file, name).to_string().replace(r#""timestamp""#, r#""1700000000""#);
        let text = text.replace("<queue-arn>", "arn:aws:sqs:eu-west-1:111111111111:q");
        let text = text.replace("<dlq-queue-arn>", "arn:aws:sqs:eu-west-1:111111111111:dlq");
        let mut reply: Value = serde_json::from_str(&text).unwrap();
        let values = reply["Attributes"].as_object_mut().unwrap().values_mut();
        values
            .filter(|value| value.is_object())
            .for_each(|value| *value = value.to_string().into());

        let aws = Simulator::start().await;
        aws.create("q");
        replay(&aws, ATTRIBUTES, 200, &reply);
        let scrape = scrape_of(&aws, "").await;
        assert_eq!(scrape.queue("backlog_messages", "q"), Some(0.0), "{file}");
        assert_eq!(scrape.queue("lock_duration_seconds", "q"), Some(lock));
        assert_eq!(scrape.queue("retention_seconds", "q"), Some(retention));
        let routes = scrape.all("dead_letter_route_info", &[]);
        let target = routes.first().map(|route| route.label("dead_letter_queue"));
        assert_eq!(target.zip(scrape.queue("delivery_limit", "q")), route);
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_errors_are_classified() {
    for (file, name, status, kind) in [
        ("c7n-error-access-denied", "", 403, "denied"),
        ("localstack-error-no-queue", "queue-does-not-exist", 400, "not_found"),
    ] {
        let error = &recording(file, name)["Error"];
        let aws = Simulator::start().await;
        aws.create("q");
        replay(
            &aws,
            ATTRIBUTES,
            status,
            &json!({"__type": error["Code"], "message": error["Message"]}),
        );
        let exporter = watching(&aws.url(), "").serve().await;
        let scrape = exporter.scrape_until(kind, |scrape| errors(scrape, kind) > 0.0).await;
        assert_eq!(scrape.queue("queue_up", "q"), Some(0.0));
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_tags_give_an_owner_unless_they_are_empty_or_absent() {
    for (name, key, owner) in [
        ("get-tag-1", "tag1", "value1"),
        ("get-tag-1", "tag3", ""),
        ("get-tag-after-untag", "tag1", ""),
    ] {
        let aws = Simulator::start().await;
        aws.create("q");
        replay(&aws, "sqs:ListQueueTags", 200, &recording("localstack-list-queue-tags", name));
        let scrape = scrape_of(&aws, &format!("    owner_tag: {key}")).await;
        assert_eq!(aws.count("sqs:ListQueueTags"), 1);
        assert_eq!(info(&scrape, "q", "owner"), Some(owner));
    }
}

#[tokio::test]
#[ignore = "needs the recordings"]
async fn recorded_complete_result_without_values_is_no_age() {
    let mut reply = recording("localstack-get-metric-data-empty", "result");
    reply["MetricDataResults"][0]["Id"] = "q0".into();
    reply["MetricDataResults"][0]["Timestamps"] = json!([]);
    let aws = Simulator::start().await;
    aws.create("q").send_aged(1, minutes(30));
    let body = cloudwatch_body(&reply).into();
    aws.faults(|faults| drop(faults.canned.insert("cloudwatch:GetMetricData", (200, body))));

    let time = Timeline::start(&aws, "").await;
    assert_eq!(time.last.queue("oldest_message_age_seconds", "q"), None);
    assert_eq!(errors(&time.last, "invalid_reply"), 0.0);
    assert!(time.exporter.server.log().contains("no recent datapoint"));
}
