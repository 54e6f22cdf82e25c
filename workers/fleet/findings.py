"""Everything that is wrong: what passes have found, and the fleet's own stale or failing work."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tasks.runtime.clock import format_duration
from tasks.runtime.context import Runtime
from tasks.runtime.findings import Code, Finding, worst_first
from tasks.runtime.passes import LAST_SUCCESS
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.store.schedule import Schedule
from tasks.runtime.system import EVERYTHING, System
from tasks.runtime.text import plural, printable, redact
from workers.fleet import report

FLEET = "fleet"

_STALE_AFTER_INTERVALS = 3
_FAILURES_BEFORE_ERROR = 3
_IDLE_QUEUE, _OLD_QUEUE, _BROKEN_WATCH = 30, 120, 20  # seconds

NO_LEADER = Code(FLEET, "no-leader", "critical", "No leader is running its duties.")
NO_WORKER = Code(FLEET, "no-worker", "critical", "No worker is live.")
NOT_CONSUMING = Code(
    FLEET, "not-consuming", "error", f"Keys have waited {_IDLE_QUEUE} s, and none is running."
)
# These are reported under the system that they concern.
NO_RESULT = Code(FLEET, "no-result", "error", "Redis knows of no success of a periodic job.")
STALE = Code(
    FLEET, "stale-result", "error", "A periodic job has not succeeded for three intervals."
)
FAILING = Code(FLEET, "failing", "error", "A key's passes fail. The first two are a warning.")
REFUSED = Code(FLEET, "refused", "warning", "A key's pass refused it.")
BACKLOG = Code(FLEET, "backlog", "warning", f"Keys have waited {_OLD_QUEUE} s for a worker.")
BROKEN_WATCH = Code(
    FLEET, "watch-failing", "error", f"The leader has not seen changes for {_BROKEN_WATCH} s."
)
PAUSED = Code(FLEET, "paused", "warning", "The system is paused.")
CODES = (
    *(NO_LEADER, NO_WORKER, NOT_CONSUMING, NO_RESULT, STALE),
    *(FAILING, REFUSED, BACKLOG, BROKEN_WATCH, PAUSED),
)


def current(runtime: Runtime, systems: Sequence[System]) -> tuple[list[Finding], list[Finding]]:
    """From Redis alone, worst first: the findings to show, and those that are silenced."""
    found = [*of_the_fleet(runtime, systems)]
    for job in (job for system in systems for job in system.jobs):
        found += (each for _, stored in runtime.findings.of(job.name) for each in stored)
    shown: list[Finding] = []
    silenced: list[Finding] = []
    # Several keys may see one fault, as the members of an etcd cluster do.
    unique = {replace(f, since=None): f for f in sorted(found, key=lambda f: -(f.since or 0))}
    for finding in worst_first(unique.values()):
        (silenced if runtime.settings.is_silenced(finding) else shown).append(finding)
    return shown, silenced


def concerns(finding: Finding, namespace: str) -> bool:
    """A fleet that is not working concerns every namespace, or its list would look clean."""
    if finding.namespace:
        return finding.namespace == namespace
    return finding.code in {code.name for code in CODES}


def of_the_fleet(runtime: Runtime, systems: Sequence[System]) -> Iterator[Finding]:
    names = {FLEET, *(system.name for system in systems)}
    seen = [f for _, stored in runtime.findings.of(FLEET) for f in stored if f.system in names]
    yield from seen
    yield from _members(runtime, systems)
    held = {finding.system for finding in seen if finding.code == PAUSED.name}
    for system in systems:
        stale = () if system.name in held else _stale_results(runtime, system)
        for finding in (*stale, *_failing_keys(runtime, system)):
            yield replace(finding, system=system.name)


def paused(system: str, since: float | None) -> Finding:
    finding = PAUSED.about(
        f"system/{system}",
        "It is paused, so it repairs nothing and its findings may be old.",
        f"Run `kubetend resume {system}` when the maintenance is over.",
        since=since,
    )
    return replace(finding, system=system)


def broken_watch(system: str, resource: str, error: str, since: float) -> Iterator[Finding]:
    if time.time() - since > _BROKEN_WATCH:
        finding = BROKEN_WATCH.about(
            f"watch/{resource}",
            f"Changes go unnoticed. {printable(redact(error))}",
            "Run `kubetend doctor` to tell an outage from a missing permission.",
            since=since,
        )
        yield replace(finding, system=system)


def _members(runtime: Runtime, systems: Sequence[System]) -> Iterator[Finding]:
    store, now = runtime.store, time.time()
    worked_at = max((at for _, at in LAST_SUCCESS.stored(store)), default=now)
    if not active_leader(store):
        yield NO_LEADER.about(
            "fleet/leader",
            "No leader is active, so nothing is watched, scheduled or retried.",
            "Start one with `kubetend leader`. If one runs, its log or `kubetend doctor` says why.",
            since=worked_at,
        )
    if not Roster(store, "worker").live():
        yield NO_WORKER.about(
            "fleet/workers",
            "No worker is live, so nothing is checked or repaired.",
            "Start one with `kubetend worker`. Queued keys are kept until then.",
            since=worked_at,
        )
        return
    backlogs = {system.name: report.backlog_of(runtime, system) for system in systems}
    oldest = max((backlog.oldest_seconds for backlog in backlogs.values()), default=0)
    idle = now - worked_at > _IDLE_QUEUE or not LAST_SUCCESS.stored(store)
    if oldest > _IDLE_QUEUE and idle and not any(each.running for each in backlogs.values()):
        yield NOT_CONSUMING.about(
            "fleet/workers",
            "Workers are live and keys are waiting, but none is being run.",
            "Read the workers' logs, run `kubetend doctor`, and restart them.",
            since=now - oldest,
        )
    for name, backlog in backlogs.items():
        if backlog.oldest_seconds > _OLD_QUEUE:
            finding = BACKLOG.about(
                f"system/{name}",
                f"{plural(backlog.queued, 'key')} queued, the oldest for "
                f"{format_duration(backlog.oldest_seconds)}.",
                "Add workers, or look for slow passes in Flower.",
                since=now - backlog.oldest_seconds,
            )
            yield replace(finding, system=name)


def _stale_results(runtime: Runtime, system: System) -> Iterator[Finding]:
    schedule, now = Schedule(runtime.store), time.time()
    intervals, successes = schedule.intervals(), schedule.successes()
    action = "See `kubetend status` for its last error, and that a leader and a worker run."
    for periodic in system.periodic:
        task = periodic.job.name
        interval = intervals.get(task) or periodic.interval(runtime.settings)
        if (succeeded := successes.get(task)) is None:
            message = f"It has not succeeded yet, so what {system.name} would find is unknown."
            yield NO_RESULT.about(f"task/{task}", message, action, since=now)
        elif now > (stale_at := succeeded + _STALE_AFTER_INTERVALS * interval):
            message = f"It has missed three runs, one every {format_duration(interval)}."
            yield STALE.about(f"task/{task}", message, action, since=stale_at)


def _failing_keys(runtime: Runtime, system: System) -> Iterator[Finding]:
    """Only those whose own pass has not said what is wrong."""
    for each in report.failing_in(runtime, system):
        if each.explained:
            continue
        subject = f"task/{each.task}" if each.key == EVERYTHING else each.key
        if each.outcome == "refused":
            action = "Correct that. It is looked at again when it changes, and at each resync."
            yield REFUSED.about(subject, each.error, action, since=each.since)
        else:
            passing = 0 < each.failures < _FAILURES_BEFORE_ERROR
            yield FAILING.about(
                subject,
                each.error,
                f"Correct that. {each.task} keeps trying, with backoff.",
                severity="warning" if passing else None,
                since=each.since,
            )
