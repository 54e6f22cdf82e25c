"""Sees what the contenders do from outside: through a watch, and through the process table."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self

import psutil

from tasks.runtime.kube import Kube
from tasks.runtime.system import Change
from tasks.runtime.values.objects import Object, Resource, name_of
from workers.leader.watcher import Watcher

_PATIENCE = 600.0


class Witness:
    """Records when each object first showed each `mark`, such as its status message."""

    def __init__(
        self, kube: Kube, resource: Resource, namespace: str, mark: Callable[[Object], str]
    ) -> None:
        self._mark = mark
        self._times: dict[str, dict[str, float]] = {}
        self._listed = threading.Event()
        self._watcher = Watcher(kube, resource, self._record, namespace=namespace)

    def times(self, mark: str) -> dict[str, float]:
        return self._times.setdefault(mark, {})

    def wait(self, mark: str, count: int, check: Callable[[], None]) -> float:
        """The time at which the last of that many objects showed the mark."""
        deadline = time.monotonic() + _PATIENCE
        while len(self.times(mark)) < count:
            check()
            if time.monotonic() > deadline:
                raise TimeoutError(f"{len(self.times(mark))} of {count} objects show {mark!r}")
            time.sleep(0.05)
        return max(self.times(mark).copy().values())

    def forget(self) -> None:
        self._times = {}

    def _record(self, changes: Sequence[Change]) -> None:
        now = time.monotonic()
        for change in changes:
            self.times(self._mark(change.object)).setdefault(name_of(change.object), now)
        self._listed.set()

    def __enter__(self) -> Self:
        self._watcher.start()
        self._listed.wait(_PATIENCE)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._watcher.stop()


def family(pids: Iterable[int]) -> list[psutil.Process]:
    parents = [psutil.Process(pid) for pid in pids]
    return [each for parent in parents for each in (parent, *parent.children())]


class CpuMeter:
    """CPU seconds that each named group of processes has used since this was made."""

    def __init__(self, groups: Mapping[str, Iterable[int]]) -> None:
        self._groups = {name: list(pids) for name, pids in groups.items()}
        self._start = self._totals()

    def read(self) -> dict[str, float]:
        return {name: total - self._start[name] for name, total in self._totals().items()}

    def _totals(self) -> dict[str, float]:
        # With the times of ended children, since a worker replaces one that has grown too large.
        return {
            name: sum(sum(process.cpu_times()[:4]) for process in family(pids))
            for name, pids in self._groups.items()
        }


class PeakMemory:
    """The most megabytes seen, once a second: the leader's RSS, and a whole worker's PSS."""

    def __init__(self, leader: int, worker: int) -> None:
        self._leader, self._worker = psutil.Process(leader), worker
        self._stopped = threading.Event()
        self.leader = self.worker = 0.0

    def _sample(self) -> None:
        while not self._stopped.wait(1):
            with suppress(psutil.NoSuchProcess):
                shares = (process.memory_full_info().pss for process in family([self._worker]))
                self.worker = max(self.worker, sum(shares) / 1e6)
                self.leader = max(self.leader, self._leader.memory_info().rss / 1e6)

    def __enter__(self) -> Self:
        threading.Thread(target=self._sample, daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stopped.set()


def wait_until_idle(pids: Iterable[int]) -> None:
    """Until these processes use under a tenth of a core."""
    pids = list(pids)
    while True:
        meter = CpuMeter({"all": pids})
        time.sleep(0.5)
        if meter.read()["all"] < 0.05:
            return
