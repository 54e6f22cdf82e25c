"""The fields that routing reads, with their types. A dump, unlike a server, may hold anything."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, Field, TypeAdapter
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

Name = Annotated[str, Field(min_length=1)]
Protocol = Literal["TCP", "UDP", "SCTP", "", None]
TrafficPolicy = Literal["Cluster", "Local", "", None]


class _Metadata(TypedDict, total=False):
    name: Required[Name]
    namespace: str | None
    uid: str | None
    resourceVersion: str | None
    labels: dict[str, str | None] | None
    annotations: dict[str, str | None] | None


class _Condition(TypedDict, total=False):
    type: str
    status: str | bool


class _NodeInfo(TypedDict, total=False):
    kubeletVersion: str | None


class _Allocatable(TypedDict, total=False):
    cpu: str | None


class _NodeStatus(TypedDict, total=False):
    allocatable: _Allocatable | None
    conditions: list[_Condition] | None
    nodeInfo: _NodeInfo | None


class _Node(TypedDict, total=False):
    metadata: Required[_Metadata]
    status: _NodeStatus | None


class _ServicePort(TypedDict, total=False):
    name: str | None
    protocol: Protocol
    port: Required[int]
    nodePort: int | None


class _ServiceSpec(TypedDict, total=False):
    type: Literal["ClusterIP", "NodePort", "LoadBalancer", "ExternalName", "", None]
    clusterIP: str | None
    clusterIPs: list[str] | None
    externalIPs: list[str] | None
    externalName: str | None
    ports: list[_ServicePort] | None
    selector: dict[str, Any] | None
    internalTrafficPolicy: TrafficPolicy
    externalTrafficPolicy: TrafficPolicy
    trafficDistribution: str | None


class _Ingress(TypedDict, total=False):
    ip: str | None
    ipMode: str | None


class _Balancer(TypedDict, total=False):
    ingress: list[_Ingress] | None


class _ServiceStatus(TypedDict, total=False):
    loadBalancer: _Balancer | None


class _Service(TypedDict, total=False):
    metadata: Required[_Metadata]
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


class _Target(TypedDict, total=False):
    name: str | None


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


class _Slice(TypedDict, total=False):
    metadata: Required[_Metadata]
    addressType: Required[Literal["IPv4", "IPv6", "FQDN"]]
    ports: list[_SlicePort] | None
    endpoints: list[_Endpoint] | None


def adapters() -> dict[str, TypeAdapter[Any]]:
    """For each kind, a validator of a list of such objects."""
    config = ConfigDict(coerce_numbers_to_str=True)
    return {
        "Node": TypeAdapter(list[_Node], config=config),
        "Service": TypeAdapter(list[_Service], config=config),
        "EndpointSlice": TypeAdapter(list[_Slice], config=config),
    }
