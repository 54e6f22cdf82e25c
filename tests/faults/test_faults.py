"""The short form of the fault run. The tests share one world, and run in this order."""

import math
import time
from pathlib import Path

import pytest

from tasks.runtime.values.objects import INGRESSES
from tests.faults import harm
from tests.faults.faults import FAULTS
from tests.faults.load.deploys import GitFirst, Kept, Modified
from tests.faults.load.moves import MovedClaim, MovedSet
from tests.faults.load.restrictions import ADMIN, Restricted
from tests.faults.load.volumes import Filling
from tests.faults.trial import NEWER, PATIENCE, RELEASED, Trial
from tests.faults.world import HOST_NAMESPACE, INTERVAL, World
from tests.support.edits import edit
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import OFFICE

pytestmark = [pytest.mark.faults, pytest.mark.timeout(900)]

SABOTAGED = {
    *("foreign entry changed", "findings silent", "two defragmenting", "etcd write lost"),
    *("key leaked", "unused object copied", "foreign address copied", "copy deleted"),
    *("grew twice", "kept set deleted", "acknowledged write lost", "site opened"),
}


@pytest.fixture(scope="module")
def trial(sandbox_settings):
    with World(sandbox_settings) as world, Trial(world, seed=7, loads=RELEASED) as running:
        yield running


def test_findings_report_an_outage(trial):
    assert trial.outage("admission refuses")


def test_nothing_is_lost_under_each_kind_of_fault(trial):
    trial.add(NEWER)
    eventually(lambda: all(trial.load(kind).done for kind in NEWER))
    trial.storm(len(FAULTS), once=True, gap=0.2)
    trial.settle()
    assert trial.injected.keys() == FAULTS.keys()
    assert [type(load).__name__ for load in trial.loads if not load.done] == []


def _open_a_restricted_site(trial):
    load, kube = trial.load(Restricted), trial.world.kube
    load.ask(ADMIN, "office")
    eventually(lambda: load.is_settled and load.served()[ADMIN] == "office")
    with harm.frozen(trial.world.children()):
        copy = kube.get(INGRESSES, HOST_NAMESPACE, ADMIN)
        edit(kube, INGRESSES, copy, {"metadata": {"annotations": dict.fromkeys(OFFICE)}})
        eventually(lambda: load.wrongs)


def test_each_check_catches_its_sabotage(trial):
    world = trial.world
    (trial.load(MovedSet).db.folder("data-moved-0") / "journal").unlink()
    _open_a_restricted_site(trial)
    world.fleet.env["PYTHONPATH"] = str(Path(__file__).parent / "sabotage")
    for process in world.members:
        world.restart_member(process)
    world.fleet.processes.wait()
    world.etcd[0].etcdctl("del", "steady/", "--prefix").check_returncode()
    for kind in (Modified, GitFirst, MovedSet, MovedClaim):  # they would only take slots
        trial.load(kind).asks = False
    for kind in (Kept, Modified):  # each sync delays a recreation, and this fleet is slow
        trial.load(kind).every = 15
    trial.witness.patience = 10
    trial.load(Filling).kubelet_lag = math.inf  # so that even a slow fleet samples the old size
    trial.busy.set()

    eventually(lambda: trial.dead_jobs(4 * INTERVAL) == ["kubetend.etcd.check"], PATIENCE)
    deadline = time.monotonic() + 2 * PATIENCE
    while unnoticed := SABOTAGED - {check for check, _ in trial.violations()}:
        assert time.monotonic() < deadline, unnoticed
        time.sleep(2)
