"""A claim by itself, such as a Deployment's. Its request is always a direct job."""

from tasks.runtime.objects import CLAIMS, name_of
from tasks.volumes.annotations import Want, Wants, wants_in
from tasks.volumes.claims import is_bound
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.rules import Plan, PodStep, Survey, check_classes, check_no_shrink, plan_claim
from tasks.volumes.statefulsets import manager_of, manifest_of
from tasks.volumes.survey import survey_claim

VOLUME = "storage"  # stands in for the name of a template


class ClaimMode(StatefulSetMode):
    resource = CLAIMS

    def survey(self) -> Survey:
        return survey_claim(self.kube, self.subject)

    def plan(self, survey: Survey) -> Plan:
        return self.measure(survey, self.wants)

    def measure(self, survey: Survey, wants: Wants) -> Plan:
        claim, pod = self.subject, survey.pods.get(0)
        if not (want := wants.get(VOLUME)):
            return Plan()
        check_classes(VOLUME, want, claim, survey)
        unmounted = pod is None and is_bound(claim)
        change = plan_claim(claim, VOLUME, want, survey, pod, leftover=unmounted)
        return Plan([PodStep(0, name_of(pod or claim), pod, [change])])

    @property
    def wants(self) -> Wants:
        """A finished job's size stays on show. Its class does not, lest it undo a later one."""
        if self.direct_job or not self.job:
            return wants_in(self.direct_job.request if self.direct_job else {})
        size = wants_in(self.job.request).get(VOLUME, Want()).size
        return {VOLUME: Want(size)} if size and self.job.phase == "done" else {}

    @property
    def may_restart(self) -> bool:
        return False  # we do not know the pod's peers, nor whether it would come back

    @property
    def evicts(self) -> bool:
        return False

    def check_sizes(self, survey: Survey, wants: Wants) -> None:
        check_no_shrink(VOLUME, wants.get(VOLUME, Want()), self.subject, [self.subject], None)

    def advice(self, plan: Plan) -> str:
        manifest = f"Put the new value in {manifest_of(self.subject)}, or its next apply fails."
        said = self.class_caveat(plan), manager_of(self.subject) and manifest
        return " ".join(filter(None, said))
