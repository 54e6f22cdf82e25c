"""Runs every check on every Service, and groups what they find."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from tasks.routing import codes, notes
from tasks.routing.checks import delivery, entrances, selectors, stale, target_ports
from tasks.routing.checks.hints import HintChecks, request_of
from tasks.routing.checks.policies import PolicyChecks
from tasks.routing.codes import ALL, Problem, is_silenced, silenced_codes
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model import SILENCE, ZONE_LABEL, Port, Service
from tasks.routing.nodes import Nodes
from tasks.routing.report import SEVERITIES, Audit, FlaggedService
from tasks.routing.routes import routes_of
from tasks.routing.wording import listed
from tasks.runtime.findings import Code
from tasks.runtime.objects import Object
from tasks.runtime.text import did_you_mean, plural, shorten

_NEED_NODES = (
    codes.INTERNAL_LOCAL_DROP,
    codes.EXTERNAL_BLACK_HOLE,
    codes.EXTERNAL_LOCAL_DROP,
    codes.EXTERNAL_LOCAL_BALANCED,
)
_KNOWN = {ALL, *codes.CODES}


def audit(
    inventory: Inventory,
    services: Sequence[Service],
    nodes: Nodes,
    overload: float,
    namespace: str | None = None,
) -> Audit:
    """The report that `routing audit` prints and the fleet stores. The worst Services lead."""
    checks = Checks(inventory, nodes, overload)
    proxied = [service for service in services if not nodes.why_unproxied(service)]
    flagged = [
        FlaggedService(each.namespace, each.name, each.uid, found)
        for each in services
        if nodes.by_name and (found := checks.findings(each))
    ]
    flagged.sort(key=lambda entry: _rank(entry.findings[0]))
    cluster = [] if nodes.assumed else list(_zoneless_nodes(proxied, nodes))
    cluster += checks.policy_findings(namespace)
    findings = cluster + [finding for entry in flagged for finding in entry.findings]
    counts = Counter("silenced" if each["silenced"] else each["severity"] for each in findings)
    return Audit(
        checked={
            "services": len(proxied),
            "unproxied": len(services) - len(proxied),
            "nodes": len(inventory.nodes),
        },
        counts={name: counts[name] for name in (*SEVERITIES, "silenced")},
        notes=[
            *notes.on_routes(inventory, services, nodes),
            *notes.on_causes(inventory, {service.namespace for service in services}),
        ],
        cluster=cluster,
        services=flagged,
    )


class Checks:
    def __init__(self, inventory: Inventory, nodes: Nodes, overload: float) -> None:
        self._inventory = inventory
        self._nodes = nodes
        self._hints = HintChecks(nodes, overload)
        self._policies = PolicyChecks(inventory)

    def findings(self, service: Service) -> list[Object]:
        """One finding per code, however many ports have the problem."""
        if self._nodes.why_unproxied(service) and not (service.headless or service.external_name):
            return []  # another proxy's
        found: dict[Code, dict[str, list[Port]]] = defaultdict(lambda: defaultdict(list))
        for port, (code, message) in self._route_problems(service):
            found[code][message].append(port)
        for code, message in self._causes(service):
            found[code][message] = list(service.ports)
        if codes.SELECTOR_MISMATCH in found or codes.NO_READY_PODS in found:
            found.pop(codes.NO_ENDPOINTS, None)
        findings = [
            _finding(
                code,
                " ".join(_for_ports(service, ports) + text for text, ports in messages.items()),
                silenced=is_silenced(code, service.silence),
                ports=sorted({port.name for ports in messages.values() for port in ports}),
            )
            for code, messages in found.items()
        ]
        return sorted(findings, key=_rank)

    def policy_findings(self, namespace: str | None) -> Iterator[Object]:
        for policy, (code, message) in self._policies.without_dns(namespace):
            silenced = is_silenced(code, policy.silence)
            yield {**_finding(code, message, silenced=silenced, nodes=[]), "policy": policy.key}

    def _route_problems(self, service: Service) -> Iterator[tuple[Port, Problem]]:
        inventory, nodes = self._inventory, self._nodes
        if inventory.endpoints_unknown(service):
            return
        why_empty = partial(selectors.why_empty, inventory, service)
        for routes in routes_of(service, inventory.slices_of(service), nodes):
            problems = list(delivery.problems(routes, why_empty))
            if nodes.assumed:
                problems = [each for each in problems if each.code not in _NEED_NODES]
            elif not inventory.derived_from:
                problems += self._hints.problems(routes)
            yield from ((routes.port, problem) for problem in problems)

    def _causes(self, service: Service) -> Iterator[Problem]:
        inventory = self._inventory
        yield from entrances.problems(inventory, service, self._nodes)
        if service.silence and (unknown := sorted(silenced_codes(service.silence) - _KNOWN)):
            word = shorten(unknown[0], 60)
            message = f"{SILENCE} names {word!r}, which is no code. {did_you_mean(word, _KNOWN)}"
            yield Problem(codes.UNKNOWN_SILENCE, message)
        if service.external_name:
            return
        yield from stale.problems(inventory, service)
        if pods := inventory.selected(service):
            yield from selectors.unready(inventory, service, pods)
            if not service.headless:  # its clients choose the port themselves
                yield from target_ports.problems(service, pods)
            yield from self._policies.problems(service, pods)
        elif service.selector and not any(each.endpoints for each in inventory.slices_of(service)):
            yield from selectors.near_misses(inventory, service)


def _for_ports(service: Service, ports: list[Port]) -> str:
    if len(ports) == len(service.ports):
        return ""
    return f"{'Port' if len(ports) == 1 else 'Ports'} {listed(map(service.label, ports))}: "


def _zoneless_nodes(services: Sequence[Service], nodes: Nodes) -> Iterator[Object]:
    """Said once for the cluster, and not at all where nothing suggests that zones are in use."""
    zoneless = [node for node in nodes.by_name.values() if not node.zone]
    if not zoneless or (len(zoneless) == len(nodes.by_name) and not any(map(request_of, services))):
        return
    code = codes.NODE_WITHOUT_ZONE
    heard = [node for node in zoneless if not is_silenced(code, node.silence)]
    names = [node.name for node in heard or zoneless]
    message = (
        f"The label {ZONE_LABEL} is missing on {plural(len(names), 'node')} ({listed(names)}). "
        "Such a node ignores zone hints, and one Ready worker without it stops topology-mode: "
        "Auto for every Service. Set the label."
    )
    yield _finding(code, message, silenced=not heard, nodes=names)


def _finding(code: Code, message: str, *, silenced: bool, **subjects: list[str]) -> Object:
    return {
        "code": code.name,
        "severity": code.severity,
        "message": message,
        **subjects,
        "silenced": silenced,
    }


def _rank(finding: Object) -> tuple[bool, int]:
    return finding["silenced"], SEVERITIES.index(finding["severity"])
