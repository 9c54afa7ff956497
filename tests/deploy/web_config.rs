//! `--web.config.file`, on the real binary.

use std::fs;
use std::os::unix::fs::symlink;

use lab::exporter::{Exporter, Launch};
use lab::tls::Authority;
use reqwest::ClientBuilder;
use reqwest::tls::Version;

use crate::certificates::{PASSWORD, client, hash};

const TLS: &str = "tls_server_config:\n  cert_file: tls.crt\n  key_file: tls.key\n";
const CLIENT_CERTIFICATES: &str =
    "  client_ca_file: ca.crt\n  client_auth_type: RequireAndVerifyClientCert\n";

fn launch(authority: &Authority, web: &str) -> Launch {
    let server = authority.issue_for_loopback();
    lab::queuewatch!()
        .env("QUEUEWATCH_SQS_REGION", "eu-west-1")
        .file("tls.crt", server.certificate)
        .file("tls.key", server.key)
        .file("other.key", authority.issue_for_loopback().key)
        .file("ca.crt", authority.certificate())
        .file("web.yml", web)
        .args(&["--web.config.file", "web.yml"])
}

async fn admits(exporter: &Exporter, client: ClientBuilder) -> bool {
    let url = format!("https://{}/-/healthy", exporter.address);
    client.build().unwrap().get(url).send().await.is_ok_and(|reply| reply.status() == 200)
}

async fn status(exporter: &Exporter, path: &str, login: Option<(&str, &str)>) -> u16 {
    let request = lab::http::client().get(exporter.url(path));
    let request = login
        .into_iter()
        .fold(request, |request, (name, password)| request.basic_auth(name, Some(password)));
    request.send().await.unwrap().status().as_u16()
}

fn users(password: &str) -> String {
    format!("basic_auth_users:\n  prometheus: {}\n", hash(password))
}

#[tokio::test]
async fn tls_replaces_plain_http_and_a_silent_client_holds_up_nobody() {
    let authority = Authority::default();
    let as_saved_on_windows = format!("\u{feff}{}", TLS.replace('\n', "\r\n"));
    let exporter = launch(&authority, &as_saved_on_windows).serve().await;
    let _silent = std::net::TcpStream::connect(&exporter.address).unwrap();
    assert!(admits(&exporter, client(&authority, None)).await);
    assert!(lab::http::get(&exporter.url("/-/healthy")).await.is_err());
}

#[tokio::test]
async fn versions_ciphers_and_curves_are_honoured() {
    let authority = Authority::default();
    let old_client = || client(&authority, None).tls_version_max(Version::TLS_1_2);
    for (settings, admits_tls_12) in [
        ("min_version: TLS13", false),
        ("max_version: TLS12\n  curve_preferences: [CurveP256]", true),
        ("cipher_suites: [TLS_AES_128_GCM_SHA256, TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384]", true),
        // The certificate's key is not RSA.
        ("cipher_suites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]", false),
    ] {
        let exporter = launch(&authority, &format!("{TLS}  {settings}\n")).serve().await;
        assert_eq!(admits(&exporter, old_client()).await, admits_tls_12, "{settings}");
        assert!(admits(&exporter, client(&authority, None)).await, "{settings}");
    }
}

#[tokio::test]
async fn a_client_needs_a_certificate_from_the_authority_with_an_allowed_name() {
    let authority = Authority::default();
    let web = format!(
        "{TLS}{CLIENT_CERTIFICATES}  client_allowed_sans: [prometheus.example.com, 127.0.0.2]\n"
    );
    let exporter = launch(&authority, &web).serve().await;
    for (identity, admitted) in [
        (Some(authority.issue(&["other", "prometheus.example.com"])), true),
        (Some(authority.issue(&["127.0.0.2"])), true),
        (Some(authority.issue(&["grafana.example.com"])), false),
        (Some(authority.issue(&["*.example.com"])), false),
        (Some(Authority::default().issue(&["prometheus.example.com"])), false),
        (None, false),
    ] {
        assert_eq!(admits(&exporter, client(&authority, identity.as_ref())).await, admitted);
    }
}

#[tokio::test]
async fn an_optional_client_certificate_is_still_verified() {
    let authority = Authority::default();
    let web =
        format!("{TLS}  client_ca_file: ca.crt\n  client_auth_type: VerifyClientCertIfGiven\n");
    let exporter = launch(&authority, &web).serve().await;
    assert!(admits(&exporter, client(&authority, None)).await);
    let stranger = Authority::default().issue(&["stranger"]);
    assert!(!admits(&exporter, client(&authority, Some(&stranger))).await);
}

#[tokio::test]
async fn a_certificate_that_kubernetes_rotates_is_picked_up() {
    let (first, second) = (Authority::default(), Authority::default());
    let volume = lab::process::scratch();
    let publish = |version: &str, authority: &Authority| {
        let (folder, identity) = (volume.path().join(version), authority.issue_for_loopback());
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("tls.crt"), identity.certificate).unwrap();
        fs::write(folder.join("tls.key"), identity.key).unwrap();
        fs::write(folder.join("web.yml"), TLS).unwrap();
        symlink(version, volume.path().join("..data_tmp")).unwrap();
        fs::rename(volume.path().join("..data_tmp"), volume.path().join("..data")).unwrap();
    };
    publish("..1", &first);
    for name in ["tls.crt", "tls.key", "web.yml"] {
        symlink(format!("..data/{name}"), volume.path().join(name)).unwrap();
    }
    let exporter = lab::queuewatch!()
        .env("QUEUEWATCH_SQS_REGION", "eu-west-1")
        .env("QUEUEWATCH_WEB_CONFIG_FILE", volume.path().join("web.yml"))
        .serve()
        .await;
    assert!(admits(&exporter, client(&first, None)).await);
    publish("..2", &second);
    assert!(admits(&exporter, client(&second, None)).await);
    assert!(!admits(&exporter, client(&first, None)).await);
}

#[tokio::test]
async fn the_old_certificate_serves_until_both_new_files_are_written() {
    let (first, second) = (Authority::default(), Authority::default());
    let exporter = launch(&first, TLS).serve().await;
    let renewed = second.issue_for_loopback();
    fs::write(exporter.server.folder().join("tls.crt"), renewed.certificate).unwrap();
    assert!(admits(&exporter, client(&first, None)).await);
    assert_eq!(exporter.server.log().matches("not a usable pair").count(), 1);
    fs::write(exporter.server.folder().join("tls.key"), renewed.key).unwrap();
    assert!(admits(&exporter, client(&second, None)).await);
}

#[tokio::test]
async fn every_path_needs_the_password_and_a_changed_one_applies_at_once() {
    let exporter = launch(&Authority::default(), &users(PASSWORD)).serve().await;
    for path in ["/", "/metrics", "/-/healthy", "/missing"] {
        assert_eq!(status(&exporter, path, None).await, 401);
    }
    for (login, expected) in [
        (("prometheus", PASSWORD), 200),
        (("prometheus", PASSWORD), 200),
        (("prometheus", "wrong"), 401),
        (("prometheus", ""), 401),
        (("nobody", PASSWORD), 401),
    ] {
        assert_eq!(status(&exporter, "/-/ready", Some(login)).await, expected, "{login:?}");
    }
    fs::write(exporter.server.folder().join("web.yml"), users("new")).unwrap();
    assert_eq!(status(&exporter, "/-/ready", Some(("prometheus", PASSWORD))).await, 401);
    assert_eq!(status(&exporter, "/-/ready", Some(("prometheus", "new"))).await, 200);
}

#[tokio::test]
async fn a_file_that_is_emptied_cut_short_or_removed_does_not_open_the_port() {
    let authority = Authority::default();
    let with_password = launch(&authority, &users(PASSWORD)).serve().await;
    let file = with_password.server.folder().join("web.yml");
    for text in ["", "basic_auth_users:\n", "{"] {
        fs::write(&file, text).unwrap();
        assert_eq!(status(&with_password, "/-/ready", None).await, 401, "{text}");
    }
    fs::remove_file(file).unwrap();
    assert_eq!(status(&with_password, "/-/ready", None).await, 401);
    assert_eq!(status(&with_password, "/-/ready", Some(("prometheus", PASSWORD))).await, 200);

    let with_certificates =
        launch(&authority, &format!("{TLS}{CLIENT_CERTIFICATES}")).serve().await;
    fs::write(with_certificates.server.folder().join("web.yml"), TLS).unwrap();
    assert!(!admits(&with_certificates, client(&authority, None)).await);
    assert!(
        with_certificates.server.log().contains("turning off client certificates takes a restart")
    );
}

#[tokio::test]
async fn blocks_that_are_commented_out_count_as_left_out() {
    let users = users(PASSWORD);
    for blocks in [
        "tls_server_config:\n#  cert_file: tls.crt\nhttp_server_config:\n",
        "http_server_config:\n  headers:\n",
    ] {
        let exporter = launch(&Authority::default(), &format!("{blocks}{users}")).serve().await;
        assert_eq!(status(&exporter, "/-/ready", Some(("prometheus", PASSWORD))).await, 200);
    }
}

#[tokio::test]
async fn a_refused_change_shows_as_a_failed_reload_until_it_is_mended() {
    let good = "http_server_config: {}";
    let launch = lab::queuewatch!().env("QUEUEWATCH_SQS_REGION", "eu-west-1").file("web.yml", good);
    let exporter = launch.args(&["--web.config.file=web.yml"]).serve().await;
    for (text, successful) in [("no_such_key: 1", 0.0), (good, 1.0)] {
        fs::write(exporter.server.folder().join("web.yml"), text).unwrap();
        let scrape = exporter.scrape().await;
        assert_eq!(scrape.value("config_last_reload_successful", &[]), Some(successful));
    }
}

#[tokio::test]
async fn configured_headers_are_sent() {
    let web = "http_server_config:\n  http2: false\n  headers:\n    X-Frame-Options: deny\n";
    let exporter = launch(&Authority::default(), web).serve().await;
    let reply = lab::http::client().get(exporter.url("/-/ready")).send().await.unwrap();
    assert_eq!(reply.headers()["x-frame-options"], "deny");
}

#[tokio::test]
async fn what_is_wrong_or_not_implemented_stops_start_up_without_showing_a_secret() {
    let authority = Authority::default();
    let tls = |more: &str| format!("{TLS}  {more}\n");
    for (web, message) in [
        ("rate_limit: {burst: 1}".into(), "web.yml:1: unknown"),
        ("http_server_config: {http2: true}".into(), "http2 is not implemented"),
        ("http_server_config: {headers: {Server: x}}".into(), "\"Server\" cannot be set"),
        ("basic_auth_users: {alice: hunter2}".into(), "not a bcrypt hash"),
        ("basic_auth_users: hunter2".into(), "web.yml:1"),
        ("tls_server_config: {cert_file: tls.crt}".into(), "needs key_file"),
        (
            "tls_server_config: {cert_file: tls.crt, key: hunter2}".into(),
            "not an unencrypted private key",
        ),
        (TLS.replace("tls.key", "other.key"), "not a usable pair"),
        (TLS.replace("tls.crt", "tls.key"), "no whole certificate"),
        (TLS.replace("tls.crt", "gone.crt"), "cannot read cert_file"),
        (tls("key: hunter2"), "not both"),
        (tls("min_version: TLS10"), "TLS12"),
        (tls("min_version: TLS13\n  max_version: TLS12"), "above max_version"),
        (tls("cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]"), "is not implemented"),
        (tls("client_auth_type: RequireAnyClientCert"), "RequireAndVerifyClientCert"),
        (tls("client_auth_type: RequireAndVerifyClientCert"), "needs client_ca_file"),
        (tls("client_ca_file: ca.crt"), "has no effect"),
        (tls("client_allowed_sans: [prometheus]"), "needs client_auth_type"),
        (format!("{TLS}{CLIENT_CERTIFICATES}  client_allowed_sans: [a@example.com]"), "e-mail"),
    ] {
        let output = launch(&authority, &web).run(&[]).await;
        assert_eq!(output.code, Some(2), "{web}");
        assert!(
            output.stderr.contains(message) && !output.stderr.contains("hunter2"),
            "{web}: {}",
            output.stderr
        );
    }
}
