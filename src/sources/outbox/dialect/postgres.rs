use serde_json::Value;

use super::{Access, Dialect, Explained, Limits, Replica, Seek, Step};
use crate::config::outbox::Engine;
use crate::model::SourceError;
use crate::sources::outbox::catalog::{Column, Index, Table, is_selective, mentions};
use crate::sources::outbox::rows::{Row, only, unexpected};
use crate::sources::outbox::time::Storage;

pub struct Postgres;

/// The table and all its partitions.
fn family(table: &Table) -> String {
    format!(
        "WITH RECURSIVE family(id) AS (SELECT {}::oid UNION ALL SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)",
        table.id
    )
}

impl Dialect for Postgres {
    fn engine(&self) -> Engine {
        Engine::Postgres
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    // Nothing is set for the session, which behind PgBouncer is shared with the application.
    fn greeting(&self, _limits: Limits) -> String {
        "SELECT current_user, coalesce(current_schema(), 'public')".into()
    }

    fn begin(&self, limits: Limits) -> Vec<String> {
        vec![
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY".into(),
            format!("SET LOCAL statement_timeout = {}", limits.statement.as_millis().max(1)),
            format!("SET LOCAL lock_timeout = {}", limits.lock.as_millis().max(1)),
            // Off makes a policy an error, where it would otherwise hide rows without a word.
            format!("SET LOCAL row_security = {}", limits.trust_row_security),
            "SET LOCAL jit = off".into(),
            "SET LOCAL max_parallel_workers_per_gather = 0".into(),
        ]
    }

    // The statements of one message are one transaction, which ends with it.
    fn end(&self) -> Option<&'static str> {
        None
    }

    fn steer(&self, access: Access) -> Vec<String> {
        let ordered = access == Access::Ordered;
        [("seqscan", access == Access::Scan), ("bitmapscan", !ordered), ("sort", !ordered)]
            .map(|(method, on)| format!("SET LOCAL enable_{method} = {on}"))
            .into()
    }

    fn clock(&self) -> &'static str {
        "SELECT extract(epoch FROM clock_timestamp())"
    }

    // The last replayed commit also grows old when the primary is merely idle.
    fn replica_status(&self) -> Option<&'static str> {
        Some(
            "SELECT CASE WHEN NOT pg_is_in_recovery() THEN NULL \
             WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() AND EXISTS (SELECT FROM pg_stat_wal_receiver) THEN 0 \
             ELSE extract(epoch FROM clock_timestamp() - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time())) END",
        )
    }

    fn replica(&self, status: &[Row]) -> Result<Replica, SourceError> {
        Ok(only(status)?.optional(0)?.map_or(Replica::No, Replica::Behind))
    }

    fn slots(&self) -> Option<&'static str> {
        Some(
            "SELECT slot_name, active, wal_status = 'lost', \
             CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - confirmed_flush_lsn \
             FROM pg_replication_slots WHERE slot_type = 'logical' AND NOT temporary AND database = current_database()",
        )
    }

    fn columns(&self, wanted: &dyn Fn(&str) -> String) -> String {
        format!(
            "SELECT n.nspname, c.relname, c.oid, c.relkind IN ('r', 'p') AND NOT c.relispartition, c.relkind = 'p', false, \
             a.attname, (SELECT coalesce(nullif(typbasetype, 0), oid)::regtype FROM pg_type WHERE oid = a.atttypid), NOT a.attnotnull, \
             (a.attidentity <> '' OR pg_get_expr(d.adbin, 0) LIKE 'nextval(%') AND a.attnum = ANY (k.leads), \
             a.attnum = ANY (k.key), has_column_privilege(c.oid, a.attnum, 'SELECT'), pg_get_expr(d.adbin, 0) ILIKE '%''utc''%' \
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
             CROSS JOIN LATERAL (SELECT array_agg(indkey[0]) FILTER (WHERE indpred IS NULL AND indisvalid) AS leads, \
             min(indkey::int2[]) FILTER (WHERE indisprimary) AS key FROM pg_index WHERE indrelid = c.oid) k \
             JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped \
             LEFT JOIN pg_attrdef d ON a.atthasdef AND a.attgenerated = '' AND d.adrelid = c.oid AND d.adnum = a.attnum \
             WHERE c.relkind IN ('r', 'p', 'v', 'f') AND c.relpersistence <> 't' AND c.oid >= 16384 AND ({}) \
             ORDER BY 1, 2, a.attnum",
            wanted("c.relname")
        )
    }

    fn indexes(&self, table: &Table) -> String {
        format!(
            "{} SELECT c.relname, a.attname, pg_get_expr(i.indpred, i.indrelid) FROM family \
             JOIN pg_index i ON i.indrelid = family.id AND i.indisvalid JOIN pg_class c ON c.oid = i.indexrelid \
             CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k(number, place) \
             LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.number ORDER BY i.indexrelid, k.place",
            family(table)
        )
    }

    fn storage(&self, type_name: &str) -> Option<Storage> {
        match type_name {
            "timestamp with time zone" => Some(Storage::Zoned),
            "timestamp without time zone" => Some(Storage::Zoneless),
            "integer" | "bigint" | "numeric" | "double precision" => Some(Storage::Number),
            _ => None,
        }
    }

    fn text(&self, column: &Column) -> String {
        format!("CAST({} AS text)", self.quote(&column.name))
    }

    fn summary(&self, rows: &str) -> String {
        format!(
            "SELECT count(*), count(due), min(due), max(due), percentile_disc(0.5) WITHIN GROUP (ORDER BY due DESC), \
             percentile_disc(0.95) WITHIN GROUP (ORDER BY due DESC) FROM ({rows}) waiting"
        )
    }

    // A replica keeps no such statistics.
    fn insert_counter(&self, table: &Table) -> Option<String> {
        table.is_base.then(|| {
            format!(
                "{} SELECT sum(pg_stat_get_tuples_inserted(id)) FROM family WHERE NOT pg_is_in_recovery() AND current_setting('track_counts')::bool",
                family(table)
            )
        })
    }

    fn explain(&self) -> &'static str {
        "EXPLAIN (FORMAT JSON, COSTS OFF)"
    }

    fn explained(&self, plan: &[Row], indexes: &[Index]) -> Result<Explained, SourceError> {
        let plan: Value = serde_json::from_str(&only(plan)?.string(0)).map_err(|_| unexpected())?;
        let mut explained = Explained::default();
        walk(&plan[0]["Plan"], indexes, &mut explained);
        Ok(explained)
    }

    fn create_index(&self, name: &str, table: &Table) -> String {
        let how = if table.is_partitioned { "" } else { " CONCURRENTLY" };
        format!("CREATE INDEX{how} {} ON {}", self.quote(name), self.qualified(table))
    }

    fn grant(&self, table: &Table, columns: &str, user: &str) -> String {
        let (schema, user) = (self.quote(&table.schema), self.quote(user));
        format!(
            "GRANT USAGE ON SCHEMA {schema} TO {user}; GRANT SELECT{columns} ON {} TO {user};",
            self.qualified(table)
        )
    }
}

fn walk(node: &Value, indexes: &[Index], explained: &mut Explained) {
    let field = |name: &str| node[name].as_str();
    if matches!(field("Parent Relationship"), Some("InitPlan" | "SubPlan")) {
        return;
    }
    match field("Node Type") {
        Some("Sort" | "Incremental Sort") => explained.sorts = true,
        Some("Seq Scan" | "Foreign Scan") => {
            explained.steps.push(Step { index: None, seek: Seek::None })
        }
        _ => {}
    }
    if let Some(name) = field("Index Name") {
        // A condition on a later column alone still walks the whole index.
        let first =
            indexes.iter().find(|index| index.name == name).and_then(|index| index.columns.first());
        let seek = match field("Index Cond")
            .zip(first)
            .filter(|(condition, first)| mentions(condition, first))
        {
            Some((condition, _)) if is_selective(condition) => Seek::Value,
            Some(_) => Seek::Range,
            None => Seek::None,
        };
        explained.steps.push(Step { index: Some(name.to_owned()), seek });
    }
    for child in node["Plans"].as_array().into_iter().flatten() {
        walk(child, indexes, explained);
    }
}
