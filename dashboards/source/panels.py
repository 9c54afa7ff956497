"""Tiles, graphs and bars. Each shows unknown differently from zero."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders.dashboard import DashboardLink, FieldColor
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import FieldColorModeId

from . import links
from .promql import TOP
from .style import NEUTRAL, Meaning, Steps, Unit, mappings, properties, thresholds

DATASOURCE = options.DataSourceRef("prometheus", "${datasource}")
NOTHING = "Nothing reported"

Panel = stat.Panel | timeseries.Panel | table.Panel | bargauge.Panel
P = TypeVar("P", stat.Panel, timeseries.Panel, table.Panel, bargauge.Panel)


@dataclass(frozen=True)
class Query:
    expression: str
    legend: str = "__auto"
    colour: str | None = None
    # Drawn as a dashed line: a threshold and not a measurement.
    limit: bool = False


def described(panel: P, title: str, description: str, unit: Unit) -> P:
    panel.title(title).description(description).datasource(DATASOURCE).unit(unit.name)
    return panel if unit.decimals is None else panel.decimals(unit.decimals)


def with_queries(panel: P, queries: Sequence[Query], *, instant: bool) -> P:
    for name, query in zip(ascii_uppercase, queries, strict=False):
        target = prometheus.Dataquery().ref_id(name).datasource(DATASOURCE)
        target.expr(query.expression).legend_format(query.legend)
        panel.with_target(target.instant() if instant else target.range())
        if "$__rate_interval" in query.expression:
            # Sources are read as seldom as once a minute, and rates need several readings.
            target.interval("1m")
        if query.colour:
            line = {"fill": "dash", "dash": [8, 6]} if query.limit else None
            look: dict[str, object] = {
                "color": {"mode": "fixed", "fixedColor": query.colour},
                "custom.lineStyle": line,
                "custom.fillOpacity": 0 if query.limit else None,
            }
            panel.override_by_query(name, properties(look))
    return panel


def tile(
    title: str,
    description: str,
    query: str | Sequence[Query],
    unit: Unit,
    *,
    steps: Steps = NEUTRAL,
    meanings: Iterable[Meaning] = (),
    dash: str = "–",
    loud: bool = False,
    size: int = 32,
    link: DashboardLink | None = None,
) -> stat.Panel:
    """One figure as it is now. A range query would go on showing the last one that was known."""
    queries = [Query(query)] if isinstance(query, str) else query
    text, colour = options.BigValueTextMode, options.BigValueColorMode
    panel = (
        with_queries(described(stat.Panel(), title, description, unit), queries, instant=True)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(colour.BACKGROUND_SOLID if loud else colour.VALUE)
        .text_mode(text.VALUE if isinstance(query, str) else text.VALUE_AND_NAME)
        .text(common.VizTextDisplayOptions().title_size(13).value_size(size))
        .justify_mode(options.BigValueJustifyMode.CENTER)
        .wide_layout(False)
        .thresholds(thresholds(steps, filled=loud))
        .mappings(mappings(meanings, dash=dash, filled=loud))
    )
    return panel.data_links([link]) if link else panel


def graph(
    title: str,
    description: str,
    queries: Sequence[Query],
    unit: Unit,
    *,
    empty: str = NOTHING,
    stacked: bool = False,
    limit: float | None = None,
) -> timeseries.Panel:
    """Zero is a line along the axis, and unknown is a gap."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = described(timeseries.Panel(), title, description, Unit(unit.name))
    (
        with_queries(panel, queries, instant=False)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
        .color_scheme(FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .line_width(2)
        .fill_opacity(35 if stacked else 6)
        .show_points(options.VisibilityMode.AUTO)
        .point_size(3)
        .span_nulls(False)
        .min(0)
        .axis_soft_max(limit or 1)
        .no_value(empty)
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    if limit:
        dashed = common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(thresholds(("transparent", (limit, "red")))).thresholds_style(dashed)
    return panel


def across_queues(panel: timeseries.Panel) -> timeseries.Panel:
    """A query over every queue costs Prometheus in proportion to its steps."""
    return panel.max_data_points(60)


def top_queues(
    title: str, description: str, expression: str, unit: Unit, *, empty: str = NOTHING
) -> timeseries.Panel:
    panel = graph(
        title, description, [Query(expression, "{{queue}} ({{source}})")], unit, empty=empty
    )
    return across_queues(panel).data_links([links.to_queue(links.SERIES)])


def bars(
    title: str, description: str, query: Query, unit: Unit, colour: str, *, empty: str
) -> bargauge.Panel:
    """The largest few of something, largest first."""
    largest = Query(f"sort_desc(topk({TOP}, {query.expression}))", query.legend)
    panel = described(bargauge.Panel(), title, description, unit)
    return (
        with_queries(panel, [largest], instant=True)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        # Without a display name, a lone bar has no label.
        .display_name(query.legend.replace("{{", "${__field.labels.").replace("}}", "}"))
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .name_placement(options.BarGaugeNamePlacement.TOP)
        .value_mode(options.BarGaugeValueMode.TEXT)
        .sizing(options.BarGaugeSizing.MANUAL)
        .max_viz_height(40)
        .text(common.VizTextDisplayOptions().title_size(13).value_size(16))
        .thresholds(thresholds((colour,)))
        .min(0)
        .no_value(empty)
    )
