//! A service that is slow, down, throttling or talking nonsense.

use std::time::Duration;

use lab::exporter::Exporter;
use lab::scrape::Scrape;
use lab::sqs::{Faults, Simulator};

use crate::{config, errors, minutes, watching};

const ATTRIBUTES: &str = "sqs:GetQueueAttributes";

fn readable(scrape: &Scrape) -> usize {
    scrape.all("backlog_messages", &[]).len()
}

async fn until_readable(exporter: &Exporter, count: usize) -> Scrape {
    exporter.scrape_until("that many readable queues", |scrape| readable(scrape) == count).await
}

#[tokio::test]
async fn throttling_with_status_403_is_waited_out_and_not_taken_for_denial() {
    let aws = Simulator::start().await;
    aws.create_many("q", 400);
    aws.faults(|faults| faults.requests_per_second = Some(100));
    let yaml = config(&aws.url(), "").replace("1ms", "1h");
    let exporter = lab::queuewatch!().config(yaml).serve().await;
    let scrape = until_readable(&exporter, 400).await;

    assert!(errors(&scrape, "throttled") > 0.0);
    assert_eq!(errors(&scrape, "denied"), 0.0);
    assert!(aws.count("sqs:") < 700, "{} requests", aws.count("sqs:"));
}

#[tokio::test]
async fn an_outage_costs_fewer_requests_than_a_sweep_and_ends_with_the_next_one() {
    let aws = Simulator::start().await;
    aws.create_many("q", 600);
    let exporter = watching(&aws.url(), "    timeout: 60s").serve().await;
    until_readable(&exporter, 600).await;

    aws.faults(|faults| drop(faults.canned.insert(ATTRIBUTES, (503, "".into()))));
    let scrape = until_readable(&exporter, 0).await;
    assert_eq!(scrape.value("source_up", &[]), Some(0.0));
    let (requests, sweeps) = (aws.count(ATTRIBUTES), aws.count("sqs:ListQueues"));
    exporter.scrape_until("ten sweeps", |_| aws.count("sqs:ListQueues") >= sweeps + 10).await;
    let each = (aws.count(ATTRIBUTES) - requests) / 10;
    assert!(each < 100, "{each} requests a sweep");

    aws.faults(|faults| faults.canned.clear());
    until_readable(&exporter, 600).await;
}

#[tokio::test]
async fn queues_that_always_fail_do_not_keep_a_sweep_from_the_rest() {
    let aws = Simulator::start().await;
    for queue in aws.create_many("a", 200) {
        queue.attribute("ApproximateNumberOfMessages", "many");
    }
    aws.create_many("z", 50);
    let exporter = watching(&aws.url(), "").serve().await;
    until_readable(&exporter, 50).await;
    for _ in 0..10 {
        assert_eq!(readable(&exporter.scrape().await), 50);
    }
    aws.create("new");
    until_readable(&exporter, 51).await;
}

#[tokio::test]
async fn nonsense_withdraws_values_names_its_kind_and_is_never_repeated_in_a_log() {
    let aws = Simulator::start().await;
    aws.create("orders").send(3);
    let exporter = watching(&aws.url(), "").args(&["--log.level=trace"]).serve().await;
    let counts = |visible: &str| {
        format!(
            r#"{{"Attributes":{{"ApproximateNumberOfMessages":"{visible}",
            "ApproximateNumberOfMessagesNotVisible":"0"}}}}"#
        )
    };
    for (status, body, kind) in [
        (200, "<html>MARKER</html>".to_owned(), "invalid_reply"),
        (200, String::new(), "invalid_reply"),
        (200, "{}".into(), "invalid_reply"),
        (200, counts("-4"), "invalid_reply"),
        (200, counts("MARKER"), "invalid_reply"),
        (200, counts("5")[..40].into(), "invalid_reply"),
        (200, format!(r#"{{"x":{}"#, "[".repeat(100_000)), "invalid_reply"),
        (200, " ".repeat(1 << 20) + &counts("5"), "limit"),
        (403, "<html>MARKER</html>".into(), "invalid_reply"),
        (400, r#"{"__type":"MARKER\n","message":"MARKER"}"#.into(), "invalid_reply"),
        (
            400,
            r#"{"__type":"UnrecognizedClientException","message":"MARKER"}"#.into(),
            "unauthenticated",
        ),
        (400, r#"{"__type":"AccessDeniedException","message":"MARKER"}"#.into(), "denied"),
        (502, "MARKER".into(), "server"),
    ] {
        let before = errors(&until_readable(&exporter, 1).await, kind);
        aws.faults(|faults| drop(faults.canned.insert(ATTRIBUTES, (status, body.clone().into()))));
        let scrape = until_readable(&exporter, 0).await;
        assert!(errors(&scrape, kind) > before, "{body:.80} is not {kind}:\n{scrape}");
        assert!(!exporter.get("/").await.contains("MARKER"));
        aws.faults(|faults| faults.canned.clear());
    }
    let log = exporter.server.log();
    assert!(!log.contains("MARKER") && log.contains("larger than the limit of 128 KiB"), "{log}");
}

#[tokio::test]
async fn a_broken_listing_or_cloudwatch_takes_no_count_away() {
    let aws = Simulator::start().await;
    aws.create("orders").send_aged(3, minutes(30));
    let exporter = watching(&aws.url(), "    timeout: 2s").serve().await;
    until_readable(&exporter, 1).await;

    type Fault = fn(&mut Faults, &'static str);
    let faults: [(Fault, &str); 4] = [
        (|f, action| drop(f.canned.insert(action, (200, "<html>".into()))), "invalid_reply"),
        (|f, action| drop(f.canned.insert(action, (200, vec![b' '; 5 << 20].into()))), "limit"),
        (|f, action| f.denied.extend([action]), "denied"),
        (|f, action| f.hung.extend([action]), "timeout"),
    ];
    for action in ["sqs:ListQueues", "cloudwatch:GetMetricData"] {
        for (fault, kind) in faults {
            let before = errors(&exporter.scrape().await, kind);
            aws.faults(|faults| {
                *faults = Faults { clock_offset: faults.clock_offset + 60, ..Faults::default() };
                fault(faults, action);
            });
            let failed = |scrape: &Scrape| errors(scrape, kind) > before && readable(scrape) == 1;
            let scrape = exporter.scrape_until(&format!("{kind} from {action}"), failed).await;
            let age = scrape.queue("oldest_message_age_seconds", "orders");
            assert_eq!(age.is_some(), action == "sqs:ListQueues", "{kind} from {action}");
        }
    }
    assert!(exporter.server.log().contains("larger than the limit of 4096 KiB"));
}

#[tokio::test]
async fn a_service_that_hangs_or_is_gone_is_reported_and_retried() {
    let aws = Simulator::start().await;
    aws.create("orders");
    let exporter = watching(&aws.url(), "    timeout: 1s").serve().await;
    until_readable(&exporter, 1).await;

    aws.faults(|faults| faults.latency = Duration::from_secs(3600));
    assert!(errors(&until_readable(&exporter, 0).await, "timeout") > 0.0);
    aws.faults(|faults| faults.latency = Duration::ZERO);
    until_readable(&exporter, 1).await;

    drop(aws);
    let scrape =
        exporter.scrape_until("a refusal", |scrape| errors(scrape, "connection") > 0.0).await;
    assert_eq!((readable(&scrape), scrape.queue("queue_up", "orders")), (0, Some(0.0)));
}

#[tokio::test]
async fn more_queues_than_the_limit_are_refused_and_not_cut() {
    let aws = Simulator::start().await;
    aws.create_many("q", 100_001);
    let exporter = watching(&aws.url(), "    timeout: 60s").serve().await;
    let scrape = exporter.scrape_until("a refusal", |scrape| errors(scrape, "limit") > 0.0).await;

    assert_eq!(scrape.value("source_up", &[]), Some(0.0));
    assert_eq!(aws.count(ATTRIBUTES), 0);
    let log = exporter.server.log();
    assert!(log.contains("more than 100000 queues") && log.contains("prefix"), "{log}");
    assert!(exporter.server.usage().anonymous_mib < 64.0);
}
