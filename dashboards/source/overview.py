"""Who needs a person now, then the path of a message in order."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from . import shared, states
from .consumers import SILENT, Consumers
from .page import Line, filters, page
from .panels import Panel, Query, across_queues, graph, tile, top_queues
from .promql import ALL_QUEUES, ALL_SOURCES, BROKERS, OUTBOXES, QUEUE, TABLES, TOP, count, first
from .style import COUNT, NOTE, PER_MINUTE, PLAIN, SHARE, WARN

STAGE = (4, 10, 10)


def _red(ranks: str) -> str:
    pages = ALL_QUEUES.info('alerts="page"')
    return f"({ranks}) >= {states.PAGE} and on ({QUEUE}) {pages}"


def _paging(title: str, description: str, ranks: str, needs: str) -> Panel:
    return tile(
        title,
        f"{description} Queues set to `alerts: ticket` or `off` are not counted.",
        count(_red(ranks), known=ALL_QUEUES.owned(ALL_QUEUES.raw(needs))),
        COUNT,
        steps=shared.ANY_IS_BAD,
        loud=True,
    )


def _tiles() -> list[Panel]:
    each = ALL_QUEUES.of_any_owner()
    return [
        tile(
            "Need a person now",
            "Sources that are down, and queues in any red state, which includes a page that is "
            "firing. Good is 0. Start at the top of the table.",
            count(
                first(_red(states.pressing(each)), f"{states.source_state(ALL_SOURCES)} > 0"),
                known=ALL_QUEUES.readable(),
            ),
            COUNT,
            steps=shared.ANY_IS_BAD,
            loud=True,
        ),
        _paging(
            "Overdue",
            "Queues past their age objective that are stalled or still falling behind. Good is "
            "0. Open the queue from the table, then check its consumer or dispatcher.",
            states.overdue(each),
            "oldest_message_age_seconds",
        ),
        _paging(
            "Dead-letter surges",
            "Queues whose new dead letters of the last 10 minutes have reached their "
            "`dead_letter_surge`. Good is 0. Find the leading reason in the table, and stop the "
            "cause before you replay.",
            states.surging(each),
            "dead_lettered_recent_messages",
        ),
        _paging(
            "Loss ahead",
            "Queues that are nearly full, disabled with a backlog or about to expire messages, "
            "and slots that are lost or unread. Good is 0. Act on these first: drain the queue, or "
            "raise the limit.",
            states.losing(each),
            "backlog_messages",
        ),
        shared.sources_down(),
        shared.unknown_queues(ALL_QUEUES),
    ]


def _outbox() -> list[Panel]:
    return [
        shared.total(
            "Pending rows",
            "Outbox and inbox rows that are due and not done. Good is small and steady. If it grows, open "
            "the Outbox dashboard.",
            TABLES,
            "backlog_messages",
        ),
        shared.oldest("Outbox lag", "Check that the dispatcher runs.", TABLES),
        shared.flow(
            "Written", "Dispatched", "If dispatch falls away, check the dispatcher.", OUTBOXES
        ),
    ]


def _broker() -> list[Panel]:
    return [
        shared.total(
            "Waiting messages",
            "Messages that are due and not settled. Good is whatever consumers clear in time, "
            "so judge it by the age beside it.",
            BROKERS,
            "backlog_messages",
        ),
        shared.oldest("Oldest message", "Open the queue from its line.", BROKERS),
        top_queues(
            "Largest backlogs",
            "The queues whose backlog peaked highest. Good is flat, or a batch that drains. For "
            "one that keeps growing, add consumers or find what slowed them.",
            BROKERS.top("backlog_messages"),
            COUNT,
        ),
    ]


def _consumer() -> list[Panel]:
    consumers = Consumers(BROKERS)
    share = f"({consumers.processing_time(0.95)}) / ({consumers.lock_duration()} > 0)"
    retries = graph(
        "Retries",
        "Redeliveries that brokers show, and retries and lost locks that applications report. "
        "Good is low and flat. A lasting rise is a failing dependency, long before any dead "
        "letter: a queue's dashboard names it.",
        [
            Query(BROKERS.per_minute("redelivered_total"), "Redelivered", NOTE),
            Query(f"60 * sum({consumers.retries()})", "Retried", WARN),
            Query(f"60 * sum({consumers.lost_locks()})", "Lost locks", "red"),
        ],
        PER_MINUTE,
    )
    processing = graph(
        "Processing time against the lock",
        "The 95th percentile as a share of the lock duration or visibility timeout, for the "
        "slowest consumers. Good is under half. At 100% messages are delivered twice: renew "
        "the lock, lengthen it or do less per message.",
        [Query(f"topk({TOP}, {share})", "{{queue}}")],
        SHARE,
        empty=SILENT,
        limit=1,
    )
    return [
        shared.flow("Arrived", "Settled", "If fewer settle, consumers are behind.", BROKERS),
        across_queues(retries),
        across_queues(processing),
    ]


def _dead_letters() -> list[Panel]:
    return [
        shared.total(
            "Held",
            "Dead letters and failed rows that wait for a decision. Good is 0. Replay or discard "
            "each, so that old ones do not hide new ones.",
            ALL_QUEUES,
            "dead_letter_messages",
            (PLAIN, (1, WARN)),
        ),
        shared.new_dead_letters("New dead letters", ALL_QUEUES),
        shared.reasons(
            "Held, by reason", ALL_QUEUES.total_by("reason", "dead_letter_reason_messages")
        ),
    ]


def dashboard() -> Dashboard:
    return page(
        "Overview",
        "What needs a person now, worst first, then the path from outbox to dead letters.",
        filters(),
        [
            Line(3, _tiles()),
            Line(12, [shared.worst_first("Queues, worst first", ALL_QUEUES, "Dead letters")]),
            "1. Outbox",
            Line(7, _outbox(), STAGE),
            "2. Broker",
            Line(7, _broker(), STAGE),
            "3. Consumer",
            Line(7, _consumer()),
            "4. Dead letters",
            Line(8, _dead_letters(), STAGE),
        ],
    )
