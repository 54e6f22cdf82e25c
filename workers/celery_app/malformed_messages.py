"""Drops malformed messages. Left to Celery, each would end the worker that took it."""

from collections.abc import Callable
from queue import Empty
from typing import Any

import structlog
from celery import bootsteps

from tasks.runtime.objects import dig
from tasks.runtime.store.connection import StoreError

log = structlog.get_logger()


class DropMalformedMessages(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery has no hook before a message is parsed, so this wraps two methods of kombu's."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        channel = consumer.task_consumer.channel
        channel.handlers["BRPOP"] = _surviving(channel.handlers["BRPOP"])
        channel.connection._deliver = _checking(channel.connection._deliver, channel)


def _surviving(read: Callable[..., Any]) -> Callable[..., Any]:
    def read_one(**options: Any) -> Any:
        try:
            return read(**options)
        except (Empty, StoreError, OSError):
            raise
        except Exception as error:
            # Only the kind of error is logged, since its text may quote the message.
            log.warning("malformed message dropped", error=type(error).__name__)
            raise Empty from error

    return read_one


def _checking(deliver: Callable[[Any, str], None], channel: Any) -> Callable[[Any, str], None]:
    """Refuses the headers that Celery would trip over only later, in its pool or its timer."""

    def deliver_one(message: Any, queue: str) -> None:
        if queue in channel.active_queues:
            headers = message["headers"]
            limits = [*(headers.get("timelimit") or ()), headers.get("retries")]
            if not isinstance(headers.get("id"), str) or not all(
                isinstance(limit, int | float | None) for limit in limits
            ):
                raise TypeError("a header has the wrong type")
        try:
            deliver(message, queue)
        except Exception:
            # Left unacknowledged, it would take up a slot and be put back at the next reconnect.
            if tag := dig(message, "properties", "delivery_tag"):
                channel.basic_ack(tag)
            raise

    return deliver_one
