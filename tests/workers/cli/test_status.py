import json

import pytest

from tasks.runtime.outcome import failed
from tasks.runtime.store.members import LeaderLock, Member, Roster
from tests.support.operations import job_of, run_keys
from tests.support.systems import announce_settings
from workers.systems import NAMES


def states(result):
    return {system["name"]: system["state"] for system in json.loads(result.stdout)["systems"]}


@pytest.mark.parametrize(("leader", "worker", "status"), [(1, 1, 0), (1, 0, 3), (0, 1, 3)])
def test_the_exit_status_is_about_the_fleet_not_about_kubernetes(
    make_fleet, lasting_members, sandbox, dead_port, tmp_path, leader, worker, status
):
    dead = sandbox.api.write_kubeconfig(tmp_path / "dead", url=f"https://127.0.0.1:{dead_port}")
    fleet = make_fleet(kubeconfig=str(dead))
    if leader:
        LeaderLock(fleet.runtime.store, "leader").acquire()
    if worker:
        Roster(fleet.runtime.store, "worker").announce(Member("worker", 4))
    result = fleet.invoke("status", "-o", "json")
    assert result.exit_code == status
    assert states(result) == dict.fromkeys(NAMES, "unknown")
    assert "pauses are unknown" in result.stderr


def test_it_shows_all_systems_as_the_workers_have_them(make_fleet):
    running = make_fleet(systems=["volumes", "etcd"])
    announce_settings(running)
    running.runtime.pause.set(["etcd"], paused=True)
    laptop = make_fleet(redis_prefix=running.settings.redis_prefix, home_namespace="default")
    expected = {**dict.fromkeys(NAMES, "off"), "volumes": "on", "etcd": "paused"}
    assert states(laptop.invoke("status", "-o", "json")) == expected


def test_a_flood_of_failures_in_one_system_hides_no_other(make_fleet):
    fleet = make_fleet()
    run_keys(fleet, job_of("gateway", lambda *_: failed("full")), [f"k{n}" for n in range(30)])
    run_keys(fleet, job_of("etcd", lambda *_: failed("down \x1b[2J")), ["main"])
    lines = fleet.invoke("status").stdout.splitlines()
    assert any(line.split()[1:] == ["main", "failed", "down", r"\x1b[2J"] for line in lines)
    assert lines[-1].startswith("... and 21 more")
    assert len(lines) <= 24
