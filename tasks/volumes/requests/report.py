"""Where a StatefulSet's volumes stand, as `plan`, `modify` and `status` show it."""

import time
from dataclasses import dataclass, field, replace

from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import Object, name_of, namespace_of
from tasks.runtime.quantity import format_bytes
from tasks.volumes.annotations import as_annotations, job_of
from tasks.volumes.claims import ClaimChange, capacity_bytes
from tasks.volumes.job.preflight import check_start
from tasks.volumes.modes.choice import plan_for
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.rules import Plan, PodStep
from tasks.volumes.survey import take_survey
from tasks.volumes.tidb import phases


@dataclass(frozen=True)
class Report:
    namespace: str
    name: str
    # pending, running, recreating, done, stopped, cancelled or refused
    state: str
    message: str = ""
    claims: list[Object] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)


def report_on(kube: Kube, mode: StatefulSetMode, *, dry_runs: bool = False) -> Report:
    """With `dry_runs`, a job that has not started is put through every check of its start."""
    stateful_set = mode.stateful_set
    place = namespace_of(stateful_set), name_of(stateful_set)
    job = job_of(stateful_set)
    request = as_annotations(mode.wants)
    ended = job if job and job.phase != "running" and (job.blocks(request) or not request) else None
    survey = take_survey(kube, stateful_set)
    plan = Plan([], [], [])
    try:
        plan = plan_for(mode, survey) if request else plan
        if ended:
            state, message = str(ended.phase), ended.message
        elif not (request or job):
            state, message = "done", "Nothing is requested."
        elif job and job.phase == "running":
            state, message = "running", ""
        elif plan.finished and not any(_class_pending(mode, c) for c in plan.changes):
            state, message = "done", job.message if job and job.request == request else ""
        else:
            state, message = "pending", ""
            if dry_runs:
                check_start(mode, survey, plan)
    except Refused as refusal:
        state, message = (ended.phase, ended.message) if ended else ("refused", str(refusal))
    return describe_plan(mode, plan, Report(*place, state, message))


def describe_plan(mode: StatefulSetMode, plan: Plan, heading: Report) -> Report:
    claims = [_row(mode, step, change) for step in plan.steps for change in step.changes]
    return replace(heading, claims=claims, edits=list(plan.edits))


def _class_pending(mode: StatefulSetMode, change: ClaimChange) -> bool:
    return isinstance(mode, FollowMode) and mode.class_pending(change.claim, change.template)


def _row(mode: StatefulSetMode, step: PodStep, change: ClaimChange) -> Object:
    progress = change.progress
    if progress == "pending" and mode.is_asked(step.pod):
        progress = "evicting leaders"
    elif progress == "done" and _class_pending(mode, change):
        progress = "changing class"
    row = {
        "pod": step.name if step.pod else None,
        "claim": change.name,
        "template": change.template,
        "capacity": format_bytes(capacity_bytes(change.claim)) if change.bound else None,
        "attributesClass": change.current_attributes_class,
        "targetSize": format_bytes(change.size) if change.size else None,
        "targetAttributesClass": change.attributes_class,
        "progress": progress,
    }
    if isinstance(mode, DriveMode):
        row["phase"] = phases.phase_of(change, mode.cooldown, time.time())
    return row
