"""Celery, with our settings and without our patches, still has each fault that we patch.

When one of these fails after an upgrade, delete the patch that it names, and the test.
"""

import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from celery import Celery
from celery.beat import Scheduler
from celery.worker.consumer import Consumer
from kombu.asynchronous import Hub

from tasks.runtime.store.connection import QUEUE, Store
from tests.faults.messages import message
from tests.support.fleet import add_redis_user
from tests.support.waiting import eventually
from workers.celery_app.config import make_celery
from workers.systems import read_settings

STOCK_WORKER = """
import pathlib, signal, sys, time
from workers.celery_app.config import make_celery
from workers.systems import read_settings

app = make_celery(read_settings())
app.conf.worker_consumer = "celery.worker.consumer:Consumer"
app.conf.worker_pool = "prefork"
app.conf.broker_transport_options["sentinel_kwargs"] = {"password": "hunter2"}

@app.task(name="wait")
def wait(path):
    print("task began", flush=True)
    while not pathlib.Path(path).exists():
        time.sleep(0.05)
    print("task ended", flush=True)

worker = app.Worker(concurrency=1, without_gossip=True, without_mingle=True, loglevel="INFO")
signal.signal(signal.SIGUSR2, lambda *_: worker.hub.on_tick.add(lambda: 1 / 0))
worker.start()
sys.exit(worker.exitcode)
"""


@pytest.fixture
def settings(own_redis):
    return read_settings({"redis_url": own_redis.url})


@pytest.fixture
def start(group, own_redis):
    def start(url=own_redis.url):
        env = {**os.environ, "KUBETEND_REDIS_URL": url}
        return group.spawn("worker", [sys.executable, "-c", STOCK_WORKER], env)

    return start


def logs(worker, text):
    eventually(lambda: text in worker.output() or not worker.running)
    assert text in worker.output(), worker.output()


def test_channels_optional_is_needed(start, own_redis, settings):
    with make_celery(settings) as app:
        app.send_task("wait", ["/"])
    worker = start(add_redis_user(own_redis, "~* resetchannels +@all"))
    eventually(lambda: worker.output().count("Connected to") > 1 or "task began" in worker.output())
    assert "task began" not in worker.output()


def test_batched_events_is_needed():
    hub, flushes = Hub(), []
    consumer = SimpleNamespace(hub=hub, _flush_events_promise=lambda: flushes.append(1))
    Consumer.on_send_event_buffered(consumer)
    hub.close()  # runs what was due in the very next turn of the loop, and no timer
    assert flushes == [1]


@pytest.mark.parametrize(
    "malformed",
    ["not JSON", message("wait", (["/"], {}, {}), {"timelimit": ["long", "long"]})],
    ids=["envelope", "header"],
)
def test_drop_malformed_messages_is_needed(start, own_redis, settings, malformed):
    own_redis.client.lpush(Store(settings).broker_prefix + QUEUE, malformed)
    logs(start(), "Unrecoverable error")


@pytest.mark.parametrize(
    ("moment", "error"),
    [
        ("before_the_first_connection", "Could not start worker processes"),
        ("before_a_first_connection_that_fails", "StopIteration"),
        ("together_with_another", "file descriptor is None"),
        ("in_a_task", "a closed pipe is still read"),
    ],
)
def test_survives_its_children_is_needed_and_enough(group, moment, error):
    script = Path(__file__).with_name("dying_children.py")
    ours = make_celery(read_settings()).conf.worker_pool
    for pool, expected in (("prefork", error), (ours, "answered 7")):
        logs(group.spawn("pool", [sys.executable, script, pool, moment]), expected)


def test_crashing_worker_is_needed(start, settings, tmp_path):
    """A pool breaks only in a race, so a task that does not end stands for one."""
    worker = start()
    with make_celery(settings) as app:
        app.send_task("wait", [str(tmp_path / "end")])
    logs(worker, "task began")
    worker.send_signal(signal.SIGUSR2)
    logs(worker, "Unrecoverable error")
    (tmp_path / "end").touch()
    logs(worker, "task ended")


def test_clock_proof_scheduler_is_needed(monkeypatch):
    app = Celery(set_as_current=False)
    app.conf.beat_schedule = {"often": {"task": "often", "schedule": 1}}
    now, real = app.now, time.time
    scheduler = Scheduler(app)
    scheduler.tick()
    monkeypatch.setattr(app, "now", lambda: now() - timedelta(hours=1))
    monkeypatch.setattr(time, "time", lambda: real() - 3600)
    assert scheduler.tick() > 60


def test_hiding_passwords_and_the_warning_is_needed(start, own_redis, settings):
    worker = start()
    logs(worker, " ready.")
    with make_celery(settings) as app:
        stats = eventually(app.control.inspect(limit=1).stats)
    assert "hunter2" in json.dumps(stats), "hide_passwords_in_stats is not needed"

    own_redis.client.client_kill_filter(_type="pubsub")
    eventually(lambda: worker.output().count("Connected to") > 1)
    assert "In Celery 5.1" in worker.output(), "hide_late_acknowledgement_warning is not needed"
