//! Connection strings.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use queuewatch::config::outbox::{Address, AddressError, Engine, Tls};
use secrecy::ExposeSecret;

#[test]
fn the_strings_that_teams_already_have_are_read() {
    use {Engine::*, Tls::*};
    let cases = [
        ("postgresql://app:pw@db/shop?sslmode=verify-full", Postgres, 5432, VerifyHost),
        ("postgresql+psycopg://app:pw@db:6432/shop", Postgres, 6432, Preferred),
        ("jdbc:postgresql://db/shop?user=app&password=pw&ssl=true", Postgres, 5432, VerifyHost),
        (
            "Host=db;Database=shop;Username=app;Password=pw;SSL Mode=Require;Trust Server Certificate=true;",
            Postgres,
            5432,
            Required,
        ),
        (
            "\u{feff} HOST = db:5433 ; database=shop; User ID=app; password='pw'\r\n",
            Postgres,
            5433,
            Preferred,
        ),
        (
            "Server=db;Port=5432;Database=shop;User Id=app;Password=pw;Maximum Pool Size=9",
            Postgres,
            5432,
            Preferred,
        ),
        (
            "host=db dbname=shop user=app password=pw sslmode=require sslrootcert=/ca.pem",
            Postgres,
            5432,
            VerifyAuthority,
        ),
        ("mariadb://app:pw@db/shop?ssl-mode=DISABLED", MySql, 3306, Off),
        (
            "jdbc:mysql://db:3307/shop?user=app&password=pw&useSSL=true&serverTimezone=UTC",
            MySql,
            3307,
            Required,
        ),
        (
            "Server=db;Database=shop;Uid=app;Pwd=pw;Port=3307;SslMode=VerifyFull",
            MySql,
            3307,
            VerifyHost,
        ),
    ];
    for (text, engine, port, tls) in cases {
        let address = Address::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((address.engine, address.port, address.tls), (engine, port, tls), "{text}");
        assert_eq!(
            (address.host.as_str(), address.name(), address.user.as_deref()),
            ("db", "shop", Some("app")),
            "{text}"
        );
        assert_eq!(address.password.unwrap().expose_secret(), "pw");
    }
    for text in [
        "sqlite:///data/shop.db",
        "jdbc:sqlite:/data/shop.db",
        "Data Source=/data/shop.db;Cache=Shared",
        "file:/data/shop.db?mode=ro",
    ] {
        assert_eq!(
            Address::parse(text).unwrap().database.as_deref(),
            Some("/data/shop.db"),
            "{text}"
        );
    }
    assert_eq!(Address::parse("postgres://[::1]:5433/shop").unwrap().host, "::1");
    assert!(Address::parse("postgres:///shop?host=/run/postgresql").unwrap().is_socket());
}

#[test]
fn a_string_that_cannot_work_says_why() {
    use AddressError::*;
    let cases = [
        (
            "Server=tcp:x.database.windows.net,1433;Initial Catalog=shop;User ID=a;Password=b",
            SqlServer,
        ),
        ("Server=(localdb)\\mssqllocaldb;Database=shop;Trusted_Connection=True", SqlServer),
        ("Data Source=db;Initial Catalog=shop;Integrated Security=True", SqlServer),
        ("Server=db;Database=shop;User Id=sa;Password=b;TrustServerCertificate=True", SqlServer),
        ("jdbc:sqlserver://db;databaseName=shop", SqlServer),
        ("Server=db;Database=shop;User Id=a;Password=b", Ambiguous),
        ("postgres://a,b/shop", SeveralHosts),
        ("postgres://db/shop?sslmod=verify-full", TlsSetting),
        ("postgres://db/shop?sslmode=verify", TlsMode),
        ("postgres://db:99999/shop", Port),
        ("Host=db;Username=app Password=secret", Malformed),
        ("Host=db;Database=shop,Password=secret", Malformed),
        ("jdbc:postgresql://db/shop&password=secret", Malformed),
        ("postgres://app;password=secret@db/shop", Malformed),
        ("postgres://app%3Asecret@db/shop", Malformed),
        ("Data Source=shop.db Password=secret", Malformed),
        ("mongodb://db/shop", Scheme),
        ("sqlite::memory:", NoFile),
    ];
    for (text, error) in cases {
        assert_eq!(Address::parse(text).err(), Some(error), "{text}");
    }
}

fn noise(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

const PUNCTUATION: &[&str] = &[
    "@", ":", "/", "?", "#", "%", "&", "=", ";", "'", "\"", "\\", " ", "+", ",", "[", "]", "é",
    "1", "MARKER",
];

#[test]
fn any_password_survives_its_quoting_and_is_never_shown_without_it() {
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..5000 {
        let password = format!("{}MARKER", noise(&mut random, PUNCTUATION, 8));
        let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC);
        for text in [
            format!("postgres://app:{encoded}@db/shop"),
            format!("jdbc:mysql://db/shop?password={encoded}&user=app"),
            format!("Host=db;Password=\"{}\";Database=shop", password.replace('"', "\"\"")),
            format!("Password='{}';Host=db;Database=shop", password.replace('\'', "''")),
            format!(
                "host=db password='{}' dbname=shop",
                password.replace('\\', "\\\\").replace('\'', "\\'")
            ),
            format!(
                "password='{}' host=db dbname=shop",
                password.replace('\\', "\\\\").replace('\'', "\\'")
            ),
        ] {
            let address = Address::parse(&text).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert_eq!(
                (address.name(), address.password.as_ref().unwrap().expose_secret()),
                ("shop", password.as_str()),
                "{text}"
            );
        }
        for text in [
            format!("postgres://app:{password}@db/shop"),
            format!("Host=db;Database=shop;Password={password}"),
            format!("host=db password={password}"),
        ] {
            let outcome = Address::parse(&text);
            assert!(!format!("{outcome:?}").contains("MARKER"), "{text}: {outcome:?}");
        }
    }
}

#[test]
fn no_text_makes_a_parser_panic() {
    let words = [
        "postgres://",
        "jdbc:",
        "sqlite:",
        "Host",
        "Server",
        "port",
        "password",
        "sslmode",
        "select",
        "(",
        ")",
        "`",
        "{",
        "\u{1F600}",
    ];
    let pieces = [PUNCTUATION, &words].concat();
    let mut random = fastrand::Rng::with_seed(10);
    let mut accepted = [0, 0];
    for _ in 0..50_000 {
        let text = noise(&mut random, &pieces, 12);
        accepted[0] += usize::from(Address::parse(&text).is_ok());
        accepted[1] += usize::from(queuewatch::config::outbox::Condition::parse(&text).is_ok());
    }
    assert!(
        accepted.iter().all(|count| *count > 100),
        "the noise never gets past the first checks: {accepted:?}"
    );
}

#[tokio::test]
async fn one_variable_is_a_whole_configuration() {
    let database = lab::databases::Database::start(lab::databases::Engine::Sqlite).await;
    let queue = crate::support::two_orders(&database).await;
    let exporter = lab::queuewatch!().env("QUEUEWATCH_OUTBOX_URL", database.url()).serve().await;
    let labels = [("source", "shop"), ("queue", queue.as_str())];
    exporter
        .scrape_until("the backlog", |scrape| {
            scrape.value("backlog_messages", &labels) == Some(2.0)
        })
        .await;

    let sql_server = "Server=tcp:127.0.0.1,1433;Initial Catalog=shop;Password=MARKER";
    let output = lab::queuewatch!()
        .env("QUEUEWATCH_OUTBOX_URL", sql_server)
        .run(&["check", "--offline"])
        .await;
    assert!(
        output.stderr.contains("SQL Server is not supported") && !output.stderr.contains("MARKER"),
        "{output:?}"
    );
}
