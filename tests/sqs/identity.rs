//! Roles, profiles, web identity and container credentials, all on loopback.

use std::collections::BTreeSet;

use lab::exporter::{Exporter, Launch};
use lab::scrape::Scrape;
use lab::sqs::{CONTAINER_PATH, SECRET, Simulator};

use crate::{config, errors, minutes, watching};

const ROLE: &str = "arn:aws:iam::999999999999:role/queuewatch";

/// With no keys in the environment, and the SDK's own STS clients pointed at the simulator too.
fn keyless(aws: &Simulator, more: &str) -> Launch {
    let launch = watching(&aws.url(), more).args(&["--log.level=trace"]);
    let launch = launch.env("AWS_ENDPOINT_URL", aws.url()).env("AWS_ENDPOINT_URL_STS", aws.url());
    launch.without("AWS_ACCESS_KEY_ID").without("AWS_SECRET_ACCESS_KEY")
}

fn has(queue: &str) -> impl Fn(&Scrape) -> bool {
    move |scrape| scrape.queue("queue_up", queue) == Some(1.0)
}

fn keys_used(aws: &Simulator) -> BTreeSet<String> {
    let calls = aws.calls().into_iter().filter(|call| call.action.starts_with("sqs:"));
    calls.filter(|call| call.error.is_none()).map(|call| call.access_key).collect()
}

async fn assert_no_secret(exporter: &Exporter) {
    for text in [exporter.server.log(), exporter.get("/metrics").await, exporter.get("/").await] {
        assert!(!text.contains(SECRET), "{text}");
    }
}

/// Renewal before expiry, with a rotated token file, and again when AWS rejects the key early.
async fn assert_renewal(aws: &Simulator, launch: Launch, action: &str) {
    aws.faults(|faults| faults.key_lifetime = 62);
    let exporter = launch.file("token", format!("{SECRET}-first")).serve().await;
    exporter.scrape_until("counts", has("orders")).await;

    aws.faults(|faults| faults.key_lifetime = 3600);
    std::fs::write(exporter.server.folder().join("token"), format!("{SECRET}-second")).unwrap();
    let rotated =
        || aws.calls().iter().any(|c| c.action == action && c.subject.ends_with("second"));
    let scrape = exporter.scrape_until("a renewal", |_| rotated()).await;
    assert_eq!(errors(&scrape, "unauthenticated"), 0.0);

    exporter.scrape().await;
    let (keys, fetched) = (keys_used(aws).len(), aws.count(action));
    aws.expire_keys();
    exporter.scrape_until("a new key", |s| keys_used(aws).len() > keys && has("orders")(s)).await;
    assert_eq!(aws.count(action), fetched + 1);
    assert_no_secret(&exporter).await;
}

#[tokio::test]
async fn a_web_identity_token_is_exchanged_and_renewed() {
    let aws = Simulator::start().await;
    aws.trust(ROLE, None);
    aws.create_in("999999999999", "orders");
    let launch = keyless(&aws, "").env("AWS_ROLE_ARN", ROLE);
    let launch = launch.env("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    assert_renewal(&aws, launch, "sts:AssumeRoleWithWebIdentity").await;
}

#[tokio::test]
async fn pod_identity_credentials_are_fetched_and_renewed() {
    let aws = Simulator::start().await;
    aws.create("orders");
    let launch = keyless(&aws, "").env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token");
    let launch = launch.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", aws.url() + CONTAINER_PATH);
    assert_renewal(&aws, launch, "container:GetCredentials").await;
}

#[tokio::test]
async fn a_role_reads_another_account_with_its_external_id() {
    let aws = Simulator::start().await;
    aws.trust(ROLE, Some("0042"));
    aws.create("ours");
    aws.create_in("999999999999", "theirs").send_aged(1, minutes(5));
    let more = format!("    role_arn: {ROLE}\n    external_id: 0042");
    let exporter = watching(&aws.url(), &more).args(&["--log.level=trace"]).serve().await;
    let has_age = |scrape: &Scrape| scrape.queue("oldest_message_age_seconds", "theirs").is_some();
    let scrape = exporter.scrape_until("an age", has_age).await;

    assert_eq!(scrape.queue("queue_up", "ours"), None);
    assert_eq!(aws.count("sts:"), 1, "SQS and CloudWatch share one session");
    assert_no_secret(&exporter).await;
}

#[tokio::test]
async fn a_refused_role_is_explained_and_not_asked_for_once_per_queue() {
    let aws = Simulator::start().await;
    aws.trust(ROLE, Some("right"));
    let urls: Vec<_> = (0..300).map(|n| aws.queue_url(&format!("q{n}"))).collect();
    let more = format!(
        "    role_arn: {ROLE}\n    external_id: wrong\n    queue_urls: [{}]",
        urls.join(", ")
    );
    let exporter = lab::queuewatch!().config(config(&aws.url(), &more).replace("1ms", "1h"));
    let exporter = exporter.serve().await;
    let explained = |_: &Scrape| exporter.server.log().contains("trust policy and external_id");
    let scrape = exporter.scrape_until("the refusal", explained).await;

    assert_eq!(scrape.value("source_up", &[]), Some(0.0));
    assert!(aws.count("sts:") <= 3 && aws.count("sqs:") == 0, "{} to STS", aws.count("sts:"));
}

#[tokio::test]
async fn a_profile_wins_over_keys_in_the_environment_and_can_chain_a_role() {
    let aws = Simulator::start().await;
    aws.trust(ROLE, None);
    aws.create_in("999999999999", "theirs");
    let profiles = format!(
        "[profile base]\naws_access_key_id = AKIABASE\naws_secret_access_key = {SECRET}\n\
         [profile audit]\nrole_arn = {ROLE}\nsource_profile = base\n"
    );
    let launch =
        keyless(&aws, "    profile: audit").file("aws", profiles).env("AWS_CONFIG_FILE", "aws");
    let launch = launch.env("AWS_ACCESS_KEY_ID", "AKIAOTHER").env("AWS_SECRET_ACCESS_KEY", SECRET);
    let exporter = launch.serve().await;
    exporter.scrape_until("counts", has("theirs")).await;

    assert_eq!(aws.calls()[0].access_key, "AKIABASE");
    assert_no_secret(&exporter).await;
}

#[tokio::test]
async fn missing_or_garbled_credentials_are_explained_without_their_text() {
    let aws = Simulator::start().await;
    let garbled = format!(r#"{{"SecretAccessKey": "{SECRET}", "Expiration": "{SECRET}"}}"#);
    aws.faults(|f| drop(f.canned.insert("container:GetCredentials", (200, garbled.into()))));
    let helper = format!("[profile p]\ncredential_process = sh -c \"echo {SECRET} >&2; exit 1\"");
    let container = aws.url() + CONTAINER_PATH;
    for (launch, expected) in [
        (keyless(&aws, ""), "no AWS credentials were found"),
        (keyless(&aws, "    profile: absent"), "profile"),
        (
            keyless(&aws, "").env("AWS_CONTAINER_CREDENTIALS_FULL_URI", container),
            "could not be fetched",
        ),
        (
            keyless(&aws, "    profile: p").file("aws", helper).env("AWS_CONFIG_FILE", "aws"),
            "could not be fetched",
        ),
    ] {
        let exporter = launch.serve().await;
        exporter.scrape_until("a failure", |scrape| errors(scrape, "unauthenticated") > 0.0).await;
        let log = exporter.server.log();
        let cause = log.split("cause=").nth(1).and_then(|rest| rest.split("fix=").next());
        assert!(cause.unwrap().contains(expected), "{log}");
        assert_no_secret(&exporter).await;
    }
    assert_eq!(aws.count("sqs:"), 0);
}

#[tokio::test]
async fn govcloud_and_china_sign_for_their_region_and_match_their_own_arns() {
    for region in ["us-gov-west-1", "cn-north-1"] {
        let aws = Simulator::start().await;
        aws.create("orders").redrive_to(&aws.create("parked"), 3).send_aged(1, minutes(5));
        let yaml = config(&aws.url(), "").replace(lab::sqs::REGION, region);
        let exporter = lab::queuewatch!().config(yaml).serve().await;
        let scrape = exporter.scrape_until("an age", |_| aws.metrics_billed() > 0).await;

        assert_eq!(crate::info(&scrape, "parked", "kind"), Some("dead_letter_queue"));
        assert!(aws.calls().iter().all(|call| call.region == region));
    }
}

#[tokio::test]
async fn https_works_with_a_trusted_certificate_and_with_no_other() {
    let (mut aws, tls) = (Simulator::start().await, lab::tls::Loopback::default());
    aws.create("orders").send_aged(1, minutes(5));
    let url = aws.secure(&tls);

    let stranger = lab::tls::Authority::default().certificate();
    let exporter = watching(&url, "").file("ca", stranger).env("SSL_CERT_FILE", "ca").serve().await;
    exporter.scrape_until("a refusal", |scrape| errors(scrape, "connection") > 0.0).await;
    assert!(
        exporter.server.log().contains("invalid peer certificate"),
        "{}",
        exporter.server.log()
    );
    assert_eq!(aws.count(""), 0);

    let exporter = watching(&url, "").env("SSL_CERT_FILE", tls.ca_file()).serve().await;
    let has_age = |scrape: &Scrape| scrape.queue("oldest_message_age_seconds", "orders").is_some();
    exporter.scrape_until("an age", has_age).await;
}
