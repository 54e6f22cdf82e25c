"""Finds the objects that have a request, a job, a move, a backup, or something to report."""

from collections.abc import Iterator

from tasks.runtime.values.objects import (
    CLAIMS,
    REVISIONS,
    STATEFUL_SETS,
    Object,
    annotations_of,
    name_of,
    namespace_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import findings
from tasks.volumes.annotations import JOB, MOVES, wants_in
from tasks.volumes.deploys import standing
from tasks.volumes.deploys.manifest_sizes import differing_sizes
from tasks.volumes.inventory import Inventory
from tasks.volumes.keys import STATEFUL_SET
from tasks.volumes.move import records
from tasks.volumes.recreation import backups
from tasks.volumes.rules import Survey
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.layout import TIDB_CLUSTERS


def keys_for_change(obj: Object) -> list[ObjectRef]:
    """What to look at again when a watch reports this object."""
    if obj["kind"] == REVISIONS.kind:
        return [key] if (key := backups.key_of(obj) or records.key_of(obj)) else []
    if obj["kind"] == TIDB_CLUSTERS.kind:
        components = layout.components_in(obj) if layout.is_driven(obj) else []
        return [
            ObjectRef(STATEFUL_SET, namespace_of(obj), f"{name_of(obj)}-{c}") for c in components
        ]
    return [ObjectRef.of(obj)] if _is_asked(obj) or layout.component_of(obj) else []


def find_keys(inventory: Inventory) -> set[ObjectRef]:
    """For an inventory that has been read."""
    driven = {key for c in inventory.every(TIDB_CLUSTERS) for key in keys_for_change(c)}
    stored = (*list_revisions(inventory, backups.LABEL), *list_revisions(inventory, MOVES))
    keys = {key for revision in stored for key in keys_for_change(revision)}
    keys.update(ObjectRef.of(c) for c in inventory.every(CLAIMS) if JOB in annotations_of(c))
    for found in inventory.every(STATEFUL_SETS):
        key, claims = ObjectRef.of(found), inventory.named_like(found)
        is_asked = key in driven or _is_asked(found) or any(map(standing.is_held_by, claims))
        if is_asked or any(findings.unrequested(Survey(found, claims, {}, None, None), None)):
            keys.add(key)
    return keys


def list_revisions(inventory: Inventory, label: str) -> Iterator[Object]:
    for scope in inventory.reader.chosen_scopes:
        with inventory.source.trying("list", REVISIONS, scope) as kube:
            yield from kube.list(REVISIONS, scope, labels=label) if kube else ()


def _is_asked(stateful_set: Object) -> bool:
    marks = annotations_of(stateful_set)
    is_noted = JOB in marks or standing.is_held_by(stateful_set)
    return is_noted or bool(wants_in(marks) or differing_sizes(stateful_set))
