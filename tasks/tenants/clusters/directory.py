"""Who the tenants are now, and a client for each. Nothing here needs a restart."""

import hashlib
import os
import threading
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary, proxy

import structlog
from pydantic import ValidationError

from tasks.runtime.config import documents
from tasks.runtime.config.loading import CONFIG_VARIABLE, ENV_PREFIX
from tasks.runtime.config.validation import explain
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, KubetendError, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.settings import base_folder
from tasks.runtime.values import dns
from tasks.runtime.values.objects import Object, uid_of
from tasks.tenants import names
from tasks.tenants.clusters import kubeconfigs
from tasks.tenants.clusters.cluster import TenantCluster, TenantError
from tasks.tenants.settings import TenantsSettings
from tasks.tenants.tenant import Tenant, from_settings, from_virtual_cluster, is_serving

log = structlog.get_logger()

# How long a process trusts what it read of VirtualClusters and Secrets. A patrol reads afresh.
_TRUSTED_FOR = 5.0
_RELOADED = ("clusters", "defaults", "virtual_clusters", "virtual_cluster_policies")


@dataclass
class _Connection:
    cluster: TenantCluster
    fingerprint: object
    checked: float


class Directory:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.RLock()
        self._settings = runtime.settings.section(TenantsSettings)
        self._file_version: object = None
        self._virtual_clusters: list[Object] = []
        self._tenants: dict[str, Tenant] = {}
        self._expires = 0.0
        self._connections: dict[str, _Connection] = {}
        # Why the VirtualClusters could not be listed. Those last seen then still count.
        self.incomplete: KubetendError | None = None

    @property
    def settings(self) -> TenantsSettings:
        with self._lock:
            if path := os.environ.get(CONFIG_VARIABLE):
                self._follow_file(Path(path))
            return self._settings

    def tenants(self, *, fresh: bool = False) -> dict[str, Tenant]:
        with self._lock:
            settings = self.settings
            if fresh or time.monotonic() > self._expires:
                self._tenants = self._gather(settings)
                self._expires = time.monotonic() + _TRUSTED_FOR
                for name in self._connections.keys() - self._tenants.keys():
                    del self._connections[name]
            return self._tenants

    def all_tenants(self) -> dict[str, Tenant]:
        """For callers that conclude something from a tenant's absence."""
        tenants = self.tenants(fresh=True)
        if self.incomplete:
            raise self.incomplete
        return tenants

    def find(self, name: str) -> Tenant | None:
        return self.tenants().get(name) or self.all_tenants().get(name)

    def connect(self, tenant: Tenant, *, fresh: bool = False) -> TenantCluster:
        """The same client for as long as the kubeconfig stays the same."""
        if not dns.is_label(tenant.host_namespace("x")):
            raise TenantError(
                f"Tenant {tenant.name}: no namespace's name can begin with that. "
                "Give its VirtualCluster a name without dots."
            )
        known, now, host = self._connections.get(tenant.name), time.monotonic(), self._runtime.kube
        if known and not fresh and now < known.checked + _TRUSTED_FOR:
            return known.cluster
        try:
            digest = hashlib.sha256(kubeconfigs.read(host, tenant.kubeconfig)).digest()
        except KubetendError as error:
            raise TenantError(f"Tenant {tenant.name}: {error}") from error
        fingerprint = (tenant.kubeconfig, tenant.context, digest)
        if known and known.fingerprint == fingerprint:
            cluster = known.cluster
        else:
            load = partial(kubeconfigs.load, host, tenant.kubeconfig, tenant.context)
            limits = self._runtime.settings.kube.model_copy(
                update={"timeout": self._settings.timeout}
            )
            cluster = TenantCluster(tenant.name, Kube(load, limits, patient=host.transport.patient))
        with self._lock:
            self._connections[tenant.name] = _Connection(cluster, fingerprint, now)
        return cluster

    def _gather(self, settings: TenantsSettings) -> dict[str, Tenant]:
        home = self._runtime.settings.home_namespace
        tenants = {each.name: from_settings(each, settings, home) for each in settings.clusters}
        self.incomplete = None
        if settings.virtual_clusters:
            self._list_virtual_clusters()
            for obj in self._virtual_clusters:
                tenant = from_virtual_cluster(obj, settings)
                if dns.is_name(tenant.name):
                    tenants.setdefault(tenant.name, tenant)
        return tenants

    def _list_virtual_clusters(self) -> None:
        """Oldest first, so that a newcomer cannot take a key by writing it into its status."""
        kube, scopes = self._runtime.kube, self._runtime.settings.scopes
        try:
            found = [obj for scope in scopes for obj in kube.list(names.VIRTUAL_CLUSTERS, scope)]
        except NotServed:
            found = []
        except KubetendError as error:
            self.incomplete = error
            return
        self._virtual_clusters = sorted(
            filter(is_serving, found),
            key=lambda obj: (obj["metadata"]["creationTimestamp"], uid_of(obj)),
        )

    def _follow_file(self, path: Path) -> None:
        try:
            status = path.stat()
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            if version != self._file_version:
                self._file_version = version
                self._settings = _reloaded(self._settings, path)
                self._expires = 0.0
        except FileNotFoundError:
            pass  # an editor is replacing it
        except (OSError, KubetendError) as error:
            log.warning("settings not reloaded; the last good ones hold", error=error)


def _reloaded(current: TenantsSettings, path: Path) -> TenantsSettings:
    """The tenants and policies that the file now has, except where a variable outranks it."""
    variable = f"{ENV_PREFIX}TENANTS"
    overridden = {
        name.split("__")[1].lower()
        for name, value in os.environ.items()
        if value and name.startswith(f"{variable}__")
    }
    if os.environ.get(variable) or not path.is_file():  # a pipe can be read only once
        return current
    found = documents.read_documents(path, limit=4 * documents.MIB)
    if not found:
        return current  # it is being written
    if len(found) > 1 or not isinstance(found[0], dict):
        raise BadInput(f"{path} does not hold one document of settings. Correct it.")
    token = base_folder.set(path.parent)
    try:
        latest = TenantsSettings.model_validate(found[0].get(TenantsSettings.key) or {})
    except ValidationError as error:
        raise explain(error, TenantsSettings, f"Settings ({path}): tenants") from None
    finally:
        base_folder.reset(token)
    changes = {name: getattr(latest, name) for name in _RELOADED if name not in overridden}
    return current.model_copy(update=changes)


_directories: WeakKeyDictionary[Runtime, Directory] = WeakKeyDictionary()


def directory_of(runtime: Runtime) -> Directory:
    if runtime not in _directories:
        _directories.setdefault(runtime, Directory(proxy(runtime)))
    return _directories[runtime]
