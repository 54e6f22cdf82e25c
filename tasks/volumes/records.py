"""The copy of a StatefulSet that is kept in the cluster while it is being recreated.

It is a ControllerRevision because whoever can write one can have us create any StatefulSet, and
the built-in `edit` role cannot.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import orjson

from tasks.runtime.errors import AlreadyExists, NotFound, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.objects import REVISIONS, Object, annotations_of, name_of, namespace_of, uid_of

FORMAT = 1
LABEL = "kubetend.io/recreates"  # a hash, since a name may be too long for a label
STATEFUL_SET = "kubetend.io/statefulset"
SUCCESSOR = "kubetend.io/successor"


@dataclass(frozen=True)
class Record:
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
    def successor(self) -> str | None:
        """The UID of the set that took its place. Once there is one, no other is created."""
        return annotations_of(self.object).get(SUCCESSOR)


def version_of(stateful_set: Object) -> int:
    """resourceVersions of one kind grow with every write, so they order the records."""
    return int(stateful_set["metadata"]["resourceVersion"])


def labels_for(name: str) -> dict[str, str]:
    return {LABEL: hashlib.sha256(name.encode()).hexdigest()[:32]}


def read_records(kube: Kube, namespace: str, name: str) -> list[Record]:
    """Oldest first."""
    records = []
    for found in kube.list(REVISIONS, namespace, labels=f"{LABEL}={labels_for(name)[LABEL]}"):
        if found["data"].get("v") != FORMAT:
            raise Refused(f"Record {name_of(found)} is from a newer kubetend. Upgrade this one.")
        saved = found["data"]["statefulSet"]
        # A record may only bring back the set that it lies beside.
        if (namespace_of(saved), name_of(saved)) == (namespace, name):
            records.append(Record(found))
    return sorted(records, key=lambda record: record.version)


def new_record(
    stateful_set: Object, templates: Sequence[Object], dependents: Sequence[Object]
) -> Record:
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
    return Record({"metadata": metadata, "revision": 0, "data": data})


def save(kube: Kube, record: Record) -> None:
    with suppress(AlreadyExists):  # the name says that it is of this very version
        kube.create(REVISIONS, {**record.object, "data": _as_go_writes(record.object["data"])})


def name_successor(kube: Kube, record: Record, successor: Object) -> Record:
    """Guarded, so it also confirms that the record still stands."""
    changes = {"metadata": {"annotations": {SUCCESSOR: uid_of(successor)}}}
    return Record(kube.patch(REVISIONS, record.object, changes))


def discard(kube: Kube, records: Sequence[Record]) -> None:
    """Oldest first, so that a crash never leaves an old record looking like the newest."""
    for record in records:
        with suppress(NotFound):
            kube.delete(REVISIONS, record.object, unchanged=True)


def _as_go_writes(data: Object) -> orjson.Fragment:
    """The server compares `data` byte for byte after a patch, for which it encodes it again."""
    text = orjson.dumps(data, option=orjson.OPT_SORT_KEYS).decode()
    return orjson.Fragment(text.translate({ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"}))
