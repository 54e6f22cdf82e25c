"""Checks, before a StatefulSet is deleted, that it could be created again."""

from collections.abc import Sequence
from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, Invalid, NotServed, Refused, Vetoed
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    STATEFUL_SETS,
    Object,
    Resource,
    is_terminating,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from tasks.volumes.recreation import backups, rules
from tasks.volumes.statefulsets import selects


def check_successor(kube: Kube, stateful_set: Object, templates: Sequence[Object]) -> None:
    """Nothing is deleted that could not be created again."""
    if finalizers := stateful_set["metadata"].get("finalizers"):
        raise Refused(
            f"Its finalizer {finalizers[0]} would treat recreation as a real deletion. "
            "Remove it for the length of the job."
        )
    if selects(stateful_set, backups.labels_for(name_of(stateful_set))):
        raise Refused(
            "Its selector requires no label, so it would adopt and discard our backup of it. "
            "Recreate it by hand."
        )
    try:
        for owner in owners_of(stateful_set):
            find_owner(kube, namespace_of(stateful_set), owner)
        # "Already exists" comes last, after validation and admission have passed.
        with suppress(AlreadyExists):
            successor = rules.successor_of(stateful_set, templates, "dry-run")
            kube.create(STATEFUL_SETS, successor, dry_run=True)
    except (Vetoed, Invalid) as error:
        # The set that fills this quota is the one that will make room.
        if "exceeded quota" not in error.detail or "count/statefulsets" not in error.detail:
            raise Refused(
                f"It could not be created again. {error} Remove that cause and ask again."
            ) from error


def find_owner(kube: Kube, namespace: str, reference: Object) -> Object | None:
    """The owner that a reference names, if that very object exists and is staying."""
    group, _, version = reference["apiVersion"].rpartition("/")
    path = f"/apis/{group}/{version}" if group else "/api/v1"
    try:
        served = kube.read(f"look up {reference['kind']}", path)["resources"]
    except NotServed:
        return None
    for each in served:
        if each["kind"] == reference["kind"] and "/" not in each["name"]:
            resource = Resource(group, version, each["name"], each["kind"], each["namespaced"])
            owner = kube.find(resource, namespace, reference["name"])
            if owner and uid_of(owner) == reference["uid"] and not is_terminating(owner):
                return owner
    return None
