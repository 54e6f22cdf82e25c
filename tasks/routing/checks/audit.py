"""Runs every check on every Service."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from tasks.routing import codes
from tasks.routing.checks import delivery, entrances, notes, selectors, stale, target_ports
from tasks.routing.checks.callers import Callers
from tasks.routing.checks.dns import Dns
from tasks.routing.checks.hints import HintChecks, request_of
from tasks.routing.checks.near_misses import NearMisses
from tasks.routing.checks.paths import IngressPaths
from tasks.routing.checks.policies import PolicyChecks, misspelt_peers
from tasks.routing.codes import ALL, is_silenced, silenced_codes
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.inputs.objects import UNAPPLIED
from tasks.routing.model.pods import Pod
from tasks.routing.model.services import SILENCE, ZONE_LABEL, Port, Service
from tasks.routing.model.wording import listed
from tasks.routing.proxy.nodes import Nodes
from tasks.routing.proxy.routes import routes_of
from tasks.routing.report import Audit, is_annotated
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.values.refs import ObjectRef
from tasks.runtime.values.text import did_you_mean, plural, shorten

_NEED_NODES = {
    codes.INTERNAL_LOCAL_DROP.name,
    codes.EXTERNAL_BLACK_HOLE.name,
    codes.EXTERNAL_LOCAL_DROP.name,
    codes.EXTERNAL_LOCAL_BALANCED.name,
}
_EXPLAIN_EMPTY = {
    codes.SELECTOR_MISMATCH.name,
    codes.NO_READY_PODS.name,
    codes.PODS_NOT_CREATED.name,
}
_KNOWN = {ALL, *(code.name for code in codes.CODES)}
_NODES = ObjectRef("cluster", "", "nodes")


def audit(
    inventory: Inventory,
    services: Sequence[Service],
    nodes: Nodes,
    overload: float,
    namespace: str | None = None,
    *,
    of_routes: bool = True,
) -> Audit:
    """Without `of_routes`, a route's missing backend is left to the gateway system."""
    checks = Checks(inventory, nodes, overload)
    proxied = [s for s in services if not nodes.why_unproxied(s) or s.unproxied == UNAPPLIED]
    found = [finding for service in services for finding in checks.findings(service)]
    if namespace:  # what it calls elsewhere may harm it
        called = [
            s
            for s in inventory.in_namespace(None)
            if s.namespace != namespace and checks.callers.of(s)
        ]
        others = Checks(inventory, nodes, overload)
        found += [
            f for s in called if inventory.knows("Pod", s.namespace) for f in others.findings(s)
        ]
    found += [] if nodes.assumed else _zoneless_nodes(proxied, nodes)
    found += misspelt_peers(inventory, checks.near)
    found += checks.keeping_gaps(
        chain(Dns(inventory).problems(namespace), checks.callers.broken(of_routes=of_routes))
    )
    if not (inventory.of_files or inventory.nodes) and inventory.knows("Node", None):
        details = {"nodes": [], "silenced": False}
        found.append(codes.NO_NODES.about(_NODES, codes.NO_NODES.meaning, details=details))
    judged = [service for service in services if service.key not in checks.unjudged]
    looked = judged or not (inventory.of_files or inventory.coverage.gap("Service", namespace))
    return (
        Audit(
            findings=found,
            not_checked=[*notes.not_checked(inventory, services, namespace), *checks.not_checked()],
            checked=[plural(len(judged), "Service")] if looked else [],
            totals={
                "services": len(proxied),
                "unproxied": len(services) - len(proxied),
                "nodes": len(inventory.nodes),
            },
            notes=[*notes.on_routes(inventory, nodes)],
        )
        .within(namespace)
        .silencing(is_annotated)
    )


class Checks:
    def __init__(self, inventory: Inventory, nodes: Nodes, overload: float) -> None:
        self._inventory = inventory
        self._nodes = nodes
        self._hints = HintChecks(nodes, overload)
        self._policies = PolicyChecks(inventory)
        self.near = NearMisses(inventory)
        self._paths = IngressPaths(inventory)
        self.callers = Callers(inventory)
        self.unjudged: set[str] = set()  # Services whose pods are not known
        self._gaps: list[NotChecked] = []
        self._unchecked: dict[tuple[str, str], list[str]] = defaultdict(list)

    def findings(self, service: Service) -> list[Finding]:
        """One finding per code, however many ports have the problem."""
        why = self._nodes.why_unproxied(service)
        if why and not (service.headless or service.external_name or why == UNAPPLIED):
            return []  # another proxy's
        found: dict[str, dict[Finding, list[Port]]] = defaultdict(lambda: defaultdict(list))
        for port, finding in self._route_problems(service):
            found[finding.code][finding].append(port)
        for finding in self._causes(service):
            found[finding.code][finding] = list(service.ports)
        if not _EXPLAIN_EMPTY.isdisjoint(found):
            found.pop(codes.NO_ENDPOINTS.name, None)
        return self.callers.weighed(service, [_merged(service, alike) for alike in found.values()])

    def keeping_gaps(self, results: Iterable[Finding | NotChecked]) -> Iterator[Finding]:
        """The findings. The rest is kept for `not_checked`."""
        for each in results:
            if isinstance(each, Finding):
                yield each
            else:
                self._gaps.append(each)

    def not_checked(self) -> Iterator[NotChecked]:
        yield from self._gaps
        for (what, why), keys in self._unchecked.items():
            yield NotChecked("routing", f"{what} {listed(keys)}", why)

    def _route_problems(self, service: Service) -> Iterator[tuple[Port, Finding]]:
        inventory, nodes = self._inventory, self._nodes
        if service.unapplied or inventory.endpoints_unknown(service):
            return
        for routes in routes_of(service, inventory.slices_of(service), nodes):
            problems = list(delivery.problems(routes))
            if nodes.assumed:
                problems = [each for each in problems if each.code not in _NEED_NODES]
            elif not inventory.derived_from:
                problems += self._hints.problems(routes)
            yield from ((routes.port, problem) for problem in problems)

    def _causes(self, service: Service) -> Iterator[Finding]:
        inventory = self._inventory
        yield from entrances.problems(inventory, service, self._nodes)
        if service.silence and (unknown := sorted(silenced_codes(service.silence) - _KNOWN)):
            word = shorten(unknown[0], 60)
            message = f"{SILENCE} names {word!r}, which is no code. {did_you_mean(word, _KNOWN)}"
            yield codes.UNKNOWN_SILENCE.about(service.ref, message)
        if service.external_name:
            return
        if not service.unapplied:
            yield from stale.problems(inventory, service)
        is_empty = not any(each.endpoints for each in inventory.slices_of(service))
        if pods := inventory.selected(service):
            yield from selectors.unready(inventory, service, pods)
            if not service.headless:  # its clients choose the port themselves
                yield from target_ports.problems(service, pods)
            yield from self._of_policies(service, pods)
            if (
                is_empty
                and service.ports
                and not service.unapplied
                and inventory.slices_of(service)
            ):
                message = f"Yet its selector matches {listed(pod.name for pod in pods)}."
                action = "If this lasts, check kube-controller-manager."
                yield codes.NO_ENDPOINTS.about(service.ref, message, action)
        elif (
            service.selector
            and is_empty
            and (service.unapplied or inventory.knows("Pod", service.namespace))
        ):
            results = selectors.without_pods(inventory, self.near, service)
            self.unjudged |= set() if isinstance(results[0], Finding) else {service.key}
            # With no slice at all, that is the finding, unless there is a worse one.
            is_told = service.ports and not service.unapplied and not inventory.slices_of(service)
            for finding in self._noting("The pods of", results):
                if not (is_told and finding.code == codes.NO_ENDPOINTS.name):
                    yield finding

    def _of_policies(self, service: Service, pods: Sequence[Pod]) -> Iterator[Finding]:
        shut = [*self._noting("The policies of", self._policies.problems(service, pods))]
        paths = self._paths.problems(service, pods, self.callers.of(service))
        if shut:  # one cause, one finding
            is_cut_off = any(isinstance(each, Finding) for each in paths)
            yield from (replace(each, severity="error") if is_cut_off else each for each in shut)
        else:
            yield from self._noting("The ingress controller's way to", paths)

    def _noting(self, what: str, results: Iterable[Finding | NotChecked]) -> Iterator[Finding]:
        """The findings. Services that were not checked for one reason get one line."""
        for each in results:
            if isinstance(each, Finding):
                yield each
            else:
                self._unchecked[what, each.why].append(each.what)


def _merged(service: Service, alike: dict[Finding, list[Port]]) -> Finding:
    last = next(reversed(alike))  # a cause comes after its symptom, and has the better action
    return replace(
        last,
        message=" ".join(_for_ports(service, ports) + f.message for f, ports in alike.items()),
        details={
            "service": service.key,
            "uid": service.uid,
            "ports": sorted({port.name for ports in alike.values() for port in ports}),
            "silenced": is_silenced(last.code, service.silence),
        },
    )


def _for_ports(service: Service, ports: list[Port]) -> str:
    if len(ports) == len(service.ports):
        return ""
    return f"{'Port' if len(ports) == 1 else 'Ports'} {listed(map(service.label, ports))}: "


def _zoneless_nodes(services: Sequence[Service], nodes: Nodes) -> Iterator[Finding]:
    """Said once for the cluster, and not at all where nothing suggests that zones are in use."""
    zoneless = [node for node in nodes.by_name.values() if not node.zone]
    if not zoneless or (len(zoneless) == len(nodes.by_name) and not any(map(request_of, services))):
        return
    code = codes.NODE_WITHOUT_ZONE
    heard = [node for node in zoneless if not is_silenced(code.name, node.silence)]
    names = [node.name for node in heard or zoneless]
    message = (
        f"The label {ZONE_LABEL} is missing on {plural(len(names), 'node')} ({listed(names)}). "
        "Such a node ignores zone hints, and one Ready worker without it stops topology-mode: "
        "Auto for every Service."
    )
    yield code.about(_NODES, message, details={"nodes": names, "silenced": not heard})
