//! Looks for the markers that the rig plants.

use lab::exporter::{Exporter, Launch};
use lab::rig::{MARKER, Rig};
use lab::{entra, sqs};

/// The lines of `text` that hold a marker, a temporary key, a token or a signature.
pub fn found(text: &str) -> Vec<&str> {
    let secrets = [MARKER, sqs::SECRET, entra::SECRET, entra::TOKEN_PREFIX, "sig=", "Signature="];
    text.lines().filter(|line| secrets.iter().any(|secret| line.contains(secret))).collect()
}

/// Looks through the metrics, the status page and the log.
pub async fn assert_none(exporter: &Exporter) {
    let served = exporter.get("/metrics").await + &exporter.get("/").await;
    assert_eq!(found(&(served + &exporter.server.log())), [""; 0]);
}

pub fn tracing(format: &str) -> Launch {
    lab::queuewatch!().env("QUEUEWATCH_LOG_LEVEL", "trace").env("QUEUEWATCH_LOG_FORMAT", format)
}

async fn output(rig: &Rig, arguments: &[&str]) -> (String, String) {
    let output = Rig::prepare(tracing("json"), &rig.config).run(arguments).await;
    assert!(matches!(output.code, Some(0..=2)), "{arguments:?}: {output:?}");
    (output.stdout, output.stderr)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn no_command_prints_a_marker_except_dlq_and_that_only_ids_and_descriptions() {
    use lab::proxy::Fault::{Page, Refuse};
    use lab::rig::Fault::{Credentials, Wire};

    let mut rig = Rig::start(tracing("json"), std::time::Duration::from_secs(20), 1).await;
    let mut random = fastrand::Rng::with_seed(1);
    for side in &mut rig.sides {
        let empty = |queue: &str, held| !queue.starts_with("idle") && held == Some(0.0);
        while side.truth().await.iter().any(|(queue, truth)| empty(queue, truth.dead_letters)) {
            side.trade(&mut random).await;
        }
    }
    let listings = [["dlq", "servicebus", "alpha"], ["dlq", "outbox", "public.orders_outbox"]];
    for listing in listings {
        for format in [&[][..], &["--json"]] {
            let (stdout, stderr) = output(&rig, &[&listing[..], format].concat()).await;
            assert!(stdout.contains("MARKER-description"), "{stdout}{stderr}");
            let rest = stdout.replace("MARKER-description", "").replace("MARKER-id", "") + &stderr;
            assert_eq!(found(&rest), [""; 0], "{listing:?}");
        }
    }

    // An error page repeats the request, with its signature or password.
    for fault in
        [None, Some(Credentials), Some(Wire(Page(200))), Some(Wire(Page(401))), Some(Wire(Refuse))]
    {
        for side in &mut rig.sides {
            let Some(fault) = fault else { break };
            fault.set(&mut **side, true, &mut random).await;
        }
        let mut commands = vec![&["status", "--all"][..], &["status", "--json"], &["check"]];
        commands.extend(listings.iter().filter(|_| fault.is_some()).map(|listing| &listing[..]));
        for command in commands {
            let (stdout, stderr) = output(&rig, command).await;
            assert!(!stdout.is_empty() || !stderr.is_empty());
            assert_eq!(found(&(stdout + &stderr)), [""; 0], "{command:?} under {fault:?}");
        }
        rig.refresh().await;
        assert_none(&rig.exporter).await;
        for side in &mut rig.sides {
            let Some(fault) = fault else { break };
            fault.set(&mut **side, false, &mut random).await;
        }
    }
}

#[tokio::test]
async fn a_secret_in_the_wrong_place_is_not_repeated() {
    let key = "Endpoint=sb://localhost/;SharedAccessKeyName=a;SharedAccessKey=MARKER";
    let url = "postgres://app:MARKER@127.0.0.1:9/shop";
    for yaml in [
        format!("servicebus: {key}"),
        format!("servicebus: [{key}]"),
        format!("servicebus: [{{name: a, {key}: x}}]"),
        format!("servicebus: [{{name: a, connection_string: '{key};Endpoint'}}]"),
        format!("servicebus: [{{name: a, connection_string_file: '{key}'}}]"),
        format!("servicebus: [{{name: a, namespace: '{key}'}}]"),
        format!("servicebus: [{{name: a, namespace: localhost, auth: '{key}'}}]"),
        format!("servicebus: [{{name: a, namespace: localhost, auth: {{tenant_id: '{key}'}}}}]"),
        format!("servicebus: [{{name: a, connection_string: '{url}'}}]"),
        format!("servicebus: [{{name: a, connection_string: '{key}', peek: '{key}'}}]"),
        format!("servicebus: [{{name: a, connection_string: '{key}}}]"),
        format!("sqs: [{{name: a, region: '{key}'}}]"),
        format!("outbox: [{{name: '{url}', url: '{url}'}}]"),
        format!("outbox: [{{name: a, url: 'x{url}'}}]"),
        format!("outbox: [{{name: a, url: '{url}', tables: '{url}'}}]"),
        format!("outbox: [{{name: a, url: '{url}', url: '{url}'}}]"),
        format!("outbox: [{{name: a, url: *{url}}}]"),
        format!("outbox:\n  - name: a\n    url: {url}\n   timeout: {url}"),
    ] {
        let output = tracing("text").config(&yaml).run(&["check", "--offline"]).await;
        assert_eq!(found(&(output.stdout + &output.stderr)), [""; 0], "{yaml}");
    }
}
