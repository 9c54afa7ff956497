//! `queuewatch serve`.

use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::{Outcome, Sources};
use crate::config::Config;
use crate::refresh::{Fleet, Reloader};
use crate::sources::Clock;
use crate::web::{self, Security, Site};

const SIDECAR_RETRY: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(id = "web")]
pub struct Options {
    /// Where to serve. `:9742` listens on every address
    #[arg(
        long = "web.listen-address",
        env = "QUEUEWATCH_WEB_LISTEN_ADDRESS",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9742",
        global = true
    )]
    listen_address: String,
    /// TLS, client certificates and basic authentication, in the format of other exporters
    #[arg(
        long = "web.config.file",
        env = "QUEUEWATCH_WEB_CONFIG_FILE",
        value_name = "FILE",
        global = true
    )]
    pub web_config_file: Option<PathBuf>,
    /// Keep trying when unable to start, since a container that exits makes its pod unready
    #[arg(long, env = "QUEUEWATCH_SIDECAR", value_parser = BoolishValueParser::new(), global = true)]
    sidecar: bool,
}

pub async fn run(sources: Sources, options: Options) -> Outcome {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut stop = pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    loop {
        match serve(&sources, &options, &mut stop).await {
            Err(error) if options.sidecar => {
                tracing::error!(%error, "cannot start; will try again")
            }
            outcome => return outcome,
        }
        if timeout(SIDECAR_RETRY, &mut stop).await.is_ok() {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

async fn serve(
    sources: &Sources,
    options: &Options,
    mut stop: impl Future<Output = ()> + Unpin,
) -> Outcome {
    let mut hangup = signal(SignalKind::hangup())?;
    let security = Security::load(options.web_config_file.as_deref())?;
    let (reloader, config) = match sources.config_file.clone() {
        Some(path) => Reloader::open(path)?,
        None => (None, Config::load(None)?),
    };
    let fleet = Fleet::new(config, sources.shard, Clock::system());
    let source_count = fleet.watchers().len();
    let site = Rc::new(Site::new(fleet, reloader));
    let signals = async {
        loop {
            tokio::select! {
                _ = hangup.recv() => site.reload(),
                () = &mut stop => break,
            }
        }
    };

    let listener = listen(&options.listen_address).await.map_err(|error| {
        format!(
            "cannot listen on {}: {error}; choose another --web.listen-address",
            options.listen_address
        )
    })?;
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(address = %listener.local_addr()?, sources = source_count, version, "listening");
    web::serve(listener, site.clone(), security, signals).await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// As in other exporters, a bare `:PORT` is every address: both families where the host has IPv6.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => {
            let any =
                [std::net::Ipv6Addr::UNSPECIFIED.into(), std::net::Ipv4Addr::UNSPECIFIED.into()];
            TcpListener::bind(&any.map(|ip| std::net::SocketAddr::new(ip, port))[..]).await
        }
        None => TcpListener::bind(address).await,
    }
}
