"""The fleet-wide cap on jobs in progress, and the line of those that wait.

Jobs are counted in the cluster. `<prefix>:volumes:admission` is a lock that makes counting and
starting one step; it expires after 10 s, and losing it can let one job too many start.

`<prefix>:volumes:queue` is a sorted set of the waiting keys, by arrival. Only the first polls, and
the next is woken when it leaves. It never expires; losing it loses the order, and a resync
rebuilds it.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis.exceptions import LockError

from tasks.runtime.context import Runtime
from tasks.runtime.outcome import Outcome, wait
from tasks.runtime.values import clock
from tasks.runtime.values.objects import CLAIMS, REVISIONS, STATEFUL_SETS
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural
from tasks.volumes import reasons
from tasks.volumes.annotations import IN_PROGRESS
from tasks.volumes.recreation import backups
from tasks.volumes.settings import VolumesSettings

_FIRST_POLL, _LATER_POLL = 10.0, 600.0


class Queue:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._redis = runtime.store.redis
        self._line = runtime.store.key("volumes", "queue")

    @contextmanager
    def slot(self, key: ObjectRef) -> Iterator[Outcome | None]:
        """Yields how to wait, or None if the job may start. Mark the job inside the block."""
        lock = self._redis.lock(self._runtime.store.key("volumes", "admission"), timeout=10)
        if not lock.acquire(blocking_timeout=0.5):
            yield self._join(key, "another job is starting", poll=1.0)
            return
        try:
            yield self._wait_if_full(key)
        finally:
            with suppress(LockError):
                lock.release()

    def still_waiting(self, key: ObjectRef) -> Outcome | None:
        """Spares a job that is already in line the checks of its start."""
        in_line = self._redis.zscore(self._line, str(key)) is not None
        return self._wait_if_full(key) if in_line else None

    def leave(self, key: ObjectRef) -> bool:
        return bool(self._redis.zrem(self._line, str(key)))

    def first(self) -> list[str]:
        return [str(key) for key in self._redis.zrange(self._line, 0, 0)]

    def keys(self) -> list[str]:
        return [str(key) for key in self._redis.zrange(self._line, 0, -1)]

    def _wait_if_full(self, key: ObjectRef) -> Outcome | None:
        busy = len(self._in_progress())
        if busy < self._runtime.settings.section(VolumesSettings).max_in_progress:
            return None
        why = f"{plural(busy, 'job')} in progress (volumes.max_in_progress); --urgent goes first"
        return self._join(key, why, poll=_FIRST_POLL)

    def _join(self, key: ObjectRef, why: str, *, poll: float) -> Outcome:
        self._redis.zadd(self._line, {str(key): clock.now()}, nx=True)
        delay = poll if self.first() == [str(key)] else _LATER_POLL
        return wait(delay, f"queued: {why}", reason=reasons.QUEUED)

    def _in_progress(self) -> set[ObjectRef | None]:
        kube, busy = self._runtime.kube, set[ObjectRef | None]()
        for scope in self._runtime.settings.scopes:
            for resource in (STATEFUL_SETS, CLAIMS, REVISIONS):  # the last for moves
                busy.update(map(ObjectRef.of, kube.list(resource, scope, labels=IN_PROGRESS)))
            saved = map(backups.Backup, kube.list(REVISIONS, scope, labels=backups.LABEL))
            busy.update(backups.key_of(each.object) for each in saved if not each.is_in_doubt)
        return busy
