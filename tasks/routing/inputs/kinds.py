"""The kinds that routing reads."""

from tasks.routing.inputs.callers import ROUTE_KINDS
from tasks.runtime.values.objects import (
    DEPLOYMENTS,
    ENDPOINT_SLICES,
    EVENTS,
    INGRESSES,
    NAMESPACES,
    NODES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    Resource,
)


def _kind(group: str, kind: str, version: str | None = None, *, cluster: bool = False) -> Resource:
    stem = kind.lower()
    plural = stem[:-1] + "ies" if stem.endswith("y") else stem + ("es" if stem[-1] == "s" else "s")
    return Resource(group, version, plural, kind, namespaced=not cluster)


NETWORK_POLICIES = _kind("networking.k8s.io", "NetworkPolicy", "v1")
WORKLOADS = (DEPLOYMENTS, STATEFUL_SETS, _kind("apps", "DaemonSet", "v1"))
ADMIN_GROUP = "policy.networking.k8s.io"
ADMIN_POLICIES = tuple(
    _kind(ADMIN_GROUP, kind, cluster=True)
    for kind in ("AdminNetworkPolicy", "BaselineAdminNetworkPolicy", "ClusterNetworkPolicy")
)
CNI_POLICIES = {
    "Cilium": (
        _kind("cilium.io", "CiliumNetworkPolicy"),
        _kind("cilium.io", "CiliumClusterwideNetworkPolicy", cluster=True),
    ),
    "Calico": (
        _kind("crd.projectcalico.org", "NetworkPolicy"),
        _kind("crd.projectcalico.org", "GlobalNetworkPolicy", cluster=True),
    ),
    "Antrea": (
        _kind("crd.antrea.io", "NetworkPolicy"),
        _kind("crd.antrea.io", "ClusterNetworkPolicy", cluster=True),
    ),
}
CALLERS = (
    INGRESSES,
    _kind("networking.k8s.io", "IngressClass", "v1", cluster=True),
    *(_kind("gateway.networking.k8s.io", kind) for kind in ROUTE_KINDS),
    _kind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "v1", cluster=True),
    _kind("admissionregistration.k8s.io", "MutatingWebhookConfiguration", "v1", cluster=True),
    _kind("apiextensions.k8s.io", "CustomResourceDefinition", "v1", cluster=True),
    _kind("apiregistration.k8s.io", "APIService", "v1", cluster=True),
)
# Services before slices, so that a new one is not seen without them.
ROUTES = (NODES, SERVICES, ENDPOINT_SLICES)
POLICIES = (PODS, NETWORK_POLICIES, NAMESPACES, *WORKLOADS, *ADMIN_POLICIES)
CAUSES = (*POLICIES, *CALLERS)
# On a cluster their pods are read instead.
_WORKLOADS_IN_FILES = (
    _kind("batch", "Job"),
    _kind("batch", "CronJob"),
    _kind("apps", "ReplicaSet"),
    _kind("", "ReplicationController"),
)
WORKLOAD_KINDS = tuple(each.kind for each in (*WORKLOADS, *_WORKLOADS_IN_FILES))
IN_FILES = (
    *ROUTES,
    *CAUSES,
    *_WORKLOADS_IN_FILES,
    EVENTS,
    Resource("", "v1", "endpoints", "Endpoints"),
)

# By group and kind, since others use the same names: Knative, Calico, Antrea.
OWN = {(each.group, each.kind): each for each in IN_FILES}
OF_CNIS = {
    (group, each.kind): (cni, each)
    for cni, resources in CNI_POLICIES.items()
    for each in resources
    for group in (each.group, each.group.replace("crd.projectcalico", "projectcalico"))
}
