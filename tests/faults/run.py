"""The fault run: `python -m tests.faults.run --help`."""

import json
import random
import statistics
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import psutil

from tasks.runtime.errors import KubetendError
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.schedule import Schedule
from tests.faults import audit
from tests.faults.faults import FAULTS
from tests.faults.load import Checks, Gateway, Tenants, Volumes
from tests.faults.world import CONTROLLER, World
from tests.support.fleet import JOBS
from tests.support.waiting import eventually
from workers.systems import SYSTEMS, read_settings

MOST_AT_ONCE = 3
QUIET_SECONDS = 7  # two rounds of every periodic check


class Run(ExitStack):
    """The seed fixes the order of the faults and the users' choices, but not the timing."""

    def __init__(self, world, seed):
        super().__init__()
        self.world, self.random = world, random.Random(seed)
        self.loads = [kind(world, seed) for kind in (Volumes, Gateway, Tenants, Checks)]
        self.volumes, self.gateway, self.tenants, _ = self.loads
        self.busy, stop = threading.Event(), threading.Event()
        self.injected = Counter()
        pool = self.enter_context(ThreadPoolExecutor(len(self.loads)))
        self.callback(stop.set)
        self._users = [pool.submit(load.run, self.busy, stop) for load in self.loads]
        self.busy.set()

    def storm(self, count):
        """Every kind of fault once, then more by weight, several at a time."""
        names = self.random.sample(list(FAULTS), len(FAULTS))
        names += self.random.choices(list(FAULTS), [f.weight for f in FAULTS.values()], k=count)
        locks, slots = defaultdict(threading.Lock), threading.Semaphore(MOST_AT_ONCE)
        self.busy.set()

        def inject(name, chance, lock):
            try:
                self._inject(name, chance)
                time.sleep(FAULTS[name].respite)
            finally:
                lock.release()
                slots.release()

        pending, started = names[:count], []
        with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
            while pending:
                slots.acquire()
                time.sleep(self.random.uniform(0.1, 0.8))
                # The next fault whose victim is not already suffering one.
                name = eventually(
                    lambda: next((n for n in pending if not locks[FAULTS[n].victim].locked()), None)
                )
                pending.remove(name)
                (lock := locks[FAULTS[name].victim]).acquire()
                started.append(pool.submit(inject, name, random.Random(self.random.random()), lock))
        for future in started:
            future.result()

    def recovery(self, name):
        """Seconds from the end of one fault until a revision published after it is everywhere."""
        self.busy.set()
        self._await_new_revision()
        self._inject(name, self.random)
        return self._await_new_revision()

    def killed_pass(self):
        """Seconds from a kill -9 in the middle of a write until that object is written again."""
        self.busy.set()
        self._await_new_revision()
        writes = []

        def hang_the_first(method, path):
            if method == "PUT" and path.endswith("/r0/status"):
                writes.append(time.monotonic())
                return "hang" if len(writes) == 1 else None
            return None

        self.world.proxy.decide = hang_the_first
        eventually(lambda: writes, every=0.005)
        killed = time.monotonic()
        for worker in self.world.workers:
            for child in psutil.Process(worker.pid).children():
                child.kill()
        eventually(lambda: writes[1:])
        self.world.proxy.decide = lambda *_: None
        return writes[1] - killed

    def settle(self):
        """Stop the users, and check everything. Returns the seconds that convergence took."""
        self.busy.clear()
        started = time.monotonic()
        while lagging := self._lagging():
            assert time.monotonic() - started < 150, (
                f"not converged: {lagging}\n{self._unfinished()}"
            )
            time.sleep(0.25)
        took = time.monotonic() - started
        time.sleep(2)
        before = len(self.fleet_writes())
        quiet_until = time.monotonic() + QUIET_SECONDS
        self._await_every_periodic_job()
        time.sleep(max(0, quiet_until - time.monotonic()))
        assert [audit.describe(entry) for entry in self.fleet_writes()[before:]] == []
        assert self.violations() == []
        self.volumes.check()
        return took

    def _await_every_periodic_job(self):
        """Twice, because a new term runs each job once even if its schedule is dead."""
        schedule = Schedule(self.world.store)
        tasks = [periodic.job.name for system in SYSTEMS for periodic in system.periodic]

        def silent(since):
            successes = schedule.successes()
            return [task for task in tasks if successes.get(task, 0) < since]

        for _ in range(2):
            eventually(lambda since=time.time(): not silent(since), every=0.25)  # noqa: B008

    def violations(self):
        entries = self.world.audit.writes()
        return [
            *audit.forbidden_deletes(entries, self.tenants.may_go),
            *audit.foreign_entries_touched(entries, CONTROLLER),
        ]

    def fleet_writes(self):
        return list(filter(audit.by_fleet, self.world.audit.writes()))

    def _inject(self, name, chance):
        FAULTS[name].inject(self.world, chance)
        self.injected[name] += 1

    def _unfinished(self):
        ledger = self.world.fleet.runtime.ledger
        return [entry for job in JOBS.values() for entry in ledger.entries(job)]

    def _lagging(self):
        self.world.check()
        for user in self._users:
            assert not user.done(), user.exception()
        try:
            return [what for load in self.loads for what in load.lagging()]
        except (KubetendError, StoreError) as error:
            return [str(error)]

    def _await_new_revision(self):
        started, old = time.monotonic(), self.gateway.revision
        waiting = {route["metadata"]["name"] for route in self.gateway.routes}

        def everywhere():
            with suppress(KubetendError):
                waiting.difference_update(n for n, shown in self.gateway.shown() if shown > old)
            return not waiting

        eventually(everywhere, timeout=150, every=0.1)
        return time.monotonic() - started


def run_seed(seed, faults, soak, logs):
    with World(read_settings().sandbox) as world, Run(world, seed) as run:
        try:
            run.storm(faults)
            result = {"seed": seed, "converged_s": round(run.settle(), 1)}
            recoveries = {name: run.recovery(name) for name in FAULTS}
            recoveries["killed pass"] = run.killed_pass()
            run.settle()
            result["before_soak"] = before = world.footprint()
            run.busy.set()
            time.sleep(soak)
            run.settle()
            result["after_soak"] = after = world.footprint()
            assert after["redis_keys"] <= before["redis_keys"] + 10, (before, after)
            assert after["redis_kb"] <= before["redis_kb"] * 1.25 + 8, (before, after)
            assert after["rss_mb"] <= before["rss_mb"] * 1.1, (before, after)
        finally:
            processes = [*world.leaders, *world.workers, world.sandbox.controllers]
            for number, process in enumerate(processes if logs else []):
                (logs / f"{seed}-{process.name}-{number}.log").write_text(process.output())
        counts = {"faults": run.injected.total(), "volume_jobs": run.volumes.jobs}
        counts["worker_crashes"] = world.crashes
        result["recovery_s"] = {name: round(seconds, 1) for name, seconds in recoveries.items()}
        click.echo(json.dumps({**result, **counts, "writes": len(run.fleet_writes())}))
        return run.injected, recoveries


@click.command()
@click.option("--seed", "seeds", type=int, multiple=True, default=[1, 2, 3, 4], show_default=True)
@click.option("--faults", default=130, show_default=True, help="Overlapping faults per seed.")
@click.option("--soak", default=30, show_default=True, help="Seconds of load with no fault.")
@click.option("--logs", type=click.Path(exists=True, path_type=Path), help="A folder for logs.")
def main(seeds, faults, soak, logs):
    """Run all five systems under load and faults, on servers that this starts on loopback."""
    injected, recoveries = Counter(), defaultdict(list)
    for seed in seeds:
        counts, times = run_seed(seed, faults, soak, logs)
        injected += counts
        for name, seconds in times.items():
            recoveries[name].append(seconds)
    click.echo("| Fault | Count | Recovery, median | Worst |\n|---|---|---|---|")
    for name, times in recoveries.items():
        count = injected[name] or len(times)
        click.echo(f"| {name} | {count} | {statistics.median(times):.1f} s | {max(times):.1f} s |")


if __name__ == "__main__":
    main()
