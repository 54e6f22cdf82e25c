"""Decides when a StatefulSet may be replaced, and what its successor looks like."""

import copy
from collections.abc import Iterable, Sequence

from tasks.runtime.values.objects import (
    Object,
    annotations_of,
    dig,
    finalizers_of,
    is_terminating,
    labels_of,
    name_of,
    owners_of,
    uid_of,
)
from tasks.volumes.annotations import wants_in
from tasks.volumes.claims import class_of, requested_bytes
from tasks.volumes.deploys.managers import manager_of, spec_fields
from tasks.volumes.deploys.manifest_sizes import raised_sizes
from tasks.volumes.deploys.standing import requests_of
from tasks.volumes.rules import Survey
from tasks.volumes.statefulsets import controller_of, is_observed, ordinals_of, templates_of
from tasks.volumes.tidb.layout import component_of

# On a successor until it is confirmed and restored: the name of the backup it was made from.
PROVISIONAL = "kubetend.io/recreated-from"
# On a successor whose pod template admission would change: it is OnDelete until that is undone.
ROLLOUT_HELD = "kubetend.io/rollout-held"
# On a set that is about to be deleted, while its whenDeleted is Retain by our doing: since when.
RETAINED = "kubetend.io/claims-retained"
RETENTION = "persistentVolumeClaimRetentionPolicy"
RETAIN_ALL = {"whenDeleted": "Retain", "whenScaled": "Retain"}
_OWNED = f"f:{RETENTION}"  # its name in managedFields


def deletes_claims(stateful_set: Object) -> bool:
    return bool(dig(stateful_set, "spec", RETENTION, "whenDeleted") == "Delete")


def is_told_to_retain(stateful_set: Object) -> bool:
    """Whether someone has applied the Retain that we had set."""
    return not deletes_claims(stateful_set) and any(
        entry["operation"] == "Apply" and "f:whenDeleted" in spec_fields(entry).get(_OWNED, ())
        for entry in stateful_set["metadata"].get("managedFields") or ()
    )


def is_only_retained(live: Object, saved: Object) -> bool:
    """Whether a set differs from its backup in nothing but our change of its retention."""

    def comparable(stateful_set: Object) -> tuple[object, ...]:
        spec = stateful_set["spec"]
        return (
            spec | {RETENTION: spec.get(RETENTION, {}) | {"whenDeleted": None}},
            {**annotations_of(stateful_set), RETAINED: None},
            labels_of(stateful_set),
            owners_of(stateful_set),
            finalizers_of(stateful_set),
        )

    is_ours = deletes_claims(saved) and not is_told_to_retain(live)
    return is_ours and comparable(live) == comparable(saved)


def rollout_pending(survey: Survey) -> str:
    """A successor forgets the old revision, so a pod still on it would be upgraded early."""
    stateful_set = survey.subject
    if not is_observed(stateful_set):
        return "the StatefulSet controller has not seen the latest spec"
    if dig(stateful_set, "spec", "updateStrategy", "type") == "OnDelete":
        return ""  # its revisions may differ for ever, and nothing depends on the old one
    latest = stateful_set["status"].get("updateRevision")
    for pod in survey.pods.values():
        if labels_of(pod).get("controller-revision-hash") != latest:
            return f"pod {name_of(pod)} is not at the latest revision; finish the rollout"
    return ""


def scaling_pending(survey: Survey) -> str:
    """The garbage collector may not yet know of a pod or claim that is being made."""
    live = {ordinal for ordinal, pod in survey.pods.items() if not is_terminating(pod)}
    expected = set(ordinals_of(survey.subject))
    if unsettled := (expected - live) | (survey.pods.keys() - expected):
        return f"pod {name_of(survey.subject)}-{min(unsettled)} is being created or removed"
    return ""


def adoption_pending(survey: Survey, revisions: Iterable[Object]) -> str:
    """Orphaning a set that is still adopting destroys data (kubernetes#131284)."""
    stateful_set = survey.subject
    if not dig(stateful_set, "status", "observedGeneration"):
        return "the StatefulSet controller has not seen the new StatefulSet"
    dependents = [*survey.pods.values(), *revisions]
    if deletes_claims(stateful_set):
        mounted = {
            f"{template}-{name_of(pod)}"
            for template in templates_of(stateful_set)
            for ordinal, pod in survey.pods.items()
            if ordinal in ordinals_of(stateful_set)
        }
        dependents += [claim for claim in survey.claims if name_of(claim) in mounted]
    for dependent in dependents:
        if not is_terminating(dependent) and _awaits_adoption(dependent, stateful_set):
            return f"{dependent['kind']} {name_of(dependent)} is not yet adopted"
    return ""


def _awaits_adoption(dependent: Object, stateful_set: Object) -> bool:
    if any(owner["uid"] == uid_of(stateful_set) for owner in owners_of(dependent)):
        return False
    other = controller_of(dependent)
    return other is None or (other["kind"], other["name"]) == ("StatefulSet", name_of(stateful_set))


def was_orphaned(predecessor: Object, recorded: Sequence[str], found: Iterable[Object]) -> bool:
    """Whether the dependents show an orphaning delete, ours, and not the owner's plain one."""
    survivors = [obj for obj in found if uid_of(obj) in recorded]
    if any(o["uid"] == uid_of(predecessor) for obj in survivors for o in owners_of(obj)):
        return False
    return any(not controller_of(obj) and not is_terminating(obj) for obj in survivors)


def successor_of(predecessor: Object, templates: Sequence[Object], backup: str) -> Object:
    """A create has no precondition and may come late, so this one can delete no claim."""
    metadata = predecessor["metadata"]
    return {
        "metadata": {
            "name": metadata["name"],
            "namespace": metadata["namespace"],
            "labels": labels_of(predecessor),
            "annotations": {**annotations_of(predecessor), PROVISIONAL: backup},
        },
        "spec": {
            **copy.deepcopy(predecessor["spec"]),
            "volumeClaimTemplates": list(templates),
            RETENTION: RETAIN_ALL,
        },
    }


def with_rollout_held(successor: Object) -> Object:
    held = copy.deepcopy(successor)
    held["metadata"]["annotations"][ROLLOUT_HELD] = "true"
    held["spec"]["updateStrategy"] = {"type": "OnDelete"}
    return held


def altered_fields(sent: Object, admitted: Object) -> list[str]:
    """The parts of the spec that admission changed."""

    def comparable(stateful_set: Object) -> Object:
        spec = stateful_set["spec"]
        return {
            **spec,
            "volumeClaimTemplates": summary(spec["volumeClaimTemplates"]),
            RETENTION: None,
        }

    before, after = comparable(sent), comparable(admitted)
    return sorted(f"spec.{key}" for key in before | after if before.get(key) != after.get(key))


def summary(templates: Iterable[Object]) -> list[tuple[object, ...]]:
    return [
        (name_of(t), requested_bytes(t), class_of(t), t["spec"].get("volumeAttributesClassName"))
        for t in templates
    ]


def withholds_deletion(stateful_set: Object, templates: Sequence[Object]) -> bool:
    """A forced apply of the old manifest would delete the successor, and with it the claims."""
    # A driven TidbCluster is the set's manifest, and has the new values already.
    is_asked = wants_in(annotations_of(stateful_set)) or any(
        request.typed.given() for request in requests_of(stateful_set, ()).values()
    )
    is_driven = component_of(stateful_set) and not is_asked
    raised = raised_sizes(stateful_set)
    in_manifest = [
        (name, raised.get(str(name), size), *classes)
        for name, size, *classes in summary(templates_of(stateful_set).values())
    ]
    is_behind = manager_of(stateful_set) and not is_driven and summary(templates) != in_manifest
    return bool(deletes_claims(stateful_set) and is_behind)


def retention_after(predecessor: Object, templates: Sequence[Object]) -> Object:
    retention: Object = predecessor["spec"].get(RETENTION, RETAIN_ALL)
    withholds = withholds_deletion(predecessor, templates)
    return retention | {"whenDeleted": "Retain"} if withholds else retention


def correction(late: Object, current: Object) -> dict[str, object]:
    """JSON pointers that turn a successor made from an old backup into the current one."""
    immutable = ("selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates")
    kept = {key: value for key, value in late["spec"].items() if key in immutable}
    changed = {key: value for key, value in current["spec"].items() if key not in immutable}
    return {
        "/spec": {**kept, **changed},
        "/metadata/labels": labels_of(current),
        "/metadata/annotations": annotations_of(current),
    }
