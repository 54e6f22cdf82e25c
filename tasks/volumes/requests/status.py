"""Where an object's volumes stand, as `plan`, `modify` and `status` show it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from tasks.runtime.errors import AlreadyExists, ApiError, Denied, Refused
from tasks.runtime.findings.finding import Finding
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.objects import STATEFUL_SETS, Object
from tasks.runtime.values.quantity import format_bytes
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import findings
from tasks.volumes.annotations import as_annotations
from tasks.volumes.claims import ClaimChange, capacity_bytes
from tasks.volumes.recreation.backups import Backup, about_doubt
from tasks.volumes.recreation.reconciler import stuck_after
from tasks.volumes.recreation.rules import successor_of
from tasks.volumes.rules import Plan, PodStep
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.steps import Step
from tasks.volumes.workloads.workload import Workload

_LONGEST_ABSENCE = 30.0


@dataclass(frozen=True)
class Status:
    key: ObjectRef
    # pending, running, recreating, done or cancelled; or stopped, refused, interrupted, absent or
    # unknown, each of which comes with an error
    state: str
    message: str = ""
    claims: list[Object] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verb: str = "modify"  # the command that asked

    def as_json(self) -> Object:
        found = [finding.as_json() for finding in self.findings]
        fields = {name: value for name, value in vars(self).items() if name not in ("key", "verb")}
        return {**self.key._asdict(), "kind": self.key.kind.lower(), **fields, "findings": found}


def status_of(workload: Workload, check: Callable[[Workload, Plan], None] | None = None) -> Status:
    """`check` raises Refused for a job that could not start."""
    step, plan, cause = workload.next_step()
    job, survey, request = workload.job, workload.survey, as_annotations(workload.wants)
    state, message = "pending", ""
    if step is Step.REFUSE:
        state, message = "refused", cause
    elif step is Step.LEFT_HALFWAY:
        state = "interrupted"
    elif job and job.phase == "running":
        state = "running"
    elif (
        job
        and not job.is_open
        and (step is Step.REST or (step is Step.FULFILLED and job.has_failed_alone))
    ):
        state, message = job.phase, job.message
    elif not request:
        state, message = "done", "Nothing is requested."
    elif step is Step.FULFILLED:
        state, message = (
            "done",
            job.message if job and request.items() <= job.request.items() else "",
        )
    elif check:
        try:
            check(workload, plan)
        except Refused as refusal:
            state, message = "refused", str(refusal)
    found = [*findings.assess(survey, plan, job, workload.settings, clock.now())]
    if state == "cancelled":  # the user has accepted whatever the claims are doing
        found = [*findings.unrequested(survey, job)]
    elif state in ("refused", "stopped"):
        about = findings.refused if state == "refused" else findings.stopped
        found.append(about(workload.key, message))
    return replace(describe_plan(workload, plan, state, message), findings=found)


def describe_plan(workload: Workload, plan: Plan, state: str, message: str) -> Status:
    survey = workload.survey
    notes = [
        f"Claim {name} is left alone: only its name is this set's." for name in survey.namesakes
    ]
    return replace(
        Status(workload.key, state, message),
        claims=[_row(workload, step, change) for step in plan.steps for change in step.changes],
        edits=list(plan.edits),
        notes=[*notes, findings.NO_EVENTS] if survey.events is None else notes,
    )


def status_of_recreation(
    kube: Kube,
    settings: VolumesSettings,
    key: ObjectRef,
    live: Object | None,
    found: Sequence[Backup],
) -> Status:
    status = Status(key, "recreating")
    if not found:
        return status
    if live is None and found[-1].is_in_doubt:
        return replace(status, state="absent", findings=[about_doubt(found)])
    age = clock.now() - found[-1].saved_at
    if live is None and not found[-1].successor:
        cause = _why_not_created(kube, found[-1])
        if cause or age > _LONGEST_ABSENCE:
            finding = findings.absent(key, cause or "No fleet has created it again.")
            return replace(status, state="absent", findings=[finding])
    elif age > stuck_after(settings):
        finding = findings.recreation_stuck(key, "The fleet is not running, or cannot go on.")
        return replace(status, findings=[finding])
    return status


def _why_not_created(kube: Kube, backup: Backup) -> str:
    try:
        successor = successor_of(backup.predecessor, backup.templates, backup.name)
        kube.create(STATEFUL_SETS, successor, dry_run=True)
    except (AlreadyExists, Denied):  # it is back; or the fleet may have a right that we lack
        return ""
    except ApiError as error:
        return str(error)
    return ""


def _row(workload: Workload, step: PodStep, change: ClaimChange) -> Object:
    progress = change.progress
    if progress == "pending" and workload.eviction.is_asked(step.pod):
        progress = "evicting leaders"
    elif progress == "done":
        progress = workload.work_left(change) or progress
    return {
        "pod": step.name if step.pod else None,
        "claim": change.name,
        "template": change.template,
        "capacity": format_bytes(capacity_bytes(change.claim)) if change.bound else None,
        "attributesClass": change.current_attributes_class,
        "targetSize": format_bytes(change.size) if change.size else None,
        "targetAttributesClass": change.attributes_class,
        "progress": progress,
        "driverError": error.text if (error := change.driver_error) else None,
        **workload.extra_fields(change),
    }
