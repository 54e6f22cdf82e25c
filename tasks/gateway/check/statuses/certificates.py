"""Certificates that a controller accepts but a client would not."""

from tasks.gateway import codes
from tasks.gateway.check.faults import Faults
from tasks.gateway.check.model import Analysis, Listener
from tasks.gateway.check.statuses.routes import hosts_on
from tasks.runtime.values.certificates import Certificate
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.hostnames import covers
from tasks.runtime.values.text import shorten

_SOON = 14 * 86400


def check(analysis: Analysis, now: float) -> None:
    for parent in analysis.parents.values():
        for listener in parent.listeners:
            _dates(listener, analysis.faults, now)
            if listener.certificates and not (listener.unchecked or listener.lacks_certificate):
                _names(listener, analysis.faults)


def _dates(listener: Listener, faults: Faults, now: float) -> None:
    for key, certificate in listener.certificates.items():
        start, end = certificate.not_before, certificate.not_after
        if now < start:
            state = f"is not valid before {format_time(start)}"
        elif end - now < min(_SOON, (end - start) / 4):  # short-lived ones are renewed late
            state = f"{'expired' if end < now else 'expires'} at {format_time(end)}"
        else:
            continue
        faults.say(
            codes.CERTIFICATE_EXPIRY,
            listener.parent.item,
            f"Listener {listener.spec.name}: the certificate in {key} {state}.",
            "Renew it.",
            "warning" if start <= now <= end else "error",
        )


def _names(listener: Listener, faults: Faults) -> None:
    hosts = {host for route in listener.routes for host in hosts_on(listener, route).values()}
    held = listener.certificates.values()
    if bare := sorted(
        host
        for host in hosts or {listener.spec.hostname}
        if host and not any(_serves(certificate, host) for certificate in held)
    ):
        names = ", ".join(name for each in held for name in each.dns_names) or "no DNS name"
        faults.say(
            codes.CERTIFICATE_NAMES,
            listener.parent.item,
            f"Listener {listener.spec.name}: its certificate is for {shorten(names, 200)}, "
            f"not {shorten(', '.join(bare), 200)}.",
            "Issue one for those names, and list it in tls.certificateRefs.",
        )


def _serves(certificate: Certificate, host: str) -> bool:
    """For a wildcard, any name under it will do: nobody can tell which ones are in use."""
    return certificate.is_for(host) or any(covers(host, name) for name in certificate.dns_names)
