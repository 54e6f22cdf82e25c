"""Runs every check on every Service, and groups what they find."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tasks.routing import codes, delivery
from tasks.routing.codes import ALL, is_silenced, silenced_codes
from tasks.routing.hints import HintChecks, request_of
from tasks.routing.inventory import Inventory
from tasks.routing.model import SILENCE, ZONE_LABEL, Port, Service, Slice
from tasks.routing.nodes import Nodes
from tasks.routing.report import SEVERITIES, Audit, FlaggedService
from tasks.routing.routes import routes_of
from tasks.routing.wording import listed
from tasks.runtime.findings import Code
from tasks.runtime.objects import Object
from tasks.runtime.text import did_you_mean, plural, shorten

_KNOWN = {ALL, *codes.CODES}


def audit(
    inventory: Inventory, services: Sequence[Service], nodes: Nodes, overload: float
) -> Audit:
    """The report that `routing audit` prints and the fleet stores. The worst Services lead."""
    checks = HintChecks(nodes, overload)
    proxied = [service for service in services if not service.unproxied]
    flagged = [
        FlaggedService(each.namespace, each.name, each.uid, found)
        for each in proxied
        if (found := _findings(each, inventory.slices_of(each), nodes, checks))
    ]
    flagged.sort(key=lambda entry: _rank(entry.findings[0]))
    cluster = list(_zoneless_nodes(proxied, nodes))
    findings = cluster + [finding for entry in flagged for finding in entry.findings]
    counts = Counter("silenced" if each["silenced"] else each["severity"] for each in findings)
    return Audit(
        checked={
            "services": len(proxied),
            "unproxied": len(services) - len(proxied),
            "nodes": len(nodes.by_name),
        },
        counts={name: counts[name] for name in (*SEVERITIES, "silenced")},
        notes=nodes.version_notes(),
        cluster=cluster,
        services=flagged,
    )


def _findings(
    service: Service, slices: Sequence[Slice], nodes: Nodes, checks: HintChecks
) -> list[Object]:
    """One finding per code, however many ports have the problem."""
    found: dict[Code, dict[str, list[Port]]] = defaultdict(lambda: defaultdict(list))
    for routes in routes_of(service, slices, nodes):
        for code, message in (*delivery.problems(routes), *checks.problems(routes)):
            found[code][message].append(routes.port)
    if service.silence and (unknown := sorted(silenced_codes(service.silence) - _KNOWN)):
        word = shorten(unknown[0], 60)
        message = f"{SILENCE} names {word!r}, which is no code. {did_you_mean(word, _KNOWN)}"
        found[codes.UNKNOWN_SILENCE][message] = list(service.ports)
    findings = [
        _finding(
            code,
            " ".join(_for_ports(service, ports) + message for message, ports in messages.items()),
            silenced=is_silenced(code, service.silence),
            ports=sorted({port.name for ports in messages.values() for port in ports}),
        )
        for code, messages in found.items()
    ]
    return sorted(findings, key=_rank)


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
