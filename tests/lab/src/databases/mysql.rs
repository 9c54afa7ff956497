use super::{ADMIN, Database, Options, PASSWORD};

impl Database {
    pub(super) async fn start_mysql(&mut self, options: &Options<'_>) {
        let file = |key: &str, name: &str| format!("--{key}={}", self.path(name).display());
        let mut shared = vec![
            "--no-defaults".into(),
            file("datadir", "data"),
            file("tmpdir", ""),
            "--innodb-flush-log-at-trx-commit=0".into(),
        ];
        if rustix::process::getuid().is_root() {
            shared.push("--user=root".into());
        }
        let (installer, server, install, own) = match std::env::var("QUEUEWATCH_TEST_MYSQLD") {
            Ok(path) => (path.clone(), path, "--initialize-insecure", "--mysqlx=off"),
            Err(_) => (
                "mariadb-install-db".into(),
                "mariadbd".into(),
                "--skip-test-db",
                "--innodb-log-file-size=16M",
            ),
        };
        let arguments: Vec<_> = shared.iter().map(String::as_str).chain([install, own]).collect();
        self.run(&installer, &arguments).await;

        let first_run = format!(
            "SET sql_log_bin = 0;\nCREATE DATABASE IF NOT EXISTS shop;\nCREATE USER IF NOT EXISTS {ADMIN} IDENTIFIED BY '{PASSWORD}';\n\
             GRANT ALL ON *.* TO {ADMIN} WITH GRANT OPTION;\n"
        );
        self.write("init.sql", &first_run);
        let mut line = [
            vec![server],
            shared,
            vec![own.into(), file("init-file", "init.sql"), file("socket", "socket")],
        ]
        .concat();
        line.extend([format!("--port={}", self.port), format!("--server-id={}", self.port)]);
        // A zone other than UTC shows up a query that depends on the server's.
        let always = [
            "bind-address=127.0.0.1",
            "skip-name-resolve",
            "default-time-zone=+09:00",
            "performance-schema=off",
        ];
        line.extend(always.iter().chain(options.settings).map(|setting| format!("--{setting}")));
        if options.tls.is_some() {
            line.extend([
                file("ssl-ca", "ca.pem"),
                file("ssl-cert", "server.pem"),
                file("ssl-key", "server.key"),
            ]);
        }
        self.command_line = line;
        self.resume().await;
    }
}
