import sys

from tests.support.waiting import eventually

BROKEN_POOL = """
from celery import signals
from workers.app import app
from workers.celery_app.worker import run_worker

def break_the_loop(sender, **_):
    sender.hub.on_tick.add(lambda: next(iter(())))

signals.worker_ready.connect(break_the_loop)
raise SystemExit(run_worker(app))
"""


def test_an_unrecoverable_error_ends_the_worker_with_a_failure(make_fleet):
    fleet = make_fleet(systems=["etcd"])
    worker = fleet.group.spawn("worker", [sys.executable, "-c", BROKEN_POOL], fleet.env)
    eventually(lambda: not worker.running)
    assert (worker.stop(), "Unrecoverable error" in worker.output()) == (1, True)
