//! From start to a full scrape of simulated SQS queues, a tenth of which hold messages.
//!
//! `--peer PATH` also measures jmriebold/sqs-prometheus-exporter, which reads counts only.
//! `--scheme https` puts TLS in front of the simulator.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use lab::process::{self, Server, Usage};
use lab::sqs::{REGION, Simulator};
use lab::tls::Loopback;
use lab::{http, wait};

use crate::Bench;

const LATENCY: Duration = Duration::from_millis(20);
const RUNS: usize = 7;
/// The peer takes its URLs in one variable, which Linux limits to this.
const LONGEST_VARIABLE: usize = 128 << 10;

/// The variables that point a client at the simulator.
type Endpoint = [(&'static str, OsString); 2];

struct Run {
    seconds: f64,
    usage: Usage,
    requests: u64,
}

pub async fn run(bench: &Bench) {
    println!("| Exporter | Queues | Start to full scrape | CPU | Peak memory | Requests |");
    println!("|---|---:|---:|---:|---:|---:|");
    let tls = Loopback::default();
    for count in [10, 1_000, 10_000] {
        let mut aws = Simulator::start().await;
        let url =
            if bench.option("scheme") == Some("https") { aws.secure(&tls) } else { aws.url() };
        let endpoint = [("AWS_ENDPOINT_URL", url.into()), ("SSL_CERT_FILE", tls.ca_file().into())];
        aws.faults(|faults| faults.latency = LATENCY);
        let queues = aws.create_many("orders", count);
        for queue in queues.iter().step_by(10) {
            queue.send_aged(5, Duration::from_secs(90));
        }
        let urls: Vec<_> = queues.iter().map(|queue| aws.queue_url(queue.name())).collect();
        let urls = urls.join(",");
        let peer = bench.option("peer");

        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            ours.push(queuewatch(bench, &aws, endpoint.clone(), count).await);
            if let Some(path) = peer.filter(|_| urls.len() < LONGEST_VARIABLE) {
                theirs.push(run_peer(path, &aws, endpoint.clone(), &urls, count).await);
            }
        }
        print_medians("queuewatch", count, &ours);
        if !theirs.is_empty() {
            print_medians("peer", count, &theirs);
        } else if peer.is_some() {
            println!("| peer | {count} | cannot be given this many URLs | | | |");
        }
    }
    println!("\nMedians of {RUNS} runs, at {LATENCY:?} a call.");
}

async fn queuewatch(bench: &Bench, aws: &Simulator, endpoint: Endpoint, count: usize) -> Run {
    let port = process::free_port();
    let launch = (bench.launch().envs(endpoint))
        .env("QUEUEWATCH_SQS_REGION", REGION)
        .env("QUEUEWATCH_WEB_LISTEN_ADDRESS", format!("127.0.0.1:{port}"));
    let stopwatch = Stopwatch::start(aws, port);
    stopwatch.until_full(&launch.spawn(), "queuewatch_oldest_message_age_seconds{", count).await
}

async fn run_peer(
    path: &str,
    aws: &Simulator,
    endpoint: Endpoint,
    urls: &str,
    count: usize,
) -> Run {
    let port = process::free_port();
    let mut command = process::command(path);
    command.envs(endpoint).env("AWS_REGION", REGION);
    command.env("SQS_QUEUE_URLS", urls).env("PORT", port.to_string());
    let stopwatch = Stopwatch::start(aws, port);
    let server = Server::spawn(command, process::scratch());
    // It polls on its own, and is not to be charged for scrapes that cannot be full yet.
    while stopwatch.requests() < count as u64 {
        stopwatch.pause(&server).await;
    }
    tokio::time::sleep(LATENCY).await;
    stopwatch.until_full(&server, "sqs_approximatenumberofmessages{", count).await
}

struct Stopwatch<'a> {
    aws: &'a Simulator,
    scrape: reqwest::RequestBuilder,
    requests_before: u64,
    start: Instant,
}

impl<'a> Stopwatch<'a> {
    fn start(aws: &'a Simulator, port: u16) -> Self {
        let scrape = http::client().get(format!("http://127.0.0.1:{port}/metrics"));
        Self { aws, scrape, requests_before: aws.count(""), start: Instant::now() }
    }

    fn requests(&self) -> u64 {
        self.aws.count("") - self.requests_before
    }

    async fn pause(&self, server: &Server) {
        assert!(self.start.elapsed() < wait::PATIENCE, "no full scrape:\n{}", server.log());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    async fn until_full(&self, server: &Server, series: &str, count: usize) -> Run {
        loop {
            if let Ok(reply) = self.scrape.try_clone().expect("no body").send().await {
                let text = reply.text().await.expect("a scrape");
                let seconds = self.start.elapsed().as_secs_f64();
                if text.lines().filter(|line| line.starts_with(series)).count() == count {
                    return Run { seconds, usage: server.usage(), requests: self.requests() };
                }
            }
            self.pause(server).await;
        }
    }
}

fn print_medians(name: &str, count: usize, runs: &[Run]) {
    let median = |figure: fn(&Run) -> f64| {
        let mut values: Vec<_> = runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    println!(
        "| {name} | {count} | {:.3} s | {:.2} s | {:.1} MiB | {} |",
        median(|run| run.seconds),
        median(|run| run.usage.cpu_seconds),
        median(|run| run.usage.peak_mib),
        median(|run| run.requests as f64),
    );
}
