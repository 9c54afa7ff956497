//! The shop's consumers, on a good day and on a bad one.

use std::time::Duration;

use lab::servicebus::{Held, Message, ServiceBus};
use lab::sqs::Queue;
use serde_amqp::Value;

use crate::database::Database;
use crate::shop::{ANALYTICS, Incidents, LOYALTY, PAYMENTS, SHIPPING};
use crate::telemetry::{Meter, Telemetry};

/// The most that a consumer handles in one turn, so that a backlog takes a while to drain.
const BATCH: usize = 3;
const ATTEMPT: &str = "RetryAttempt";
const POISON: [(&str, &str); 3] = [
    ("UnknownContractVersion", "This consumer reads versions 1 and 2."),
    ("System.Text.Json.JsonException", "The amount is not a number."),
    ("CurrencyNotSupported", "No acquirer takes this currency."),
];

pub struct Consumers {
    bus: ServiceBus,
    invoices: Queue,
    emails: Queue,
    telemetry: Telemetry,
    random: fastrand::Rng,
}

impl Consumers {
    pub fn new(bus: ServiceBus, invoices: Queue, emails: Queue, telemetry: Telemetry) -> Self {
        Self { bus, invoices, emails, telemetry, random: fastrand::Rng::with_seed(2) }
    }

    pub async fn take_turn(&mut self, now: Incidents, inbox: &mut Database) -> sqlx::Result<()> {
        for _ in 0..BATCH {
            if let Some((held, meter)) = self.receive(SHIPPING, 1).filter(|_| !now.stall) {
                if inbox.is_duplicate(&held.id()).await? {
                    meter.duplicate();
                }
                self.complete(SHIPPING, &held, &meter, 0.8);
            }
            if let Some((held, meter)) = self.receive(PAYMENTS, 1) {
                self.charge(&held, &meter, now.poison);
            }
            if let Some((held, meter)) = self.receive(LOYALTY, 1) {
                self.award_points(&held, &meter);
            }
            if let Some((held, meter)) = self.receive(ANALYTICS, 45) {
                self.complete(ANALYTICS, &held, &meter, 0.05);
            }
        }
        self.bill(now.poison);
        Ok(())
    }

    /// The next message, for a consumer that runs this many seconds behind.
    fn receive(&self, path: &'static str, behind: u64) -> Option<(Held, Meter)> {
        let held = self.bus.receivable(path)?;
        let reached = held.enqueued + Duration::from_secs(behind) <= self.bus.now();
        reached.then(|| (held, self.telemetry.consumer("servicebus", path)))
    }

    /// A handling time with a long tail.
    fn seconds(&mut self, mean: f64) -> f64 {
        -mean * (1.0 - self.random.f64()).ln()
    }

    fn complete(&mut self, path: &str, held: &Held, meter: &Meter, mean_seconds: f64) {
        self.bus.complete(path, held.sequence);
        meter.handled(self.seconds(mean_seconds), None);
    }

    fn charge(&mut self, held: &Held, meter: &Meter, poisoned: bool) {
        let attempt = match held.message.properties.iter().find(|(name, _)| name == ATTEMPT) {
            Some((_, Value::Int(attempt))) => *attempt,
            _ => 0,
        };
        if poisoned && self.random.f64() < 0.25 {
            let (reason, description) = POISON[self.random.usize(..6).saturating_sub(3)];
            self.bus.dead_letter(PAYMENTS, held.sequence, Some(reason), Some(description));
            meter.handled(self.seconds(0.02), Some(reason));
        } else if attempt < 3 && self.random.f64() < if attempt == 0 { 0.1 } else { 0.4 } {
            // Service Bus has no back-off of its own, so the consumer schedules a copy.
            let copy = Message::new().id(held.id()).body_size(900).property(ATTEMPT, attempt + 1);
            let due = self.bus.now() + Duration::from_secs(15 << attempt);
            self.bus.send(PAYMENTS, copy.scheduled(due));
            self.bus.complete(PAYMENTS, held.sequence);
            meter.handled(5.0 + self.seconds(1.0), Some("TimeoutException"));
            meter.retried("TimeoutException", "card-gateway", ["1", "2"][self.random.usize(..2)]);
        } else {
            self.complete(PAYMENTS, held, meter, 0.4);
        }
    }

    fn award_points(&mut self, held: &Held, meter: &Meter) {
        if self.random.f64() < 0.01 {
            self.bus.abandon(LOYALTY, held.sequence);
            meter.handled(60.0 + self.seconds(10.0), Some("MessageLockLost"));
            meter.lost_lock();
        } else {
            self.complete(LOYALTY, held, meter, 2.0);
        }
    }

    /// Settles what the last turn received, and receives more.
    fn bill(&mut self, poisoned: bool) {
        let invoicing = self.telemetry.consumer("aws_sqs", "invoices");
        if poisoned && self.random.f64() < 0.02 && self.invoices.dead_letter(1) == 1 {
            invoicing.handled(self.seconds(0.1), Some("InvalidTaxId"));
        }
        if self.random.f64() < 0.05 && self.invoices.release(1) == 1 {
            invoicing.handled(self.seconds(1.0), Some("HttpRequestException"));
            invoicing.retried("HttpRequestException", "tax-service", "1");
        }
        let mailing = self.telemetry.consumer("aws_sqs", "emails");
        for (queue, meter) in [(self.invoices.clone(), invoicing), (self.emails.clone(), mailing)] {
            for _ in 0..queue.delete(BATCH as u64) {
                meter.handled(self.seconds(0.6), None);
            }
            queue.receive(BATCH as u64);
        }
    }
}
