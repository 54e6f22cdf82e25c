"""The upward pass over one site: its copy's status and transparent keys go to the tenant."""

from tasks.runtime import errors
from tasks.runtime.context import Runtime
from tasks.runtime.outcome import Outcome, done
from tasks.runtime.retry import read_modify_write
from tasks.tenants import findings, rules
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.mirrors.contract import Site
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.names import Key
from tasks.tenants.tenant import Tenant


def sync_up(runtime: Runtime, tenant: Tenant, cluster: TenantCluster, key: Key) -> Outcome:
    return read_modify_write(lambda: _pass(runtime, tenant, cluster, key), on=errors.Conflict)


def _pass(runtime: Runtime, tenant: Tenant, cluster: TenantCluster, key: Key) -> Outcome:
    """It reads its target first, so that a stale source cannot overwrite it."""
    site, host = MIRRORS[key.kind], Host(runtime)
    if not isinstance(site, Site):
        return done("nothing of this kind goes up")
    original = cluster.find(site.resource, key.namespace, key.name)
    copy = rules.serving(host.occupant(key)) if original else None
    if not (original and copy and host.is_ours(key, copy)):
        return done()
    if not rules.is_copy_of(original, copy):
        return findings.stale(key, original, copy)
    metadata = rules.metadata_up(tenant, original, copy)
    status = site.status_up(tenant, original, copy)
    if not (metadata or status):
        return done()
    Pin(runtime, tenant.name).verify(cluster)
    if not host.owns_namespace(key):
        return findings.refusal(key, rules.namespace_taken(key.host_namespace))
    if metadata:
        original = cluster.add_metadata(site.resource, original, metadata)
    if status:
        cluster.set_status(site.resource, original, status)
    return done(f"updated the tenant's {site.resource.kind}")
