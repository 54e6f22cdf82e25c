"""The fields of Nodes, Services and EndpointSlices that routing depends on."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from tasks.routing.model.profiles import HintGate, Profile
from tasks.runtime.values.refs import ObjectRef

ZONE_LABEL = "topology.kubernetes.io/zone"
SERVICE_LABEL = "kubernetes.io/service-name"
LEGACY_HINTS = "service.kubernetes.io/topology-aware-hints"
TOPOLOGY_MODE = "service.kubernetes.io/topology-mode"
SILENCE = "routing.kubetend.io/silence"
HEADLESS_LABEL = "service.kubernetes.io/headless"
PROXY_NAME_LABEL = "service.kubernetes.io/service-proxy-name"
EXCLUDED_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
SLICE_CONTROLLER = "endpointslice-controller.k8s.io"

_SERVICE_NAME = re.compile(r"(?:[^.]+\.)?([^.]+)\.([^.]+)\.svc(?:\.cluster\.local)?\.?")

Selector = tuple[tuple[str, str], ...]

AUTO = ("Auto", "auto")
DISABLED = ("", "Disabled", "disabled")


class Node(NamedTuple):
    name: str
    zone: str = ""
    kubelet: str = ""
    cpu: float = 0.0  # allocatable cores
    worker: bool = True  # Ready and not of the control plane: the nodes that hints are sized for
    silence: str = ""
    down: bool = False
    excluded: bool = False  # from load balancers
    addresses: tuple[str, ...] = ()


class Endpoint(NamedTuple):
    address: str  # the IP in a slice; ip:port once it is matched with a Service port
    ready: bool = True
    serving: bool = True
    terminating: bool = False
    node: str = ""
    zone: str = ""
    for_zones: tuple[str, ...] = ()
    for_nodes: tuple[str, ...] = ()
    pod: str = ""
    slice: str = ""
    pod_namespace: str = ""

    @property
    def place(self) -> str:
        return " ".join(filter(None, (self.pod, self.node and f"on {self.node}")))

    @property
    def draining(self) -> bool:
        return self.serving and self.terminating


class Slice(NamedTuple):
    name: str
    version: str
    family: str
    ports: dict[tuple[str, str], int]  # by name and protocol
    endpoints: list[Endpoint]
    ignored_label: str = ""  # a label that makes kube-proxy pass over it
    has_proxy_name: bool = False  # which does so too, before 1.36
    manager: str = ""


class ServicePort(NamedTuple):
    """A port as the Service declares it, whether or not it is proxied."""

    name: str
    protocol: str
    number: int
    target: int | str


class TrafficPolicy(NamedTuple):
    """A Service port as one version of kube-proxy understands it."""

    internal_local: bool = False
    external_local: bool = False
    exposed: bool = False
    zone_hints_allowed: bool = True

    @property
    def uses_cluster(self) -> bool:
        # Even under a Local policy, a node's own traffic to an external address may go anywhere.
        return not self.internal_local or self.exposed

    @property
    def uses_local(self) -> bool:
        return self.internal_local or (self.external_local and self.exposed)


class Port(NamedTuple):
    """One port in one IP family. kube-proxy treats the families of a Service separately."""

    name: str
    protocol: str
    number: int
    family: str
    cluster_ip: str
    node_port: int
    external_ips: tuple[str, ...]
    balancer_ips: tuple[str, ...]
    proxied_balancer_ips: tuple[str, ...]  # those with ipMode: Proxy

    def external_addresses(self, profile: Profile) -> tuple[str, ...]:
        proxied = () if profile.ip_mode else self.proxied_balancer_ips
        return self.external_ips + self.balancer_ips + proxied


@dataclass(frozen=True, slots=True)
class Service:
    namespace: str
    name: str
    uid: str
    version: str
    type: str
    ports: tuple[Port, ...]
    unproxied: str  # why kube-proxy writes no rules for it, if so
    has_headless_label: bool  # for which it writes none before 1.36
    headless: bool
    selector: Selector
    declared: tuple[ServicePort, ...]
    publishes_unready: bool
    external_name: str
    addresses: tuple[str, ...]  # cluster, external and load balancer IPs
    balanced: bool  # its load balancer has an address
    balances_over_nodes: bool  # and not straight to the pods
    internal_local: bool
    external_local: bool
    legacy_hints: str | None
    topology_mode: str | None
    distribution: str
    silence: str
    unapplied: bool = False  # a manifest, of which no controller has made anything yet

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef("Service", self.namespace, self.name)

    @property
    def alias_of(self) -> tuple[str, str] | None:
        """The namespace and name of the Service that its externalName points at."""
        match = _SERVICE_NAME.fullmatch(self.external_name.lower())
        return (match[2], match[1]) if match else None

    @property
    def mode(self) -> str:
        """The topology annotation in force. The older one wins, even when it is empty."""
        return (self.topology_mode or "") if self.legacy_hints is None else self.legacy_hints

    def policy(self, port: Port, profile: Profile) -> TrafficPolicy:
        match profile.hint_gate:
            case HintGate.LEGACY_AUTO:
                allowed = self.legacy_hints in AUTO
            case HintGate.ANY_MODE:
                allowed = self.mode not in DISABLED
            case HintGate.OPEN:
                allowed = True
        return TrafficPolicy(
            self.internal_local,
            self.external_local and (self.type != "ClusterIP" or profile.local_external_ips),
            bool(port.node_port or port.external_addresses(profile)),
            allowed,
        )

    def label(self, port: Port) -> str:
        """The port as people name it, with its family only where the Service has two."""
        dual = self.ports[0].family != self.ports[-1].family
        return f"{port.name or port.number}{f' ({port.family})' if dual else ''}"


def parse_ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None


def family_of(ip: str) -> str:
    return "IPv6" if ":" in ip else "IPv4"


def join_address(ip: str, port: int) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"
