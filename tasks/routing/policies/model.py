"""A NetworkPolicy, with the API server's defaults applied."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Literal, NamedTuple

from tasks.routing.model.pods import Pod
from tasks.routing.model.services import SILENCE, parse_ip
from tasks.routing.policies.ports import ALL, LAST, Ports, Range, union
from tasks.runtime.values.objects import Object, annotations_of, name_of
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.selectors import matches

Direction = Literal["ingress", "egress"]


class Block(NamedTuple):
    network: IPv4Network | IPv6Network
    excepted: tuple[IPv4Network | IPv6Network, ...]

    def holds(self, pod: Pod) -> bool:
        return any(
            ip in self.network and not any(ip in hole for hole in self.excepted)
            for ip in map(parse_ip, pod.ips)
            if ip
        )


class Peer(NamedTuple):
    pods: Object
    namespaces: Object | None  # None is the policy's own
    block: Block | None


class Rule(NamedTuple):
    policy: str  # namespace/name
    position: int
    peers: tuple[Peer, ...]  # none means everyone
    numbered: Ports
    named: tuple[tuple[str, str], ...]  # protocol and name

    def ports_of(self, server: Pod) -> Ports:
        """A name means the port of that name on the pod that receives the connection."""
        if not self.named:
            return self.numbered
        found = ((protocol, server.ports.number(protocol, name)) for protocol, name in self.named)
        return union([*self.numbered, *(Range(protocol, n, n) for protocol, n in found if n)])


class NetworkPolicy(NamedTuple):
    namespace: str
    name: str
    selector: Object
    rules: dict[Direction, tuple[Rule, ...]]  # for the directions that it isolates
    silence: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef("NetworkPolicy", self.namespace, self.name)


def read_policy(obj: Object, namespace: str) -> NetworkPolicy:
    spec, name = obj.get("spec") or {}, name_of(obj)
    types = spec.get("policyTypes") or ["Ingress", *(["Egress"] if spec.get("egress") else [])]
    sides: dict[Direction, str] = {"ingress": "from", "egress": "to"}
    rules = {
        direction: tuple(
            _rule(f"{namespace}/{name}", position, raw or {}, side)
            for position, raw in enumerate(spec.get(direction) or ())
        )
        for direction, side in sides.items()
        if direction.title() in types
    }
    selector = checked(spec.get("podSelector")) or {}
    return NetworkPolicy(namespace, name, selector, rules, annotations_of(obj).get(SILENCE) or "")


def checked(selector: Object | None) -> Object | None:
    matches(selector, {})  # refuses a malformed one now, while its object is known
    return selector


def _rule(policy: str, position: int, raw: Object, side: str) -> Rule:
    numbered, named = [], []
    for each in raw.get("ports") or ():
        protocol, port = each.get("protocol") or "TCP", each.get("port")
        if isinstance(port, str):
            named.append((protocol, port))
        else:
            numbered.append(Range(protocol, port or 1, each.get("endPort") or port or LAST))
    peers = tuple(map(_peer, raw.get(side) or ()))
    return Rule(policy, position, peers, union(numbered) if raw.get("ports") else ALL, tuple(named))


def _peer(raw: Object) -> Peer:
    if block := raw.get("ipBlock"):
        cidrs = [block["cidr"], *(block.get("except") or ())]
        network, *excepted = (ip_network(cidr, strict=False) for cidr in cidrs)
        return Peer({}, None, Block(network, tuple(excepted)))
    return Peer(checked(raw.get("podSelector")) or {}, checked(raw.get("namespaceSelector")), None)
