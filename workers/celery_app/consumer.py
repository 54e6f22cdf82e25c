"""Celery's consumer, with task events published in batches."""

import time

from celery.worker.consumer import Consumer

_EVENT_DELAY = 0.25


class BatchingConsumer(Consumer):  # type: ignore[misc]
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
