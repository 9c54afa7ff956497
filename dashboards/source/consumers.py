"""The metrics that applications expose, under the exporter's name for their queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from .promql import Queues, chosen, first, peak, selector

PROCESSING = "messaging_process_duration_seconds_bucket"
SILENT = "No consumer metrics"
# An application has its own namespace and job, and knows nothing of sources.
DESTINATION = "cluster, system, queue"


@dataclass(frozen=True)
class Consumers:
    queues: Queues
    # Alternative matchers that spare Prometheus the series of other destinations.
    destinations: Sequence[str] = ('messaging_destination_name!=""',)

    def _named(self, metric: str, function: str, window: str) -> str:
        selectors = (selector(metric, *chosen("cluster"), each) for each in self.destinations)
        values = first(*(f"{function}({series}{window})" for series in selectors))
        joined = (
            f'label_join({values}, "queue", "/subscriptions/", '
            '"messaging_destination_name", "messaging_destination_subscription_name")'
        )
        named = f'label_replace({joined}, "queue", "$1", "queue", "(.*)/subscriptions/")'
        return f'label_replace({named}, "system", "$1", "messaging_system", "(?:aws_)?(.*)")'

    def _where_exposed(self, metric: str, series: str) -> str:
        """Narrows the exporter's series once for the whole graph, and not at each step."""
        exposed = self._named(metric, "present_over_time", "[$__range] @ end()")
        return f"max by ({DESTINATION}) ({peak(series)} and on ({DESTINATION}) {exposed})"

    def rate(self, metric: str, *labels: str) -> str:
        """Per second. Each consumer counts its own work, so instances are added up."""
        rates = self._named(metric, "rate", "[$__rate_interval]")
        total = f"sum by ({', '.join((DESTINATION, *labels))}) ({rates})"
        return (
            f"({total}\nand on ({DESTINATION}) {self._where_exposed(metric, self.queues.info())})"
        )

    def lock_duration(self) -> str:
        return self._where_exposed(PROCESSING, self.queues.raw("lock_duration_seconds"))

    def retries(self, *labels: str) -> str:
        return self.rate("messaging_consumer_retries_total", *labels)

    def lost_locks(self) -> str:
        return self.rate("messaging_consumer_lost_locks_total")

    def duplicates(self) -> str:
        return self.rate("messaging_consumer_duplicates_total")

    def processing_time(self, quantile: float) -> str:
        """Absent while nothing is processed."""
        buckets = self.rate(PROCESSING, "le")
        return f"histogram_quantile({quantile}, {buckets}) >= 0"
