"""Every place where we override Celery or kombu, because no setting does what is needed.

For each, tests/workers/celery_app/test_patches.py shows that Celery still has the fault. When one
of those tests fails after an upgrade, delete its patch.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable
from queue import Empty
from typing import Any

import structlog
from celery import Celery, bootsteps
from celery.app.utils import filter_hidden_settings
from celery.apps.worker import Worker
from celery.beat import Scheduler
from celery.concurrency.asynpool import AsynPool
from celery.concurrency.prefork import TaskPool
from celery.worker.consumer import Consumer, Control, Events
from celery.worker.control import inspect_command

from tasks.runtime.store import acl
from tasks.runtime.store.connection import Store, StoreError
from tasks.runtime.values import clock
from tasks.runtime.values.objects import dig

log = structlog.get_logger()

_EVENT_DELAY = 0.25
_CLOCK_STEP = 2.0


class ChannelsOptional(Consumer):  # type: ignore[misc]
    """Where Redis refuses channels, Celery would reconnect for ever and run nothing."""

    store: Store

    def connect(self) -> Any:
        connection = super().connect()
        if refusals := acl.refused_channels(self.store):
            log.warning("Flower and remote control are off; see `kubetend doctor`", why=refusals[0])
        for step in self.steps:
            if isinstance(step, Events):
                step.send_events = not refusals
            elif isinstance(step, Control):
                step.start = (lambda _consumer: None) if refusals else step.box.start
        return connection


class BatchedEvents(Consumer):  # type: ignore[misc]
    """Celery publishes a task's three events one by one, the first before a child gets the task."""

    _flush_at = 0.0  # a time, not a flag, so that a lost timer cannot stop the events

    def on_send_event_buffered(self) -> None:
        if self.hub and (now := time.monotonic()) >= self._flush_at:
            self._flush_at = now + _EVENT_DELAY
            self.hub.call_later(_EVENT_DELAY, self._flush)

    def _flush(self) -> None:
        self._flush_at = 0.0
        if self.event_dispatcher:
            self.event_dispatcher.flush()


class PatchedConsumer(ChannelsOptional, BatchedEvents):
    """What the setting `worker_consumer` names."""


class DropMalformedMessages(bootsteps.StartStopStep):  # type: ignore[misc]
    """A malformed message would end the worker that took it.

    Celery has no hook before a message is parsed, so this wraps two methods of kombu's.
    """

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


class SurvivesItsChildren(AsynPool):  # type: ignore[misc]
    """A child that dies around a connection to Redis would end its worker."""

    def did_start_ok(self) -> bool:
        """A child that died before the first connection is replaced like any other."""
        return True

    def maintain_pool(self) -> None:
        """No child is replaced before the first connection, since its pipes cannot be freed yet."""
        if self._registered_with_event_loop:
            super().maintain_pool()

    def _event_process_exit(self, hub: Any, proc: Any) -> None:
        """The event may be that of an earlier child with the same descriptor. Celery would stop
        watching the live one, and fail at the next reconnection."""
        self.maintain_pool()
        if proc not in self._pool:
            self._untrack_child_process(proc, hub)

    def destroy_queues(self, queues: Any, proc: Any) -> Any:
        """After a reconnection Celery would read results from whatever has got a closed pipe's
        number, which may be a connection or another child's tasks."""
        self._fileno_to_outq.pop(proc.outqR_fd, None)
        return super().destroy_queues(queues, proc)


class PatchedPool(TaskPool):  # type: ignore[misc]
    """What the setting `worker_pool` names."""

    Pool = SurvivesItsChildren


class CrashingWorker(Worker):  # type: ignore[misc]
    """After an unrecoverable error Celery waits for its pool, and a broken pool never ends.

    Exiting at once gets the worker restarted, and the ledger sends its keys again.
    """

    def stop(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(sys.exception(), Exception):
            os._exit(1)
        super().stop(*args, **kwargs)


class ClockProofScheduler(Scheduler):  # type: ignore[misc]
    """When the clock steps back, beat waits for it to return. This runs every task at once."""

    def __init__(self, app: Celery) -> None:
        self._clock_offset = clock.now() - time.monotonic()  # the clock that Celery reads
        super().__init__(app)

    def tick(self) -> float:
        offset, self._clock_offset = self._clock_offset, clock.now() - time.monotonic()
        if offset - self._clock_offset > _CLOCK_STEP:
            self.schedule.clear()
            self._heap = None
            self.setup_schedule()
            for entry in self.schedule.values():
                self.apply_entry(entry, self.producer)
        return float(super().tick())


def hide_passwords_in_stats() -> None:
    """Celery's own `inspect stats`, which Flower shows, holds the password of the Sentinels."""

    def stats(state: Any, **_: Any) -> dict[str, Any]:
        """Request worker statistics."""
        found = state.consumer.controller.stats()
        if isinstance(found.get("broker"), dict):
            found["broker"] = filter_hidden_settings(found["broker"])
        return dict(found)

    inspect_command()(stats)


def hide_late_acknowledgement_warning() -> None:
    """Celery warns of late acknowledgement at each lost connection, even where it is not used."""
    warnings.filterwarnings("ignore", message=r"\s*In Celery 5.1 we introduced")
