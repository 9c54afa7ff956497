"""Outbox tables and replication slots."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from . import shared
from .page import Line, filters, page
from .panels import Panel, Query, across_queues, bars, graph, tile, top_queues
from .promql import ALL_SOURCES, ONLY_TABLES, OUTBOXES, SOURCE, TABLES, highest, peak
from .states import share_of_objective
from .style import BYTES, COUNT, NOTE, PER_MINUTE, PLAIN, SECONDS, SHARE, WARN, Unit

NO_BREAKDOWN = "No message types reported"


def _tiles() -> list[Panel]:
    return [
        tile(
            "Lag against objective",
            "The worst table's lag as a share of its `max_age`. Good is under 80%. Past 100%, "
            "find the table below and check that its dispatcher runs.",
            f"max({share_of_objective(TABLES)})",
            SHARE,
            steps=shared.AGAINST_LIMIT,
            meanings=[shared.FAR_PAST],
            loud=True,
        ),
        shared.total(
            "Pending rows",
            "Outbox and inbox rows that are due and not done. Good is small and steady. If it grows, "
            "compare written with dispatched below.",
            TABLES,
            "backlog_messages",
        ),
        tile(
            "Dispatched",
            "Rows that leave the chosen outboxes. Good is as many as are written. At 0 with rows "
            "pending, restart the dispatcher or look for a lock that it waits on.",
            [Query(OUTBOXES.per_minute("dequeued_total"), "where flow is read")],
            Unit(PER_MINUTE.name, 0),
        ),
        shared.total(
            "Failed in 10 minutes",
            "Rows that have just failed for good, and whose message was never sent. Good is 0. "
            "Find the reason below.",
            TABLES,
            "dead_lettered_recent_messages",
            (PLAIN, (1, WARN)),
        ),
        shared.total(
            "Failed rows",
            "Rows that failed for good and wait for a decision. Good is 0. Fix the cause, then "
            "set a few of them to pending again.",
            TABLES,
            "dead_letter_messages",
        ),
        shared.unknown_queues(TABLES, "Unknown tables"),
    ]


def _dispatch() -> list[Panel]:
    return [
        shared.oldest("Lag", "Check that the dispatcher runs and reaches the broker.", TABLES),
        top_queues(
            "Lag of the median row",
            "Half of the pending rows have waited longer. Good is a few seconds. If this stays "
            "low while the lag climbs, only a few rows are stuck: look at the oldest.",
            TABLES.top("message_age_seconds", 'percentile="50"'),
            SECONDS,
        ),
        shared.flow(
            "Written",
            "Dispatched",
            "If dispatch is flat below what is written, raise the batch size or poll more often.",
            OUTBOXES,
        ),
    ]


def _pending() -> list[Panel]:
    name, label = "backlog_by_type_messages", "message_type"
    by_type = TABLES.total_by(label, name)
    peaks = f"sum by ({label}) ({TABLES.peaks(peak(TABLES.raw(name)), label)})"
    advice = (
        "Good is every type near 0. If one type piles up alone, check its serializer, topic and "
        "permissions. It needs a breakdown column in the table's configuration."
    )
    history = graph(
        "Pending by message type",
        f"The types that peaked highest. {advice}",
        [Query(highest(by_type, peaks, label), "{{message_type}}")],
        COUNT,
        empty=NO_BREAKDOWN,
        stacked=True,
    )
    return [
        top_queues(
            "Pending by table",
            "The tables whose backlog peaked highest. Good is flat, or a batch that drains. For "
            "one that keeps growing, check its dispatcher.",
            TABLES.top("backlog_messages"),
            COUNT,
        ),
        across_queues(history),
        bars(
            "Pending now, by message type",
            f"The largest types. {advice}",
            Query(by_type, "{{message_type}}"),
            COUNT,
            NOTE,
            empty=NO_BREAKDOWN,
        ),
    ]


def _failures() -> list[Panel]:
    retries = graph(
        "Waiting for a retry",
        "Rows that have failed and will be tried again, by attempt. Good is none. If later "
        "attempts pile up, check that the broker is reachable and accepts them.",
        [Query(TABLES.total_by("attempt", "retrying_messages"), "Attempt {{attempt}}")],
        COUNT,
        empty="No retries reported",
        stacked=True,
    )
    return [
        across_queues(retries),
        shared.new_dead_letters("Newly failed rows", TABLES),
        shared.reasons(
            "Failed rows, by reason", TABLES.total_by("reason", "dead_letter_reason_messages")
        ),
    ]


def _replication() -> list[Panel]:
    replica_lag = ALL_SOURCES.raw("source_replica_lag_seconds")
    return [
        top_queues(
            "Replication slot lag",
            "Log that a slot's reader, such as Debezium, has not confirmed. Good is small and "
            "flat. A steady climb fills the database's disk: restart the reader.",
            TABLES.top("replication_slot_lag_bytes"),
            BYTES,
            empty="No slots reported",
        ),
        graph(
            "Read replica lag",
            "How far the replica that queuewatch reads trails its primary. Good is under a few "
            "seconds. Beyond that, the figures above describe the past: read the primary.",
            [Query(f"max by ({SOURCE}) ({replica_lag})", "{{source}}")],
            SECONDS,
            empty="No replicas reported",
        ),
    ]


def dashboard() -> Dashboard:
    return page(
        "Outbox",
        "Outbox lag, dispatcher throughput, failed rows and message types.",
        filters(ONLY_TABLES),
        [
            Line(4, _tiles()),
            Line(6, [shared.worst_first("Tables and slots, worst first", TABLES, "Failed rows")]),
            Line(7, _dispatch()),
            "What is pending",
            Line(8, _pending()),
            "Failures",
            Line(8, _failures()),
            "Replication",
            Line(6, _replication()),
        ],
    )
