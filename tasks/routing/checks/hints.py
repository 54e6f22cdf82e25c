"""Findings about topology hints: missing, ignored, or piling traffic on few endpoints."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from tasks.routing import codes
from tasks.routing.checks.delivery import on_nodes
from tasks.routing.model.services import AUTO, DISABLED, ZONE_LABEL, Service
from tasks.routing.model.wording import listed
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.proxy.routes import Answer, PortRoutes
from tasks.routing.proxy.rules import Endpoints, Route, Rule, Unused
from tasks.routing.proxy.wording import UNUSED
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.text import plural

_DISTRIBUTIONS = ("PreferClose", "PreferSameZone", "PreferSameNode")
# Under Auto, the controller lets an endpoint take this much of its fair share.
_CONTROLLER_OVERLOAD = 1.2
_FAULTS = (
    Unused.NOT_ENABLED,
    Unused.ZONE_HINTS_PARTIAL,
    Unused.NODE_HINTS_TOO_NEW,
    Unused.NODE_HINTS_PARTIAL,
)
_FALLBACKS = (Unused.NODE_HAS_NO_ZONE, Unused.ZONE_NOT_HINTED)


def request_of(service: Service) -> str | None:
    """How the Service asks for hints, if it does."""
    if service.mode in AUTO or (service.mode not in DISABLED and not service.distribution):
        key = "topology-mode" if service.legacy_hints is None else "topology-aware-hints"
        return f"{key}: {service.mode}"
    return f"trafficDistribution: {service.distribution}" if service.distribution else None


class HintChecks:
    def __init__(self, nodes: Nodes, overload: float) -> None:
        self._nodes = nodes
        self._overload = overload

    def problems(self, routes: PortRoutes) -> Iterator[Finding]:
        pool, request = routes.pool, request_of(routes.service)
        hinted = pool.by_zone_hint or pool.by_node_hint
        if not pool.ready or not (request or hinted):
            return
        steered = [(a, route) for a in routes.answers if (route := _cluster_route(a))]
        if not steered:
            if request:
                yield codes.HINTS_IGNORED.about(
                    routes.service.ref,
                    f"{request} has no effect, because a Local traffic policy ignores hints.",
                )
        elif not hinted:
            yield codes.HINTS_MISSING.about(
                routes.service.ref,
                f"{request} asks for hints, but no endpoint has one: {self._why_missing(routes)}",
            )
        else:
            for code, causes in (
                (codes.HINTS_IGNORED, _FAULTS),
                (codes.HINTS_FALLBACK, _FALLBACKS),
            ):
                if sentences := list(_unused(routes, steered, causes)):
                    yield code.about(routes.service.ref, " ".join(sentences))
            yield from self._overloaded(routes, steered)

    def _why_missing(self, routes: PortRoutes) -> str:
        service, ready = routes.service, routes.pool.ready
        if not service.selector:
            return "the Service has no selector, so whatever writes its slices must add them."
        if service.mode in AUTO:
            if cause := self._cluster_obstacle or self._too_few(len(ready)):
                return cause
        elif not service.distribution:
            return "the controller acts only on the values Auto and auto."
        elif service.distribution not in _DISTRIBUTIONS:
            return f"the controller knows only {listed(_DISTRIBUTIONS)}."
        if zoneless := [e.node or e.address for e in ready if not e.zone]:
            return f"the endpoints on {listed(zoneless)} have no zone. Set {ZONE_LABEL} there."
        return (
            "nothing here prevents them, so the controller is behind, or too old for this "
            "setting. See the Service's Events."
        )

    @cached_property
    def _cluster_obstacle(self) -> str | None:
        """What stops the controller from writing Auto hints for any Service."""
        workers = self._nodes.workers
        if lacking := [node.name for node in workers if not node.zone]:
            return f"every Ready node needs the label {ZONE_LABEL}. Set it on {listed(lacking)}."
        if lacking := [node.name for node in workers if node.cpu <= 0]:
            return f"no allocatable CPU is reported by {listed(lacking)}. Check the kubelet."
        if len(self._zone_cpu) < 2:
            return "the Ready worker nodes are in fewer than two zones."
        return None

    @cached_property
    def _zone_cpu(self) -> list[float]:
        cpu: dict[str, float] = defaultdict(float)
        for node in self._nodes.workers:
            cpu[node.zone] += node.cpu
        return list(cpu.values())

    def _too_few(self, count: int) -> str | None:
        zones, total = len(self._zone_cpu), sum(self._zone_cpu)

        def suffices(endpoints: int) -> bool:
            fair = (cpu / total * endpoints for cpu in self._zone_cpu)
            return sum(math.ceil(share / _CONTROLLER_OVERLOAD) for share in fair) <= endpoints

        if suffices(count):
            return None
        enough = count + 1
        while not suffices(enough):
            enough += 1
        cause = f"cannot be spread over {zones} zones in proportion to their CPU"
        if count < zones:
            cause = f"cannot cover {zones} zones"
        return (
            f"{plural(count, 'ready endpoint')} {cause}. Run {enough}, or use trafficDistribution "
            "instead."
        )

    def _overloaded(
        self, routes: PortRoutes, steered: list[tuple[Answer, Route]]
    ) -> Iterator[Finding]:
        if not any(route.rule is Rule.ZONE_HINTS for _, route in steered):
            return
        # Many groups share one tuple of endpoints, which is then walked only once.
        flows: dict[int, tuple[Endpoints, float]] = {}
        for answer, route in steered:
            _, share = flows.get(id(route.endpoints), ((), 0.0))
            flows[id(route.endpoints)] = (route.endpoints, share + answer.group.share)
        loads: dict[str, float] = defaultdict(float)
        for endpoints, share in flows.values():
            for endpoint in endpoints:
                loads[endpoint.address] += share / len(endpoints)
        ready = {endpoint.address: endpoint for endpoint in routes.pool.ready}
        by_zone = defaultdict(list)
        for address, endpoint in ready.items():
            if zone := endpoint.zone or ",".join(endpoint.for_zones):
                by_zone[zone].append(loads[address])
        sentences = [
            f"Zone {zone} has {len(taken)} of {len(ready)} ready endpoints but would take "
            f"{sum(taken):.0%} of the traffic, {factor:.1f} times its share."
            for zone, taken in sorted(by_zone.items())
            if (factor := round(sum(taken) / len(taken) * len(ready), 6)) >= self._overload
        ]
        if sentences:
            yield codes.ZONE_OVERLOAD.about(routes.service.ref, " ".join(sentences))


def _cluster_route(answer: Answer) -> Route | None:
    """The route of whatever traffic the Service has under a Cluster policy."""
    if not answer.policy.internal_local:
        return answer.traffic.internal
    return None if answer.policy.external_local else answer.traffic.external


def _unused(
    routes: PortRoutes, steered: list[tuple[Answer, Route]], causes: tuple[Unused, ...]
) -> Iterator[str]:
    for cause in causes:
        if not (affected := [answer for answer, route in steered if cause in route.unused]):
            continue
        yield f"{UNUSED[cause]} This affects {on_nodes(affected)}."
        if cause is Unused.ZONE_HINTS_PARTIAL:
            yield f"Check {listed(e.address for e in routes.pool.ready if not e.for_zones)}."
        elif cause is Unused.NODE_HINTS_PARTIAL:
            yield f"Check {listed(e.address for e in routes.pool.ready if not e.for_nodes)}."
