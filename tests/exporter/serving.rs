//! The running binary: formats, deadlines, limits, logs, reload and stopping.

use lab::exporter::Exporter;
use lab::process::Signal;
use lab::scrape::Scrape;
use lab::sqs::{REGION, Simulator};
use lab::{http, queuewatch, wait};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

fn source(name: &str, url: &str, interval: &str) -> String {
    format!(
        "  - {{name: {name}, region: {REGION}, endpoint_url: '{url}', min_interval: {interval}, timeout: 60s}}\n"
    )
}

async fn watching(url: &str, interval: &str) -> Exporter {
    queuewatch!().config(format!("sqs:\n{}", source("shop", url, interval))).serve().await
}

/// Accepts requests and never answers them.
fn hung() -> http::HttpServer {
    http::serve(|_| std::future::pending())
}

#[tokio::test]
async fn it_speaks_both_formats_with_and_without_gzip() {
    let aws = Simulator::start().await;
    aws.create("orders").send(3);
    let exporter = watching(&aws.url(), "1h").await;
    exporter
        .scrape_until("the queue", |scrape| scrape.queue("queue_up", "orders") == Some(1.0))
        .await;
    for accept in ["application/openmetrics-text", "text/plain"] {
        for encoding in ["gzip", "identity"] {
            let request = http::client().get(exporter.url("/metrics"));
            let reply = request
                .header("accept", accept)
                .header("accept-encoding", encoding)
                .send()
                .await
                .unwrap();
            assert!(reply.headers()["content-type"].to_str().unwrap().starts_with(accept));
            let gzipped = reply.headers().contains_key("content-encoding");
            assert_eq!(gzipped, encoding == "gzip");
            let body = reply.bytes().await.unwrap();
            let text = match gzipped {
                true => std::io::read_to_string(flate2::read::GzDecoder::new(&*body)).unwrap(),
                false => String::from_utf8(body.into()).unwrap(),
            };
            assert_eq!(text.ends_with("# EOF\n"), accept != "text/plain");
            let scrape = Scrape::parse(text);
            assert_eq!(scrape.queue("backlog_messages", "orders"), Some(3.0));
            assert!(scrape.value("process_resident_memory_bytes", &[]).unwrap() > 1e6);
            assert_eq!(
                scrape.value("build_info", &[("version", env!("CARGO_PKG_VERSION"))]),
                Some(1.0)
            );
        }
    }
}

#[tokio::test]
async fn probes_read_nothing_and_twenty_scrapers_cause_one_refresh() {
    let aws = Simulator::start().await;
    aws.create("orders");
    let exporter = watching(&aws.url(), "1h").await;
    exporter.get("/-/healthy").await;
    exporter.get("/-/ready").await;
    assert_eq!(aws.count("sqs:"), 0);
    futures_util::future::join_all((0..20).map(|_| exporter.scrape())).await;
    exporter
        .scrape_until("the queue", |scrape| scrape.queue("queue_up", "orders") == Some(1.0))
        .await;
    assert_eq!(aws.count("sqs:"), 2);
}

#[tokio::test]
async fn a_hung_source_stops_neither_the_scrape_nor_another_source() {
    let (aws, hung) = (Simulator::start().await, hung());
    aws.create("orders").send(1);
    let config =
        format!("sqs:\n{}{}", source("hung", &hung.url(), "1h"), source("shop", &aws.url(), "1h"));
    let exporter = queuewatch!().config(config).serve().await;
    let scrape = exporter
        .scrape_until("the good source", |scrape| {
            scrape.queue("backlog_messages", "orders") == Some(1.0)
        })
        .await;
    assert_eq!(scrape.value("source_up", &[("source", "hung")]), Some(0.0));
    // The hung refresh has not ended, so the scrape did not wait for it.
    assert_eq!(scrape.value("source_refresh_duration_seconds", &[("source", "hung")]), None);
    assert_eq!(scrape.value("source_queues", &[("source", "hung")]), None);
}

#[tokio::test]
async fn sigterm_lets_a_scrape_in_progress_finish() {
    let (asked, mut was_asked) = tokio::sync::watch::channel(false);
    let hung = http::serve(move |_| {
        asked.send_replace(true);
        std::future::pending()
    });
    let mut exporter = watching(&hung.url(), "1h").await;
    let url = exporter.url("/metrics");
    let scrape = tokio::spawn(async move { http::get(&url).await });
    was_asked.wait_for(|asked| *asked).await.unwrap();
    exporter.server.signal(Signal::TERM);
    assert!(scrape.await.unwrap().unwrap().contains("queuewatch_source_up"));
    assert!(exporter.server.wait_for_exit().await.success());
}

#[tokio::test]
async fn json_logs_name_the_source_and_the_fix_once() {
    let config = format!("sqs:\n{}", source("shop", "http://127.0.0.1:9", "10ms"));
    let exporter = queuewatch!().config(config).args(&["--log.format=json"]).serve().await;
    exporter
        .scrape_until("several failures", |scrape| {
            scrape.value("source_errors_total", &[("error", "connection")]) > Some(3.0)
        })
        .await;
    let log = exporter.server.log();
    let lines: Vec<serde_json::Value> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let errors: Vec<_> = lines.iter().filter(|line| line["level"] == "ERROR").collect();
    assert_eq!(errors.len(), 1, "{log}");
    assert!(
        errors[0]["source"] == "shop"
            && errors[0]["error"] == "connection"
            && errors[0]["fix"].is_string(),
        "{log}"
    );
}

#[tokio::test]
async fn idle_connections_and_long_headers_are_limited() {
    let exporter = watching("http://127.0.0.1:9", "1h").await;
    let long = http::client().get(exporter.url("/-/ready")).header("x-long", "x".repeat(100_000));
    assert!(!long.send().await.is_ok_and(|reply| reply.status().is_success()));

    let mut idle = Vec::new();
    for _ in 0..300 {
        let mut stream = TcpStream::connect(&exporter.address).await.unwrap();
        stream.write_all(b"GET /metrics HT").await.ok();
        idle.push(stream);
    }
    for mut stream in idle {
        let closed =
            tokio::time::timeout(wait::PATIENCE, stream.read_to_end(&mut Vec::new())).await;
        assert!(closed.is_ok(), "a connection that never sent its headers stayed open");
    }
    assert!(exporter.server.log().contains("refused a connection over the limit"));
    exporter.get("/-/ready").await;
}

#[tokio::test]
async fn a_reload_keeps_counters_and_a_bad_file_keeps_the_old_configuration() {
    let aws = Simulator::start().await;
    let dlq = aws.create("orders-dlq");
    let mut exporter = watching(&aws.url(), "10ms").await;
    let counted = |scrape: &Scrape| scrape.value("dead_lettered_total", &[("source", "shop")]);
    exporter.scrape_until("a baseline", |scrape| counted(scrape) == Some(0.0)).await;
    dlq.send(5);
    exporter.scrape_until("five more", |scrape| counted(scrape) == Some(5.0)).await;

    // Kubernetes updates a mounted file by swapping a symbolic link.
    let path = exporter.config_path();
    let swap = |name: &str, text: &str| {
        std::fs::write(path.with_file_name(name), text).unwrap();
        std::os::unix::fs::symlink(name, path.with_file_name("link")).unwrap();
        std::fs::rename(path.with_file_name("link"), &path).unwrap();
    };
    let first = format!("sqs:\n{}", source("shop", &aws.url(), "10ms"));
    swap(
        "owned",
        &format!("{first}{}queues: [{{match: '*', owner: ann}}]", source("new", &aws.url(), "1h")),
    );
    let scrape = exporter
        .scrape_until("the new source", |scrape| {
            scrape.all("queue_info", &[("owner", "ann")]).len() == 2
        })
        .await;
    assert_eq!(counted(&scrape), Some(5.0));

    swap("broken", "sqs: [{nmae: shop}]");
    let scrape = exporter.scrape().await;
    assert_eq!(scrape.value("config_last_reload_successful", &[]), Some(0.0));
    assert_eq!((counted(&scrape), scrape.all("source_up", &[]).len()), (Some(5.0), 2));

    swap("mended", &first);
    exporter.server.signal(Signal::HUP);
    wait::until("the reload by signal", async || {
        let log = exporter.server.log();
        if log.matches("reloaded the configuration").count() == 2 { Ok(()) } else { Err(log) }
    })
    .await;
    let scrape = exporter.scrape().await;
    assert_eq!(scrape.value("config_last_reload_successful", &[]), Some(1.0));
    assert_eq!((counted(&scrape), scrape.all("source_up", &[]).len()), (Some(5.0), 1));
}

#[tokio::test]
async fn a_configuration_from_a_pipe_is_read_once() {
    let aws = Simulator::start().await;
    let folder = lab::process::scratch();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let launch = queuewatch!().env("QUEUEWATCH_CONFIG_FILE", &pipe);
    let text = format!("sqs:\n{}", source("shop", &aws.url(), "10ms"));
    std::thread::spawn(move || std::fs::write(pipe, text).unwrap());
    let scrape = launch.serve().await.scrape().await;
    assert_eq!(scrape.value("config_last_reload_successful", &[]), Some(1.0));
}
