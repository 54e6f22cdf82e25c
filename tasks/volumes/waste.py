"""Finds the claims that no workload uses. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.clock import format_duration, parse_time
from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    STATEFUL_SETS,
    Object,
    annotations_of,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import format_size, plural
from tasks.volumes import codes
from tasks.volumes.annotations import MOVES
from tasks.volumes.claims import capacity_bytes, is_bound
from tasks.volumes.deploys.managers import manager_of
from tasks.volumes.inventory import Inventory
from tasks.volumes.statefulsets import controller_of, ordinal_in, ordinals_of

_USERS = (PODS, STATEFUL_SETS)  # without Deployments and CronJobs, the report says so
_NAME_LABELS = ("app.kubernetes.io/instance", "app.kubernetes.io/name", "app")
_MOST_NAMED = 5


def unused_claims(inventory: Inventory, now: float) -> Iterator[Finding]:
    """One finding for each former owner, about its first claim."""
    by_owner: dict[tuple[str, str], list[Object]] = defaultdict(list)
    for claim, owner in ownerless_claims(inventory):
        namespace = namespace_of(claim)
        is_known = all(inventory.source.coverage.knows(r.kind, namespace) for r in _USERS)
        if is_known and not inventory.users_of(claim):
            by_owner[namespace, owner].append(claim)
    for (_, owner), claims in by_owner.items():
        names = ", ".join(map(name_of, claims[:_MOST_NAMED])) + ", ..." * bool(claims[_MOST_NAMED:])
        born = min(parse_time(c["metadata"]["creationTimestamp"]) or now for c in claims)
        yield codes.UNUSED.about(
            ObjectRef.of(claims[0]),
            f"No workload uses {plural(len(claims), 'claim')} {owner}: {names}. That is "
            f"{format_size(sum(map(capacity_bytes, claims)))}, and the oldest is "
            f"{format_duration(now - born)} old.",
        )


def ownerless_claims(inventory: Inventory) -> Iterator[tuple[Object, str]]:
    """The claims that are unused unless a pod mounts them, each with its former owner."""
    sets = {
        (namespace_of(claim), name_of(claim)): found
        for found in inventory.every(STATEFUL_SETS)
        for claim in inventory.named_like(found)
    }
    for claim in sorted(inventory.every(CLAIMS), key=name_of):
        place = namespace_of(claim), name_of(claim)
        is_named = place in inventory.named_by_workloads or MOVES in labels_of(claim)
        is_idle = is_bound(claim) and not (is_named or is_terminating(claim))
        if is_idle and (owner := _former_owner(claim, sets.get(place))):
            yield claim, owner


def _former_owner(claim: Object, stateful_set: Object | None) -> str:
    """Empty if it still has one: an operator, or a replica whose pod is about to come back."""
    if stateful_set:
        ordinal = ordinal_in(name_of(claim), name_of(claim).rpartition("-")[0])
        is_current = ordinal is not None and ordinal in ordinals_of(stateful_set)
        return "" if is_current else f"left by a scale-down of StatefulSet {name_of(stateful_set)}"
    if controller_of(claim):
        return ""
    if release := annotations_of(claim).get("meta.helm.sh/release-name"):
        return f"of Helm release {release}"
    name = next(filter(None, map(labels_of(claim).get, _NAME_LABELS)), None)
    if name and re.fullmatch(rf".+-{re.escape(name)}-[0-9]+", name_of(claim)):
        return f"of the former StatefulSet {name}"
    if manager := manager_of(claim):
        return f"made by {manager}"
    return f"labelled for {name}" if name else "with no known owner"
