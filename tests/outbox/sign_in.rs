//! TLS against real servers, and tokens against a stand-in for each server's sign-in.

use lab::databases::{Database, Engine, Options};
use lab::exporter::Launch;
use lab::tls::Authority;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::*;

async fn the_server_is_verified(engine: Engine) {
    let authority = Authority::default();
    let database =
        Database::start_with(engine, Options { tls: Some(&authority), settings: &[] }).await;
    let queue = two_orders(&database).await;
    let connect = async |host: &str, mode: &str, authority: &Authority| {
        let url = format!(
            "{}?sslmode={mode}&sslrootcert=ca.pem",
            database.url().replace("127.0.0.1", host)
        );
        launch(&url, "").file("ca.pem", authority.certificate()).serve().await
    };
    for (host, mode) in [("localhost", "verify-full"), ("127.0.0.1", "verify-ca")] {
        expect(&connect(host, mode, &authority).await, &queue, &[("backlog_messages", 2.0)]).await;
    }
    for (host, authority) in [("127.0.0.1", &authority), ("localhost", &Authority::default())] {
        let scrape = expect_log(&connect(host, "verify-full", authority).await, "TLS failed").await;
        assert_eq!(scrape.value("source_up", &[]), Some(0.0));
    }

    add_user(&database, "watcher").await;
    run(&database, "GRANT SELECT ON orders_outbox TO watcher").await;
    if engine == Engine::MySql {
        run(&database, "ALTER USER watcher REQUIRE X509").await;
    }
    let identity = authority.issue(&["watcher"]);
    let url =
        format!("{}?sslmode=require&sslcert=own.pem&sslkey=own.key", database.url_for("watcher"));
    let exporter = launch(&url, "")
        .file("own.pem", identity.certificate)
        .file("own.key", identity.key)
        .serve()
        .await;
    expect(&exporter, &queue, &[("backlog_messages", 2.0)]).await;
    if engine == Engine::Postgres {
        assert_eq!(
            database.sql("SELECT client_dn FROM pg_stat_ssl WHERE client_dn IS NOT NULL").await,
            [["/CN=watcher"]]
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_verified() {
    the_server_is_verified(Engine::Postgres).await;
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mysql_is_verified() {
    the_server_is_verified(Engine::MySql).await;
}

/// Speaks a server's sign-in as far as the clear password, as RDS and Azure ask for a token.
struct Doorman {
    engine: Engine,
    listener: TcpListener,
    authority: Authority,
}

impl Doorman {
    async fn start(engine: Engine) -> Self {
        Self {
            engine,
            listener: TcpListener::bind("127.0.0.1:0").await.unwrap(),
            authority: Authority::default(),
        }
    }

    fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    fn launch(&self, keys: &str, trusted: &Authority) -> Launch {
        let scheme = if self.engine == Engine::Postgres { "postgres" } else { "mysql" };
        let url = format!(
            "{scheme}://app%40shop@localhost:{}/shop?sslmode=require&sslrootcert=ca.pem",
            self.port()
        );
        launch(&url, keys).file("ca.pem", trusted.certificate())
    }

    /// The password that the exporter offers, unless it breaks TLS off.
    async fn password_from(&self, launch: Launch) -> Option<String> {
        let exporter = launch.serve().await;
        let (password, scrape) = tokio::join!(self.take_password(), exporter.scrape());
        let password = String::from_utf8(password.ok()?).unwrap().trim_end_matches('\0').to_owned();
        let tail = &password[password.len() - 20..];
        assert!(!scrape.text.contains(tail) && !exporter.server.log().contains(tail));
        Some(password)
    }

    async fn take_password(&self) -> std::io::Result<Vec<u8>> {
        let (mut plain, _) = self.listener.accept().await?;
        let acceptor = self.authority.issue_for_loopback().acceptor();
        if self.engine == Engine::Postgres {
            postgres_message(&mut plain).await?;
            plain.write_all(b"S").await?;
            let mut secure = acceptor.accept(plain).await?;
            postgres_message(&mut secure).await?;
            secure.write_all(b"R\0\0\0\x08\0\0\0\x03").await?;
            secure.read_u8().await?;
            return postgres_message(&mut secure).await;
        }
        // Protocol 10, a connection id, a salt in two parts, and every capability.
        let greeting = b"\x0a8.0.36\0\x01\0\0\0saltsalt\0\xff\xff\x2d\x02\0\xff\x01\x15\0\0\0\0\0\0\0\0\0\0saltsaltsalt\0mysql_native_password\0";
        let packet = |number: u8, body: &[u8]| [&[body.len() as u8, 0, 0, number], body].concat();
        plain.write_all(&packet(0, greeting)).await?;
        mysql_packet(&mut plain).await?;
        let mut secure = acceptor.accept(plain).await?;
        mysql_packet(&mut secure).await?;
        secure.write_all(&packet(3, b"\xfemysql_clear_password\0")).await?;
        mysql_packet(&mut secure).await
    }
}

async fn postgres_message(stream: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Vec<u8>> {
    let mut body = vec![0; stream.read_u32().await? as usize - 4];
    stream.read_exact(&mut body).await.map(|_| body)
}

async fn mysql_packet(stream: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Vec<u8>> {
    let mut body = vec![0; (stream.read_u32_le().await? & 0xff_ffff) as usize];
    stream.read_exact(&mut body).await.map(|_| body)
}

#[tokio::test]
async fn an_entra_token_goes_only_to_a_verified_server() {
    let entra = lab::entra::Entra::start().await;
    for engine in [Engine::Postgres, Engine::MySql] {
        let server = Doorman::start(engine).await;
        let launch = |trusted| {
            server.launch("auth: managed_identity", trusted).envs(entra.managed_identity_env())
        };
        let token = server.password_from(launch(&server.authority)).await.unwrap();
        assert!(
            lab::entra::verify(&token)
                .unwrap()
                .audience
                .starts_with("https://ossrdbms-aad.database.windows.net")
        );
        assert_eq!(server.password_from(launch(&Authority::default())).await, None);
    }
}

/// Prints the token that AWS's Python SDK makes for the same moment.
const BOTOCORE: &str = r#"
import datetime, sys, unittest.mock, botocore.session
port, moment = int(sys.argv[1]), datetime.datetime.strptime(sys.argv[2], "%Y%m%dT%H%M%SZ")
rds = botocore.session.get_session().create_client("rds", "eu-west-1")
with unittest.mock.patch("botocore.auth.get_current_datetime", return_value=moment):
    print(rds.generate_db_auth_token("localhost", port, "app@shop"))
"#;

#[tokio::test]
#[ignore = "needs Python with botocore"]
async fn an_rds_token_is_the_one_that_botocore_makes() {
    let session_token = ("AWS_SESSION_TOKEN", "a+b/c=");
    for engine in [Engine::Postgres, Engine::MySql] {
        let server = Doorman::start(engine).await;
        let launch = server
            .launch("rds_iam: true, region: eu-west-1", &server.authority)
            .envs([session_token]);
        let ours = server.password_from(launch).await.unwrap();
        let mut python = lab::process::command("python");
        python
            .args([
                "-c",
                BOTOCORE,
                &server.port().to_string(),
                &ours.split_once("X-Amz-Date=").unwrap().1[..16],
            ])
            .envs([session_token]);
        let theirs = lab::process::run(python).await.success();
        let parts = |token: &str| {
            token
                .trim()
                .split(['?', '&'])
                .map(str::to_owned)
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(parts(&ours), parts(&theirs));
    }
}
