"""A client of the running fleet: what it runs, whether it is live, and its answers."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from tasks.runtime.batches import batches
from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, Refused, Unreachable
from tasks.runtime.outcome import Outcome
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import Job
from tasks.runtime.text import plural
from workers.fleet import running_settings

_QUICKEST_POLL, _BACKLOG_POLL, _SLOWEST_POLL = 0.1, 0.5, 3.0
_POLLED_AT_ONCE = 200
_TAKEOVER = 15.0  # enough for another leader or worker to take over


class FleetClient:
    def __init__(self, runtime: Runtime) -> None:
        self._own = runtime
        self._store = runtime.store

    @cached_property
    def runtime(self) -> Runtime:
        """With the fleet's shared settings laid over the caller's own."""
        running = running_settings.adopt(self._store, self._own.settings)
        return Runtime(running) if running else self._own

    @property
    def runtime_or_own(self) -> Runtime:
        """For a command that has something to do, or to say, even while Redis is unreachable."""
        try:
            return self.runtime
        except StoreError:
            return self._own

    @property
    def confirmed(self) -> bool:
        """Whether a worker has said what the fleet runs."""
        return self.runtime is not self._own

    def require_live(self, advice: str = "") -> None:
        live = {
            "leader": active_leader(self._store),
            "worker": Roster(self._store, "worker").live(),
        }
        if missing := [role for role, found in live.items() if not found]:
            raise Unreachable(
                f"The fleet on Redis at {self._store.address} has no live "
                f"{' and no '.join(missing)}. "
                f"Start one with `kubetend up`{advice and ', or ' + advice}."
            )

    def require(self, system: str, *, namespace: str | None = None, advice: str = "") -> None:
        """Refuse at once what the fleet would never answer."""
        self.require_running(system, advice)
        if namespace:
            self.require_serving(namespace, advice)
        self.require_live(advice)

    def require_running(self, system: str, advice: str = "") -> None:
        if system not in self.runtime.settings.systems:
            raise Refused(
                f"The {system} system is switched off. "
                f"Add it to the fleet's `systems` setting{advice and ', or ' + advice}."
            )

    def require_serving(self, namespace: str, advice: str = "") -> None:
        if not self.runtime.settings.serves(namespace):
            raise Refused(
                f"The fleet does not serve namespace {namespace}. "
                f"Add it to the fleet's `namespaces` setting{advice and ', or ' + advice}."
            )

    def follow(
        self,
        job: Job,
        keys: Collection[str],
        since: int,
        timeout: float,
        *,
        patience: float = _TAKEOVER,
    ) -> Iterator[dict[str, Outcome]]:
        """Each poll's answers, until `keys`, which the caller may shrink, is empty or time is up.

        Raises Unreachable if the fleet is away for `patience` seconds, or when time is up.
        """
        started = seen_at = looked_at = time.monotonic()
        while keys:
            answers: dict[str, Outcome] = {}
            with suppress(StoreError):
                answers = self._answers(job, list(keys), since)
            yield answers
            if not keys:
                return
            now = time.monotonic()
            if (late := now - started > timeout) or now - looked_at > 1:
                looked_at = now
                try:
                    self.require_live()
                    seen_at = now
                except (Unreachable, StoreError):
                    if late or now - seen_at > patience:
                        raise
            if late:
                return
            quickest = _BACKLOG_POLL if len(keys) > _POLLED_AT_ONCE else _QUICKEST_POLL
            time.sleep(min(max((now - started) / 60, quickest), _SLOWEST_POLL))

    def wait_for(
        self, job: Job, keys: Sequence[str], since: int, timeout: float
    ) -> dict[str, Outcome]:
        """How each key's first whole pass after `since` ended."""
        pending = dict.fromkeys(keys)
        outcomes: dict[str, Outcome] = {}
        for answers in self.follow(job, pending, since, timeout):
            outcomes |= answers
            for key in answers:
                del pending[key]
        if pending:
            raise KubetendError(
                f"{job.name} has not answered for {plural(len(pending), 'key')} after "
                f"{timeout:g} s. The fleet goes on; see `kubetend status`."
            )
        return outcomes

    def trigger(self, job: Job, keys: Sequence[str], timeout: float) -> dict[str, Outcome]:
        """Have the fleet give each key a pass, and wait for how those ended."""
        self.require(job.system)
        return self.wait_for(job, keys, self._own.ledger.add(job, keys), timeout)

    def _answers(self, job: Job, keys: Sequence[str], since: int) -> dict[str, Outcome]:
        """Keys run roughly in order, so stop at the first stretch that has no answer."""
        answers: dict[str, Outcome] = {}
        for stretch in batches(keys, _POLLED_AT_ONCE):
            if not (found := self._own.ledger.answers(job, stretch, since)):
                break
            answers |= found
        return answers
