"""What is wrong with an object's volumes. The fleet and `volumes status` both ask here."""

from collections.abc import Iterator

from tasks.runtime.clock import format_time
from tasks.runtime.findings import Code, Finding, Severity
from tasks.runtime.quantity import format_bytes
from tasks.volumes import reasons
from tasks.volumes.annotations import JobState, describe
from tasks.volumes.claims import ClaimChange, capacity_bytes, requested_bytes
from tasks.volumes.keys import Key
from tasks.volumes.pacing import has_stalled, last_progress, left_behind, wants_restart
from tasks.volumes.rules import Plan, Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of

CODES: list[Code] = []


def _code(name: str, severity: Severity, meaning: str) -> Code:
    CODES.append(Code("volumes", name, severity, meaning))
    return CODES[-1]


ABSENT = _code("statefulset-absent", "critical", "Deleted for recreation, and not back.")
RECREATION_STUCK = _code("recreation-stuck", "error", "A recreated set cannot be finished.")
REFUSED = _code("job-refused", "error", "A request cannot be carried out.")
STOPPED = _code("job-stopped", "error", "A job ended before its claims were changed.")
STALLED = _code("job-stalled", "error", "No progress for `volumes.stall_after`.")
INTERRUPTED = _code("job-interrupted", "error", "A request vanished with only some claims changed.")
DRIVER_ERROR = _code("driver-error", "error", "The storage driver fails to change a claim.")
NEEDS_DETACH = _code("needs-detach", "error", "The driver grows only detached disks.")
NEEDS_RESTART = _code("needs-restart", "warning", "A file system may grow only when remounted.")
UNBOUND = _code("claim-unbound", "warning", "A claim cannot be changed until it is bound.")
TEMPLATE_LARGER = _code("template-larger", "warning", "A template is larger than its claims.")

NO_EVENTS = (
    "Events could not be read, so the driver may have said more: see `kubectl describe pvc`, "
    "or set volumes.read_events and grant the right to list them."
)


def assess(
    survey: Survey, plan: Plan, job: JobState | None, settings: VolumesSettings, now: float
) -> Iterator[Finding]:
    key = Key.of(survey.subject)
    blind = f" {NO_EVENTS}" if survey.events is None else ""
    for step in plan.steps:
        due = wants_restart(step, job, settings.restart_grace, now)
        for change in step.changes:
            yield from _about_claim(change, step.name, restart_due=due, blind=blind)
    if job and has_stalled(job, plan, settings.stall_after, now):
        yield _stalled(key, plan, job, blind)
    elif plan.finished and not (job and job.is_open):
        yield from unrequested(survey, job)
    elif is_interrupted(survey, plan, job):
        yield _interrupted(survey)


def unrequested(survey: Survey, job: JobState | None) -> Iterator[Finding]:
    """What is amiss although nothing is being asked for."""
    if is_interrupted(survey, Plan(), job):
        yield _interrupted(survey)
    key = Key.of(survey.subject)
    larger = {
        name: format_bytes(requested_bytes(template))
        for name, template in templates_of(survey.subject).items()
        if any(
            max(requested_bytes(claim), capacity_bytes(claim)) < requested_bytes(template)
            for claim in survey.claims_in_use(name)
        )
    }
    if larger:
        sizes = " ".join(f"{name}={size}" for name, size in larger.items())
        yield TEMPLATE_LARGER.about(
            str(key),
            f"Its template asks for {sizes}, but claims that are in use are smaller.",
            f"Grow them with `{_command('modify', key)} {sizes} --keep-template`.",
        )


def is_interrupted(survey: Survey, plan: Plan, job: JobState | None) -> bool:
    """The claims' marks count only if the job's own annotation is lost, or says so too."""
    unexplained = job is None or job.reason == reasons.INTERRUPTED
    return unexplained and not plan.unsent and bool(left_behind(survey, plan))


def refused(key: Key, message: str) -> Finding:
    action = f"Correct the request, or withdraw it with `{_command('cancel', key)}`."
    return REFUSED.about(str(key), message, action)


def stopped(key: Key, message: str) -> Finding:
    action = f"Remove the cause and run `{_command('modify', key)}`, or cancel the job."
    return STOPPED.about(str(key), message, action)


def absent(key: Key, cause: str) -> Finding:
    return ABSENT.about(
        str(key),
        f"Emergency: the StatefulSet is absent, so a lost pod is not replaced. {cause}",
        "Remove that cause now, and the fleet creates it again from its backup. With no fleet, "
        f"run `{_command('modify', key)} --standalone`.",
    )


def recreation_stuck(key: Key, cause: str) -> Finding:
    return RECREATION_STUCK.about(
        str(key),
        f"Its recreation is not finished. {cause}",
        "Remove that cause, and the fleet goes on. Do not delete the StatefulSet meanwhile.",
    )


def _about_claim(
    change: ClaimChange, pod: str, *, restart_due: bool, blind: str
) -> Iterator[Finding]:
    subject, error = str(Key.of(change.claim)), change.driver_error
    said = f"The driver says: {error.text.rstrip('.')}." if error else ""
    if change.awaits_binding:
        action = "It is changed once it is. `kubectl describe pvc` shows what it waits for."
        yield UNBOUND.about(subject, "It is not bound to a volume.", action)
    elif error and error.needs_detach:
        yield NEEDS_DETACH.about(
            subject,
            f"Its driver grows only detached disks. {said}",
            "A restart is not enough. Repeat the request with --urgent, scale the workload to 0 "
            "until the disks have grown, then scale it back. Check first that whenScaled is not "
            "Delete.",
        )
    elif error and error.breaks_mounts and not change.failure:
        action = f"Mend the node or the driver. Keep pod {pod} running: a new one could not mount."
        yield DRIVER_ERROR.about(subject, said, action)
    elif restart_due and change.in_flight and change.disk_grown:
        yield NEEDS_RESTART.about(
            subject,
            f"Its disk has grown, but not its file system. {said}".strip() + blind,
            f"Pod {pod} may need a restart; for a StatefulSet, see --allow-restart.",
        )
    elif error and error.needs_remount:
        action = "It wants a remount. For a StatefulSet, --allow-restart does that in due time."
        yield NEEDS_RESTART.about(subject, said, action)
    elif error and not change.failure:  # a failure stops the job, which says so itself
        action = "Remove that cause. If the size was a mistake, ask for less."
        yield DRIVER_ERROR.about(subject, said, action)


def _stalled(key: Key, plan: Plan, job: JobState, blind: str) -> Finding:
    unfinished = sorted((c for c in plan.changes if not c.finished), key=lambda c: not c.in_flight)
    where = (
        f"claim {unfinished[0].name}: {unfinished[0].progress}" if unfinished else "its last step"
    )
    if cooling := job.reason == reasons.COOLING and job.stalled > last_progress(job, plan):
        action = "It waits out the cooldown, which --urgent skips."
    else:
        action = f"See what it waits for with `{_command('status', key)}`. It goes on by itself."
    since = format_time(last_progress(job, plan))
    message = f"No progress since {since}, at {where}.{blind}"
    return STALLED.about(str(key), message, action, severity="info" if cooling else None)


def _interrupted(survey: Survey) -> Finding:
    key = Key.of(survey.subject)
    return INTERRUPTED.about(
        str(key),
        f"Not all of its claims were changed ({describe(left_behind(survey, Plan()))}) "
        "before that request was removed or replaced, perhaps by a sync.",
        "Put the request where the sync reads it, or run `kubetend volumes modify` again. "
        f"`{_command('cancel', key)}` accepts the claims as they are.",
    )


def _command(verb: str, key: Key) -> str:
    return f"kubetend volumes {verb} -n {key.namespace} {key.kind}/{key.name}"
