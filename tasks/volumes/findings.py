"""What is wrong with an object's volumes. The fleet and `volumes status` both ask here."""

from collections.abc import Iterator

from tasks.runtime.findings.finding import Finding, Severity
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import Object, annotations_of
from tasks.runtime.values.quantity import format_bytes
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import codes, reasons
from tasks.volumes.annotations import MOVED_FROM, JobState, describe
from tasks.volumes.claims import ClaimChange, capacity_bytes, requested_bytes
from tasks.volumes.deploys.manifest_sizes import differing_sizes, why_template_stays
from tasks.volumes.keys import command_for
from tasks.volumes.pacing import has_stalled, last_progress, left_behind, wants_restart
from tasks.volumes.rules import Plan, Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.steps import is_interrupted

NO_EVENTS = (
    "Events could not be read, so the driver may have said more: see `kubectl describe pvc`, "
    "or grant the right to list them."
)


def assess(
    survey: Survey, plan: Plan, job: JobState | None, settings: VolumesSettings, now: float
) -> Iterator[Finding]:
    key = ObjectRef.of(survey.subject)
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
    if not (job and job.is_open) and differing_sizes(survey.subject):
        cause = why_template_stays(survey) or "The fleet recreates it with that template next."
        yield depends_on_policy(survey.subject, cause)


def unrequested(survey: Survey, job: JobState | None) -> Iterator[Finding]:
    """What is amiss although nothing is being asked for."""
    if is_interrupted(survey, Plan(), job):
        yield _interrupted(survey)
    key = ObjectRef.of(survey.subject)
    larger = {
        name: format_bytes(requested_bytes(template))
        for name, template in templates_of(survey.subject).items()
        if any(
            max(requested_bytes(claim), capacity_bytes(claim)) < requested_bytes(template)
            for claim in survey.claims_in_use(name)
            if MOVED_FROM not in annotations_of(claim)
        )
    }
    if larger:
        sizes = " ".join(f"{name}={size}" for name, size in larger.items())
        yield codes.TEMPLATE_LARGER.about(
            key,
            f"Its template asks for {sizes}, but claims that are in use are smaller.",
            f"Grow them with `{command_for('modify', key)} {sizes}`.",
        )


def refused(key: ObjectRef, message: str) -> Finding:
    action = f"Correct the request, or withdraw it with `{command_for('cancel', key)}`."
    return codes.REFUSED.about(key, message, action)


def stopped(key: ObjectRef, message: str) -> Finding:
    action = f"Remove the cause and run `{command_for('modify', key)}`, or cancel the job."
    return codes.STOPPED.about(key, message, action)


def absent(key: ObjectRef, cause: str) -> Finding:
    return codes.ABSENT.about(
        key,
        f"Emergency: the StatefulSet is absent, so a lost pod is not replaced. {cause}",
        "Remove that cause now, and the fleet creates it again from its backup. With no fleet, "
        f"run `{command_for('modify', key)} --standalone`.",
    )


def depends_on_policy(subject: Object, cause: str, severity: Severity | None = None) -> Finding:
    live = templates_of(subject)
    sizes = ", and ".join(
        f"{format_bytes(size)} for {name} against {format_bytes(requested_bytes(live[name]))} live"
        for name, size in differing_sizes(subject).items()
    )
    return codes.DEPENDS_ON_POLICY.about(
        ObjectRef.of(subject),
        f"Its manifest has {sizes}. Without the git-first policy a deploy would fail, and a "
        "forced one would delete the set.",
        f"{cause} Until then, keep the policy and the namespace's label.",
        severity=severity,
    )


def recreation_stuck(key: ObjectRef, cause: str) -> Finding:
    return codes.RECREATION_STUCK.about(
        key,
        f"Its recreation is not finished. {cause}",
    )


def _about_claim(
    change: ClaimChange, pod: str, *, restart_due: bool, blind: str
) -> Iterator[Finding]:
    subject, error = ObjectRef.of(change.claim), change.driver_error
    said = f"The driver says: {error.text.rstrip('.')}." if error else ""
    if change.awaits_binding:
        yield codes.UNBOUND.about(subject, "It is not bound to a volume.")
    elif error and error.needs_detach:
        yield codes.NEEDS_DETACH.about(subject, f"Its driver grows only detached disks. {said}")
    elif error and error.breaks_mounts and not change.failure:
        action = f"Mend the node or the driver. Keep pod {pod} running: a new one could not mount."
        yield codes.DRIVER_ERROR.about(subject, said, action)
    elif restart_due and change.in_flight and change.disk_grown:
        yield codes.NEEDS_RESTART.about(
            subject,
            f"Its disk has grown, but not its file system. {said}".strip() + blind,
            f"Pod {pod} may need a restart; for a StatefulSet, see --allow-restart.",
        )
    elif error and error.needs_remount:
        yield codes.NEEDS_RESTART.about(subject, said)
    elif error and not change.failure:  # a failure stops the job, which says so itself
        yield codes.DRIVER_ERROR.about(subject, said)


def _stalled(key: ObjectRef, plan: Plan, job: JobState, blind: str) -> Finding:
    unfinished = sorted((c for c in plan.changes if not c.finished), key=lambda c: not c.in_flight)
    where = (
        f"claim {unfinished[0].name}: {unfinished[0].progress}" if unfinished else "its last step"
    )
    if cooling := job.reason == reasons.COOLING and job.stalled > last_progress(job, plan):
        action = "It waits out the cooldown, which --urgent skips."
    else:
        action = f"See what it waits for with `{command_for('status', key)}`. It goes on by itself."
    since = format_time(last_progress(job, plan))
    message = f"No progress since {since}, at {where}.{blind}"
    return codes.STALLED.about(key, message, action, severity="info" if cooling else None)


def _interrupted(survey: Survey) -> Finding:
    key = ObjectRef.of(survey.subject)
    return codes.INTERRUPTED.about(
        key,
        f"Not all of its claims were changed ({describe(left_behind(survey, Plan()))}) "
        "before that request was withdrawn, perhaps by a sync or a revert.",
        "Ask again, in the manifest or with `kubetend volumes modify`. "
        f"`{command_for('cancel', key)}` accepts the claims as they are.",
    )
