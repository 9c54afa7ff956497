"""The queue as it is now: tiles and tables."""

from .. import links, shared, states
from ..panels import Panel, Query, tile
from ..promql import QUEUE, constant, first, labelled, not_applicable
from ..style import COUNT, GOOD, PLAIN, SECONDS, TEXT, WARN, Meaning, Unit
from ..tables import DEPLOYMENT, Figure, Label, table
from .scope import NO_BACKLOG, ROUTED, THIS, dead_letters


def _marked(name: str, caption: str) -> list[Query]:
    figure = first(THIS.value(name), NO_BACKLOG)
    inexact = THIS.raw("inexact", f'metric="{name}"')
    return shared.captioned(figure, {shared.INEXACT: inexact}, caption)


def _dead_letter_figure(name: str, caption: str) -> list[Query]:
    failed_rows = THIS.raw("detail_up", 'detail="failed_rows"')
    unread = f"{dead_letters('queue_up')} == 0 or {THIS.once(failed_rows)} == 0"
    figure = first(f"sum({dead_letters(name)})", not_applicable(f"count({THIS.readable()})"))
    inexact = first(*(each.raw("inexact", f'metric="{name}"') for each in (THIS, ROUTED)))
    caveats = {shared.INEXACT: inexact}
    return shared.captioned(f"({figure} unless on () ({unread}))", caveats, caption)


def tiles() -> list[Panel]:
    backlog, slope = THIS.value("backlog_messages"), THIS.slope("backlog_messages")
    drain = first(
        f"{backlog} == 0",
        # A healthy backlog wobbles, and its slope would give a meaningless time.
        constant(f"{states.share_of_objective(THIS)} < 0.25", -2),
        f"{backlog} / (-{slope} > 0)",
        constant(slope, -1),
        NO_BACKLOG,
    )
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
            "When the backlog would be gone at the pace of the last 5 minutes. Good is keeping up, "
            "with age under a quarter of the objective. If it is not draining, add "
            "consumers or fix what stops them.",
            [Query(drain, "at the present pace")],
            SECONDS,
            meanings=[
                Meaning((0, 0), "empty", GOOD),
                Meaning((-2, -2), "keeping up", GOOD),
                Meaning((-1, -1), "not draining", WARN),
            ],
            size=26,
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


def about() -> Panel:
    info = THIS.once(THIS.info(), "kind", "owner", "alerts", "runbook_url")

    def setting(title: str, expression: str, unit: Unit = SECONDS) -> Figure:
        return Figure(title, expression, unit, absent=" ")

    return table(
        "About this queue",
        "Whose queue this is and how it is set up. Good is an owner and a runbook: set them "
        "under `queues:` in the configuration.",
        [
            Label("owner", "Owner", 140),
            Label("runbook_url", "Runbook", 320, links.to_cell()),
            shared.SOURCE_COLUMN,
            Label("kind", "Kind", 150),
            Label("alerts", "Alerts", 80),
            Label("status", "Broker status", 130),
            Label(
                "dead_letter_queue",
                "Dead letters go to",
                200,
                links.to_queue(links.ROW, "dead_letter_queue"),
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


def notes() -> Panel:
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
