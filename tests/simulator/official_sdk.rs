//! Microsoft's Python SDK reads the simulator, and must see its truth.

use std::time::Duration;

use lab::servicebus::{Held, KEY, KEY_NAME, Message, Operation, ServiceBus, Settings, State};
use lab::{entra, process};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

fn connection_string(bus: &ServiceBus, key: &str) -> String {
    format!("Endpoint=sb://{}/;SharedAccessKeyName={KEY_NAME};SharedAccessKey={key}", bus.address())
}

async fn sdk(bus: &ServiceBus, credential: &str, arguments: &[&str]) -> Value {
    let mut command = process::command("python3");
    command.arg(lab::repository().join("tests/simulator/sdk.py"));
    command.arg(bus.address().to_string()).arg(bus.ca_file()).arg(credential).args(arguments);
    serde_json::from_str(&process::run(command).await.success()).unwrap()
}

/// Gives an entity one message in each state, and dead letters out of order.
fn fill(bus: &ServiceBus, path: &str) {
    let sent = bus.send_many(path, 6, Message::new().body("order").ago(HOUR));
    bus.defer(path, sent[0]);
    bus.abandon(path, sent[1]);
    bus.dead_letter(path, sent[4], Some("OrderRejected"), Some("No such product"));
    bus.dead_letter(path, sent[2], None, None);
    bus.complete(path, sent[3]);
    bus.send(path, Message::new().id("large").property("RetryAttempt", 2).body_size(200_000));
}

fn as_seen(messages: &[Held]) -> Value {
    let describe = |held: &Held| {
        let large = held.id() == "large";
        json!({
            "sequence": held.sequence,
            "id": held.id(),
            "enqueued": held.enqueued.as_millisecond(),
            "state": match held.state {
                State::Active => "ACTIVE",
                State::Deferred => "DEFERRED",
                State::Scheduled => "SCHEDULED",
            },
            "delivery_count": held.delivery_count,
            "reason": held.reason(),
            "description": held.dead_letter.as_ref().and_then(|why| why.description.clone()),
            "attempt": large.then_some(2),
            "body_bytes": if large { 200_000 } else { "order".len() },
        })
    };
    messages.iter().map(describe).collect()
}

#[tokio::test]
#[ignore = "needs azure-servicebus for Python"]
async fn the_administration_client_lists_the_true_counts() {
    let bus = ServiceBus::start().await;
    let mut paths: Vec<_> = (0..230).map(|n| format!("shop/queue-{n}")).collect();
    for (n, path) in paths.iter().enumerate() {
        bus.create_queue(path, Settings::default());
        bus.send_many(path, n % 7, Message::new());
    }
    fill(&bus, &paths[0]);
    bus.send(&paths[0], Message::new().scheduled(bus.now() + HOUR));
    bus.create_topic("Events", Settings::default());
    paths.extend(
        (0..100).map(|n| bus.create_subscription("Events", &format!("s{n}"), Settings::default())),
    );
    let broken = Settings { forward_to: Some("gone".into()), ..Settings::default() };
    paths.extend([bus.create_subscription("Events", "broken", broken), "Events".into()]);
    bus.send_many("Events", 3, Message::new());
    bus.send("Events", Message::new().scheduled(bus.now() + HOUR));

    let counts = |path: &String| {
        let c = bus.counts(path);
        (
            path.clone(),
            json!([c.active, c.dead_letter, c.scheduled, c.transfer, c.transfer_dead_letter]),
        )
    };
    let truth = Value::Object(paths.iter().map(counts).collect());
    assert_eq!(truth["shop/queue-0"], json!([4, 2, 1, 0, 0]));
    assert_eq!(truth["Events/subscriptions/broken"], json!([0, 0, 0, 0, 3]));
    let token = entra::token("https://servicebus.azure.net", bus.now() + HOUR);
    for credential in [connection_string(&bus, KEY), token] {
        assert_eq!(sdk(&bus, &credential, &["list"]).await, truth);
    }
}

#[tokio::test]
#[ignore = "needs azure-servicebus for Python"]
async fn the_administration_client_reads_settings_and_errors() {
    let bus = ServiceBus::start().await;
    let settings = Settings {
        status: "SendDisabled",
        partitions: 16,
        lock_duration: Duration::from_secs(90),
        time_to_live: Some(HOUR * 49),
        max_delivery_count: 7,
        forward_to: Some("other".into()),
        ..Settings::default()
    };
    bus.create_queue("orders", settings);
    let key = connection_string(&bus, KEY);
    let expected = json!({
        "tier": "Standard", "status": "SendDisabled", "lock_seconds": 90.0,
        "time_to_live_seconds": 176_400.0, "delivery_limit": 7, "megabytes": 16_384,
        "partitioned": true, "forward_to": "sb://simulated.invalid/other",
    });
    assert_eq!(sdk(&bus, &key, &["get", "ORDERS"]).await, expected);
    assert_eq!(sdk(&bus, &key, &["get", "missing"]).await["error"], "ResourceNotFoundError");

    let wrong_audience = entra::token("https://storage.azure.com", bus.now() + HOUR);
    for credential in [connection_string(&bus, "wrong"), wrong_audience] {
        assert_eq!(sdk(&bus, &credential, &["list"]).await["error"], "ClientAuthenticationError");
    }
    bus.advance(HOUR * 2);
    let expired = sdk(&bus, &key, &["list"]).await;
    assert!(expired["message"].as_str().unwrap().contains("ExpiredToken"), "{expired}");
}

#[tokio::test]
#[ignore = "needs azure-servicebus for Python"]
async fn a_peek_sees_the_true_messages_on_every_transport() {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    fill(&bus, "orders");
    bus.send("orders", Message::new().body("order").scheduled(bus.now() + HOUR));
    bus.send_many("orders", 300, Message::new().body("order"));
    let key = connection_string(&bus, KEY);
    let emulator = format!("{key};UseDevelopmentEmulator=true");
    let token = entra::token("https://servicebus.azure.net", bus.now() + HOUR);
    for (transport, credential) in [("amqp", &emulator), ("amqps", &key), ("wss", &token)] {
        let seen = sdk(&bus, credential, &["peek", "orders", "--transport", transport]).await;
        assert_eq!(seen["batches"], json!([250, 55]), "{transport}: {}", seen["message"]);
        assert_eq!(seen["messages"], as_seen(&bus.messages("orders")), "{transport}");
    }
    let peeks = bus.requests().into_iter().filter(|request| request.operation == Operation::Peek);
    assert_eq!(peeks.map(|request| request.credits).sum::<u32>(), 3 * (305 + 1));
}

#[tokio::test]
#[ignore = "needs azure-servicebus for Python"]
async fn a_peek_sees_dead_letters_in_their_first_order_through_short_batches() {
    let bus = ServiceBus::start().await;
    bus.behave(|behaviour| behaviour.peek_bytes = Some(1));
    bus.create_topic("events", Settings::default());
    let path = bus.create_subscription("events", "audit", Settings::default());
    fill(&bus, &path);
    let key = connection_string(&bus, KEY);
    let seen = sdk(&bus, &key, &["peek", &path, "--sub-queue", "deadletter"]).await;
    assert_eq!(seen["messages"], as_seen(&bus.dead_letters(&path)), "{seen}");
    assert_eq!(seen["messages"][0]["sequence"], 3);
    assert_eq!(seen["batches"], json!([1, 1]));

    bus.configure(&path, |settings| settings.forward_to = Some("gone".into()));
    bus.send("events", Message::new().body("order"));
    let seen = sdk(&bus, &key, &["peek", &path, "--sub-queue", "transferdeadletter"]).await;
    assert_eq!(seen["messages"], as_seen(&bus.dead_letters(&path)[2..]), "{seen}");
}

#[tokio::test]
#[ignore = "needs azure-servicebus for Python"]
async fn a_refused_peek_raises_the_error_that_the_service_would() {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    bus.create_queue(
        "relay",
        Settings { forward_to: Some("orders".into()), ..Settings::default() },
    );
    let key = connection_string(&bus, KEY);
    let refused = async |credential: &str, path: &str, expected: &str| {
        let seen = sdk(&bus, credential, &["peek", path]).await.to_string();
        assert!(seen.contains(expected), "{path}: {seen}");
    };
    refused(&key, "relay", "auto-forwarding").await;
    refused(&key, "missing", "amqp:not-found").await;
    refused(&connection_string(&bus, "wrong"), "orders", "amqp:client-error").await;
    let last = bus.requests().pop().unwrap();
    assert_eq!((last.operation, last.status), (Operation::PutToken, 401));
    bus.behave(|behaviour| behaviour.throttle = true);
    refused(&key, "orders", "ServiceBusServerBusyError").await;
    bus.behave(|behaviour| behaviour.listen = false);
    refused(&key, "orders", "amqp:unauthorized-access").await;
}
