//! Driver errors as source errors. A server's own words are passed on only for the codes whose
//! text names objects; others can quote a row.

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::PgDatabaseError;

use crate::model::{ErrorKind, SourceError};

const LOCKED: &str = "the table is locked, as it is during a migration";
const ROW_SECURITY: &str = "row-level security may hide rows of the table from this user";

pub fn is_lock(error: &SourceError) -> bool {
    *error.message == *LOCKED
}

pub fn is_row_security(error: &SourceError) -> bool {
    *error.message == *ROW_SECURITY
}

/// Whether the statement was refused on a connection that still works.
pub fn is_refusal(error: &SourceError) -> bool {
    matches!(error.kind, ErrorKind::Denied | ErrorKind::NotFound | ErrorKind::Query)
}

enum Cause {
    SignIn,
    NoDatabase,
    Denied,
    RowSecurity,
    NoTable,
    Statement,
    Locked,
    TooSlow,
    Busy,
    Unavailable,
    Other,
}

pub fn explain(error: sqlx::Error) -> SourceError {
    let tls = |problem: &dyn std::fmt::Display| {
        SourceError::new(ErrorKind::Connection, format!("TLS failed: {problem}"))
            .with_fix("Connect by the name on the server's certificate, and give its authority's PEM file as `sslrootcert`.")
    };
    match &error {
        sqlx::Error::Database(error) => refused(&**error),

        sqlx::Error::Tls(problem) => tls(problem),
        sqlx::Error::Io(problem)
            if problem.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) =>
        {
            tls(problem)
        }
        sqlx::Error::Io(problem) => SourceError::new(
            ErrorKind::Connection,
            format!("the connection failed: {problem}"),
        )
        .with_fix(
            "Check the host, the port and any certificate files, and that the database is running.",
        ),
        _ => SourceError::new(
            ErrorKind::InvalidReply,
            "the server does not answer as this kind of database does",
        )
        .with_fix("Check that the port is the database's, and that the URL names its kind."),
    }
}

fn refused(error: &dyn DatabaseError) -> SourceError {
    let (cause, code) = if let Some(error) = error.try_downcast_ref::<PgDatabaseError>() {
        (postgres(error), error.code().to_owned())
    } else if let Some(error) = error.try_downcast_ref::<MySqlDatabaseError>() {
        (mysql(error.number()), error.number().to_string())
    } else {
        let code = error.code().unwrap_or_default().into_owned();
        (sqlite(code.parse().unwrap_or(0), error.message()), code)
    };
    let said: String = error.message().chars().filter(|c| !c.is_control()).take(300).collect();
    let new = SourceError::new;
    match cause {
        Cause::SignIn => new(ErrorKind::Unauthenticated, said).with_fix("Check the user, its password or token, and the hosts from which it may connect."),
        Cause::NoDatabase => new(ErrorKind::NotFound, said).with_fix("Check the database's name or path in `url`."),
        Cause::Denied => new(ErrorKind::Denied, said),
        Cause::RowSecurity => new(ErrorKind::Denied, ROW_SECURITY.into()),
        Cause::NoTable => new(ErrorKind::NotFound, said),
        Cause::Statement => new(ErrorKind::Query, said).with_fix("Check the table's columns and conditions in the configuration."),
        Cause::Locked => new(ErrorKind::Query, LOCKED.into()).with_fix("It is read again once the lock is released."),
        Cause::TooSlow => new(ErrorKind::Query, "the database cancelled a query that ran out of time".into())
            .with_fix("Create the index that `queuewatch check` prints, or raise `timeout`."),
        Cause::Busy => new(ErrorKind::Throttled, "the database has no connection to spare".into()),
        Cause::Unavailable => new(ErrorKind::Server, format!("the database is not available (error {code})")),
        Cause::Other => new(ErrorKind::Query, format!("a query failed with error {code}"))
            .with_fix("The database's own log has the text, which is left out here because it can quote a row."),
    }
}

fn postgres(error: &PgDatabaseError) -> Cause {
    match error.code() {
        "42501" if error.routine() == Some("check_enable_rls") => Cause::RowSecurity,
        "42501" => Cause::Denied,
        "42P01" | "3F000" => Cause::NoTable,
        "3D000" => Cause::NoDatabase,
        "55P03" => Cause::Locked,
        "57014" => Cause::TooSlow,
        "53300" => Cause::Busy,
        "42601" | "42703" | "42804" | "42883" | "25006" => Cause::Statement,
        // PgBouncer has one code for everything.
        "08P01" if error.message().contains("authentication") => Cause::SignIn,
        "08P01" if error.message().starts_with("no such database") => Cause::NoDatabase,
        code if code.starts_with("28") => Cause::SignIn,
        code if ["08", "57", "58"].iter().any(|class| code.starts_with(class)) => {
            Cause::Unavailable
        }
        _ => Cause::Other,
    }
}

fn mysql(number: u16) -> Cause {
    match number {
        1045 | 1130 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151 => Cause::SignIn,
        1049 => Cause::NoDatabase,
        1044 | 1142 | 1143 | 1227 | 1345 => Cause::Denied,
        1146 => Cause::NoTable,
        1054 | 1064 | 1176 | 1305 | 1792 => Cause::Statement,
        1205 => Cause::Locked,
        1317 | 1969 | 3024 => Cause::TooSlow,
        1040 | 1203 | 1226 => Cause::Busy,
        1053 | 1927 | 4031 => Cause::Unavailable,
        _ => Cause::Other,
    }
}

fn sqlite(code: u32, message: &str) -> Cause {
    // The low byte is the primary code.
    match code & 0xff {
        1 if message.starts_with("no such table") => Cause::NoTable,
        1 if message.starts_with("no such") || message.ends_with("syntax error") => {
            Cause::Statement
        }
        5 | 6 => Cause::Locked,
        9 => Cause::TooSlow,
        8 | 14 | 26 => Cause::NoDatabase,
        10 | 11 => Cause::Unavailable,
        _ => Cause::Other,
    }
}
