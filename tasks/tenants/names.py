"""Names and marks. Those under tenancy.x-k8s.io are VirtualCluster's."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from tasks.runtime.errors import BadInput
from tasks.runtime.values.dns import LONGEST_LABEL, is_name
from tasks.runtime.values.objects import Object, Resource, dig, name_of, namespace_of, uid_of

VIRTUAL_CLUSTERS = Resource("tenancy.x-k8s.io", "v1alpha1", "virtualclusters", "VirtualCluster")
INGRESS_CLASSES = Resource("networking.k8s.io", "v1", "ingressclasses", "IngressClass", False)
_GATEWAY_API = "gateway.networking.k8s.io"
GATEWAYS = Resource(_GATEWAY_API, None, "gateways", "Gateway")
HTTP_ROUTES = Resource(_GATEWAY_API, None, "httproutes", "HTTPRoute")
GRPC_ROUTES = Resource(_GATEWAY_API, None, "grpcroutes", "GRPCRoute")
TLS_ROUTES = Resource(_GATEWAY_API, None, "tlsroutes", "TLSRoute")
ROUTES = (HTTP_ROUTES, GRPC_ROUTES, TLS_ROUTES)

LEGACY_CLASS = "kubernetes.io/ingress.class"
SERVICE_NAME = "kubernetes.io/service-name"  # a label on an EndpointSlice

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
NAMED_CLASS = f"{OURS}named-class"  # the copy's class is not the host's default
ASKED_CLASS = f"{OURS}asked-class"  # what the original names, where the copy names another
WITHHELD = f"{OURS}withheld"  # "some" or "all" of the copy's paths are out of service
COPIED_CHALLENGES = f"{OURS}copied-challenges"  # the ACME paths that are the tenant's own
REFUSED = f"{OURS}refused"  # on the tenant's object

_NAMED_KINDS = ("httproute", "service", "endpointslice", "secret")


def cluster_key(virtual_cluster: Object) -> str:
    if chosen := dig(virtual_cluster, "status", "clusterNamespace"):
        return str(chosen)
    digest = _digest(uid_of(virtual_cluster))[:6]
    return f"{namespace_of(virtual_cluster)}-{digest}-{name_of(virtual_cluster)}"


@lru_cache(1024)
def host_namespace(tenant: str, namespace: str) -> str:
    """Two pairs can give one name, so the namespace's annotations decide whose it is."""
    return _fitted(f"{tenant}-{namespace}", digits=5)


@lru_cache(1024)
def owner_label(installation: str, tenant: str) -> str:
    """Installation and tenant in one value, so that one selector can exclude this tenant."""
    return _fitted(f"{installation}.{tenant}", digits=20).replace(".-", "--")


def checked_tenant(name: str) -> str:
    if not is_name(name):
        raise BadInput(f"{name!r} cannot be a tenant's name. `kubetend tenants status` lists them.")
    return name


class Key(NamedTuple):
    """Names an object as its tenant knows it."""

    tenant: str
    namespace: str
    name: str
    kind: str = "ingress"

    @classmethod
    def parse(cls, key: str) -> "Key":
        parts = key.split("/")
        kind = parts.pop(2) if len(parts) == 4 and parts[2] in _NAMED_KINDS else "ingress"
        if len(parts) != 3 or not all(map(is_name, parts)):
            raise BadInput(
                f"{key!r} names no object. Write TENANT/NAMESPACE/NAME for an Ingress, or "
                f"TENANT/NAMESPACE/KIND/NAME for one of: {', '.join(_NAMED_KINDS)}."
            )
        return cls(parts[0], parts[1], parts[2], kind)

    @property
    def host_namespace(self) -> str:
        return host_namespace(self.tenant, self.namespace)

    @property
    def local(self) -> str:
        """The key without its tenant."""
        kind = "" if self.kind == "ingress" else f"{self.kind}/"
        return f"{self.namespace}/{kind}{self.name}"

    def __str__(self) -> str:
        return f"{self.tenant}/{self.local}"


def _fitted(text: str, digits: int) -> str:
    if len(text) <= LONGEST_LABEL:
        return text
    return f"{text[: LONGEST_LABEL - digits - 1]}-{_digest(text)[:digits]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
