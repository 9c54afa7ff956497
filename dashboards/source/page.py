"""What every dashboard has: its identity, variables, links and grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from grafana_foundation_sdk.builders.dashboard import (
    Dashboard,
    DatasourceVariable,
    QueryVariable,
    Row,
)
from grafana_foundation_sdk.models import dashboard as model

from . import links
from .panels import DATASOURCE, Panel
from .promql import TARGETS, chosen, selector

COLUMNS = 24
ALL = model.VariableOption(True, "All", "$__all")


@dataclass(frozen=True)
class Line:
    """Panels side by side. Without `widths` they share the line equally."""

    height: int
    panels: Sequence[Panel]
    widths: Sequence[int] = ()


def variable(name: str, series: str, label: str | None = None) -> QueryVariable:
    """One value of a label. Match it with `=`, since Grafana does not escape it for a regex."""
    query = f"label_values({series}, {label or name})"
    return (
        QueryVariable(name)
        .label(name.replace("_", " ").capitalize())
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_CASE_INSENSITIVE_ASC)
    )


def several(choice: QueryVariable) -> QueryVariable:
    return choice.multi(True).include_all(True).current(ALL)


def _filter(name: str, series: str) -> QueryVariable:
    # All is a pattern: a list would be too long for 10,000 queues, and would miss an absent label.
    return several(variable(name, series)).all_value(".*")


def filters(*fixed: str, one_queue: bool = False) -> list[QueryVariable]:
    """Each filter offers what those before it leave."""
    build_info = "queuewatch_build_info"
    variables = [
        _filter(name, selector(build_info, *TARGETS[:n]) if n else build_info)
        for n, name in enumerate(("cluster", "namespace", "job", "instance"))
    ]
    matchers = [*TARGETS, *fixed]
    for name in ("system", "source", "owner", "queue"):
        metric = "queuewatch_source_up" if name in ("system", "source") else "queuewatch_queue_info"
        series = selector(metric, *matchers)
        single = one_queue and name in ("source", "queue")
        variables.append(variable(name, series) if single else _filter(name, series))
        matchers += [f'{name}="${name}"'] if single else chosen(name)
    return variables


def page(
    name: str, description: str, variables: Sequence[QueryVariable], content: Sequence[Line | str]
) -> Dashboard:
    """A string in `content` is the heading of a row."""
    dashboard = (
        Dashboard(f"queuewatch / {name}")
        .uid(links.uid(name))
        .description(description)
        .tags(["queuewatch"])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .readonly()
        .links([links.to_dashboard(other) for other in links.NAMES if other != name])
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for each in variables:
        dashboard.with_variable(each)
    ids = count(1)
    for item in content:
        if isinstance(item, str):
            dashboard.with_row(Row(item).id(next(ids)))
            continue
        widths = item.widths or [COLUMNS // len(item.panels)] * len(item.panels)
        for panel, width in zip(item.panels, widths, strict=True):
            dashboard.with_panel(panel.id(next(ids)).span(width).height(item.height))
    return dashboard
