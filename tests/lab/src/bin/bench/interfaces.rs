//! Times each interface that a user calls, on a small, a large and a very large source.
//! `--queues N` leaves out the sizes above N.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lab::exporter::Exporter;
use lab::process::{Server, Signal};
use lab::servicebus::{Message, ServiceBus, Settings};
use lab::sqs::{REGION, Simulator};

use crate::Bench;

const SIZES: [usize; 3] = [10, 1_000, 10_000];
const RUNS: usize = 5;
const COMMAND_RUNS: usize = 3;
const SCRAPERS: usize = 20;
/// Longer than the exporter keeps an encoded body, so that each scrape pays for its own.
const UNSHARED_AFTER: Duration = Duration::from_millis(1100);
const OPEN_METRICS: &str = "application/openmetrics-text";

/// Wall and CPU seconds.
type Time = [f64; 2];

pub async fn run(bench: &Bench) {
    let largest = bench.option("queues").map_or(usize::MAX, |most| most.parse().expect("a number"));
    let sizes: Vec<_> = SIZES.into_iter().filter(|&size| size <= largest).collect();
    let mut columns = Vec::new();
    for &size in &sizes {
        let aws = region(size).await;
        let mut column = serving(bench, &aws, size).await;
        column.extend(commands(bench, &aws, size).await);
        columns.push(column);
    }
    println!(
        "Wall time / the exporter's CPU time, in ms. Medians; the simulators add no latency.\n"
    );
    println!(
        "| Interface | {} |",
        sizes.iter().map(|size| format!("{size} queues")).collect::<Vec<_>>().join(" | ")
    );
    println!("|---|{}", "--:|".repeat(sizes.len()));
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let cells: Vec<_> = columns.iter().map(|column| column[row].1.as_str()).collect();
        println!("| {name} | {} |", cells.join(" | "));
    }
}

/// One queue in ten takes dead letters. Of the others, one in ten has a backlog, often a late one.
async fn region(size: usize) -> Simulator {
    let aws = Simulator::start().await;
    let mut random = fastrand::Rng::with_seed(size as u64);
    for team in 0..size / 10 {
        let dead = aws.create(&format!("production-team{team}-dlq"));
        if random.u8(..10) == 0 {
            dead.send_aged(random.u64(1..500), Duration::from_secs(7200));
        }
        for queue in aws.create_many(&format!("production-team{team}-events"), 9) {
            queue.redrive_to(&dead, 5);
            if random.u8(..10) == 0 {
                queue.send_aged(random.u64(1..5000), Duration::from_secs(random.u64(300..1800)));
            }
        }
    }
    aws
}

fn config(aws: &Simulator, owner: &str) -> String {
    format!(
        "sqs:\n  - {{name: billing, region: {REGION}, endpoint_url: '{}', min_interval: 1h}}\n\
         queues:\n  - {{match: '*team1*', max_age: 5m}}\n  - {{match: '*', owner: {owner}}}\n",
        aws.url()
    )
}

async fn serving(bench: &Bench, aws: &Simulator, size: usize) -> Vec<(String, String)> {
    let mut starts = Vec::new();
    for _ in 0..RUNS {
        let (command, folder) = bench.launch().config(config(aws, "first")).into_parts();
        let start = Instant::now();
        let server = Server::spawn(command, folder);
        logged(&server, "listening", 1);
        starts.push([start.elapsed().as_secs_f64(), cpu_of(server.id())]);
    }
    let mut rows = vec![("Start-up, until it listens".into(), median(starts))];

    let mut exporter = bench.launch().config(config(aws, "first")).serve().await;
    let client = lab::http::client();
    let address = exporter.url("");
    let get = async |path: &str, accept: &str, encoding: &str| {
        let request = client.get(format!("{address}{path}")).header("accept", accept);
        let reply = request.header("accept-encoding", encoding).send().await.expect("a reply");
        reply.error_for_status().expect("success").bytes().await.expect("a body")
    };
    let first = timed(&exporter, async {
        // A scrape returns early only once the refresh has ended.
        let mut start = Instant::now();
        while !get("/metrics", OPEN_METRICS, "gzip").await.is_empty()
            && start.elapsed().as_secs() >= 5
        {
            start = Instant::now();
        }
    });
    rows.push(("First scrape, with the whole reading".into(), median(vec![first.await])));
    assert_eq!(
        exporter.scrape().await.all("queue_up", &[]).iter().map(|up| up.value).sum::<f64>(),
        size as f64
    );
    let requests = aws.count("");

    let formats = [("text", "text/plain"), ("OpenMetrics", OPEN_METRICS)];
    let variants: Vec<_> =
        formats.into_iter().flat_map(|format| [(format, "identity"), (format, "gzip")]).collect();
    let mut times = vec![Vec::new(); variants.len()];
    let mut crowds = Vec::new();
    for _ in 0..RUNS {
        for (((_, accept), encoding), times) in variants.iter().zip(&mut times) {
            tokio::time::sleep(UNSHARED_AFTER).await;
            times.push(timed(&exporter, get("/metrics", accept, encoding)).await);
        }
        tokio::time::sleep(UNSHARED_AFTER).await;
        let crowd = join_all((0..SCRAPERS).map(|_| get("/metrics", OPEN_METRICS, "gzip")));
        crowds.push(timed(&exporter, crowd).await);
    }
    for (((format, _), encoding), times) in variants.into_iter().zip(times) {
        let gzip = if encoding == "gzip" { ", gzip" } else { "" };
        rows.push((format!("`/metrics`, {format}{gzip}"), median(times)));
    }
    rows.push((format!("{SCRAPERS} scrapers at once, gzip"), median(crowds)));

    for (name, path) in [("Status page", "/"), ("Status page, searched", "/?q=team7&page=2")] {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            times.push(timed(&exporter, get(path, "text/html", "identity")).await);
        }
        rows.push((name.into(), median(times)));
    }
    rows.push((
        "Requests to the source that all those caused".into(),
        (aws.count("") - requests).to_string(),
    ));

    let mut reloads = Vec::new();
    for run in 1..=RUNS {
        std::fs::write(exporter.config_path(), config(aws, &format!("owner{run}")))
            .expect("write the file");
        let (start, before) = (Instant::now(), cpu(&exporter));
        exporter.server.signal(Signal::HUP);
        logged(&exporter.server, "reloaded the configuration", run);
        reloads.push([start.elapsed().as_secs_f64(), cpu(&exporter) - before]);
    }
    rows.push(("Reload with new owners".into(), median(reloads)));
    rows.push((
        "Peak memory of that server, MiB".into(),
        format!("{:.0}", exporter.server.usage().peak_mib),
    ));
    rows
}

async fn commands(bench: &Bench, aws: &Simulator, size: usize) -> Vec<(String, String)> {
    let bus = ServiceBus::start().await;
    for queue in 0..size {
        bus.create_queue(&format!("orders-{queue}"), Settings::default());
    }
    for sequence in bus.send_many("orders-0", 1000, Message::new().body_size(1024)) {
        bus.dead_letter("orders-0", sequence, Some("OrderRejected"), Some("No such customer."));
    }
    let (on_sqs, on_bus) = (config(aws, "first"), bus.source_yaml("shop"));
    let commands: [(&str, &[&str], &str, usize); 6] = [
        ("`status`", &["status"], &on_sqs, COMMAND_RUNS),
        ("`status --json`", &["status", "--json"], &on_sqs, COMMAND_RUNS),
        ("`check`", &["check"], &on_sqs, COMMAND_RUNS),
        ("`check --offline`", &["check", "--offline"], &on_sqs, RUNS),
        ("`dlq`, SQS", &["dlq", "billing", "production-team0-dlq"], &on_sqs, RUNS),
        (
            "`dlq`, 1,000 Service Bus dead letters at 100 credits/s",
            &["dlq", "shop", "orders-0"],
            &on_bus,
            1,
        ),
    ];
    let mut rows = Vec::new();
    for (name, args, config, runs) in commands {
        let mut times = Vec::new();
        for _ in 0..runs {
            let (mut command, _folder) = bench.launch().config(config).args(args).into_parts();
            let start = Instant::now();
            let mut child =
                command.stdout(std::process::Stdio::null()).spawn().expect("start the command");
            let ended = tokio::task::spawn_blocking(move || {
                // Left unreaped for a moment, so that its CPU time can still be read.
                let pid = rustix::process::Pid::from_child(&child);
                let options =
                    rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT;
                rustix::process::waitid(rustix::process::WaitId::Pid(pid), options).expect("wait");
                let time = [start.elapsed().as_secs_f64(), cpu_of(child.id())];
                (time, child.wait().expect("reap").code())
            });
            let (time, code) = ended.await.expect("wait for the command");
            assert!(matches!(code, Some(0 | 1)), "{name} ended with {code:?}");
            times.push(time);
        }
        rows.push((name.into(), median(times)));
    }
    rows
}

/// Unlike `lab::wait`, it looks often enough to time a millisecond.
fn logged(server: &Server, text: &str, times: usize) {
    let start = Instant::now();
    while server.log().matches(text).count() < times {
        assert!(start.elapsed() < lab::wait::PATIENCE, "{}", server.log());
        std::thread::sleep(Duration::from_micros(100));
    }
}

async fn timed(exporter: &Exporter, work: impl Future) -> Time {
    let (start, before) = (Instant::now(), cpu(exporter));
    work.await;
    [start.elapsed().as_secs_f64(), cpu(exporter) - before]
}

fn cpu(exporter: &Exporter) -> f64 {
    cpu_of(exporter.server.id())
}

/// The main thread, which does all but name lookups. `Server::usage` counts in steps of 10 ms.
fn cpu_of(process: u32) -> f64 {
    let figures =
        std::fs::read_to_string(format!("/proc/{process}/schedstat")).expect("read /proc");
    figures.split(' ').next().and_then(|text| text.parse::<f64>().ok()).expect("nanoseconds") / 1e9
}

fn median(mut times: Vec<Time>) -> String {
    let [wall, cpu] = [0, 1].map(|part| {
        times.sort_by(|a, b| a[part].total_cmp(&b[part]));
        let milliseconds = times[times.len() / 2][part] * 1000.0;
        format!("{milliseconds:.*}", usize::from(milliseconds < 10.0))
    });
    format!("{wall} / {cpu}")
}
