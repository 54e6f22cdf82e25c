"""The fields that routing reads, with their types. A dump, unlike a server, may hold anything."""

from functools import cache
from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, TypeAdapter
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from tasks.routing.inputs.kinds import WORKLOAD_KINDS

Name = Annotated[str, Field(min_length=1)]
# A port's name has a letter, so "80" is a number in quotes.
NumberOrName = Annotated[int | str, Field(union_mode="left_to_right")]
Protocol = Literal["TCP", "UDP", "SCTP", "", None]
TrafficPolicy = Literal["Cluster", "Local", "", None]


class _Target(TypedDict, total=False):
    kind: str | None
    namespace: str | None
    name: str | None


class _Metadata(TypedDict, total=False):
    name: Required[Name]
    namespace: str | None
    uid: str | None
    resourceVersion: str | None
    deletionTimestamp: Any
    ownerReferences: list[_Target] | None
    labels: dict[str, str | None] | None
    annotations: dict[str, str | None] | None


class _Object(TypedDict):
    metadata: _Metadata


class _Condition(TypedDict, total=False):
    type: str
    status: str | bool
    reason: str | None
    message: str | None


class _NodeInfo(TypedDict, total=False):
    kubeletVersion: str | None


class _Allocatable(TypedDict, total=False):
    cpu: str | None


class _NodeAddress(TypedDict, total=False):
    address: Required[str]


class _NodeStatus(TypedDict, total=False):
    addresses: list[_NodeAddress] | None
    allocatable: _Allocatable | None
    conditions: list[_Condition] | None
    nodeInfo: _NodeInfo | None


class _Node(_Object, total=False):
    status: _NodeStatus | None


class _Port(TypedDict, total=False):
    name: str | None
    protocol: Protocol
    port: Required[int]


class _ServicePort(_Port, total=False):
    nodePort: int | None
    targetPort: NumberOrName | None


class _ServiceSpec(TypedDict, total=False):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName", "", None]
    clusterIP: str | None
    clusterIPs: list[str] | None
    externalIPs: list[str] | None
    externalName: str | None
    ports: list[_ServicePort] | None
    selector: dict[str, str | None] | None
    publishNotReadyAddresses: bool | None
    internalTrafficPolicy: TrafficPolicy
    externalTrafficPolicy: TrafficPolicy
    trafficDistribution: str | None


class _Ingress(TypedDict, total=False):
    ip: str | None
    hostname: str | None
    ipMode: str | None


class _Balancer(TypedDict, total=False):
    ingress: list[_Ingress] | None


class _ServiceStatus(TypedDict, total=False):
    loadBalancer: _Balancer | None


class _Service(_Object, total=False):
    spec: Required[_ServiceSpec]
    status: _ServiceStatus | None


class _Hint(TypedDict):
    name: Name


class _Hints(TypedDict, total=False):
    forZones: list[_Hint] | None
    forNodes: list[_Hint] | None


class _Conditions(TypedDict, total=False):
    ready: bool | None
    serving: bool | None
    terminating: bool | None


class _Endpoint(TypedDict, total=False):
    addresses: Required[list[str]]
    conditions: _Conditions | None
    hints: _Hints | None
    nodeName: str | None
    zone: str | None
    targetRef: _Target | None


class _SlicePort(TypedDict, total=False):
    name: str | None
    protocol: Protocol
    port: int | None


class _Slice(_Object, total=False):
    addressType: Required[Literal["IPv4", "IPv6", "FQDN"]]
    ports: list[_SlicePort] | None
    endpoints: list[_Endpoint] | None


class _Address(TypedDict, total=False):
    ip: Required[str]
    nodeName: str | None
    targetRef: _Target | None


class _Subset(TypedDict, total=False):
    addresses: list[_Address] | None
    notReadyAddresses: list[_Address] | None
    ports: list[_Port] | None


class _Endpoints(_Object, total=False):
    subsets: list[_Subset] | None


class _ContainerPort(TypedDict, total=False):
    name: str | None
    protocol: Protocol
    containerPort: int | None


class _Container(TypedDict, total=False):
    name: str | None
    ports: list[_ContainerPort] | None
    restartPolicy: str | None
    readinessProbe: dict[str, Any] | None
    livenessProbe: dict[str, Any] | None
    startupProbe: dict[str, Any] | None


class _Gate(TypedDict, total=False):
    conditionType: Required[str]


class _PodSpec(TypedDict, total=False):
    containers: list[_Container] | None
    initContainers: list[_Container] | None
    readinessGates: list[_Gate] | None
    nodeName: str | None
    hostNetwork: bool | None
    dnsPolicy: str | None


class _State(TypedDict, total=False):
    reason: str | None
    exitCode: int | None


class _ContainerStatus(TypedDict, total=False):
    name: str | None
    ready: bool | None
    started: bool | None
    state: dict[str, _State | None] | None
    lastState: dict[str, _State | None] | None


class _PodIP(TypedDict, total=False):
    ip: str | None


class _PodStatus(TypedDict, total=False):
    phase: str | None
    podIP: str | None
    podIPs: list[_PodIP] | None
    conditions: list[_Condition] | None
    containerStatuses: list[_ContainerStatus] | None
    initContainerStatuses: list[_ContainerStatus] | None


class _Pod(_Object, total=False):
    spec: _PodSpec | None
    status: _PodStatus | None


class _Labelled(TypedDict, total=False):
    labels: dict[str, str | None] | None


class _Template(TypedDict, total=False):
    metadata: _Labelled | None
    spec: _PodSpec | None


class _JobSpec(TypedDict, total=False):
    template: _Template | None


class _JobTemplate(TypedDict, total=False):
    spec: _JobSpec | None


class _WorkloadSpec(_JobSpec, total=False):
    replicas: int | None
    serviceName: str | None
    jobTemplate: _JobTemplate | None


class _WorkloadStatus(TypedDict, total=False):
    conditions: list[_Condition] | None
    desiredNumberScheduled: int


class _Workload(_Object, total=False):
    spec: _WorkloadSpec | None
    status: _WorkloadStatus | None


class _Event(_Object, total=False):
    involvedObject: Required[_Target]
    reason: str | None
    message: str | None


class _Loose(_Object, total=False):
    """For kinds with many shapes. Their reducers convert what they keep."""

    spec: dict[str, Any] | None
    specs: list[dict[str, Any]] | None
    webhooks: list[dict[str, Any]] | None


class _BackendPort(TypedDict, total=False):
    name: str | None
    number: int | None


class _BackendService(TypedDict, total=False):
    name: str | None
    port: _BackendPort | None


class _Backend(TypedDict, total=False):
    service: _BackendService | None


class _Path(TypedDict, total=False):
    backend: _Backend | None


class _Http(TypedDict, total=False):
    paths: list[_Path] | None


class _HostRule(TypedDict, total=False):
    http: _Http | None


class _IngressSpec(TypedDict, total=False):
    ingressClassName: str | None
    defaultBackend: _Backend | None
    rules: list[_HostRule] | None


class _IngressObject(_Object, total=False):
    spec: _IngressSpec | None


class _Expression(TypedDict, total=False):
    key: str
    operator: str
    values: list[str] | None


class _Selector(TypedDict, total=False):
    matchLabels: dict[str, str] | None
    matchExpressions: list[_Expression] | None


_Block = TypedDict("_Block", {"cidr": Required[str], "except": list[str] | None}, total=False)


class _Peer(TypedDict, total=False):
    podSelector: _Selector | None
    namespaceSelector: _Selector | None
    ipBlock: _Block | None


class _PolicyPort(TypedDict, total=False):
    protocol: Protocol
    port: NumberOrName | None
    endPort: int | None


_Rule = TypedDict(
    "_Rule",
    {"from": list[_Peer] | None, "to": list[_Peer] | None, "ports": list[_PolicyPort] | None},
    total=False,
)


class _PolicySpec(TypedDict, total=False):
    podSelector: _Selector | None
    policyTypes: list[Literal["Ingress", "Egress"]] | None
    ingress: list[_Rule | None] | None
    egress: list[_Rule | None] | None


class _Policy(_Object, total=False):
    spec: _PolicySpec | None


_SHAPES: dict[str, Any] = {
    "Node": list[_Node],
    "Service": list[_Service],
    "EndpointSlice": list[_Slice],
    "Endpoints": list[_Endpoints],
    "Event": list[_Event],
    "Pod": list[_Pod],
    "NetworkPolicy": list[_Policy],
    "Ingress": list[_IngressObject],
    **dict.fromkeys(WORKLOAD_KINDS, list[_Workload]),
}


@cache
def adapter(kind: str | None) -> TypeAdapter[Any]:
    """A validator of a list of such objects."""
    shape = _SHAPES.get(kind or "", list[_Loose])
    return TypeAdapter(shape, config=ConfigDict(coerce_numbers_to_str=True))
