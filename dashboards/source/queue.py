"""One queue: how bad, since when, whose, why, and whether it is getting better."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard, QueryVariable
from grafana_foundation_sdk.models.dashboard import VariableHide

from . import links, shared, states
from .consumers import SILENT, Consumers
from .page import Line, filters, page, several, variable
from .panels import DATASOURCE, Panel, Query, graph, tile
from .promql import (
    QUEUE,
    TARGETS,
    Queues,
    chosen,
    constant,
    first,
    labelled,
    not_applicable,
    peak,
    selector,
)
from .style import (
    BAD,
    BYTES,
    COUNT,
    GOOD,
    MUTED,
    NOTE,
    PER_MINUTE,
    PLAIN,
    SECONDS,
    TEXT,
    WARN,
    Meaning,
    Unit,
)
from .tables import DEPLOYMENT, Figure, Label, table

_SOURCE = Queues((*TARGETS, 'source="$source"'), by_owner=False)
THIS = _SOURCE.where('queue="$queue"')
# The queues that take this one's dead letters, as on SQS.
ROUTED = _SOURCE.where('queue=~"$dead_letter_queue"')
CONSUMERS = Consumers(
    THIS, ['messaging_destination_name="$queue"', 'messaging_destination_name="$topic"']
)
READABLE = f"{THIS.value('queue_up')} == 1"
NO_BACKLOG = not_applicable(THIS.once(THIS.info(shared.WITHOUT_BACKLOG)))
NOT_REPORTED = "Not reported"


def _hidden_variables() -> list[QueryVariable]:
    routes = several(variable("dead_letter_queue", THIS.raw("dead_letter_route_info")))
    return [
        each.hide(VariableHide.HIDE_VARIABLE) for each in (routes, variable("topic", THIS.info()))
    ]


def _dead_letters(name: str, *labels: str) -> str:
    return first(THIS.value(name, *labels), ROUTED.value(name, *labels))


def _marked(name: str, caption: str) -> list[Query]:
    figure = first(THIS.value(name), NO_BACKLOG)
    inexact = THIS.raw("inexact", f'metric="{name}"')
    return shared.captioned(figure, {shared.INEXACT: inexact}, caption)


def _dead_letter_figure(name: str, caption: str) -> list[Query]:
    failed_rows = THIS.raw("detail_up", 'detail="failed_rows"')
    unread = f"{_dead_letters('queue_up')} == 0 or {THIS.once(failed_rows)} == 0"
    figure = first(f"sum({_dead_letters(name)})", not_applicable(f"count({READABLE})"))
    inexact = first(*(each.raw("inexact", f'metric="{name}"') for each in (THIS, ROUTED)))
    caveats = {shared.INEXACT: inexact}
    return shared.captioned(f"({figure} unless on () ({unread}))", caveats, caption)


def _tiles() -> list[Panel]:
    backlog, slope = THIS.value("backlog_messages"), THIS.slope("backlog_messages")
    drain = first(f"{backlog} == 0", f"{backlog} / (-{slope} > 0)", constant(slope, -1), NO_BACKLOG)
    return [
        tile(
            "State",
            f"Good is green. {shared.STATES_HELP} Start with the runbook below.",
            states.rank(THIS),
            TEXT,
            meanings=states.meanings(),
            loud=True,
            size=26,
        ),
        tile(
            "Oldest message",
            "How long the oldest message has been due, which is since when the queue has been "
            "behind. Good is well under the objective in the graph below. If not, check the "
            "consumer.",
            _marked("oldest_message_age_seconds", "since it fell due"),
            SECONDS,
        ),
        tile(
            "Backlog",
            "Messages that are due and not settled. Good is whatever clears in time, so judge "
            "it by age and by the time to drain.",
            _marked("backlog_messages", "waiting or in flight"),
            COUNT,
        ),
        tile(
            "Time to drain",
            "When the backlog would be gone at the pace of the last 5 minutes. Good is empty or "
            "short. If an overdue queue is not draining, add consumers or fix what stops them.",
            [Query(drain, "at the present pace")],
            SECONDS,
            meanings=[Meaning((0, 0), "empty", GOOD), Meaning((-1, -1), "not draining", PLAIN)],
        ),
        tile(
            "New dead letters",
            "Arrivals in the last 10 minutes, here or in this queue's dead-letter queue, which "
            "others may share. Good is 0. Find the reason below.",
            _dead_letter_figure("dead_lettered_recent_messages", "in 10 minutes"),
            COUNT,
            steps=(PLAIN, (1, WARN)),
        ),
        tile(
            "Dead letters",
            "Held here or in this queue's dead-letter queue, which others may share. Good is 0. "
            "Fix the cause, replay a small batch, watch, then replay the rest.",
            _dead_letter_figure("dead_letter_messages", "held"),
            COUNT,
        ),
    ]


def _about() -> Panel:
    info = THIS.once(THIS.info(), "kind", "owner", "alerts", "runbook_url")

    def setting(title: str, expression: str, unit: Unit = SECONDS) -> Figure:
        return Figure(title, expression, unit, 110, absent=" ")

    return table(
        "",
        "Whose queue this is and how it is set up. Good is an owner and a runbook: set them "
        "under `queues:` in the configuration.",
        [
            Label("owner", "Owner", 130),
            Label("runbook_url", "Runbook", link=links.to_cell()),
            shared.SOURCE_COLUMN,
            Label("kind", "Kind", 150),
            Label("alerts", "Alerts", 80),
            Label("status", "Broker status", 130),
            Label(
                "dead_letter_queue",
                "Dead letters go to",
                link=links.to_queue(links.ROW, "dead_letter_queue"),
            ),
            setting("Objective", THIS.value("objective_age_seconds")),
            setting("Lock", THIS.value("lock_duration_seconds")),
            setting("Deliveries", THIS.value("delivery_limit"), COUNT),
            setting("Retention", THIS.value("retention_seconds")),
            setting("Expiry in", f"{THIS.value('expiry_timestamp_seconds')} - time()"),
            *DEPLOYMENT,
        ],
        labels_from=[
            f"topk by ({QUEUE}) (1, {info})",
            THIS.value("queue_status", "status"),
            THIS.value("dead_letter_route_info", "dead_letter_queue"),
        ],
    )


def _waiting() -> list[Panel]:
    def percentile(which: int) -> str:
        return THIS.once(THIS.raw("message_age_seconds", f'percentile="{which}"'))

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
            "Backlog",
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
        ),
    ]


def _dead() -> list[Panel]:
    recent = _dead_letters("dead_lettered_recent_reason_messages", "reason")
    held = _dead_letters("dead_letter_reason_messages", "reason")
    return [
        graph(
            "New dead letters",
            "Arrivals in the 10 minutes before each point, in all and by reason. Good is 0, and "
            "the dashed line pages. Compare the start with your deployments and with outages of "
            "what the consumer calls.",
            [
                Query(f"sum({_dead_letters('dead_lettered_recent_messages')})", "All", PLAIN),
                Query(f"sum by (reason) ({recent})", "{{reason}}"),
                Query(
                    f"min({_dead_letters('objective_dead_letter_surge')})", "Surge", BAD, limit=True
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
                Query(f"sum({_dead_letters('dead_letter_messages')})", "Held", WARN),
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
                Query(f"max({_dead_letters('dead_letter_oldest_age_seconds')})", "oldest held"),
                Query(
                    f"min({_dead_letters('dead_letter_expiry_timestamp_seconds')}) - time()",
                    "until one expires",
                ),
            ],
            SECONDS,
        ),
    ]


def _retries() -> list[Panel]:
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
                Query(f"60 * {THIS.rate('redelivered_total')}", "Redelivered", PLAIN),
                Query(f"60 * {causes}", "{{error_type}} {{dependency}} {{contract_version}}"),
            ],
            PER_MINUTE,
            empty=SILENT,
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


def _duplicates() -> list[Panel]:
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
                Query(f"60 * {THIS.rate('duplicates_dropped_total')}", "By broker or inbox", NOTE),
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


def _notes() -> Panel:
    def note(kind: str, series: str, label: str, keep: str = "") -> str:
        named = f'label_replace({THIS.once(series, label)} {keep}, "what", "$1", "{label}", "(.*)")'
        return labelled(f"max by (what) ({named})", "note", kind)

    return table(
        "Unsafe settings and limits of these figures",
        "Audit findings, details that cannot be read, and metrics that are a bound or an "
        "estimate. Good is no unsafe setting. `queuewatch check` gives each one's consequence "
        "and fix.",
        [Label("note", "Note", 220), Label("what", "Subject")],
        labels_from=[
            first(
                note("Unsafe setting", THIS.raw("audit_finding"), "check"),
                note("Cannot be read", THIS.raw("detail_up"), "detail", "== 0"),
                note("A bound or an estimate", THIS.raw("inexact"), "metric"),
            )
        ],
        empty="None reported",
    )


def _firing() -> AnnotationQuery:
    """Marks the graphs where the rules are loaded, and is harmless where they are not."""
    alerts = selector(
        "ALERTS",
        *chosen("cluster", "namespace"),
        'source="$source"',
        'queue="$queue"',
        *states.FIRING,
        'severity="critical"',
    )
    annotation = AnnotationQuery().name("Pages").datasource(DATASOURCE).enable(True)
    return annotation.icon_color(BAD).expr(alerts).title_format("{{alertname}}")


def dashboard() -> Dashboard:
    return page(
        "Queue",
        "One queue: age against its objective, backlog, flow, dead letters, retries and size.",
        [*filters(one_queue=True), *_hidden_variables()],
        [
            Line(4, _tiles(), (5, 4, 4, 4, 4, 3)),
            Line(3, [_about()]),
            Line(8, _waiting()),
            "Dead letters",
            Line(8, _dead(), (8, 7, 6, 3)),
            "Consumer",
            Line(7, _retries()),
            Line(7, _duplicates()),
            Line(6, [_notes()]),
        ],
    ).annotation(_firing())
