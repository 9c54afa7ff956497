use std::collections::BTreeSet;

use super::{Metric, metric};
use crate::model::QueueReport;

/// Each also has the labels `system`, `source` and `queue`.
pub static QUEUE_METRICS: &[Metric<QueueReport>] = &[
    metric(
        "queue_info",
        &["kind", "owner", "runbook_url", "alerts", "topic"],
        "1 for each known queue, also while it is unreadable. The kind is queue, topic, subscription, dead_letter_queue, outbox, inbox or replication_slot.",
        |queue, out| {
            let [owner, runbook, topic] = [&queue.owner, &queue.runbook_url, &queue.topic]
                .map(|text| text.as_deref().unwrap_or_default());
            out.with(&[queue.kind.as_str(), owner, runbook, queue.alerts.as_str(), topic], true);
        },
    ),
    metric("queue_up", &[], "Whether the queue's counts could be read.", |queue, out| {
        out.with(&[], queue.up)
    }),
    metric(
        "detail_up",
        &["detail"],
        "Whether a detail could be read: age, percentiles, flow, retries, dead_letters, failed_rows or breakdown. Absent for one that does not apply.",
        |queue, out| {
            for (detail, outcome) in &queue.details {
                out.with(&[detail.as_str()], outcome.is_ok());
            }
        },
    ),
    metric(
        "inexact",
        &["metric"],
        "1 while that metric is a bound or an estimate for this queue.",
        |queue, out| out.flags(queue.inexact.iter().map(|figure| figure.as_str())),
    ),
    metric(
        "queue_status",
        &["status"],
        "1 while the broker reports anything but active and available.",
        |queue, out| out.flags(queue.status),
    ),
    metric(
        "backlog_messages",
        &[],
        "Messages that are due and not yet settled: active on Service Bus, visible plus in flight on SQS, pending in a table.",
        |queue, out| out.known(queue.backlog),
    ),
    metric(
        "in_flight_messages",
        &[],
        "The part of the backlog that consumers hold.",
        |queue, out| out.known(queue.in_flight),
    ),
    metric(
        "scheduled_messages",
        &[],
        "Messages that are not due yet. They are not part of the backlog.",
        |queue, out| out.known(queue.scheduled),
    ),
    metric(
        "transfer_messages",
        &[],
        "Messages on their way to another entity. They are not part of the backlog.",
        |queue, out| out.known(queue.transfer),
    ),
    metric(
        "backlog_by_type_messages",
        &["message_type"],
        "The backlog of a table by its breakdown column.",
        |queue, out| out.tally(&queue.breakdown),
    ),
    metric(
        "oldest_message_age_seconds",
        &[],
        "Age of the oldest backlog message when it was read, counted from when it fell due. 0 when empty.",
        |queue, out| out.known(queue.age.map(|age| age.seconds)),
    ),
    metric(
        "oldest_message_timestamp_seconds",
        &[],
        "When the oldest backlog message fell due. It stands still while the queue is stalled, and is absent when empty.",
        |queue, out| out.known(queue.age.and_then(|age| age.since)),
    ),
    metric(
        "message_age_seconds",
        &["percentile"],
        "Age at the percentiles 50 and 95 of the backlog.",
        |queue, out| {
            if let Some(ages) = queue.percentiles {
                out.with(&["50"], ages.p50);
                out.with(&["95"], ages.p95);
            }
        },
    ),
    metric(
        "expiry_timestamp_seconds",
        &[],
        "When the first backlog message would be lost. Absent when none will be.",
        |queue, out| out.known(queue.age.and_then(|age| age.expires)),
    ),
    metric("enqueued_total", &[], "Arrivals seen since start-up.", |queue, out| {
        out.known(queue.flow.enqueued)
    }),
    metric(
        "dequeued_total",
        &[],
        "Departures seen since start-up: consumer or dispatcher throughput.",
        |queue, out| out.known(queue.flow.dequeued),
    ),
    metric(
        "retrying_messages",
        &["attempt"],
        "Messages that wait for another attempt.",
        |queue, out| out.tally(&queue.retrying),
    ),
    metric(
        "redelivered_total",
        &[],
        "Deliveries since start-up that did not settle their message.",
        |queue, out| out.known(queue.flow.redelivered),
    ),
    metric(
        "duplicates_dropped_total",
        &[],
        "Duplicates that the broker or an inbox stopped since start-up.",
        |queue, out| out.known(queue.flow.duplicates_dropped),
    ),
    metric(
        "dead_letter_messages",
        &[],
        "Dead letters held: both dead-letter subqueues, the depth of a queue that serves as a dead-letter queue, or rows that failed for good.",
        |queue, out| out.known(queue.dead_letters.held),
    ),
    metric(
        "transfer_dead_letter_messages",
        &[],
        "The part of the dead letters that could not be forwarded.",
        |queue, out| out.known(queue.dead_letters.transfer),
    ),
    metric(
        "dead_lettered_total",
        &[],
        "New dead letters seen since start-up. A replay or a purge never adds to it.",
        |queue, out| out.known(queue.dead_letters.total),
    ),
    metric(
        "dead_lettered_recent_messages",
        &[],
        "New dead letters in the last 10 minutes. A rise seen after a gap is spread over the gap.",
        |queue, out| out.known(queue.dead_letters.recent),
    ),
    metric(
        "dead_letter_reason_messages",
        &["reason"],
        "Dead letters held, by reason.",
        |queue, out| out.tally(&queue.dead_letters.reasons),
    ),
    metric(
        "dead_lettered_recent_reason_messages",
        &["reason"],
        "New dead letters in the last 10 minutes, by reason.",
        |queue, out| out.tally(&queue.dead_letters.recent_reasons),
    ),
    metric(
        "dead_letter_oldest_age_seconds",
        &[],
        "Age of the oldest dead letter: from the first send on Service Bus, from the move on SQS. 0 when there is none.",
        |queue, out| out.known(queue.dead_letters.oldest_age),
    ),
    metric(
        "dead_letter_expiry_timestamp_seconds",
        &[],
        "When the first dead letter would be lost. Absent when none will be.",
        |queue, out| out.known(queue.dead_letters.expires),
    ),
    metric(
        "dead_letter_route_info",
        &["dead_letter_queue"],
        "1 for each other queue that takes this queue's dead letters.",
        |queue, out| out.flags(queue.routes.iter().map(|route| &**route)),
    ),
    metric("size_bytes", &[], "Bytes held.", |queue, out| out.known(queue.size_bytes)),
    metric(
        "size_limit_bytes",
        &[],
        "Bytes at which the broker refuses new messages.",
        |queue, out| out.known(queue.settings.size_limit_bytes),
    ),
    metric(
        "in_flight_limit_messages",
        &[],
        "The broker's quota of messages in flight.",
        |queue, out| out.known(queue.settings.in_flight_limit),
    ),
    metric(
        "lock_duration_seconds",
        &[],
        "How long a consumer may hold a message: the lock duration or the visibility timeout.",
        |queue, out| out.known(queue.settings.lock_duration),
    ),
    metric(
        "delivery_limit",
        &[],
        "Deliveries after which a message is dead-lettered.",
        |queue, out| out.known(queue.settings.delivery_limit),
    ),
    metric(
        "retention_seconds",
        &[],
        "How long a message lives. Absent when that is for ever.",
        |queue, out| out.known(queue.settings.retention),
    ),
    metric(
        "replication_slot_lag_bytes",
        &[],
        "Write-ahead log that the slot's reader has not confirmed.",
        |queue, out| out.known(queue.slot.and_then(|slot| slot.lag_bytes)),
    ),
    metric(
        "replication_slot_active",
        &[],
        "Whether a reader is connected to the slot.",
        |queue, out| out.known(queue.slot.map(|slot| slot.active)),
    ),
    metric(
        "replication_slot_lost",
        &[],
        "Whether log that the slot needs has been removed.",
        |queue, out| out.known(queue.slot.map(|slot| slot.lost)),
    ),
    metric(
        "objective_age_seconds",
        &[],
        "How long a message may wait: the max_age in force.",
        |queue, out| out.known(queue.objective_age),
    ),
    metric(
        "objective_dead_letter_surge",
        &[],
        "New dead letters in 10 minutes that page: the dead_letter_surge in force.",
        |queue, out| out.known(queue.objective_surge),
    ),
    metric("audit_finding", &["check"], "1 for each unsafe setting.", |queue, out| {
        let checks: BTreeSet<_> = queue.findings.iter().map(|finding| finding.check).collect();
        out.flags(checks);
    }),
];
