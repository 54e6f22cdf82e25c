"""Where an object's volumes stand, as `plan`, `modify` and `status` show it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tasks.runtime.errors import AlreadyExists, ApiError, Denied, Refused
from tasks.runtime.findings import Finding, reaches
from tasks.runtime.kube import Kube
from tasks.runtime.objects import STATEFUL_SETS, Object
from tasks.runtime.quantity import format_bytes
from tasks.volumes import findings
from tasks.volumes.annotations import as_annotations
from tasks.volumes.claims import ClaimChange, capacity_bytes
from tasks.volumes.job.preflight import check_start
from tasks.volumes.keys import Key
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.recreation.backups import Backup
from tasks.volumes.recreation.reconciler import stuck_after
from tasks.volumes.recreation.rules import successor_of
from tasks.volumes.rules import Plan, PodStep, Survey
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tidb import phases

ENDED_BADLY = ("stopped", "refused", "interrupted", "absent", "unknown")
_LONGEST_ABSENCE = 30.0


@dataclass(frozen=True)
class Report:
    kind: str
    namespace: str
    name: str
    state: str  # pending, running, recreating, done, cancelled, or one of ENDED_BADLY
    message: str = ""
    claims: list[Object] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def about(cls, key: Key, state: str, message: str = "") -> "Report":
        return cls(key.kind, key.namespace, key.name, state, message)

    @property
    def key(self) -> Key:
        return Key(self.kind, self.namespace, self.name)

    @property
    def is_stuck(self) -> bool:
        return self.state in ENDED_BADLY or any(reaches(f.severity, "error") for f in self.findings)


def report_on(mode: StatefulSetMode, *, dry_runs: bool = False) -> Report:
    """With `dry_runs`, a job that has not started is put through every check of its start."""
    job, request = mode.job, as_annotations(mode.wants)
    ended = job if job and not job.is_open and (job.blocks(request) or not request) else None
    survey, plan = mode.survey(), Plan()
    try:
        plan = mode.plan(survey) if request else plan
        if findings.is_interrupted(survey, plan, job):
            state, message = "interrupted", ""
        elif ended:
            state, message = ended.phase, ended.message
        elif job and job.phase == "running":
            state, message = "running", ""
        elif not request:
            state, message = "done", "Nothing is requested."
        elif not plan.finished or any(_class_pending(mode, c) for c in plan.changes):
            state, message = "pending", ""
            if dry_runs:
                check_start(mode, survey, plan)
        elif job and job.direct and job.phase == "stopped":
            state, message = job.phase, job.message
        else:
            is_its_result = job and request.items() <= job.request.items()
            state, message = "done", job.message if job and is_its_result else ""
    except Refused as refusal:
        state, message = (ended.phase, ended.message) if ended else ("refused", str(refusal))
    report = describe_plan(mode, survey, plan, state, message)
    found = findings.assess(survey, plan, job, mode.settings, time.time())
    if state == "cancelled":  # the user has accepted whatever the claims are doing
        found = findings.unrequested(survey, job)
    return replace(report, findings=list(found))


def describe_plan(
    mode: StatefulSetMode, survey: Survey, plan: Plan, state: str, message: str
) -> Report:
    notes = [
        f"Claim {name} is left alone: only its name is this set's." for name in survey.namesakes
    ]
    return replace(
        Report.about(Key.of(mode.subject), state, message),
        claims=[_row(mode, step, change) for step in plan.steps for change in step.changes],
        edits=list(plan.edits),
        notes=[*notes, findings.NO_EVENTS] if survey.events is None else notes,
    )


def report_on_recreation(
    kube: Kube, settings: VolumesSettings, key: Key, live: Object | None, found: Sequence[Backup]
) -> Report:
    report = Report.about(key, "recreating")
    if not found:
        return report
    age = time.time() - found[-1].saved_at
    if live is None and not found[-1].successor:
        cause = _why_not_created(kube, found[-1])
        if cause or age > _LONGEST_ABSENCE:
            finding = findings.absent(key, cause or "No fleet has created it again.")
            return replace(report, state="absent", findings=[finding])
    elif age > stuck_after(settings):
        finding = findings.recreation_stuck(key, "The fleet is not running, or cannot go on.")
        return replace(report, findings=[finding])
    return report


def _why_not_created(kube: Kube, backup: Backup) -> str:
    try:
        successor = successor_of(backup.predecessor, backup.templates, backup.name)
        kube.create(STATEFUL_SETS, successor, dry_run=True)
    except (AlreadyExists, Denied):  # it is back; or the fleet may have a right that we lack
        return ""
    except ApiError as error:
        return str(error)
    return ""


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
        "driverError": error.text if (error := change.driver_error) else None,
    }
    if isinstance(mode, DriveMode):
        row["phase"] = phases.phase_of(change, mode.cooldown, time.time())
    return row
