"""The short form of the fault run."""

from pathlib import Path

import pytest

from tests.faults.faults import FAULTS
from tests.faults.run import Run
from tests.faults.world import World
from tests.support.waiting import eventually


@pytest.mark.timeout(600)
def test_nothing_is_lost_under_faults_and_a_removed_precondition_is_caught(sandbox_settings):
    with World(sandbox_settings) as world, Run(world, seed=7) as run:
        run.storm(len(FAULTS) + 5)
        run.settle()
        assert run.injected.keys() == FAULTS.keys()

        world.fleet.env["PYTHONPATH"] = str(Path(__file__).parent / "sabotage")
        for worker in world.workers:
            world.restart(worker)
        run.busy.set()
        assert "changed another controller's entry" in eventually(run.violations, 150, 1)[0]
