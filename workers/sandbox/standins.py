"""Runs the stand-ins: each changed object gets a step, after the sandbox's pace."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

import structlog

from tasks.runtime.errors import KubetendError
from tasks.runtime.kube import Kube
from tasks.runtime.system import Change
from tasks.runtime.values.objects import CLAIMS, PODS, VOLUMES, Object, Resource, uid_of
from workers.leader.watcher import Watcher
from workers.sandbox import csi, kubelet, tidb
from workers.sandbox.disks import Disks

log = structlog.get_logger()

# A step makes at most a few writes. It returns true to be called again without a change.
Step = Callable[[Kube, Object], bool | None]

_POLL = 0.2


class StandIns:
    def __init__(self, kube: Kube, pace: float, disks: Disks) -> None:
        self._disks = disks
        self._kube = kube
        self._pace = pace
        self._due: dict[tuple[str, Step], tuple[float, Object]] = {}
        self._changed = threading.Condition()
        self._stopped = False
        csi.install_classes(kube)
        self.node_delay = 0.0  # how long a node takes to notice a grown disk
        steps_by_kind: dict[Resource, Sequence[Step]] = {
            PODS: (disks.run_mover, kubelet.run_pod, tidb.answer_eviction),
            CLAIMS: (lambda kube, claim: csi.serve_claim(kube, claim, self.node_delay),),
            VOLUMES: (disks.reclaim,),
        }
        self._watchers = [
            Watcher(kube, resource, partial(self._notice, steps))
            for resource, steps in steps_by_kind.items()
        ]
        for thread in (*self._watchers, threading.Thread(target=self._run, daemon=True)):
            thread.start()

    def stop(self) -> None:
        for watcher in self._watchers:
            watcher.stop()
        with self._changed:
            self._stopped = True
            self._changed.notify()
        self._disks.close()

    def _notice(self, steps: Sequence[Step], changes: Sequence[Change]) -> None:
        with self._changed:
            for change in changes:
                for step in steps:
                    key = (uid_of(change.object), step)
                    self._due[key] = (time.monotonic() + self._pace, change.object)
                    if change.type == "DELETED":
                        del self._due[key]
                        self._disks.kill(uid_of(change.object))
            self._changed.notify()

    def _run(self) -> None:
        while taken := self._take():
            (uid, step), obj = taken
            try:
                again = step(self._kube, obj)
            except KubetendError as error:
                # A conflict or a deletion is followed by an event, which replaces this copy.
                log.debug("stand-in step failed", error=error)
                again = error.exit_code != 1
            if again:
                with self._changed:
                    self._due.setdefault((uid, step), (time.monotonic() + _POLL, obj))

    def _take(self) -> tuple[tuple[str, Step], Object] | None:
        with self._changed:
            while not self._stopped:
                key = min(self._due, key=lambda k: self._due[k][0], default=None)
                delay = self._due[key][0] - time.monotonic() if key else 60.0
                if key and delay <= 0:
                    return key, self._due.pop(key)[1]
                self._changed.wait(delay)
        return None
