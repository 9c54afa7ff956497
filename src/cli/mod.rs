//! The command line.

mod check;
mod dlq;
mod export;
mod init;
mod logging;
mod reading;
mod serve;
mod status;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::config::{Config, ConfigError};
use crate::model::Shard;

/// The exit code when a command worked, and found something wrong.
const UNHEALTHY: u8 = 1;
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
    #[command(flatten, next_help_heading = "Sources")]
    sources: Sources,
    #[command(flatten, next_help_heading = "Serving")]
    web: serve::Options,
    #[command(flatten, next_help_heading = "Logging")]
    log: logging::Options,
}

/// What to watch.
#[derive(Args)]
struct Sources {
    /// The configuration. Without it, SERVICEBUS_CONNECTION_STRING,
    /// QUEUEWATCH_SERVICEBUS_NAMESPACE, QUEUEWATCH_SQS_REGION and QUEUEWATCH_OUTBOX_URL say what to watch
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

impl Sources {
    fn load(&self) -> Result<Config, ConfigError> {
        Config::load(self.config_file.as_deref())
    }
}

#[derive(Subcommand)]
enum Command {
    /// Serve /metrics and the status page (the default)
    Serve,
    /// Read once and print the queues, worst first
    #[command(after_help = "Exit code: 0 healthy, 1 unhealthy, 2 unreadable or unknown.")]
    Status(status::Options),
    /// Validate the configuration, try each permission, and show audit findings and the cost
    #[command(
        after_help = "Exit code: 0 all is readable, 1 something is not, 2 invalid configuration."
    )]
    Check(check::Options),
    /// Show a queue's dead letters by reason, without touching them
    Dlq(dlq::Options),
    /// Print a commented configuration for what it finds
    Init(init::Options),
    /// Write out the rules, the dashboards or the configuration's schema
    #[command(subcommand)]
    Export(export::What),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        terminal::complain(&error.to_string());
        ExitCode::from(FAILED)
    })
}

fn run(cli: Cli) -> Outcome {
    let command = cli.command.unwrap_or(Command::Serve);
    logging::start(&cli.log, matches!(command, Command::Serve));
    // One thread does all the reading: it is mostly waiting, and more threads only cost CPU and memory.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(4)
        .build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
        match command {
            Command::Serve => serve::run(cli.sources, cli.web).await,
            Command::Status(options) => status::run(cli.sources, options).await,
            Command::Check(options) => {
                check::run(cli.sources, cli.web.web_config_file.as_deref(), options).await
            }
            Command::Dlq(options) => dlq::run(cli.sources, options).await,
            Command::Init(options) => init::run(options).await,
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
