"""Decides whose turn it is, when a pod may be restarted, and when a job is stalled or cut short."""

from collections.abc import Iterable

from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    dig,
    is_terminating,
    name_of,
    uid_of,
)
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes.annotations import (
    JOB,
    MODIFIED_UNDER,
    REQUESTED_ATTRIBUTES,
    REQUESTED_SIZE,
    JobState,
    Want,
)
from tasks.volumes.claims import ClaimChange, capacity_bytes, modified_at, requested_bytes
from tasks.volumes.rules import Plan, PodStep, Survey, is_ready
from tasks.volumes.statefulsets import ordinals_of, templates_of


def in_order(steps: Iterable[PodStep]) -> list[PodStep]:
    """Unready pods first, since a full disk may be why. Claims that nothing mounts last."""
    return sorted(steps, key=lambda step: (not step.is_down, step.pod is None, step.ordinal))


def may_overtake(following: PodStep, begun: PodStep, *, stalled: bool) -> bool:
    """One pod at a time, unless only a node is awaited and waiting protects nothing."""
    disks_grown = begun.in_flight and all(c.disk_grown for c in begun.changes if c.in_flight)
    if following.is_down and following.grows:
        return disks_grown or stalled
    return disks_grown and dig(begun.pod, "status", "phase") != "Running"


def wants_restart(step: PodStep, job: JobState | None, grace: float, now: float) -> bool:
    """Some drivers grow a file system only when it is mounted again."""
    if not (pod := step.pod) or is_terminating(pod):
        return False
    if job and job.restarted.get(step.name, uid_of(pod)) != uid_of(pod):
        return False
    if any(c.driver_error and c.driver_error.breaks_mounts for c in step.changes):
        return False
    born = parse_time(pod["metadata"]["creationTimestamp"]) or 0

    def is_overdue(change: ClaimChange) -> bool:
        since = change.awaits_file_system_since
        if not change.in_flight or change.failure or since is None or now - since < grace:
            return False
        # A pod that came later has already mounted the grown disk afresh.
        return born < since or annotations_of(change.claim).get(MODIFIED_UNDER) == uid_of(pod)

    return any(map(is_overdue, step.changes))


def peer_down(survey: Survey, step: PodStep) -> str | None:
    """A pod that must be ready before this one is stopped. Stopping an unready one costs none."""
    if step.is_down:
        return None
    down = (n for n in ordinals_of(survey.subject) if not is_ready(survey.pods.get(n)))
    return next((f"{name_of(survey.subject)}-{ordinal}" for ordinal in down), None)


def last_progress(job: JobState, plan: Plan) -> float:
    """A claim's conditions do not count, because a failing driver keeps rewriting them."""
    return max(job.started, job.resumed, *(modified_at(c.claim) for c in plan.changes))


def has_stalled(job: JobState, plan: Plan, stall_after: float, now: float) -> bool:
    since = last_progress(job, plan)
    return job.phase == "running" and (job.stalled > since or now - since > stall_after)


def left_behind(survey: Survey, plan: Plan) -> dict[str, Want]:
    """What our latest change asked for, where some claim lacks it and the plan will not give it."""
    found = {}
    for name in templates_of(survey.subject):
        # A claim with a job of its own was changed by itself, on purpose.
        claims = [c for c in survey.claims_in_use(name) if JOB not in annotations_of(c)]
        if not claims:
            continue
        latest = max(claims, key=lambda claim: (modified_at(claim), requested_bytes(claim)))
        size, attributes = map(annotations_of(latest).get, (REQUESTED_SIZE, REQUESTED_ATTRIBUTES))
        planned = max((c.size or 0 for c in plan.changes if c.template == name), default=0)
        reached = max(planned, min(map(capacity_bytes, claims)))
        if size != format_bytes(requested_bytes(latest)) or reached >= requested_bytes(latest):
            size = None
        if all(attributes in _attributes_given_to(claim) for claim in claims):
            attributes = None
        if size or attributes:
            found[name] = Want(size, attributes)
    return found


def _attributes_given_to(claim: Object) -> tuple[str | None, ...]:
    """By us or by anyone, since a later change by hand is no interruption."""
    ours = annotations_of(claim).get(REQUESTED_ATTRIBUTES)
    return ours, claim["spec"].get("volumeAttributesClassName")
