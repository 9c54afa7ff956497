//! Files as people write them, right and wrong.

use std::path::Path;
use std::time::Duration;

use lab::queuewatch;
use queuewatch::config::Config;
use queuewatch::model::{Alerts, Kind};

const CLEAN: &str = "\
sqs:
  - name: '012345678901'
    region: eu-west-1
    exclude: ['tmp-*']
  - name: billing
    region: eu-west-1
    exclude: ['tmp-*']
queues:
  - match: 'orders*'
    source: billing
    max_age: 5m
  - match: '*'
    owner: platform
    max_age: 1h
    dead_letter_surge: 3
    alerts: 'off'
";

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("queuewatch.yml")).unwrap()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_settings() {
    let anchored =
        CLEAN.replace("  - name: '012345678901'", "  - &first\n    name: '012345678901'").replace(
            "billing\n    region: eu-west-1\n    exclude: ['tmp-*']",
            "billing\n    <<: *first",
        );
    let variants = [
        format!("\u{feff}{CLEAN}"),
        format!("---\n{CLEAN}outbox:\n# none yet\n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "  \n\n"),
        CLEAN.replace("'012345678901'", "012345678901").replace("'off'", "off"),
        CLEAN.replace("surge: 3", "surge: \"3\"").replace("5m", "300s").replace("'off'", "false"),
        CLEAN
            .replace("platform", "\"${UNSET_IN_TESTS:-platform}\"")
            .replace("1h", "${UNSET_IN_TESTS:-1h}"),
        anchored,
    ];
    for variant in variants {
        assert_ne!(variant, CLEAN);
        assert_eq!(parse(&variant), parse(CLEAN), "{variant}");
    }
}

#[test]
fn the_first_matching_entry_wins_for_each_setting() {
    let entries = parse(CLEAN).queues;
    let policy = entries.policy("billing", "Orders/subscriptions/x", Kind::Subscription);
    assert_eq!(policy.max_age, Duration::from_secs(300));
    assert_eq!((policy.owner.as_deref(), policy.alerts), (Some("platform"), Alerts::Off));
    assert_eq!(entries.policy("012345678901", "orders", Kind::Queue).max_age.as_secs(), 3600);

    let none = Config::default().queues;
    assert_eq!(none.policy("a", "b", Kind::Queue).max_age.as_secs(), 900);
    assert_eq!(none.policy("a", "b", Kind::Outbox).max_age.as_secs(), 300);
    assert_eq!(none.policy("a", "b", Kind::Queue).dead_letter_surge, 10);
}

#[tokio::test]
async fn a_wrong_file_stops_start_up_with_its_line_and_the_fix_and_no_secret() {
    let sqs = |rest: &str| format!("sqs:\n  - name: a\n    region: eu-west-1\n{rest}");
    let cases = [
        (String::new(), "queuewatch.yml: there is no source; add"),
        (sqs("    timout: 5s\n"), ":4: unknown key `timout`; use one of name, include"),
        (sqs("    timeout: 30\n"), ":4: write a duration with its unit"),
        (sqs("    timeout: ${HUNTER}\n"), ":4: write a duration with its unit"),
        (sqs("    timeout: ${NOT_SET}\n"), ":4: the variable NOT_SET is not set"),
        (sqs("    region: us-east-1\n"), ":4: the key `region` stands twice"),
        (sqs("    include: orders*\n"), ":4: this must be a list"),
        (sqs("    include: []\n"), ":2: an empty `include` would watch nothing"),
        (sqs("    include: ['^orders.*']\n"), ":4: a pattern is a glob"),
        (sqs("   timeout: 5s\n"), ":4: not valid YAML"),
        (
            sqs("  - name: a\n    region: us-east-1\n"),
            ":4: the source name `a` is also used on line 2",
        ),
        (sqs("queues:\n  - match: *-dlq\n"), "Put a value in single quotes"),
        (sqs("queues:\n  - owner: x\n"), ":5: this entry has no `match`"),
        (sqs("queues:\n  - match: x\n    source: b\n"), ":5: no source is named `b`; use one of a"),
        (sqs("queues:\n  - match: x\n    alerts: never\n"), ":6: write page, ticket or off"),
        (sqs("---\nsqs: []\n"), "several documents"),
        (
            "servicebus:\n  - Endpoint=sb://x;SharedAccessKey=hunter2\n".into(),
            ":2: write `key: value` lines",
        ),
        ("outbox:\n  - {name: a, url: Host=x,Password=hunter2}\n".into(), ":2: unknown key;"),
        (
            "outbox:\n  - name: postgres://a:hunter2@127.0.0.1/b\n".into(),
            ":2: a source's name cannot",
        ),
        (
            "outbox:\n  - name: a\n    url_file: postgres://a:hunter2@127.0.0.1/b\n".into(),
            ":3: this key takes the path",
        ),
        (
            "outbox:\n  - name: a\n    url: hunter2\n    url_file: b\n".into(),
            ":2: `url` and `url_file` are both set",
        ),
        ("#".repeat(5 << 20), "over the limit of 4 MiB"),
    ];
    for (file, message) in cases {
        let output = queuewatch!().config(&file).env("HUNTER", "hunter2").run(&[]).await;
        assert_eq!(output.code, Some(2), "{message}");
        assert!(
            output.stderr.contains("queuewatch.yml") && output.stderr.contains(message),
            "{message}: {output:?}"
        );
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
    }
}

#[tokio::test]
async fn files_that_are_missing_not_utf8_or_alias_bombs_are_refused() {
    let output = queuewatch!().run(&["--config.file", "absent.yml"]).await;
    assert!(output.stderr.starts_with("queuewatch: absent.yml: No such file"), "{output:?}");

    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(queuewatch!().config(utf16).run(&[]).await.stderr.contains("save it as UTF-8"));

    let levels = (1..10).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9)));
    let bomb = format!("l0: &l0 x\n{}", levels.collect::<String>());
    let output = queuewatch!().config(bomb).run(&[]).await;
    assert!(output.stderr.contains("over the limit"), "{output:?}");
}

#[tokio::test]
async fn without_a_file_or_variables_it_says_what_to_set() {
    let output = queuewatch!().run(&[]).await;
    assert_eq!(output.code, Some(2));
    assert!(output.stderr.contains("QUEUEWATCH_SQS_REGION"), "{output:?}");

    let launch =
        queuewatch!().env("QUEUEWATCH_SQS_REGION", "eu-west-1").env("QUEUEWATCH_MAX_AGE", "5");
    assert!(launch.run(&[]).await.stderr.contains("QUEUEWATCH_MAX_AGE: write a duration"));
}

#[test]
fn damaged_files_are_refused_or_read_and_never_crash() {
    let mut rng = fastrand::Rng::with_seed(9);
    let pieces = [
        "${", "}", ":", "- ", "*", "&a", "\n", "\t", "'", "\"", "[", "!", "é", "<<", "#", "\0", "|",
    ];
    let mut refused = 0;
    for _ in 0..1500 {
        let mut text = CLEAN.to_owned();
        let at = rng.usize(..text.len());
        text.replace_range(
            at..(at + rng.usize(..4)).min(text.len()),
            pieces[rng.usize(..pieces.len())],
        );
        if let Err(error) = Config::parse(&text, Path::new("queuewatch.yml")) {
            assert!(error.place.starts_with("queuewatch.yml") && !error.message.is_empty());
            refused += 1;
        }
    }
    assert!((500..1500).contains(&refused), "{refused}");
}
