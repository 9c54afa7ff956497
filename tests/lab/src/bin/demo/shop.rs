//! The shop: its queues, its customers, its outbox dispatcher, and what goes wrong when.

use std::path::Path;
use std::time::Duration;

use lab::servicebus::{Message, ServiceBus, Settings};
use lab::sqs::{self, Queue, Simulator};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::time::{Instant, MissedTickBehavior};

use crate::Result;
use crate::consumers::Consumers;
use crate::database::{Database, Row};
use crate::telemetry::Telemetry;

pub const SHIPPING: &str = "shipping";
pub const PAYMENTS: &str = "payments";
const EVENTS: &str = "order-events";
pub const LOYALTY: &str = "order-events/subscriptions/loyalty";
pub const ANALYTICS: &str = "order-events/subscriptions/analytics";

const TURN: Duration = Duration::from_millis(250);
const HOUR: Duration = Duration::from_secs(3600);
/// The story repeats, and leaves time for every alert to fire and to resolve.
const STORY_SECONDS: u64 = 30 * 60;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Incidents {
    pub stall: bool,
    pub poison: bool,
}

impl Incidents {
    fn at(elapsed: Duration) -> Self {
        let second = elapsed.as_secs() % STORY_SECONDS;
        Self { stall: (10..12 * 60).contains(&second), poison: (15..8 * 60).contains(&second) }
    }
}

pub struct Shop {
    bus: ServiceBus,
    aws: Simulator,
    invoices: Queue,
    invoice_dead_letters: Queue,
    emails: Queue,
    database: Database,
    telemetry: Telemetry,
    random: fastrand::Rng,
}

impl Shop {
    pub async fn open(folder: &Path) -> Result<Self> {
        let (bus, aws) = (ServiceBus::start().await, Simulator::start().await);
        furnish(&bus);
        let invoice_dead_letters =
            aws.create("invoices-dlq").attribute("MessageRetentionPeriod", 14 * 86_400);
        // CloudWatch has one datapoint a minute, so these start with a past.
        let past = Duration::from_secs(180);
        invoice_dead_letters.send_aged(2, HOUR * 5);
        let invoices =
            aws.create("invoices").redrive_to(&invoice_dead_letters, 5).send_aged(12, past);
        let emails = aws.create("emails").delayed(4).send_aged(12, past);
        let database = Database::create(folder).await?;
        let (telemetry, random) = (Telemetry::default(), fastrand::Rng::with_seed(1));
        Ok(Self { bus, aws, invoices, invoice_dead_letters, emails, database, telemetry, random })
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.telemetry
    }

    pub fn config(&self) -> String {
        let file = self.database.file.to_string_lossy();
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'"').add(b'\\').add(b'$');
        let file = utf8_percent_encode(&file, ESCAPED);
        include_str!("queuewatch.yml")
            .replace("@CONNECTION_STRING@", &self.bus.connection_string())
            .replace("@MANAGEMENT_URL@", &self.bus.management_url())
            .replace("@AMQP_URL@", &self.bus.amqp_url())
            .replace("@REGION@", sqs::REGION)
            .replace("@SQS_URL@", &self.aws.url())
            .replace("@DATABASE_URL@", &format!("sqlite:{file}"))
    }

    /// Runs until the database fails.
    pub async fn trade(&mut self) -> Result<()> {
        let (invoices, emails) = (self.invoices.clone(), self.emails.clone());
        let mut consumers =
            Consumers::new(self.bus.clone(), invoices, emails, self.telemetry.clone());
        let (opened, mut before) = (Instant::now(), Incidents::default());
        let mut turns = tokio::time::interval(TURN);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            turns.tick().await;
            let now = Incidents::at(opened.elapsed());
            self.turn_page(std::mem::replace(&mut before, now), now);
            self.take_orders(opened.elapsed()).await?;
            for row in self.database.due().await? {
                self.dispatch(&row).await?;
            }
            consumers.take_turn(now, &mut self.database).await?;
            self.database.tidy().await?;
            self.bus.clear_requests();
        }
    }

    fn turn_page(&self, before: Incidents, now: Incidents) {
        match (before.stall, now.stall) {
            (false, true) => {
                println!("* The shipping consumer has stalled. Watch its queue's age.")
            }
            (true, false) => println!("* The shipping consumer is back, and draining its queue."),
            _ => {}
        }
        match (before.poison, now.poison) {
            (false, true) => println!("* A bad release sends poison messages to payments."),
            (true, false) => {
                println!("* The release is rolled back, and the dead letters are replayed.");
                for held in self.bus.dead_letters(PAYMENTS) {
                    self.bus.replay(PAYMENTS, held.sequence);
                }
                self.invoices.send(self.invoice_dead_letters.consume(u64::MAX));
            }
            _ => {}
        }
    }

    /// About three orders a second, in a slow wave.
    async fn take_orders(&mut self, elapsed: Duration) -> sqlx::Result<()> {
        let busy = 0.75 + 0.2 * (elapsed.as_secs_f64() / 60.0).sin();
        if self.random.f64() < busy {
            for kind in ["OrderPlaced", "PaymentRequested", "ShipmentRequested", "InvoiceRequested"]
            {
                self.database.record(kind).await?;
            }
        }
        if self.random.f64() < busy / 2.0 {
            self.database.record("EmailRequested").await?;
        }
        Ok(())
    }

    async fn dispatch(&mut self, row: &Row) -> sqlx::Result<()> {
        const ERROR: &str = "System.TimeoutException: The broker did not answer.";
        if self.random.f64() < if row.attempts == 0 { 0.02 } else { 0.15 } {
            return match row.attempts {
                ..2 => self.database.retry_later(row, ERROR).await,
                _ => self.database.finish(row, Some(ERROR)).await,
            };
        }
        // A dispatcher that dies between sending and marking the row sends it again.
        for _ in 0..if self.random.f64() < 0.03 { 2 } else { 1 } {
            let message = Message::new().id(format!("outbox-{}", row.id)).body_size(900);
            match row.kind.as_str() {
                "OrderPlaced" => _ = self.bus.send(EVENTS, message),
                "PaymentRequested" => _ = self.bus.send(PAYMENTS, message),
                "ShipmentRequested" => _ = self.bus.send(SHIPPING, message),
                "InvoiceRequested" => _ = self.invoices.send(1),
                _ => _ = self.emails.send(1),
            }
        }
        self.database.finish(row, None).await
    }
}

/// The namespace, with the leftovers that any real one has.
fn furnish(bus: &ServiceBus) {
    let careful = || Settings { requires_duplicate_detection: true, ..Settings::default() };
    bus.create_queue(PAYMENTS, careful());
    bus.create_queue(SHIPPING, Settings { time_to_live: Some(HOUR * 48), ..Settings::default() });
    bus.create_topic(EVENTS, careful());
    bus.create_subscription(EVENTS, "loyalty", Settings::default());
    bus.create_subscription(EVENTS, "analytics", Settings::default());

    bus.create_queue("crm-import", Settings { status: "SendDisabled", ..Settings::default() });
    bus.create_queue("crm", Settings { forward_to: Some("crm-import".into()), ..careful() });
    bus.send_many("crm", 3, Message::new().ago(HOUR * 30));

    bus.create_queue("refunds", careful());
    bus.create_queue("refunds_error", Settings::default());
    let fault = Message::new().property("MT-Fault-ExceptionType", "Shop.OrderNotFoundException");
    bus.send_many("refunds_error", 2, fault.ago(HOUR * 3));
}
