"""kube-proxy's choice of endpoints for one Service port on one node."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from tasks.routing.model.profiles import Profile
from tasks.routing.model.services import Endpoint, Node, TrafficPolicy

Action = Literal["forward", "drop", "reject", "ambiguous"]
Endpoints = tuple[Endpoint, ...]


class Rule(StrEnum):
    """What decided a route."""

    NODE_HINTS = "node-hints"
    ZONE_HINTS = "zone-hints"
    ALL_READY = "all-ready"
    TERMINATING = "terminating"
    LOCAL_READY = "local-ready"
    LOCAL_TERMINATING = "local-terminating"
    NO_LOCAL_ENDPOINT = "no-local-endpoint"
    NO_ENDPOINT = "no-endpoint"
    SLICE_ORDER = "slice-order"
    IPVS_FALLBACK = "ipvs-fallback"


class Unused(StrEnum):
    """Why hints that exist did not decide a route."""

    NODE_HINTS_TOO_NEW = "node-hints-too-new"
    NODE_HINTS_PARTIAL = "node-hints-partial"
    NODE_NOT_HINTED = "node-not-hinted"
    NOT_ENABLED = "not-enabled"
    ZONE_HINTS_PARTIAL = "zone-hints-partial"
    NODE_HAS_NO_ZONE = "node-has-no-zone"
    ZONE_NOT_HINTED = "zone-not-hinted"


class Route(NamedTuple):
    action: Action
    rule: Rule
    endpoints: Endpoints = ()
    unused: tuple[Unused, ...] = ()

    def fails(self, kind: str) -> bool:
        """For that kind of `Traffic`. IPVS forwards an outside client's, but the reply is lost."""
        astray = kind == "external" and self.rule is Rule.IPVS_FALLBACK
        return astray or self.action in ("drop", "reject")


class Traffic(NamedTuple):
    """Where one node sends a port's traffic. The external routes are None if it is not exposed."""

    internal: Route
    external: Route | None
    external_from_node: Route | None


_REJECT = Route("reject", Rule.NO_ENDPOINT)
_DROP = Route("drop", Rule.NO_LOCAL_ENDPOINT)


class Pool:
    """A port's distinct endpoints, indexed so that an answer for a node costs no scan."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self.endpoints = endpoints
        self.ready = tuple([e for e in endpoints if e.ready])
        self.draining = tuple([e for e in endpoints if e.terminating and e.serving])
        self.by_zone_hint = _index(self.ready, lambda e: e.for_zones)
        self.by_node_hint = _index(self.ready, lambda e: e.for_nodes)
        self._all_have_zone_hints = all(e.for_zones for e in self.ready)
        self._all_have_node_hints = all(e.for_nodes for e in self.ready)

    def traffic(self, policy: TrafficPolicy, node: Node, profile: Profile) -> Traffic:
        cluster = self.cluster_route(policy, node, profile)
        local = self.local_route(node, profile) if policy.uses_local else cluster
        if profile.ipvs and local.action == "drop":
            # kube-proxy works out the cluster's endpoints only for a port that has a use for them.
            fallback = cluster._replace(rule=Rule.IPVS_FALLBACK)
            local = fallback if policy.uses_cluster else local._replace(action="reject")
        internal = local if policy.internal_local else cluster
        if not policy.exposed:
            return Traffic(internal, None, None)
        external = local if policy.external_local else cluster
        # IPVS has one virtual server for an address, whoever the client is.
        return Traffic(internal, external, external if profile.ipvs else cluster)

    def cluster_route(self, policy: TrafficPolicy, node: Node, profile: Profile) -> Route:
        if not self.ready:
            if self.draining and profile.draining_fallback:
                return Route("forward", Rule.TERMINATING, self.draining)
            return _REJECT
        unused: tuple[Unused, ...] = ()
        if self.by_node_hint:
            if not (obstacle := self._node_hint_obstacle(node, profile)):
                return Route("forward", Rule.NODE_HINTS, self.by_node_hint[node.name])
            unused += (obstacle,)
        if self.by_zone_hint:
            if not (obstacle := self._zone_hint_obstacle(node, policy)):
                return Route("forward", Rule.ZONE_HINTS, self.by_zone_hint[node.zone], unused)
            unused += (obstacle,)
        return Route("forward", Rule.ALL_READY, self.ready, unused)

    def local_route(self, node: Node, profile: Profile) -> Route:
        if ready := self._ready_by_node.get(node.name):
            return Route("forward", Rule.LOCAL_READY, ready)
        if profile.draining_fallback and (draining := self._draining_by_node.get(node.name)):
            return Route("forward", Rule.LOCAL_TERMINATING, draining)
        return _DROP if self.has_any(profile) else _REJECT

    def has_any(self, profile: Profile) -> bool:
        return bool(self.ready or (self.draining and profile.draining_fallback))

    def _node_hint_obstacle(self, node: Node, profile: Profile) -> Unused | None:
        if not profile.node_hints:
            return Unused.NODE_HINTS_TOO_NEW
        if not self._all_have_node_hints:
            return Unused.NODE_HINTS_PARTIAL
        return None if node.name in self.by_node_hint else Unused.NODE_NOT_HINTED

    def _zone_hint_obstacle(self, node: Node, policy: TrafficPolicy) -> Unused | None:
        if not policy.zone_hints_allowed:
            return Unused.NOT_ENABLED
        if not self._all_have_zone_hints:
            return Unused.ZONE_HINTS_PARTIAL
        if not node.zone:
            return Unused.NODE_HAS_NO_ZONE
        return None if node.zone in self.by_zone_hint else Unused.ZONE_NOT_HINTED

    @cached_property
    def _ready_by_node(self) -> dict[str, Endpoints]:
        return _index(self.ready, lambda e: (e.node,))

    @cached_property
    def _draining_by_node(self) -> dict[str, Endpoints]:
        return _index(self.draining, lambda e: (e.node,))


def surviving_copy(copies: Iterable[Endpoint], node: Node, profile: Profile) -> Endpoint:
    """The copy of one address that kube-proxy keeps, having met them in this order."""
    kept, *later = copies
    for copy in later:
        if profile.live_duplicate_wins:
            if kept.terminating and not copy.terminating:
                kept = copy
        elif copy.node == node.name:
            kept = copy
    return kept


def _index(endpoints: Endpoints, keys: Callable[[Endpoint], Iterable[str]]) -> dict[str, Endpoints]:
    index = defaultdict(list)
    for endpoint in endpoints:
        for key in keys(endpoint):
            index[key].append(endpoint)
    return {key: tuple(found) for key, found in index.items()}
