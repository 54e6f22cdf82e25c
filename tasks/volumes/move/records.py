"""The record of an object's move: what is asked, how far it is, and which old disks are kept.

It is a ControllerRevision, because no sync strips or prunes one, and the built-in `edit` role
cannot write one. Whoever can has the fleet run pods and rebind volumes in that namespace.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

from tasks.runtime.errors import AlreadyExists, Conflict, Refused
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import REVISIONS, Object, annotations_of, name_of, namespace_of
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import IN_PROGRESS, MOVES, read_record, record
from tasks.volumes.keys import parse_key
from tasks.volumes.move.state import Move

SUBJECT = "kubetend.io/move-of"  # the key of its object
STATE = "kubetend.io/move"


@dataclass
class Record:
    key: ObjectRef
    move: Move
    object: Object | None = None  # None until it is first saved

    def save(self, kube: Kube, **changes: Any) -> None:
        """Guarded, so it also confirms that nobody has cancelled the move since it was read."""
        move = replace(self.move, **changes)
        holds_slot = move.phase == "running" and not move.stalled
        metadata: Object = {
            "labels": {**labels_for(self.key), IN_PROGRESS: "true" if holds_slot else None},
            "annotations": {SUBJECT: str(self.key), STATE: record(move)},
        }
        if self.object:
            self.object = kube.patch(REVISIONS, self.object, {"metadata": metadata})
        else:
            place = {"namespace": self.key.namespace, "name": prefix_for(self.key)}
            new = {"metadata": {**metadata, **place, "labels": labels_for(self.key)}}
            try:
                self.object = kube.create(REVISIONS, {**new, "revision": 0, "data": {}})
            except AlreadyExists as error:
                raise Conflict(str(error)) from error
        self.move = move

    def save_turn(self, kube: Kube, **changes: Any) -> None:
        self.save(kube, turn=self.move.turn and replace(self.move.turn, **changes))

    def delete(self, kube: Kube) -> None:
        if self.object:
            kube.delete(REVISIONS, self.object, unchanged=True)


def labels_for(key: ObjectRef) -> dict[str, str]:
    return {MOVES: hashlib.sha256(str(key).encode()).hexdigest()[:16]}


def prefix_for(key: ObjectRef) -> str:
    return f"kubetend-move-{labels_for(key)[MOVES]}"


def key_of(revision: Object) -> ObjectRef | None:
    """A record counts only for an object that it lies beside."""
    try:
        key = parse_key(annotations_of(revision).get(SUBJECT, ""))
    except Refused:
        return None
    is_own = (namespace_of(revision), name_of(revision)) == (key.namespace, prefix_for(key))
    return key if is_own else None


def opened(revision: Object) -> Record | None:
    if not (key := key_of(revision)):
        return None
    if not (move := read_record(revision, STATE, Move)):
        raise Refused(
            f"The record of its move, ControllerRevision {name_of(revision)}, cannot be read. "
            "Restore it, or finish the move by hand and delete it."
        )
    return Record(key, move, revision)


def find_record(kube: Kube, key: ObjectRef) -> Record | None:
    found = kube.find(REVISIONS, key.namespace, prefix_for(key))
    return opened(found) if found else None
