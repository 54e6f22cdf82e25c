"""One pass over one StatefulSet: finish a recreation, or take a job one step further."""

import time
from dataclasses import replace

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, Forbidden, NotFound, Refused
from tasks.runtime.kube import events
from tasks.runtime.objects import STATEFUL_SETS, is_terminating
from tasks.runtime.outcome import Outcome, done, refused, wait
from tasks.runtime.passes import PAUSED
from tasks.volumes.annotations import JobState, as_annotations, describe, job_of
from tasks.volumes.job.claim_updates import ClaimUpdates
from tasks.volumes.job.preflight import check_start
from tasks.volumes.job.queue import slot
from tasks.volumes.keys import Key
from tasks.volumes.modes.choice import mode_for, plan_for
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.recreation import reconciler as recreation
from tasks.volumes.recreation.backups import read_backups
from tasks.volumes.rules import Plan, Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.survey import take_survey

_QUEUE_POLL = 2.0
_HOLD_POLL = 5.0


def reconcile(runtime: Runtime, key: Key) -> Outcome | None:
    """None if the set is gone, or nobody has asked anything of it."""
    kube = runtime.kube
    live = kube.find(STATEFUL_SETS, key.namespace, key.name)
    try:
        # Even while paused: a pause must not leave a set deleted.
        if outcome := recreation.resume(kube, live, read_backups(kube, key.namespace, key.name)):
            return outcome
        if live is None or is_terminating(live):
            return None
        mode = mode_for(kube, runtime.settings.section(VolumesSettings), live)
        if not (mode.wants or job_of(live)):
            return None
        return PAUSED if _is_paused(runtime) else _serve(runtime, mode)
    except Refused as refusal:
        if live:
            events.emit(kube, live, "VolumesRefused", str(refusal), warning=True)
        raise
    except NotFound as error:
        raise Conflict(str(error)) from error  # it was there a moment ago: read again


def release_evictions(mode: StatefulSetMode, survey: Survey) -> None:
    for pod in survey.pods.values():
        if mode.is_asked(pod):
            mode.release(pod)
    mode.end_evictions()


def _is_paused(runtime: Runtime) -> bool:
    try:
        return runtime.pause.holds("volumes")
    except Forbidden:
        if runtime.settings.section(VolumesSettings).only:
            return False  # a user's own fleet, which may not see an installed one's pause
        raise


def _serve(runtime: Runtime, mode: StatefulSetMode) -> Outcome:
    survey = take_survey(mode.kube, mode.stateful_set)
    job = job_of(mode.stateful_set)
    request = as_annotations(mode.wants)
    running = job if job and job.phase == "running" else None
    if running and not request:
        return _end(mode, survey, JobState("cancelled", {}, running.started, message="Cancelled."))
    if job and (job.blocks(request) or not request):
        return _rest(mode, survey, job)
    try:
        plan = plan_for(mode, survey)
        if running and (held := mode.hold(survey, recreates=bool(plan.edits))):
            return wait(_HOLD_POLL, f"held while {held}")
        if running and running.request == request:
            return _continue(mode, survey, plan, running)
        if plan.finished and not (running or any(map(mode.marks_at_end, plan.changes))):
            release_evictions(mode, survey)
            return done("the volumes are as requested")
        check_start(mode, survey, plan)
    except Refused as refusal:
        if running is None:
            release_evictions(mode, survey)
            raise
        stopped = replace(running, phase="stopped", request=request, message=str(refusal))
        return _end(mode, survey, stopped)
    if running:
        return _start(mode, plan)  # a new target; it keeps its place under the cap
    with slot(runtime) as obstacle:
        return wait(_QUEUE_POLL, f"queued: {obstacle}") if obstacle else _start(mode, plan)


def _start(mode: StatefulSetMode, plan: Plan) -> Outcome:
    will_evict = mode.evicts and any(step.needs_eviction for step in plan.steps)
    job = JobState(
        "running",
        as_annotations(mode.wants),
        round(time.time(), 3),
        evicts=mode.gates_on_recovery(will_evict=will_evict),
        message=mode.advice(list(plan.edits)),  # for the result, when the edits are history
    )
    _record(mode, job)
    _emit(mode, job, "VolumesStarted", f"Changing {describe(mode.wants)}, pod by pod.")
    return wait(0, "started")


def _continue(mode: StatefulSetMode, survey: Survey, plan: Plan, job: JobState) -> Outcome:
    # A replica that was added during the job has a claim that is not bound yet.
    unbound = [change.name for change in plan.changes if change.obstacle and not change.bound]
    obstacles = [change.obstacle for change in plan.changes if change.obstacle and change.bound]
    if obstacles and not mode.skips_obstacles:
        raise Refused(obstacles[0])
    if outcome := ClaimUpdates(mode, plan, job).advance():
        return outcome
    release_evictions(mode, survey)
    if obstacles:
        raise Refused(obstacles[0])
    if unbound:
        return wait(_QUEUE_POLL, f"waiting for claim {unbound[0]} to be bound")
    if plan.edits:
        return recreation.begin(mode.kube, survey, plan)
    result = f"Changed {describe(mode.wants)}. {job.message}".strip()
    _emit(mode, job, "VolumesModified", result)
    _record(mode, replace(job, phase="done", message=result))
    return done(result)


def _end(mode: StatefulSetMode, survey: Survey, job: JobState) -> Outcome:
    """The state is recorded first, so that a crash cannot have the eviction asked for again."""
    _record(mode, job)
    return _rest(mode, survey, job)


def _rest(mode: StatefulSetMode, survey: Survey, job: JobState) -> Outcome:
    release_evictions(mode, survey)
    return refused(job.message) if job.phase == "stopped" else done(job.message)


def _record(mode: StatefulSetMode, job: JobState) -> None:
    if job.phase in ("stopped", "cancelled"):
        _emit(mode, job, f"Volumes{job.phase.title()}", job.message)
    stateful_set = mode.stateful_set
    mode.kube.patch(STATEFUL_SETS, stateful_set, {"metadata": job.metadata(stateful_set)})


def _emit(mode: StatefulSetMode, job: JobState, reason: str, message: str) -> None:
    events.emit(
        mode.kube,
        mode.stateful_set,
        reason,
        message,
        warning=job.phase == "stopped",
        occasion=str(job.started),
    )
