"""Groups a cluster's bound claims by what grows together, and reads what could hold them back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tasks.runtime.errors import Conflict, Denied, NotFound
from tasks.runtime.kube import Kube
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import (
    CLAIMS,
    QUOTAS,
    STATEFUL_SETS,
    STORAGE_CLASSES,
    Object,
    annotations_of,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import option_key
from tasks.volumes.claims import is_bound
from tasks.volumes.classes import class_obstacle
from tasks.volumes.deploys.writes import deploy_obstacle
from tasks.volumes.inventory import Inventory
from tasks.volumes.keys import VOLUME
from tasks.volumes.statefulsets import ordinals_of, templates_of


@dataclass(frozen=True)
class Mount:
    node: str
    since: float
    pod_uid: str
    is_placed: bool  # a pod mounts its volumes before its init containers run, but needs a node


@dataclass(frozen=True)
class Group:
    """A StatefulSet with its replicas' claims, or a claim by itself."""

    subject: Object
    volumes: Mapping[str, Sequence[Object]]
    mounts: Mapping[str, Mount]  # by claim
    # These are read only for one that opts in.
    classes: Mapping[str, Object] | None = None
    quotas: Sequence[Object] = ()
    obstacles: Mapping[str, str] = field(default_factory=dict)  # why a claim can never grow
    unchecked: Sequence[str] = ()  # claims that we had no right to try

    @property
    def key(self) -> ObjectRef:
        return ObjectRef.of(self.subject)

    @property
    def claims(self) -> dict[str, Object]:
        return {name_of(claim): claim for claims in self.volumes.values() for claim in claims}

    @property
    def nodes(self) -> set[str]:
        return {self.mounts[name].node for name in self.claims if name in self.mounts} - {""}


def find_groups(inventory: Inventory, kube: Kube | None) -> Iterator[Group]:
    """With `kube`, a dry run tells whether a managed claim's deploy would survive its growth."""
    for subject, volumes in _grouped(inventory):
        claims = (claim for each in volumes.values() for claim in each)
        mounts = {name_of(c): _mount(pods) for c in claims if (pods := inventory.users_of(c))}
        group = Group(subject, volumes, mounts)
        if any(_opts_in(subject, volume) for volume in volumes):
            quotas = [*inventory.within(QUOTAS, namespace_of(subject)).values()]
            group = replace(group, classes=inventory.classes(STORAGE_CLASSES), quotas=quotas)
            group = _with_obstacles(kube, group)
        yield group


def _grouped(inventory: Inventory) -> Iterator[tuple[Object, dict[str, list[Object]]]]:
    claims = {(namespace_of(c), name_of(c)): c for c in inventory.every(CLAIMS) if is_bound(c)}

    def measured(subject: Object, volume: str, own: list[Object]) -> list[Object]:
        return [claim for claim in own if _opts_in(subject, volume) or not _is_block(claim)]

    for found in inventory.every(STATEFUL_SETS):
        namespace, volumes = namespace_of(found), {}
        for template in templates_of(found):
            places = [(namespace, f"{template}-{name_of(found)}-{n}") for n in ordinals_of(found)]
            own = [place for place in places if place in claims]
            if not _opts_in(found, template):  # then a claim may speak for itself
                own = [place for place in own if not _opts_in(claims[place], VOLUME)]
            volumes[template] = measured(found, template, [claims.pop(place) for place in own])
        yield found, volumes
    for claim in claims.values():
        if measured(claim, VOLUME, [claim]):
            yield claim, {VOLUME: [claim]}


def _mount(pods: Sequence[Object]) -> Mount:
    pod = max(pods, key=lambda each: each["status"]["phase"] == "Running")
    since = parse_time(pod["status"]["startTime"] or pod["metadata"]["creationTimestamp"])
    node, is_running = pod["spec"]["nodeName"], pod["status"]["phase"] == "Running"
    return Mount(node, since or 0, uid_of(pod), is_placed=is_running or bool(node))


def _with_obstacles(kube: Kube | None, group: Group) -> Group:
    obstacles, unchecked = {}, []
    for volume, claims in group.volumes.items():
        for claim in claims if _opts_in(group.subject, volume) else ():
            try:
                if obstacle := _obstacle(kube, group, claim):
                    obstacles[name_of(claim)] = obstacle
            except (Denied, Conflict, NotFound):
                unchecked.append(name_of(claim))
    return replace(group, obstacles=obstacles, unchecked=unchecked)


def _obstacle(kube: Kube | None, group: Group, claim: Object) -> str:
    if _is_block(claim):
        return (
            f"Claim {name_of(claim)} is a raw block volume, whose use no kubelet measures. "
            "Grow it with `kubetend volumes modify`."
        )
    obstacle = class_obstacle(claim, group.classes)
    return obstacle or (deploy_obstacle(kube, claim, group.subject) if kube else "")


def _is_block(claim: Object) -> bool:
    return bool(claim["spec"].get("volumeMode") == "Block")


def _opts_in(subject: Object, volume: str) -> bool:
    return option_key(subject, "max-size", volume) in annotations_of(subject)
