"""Decides a job's next step, for the worker that takes it and for `status`. No I/O."""

from collections.abc import Mapping
from enum import Enum, auto

from tasks.runtime.errors import Refused
from tasks.volumes import reasons
from tasks.volumes.annotations import JobState
from tasks.volumes.pacing import left_behind
from tasks.volumes.rules import Plan, Survey


class Step(Enum):
    NOTHING = auto()  # nothing is asked, and there has been no job
    REST = auto()  # the last job has ended, and stays so until something else is asked
    LEFT_HALFWAY = auto()  # a request has gone, with only some claims changed
    FULFILLED = auto()  # the volumes are as asked
    REFUSE = auto()
    START = auto()  # also in place of a running job whose request has changed
    HOLD = auto()
    CONTINUE = auto()
    INTERRUPT = auto()  # a running job's request has gone


def next_step(
    job: JobState | None,
    request: Mapping[str, str],
    survey: Survey,
    plan: Plan | Refused,
    *,
    is_held: bool = False,
    work_left: bool = False,
) -> Step:
    """`plan` is for the request, or why there can be none."""
    if job and job.phase == "running":
        if not request:
            return Step.INTERRUPT
        if isinstance(plan, Refused):
            return Step.REFUSE
        if is_held:
            return Step.HOLD
        if job.request == request:
            return Step.CONTINUE
        return Step.INTERRUPT if not plan.unsent and left_behind(survey, plan) else Step.START
    if isinstance(plan, Plan) and is_interrupted(survey, plan, job):
        return Step.LEFT_HALFWAY
    if job and (job.blocks(request) or not request):
        return Step.REST
    if not request:
        return Step.NOTHING
    if isinstance(plan, Refused):
        return Step.REFUSE
    return Step.FULFILLED if plan.finished and not work_left else Step.START


def is_interrupted(survey: Survey, plan: Plan, job: JobState | None) -> bool:
    """The claims' marks count only if the job's own annotation is lost, or says so too."""
    unexplained = job is None or job.reason == reasons.INTERRUPTED
    return unexplained and not plan.unsent and bool(left_behind(survey, plan))
