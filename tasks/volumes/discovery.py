"""Finds the objects that have a request, a job, a backup, or something to report."""

from collections import defaultdict
from contextlib import suppress

from tasks.runtime.errors import Forbidden, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    CLAIMS,
    REVISIONS,
    STATEFUL_SETS,
    Object,
    annotations_of,
    name_of,
    namespace_of,
)
from tasks.volumes import findings
from tasks.volumes.annotations import JOB, wants_in
from tasks.volumes.keys import STATEFUL_SET, Key
from tasks.volumes.recreation import backups
from tasks.volumes.rules import Survey
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.tidb import layout
from tasks.volumes.tidb.layout import TIDB_CLUSTERS


def keys_for_change(obj: Object) -> list[Key]:
    """What to look at again when a watch reports this object."""
    if obj["kind"] == REVISIONS.kind:
        return [key] if (key := backups.key_of(obj)) else []
    if obj["kind"] == TIDB_CLUSTERS.kind:
        components = layout.components_in(obj) if layout.is_driven(obj) else []
        return [Key(STATEFUL_SET, namespace_of(obj), f"{name_of(obj)}-{c}") for c in components]
    return [Key.of(obj)] if _is_asked(obj) or layout.component_of(obj) else []


def find_keys(kube: Kube, scope: str | None) -> set[Key]:
    driven: set[Key] = set()
    with suppress(NotServed, Forbidden):  # those who may not see TidbClusters have other sets
        driven = {key for c in kube.list(TIDB_CLUSTERS, scope) for key in keys_for_change(c)}
    revisions = kube.list(REVISIONS, scope, labels=backups.LABEL)
    keys = {key for revision in revisions for key in keys_for_change(revision)}
    by_prefix = defaultdict(list)
    for claim in kube.list(CLAIMS, scope):
        by_prefix[namespace_of(claim), name_of(claim).rpartition("-")[0]].append(claim)
        if JOB in annotations_of(claim):
            keys.add(Key.of(claim))
    for found in kube.list(STATEFUL_SETS, scope):
        key = Key.of(found)
        claims = [
            c for t in templates_of(found) for c in by_prefix[key.namespace, f"{t}-{key.name}"]
        ]
        survey = Survey(found, claims, {}, None, None)
        if key in driven or _is_asked(found) or any(findings.unrequested(survey, None)):
            keys.add(key)
    return keys


def _is_asked(stateful_set: Object) -> bool:
    marks = annotations_of(stateful_set)
    return JOB in marks or bool(wants_in(marks))
