"""Follows every reference to a Service. A dead Service is worse when something calls it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tasks.routing import codes
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.model.callers import Call
from tasks.routing.model.services import Service, ServicePort
from tasks.routing.model.wording import listed
from tasks.runtime.findings.finding import Code, Finding, Severity
from tasks.runtime.findings.report import NotChecked
from tasks.runtime.values.objects import Object

# Each of these says why a Service has no usable endpoint.
_OUTAGES = {
    code.name
    for code in (
        codes.NO_READY_ENDPOINTS,
        codes.SLICES_UNUSABLE,
        codes.SELECTOR_MISMATCH,
        codes.NO_READY_PODS,
        codes.HEADLESS_NO_READY_POD,
        codes.PODS_NOT_CREATED,
        codes.NO_SLICES,
        codes.NO_ENDPOINTS,
    )
}


class Callers:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._to: dict[tuple[str, str], list[Call]] = defaultdict(list)
        for call in inventory.calls():
            if service := inventory.services.get(call.target):
                *_, last = inventory.aliases(service)
                self._to[last.namespace, last.name].append(call)

    def of(self, service: Service) -> Sequence[Call]:
        """Those that come through an ExternalName too."""
        return self._to.get((service.namespace, service.name), ())

    def weighed(self, service: Service, findings: list[Finding]) -> list[Finding]:
        """The finding about an outage says whom it harms, and becomes as severe as that is."""
        outage = next((each for each in findings if each.code in _OUTAGES), None)
        calls = [c for c in self.of(service) if outage and c.sends and self._is_dead(service, c)]
        if not (outage and calls):
            return findings
        callers = listed(call.who for call in calls)
        weighed = replace(
            outage,
            severity=_severity(calls),
            message=f"{outage.message} It is called by {callers}.{_harm(calls)}",
            affects=tuple(sorted({c.caller.namespace for c in calls} - {"", service.namespace})),
            # What the API server cannot call harms every namespace.
            namespace=service.namespace if all(c.caller.namespace for c in calls) else None,
        )
        return [weighed if each is outage else each for each in findings]

    def _is_dead(self, service: Service, call: Call) -> bool:
        ports = call.ports_of(service)
        if service.unapplied:
            pods = self._inventory.selected(service)
            found = [pod.ports.number(port.protocol, port.target) for pod in pods for port in ports]
            return not pods or (bool(ports) and not any(found))
        names = {(port.name, port.protocol) for port in ports}
        return not any(
            endpoint.ready or endpoint.draining
            for each in self._inventory.slices_of(service)
            if service.headless or not names or not names.isdisjoint(each.ports)
            for endpoint in each.endpoints
        )

    def broken(self, *, of_routes: bool) -> Iterator[Finding | NotChecked]:
        """References to a Service or port that is not there. An ExternalName has its own check."""
        inventory = self._inventory
        alike: dict[object, list[Call]] = defaultdict(list)
        for call in inventory.calls():
            if of_routes or not call.is_route:
                alike[
                    call.caller, call.target, call.target in inventory.services and call.port
                ].append(call)
        unseen: dict[tuple[str, str], list[str]] = defaultdict(list)
        for calls in alike.values():
            call, (namespace, name) = calls[0], calls[0].target
            if service := inventory.services.get(call.target):
                if call.port and not service.external_name and not call.ports_of(service):
                    yield _missing_port(calls, service)
            elif why := inventory.why_unseen(namespace, name):
                unseen[why, call.caller.namespace].append(f"{namespace}/{name}")
            elif call.caller.kind != "Service":
                yield _missing_service(calls)
        for (why, home), names in unseen.items():
            what = f"References to Service {listed(names)}"
            yield NotChecked("routing", what, why, namespace=home or None)


def _missing_service(calls: list[Call]) -> Finding:
    call, (namespace, name) = calls[0], calls[0].target
    message = f"It names Service {name}, which namespace {namespace} does not have."
    if call.caller.kind != "StatefulSet":
        return _on_caller(codes.SERVICE_MISSING, calls, message)
    finding = _on_caller(codes.SERVICE_MISSING, calls, f"{message} Its pods have no DNS names.")
    action = "If they must find each other, create a headless Service of that name."
    return replace(finding, severity="info" if call.minor else "warning", action=action)


def _missing_port(calls: list[Call], service: Service) -> Finding:
    is_ingress = calls[0].caller.kind == "Ingress"
    code = codes.INGRESS_PORT_MISSING if is_ingress else codes.SERVICE_PORT_MISSING
    offered = listed(map(_in_words, service.declared), 6) or "none"
    message = (
        f"{calls[0].who} sends to {service.key} on port {calls[0].port!r}, but the Service has "
        f"{offered}."
    )
    finding = _on_caller(code, calls, message)
    silenced = finding.details["silenced"] or codes.is_silenced(code.name, service.silence)
    details: Object = {
        "service": service.key,
        "uid": service.uid,
        "ports": [],
        "silenced": silenced,
    }
    return replace(finding, details=details)


def _on_caller(code: Code, calls: list[Call], message: str) -> Finding:
    call = calls[0]
    return code.about(
        call.caller,
        message + _harm(calls),
        severity=_severity(calls),
        details={"nodes": [], "silenced": codes.is_silenced(code.name, call.silence)},
    )


def _severity(calls: Sequence[Call]) -> Severity:
    return "critical" if any(call.blocks for call in calls) else "error"


def _harm(calls: Sequence[Call]) -> str:
    if blocked := listed(call.blocks for call in calls if call.blocks):
        return f" The webhook fails closed, so the API server refuses {blocked}."
    if any(call.caller.kind == "APIService" for call in calls):
        return " That API is unavailable, which also stalls the deletion of namespaces."
    return ""


def _in_words(port: ServicePort) -> str:
    return f"{port.number} ({port.name})" if port.name else str(port.number)
