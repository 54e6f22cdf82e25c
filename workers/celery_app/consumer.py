"""Celery's consumer, with task events published in batches where Redis allows them."""

import time
from typing import Any

import structlog
from celery.worker.consumer import Consumer, Control, Events

from tasks.runtime.store import acl
from tasks.runtime.store.connection import Store

log = structlog.get_logger()

_EVENT_DELAY = 0.25


class BatchingConsumer(Consumer):  # type: ignore[misc]
    """Celery publishes a task's three events one by one, the first before a child gets the task."""

    store: Store
    _flush_at = 0.0  # a time, not a flag, so that a lost timer cannot stop the events

    def connect(self) -> Any:
        """Without channels, Celery would reconnect for ever and run nothing."""
        connection = super().connect()
        if refusals := acl.refused_channels(self.store):
            log.warning("Flower and remote control are off; see `kubetend doctor`", why=refusals[0])
        for step in self.steps:
            if isinstance(step, Events):
                step.send_events = not refusals
            elif isinstance(step, Control):
                step.start = (lambda _consumer: None) if refusals else step.box.start
        return connection

    def on_send_event_buffered(self) -> None:
        if self.hub and (now := time.monotonic()) >= self._flush_at:
            self._flush_at = now + _EVENT_DELAY
            self.hub.call_later(_EVENT_DELAY, self._flush)

    def _flush(self) -> None:
        self._flush_at = 0.0
        if self.event_dispatcher:
            self.event_dispatcher.flush()
