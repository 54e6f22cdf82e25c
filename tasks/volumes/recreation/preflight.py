"""Checks, before a StatefulSet is deleted, that it could be created again."""

import secrets
from collections.abc import Sequence
from contextlib import suppress

import orjson

from tasks.runtime.errors import AlreadyExists, ApiError, Invalid, NotServed, Refused, Vetoed
from tasks.runtime.kube import Kube
from tasks.runtime.values import selectors
from tasks.runtime.values.objects import (
    QUOTAS,
    STATEFUL_SETS,
    Object,
    Resource,
    dig,
    finalizers_of,
    is_terminating,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.recreation import backups, rules

_SET_COUNT = "count/statefulsets.apps"


def check_writes(kube: Kube, backup: backups.Backup) -> None:
    try:
        backups.try_writes(kube, backup)
    except (Vetoed, Invalid) as error:
        raise Refused(f"A dry run of its backup failed. {error} Remove that cause.") from error


def check_successor(kube: Kube, stateful_set: Object, templates: Sequence[Object]) -> None:
    """Nothing is deleted that could not be created again."""
    if finalizers := finalizers_of(stateful_set):
        raise Refused(
            f"Its finalizer {finalizers[0]} would treat recreation as a real deletion. "
            "Remove it until the set is recreated."
        )
    if selectors.matches(
        stateful_set["spec"]["selector"], backups.labels_for(name_of(stateful_set))
    ):
        raise Refused(
            "Its selector requires no label, so it would adopt and discard our backup of it. "
            "Recreate it by hand."
        )
    namespace = namespace_of(stateful_set)
    successor = rules.successor_of(stateful_set, templates, "dry-run")
    # With all that is restored afterwards: a reference to an owner may need rights of its own.
    successor["spec"][rules.RETENTION] = rules.retention_after(stateful_set, templates)
    owners = [owner for owner in owners_of(stateful_set) if find_owner(kube, namespace, owner)]
    successor["metadata"]["ownerReferences"] = owners
    try:
        with suppress(AlreadyExists):  # for policies that go by the name
            kube.create(STATEFUL_SETS, successor, dry_run=True)
        altered = rules.altered_fields(successor, _admitted_under_another_name(kube, successor))
    except (Vetoed, Invalid) as error:
        if exceeds_set_quota(error) and _deletion_makes_room(kube, namespace):
            return  # the quota is checked last, so all else has passed
        raise Refused(f"It could not be created again. {error} Remove that cause.") from error
    if altered:
        raise Refused(
            f"Admission would change {' and '.join(altered)} if it were created again, which can "
            "restart every pod. Exempt it from that webhook or policy."
        )


def exceeds_set_quota(error: ApiError) -> bool:
    """Kubernetes gives a quota's refusal no code, only this text."""
    return "exceeded quota" in error.detail and _SET_COUNT in error.detail


def _deletion_makes_room(kube: Kube, namespace: str) -> bool:
    sets = sum(1 for _ in kube.list(STATEFUL_SETS, namespace))
    limits = (dig(quota, "spec", "hard", _SET_COUNT) for quota in kube.list(QUOTAS, namespace))
    return all(sets <= parse_bytes(limit) for limit in limits if limit is not None)


def _admitted_under_another_name(kube: Kube, successor: Object) -> Object:
    """Under its own name a dry run ends in AlreadyExists, and shows nothing of the result."""
    name = name_of(successor)
    other = f"{name[:40].rstrip('.-')}-{secrets.token_hex(4)}"
    renamed = {**successor, "metadata": {**successor["metadata"], "name": other}}
    admitted = orjson.dumps(kube.create(STATEFUL_SETS, renamed, dry_run=True))
    # A webhook may write the name into the spec.
    return dict(orjson.loads(admitted.replace(other.encode(), name.encode())))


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
