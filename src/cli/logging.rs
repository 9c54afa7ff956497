//! Logs, on standard error.

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Args)]
#[group(id = "log")]
pub struct Options {
    /// error, warn, info, debug or trace
    #[arg(
        long = "log.level",
        env = "QUEUEWATCH_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info",
        global = true
    )]
    level: Level,
    #[arg(
        long = "log.format",
        env = "QUEUEWATCH_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        global = true
    )]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "logfmt")]
    Text,
    Json,
}

pub fn start(options: &Options, serving: bool) {
    // The other commands print what went wrong themselves, so only debugging adds to that.
    if !serving && options.level <= Level::INFO {
        return;
    }
    // Libraries stay silent at every level: their logs hold headers, statements and reply bodies.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.level);
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match options.format {
        Format::Text => layer.boxed(),
        Format::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(ours).init();
}
