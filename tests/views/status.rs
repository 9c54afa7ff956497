//! `queuewatch status`.

use std::process::Stdio;

use lab::exporter::Launch;
use lab::sqs::Simulator;
use serde_json::{Value, json};

use crate::{assert_has, minutes, on_sqs, troubled_region, unreachable_yaml};

async fn status(launch: Launch, args: &[&str]) -> (i32, Value) {
    let output = launch.args(&["status", "--json"]).run(args).await;
    let json = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    (output.code.unwrap(), json)
}

fn column<'a>(status: &'a Value, key: &str) -> Vec<&'a str> {
    status["queues"].as_array().unwrap().iter().map(|queue| queue[key].as_str().unwrap()).collect()
}

#[tokio::test]
async fn the_worst_comes_first_and_what_one_reading_cannot_show_is_unknown() {
    let aws = troubled_region().await;
    let (code, status) = status(on_sqs(&aws, ""), &[]).await;
    assert_eq!(
        column(&status, "queue"),
        ["very-late", "late", "invoices-dlq", "unaged", "busy", "idle"]
    );
    assert_eq!(column(&status, "state"), ["page", "page", "ticket", "unknown", "ok", "ok"]);
    assert_eq!((code, &status["state"]), (1, &json!("page")));
    let [dead, unaged, idle] = [2, 3, 5].map(|row| &status["queues"][row]);
    assert_eq!((&dead["dead_letters"], &dead["new_dead_letters"]), (&json!(37), &Value::Null));
    assert_eq!((&unaged["backlog"], &unaged["oldest_age_seconds"]), (&json!(7), &Value::Null));
    assert_eq!((&idle["backlog"], &idle["oldest_age_seconds"]), (&json!(0), &json!(0.0)));
}

#[tokio::test]
async fn the_table_says_whose_why_and_what_next_with_colour_only_when_wanted() {
    let aws = troubled_region().await;
    let entries =
        "queues:\n  - {match: late, owner: finance, runbook_url: 'https://wiki.example.com/late'}";
    let output = on_sqs(&aws, entries).run(&["status"]).await;
    assert_eq!(output.stderr, "");
    assert!(output.stdout.starts_with("2 queues need a person now\n"), "{}", output.stdout);
    let cells = |queue| {
        let mut rows =
            output.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.find(|cells| cells.get(1) == Some(&queue)).unwrap().join(" ")
    };
    assert!(cells("late").starts_with("page late billing finance "));
    assert_eq!(cells("unaged"), "unknown unaged billing - unknown 15m 7 -");
    assert_eq!(cells("idle"), "ok idle billing - 0s 15m 0 -");
    let notes = [
        "trend unknown",
        "Growth unknown",
        "From: busy, idle, late and 2 more",
        "Next: Check",
        "https://wiki.example.com/late",
    ];
    assert_has(&output.stdout, &notes);
    assert!(!output.stdout.contains('\x1b'));

    let coloured = on_sqs(&aws, "").env("CLICOLOR_FORCE", "1").run(&["status"]).await;
    assert_has(&coloured.stdout, &["\x1b[31m\x1b[1mpage"]);
}

#[tokio::test]
async fn the_exit_code_follows_the_filters_and_is_never_0_on_a_gap() {
    let aws = troubled_region().await;
    let entries = "queues:\n  - {match: busy, owner: mail}\n  - {match: very-late, alerts: off}";
    let cases: [(&[&str], i32, &[&str]); 8] = [
        (&["IDL"], 0, &["idle"]),
        (&["--owner", "mail"], 0, &["busy"]),
        (&["very-*"], 0, &["very-late"]),
        (&["dlq"], 1, &["invoices-dlq"]),
        (&["dlq", "--state", "page"], 0, &[]),
        (&["--limit", "1", "--state", "page,ticket"], 1, &["late"]),
        (&["unaged"], 2, &["unaged"]),
        (&["no-such-queue"], 2, &[]),
    ];
    for (args, expected, queues) in cases {
        let (code, status) = status(on_sqs(&aws, entries), args).await;
        assert_eq!((code, column(&status, "queue")), (expected, queues.to_vec()), "{args:?}");
    }
}

#[tokio::test]
async fn an_unreadable_source_is_named_and_leaves_the_others_shown() {
    let aws = troubled_region().await;
    let output = on_sqs(&aws, &unreachable_yaml()).run(&["status"]).await;
    assert_eq!(output.code, Some(2));
    assert_has(&output.stdout, &["Source orders-db (outbox) cannot be read", "Fix:", "very-late"]);
    assert!(!output.stdout.contains("hunter2"));

    let (code, _) =
        status(on_sqs(&aws, &unreachable_yaml()), &["--source", "billing", "idle"]).await;
    assert_eq!(code, 0);
    let mistyped = on_sqs(&aws, "").run(&["status", "--source", "biling"]).await;
    assert_eq!(mistyped.code, Some(2));
    assert_has(&mistyped.stderr, &["no source is named `biling`", "billing"]);
}

#[tokio::test]
async fn a_reading_that_is_cut_short_is_not_healthy() {
    let aws = Simulator::start().await;
    aws.create("orders");
    aws.faults(|faults| faults.hung = ["sqs:GetQueueAttributes"].into());
    let (code, status) = status(on_sqs(&aws, "    timeout: 10m"), &["--timeout", "1s"]).await;
    assert_eq!((code, &status["state"]), (2, &json!("unknown")));
    assert_has(status["troubles"][0]["summary"].as_str().unwrap(), &["first reading"]);
}

#[tokio::test]
async fn a_long_list_is_cut_after_the_worst_and_says_so() {
    let aws = Simulator::start().await;
    aws.create_many("q", 300);
    aws.create("zulu").send_aged(1, minutes(60));
    let short = on_sqs(&aws, "").run(&["status"]).await.stdout;
    assert_has(&short, &["zulu", "1 page, 300 ok. --all shows 281 more."]);
    let all = on_sqs(&aws, "").run(&["status", "--all"]).await.stdout;
    assert_eq!(all.lines().filter(|line| line.starts_with("ok ")).count(), 300);
}

#[tokio::test]
async fn a_closed_pipe_changes_no_exit_code() {
    let aws = troubled_region().await;
    let cases: [(&[&str], i32); 8] = [
        (&["status"], 1),
        (&["status", "--json", "--log.level", "debug"], 1),
        (&["status", "--source", "none"], 2),
        (&["check", "--offline"], 0),
        (&["dlq", "billing", "invoices-dlq"], 0),
        (&["export", "rules"], 0),
        (&["completions", "bash"], 0),
        (&["--help"], 0),
    ];
    for (args, expected) in cases {
        let (mut command, _folder) = on_sqs(&aws, "").args(args).into_parts();
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        command.stdout(closed()).stderr(closed());
        assert_eq!(lab::process::run(command).await.code, Some(expected), "{args:?}");
    }
}

#[tokio::test]
#[ignore = "needs script"]
async fn a_long_read_shows_progress_on_a_terminal() {
    let aws = Simulator::start().await;
    aws.create("orders");
    aws.faults(|faults| faults.latency = std::time::Duration::from_secs(1));
    let folder = lab::process::scratch();
    std::fs::write(folder.path().join("q.yml"), crate::sqs_yaml(&aws, "")).unwrap();
    let mut script = lab::process::command("script");
    script
        .current_dir(folder.path())
        .env("TERM", "xterm")
        .env("BINARY", env!("CARGO_BIN_EXE_queuewatch"));
    script.args(["-qec", "\"$BINARY\" status --config.file q.yml", "/dev/null"]);
    let terminal = lab::process::run(script).await.success();
    assert_has(&terminal, &["Read 0 of ", "\x1b[32mok"]);
}

#[tokio::test]
async fn a_surge_is_found_though_its_dead_letters_take_longer_than_an_interval_to_read() {
    let bus = crate::bus_with_dead_letters(&[]).await;
    for sequence in bus.send_many("orders", 350, lab::servicebus::Message::new()) {
        bus.dead_letter("orders", sequence, Some("Rejected"), None);
    }
    let launch = lab::queuewatch!().config(bus.source_yaml("shop") + "    min_interval: 1s");
    let (code, status) = status(launch, &[]).await;
    let orders = &status["queues"][0];
    assert_eq!(
        (code, &orders["state"], &orders["new_dead_letters"]),
        (1, &json!("page"), &json!(350)),
        "{status}"
    );
    assert_eq!(orders["dead_letter_reasons"], json!({"Rejected": 350}));
}
