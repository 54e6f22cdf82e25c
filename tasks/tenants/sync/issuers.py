"""Gives each TLS Secret one writer: kubetend, or the host's cert-manager.

cert-manager reissues a Secret that it did not write, so an Ingress whose Secret is a copy must not
ask it for one. Whichever of the two has written the Secret keeps it.
"""

from tasks.runtime.values.objects import Object
from tasks.tenants.clusters.cluster import TenantCluster
from tasks.tenants.clusters.host import Host
from tasks.tenants.mirrors import acme
from tasks.tenants.mirrors.kinds import INGRESS, SECRET
from tasks.tenants.names import Key
from tasks.tenants.tenant import Tenant


def secrets_to_issue(tenant: Tenant, key: Key, original: Object) -> list[Key]:
    """The Secrets that a site asks cert-manager for, and that could be copied instead."""
    if key.kind != INGRESS.kind or not (SECRET.is_on(tenant.policy) and acme.asks_issuer(original)):
        return []
    used = INGRESS.uses(original["spec"]).certificates
    return [Key(key.tenant, key.namespace, name, SECRET.kind) for name, _ in used]


def is_copied(host: Host, tenant: Tenant, cluster: TenantCluster, secret: Key) -> bool:
    """Whether kubetend writes that Secret, or is about to."""
    if occupant := host.occupant(secret):
        return host.is_ours(secret, occupant) and not acme.is_issued(occupant)
    original = cluster.find(SECRET.resource, secret.namespace, secret.name)
    if original is None or not SECRET.is_wanted(tenant, original, None, lambda _: True):
        return False
    return SECRET.refusal(tenant, original) is None


def dismiss(host: Host, secret: Key) -> None:
    """Remove the issuer from the copied Ingresses that name a Secret which is to be written."""
    for copy in host.beside(INGRESS, secret):
        if acme.asks_issuer(copy) and (SECRET.kind, secret.name) in INGRESS.needs(copy):
            host.kube.update(INGRESS.resource, acme.without_issuer(copy))
