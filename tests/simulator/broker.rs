//! The documented behaviour that no SDK call shows by itself.

use std::time::Duration;

use lab::servicebus::{KEY, Listing, Message, ServiceBus, Settings, State, signature};

const MINUTE: Duration = Duration::from_secs(60);

pub async fn get(bus: &ServiceBus, path: &str) -> (u16, String) {
    let token = signature(KEY, "https://localhost/", bus.now() + MINUTE);
    let request = lab::http::client().get(format!("{}/{path}", bus.management_url()));
    let response = request.header("authorization", token).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_scheduled_message_joins_the_end_under_a_new_number() {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    let due = bus.now() + MINUTE * 10;
    assert_eq!(bus.send("orders", Message::new().id("later").scheduled(due)), 1);
    assert_eq!(bus.send("orders", Message::new().id("now")), 2);
    assert_eq!((bus.counts("orders").scheduled, bus.truth("orders").enqueued), (1, 1));

    bus.advance(MINUTE * 11);
    let last = bus.messages("orders").pop().unwrap();
    assert_eq!((last.id().as_str(), last.sequence, last.state), ("later", 3, State::Active));
    assert_eq!(last.enqueued.as_millisecond(), due.as_millisecond());
    assert_eq!((bus.counts("orders").scheduled, bus.truth("orders").enqueued), (0, 2));
}

#[tokio::test]
async fn expired_messages_count_until_a_receiver_runs_and_deferred_ones_stay() {
    let bus = ServiceBus::start().await;
    let settings =
        Settings { time_to_live: Some(MINUTE), dead_letter_on_expiry: true, ..Settings::default() };
    bus.create_queue("orders", settings);
    let sent = bus.send_many("orders", 3, Message::new().ago(MINUTE * 2));
    bus.defer("orders", sent[0]);
    assert_eq!((bus.counts("orders").active, bus.head("orders")), (3, None));
    bus.expire("orders");
    let truth = bus.truth("orders");
    assert_eq!((truth.counts.active, truth.reasons[&Some("TTLExpiredException".into())]), (1, 2));
}

#[tokio::test]
async fn dead_letters_are_forwarded_with_their_reason_and_loops_end() {
    let bus = ServiceBus::start().await;
    bus.create_queue("parked", Settings::default());
    let forward_dead_letters_to = Some("parked".into());
    bus.create_queue(
        "orders",
        Settings { forward_dead_letters_to, max_delivery_count: 1, ..Settings::default() },
    );
    bus.abandon("orders", bus.send("orders", Message::new()));
    assert_eq!(bus.counts("orders").total(), 0);
    assert_eq!(bus.messages("parked")[0].reason(), Some("MaxDeliveryCountExceeded"));

    bus.create_queue("loop", Settings { forward_to: Some("loop".into()), ..Settings::default() });
    bus.send("loop", Message::new());
    assert_eq!(bus.dead_letters("loop")[0].reason(), Some("MaxTransferHopCountExceeded"));
}

#[tokio::test]
async fn partitions_number_their_messages_apart() {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings { partitions: 2, ..Settings::default() });
    let sent = bus.send_many("orders", 3, Message::new());
    assert_eq!(sent, [(38 << 48) + 1, (39 << 48) + 1, (38 << 48) + 2]);
}

#[tokio::test]
async fn reads_cost_credits_and_are_throttled_without_them() {
    let bus = ServiceBus::start().await;
    assert_eq!(get(&bus, "$Resources/queues").await.0, 200);
    bus.behave(|behaviour| behaviour.credits_per_second = Some(9));
    assert_eq!(get(&bus, "$Resources/queues").await.0, 429);
    assert_eq!(bus.peak_credits(), 10);
}

#[tokio::test]
async fn listings_go_wrong_on_request() {
    let bus = ServiceBus::start().await;
    (0..150).for_each(|n| bus.create_queue(&format!("q{n}"), Settings::default()));
    for (listing, expected) in [
        (Listing::Faithful, (50, false)),
        (Listing::Skips, (49, false)),
        (Listing::Repeats, (51, false)),
        (Listing::Endless, (100, true)),
        (Listing::Inexhaustible, (100, true)),
    ] {
        bus.behave(|behaviour| behaviour.listing = listing);
        let page = get(&bus, "$Resources/queues?%24skip=100&$top=100").await.1;
        assert_eq!((page.matches("<entry").count(), page.contains(r#"rel="next""#)), expected);
    }
}

#[tokio::test]
async fn it_holds_a_million_messages_and_ten_thousand_entities() {
    let bus = ServiceBus::start().await;
    (0..10_000).for_each(|n| bus.create_queue(&format!("q{n:05}"), Settings::default()));
    bus.send_many("q09999", 1_000_000, Message::new().body_size(1000));
    let page = get(&bus, "$Resources/queues?$skip=9900").await.1;
    assert!(page.contains("<d2p1:ActiveMessageCount>1000000<"));
}
