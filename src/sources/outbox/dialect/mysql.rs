use super::{Dialect, Explained, Limits, Replica, Seek, Step, in_backticks, literal};
use crate::config::outbox::Engine;
use crate::model::SourceError;
use crate::sources::outbox::catalog::{Column, Index, Table};
use crate::sources::outbox::rows::Row;
use crate::sources::outbox::time::Storage;

/// MySQL and MariaDB.
pub struct MySql;

fn is_table(table: &Table) -> String {
    format!("table_schema = {} AND table_name = {}", literal(&table.schema), literal(&table.name))
}

impl Dialect for MySql {
    fn engine(&self) -> Engine {
        Engine::MySql
    }

    fn quote(&self, name: &str) -> String {
        in_backticks(name)
    }

    // Only MariaDB runs a comment that starts with `M!`, and only MySQL one for version 8.
    fn greeting(&self, limits: Limits) -> String {
        format!(
            "SET SESSION sql_mode = 'NO_BACKSLASH_ESCAPES', lock_wait_timeout = {} \
             /*M! , max_statement_time = {:.3} */ /*!80000 , max_execution_time = {}, information_schema_stats_expiry = 0 */; \
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT current_user(), database()",
            limits.lock.as_secs().max(1),
            limits.statement.as_secs_f64().max(0.001),
            limits.statement.as_millis().max(1),
        )
    }

    fn begin(&self, _limits: Limits) -> Vec<String> {
        vec!["START TRANSACTION READ ONLY".into()]
    }

    fn end(&self) -> Option<&'static str> {
        Some("COMMIT")
    }

    fn force(&self, index: &str) -> Option<String> {
        Some(format!(" FORCE INDEX ({})", self.quote(index)))
    }

    fn clock(&self) -> &'static str {
        "SELECT unix_timestamp(now(6))"
    }

    fn replica_status(&self) -> Option<&'static str> {
        Some("SHOW REPLICA STATUS")
    }

    fn replica(&self, status: &[Row]) -> Result<Replica, SourceError> {
        let lag = |row: &Row| {
            row.named("Seconds_Behind_Source")
                .or(row.named("Seconds_Behind_Master"))?
                .parse::<f64>()
                .ok()
        };
        Ok(match status.iter().map(lag).collect::<Option<Vec<_>>>() {
            Some(lags) => lags.into_iter().reduce(f64::max).map_or(Replica::No, Replica::Behind),
            None => Replica::Stopped,
        })
    }

    // The catalogue shows a user only the columns that it has some right to.
    fn columns(&self, wanted: &dyn Fn(&str) -> String) -> String {
        format!(
            "SELECT table_schema, table_name, 0, 1, 0, 0, column_name, data_type, is_nullable = 'YES', \
             extra LIKE '%auto_increment%', column_key = 'PRI', privileges LIKE '%select%', lower(column_default) LIKE '%utc_timestamp%' \
             FROM information_schema.columns \
             WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') AND ({}) \
             ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), ordinal_position",
            wanted("table_name")
        )
    }

    fn indexes(&self, table: &Table) -> String {
        format!(
            "SELECT index_name, column_name, NULL FROM information_schema.statistics WHERE {} ORDER BY index_name, seq_in_index",
            is_table(table)
        )
    }

    fn storage(&self, type_name: &str) -> Option<Storage> {
        match type_name {
            "timestamp" => Some(Storage::Zoned),
            "datetime" => Some(Storage::Zoneless),
            "int" | "bigint" | "decimal" | "double" => Some(Storage::Number),
            _ => None,
        }
    }

    fn text(&self, column: &Column) -> String {
        let name = self.quote(&column.name);
        if column.type_name.ends_with("binary") {
            format!("hex({name})")
        } else {
            format!("CAST({name} AS CHAR)")
        }
    }

    fn insert_counter(&self, table: &Table) -> Option<String> {
        let counts = table.columns.iter().any(|column| column.is_serial);
        counts.then(|| {
            format!(
                "SELECT max(coalesce(auto_increment, 1)) DIV @@auto_increment_increment FROM information_schema.tables WHERE {}",
                is_table(table)
            )
        })
    }

    fn explain(&self) -> &'static str {
        "EXPLAIN FORMAT=TRADITIONAL"
    }

    fn explained(&self, plan: &[Row], _indexes: &[Index]) -> Result<Explained, SourceError> {
        let mut explained = Explained::default();
        for row in
            plan.iter().filter(|row| matches!(row.named("select_type"), Some("SIMPLE" | "PRIMARY")))
        {
            let index = row.named("key").map(str::to_owned);
            let possible: Vec<_> = row
                .named("possible_keys")
                .into_iter()
                .flat_map(|keys| keys.split(','))
                .map(str::to_owned)
                .collect();
            let seek = match row.named("type") {
                None => continue,
                // While an index is small, MySQL reads all of it rather than a range.
                Some("index") if index.as_ref().is_some_and(|index| possible.contains(index)) => {
                    Seek::Range
                }
                Some("ALL" | "index") => Seek::None,
                Some("range") => Seek::Range,
                Some(_) => Seek::Value,
            };
            explained.steps.push(Step { index, seek });
            explained.sorts |= row.named("Extra").is_some_and(|extra| extra.contains("filesort"));
            explained.alternatives.extend(possible);
        }
        Ok(explained)
    }

    fn has_partial_indexes(&self) -> bool {
        false
    }

    fn index_key(&self, column: &Column) -> String {
        let is_long = ["text", "blob"].iter().any(|end| column.type_name.ends_with(end));
        format!("{}{}", self.quote(&column.name), if is_long { "(32)" } else { "" })
    }

    fn grant(&self, table: &Table, columns: &str, user: &str) -> String {
        let (name, host) = user.rsplit_once('@').unwrap_or((user, "%"));
        format!(
            "GRANT SELECT{columns} ON {} TO {}@{};",
            self.qualified(table),
            literal(name),
            literal(host)
        )
    }
}
