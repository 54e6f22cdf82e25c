"""Celery beat's schedule, built from the systems and the settings."""

from collections.abc import Iterable
from typing import Any

from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import QUEUE
from tasks.runtime.system import EVERYTHING, System


def build_schedule(systems: Iterable[System], settings: Settings) -> dict[str, dict[str, Any]]:
    return {
        periodic.job.name: {
            "task": periodic.job.name,
            "args": [EVERYTHING],
            "schedule": periodic.interval(settings),
            # A tick that no worker took is replaced by the next one.
            "options": {"queue": QUEUE, "expires": periodic.interval(settings)},
        }
        for system in systems
        for periodic in system.periodic
    }
