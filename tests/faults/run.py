"""The long forms of the fault run: `python -m tests.faults.run --help`."""

import json
import shutil
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import click
import pytest

from tests.faults import memory, recovery
from tests.faults.faults import FAULTS
from tests.faults.load.etcd import defragmentations
from tests.faults.load.moves import MovedClaim, MovedSet
from tests.faults.load.restrictions import Restricted
from tests.faults.outages import OUTAGES
from tests.faults.release import RELEASE
from tests.faults.trial import NEWER, RELEASED, Trial
from tests.faults.world import World
from workers.systems import read_settings

logs_option = click.option(
    "--logs", type=click.Path(exists=True, path_type=Path), help="A folder for the processes' logs."
)


@contextmanager
def _world(logs, name, **options):
    with World(read_settings().sandbox, **options) as world:
        try:
            yield world
        finally:
            others = [world.sandbox.controllers, *(member.process for member in world.etcd)]
            for number, process in enumerate([*world.members, *others] if logs else []):
                (logs / f"{name}-{process.name}-{number}.log").write_text(process.output())
            if logs:
                shutil.copy(world.audit.path, logs / f"{name}-audit.log")


def _print(**result):
    click.echo(json.dumps(result))


@click.group()
def main():
    """Run all five systems under load, on servers that this starts on loopback."""


def _storm(seed, waves, wave, kinds, old, logs):
    started = time.monotonic()
    with _world(logs, seed, old=old, timeout=3) as world, Trial(world, seed, RELEASED) as trial:
        converged = []
        if old:
            trial.rolling_upgrade(faults_between=4)
            converged.append(trial.converge())
        trial.add(NEWER)
        for _ in range(waves):
            trial.storm(wave, kinds)
            converged.append(trial.converge())
            assert (violations := trial.violations()) == [], violations[:20]
            click.echo(f"seed {seed}: {trial.injected.total()} faults so far", err=True)
        trial.settle()
        _print(
            seed=seed,
            faults=trial.injected.total(),
            minutes=round((time.monotonic() - started) / 60, 1),
            converged_s=[round(seconds, 1) for seconds in converged],
            longest_silence=trial.witness.longest_silence,
            work={type(load).__name__: load.done for load in trial.loads},
            writes=len(trial.fleet_writes()),
            defragmentations=sum(1 for each in world.etcd for _ in defragmentations(each)),
            longest_open_s=round(trial.load(Restricted).longest_open, 1),
            recreations_cut_short=world.pipeline.cut_short.total(),
            kinds=trial.injected,
        )
        return trial.injected


@main.command()
@click.option("--seed", "seeds", type=int, multiple=True, default=[1, 2, 3, 4], show_default=True)
@click.option("--waves", default=4, show_default=True, help="After each, all must converge.")
@click.option("--wave", default=120, show_default=True, help="Overlapping faults in each.")
@click.option(
    "--fault", "kinds", type=click.Choice(list(FAULTS)), multiple=True, help="Only these, in waves."
)
@click.option(
    "--old", default=RELEASE, show_default=True, help="The commit to upgrade from, or ''."
)
@logs_option
def storm(seeds, waves, wave, kinds, old, logs):
    """A rolling upgrade, then waves of faults. Each seed prints its result as it ends."""
    injected, failed = Counter(), []
    for seed in seeds:
        try:
            injected += _storm(seed, waves, wave, kinds or FAULTS, old, logs)
        except (Exception, pytest.fail.Exception):
            failed.append(seed)
            traceback.print_exc()
    _print(failed_seeds=failed, faults=injected.total(), kinds=injected)
    raise SystemExit(bool(failed))


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(OUTAGES)))
@logs_option
def outages(names, logs):
    """Hold each outage until `kubetend findings` reports it."""
    with _world(logs, "outages") as world, Trial(world, 1) as trial:
        # An outage may outlast stall_after, and a frozen controller manager binds no new disk.
        for kind in (MovedSet, MovedClaim):
            trial.load(kind).excuses += ("did not start",)
        for name in names or OUTAGES:
            _print(outage=name, reported_s=round(trial.outage(name), 1))
        trial.settle()


@main.command("recovery")
@logs_option
def time_recovery(logs):
    """Inject each fault by itself, and time the recovery."""
    with _world(logs, "recovery") as world, Trial(world, 1) as trial:
        for name in FAULTS:
            _print(fault=name, recovery_s=round(recovery.after(trial, name), 1))
        _print(fault="killed pass", recovery_s=round(recovery.after_killed_pass(trial), 1))
        trial.settle()


@main.command()
@click.option("--minutes", default=60, show_default=True)
@click.option("--slowness", default=3, show_default=True, help="How much slower the users are.")
@logs_option
def soak(minutes, slowness, logs):
    """One leader and one worker under load with no fault. Prints their memory each minute."""
    with (
        _world(logs, "soak", leaders=1, workers=1) as world,
        Trial(world, 1, slowness=slowness) as trial,
    ):
        started = time.monotonic()
        for minute in range(1, minutes + 1):
            time.sleep(max(0, started + 60 * minute - time.monotonic()))
            _print(minute=minute, **memory.footprint(world))
        trial.settle()
        _print(work={type(load).__name__: load.done for load in trial.loads})


if __name__ == "__main__":
    main()
