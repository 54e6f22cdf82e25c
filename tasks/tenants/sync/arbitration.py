"""Gives each claim to one owner, using nothing but the host's own Ingresses and routes.

Where two tenants could ask for one name, a pass takes a name in three steps:

1. It writes a reservation on its copy, or on a placeholder if there is no copy yet.
2. It lists everybody else's objects. It gives up if one has the name, and erases any rival
   reservation, with that rival's resourceVersion.
3. It writes the real spec, with the resourceVersion from step 1.

Of two rivals, the later to reserve sees the other in step 2. Either that one has finished, or
the erasure makes its step 3 fail, however long it was paused. A late create serves nothing.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, NotFound, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import (
    INGRESSES,
    NAMESPACES,
    Object,
    Resource,
    annotations_of,
    dig,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.tenants import claims, names, rules
from tasks.tenants.claims import ClaimIndex
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.rights import may_list
from tasks.tenants.mirrors import acme, httproute
from tasks.tenants.mirrors.contract import Site
from tasks.tenants.mirrors.kinds import HTTP_ROUTE, INGRESS, MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.rules import Refusal
from tasks.tenants.tenant import Tenant


class Others:
    """What one list showed of the host's Ingresses and routes that are not one tenant's copies."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._held: ClaimIndex[tuple[str, str]] = ClaimIndex()  # a namespace and a description
        self.within_reach = False  # one of them has a name that the tenant could have too
        self.reserved: ClaimIndex[Object] = ClaimIndex()
        # Those that may lie in the tenant's host namespaces, by kind, namespace and name.
        self.nearby: dict[tuple[str, str, str], Object] = {}
        self.syncers: list[Object] = []  # the Ingresses that VirtualCluster copied for the tenant

    @classmethod
    def read(cls, runtime: Runtime, tenant: Tenant, *, copies: bool = True) -> "Others":
        """Without `copies`, only the host's own objects."""
        others, kube = cls(tenant), runtime.kube
        labels = f"{names.OWNER}!={tenant.owner}" if copies else f"!{names.OWNER}"
        required = directory_of(runtime).settings.requires_routes
        hostless = []
        for obj in kube.list(INGRESSES, labels=labels):
            others.add(obj, is_solver=_is_tenants_solver(kube, tenant, obj))
        for resource in names.ROUTES:
            for obj in _where_allowed(kube, resource, labels, required=required):
                others.add(obj, is_solver=_is_tenants_solver(kube, tenant, obj))
                if not dig(obj, "spec", "hostnames"):
                    hostless.append(obj)
        if hostless:
            listed = _where_allowed(kube, names.GATEWAYS, "", required=required)
            gateways = {f"{namespace_of(each)}/{name_of(each)}": each for each in listed}
            for obj in hostless:
                others._hold(obj, set(httproute.listener_hosts(obj, gateways)))
        return others

    def add(self, obj: Object, *, is_solver: bool = False) -> None:
        obj["metadata"].pop("managedFields", None)
        kind, namespace = obj["kind"].lower(), namespace_of(obj)
        if namespace.startswith(self._tenant.namespace_prefix):
            self.nearby[kind, namespace, name_of(obj)] = obj
        if kind == INGRESS.kind and rules.is_syncers(self._tenant, obj):
            self.syncers.append(obj)
        elif not is_solver:
            self._hold(obj, (INGRESS if kind == INGRESS.kind else HTTP_ROUTE).claims(obj))
            if kind in MIRRORS:
                self.reserved.add(rules.reserved_by(obj), obj)

    def holders(self, key: Key, claimed: Iterable[str]) -> list[tuple[str, str]]:
        """Each claim that another owner has, with that object. In one namespace, two objects that
        name the same backend mean the same one."""
        return [
            (claim, holder)
            for claim, (namespace, holder) in self._held.colliding(claimed)
            if not (claims.is_joined(claim) and namespace == key.host_namespace)
        ]

    def refusal(self, key: Key, claimed: Iterable[str]) -> Refusal | None:
        taken = self.holders(key, claimed)
        return rules.claim_taken(*taken[0]) if taken else None

    def _hold(self, obj: Object, held: set[str]) -> None:
        self.within_reach |= any(claims.could_collide(self._tenant, claim) for claim in held)
        kind = "" if obj["kind"] == INGRESSES.kind else f"{obj['kind']} "
        self._held.add(held, (namespace_of(obj), f"{kind}{namespace_of(obj)}/{name_of(obj)}"))


def _where_allowed(
    kube: Kube, resource: Resource, labels: str, *, required: bool
) -> Iterator[Object]:
    """Where a setting requires the permission, the lack of it is an error."""
    with suppress(NotServed):
        if required or may_list(kube, resource):
            yield from kube.list(resource, labels=labels)


def _is_tenants_solver(kube: Kube, tenant: Tenant, obj: Object) -> bool:
    """Another tenant's copy may have the solver's label too, and a namespace that begins alike."""
    if not acme.is_solver(obj) or names.OWNER in labels_of(obj):
        return False
    if not namespace_of(obj).startswith(tenant.namespace_prefix):
        return False
    namespace = kube.find(NAMESPACES, None, namespace_of(obj))
    return namespace is not None and annotations_of(namespace).get(names.CLUSTER) == tenant.name


def is_contested(tenant: Tenant, claimed: set[str], tenants: Iterable[Tenant]) -> bool:
    rivals = (other for other in tenants if other.name != tenant.name)
    return any(claims.could_collide(rival, claim) for rival in rivals for claim in claimed)


def reserve(
    kube: Kube, site: Site, wanted: Object, copy: Object | None, claimed: set[str]
) -> Object:
    reservation = {names.RESERVED_HOSTS: " ".join(sorted(claimed))}
    if copy is not None:
        if set(rules.reserved_by(copy)) == claimed:
            return copy
        return kube.patch(site.resource, copy, {"metadata": {"annotations": reservation}})
    kube.create(site.resource, wanted, dry_run=True)  # no placeholder for what the host rejects
    placeholder = site.placeholder_for(wanted)
    annotations_of(placeholder).update(reservation)
    return kube.create(site.resource, placeholder)


def clear_rivals(kube: Kube, others: Others, ours: Object, *, patient: bool) -> None:
    """Erase rival reservations. Wait for an older one, so that two never take turns erasing."""
    colliding = others.reserved.colliding(rules.reserved_by(ours))
    rivals = {_seniority(rival): rival for _, rival in colliding}
    if patient and rivals and min(rivals) < _seniority(ours):
        raise KubetendError(f"Another tenant is just taking {claims.shown(colliding[0][0])}.")
    for rival in rivals.values():
        erase(kube, rival)


def withdraw(kube: Kube, copy: Object) -> None:
    """Remove the reservation of a copy that has been refused."""
    if rules.is_placeholder(copy):
        with suppress(NotFound):
            kube.delete(_resource_of(copy), copy, unchanged=True)
    elif rules.reserved_by(copy):
        erase(kube, copy)


def erase(kube: Kube, obj: Object) -> None:
    changes = {"metadata": {"annotations": {names.RESERVED_HOSTS: None}}}
    with suppress(NotFound):
        kube.patch(_resource_of(obj), obj, changes)


def _resource_of(obj: Object) -> Resource:
    return MIRRORS[obj["kind"].lower()].resource


def _seniority(obj: Object) -> tuple[str, ...]:
    return obj["metadata"]["creationTimestamp"], namespace_of(obj), name_of(obj), obj["kind"]
