"""One state for each queue and source.

Raw metrics are enough. Where the rules are loaded their finer judgement wins, so that a dashboard
does not contradict the page that led to it.
"""

from collections.abc import Iterator
from enum import IntEnum

from .promql import (
    PROCESS,
    QUEUE,
    SOURCE,
    TARGETS,
    TREND,
    Metrics,
    Queues,
    chosen,
    constant,
    first,
    selector,
)
from .style import BAD, GOOD, MUTED, NOTE, UNKNOWN, WARN, Meaning

ABANDONED_SECONDS = 7 * 24 * 3600
NEARLY_FULL = 0.9
EXPIRY_HORIZON_SECONDS = 3600

# A rank is a band, plus a state's place, plus a fraction that orders queues in the same state.
TICKET, BLIND, PAGE = 100, 300, 500
# The remainder by these moves a rank to the band that the queue's `alerts` setting allows.
DIVISORS = {"page": 1000, "ticket": PAGE - TICKET, "off": TICKET}


class State(IntEnum):
    OK = 0
    HOLDS_DEAD_LETTERS = 1
    NOT_ACTIVE = 2
    TICKET_FIRING = TICKET + 3
    ABANDONED = TICKET + 4
    AWAITING_VISIBILITY = TICKET + 5
    RETRIES_GROWING = TICKET + 6
    NEW_DEAD_LETTERS = TICKET + 7
    CATCHING_UP = TICKET + 8
    AGE_UNKNOWN = BLIND + 9
    UNREADABLE = BLIND + 10
    PAGE_FIRING = PAGE + 11
    SLOT_INACTIVE = PAGE + 12
    FALLING_BEHIND = PAGE + 13
    STALLED = PAGE + 14
    DEAD_LETTER_SURGE = PAGE + 15
    DISABLED = PAGE + 16
    NEARLY_FULL = PAGE + 17
    ABOUT_TO_EXPIRE = PAGE + 18
    SLOT_LOST = PAGE + 19

    @property
    def text(self) -> str:
        words = self.name.replace("_", " ").capitalize().replace("Dead letter ", "Dead-letter ")
        return "OK" if self is State.OK else words


RULES_TRENDS = {
    "abandoned": State.ABANDONED,
    "catching up": State.CATCHING_UP,
    "waiting out a visibility timeout": State.AWAITING_VISIBILITY,
    "falling behind": State.FALLING_BEHIND,
    "stalled": State.STALLED,
}
FIRING = ('alertname=~"Queuewatch.+"', 'alertstate="firing"')


def meanings() -> Iterator[Meaning]:
    colours = {0: NOTE, TICKET: WARN, BLIND: UNKNOWN, PAGE: BAD}
    for state in State:
        place = state % TICKET
        band = state - place
        ranks = [(int(state), state.text, GOOD if state is State.OK else colours[band])]
        if band == PAGE:
            ranks.append((TICKET + place, f"{state.text} (ticket)", WARN))
        if band:
            ranks.append((place, f"{state.text} (off)", MUTED))
        for rank, text, colour in ranks:
            yield Meaning((rank, rank + 0.95), text, colour)


def _fraction(expression: str) -> str:
    """Keeps the order of values from 0 up, within 0 to 0.9."""
    return f"(0.9 - 0.9 / (1 + ({expression})))"


def _ranked(state: State, severity: str) -> str:
    return f"{state:d} + {_fraction(severity)}"


def share_of_objective(queues: Queues) -> str:
    age, objective = (queues.raw("oldest_message_age_seconds"), queues.raw("objective_age_seconds"))
    return queues.once(f"{age} / {objective}")


def _from_rules(name: str, *matchers: str) -> str:
    """What the rules have found. It is empty where they are not loaded."""
    return f"max by ({QUEUE}) ({selector(name, *chosen('cluster', 'namespace'), *matchers)})"


def _firing(severity: str, state: State) -> str:
    alerts = _from_rules("ALERTS", *FIRING, f'severity="{severity}"')
    return constant(alerts, state)


def overdue(queues: Queues) -> str:
    """The rank of each queue that is past its age objective."""
    age, objective = queues.raw("oldest_message_age_seconds"), queues.raw("objective_age_seconds")
    backlog = queues.raw("backlog_messages")
    head = queues.raw("oldest_message_timestamp_seconds")
    # A wobble in a broker's count is no progress: the backlog must be on course to clear.
    clearing = f"predict_linear({backlog}[{TREND}], 6 * 3600) < 0"
    younger = f"deriv({head}[{TREND}]) > 1"
    trend = first(
        *(
            constant(_from_rules("queuewatch:late:state", f'state="{words}"'), state)
            for words, state in RULES_TRENDS.items()
        ),
        constant(queues.once(f"{head} < time() - {ABANDONED_SECONDS}"), State.ABANDONED),
        constant(queues.once(f"{clearing} or {younger}"), State.CATCHING_UP),
        constant(queues.once(f"deriv({head}[{TREND}]) > 0.1"), State.FALLING_BEHIND),
        constant(queues.above_zero("oldest_message_age_seconds"), State.STALLED),
    )
    late = queues.once(f"({age} > 0) / {objective} > 1")
    return f"({_fraction(late)} + {trend})"


def surging(queues: Queues) -> str:
    recent = queues.raw("dead_lettered_recent_messages")
    surge = queues.raw("objective_dead_letter_surge")
    usual = (
        f"{_from_rules('queuewatch:dead_letters:usual10m')} > 0 "
        f"unless {_from_rules('queuewatch:dead_letters:surge10m')}"
    )
    share = queues.once(f"({recent} > 0) / {surge} >= 1")
    return _ranked(State.DEAD_LETTER_SURGE, f"{share} unless ({usual})")


def losing(queues: Queues) -> str:
    """The rank of each queue that is about to lose or refuse messages."""
    shares = [
        f"({queues.raw(used)} > 0) / {queues.raw(limit)} >= {NEARLY_FULL}"
        for used, limit in [
            ("size_bytes", "size_limit_bytes"),
            ("in_flight_messages", "in_flight_limit_messages"),
        ]
    ]
    # Half of the message's life must be used, or a short life would always count.
    left = f"{queues.raw('expiry_timestamp_seconds')} - time() < {EXPIRY_HORIZON_SECONDS}"
    expiring = queues.once(f"({left}) < time() - {queues.raw('oldest_message_timestamp_seconds')}")
    habitual = _from_rules("queuewatch:expiry:habitual")
    disabled = queues.raw("queue_status", 'status=~"(?i)(receive_?)?disabled"')
    blocked = f"{queues.raw('backlog_messages')} > 0 and ignoring (status) {disabled}"
    return first(
        constant(queues.once(f"{queues.raw('replication_slot_lost')} == 1"), State.SLOT_LOST),
        constant(f"{expiring} unless {habitual}", State.ABOUT_TO_EXPIRE),
        _ranked(State.NEARLY_FULL, queues.once(" or ".join(shares))),
        _ranked(State.DISABLED, queues.once(blocked)),
        constant(f"{queues.value('replication_slot_active')} == 0", State.SLOT_INACTIVE),
    )


def _retries_growing(queues: Queues) -> str:
    """By a tenth in 5 minutes, from a number that is more than chance."""
    retrying = queues.raw("retrying_messages")
    now, before = (
        queues.once(f"sum without (attempt) ({series})")
        for series in (retrying, f"{retrying} offset {TREND}")
    )
    return _ranked(State.RETRIES_GROWING, f"{now} >= 10 unless {now} < 1.1 * {before}")


def blind(queues: Queues) -> str:
    """The rank of each queue whose counts or age no replica can read."""
    age_up = queues.once(queues.raw("detail_up", 'detail="age"'))
    return first(
        f"({queues.value('queue_up')} == 0) + {State.UNREADABLE:d}",
        f"({age_up} == 0) + {State.AGE_UNKNOWN:d}",
    )


def pressing(queues: Queues) -> str:
    """Every rank that can be red."""
    paging = _firing("critical", State.PAGE_FIRING)
    return first(losing(queues), surging(queues), overdue(queues), paging)


def rank(queues: Queues) -> str:
    """Every queue's rank: the higher, the worse."""
    each = queues.of_any_owner()
    state = first(
        pressing(each),
        blind(each),
        _ranked(State.NEW_DEAD_LETTERS, each.above_zero("dead_lettered_recent_messages")),
        _retries_growing(each),
        _firing("warning", State.TICKET_FIRING),
        constant(each.value("queue_status"), State.NOT_ACTIVE),
        _ranked(State.HOLDS_DEAD_LETTERS, each.above_zero("dead_letter_messages")),
        _fraction(each.above_zero("oldest_message_age_seconds")),
    )
    divisors = " or ".join(
        queues.info(f'alerts="{setting}"') + f" * {divisor}"
        for setting, divisor in DIVISORS.items()
    )
    untroubled = f"{State.OK:d} * {each.once(queues.info())}"
    return first(f"{state}\n% {each.once(divisors)}", untroubled)


SOURCE_MEANINGS = [
    Meaning((0, 0), "Up", GOOD),
    Meaning((1, 1), "Down", BAD),
    Meaning((2, 2), "Not scraped", BAD),
]


def source_state(sources: Metrics) -> str:
    """An exporter that stops takes its series with it, so its sources are recalled."""
    up = sources.raw("source_up")
    target_down = f"{selector('up', *TARGETS)} == 0"
    recalled = first(
        f"last_over_time({up}[$__range])",
        f"last_over_time({up}[1d]) and on ({PROCESS}) {target_down}",
    )
    return f"min by ({SOURCE}) (1 - {up} or {constant(recalled, 2)})"
