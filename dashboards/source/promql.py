"""PromQL that stays right with several replicas, and that leaves unknown values absent."""

from dataclasses import dataclass, replace

# As in the alerts, two deployments may use one source name for different systems.
SOURCE = "cluster, namespace, system, source"
QUEUE = f"{SOURCE}, queue"
PROCESS = "cluster, namespace, job, instance"

TREND = "5m"
TOP = 6


def chosen(*variables: str) -> tuple[str, ...]:
    """Matchers for variables that hold several values, which Grafana escapes for a regex."""
    return tuple(f'{name}=~"${name}"' for name in variables)


TARGETS = chosen("cluster", "namespace", "job", "instance")


def selector(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matchers)}}}"


def first(*alternatives: str, on: str | None = None) -> str:
    """For each label set, the first alternative that has a value."""
    operator = f"\nor on ({on}) " if on is not None else "\nor "
    return f"({operator.join(alternatives)})"


def labelled(expression: str, label: str, value: str) -> str:
    return f'label_replace({expression}, "{label}", "{value}", "", "")'


def constant(expression: str, value: float | str) -> str:
    return f"(({expression}) * 0 + {value})"


def not_applicable(expression: str) -> str:
    """NaN, which panels show as a dash. What is absent, they show as unknown."""
    return constant(expression, "NaN")


def count(matching: str, *, known: str) -> str:
    """0 when nothing matches, but absent when nothing is known."""
    return first(f"count({matching})", f"0 * count({known})")


def peak(series: str) -> str:
    """The highest value in the whole time range, worked out once and not at each step."""
    return f"max_over_time({series}[$__range] @ end())"


def highest(expression: str, peaks: str, key: str) -> str:
    """The same few series throughout a graph: those with the highest peaks."""
    return f"({expression})\nand on ({key}) topk({TOP}, {peaks})"


@dataclass(frozen=True)
class Metrics:
    """The exporter's metrics, narrowed by a dashboard's variables."""

    matchers: tuple[str, ...]

    def raw(self, name: str, *matchers: str) -> str:
        return selector(f"queuewatch_{name}", *self.matchers, *matchers)


@dataclass(frozen=True)
class Queues(Metrics):
    """Each replica reports every queue, so figures are reduced to one series before any sum."""

    by_owner: bool = True
    # A kind of queue that `once` and `owned` leave out.
    except_kind: str | None = None

    def where(self, matcher: str) -> "Queues":
        return replace(self, matchers=(*self.matchers, matcher))

    def of_any_owner(self) -> "Queues":
        """For the parts of an expression that applies the owner filter once, through `info`."""
        return replace(self, by_owner=False)

    def info(self, *matchers: str) -> str:
        return self.raw("queue_info", *(chosen("owner") if self.by_owner else ()), *matchers)

    def owned(self, expression: str) -> str:
        # Leaving out the other owners selects no series under All, where a join would select all.
        unwanted = ['owner!~"$owner"'] if self.by_owner else []
        unwanted += [f'kind="{self.except_kind}"'] if self.except_kind else []
        for matcher in unwanted:
            others = self.raw("queue_info", matcher)
            expression = f"({expression}) unless on ({QUEUE}, job, instance) {others}"
        return expression

    def once(self, expression: str, *labels: str) -> str:
        return f"max by ({', '.join((QUEUE, *labels))}) ({self.owned(expression)})"

    def above_zero(self, name: str) -> str:
        """Most queues are idle, and every later step is cheaper without them."""
        return self.once(f"{self.raw(name)} > 0")

    def readable(self) -> str:
        return self.owned(f"{self.raw('queue_up')} == 1")

    def value(self, name: str, *labels: str) -> str:
        return self.once(self.raw(name), *labels)

    def slope(self, name: str) -> str:
        """Change per second, while the figure can still be read."""
        return self.once(f"deriv({self.raw(name)}[{TREND}]) and {self.raw(name)}")

    def per_minute(self, name: str) -> str:
        """Summed. Counters stand still through a failure, which must not read as a rate of 0."""
        rate = f"rate({self.raw(name)}[$__rate_interval])"
        total = first(f"60 * sum({self.once(f'{rate} > 0')})", f"0 * count({rate})")
        flow_read = self.owned(self.raw("detail_up", 'detail="flow"') + " == 1")
        return f"{total}\nand on () count({flow_read})"

    def peaks(self, expression: str, *labels: str) -> str:
        """`once` for an expression of peaks, which its filter would have worked out at each step."""
        reduced = self.of_any_owner().once(expression, *labels)
        return f"({reduced} and on ({QUEUE}) {peak(self.info())})"

    def top(self, name: str, *matchers: str, keep: str = "") -> str:
        """The queues whose figure peaked highest. If all stayed at 0, one of them shows that."""
        series = self.raw(name, *matchers)
        peaks = self.peaks(f"{peak(series)} {keep}".strip())
        worst = first(f"{peaks} > 0", f"topk(1, {peaks})", on="")
        return self.of_any_owner().once(highest(series, worst, QUEUE))

    def total_by(self, label: str, name: str) -> str:
        return f"sum by ({label}) ({self.value(name, label)})"


ALL_SOURCES = Metrics((*TARGETS, *chosen("system", "source")))
ALL_QUEUES = Queues((*ALL_SOURCES.matchers, *chosen("queue")))
BROKERS = ALL_QUEUES.where('system!="outbox"')
ONLY_TABLES = 'system="outbox"'
TABLES = ALL_QUEUES.where(ONLY_TABLES)
# Rows that leave an inbox are no part of a dispatcher's throughput.
OUTBOXES = replace(TABLES, except_kind="inbox")
