//! The simulator's replies have the shape of recorded replies of the real service.

use std::collections::BTreeSet;
use std::time::Duration;

use lab::servicebus::{Message, ServiceBus, Settings};

use crate::broker::get;

fn elements(xml: &str) -> BTreeSet<&str> {
    let tags = xml.split('<').filter_map(|tag| tag.split([' ', '>', '/']).next());
    tags.filter(|name| !name.is_empty()).collect()
}

fn counts(xml: &str) -> Option<&str> {
    xml.split("CountDetails").nth(1)
}

#[tokio::test]
#[ignore = "needs ../shared/samples"]
async fn recorded_replies_have_no_element_or_count_that_the_simulator_lacks() {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    bus.create_topic("events", Settings::default());
    let subscription = bus.create_subscription("events", "audit", Settings::default());
    // What the recorded tests did: one message active, one dead-lettered and one scheduled.
    for (sender, receiver) in [("orders", "orders"), ("events", &subscription)] {
        bus.send_many(sender, 2, Message::new());
        bus.send(sender, Message::new().scheduled(bus.now() + Duration::from_secs(3600)));
        bus.dead_letter(receiver, 1, None, None);
    }
    let other = Some("orders".to_owned());
    let relay = Settings {
        forward_to: other.clone(),
        forward_dead_letters_to: other,
        ..Settings::default()
    };
    bus.create_queue("relay", relay);

    for (file, path, status) in [
        ("01-queues-feed-counts", "$Resources/queues", 200),
        ("03-subscriptions-feed-counts", "events/Subscriptions", 200),
        ("05-topics-feed-scheduled", "$Resources/topics", 200),
        ("07-queue-entry-partitioned-forwarding", "relay", 200),
        ("11-namespaceinfo", "$namespaceinfo", 200),
        ("13-missing-entity-200", "missing", 200),
        ("13-missing-entity-200", "missing/subscriptions", 200),
        ("15-error-404-subscription", "events/subscriptions/missing", 404),
        ("16-error-400-skip", "$Resources/queues?$skip=-1", 400),
    ] {
        let recorded = lab::samples::read(&format!("servicebus/{file}.xml"));
        let (answered, simulated) = get(&bus, path).await;
        assert_eq!(answered, status, "{path}");
        let missing = &elements(&recorded) - &elements(&simulated);
        assert!(missing.is_empty(), "{path} lacks {missing:?}");
        assert_eq!(counts(&simulated), counts(&recorded), "{path}");
    }
}
