//! The status page and the commands, through the real binary, and the verdict that they share.

mod check;
mod dlq;
mod export;
mod init;
mod newcomer;
mod page;
mod status;
mod verdict;

use std::time::Duration;

use lab::exporter::Launch;
use lab::servicebus::{Message, ServiceBus, Settings};
use lab::sqs::{REGION, Simulator};

/// Text that would act on a page or a terminal if it were let through.
const HOSTILE: &str =
    "<img src=x onerror=alert(1)>\"'\x1b]0;title\x07\u{9b}2J\u{202e}\r\nforged line";

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

/// `more` continues the source's keys, or starts another list.
fn sqs_yaml(aws: &Simulator, more: &str) -> String {
    format!(
        "sqs:\n  - name: billing\n    region: {REGION}\n    endpoint_url: {}\n{more}\n",
        aws.url()
    )
}

fn on_sqs(aws: &Simulator, more: &str) -> Launch {
    lab::queuewatch!().config(sqs_yaml(aws, more))
}

/// A source at a loopback port on which nothing listens.
fn unreachable_yaml() -> String {
    let port = lab::process::free_port();
    format!(
        "outbox:\n  - name: orders-db\n    url: postgres://watch:hunter2@127.0.0.1:{port}/shop\n    timeout: 2s\n"
    )
}

/// One queue in each state that one reading can show.
async fn troubled_region() -> Simulator {
    let aws = Simulator::start().await;
    let dead = aws.create("invoices-dlq").attribute("MessageRetentionPeriod", 1_209_600);
    dead.send_aged(37, minutes(180));
    let queue = |name| aws.create(name).redrive_to(&dead, 5);
    queue("idle");
    queue("busy").send_aged(12, minutes(6));
    queue("late").send_aged(40, minutes(20));
    queue("very-late").send_aged(3, minutes(90));
    queue("unaged").send(7).cloudwatch_status(Some("InternalError"));
    aws
}

/// `orders` with these dead letters, by reason.
async fn bus_with_dead_letters(reasons: &[(&str, usize)]) -> ServiceBus {
    let bus = ServiceBus::start().await;
    bus.create_queue("orders", Settings::default());
    for (reason, count) in reasons {
        for n in 0..*count {
            let message =
                Message::new().id(format!("{reason}-{n}")).body("PAYLOAD").ago(minutes(60));
            let sequence = bus.send("orders", message);
            bus.dead_letter(
                "orders",
                sequence,
                Some(reason),
                Some(&format!("because of {reason}")),
            );
        }
    }
    bus
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
fn assert_inert(text: &str) {
    let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    assert!(!text.contains(acts) && !text.contains("\nforged"), "{text:?}");
}
