"""Faults in the manifests themselves: the common reasons for an API server to refuse one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sized

from tasks.gateway import codes
from tasks.gateway.check import specs
from tasks.gateway.check.faults import Faults
from tasks.gateway.check.inventory import Inventory, Key, key_of
from tasks.runtime.values.dns import DOMAIN, is_name

_HOSTNAME = re.compile(rf"(\*\.)?{DOMAIN}")
_MOST_MATCHES = 128
_DURATION = re.compile(r"([0-9]{1,5}(h|ms|m|s)){1,4}")
_TIMED = {"timeouts", "retry", "session_persistence"}
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_SAID_ALREADY = (codes.INVALID.name, codes.RULE_DROPPED.name)


def check(inventory: Inventory, faults: Faults) -> None:
    for item, text in inventory.malformed:
        faults.say(codes.INVALID, item, text, "Correct it, or it cannot be applied.")
    for item, text in inventory.dated:
        if not inventory.is_live:  # or else the server has been asked
            faults.say(codes.INVALID, item, text, "Use v1, if your CRDs have it.", "warning")
    for item, text in inventory.unknown_fields:
        faults.say(codes.UNKNOWN_FIELD, item, text, "Correct or remove it.")
    for item, place in inventory.replaced:
        faults.say(codes.DUPLICATE, item, f"It replaces the definition at {place}.", "Keep one.")
    for kind in specs.MODELS:
        for item in inventory.items[kind].values():
            if item.file and item.spec:
                for text in _refusals(item.key, item.spec):
                    faults.say(codes.INVALID, item, text, "Correct it, or it cannot be applied.")
    explained = {(f.file, f.line) for f in faults.found if f.code in _SAID_ALREADY}
    for item, text in inventory.refused:
        if (item.file, item.line) not in explained:
            faults.say(codes.INVALID, item, text, "Correct it, or it cannot be applied.")
    for key, why in inventory.untried.items():
        faults.skip(key, why)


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
        if not _TIMED.isdisjoint(rule.model_fields_set):
            yield from (f"spec.rules[{index}].{text}" for text in _durations(rule))
    if sum(len(rule.matches) for rule in spec.rules) > _MOST_MATCHES:
        yield f"spec.rules: expected at most {_MOST_MATCHES} matches in all."


def _durations(rule: specs.RuleSpec) -> Iterator[str]:
    seconds = {}
    for path, text in {
        "timeouts.request": rule.timeouts.request,
        "timeouts.backendRequest": rule.timeouts.backend_request,
        "retry.backoff": rule.retry.backoff,
        "sessionPersistence.absoluteTimeout": rule.session_persistence.absolute_timeout,
        "sessionPersistence.idleTimeout": rule.session_persistence.idle_timeout,
    }.items():
        if text is not None and not _DURATION.fullmatch(text):
            yield f"{path}: {text!r} is no duration. Give it a unit, as in 60s or 1h30m."
        elif text:
            parts = re.findall(r"(\d+)(ms|.)", text)
            seconds[path] = sum(int(number) * _SECONDS[unit] for number, unit in parts)
    if 0 < seconds.get("timeouts.request", 0) < seconds.get("timeouts.backendRequest", 0):
        yield "timeouts.backendRequest: it is longer than timeouts.request."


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
