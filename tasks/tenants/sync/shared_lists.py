"""What the passes of one message, which is one tenant's, need to list only once."""

import threading
import time
from collections import Counter

from tasks.runtime.context import Runtime
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.exposure import Exposure
from tasks.tenants.mirrors.contract import Mirror, Need
from tasks.tenants.mirrors.kinds import ENDPOINT_SLICE
from tasks.tenants.names import Key
from tasks.tenants.state import State
from tasks.tenants.sync.arbitration import Others
from tasks.tenants.sync.backends import Backends
from tasks.tenants.sync.withholding import read_exposure
from tasks.tenants.tenant import Tenant

# A tenant that its last patrol found this far below its quota is not counted again.
_SURE_ROOM = 10_000


class SharedLists:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._host = Host(runtime)
        self._lock = threading.Lock()
        self._others: tuple[float, Others] | None = None
        self._needs: dict[str, set[Need]] = {}
        self._copies: Counter[str] = Counter()
        self._backends: Backends | None = None
        self._tenant: Tenant | None = None
        self._exposure: Exposure | None = None

    def with_classes(self, tenant: Tenant) -> Tenant:
        with self._lock:
            self._tenant = self._tenant or self._host.with_classes(tenant)
            return self._tenant

    def exposure(self, tenant: Tenant, cluster: TenantCluster) -> Exposure:
        with self._lock:
            self._exposure = self._exposure or read_exposure(self._host, tenant, cluster)
            return self._exposure

    def others(self, tenant: Tenant, since: float = 0.0) -> Others:
        """From a list that began after `since`, on the monotonic clock."""
        with self._lock:
            if self._others is None or self._others[0] <= since:
                self._others = (time.monotonic(), Others.read(self._runtime, tenant))
            return self._others[1]

    def is_needed(self, tenant: Tenant, key: Key, need: Need) -> bool:
        """Whether a copy beside this key's has that need."""
        if need[0] == ENDPOINT_SLICE.kind:
            return self._host.has_service(key, need[1])
        with self._lock:
            if key.namespace not in self._needs:
                self._needs[key.namespace] = self._host.needs(tenant, key)
            return need in self._needs[key.namespace]

    def take_room(self, tenant: Tenant, mirror: Mirror) -> bool:
        """Counts one more copy, if the quota allows it."""
        with self._lock:
            if mirror.kind not in self._copies:
                self._copies[mirror.kind] = self._count(tenant, mirror)
            self._copies[mirror.kind] += 1
            return self._copies[mirror.kind] <= tenant.policy.max_objects

    def backends(self, tenant: Tenant) -> Backends:
        with self._lock:
            settings = directory_of(self._runtime).settings
            self._backends = self._backends or Backends(self._host.kube, tenant.policy, settings)
            return self._backends

    def _count(self, tenant: Tenant, mirror: Mirror) -> int:
        last = State(self._runtime).result(tenant.name)
        known = last.copied.get(mirror.kind, 0)
        if last.health == "healthy" and known + _SURE_ROOM <= tenant.policy.max_objects:
            return known
        return sum(1 for _ in self._host.labelled(mirror, tenant.name, whole=False))
