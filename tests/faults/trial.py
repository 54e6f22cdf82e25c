"""A world under load: what is done to it, and what must hold afterwards."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tasks.runtime.errors import KubetendError
from tasks.runtime.fleet.findings import FLEET
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import Roster
from tasks.runtime.store.schedule import Schedule
from tests.faults import audit, witness
from tests.faults.faults import FAULTS
from tests.faults.harm import tried
from tests.faults.load import deploys, etcd, gateway, moves, restrictions, routing, tenants, volumes
from tests.faults.outages import OUTAGES
from tests.faults.world import COMPUTED, MOVE_NAMESPACES, PUBLISHER
from tests.support.fleet import JOBS
from tests.support.waiting import eventually
from workers.celery_app.config import make_celery
from workers.local.processes import Process
from workers.systems import SYSTEMS

RELEASED = (
    *(volumes.Grown, volumes.Retuned, volumes.Filling, volumes.Deployed),
    *(gateway.Published, gateway.Computed, tenants.Ingresses, tenants.Sites),
    *(etcd.Maintained, routing.Audited),
)
# What the last release does otherwise, or not at all.
NEWER = (
    *(deploys.Kept, deploys.Modified, deploys.GitFirst),
    *(moves.MovedSet, moves.MovedClaim, restrictions.Restricted),
)
PATIENCE = 180  # it only ends a hang
# A restart would upgrade a process out of turn, and the last release follows its kubeconfig.
_NOT_IN_AN_UPGRADE = ("kill worker", "kill leader", "switch kubeconfig")


class Trial(ExitStack):
    """The seed fixes the choices of the faults and of the users, but not the timing."""

    def __init__(self, world, seed, loads=(*RELEASED, *NEWER), slowness=1):
        super().__init__()
        self.world, self.random, self._slowness = world, random.Random(seed), slowness
        self.loads, self.injected = [], Counter()
        self.busy, self._stop = threading.Event(), threading.Event()
        self._pool = self.enter_context(ThreadPoolExecutor(len(RELEASED + NEWER) + 2))
        self.callback(self._stop.set)
        self.witness = witness.Witness(world, self.loads)
        self._threads = []
        self.add(loads)
        self.busy.set()

    def __enter__(self):
        for watch in (self.witness.watch_alarms, self.witness.watch_work):
            self._threads.append(self._pool.submit(watch, self._stop))
        return self

    def add(self, kinds):
        seeds = [self.random.random() for _ in kinds]
        with ThreadPoolExecutor(len(kinds)) as pool:  # each waits for its pods
            loads = list(pool.map(lambda kind, seed: kind(self.world, seed), kinds, seeds))
        for load in loads:
            self.loads.append(load)
            self._threads.append(self._pool.submit(load.run, self.busy, self._stop, self._slowness))

    def load(self, kind):
        return next(load for load in self.loads if type(load) is kind)

    # What is done to it

    def inject(self, name, chance):
        FAULTS[name].inject(self.world, chance)
        self.injected[name] += 1

    def storm(self, count, kinds=FAULTS, *, once=False, gap=0.6):
        """Faults by weight, `gap` seconds apart on average, on as many victims as are free."""
        self.busy.set()
        kinds, suffering, started = list(kinds), set(), []
        over = threading.Event()

        def suffer(name, chance):
            self.inject(name, chance)
            over.wait(FAULTS[name].respite)
            suffering.remove(FAULTS[name].victim)

        def free():
            for future in filter(lambda each: each.done(), started):
                future.result()
            return [name for name in kinds if FAULTS[name].victim not in suffering]

        with ThreadPoolExecutor(len(FAULTS)) as pool:
            for _ in range(count):
                time.sleep(self.random.uniform(0, 2 * gap))
                names = eventually(free, PATIENCE)
                (name,) = self.random.choices(names, [FAULTS[name].weight for name in names])
                if once:
                    kinds.remove(name)
                suffering.add(FAULTS[name].victim)
                started.append(pool.submit(suffer, name, random.Random(self.random.random())))
            over.set()
        for future in started:
            future.result()

    def rolling_upgrade(self, faults_between):
        """One process at a time. The last release writes what an older Redis holds."""
        kinds = [name for name in FAULTS if name not in _NOT_IN_AN_UPGRADE]
        for process in self.random.sample(self.world.members, len(self.world.members)):
            self.world.restart_member(process, Process.stop)
            self.injected["upgrade a process"] += 1
            self.storm(faults_between, kinds)
        self.load(gateway.Published).judged_from = len(self.world.audit.writes())

    def outage(self, name):
        """Seconds until the findings have reported every system that it stops."""
        harm, systems = OUTAGES[name]

        def is_reported(alarms):
            named = {alarm["system"] for alarm in alarms}
            return FLEET in named or named.issuperset(systems)

        def the_command_reports_it():
            if not is_reported(self.witness.alarms()):
                return None
            took = time.monotonic() - started
            printed = self.world.fleet.shell("findings", "-o", "json", "--fail-on", "warning")
            if printed.returncode == 3:  # it is cut off from Redis too
                return took
            alarms = witness.alarms(json.loads(printed.stdout)["findings"])
            return printed.returncode == 1 and is_reported(alarms) and took

        self.converge()
        self.busy.set()
        with harm(self.world):
            started = time.monotonic()
            return eventually(the_command_reports_it, PATIENCE, every=0.5)

    # What must hold

    def converge(self):
        """Stops the users. Returns the seconds until all is done, and then awaits no alarm."""
        self.busy.clear()
        took = self._await(self._lagging)
        self._await(lambda: self._lagging() or self._absent() or self.witness.alarms())
        return took

    def settle(self):
        """Converge, and check everything."""
        took = self.converge()
        time.sleep(2)
        before = len(self.fleet_writes())
        assert (dead := self.dead_jobs(PATIENCE)) == [], dead
        self._await(self._idle_workers())
        assert (late := self.fleet_writes()[before:]) == [], [*map(audit.describe, late)]
        assert (violations := self.violations()) == [], violations[:20]
        for load in self.loads:
            load.check()
        return took

    def dead_jobs(self, patience):
        """Those that do not succeed twice more. A new term runs each once, whatever beat does."""
        schedule, started = Schedule(self.world.store), time.time()
        seen = {each.job.name: set() for system in SYSTEMS for each in system.periodic}
        while dead := [task for task, times in seen.items() if len(times) < 2]:
            if time.time() - started > patience:
                break
            for task, at in (tried(schedule.successes) or {}).items():
                if task in seen and at > started:
                    seen[task].add(at)
            time.sleep(0.25)
        return dead

    def violations(self):
        """Pairs of a check's name and what broke it."""
        entries = self.world.audit.writes()
        return [
            *audit.forbidden_deletes(entries, +self.world.pipeline.cut_short, MOVE_NAMESPACES),
            *(("another cluster reached", r) for r in self.world.kubeconfig.other.requests[:9]),
            *audit.foreign_entries_touched(entries, (PUBLISHER, COMPUTED)),
            *(wrong for load in self.loads for wrong in load.violations(entries)),
            *self.witness.wrongs.copy().values(),
        ]

    def fleet_writes(self):
        return list(filter(audit.by_fleet, self.world.audit.writes()))

    def _await(self, outstanding):
        started = time.monotonic()
        while True:
            self.world.check()
            for thread in self._threads:
                assert not thread.done(), thread.result()
            try:
                if not (left := outstanding()):
                    return time.monotonic() - started
            except (KubetendError, StoreError) as error:
                left = [str(error)]
            assert time.monotonic() - started < PATIENCE, f"{left}\n{self._unfinished()}"
            time.sleep(0.5)

    def _lagging(self):
        return [what for load in self.loads for what in load.lagging()]

    def _absent(self):
        """Processes that run, but have not found their way back to Redis."""
        live = [
            m.name for role in ("leader", "worker") for m in Roster(self.world.store, role).live()
        ]
        return [f"{p.name} {p.pid}" for p in self.world.members if f"-{p.pid}@" not in str(live)]

    def _idle_workers(self):
        """Returns a function that lists those which do not answer Celery, or take no message."""
        inspect = make_celery(self.world.runtime.settings).control.inspect(timeout=2)
        first = {}

        def idle():
            totals = {name: each["total"] for name, each in (inspect.stats() or {}).items()}
            working = [
                name for name in totals if first.setdefault(name, totals[name]) != totals[name]
            ]
            return [p.pid for p in self.world.workers if f"-{p.pid}@" not in str(working)]

        return idle

    def _unfinished(self):
        ledger = self.world.runtime.ledger
        return [(job.name, *entry) for job in JOBS.values() for entry in ledger.entries(job)]
