//! The Service Bus source with its default settings, against the simulator at 20 ms a call.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use lab::exporter::Exporter;
use lab::scrape::Scrape;
use lab::servicebus::{Message, Operation, ServiceBus, Settings};

use crate::Bench;

const LATENCY: Duration = Duration::from_millis(20);
const INTERVAL: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(150);
const BACKLOG: usize = 150;

pub async fn run(bench: &Bench) {
    println!(
        "| Queues, a tenth non-empty | Counts | Floor | Counts and ages | CPU | Peak memory | Lists | Peeks |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for queues in [10, 1000, 10_000] {
        println!("{}", by_size(bench, queues).await);
    }
    let rows = tokio::join!(
        over_time(
            bench,
            "1,000 queues, 50 topics of 20 subscriptions",
            Shop::mixed(1000, 50).await
        ),
        over_time(bench, "MassTransit: 300 queues, 400 topics", Shop::mass_transit().await),
    );
    println!(
        "\n| Namespace | Cold start | A later refresh | Its lists | Most credits in a second | Peak memory |"
    );
    println!("|---|---|---|---|---|---|\n{}\n{}", rows.0, rows.1);
}

struct Shop {
    bus: ServiceBus,
    /// Every queue and subscription that has a backlog metric.
    paths: Vec<String>,
}

impl Shop {
    async fn new() -> Self {
        let bus = ServiceBus::start().await;
        bus.behave(|bus| bus.latency = LATENCY);
        Self { bus, paths: Vec::new() }
    }

    async fn mixed(queues: usize, topics: usize) -> Self {
        let mut shop = Self::new().await;
        (0..queues).for_each(|queue| shop.add_queue(format!("queue-{queue}")));
        for topic in (0..topics).map(|topic| format!("topic-{topic}")) {
            shop.bus.create_topic(&topic, Settings::default());
            let subscribe =
                |n| shop.bus.create_subscription(&topic, &format!("s{n}"), Settings::default());
            shop.paths.extend((0..20).map(subscribe));
        }
        shop.busy().for_each(|path| shop.fill(path));
        shop
    }

    async fn mass_transit() -> Self {
        let mut shop = Self::new().await;
        for number in 0..150 {
            shop.add_queue(format!("consumer-{number}"));
            let errors = format!("consumer-{number}_error");
            shop.bus.create_queue(&errors, Settings::default());
            let fault =
                Message::new().property("MT-Fault-ExceptionType", "System.TimeoutException");
            shop.bus.send_many(&errors, if number % 10 == 0 { 40 } else { 0 }, fault);
        }
        shop.busy().for_each(|path| shop.fill(path));
        for number in 0..400 {
            let (topic, consumer) =
                (format!("shop.contracts/event-{number}"), format!("consumer-{}", number % 150));
            shop.bus.create_topic(&topic, Settings::default());
            let forwards = Settings { forward_to: Some(consumer.clone()), ..Settings::default() };
            shop.paths.push(shop.bus.create_subscription(&topic, &consumer, forwards));
        }
        shop
    }

    fn add_queue(&mut self, name: String) {
        self.bus.create_queue(&name, Settings::default());
        self.paths.push(name);
    }

    fn busy(&self) -> impl Iterator<Item = &String> {
        self.paths.iter().step_by(10)
    }

    fn fill(&self, path: &str) {
        self.bus.send(path, Message::new().ago(Duration::from_secs(600)).body_size(1000));
        self.bus.send_many(path, BACKLOG - 1, Message::new().body_size(1000));
    }

    async fn watch(&self, bench: &Bench) -> Exporter {
        bench.launch().config(self.bus.source_yaml("shop")).serve().await
    }

    /// Scrapes until every backlog and every oldest message is the true one.
    async fn until_true(&self, exporter: &Exporter) {
        let truths: Vec<_> =
            self.paths.iter().map(|path| (path.as_str(), self.bus.truth(path))).collect();
        lab::wait::within(PATIENCE, "every count and age", async || {
            let body = scrape(exporter).await;
            let text = std::io::read_to_string(flate2::read::GzDecoder::new(&*body))
                .expect("gzipped text");
            let wanted = ["backlog_messages", "oldest_message_timestamp"];
            let lines = text.lines().filter(|line| wanted.iter().any(|name| line.contains(name)));
            let scrape = Scrape::parse(lines.collect::<Vec<_>>().join("\n"));
            let [backlogs, oldest] =
                ["backlog_messages", "oldest_message_timestamp_seconds"].map(|metric| {
                    scrape
                        .all(metric, &[])
                        .into_iter()
                        .map(|s| (s.label("queue"), s.value))
                        .collect::<HashMap<_, _>>()
                });
            let wrong = truths.iter().find(|(path, truth)| {
                let since =
                    truth.waiting_since.first().map(|since| since.as_millisecond() as f64 / 1000.0);
                (backlogs.get(path).copied(), oldest.get(path).copied())
                    != (Some(truth.counts.active as f64), since)
            });
            wrong.map_or(Ok(()), |(path, _)| Err(path.to_string()))
        })
        .await
    }

    /// Scrapes as Prometheus would until every backlog has been peeked, so that polling costs no CPU.
    async fn until_peeked(&self, exporter: &Exporter) {
        let scraping = async {
            let mut ticks = tokio::time::interval(INTERVAL);
            loop {
                ticks.tick().await;
                scrape(exporter).await;
            }
        };
        let peeked = lab::wait::within(PATIENCE, "a peek of every backlog", async || {
            let peeks = self
                .bus
                .requests()
                .into_iter()
                .filter(|request| request.operation == Operation::Peek);
            let paths: HashSet<_> = peeks.map(|peek| peek.path).collect();
            self.busy().find(|path| !paths.contains(*path)).cloned().map_or(Ok(()), Err)
        });
        tokio::select! {
            () = scraping => {}
            () = peeked => {}
        }
    }

    fn requests(&self, wanted: &[Operation]) -> usize {
        self.bus.requests().iter().filter(|request| wanted.contains(&request.operation)).count()
    }

    fn lists(&self) -> usize {
        self.requests(&[Operation::ListQueues, Operation::ListTopics, Operation::ListSubscriptions])
    }
}

/// Gzipped, and with a short deadline, since it would otherwise wait for the surveys too.
async fn scrape(exporter: &Exporter) -> bytes::Bytes {
    let request =
        lab::http::client().get(exporter.url("/metrics")).header("Accept-Encoding", "gzip");
    let reply = request.header("X-Prometheus-Scrape-Timeout-Seconds", "2").send().await;
    reply.expect("a scrape").bytes().await.expect("a body")
}

async fn by_size(bench: &Bench, queues: usize) -> String {
    let shop = Shop::mixed(queues, 0).await;
    let start = Instant::now();
    let exporter = shop.watch(bench).await;
    shop.until_peeked(&exporter).await;
    let elapsed = start.elapsed().as_secs_f64();
    shop.until_true(&exporter).await;
    let usage = exporter.server.usage();
    // Pages follow one another, and ten lists fit in each second after the first.
    let pages = queues / 100 + 1;
    let requests = shop.bus.requests();
    let lists: Vec<_> =
        requests.iter().filter(|request| request.operation == Operation::ListQueues).collect();
    let counts = (lists[pages - 1].at - lists[0].at + LATENCY).as_secs_f64();
    let floor =
        (pages as f64 * LATENCY.as_secs_f64()).max((pages / 10) as f64 + LATENCY.as_secs_f64());
    format!(
        "| {queues} | {counts:.2} s | {floor:.2} s | {elapsed:.1} s | {:.2} s | {:.1} MiB | {} | {} |",
        usage.cpu_seconds,
        usage.peak_mib,
        shop.lists(),
        shop.requests(&[Operation::Peek]),
    )
}

async fn over_time(bench: &Bench, name: &str, shop: Shop) -> String {
    let start = Instant::now();
    let exporter = shop.watch(bench).await;
    shop.until_true(&exporter).await;
    let cold = start.elapsed();

    // Far enough on that no refresh that the first scrapes began is still too recent to repeat.
    tokio::time::sleep(INTERVAL).await;
    for path in shop.busy() {
        shop.bus.head(path).into_iter().for_each(|head| shop.bus.complete(path, head));
    }
    let (start, lists) = (Instant::now(), shop.lists());
    shop.until_true(&exporter).await;
    format!(
        "| {name} | {:.0} s | {:.0} s | {} | {} | {:.1} MiB |",
        cold.as_secs_f64(),
        start.elapsed().as_secs_f64(),
        shop.lists() - lists,
        shop.bus.peak_credits(),
        exporter.server.usage().peak_mib,
    )
}
