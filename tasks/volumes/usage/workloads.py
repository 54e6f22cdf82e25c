"""Groups a cluster's bound claims by what grows together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tasks.runtime.clock import parse_time
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    CLAIMS,
    PODS,
    STATEFUL_SETS,
    Object,
    annotations_of,
    dig,
    name_of,
    namespace_of,
)
from tasks.volumes.annotations import option_key
from tasks.volumes.claims import is_bound
from tasks.volumes.keys import Key
from tasks.volumes.modes.claim import VOLUME
from tasks.volumes.statefulsets import ordinals_of, templates_of
from tasks.volumes.survey import claims_by_volume


@dataclass(frozen=True)
class Mount:
    node: str
    since: float


@dataclass(frozen=True)
class Workload:
    """A StatefulSet with its replicas' claims, or a claim by itself."""

    subject: Object
    volumes: Mapping[str, Sequence[Object]]
    mounts: Mapping[str, Mount]  # by claim; those of the whole namespace

    @property
    def key(self) -> Key:
        return Key.of(self.subject)

    @property
    def nodes(self) -> set[str]:
        names = (name_of(claim) for claims in self.volumes.values() for claim in claims)
        return {self.mounts[name].node for name in names if name in self.mounts} - {""}


def find_workloads(kube: Kube, scope: str | None) -> Iterator[Workload]:
    # The sets come first. One that changes after this is not written to, for its version is old.
    sets = list(kube.list(STATEFUL_SETS, scope))
    claims = {
        (namespace_of(claim), name_of(claim)): claim
        for claim in kube.list(CLAIMS, scope)
        if is_bound(claim) and claim["spec"].get("volumeMode") != "Block"
    }
    mounts: dict[str, dict[str, Mount]] = defaultdict(dict)
    for pod in kube.list(PODS, scope, fields="status.phase=Running") if claims else ():
        since = parse_time(dig(pod, "status", "startTime") or pod["metadata"]["creationTimestamp"])
        for name in claims_by_volume(pod["spec"]).values():
            mounts[namespace_of(pod)][name] = Mount(pod["spec"].get("nodeName", ""), since or 0)
    for found in sets:
        namespace, volumes = namespace_of(found), {}
        for template in templates_of(found):
            places = [(namespace, f"{template}-{name_of(found)}-{n}") for n in ordinals_of(found)]
            own = [place for place in places if place in claims]
            if not _opts_in(found, template):  # then a claim may speak for itself
                own = [place for place in own if not _opts_in(claims[place], VOLUME)]
            volumes[template] = [claims.pop(place) for place in own]
        yield Workload(found, volumes, mounts[namespace])
    for (namespace, _), claim in claims.items():
        yield Workload(claim, {VOLUME: [claim]}, mounts[namespace])


def _opts_in(subject: Object, volume: str) -> bool:
    return option_key(subject, "max-size", volume) in annotations_of(subject)
