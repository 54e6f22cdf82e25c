"""A listener's kinds, its certificates, and its conflicts with others on its port."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from tasks.gateway.check import specs
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.hosts import HostIndex
from tasks.gateway.check.inventory import CA_KEY, Key, key_of, qualified
from tasks.gateway.check.model import Listener, Parent
from tasks.gateway.check.references import References
from tasks.runtime.values.certificates import Certificate
from tasks.runtime.values.text import did_you_mean

KINDS_BY_PROTOCOL = {
    "HTTP": ("HTTPRoute", "GRPCRoute"),
    "HTTPS": ("HTTPRoute", "GRPCRoute"),
    "TLS": ("TLSRoute",),
    "TCP": ("TCPRoute",),
    "UDP": ("UDPRoute",),
}
CONFLICTS = ("HostnameConflict", "ProtocolConflict")
_CANNOT_SHARE = {
    "TCP": ("HTTP", "HTTPS", "TLS"),
    "HTTP": ("TCP", "HTTPS", "TLS"),
    "HTTPS": ("TCP", "HTTP"),
    "TLS": ("TCP", "HTTP"),
}
_CONTENTS = {"Secret": "a certificate and its key", "ConfigMap": f"a CA certificate under {CA_KEY}"}


def judge(spec: specs.ListenerSpec, parent: Parent, references: References) -> Listener:
    listener = Listener(spec, parent)
    if not (fitting := KINDS_BY_PROTOCOL.get(spec.protocol, ())):
        listener.refusal = Problem(
            "UnsupportedProtocol",
            f"the protocol {spec.protocol!r} is not one of the API's.",
            did_you_mean(spec.protocol.upper(), KINDS_BY_PROTOCOL),
            choice=not get_close_matches(spec.protocol.upper(), KINDS_BY_PROTOCOL, 1, 0.7),
        )
    listed = dict.fromkeys(qualified(each.group, each.kind) for each in spec.allowed_routes.kinds)
    listener.kinds = [kind for kind in listed or fitting if kind in fitting]
    if unfit := [kind for kind in listed if kind not in fitting]:
        listener.unresolved.append(
            Problem(
                "InvalidRouteKinds",
                f"{spec.protocol} cannot carry {', '.join(unfit)}.",
                f"Correct allowedRoutes.kinds. {did_you_mean(unfit[0], fitting)}",
                choice=not fitting
                or all("." in kind for kind in unfit)
                or (unfit == ["TCPRoute"] and terminates(spec)),
            )
        )
    if terminates(spec):
        _server_certificates(listener, spec.tls or specs.ListenerTls(), references)
    if spec.protocol == "HTTPS":
        _client_authorities(listener, references)
    return listener


def certificate_at(
    reference: specs.Reference,
    referrer: Key,
    references: References,
    kind: str,
    reason: str,
    wrong_kind: str = "",
) -> Certificate | Problem | None:
    """What a Secret or a ConfigMap holds. None if it was not read."""
    key = key_of(reference, referrer.namespace)
    if forbidden := references.forbidden(referrer, key):
        return forbidden
    action = f"Refer to a {kind} that holds {_CONTENTS[kind]}."
    if key.kind != kind:
        return Problem(
            wrong_kind or reason,
            f"{key} is not a {kind}.",
            action,
            key.kind == "Secret" or "." in key.kind,
        )
    found = references.find(key, reason)
    if found is None or isinstance(found, Problem):
        return found
    if isinstance(found.spec, Certificate):
        return found.spec
    return Problem(reason, f"{key} is unusable: {found.spec}.", action)


def terminates(spec: specs.ListenerSpec) -> bool:
    passes_through = spec.tls and spec.tls.mode == "Passthrough"
    return spec.protocol in ("HTTPS", "TLS") and not passes_through


def _server_certificates(
    listener: Listener, tls: specs.ListenerTls, references: References
) -> None:
    owner, reason = listener.parent.item.key, "InvalidCertificateRef"
    problems = []
    if tls.mode != "Terminate":
        listener.refusal = Problem(
            "UnsupportedValue", f"tls.mode is {tls.mode!r}.", "Use Terminate or Passthrough."
        )
    elif not tls.certificate_refs and not tls.options:
        action, is_choice = "Add tls.certificateRefs.", not listener.spec.tls
        problems.append(Problem(reason, "it has no certificate.", action, is_choice))
    for reference in tls.certificate_refs:
        found = certificate_at(reference, owner, references, "Secret", reason)
        if isinstance(found, Problem):
            problems.append(found)
        elif found:
            listener.certificates[key_of(reference, owner.namespace)] = found
        else:
            listener.unchecked = True
    listener.unresolved += problems
    listener.lacks_certificate = bool(problems)


def _client_authorities(listener: Listener, references: References) -> None:
    gateway = listener.parent.gateway.item
    frontend: specs.Frontend = gateway.spec.tls.frontend
    own = (each.tls for each in frontend.per_port if each.port == listener.spec.port)
    if not (validation := next(own, frontend.default).validation):
        return
    reasons = ("InvalidCACertificateRef", "InvalidCACertificateKind")
    found = [
        certificate_at(reference, gateway.key, references, "ConfigMap", *reasons)
        for reference in validation.ca_certificate_refs
    ]
    problems = [each for each in found if isinstance(each, Problem)]
    listener.unresolved += problems
    listener.unchecked |= None in found
    if len(problems) == len(found):
        listener.refusal = Problem(
            "NoValidCACertificate",
            "none of the CAs for client certificates is usable.",
            f"Correct tls.frontend of {gateway.key}.",
            any(each.choice for each in problems),
        )


class Ports:
    """The listeners that stand on one Gateway's ports."""

    def __init__(self) -> None:
        self._held: dict[tuple[int, str], dict[str, Listener]] = defaultdict(dict)

    def claim(self, listeners: Sequence[Listener]) -> None:
        """One object's listeners. They lose to earlier objects', and among them none may win."""
        known = []
        for listener in listeners:
            if conflict := self._conflict(listener):
                listener.refusal = conflict
            elif listener.spec.protocol in KINDS_BY_PROTOCOL:
                known.append(listener)
        for order in (known, known[::-1]):
            earlier = Ports()
            for listener in order:
                listener.refusal = earlier._conflict(listener) or listener.refusal
                earlier._hold(listener)
        for listener in known:
            if not (listener.refusal and listener.refusal.reason in CONFLICTS):
                self._hold(listener)

    def mark_overlaps(self) -> None:
        by_port: dict[int, list[Listener]] = defaultdict(list)
        for (port, protocol), held in self._held.items():
            if protocol in ("HTTPS", "TLS"):
                by_port[port] += held.values()
        for listeners in by_port.values():
            for order in (listeners, listeners[::-1]):
                earlier: HostIndex[Listener] = HostIndex()
                for listener in order:
                    listener.overlaps |= bool(earlier.intersecting(listener.spec.hostname))
                    earlier.add(listener.spec.hostname, listener)

    def _hold(self, listener: Listener) -> None:
        spec = listener.spec
        self._held[spec.port, spec.protocol].setdefault(spec.hostname, listener)

    def _conflict(self, listener: Listener) -> Problem | None:
        spec = listener.spec
        cause = f"{listener.parent.item.key} port {spec.port}"
        for protocol in _CANNOT_SHARE.get(spec.protocol, ()):
            for other in self._held[spec.port, protocol].values():
                return Problem(
                    "ProtocolConflict",
                    f"{spec.protocol} cannot share port {spec.port} with {protocol}, on {other}.",
                    "Move one of them to another port.",
                    choice="TCP" not in (protocol, spec.protocol),
                    cause=cause,
                )
        by_name = {"HTTPS": "TLS", "TLS": "HTTPS"}.get(spec.protocol, "")  # both go by the SNI
        if twin := self._held[spec.port, by_name].get(spec.hostname):
            message = f"{twin} has the same port and hostname, so no connection tells them apart."
            action = "Change or remove one of them."
            return Problem("ProtocolConflict", message, action, cause=f"{cause} {spec.hostname}")
        if twin := self._held[spec.port, spec.protocol].get(spec.hostname):
            return Problem(
                "HostnameConflict",
                f"{twin} has the same port, protocol and hostname.",
                "Change or remove one of them.",
                cause=f"{cause} {spec.hostname}",
            )
        return None
