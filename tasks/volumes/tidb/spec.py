"""A command's edit of a TidbCluster's spec."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tasks.runtime.errors import BadInput, KubetendError, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import Object, annotations_of, name_of, namespace_of
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import ALLOW_RESTART, TEMPLATE, URGENT, Wants, annotated
from tasks.volumes.tidb import layout


@dataclass(frozen=True)
class SpecEdit:
    before: Object
    after: Object
    pointers: dict[str, Any]

    @property
    def components(self) -> set[str]:
        return {path.split("/")[2] for path in self.pointers if path.startswith("/spec/")}

    def write(self, kube: Kube) -> Object:
        """Returns the cluster as it was stored."""
        if self.pointers:
            kube.json_patch(layout.TIDB_CLUSTERS, self.before, self.pointers)
        stored = kube.get(layout.TIDB_CLUSTERS, namespace_of(self.before), name_of(self.before))
        for component in layout.components_in(self.after):
            if layout.wants_of(stored, component) != layout.wants_of(self.after, component):
                raise KubetendError(
                    f"{ObjectRef.of(stored)}: spec.{component} did not keep the change. Its CRD "
                    "may be too old for it, or a webhook may have undone it. Check with `kubectl "
                    "get -o yaml`."
                )
        return stored


def edit_spec(
    cluster: Object, wants: Wants, options: Mapping[str, str | None], *, delegate: bool
) -> SpecEdit:
    after, pointers = layout.with_wants(cluster, wants)
    if layout.is_driven(cluster):
        marks = annotations_of(annotated(cluster, {ALLOW_RESTART: options.get(ALLOW_RESTART)}))
        if marks != annotations_of(cluster):
            pointers["/metadata/annotations"] = marks
    elif not delegate and any(want.storage_class for want in wants.values()):
        raise Refused(
            "Without a cloud delegate the operator reports a class change that it has not made. "
            "Pass --delegate if it has one, or change the attributes class instead."
        )
    elif options.get(URGENT) or options.get(TEMPLATE):
        raise BadInput(
            "It is changed by its operator, at its own pace and with its templates. "
            "Leave out --urgent and --keep-template."
        )
    return SpecEdit(cluster, after, pointers)
