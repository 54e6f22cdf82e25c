import sys

import psutil

from tasks.runtime.passes import PASSES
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


def test_a_child_that_has_used_too_much_memory_is_replaced_and_no_key_is_lost(make_fleet):
    limit = {"concurrency": 1, "child_memory_mib": 1}
    fleet = make_fleet(systems=["routing"], routing={"interval": "1s"}, worker=limit).start()
    (worker,), children = fleet.processes.named("worker"), set()

    def three_children_have_worked():
        children.update(child.pid for child in psutil.Process(worker.pid).children())
        return len(children) > 3

    eventually(three_children_have_worked)
    outcomes = {outcome: n for (_, outcome), n in PASSES.stored(fleet.runtime.store)}
    assert list(outcomes) == ["done"]
    assert outcomes["done"] >= 3


def test_each_child_connects_to_the_cluster_before_its_first_task(make_fleet, sandbox):
    fleet = make_fleet(worker={"concurrency": 2})
    worker = psutil.Process(fleet.processes.start("worker").pid)

    def is_connected(child):
        # The parent's own connection is inherited.
        own = {each.laddr for each in worker.net_connections()}
        found = (each for each in child.net_connections() if each.raddr and each.laddr not in own)
        return any(each.raddr.port == sandbox.api.port for each in found)

    eventually(lambda: sum(map(is_connected, worker.children())) == 2)
