import json
import subprocess
import threading

import pytest

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Refused
from tasks.runtime.fleet import membership
from tasks.runtime.outcome import done
from tasks.runtime.passes import PAUSED
from tasks.runtime.pause import NAME
from tasks.runtime.store.members import Member, Roster
from tasks.runtime.values.objects import CLAIMS, CONFIG_MAPS, STATEFUL_SETS
from tests.support.operations import job_of, run_keys
from tests.support.systems import announce_settings
from tests.support.waiting import eventually
from workers.local.fleet import KUBETEND
from workers.sandbox import samples
from workers.systems import NAMES


@pytest.fixture
def installed(sandbox, namespace):
    """What the chart leaves in the test's namespace, as far as `pause` looks."""
    labels = ("app.kubernetes.io/name=kubetend", "app.kubernetes.io/component=worker")
    sandbox.kubectl("create", "deployment", "w", "--image=none", "--replicas=0", "-n", namespace)
    sandbox.kubectl("label", "deployment", "w", "-n", namespace, *labels)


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
    announce_settings(running)
    laptop = make_fleet(redis_prefix=running.settings.redis_prefix, home_namespace=None)
    result = laptop.invoke("pause", "etcd", "--no-wait")
    assert (result.exit_code, result.stderr) == (0, "")
    assert list(running.runtime.pause.read()) == ["etcd"]


@pytest.mark.parametrize("args", [("pause", "-n", "default"), ("-n", "default", "pause")])
def test_a_namespace_that_the_fleet_does_not_read_is_refused(make_fleet, namespace, args):
    fleet = make_fleet()
    announce_settings(fleet)
    result = fleet.invoke(*args)
    assert result.exit_code == 2
    assert f"pass -n {namespace}" in result.stderr


def test_it_works_without_redis_and_says_what_it_could_not_confirm(
    make_fleet, namespace, dead_port, installed
):
    laptop = make_fleet(redis_url=f"redis://127.0.0.1:{dead_port}", home_namespace=None)
    mistaken = laptop.invoke("pause", "etcd", "-n", "default")
    assert (mistaken.exit_code, namespace in mistaken.stderr) == (2, True)
    result = laptop.invoke("pause", "etcd", "-n", namespace, "--no-wait")
    assert result.exit_code == 0
    assert f"{namespace}/{NAME}" in result.stderr
    assert list(make_fleet().runtime.pause.read()) == ["etcd"]


def test_it_waits_for_the_pass_in_hand(make_fleet):
    fleet = make_fleet()
    announce_settings(fleet)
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


@pytest.mark.parametrize("command", ["pause", "resume"])
def test_with_no_fleet_to_ask_it_guesses_no_namespace(make_fleet, kube, command):
    result = make_fleet(home_namespace=None).invoke(command)
    assert (result.exit_code, "Name it with -n" in result.stderr) == (2, True)
    assert not kube.find(CONFIG_MAPS, "default", NAME)


def test_only_a_fleet_with_no_home_of_its_own_obeys_the_others(make_fleet, namespace, installed):
    local, other = make_fleet(home_namespace=None), make_fleet(home_namespace="kube-public")
    announce_settings(local)
    assert local.invoke("pause", "gateway", "-n", namespace, "--no-wait").exit_code == 0
    assert (verdict(local, "gateway"), verdict(other, "gateway")) == ("wait", "done")
    assert f"pause in namespace {namespace}" in local.invoke("resume").stderr
    assert local.invoke("resume", "-n", namespace).exit_code == 0
    assert verdict(local, "gateway") == "done"


def test_a_standalone_change_holds_while_an_installed_fleet_is_paused(make_fleet, kube, namespace):
    make_fleet().runtime.pause.set(["volumes"], paused=True)
    laptop = make_fleet(home_namespace="kube-public")
    kube.create(STATEFUL_SETS, samples.stateful_set(namespace, "db", replicas=1))
    eventually(lambda: samples.is_up(kube, namespace, "db"))
    claim = kube.get(CLAIMS, namespace, "data-db-0")
    args = ("volumes", "modify", "statefulset/db", "data=4Gi", "-n", namespace, "--standalone")
    with subprocess.Popen(
        [*KUBETEND, *args, "--timeout=90s"], env=laptop.env, stderr=subprocess.PIPE, text=True
    ) as command:
        try:
            assert any(f"Paused in namespace {namespace}" in line for line in command.stderr)
            assert any(PAUSED.message in line for line in command.stderr)
            assert kube.get(CLAIMS, namespace, "data-db-0")["spec"] == claim["spec"]
            make_fleet().runtime.pause.set(["volumes"], paused=False)
            eventually(lambda: kube.get(CLAIMS, namespace, "data-db-0")["spec"] != claim["spec"])
        finally:
            command.kill()


def test_a_local_fleet_that_cannot_look_for_pauses_does_not_start(
    make_fleet, sandbox, namespace, tmp_path
):
    sandbox.kubectl("create", "serviceaccount", "narrow", "-n", namespace)
    for made in (
        ("role", "--verb=get", "--resource=configmaps"),
        ("rolebinding", f"--role={namespace}", f"--serviceaccount={namespace}:narrow"),
    ):
        sandbox.kubectl("create", made[0], namespace, "-n", "default", *made[1:])
    token = sandbox.kubectl("create", "token", "narrow", "-n", namespace).strip()
    kubeconfig = str(sandbox.api.write_kubeconfig(tmp_path / "narrow", token=token))
    result = make_fleet(kubeconfig=kubeconfig, home_namespace=None).invoke("up")
    assert (result.exit_code, "may be paused unseen" in result.stderr) == (1, True)


def test_a_process_with_another_home_does_not_join(make_fleet, lasting_members):
    running = make_fleet()
    announce_settings(running)
    Roster(running.runtime.store, "worker").announce(Member("worker", 4))
    laptop = make_fleet(redis_prefix=running.settings.redis_prefix, home_namespace=None)
    with pytest.raises(Refused, match="would in default"):
        membership.join(laptop.runtime)
