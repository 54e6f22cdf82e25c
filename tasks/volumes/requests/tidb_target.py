"""What a user can do to a TidbCluster."""

from dataclasses import replace

from tasks.runtime.errors import BadInput, KubetendError, NotFound, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import Object, annotations_of, name_of
from tasks.volumes import annotations
from tasks.volumes.annotations import Wants
from tasks.volumes.keys import STATEFUL_SET, Key
from tasks.volumes.modes.statefulset import StatefulSetMode
from tasks.volumes.modes.tidb_drive import DriveMode
from tasks.volumes.modes.tidb_follow import FollowMode
from tasks.volumes.requests.report import Report
from tasks.volumes.requests.target import (
    Annotations,
    Proposal,
    Target,
    annotated,
    naming,
    reopening,
)
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.survey import find_subject
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.layout import TIDB_CLUSTERS


class TidbTarget(Target):
    """A TidbCluster, in follow or drive mode."""

    def __init__(self, kube: Kube, settings: VolumesSettings, key: Key) -> None:
        super().__init__(kube, settings, key)
        self._cluster = self._read()
        self.needs_fleet = layout.is_driven(self._cluster)
        self._set_options: Annotations = {}
        self._asked: Wants = {}
        self.job_keys = [
            Key(STATEFUL_SET, key.namespace, f"{key.name}-{component}")
            for component in layout.components_in(self._cluster)
            if layout.wants_of(self._cluster, component)
        ]

    def resolve(self, wants: Wants) -> Wants:
        """Pump's volume is better known by its component."""
        return super().resolve({"data" if name == "pump" else name: w for name, w in wants.items()})

    def propose(self, wants: Wants, options: Annotations, *, delegate: bool = False) -> Proposal:
        before, self._asked = self._read(), wants
        with naming(self.key):
            self._cluster, pointers = layout.with_wants(before, wants)
            if not (self.needs_fleet or delegate) and any(w.storage_class for w in wants.values()):
                raise Refused(
                    "Without a cloud delegate the operator reports a class change that it has not "
                    "made. Pass --delegate if it has one, or change the attributes class instead."
                )
        if wants:
            touched = {pointer.split("/")[2] for pointer in pointers}
            self.job_keys = [key for key in self.job_keys if key.name.rpartition("-")[2] in touched]
        per_set = (annotations.URGENT, annotations.TEMPLATE)
        self._set_options = {name: options[name] for name in per_set if name in options}
        if not self.needs_fleet and any(self._set_options.values()):
            raise BadInput(
                f"{self.key} is changed by its operator, at its own pace and with its templates. "
                "Leave out --urgent and --keep-template."
            )
        sets = [self._get(key) for key in self.job_keys]
        modes = [self._mode(annotated(live, self._changes(live, wants, {}))) for live in sets]
        restart = {annotations.ALLOW_RESTART: options.get(annotations.ALLOW_RESTART)}
        return replace(
            self._vet(modes, wants),
            object=before,
            annotations=restart if self.needs_fleet else {},
            pointers=pointers,
        )

    def _changes(self, live: Object, wants: Wants, options: Annotations) -> Annotations:
        return {**self._set_options, **reopening(live, wants)} if self.needs_fleet else {}

    def submit(self, proposal: Proposal) -> None:
        pointers = dict(proposal.pointers)
        marks = annotations_of(annotated(proposal.object, proposal.annotations))
        if marks != annotations_of(proposal.object):
            pointers["/metadata/annotations"] = marks
        if pointers:
            self.kube.json_patch(TIDB_CLUSTERS, proposal.object, pointers)
        stored = self._read()
        for component in layout.components_in(self._cluster):
            if layout.wants_of(stored, component) != layout.wants_of(self._cluster, component):
                raise KubetendError(
                    f"{self.key}: spec.{component} did not keep the change. Its CRD may be too "
                    "old for it, or a webhook may have undone it. Check with `kubectl get -o yaml`."
                )
        for key in self.job_keys:
            if live := find_subject(self.kube, key):
                self._annotate(live, self._changes(live, self._asked, {}))

    def observe(self, *, dry_runs: bool = False) -> list[Report]:
        self._cluster = self._read()
        try:
            return super().observe(dry_runs=dry_runs and self.needs_fleet)
        except NotFound as gone:
            if self.needs_fleet:
                raise
            # The operator deletes a set, and creates it again in its own time.
            return [
                Report(STATEFUL_SET, self.key.namespace, self.key.name, "recreating", str(gone))
            ]

    def cancel(self) -> bool:
        if not self.needs_fleet:
            raise Refused(f"{self.key} is changed by its operator, which cannot be told to stop.")
        return super().cancel()

    def _release(self, key: Key) -> None:
        self._cluster = self._read()  # its condition is written, so a retry needs it afresh
        super()._release(key)

    def _mode(self, live: Object) -> StatefulSetMode:
        mode = DriveMode if self.needs_fleet else FollowMode
        return mode(self.kube, self.settings, live, self._cluster, name_of(live).rpartition("-")[2])

    def _read(self) -> Object:
        return self.kube.get(TIDB_CLUSTERS, self.key.namespace, self.key.name)
