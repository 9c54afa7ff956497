//! The rig's PostgreSQL database, read by a user that may only select.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use fastrand::Rng;
use jiff::Timestamp;

use super::{AGE_STEP, Expected, Fault, MARKER, Side, Truth};
use crate::databases::{Client, Database, Engine};
use crate::proxy::Proxy;

const BUSY: [&str; 2] = ["orders_outbox", "stock_outbox"];
const DISCONNECT: &str =
    "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE usename = 'watcher'";

pub struct Tables {
    database: Database,
    admin: Client,
    proxy: Proxy,
    secret: PathBuf,
    password: String,
    /// The rows that each table's name has had fail.
    failed: BTreeMap<&'static str, f64>,
    deleted: &'static str,
    /// The truth while the database cannot be asked for it.
    frozen: Option<Truth>,
}

fn fill(table: &str, rows: u32) -> String {
    let step = AGE_STEP.as_secs();
    format!(
        "INSERT INTO {table} (occurred_on_utc)
         SELECT now() - n * interval '{step} seconds' FROM generate_series({rows}, 1, -1) n"
    )
}

fn create(table: &str) -> String {
    format!(
        "CREATE TABLE {table} (
             id bigserial PRIMARY KEY, message_id text DEFAULT '{MARKER}-id',
             content text DEFAULT '{MARKER}-payload', occurred_on_utc timestamptz NOT NULL,
             processed_on_utc timestamptz, error text);
         CREATE INDEX ON {table} (occurred_on_utc) WHERE processed_on_utc IS NULL;
         CREATE INDEX ON {table} (occurred_on_utc) WHERE error IS NOT NULL AND processed_on_utc IS NOT NULL;
         GRANT SELECT ON {table} TO watcher; {}",
        fill(table, 6)
    )
}

impl Tables {
    pub async fn start(folder: &Path, seed: u64) -> Self {
        let database = Database::start(Engine::Postgres).await;
        let (mut admin, password) = (database.connect().await, format!("{MARKER}-password"));
        admin.sql(&format!("CREATE USER watcher PASSWORD '{password}'")).await;
        for table in BUSY {
            admin.sql(&create(table)).await;
        }
        let tables = Self {
            proxy: Proxy::start(([127, 0, 0, 1], database.port).into(), seed).await,
            secret: folder.join("outbox"),
            failed: BUSY.into_iter().map(|table| (table, 0.0)).collect(),
            deleted: "",
            frozen: None,
            database,
            admin,
            password,
        };
        tables.hand_over_password();
        tables
    }

    fn hand_over_password(&self) {
        let url = format!("postgres://watcher:{}@{}/shop", self.password, self.proxy.address);
        std::fs::write(&self.secret, url).expect("write the secret");
    }
}

#[async_trait(?Send)]
impl Side for Tables {
    fn name(&self) -> &'static str {
        "outbox"
    }

    fn config(&self) -> String {
        format!("url_file: {:?}", self.secret)
    }

    fn proxy(&mut self) -> &mut Proxy {
        &mut self.proxy
    }

    fn faults(&self) -> &'static [Fault] {
        &[Fault::Throttled, Fault::Credentials, Fault::Deleted, Fault::Restart, Fault::Locked]
    }

    async fn trade(&mut self, random: &mut Rng) {
        for (table, failed) in &mut self.failed {
            let pending = format!("FROM {table} WHERE processed_on_utc IS NULL");
            if self.admin.number(&format!("SELECT count(*) {pending}")).await == 0.0 {
                let tidy = if random.u8(..4) == 0 { "" } else { "WHERE error IS NULL" };
                let fill = fill(table, random.u32(..9));
                self.admin.sql(&format!("DELETE FROM {table} {tidy}; {fill}")).await;
                continue;
            }
            let (rows, fails) = (random.u8(..4), random.bool());
            let error = if fails { format!("'{MARKER}-description'") } else { "NULL".into() };
            let update = format!(
                "UPDATE {table} SET processed_on_utc = now(), error = {error}
                 WHERE id IN (SELECT id {pending} ORDER BY id LIMIT {rows}) RETURNING id"
            );
            *failed += self.admin.sql(&update).await.len() as f64 * f64::from(fails);
        }
    }

    async fn truth(&mut self) -> Truth {
        if let Some(truth) = &self.frozen {
            return truth.clone();
        }
        let mut truth = Truth::new();
        for (table, failed) in self.failed.iter().filter(|(table, _)| **table != self.deleted) {
            let query = format!(
                "SELECT count(*) FILTER (WHERE processed_on_utc IS NULL), count(error),
                     coalesce(extract(epoch FROM min(occurred_on_utc) FILTER (WHERE processed_on_utc IS NULL)), 0)::bigint
                 FROM {table}"
            );
            let row = self.admin.sql(&query).await.remove(0);
            let number = |column: usize| row[column].parse::<i64>().expect("a number");
            let expected = Expected {
                backlog: Some(number(0) as f64),
                dead_letters: Some(number(1) as f64),
                oldest: Timestamp::from_second(number(2)).ok().filter(|_| number(0) > 0),
                ever_dead_lettered: *failed,
            };
            truth.insert(format!("public.{table}"), expected);
        }
        truth
    }

    async fn set(&mut self, fault: Fault, on: bool, random: &mut Rng) {
        let statement = match (fault, on) {
            (Fault::Throttled, true) => {
                format!("ALTER USER watcher CONNECTION LIMIT 0; COMMIT; {DISCONNECT}")
            }
            (Fault::Throttled, false) => "ALTER USER watcher CONNECTION LIMIT -1".into(),
            (Fault::Credentials, true) => {
                self.password = format!("{MARKER}-password-{}", random.u32(..));
                format!("ALTER USER watcher PASSWORD '{}'; COMMIT; {DISCONNECT}", self.password)
            }
            (Fault::Credentials, false) => return self.hand_over_password(),
            (Fault::Deleted, true) => {
                self.deleted = BUSY[random.usize(..BUSY.len())];
                format!("DROP TABLE {}", self.deleted)
            }
            (Fault::Deleted, false) => create(std::mem::take(&mut self.deleted)),
            (Fault::Restart, true) => {
                self.frozen = Some(self.truth().await);
                return self.database.stop().await;
            }
            (Fault::Restart, false) => {
                self.database.resume().await;
                (self.admin, self.frozen) = (self.database.connect().await, None);
                return;
            }
            (Fault::Locked, true) => {
                format!("BEGIN; LOCK TABLE {}", BUSY[random.usize(..BUSY.len())])
            }
            (Fault::Locked, false) => "COMMIT".into(),
            _ => return,
        };
        self.admin.sql(&statement).await;
    }

    async fn transient(&mut self, number: u64, exists: bool) {
        let table = format!("transient_{number}_outbox");
        self.admin.sql(&if exists { create(&table) } else { format!("DROP TABLE {table}") }).await;
    }
}
