"""Deletes copies, and has their backends follow them as they come and go."""

from collections.abc import Iterator
from functools import partial

from tasks.runtime.context import Runtime
from tasks.runtime.system import Job
from tasks.runtime.values.objects import Object, name_of
from tasks.tenants import names, rules
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.mirrors.contract import Need
from tasks.tenants.mirrors.kinds import ENDPOINT_SLICE, MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.state import State
from tasks.tenants.sync.shared_lists import SharedLists
from tasks.tenants.tenant import Tenant


class Removal:
    def __init__(
        self, runtime: Runtime, tenant: Tenant, cluster: TenantCluster, downward: Job
    ) -> None:
        self._runtime = runtime
        self._tenant = tenant
        self._cluster = cluster
        self._downward = downward
        self._host = Host(runtime)

    def delete_if_stale(self, key: Key, copy: Object) -> bool:
        """Delete a copy whose original is gone, or which nothing needs, by live reads alone.

        UIDs are never reused and a copy never changes its original, so a stalled worker's answer
        about an original stays right. A backend that is needed again meanwhile is made again. The
        cluster's identity is checked before and after the reads.
        """
        mirror, tenant = MIRRORS[key.kind], self._tenant
        pin = Pin(self._runtime, tenant.name)
        pin.verify(self._cluster)
        original = self._cluster.find(mirror.resource, key.namespace, key.name)
        if original and rules.is_copy_of(original, copy):
            needed = partial(SharedLists(self._runtime).is_needed, tenant, key)
            if mirror.is_wanted(tenant, original, copy, needed):
                return False
        pin.verify(self._cluster)
        if deleted := self._host.delete(key, copy):
            self.follow(key, copy, None)
        return deleted

    def follow(self, key: Key, before: Object | None, after: Object | None) -> None:
        """Give a pass to each backend that a copy has begun or ceased to refer to."""
        mirror = MIRRORS[key.kind]
        had, has = (mirror.needs(copy) if copy else set() for copy in (before, after))
        if had == has:
            return
        released = list(self._keys(key, had - has, on_host=True))
        State(self._runtime).note_deleted(key.tenant, (each.local for each in released))
        gained = self._keys(key, has - had, on_host=False)
        self._runtime.ledger.add(self._downward, map(str, [*released, *gained]))

    def _keys(self, key: Key, needs: set[Need], *, on_host: bool) -> Iterator[Key]:
        for kind, name in sorted(needs):
            if not MIRRORS[kind].is_on(self._tenant.policy):
                continue
            found = [name]
            if kind == ENDPOINT_SLICE.kind:
                slices = (
                    self._host.slices_of(key)
                    if on_host
                    else self._cluster.labelled(
                        ENDPOINT_SLICE.resource, key.namespace, f"{names.SERVICE_NAME}={name}"
                    )
                )
                found = [name_of(each) for each in slices]
            yield from (Key(key.tenant, key.namespace, each, kind) for each in found)
