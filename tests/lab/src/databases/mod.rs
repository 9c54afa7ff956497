//! Real databases on loopback. Each has an empty database `shop`, and ends when it is dropped.

mod client;
mod mysql;
mod postgres;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub use client::{Client, Rows};

use crate::process::{self, Server, Signal};
use crate::tls::Authority;

/// The administrator, and the password of every user that the tests make.
pub const ADMIN: &str = "admin";
pub const PASSWORD: &str = "MARKER-password";
/// `nobody`, for servers that refuse to run as root.
const UNPRIVILEGED: u32 = 65_534;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MariaDB, or MySQL itself when `QUEUEWATCH_TEST_MYSQLD` has the path of its server.
    MySql,
    Sqlite,
}

#[derive(Default)]
pub struct Options<'a> {
    /// Offers TLS as `localhost`, with a certificate from this authority.
    pub tls: Option<&'a Authority>,
    /// More server settings, each as `name=value`.
    pub settings: &'a [&'a str],
}

pub struct Database {
    pub engine: Engine,
    pub port: u16,
    server: Option<Server>,
    /// The server's program and its arguments.
    command_line: Vec<String>,
    folder: TempDir,
}

impl Database {
    pub async fn start(engine: Engine) -> Self {
        Self::start_with(engine, Options::default()).await
    }

    pub async fn start_with(engine: Engine, options: Options<'_>) -> Self {
        let mut database = Self::prepare(engine);
        if let Some(authority) = options.tls {
            let identity = authority.issue(&["localhost"]);
            database.write("ca.pem", &authority.certificate());
            database.write("server.pem", &identity.certificate);
            database.write("server.key", &identity.key);
        }
        match engine {
            Engine::Postgres => database.start_postgres(&options).await,
            Engine::MySql => database.start_mysql(&options).await,
            Engine::Sqlite => drop(database.sql("PRAGMA journal_mode = WAL").await),
        }
        database
    }

    /// For the administrator.
    pub fn url(&self) -> String {
        self.url_for(ADMIN)
    }

    pub fn url_for(&self, user: &str) -> String {
        let server = format!("{user}:{PASSWORD}@127.0.0.1:{}/shop", self.port);
        match self.engine {
            Engine::Postgres => format!("postgres://{server}"),
            Engine::MySql => format!("mysql://{server}"),
            Engine::Sqlite => format!("sqlite:{}?mode=rwc", self.path("shop.db").display()),
        }
    }

    /// What precedes a table's name in its `queue` label.
    pub fn schema(&self) -> &'static str {
        match self.engine {
            Engine::Postgres => "public",
            Engine::MySql => "shop",
            Engine::Sqlite => "main",
        }
    }

    /// A session of the administrator, in which double quotes enclose a name on every engine.
    pub async fn connect(&self) -> Client {
        Client::connect(&self.url()).await.expect("connect to the database")
    }

    /// Runs statements in a new session, and returns their rows.
    pub async fn sql(&self, sql: &str) -> Rows {
        self.connect().await.sql(sql).await
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        self.server.as_ref().map(Server::log).unwrap_or_default()
    }

    /// Shuts the server down, and keeps its data and its port for `resume`.
    pub async fn stop(&mut self) {
        let mut server = self.server.take().expect("a running server");
        server.signal(if self.engine == Engine::Postgres { Signal::INT } else { Signal::TERM });
        server.wait_for_exit().await;
    }

    pub async fn resume(&mut self) {
        self.serve(&self.url()).await;
    }

    fn prepare(engine: Engine) -> Self {
        let database = Self {
            engine,
            port: process::free_port(),
            server: None,
            command_line: Vec::new(),
            folder: process::scratch(),
        };
        database.hand_over(database.folder.path());
        database
    }

    async fn serve(&mut self, url: &str) {
        let mut command = self.command(&self.command_line[0]);
        command.args(&self.command_line[1..]);
        let mut server = Server::spawn(command, process::scratch());
        // PostgreSQL must take its children and its shared memory with it.
        if self.engine == Engine::Postgres {
            server.stop_signal = Signal::QUIT;
        }
        server
            .ready(async |_| {
                Client::connect(url).await.map(drop).map_err(|error| error.to_string())
            })
            .await;
        self.server = Some(server);
    }

    fn drops_root(&self) -> bool {
        self.engine == Engine::Postgres && rustix::process::getuid().is_root()
    }

    fn command(&self, program: &str) -> Command {
        // Found here, because the other user may not be able to search all of PATH.
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let found = std::env::split_paths(&folders)
            .map(|folder| folder.join(program))
            .find(|path| path.is_file());
        let mut command = process::command(found.unwrap_or(program.into()));
        command.current_dir(self.folder.path());
        if self.drops_root() {
            command.uid(UNPRIVILEGED).gid(UNPRIVILEGED);
        }
        command
    }

    async fn run(&self, program: &str, arguments: &[&str]) {
        let mut command = self.command(program);
        command.args(arguments);
        process::run(command).await.success();
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.path(name);
        std::fs::write(&path, content).expect("write a server's file");
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))
            .expect("protect a server's file");
        self.hand_over(&path);
    }

    fn hand_over(&self, path: &Path) {
        if self.drops_root() {
            std::os::unix::fs::chown(path, Some(UNPRIVILEGED), Some(UNPRIVILEGED))
                .expect("give a file to the server");
        }
    }
}
