//! All that differs between databases. A new one needs a `Dialect` here and an arm in `Driver`.

mod mysql;
mod postgres;
mod sqlite;

use std::time::Duration;

use super::catalog::{Column, Index, Table};
use super::rows::Row;
use super::time::Storage;
use crate::config::outbox::Engine;
use crate::model::SourceError;

#[derive(Clone, Copy)]
pub struct Limits {
    pub statement: Duration,
    pub lock: Duration,
    pub trust_row_security: bool,
}

/// How a statement reaches its rows, worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It reads the whole table.
    #[default]
    Scan,
    /// An index finds the rows.
    Indexed,
    /// An index gives the rows oldest first, so reading can stop early.
    Ordered,
}

pub struct Statement {
    pub sql: String,
    pub access: Access,
}

impl<T: Into<String>> From<T> for Statement {
    fn from(sql: T) -> Self {
        Self { sql: sql.into(), access: Access::Scan }
    }
}

/// What a query plan does with the table.
#[derive(Debug, Default)]
pub struct Explained {
    /// One for each index or partition that it reads.
    pub steps: Vec<Step>,
    pub sorts: bool,
    /// Indexes that the planner passed over.
    pub alternatives: Vec<String>,
}

#[derive(Debug)]
pub struct Step {
    pub index: Option<String>,
    pub seek: Seek,
}

/// How the first column of an index narrows the search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seek {
    None,
    Range,
    Value,
}

/// What a database says of its own place in replication.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Replica {
    #[default]
    No,
    Behind(f64),
    /// It is a replica, and cannot say how far behind.
    Stopped,
}

pub trait Dialect {
    fn engine(&self) -> Engine;

    fn quote(&self, name: &str) -> String;

    /// Sets a new connection up, and selects the user and the default schema.
    fn greeting(&self, limits: Limits) -> String;

    /// The statements that open a read-only snapshot.
    fn begin(&self, limits: Limits) -> Vec<String>;

    /// The statement that closes it, after an error too.
    fn end(&self) -> Option<&'static str>;

    /// Statements that hold the planner to a kind of access, whatever its statistics say.
    fn steer(&self, _access: Access) -> Vec<String> {
        Vec::new()
    }

    /// What follows a table's name to hold the planner to one index.
    fn force(&self, _index: &str) -> Option<String> {
        None
    }

    /// Selects the time in Unix seconds.
    fn clock(&self) -> &'static str;

    fn replica_status(&self) -> Option<&'static str> {
        None
    }

    fn replica(&self, _status: &[Row]) -> Result<Replica, SourceError> {
        Ok(Replica::No)
    }

    /// Selects the name, activity, loss and lag in bytes of each logical replication slot.
    fn slots(&self) -> Option<&'static str> {
        None
    }

    /// Selects what `Table::all` reads. `wanted` makes a condition of the SQL for a table's name.
    fn columns(&self, wanted: &dyn Fn(&str) -> String) -> String;

    /// Selects what `Index::all` reads.
    fn indexes(&self, table: &Table) -> String;

    /// How a column of this type holds a time, if it can.
    fn storage(&self, type_name: &str) -> Option<Storage>;

    /// An expression that orders times, where their text does not.
    fn comparable(&self, time: &str) -> String {
        time.to_owned()
    }

    /// A column's value as text.
    fn text(&self, column: &Column) -> String;

    /// Selects the rows, those with a time, the oldest and newest time, and the times of the 50th
    /// and 95th percentile of age, from a query whose one column is `due`.
    fn summary(&self, rows: &str) -> String {
        let at = |rank: &str| format!("max(CASE WHEN {rank} THEN due END)");
        let percentile =
            |p: u8| at(&format!("place * 100 >= timed * {p} AND place * 100 < timed * {p} + 100"));
        format!(
            "SELECT count(*), count(due), {}, {}, {}, {} FROM (\
             SELECT due, row_number() OVER (ORDER BY {} DESC) AS place, count(due) OVER () AS timed FROM ({rows}) waiting) ranked",
            at("place = timed"),
            at("place = 1"),
            percentile(50),
            percentile(95),
            self.comparable("due"),
        )
    }

    /// Selects a number that rises with each insert, and keeps no row to count.
    fn insert_counter(&self, table: &Table) -> Option<String>;

    fn explain(&self) -> &'static str;

    fn explained(&self, plan: &[Row], indexes: &[Index]) -> Result<Explained, SourceError>;

    fn has_partial_indexes(&self) -> bool {
        true
    }

    /// A column as an index can hold it.
    fn index_key(&self, column: &Column) -> String {
        self.quote(&column.name)
    }

    /// The statement that makes an index, as far as its list of columns.
    fn create_index(&self, name: &str, table: &Table) -> String {
        format!("CREATE INDEX {} ON {}", self.quote(name), self.qualified(table))
    }

    /// The statements that let a user read these columns.
    fn grant(&self, table: &Table, columns: &str, user: &str) -> String;

    fn qualified(&self, table: &Table) -> String {
        format!("{}.{}", self.quote(&table.schema), self.quote(&table.name))
    }
}

pub fn of(engine: Engine) -> &'static dyn Dialect {
    match engine {
        Engine::Postgres => &postgres::Postgres,
        Engine::MySql => &mysql::MySql,
        Engine::Sqlite => &sqlite::Sqlite,
    }
}

fn in_backticks(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Every session is set up so that a backslash is an ordinary character.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The text of a whole transaction, and the place in it of each of the given statements.
pub fn script(
    dialect: &dyn Dialect,
    statements: &[Statement],
    limits: Limits,
) -> (String, Vec<usize>) {
    let mut script = dialect.begin(limits);
    let mut positions = Vec::new();
    let mut steered = Access::Scan;
    for Statement { sql, access } in statements {
        if std::mem::replace(&mut steered, *access) != *access {
            script.extend(dialect.steer(*access));
        }
        positions.push(script.len());
        script.push(sql.clone());
    }
    script.extend(dialect.end().map(str::to_owned));
    (script.join(";\n"), positions)
}
