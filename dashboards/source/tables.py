"""Tables. Each is one query, whose series carry their column's name in a label."""

from collections.abc import Sequence
from dataclasses import dataclass

from grafana_foundation_sdk.builders import table as builder
from grafana_foundation_sdk.builders.dashboard import DashboardLink
from grafana_foundation_sdk.models.common import TableCellHeight
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig

from .panels import NOTHING, Query, described, with_queries
from .promql import first, labelled
from .style import COUNT, NEUTRAL, TEXT, Meaning, Steps, Unit, mappings, properties, thresholds

MAX_ROWS = 100
# The column of series that are there only for their labels.
CARRIER = "labels"

COLOURED = {"type": "color-text"}
FILLED = {"type": "color-background", "mode": "basic"}
BAR = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}


@dataclass(frozen=True)
class Label:
    name: str
    title: str
    width: int | None = None
    link: DashboardLink | None = None
    grows_from: int | None = None

    def look(self) -> dict[str, object]:
        return {
            "links": [self.link.build()] if self.link else None,
            "custom.minWidth": self.grows_from,
        }


@dataclass(frozen=True)
class Figure:
    title: str
    expression: str
    unit: Unit = COUNT
    width: int | None = None
    steps: Steps = NEUTRAL
    meanings: Sequence[Meaning] = ()
    cell: dict[str, str] | None = None
    # What an absent value means, where that is not unknown.
    absent: str | None = None

    @property
    def name(self) -> str:
        return self.title

    def look(self) -> dict[str, object]:
        words = mappings(self.meanings, filled=self.cell is FILLED)
        return {
            "unit": self.unit.name,
            "decimals": self.unit.decimals,
            "thresholds": thresholds(self.steps).build(),
            "mappings": words if self.absent is None else words[1:],
            "noValue": self.absent,
            "custom.cellOptions": self.cell or COLOURED,
            "custom.align": "left" if self.cell else "right",
            "min": 0 if self.cell is BAR else None,
            "max": 1 if self.cell is BAR else None,
        }


@dataclass(frozen=True)
class Rank:
    """Keeps the rows with the highest value of a figure, and puts them first."""

    figure: Figure
    key: str


DEPLOYMENT = (Label("cluster", "Cluster", 110), Label("namespace", "Namespace", 110))


def table(
    title: str,
    description: str,
    columns: Sequence[Label | Figure],
    *,
    labels_from: Sequence[str] = (),
    rank: Rank | None = None,
    empty: str = NOTHING,
) -> builder.Panel:
    """A label that no series has, such as `cluster` on a single server, gets no column."""
    ranked = rank.figure if rank else None
    figures = [column for column in columns if isinstance(column, Figure) and column is not ranked]
    expression = first(
        *(labelled(each, "column", f"{CARRIER}{n}") for n, each in enumerate(labels_from)),
        *(labelled(figure.expression, "column", figure.name) for figure in figures),
    )
    names = [column.name for column in columns]
    steps: list[tuple[str, object]] = [("labelsToFields", {"valueLabel": "column"}), ("merge", {})]
    if rank:
        # The rank travels as a label, so that it is worked out once and not once for each column.
        label = rank.figure.name
        worst = f"topk({MAX_ROWS}, {rank.figure.expression})"
        expression += (
            f"\n* on ({rank.key}) group_left ({label})"
            f'\ncount_values by ({rank.key}) ("{label}", {worst})'
        )
        conversion = {"targetField": label, "destinationType": "number"}
        steps.append(("convertFieldType", {"conversions": [conversion]}))
        steps.append(("sortBy", {"sort": [{"field": label, "desc": True}]}))
    steps.append(("filterFieldsByName", {"include": {"names": names}}))
    steps.append(("organize", {"indexByName": {name: n for n, name in enumerate(names)}}))

    panel = described(builder.Panel(), title, description, TEXT)
    with_queries(panel, [Query(expression)], instant=True)
    panel.cell_height(TableCellHeight.SM).min_width(90).no_value(empty)
    panel.transformations([DataTransformerConfig(name, options=value) for name, value in steps])
    for column in columns:
        look = {"displayName": column.title, "custom.width": column.width, "noValue": ""}
        panel.override_by_name(column.name, properties(look | column.look()))
    return panel
