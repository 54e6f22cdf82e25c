"""From a Service's slices to the routes of each group of nodes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

from tasks.routing.model.profiles import Profile
from tasks.routing.model.services import (
    PROXY_NAME_LABEL,
    Endpoint,
    Node,
    Port,
    Service,
    Slice,
    TrafficPolicy,
    join_address,
)
from tasks.routing.proxy.nodes import Group, Nodes
from tasks.routing.proxy.rules import Pool, Route, Rule, Traffic, surviving_copy

_MOST_SLICES_PERMUTED = 4


class Answer(NamedTuple):
    group: Group
    policy: TrafficPolicy
    traffic: Traffic


class PortRoutes:
    def __init__(
        self,
        service: Service,
        port: Port,
        slices: Sequence[Slice],
        nodes: Nodes,
        split_labels: bool | None = None,
    ) -> None:
        """With `split_labels`, only for the nodes whose profile has that value."""
        self._split_labels = split_labels
        self.service = service
        self.port = port
        self.slices = slices
        self.copies, self.duplicates = _without_repeats(_endpoints_for(port, slices))
        # Every copy is in this pool, so it decides routes only where there are no duplicates.
        self.pool = Pool(self.copies)
        self._duplicate_hosts = {c.node for copies in self.duplicates.values() for c in copies}
        self._resolved: dict[tuple[Profile, str], list[Pool]] = {}
        self.answers = self._answer(nodes)

    def _answer(self, nodes: Nodes) -> list[Answer]:
        apart = self._duplicate_hosts.union(self.pool.by_node_hint)
        if self.service.internal_local or self.service.external_local:
            apart.update(endpoint.node for endpoint in self.copies)
        zones = {"", *self.pool.by_zone_hint} if self.pool.by_zone_hint else ()
        policies: dict[Profile, TrafficPolicy] = {}
        answers = []
        for group in nodes.groups(apart, zones):
            node, profile = group.node, group.profile
            if self._split_labels not in (None, profile.split_labels):
                continue
            if profile not in policies:
                policies[profile] = self.service.policy(self.port, profile)
            policy = policies[profile]
            if self.duplicates:
                pools = self.pools(node, profile)
                traffic = _combined([pool.traffic(policy, node, profile) for pool in pools])
            else:
                traffic = self.pool.traffic(policy, node, profile)
            answers.append(Answer(group, policy, traffic))
        return answers

    def pools(self, node: Node, profile: Profile) -> list[Pool]:
        """Each set of endpoints that this node may be left with once duplicates are removed."""
        if not self.duplicates:
            return [self.pool]
        key = (profile, node.name if node.name in self._duplicate_hosts else "")
        if key not in self._resolved:
            single = [e for e in self.copies if e.address not in self.duplicates]
            outcomes = dict.fromkeys(
                tuple(
                    surviving_copy(sorted(copies, key=lambda c: rank[c.slice]), node, profile)
                    for copies in self.duplicates.values()
                )
                for rank in _slice_orders(self.duplicates.values())
            )
            self._resolved[key] = [Pool([*single, *kept]) for kept in outcomes]
        return self._resolved[key]


def routes_of(service: Service, slices: Sequence[Slice], nodes: Nodes) -> list[PortRoutes]:
    """A port comes twice where the nodes' versions disagree about the labels that hide things."""
    if not (service.has_headless_label or any(each.has_proxy_name for each in slices)):
        return [PortRoutes(service, port, slices, nodes) for port in service.ports]
    hidden = [s._replace(ignored_label=PROXY_NAME_LABEL) if s.has_proxy_name else s for s in slices]
    return [
        PortRoutes(service, port, slices if split else hidden, nodes, split)
        for port in service.ports
        for split in nodes.label_rules
        if split or not service.has_headless_label
    ]


def why_skipped(port: Port, candidate: Slice) -> str | None:
    """Why kube-proxy takes no endpoint of this slice for the port, if so."""
    if candidate.ignored_label:
        return f"has the label {candidate.ignored_label}"
    if candidate.family != port.family:
        return f"holds {candidate.family} addresses, not {port.family}"
    if (port.name, port.protocol) not in candidate.ports:
        wanted = f"named {port.name}" if port.name else "without a name"
        return f"has no {port.protocol} port {wanted}"
    return None


def _endpoints_for(port: Port, slices: Sequence[Slice]) -> list[Endpoint]:
    return [
        Endpoint(join_address(e.address, each.ports[port.name, port.protocol]), *e[1:])
        for each in slices
        if not why_skipped(port, each)
        for e in each.endpoints
    ]


def _without_repeats(endpoints: list[Endpoint]) -> tuple[list[Endpoint], dict[str, list[Endpoint]]]:
    """Copies of an address that agree become one. Those that differ stay, and are also listed."""
    if len({endpoint.address for endpoint in endpoints}) == len(endpoints):
        return endpoints, {}
    copies = defaultdict(list)
    for endpoint in endpoints:
        copies[endpoint.address].append(endpoint)
    differing = {
        address: found
        for address, found in copies.items()
        if len({copy._replace(slice="", pod="", pod_namespace="") for copy in found}) > 1
    }
    kept = [e for address, found in copies.items() for e in differing.get(address, found[:1])]
    return kept, differing


def _slice_orders(duplicates: Iterable[list[Endpoint]]) -> list[dict[str, int]]:
    """The slice orders to try: all of a few slices, else each slice first and last once."""
    names = sorted({copy.slice for copies in duplicates for copy in copies})
    orders: Iterable[Sequence[str]] = permutations(names)
    if len(names) > _MOST_SLICES_PERMUTED:
        orders = (names[start:] + names[:start] for start in range(len(names)))
    return [{name: rank for rank, name in enumerate(order)} for order in orders]


def _combined(candidates: list[Traffic]) -> Traffic:
    if len(candidates) == 1:
        return candidates[0]
    internal, external, from_node = (
        [r for r in each if r] for each in zip(*candidates, strict=True)
    )
    if not external:
        return Traffic(_agreed(internal), None, None)
    return Traffic(_agreed(internal), _agreed(external), _agreed(from_node))


def _agreed(routes: list[Route]) -> Route:
    """The route that every slice order gives, or else all endpoints that any of them uses."""
    if len({(r.action, frozenset(e.address for e in r.endpoints)) for r in routes}) == 1:
        return routes[0]
    possible = {endpoint.address: endpoint for route in routes for endpoint in route.endpoints}
    return Route("ambiguous", Rule.SLICE_ORDER, tuple(possible.values()))
