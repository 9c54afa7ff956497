"""The metrics that applications expose, under the exporter's name for their queue."""

from collections.abc import Sequence
from dataclasses import dataclass

from .promql import Queues, chosen, first, selector

SILENT = "No consumer metrics"
# An application has its own namespace and job, and knows nothing of sources.
DESTINATION = "cluster, system, queue"


@dataclass(frozen=True)
class Consumers:
    queues: Queues
    # Alternative matchers that spare Prometheus the series of other destinations.
    destinations: Sequence[str] = ('messaging_destination_name!=""',)

    def rate(self, metric: str, *labels: str) -> str:
        """Per second. Each consumer counts its own work, so instances are added up."""
        rates = first(
            *(
                f"rate({selector(metric, *chosen('cluster'), matcher)}[$__rate_interval])"
                for matcher in self.destinations
            )
        )
        joined = (
            f'label_join({rates}, "queue", "/subscriptions/", '
            '"messaging_destination_name", "messaging_destination_subscription_name")'
        )
        named = f'label_replace({joined}, "queue", "$1", "queue", "(.*)/subscriptions/")'
        placed = f'label_replace({named}, "system", "$1", "messaging_system", "(?:aws_)?(.*)")'
        total = f"sum by ({', '.join((DESTINATION, *labels))}) ({placed})"
        return f"({total}\nand on ({DESTINATION}) {self.queues.info()})"

    def retries(self, *labels: str) -> str:
        return self.rate("messaging_consumer_retries_total", *labels)

    def lost_locks(self) -> str:
        return self.rate("messaging_consumer_lost_locks_total")

    def duplicates(self) -> str:
        return self.rate("messaging_consumer_duplicates_total")

    def processing_time(self, quantile: float) -> str:
        """Absent while nothing is processed."""
        buckets = self.rate("messaging_process_duration_seconds_bucket", "le")
        return f"histogram_quantile({quantile}, {buckets}) >= 0"
