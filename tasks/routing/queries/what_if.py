"""What the loss of nodes, or another kube-proxy, would do before any pod is replaced."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from tasks.routing import codes
from tasks.routing.checks.delivery import on_nodes
from tasks.routing.checks.entrances import why_no_balancer_node
from tasks.routing.checks.hints import HintChecks
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.profiles import caveat
from tasks.routing.model.services import AUTO, Endpoint, Service, Slice
from tasks.routing.model.wording import listed
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.proxy.routes import Answer, PortRoutes, routes_of, why_skipped
from tasks.routing.queries.lookup import check_known
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.refs import ObjectRef

DOWN, DROPS, OVERLOAD = EFFECTS = ("down", "drops", "overload")
_CODES = {DOWN: codes.WOULD_BE_DOWN, DROPS: codes.WOULD_DROP, OVERLOAD: codes.WOULD_OVERLOAD}
_TRAFFIC = {"internal": "Traffic to the cluster IP", "external": "External traffic"}


class Change:
    def __init__(
        self,
        nodes: Nodes,
        overload: float,
        *,
        lost_nodes: Collection[str] = (),
        lost_zones: Collection[str] = (),
        minor: int | None = None,
    ) -> None:
        for name in lost_nodes:
            check_known("node", name, set(nodes.by_name))
        for zone in lost_zones:
            check_known("zone", zone, {node.zone for node in nodes.by_name.values()} - {""})
        self.notes = [note] if minor is not None and (note := caveat(minor)) else []
        self._zones = set(lost_zones)
        self.lost = {*lost_nodes, *(n.name for n in nodes.by_name.values() if n.zone in lost_zones)}
        self._before, self._after = nodes, nodes.changed(self.lost, minor)
        self._hints_before = HintChecks(nodes, overload)
        self._hints_after = HintChecks(self._after, overload)

    def effects(self, inventory: Inventory, services: Sequence[Service]) -> list[Finding]:
        """One finding for each Service that would be worse off, the worst first."""
        entries = []
        for service in services:
            if found := dict.fromkeys(self._on(service, inventory.slices_of(service))):
                effect = min((effect for effect, _ in found), key=EFFECTS.index)
                message = " ".join(message for _, message in found)
                details = {
                    "namespace": service.namespace,
                    "service": service.name,
                    "effect": effect,
                }
                entries.append(_CODES[effect].about(service.ref, message, details=details))
        return sorted(entries, key=lambda entry: EFFECTS.index(entry.details["effect"]))

    def _is_lost(self, endpoint: Endpoint) -> bool:
        if endpoint.node in self._before.by_name:
            return endpoint.node in self.lost
        return endpoint.zone in self._zones

    def _on(self, service: Service, slices: list[Slice]) -> Iterator[tuple[str, str]]:
        if losses := [
            (label, found)
            for label, found in _lifelines(service, slices)
            if all(map(self._is_lost, found))
        ]:
            names = listed(e.pod or e.address for _, found in losses for e in found)
            ports = listed(label for label, _ in losses)
            which = f" of port {ports}" if len(losses) < len(service.ports) else ""
            yield DOWN, f"It would lose every endpoint{which} ({names})."
            return
        left = [each._replace(endpoints=self._survivors(service, each)) for each in slices]
        hosts, hosts_left = (
            {e.node for each in found for e in each.endpoints if e.ready}
            for found in (slices, left)
        )
        if (cause := why_no_balancer_node(service, hosts_left, self._after)) and not (
            why_no_balancer_node(service, hosts, self._before)
        ):
            yield DOWN, cause
        before = routes_of(service, slices, self._before)
        after = routes_of(service, left, self._after)
        if before and not after and self._after.by_name:
            yield DOWN, f"kube-proxy would write no rules: {self._after.why_unproxied(service)}."
        for routes in after:
            earlier = [each for each in before if each.port == routes.port]
            yield from _new_failures(earlier, routes)
            if (message := _overload(self._hints_after, routes)) and not any(
                _overload(self._hints_before, each) for each in earlier
            ):
                yield OVERLOAD, message

    def _survivors(self, service: Service, found: Slice) -> list[Endpoint]:
        left = [endpoint for endpoint in found.endpoints if not self._is_lost(endpoint)]
        if self.lost and service.mode in AUTO:  # the controller rebalances these, or removes them
            return [endpoint._replace(for_zones=()) for endpoint in left]
        return left


def single_points(inventory: Inventory, services: Sequence[Service]) -> list[Finding]:
    """The nodes and zones that hold every endpoint of some Service's port."""
    held: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for service in services:
        for _, found in _lifelines(service, inventory.slices_of(service)):
            hosts = [inventory.nodes.get(endpoint.node) for endpoint in found]
            places = {
                "node": {host.name if host else "" for host in hosts},
                "zone": {
                    host.zone if host else e.zone for host, e in zip(hosts, found, strict=True)
                },
            }
            for kind, names in places.items():
                if len(names) == 1 and (name := names.pop()):
                    held[kind, name][service.key] = None
    return [
        codes.SINGLE_POINT.about(
            ObjectRef(kind, "", name),
            f"Losing it takes down {listed(keys, 10)}.",
            details={"kind": kind, "name": name, "services": list(keys)},
        )
        for (kind, name), keys in sorted(held.items())
    ]


def _lifelines(service: Service, slices: Sequence[Slice]) -> Iterator[tuple[str, list[Endpoint]]]:
    """For each port, the endpoints that it lives on. Terminating ones are no lasting reserve."""
    by_port = {
        service.label(port): [each for each in slices if not why_skipped(port, each)]
        for port in service.ports
    }
    for label, usable in ({"": list(slices)} if service.headless else by_port).items():
        endpoints = [endpoint for each in usable for endpoint in each.endpoints]
        if found := [e for e in endpoints if e.ready] or [e for e in endpoints if e.draining]:
            yield label, found


def _failing(routes: PortRoutes, kind: str) -> list[Answer]:
    return [a for a in routes.answers if (r := getattr(a.traffic, kind)) and r.fails(kind)]


def _new_failures(earlier: list[PortRoutes], routes: PortRoutes) -> Iterator[tuple[str, str]]:
    for kind, traffic in _TRAFFIC.items():
        if not earlier or not (failing := _failing(routes, kind)):
            continue
        known = {
            n.name for each in earlier for a in _failing(each, kind) for n in a.group.members()
        }
        if new := [a for a in failing if any(n.name not in known for n in a.group.members())]:
            if len(failing) == len(routes.answers):
                yield DOWN, f"{traffic} would be lost on every node."
            else:
                yield DROPS, f"{traffic} would begin to be lost on {on_nodes(new)}."


def _overload(checks: HintChecks, routes: PortRoutes) -> str | None:
    problems = checks.problems(routes)
    return next((f.message for f in problems if f.code == codes.ZONE_OVERLOAD.name), None)
