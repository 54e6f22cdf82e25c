"""The worker process."""

import os
import sys
from typing import Any

from celery import Celery
from celery.apps.worker import Worker

from tasks.runtime.store.members import node_name


class CrashingWorker(Worker):  # type: ignore[misc]
    """Celery's pool can break when a child dies during a reconnection, and its warm shutdown then
    hangs. Exiting at once gets the worker restarted, and the ledger sends its keys again.
    """

    def stop(self, *args: Any, **kwargs: Any) -> None:
        if isinstance(sys.exception(), Exception):
            os._exit(1)
        super().stop(*args, **kwargs)


def run_worker(app: Celery) -> int:
    worker = CrashingWorker(
        app=app,
        hostname=node_name("worker"),
        pool_cls="prefork",
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)
