"""Where a TidbCluster keeps each component's volumes."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tasks.runtime.errors import Refused
from tasks.runtime.values.objects import Object, Resource, annotations_of, dig, labels_of, name_of
from tasks.runtime.values.text import did_you_mean
from tasks.volumes.annotations import Want, Wants
from tasks.volumes.statefulsets import controller_of

TIDB_CLUSTERS = Resource("pingcap.com", "v1alpha1", "tidbclusters", "TidbCluster")
MODE = "kubetend.io/volumes"
EVICT_LEADER = "tidb.pingcap.com/evict-leader-for-resize"

# Each component's main volume, where it has one that `requests.storage` sizes.
COMPONENTS = {
    "pd": "pd",
    "tikv": "tikv",
    "pump": "data",
    "tiflash": None,
    "tidb": None,
    "ticdc": None,
    "tiproxy": None,
}

Path = tuple[str | int, ...]


class Member(NamedTuple):
    cluster: str
    component: str


@dataclass(frozen=True)
class Volume:
    component: str
    template: str
    want: Want
    holder: Path  # the block that names its classes
    size: Path


def is_driven(cluster: Object) -> bool:
    return annotations_of(cluster).get(MODE, "").strip().lower() == "drive"


def components_in(cluster: Object) -> list[str]:
    return [component for component in COMPONENTS if dig(cluster, "spec", component)]


def component_of(stateful_set: Object) -> Member | None:
    """The cluster and component that a StatefulSet belongs to, if TiDB Operator made it."""
    cluster, _, component = name_of(stateful_set).rpartition("-")
    labelled = labels_of(stateful_set).get("app.kubernetes.io/managed-by") == "tidb-operator"
    owner = controller_of(stateful_set)
    is_member = owner["kind"] == TIDB_CLUSTERS.kind if owner else labelled
    return Member(cluster, component) if is_member and cluster and component in COMPONENTS else None


def volumes_of(cluster: Object, component: str) -> Iterator[Volume]:
    spec = dig(cluster, "spec", component) or {}
    base: Path = ("spec", component)

    def volume(template: str, holder: Path, *size: str, inherits: bool = False) -> Volume:
        block = _at(cluster, holder)
        fallback = spec if inherits else {}
        given = dig(block, *size)
        want = Want(
            None if given is None else str(given),
            block.get("volumeAttributesClassName")
            or fallback.get("volumeAttributesClassName")
            or None,
            block.get("storageClassName") or fallback.get("storageClassName") or None,
        )
        return Volume(component, template, want, holder, (*holder, *size))

    if spec and (main := COMPONENTS[component]):
        yield volume(main, base, "requests", "storage")
    for index, _ in enumerate(spec.get("storageClaims") or []):
        holder = (*base, "storageClaims", index)
        yield volume(f"data{index}", holder, "resources", "requests", "storage")
    for index, extra in enumerate(spec.get("storageVolumes") or []):
        holder = (*base, "storageVolumes", index)
        yield volume(f"{component}-{extra['name']}", holder, "storageSize", inherits=True)


def wants_of(cluster: Object, component: str) -> dict[str, Want]:
    return {volume.template: volume.want for volume in volumes_of(cluster, component)}


def with_wants(cluster: Object, wants: Wants) -> tuple[Object, dict[str, Any]]:
    """The cluster as it should become, and the JSON pointers that make it so."""
    volumes = {v.template: v for c in components_in(cluster) for v in volumes_of(cluster, c)}
    if "data" in volumes:  # pump's volume is better known by its component
        volumes["pump"] = volumes["data"]
    changed, pointers = copy.deepcopy(cluster), {}
    for name, want in wants.items():
        if name not in volumes:
            raise Refused(f"It has no volume {name!r}. {did_you_mean(name, volumes)}")
        volume = volumes[name]
        paths = {
            "size": volume.size,
            "attributes_class": (*volume.holder, "volumeAttributesClassName"),
            "storage_class": (*volume.holder, "storageClassName"),
        }
        for part, value in want.given().items():
            pointer, written = _set(changed, paths[part], value)
            pointers[pointer] = written
    return changed, pointers


def _at(document: Any, path: Path) -> Any:
    for part in path:
        document = document[part]
    return document


def _set(document: Any, path: Path, value: str) -> tuple[str, Any]:
    """Set a value, making any missing parents. Returns the outermost thing that was written."""
    depth, node = 0, document
    while depth < len(path) - 1 and (isinstance(path[depth], int) or path[depth] in node):
        node, depth = node[path[depth]], depth + 1
    written: Any = value
    for part in reversed(path[depth + 1 :]):
        written = {part: written}
    node[path[depth]] = written
    return "/" + "/".join(map(str, path[: depth + 1])), written
