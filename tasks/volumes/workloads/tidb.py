"""One component of a TidbCluster, whose spec is the request.

If the cluster is driven, we change the claims, with the operator's gates and marks. Otherwise its
operator does, and we only check the request and follow.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tasks.runtime.errors import Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Object, annotations_of, dig, name_of
from tasks.volumes import annotations
from tasks.volumes.annotations import Wants, reopening
from tasks.volumes.claims import ClaimChange, class_of
from tasks.volumes.deploys import standing
from tasks.volumes.recreation.rules import rollout_pending
from tasks.volumes.rules import Plan, Survey, make_plan
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.survey import take_survey
from tasks.volumes.tidb import layout, phases
from tasks.volumes.workloads.evictions import TikvEviction
from tasks.volumes.workloads.workload import Annotations, Workload

_REPLACING_WARNING = (
    "If the operator runs with its VolumeReplacing gate, which the TidbCluster does not show, "
    "it will replace the disks instead of changing them."
)
_ALL_AT_ONCE = "As the component has an attributes class, the operator changes all pods at once."


class TidbComponent(Workload):
    """With `follows`, the spec of a cluster that is not driven asks. Otherwise it asks nothing."""

    eviction: TikvEviction

    def __init__(
        self,
        kube: Kube,
        settings: VolumesSettings,
        subject: Object,
        cluster: Object | None,
        *,
        follows: bool = False,
    ) -> None:
        self.kube, self.settings, self.subject = kube, settings, subject
        self.job = annotations.job_of(subject)
        self._cluster = cluster or {"metadata": {}}
        self._component = name_of(subject).rpartition("-")[2]
        self.eviction = TikvEviction(kube, subject, self._cluster, self._component)
        self.is_ours_to_change = self.skips_obstacles = not follows
        asks = follows or layout.is_driven(self._cluster)
        self._in_spec = layout.wants_of(self._cluster, self._component) if asks else {}

    @cached_property
    def survey(self) -> Survey:
        found = take_survey(self.kube, self.subject)
        if self.is_ours_to_change:
            return found
        # The operator deletes the claims that a scale-in left, and never changes them.
        kept = [
            claim
            for template in templates_of(self.subject)
            for ordinal, claim in found.claims_of(template).items()
            if not found.is_leftover(ordinal)
        ]
        return replace(found, claims=kept)

    def wants_of(self, claims: Sequence[Object]) -> Wants:
        return self._seen_on_claims(self._in_spec)

    def measure(self, wants: Wants) -> Plan:
        return super().measure(self._seen_on_claims(wants))

    def _seen_on_claims(self, wants: Wants) -> Wants:
        """The operator changes a StorageClass at the cloud, and not on the claim."""
        if self.is_ours_to_change:
            return wants
        return {name: replace(want, storage_class=None) for name, want in wants.items()}

    def plan(self) -> Plan:
        if differing := self.wants.keys() ^ templates_of(self.subject).keys():
            name = min(differing)
            raise Refused(
                f"Volume {name} was {'added to' if name in self.wants else 'removed from'} "
                f"spec.{self._component}, and only existing volumes can be changed. Undo that edit."
            )
        self.check_sizes(self.wants)
        if self.eviction.is_wanted:
            self.eviction.patience()
        if not self.is_ours_to_change:
            self._check_operator()
        keeps = annotations.keeps_template(self.subject, default=False)
        return make_plan(self.survey, self.wants, job=self.job, for_templates={} if keeps else None)

    def _check_operator(self) -> None:
        if dig(self._cluster, "spec", "paused"):
            raise Refused(
                "It is paused, and the operator would delete the StatefulSet without creating it "
                "again. Unset spec.paused first."
            )
        if dig(self._cluster, "spec", "enablePVCReplace") or self._status("volReplaceInProgress"):
            raise Refused(
                "Volume replacing is on, so the operator would replace the disks. "
                "Unset spec.enablePVCReplace and let any replacement finish."
            )

    def check_sizes(self, wants: Wants) -> None:
        super().check_sizes(wants)
        own = (want for name, want in wants.items() if name in templates_of(self.subject))
        if self._ignores_classes and any(want.storage_class for want in own):
            raise Refused(
                f"A volume of {self._component} has an attributes class, so the operator would "
                "ignore a new storage class. Change the attributes class instead."
            )

    @property
    def _ignores_classes(self) -> bool:
        """One attributes class puts the whole component under the operator's other modifier."""
        has_one = any(want.attributes_class for want in self._in_spec.values())
        return has_one and not self.is_ours_to_change

    def asking_for(self, wants: Wants, options: Annotations) -> Annotations:
        if not self.is_ours_to_change:
            return {}
        own = {k: v for k, v in options.items() if k in (annotations.URGENT, annotations.TEMPLATE)}
        confirmed = standing.as_annotations(standing.confirming(self.survey, wants or self.wants))
        return {**own, **confirmed, **reopening(self.subject, wants)}

    def is_confirmed(self, change: ClaimChange) -> bool:
        """What git writes into a followed spec is the operator's to judge. `modify` still asks."""
        return not self.is_ours_to_change or super().is_confirmed(change)

    @property
    def cooldown(self) -> float:
        return self.settings.tidb_cooldown

    @property
    def may_restart(self) -> bool:
        return annotations.opted_in(self._cluster, annotations.ALLOW_RESTART)

    def hold(self, *, recreates: bool) -> str:
        if (phase := self._status("phase")) != "Normal":
            return f"{self._component} is in phase {phase or 'unknown'}, not Normal"
        if recreates and (reason := rollout_pending(self.survey)):
            return f"the StatefulSet is upgrading ({reason})"
        return ""

    def warning(self, plan: Plan) -> str:
        if self.is_ours_to_change:
            return ""
        return _REPLACING_WARNING + f" {_ALL_AT_ONCE}" * self._ignores_classes

    def changed_at(self, claim: Object) -> float | None:
        return phases.changed_at(claim)

    def marks_at_start(self, change: ClaimChange, now: float) -> dict[str, str]:
        return phases.marks_at_start(change, self.wants[change.template], now)

    def marks_at_end(self, change: ClaimChange) -> dict[str, str]:
        return phases.marks_at_end(change.claim)

    def work_left(self, change: ClaimChange) -> str:
        if self.is_ours_to_change:
            return "recording its phase" if self.marks_at_end(change) else ""
        reported = annotations_of(change.claim).get(f"{phases.STATUS}storage-class")
        has = reported or class_of(change.claim)
        is_pending = self._in_spec[change.template].storage_class not in (None, has)
        return "changing class" if is_pending and not self._ignores_classes else ""

    def extra_fields(self, change: ClaimChange) -> Object:
        return {"phase": phases.phase_of(change, self.cooldown, clock.now())}

    def _status(self, field: str) -> Any:
        return dig(self._cluster, "status", self._component, field)
