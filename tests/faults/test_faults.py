"""The short form of the fault run. The tests share one world, and run in this order."""

import math
import time
from pathlib import Path

import pytest

from tests.faults.faults import FAULTS
from tests.faults.load.volumes import Filling
from tests.faults.trial import PATIENCE, Trial
from tests.faults.world import INTERVAL, World
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)

SABOTAGED = {
    *("foreign entry changed", "findings silent", "two defragmenting", "etcd write lost"),
    *("key leaked", "unused object copied", "foreign address copied", "copy deleted"),
    *("grew twice", "kept set deleted"),
}


@pytest.fixture(scope="module")
def trial(sandbox_settings):
    with World(sandbox_settings) as world, Trial(world, seed=7) as running:
        yield running


def test_findings_report_an_outage(trial):
    assert trial.outage("admission refuses")


def test_nothing_is_lost_under_each_kind_of_fault(trial):
    trial.storm(len(FAULTS), once=True, gap=0.2)
    trial.settle()
    assert trial.injected.keys() == FAULTS.keys()
    assert all(load.done for load in trial.loads)


def test_each_check_catches_its_sabotage(trial):
    world = trial.world
    world.fleet.env["PYTHONPATH"] = str(Path(__file__).parent / "sabotage")
    for process in world.members:
        world.restart(process)
    world.fleet.processes.wait()
    world.etcd[0].etcdctl("del", "steady/", "--prefix").check_returncode()
    trial.witness.patience = 10
    trial.load(Filling).kubelet_lag = math.inf  # so that even a slow fleet samples the old size
    trial.busy.set()

    eventually(lambda: trial.dead_jobs(4 * INTERVAL) == ["kubetend.etcd.check"], PATIENCE)
    deadline = time.monotonic() + 2 * PATIENCE
    while unnoticed := SABOTAGED - {check for check, _ in trial.violations()}:
        assert time.monotonic() < deadline, unnoticed
        time.sleep(2)
