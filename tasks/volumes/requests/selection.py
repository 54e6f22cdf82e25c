"""Turns the objects that a user names into targets."""

from collections.abc import Sequence
from dataclasses import dataclass

from tasks.runtime.errors import BadInput, NotFound, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.dns import is_name
from tasks.runtime.values.objects import CLAIMS, DEPLOYMENTS, STATEFUL_SETS, name_of, namespace_of
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import did_you_mean
from tasks.volumes.annotations import Wants
from tasks.volumes.keys import CLAIM, STATEFUL_SET, TIDB_CLUSTER
from tasks.volumes.requests.target import ONLY_VOLUME, Target
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.survey import claims_by_volume

_DEPLOYMENT = DEPLOYMENTS.kind
_KINDS = {
    **dict.fromkeys(("statefulset", "statefulsets", "sts"), STATEFUL_SET),
    **dict.fromkeys(("tidbcluster", "tidbclusters", "tc"), TIDB_CLUSTER),
    **dict.fromkeys(("persistentvolumeclaim", "persistentvolumeclaims", "pvc"), CLAIM),
    **dict.fromkeys(("deployment", "deployments", "deploy"), _DEPLOYMENT),
}


@dataclass(frozen=True)
class Selection:
    kube: Kube
    settings: VolumesSettings

    def chosen(
        self, namespace: str, names: Sequence[str], selector: str | None, wants: Wants
    ) -> dict[ObjectRef, Wants]:
        """Each object, with its part of the request."""
        if bool(names) == bool(selector):
            raise BadInput(
                "Name an object, such as statefulset/db, or give -l SELECTOR, but not both."
            )
        if selector:
            return dict.fromkeys(self.labelled(namespace, selector, wants), wants)
        return self._named(namespace, names, wants)

    def _named(self, namespace: str, names: Sequence[str], wants: Wants) -> dict[ObjectRef, Wants]:
        chosen: dict[ObjectRef, Wants] = {}
        for text in names:
            kind, _, name = text.partition("/")
            kind = kind.lower().partition(".")[0]  # statefulset.apps/db, as kubectl prints it
            if kind not in _KINDS or not is_name(name):
                raise BadInput(
                    f"{text!r} names no object. Write statefulset/NAME, pvc/NAME, "
                    "deployment/NAME or tidbcluster/NAME."
                )
            key = ObjectRef(_KINDS[kind], namespace, name)
            chosen |= self._claims_of(key, wants) if key.kind == _DEPLOYMENT else {key: wants}
        return chosen

    def labelled(self, scope: str | None, selector: str, wants: Wants) -> list[ObjectRef]:
        """Sets, and the claims that are not theirs. A volume's name means the sets' templates."""
        sets = [s for s in self.kube.list(STATEFUL_SETS, scope, labels=selector) if templates_of(s)]
        keys = [ObjectRef.of(each) for each in sets]
        if not sets or wants.keys() <= {ONLY_VOLUME}:
            theirs = {(namespace_of(s), f"{t}-{name_of(s)}") for s in sets for t in templates_of(s)}
            claims = map(ObjectRef.of, self.kube.list(CLAIMS, scope, labels=selector))
            keys += [c for c in claims if (c.namespace, c.name.rpartition("-")[0]) not in theirs]
        if not keys:
            raise NotFound(
                f"No StatefulSet with volume templates, and no claim, matches {selector!r}. "
                "Check the labels and the namespace."
            )
        return keys

    def open(self, key: ObjectRef) -> Target:
        return Target(self.kube, self.settings, key)

    def _claims_of(self, key: ObjectRef, wants: Wants) -> dict[ObjectRef, Wants]:
        """A Deployment's volumes go by their names in the pod, or by their claims' names."""
        deployment = self.kube.get(DEPLOYMENTS, key.namespace, key.name)
        volumes = claims_by_volume(deployment["spec"]["template"]["spec"])
        if not volumes:
            raise Refused(f"{key} mounts no claim, so it has no volume to change.")
        if not wants:
            return {ObjectRef(CLAIM, key.namespace, claim): {} for claim in volumes.values()}
        known = {claim: claim for claim in volumes.values()} | volumes
        if len(volumes) == 1:
            known[ONLY_VOLUME] = min(volumes.values())
        chosen: dict[ObjectRef, Wants] = {}
        for name, want in wants.items():
            if name not in known:
                raise Refused(f"{key}: It has no volume {name!r}. {did_you_mean(name, volumes)}")
            claim = ObjectRef(CLAIM, key.namespace, known[name])
            chosen[claim] = {**chosen.get(claim, {}), name: want}
        return chosen
