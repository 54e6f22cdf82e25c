"""The leader process: competes for the lock, and runs the duties while it holds it.

It takes the lock only when Redis would let it work, and renews it only after the duties have run.
So a leader that cannot work is neither leading nor standing by.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog
from celery import Celery

from tasks.runtime.context import Runtime
from tasks.runtime.fleet import membership
from tasks.runtime.ledger.ledger import Ledger
from tasks.runtime.store import acl
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import LEADER_TTL, LeaderLock, Member, Roster, node_name
from tasks.runtime.system import System
from workers.leader.duties import TICK, Duties

log = structlog.get_logger()

_RENEW_EVERY = 1.0
_TRIAL_EVERY = 10.0


class Leader:
    def __init__(self, app: Celery, runtime: Runtime, systems: Sequence[System]) -> None:
        self._app = app
        self._runtime = runtime
        self._systems = systems
        self._member = Member(node_name("leader"))
        self._roster = Roster(runtime.store, "leader")
        self._lock = LeaderLock(runtime.store, self._member.name)
        self._duties: Duties | None = None
        self._announced = self._tried = float("-inf")
        self._held_at: float | None = None  # when the lock was last known to be ours
        self.alive_at = time.monotonic()  # the loop's last turn, whether or not Redis answered
        self.problem = "starting"  # why it cannot work; empty when it can

    def run(self, stop: threading.Event) -> None:
        log.info("leader started", name=self._member.name)
        try:
            while not stop.is_set():
                try:
                    self._step()
                    self.problem = ""
                except StoreError as error:
                    if (problem := str(self._runtime.store.explain(error))) != self.problem:
                        log.warning("redis failed", error=problem)
                    self.problem = problem
                    if self._held_at and time.monotonic() - self._held_at > LEADER_TTL:
                        self._end_term("the lock has expired")
                        self._held_at = None
                self.alive_at = time.monotonic()
                stop.wait(self._duties.until_next_tick if self._duties else TICK)
        finally:
            self._end_term("stopping")
            with suppress(StoreError):
                self._lock.release()
                self._roster.leave(self._member)

    def _step(self) -> None:
        now = time.monotonic()
        if self.problem or now - self._tried >= _TRIAL_EVERY:
            self._try_redis()
            self._tried = now
        membership.stay(self._runtime)
        if self._held_at is None:
            self._held_at = now if self._lock.acquire() else None
        if self._held_at is not None:
            self._duties = self._duties or self._begin_term()
            self._duties.tick()
            if now - self._held_at >= _RENEW_EVERY:
                self._renew(self._duties, now)
        if now - self._announced >= 2 * _RENEW_EVERY:
            self._roster.announce(self._member)
            self._announced = now

    def _try_redis(self) -> None:
        store = self._runtime.store
        if refusals := acl.refused_commands(store):
            raise StoreError(refusals[0])
        # A sweep is harmless, whoever leads.
        jobs = (job for system in self._systems for job in system.jobs)
        Ledger(store, self._runtime.ledger.lease).sweep(jobs)

    def _renew(self, duties: Duties, now: float) -> None:
        self._held_at = now if self._lock.renew() else None
        if self._held_at is None:
            self._end_term("the lock was lost")
        elif duties.run_id != self._runtime.store.run_id():
            self._end_term("Redis restarted, and may have forgotten recent work")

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
