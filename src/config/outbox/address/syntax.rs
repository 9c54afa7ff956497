//! The ways in which a connection string spells its keys and values.

use percent_encoding::percent_decode_str;

use super::keys::{Settings, plain};
use super::{Address, AddressError, Engine};

fn decode(text: &str) -> Result<String, AddressError> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| AddressError::Malformed)?.into_owned())
}

/// Split by hand because URL parsers cut an unescaped password at `/` or `#`, and its tail would
/// then be shown as the database's name.
pub fn from_url(scheme: &str, rest: &str, jdbc: bool) -> Result<Address, AddressError> {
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
    // `user:password` was percent-encoded as one, and the server's error would repeat it.
    if password.is_empty() && decode(user)?.contains(':') {
        return Err(AddressError::Malformed);
    }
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

pub fn from_pairs(text: &str) -> Result<Address, AddressError> {
    match pairs(text, true).and_then(|settings| settings.address(Engine::Postgres)) {
        Err(_)
            if text.contains(';')
                || !text.contains(char::is_whitespace)
                || text.starts_with(char::is_uppercase) =>
        {
            let settings = pairs(text, false)?;
            settings.address(settings.engine()?)
        }
        libpq => libpq,
    }
}

/// libpq parts its settings with spaces, and .NET with semicolons.
fn pairs(text: &str, is_libpq: bool) -> Result<Settings, AddressError> {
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
        if is_libpq && !key.trim_end().chars().all(|c| c.is_ascii_lowercase() || c == '_') {
            return Err(AddressError::Malformed);
        }
        settings.push(key, value)?;
        rest = after.trim_start_matches(|c: char| ends_value(c) || c.is_whitespace());
    }
    Ok(settings)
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
