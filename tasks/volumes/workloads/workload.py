"""What a job and a command need of the object whose volumes they change."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Protocol

from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import STATEFUL_SETS, Object, Resource
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import annotations
from tasks.volumes.annotations import JobState, Wants
from tasks.volumes.claims import ClaimChange, class_of, modified_at
from tasks.volumes.deploys import standing
from tasks.volumes.rules import Plan, Survey, check_no_shrink, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.steps import Step, next_step
from tasks.volumes.survey import take_survey
from tasks.volumes.workloads.evictions import Handshake

Annotations = Mapping[str, str | None]  # as in a merge patch: None removes one


class Workload(Protocol):
    """A StatefulSet, a claim by itself, or a TidbCluster's component, as read once.

    The defaults are those of anything with volume templates.
    """

    kube: Kube
    settings: VolumesSettings
    subject: Object
    job: JobState | None
    resource: Resource = STATEFUL_SETS
    skips_obstacles: bool = False  # whether other claims go on when one cannot change
    is_ours_to_change: bool = True  # if not, its operator does the work, and we only follow

    @abstractmethod
    def wants_of(self, claims: Sequence[Object]) -> Wants:
        """All that is asked. With no claims it takes no read, and may miss what only they hold."""

    @abstractmethod
    def plan(self) -> Plan:
        """Raises Refused for a request that is wrong as a whole."""

    @abstractmethod
    def asking_for(self, wants: Wants, options: Annotations) -> Annotations:
        """What a command writes on the subject to make that request."""

    def next_step(self) -> tuple[Step, Plan, str]:
        """With the plan, and the refusal or the hold that the step is for."""
        request = annotations.as_annotations(self.wants)
        try:
            plan = self.plan() if request else Plan()
        except Refused as refusal:
            step = next_step(self.job, request, self.survey, refusal)
            return step, Plan(), str(refusal)
        held = self.hold(recreates=bool(plan.edits)) if request else ""
        more = any(map(self.work_left, plan.changes))
        step = next_step(self.job, request, self.survey, plan, is_held=bool(held), work_left=more)
        return step, plan, held

    @property
    def key(self) -> ObjectRef:
        return ObjectRef.of(self.subject)

    @cached_property
    def eviction(self) -> Handshake:
        return Handshake(self.kube, 0, is_wanted=False)

    @cached_property
    def survey(self) -> Survey:
        return take_survey(self.kube, self.subject)

    @cached_property
    def wants(self) -> Wants:
        return self.wants_of(self.survey.claims)

    def measure(self, wants: Wants) -> Plan:
        """The claims against any request, whatever the object asks for now."""
        own = {name: want for name, want in wants.items() if name in templates_of(self.subject)}
        return make_plan(self.survey, own, job=JobState("done"), for_templates={})

    def claims_by_volume(self) -> dict[str, list[Object]]:
        return {name: self.survey.claims_in_use(name) for name in templates_of(self.subject)}

    def check_sizes(self, wants: Wants) -> None:
        for name, template in templates_of(self.subject).items():
            if name in wants:
                claims = self.survey.claims_of(name).values()
                check_no_shrink(name, wants[name], template, claims, self.job)

    def hold(self, *, recreates: bool) -> str:
        """A passing state in which no job starts and a running one waits."""
        return ""

    def is_confirmed(self, change: ClaimChange) -> bool:
        """Whether someone has said that this size is meant, however large it is."""
        request = standing.requests_of(self.subject, self.survey.claims).get(change.template)
        return request is not None and request.confirmed >= (change.size or 0)

    @property
    def direct_job(self) -> JobState | None:
        return self.job if self.job and self.job.direct and self.job.is_open else None

    @property
    def urgent(self) -> bool:
        asked = annotations.opted_in(self.subject, annotations.URGENT)
        return asked or bool(self.direct_job and self.direct_job.urgent)

    @property
    def cooldown(self) -> float:
        return self.settings.cooldown

    @property
    def may_restart(self) -> bool:
        return False

    def advice(self, plan: Plan) -> str:
        """What the user must know once the job is done."""
        return self.class_caveat(plan)

    def class_caveat(self, plan: Plan) -> str:
        for change in plan.changes:
            wanted = self.wants[change.template].storage_class
            if wanted and wanted != class_of(change.claim):
                return (
                    f"Existing claims do not move to class {wanted}: they keep their class and "
                    f"their disks, and get only the parameters of VolumeAttributesClass {wanted}."
                )
        return ""

    def warning(self, plan: Plan) -> str:
        """What the user should weigh before the job starts."""
        return ""

    def changed_at(self, claim: Object) -> float | None:
        return modified_at(claim) or None

    def marks_at_start(self, change: ClaimChange, now: float) -> dict[str, str]:
        return {}

    def marks_at_end(self, change: ClaimChange) -> dict[str, str]:
        return {}

    def work_left(self, change: ClaimChange) -> str:
        """What is still to happen to a claim whose spec and status are as they should be."""
        return ""

    def extra_fields(self, change: ClaimChange) -> Object:
        """For the claim's row in `-o json`."""
        return {}

    def release_evictions(self) -> None:
        self.eviction.release_all(self.survey.pods.values())
