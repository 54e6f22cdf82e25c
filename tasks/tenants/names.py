"""Names and marks. Those under tenancy.x-k8s.io are VirtualCluster's."""

import hashlib
from typing import NamedTuple

from tasks.runtime.dns import LONGEST_LABEL, is_name
from tasks.runtime.errors import BadInput
from tasks.runtime.objects import Object, Resource, dig, name_of, namespace_of, uid_of

VIRTUAL_CLUSTERS = Resource("tenancy.x-k8s.io", "v1alpha1", "virtualclusters", "VirtualCluster")

TENANCY = "tenancy.x-k8s.io"
TRANSPARENCY = f"transparency.{TENANCY}"
CLUSTER = f"{TENANCY}/cluster"
NAMESPACE = f"{TENANCY}/namespace"
UID = f"{TENANCY}/uid"
OWNER_REFERENCES = f"{TENANCY}/ownerReferences"
VC_NAME = f"{TENANCY}/vcname"
VC_NAMESPACE = f"{TENANCY}/vcnamespace"
VC_UID = f"{TENANCY}/vcuid"
INLINE_KUBECONFIG = f"{TENANCY}/admin-kubeconfig"
KUBECONFIG_SECRET = f"{TENANCY}/secret.admin-kubeconfig"

OURS = "kubetend.io/"
INSTALLATION = f"{OURS}installation"  # a label
OWNER = f"{OURS}tenant"  # a label
CLUSTER_UID = f"{OURS}cluster-uid"
COPIED_KEYS = f"{OURS}copied-annotations"
RESERVED_HOSTS = f"{OURS}reserved-hosts"


def cluster_key(virtual_cluster: Object) -> str:
    if chosen := dig(virtual_cluster, "status", "clusterNamespace"):
        return str(chosen)
    digest = _digest(uid_of(virtual_cluster))[:6]
    return f"{namespace_of(virtual_cluster)}-{digest}-{name_of(virtual_cluster)}"


def host_namespace(tenant: str, namespace: str) -> str:
    """Two pairs can give one name, so the namespace's annotations decide whose it is."""
    return _fitted(f"{tenant}-{namespace}", digits=5)


def owner_label(installation: str, tenant: str) -> str:
    """Installation and tenant in one value, so that one selector can exclude this tenant."""
    return _fitted(f"{installation}.{tenant}", digits=20).replace(".-", "--")


def checked_tenant(name: str) -> str:
    if not is_name(name):
        raise BadInput(f"{name!r} cannot be a tenant's name. `kubetend tenants status` lists them.")
    return name


class IngressKey(NamedTuple):
    """Names an Ingress as its tenant knows it."""

    tenant: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, key: str) -> "IngressKey":
        parts = key.split("/")
        if len(parts) != len(cls._fields) or not all(map(is_name, parts)):
            raise BadInput(f"{key!r} names no Ingress. Write TENANT/NAMESPACE/NAME.")
        return cls(*parts)

    def __str__(self) -> str:
        return "/".join(self)


def _fitted(text: str, digits: int) -> str:
    if len(text) <= LONGEST_LABEL:
        return text
    return f"{text[: LONGEST_LABEL - digits - 1]}-{_digest(text)[:digits]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
