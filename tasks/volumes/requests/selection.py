"""Turns the objects that a user names into targets, and reports on many at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tasks.runtime.dns import is_name
from tasks.runtime.errors import BadInput, KubetendError, NotFound, Refused, Unreachable
from tasks.runtime.kube import Kube
from tasks.runtime.objects import STATEFUL_SETS, Resource
from tasks.runtime.text import did_you_mean
from tasks.volumes import discovery
from tasks.volumes.annotations import Wants
from tasks.volumes.keys import CLAIM, STATEFUL_SET, TIDB_CLUSTER, Key
from tasks.volumes.requests.report import Report
from tasks.volumes.requests.target import ONLY_VOLUME, ClaimTarget, Target
from tasks.volumes.requests.tidb_target import TidbTarget
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.survey import claims_by_volume

_DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
_DEPLOYMENT = "deployment"
_KINDS = {
    **dict.fromkeys(("statefulset", "statefulsets", "sts"), STATEFUL_SET),
    **dict.fromkeys(("tidbcluster", "tidbclusters", "tc"), TIDB_CLUSTER),
    **dict.fromkeys(("persistentvolumeclaim", "persistentvolumeclaims", "pvc"), CLAIM),
    **dict.fromkeys(("deployment", "deployments", "deploy"), _DEPLOYMENT),
}
_TARGETS = {STATEFUL_SET: Target, TIDB_CLUSTER: TidbTarget, CLAIM: ClaimTarget}


@dataclass(frozen=True)
class Selection:
    kube: Kube
    settings: VolumesSettings

    def named(self, namespace: str, names: Sequence[str], wants: Wants) -> dict[Key, Wants]:
        """Each object, with its part of the request."""
        chosen: dict[Key, Wants] = {}
        for text in names:
            kind, _, name = text.partition("/")
            kind = kind.lower().partition(".")[0]  # statefulset.apps/db, as kubectl prints it
            if kind not in _KINDS or not is_name(name):
                raise BadInput(
                    f"{text!r} names no object. Write statefulset/NAME, pvc/NAME, "
                    "deployment/NAME or tidbcluster/NAME."
                )
            key = Key(_KINDS[kind], namespace, name)
            chosen |= self._claims_of(key, wants) if key.kind == _DEPLOYMENT else {key: wants}
        return chosen

    def labelled(self, scope: str | None, selector: str) -> list[Key]:
        found = self.kube.list(STATEFUL_SETS, scope, labels=selector)
        if keys := [Key.of(each) for each in found if templates_of(each)]:
            return keys
        raise NotFound(
            f"No StatefulSet with volume templates matches {selector!r}. "
            "Check the labels and the namespace."
        )

    def requested(self, scope: str | None) -> list[Key]:
        return sorted(discovery.find_keys(self.kube, scope))

    def open(self, key: Key) -> Target:
        return _TARGETS[key.kind](self.kube, self.settings, key)

    def reports(self, keys: Sequence[Key]) -> Iterator[Report]:
        """One object's error does not hide the others."""
        for key in keys:
            try:
                yield from self.open(key).observe(dry_runs=True)
            except Unreachable:
                raise
            except KubetendError as error:
                yield Report.about(key, "unknown", str(error))

    def _claims_of(self, key: Key, wants: Wants) -> dict[Key, Wants]:
        """A Deployment's volumes go by their names in the pod, or by their claims' names."""
        deployment = self.kube.get(_DEPLOYMENTS, key.namespace, key.name)
        volumes = claims_by_volume(deployment["spec"]["template"]["spec"])
        if not volumes:
            raise Refused(f"{key} mounts no claim, so it has no volume to change.")
        if not wants:
            return {Key(CLAIM, key.namespace, claim): {} for claim in volumes.values()}
        known = {claim: claim for claim in volumes.values()} | volumes
        if len(volumes) == 1:
            known[ONLY_VOLUME] = min(volumes.values())
        chosen: dict[Key, Wants] = {}
        for name, want in wants.items():
            if name not in known:
                raise Refused(f"{key}: It has no volume {name!r}. {did_you_mean(name, volumes)}")
            claim = Key(CLAIM, key.namespace, known[name])
            chosen[claim] = {**chosen.get(claim, {}), name: want}
        return chosen
