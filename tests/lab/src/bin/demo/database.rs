//! The shop's outbox and inbox tables.

use std::path::{Path, PathBuf};

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, SqliteConnection};

const SCHEMA: &str = "
    DROP TABLE IF EXISTS outbox_messages;
    DROP TABLE IF EXISTS inbox_messages;
    CREATE TABLE outbox_messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        type TEXT NOT NULL,
        content TEXT NOT NULL DEFAULT '{}',
        occurred_on_utc TEXT NOT NULL DEFAULT (datetime('now', 'subsec')),
        next_attempt_on_utc TEXT,
        processed_on_utc TEXT,
        attempts INTEGER NOT NULL DEFAULT 0,
        error TEXT,
        error_type TEXT AS (substr(error, 1, instr(error, ':') - 1))
    );
    CREATE INDEX outbox_pending ON outbox_messages (occurred_on_utc) WHERE processed_on_utc IS NULL;
    CREATE INDEX outbox_processed ON outbox_messages (processed_on_utc);
    CREATE INDEX outbox_failed ON outbox_messages (occurred_on_utc)
        WHERE error IS NOT NULL AND processed_on_utc IS NOT NULL;
    INSERT INTO outbox_messages (type, occurred_on_utc, processed_on_utc, attempts, error) VALUES
        ('OrderPlaced', datetime('now', '-2 minutes'), datetime('now'), 2, 'Shop.MessageTooLarge: 300 KB');
    CREATE TABLE inbox_messages (
        id TEXT PRIMARY KEY,
        received_on_utc TEXT NOT NULL DEFAULT (datetime('now', 'subsec')),
        processed_on_utc TEXT,
        duplicates INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX inbox_pending ON inbox_messages (received_on_utc) WHERE processed_on_utc IS NULL;
    CREATE INDEX inbox_duplicated ON inbox_messages (id) WHERE duplicates > 0;
    CREATE INDEX inbox_processed ON inbox_messages (processed_on_utc);";

pub struct Database {
    pub file: PathBuf,
    connection: SqliteConnection,
}

pub struct Row {
    pub id: i64,
    pub kind: String,
    pub attempts: u32,
}

impl Database {
    pub async fn create(folder: &Path) -> sqlx::Result<Self> {
        let file = folder.join("demo-shop.db");
        let options = SqliteConnectOptions::new().filename(&file).create_if_missing(true);
        let options = options.journal_mode(SqliteJournalMode::Wal);
        let mut connection = options.synchronous(SqliteSynchronous::Off).connect().await?;
        sqlx::raw_sql(SCHEMA).execute(&mut connection).await?;
        Ok(Self { file, connection })
    }

    pub async fn record(&mut self, kind: &str) -> sqlx::Result<()> {
        let insert = sqlx::query("INSERT INTO outbox_messages (type) VALUES (?)");
        insert.bind(kind).execute(&mut self.connection).await.map(drop)
    }

    /// What a dispatcher that runs two seconds behind would publish now.
    pub async fn due(&mut self) -> sqlx::Result<Vec<Row>> {
        let select = sqlx::query_as(
            "SELECT id, type, attempts FROM outbox_messages
             WHERE processed_on_utc IS NULL AND occurred_on_utc < datetime('now', '-2 seconds', 'subsec')
               AND coalesce(next_attempt_on_utc, '') < datetime('now', 'subsec')
             ORDER BY occurred_on_utc LIMIT 50",
        );
        let rows = select.fetch_all(&mut self.connection).await?;
        Ok(rows.into_iter().map(|(id, kind, attempts)| Row { id, kind, attempts }).collect())
    }

    /// Ends a row's time in the backlog: published, or with an error, given up.
    pub async fn finish(&mut self, row: &Row, error: Option<&str>) -> sqlx::Result<()> {
        let update = sqlx::query(
            "UPDATE outbox_messages SET processed_on_utc = datetime('now', 'subsec'), error = ? WHERE id = ?",
        );
        update.bind(error).bind(row.id).execute(&mut self.connection).await.map(drop)
    }

    pub async fn retry_later(&mut self, row: &Row, error: &str) -> sqlx::Result<()> {
        let update = sqlx::query(
            "UPDATE outbox_messages SET attempts = attempts + 1, error = ?,
                 next_attempt_on_utc = datetime('now', '+8 seconds', 'subsec') WHERE id = ?",
        );
        update.bind(error).bind(row.id).execute(&mut self.connection).await.map(drop)
    }

    /// Notes a received message, and says whether it was there already.
    pub async fn is_duplicate(&mut self, id: &str) -> sqlx::Result<bool> {
        let insert = sqlx::query_scalar(
            "INSERT INTO inbox_messages (id) VALUES (?)
             ON CONFLICT (id) DO UPDATE SET duplicates = duplicates + 1 RETURNING duplicates > 0",
        );
        insert.bind(id).fetch_one(&mut self.connection).await
    }

    /// Works off the inbox, and removes old rows so that the demo can run for days.
    pub async fn tidy(&mut self) -> sqlx::Result<()> {
        let statements = sqlx::raw_sql(
            "UPDATE inbox_messages SET processed_on_utc = datetime('now', 'subsec')
                 WHERE processed_on_utc IS NULL AND received_on_utc < datetime('now', '-1 second', 'subsec');
             DELETE FROM inbox_messages WHERE processed_on_utc < datetime('now', '-20 minutes');
             DELETE FROM outbox_messages WHERE processed_on_utc < datetime('now', '-20 minutes');",
        );
        statements.execute(&mut self.connection).await.map(drop)
    }
}
