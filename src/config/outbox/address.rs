//! Database connection strings: URLs, JDBC URLs, .NET strings and libpq's `key=value` form.
//!
//! No error quotes its input, since any part of a malformed string may be a piece of the password.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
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
            Some((scheme, rest)) => from_url(scheme, rest, jdbc),
            None => from_pairs(text),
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

/// Settings in order, under keys without case, spaces or punctuation. The last one given wins.
#[derive(Default)]
struct Settings(Vec<(String, String)>);

const HOST: &[&str] = &[
    "host",
    "server",
    "datasource",
    "address",
    "addr",
    "networkaddress",
    "hostaddr",
    "socket",
    "unixsocket",
];
const DATABASE: &[&str] = &["database", "dbname", "db", "initialcatalog"];
const USER: &[&str] = &["user", "username", "userid", "uid"];
const PASSWORD: &[&str] = &["password", "pwd", "psw"];
const CA: &[&str] =
    &["sslrootcert", "rootcertificate", "sslca", "cacertificatefile", "serversslcert"];
const CERTIFICATE: &[&str] = &["sslcert", "sslcertificate"];
const KEY: &[&str] = &["sslkey"];
const TLS_OTHER: &[&str] = &["ssl", "sslmode", "sslnegotiation", "sslcompression", "sslsni"];
const ONLY_SQL_SERVER: &[&str] = &[
    "trustedconnection",
    "multipleactiveresultsets",
    "encrypt",
    "applicationintent",
    "multisubnetfailover",
    "attachdbfilename",
    "authentication",
];
const ONLY_POSTGRES: &[&str] = &[
    "dbname",
    "searchpath",
    "includeerrordetail",
    "rootcertificate",
    "sslrootcert",
    "maxautoprepare",
    "noresetonclose",
];
const ONLY_MYSQL: &[&str] = &[
    "allowuservariables",
    "allowpublickeyretrieval",
    "charset",
    "characterset",
    "sslca",
    "treattinyasboolean",
    "convertzerodatetime",
    "guidformat",
];

fn plain(word: &str) -> String {
    word.chars().filter(|c| !matches!(c, ' ' | '_' | '-')).collect::<String>().to_ascii_lowercase()
}

impl Settings {
    fn push(&mut self, key: &str, value: String) -> Result<(), AddressError> {
        let key = plain(key.trim());
        if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || ".[]".contains(c)) {
            return Err(AddressError::Malformed);
        }
        if !value.is_empty() {
            self.0.push((key, value));
        }
        Ok(())
    }

    fn get(&self, keys: &[&str]) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(key, _)| keys.contains(&key.as_str()))?;
        Some(value)
    }

    fn flag(&self, keys: &[&str]) -> Option<bool> {
        self.get(keys).map(|value| !matches!(plain(value).as_str(), "false" | "0" | "no"))
    }

    fn tls(&self) -> Result<Tls, AddressError> {
        // Passing over a misspelt TLS setting would quietly weaken the connection.
        let known = [CA, CERTIFICATE, KEY, TLS_OTHER].concat();
        if self.0.iter().any(|(key, _)| key.starts_with("ssl") && !known.contains(&key.as_str())) {
            return Err(AddressError::TlsSetting);
        }
        let has_authority = self.get(CA).is_some();
        let Some(mode) = self.get(&["sslmode"]) else {
            let verify = has_authority
                || self.flag(&["ssl", "tls", "verifyservercertificate"]) == Some(true);
            return Ok(match self.flag(&["ssl", "tls", "usessl", "requiressl"]) {
                Some(false) => Tls::Off,
                _ if verify => Tls::VerifyHost,
                Some(true) => Tls::Required,
                None => Tls::Preferred,
            });
        };
        Ok(match plain(mode).as_str() {
            "disable" | "disabled" | "none" => Tls::Off,
            "allow" | "prefer" | "preferred" => Tls::Preferred,
            "require" | "required" if has_authority => Tls::VerifyAuthority,
            "require" | "required" | "trust" => Tls::Required,
            "verifyca" => Tls::VerifyAuthority,
            "verifyfull" | "verifyidentity" => Tls::VerifyHost,
            _ => return Err(AddressError::TlsMode),
        })
    }

    /// Tells the engine of a .NET or libpq string from the words that only one driver uses.
    fn engine(&self) -> Result<Engine, AddressError> {
        let has = |keys: &[&str]| self.get(keys).is_some();
        let host = self.get(HOST).unwrap_or_default().to_ascii_lowercase();
        let port = self.get(&["port"]).or(host.rsplit_once(':').map(|(_, port)| port));
        let is_file =
            [".db", ".sqlite", ".sqlite3", ":memory:"].iter().any(|end| host.ends_with(end));
        let comma_port =
            host.rsplit_once(',').is_some_and(|(_, port)| port.trim().parse::<u16>().is_ok());
        let sql_server_host = comma_port
            || host.starts_with("tcp:")
            || host.contains('\\')
            || host.contains(".database.windows.net");
        if has(&["filename"])
            || (has(&["datasource"])
                && !has(USER)
                && !has(DATABASE)
                && (is_file || !sql_server_host))
        {
            Ok(Engine::Sqlite)
        } else if has(ONLY_POSTGRES)
            || matches!(port, Some("5432" | "6432"))
            || host.contains(".postgres.")
        {
            Ok(Engine::Postgres)
        } else if has(ONLY_MYSQL) || port == Some("3306") || host.contains(".mysql.") {
            Ok(Engine::MySql)
        } else if sql_server_host
            || has(ONLY_SQL_SERVER)
            || port == Some("1433")
            || (port.is_none() && has(&["initialcatalog", "integratedsecurity"]))
        {
            Err(AddressError::SqlServer)
        } else if has(&["host"]) || has(&["username"]) {
            Ok(Engine::Postgres)
        } else if port.is_some() && has(&["uid", "user"]) {
            Ok(Engine::MySql)
        } else if host.is_empty() {
            Err(AddressError::NoHost)
        } else {
            Err(AddressError::Ambiguous)
        }
    }

    fn address(&self, engine: Engine) -> Result<Address, AddressError> {
        let mut address = Address {
            engine,
            host: String::new(),
            port: 0,
            database: self.get(DATABASE).map(str::to_owned),
            user: self.get(USER).map(str::to_owned),
            password: self.get(PASSWORD).map(SecretString::from),
            tls: self.tls()?,
            ca_file: self.get(CA).filter(|file| *file != "system").map(PathBuf::from),
            certificate_file: self.get(CERTIFICATE).map(PathBuf::from),
            key_file: self.get(KEY).map(PathBuf::from),
        };
        if engine == Engine::Sqlite {
            let file = self.get(&["datasource", "filename"]).filter(|file| *file != ":memory:");
            address.database = Some(file.ok_or(AddressError::NoFile)?.to_owned());
            return Ok(address);
        }
        let (host, port) = split_port(self.get(HOST).ok_or(AddressError::NoHost)?)?;
        address.host = host.to_owned();
        address.port = match self.get(&["port"]).or(port) {
            Some(port) => port.parse().ok().filter(|port| *port > 0).ok_or(AddressError::Port)?,
            None if engine == Engine::Postgres => 5432,
            None => 3306,
        };
        Ok(address)
    }
}

fn split_port(host: &str) -> Result<(&str, Option<&str>), AddressError> {
    if host.starts_with('/') {
        return Ok((host, None));
    }
    if host.contains(',') {
        return Err(AddressError::SeveralHosts);
    }
    let (name, port) = match host.rsplit_once(':') {
        Some((name, port)) if name.ends_with(']') || !name.contains(':') => (name, Some(port)),
        _ => (host, None),
    };
    let name = name.trim_start_matches('[').trim_end_matches(']');
    if name.is_empty() {
        Err(AddressError::NoHost)
    } else if name.chars().all(|c| c.is_alphanumeric() || ".-_:".contains(c)) {
        Ok((name, port))
    } else {
        Err(AddressError::Malformed)
    }
}

fn decode(text: &str) -> Result<String, AddressError> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| AddressError::Malformed)?.into_owned())
}

/// Split by hand because URL parsers cut an unescaped password at `/` or `#`, and its tail would
/// then be shown as the database's name.
fn from_url(scheme: &str, rest: &str, jdbc: bool) -> Result<Address, AddressError> {
    // SQLAlchemy names the driver after a plus sign.
    let engine = match plain(scheme.split('+').next().unwrap_or_default()).as_str() {
        "postgres" | "postgresql" => Engine::Postgres,
        "mysql" | "mariadb" => Engine::MySql,
        "sqlite" | "sqlite3" | "file" => Engine::Sqlite,
        "sqlserver" | "mssql" | "jtds" => return Err(AddressError::SqlServer),
        _ => return Err(AddressError::Scheme),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut settings = Settings::default();
    if engine == Engine::Sqlite {
        settings.push("filename", decode(location.strip_prefix("//").unwrap_or(location))?)?;
        return settings.address(engine);
    }
    let location = location.strip_prefix("//").ok_or(AddressError::Malformed)?;
    let (sign_in, location) = location.rsplit_once('@').unwrap_or(("", location));
    let (user, password) = sign_in.split_once(':').unwrap_or((sign_in, ""));
    let (host, database) = location.split_once('/').unwrap_or((location, ""));
    for (key, value) in
        [("user", user), ("password", password), ("host", host), ("database", database)]
    {
        settings.push(key, decode(value)?)?;
    }
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (key, value) = parameter.split_once('=').unwrap_or((parameter, "true"));
        settings
            .push(key, decode(&if jdbc { value.replace('+', " ") } else { value.to_owned() })?)?;
    }
    settings.address(engine)
}

fn from_pairs(text: &str) -> Result<Address, AddressError> {
    // libpq parts its settings with spaces, so its second key comes before any semicolon.
    let is_libpq = text.split(';').next().is_some_and(|first| {
        first.matches('=').count() > 1
            && first.contains(char::is_whitespace)
            && !plain(first).starts_with("password=")
    });
    let ends_value = |c: char| if is_libpq { c.is_whitespace() } else { c == ';' };
    let mut settings = Settings::default();
    let mut rest = text;
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=').ok_or(AddressError::Malformed)?;
        let after = after.trim_start();
        let (value, after) = match after.chars().next() {
            Some(quote @ ('\'' | '"')) => unquote(&after[1..], quote, is_libpq)?,
            _ => {
                let (value, after) = after.split_at(after.find(ends_value).unwrap_or(after.len()));
                (value.trim_end().to_owned(), after)
            }
        };
        settings.push(key, value)?;
        rest = after.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
    }
    settings.address(if is_libpq { Engine::Postgres } else { settings.engine()? })
}

/// Reads up to the closing quote. .NET doubles a quote inside a value; libpq puts a backslash first.
fn unquote(text: &str, quote: char, backslashes: bool) -> Result<(String, &str), AddressError> {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if (backslashes && c == '\\') || (c == quote && chars.as_str().starts_with(quote)) {
            value.extend(chars.next());
        } else if c == quote {
            return Ok((value, chars.as_str()));
        } else {
            value.push(c);
        }
    }
    Err(AddressError::Malformed)
}
