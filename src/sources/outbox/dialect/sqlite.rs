use super::{Dialect, Explained, Limits, Seek, Step, in_backticks, literal};
use crate::config::outbox::Engine;
use crate::model::SourceError;
use crate::sources::outbox::catalog::{Column, Index, Table};
use crate::sources::outbox::rows::Row;
use crate::sources::outbox::time::Storage;

pub struct Sqlite;

impl Dialect for Sqlite {
    fn engine(&self) -> Engine {
        Engine::Sqlite
    }

    // SQLite reads a name in double quotes as text once no column has it, and reports no error.
    fn quote(&self, name: &str) -> String {
        in_backticks(name)
    }

    // The cache is in the exporter's own memory, and the system caches the file anyway.
    fn greeting(&self, _limits: Limits) -> String {
        "PRAGMA query_only = ON; PRAGMA cache_size = -256; SELECT '', 'main'".into()
    }

    fn begin(&self, _limits: Limits) -> Vec<String> {
        vec!["BEGIN".into()]
    }

    fn end(&self) -> Option<&'static str> {
        Some("ROLLBACK")
    }

    fn clock(&self) -> &'static str {
        "SELECT unixepoch('subsec')"
    }

    fn columns(&self, wanted: &dyn Fn(&str) -> String) -> String {
        format!(
            "WITH wanted AS MATERIALIZED (SELECT name, type = 'table' AS is_base, sql NOT LIKE '%AUTOINCREMENT%' AS reuses, \
             sql NOT LIKE '%WITHOUT%ROWID%' AS numbered FROM sqlite_schema WHERE type IN ('table', 'view') AND ({})) \
             SELECT 'main', w.name, 0, is_base, 0, reuses, c.name, c.type, NOT c.\"notnull\", 0, c.pk > 0, 1, 0 \
             FROM wanted w JOIN pragma_table_xinfo(w.name) c \
             UNION ALL SELECT 'main', name, 0, is_base, 0, reuses, 'rowid', 'integer', 0, 1, 0, 1, 0 FROM wanted WHERE is_base AND numbered \
             ORDER BY 2",
            wanted("name")
        )
    }

    fn indexes(&self, table: &Table) -> String {
        format!(
            "SELECT i.name, c.name, (SELECT substr(sql, instr(upper(sql), 'WHERE')) FROM sqlite_schema WHERE name = i.name AND i.partial) \
             FROM pragma_index_list({}) i JOIN pragma_index_info(i.name) c ORDER BY i.name, c.seqno",
            literal(&table.name)
        )
    }

    // A column of any declared type can hold either text or a number.
    fn storage(&self, _type_name: &str) -> Option<Storage> {
        Some(Storage::Any)
    }

    fn comparable(&self, time: &str) -> String {
        format!("coalesce(julianday({time}), {time})")
    }

    fn text(&self, column: &Column) -> String {
        let name = self.quote(&column.name);
        format!("CASE typeof({name}) WHEN 'blob' THEN hex({name}) ELSE CAST({name} AS text) END")
    }

    fn insert_counter(&self, table: &Table) -> Option<String> {
        let select = || {
            format!(
                "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = {}",
                literal(&table.name)
            )
        };
        (!table.reuses_keys).then(select)
    }

    fn explain(&self) -> &'static str {
        "EXPLAIN QUERY PLAN"
    }

    fn explained(&self, plan: &[Row], indexes: &[Index]) -> Result<Explained, SourceError> {
        let mut explained = Explained::default();
        let mut subqueries = Vec::new();
        for row in plan {
            let line = row.string(3);
            if line.contains("SUBQUERY") || subqueries.contains(&row.text(1)) {
                subqueries.push(row.text(0));
            } else if line.contains("TEMP B-TREE") {
                explained.sorts = true;
            } else if line.starts_with("SCAN ") || line.starts_with("SEARCH ") {
                let named =
                    |index: &&Index| format!("{line} ").contains(&format!("INDEX {} ", index.name));
                let index = indexes.iter().find(named).map(|index| index.name.clone());
                let seek = match line.rsplit_once('(') {
                    _ if line.starts_with("SCAN ") || line.contains("ANY(") => Seek::None,
                    Some((_, terms)) if terms.contains("=?") || line.contains("PRIMARY KEY") => {
                        Seek::Value
                    }
                    _ => Seek::Range,
                };
                explained
                    .steps
                    .push(Step { index: index.or((seek == Seek::Value).then(String::new)), seek });
            }
        }
        Ok(explained)
    }

    fn create_index(&self, name: &str, table: &Table) -> String {
        format!("CREATE INDEX {} ON {}", self.quote(name), self.quote(&table.name))
    }

    fn grant(&self, _table: &Table, _columns: &str, _user: &str) -> String {
        "Let the user that runs queuewatch read the file, and its -wal and -shm files.".into()
    }
}
