"""One queue: how bad, since when, whose, why, and whether it is getting better."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard

from .. import states
from ..page import Line, filters, page
from ..panels import DATASOURCE
from ..promql import chosen, selector
from ..style import BAD
from .graphs import duplicates, failing, retries, waiting
from .scope import hidden_variables
from .summary import about, notes, tiles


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
        [*filters(one_queue=True), *hidden_variables()],
        [
            Line(4, tiles(), (5, 4, 4, 4, 4, 3)),
            Line(4, [about()]),
            Line(8, waiting()),
            "What fails",
            Line(8, failing(), (8, 7, 6, 3)),
            "What the consumer does",
            Line(7, retries()),
            Line(7, duplicates()),
            Line(5, [notes()]),
        ],
    ).annotation(_firing())
