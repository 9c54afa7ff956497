//! `cargo demo`: the real exporter, watching a small shop whose brokers are simulated.

mod consumers;
mod database;
mod shop;
mod telemetry;

use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use clap::Parser;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use shop::Shop;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Runs queuewatch against a SQLite outbox and simulated Service Bus and SQS.
#[derive(Parser)]
#[command(name = "cargo demo", bin_name = "cargo demo")]
struct Options {
    /// Where the exporter listens; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9742")]
    listen: SocketAddr,
    /// Where the shop's consumers serve their own metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9743")]
    consumer_listen: SocketAddr,
    /// The queuewatch binary to run, in place of building it
    #[arg(long, value_name = "PATH")]
    exporter: Option<PathBuf>,
    /// Where to write queuewatch.yml and demo-shop.db, in place of a temporary folder
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    let listen = |kind| signal(kind).expect("listen for a signal");
    let [mut interrupt, mut terminate, mut hangup] =
        [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(listen);
    // Dropping `run` ends the exporter and removes the temporary folder.
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        outcome = run(options) => if let Err(error) = outcome {
            eprintln!("demo: {error}");
            return ExitCode::FAILURE;
        },
    }
    ExitCode::SUCCESS
}

async fn run(options: Options) -> Result<()> {
    let binary = match options.exporter {
        Some(path) => std::path::absolute(path)?,
        None => build().await?,
    };
    let scratch = lab::process::scratch();
    let folder = std::path::absolute(options.folder.as_deref().unwrap_or(scratch.path()))?;
    std::fs::create_dir_all(&folder)?;
    let mut shop = Shop::open(&folder).await?;
    let config = folder.join("queuewatch.yml");
    write_config(&config, &shop.config())?;

    let listener = TcpListener::bind(options.consumer_listen).await.map_err(|error| {
        let address = options.consumer_listen;
        format!("cannot listen on {address}: {error}; choose another with --consumer-listen")
    })?;
    let consumers = shop.telemetry().serve(listener);

    let mut exporter = Command::from(lab::process::command(&binary))
        .env("QUEUEWATCH_CONFIG_FILE", &config)
        .env("QUEUEWATCH_WEB_LISTEN_ADDRESS", options.listen.to_string())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("cannot run {}: {error}", binary.display()))?;
    let mut log = BufReader::new(exporter.stderr.take().expect("a piped log")).lines();
    let relay = async {
        let mut started = false;
        while let Some(line) = log.next_line().await? {
            match lab::exporter::listening_address(&format!("{line}\n")) {
                Some(address) if !std::mem::replace(&mut started, true) => {
                    introduce(&address, &consumers.url(), &binary, &config);
                }
                _ => eprintln!("{line}"),
            }
        }
        let status = exporter.wait().await?;
        match (started, status.success()) {
            (true, true) => Ok(()),
            (true, false) => Err(format!("the exporter stopped ({status})").into()),
            _ => Err("the exporter did not start; if its port is taken, use --listen".into()),
        }
    };
    tokio::select! {
        outcome = relay => outcome,
        outcome = shop.trade() => outcome,
    }
}

async fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // `cargo run` describes this package in variables that would make build scripts run again.
    let ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| ours(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo.args(["build", "--bin", "queuewatch", "--message-format=json-render-diagnostics"]);
    cargo.current_dir(lab::repository()).stdout(Stdio::piped()).kill_on_drop(true);
    let output = cargo.spawn()?.wait_with_output().await?;
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let built = messages
        .map_while(std::result::Result::ok)
        .find_map(|message: serde_json::Value| message["executable"].as_str().map(PathBuf::from));
    Ok(built.ok_or("cargo could not build queuewatch")?)
}

/// Refuses to replace a configuration that the demo did not write.
fn write_config(path: &Path, config: &str) -> Result<()> {
    if std::fs::read_to_string(path).is_ok_and(|old| old.lines().next() != config.lines().next()) {
        return Err(format!("{} is not the demo's; choose another --folder", path.display()).into());
    }
    Ok(std::fs::write(path, config)?)
}

fn introduce(address: &str, consumers: &str, binary: &Path, config: &Path) {
    let (binary, config) = (binary.display(), config.display());
    println!(
        "
queuewatch is watching a small shop: outbox table -> broker -> consumer.
The exporter and the SQLite outbox are real. Service Bus and SQS are simulated on loopback.

  Status page       http://{address}/
  Metrics           http://{address}/metrics
  Consumer metrics  {consumers}/metrics
  Configuration     {config}

In another terminal (the keys are dummies):

  export AWS_ACCESS_KEY_ID=demo AWS_SECRET_ACCESS_KEY=demo AWS_EC2_METADATA_DISABLED=true
  export QUEUEWATCH_CONFIG_FILE='{config}'
  '{binary}' status
  '{binary}' dlq shop payments

Trouble starts within a minute. Ctrl-C stops everything.
"
    );
}
