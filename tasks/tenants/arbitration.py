"""Gives each host name to one owner, using nothing but the host's own Ingresses.

Where two tenants' domains overlap, a pass takes a name in three steps:

1. It writes a reservation on its copy, or on a placeholder if there is no copy yet.
2. It lists everybody else's Ingresses. It gives up if one serves the name, and erases any rival
   reservation, with that rival's resourceVersion.
3. It writes the real spec, with the resourceVersion from step 1.

Of two rivals, the later to reserve sees the other in step 2. Either that one has finished, or
the erasure makes its step 3 fail, however long it was paused. A late create serves nothing.
"""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tasks.runtime.errors import KubetendError, NotFound
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    INGRESSES,
    Object,
    annotations_of,
    labels_of,
    name_of,
    namespace_of,
)
from tasks.tenants import hostnames, names, rules
from tasks.tenants.hostnames import HostIndex
from tasks.tenants.rules import Refusal
from tasks.tenants.tenant import Tenant


@dataclass
class Others:
    """What one list showed of the host's Ingresses that are not one tenant's copies."""

    served: HostIndex[str] = field(default_factory=HostIndex)
    reserved: HostIndex[Object] = field(default_factory=HostIndex)
    # Those that may lie in the tenant's host namespaces, by namespace and name.
    nearby: dict[tuple[str, str], Object] = field(default_factory=dict)

    @classmethod
    def read(cls, kube: Kube, tenant: Tenant) -> "Others":
        others, prefix = cls(), f"{tenant.name}-"[:57]
        for obj in kube.list(INGRESSES, labels=f"{names.OWNER}!={tenant.owner}"):
            obj["metadata"].pop("managedFields", None)
            if namespace_of(obj).startswith(prefix):
                others.nearby[namespace_of(obj), name_of(obj)] = obj
            if not is_syncers(tenant, obj):
                holder = f"{namespace_of(obj)}/{name_of(obj)}"
                others.served.add(hostnames.served_by(obj["spec"]), holder)
                others.reserved.add(rules.reserved_by(obj), obj)
        return others

    def refusal(self, hosts: Iterable[str]) -> Refusal | None:
        taken = self.served.colliding(hosts)
        return rules.host_taken(*taken[0]) if taken else None


def is_syncers(tenant: Tenant, obj: Object) -> bool:
    """Whether VirtualCluster's own syncer made this copy for the tenant."""
    origin = rules.origin_of(obj)
    is_tenants = origin is not None and origin.tenant == tenant.name
    return is_tenants and not labels_of(obj).keys() & {names.INSTALLATION, names.OWNER}


class Lookout:
    """Caches the list of other owners' Ingresses for one message, which is one tenant's."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._lock = threading.Lock()
        self._latest: tuple[float, Others] | None = None

    def others(self, tenant: Tenant, since: float = 0.0) -> Others:
        """From a list that began after `since`, on the monotonic clock."""
        with self._lock:
            if self._latest is None or self._latest[0] <= since:
                self._latest = (time.monotonic(), Others.read(self._kube, tenant))
            return self._latest[1]


def is_contested(tenant: Tenant, hosts: set[str], tenants: Iterable[Tenant]) -> bool:
    rivals = (other for other in tenants if other.name != tenant.name)
    return any(hostnames.could_collide(rival, host) for rival in rivals for host in hosts)


def reserve(kube: Kube, wanted: Object, copy: Object | None, hosts: set[str]) -> Object:
    reservation = {names.RESERVED_HOSTS: " ".join(sorted(hosts))}
    if copy is not None:
        if set(rules.reserved_by(copy)) == hosts:
            return copy
        return kube.patch(INGRESSES, copy, {"metadata": {"annotations": reservation}})
    kube.create(INGRESSES, wanted, dry_run=True)  # no placeholder for what the host would reject
    placeholder = rules.placeholder_for(wanted)
    annotations_of(placeholder).update(reservation)
    return kube.create(INGRESSES, placeholder)


def clear_rivals(kube: Kube, others: Others, ours: Object, *, patient: bool) -> None:
    """Erase rival reservations. Wait for an older one, so that two never take turns erasing."""
    colliding = others.reserved.colliding(rules.reserved_by(ours))
    rivals = {_seniority(rival): rival for _, rival in colliding}
    if patient and rivals and min(rivals) < _seniority(ours):
        raise KubetendError(f"Another tenant is just taking the host {colliding[0][0]}.")
    for rival in rivals.values():
        erase(kube, rival)


def withdraw(kube: Kube, copy: Object) -> None:
    """Remove the reservation of a copy that has been refused."""
    if rules.is_placeholder(copy):
        with suppress(NotFound):
            kube.delete(INGRESSES, copy, unchanged=True)
    elif rules.reserved_by(copy):
        erase(kube, copy)


def erase(kube: Kube, obj: Object) -> None:
    with suppress(NotFound):
        kube.patch(INGRESSES, obj, {"metadata": {"annotations": {names.RESERVED_HOSTS: None}}})


def _seniority(obj: Object) -> tuple[str, str, str]:
    return obj["metadata"]["creationTimestamp"], namespace_of(obj), name_of(obj)
