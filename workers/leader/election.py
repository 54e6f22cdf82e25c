"""The leader process: competes for the lock, and runs a term while it holds it."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog
from celery import Celery

from tasks.runtime.context import Runtime
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import LEADER_TTL, LeaderLock, Member, Roster, node_name
from tasks.runtime.system import System
from workers.leader.duties import Duties

log = structlog.get_logger()

_TICK = 0.25
_RENEW_EVERY = 1.0


class Leader:
    def __init__(self, app: Celery, runtime: Runtime, systems: Sequence[System]) -> None:
        self._app = app
        self._runtime = runtime
        self._systems = systems
        self._member = Member(node_name("leader"))
        self._roster = Roster(runtime.store, "leader")
        self._lock = LeaderLock(runtime.store, self._member.name)
        self._duties: Duties | None = None
        self._announced = 0.0
        self._held_at: float | None = None  # when the lock was last known to be ours
        self.alive_at = time.monotonic()  # the loop's last turn, whether or not Redis answered

    def run(self, stop: threading.Event) -> None:
        log.info("leader started", name=self._member.name)
        reported = ""
        try:
            while not stop.is_set():
                try:
                    self._step()
                    reported = ""
                except StoreError as error:
                    if str(error) != reported:
                        log.warning("redis failed", error=self._runtime.store.explain(error))
                        reported = str(error)
                    if self._held_at and time.monotonic() - self._held_at > LEADER_TTL:
                        self._end_term("the lock has expired")
                self.alive_at = time.monotonic()
                stop.wait(_TICK)
        finally:
            self._end_term("stopping")
            with suppress(StoreError):
                self._lock.release()
                self._roster.leave(self._member)

    def _step(self) -> None:
        now = time.monotonic()
        if self._held_at is None:
            self._held_at = now if self._lock.acquire() else None
        elif now - self._held_at >= _RENEW_EVERY:
            self._held_at = now if self._lock.renew() else None
            if self._held_at is None:
                self._end_term("the lock was lost")
            elif self._duties and self._duties.run_id != self._runtime.store.run_id():
                self._end_term("Redis restarted, and may have forgotten recent work")
        if self._held_at is not None:
            self._duties = self._duties or self._begin_term()
            self._duties.tick()
        if now - self._announced >= 2 * _RENEW_EVERY:
            self._roster.announce(self._member)
            self._announced = now

    def _begin_term(self) -> Duties:
        duties = Duties(self._app, self._runtime, self._systems)
        duties.start()
        log.info("leading", name=self._member.name)
        return duties

    def _end_term(self, why: str) -> None:
        if self._duties:
            self._duties.end()
            self._duties = None
            log.info("no longer leading", why=why)
