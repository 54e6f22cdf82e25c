"""The identity pin: the UID of a tenant's kube-system namespace, kept on the host.

A wrong or rebuilt cluster looks like a tenant that has deleted everything. The pin is a ConfigMap,
so it outlives Redis. Each copy repeats it, so it outlives that ConfigMap too.
"""

from contextlib import suppress

from tasks.runtime.context import Runtime
from tasks.runtime.errors import AlreadyExists, NotFound, Refused
from tasks.runtime.values.objects import CONFIG_MAPS, Object, annotations_of, dig
from tasks.tenants import names
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.host import Host

_FIELD = "clusterUID"


class IdentityChanged(Refused):
    """The tenant's kubeconfig leads to another cluster than before."""


class Pin:
    def __init__(self, runtime: Runtime, tenant: str) -> None:
        self._host = Host(runtime)
        self._tenant = tenant
        self._namespace = runtime.settings.home_namespace
        self._name = f"kubetend-tenant-{names.owner_label(self._host.installation, tenant)}"

    def verify(self, cluster: TenantCluster, *, record: bool = True) -> str:
        """The cluster's UID, if it is the pinned one. The first that is seen gets pinned."""
        seen = cluster.identity()
        pinned = self._recorded()
        if pinned is None:
            pinned = self._on_copies(seen) or seen
            if record:
                with suppress(AlreadyExists):
                    self._host.kube.create(CONFIG_MAPS, self._record(pinned))
                pinned = self._recorded()
        if seen != pinned:
            raise IdentityChanged(
                f"Tenant {self._tenant} is not the cluster that it was: its kube-system namespace "
                f"has UID {seen}, not {pinned}. Nothing is synced or deleted. Correct its "
                f"kubeconfig or, if it was rebuilt, run `kubetend tenants repin {self._tenant} "
                f"{seen}`; patrols then delete the copies of objects that it no longer has."
            )
        return seen

    def move(self, uid: str) -> None:
        record = self._find()
        if record is None:
            raise Refused(
                f"Tenant {self._tenant} has no pin in namespace {self._namespace}. Check its name, "
                "and that `home_namespace` and `tenants.installation` are the fleet's."
            )
        self._host.kube.patch(CONFIG_MAPS, record, {"data": {_FIELD: uid}})

    def remove(self) -> bool:
        if record := self._find():
            with suppress(NotFound):
                self._host.kube.delete(CONFIG_MAPS, record)
        return record is not None

    def _find(self) -> Object | None:
        return self._host.kube.find(CONFIG_MAPS, self._namespace, self._name)

    def _recorded(self) -> str | None:
        record = self._find()
        return None if record is None else dig(record, "data", _FIELD) or "none"

    def _on_copies(self, seen: str) -> str | None:
        """Another cluster's UID, if any copy came from one."""
        copies = self._host.search_all(self._tenant)
        uids = (annotations_of(c).get(names.CLUSTER_UID) for c in copies)
        return next((uid for uid in uids if uid and uid != seen), None)

    def _record(self, uid: str) -> Object:
        labels = {names.INSTALLATION: self._host.installation}
        return {
            "metadata": {"name": self._name, "namespace": self._namespace, "labels": labels},
            "data": {"tenant": self._tenant, _FIELD: uid},
        }
