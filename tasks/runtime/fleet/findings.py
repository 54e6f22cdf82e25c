"""Everything that is wrong: what passes have found, and the fleet's own stale or failing work."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput
from tasks.runtime.findings.finding import Codes, Finding, worst_first
from tasks.runtime.findings.report import Report
from tasks.runtime.fleet import report
from tasks.runtime.passes import LAST_SUCCESS
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.store.schedule import Schedule
from tasks.runtime.system import EVERYTHING, Job, System
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import plural, printable, redact

FLEET = "fleet"

_STALE_AFTER_INTERVALS = 3
_FAILURES_BEFORE_ERROR = 3
_IDLE_QUEUE, _OLD_QUEUE, _BROKEN_WATCH = 30, 120, 20  # seconds

CODES = Codes(FLEET)
NO_LEADER = CODES.add(
    "no-leader",
    "critical",
    "No leader is running its duties.",
    "Start one with `kubetend leader`. If one runs, its log or `kubetend doctor` says why. "
    "`kubetend check` finds what is wrong with no fleet.",
)
NO_WORKER = CODES.add(
    "no-worker",
    "critical",
    "No worker is live.",
    "Start one with `kubetend worker`. Queued keys are kept until then.",
)
NOT_CONSUMING = CODES.add(
    "not-consuming",
    "error",
    f"Keys have waited {_IDLE_QUEUE} s, and none is running.",
    "Read the workers' logs, run `kubetend doctor`, and restart them.",
)
_SEE_STATUS = "See `kubetend status` for its last error, and that a leader and a worker run."
# These are reported under the system that they concern.
PER_SYSTEM = (
    NO_RESULT := CODES.add(
        "no-result", "error", "Redis knows of no success of a periodic job.", _SEE_STATUS
    ),
    STALE := CODES.add(
        "stale-result",
        "error",
        "A periodic job has not succeeded for three intervals.",
        _SEE_STATUS,
    ),
    FAILING := CODES.add("failing", "error", "A key's passes fail. The first two are a warning."),
    REFUSED := CODES.add(
        "refused",
        "warning",
        "A key's pass refused it.",
        "Correct that. It is looked at again when it changes, and at each resync.",
    ),
    BACKLOG := CODES.add(
        "backlog",
        "warning",
        f"Keys have waited {_OLD_QUEUE} s for a worker.",
        "Add workers, or look for slow passes in Flower.",
    ),
    BROKEN_WATCH := CODES.add(
        "watch-failing",
        "error",
        f"The leader has not seen changes for {_BROKEN_WATCH} s.",
        "Run `kubetend doctor` to tell an outage from a missing permission.",
    ),
    PAUSED := CODES.add("paused", "warning", "The system is paused."),
)
_LEADER, _WORKERS = ObjectRef(FLEET, "", "leader"), ObjectRef(FLEET, "", "workers")


def current(runtime: Runtime, systems: Sequence[System]) -> Report:
    """From Redis alone."""
    jobs = [job for system in systems for job in system.jobs]
    stored = [report for job in jobs for _, report in runtime.findings.reports(job.name)]
    found = [*of_the_fleet(runtime, systems), *(f for report in stored for f in report.findings)]
    # Several keys may see one fault, as the members of an etcd cluster do. The oldest counts.
    unique = {replace(f, since=None): f for f in sorted(found, key=lambda f: -(f.since or 0))}
    gaps = [gap for system in systems for gap in system.not_checked(runtime)]
    idle = {gap.system for gap in gaps if gap.what == "Everything"}
    gaps += [gap for report in stored for gap in report.not_checked]
    return Report(
        findings=worst_first(unique.values()),
        not_checked=[*dict.fromkeys(gaps)],
        checked=[system.name for system in systems if system.name not in idle],
    ).silencing(runtime.settings.is_silenced)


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


def paused(system: str, namespace: str, since: float | None) -> Finding:
    finding = PAUSED.about(
        ObjectRef("system", "", system),
        "It is paused, so it repairs nothing and its findings may be old.",
        f"Run `kubetend resume {system} -n {namespace}` when the maintenance is over.",
        since=since,
    )
    return replace(finding, system=system)


def broken_watch(system: str, resource: str, error: str, since: float) -> Iterator[Finding]:
    if clock.now() - since > _BROKEN_WATCH:
        finding = BROKEN_WATCH.about(
            ObjectRef("watch", "", resource),
            f"Changes go unnoticed. {printable(redact(error))}",
            since=since,
        )
        yield replace(finding, system=system)


def _members(runtime: Runtime, systems: Sequence[System]) -> Iterator[Finding]:
    store, now = runtime.store, clock.now()
    worked_at = max((at for _, at in LAST_SUCCESS.stored(store)), default=now)
    if not active_leader(store):
        yield NO_LEADER.about(
            _LEADER,
            "No leader is active, so nothing is watched, scheduled or retried.",
            since=worked_at,
        )
    if not Roster(store, "worker").live():
        yield NO_WORKER.about(
            _WORKERS,
            "No worker is live, so nothing is checked or repaired.",
            since=worked_at,
        )
        return
    backlogs = {system.name: report.backlog_of(runtime, system) for system in systems}
    oldest = max((backlog.oldest_seconds for backlog in backlogs.values()), default=0)
    idle = now - worked_at > _IDLE_QUEUE or not LAST_SUCCESS.stored(store)
    if oldest > _IDLE_QUEUE and idle and not any(each.running for each in backlogs.values()):
        yield NOT_CONSUMING.about(
            _WORKERS,
            "Workers are live and keys are waiting, but none is being run.",
            since=now - oldest,
        )
    for name, backlog in backlogs.items():
        if backlog.oldest_seconds > _OLD_QUEUE:
            finding = BACKLOG.about(
                ObjectRef("system", "", name),
                f"{plural(backlog.queued, 'key')} queued, the oldest for "
                f"{format_duration(backlog.oldest_seconds)}.",
                since=now - backlog.oldest_seconds,
            )
            yield replace(finding, system=name)


def _stale_results(runtime: Runtime, system: System) -> Iterator[Finding]:
    schedule, now = Schedule(runtime.store), clock.now()
    intervals, successes = schedule.intervals(), schedule.successes()
    for periodic in system.periodic:
        task = periodic.job.name
        interval = intervals.get(task) or periodic.interval(runtime.settings)
        if (succeeded := successes.get(task)) is None:
            message = f"It has not succeeded yet, so what {system.name} would find is unknown."
            yield NO_RESULT.about(ObjectRef("task", "", task), message, since=now)
        elif now > (stale_at := succeeded + _STALE_AFTER_INTERVALS * interval):
            message = f"It has missed three runs, one every {format_duration(interval)}."
            yield STALE.about(ObjectRef("task", "", task), message, since=stale_at)


def _failing_keys(runtime: Runtime, system: System) -> Iterator[Finding]:
    """Only those whose own pass has not said what is wrong."""
    jobs = {job.name: job for job in system.jobs}
    for each in report.failing_in(runtime, system):
        if each.explained:
            continue
        task = ObjectRef("task", "", each.task)
        if each.outcome == "refused":
            finding = REFUSED.about(task, each.error, since=each.since)
        else:
            finding = FAILING.about(
                task,
                each.error,
                f"Correct that. {each.task} keeps trying, with backoff.",
                severity="warning" if 0 < each.failures < _FAILURES_BEFORE_ERROR else None,
                since=each.since,
            )
        if each.key != EVERYTHING:
            namespace = _namespace_of(runtime, jobs[each.task], each.key)
            finding = replace(finding, subject=each.key, namespace=namespace)
        yield finding


def _namespace_of(runtime: Runtime, job: Job, key: str) -> str | None:
    with suppress(BadInput):
        if isinstance(parsed := job.parse(runtime, key), ObjectRef):
            return parsed.namespace or None
    return None
