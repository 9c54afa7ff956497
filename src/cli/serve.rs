//! `queuewatch serve`.

use std::process::ExitCode;
use std::rc::Rc;

use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::{Outcome, Sources};
use crate::config::Config;
use crate::refresh::{Fleet, Reloader};
use crate::sources::Clock;
use crate::web::{self, Site};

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
}

pub async fn run(sources: Sources, options: Options) -> Outcome {
    let (reloader, config) = match sources.config_file {
        Some(path) => Reloader::open(path).map(|(reloader, config)| (Some(reloader), config))?,
        None => (None, Config::load(None)?),
    };
    let fleet = Fleet::new(config, sources.shard, Clock::system());
    let source_count = fleet.watchers().len();
    let site = Rc::new(Site::new(fleet, reloader));

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let signals = async {
        loop {
            tokio::select! {
                _ = hangup.recv() => site.reload(),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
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
    web::serve(listener, site.clone(), signals).await;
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
