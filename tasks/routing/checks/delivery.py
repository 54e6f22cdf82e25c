"""Findings about traffic that is lost, or about to be."""

from collections.abc import Iterator, Sequence

from tasks.routing import codes
from tasks.routing.model.wording import listed, some
from tasks.routing.proxy.routes import Answer, PortRoutes, why_skipped
from tasks.routing.proxy.rules import Rule
from tasks.runtime.findings.finding import Finding
from tasks.runtime.values.text import plural

_FALLBACKS = (Rule.TERMINATING, Rule.LOCAL_TERMINATING)
_NOT_LOCAL = (Rule.NO_LOCAL_ENDPOINT, Rule.IPVS_FALLBACK)


def on_nodes(answers: Sequence[Answer]) -> str:
    count = sum(answer.group.size for answer in answers)
    names = (node.name for answer in answers for node in answer.group.members())
    return f"{plural(count, 'node')} ({some(names, count)})"


def problems(routes: PortRoutes) -> Iterator[Finding]:
    answers = routes.answers
    if rejecting := [a for a in answers if a.traffic.internal.rule is Rule.NO_ENDPOINT]:
        yield _rejected(routes, rejecting)
    if dropping := [a for a in answers if a.traffic.internal.rule is Rule.NO_LOCAL_ENDPOINT]:
        fate = "dropped" if dropping[0].traffic.internal.action == "drop" else "refused"
        yield codes.INTERNAL_LOCAL_DROP.about(
            routes.service.ref,
            f"Traffic to the cluster IP is {fate} on {on_nodes(dropping)}: "
            "internalTrafficPolicy is Local, and no usable endpoint is there.",
        )
    if dropping := [a for a in answers if (r := a.traffic.external) and r.rule in _NOT_LOCAL]:
        yield _dropped_externally(routes, dropping)
    if routes.pool.draining and (draining := _decided_by(answers, _FALLBACKS)):
        yield codes.TERMINATING_FALLBACK.about(
            routes.service.ref,
            f"Only terminating endpoints take the traffic on {on_nodes(draining)}, and it is "
            "lost once they stop.",
        )
    if routes.duplicates and (unsure := _decided_by(answers, (Rule.SLICE_ORDER,))):
        disputed = [copy for copies in routes.duplicates.values() for copy in copies]
        yield codes.AMBIGUOUS_DUPLICATE.about(
            routes.service.ref,
            f"The slices {listed(c.slice for c in disputed)} disagree about "
            f"{listed(c.address for c in disputed)}, so chance decides the route on "
            f"{on_nodes(unsure)}.",
        )


def _decided_by(answers: Sequence[Answer], rules: Sequence[Rule]) -> list[Answer]:
    return [a for a in answers if any(route and route.rule in rules for route in a.traffic)]


def _hidden_copy(routes: PortRoutes) -> str:
    ready = routes.pool.ready[0]
    stale = next(copy for copy in routes.duplicates[ready.address] if not copy.ready)
    state = "terminating" if stale.terminating else "unready"
    return (
        f" The {state} copy of {ready.address} ({stale.place or stale.slice}) hides a ready one "
        f"({ready.place or ready.slice})."
    )


def _rejected(routes: PortRoutes, rejecting: list[Answer]) -> Finding:
    where = "" if len(rejecting) == len(routes.answers) else f" on {on_nodes(rejecting)}"
    refused = f"Connections are refused{where}"
    if routes.copies:
        count = plural(len({endpoint.address for endpoint in routes.copies}), "endpoint")
        cause, action = "", ""
        if routes.pool.ready:
            cause, action = _hidden_copy(routes), "Remove that copy, and keep the ready one."
        elif routes.pool.draining:
            cause = " kube-proxy before 1.26 does not fall back on terminating ones."
        return codes.NO_READY_ENDPOINTS.about(
            routes.service.ref, f"{refused}: of {count}, none is ready.{cause}", action
        )
    if filled := [each for each in routes.slices if each.endpoints]:
        # A slice of the port's own family says most about the cause.
        nearest = min(filled, key=lambda each: each.family != routes.port.family)
        return codes.SLICES_UNUSABLE.about(
            routes.service.ref,
            f"{refused}: the Service has endpoints, but slice {nearest.name} "
            f"{why_skipped(routes.port, nearest)}.",
        )
    if routes.slices:
        cause = "It has no selector, and whatever writes its slices has left them empty."
        if routes.service.selector:
            cause = ""  # the checks of its selector add one
        return codes.NO_ENDPOINTS.about(
            routes.service.ref, f"{refused}: the Service has no endpoints. {cause}".rstrip()
        )
    cause = "With no selector, no controller writes one."
    if routes.service.selector:
        cause = (
            "The controller writes one even when no pod matches, so it is behind or not "
            "running, or the dump is incomplete."
        )
    return codes.NO_SLICES.about(
        routes.service.ref, f"{refused}: the Service has no EndpointSlice. {cause}"
    )


def _dropped_externally(routes: PortRoutes, dropping: list[Answer]) -> Finding:
    fate = (
        "forwarded by IPVS, with its replies lost," if dropping[0].group.profile.ipvs else "dropped"
    )
    if len(dropping) == len(routes.answers):
        return codes.EXTERNAL_BLACK_HOLE.about(
            routes.service.ref,
            f"External traffic is {fate} on every node: externalTrafficPolicy is Local, and no "
            "usable endpoint is on any of them.",
        )
    dropped = (
        f"External traffic is {fate} on {on_nodes(dropping)}: externalTrafficPolicy is Local, "
        "and no usable endpoint is there."
    )
    if routes.service.type == "LoadBalancer" and not routes.port.external_ips:
        return codes.EXTERNAL_LOCAL_BALANCED.about(
            routes.service.ref,
            f"{dropped} The load balancer's health check should keep clients away.",
        )
    return codes.EXTERNAL_LOCAL_DROP.about(
        routes.service.ref,
        f"{dropped} No health check steers clients away.",
    )
