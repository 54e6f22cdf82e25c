"""Decides when a key is sent to the workers. The rules and the Redis keys are in ledger.lua."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any, Literal, Protocol

import orjson

from tasks.runtime.outcome import Outcome
from tasks.runtime.store.connection import QUEUE, Store, decode
from tasks.runtime.store.members import ROSTER_TTL
from tasks.runtime.values.batches import REDIS_BATCH, batches


class Job(Protocol):
    """What the ledger reads of a `system.Job`."""

    @property
    def name(self) -> str: ...
    @property
    def system(self) -> str: ...
    @property
    def batch(self) -> int: ...
    @property
    def share(self) -> float: ...
    @property
    def lane(self) -> Callable[[str], str]: ...


@dataclass(frozen=True)
class Entry:
    """A key that is not done. `last` is how its latest pass ended; `started`, when that began."""

    state: Literal["ready", "sent", "running", "resting", "refused"]
    failures: int
    last: Outcome | None
    started: int
    since: float | None = None  # since when its passes have failed or been refused
    explained: bool = False  # whether its latest pass reported findings


@dataclass(frozen=True)
class Backlog:
    queued: int
    running: int
    set_aside: int  # waiting, backing off or refused
    oldest_seconds: float


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    written: Sequence[str] = ()


class Ledger:
    """Any call may put messages on Celery's queue, so a command wakes the fleet by itself."""

    def __init__(self, store: Store, lease: float) -> None:
        self._store = store
        self.lease = lease

    def add(self, job: Job, keys: Iterable[str]) -> int:
        """Ask for a pass over each key. Returns the time to give to `answers`."""
        return self.notice(job, ((key, "") for key in keys))

    def notice(self, job: Job, changes: Iterable[tuple[str, str]]) -> int:
        """Like `add` for (key, stamp) pairs, but ignore a version that the key's pass wrote."""
        items = ((key, job.lane(key), stamp) for key, stamp in changes)
        times = [self._run("add", job=_policy(job), items=batch) for batch in batches(items)]
        return min(times, default=0)

    def claim(self, job: Job, ticket: str) -> dict[str, int]:
        """The message's keys with their failures so far; none if it is a duplicate or late."""
        return dict(self._run("claim", job=_policy(job), ticket=ticket))

    def renew(self, job: Job, ticket: str) -> bool:
        return bool(self._run("renew", job=_policy(job), ticket=ticket))

    def finish(self, job: Job, ticket: str, results: Mapping[str, Result]) -> bool:
        """Record how each pass ended. False if the claim was lost, which changes nothing."""
        encoded = {
            key: {
                "verdict": result.outcome.verdict,
                "message": result.outcome.message,
                "reason": result.outcome.reason,
                "explained": bool(result.outcome.findings),
                "delay": round(result.outcome.delay * 1000),
                "written": result.written,
            }
            for key, result in results.items()
        }
        return bool(self._run("finish", job=_policy(job), ticket=ticket, results=encoded))

    def sweep(self, jobs: Iterable[Job]) -> float:
        """Send the keys that are due, and those whose message or worker was lost.

        Returns the shortest wait that any of the due keys had asked for, or hours if none was due.
        """
        return float(self._run("sweep", jobs=[_policy(job) for job in jobs])) / 1000

    def wake(self, jobs: Iterable[Job]) -> None:
        """Cut every wait and backoff short."""
        self._run("wake", jobs=[_policy(job) for job in jobs])

    def backlog(self, job: Job) -> Backlog:
        queued, running, set_aside, oldest_ms = self._run("measure", job=_policy(job))
        return Backlog(queued, running, set_aside, oldest_ms / 1000)

    def entries(self, job: Job) -> Iterator[tuple[str, Entry]]:
        for key, text in self._store.redis.hscan_iter(self._entries_key(job), count=REDIS_BATCH):
            yield key, _entry(text)

    def answers(self, job: Job, keys: Sequence[str], since: int) -> dict[str, Outcome]:
        """The outcomes of those keys that have had a whole pass since they were added.

        A key that is done leaves no entry. Nor does one that Redis lost, so check the result.
        """
        answers = {}
        texts = self._store.redis.hmget(self._entries_key(job), keys) if keys else []
        for key, text in zip(keys, texts, strict=True):
            entry = _entry(text) if text else None
            if entry is None:
                answers[key] = Outcome("done")
            elif entry.last and entry.started >= since:
                answers[key] = entry.last
        return answers

    def _entries_key(self, job: Job) -> str:
        return self._store.key("ledger", job.name, "entries")

    @cached_property
    def _script(self) -> Any:
        source = files(__package__).joinpath("ledger.lua").read_text()
        return self._store.redis.register_script(source)

    def _run(self, operation: str, **request: Any) -> Any:
        request.update(
            prefix=self._store.prefix,
            queue=self._store.queue_key,
            routing_key=QUEUE,
            lease=round(self.lease * 1000),
            roster_ttl=round(ROSTER_TTL * 1000),
            tickets=str(uuid.uuid4())[:-6],  # the script numbers them
        )
        return self._script(args=[operation, orjson.dumps(request)])


def _policy(job: Job) -> dict[str, Any]:
    return {"name": job.name, "system": job.system, "batch": job.batch, "share": job.share}


def _entry(text: str) -> Entry:
    stored = decode(text)
    if not (last := stored.get("last")):
        return Entry(stored["state"], stored["failures"], None, 0)
    return Entry(
        stored["state"],
        stored["failures"],
        Outcome(last["verdict"], last["message"], reason=last.get("reason", "")),
        last["started"],
        stored.get("since", last["started"]) / 1000,
        last.get("explained", False),
    )
