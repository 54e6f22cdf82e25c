"""Decides whose turn it is, when a pod may be restarted, and when a job has stalled."""

from collections.abc import Iterable

from tasks.runtime.clock import parse_time
from tasks.runtime.objects import annotations_of, dig, is_terminating, name_of, uid_of
from tasks.volumes.annotations import MODIFIED_UNDER, JobState
from tasks.volumes.claims import ClaimChange, modified_at
from tasks.volumes.rules import Plan, PodStep, Survey, is_ready
from tasks.volumes.statefulsets import ordinals_of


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
