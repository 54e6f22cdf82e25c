"""Faults in the manifests themselves: the common reasons for an API server to refuse one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sized

from tasks.gateway.check import codes, specs
from tasks.gateway.check.faults import Faults
from tasks.gateway.check.inventory import Inventory, Key, key_of
from tasks.runtime.dns import DOMAIN, is_name

_HOSTNAME = re.compile(rf"(\*\.)?{DOMAIN}")
_MOST_MATCHES = 128


def check(inventory: Inventory, faults: Faults) -> None:
    for item, text in inventory.malformed:
        faults.say(codes.INVALID, item, text, "Correct it. Nothing else in it was checked.")
    for item, text in inventory.unknown_fields:
        faults.say(codes.UNKNOWN_FIELD, item, text, "Correct or remove it.")
    for item, place in inventory.replaced:
        faults.say(codes.DUPLICATE, item, f"It replaces the definition at {place}.", "Keep one.")
    for kind in specs.MODELS:
        for item in inventory.items[kind].values():
            if item.file and item.spec:
                for text in _refusals(item.key, item.spec):
                    faults.say(codes.INVALID, item, text, "Correct it, or it cannot be applied.")


def _refusals(key: Key, spec: specs.Spec) -> Iterator[str]:
    if not is_name(key.name):
        yield "metadata.name: expected lower-case letters, digits, '-' and '.'."
    if isinstance(spec, specs.RouteSpec):
        yield from _route(key, spec)
    elif isinstance(spec, specs.GatewaySpec | specs.ListenerSetSpec):
        yield from _count("listeners", spec.listeners, 1, 64)
        yield from _repeats("listeners", (f"the name {each.name}" for each in spec.listeners))
        for listener in spec.listeners:
            yield from (f"Listener {listener.name}: {text}" for text in _listener(listener))
    elif isinstance(spec, specs.PolicySpec):
        yield from _count("targetRefs", spec.target_refs, 1, 16)
        if bool(spec.validation.ca_certificate_refs) == bool(spec.validation.well_known):
            yield "spec.validation: expected either caCertificateRefs or wellKnownCACertificates."


def _route(key: Key, spec: specs.RouteSpec) -> Iterator[str]:
    is_stream = key.kind not in ("HTTPRoute", "GRPCRoute")
    yield from _count("parentRefs", spec.parent_refs, 0, 32)
    yield from _count("hostnames", spec.hostnames, 0, 1024 if is_stream else 16)
    yield from _count("rules", spec.rules, int(key.kind != "GRPCRoute"), 16)
    for name in spec.hostnames:
        yield from (f"spec.hostnames: {text}" for text in _hostname(name))
    if len(spec.parent_refs) > 1:
        parents = (
            f"{key_of(ref, '')} with sectionName {ref.section_name!r} and port {ref.port}"
            for ref in spec.parent_refs
        )
        yield from _repeats("parentRefs", parents)
    for index, rule in enumerate(spec.rules):
        yield from _count(f"rules[{index}].backendRefs", rule.backend_refs, int(is_stream), 16)
        yield from _count(f"rules[{index}].matches", rule.matches, 0, 0 if is_stream else 64)
    if sum(len(rule.matches) for rule in spec.rules) > _MOST_MATCHES:
        yield f"spec.rules: expected at most {_MOST_MATCHES} matches in all."


def _listener(spec: specs.ListenerSpec) -> Iterator[str]:
    if spec.hostname:
        yield from _hostname(spec.hostname)
        if spec.protocol in ("TCP", "UDP"):
            yield f"{spec.protocol} takes no hostname."
    if spec.tls and spec.protocol in ("HTTP", "TCP", "UDP"):
        yield f"{spec.protocol} takes no tls."
    if spec.tls and spec.protocol == "HTTPS" and spec.tls.mode != "Terminate":
        yield "HTTPS needs tls.mode Terminate. For Passthrough, use the protocol TLS."
    if not spec.tls and spec.protocol == "TLS":
        yield "TLS needs tls.mode."


def _hostname(name: str) -> Iterator[str]:
    if not _HOSTNAME.fullmatch(name):
        yield f"{name!r} is no hostname. Use lower case, no port, and `*.` only at the start."


def _count(path: str, items: Sized, least: int, most: int) -> Iterator[str]:
    if not least <= len(items) <= most:
        yield f"spec.{path}: expected {least} to {most} items, not {len(items)}."


def _repeats(path: str, names: Iterable[str]) -> Iterator[str]:
    return (f"spec.{path}: {name} is repeated." for name, n in Counter(names).items() if n > 1)
