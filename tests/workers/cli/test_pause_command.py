import json
import threading

import pytest

from tasks.runtime.context import Runtime
from tasks.runtime.objects import CONFIG_MAPS
from tasks.runtime.outcome import done
from tasks.runtime.pause import NAME
from tests.support.operations import job_of, run_keys
from workers.fleet import running_settings
from workers.systems import NAMES


def verdict(fleet, system):
    fleet.runtime.pause = Runtime(fleet.settings).pause  # one that has cached nothing
    return run_keys(fleet, job_of(system, lambda *_: done()), ["key"])["key"].verdict


def test_a_pause_is_per_system_and_survives_a_flush(make_fleet, own_redis):
    fleet = make_fleet(redis_url=own_redis.url)
    assert fleet.invoke("pause", "gateway", "--no-wait").exit_code == 0
    own_redis.client.flushall()
    assert (verdict(fleet, "gateway"), verdict(fleet, "etcd")) == ("wait", "done")
    assert fleet.invoke("resume", "gateway").exit_code == 0
    assert verdict(fleet, "gateway") == "done"


def test_no_system_means_all_and_a_second_pause_keeps_its_time(make_fleet, kube, namespace):
    fleet = make_fleet()
    since = "2020-01-01T00:00:00Z"
    metadata = {"name": NAME, "namespace": namespace}
    kube.create(CONFIG_MAPS, {"metadata": metadata, "data": {"etcd": since}})
    paused = json.loads(fleet.invoke("pause", "--no-wait", "-o", "json").stdout)["paused"]
    assert (set(paused), paused["etcd"]) == (set(NAMES), since)
    assert json.loads(fleet.invoke("resume", "-o", "json").stdout)["paused"] == {}


def test_it_finds_the_namespace_of_the_fleet(make_fleet):
    running = make_fleet()
    running_settings.publish(running.runtime.store, running_settings.shared_part(running.settings))
    laptop = make_fleet(redis_prefix=running.settings.redis_prefix, home_namespace=None)
    result = laptop.invoke("pause", "etcd", "--no-wait")
    assert (result.exit_code, result.stderr) == (0, "")
    assert list(running.runtime.pause.read()) == ["etcd"]


@pytest.mark.parametrize("args", [("pause", "-n", "default"), ("-n", "default", "pause")])
def test_a_namespace_that_the_fleet_does_not_read_is_refused(make_fleet, namespace, args):
    fleet = make_fleet()
    running_settings.publish(fleet.runtime.store, running_settings.shared_part(fleet.settings))
    result = fleet.invoke(*args)
    assert result.exit_code == 2
    assert f"pass -n {namespace}" in result.stderr


def test_it_works_without_redis_and_says_what_it_could_not_confirm(
    make_fleet, namespace, dead_port
):
    laptop = make_fleet(redis_url=f"redis://127.0.0.1:{dead_port}", home_namespace=None)
    result = laptop.invoke("pause", "etcd", "-n", namespace, "--no-wait")
    assert result.exit_code == 0
    assert f"{namespace}/{NAME}" in result.stderr
    assert list(make_fleet().runtime.pause.read()) == ["etcd"]


def test_it_waits_for_the_pass_in_hand(make_fleet):
    fleet = make_fleet()
    running_settings.publish(fleet.runtime.store, running_settings.shared_part(fleet.settings))
    started, release = threading.Event(), threading.Event()

    def slow(*_):
        started.set()
        release.wait(90)
        return done()

    worker = threading.Thread(target=run_keys, args=(fleet, job_of("gateway", slow), ["key"]))
    worker.start()
    started.wait(90)
    early = fleet.invoke("pause", "gateway", "--timeout", "0s")
    release.set()
    assert (early.exit_code, "still running" in early.stderr) == (1, True)
    assert fleet.invoke("pause", "gateway").exit_code == 0
    worker.join()
