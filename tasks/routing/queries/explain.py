"""One Service in full: for each kind of traffic, the nodes that treat it alike, and why."""

from collections import defaultdict
from collections.abc import Sequence

from tasks.routing.checks.connections import connection
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.inputs.objects import UNAPPLIED
from tasks.routing.model.pods import Pod
from tasks.routing.model.services import Endpoint, Node, Service, join_address
from tasks.routing.policies.ports import single
from tasks.routing.proxy.nodes import Group, Nodes
from tasks.routing.proxy.routes import PortRoutes, routes_of, why_skipped
from tasks.routing.proxy.rules import Route, Rule, Traffic
from tasks.routing.proxy.wording import describe
from tasks.routing.queries import reach
from tasks.runtime.values.objects import Object

_LeftOut = tuple[tuple[str, tuple[Endpoint, ...]], ...]  # each reason with its endpoints

_LOCAL_RULES = (Rule.LOCAL_READY, Rule.LOCAL_TERMINATING, Rule.NO_LOCAL_ENDPOINT)
_WORST_FIRST = ("drop", "reject", "ambiguous", "forward")


def explain(
    inventory: Inventory, service: Service, nodes: Nodes, client: Pod | None, port: str | None
) -> Object:
    """With a client, `nodes` holds its node alone."""
    slices, unproxied = inventory.slices_of(service), nodes.why_unproxied(service)
    if service.unapplied:
        unproxied = unproxied or UNAPPLIED
    unknown = service.unapplied or inventory.endpoints_unknown(service)
    ports = [] if unknown else routes_of(service, slices, nodes)
    published = [e for each in slices for e in each.endpoints] if service.headless else []
    return {
        "namespace": service.namespace,
        "service": service.name,
        "type": service.type,
        "proxied": not unproxied,
        "reason": unproxied or None,
        "internal_policy": "Local" if service.internal_local else "Cluster",
        "external_policy": "Local" if service.external_local else "Cluster",
        "ports": [_port(routes, nodes) for routes in ports],
        "dns_endpoints": [endpoint._asdict() for endpoint in published],
        "selects": [pod.key for pod in inventory.selected(service)] if service.unapplied else [],
        "from": client and _from(inventory, service, ports, client, port),
    }


def _from(
    inventory: Inventory,
    service: Service,
    ports: Sequence[PortRoutes],
    client: Pod,
    port: str | None,
) -> Object:
    """The policies on the way to each endpoint that the client's node would choose."""
    targets = (
        []
        if service.ports and not service.unapplied
        else reach.targets_of(inventory, service, port)
    )
    for routes in ports:
        for endpoint in routes.answers[0].traffic.internal.endpoints:
            ip, _, number = endpoint.address.rpartition(":")
            server = inventory.behind(service, endpoint._replace(address=ip.strip("[]")))
            targets.append((server, single(routes.port.protocol, int(number))))
    return {
        "pod": client.key,
        "node": client.node,
        "dns_problem": reach.dns_problem(inventory, client),
        "connections": [connection(inventory, client, target) for target in targets],
    }


def _port(routes: PortRoutes, nodes: Nodes) -> Object:
    port = routes.port
    external = {ip for a in routes.answers for ip in port.external_addresses(a.group.profile)}
    return {
        "port": port.name,
        "number": port.number,
        "protocol": port.protocol,
        "family": port.family,
        "cluster_address": join_address(port.cluster_ip, port.number),
        "node_port": port.node_port or None,
        "external_addresses": [join_address(ip, port.number) for ip in sorted(external)],
        "endpoints": [endpoint._asdict() for endpoint in routes.copies],
        "skipped_slices": [
            {"slice": each.name, "addresses": [e.address for e in each.endpoints], "reason": why}
            for each in routes.slices
            if each.endpoints and (why := why_skipped(port, each))
        ],
        **{kind: _alike(routes, kind, nodes) for kind in Traffic._fields},
    }


def _alike(routes: PortRoutes, kind: str, nodes: Nodes) -> list[Object]:
    """Groups that agree on the route and on every reason become one."""
    merged: dict[tuple[Route, _LeftOut], list[Node]] = defaultdict(list)
    for group, _, traffic in routes.answers:
        if route := getattr(traffic, kind):
            merged[route, _left_out(routes, route, group)] += group.members()
    described = [
        {
            "nodes": sorted(node.name for node in members),
            "zones": sorted({node.zone for node in members}),
            "proxy_versions": sorted({nodes.version_of(node.name) for node in members}),
            **describe(route),
            "left_out": [
                {"endpoints": [e.address for e in found], "reason": why} for why, found in left_out
            ],
            # Two pods may share an address, and nodes may differ in which of them they see.
            "places": {
                e.address: e.place
                for found in (route.endpoints, *(found for _, found in left_out))
                for e in found
            },
        }
        for (route, left_out), members in merged.items()
    ]
    return sorted(described, key=lambda each: (_WORST_FIRST.index(each["action"]), each["nodes"]))


def _left_out(routes: PortRoutes, route: Route, group: Group) -> _LeftOut:
    used = {endpoint.address for endpoint in route.endpoints}
    by_reason = defaultdict(list)
    for endpoint in routes.pools(group.node, group.profile)[0].endpoints:
        if endpoint.address not in used:
            why = _why_not(endpoint, route, group)
            if any(c.ready > endpoint.ready for c in routes.duplicates.get(endpoint.address, ())):
                why += "; this copy hides a ready one with the same address"
            by_reason[why].append(endpoint)
    return tuple((why, tuple(sorted(found))) for why, found in sorted(by_reason.items()))


def _why_not(endpoint: Endpoint, route: Route, group: Group) -> str:
    if not endpoint.ready:
        if not endpoint.terminating:
            return "not ready"
        if not endpoint.serving:
            return "terminating and no longer serving"
        if not group.profile.draining_fallback:
            return "terminating, which kube-proxy never uses before 1.26"
    if route.rule in _LOCAL_RULES and endpoint.node != group.node.name:
        return "on another node" if endpoint.node else "has no nodeName, so it is local nowhere"
    if route.rule is Rule.SLICE_ORDER:
        return "chosen in no order of the slices"
    if not endpoint.ready:
        return "terminating, and ready endpoints come first"
    if route.rule is Rule.NODE_HINTS:
        return "hinted for another node"
    return f"hinted for {', '.join(endpoint.for_zones)}"
