"""Celery beat, whose ticks go to the ledger so that they collapse while workers are away."""

from collections.abc import Iterator
from typing import Any

from celery import Celery

from workers.celery_app.patches import ClockProofScheduler


class Beat(ClockProofScheduler):
    producer = None  # nothing is published from here

    def __init__(self, app: Celery) -> None:
        self._due: dict[str, None] = {}
        super().__init__(app)

    def due(self) -> Iterator[str]:
        """The tasks whose time has come. One is offered again if handling it raises."""
        while self.tick() <= 0:
            pass
        for task in list(self._due):
            yield task
            del self._due[task]

    def setup_schedule(self) -> None:
        self.merge_inplace(self.app.conf.beat_schedule)

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        # This must not raise: beat has taken the entry off its heap, and puts it back afterwards.
        self._due[entry.task] = None
