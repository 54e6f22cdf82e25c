"""What the active leader runs for as long as it holds the lock: watches, beat and the sweep."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence

import structlog
from celery import Celery

from tasks.runtime import pause
from tasks.runtime.context import Runtime
from tasks.runtime.findings.finding import Finding, reaches
from tasks.runtime.findings.report import Report
from tasks.runtime.fleet import findings
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.schedule import Schedule
from tasks.runtime.system import EVERYTHING, Change, System, Watch
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import CONFIG_MAPS
from workers.leader.beat import Beat
from workers.leader.watches import Watches

log = structlog.get_logger()

TICK = 0.25
_HURRIED_TICK, _HURRY_FOR = 0.04, 1.0
_REPORT_EVERY = 2.0
_LOG_EVERY = 30.0  # also how long a new term has for its first results


class Duties:
    """A term begins by listing everything, so it needs nothing from the term before."""

    def __init__(self, app: Celery, runtime: Runtime, systems: Sequence[System]) -> None:
        self._runtime = runtime
        self._systems = systems
        self._jobs = {job.name: job for system in systems for job in system.jobs}
        self._periodic = [periodic for system in systems for periodic in system.periodic]
        self._ended = threading.Event()
        self._beat = Beat(app)
        self._hurried_until = 0.0
        self._paused: dict[str, dict[str, str]] = {}  # by the record's namespace
        # One thread each, so that a system that is slow to name its watches delays no other.
        declared = {findings.FLEET: self._pause_watch, **{s.name: s.watches for s in systems}}
        self._watches = {
            name: Watches(runtime, declare, self._ended) for name, declare in declared.items()
        }
        self.run_id = runtime.store.run_id()

    def start(self) -> None:
        settings = self._runtime.settings
        intervals = {each.job.name: each.interval(settings) for each in self._periodic}
        Schedule(self._runtime.store).announce(intervals)
        self._resync()
        for watches in self._watches.values():
            watches.start()
        threading.Thread(target=self._keep_reporting, name="findings", daemon=True).start()

    def tick(self) -> None:
        for task in self._beat.due():
            self._runtime.ledger.add(self._jobs[task], [EVERYTHING])
        if self._runtime.ledger.sweep(self._jobs.values()) < TICK:
            self._hurried_until = time.monotonic() + _HURRY_FOR

    @property
    def until_next_tick(self) -> float:
        """Short while a job takes quick steps, since a replica may be down between them."""
        return _HURRIED_TICK if time.monotonic() < self._hurried_until else TICK

    def end(self) -> None:
        self._ended.set()

    def _resync(self) -> None:
        for periodic in self._periodic:
            self._runtime.ledger.add(periodic.job, [EVERYTHING])

    def _pause_watch(self, runtime: Runtime) -> Iterable[Watch]:
        def resume(_runtime: Runtime, changes: Sequence[Change]) -> None:
            # Read anew: a deletion between two lists is not reported as a change.
            self._paused = runtime.pause.records()
            # Workers must first have forgotten the state that they last read.
            if changes and not self._ended.wait(pause.CACHE_SECONDS):
                self._resync()
                runtime.ledger.wake(self._jobs.values())

        if runtime.settings.obey_all_pauses:
            runtime.pause.holds(findings.FLEET)  # finds out whether it may look everywhere
        scope = None if runtime.pause.sees_all else runtime.settings.home_namespace
        yield Watch(CONFIG_MAPS, resume, fields=pause.SELECTOR, namespaces=(scope,))

    def _keep_reporting(self) -> None:
        """Store what only the leader can see, and log the findings that no pass makes."""
        runtime, log_at = self._runtime, time.monotonic() + _LOG_EVERY
        logged: set[tuple[str, str, str]] = set()
        while not self._ended.wait(_REPORT_EVERY):
            try:
                runtime.findings.record(
                    findings.FLEET, {"leader": Report(findings=[*self._seen()])}
                )
                if time.monotonic() < log_at:
                    continue
                log_at = time.monotonic() + _LOG_EVERY
                serious = {
                    (each.system, each.code, each.subject): each
                    for each in findings.of_the_fleet(runtime, self._systems)
                    if reaches(each.severity, "error") and not runtime.settings.is_silenced(each)
                }
                for identity in serious.keys() - logged:
                    log.error("finding", **serious[identity].as_json())
                logged = set(serious)
            except StoreError:
                continue  # the election's loop reports it
            except Exception as error:
                log.error("findings not reported", exc_info=error)

    def _seen(self) -> Iterator[Finding]:
        for namespace, held in self._paused.items():
            for system, since in held.items():
                yield findings.paused(system, namespace, parse_time(since))
        for system, watches in self._watches.items():
            for resource, trouble in watches.troubles():
                yield from findings.broken_watch(system, resource, trouble.error, trouble.since)
