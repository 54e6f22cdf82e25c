"""The fleet-wide cap on StatefulSets in progress.

Jobs are counted in the cluster. `<prefix>:volumes:admission` is a lock that makes counting and
starting one step; it expires after 10 s, and losing it can let one job too many start.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis.exceptions import LockError

from tasks.runtime.context import Runtime
from tasks.runtime.objects import REVISIONS, STATEFUL_SETS, annotations_of, name_of, namespace_of
from tasks.runtime.text import plural
from tasks.volumes.annotations import IN_PROGRESS
from tasks.volumes.recreation import backups
from tasks.volumes.settings import VolumesSettings


@contextmanager
def slot(runtime: Runtime) -> Iterator[str]:
    """Yields why a job may not start now, or nothing. Mark the job inside the block."""
    lock = runtime.store.redis.lock(runtime.store.key("volumes", "admission"), timeout=10)
    if not lock.acquire(blocking=False):
        yield "another job is starting"
        return
    try:
        busy = len(_in_progress(runtime))
        full = busy >= runtime.settings.section(VolumesSettings).max_in_progress
        yield f"{plural(busy, 'job')} in progress (volumes.max_in_progress)" if full else ""
    finally:
        with suppress(LockError):
            lock.release()


def _in_progress(runtime: Runtime) -> set[tuple[str, str | None]]:
    busy: set[tuple[str, str | None]] = set()
    for scope in runtime.settings.scopes:
        for marked in runtime.kube.list(STATEFUL_SETS, scope, labels=IN_PROGRESS):
            busy.add((namespace_of(marked), name_of(marked)))
        for record in runtime.kube.list(REVISIONS, scope, labels=backups.LABEL):
            busy.add((namespace_of(record), annotations_of(record).get(backups.STATEFUL_SET)))
    return busy
