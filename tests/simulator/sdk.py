"""Reads the simulated Service Bus with Microsoft's Python SDK, and prints what it saw as JSON."""

import argparse
import json
import time
from datetime import datetime, timedelta
from typing import Any

from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError
from azure.servicebus import (
    ServiceBusClient,
    ServiceBusReceivedMessage,
    ServiceBusSubQueue,
    TransportType,
)
from azure.servicebus.management import ServiceBusAdministrationClient

Json = dict[str, Any]


class ReadyToken:
    """A credential that hands out one bearer token."""

    def __init__(self, token: str) -> None:
        self.token = token

    def get_token(self, *_scopes: str, **_options: Any) -> AccessToken:
        return AccessToken(self.token, int(time.time()) + 3600)


def connect(client: Any, arguments: argparse.Namespace, **options: Any) -> Any:
    options.update(connection_verify=arguments.ca_file, retry_total=0)
    if arguments.credential.startswith("Endpoint="):
        return client.from_connection_string(arguments.credential, **options)
    return client(arguments.address, ReadyToken(arguments.credential), **options)


def counts(entity: Any) -> list[int]:
    kinds = ["active", "dead_letter", "scheduled", "transfer", "transfer_dead_letter"]
    return [getattr(entity, f"{kind}_message_count", 0) for kind in kinds]


def list_counts(arguments: argparse.Namespace) -> Json:
    client = connect(ServiceBusAdministrationClient, arguments)
    seen = {q.name: counts(q) for q in client.list_queues_runtime_properties()}
    for topic in client.list_topics_runtime_properties():
        seen[topic.name] = counts(topic)
        for each in client.list_subscriptions_runtime_properties(topic.name):
            seen[f"{topic.name}/subscriptions/{each.name}"] = counts(each)
    return seen


def get_queue(arguments: argparse.Namespace) -> Json:
    client = connect(ServiceBusAdministrationClient, arguments)
    queue = client.get_queue(arguments.path)
    return {
        "tier": client.get_namespace_properties().messaging_sku,
        "status": queue.status,
        "lock_seconds": queue.lock_duration / timedelta(seconds=1),
        "time_to_live_seconds": queue.default_message_time_to_live
        / timedelta(seconds=1),
        "delivery_limit": queue.max_delivery_count,
        "megabytes": queue.max_size_in_megabytes,
        "partitioned": queue.enable_partitioning,
        "forward_to": queue.forward_to,
    }


def milliseconds(moment: datetime | None) -> int | None:
    return round(moment.timestamp() * 1000) if moment else None


def describe(message: ServiceBusReceivedMessage) -> Json:
    return {
        "sequence": message.sequence_number,
        "id": message.message_id,
        "enqueued": milliseconds(message.enqueued_time_utc),
        "state": message.state.name,
        "delivery_count": message.delivery_count,
        "reason": message.dead_letter_reason,
        "description": message.dead_letter_error_description,
        "attempt": (message.application_properties or {}).get(b"RetryAttempt"),
        "body_bytes": sum(len(part) for part in message.body),
    }


def peek(arguments: argparse.Namespace) -> Json:
    transports = {
        "amqp": {},
        "amqps": {
            "custom_endpoint_address": arguments.address,
            "transport_type": TransportType.Amqp,
        },
        "wss": {"custom_endpoint_address": arguments.address},
    }
    client = connect(ServiceBusClient, arguments, **transports[arguments.transport])
    topic, _, subscription = arguments.path.partition("/subscriptions/")
    sub_queue = arguments.sub_queue and ServiceBusSubQueue(arguments.sub_queue)
    if subscription:
        receiver = client.get_subscription_receiver(
            topic, subscription, sub_queue=sub_queue
        )
    else:
        receiver = client.get_queue_receiver(arguments.path, sub_queue=sub_queue)
    messages: list[Json] = []
    batches = []
    with client, receiver:
        while batch := receiver.peek_messages(1000, timeout=60):
            batches.append(len(batch))
            messages.extend(map(describe, batch))
    return {"messages": messages, "batches": batches}


def main() -> None:
    commands = {"list": list_counts, "get": get_queue, "peek": peek}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address")
    parser.add_argument("ca_file")
    parser.add_argument("credential", help="a connection string or a bearer token")
    parser.add_argument("command", choices=commands)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--transport", default="amqps")
    parser.add_argument("--sub-queue")
    arguments = parser.parse_args()
    try:
        result = commands[arguments.command](arguments)
    except AzureError as error:
        result = {"error": type(error).__name__, "message": str(error)}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
