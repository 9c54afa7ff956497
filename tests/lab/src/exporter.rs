//! The real binary, run as a user would.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::process::{self, Output, Server};
use crate::scrape::Scrape;
use crate::{http, wait};

const CONFIG: &str = "queuewatch.yml";

/// `Launch::new` for the binary that cargo built for this integration test.
#[macro_export]
macro_rules! queuewatch {
    () => {
        $crate::exporter::Launch::new(env!("CARGO_BIN_EXE_queuewatch"))
    };
}

/// A run of the binary, in a scratch folder and the safe environment.
pub struct Launch {
    command: Command,
    folder: TempDir,
}

impl Launch {
    pub fn new(binary: impl AsRef<std::path::Path>) -> Self {
        let folder = process::scratch();
        let mut command = process::command(std::path::absolute(binary).expect("the binary's path"));
        command.current_dir(folder.path()).env("QUEUEWATCH_WEB_LISTEN_ADDRESS", "127.0.0.1:0");
        Self { command, folder }
    }

    #[must_use]
    pub fn config(self, yaml: impl AsRef<[u8]>) -> Self {
        self.file(CONFIG, yaml).env("QUEUEWATCH_CONFIG_FILE", CONFIG)
    }

    /// Writes a file into the working folder.
    #[must_use]
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        std::fs::write(self.folder.path().join(name), content).expect("write a file");
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    #[must_use]
    pub fn envs<'a>(self, all: impl IntoIterator<Item = (&'a str, impl AsRef<OsStr>)>) -> Self {
        all.into_iter().fold(self, |launch, (name, value)| launch.env(name, value))
    }

    /// Removes a variable of the safe environment. The test must then point that client at loopback itself.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    #[must_use]
    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    /// The command and the folder that it needs, for a test that wires its outputs itself.
    pub fn into_parts(self) -> (Command, TempDir) {
        (self.command, self.folder)
    }

    /// Runs a command to its end.
    pub async fn run(self, args: &[&str]) -> Output {
        let Self { command, folder: _folder } = self.args(args);
        process::run(command).await
    }

    /// Starts the server without waiting for it.
    pub fn spawn(self) -> Server {
        Server::spawn(self.command, self.folder)
    }

    /// Starts the server and waits until it listens.
    pub async fn serve(self) -> Exporter {
        let mut server = self.spawn();
        let address = server
            .ready(async |server| listening_address(&server.log()).ok_or_else(String::new))
            .await;
        Exporter { server, address }
    }
}

/// From the log line that announces it, in either log format.
pub fn listening_address(log: &str) -> Option<String> {
    let line = log
        .split_inclusive('\n')
        .find(|line| line.contains("listening") && line.ends_with('\n'))?;
    let rest = line.split_once("address")?.1.trim_start_matches(['=', '"', ':']);
    rest.split([' ', '"']).next().map(str::to_owned)
}

pub struct Exporter {
    pub server: Server,
    /// `HOST:PORT`.
    pub address: String,
}

impl Exporter {
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn config_path(&self) -> PathBuf {
        self.server.folder().join(CONFIG)
    }

    pub async fn get(&self, path: &str) -> String {
        http::get(&self.url(path))
            .await
            .unwrap_or_else(|error| panic!("GET {path}: {error}\n{}", self.server.log()))
    }

    pub async fn scrape(&self) -> Scrape {
        Scrape::parse(self.get("/metrics").await)
    }

    /// Scrapes until the condition holds. Give the source a short `min_interval`.
    pub async fn scrape_until(&self, what: &str, holds: impl Fn(&Scrape) -> bool) -> Scrape {
        wait::until(what, async || {
            let scrape = self.scrape().await;
            if holds(&scrape) {
                Ok(scrape)
            } else {
                Err(format!("{scrape}\n{}", self.server.log()))
            }
        })
        .await
    }
}
