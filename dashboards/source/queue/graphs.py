"""The queue over time."""

from .. import shared
from ..consumers import SILENT
from ..panels import Panel, Query, graph, tile
from ..promql import peak
from ..style import BAD, BYTES, COUNT, GOOD, MUTED, NOTE, PER_MINUTE, PLAIN, SECONDS, WARN, Meaning
from .scope import CONSUMERS, NOT_REPORTED, THIS, dead_letters


def waiting() -> list[Panel]:
    def percentile(which: int) -> str:
        return THIS.once(THIS.raw("message_age_seconds", f'percentile="{which}"'))

    dead_lettered = (
        f"rate({THIS.raw('dead_lettered_total')}[$__rate_interval])"
        f" and {THIS.raw('dead_letter_messages')}"
    )
    return [
        graph(
            "Age against its objective",
            "How long waiting messages have been due. Good is under the dashed line. If only "
            "the oldest climbs, one message or session is stuck; if all do, check the consumer. "
            "SQS gives no percentiles. A gap is unknown.",
            [
                Query(THIS.value("oldest_message_age_seconds"), "Oldest", WARN),
                Query(percentile(95), "p95", "yellow"),
                Query(percentile(50), "p50", NOTE),
                Query(THIS.value("objective_age_seconds"), "Objective", BAD, limit=True),
            ],
            SECONDS,
            empty=NOT_REPORTED,
        ),
        graph(
            "Backlog over time",
            "In flight is part of the backlog; scheduled and in transfer are not. Good is flat "
            "or draining. A backlog with nothing in flight has no consumer, and a rise in "
            "scheduled messages may be retries backing off.",
            [
                Query(THIS.value("backlog_messages"), "Backlog", NOTE),
                Query(THIS.value("in_flight_messages"), "In flight", GOOD),
                Query(THIS.value("scheduled_messages"), "Scheduled", "yellow"),
                Query(THIS.value("transfer_messages"), "In transfer", MUTED),
            ],
            COUNT,
            empty=NOT_REPORTED,
        ),
        shared.flow(
            "Arrivals",
            "Departures",
            "If departures stop, check the consumer; if arrivals jump, the producer.",
            THIS,
            Query(f"60 * {THIS.once(dead_lettered)}", "Dead-lettered", WARN),
        ),
    ]


def failing() -> list[Panel]:
    recent = dead_letters("dead_lettered_recent_reason_messages", "reason")
    held = dead_letters("dead_letter_reason_messages", "reason")
    return [
        graph(
            "New dead letters, by reason",
            "Arrivals in the 10 minutes before each point, in all and by reason. Good is 0, and "
            "the dashed line pages. Compare the start with your deployments and with outages of "
            "what the consumer calls.",
            [
                Query(f"sum({dead_letters('dead_lettered_recent_messages')})", "All", PLAIN),
                Query(f"sum by (reason) ({recent})", "{{reason}}"),
                Query(
                    f"min({dead_letters('objective_dead_letter_surge')})", "Surge", BAD, limit=True
                ),
            ],
            COUNT,
            empty=NOT_REPORTED,
        ),
        shared.reasons("Held, by reason", f"sum by (reason) ({held})"),
        graph(
            "Dead letters held",
            "Good is 0. During a replay it should fall while new dead letters stay at 0; if "
            "they rise again, stop. Those that could not be forwarded point to a missing, full "
            "or disabled destination.",
            [
                Query(f"sum({dead_letters('dead_letter_messages')})", "Held", WARN),
                Query(THIS.value("transfer_dead_letter_messages"), "Not forwarded", NOTE),
            ],
            COUNT,
            empty=NOT_REPORTED,
        ),
        tile(
            "Deadlines",
            "The age of the oldest dead letter, and when the first would expire; on Service Bus "
            "none does. Good is a decision within a day. Replay or save them before they expire.",
            [
                Query(f"max({dead_letters('dead_letter_oldest_age_seconds')})", "oldest held"),
                Query(
                    f"min({dead_letters('dead_letter_expiry_timestamp_seconds')}) - time()",
                    "until one expires",
                ),
            ],
            SECONDS,
            meanings=[Meaning((0, 0), "none", PLAIN)],
        ),
    ]


def retries() -> list[Panel]:
    causes = CONSUMERS.retries("error_type", "dependency", "contract_version")
    return [
        graph(
            "Waiting for a retry",
            "Messages that wait for another attempt, by attempt. Good is few, and mostly early "
            "attempts. If later attempts pile up, a dependency is down and dead letters will "
            "follow: find it in the next graph.",
            [Query(THIS.value("retrying_messages", "attempt"), "Attempt {{attempt}}")],
            COUNT,
            empty="No retries reported",
            stacked=True,
        ),
        graph(
            "Retries by cause",
            "Redeliveries that the broker shows, and the consumer's retries by error, dependency "
            "and contract version. Good is low and flat. For one dependency, open its circuit "
            "breaker; for one version, roll back its producer.",
            [
                Query(THIS.per_minute("redelivered_total"), "Redelivered", PLAIN),
                Query(f"60 * {causes}", "{{error_type}} {{dependency}} {{contract_version}}"),
            ],
            PER_MINUTE,
            empty="No retries reported",
        ),
        graph(
            "Processing time against the lock",
            "How long the consumer takes over one message. Good is under half of the lock "
            "duration or visibility timeout. Past it, messages are delivered twice: renew the "
            "lock, lengthen it or do less per message.",
            [
                Query(CONSUMERS.processing_time(0.95), "p95", "yellow"),
                Query(CONSUMERS.processing_time(0.5), "p50", NOTE),
                Query(THIS.value("lock_duration_seconds"), "Lock", BAD, limit=True),
            ],
            SECONDS,
            empty=SILENT,
        ),
    ]


def duplicates() -> list[Panel]:
    return [
        graph(
            "Lost locks",
            "Messages whose lock or visibility timeout ran out during processing, as the "
            "consumer reports them. Good is 0. Each is processed again, so check processing "
            "time and prefetch.",
            [Query(f"60 * {CONSUMERS.lost_locks()}", "Lost locks", BAD)],
            PER_MINUTE,
            empty=SILENT,
        ),
        graph(
            "Duplicates prevented",
            "Copies that the broker, an inbox or the consumer stopped. Good is a trickle, which "
            "shows that the protection works. For a jump, look for lost locks or a dispatcher "
            "that sends rows again.",
            [
                Query(THIS.per_minute("duplicates_dropped_total"), "By broker or inbox", NOTE),
                Query(f"60 * {CONSUMERS.duplicates()}", "By the consumer", GOOD),
            ],
            PER_MINUTE,
            empty=SILENT,
        ),
        graph(
            "Size",
            "Bytes held, dead letters included. Good is far under the limit, at which the broker "
            "refuses new messages; the limit is drawn once a tenth of it is used. Drain the "
            "queue, clear dead letters or raise the limit.",
            [
                Query(THIS.value("size_bytes"), "Size", NOTE),
                Query(
                    THIS.once(
                        f"{THIS.raw('size_limit_bytes')} and 10 * {peak(THIS.raw('size_bytes'))}"
                        f" > {THIS.raw('size_limit_bytes')}"
                    ),
                    "Limit",
                    BAD,
                    limit=True,
                ),
            ],
            BYTES,
            empty=NOT_REPORTED,
        ),
    ]
