//! The series of one synthetic queue.

use super::story::{OBJECTIVE_SECONDS, SIZE_LIMIT_BYTES, SURGE, Story};
use super::{Writer, steady};
use crate::history::History;

#[derive(Clone, Debug)]
pub struct Queue {
    /// The Kubernetes namespace of its exporter.
    pub namespace: &'static str,
    pub system: &'static str,
    pub source: String,
    /// On SQS, `NAME-dlq` takes the dead letters of `NAME`.
    pub name: String,
    pub owner: String,
    pub alerts: &'static str,
    pub story: Story,
}

impl Queue {
    pub fn new(system: &'static str, source: &str, name: &str, story: Story) -> Self {
        let (source, name, owner) = (source.into(), name.into(), String::new());
        Self { namespace: "", system, source, name, owner, alerts: "page", story }
    }

    fn subscription(&self) -> Option<(&str, &str)> {
        self.name.split_once("/subscriptions/")
    }

    fn kind(&self) -> &'static str {
        match self.system {
            "outbox" if self.name.ends_with("inbox") => "inbox",
            "outbox" => "outbox",
            _ if self.name.ends_with("-dlq") => "dead_letter_queue",
            _ if self.subscription().is_some() => "subscription",
            _ => "queue",
        }
    }

    /// A figure that is withdrawn while the queue is unreadable.
    fn read(&self, figure: impl Fn(Story, f64) -> f64) -> impl Fn(f64) -> Option<f64> {
        let story = self.story;
        move |ago| story.readable(ago).then(|| figure(story, ago))
    }

    fn fixed(&self, value: f64) -> impl Fn(f64) -> Option<f64> {
        self.read(move |_, _| value)
    }

    /// A part of a breakdown, which is absent at 0.
    fn part(&self, figure: fn(Story, f64) -> f64) -> impl Fn(f64) -> Option<f64> {
        let read = self.read(figure);
        move |ago| read(ago).filter(|&value| value > 0.0)
    }

    pub(super) async fn write(&self, out: &mut Writer<'_>) {
        let topic = self.subscription().unwrap_or_default().0;
        let info = [
            ("kind", self.kind()),
            ("owner", &self.owner),
            ("alerts", self.alerts),
            ("topic", topic),
        ];
        out.add("queue_info", &info, |_| Some(1.0)).await;
        out.add("queue_up", &[], |ago| Some(self.story.readable(ago).into())).await;
        let takes_dead_letters = self.kind() == "dead_letter_queue";
        if !takes_dead_letters {
            self.write_backlog(out).await;
            self.write_system_figures(out).await;
        }
        if takes_dead_letters || self.system != "sqs" {
            self.write_dead_letters(out).await;
        }
    }

    async fn write_backlog(&self, out: &mut Writer<'_>) {
        let (story, end) = (self.story, out.history.end as f64);
        let age = |ago| story.age(ago).filter(|_| story.readable(ago));
        let since = |ago| age(ago).filter(|&age| age > 0.0).map(|age| end - ago - age);
        out.add("objective_age_seconds", &[], |_| Some(OBJECTIVE_SECONDS)).await;
        out.add("backlog_messages", &[], self.read(Story::backlog)).await;
        out.add("oldest_message_age_seconds", &[], age).await;
        out.add("oldest_message_timestamp_seconds", &[], since).await;
        let age_up = self.read(|story, ago| story.age(ago).is_some().into());
        out.add("detail_up", &[("detail", "age")], age_up).await;
        out.add("retrying_messages", &[("attempt", "2")], self.part(Story::retrying)).await;
        if self.system != "sqs" {
            out.add("detail_up", &[("detail", "flow")], self.fixed(1.0)).await;
            out.add("enqueued_total", &[], |ago| Some(story.enqueued(ago))).await;
            out.add("dequeued_total", &[], |ago| Some(story.dequeued(ago))).await;
            for (percentile, share) in [("50", 0.5), ("95", 0.95)] {
                let labels = [("percentile", percentile)];
                out.add("message_age_seconds", &labels, |ago| Some(age(ago)? * share)).await;
            }
        }
        let flag = self.fixed(1.0);
        match story {
            Story::Expiring => {
                out.add("expiry_timestamp_seconds", &[], self.fixed(end + 600.0)).await
            }
            Story::Disabled => {
                out.add("queue_status", &[("status", "ReceiveDisabled")], flag).await
            }
            Story::Capped => out.add("inexact", &[("metric", "backlog_messages")], flag).await,
            Story::Abandoned => out.add("audit_finding", &[("check", "no_owner")], flag).await,
            _ => {}
        }
    }

    async fn write_system_figures(&self, out: &mut Writer<'_>) {
        out.add("scheduled_messages", &[], self.read(Story::retrying)).await;
        if self.system == "outbox" {
            let labels = [("message_type", "OrderPlaced")];
            return out.add("backlog_by_type_messages", &labels, self.part(Story::backlog)).await;
        }
        out.add("lock_duration_seconds", &[], self.fixed(60.0)).await;
        out.add("delivery_limit", &[], self.fixed(10.0)).await;
        if self.system == "sqs" {
            let in_flight = self.read(|story, ago| story.backlog(ago).min(5.0));
            out.add("in_flight_messages", &[], in_flight).await;
            out.add("in_flight_limit_messages", &[], self.fixed(120_000.0)).await;
            out.add("retention_seconds", &[], self.fixed(345_600.0)).await;
            let route = [("dead_letter_queue", &*format!("{}-dlq", self.name))];
            out.add("dead_letter_route_info", &route, |_| Some(1.0)).await;
        } else {
            out.add("size_bytes", &[], self.read(Story::size_bytes)).await;
            out.add("size_limit_bytes", &[], self.fixed(SIZE_LIMIT_BYTES)).await;
            out.add("transfer_messages", &[], self.fixed(0.0)).await;
            out.add("transfer_dead_letter_messages", &[], self.fixed(0.0)).await;
        }
    }

    async fn write_dead_letters(&self, out: &mut Writer<'_>) {
        out.add("objective_dead_letter_surge", &[], |_| Some(SURGE)).await;
        out.add("dead_letter_messages", &[], self.read(Story::dead_letters)).await;
        out.add("dead_lettered_total", &[], |ago| Some(self.story.dead_lettered(ago))).await;
        out.add("dead_lettered_recent_messages", &[], self.read(Story::recent_dead_letters)).await;
        let age =
            self.read(|story, ago| if story.dead_letters(ago) > 0.0 { 7200.0 - ago } else { 0.0 });
        out.add("dead_letter_oldest_age_seconds", &[], age).await;
        if self.system != "sqs" {
            let reason = [("reason", "MaxDeliveryCountExceeded")];
            out.add("dead_letter_reason_messages", &reason, self.part(Story::dead_letters)).await;
            let recent = self.part(Story::recent_dead_letters);
            out.add("dead_lettered_recent_reason_messages", &reason, recent).await;
        }
    }

    /// Only the consumers of queues that retry or surge expose metrics.
    pub(super) async fn write_consumer(&self, history: &mut History) {
        if self.system == "outbox" || !matches!(self.story, Story::Retrying | Story::Surge) {
            return;
        }
        let (destination, subscription) = self.subscription().unwrap_or((&self.name, ""));
        let labels = vec![
            ("job", "consumer"),
            ("messaging_system", if self.system == "sqs" { "aws_sqs" } else { self.system }),
            ("messaging_destination_name", destination),
            ("messaging_destination_subscription_name", subscription),
        ];
        let mut out = Writer { history, labels };
        let cause =
            [("error_type", "Timeout"), ("dependency", "payments"), ("contract_version", "v2")];
        out.foreign("messaging_consumer_retries_total", &cause, steady(0.5)).await;
        out.foreign("messaging_consumer_lost_locks_total", &[], steady(0.0)).await;
        out.foreign("messaging_consumer_duplicates_total", &[], steady(0.1)).await;
        for (bound, rate) in [("1", 1.0), ("10", 1.8), ("30", 2.0), ("+Inf", 2.0)] {
            let name = "messaging_process_duration_seconds_bucket";
            out.foreign(name, &[("le", bound)], steady(rate)).await;
        }
        out.foreign("messaging_process_duration_seconds_count", &[], steady(2.0)).await;
    }
}
