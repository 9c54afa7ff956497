//! Database connection strings: URLs, JDBC URLs, .NET strings and libpq's `key=value` form.
//!
//! No error quotes its input, since any part of a malformed string may be a piece of the password.

mod keys;
mod syntax;

use std::path::PathBuf;

use secrecy::SecretString;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    Sqlite,
}

/// How much protection the connection must have, weakest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tls {
    Off,
    #[default]
    Preferred,
    Required,
    VerifyAuthority,
    VerifyHost,
}

/// Where a database is and how to sign in to it.
#[derive(Clone, Debug)]
pub struct Address {
    pub engine: Engine,
    /// A name, an IP address or the path of a socket. Empty for SQLite.
    pub host: String,
    pub port: u16,
    /// The database's name, or SQLite's file.
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<SecretString>,
    pub tls: Tls,
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("SQL Server is not supported; queuewatch reads PostgreSQL, MySQL, MariaDB and SQLite")]
    SqlServer,
    #[error(
        "the URL must start with postgres://, mysql://, mariadb:// or sqlite:, with or without jdbc: before it"
    )]
    Scheme,
    #[error(
        "this is not a connection string; write postgres://USER@HOST/DATABASE or Host=…;Database=…;Username=…, and quote or percent-encode a password that holds punctuation"
    )]
    Malformed,
    #[error(
        "the connection string does not say which kind of database it is for; add Port=5432 for PostgreSQL or Port=3306 for MySQL, or write it as a URL. SQL Server is not supported"
    )]
    Ambiguous,
    #[error("the connection string names no host")]
    NoHost,
    #[error("the connection string names several hosts; give the one to watch")]
    SeveralHosts,
    #[error("the port must be a number from 1 to 65535; percent-encode a password that holds `?`")]
    Port,
    #[error("a SQLite connection string must name a file, as in sqlite:/var/lib/app/app.db")]
    NoFile,
    #[error("the TLS mode must be disable, prefer, require, verify-ca or verify-full")]
    TlsMode,
    #[error(
        "the connection string has a TLS setting that queuewatch cannot honour; it reads sslmode, and PEM files from sslrootcert, sslcert and sslkey"
    )]
    TlsSetting,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, AddressError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let jdbc = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("jdbc:"));
        let text = if jdbc { &text[5..] } else { text };
        match text.split_once(':').filter(|(scheme, _)| !scheme.contains('=')) {
            Some((scheme, rest)) => syntax::from_url(scheme, rest, jdbc),
            None => syntax::from_pairs(text),
        }
    }

    /// A name for the source, when the configuration gives none.
    pub fn name(&self) -> &str {
        match (self.engine, self.database.as_deref()) {
            (Engine::Sqlite, Some(file)) => std::path::Path::new(file)
                .file_stem()
                .and_then(|stem| stem.to_str())
                .unwrap_or(file),
            (_, database) => database.unwrap_or(&self.host),
        }
    }

    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }
}
