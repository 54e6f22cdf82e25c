"""Takes copies, or some of their paths, out of service."""

from collections.abc import Collection

from tasks.runtime import errors
from tasks.runtime.values.objects import Object, name_of, namespace_of
from tasks.tenants import rules
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.host import Host
from tasks.tenants.exposure import Exposure
from tasks.tenants.mirrors.contract import Site
from tasks.tenants.mirrors.kinds import MIRRORS, SITES
from tasks.tenants.names import Key
from tasks.tenants.paths import Path
from tasks.tenants.tenant import Tenant


def read_exposure(host: Host, tenant: Tenant, cluster: TenantCluster) -> Exposure:
    """Sites of any kind and namespace can share a host name, so this lists them all."""
    exposure = Exposure(tenant)
    for site in SITES:
        if not (site.is_on(tenant.policy) and cluster.serves(site.resource)):
            continue
        copies: dict[Key, Object] = {}
        for obj in host.labelled(site, tenant.name):
            if key := rules.own_origin(tenant.installation, obj):
                obj["metadata"].pop("managedFields", None)
                exposure.add_copy(site, key, copies.setdefault(key, obj))
        for page in cluster.pages(site.resource):
            for original in page:
                key = Key(tenant.name, namespace_of(original), name_of(original), site.kind)
                copy, in_scope = copies.pop(key, None), host.serves(key.host_namespace)
                if site.is_wanted(tenant, original, copy, lambda _: False):
                    exposure.add_original(site, key, original, copy, in_scope=in_scope)
    return exposure


def withhold(
    host: Host, key: Key, copy: Object, paths: Collection[Path] | None = None
) -> Object | None:
    """The copy without those paths, by default all. It keeps its host names, so that no other
    owner takes them meanwhile. A Service, or a site that the host will not update, is deleted."""
    if not host.owns_namespace(key):
        return copy
    if isinstance(site := MIRRORS[key.kind], Site):
        if (trimmed := site.without(copy, site.paths(copy) if paths is None else paths)) is copy:
            return copy
        try:
            return host.kube.update(site.resource, trimmed)
        except errors.NotFound:
            return None
        except (errors.Invalid, errors.Vetoed, errors.ServerError):
            pass
    return None if host.delete(key, copy) else copy
