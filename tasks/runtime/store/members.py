"""Who is alive: the leader lock, and the roster of workers and leaders.

`<prefix>:leader` holds the active leader's name and expires after LEADER_TTL. Losing it starts a
new term, which lists everything again.

`<prefix>:roster:<role>` is a sorted set of members by the time they expire. Losing it narrows the
ledger's windows until the next heartbeat.
"""

import os
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from redis.exceptions import LockError

from tasks.runtime.store.connection import Store, decode, encode

LEADER_TTL = 6.0
ROSTER_TTL = 8.0

Role = Literal["worker", "leader"]


def node_name(role: Role) -> str:
    return f"{role}-{os.getpid()}@{socket.gethostname()}"


def active_leader(store: Store) -> str | None:
    holder = store.redis.get(store.key("leader"))
    return decode(holder)["name"] if holder and not _outlasts_its_ttl(store) else None


def _outlasts_its_ttl(store: Store) -> bool:
    """So it does after Redis's clock has stepped back, until a live holder renews it."""
    return bool(store.redis.pttl(store.key("leader")) > LEADER_TTL * 1000)


class LeaderLock:
    """Decides who watches and schedules. It fences nothing: a pause can void it unnoticed."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._lock = store.redis.lock(
            store.key("leader"), timeout=LEADER_TTL, blocking=False, thread_local=False
        )

    def acquire(self) -> bool:
        token = encode({"name": self._name, "term": uuid.uuid4().hex})
        if self._lock.acquire(token=token):
            return True
        if _outlasts_its_ttl(self._store):
            self._store.redis.pexpire(self._lock.name, round(LEADER_TTL * 1000))
        return False

    def renew(self) -> bool:
        try:
            return bool(self._lock.reacquire())
        except LockError:
            return False

    def release(self) -> None:
        with suppress(LockError):
            self._lock.release()


@dataclass(frozen=True)
class Member:
    name: str
    slots: int = 0


class Roster:
    def __init__(self, store: Store, role: Role) -> None:
        self._redis = store.redis
        self._key = store.key("roster", role)

    def announce(self, member: Member) -> None:
        now = self._now_ms()
        with self._redis.pipeline() as pipeline:
            pipeline.zadd(self._key, {encode(vars(member)): now + ROSTER_TTL * 1000})
            pipeline.zremrangebyscore(self._key, "-inf", now)
            pipeline.zremrangebyscore(self._key, now + 2 * ROSTER_TTL * 1000, "+inf")
            pipeline.execute()

    def leave(self, member: Member) -> None:
        self._redis.zrem(self._key, encode(vars(member)))

    def live(self) -> list[Member]:
        # A later expiry than any heartbeat gives was left by a clock that has stepped back.
        now = self._now_ms()
        found = map(decode, self._redis.zrangebyscore(self._key, now, now + 2 * ROSTER_TTL * 1000))
        return sorted((Member(m["name"], m["slots"]) for m in found), key=lambda m: m.name)

    def _now_ms(self) -> int:
        """By Redis's clock, so that the nodes' clocks need not agree."""
        seconds, microseconds = self._redis.time()
        return int(seconds * 1000 + microseconds // 1000)
