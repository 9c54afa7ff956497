//! The command line.

mod export;
mod logging;
mod serve;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::Config;
use crate::model::Shard;

/// The exit code when a command cannot do its work, as for a usage error.
const FAILED: u8 = 2;

type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

/// Reports message age, dead-letter growth and outbox lag for Azure Service Bus, Amazon SQS and
/// SQL outbox tables.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    web: serve::Options,
    #[command(flatten)]
    log: logging::Options,
}

/// What to watch.
#[derive(Args)]
struct Sources {
    /// The configuration. Without it, SERVICEBUS_CONNECTION_STRING, QUEUEWATCH_SQS_REGION and
    /// QUEUEWATCH_OUTBOX_URL say what to watch
    #[arg(
        long = "config.file",
        env = "QUEUEWATCH_CONFIG_FILE",
        value_name = "FILE",
        global = true
    )]
    config_file: Option<PathBuf>,
    /// Read only share I of N of the sources, with I from 0
    #[arg(
        long,
        env = "QUEUEWATCH_SHARD",
        value_name = "I/N",
        default_value = "0/1",
        global = true
    )]
    shard: Shard,
}

#[derive(Subcommand)]
enum Command {
    /// Serve /metrics and the status page (the default)
    Serve,
    /// Validate the configuration
    Check {
        /// Only validate; contact no source
        #[arg(long)]
        offline: bool,
    },
    /// Write out the rules, the dashboards or the configuration's schema
    #[command(subcommand)]
    Export(export::What),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("queuewatch: {error}");
        ExitCode::from(FAILED)
    })
}

fn run(cli: Cli) -> Outcome {
    logging::start(&cli.log);
    // One thread does all the reading: it is mostly waiting, and more threads only cost CPU and memory.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(4)
        .build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
        match cli.command.unwrap_or(Command::Serve) {
            Command::Serve => serve::run(cli.sources, cli.web).await,
            Command::Check { .. } => {
                let config = Config::load(cli.sources.config_file.as_deref())?;
                crate::web::Security::load(cli.web.web_config_file.as_deref())?;
                println!("The configuration is valid. Sources: {}.", config.sources.len());
                Ok(ExitCode::SUCCESS)
            }
            Command::Export(what) => export::run(what),
            Command::Completions { shell } => completions(shell),
        }
    });
    // A hung name lookup must not delay the exit.
    runtime.shutdown_background();
    outcome
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    terminal::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
