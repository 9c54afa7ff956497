use super::{ADMIN, Client, Database, Engine, Options, PASSWORD};

impl Database {
    pub(super) async fn start_postgres(&mut self, options: &Options<'_>) {
        self.write("password", PASSWORD);
        self.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                ADMIN,
                "--pwfile=password",
                "--auth=md5",
                "--no-sync",
                "--locale=C",
                "-E",
                "UTF8",
            ],
        )
        .await;
        let tls = [
            "ssl=on",
            "ssl_cert_file=../server.pem",
            "ssl_key_file=../server.key",
            "ssl_ca_file=../ca.pem",
        ];
        self.set_postgres_command(
            &[options.settings, if options.tls.is_some() { &tls } else { &[] }].concat(),
        );
        let url = self.url().replace("/shop", "/postgres");
        self.serve(&url).await;
        Client::connect(&url)
            .await
            .expect("connect to PostgreSQL")
            .sql("CREATE DATABASE shop")
            .await;
    }

    fn set_postgres_command(&mut self, settings: &[&str]) {
        let port = format!("port={}", self.port);
        // A zone other than UTC shows up a query that depends on the server's.
        let always = [
            &port,
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            "timezone=Asia/Tokyo",
        ];
        let settings = always.iter().chain(settings).map(|setting| format!("--{setting}"));
        self.command_line =
            ["postgres", "-D", "data"].map(str::to_owned).into_iter().chain(settings).collect();
    }

    /// A streaming replica of this PostgreSQL server.
    pub async fn postgres_replica(&self) -> Self {
        let mut replica = Self::prepare(Engine::Postgres);
        replica
            .run(
                "pg_basebackup",
                &[
                    "-D",
                    "data",
                    "-d",
                    &self.url(),
                    "--write-recovery-conf",
                    "--checkpoint=fast",
                    "--no-sync",
                ],
            )
            .await;
        replica.set_postgres_command(&[]);
        replica.resume().await;
        replica
    }

    /// PgBouncer in transaction mode, with two connections to this server, for the administrator.
    pub async fn pgbouncer(&self) -> Self {
        let mut pooler = Self::prepare(Engine::Postgres);
        pooler.write("users.txt", &format!("\"{ADMIN}\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\nshop = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = md5\nauth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 2\n",
            self.port, pooler.port
        );
        pooler.write("pgbouncer.ini", &settings);
        pooler.command_line = vec!["pgbouncer".into(), "pgbouncer.ini".into()];
        pooler.resume().await;
        pooler
    }
}
