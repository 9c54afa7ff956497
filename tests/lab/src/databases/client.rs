use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row, SqliteConnection};

/// Values as text, with NULL as the empty string.
pub type Rows = Vec<Vec<String>>;

/// One session.
pub enum Client {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

macro_rules! fetch {
    ($connection:expr, $sql:expr) => {{
        let rows = sqlx::raw_sql(AssertSqlSafe($sql)).fetch_all($connection).await?;
        let text = |row: &_, at| {
            Row::try_get_unchecked::<Option<String>, usize>(row, at).map(Option::unwrap_or_default)
        };
        rows.iter().map(|row| (0..row.len()).map(|at| text(row, at)).collect()).collect()
    }};
}

impl Client {
    pub async fn connect(url: &str) -> Result<Self, sqlx::Error> {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        if url.starts_with("postgres") {
            let options = url.parse::<sqlx::postgres::PgConnectOptions>()?.extra_float_digits(None);
            Ok(Self::Postgres(PgConnection::connect_with(&options).await?))
        } else if url.starts_with("mysql") {
            let mut client = Self::MySql(MySqlConnection::connect(url).await?);
            client.try_sql("SET sql_mode = concat(@@sql_mode, ',ANSI_QUOTES')").await?;
            Ok(client)
        } else {
            Ok(Self::Sqlite(SqliteConnection::connect(url).await?))
        }
    }

    pub async fn try_sql(&mut self, sql: &str) -> Result<Rows, sqlx::Error> {
        let sql = sql.to_owned();
        match self {
            Self::Postgres(connection) => fetch!(connection, sql),
            Self::MySql(connection) => fetch!(connection, sql),
            Self::Sqlite(connection) => fetch!(connection, sql),
        }
    }

    pub async fn sql(&mut self, sql: &str) -> Rows {
        self.try_sql(sql).await.unwrap_or_else(|error| panic!("{error}\nin: {sql}"))
    }

    /// The first value of the first row.
    pub async fn number(&mut self, sql: &str) -> f64 {
        let rows = self.sql(sql).await;
        let number = rows.first().and_then(|row| row[0].parse().ok());
        number.unwrap_or_else(|| panic!("{rows:?} is no number, from: {sql}"))
    }
}
