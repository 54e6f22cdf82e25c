"""What the active leader runs for as long as it holds the lock: the watches and beat."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import structlog
from celery import Celery
from celery.beat import Scheduler

from tasks.runtime import pause
from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.objects import CONFIG_MAPS
from tasks.runtime.store.connection import StoreError
from tasks.runtime.system import EVERYTHING, Change, System, Watch
from workers.leader.watcher import Watcher

log = structlog.get_logger()

_REVIEW_WATCHES_EVERY = 2.0


class LedgerScheduler(Scheduler):  # type: ignore[misc]
    """Celery beat, whose ticks go to the ledger so that they collapse while workers are away."""

    def __init__(self, app: Celery, add: Callable[[str, list[str]], None]) -> None:
        self._add = add
        super().__init__(app)

    def setup_schedule(self) -> None:
        self.merge_inplace(self.app.conf.beat_schedule)

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        self._add(entry.task, entry.args)

    producer = None  # nothing is published from here


class Duties:
    """Begins by listing everything, so it needs nothing from the term before."""

    def __init__(self, app: Celery, runtime: Runtime, systems: Sequence[System]) -> None:
        self._runtime = runtime
        self._systems = systems
        self._jobs = {job.name: job for system in systems for job in system.jobs}
        self._ended = threading.Event()
        self._beat = LedgerScheduler(app, self._add)
        self.run_id = runtime.store.run_id()

    def start(self) -> None:
        self._resync()
        # One thread each, so that a system that is slow to name its watches delays no other.
        for declare in (self._pause_watch, *(system.watches for system in self._systems)):
            threading.Thread(target=self._keep_watching, args=(declare,), daemon=True).start()

    def tick(self) -> None:
        while self._beat.tick() <= 0:
            pass
        self._runtime.ledger.sweep(self._jobs.values())

    def end(self) -> None:
        self._ended.set()

    def _add(self, task: str, keys: list[str]) -> None:
        self._runtime.ledger.add(self._jobs[task], keys)

    def _resync(self) -> None:
        for system in self._systems:
            for periodic in system.periodic:
                self._runtime.ledger.add(periodic.job, [EVERYTHING])

    def _pause_watch(self, runtime: Runtime) -> Iterable[Watch]:
        def resume(_runtime: Runtime, changes: Sequence[Change]) -> None:
            # Workers must first have forgotten the state that they last read.
            if changes and not self._ended.wait(pause.CACHE_SECONDS):
                self._resync()
                runtime.ledger.wake(self._jobs.values())

        home = (runtime.settings.home_namespace,)
        yield Watch(CONFIG_MAPS, resume, fields=f"metadata.name={pause.NAME}", namespaces=home)

    def _keep_watching(self, declare: Callable[[Runtime], Iterable[Watch]]) -> None:
        running: dict[Watch, list[Watcher]] = {}
        while not self._ended.is_set():
            try:
                self._follow(running, set(declare(self._runtime)))
            except (KubetendError, StoreError) as error:
                log.warning("watches not reviewed", error=error)
            except Exception as error:
                log.error("watches not reviewed", exc_info=error)
            self._ended.wait(_REVIEW_WATCHES_EVERY)
        self._follow(running, set())

    def _follow(self, running: dict[Watch, list[Watcher]], wanted: set[Watch]) -> None:
        for watch in running.keys() - wanted:
            for watcher in running.pop(watch):
                watcher.stop()
        for watch in wanted - running.keys():
            scopes = watch.namespaces or self._runtime.settings.scopes
            running[watch] = [
                Watcher(
                    watch.cluster or self._runtime.kube,
                    watch.resource,
                    partial(watch.handle, self._runtime),
                    namespace=namespace,
                    labels=watch.labels,
                    fields=watch.fields,
                )
                for namespace in (scopes if watch.resource.namespaced else [None])
            ]
            for watcher in running[watch]:
                watcher.start()
