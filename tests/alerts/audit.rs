//! The audit, from a configuration and readings to `audit_finding`.

use std::time::Duration;

use queuewatch::analysis::audit;
use queuewatch::config::Config;
use queuewatch::model::{Check, Counts, Kind, Settings, System};

use crate::exporter::Exporter;

const DAY: Duration = Duration::from_secs(86_400);

fn service_bus(change: impl FnOnce(&mut Settings)) -> Counts {
    let mut settings = Settings {
        delivery_limit: Some(10),
        dead_letters_on_expiry: Some(false),
        duplicate_detection: Some(false),
        ..Settings::default()
    };
    change(&mut settings);
    Counts { backlog: Some(0), dead_letters: Some(0), settings, ..Counts::default() }
}

fn sqs(days: u32, route: Option<&str>) -> Counts {
    let settings = Settings {
        retention: Some(DAY * days),
        dead_letter_queue: route.map(Into::into),
        delivery_limit: route.map(|_| 5),
        ..Settings::default()
    };
    Counts { backlog: Some(0), settings, ..Counts::default() }
}

/// Each finding as `QUEUE: CHECK`.
fn audit(system: System, entries: &str, queues: Vec<(&str, Counts)>) -> Vec<String> {
    let mut exporter = Exporter::start(system, entries, 0.0);
    exporter
        .refresh(0.0, Ok(queues.into_iter().map(|(name, c)| (name.into(), c.into())).collect()));
    let scrape = lab::scrape::Scrape::parse(exporter.scrape(0.0));
    let findings = scrape.all("audit_finding", &[]).into_iter();
    findings.map(|found| format!("{}: {}", found.label("queue"), found.label("check"))).collect()
}

#[test]
fn service_bus_settings() {
    let expiring = |settings: &mut Settings| settings.retention = Some(DAY);
    let limit = |limit| service_bus(|settings| settings.delivery_limit = Some(limit));
    let topic = |subscriptions| Counts {
        kind: Kind::Topic,
        settings: Settings { subscriptions, ..Settings::default() },
        ..Counts::default()
    };
    let queues = vec![
        ("default", service_bus(|_| ())),
        ("uncounted", Counts { backlog: None, dead_letters: None, ..service_bus(|_| ()) }),
        ("expires", service_bus(expiring)),
        (
            "expires-safely",
            service_bus(|s| (s.retention, s.dead_letters_on_expiry) = (Some(DAY), Some(true))),
        ),
        ("forwards", service_bus(|s| (s.retention, s.forwards) = (Some(DAY), true))),
        ("limit-1", limit(1)),
        ("limit-2", limit(2)),
        ("limit-99", limit(99)),
        ("limit-100", limit(100)),
        ("masstransit", limit(2000)),
        ("masstransit_error", limit(2000)),
        ("nservicebus", limit(i32::MAX as u64)),
        ("owned", Counts { dead_letters: Some(3), ..service_bus(|_| ()) }),
        ("unowned", Counts { dead_letters: Some(3), ..service_bus(|_| ()) }),
        ("topic-empty", topic(Some(0))),
        ("topic-unknown", topic(None)),
        ("topic-used", topic(Some(2))),
        ("payments", service_bus(|_| ())),
        ("payments-safe", service_bus(|s| s.duplicate_detection = Some(true))),
    ];
    let entries =
        "[{match: owned, owner: billing}, {match: 'payments*', require_duplicate_detection: true}]";
    assert_eq!(
        audit(System::ServiceBus, entries, queues),
        [
            "expires: expiry_without_dead_lettering",
            "limit-1: delivery_limit_one",
            "limit-100: delivery_limit_high",
            "payments: duplicate_detection_off",
            "topic-empty: topic_without_subscription",
            "unowned: dead_letters_unowned",
        ]
    );
}

#[test]
fn sqs_routes() {
    let changed = |mut counts: Counts, change: fn(&mut Settings)| {
        change(&mut counts.settings);
        counts
    };
    let queues = vec![
        ("alone", sqs(4, None)),
        ("dangling", changed(sqs(4, Some("gone")), |s| s.dead_letter_queue_missing = true)),
        ("elsewhere", sqs(4, Some("in-another-account"))),
        ("equal", sqs(4, Some("short"))),
        ("fifo", changed(sqs(4, Some("short")), |s| s.fifo = true)),
        ("good", sqs(4, Some("long"))),
        ("long", sqs(14, None)),
        ("masstransit", sqs(4, None)),
        ("masstransit_error", sqs(4, None)),
        ("short", sqs(4, None)),
    ];
    assert_eq!(
        audit(System::Sqs, "[]", queues),
        [
            "alone: no_dead_letter_queue",
            "dangling: dead_letter_queue_missing",
            "equal: dead_letter_retention_short",
        ]
    );
}

#[test]
fn a_shared_error_queue_stands_in_for_dead_letter_queues() {
    let queues = vec![("sales", sqs(4, None)), ("error", sqs(4, None))];
    assert_eq!(audit(System::Sqs, "[]", queues), [""; 0]);
}

#[test]
fn any_check_can_be_turned_off_for_a_queue() {
    let table = || Counts {
        kind: Kind::Outbox,
        dead_letters: Some(1),
        findings: vec![audit::finding(Check::MissingIndex)],
        ..Counts::default()
    };
    let entries = "[{match: a, audit_ignore: [missing_index]}, \
                   {match: b, audit_ignore: [dead_letters_unowned]}]";
    assert_eq!(
        audit(System::Outbox, entries, vec![("a", table()), ("b", table())]),
        ["a: dead_letters_unowned", "b: missing_index"]
    );
}

#[test]
fn a_misspelt_check_is_refused_with_the_choices() {
    let text =
        "sqs: [{name: a, region: eu-west-1}]\nqueues:\n  - match: a\n    audit_ignore: [no_dlq]\n";
    let error = Config::parse(text, "q.yml".as_ref()).unwrap_err().to_string();
    assert!(error.starts_with("q.yml:4") && error.contains("no_dead_letter_queue"), "{error}");
}

#[test]
fn the_alert_and_the_manual_explain_every_check() {
    for file in ["alerts/audit.rules.yml", "docs/audit.md"] {
        let text = std::fs::read_to_string(lab::repository().join(file)).unwrap();
        for finding in Check::ALL.iter().map(|check| audit::finding(*check)) {
            let line =
                |part: &str| text.lines().any(|l| l.contains(finding.check) && l.contains(part));
            assert!(line(&finding.consequence) && line(&finding.fix), "{file}: {finding:?}");
        }
    }
}
