"""`/livez` and `/readyz`.

A process is not live only when restarting it would help, so a Redis outage makes it unready and
leaves it live. A thread looks every few seconds; a probe reads its last verdict from memory.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from http import HTTPStatus
from time import monotonic, sleep
from typing import Protocol

from tasks.runtime.store.connection import Store, StoreError
from workers.monitoring.server import Pages, Reply

_LOOK_EVERY = 2.0


class Health(ABC):
    def __init__(self, store: Store, stall_after: float) -> None:
        self._store = store
        self._stall_after = stall_after
        self.stuck = ""  # why the process should be restarted
        self.unready = "starting"

    def start(self) -> Pages:
        threading.Thread(target=self._keep_looking, name="health", daemon=True).start()
        return {
            "/livez": lambda: _reply(self.stuck),
            "/readyz": lambda: _reply(self.stuck or self.unready),
        }

    def look(self) -> None:
        try:
            waiting = int(self._store.redis.llen(self._store.queue_key))
        except StoreError:
            self.judge(monotonic(), None)
        else:
            self.judge(monotonic(), waiting)

    @abstractmethod
    def judge(self, now: float, waiting: int | None) -> None:
        """`waiting` counts the messages in the broker, and is None while Redis is away."""

    def _keep_looking(self) -> None:
        while True:
            self.look()
            sleep(min(_LOOK_EVERY, self._stall_after / 4))


class Candidate(Protocol):
    alive_at: float  # when the leader's loop last turned, which it does without Redis too
    problem: str  # why it could not run its duties


class LeaderHealth(Health):
    def __init__(self, store: Store, stall_after: float, leader: Candidate) -> None:
        super().__init__(store, stall_after)
        self._leader = leader

    def judge(self, now: float, waiting: int | None) -> None:
        still = now - self._leader.alive_at
        self.stuck = f"the loop has stood for {still:.0f} s" if still > self._stall_after else ""
        self.unready = "Redis does not answer" if waiting is None else self._leader.problem


class WorkerHealth(Health):
    """Heartbeats alone prove too little: a worker can reconnect, beat, and never consume again."""

    def __init__(self, store: Store, stall_after: float, is_full: Callable[[], bool]) -> None:
        super().__init__(store, stall_after)
        self._is_full = is_full
        self._connected = False
        # When each kind of silence last had an excuse.
        self._beating_at = self._consuming_at = monotonic()

    def on_heartbeat(self, **_signal: object) -> None:
        self._beating_at, self._connected = monotonic(), True

    def on_message(self, **_signal: object) -> None:
        self._consuming_at = monotonic()

    def judge(self, now: float, waiting: int | None) -> None:
        if waiting is None:
            self._beating_at, self._connected = now, False
        if not waiting or self._is_full():
            self._consuming_at = now

        if (silent := now - self._beating_at) > self._stall_after:
            self.stuck = f"no heartbeat for {silent:.0f} s, although Redis answers"
        elif (idle := now - self._consuming_at) > self._stall_after:
            self.stuck = f"messages have waited {idle:.0f} s, although this worker has a free slot"
        else:
            self.stuck = ""
        self.unready = "" if self._connected else "not connected to Redis"


def _reply(problem: str) -> Reply:
    return (HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n") if problem else (HTTPStatus.OK, "ok\n")
