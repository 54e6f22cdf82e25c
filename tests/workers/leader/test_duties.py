import threading
import time
from dataclasses import replace
from functools import partial

import pytest
from celery import Celery

from tasks.runtime.outcome import wait
from tasks.runtime.passes import run_message
from tasks.runtime.store.connection import StoreError
from tasks.runtime.system import Job, Watch
from tasks.runtime.values.objects import CONFIG_MAPS, name_of
from tests.support.waiting import eventually
from workers.celery_app.config import make_celery
from workers.leader.beat import Beat
from workers.leader.duties import TICK, Duties
from workers.leader.watches import Watches
from workers.systems import SYSTEMS


def beat_every(fleet, seconds):
    app = make_celery(fleet.settings)
    app.conf.beat_schedule = {name: {"task": name, "schedule": seconds} for name in "ab"}
    return Beat(app)


def test_a_tick_that_redis_refuses_is_repeated_and_the_schedule_goes_on(make_fleet):
    beat = beat_every(make_fleet(), 0.05)

    def refuse():
        for _task in beat.due():
            raise StoreError

    for _ in range(3):
        with pytest.raises(StoreError):
            eventually(refuse)
    for _ in range(2):
        seen = set()
        eventually(lambda seen=seen: seen.update(beat.due()) or seen == {"a", "b"})


def test_beat_starts_over_when_the_clock_steps_back(make_fleet, monkeypatch):
    beat, real = beat_every(make_fleet(), 3600), time.time
    assert list(beat.due()) == []
    monkeypatch.setattr("time.time", lambda: real() - 86400)
    assert (sorted(beat.due()), list(beat.due())) == (["a", "b"], [])


@pytest.fixture
def watching():
    ended = threading.Event()

    def start(runtime, declare):
        watches = Watches(runtime, declare, ended)
        watches.start()
        return watches

    yield start
    ended.set()


def test_two_watches_on_one_kind_both_get_each_change_once(make_fleet, kube, namespace, watching):
    seen, reviews = [], []

    def note(who, _runtime, changes):
        seen.extend((who, name_of(change.object)) for change in changes)

    def declare(_runtime):
        reviews.append(1)
        return [Watch(CONFIG_MAPS, partial(note, who)) for who in ("first", "second")]

    watching(make_fleet().runtime, declare)
    kube.create(CONFIG_MAPS, {"metadata": {"name": "x", "namespace": namespace}})
    eventually(lambda: len(seen) >= 2 and len(reviews) >= 3)
    assert seen == [("first", "x"), ("second", "x")]


def test_a_watch_that_is_denied_is_trouble_until_it_is_allowed(
    make_fleet, sandbox, namespace, tmp_path, watching
):
    kubectl = partial(sandbox.kubectl, "-n", namespace, "create")
    kubectl("serviceaccount", "fleet")
    path = sandbox.api.write_kubeconfig(tmp_path / "k", token=kubectl("token", "fleet").strip())
    runtime = make_fleet(kubeconfig=str(path)).runtime
    watches = watching(runtime, lambda _: [Watch(CONFIG_MAPS, lambda *_: None)])
    assert "cannot list" in eventually(lambda: dict(watches.troubles()))["configmaps"].error

    kubectl(
        "rolebinding", "all", "--clusterrole=cluster-admin", f"--serviceaccount={namespace}:fleet"
    )
    eventually(lambda: not dict(watches.troubles()))


@pytest.mark.parametrize(("delay", "hurries"), [(0.01, True), (TICK, False)])
def test_the_leader_ticks_faster_after_a_job_asked_for_a_short_wait(
    make_fleet, monkeypatch, delay, hurries
):
    monkeypatch.setattr("workers.leader.duties._HURRY_FOR", 600)
    fleet = make_fleet()
    job = Job("kubetend.test.step", lambda *_: wait(delay, "a step"), "Takes a step.")
    duties = Duties(Celery(), fleet.runtime, [replace(SYSTEMS[0], jobs=(job,), periodic=())])
    fleet.runtime.ledger.add(job, ["a"])
    run_message(fleet.runtime, job, fleet.messages.popleft()[1])
    assert duties.until_next_tick == TICK

    eventually(lambda: duties.tick() or fleet.messages)

    assert (duties.until_next_tick < TICK) == hurries
