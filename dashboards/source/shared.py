"""Panels that several dashboards show, each for its own choice of queues."""

from . import links, states
from .panels import Panel, Query, across_queues, bars, graph, tile, top_queues
from .promql import ALL_SOURCES, QUEUE, Queues, count, first, labelled, not_applicable
from .style import (
    BAD,
    COUNT,
    GOOD,
    MUTED,
    NOTE,
    PER_MINUTE,
    PLAIN,
    SECONDS,
    SHARE,
    TEXT,
    UNKNOWN,
    WARN,
    Meaning,
    Steps,
    Unit,
)
from .tables import BAR, DEPLOYMENT, FILLED, MAX_ROWS, Figure, Label, Rank, table

ANY_IS_BAD: Steps = (GOOD, (1, BAD))
AGAINST_LIMIT: Steps = (GOOD, (0.8, WARN), (1, BAD))
STATES_HELP = (
    "Red needs a person now, purple cannot be read, orange can wait for working hours. "
    "Past its age objective, a queue is **Stalled** if its oldest message has not changed in "
    "5 minutes, **Catching up** if age or backlog is falling, **Abandoned** after 7 days, and "
    "otherwise **Falling behind**."
)
WITHOUT_BACKLOG = 'kind=~"topic|dead_letter_queue|replication_slot"'
INEXACT = "a bound or an estimate"
FAR_PAST = Meaning((10, 1e12), ">10×", BAD)
QUEUE_COLUMN = Label("queue", "Queue", link=links.to_queue(links.ROW), grows_from=220)
SOURCE_COLUMN = Label("source", "Source", 105, links.to_source())


def sources_down() -> Panel:
    state = states.source_state(ALL_SOURCES)
    return tile(
        "Sources down",
        "Brokers and databases that no replica can read, or whose exporter has stopped within "
        "the time range. Good is 0. Nothing in them is being watched: the Exporter dashboard "
        "gives the error, and `queuewatch check` the fix.",
        f"sum({state} > bool 0)",
        COUNT,
        steps=ANY_IS_BAD,
        loud=True,
        link=links.to_dashboard("Exporter"),
    )


def unknown_queues(queues: Queues, title: str = "Unknown queues") -> Panel:
    return tile(
        title,
        "Queues whose counts or age cannot be read. Good is 0. Their figures are missing from "
        "the other tiles and from totals, so do not take them for healthy: the Exporter "
        "dashboard lists them, and `queuewatch check` names a missing permission.",
        count(states.blind(queues), known=queues.info()),
        COUNT,
        steps=(GOOD, (1, UNKNOWN)),
        loud=True,
        link=links.to_dashboard("Exporter"),
    )


def worst_first(title: str, queues: Queues, dead_letters: str) -> Panel:
    each = queues.of_any_owner()
    no_backlog = each.once(each.info(WITHOUT_BACKLOG))
    failed_rows_unread = each.raw("detail_up", 'detail="failed_rows"') + " == 0"
    readable = each.once(
        f"{each.raw('queue_up')} == 1 unless ignoring (detail) {failed_rows_unread}"
    )

    def of_backlog(expression: str) -> str:
        return first(expression, not_applicable(no_backlog))

    def of_dead_letters(name: str) -> str:
        return first(each.value(name), not_applicable(readable))

    def leading(name: str) -> str:
        return f"topk by ({QUEUE}) (1, {each.value(name, 'reason')} > 0)"

    reason = first(
        leading("dead_lettered_recent_reason_messages"),
        leading("dead_letter_reason_messages"),
        on=QUEUE,
    )
    shown = "backlog_messages|oldest_message_age_seconds|dead_letter_messages"
    state = Figure("State", states.rank(queues), TEXT, 175, (PLAIN,), [*states.meanings()], FILLED)
    return table(
        title,
        f"The {MAX_ROWS} worst of the chosen queues. Good is all green. Open a queue by its "
        f"name. {STATES_HELP} Trend is the backlog's change over 5 minutes, and New covers 10. "
        "≈ marks a row with a bound or an estimate, and a dash a figure that does not apply.",
        [
            state,
            QUEUE_COLUMN,
            SOURCE_COLUMN,
            Label("owner", "Owner", 105),
            Figure("Oldest", of_backlog(each.value("oldest_message_age_seconds")), SECONDS, 95),
            Figure(
                "Of objective",
                of_backlog(states.share_of_objective(each)),
                SHARE,
                135,
                AGAINST_LIMIT,
                [FAR_PAST],
                BAR,
            ),
            Figure("Backlog", of_backlog(each.value("backlog_messages")), width=85),
            Figure(
                "Trend",
                of_backlog(f"60 * {each.slope('backlog_messages')}"),
                Unit(PER_MINUTE.name, 0),
                100,
                (GOOD, (0, WARN)),
                [Meaning((-0.5, 0.5), "steady", MUTED)],
            ),
            Figure(dead_letters, of_dead_letters("dead_letter_messages"), width=105),
            Figure(
                "New",
                of_dead_letters("dead_lettered_recent_messages"),
                width=80,
                steps=(PLAIN, (1, WARN)),
            ),
            Label("reason", "Leading reason", 200),
            Figure(
                "≈",
                each.once(each.raw("inexact", f'metric=~"{shown}"')),
                width=50,
                meanings=[Meaning((1, 1), "≈", MUTED)],
                absent=" ",
            ),
            *DEPLOYMENT,
        ],
        labels_from=[f"topk by ({QUEUE}) (1, {each.once(queues.info(), 'owner')})", reason],
        rank=Rank(state, QUEUE),
        empty="Unknown: no exporter reports such a queue",
    )


def captioned(figure: str, caveats: dict[str, str], otherwise: str) -> list[Query]:
    """A tile's figure, named after the first caveat whose expression gives anything."""
    conditions = {text: f"0 * count({condition})" for text, condition in caveats.items()}
    captions = [
        labelled(condition, "caption", text)
        for text, condition in (conditions | {otherwise: "vector(0)"}).items()
    ]
    return [
        Query(f"{figure} + on () group_left (caption) {first(*captions, on='')}", "{{caption}}")
    ]


def total(
    title: str, description: str, queues: Queues, name: str, steps: Steps = (PLAIN,)
) -> Panel:
    """A sum that says when it leaves queues out or holds an estimate."""
    caveats = {
        "some are unreadable": f"{queues.value('queue_up')} == 0",
        INEXACT: queues.once(queues.raw("inexact", f'metric="{name}"')),
    }
    all_up = f"max({states.source_state(ALL_SOURCES)}) == 0"
    no_such_queue = not_applicable(f"{all_up} unless on () {queues.info()}")
    figure = captioned(first(f"sum({queues.value(name)})", no_such_queue), caveats, "in all")
    return tile(title, description, figure, COUNT, steps=steps, dash="none watched")


def oldest(title: str, advice: str, queues: Queues) -> Panel:
    return top_queues(
        title,
        "Age of the oldest waiting message, in the queues where it peaked highest. Good is low "
        f"and flat; a straight climb is a stall. {advice} Backlogs abandoned for over 7 days "
        "are left out, since they would flatten the rest.",
        queues.top("oldest_message_age_seconds", keep=f"< {states.ABANDONED_SECONDS}"),
        SECONDS,
    )


def flow(arrivals: str, departures: str, advice: str, queues: Queues, *more: Query) -> Panel:
    panel = graph(
        f"{arrivals} and {departures.lower()}",
        "Messages a minute, over the chosen queues whose flow can be read. Good is the two "
        f"lines together. {advice}",
        [
            *more,
            Query(queues.per_minute("enqueued_total"), arrivals, NOTE),
            Query(queues.per_minute("dequeued_total"), departures, GOOD),
        ],
        PER_MINUTE,
        empty="No flow reported",
    )
    return across_queues(panel)


def new_dead_letters(title: str, queues: Queues) -> Panel:
    return top_queues(
        title,
        "Arrivals in the 10 minutes before each point, in the queues that had most. Good is 0. "
        "Open the queue for the reason, and fix the cause before you replay anything.",
        queues.top("dead_lettered_recent_messages"),
        COUNT,
    )


def reasons(title: str, expression: str) -> Panel:
    return bars(
        title,
        "What is held now, by the reason that the broker or the row gives; SQS gives none. Good "
        "is nothing. Fix the largest cause first. `queuewatch dlq SOURCE QUEUE` shows examples "
        "without touching them.",
        Query(expression, "{{reason}}"),
        COUNT,
        WARN,
        empty="No reasons reported",
    )
