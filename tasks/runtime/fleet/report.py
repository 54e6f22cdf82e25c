"""What the fleet is doing, as `status` and the metrics both report it."""

from collections.abc import Iterator
from dataclasses import dataclass

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.ledger.ledger import Backlog
from tasks.runtime.system import System

_PATIENCE = 2.0


@dataclass(frozen=True)
class Failing:
    task: str
    key: str
    outcome: str
    failures: int
    error: str
    since: float | None
    explained: bool  # by findings of its own


def impatient(runtime: Runtime) -> Runtime:
    """A runtime for reports, which must come promptly when the cluster does not answer."""
    settings = runtime.settings
    kube = settings.kube.model_copy(update={"timeout": min(settings.kube.timeout, _PATIENCE)})
    return runtime.with_settings(settings.model_copy(update={"kube": kube}))


def backlog_of(runtime: Runtime, system: System) -> Backlog:
    backlogs = [runtime.ledger.backlog(job) for job in system.jobs]
    return Backlog(
        queued=sum(backlog.queued for backlog in backlogs),
        running=sum(backlog.running for backlog in backlogs),
        set_aside=sum(backlog.set_aside for backlog in backlogs),
        oldest_seconds=max((backlog.oldest_seconds for backlog in backlogs), default=0.0),
    )


def failing_in(runtime: Runtime, system: System) -> Iterator[Failing]:
    """The keys whose last pass failed or was refused."""
    for job in system.jobs:
        for key, entry in runtime.ledger.entries(job):
            if (last := entry.last) and last.verdict in ("failed", "refused"):
                yield Failing(
                    job.name,
                    key,
                    last.verdict,
                    entry.failures,
                    last.message,
                    entry.since,
                    entry.explained,
                )


def pauses(runtime: Runtime) -> tuple[dict[str, str] | None, str]:
    """Since when each paused system has been so; or None, and why the cluster does not say."""
    try:
        return runtime.pause.read(), ""
    except KubetendError as error:
        return None, str(error)
