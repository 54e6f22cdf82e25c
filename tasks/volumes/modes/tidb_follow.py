"""Follow mode: we edit the TidbCluster's spec, and its operator does the work."""

from dataclasses import replace

from tasks.runtime.errors import Refused
from tasks.runtime.objects import Object, annotations_of, dig
from tasks.volumes.annotations import Wants
from tasks.volumes.claims import class_of
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.rules import Plan, Survey
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.tidb import layout, phases

_REPLACING_WARNING = (
    "If the operator runs with its VolumeReplacing gate, which the TidbCluster does not show, "
    "it will replace the disks instead of changing them."
)


class FollowMode(DriveMode):
    """Only plans and reports. The fleet never runs a job in this mode."""

    skips_obstacles = False

    @property
    def wants(self) -> Wants:
        return _less_classes(layout.wants_of(self.cluster, self.component))

    def survey(self) -> Survey:
        """Less the claims that a scale-in left, which the operator deletes and never changes."""
        found = super().survey()
        kept = [
            claim
            for template in templates_of(self.subject)
            for ordinal, claim in found.claims_of(template).items()
            if not found.is_leftover(ordinal)
        ]
        return replace(found, claims=kept)

    def measure(self, survey: Survey, wants: Wants) -> Plan:
        return super().measure(survey, _less_classes(wants))

    def warning(self, plan: Plan) -> str:
        return _REPLACING_WARNING

    def check(self, survey: Survey) -> None:
        super().check(survey)
        if dig(self.cluster, "spec", "paused"):
            raise Refused(
                "It is paused, and the operator would delete the StatefulSet without creating it "
                "again. Unset spec.paused first."
            )
        if dig(self.cluster, "spec", "enablePVCReplace") or self._status("volReplaceInProgress"):
            raise Refused(
                "Volume replacing is on, so the operator would replace the disks. "
                "Unset spec.enablePVCReplace and let any replacement finish."
            )

    def class_pending(self, claim: Object, template: str) -> bool:
        wanted = layout.wants_of(self.cluster, self.component)[template].storage_class
        reported = annotations_of(claim).get(f"{phases.STATUS}storage-class")
        return wanted not in (None, reported or class_of(claim))


def _less_classes(wants: Wants) -> Wants:
    """The operator changes a StorageClass at the cloud, and not on the claim."""
    return {name: replace(want, storage_class=None) for name, want in wants.items()}
