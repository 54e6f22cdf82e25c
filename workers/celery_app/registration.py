"""Registers each system's jobs and calls as Celery tasks."""

from collections.abc import Callable, Mapping
from typing import Any

from celery import Celery, Task

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, KubetendError
from tasks.runtime.findings.finding import SEVERITIES, Finding
from tasks.runtime.outcome import Outcome
from tasks.runtime.passes import run_message
from tasks.runtime.store.connection import FORMAT, StoreError
from tasks.runtime.system import EVERYTHING, Call, Job, System

_LONGEST_KEY = 1024
_CALL_TIME_LIMIT = 300
_GRACE = 5


class PassFailed(KubetendError):
    """Shows the task as failed in Flower. The ledger has already arranged the retry."""


def register(app: Celery, system: System, runtime: Callable[[], Runtime]) -> None:
    for job in system.jobs:
        _add(app, job, _job_task(job, runtime), job.time_limit, ignore_result=True)
    for call in system.calls:
        _add(app, call, _call_task(call, runtime), _CALL_TIME_LIMIT, ignore_result=False)


def _add(
    app: Celery, declared: Job | Call, body: Callable[..., Any], limit: float, **options: Any
) -> None:
    body.__doc__ = declared.help
    app.task(
        body,
        name=declared.name,
        bind=True,
        shared=False,
        lazy=False,
        soft_time_limit=limit,
        time_limit=limit + _GRACE,
        throws=(KubetendError, StoreError),
        **options,
    )


def _job_task(job: Job, runtime: Callable[[], Runtime]) -> Callable[..., dict[str, str]]:
    def run(task: Task, *keys: Any, v: int | None = None) -> dict[str, str]:
        if v is None:
            return _accept(runtime(), job, keys or (EVERYTHING,))
        if v != FORMAT:
            raise BadInput(f"{job.name}: the message has format {v!r}. Upgrade this worker.")
        outcomes = run_message(runtime(), job, task.request.id)
        results = _results(runtime(), outcomes)
        if failures := [key for key in results if outcomes[key].verdict == "failed"]:
            more = f" (and {len(failures) - 1} more of {len(outcomes)})" if failures[1:] else ""
            key = failures[0]
            raise PassFailed(f"{key}: {results[key].removeprefix('failed: ')}{more}")
        return results

    return run


def _results(runtime: Runtime, outcomes: Mapping[str, Outcome]) -> dict[str, str]:
    """Each begins with its worst finding, and the key with the worst of all comes first."""
    worst: dict[str, Finding] = {}
    for key, outcome in outcomes.items():
        heard = (f for f in outcome.findings or () if not runtime.settings.is_silenced(f))
        if finding := next(heard, None):
            worst[key] = finding
    in_order = sorted(worst, key=lambda key: SEVERITIES.index(worst[key].severity))
    results = {key: f"{worst[key]} | {outcomes[key]}" for key in in_order}
    return results | {key: str(outcome) for key, outcome in outcomes.items() if key not in worst}


def _accept(runtime: Runtime, job: Job, keys: tuple[Any, ...]) -> dict[str, str]:
    """A direct send goes through the ledger too, so it cannot overlap a running pass."""
    for key in keys:
        if not (isinstance(key, str) and 0 < len(key) <= _LONGEST_KEY and key.isprintable()):
            raise BadInput(f"{job.name} takes keys, each one short line of text. {job.help}")
    runtime.ledger.add(job, keys)
    return dict.fromkeys(keys, "queued")


def _call_task(call: Call, runtime: Callable[[], Runtime]) -> Callable[..., Any]:
    def run(_task: Task, *args: Any, **kwargs: Any) -> Any:
        return call.run(runtime(), *args, **kwargs)

    return run
