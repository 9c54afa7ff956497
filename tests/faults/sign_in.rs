//! Signing in, to Entra ID in each way and to AWS, from the real binary to a service that checks the token.

use std::time::Duration;

use lab::entra::{self, Entra, Flow};
use lab::exporter::{Exporter, Launch};
use lab::scrape::Scrape;
use lab::servicebus::{Message, ServiceBus, Settings};

use crate::leaks;

const AUDIENCE: &str = "https://servicebus.azure.net";

async fn services() -> (Entra, ServiceBus) {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    bus.send("orders", Message::new().ago(Duration::from_secs(600)));
    (Entra::start().await, bus)
}

fn launch(bus: &ServiceBus, auth: &str) -> Launch {
    let (management, amqp) = (bus.url("https"), bus.url("amqps"));
    let config = format!(
        "servicebus:
  - name: shop
    namespace: localhost
    management_url: {management}
    amqp_url: {amqp}
    min_interval: 300ms
    {auth}"
    );
    leaks::tracing("text").config(config).env("SSL_CERT_FILE", bus.ca_file())
}

/// The age takes a token on both protocols.
fn has_age(scrape: &Scrape) -> bool {
    scrape.queue("oldest_message_age_seconds", "orders") > Some(500.0)
}

async fn signed_in(launch: Launch) -> Exporter {
    let exporter = launch.serve().await;
    exporter.scrape_until("the age", has_age).await;
    leaks::assert_none(&exporter).await;
    exporter
}

async fn refused(launch: Launch, error: &str) -> Exporter {
    let exporter = launch.serve().await;
    let counted =
        |scrape: &Scrape| scrape.value("source_errors_total", &[("error", error)]) > Some(0.0);
    let scrape = exporter.scrape_until("the refusal", counted).await;
    assert_eq!(scrape.value("source_up", &[]), Some(0.0));
    leaks::assert_none(&exporter).await;
    exporter
}

#[tokio::test]
async fn the_variables_choose_the_flow_and_one_token_serves_every_request() {
    for (flow, variables, client_id) in [
        (Flow::ClientSecret, Entra::client_secret_env as fn(&Entra) -> _, Some(entra::CLIENT)),
        (Flow::WorkloadIdentity, Entra::workload_identity_env, Some(entra::CLIENT)),
        (Flow::ManagedIdentity, Entra::managed_identity_env, None),
    ] {
        let (entra, bus) = services().await;
        signed_in(launch(&bus, "").envs(variables(&entra))).await;
        let [issued] = &entra.issued()[..] else { panic!("{:?}", entra.issued()) };
        assert_eq!((issued.flow, issued.client_id.as_deref()), (flow, client_id));
        assert_eq!(issued.audience, AUDIENCE);
    }
}

#[tokio::test]
async fn a_named_managed_identity_wins_over_the_variables() {
    let (entra, bus) = services().await;
    let auth = format!("auth: {{method: managed_identity, client_id: {}}}", entra::CLIENT);
    let launch = launch(&bus, &auth).envs(entra.managed_identity_env());
    signed_in(launch.env("AZURE_CLIENT_SECRET", "unused")).await;
    let issued = &entra.issued()[0];
    assert_eq!(
        (issued.flow, issued.client_id.as_deref()),
        (Flow::ManagedIdentity, Some(entra::CLIENT))
    );
}

#[tokio::test]
async fn the_azure_cli_lends_its_sign_in_or_is_told_to_log_in() {
    let (entra, bus) = services().await;
    signed_in(launch(&bus, "auth: azure_cli").envs(entra.azure_cli_env(AUDIENCE))).await;
    let signed_out = launch(&bus, "auth: azure_cli").envs(entra.azure_cli_env("another"));
    let log = refused(signed_out, "unauthenticated").await.server.log();
    assert!(log.contains("az login"), "{log}");
}

#[tokio::test]
async fn short_tokens_are_renewed_in_time_from_a_rotated_file() {
    for key in ["client_secret_file", "token_file"] {
        let (entra, bus) = services().await;
        entra.set_lifetime(Duration::from_secs(8));
        let (tenant, client) = (entra::TENANT, entra::CLIENT);
        let (file, authority) = (entra.secret_file(), entra.authority_host());
        let auth = format!(
            "auth: {{tenant_id: {tenant}, client_id: {client}, {key}: {file:?}, authority_host: {authority:?}}}"
        );
        let exporter = signed_in(launch(&bus, &auth)).await;
        entra.rotate("the-next-secret");
        let first_expiry = entra::verify(&entra.issued()[0].token).unwrap().expires;
        let renewed = |scrape: &Scrape| {
            let read_at = scrape.value("source_last_success_timestamp_seconds", &[]);
            read_at > Some(first_expiry.as_second() as f64 + 1.0) && has_age(scrape)
        };
        exporter.scrape_until("a reading after the first token has expired", renewed).await;
        bus.complete("orders", 1);
        bus.send("orders", Message::new().ago(Duration::from_secs(300)));
        let peeked = |scrape: &Scrape| {
            let age = scrape.queue("oldest_message_age_seconds", "orders");
            age.is_some_and(|age| (300.0..500.0).contains(&age))
        };
        exporter.scrape_until("a peek under a renewed token", peeked).await;
        assert!(entra.issued().len() > 1);
        assert_eq!(entra.requests(), entra.issued().len(), "{key}: the old secret was sent");
    }
}

#[tokio::test]
async fn an_outage_is_reported_without_a_storm_and_outlived() {
    let (entra, bus) = services().await;
    entra.set_outage(Some(503));
    let started = std::time::Instant::now();
    let exporter = refused(launch(&bus, "").envs(entra.client_secret_env()), "server").await;
    let five_failures =
        |scrape: &Scrape| scrape.value("source_errors_total", &[("error", "server")]) >= Some(5.0);
    exporter.scrape_until("several refreshes", five_failures).await;
    assert!(entra.requests() as u64 <= 1 + started.elapsed().as_secs() / 2);
    entra.set_outage(None);
    exporter.scrape_until("the age", has_age).await;
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_no_secret() {
    let (entra, bus) = services().await;
    let wrong = launch(&bus, "").envs(entra.client_secret_env());
    let exporter =
        refused(wrong.env("AZURE_CLIENT_SECRET", lab::rig::MARKER), "unauthenticated").await;
    assert!(exporter.get("/").await.contains("AADSTS7000215"));

    let incomplete = launch(&bus, "").envs(entra.client_secret_env()).without("AZURE_TENANT_ID");
    let log = refused(incomplete, "unauthenticated").await.server.log();
    assert!(log.contains("Set AZURE_TENANT_ID"), "{log}");
}

#[tokio::test]
async fn an_aws_role_is_assumed_again_at_once_after_the_clock_has_jumped() {
    const ROLE: &str = "arn:aws:iam::012345678901:role/queuewatch";
    let aws = lab::sqs::Simulator::start().await;
    aws.trust(ROLE, None);
    aws.create("orders");
    let config = format!(
        "sqs: [{{name: billing, region: eu-west-1, endpoint_url: '{}', role_arn: '{ROLE}', min_interval: 1ms}}]",
        aws.url()
    );
    let exporter = lab::queuewatch!().config(config).serve().await;
    let is_up = |scrape: &Scrape| scrape.value("source_up", &[]) == Some(1.0);
    exporter.scrape_until("the first reading", is_up).await;

    aws.faults(|faults| faults.clock_offset = 1800);
    aws.expire_keys();
    let listings = aws.count("sqs:ListQueues");
    let listed_again = |scrape: &Scrape| is_up(scrape) && aws.count("sts:") > 1;
    exporter.scrape_until("a reading with new keys", listed_again).await;
    assert!(aws.count("sqs:ListQueues") - listings < 10, "it kept sending the expired key");
}
