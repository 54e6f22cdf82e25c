"""Runs one message: claims its keys, gives each a pass, and reports how each ended."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

import structlog

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, Refused
from tasks.runtime.fan_out import run_pass
from tasks.runtime.findings.finding import reaches, worst_first
from tasks.runtime.findings.report import Report
from tasks.runtime.ledger.lease import Claim, Lease, current_claim
from tasks.runtime.ledger.ledger import Result
from tasks.runtime.ledger.renewal import renewer_for
from tasks.runtime.metrics import Counter, Gauge, Histogram, Tally
from tasks.runtime.outcome import Outcome, failed, refused, wait
from tasks.runtime.retry import retry_after
from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.schedule import Schedule
from tasks.runtime.system import EVERYTHING, Job, Request
from tasks.runtime.values import clock
from tasks.runtime.values.text import printable, redact, shorten

log = structlog.get_logger()

PASSES = Counter("kubetend_passes_total", "Passes, by how they ended.", ("system", "outcome"))
RETRIES = Counter("kubetend_retries_total", "Passes that followed a failed one.", ("system",))
DURATION = Histogram("kubetend_pass_duration_seconds", "How long passes took.", ("system",))
LAST_SUCCESS = Gauge(
    "kubetend_last_success_timestamp_seconds", "When a pass last ended done.", ("system",)
)
METRICS = (PASSES, RETRIES, DURATION, LAST_SUCCESS)

PAUSED = wait(30, "paused; `kubetend resume` goes on", reason="paused")

T = TypeVar("T")

_last_steps: ContextVar[list[Callable[[], None]]] = ContextVar("last_steps")


def after_passes(step: Callable[[], None]) -> None:
    """For a preload: run this before the outcomes are recorded. If it raises, every pass fails."""
    _last_steps.get().append(step)


def run_message(runtime: Runtime, job: Job, ticket: str) -> dict[str, Outcome]:
    """The outcome for each key; none if the message was a duplicate or came too late."""
    lease = Lease(time.monotonic() + runtime.ledger.lease)
    failures = runtime.ledger.claim(job, ticket)
    if not failures:
        return {}
    with renewer_for(runtime.ledger).holding(job, ticket, lease):
        timed = _run_passes(runtime, job, failures, lease)
    results = {key: result for key, (result, _) in timed.items()}
    _record_findings(runtime, job, results)  # first, so that whoever awaits the pass sees them
    if EVERYTHING in results and results[EVERYTHING].outcome.verdict == "done":
        Schedule(runtime.store).note_success(job.name)
    if not runtime.ledger.finish(job, ticket, results):
        # A late write may have landed after the pass that replaced this one.
        runtime.ledger.add(job, results)
        log.warning("claim lost; its keys run again", task=job.name, keys=len(results))
    with Tally(runtime.store) as tally:
        for key, (result, seconds) in timed.items():
            tally.count(PASSES, job.system, result.outcome.verdict)
            tally.count(RETRIES, job.system, by=failures[key] > 0)
            tally.observe(DURATION, seconds, job.system)
            if result.outcome.verdict == "done":
                tally.set(LAST_SUCCESS, clock.now(), job.system)
    return {key: result.outcome for key, result in results.items()}


def _record_findings(runtime: Runtime, job: Job, results: Mapping[str, Result]) -> None:
    found = {
        key: Report(findings=outcome.findings, not_checked=outcome.not_checked)
        for key, result in results.items()
        if (outcome := result.outcome).findings is not None
    }
    for finding in runtime.findings.record(job.name, found):
        if reaches(finding.severity, "error") and not runtime.settings.is_silenced(finding):
            log.error("finding", **finding.as_json())


def _run_passes(
    runtime: Runtime, job: Job, failures: Mapping[str, int], lease: Lease
) -> dict[str, tuple[Result, float]]:
    preloaded: Mapping[str, Any] = {}
    shared_outcome = None
    last_steps: list[Callable[[], None]] = []
    _last_steps.set(last_steps)
    try:
        if job.pausable and runtime.pause.holds(job.system):
            shared_outcome = PAUSED
        elif job.preload:
            preloaded = job.preload(runtime, list(failures))
    except Exception as error:
        shared_outcome = _outcome_of(runtime, error)
    # Late passes are handed back, so that slow ones cannot run a message into its time limit.
    last_start = time.monotonic() + job.time_limit / 3

    def run(key: str) -> tuple[Result, float]:
        started, claim = time.monotonic(), Claim(lease)
        token = current_claim.set(claim)
        with structlog.contextvars.bound_contextvars(task=job.name, key=key):
            try:
                if started > last_start:
                    outcome = wait(0, "its message ran out of time", reason="out-of-time")
                else:
                    request = Request(key, failures[key], preloaded.get(key))
                    outcome = shared_outcome or run_pass(runtime, job, request)
            except Exception as error:
                outcome = _outcome_of(runtime, error)
            finally:
                current_claim.reset(token)
            outcome = _settled(job, outcome, failures[key])
            _log(outcome, quiet=len(failures) > 1 or not claim.written)
        return Result(outcome, claim.written), time.monotonic() - started

    timed = _side_by_side(run, list(failures), job.threads)
    try:
        for step in last_steps:
            step()
    except Exception as error:
        outcome = _outcome_of(runtime, error)
        for key, (result, seconds) in timed.items():
            timed[key] = replace(result, outcome=_settled(job, outcome, failures[key])), seconds
        _log(timed[key][0].outcome, quiet=False)
    return timed


def _side_by_side(run: Callable[[str], T], keys: list[str], threads: int) -> dict[str, T]:
    """Each thread takes keys until none is left; a future for each would wake this one as often."""
    threads = min(threads, len(keys))
    if threads == 1:
        return {key: run(key) for key in keys}
    waiting, results = deque(keys), {}

    def take() -> None:
        while True:
            try:
                key = waiting.popleft()
            except IndexError:
                return
            results[key] = run(key)

    with ThreadPoolExecutor(threads) as pool:
        try:
            for future in [pool.submit(take) for _ in range(threads)]:
                future.result()
        finally:
            waiting.clear()  # after the time limit, no further pass starts
    return {key: results[key] for key in keys}


def _outcome_of(runtime: Runtime, error: Exception) -> Outcome:
    if isinstance(error, Refused):
        return refused(str(error), reason=type(error).__name__)
    if isinstance(error, KubetendError):
        return failed(str(error), at_least=retry_after(error), reason=type(error).__name__)
    if isinstance(error, StoreError):
        return failed(str(runtime.store.explain(error)))
    log.error("pass crashed", exc_info=error)
    return failed(f"{type(error).__name__}: {error}. The worker's log has the traceback.")


def _settled(job: Job, outcome: Outcome, failures: int) -> Outcome:
    """The outcome as it is stored and shown: with its backoff, and with safe text."""
    delay = outcome.delay
    if outcome.verdict == "failed":
        delay = max(delay, job.backoff.delay(failures + 1))
    findings = outcome.findings
    if findings or outcome.verdict in ("done", "refused"):
        findings = tuple(
            replace(f, subject=_safe(f.subject), message=_safe(f.message), action=_safe(f.action))
            for f in worst_first(findings or ())
        )
    gaps = tuple(replace(g, what=_safe(g.what), why=_safe(g.why)) for g in outcome.not_checked)
    message = _safe(outcome.message)
    return replace(outcome, message=message, delay=delay, findings=findings, not_checked=gaps)


def _safe(text: str) -> str:
    return shorten(printable(redact(text)), 1000)


def _log(outcome: Outcome, *, quiet: bool) -> None:
    if outcome.verdict == "failed":
        log.warning("failed", message=outcome.message, retry_in=round(outcome.delay, 2))
    elif outcome.verdict == "refused":
        log.warning("refused", message=outcome.message)
    else:
        (log.debug if quiet else log.info)(outcome.verdict, message=outcome.message)
