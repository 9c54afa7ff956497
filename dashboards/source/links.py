"""Addresses of the dashboards, and the links between them."""

from grafana_foundation_sdk.builders.dashboard import DashboardLink

NAMES = ("Overview", "Queue", "Outbox", "Exporter")


def uid(name: str) -> str:
    return f"queuewatch-{name.lower()}"


def _url(name: str, carried: tuple[str, ...], *parameters: str) -> str:
    kept = [f"${{{variable}:queryparam}}" for variable in ("datasource", *carried)]
    return f"/d/{uid(name)}?{'&'.join([*kept, *parameters])}"


def to_dashboard(name: str) -> DashboardLink:
    """Keeps the deployment and drops the other filters, which would hide the rest of it."""
    url = _url(name, ("cluster", "namespace", "job"))
    return DashboardLink(name).url(url).icon("dashboard").keep_time(True)


def _to_item(name: str, title: str, origin: str, labels: dict[str, str]) -> DashboardLink:
    # Without percentencode, a name is cut at a # or an &, and a + becomes a space.
    parameters = [
        f"var-{variable}=${{{origin}.{label}:percentencode}}" for variable, label in labels.items()
    ]
    return DashboardLink(title).url(_url(name, ("job",), *parameters, "${__url_time_range}"))


ROW, SERIES = "__data.fields", "__field.labels"
_SOURCE = {label: label for label in ("cluster", "namespace", "source")}


def to_queue(origin: str, label: str = "queue") -> DashboardLink:
    """From a table's `ROW` or a graph's `SERIES` to the queue that its `label` names."""
    return _to_item("Queue", "Open this queue", origin, {**_SOURCE, "queue": label})


def to_source() -> DashboardLink:
    return _to_item("Exporter", "Open this source's health", ROW, _SOURCE)


def to_cell() -> DashboardLink:
    return DashboardLink("Open").url("${__value.raw:raw}").target_blank(True)
