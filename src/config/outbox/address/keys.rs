//! What the keys of a connection string mean, under the names that the various drivers give them.

use std::path::PathBuf;

use secrecy::SecretString;

use super::{Address, AddressError, Engine, Tls};

/// Settings in order, under keys without case, spaces or punctuation. The last one given wins.
#[derive(Default)]
pub struct Settings(Vec<(String, String)>);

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
const FILE: &[&str] = &["datasource", "filename"];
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
const MOSTLY_SQL_SERVER: &[&str] =
    &["initialcatalog", "integratedsecurity", "trustservercertificate"];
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

pub fn plain(word: &str) -> String {
    word.chars().filter(|c| !matches!(c, ' ' | '_' | '-')).collect::<String>().to_ascii_lowercase()
}

impl Settings {
    pub fn push(&mut self, key: &str, value: String) -> Result<(), AddressError> {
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
    pub fn engine(&self) -> Result<Engine, AddressError> {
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
        } else if sql_server_host || has(ONLY_SQL_SERVER) || port == Some("1433") {
            Err(AddressError::SqlServer)
        } else if has(&["host", "username"]) {
            Ok(Engine::Postgres)
        } else if port.is_none() && !has(&["sslmode"]) && has(MOSTLY_SQL_SERVER) {
            Err(AddressError::SqlServer)
        } else if has(&["uid", "user"]) {
            Ok(Engine::MySql)
        } else if host.is_empty() {
            Err(AddressError::NoHost)
        } else {
            Err(AddressError::Ambiguous)
        }
    }

    pub fn address(&self, engine: Engine) -> Result<Address, AddressError> {
        // After a mistyped separator the password is part of a name, which errors and labels repeat.
        let swallowed =
            |keys: &[&str], test: &dyn Fn(&str) -> bool| self.get(keys).is_some_and(test);
        let has_password =
            |file: &str| PASSWORD.iter().any(|key| plain(file).contains(&format!("{key}=")));
        if [USER, DATABASE].iter().any(|keys| swallowed(keys, &|name| name.contains('=')))
            || swallowed(FILE, &has_password)
        {
            return Err(AddressError::Malformed);
        }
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
            let file = self.get(FILE).filter(|file| *file != ":memory:");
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
    if host.starts_with('/') && !host.contains('=') {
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
