"""How a StatefulSet asks for a change and evicts leaders. The other modes vary this."""

from tasks.runtime.clock import format_duration, format_time, parse_time
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import PODS, STATEFUL_SETS, Object, annotations_of, name_of
from tasks.volumes import annotations
from tasks.volumes.annotations import Wants
from tasks.volumes.claims import ClaimChange, class_of, modified_at
from tasks.volumes.recreation.rules import withholds_deletion
from tasks.volumes.rules import Plan, Survey, check_no_shrink, is_ready, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import controller_of, manager_of, manifest_of, templates_of
from tasks.volumes.survey import take_survey

# The handshake on a pod: we ask with the time, and whoever moves its leaders echoes that value.
EVICT_LEADER = "kubetend.io/evict-leader"
LEADER_EVICTED = "kubetend.io/leader-evicted"


class StatefulSetMode:
    resource = STATEFUL_SETS
    asking = EVICT_LEADER
    skips_obstacles = False  # whether other claims go on when one cannot change

    def __init__(self, kube: Kube, settings: VolumesSettings, subject: Object) -> None:
        self.kube = kube
        self.settings = settings
        self.subject = subject
        self.job = annotations.job_of(subject)

    def survey(self) -> Survey:
        return take_survey(self.kube, self.subject)

    def plan(self, survey: Survey) -> Plan:
        self.check(survey)
        return make_plan(survey, self.wants, job=self.job, keep_template=self.keeps_template)

    def measure(self, survey: Survey, wants: Wants) -> Plan:
        """The claims against any request, whatever the object asks for now."""
        own = {name: want for name, want in wants.items() if name in templates_of(self.subject)}
        return make_plan(survey, own, keep_template=True)

    # The request

    @property
    def wants(self) -> Wants:
        direct = self.direct_job
        return annotations.wants_in(direct.request if direct else annotations_of(self.subject))

    @property
    def direct_job(self) -> annotations.JobState | None:
        return self.job if self.job and self.job.direct and self.job.is_open else None

    @property
    def keeps_template(self) -> bool:
        given = annotations_of(self.subject).get(annotations.TEMPLATE, "").strip().lower()
        if given not in ("", "keep", "recreate"):
            raise BadInput(
                f"Its annotation {annotations.TEMPLATE} is {given!r}. Write keep or recreate."
            )
        return bool(self.direct_job) or (given == "keep" if given else self.keeps_by_default)

    @property
    def keeps_by_default(self) -> bool:
        return self.settings.keep_template

    @property
    def urgent(self) -> bool:
        asked = annotations.opted_in(self.subject, annotations.URGENT)
        return asked or bool(self.direct_job and self.direct_job.urgent)

    @property
    def cooldown(self) -> float:
        return self.settings.cooldown

    @property
    def may_restart(self) -> bool:
        return annotations.opted_in(self.subject, annotations.ALLOW_RESTART)

    def check(self, survey: Survey) -> None:
        """Raise if this set is not ours to change."""
        owner = controller_of(self.subject)
        allowed = self.keeps_template or annotations.opted_in(self.subject, annotations.ALLOW_OWNED)
        if owner and not allowed:
            raise Refused(
                f"It is controlled by {owner['kind']} {owner['name']}, whose operator may undo "
                "the change or delete the set. Pass --keep-template to change only the claims, "
                "which it will not notice, or --allow-owned to recreate the set anyway."
            )

    def check_sizes(self, survey: Survey, wants: Wants) -> None:
        for name, template in templates_of(self.subject).items():
            if name in wants:
                claims = survey.claims_of(name).values()
                check_no_shrink(name, wants[name], template, claims, self.job)

    def hold(self, survey: Survey, *, recreates: bool) -> str:
        """A passing state in which no job starts and a running one waits."""
        return ""

    def advice(self, plan: Plan) -> str:
        """What the user must know once the job is done."""
        said = [self.class_caveat(plan)]
        if plan.edits:
            said.append(f"In {manifest_of(self.subject)}, set {' and '.join(plan.edits)}.")
            if withholds_deletion(self.subject):
                said.append(
                    "Until that is applied, whenDeleted is Retain instead of Delete, so that a "
                    "forced apply of the old manifest cannot delete the claims."
                )
        elif self.keeps_template and not self.direct_job:
            said.append("The template is kept; a new replica's claim is changed once it is bound.")
        return " ".join(filter(None, said))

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
        if not (plan.edits and (manager := manager_of(self.subject))):
            return ""
        return (
            f"{name_of(self.subject)} is managed by {manager}. Once it is recreated, syncs, "
            "upgrades and rollbacks with the old template fail, and a forced one deletes the set "
            "and restarts its pods. --keep-template avoids that, and is recommended."
        )

    # Marks on claims

    def changed_at(self, claim: Object) -> float | None:
        return modified_at(claim) or None

    def marks_at_start(self, change: ClaimChange, now: float) -> dict[str, str]:
        return {}

    def marks_at_end(self, change: ClaimChange) -> dict[str, str]:
        return {}

    # Leader eviction

    @property
    def evicts(self) -> bool:
        return annotations.opted_in(self.subject, annotations.EVICT_LEADERS)

    def is_asked(self, pod: Object | None) -> bool:
        return pod is not None and self.asking in annotations_of(pod)

    def ask(self, pod: Object, now: float) -> None:
        self._annotate(pod, {EVICT_LEADER: format_time(now), LEADER_EVICTED: None})

    def has_answered(self, pod: Object, now: float) -> bool:
        asked = annotations_of(pod)[EVICT_LEADER]
        if annotations_of(pod).get(LEADER_EVICTED) == asked:
            return True
        if now - (parse_time(asked) or 0) > self.settings.eviction_timeout:
            raise Refused(
                f"Pod {name_of(pod)} did not answer {EVICT_LEADER} within "
                f"{format_duration(self.settings.eviction_timeout)}. Check whatever moves its "
                "leaders, then run `kubetend volumes modify` again."
            )
        return False

    def release(self, pod: Object) -> None:
        self._annotate(pod, {self.asking: None, LEADER_EVICTED: None})

    def release_evictions(self, survey: Survey) -> None:
        for pod in survey.pods.values():
            if self.is_asked(pod):
                self.release(pod)
        self.end_evictions()

    def recovery_pending(self, name: str, pod: Object | None) -> str:
        return "" if is_ready(pod) else f"pod {name} to be ready"

    def end_evictions(self) -> None:
        """Called once no pod is asked any more."""

    def _annotate(self, pod: Object, changes: dict[str, str | None]) -> None:
        self.kube.patch(PODS, pod, {"metadata": {"annotations": changes}})
