"""The chosen queue, with its dead-letter queue and its consumers."""

from grafana_foundation_sdk.builders.dashboard import QueryVariable
from grafana_foundation_sdk.models.dashboard import VariableHide

from .. import shared
from ..consumers import Consumers
from ..page import several, variable
from ..promql import TARGETS, Queues, first, not_applicable

_SOURCE = Queues((*TARGETS, 'source="$source"'), by_owner=False)
THIS = _SOURCE.where('queue="$queue"')
# The queues that take this one's dead letters, as on SQS.
ROUTED = _SOURCE.where('queue=~"$dead_letter_queue"')
CONSUMERS = Consumers(
    THIS, ['messaging_destination_name="$queue"', 'messaging_destination_name="$topic"']
)
NO_BACKLOG = not_applicable(THIS.once(THIS.info(shared.WITHOUT_BACKLOG)))
NOT_REPORTED = "Not reported"


def hidden_variables() -> list[QueryVariable]:
    routes = several(variable("dead_letter_queue", THIS.raw("dead_letter_route_info")))
    return [
        each.hide(VariableHide.HIDE_VARIABLE) for each in (routes, variable("topic", THIS.info()))
    ]


def dead_letters(name: str, *labels: str) -> str:
    return first(THIS.value(name, *labels), ROUTED.value(name, *labels))
