//! What the service does to AMQP links over time, seen by a plain AMQP client.

use std::time::Duration;

use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{ApplicationProperties, Body, Message};
use fe2o3_amqp::{Connection, Receiver, Sender, Session};
use lab::servicebus::{KEY, ServiceBus, Settings, signature};
use serde_amqp::Value;

const MINUTE: Duration = Duration::from_secs(60);

struct Client {
    bus: ServiceBus,
    _connection: ConnectionHandle<()>,
    session: SessionHandle<()>,
    cbs: Sender,
}

impl Client {
    async fn connect() -> Self {
        let bus = ServiceBus::start().await;
        bus.create_queue("orders", Settings::default());
        let builder =
            Connection::builder().container_id("test").sasl_profile(SaslProfile::Anonymous);
        let mut connection = builder.open(bus.amqp_url().as_str()).await.unwrap();
        let mut session = Session::begin(&mut connection).await.unwrap();
        let cbs = Sender::attach(&mut session, "cbs", "$cbs").await.unwrap();
        Self { bus, _connection: connection, session, cbs }
    }

    async fn put_token(&mut self, lifetime: Duration) {
        let audience = "sb://localhost/orders";
        let properties = ApplicationProperties::builder()
            .insert("operation", "put-token")
            .insert("type", "servicebus.windows.net:sastoken")
            .insert("name", audience);
        let message = Message::builder().application_properties(properties.build());
        let token = signature(KEY, audience, self.bus.now() + lifetime);
        self.cbs.send(message.value(token).build()).await.unwrap();
    }

    async fn attach(&mut self) -> Receiver {
        Receiver::attach(&mut self.session, "replies", "orders/$management").await.unwrap()
    }
}

async fn why_it_ends(link: &mut Receiver) -> String {
    format!("{:?}", link.recv::<Body<Value>>().await.unwrap_err())
}

#[tokio::test]
async fn a_link_lives_as_long_as_its_latest_token() {
    let mut client = Client::connect().await;
    client.put_token(MINUTE * 2).await;
    let mut link = client.attach().await;
    client.put_token(MINUTE * 6).await;
    client.bus.advance(MINUTE * 3);
    let early = tokio::time::timeout(Duration::from_millis(500), why_it_ends(&mut link)).await;
    assert_eq!((early.ok(), client.bus.open_links()), (None, 2));

    client.bus.advance(MINUTE * 4);
    assert!(why_it_ends(&mut link).await.contains("ExpiredToken"));
    assert_eq!(client.bus.attached(), ["$cbs", "orders/$management"]);
}

#[tokio::test]
async fn an_idle_link_is_closed_and_then_its_connection() {
    let mut client = Client::connect().await;
    client.put_token(MINUTE * 60).await;
    let mut link = client.attach().await;
    client.bus.advance(MINUTE * 11);
    assert!(why_it_ends(&mut link).await.contains("idle"));
    assert_eq!(client.bus.connections(), 1);

    client.bus.advance(MINUTE * 6);
    let closed = async || (client.bus.connections() == 0).then_some(()).ok_or_else(String::new);
    lab::wait::until("the connection to be closed", closed).await;
    assert_eq!(client.bus.open_links(), 0);
}
