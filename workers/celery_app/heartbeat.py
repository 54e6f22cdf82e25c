"""A heartbeat from the consumer's own loop, so that it stops when the loop hangs or reconnects.

Celery's own is an event, which needs Redis channels and stops when events are switched off.
"""

from typing import Any

from celery import bootsteps
from celery.utils.dispatch import Signal

_EVERY = 2.0

beaten = Signal(name="kubetend_heartbeat")


class Heartbeat(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        beaten.send(self)  # before any message is taken, since a beat may end the worker
        self._timer = consumer.timer.call_repeatedly(_EVERY, beaten.send, (self,))

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()

    shutdown = stop
