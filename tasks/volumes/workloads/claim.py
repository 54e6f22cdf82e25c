"""A claim by itself, such as a Deployment's. Its request is always a direct job."""

from collections.abc import Sequence

from tasks.runtime.errors import BadInput
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, Object, name_of
from tasks.volumes import annotations
from tasks.volumes.annotations import ALLOW_OWNED, Want, Wants, opted_in, wants_in
from tasks.volumes.claims import ClaimChange, is_bound
from tasks.volumes.classes import check_classes
from tasks.volumes.deploys.managers import manager_of, manifest_of
from tasks.volumes.keys import VOLUME
from tasks.volumes.rules import Plan, PodStep, check_no_shrink, plan_claim
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.workloads.workload import Annotations, Workload


class Claim(Workload):
    """Its pod is never restarted or asked to evict: we know neither its peers nor who answers."""

    resource = CLAIMS

    def __init__(self, kube: Kube, settings: VolumesSettings, subject: Object) -> None:
        self.kube, self.settings, self.subject = kube, settings, subject
        self.job = annotations.job_of(subject)

    def plan(self) -> Plan:
        return self.measure(self.wants)

    def measure(self, wants: Wants) -> Plan:
        claim, survey, pod = self.subject, self.survey, self.survey.pods.get(0)
        if not (want := wants.get(VOLUME)):
            return Plan()
        check_classes(VOLUME, want, claim, survey.storage_classes)
        unmounted = pod is None and is_bound(claim)
        change = plan_claim(claim, VOLUME, want, survey, pod, leftover=unmounted)
        return Plan([PodStep(0, name_of(pod or claim), pod, [change])])

    def claims_by_volume(self) -> dict[str, list[Object]]:
        return {VOLUME: [self.subject]}

    def is_confirmed(self, change: ClaimChange) -> bool:
        return True  # only `modify`, which asks, and a max-size give a lone claim a job

    def wants_of(self, claims: Sequence[Object]) -> Wants:
        """A finished job's size stays on show. Its class does not, lest it undo a later one."""
        if self.direct_job or not self.job:
            return wants_in(self.direct_job.request if self.direct_job else {})
        size = wants_in(self.job.request).get(VOLUME, Want()).size
        return {VOLUME: Want(size)} if size and self.job.phase == "done" else {}

    def asking_for(self, wants: Wants, options: Annotations) -> Annotations:
        if options.get(annotations.ALLOW_RESTART) or options.get(annotations.EVICT_LEADERS):
            raise BadInput(
                "Only a StatefulSet's pods are restarted or asked to evict. Leave that flag out."
            )
        if not (wants := wants or wants_in(self.job.request if self.job else {})):
            return {}
        urgent = bool(options.get(annotations.URGENT))
        job = annotations.direct_job(self.subject, wants, urgent=urgent)
        allowed = {key: value for key, value in options.items() if key == ALLOW_OWNED}
        return {**job.metadata(self.subject)["annotations"], **allowed}

    def release_evictions(self) -> None:
        """Its pod may belong to a StatefulSet whose own job has asked."""

    def check_sizes(self, wants: Wants) -> None:
        check_no_shrink(VOLUME, wants.get(VOLUME, Want()), self.subject, [self.subject], None)

    def advice(self, plan: Plan) -> str:
        said = [self.class_caveat(plan)]
        if manager_of(self.subject) and any(change.grows for change in plan.changes):
            is_unproved = opted_in(self.subject, ALLOW_OWNED)
            until = "may fail" if is_unproved else "applies only through the git-first policy"
            said.append(f"Put the new size in {manifest_of(self.subject)}; the old one {until}.")
        return " ".join(filter(None, said))
