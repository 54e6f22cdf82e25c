"""The worker process."""

from celery import Celery

from tasks.runtime.store.members import node_name
from workers.celery_app.patches import CrashingWorker


def run_worker(app: Celery) -> int:
    worker = CrashingWorker(
        app=app,
        hostname=node_name("worker"),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)
