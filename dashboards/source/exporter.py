"""The exporter itself. Each replica really sends its own requests, so here replicas add up."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from . import shared, states
from .page import Line, filters, page
from .panels import Panel, Query, bars, graph, tile
from .promql import (
    ALL_QUEUES,
    ALL_SOURCES,
    PROCESS,
    SOURCE,
    TARGETS,
    TOP,
    Metrics,
    first,
    highest,
    labelled,
    not_applicable,
    peak,
    selector,
)
from .style import (
    BYTES,
    COUNT,
    DOLLARS,
    GOOD,
    NOTE,
    PER_MINUTE,
    PLAIN,
    SECONDS,
    SHARE,
    TEXT,
    WARN,
    Meaning,
    Steps,
    Unit,
)
from .tables import BAR, DEPLOYMENT, FILLED, MAX_ROWS, Figure, Label, Rank, table

SECONDS_A_MONTH = 730 * 3600
PROCESSES = Metrics(TARGETS)
LIVE = f"max by ({SOURCE}) ({ALL_SOURCES.raw('source_up')})"
SPENT = ALL_SOURCES.raw("source_cost_units_total")
BUDGET_USED = (
    f"rate({SPENT}[$__rate_interval]) / {ALL_SOURCES.raw('source_budget_units_per_second')}"
)
PRICE = ALL_SOURCES.raw("source_unit_price_dollars")
# The slope is right from the first minutes, where rate() would spread them over the hour.
MONTHLY_COST = (
    f"{SECONDS_A_MONTH} * {PRICE} * "
    f"(deriv({SPENT}[1h]) and resets({SPENT}[1h]) == 0 or rate({SPENT}[$__rate_interval]))"
)
# A full budget delays readings and harms nothing, so it is never red.
BUDGET_STEPS: Steps = (GOOD, (0.9, WARN))


def _worst(expression: str, *labels: str) -> str:
    return f"max by ({', '.join((SOURCE, *labels))}) ({expression})"


def _per_minute(name: str, by: str, *matchers: str) -> str:
    return f"60 * sum by ({by}) (rate({ALL_SOURCES.raw(name, *matchers)}[$__rate_interval]))"


def _throttled(by: str) -> str:
    return _per_minute("source_errors_total", by, 'error="throttled"')


def _tiles() -> list[Panel]:
    shards = PROCESSES.raw("shards")
    release = "cluster, namespace, job"
    present = f"count by ({release}) (count by ({release}, shard) ({shards}))"
    missing = f"min by ({release}) ({shards}) - {present}"
    return [
        shared.sources_down(),
        shared.unknown_queues(ALL_QUEUES),
        tile(
            "Missing shards",
            "Shards that no scraped process serves. Good is 0. Their sources are not watched at "
            "all: start the process, or fix its scrape.",
            f"sum(clamp_min({missing}, 0))",
            COUNT,
            steps=shared.ANY_IS_BAD,
            loud=True,
        ),
        tile(
            "Throttled",
            "Requests that a broker refused for being too many. Good is 0. Your applications "
            "share that quota: lower `credits_per_second` or raise `min_interval`.",
            f"sum({_throttled(SOURCE)})",
            Unit(PER_MINUTE.name, 1),
            steps=(GOOD, (0.01, WARN)),
            loud=True,
        ),
        tile(
            "Budget used",
            "The fullest budget of any source and replica. Good is under 90%. At 100% readings "
            "come later: watch fewer queues, or raise the budget.",
            first(f"max({BUDGET_USED})", not_applicable(f"count({LIVE})")),
            SHARE,
            steps=BUDGET_STEPS,
            loud=True,
        ),
        tile(
            "Estimated monthly cost",
            "The last hour's requests of all replicas at list prices, before any free tier. "
            "Good is what you expected. To lower it, raise `min_interval`, exclude queues or run "
            "fewer replicas.",
            first(f"sum({MONTHLY_COST})", not_applicable(f"count({LIVE})")),
            DOLLARS,
            dash="nothing priced",
        ),
    ]


def _sources() -> Panel:
    state = states.source_state(ALL_SOURCES)
    errors = _per_minute("source_errors_total", f"{SOURCE}, error")
    health = Figure("Health", state, TEXT, 120, meanings=states.SOURCE_MEANINGS, cell=FILLED)
    last_read = _worst(ALL_SOURCES.raw("source_last_success_timestamp_seconds"))
    return table(
        "Sources, worst first",
        "Good is every source up, read within its `min_interval`, with no errors. The "
        "exporter's status page has the last error in words, and `queuewatch check` tries each "
        "permission. Delayed means that the budget is making readings late.",
        [
            health,
            Label("source", "Source", link=shared.SOURCE_COLUMN.link),
            Label("system", "System", 110),
            Figure("Queues", _worst(ALL_SOURCES.raw("source_queues")), width=90),
            Figure("Last read", f"time() - {last_read}", Unit("s", 0), 100),
            Figure(
                "Refresh", _worst(ALL_SOURCES.raw("source_refresh_duration_seconds")), SECONDS, 100
            ),
            Figure(
                "Errors",
                _per_minute("source_errors_total", SOURCE),
                Unit(PER_MINUTE.name, 1),
                100,
                (PLAIN, (0.01, WARN)),
            ),
            Label("error", "Leading error", 140),
            Figure(
                "Budget used",
                first(_worst(BUDGET_USED), not_applicable(LIVE)),
                SHARE,
                170,
                BUDGET_STEPS,
                cell=BAR,
            ),
            Figure(
                "Readings",
                first(_worst(ALL_SOURCES.raw("source_budget_exhausted")), not_applicable(LIVE)),
                width=100,
                meanings=[Meaning((0, 0), "in budget", PLAIN), Meaning((1, 1), "delayed", WARN)],
            ),
            Figure(
                "A month",
                first(f"sum by ({SOURCE}) ({MONTHLY_COST})", not_applicable(LIVE)),
                DOLLARS,
                100,
            ),
            *DEPLOYMENT,
        ],
        labels_from=[state, f"topk by ({SOURCE}) (1, {errors} > 0)"],
        rank=Rank(health, SOURCE),
        empty="Unknown: no exporter reports such a source",
    )


def _health() -> list[Panel]:
    duration = ALL_SOURCES.raw("source_refresh_duration_seconds")
    return [
        graph(
            "Refresh time",
            "How long reading the counts took, for the slowest sources. Good is under the "
            "source's `min_interval`. If not, raise its budget or watch fewer queues.",
            [Query(highest(_worst(duration), _worst(peak(duration)), SOURCE), "{{source}}")],
            SECONDS,
        ),
        graph(
            "Errors by cause",
            "Failed requests of all replicas. Good is 0. For denied or unauthenticated, run "
            "`queuewatch check`; for timeout or connection, check the network and the source.",
            [
                Query(_per_minute("source_errors_total", ""), "All", PLAIN),
                Query(f"{_per_minute('source_errors_total', 'error')} > 0", "{{error}}"),
            ],
            PER_MINUTE,
        ),
        graph(
            "Throttling",
            "Requests refused for being too many, in all and by source. Good is 0. queuewatch "
            "backs off, but your applications are probably throttled too: check their errors.",
            [
                Query(_throttled(""), "All", PLAIN),
                Query(f"topk({TOP}, {_throttled(SOURCE)} > 0)", "{{source}}"),
            ],
            PER_MINUTE,
        ),
    ]


def _spending() -> list[Panel]:
    requests = _per_minute("source_requests_total", "system, operation")
    return [
        graph(
            "Requests",
            "What all replicas send most of. Good is flat. It follows the number of queues "
            "that hold messages; to lower it, raise `min_interval`.",
            [Query(f"topk({TOP}, {requests})", "{{system}} {{operation}}")],
            PER_MINUTE,
        ),
        graph(
            "Budget used, by source",
            "Spending as a share of each budget, in the replica that spends most. Good is under "
            "the line. At the line readings come later: raise the budget or watch fewer queues.",
            [Query(f"topk({TOP}, {_worst(BUDGET_USED, 'unit')})", "{{source}} {{unit}}")],
            SHARE,
            empty="No budgets reported",
            limit=1,
        ),
        bars(
            "Monthly cost by source",
            "The dearest sources at the last hour's pace and list prices. Good is what you "
            "expected. Raise `min_interval` or exclude queues on the largest.",
            Query(f"sum by ({SOURCE}, unit) ({MONTHLY_COST})", "{{source}} {{unit}}"),
            DOLLARS,
            NOTE,
            empty="No prices reported",
        ),
    ]


def _queues() -> list[Panel]:
    unread = first(
        labelled(f"{ALL_QUEUES.value('queue_up')} == 0", "detail", "everything"),
        f"{ALL_QUEUES.value('detail_up', 'detail')} == 0",
    )
    columns = [shared.QUEUE_COLUMN, shared.SOURCE_COLUMN]
    return [
        table(
            "What cannot be read",
            f"Up to {MAX_ROWS} figures that no replica can read. Good is none. `queuewatch "
            "check` names the missing role, IAM action or GRANT.",
            [*columns, Label("detail", "Unknown", 140), *DEPLOYMENT],
            labels_from=[f"topk({MAX_ROWS}, {unread})"],
            empty="None reported",
        ),
        table(
            "Unsafe settings",
            f"Up to {MAX_ROWS} audit findings. Good is none. `queuewatch check` gives each "
            "one's consequence and fix.",
            [*columns, Label("check", "Finding", 280), *DEPLOYMENT],
            labels_from=[f"topk({MAX_ROWS}, {ALL_QUEUES.value('audit_finding', 'check')})"],
            empty="None reported",
        ),
    ]


def _processes() -> Panel:
    def each(expression: str, *labels: str) -> str:
        return f"max by ({', '.join((PROCESS, *labels))}) ({expression})"

    build = PROCESSES.raw("build_info")

    def ours(expression: str) -> str:
        return each(f"{expression} and on ({PROCESS}) {build}")

    cpu = f"rate({selector('process_cpu_seconds_total', *TARGETS)}[$__rate_interval])"
    return table(
        "Processes",
        "Each exporter that Prometheus scrapes. Good is one version, a long uptime and a loaded "
        "configuration. After a refused reload the old one stays in use: `queuewatch check "
        "--offline` shows the fault.",
        [
            Figure(
                "Configuration",
                each(PROCESSES.raw("config_last_reload_successful")),
                TEXT,
                140,
                meanings=[Meaning((1, 1), "Loaded", GOOD), Meaning((0, 0), "Refused", WARN)],
                cell=FILLED,
            ),
            Label("instance", "Instance"),
            Label("job", "Job"),
            Label("version", "Version", 100),
            Label("shard", "Shard", 90),
            Figure("Uptime", f"time() - {each(PROCESSES.raw('start_timestamp_seconds'))}", SECONDS),
            Figure("CPU", ours(cpu), Unit(SHARE.name, 1)),
            Figure("Memory", ours(selector("process_resident_memory_bytes", *TARGETS)), BYTES),
            *DEPLOYMENT,
        ],
        labels_from=[each(build, "version"), each(PROCESSES.raw("shards"), "shard")],
        empty="Unknown: no exporter is scraped",
    )


def dashboard() -> Dashboard:
    return page(
        "Exporter",
        "Whether queuewatch can see, and what its reading costs.",
        filters(),
        [
            Line(3, _tiles()),
            Line(7, [_sources()]),
            Line(7, _health()),
            "Load and cost",
            Line(7, _spending()),
            "Queues and processes",
            Line(7, _queues()),
            Line(5, [_processes()]),
        ],
    )
