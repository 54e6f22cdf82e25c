"""A client of the running fleet: what it runs, whether it is live, and its answers."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, NoCluster, Refused, Unreachable, WrongCluster
from tasks.runtime.fleet import report, running_settings
from tasks.runtime.identity import NAMESPACE, Identity
from tasks.runtime.outcome import Outcome
from tasks.runtime.store.cluster import served_cluster
from tasks.runtime.store.connection import NEEDS_NO_FLEET, StoreError
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import Job
from tasks.runtime.values.batches import batches
from tasks.runtime.values.text import plural

_QUICKEST_POLL, _BACKLOG_POLL, _SLOWEST_POLL = 0.1, 0.5, 3.0
_POLLED_AT_ONCE = 200
_TAKEOVER = 15.0  # enough for another leader or worker to take over


class Unfinished(KubetendError):
    def __init__(self, job: Job, keys: Sequence[str], timeout: float) -> None:
        super().__init__(
            f"{job.name} has not finished {plural(len(keys), 'key')} after {timeout:g} s. "
            "The fleet goes on; see `kubetend status`."
        )
        self.keys = keys


class Fleet:
    """Refuses a fleet that serves another cluster than the caller's context, if it has one.

    For a caller that only `reports`, it is enough that this cannot be told. That is then warned of.
    """

    def __init__(
        self,
        runtime: Runtime,
        warn: Callable[[str], None] = lambda _doubt: None,
        *,
        reports: bool = False,
    ) -> None:
        self._own = runtime
        self._store = runtime.store
        self._warn = warn
        self._reports = reports
        self._compared = False
        self.doubt = ""  # why the caller's cluster may not be the fleet's

    @cached_property
    def cluster(self) -> Identity | None:
        """The one that the fleet serves; None if no leader or worker has said."""
        return served_cluster(self._store)

    @property
    def target(self) -> str:
        """Where the fleet's work lands, for a plan."""
        cluster = self.cluster or "a cluster that it does not name"
        return f"the fleet on Redis at {self._store.address}, which serves {cluster}"

    def require_same_cluster(self) -> None:
        if not self._compared:
            with suppress(NoCluster):
                self.doubt = self._compare(self.cluster) if self.cluster else self._unsaid()
            if self.doubt:
                self._warn(self.doubt)
            self._compared = True

    def refresh(self) -> None:
        """Forget what the fleet has said of itself."""
        before = vars(self).pop("cluster", None)
        vars(self).pop("runtime", None)
        self._compared &= before == self.cluster

    def _compare(self, served: Identity) -> str:
        fleet = f"The fleet on Redis at {self._store.address} serves {served}"
        try:
            asking = report.impatient(self._own) if self._reports else self._own
            own, unread = asking.kube.identify()
        except Unreachable as error:
            if not self._reports or isinstance(error, NoCluster):
                raise
            return f"{fleet}, which may not be this shell's. {error}"
        if (same := served.is_same(own)) is False:
            raise WrongCluster(
                f"{fleet}, but this shell has {own}. "
                "Pass the fleet's --context, or point KUBETEND_REDIS_URL at this cluster's fleet."
            )
        if same:
            return ""
        cause = unread or f"The fleet has not read namespace {NAMESPACE}: let it."
        doubt = f"{fleet}, and this shell has {own}, which may be another. {cause}"
        if self._reports:
            return doubt
        raise (Unreachable if unread and unread.exit_code == 3 else WrongCluster)(
            f"{doubt} A command that needs only the fleet also runs with --kubeconfig {os.devnull}."
        )

    def _unsaid(self) -> str:
        """The workers are of 0.2.0, or have no cluster at all."""
        if not running_settings.adopt(self._store, self._own.settings):
            return ""
        doubt = f"The fleet on Redis at {self._store.address} does not say which cluster it serves"
        if context := self._own.settings.context:
            raise WrongCluster(
                f"{doubt}, so it may not be that of context {context}. "
                "Upgrade the fleet, or name no context."
            )
        return f"{doubt}: it is of an older release, or has none."

    @cached_property
    def runtime(self) -> Runtime:
        """With the fleet's shared settings laid over the caller's own."""
        self.require_same_cluster()
        running = running_settings.adopt(self._store, self._own.settings)
        return self._own.with_settings(running) if running else self._own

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
        self.require_same_cluster()
        live = {
            "leader": active_leader(self._store),
            "worker": Roster(self._store, "worker").live(),
        }
        if missing := [role for role, found in live.items() if not found]:
            raise Unreachable(
                f"The fleet on Redis at {self._store.address} has no live "
                f"{' and no '.join(missing)}. "
                f"Start one with `kubetend up`{advice and ', or ' + advice}. {NEEDS_NO_FLEET}"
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

    def run(
        self,
        job: Job,
        keys: Iterable[str],
        until: Callable[[str, Outcome | None], bool] = lambda _key, answer: answer is not None,
        *,
        timeout: float,
        since: int | None = None,
        patience: float = _TAKEOVER,
    ) -> Iterator[dict[str, Outcome]]:
        """Gives each key a pass, and yields each poll's answers until `until` holds for every key.

        `until` is asked after each yield, also for a key with no answer yet. With `since`, from the
        ledger, the keys are already queued. Raises Unfinished when time is up, and Unreachable if
        the fleet is away then, or for `patience` seconds.
        """
        pending = list(dict.fromkeys(keys))
        since = self._own.ledger.add(job, pending) if since is None else since
        started = seen_at = looked_at = time.monotonic()
        while pending:
            answers: dict[str, Outcome] = {}
            with suppress(StoreError):
                answers = self._answers(job, pending, since)
            yield answers
            pending = [key for key in pending if not until(key, answers.get(key))]
            if not pending:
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
                raise Unfinished(job, pending, timeout)
            quickest = _BACKLOG_POLL if len(pending) > _POLLED_AT_ONCE else _QUICKEST_POLL
            time.sleep(min(max((now - started) / 60, quickest), _SLOWEST_POLL))

    def ask(
        self, job: Job, keys: Iterable[str], *, timeout: float, since: int | None = None
    ) -> dict[str, Outcome]:
        """How each key's next whole pass ended."""
        polls = self.run(job, keys, timeout=timeout, since=since)
        return {key: answer for answers in polls for key, answer in answers.items()}

    def _answers(self, job: Job, keys: Sequence[str], since: int) -> dict[str, Outcome]:
        """Keys run roughly in order, so stop at the first stretch that has no answer."""
        answers: dict[str, Outcome] = {}
        for stretch in batches(keys, _POLLED_AT_ONCE):
            if not (found := self._own.ledger.answers(job, stretch, since)):
                break
            answers |= found
        return answers
