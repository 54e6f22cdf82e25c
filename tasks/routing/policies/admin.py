"""The admin network policy API: v1alpha1's two kinds, and v1alpha2's ClusterNetworkPolicy."""

from collections.abc import Iterator
from ipaddress import ip_network
from typing import NamedTuple

from tasks.routing.model.services import SILENCE
from tasks.routing.policies.model import Block, Direction, Peer, Rule, checked
from tasks.routing.policies.ports import ALL, LAST, Range, union
from tasks.runtime.values.objects import Object, annotations_of, dig, name_of
from tasks.runtime.values.refs import ObjectRef

_ACTIONS = {"Allow": "Allow", "Accept": "Allow", "Deny": "Deny", "Pass": "Pass"}
_PROTOCOLS = ("TCP", "UDP", "SCTP")


class AdminRule(NamedTuple):
    action: str  # Allow, Deny or Pass
    rule: Rule  # unlike a NetworkPolicy's, with no peers it names nobody
    unknown: tuple[str, ...]  # its kinds of peer that are not evaluated, such as domainNames


class AdminPolicy(NamedTuple):
    ref: ObjectRef
    baseline: bool  # it has a say only where no NetworkPolicy has
    priority: int
    subject: Peer
    rules: dict[Direction, tuple[AdminRule, ...]]
    silence: str

    def __str__(self) -> str:
        return f"{self.ref.kind} {self.ref.name}"


def read_admin_policy(obj: Object) -> AdminPolicy:
    spec, ref = obj["spec"], ObjectRef(obj["kind"], "", name_of(obj))
    sides: dict[Direction, str] = {"ingress": "from", "egress": "to"}
    rules = {
        direction: tuple(
            _rule(f"{ref.kind}/{ref.name}", position, raw, raw.get(side) or [])
            for position, raw in enumerate(spec.get(direction) or ())
        )
        for direction, side in sides.items()
    }
    baseline = ref.kind.startswith("Baseline") or spec.get("tier") == "Baseline"
    (subject,) = _peers(spec["subject"])
    return AdminPolicy(
        ref,
        baseline,
        int(spec.get("priority") or 0),
        subject,
        rules,
        annotations_of(obj).get(SILENCE) or "",
    )


def _rule(policy: str, position: int, raw: Object, peers: list[Object]) -> AdminRule:
    entries = raw.get("ports") or raw.get("protocols") or []
    names = [each.get("namedPort") or each.get("destinationNamedPort") for each in entries]
    rule = Rule(
        policy,
        position,
        tuple(peer for each in peers for peer in _peers(each)),
        union(found for each in entries for found in _ranges(each)) if entries else ALL,
        tuple((protocol, str(name)) for name in names if name for protocol in _PROTOCOLS),
    )
    unknown = {key for each in peers for key in each} - {"namespaces", "pods", "networks"}
    return AdminRule(_ACTIONS[raw["action"]], rule, tuple(sorted(unknown)))


def _peers(raw: Object) -> Iterator[Peer]:
    if raw.get("namespaces") is not None:
        yield Peer({}, checked(raw["namespaces"]), None)
    if (pods := raw.get("pods")) is not None:
        namespaces = checked(pods.get("namespaceSelector")) or {}
        yield Peer(checked(pods.get("podSelector")) or {}, namespaces, None)
    for cidr in raw.get("networks") or ():
        yield Peer({}, None, Block(ip_network(cidr, strict=False), ()))


def _ranges(entry: Object) -> Iterator[Range]:
    if found := entry.get("portNumber") or entry.get("portRange"):
        yield _range(str(found.get("protocol") or "TCP"), found.get("port"), found)
    for protocol in _PROTOCOLS:
        if protocol.lower() in entry:
            port = dig(entry, protocol.lower(), "destinationPort")
            yield _range(protocol, dig(port, "number"), dig(port, "range") or {})


def _range(protocol: str, number: int | None, span: Object) -> Range:
    first, last = number or span.get("start") or 1, number or span.get("end") or LAST
    return Range(protocol, int(first), int(last))
