//! The three sqlx drivers behind one type.
//!
//! Statements go as plain text in one message. A prepared statement takes two, between which
//! PgBouncer may switch server connections and hand back another client's result.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use secrecy::ExposeSecret;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Either, MySqlConnection, PgConnection, Row as _,
    SqliteConnection,
};

use super::dialect::Limits;
use super::failure::explain;
use super::rows::{Row, Rows};
use crate::config::outbox::{Address, Engine, Tls};
use crate::model::{ErrorKind, SourceError};

/// SQLite's deadline is checked after this many of its instructions.
const SQLITE_STEPS: i32 = 10_000;

/// Far more than the catalogue of the most tables that a source may have.
const MOST_ROWS: usize = 200_000;

pub enum Driver {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite { connection: SqliteConnection, file: PathBuf, inode: Option<u64> },
}

/// Applies the settings that both network drivers have, under their own names.
macro_rules! network_options {
    ($options:expr, $address:expr, $ca:ident) => {{
        let mut options = $options.port($address.port).disable_statement_logging();
        options = if $address.is_socket() {
            options.socket(&$address.host)
        } else {
            options.host(&$address.host)
        };
        if let Some(user) = &$address.user {
            options = options.username(user);
        }
        if let Some(password) = &$address.password {
            options = options.password(password.expose_secret());
        }
        if let Some(database) = &$address.database {
            options = options.database(database);
        }
        if let Some(file) = &$address.ca_file {
            options = options.$ca(file);
        }
        if let Some(file) = &$address.certificate_file {
            options = options.ssl_client_cert(file);
        }
        if let Some(file) = &$address.key_file {
            options = options.ssl_client_key(file);
        }
        options
    }};
}

/// The rows of each statement in the text.
macro_rules! fetch {
    ($connection:expr, $sql:expr, $value:ty) => {{
        let mut stream = sqlx::raw_sql(AssertSqlSafe($sql)).fetch_many($connection);
        let mut results = Vec::new();
        let mut rows = Rows::new();
        while let Some(item) = stream.try_next().await.map_err(explain)? {
            match item {
                Either::Left(_) => results.push(std::mem::take(&mut rows)),
                Either::Right(_) if rows.len() >= MOST_ROWS => return Err(too_long()),
                Either::Right(row) => {
                    let names = rows.first().map_or_else(
                        || row.columns().iter().map(|column| column.name().to_owned()).collect(),
                        |first| Rc::clone(&first.names),
                    );
                    let text = |value: $value| String::from_utf8_lossy(value.as_ref()).into_owned();
                    let values = (0..row.len())
                        .map(|at| Ok(row.try_get_unchecked::<Option<$value>, _>(at)?.map(text)));
                    let values = values.collect::<Result<_, _>>().map_err(explain)?;
                    rows.push(Row { names, values });
                }
            }
        }
        Ok(results)
    }};
}

impl Driver {
    pub async fn open(address: &Address, limits: Limits) -> Result<Self, SourceError> {
        Ok(match address.engine {
            Engine::Postgres => {
                let options = network_options!(
                    PgConnectOptions::new_without_pgpass(),
                    address,
                    ssl_root_cert
                );
                let mode = match address.tls {
                    Tls::Off => PgSslMode::Disable,
                    // Leaves the choice to PGSSLMODE, if that is set.
                    Tls::Preferred => options.get_ssl_mode(),
                    Tls::Required => PgSslMode::Require,
                    Tls::VerifyAuthority => PgSslMode::VerifyCa,
                    Tls::VerifyHost => PgSslMode::VerifyFull,
                };
                // PgBouncer refuses `extra_float_digits`.
                let options =
                    options.ssl_mode(mode).application_name("queuewatch").extra_float_digits(None);
                Self::Postgres(options.connect().await.map_err(explain)?)
            }
            Engine::MySql => {
                let mode = match address.tls {
                    Tls::Off => MySqlSslMode::Disabled,
                    Tls::Preferred => MySqlSslMode::Preferred,
                    Tls::Required => MySqlSslMode::Required,
                    Tls::VerifyAuthority => MySqlSslMode::VerifyCa,
                    Tls::VerifyHost => MySqlSslMode::VerifyIdentity,
                };
                // A token travels as a clear password, so only to a server that has proved its name.
                let options = network_options!(MySqlConnectOptions::new(), address, ssl_ca)
                    .ssl_mode(mode)
                    .enable_cleartext_plugin(address.tls == Tls::VerifyHost);
                Self::MySql(options.connect().await.map_err(explain)?)
            }
            Engine::Sqlite => {
                let file = PathBuf::from(address.database.clone().unwrap_or_default());
                let options = SqliteConnectOptions::new()
                    .filename(&file)
                    .read_only(true)
                    .busy_timeout(limits.lock)
                    .statement_cache_capacity(0)
                    .disable_statement_logging();
                Self::Sqlite {
                    inode: inode(&file),
                    connection: options.connect().await.map_err(explain)?,
                    file,
                }
            }
        })
    }

    /// Whether a SQLite file was deleted or replaced, so that this connection reads the old one.
    pub fn is_orphaned(&self) -> bool {
        matches!(self, Self::Sqlite { file, inode: opened, .. } if inode(file) != *opened)
    }

    pub async fn run(&mut self, sql: String, timeout: Duration) -> Result<Vec<Rows>, SourceError> {
        match self {
            Self::Postgres(connection) => fetch!(connection, sql, &str),
            Self::MySql(connection) => fetch!(connection, sql, &[u8]),
            Self::Sqlite { connection, .. } => {
                let deadline = Instant::now() + timeout;
                connection
                    .lock_handle()
                    .await
                    .map_err(explain)?
                    .set_progress_handler(SQLITE_STEPS, move || Instant::now() < deadline);
                fetch!(connection, sql, &[u8])
            }
        }
    }
}

fn too_long() -> SourceError {
    SourceError::new(
        ErrorKind::Limit,
        format!("the database's reply has more than {MOST_ROWS} rows"),
    )
}

fn inode(file: &std::path::Path) -> Option<u64> {
    file.metadata().ok().map(|metadata| metadata.ino())
}
