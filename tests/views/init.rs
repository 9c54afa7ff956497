//! `queuewatch init`.

use lab::sqs::REGION;
use serde_json::Value;

use crate::{assert_has, bus_with_dead_letters, troubled_region};

#[tokio::test]
async fn the_file_works_as_printed_and_with_its_examples_switched_on() {
    let aws = troubled_region().await;
    let launch = || lab::queuewatch!().env("AWS_ENDPOINT_URL", aws.url());
    let file =
        launch().env("QUEUEWATCH_OWNER", "a: \"b\" #c").run(&["init", REGION]).await.success();
    assert_has(
        &file,
        &[
            "# Found 5 queues: busy, idle",
            "# Found 1 dead-letter queue",
            "# - match: \"very-late\"",
        ],
    );
    let status = launch().config(&file).run(&["status", "--json"]).await;
    let status: Value = serde_json::from_str(&status.stdout).unwrap();
    assert_eq!(
        (&status["totals"]["page"], &status["queues"][0]["owner"]),
        (&2.into(), &"a: \"b\" #c".into())
    );

    let relaxed = file.replace("# - match", "- match").replace("#   max_age", "  max_age");
    launch().config(&relaxed).run(&["status", "--state", "page"]).await.success();
    launch().config(with_examples(&relaxed)).run(&["check", "--offline"]).await.success();
}

/// Takes the `#` off every commented key of an entry.
fn with_examples(file: &str) -> String {
    let lines = file.lines().map(|line| match line.strip_prefix("    # ") {
        Some(rest) if !rest.starts_with(char::is_uppercase) => format!("    {rest}\n"),
        _ => format!("{line}\n"),
    });
    lines.collect()
}

#[tokio::test]
async fn a_secret_given_as_an_argument_stays_a_variable() {
    let bus = bus_with_dead_letters(&[]).await;
    let secret = bus.connection_string();
    let launch = || {
        let launch = lab::queuewatch!().env("QUEUEWATCH_SERVICEBUS_AMQP_URL", bus.amqp_url());
        launch.env("QUEUEWATCH_SERVICEBUS_MANAGEMENT_URL", bus.management_url())
    };
    let stray = launch().env("QUEUEWATCH_SQS_REGION", REGION);
    let file = stray.run(&["init", &secret]).await.success();
    assert_has(&file, &["${SERVICEBUS_CONNECTION_STRING}", "# Found 1 queue: orders"]);
    assert!(!file.contains("SharedAccessKey") && !file.contains("sqs:"), "{file}");
    let launch = launch().config(file).env("SERVICEBUS_CONNECTION_STRING", secret);
    assert_has(&launch.run(&["status"]).await.success(), &["orders"]);
}

#[tokio::test]
async fn an_unreachable_source_still_gets_a_valid_file_and_says_why() {
    let url = format!("postgres://watch:hunter2@127.0.0.1:{}/shop", lab::process::free_port());
    let launch = || lab::queuewatch!().env("QUEUEWATCH_OUTBOX_URL", &url);
    let output = launch().run(&["init"]).await;
    assert_eq!(output.code, Some(1));
    assert_has(&output.stderr, &["cannot be read"]);
    assert!(!format!("{output:?}").contains("hunter2"));
    launch().config(with_examples(&output.stdout)).run(&["check", "--offline"]).await.success();
}

#[tokio::test]
async fn nothing_or_too_much_is_refused() {
    for (args, hint) in [
        (&["init"][..], "QUEUEWATCH_SQS_REGION"),
        (&["init", REGION, "us-east-1"], "one source of each"),
    ] {
        let output = lab::queuewatch!().run(args).await;
        assert_eq!((output.code, &*output.stdout), (Some(2), ""));
        assert_has(&output.stderr, &[hint]);
    }
}
