"""The copy of a StatefulSet that is kept in the cluster while it is being recreated.

It is a ControllerRevision because whoever can write one can have us create any StatefulSet, and
the built-in `edit` role cannot.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import orjson

from tasks.runtime.errors import AlreadyExists, Conflict, NotFound, Refused
from tasks.runtime.findings.finding import Finding
from tasks.runtime.kube import Kube
from tasks.runtime.values.clock import parse_time
from tasks.runtime.values.objects import (
    REVISIONS,
    Object,
    annotations_of,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import codes, keys

FORMAT = 1
LABEL = "kubetend.io/recreates"  # a hash, since a name may be too long for a label
STATEFUL_SET = "kubetend.io/statefulset"
SUCCESSOR = "kubetend.io/successor"
ORPHANING = "kubetend.io/orphaning"
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class Backup:
    object: Object

    @property
    def name(self) -> str:
        return name_of(self.object)

    @property
    def predecessor(self) -> Object:
        return dict(self.object["data"]["statefulSet"])

    @property
    def templates(self) -> list[Object]:
        return list(self.object["data"]["templates"])

    @property
    def dependents(self) -> list[str]:
        """The UIDs of the predecessor's pods and revisions."""
        return list(self.object["data"]["dependents"])

    @property
    def version(self) -> int:
        return version_of(self.predecessor)

    @property
    def saved_at(self) -> float:
        return parse_time(self.object["metadata"]["creationTimestamp"]) or 0.0

    @property
    def is_orphaning(self) -> bool:
        """Whether the orphaning delete is known to have been accepted."""
        return annotations_of(self.object).get(ORPHANING) == "true"

    @property
    def is_in_doubt(self) -> bool:
        """Whether the set went with its pods, and only its owner can say who deleted it."""
        return annotations_of(self.object).get(ORPHANING) == _UNKNOWN

    @property
    def successor(self) -> str | None:
        """The UID of the set that took its place. Once there is one, no other is created."""
        return annotations_of(self.object).get(SUCCESSOR)


def version_of(stateful_set: Object) -> int:
    """resourceVersions of one kind grow with every write, so they order the backups."""
    return int(stateful_set["metadata"]["resourceVersion"])


def key_of(revision: Object) -> ObjectRef | None:
    """The StatefulSet that a ControllerRevision is a backup of."""
    name = annotations_of(revision).get(STATEFUL_SET)
    return ObjectRef(keys.STATEFUL_SET, namespace_of(revision), name) if name else None


def labels_for(name: str) -> dict[str, str]:
    return {LABEL: hashlib.sha256(name.encode()).hexdigest()[:32]}


def read_backups(kube: Kube, namespace: str, name: str) -> list[Backup]:
    """Oldest first."""
    backups = []
    for found in kube.list(REVISIONS, namespace, labels=f"{LABEL}={labels_for(name)[LABEL]}"):
        if found["data"].get("v") != FORMAT:
            raise Refused(f"Backup {name_of(found)} is from a newer kubetend. Upgrade this one.")
        saved = found["data"]["statefulSet"]
        # A backup may only bring back the set that it lies beside.
        if (namespace_of(saved), name_of(saved)) == (namespace, name):
            backups.append(Backup(found))
    return sorted(backups, key=lambda backup: backup.version)


def new_backup(
    stateful_set: Object, templates: Sequence[Object], dependents: Sequence[Object]
) -> Backup:
    metadata = {
        "name": f"kubetend-{uid_of(stateful_set)}-{version_of(stateful_set)}",
        "namespace": namespace_of(stateful_set),
        "labels": labels_for(name_of(stateful_set)),
        "annotations": {STATEFUL_SET: name_of(stateful_set)},
    }
    data = {
        "v": FORMAT,
        "statefulSet": stateful_set,
        "templates": templates,
        "dependents": [uid_of(dependent) for dependent in dependents],
    }
    return Backup({"metadata": metadata, "revision": 0, "data": data})


def save(kube: Kube, backup: Backup) -> Backup | None:
    """None if it was saved before: its name says that it is of this very version."""
    with suppress(AlreadyExists):
        data = _as_go_writes(backup.object["data"])
        return Backup(kube.create(REVISIONS, {**backup.object, "data": data}))
    return None


def try_writes(kube: Kube, backup: Backup) -> None:
    """Dry runs of what `save` and `name_successor` will send."""
    with suppress(AlreadyExists):
        kube.create(REVISIONS, backup.object, dry_run=True)
    with suppress(NotFound, Conflict):  # either comes only after authorization has passed
        metadata = {**backup.object["metadata"], "resourceVersion": "1"}
        kube.patch(REVISIONS, {"metadata": metadata}, {}, dry_run=True)


def note_orphaning(kube: Kube, backup: Backup, *, in_doubt: bool = False) -> None:
    mark = {ORPHANING: _UNKNOWN if in_doubt else "true"}
    kube.patch(REVISIONS, backup.object, {"metadata": {"annotations": mark}})


def about_doubt(backups: Sequence[Backup]) -> Finding:
    key, names = ObjectRef.of(backups[-1].predecessor), [backup.name for backup in backups]
    kubectl = f"kubectl -n {key.namespace}"
    return codes.DELETED_MEANWHILE.about(
        key,
        "The StatefulSet was deleted with its pods just as it was to be recreated. That may be "
        "its owner's wish, so it is not brought back, but its backup is kept.",
        f"To have it back, deploy it, or run `{kubectl} annotate controllerrevision {names[-1]} "
        f"--overwrite {ORPHANING}=true`. If it should be gone, run `{kubectl} delete "
        f"controllerrevision {' '.join(names)}`.",
    )


def name_successor(kube: Kube, backup: Backup, successor: Object) -> Backup:
    """Guarded, so it also confirms that the backup still stands."""
    changes = {"metadata": {"annotations": {SUCCESSOR: uid_of(successor)}}}
    return Backup(kube.patch(REVISIONS, backup.object, changes))


def discard(kube: Kube, backups: Sequence[Backup]) -> None:
    """Oldest first, so that a crash never leaves an old backup looking like the newest."""
    for backup in backups:
        with suppress(NotFound):
            kube.delete(REVISIONS, backup.object, unchanged=True)


def _as_go_writes(data: Object) -> orjson.Fragment:
    """The server compares `data` byte for byte after a patch, for which it encodes it again."""
    text = orjson.dumps(data, option=orjson.OPT_SORT_KEYS).decode()
    return orjson.Fragment(text.translate({ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"}))
