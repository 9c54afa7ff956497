//! Tables, columns and indexes, as a database's catalogue describes them.

use super::rows::Row;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub schema: String,
    pub name: String,
    /// PostgreSQL's object id.
    pub id: u32,
    /// Not a view, and not a partition of another table.
    pub is_base: bool,
    pub is_partitioned: bool,
    /// The key of a deleted row may be given to a new one.
    pub reuses_keys: bool,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// In lower case, as the database spells it.
    pub type_name: String,
    pub nullable: bool,
    /// The database numbers the rows in this column, and has an index on it.
    pub is_serial: bool,
    pub is_key: bool,
    pub readable: bool,
    pub defaults_to_utc: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    /// The condition of a partial index.
    pub predicate: Option<String>,
}

/// A name without letter case and underscores, which naming conventions change.
pub fn fold(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

impl Table {
    /// From the rows of `Dialect::columns`.
    pub fn all(rows: &[Row]) -> Vec<Self> {
        let same_table = |a: &Row, b: &Row| a.values.get(..2) == b.values.get(..2);
        let column = |row: &Row| Column {
            name: row.string(6),
            type_name: row.string(7).to_lowercase(),
            nullable: row.flag(8),
            is_serial: row.flag(9),
            is_key: row.flag(10),
            readable: row.flag(11),
            defaults_to_utc: row.flag(12),
        };
        let table = |rows: &[Row]| Self {
            schema: rows[0].string(0),
            name: rows[0].string(1),
            id: rows[0].number(2).unwrap_or(0),
            is_base: rows[0].flag(3),
            is_partitioned: rows[0].flag(4),
            reuses_keys: rows[0].flag(5),
            columns: rows.iter().map(column).collect(),
        };
        rows.chunk_by(same_table).map(table).collect()
    }

    /// The `queue` label.
    pub fn label(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }

    /// The column of this name, in any letter case if none has it exactly.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let find =
            |same: &dyn Fn(&str) -> bool| self.columns.iter().find(|column| same(&column.name));
        find(&|known| known == name)
            .or_else(|| find(&|known| known.to_lowercase() == name.to_lowercase()))
    }

    /// The first of a preset's choices that the table has, under any naming convention.
    pub fn one_of<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&Column> {
        names
            .into_iter()
            .map(fold)
            .find_map(|name| self.columns.iter().find(|column| fold(&column.name) == name))
    }
}

impl Index {
    /// From the rows of `Dialect::indexes`.
    pub fn all(rows: &[Row]) -> Vec<Self> {
        let index = |rows: &[Row]| Self {
            name: rows[0].string(0),
            columns: rows.iter().map(|row| row.string(1)).collect(),
            predicate: rows[0].text(2).map(str::to_owned),
        };
        rows.chunk_by(|a, b| a.text(0) == b.text(0)).map(index).collect()
    }

    pub fn starts_with(&self, column: &str) -> bool {
        self.columns.first().is_some_and(|first| first == column)
    }

    /// Whether the index can answer for this column without a visit to the table.
    pub fn knows(&self, column: &str) -> bool {
        self.columns.iter().any(|known| known == column)
            || self.predicate.as_deref().is_some_and(|predicate| mentions(predicate, column))
    }
}

/// Whether SQL text holds this name as a whole word.
pub fn mentions(sql: &str, name: &str) -> bool {
    let (sql, name) = (sql.to_lowercase(), name.to_lowercase());
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    sql.match_indices(&name).any(|(at, _)| {
        !sql[..at].ends_with(is_word) && !sql[at + name.len()..].starts_with(is_word)
    })
}

/// Whether a condition picks rows by a value or by its absence, as a test for pending rows does.
/// `IS NOT NULL` and ranges may well match the whole table.
pub fn is_selective(condition: &str) -> bool {
    let condition = condition
        .to_uppercase()
        .replace("IS NOT NULL", "")
        .replace("!=", "")
        .replace("<=", "")
        .replace(">=", "");
    ["=", "IS NULL", "NOT ", "IS FALSE", " IN "].iter().any(|test| condition.contains(test))
}
