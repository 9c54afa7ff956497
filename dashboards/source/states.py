"""One state for each queue and source, from raw metrics, so that no rule has to be loaded."""

from collections.abc import Iterator
from enum import IntEnum

from .promql import PROCESS, SOURCE, TARGETS, TREND, Metrics, Queues, constant, first, selector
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
    ABANDONED = TICKET + 2
    DISABLED = TICKET + 3
    SLOT_INACTIVE = TICKET + 4
    NEW_DEAD_LETTERS = TICKET + 5
    CATCHING_UP = TICKET + 6
    AGE_UNKNOWN = BLIND + 7
    UNREADABLE = BLIND + 8
    FALLING_BEHIND = PAGE + 9
    STALLED = PAGE + 10
    DEAD_LETTER_SURGE = PAGE + 11
    NEARLY_FULL = PAGE + 12
    ABOUT_TO_EXPIRE = PAGE + 13
    BLOCKED = PAGE + 14
    SLOT_LOST = PAGE + 15

    @property
    def text(self) -> str:
        words = self.name.replace("_", " ").capitalize().replace("Dead letter ", "Dead-letter ")
        return "OK" if self is State.OK else words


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


def overdue(queues: Queues) -> str:
    """The rank of each queue that is past its age objective."""
    age = queues.raw("oldest_message_age_seconds")
    backlog = queues.raw("backlog_messages")
    head = queues.raw("oldest_message_timestamp_seconds")
    # A wobble in a broker's count is no progress: the backlog must be on course to clear.
    clearing = f"predict_linear({backlog}[{TREND}], 6 * 3600) < 0"
    younger = f"deriv({age}[{TREND}]) < 0"
    trend = first(
        constant(queues.once(f"{age} > {ABANDONED_SECONDS}"), State.ABANDONED),
        constant(queues.once(f"{clearing} or {younger}"), State.CATCHING_UP),
        constant(f"{queues.once(f'deriv({head}[{TREND}])')} < 0.1", State.STALLED),
        constant(queues.once(f"{age} > 0"), State.FALLING_BEHIND),
    )
    return f"({_fraction(f'{share_of_objective(queues)} > 1')} + {trend})"


def surging(queues: Queues) -> str:
    recent = queues.raw("dead_lettered_recent_messages")
    surge = queues.raw("objective_dead_letter_surge")
    return _ranked(State.DEAD_LETTER_SURGE, queues.once(f"({recent} > 0) / {surge} >= 1"))


def losing(queues: Queues) -> str:
    """The rank of each queue that is about to lose or refuse messages."""
    shares = [
        f"({queues.raw(used)} > 0) / {queues.raw(limit)} >= {NEARLY_FULL}"
        for used, limit in [
            ("size_bytes", "size_limit_bytes"),
            ("in_flight_messages", "in_flight_limit_messages"),
        ]
    ]
    expiring = f"{queues.raw('expiry_timestamp_seconds')} < time() + {EXPIRY_HORIZON_SECONDS}"
    blocked = f"{queues.raw('backlog_messages')} > 0 and ignoring (status) "
    return first(
        constant(queues.once(f"{queues.raw('replication_slot_lost')} == 1"), State.SLOT_LOST),
        _ranked(State.BLOCKED, queues.once(blocked + queues.raw("queue_status"))),
        constant(queues.once(expiring), State.ABOUT_TO_EXPIRE),
        _ranked(State.NEARLY_FULL, queues.once(" or ".join(shares))),
    )


def blind(queues: Queues) -> str:
    """The rank of each queue whose counts or age no replica can read."""
    age_up = queues.once(queues.raw("detail_up", 'detail="age"'))
    return first(
        f"({queues.value('queue_up')} == 0) + {State.UNREADABLE:d}",
        f"({age_up} == 0) + {State.AGE_UNKNOWN:d}",
    )


def rank(queues: Queues) -> str:
    """Every queue's rank: the higher, the worse."""
    each = queues.of_any_owner()

    def positive(name: str) -> str:
        return each.once(f"{each.raw(name)} > 0")

    state = first(
        losing(each),
        surging(each),
        overdue(each),
        blind(each),
        _ranked(State.NEW_DEAD_LETTERS, positive("dead_lettered_recent_messages")),
        f"({each.value('replication_slot_active')} == 0) + {State.SLOT_INACTIVE:d}",
        constant(each.value("queue_status"), State.DISABLED),
        _ranked(State.HOLDS_DEAD_LETTERS, positive("dead_letter_messages")),
        _fraction(positive("oldest_message_age_seconds")),
        constant(each.value("queue_up"), State.OK),
    )
    divisors = " or ".join(
        queues.info(f'alerts="{setting}"') + f" * {divisor}"
        for setting, divisor in DIVISORS.items()
    )
    return f"({state}\n% {each.once(divisors)})"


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
