"""Follows one request through a Gateway, on paper."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal
from urllib.parse import parse_qsl, urlsplit

from tasks.gateway.check import specs
from tasks.gateway.check.model import Analysis, Backend, Listener, Parent
from tasks.gateway.check.statuses import rejections
from tasks.gateway.check.traffic import regexes
from tasks.gateway.check.traffic.matches import Match, Request
from tasks.gateway.check.traffic.shadows import advantage
from tasks.gateway.check.traffic.tables import PROTOCOLS, Placed, Tables
from tasks.runtime.errors import BadInput
from tasks.runtime.values.hostnames import covers
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import did_you_mean, redact, shorten

_USUAL_PORTS = {"http": 80, "https": 443, "tls": 443}
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_MOST_RUNNERS_UP = 10


@dataclass
class Trace:
    is_ingress: ClassVar[Literal[False]] = False
    gateway: Parent
    status: int = 404
    listener: Listener | None = None
    match: Match | None = None
    backends: list[Backend] = field(default_factory=list)  # those that get requests
    location: str | None = None
    rewritten_path: str | None = None
    rejections: list[str] = field(default_factory=list)  # by the controller, of a live object
    runners_up: list[tuple[str, str]] = field(default_factory=list)  # who lost, and why
    notes: list[str] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return self.status >= 400 or bool(self.rejections)

    def as_json(self) -> Object:
        rule = self.match and {
            **self.match.route.item.key._asdict(),
            "index": self.match.rule.index,
            "ruleName": self.match.rule.spec.name or None,
            "match": str(self.match),
            "file": self.match.route.item.file,
            "line": self.match.route.item.line,
        }
        return {
            "status": self.status,
            "backends": [
                {**each.key._asdict(), "port": each.port, "weight": each.weight}
                for each in self.backends
            ],
            "location": self.location,
            "rewrittenPath": self.rewritten_path,
            "rejections": self.rejections,
            "gateway": self.gateway.item.key.path,
            "listener": self.listener and self.listener.spec.name,
            "rule": rule,
            "runnersUp": [{"rule": who, "reason": why} for who, why in self.runners_up],
            "notes": self.notes,
        }


def parse_request(url: str, method: str, header_lines: Sequence[str]) -> Request:
    headers: dict[str, str] = {}
    for line in header_lines:
        name, colon, value = line.partition(":")
        if not colon or not _TOKEN.fullmatch(name):
            raise BadInput("A header is not of the form 'Name: value'. Correct the -H option.")
        name, value = name.lower(), value.strip()
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = _USUAL_PORTS.get(parts.scheme) if parts.port is None else parts.port
        host = urlsplit(f"//{headers['host']}").hostname if "host" in headers else parts.hostname
    except ValueError:
        port = host = None
    if not host or not port or parts.scheme not in PROTOCOLS:
        raise BadInput(
            f"{shorten(redact(url), 200)!r}, or its Host header, cannot be traced. Write a URL "
            "like https://shop.example.com/cart, or tls://, tcp:// or udp:// with a host and port."
        )
    parameters = dict(reversed(parse_qsl(parts.query, keep_blank_values=True)))  # the first counts
    path, name = parts.path or "/", parts.hostname or ""
    return Request(parts.scheme, port, host, path, method, headers, parameters, parts.query, name)


def follow(analysis: Analysis, request: Request, named: str | None = None) -> Trace:
    """`named` is a Gateway's `namespace/name`. Without it, only one may serve the request."""
    tables = Tables(analysis)
    gateway = _choose(analysis.gateways, tables, request, named)
    trace = Trace(gateway)
    trace.listener = tables.listener_for(gateway, request.scheme, request.port, request.host)
    trace.notes += _about_listeners(tables, trace, request)
    if trace.listener:
        table = tables.of[trace.listener]
        if winner := table.winner(request):
            trace.match = winner.match
            _serve(analysis, trace, winner.match, request)
        losers = [placed for placed, host in table.placed if covers(host, request.host)]
        trace.runners_up = _runners_up(winner, losers, request)
        if any(each.match.has_regex for each in losers):
            trace.notes.append(
                "The dialect and rank of regular expressions are the implementation's choice."
            )
        rules = dict.fromkeys(each.match.rule for each in losers if each.match.has_regex)
        trace.notes += [
            f"Never matches: {p.message}" for r in rules for p in regexes.problems(r.spec)
        ]
    route = trace.match.route if trace.match else None
    trace.rejections += rejections.on_the_way(gateway, trace.listener, route)
    trace.runners_up += _unattached(analysis, trace, request)
    del trace.runners_up[_MOST_RUNNERS_UP:]
    return trace


def _choose(gateways: list[Parent], tables: Tables, request: Request, named: str | None) -> Parent:
    if not gateways:
        raise BadInput("There is no Gateway to trace through. Give one with -f, or add --live.")
    if named:
        return named_gateway(gateways, named)
    place = (request.scheme, request.port, request.host)
    return _only(
        [g for g in gateways if tables.winner(g, request)]
        or [g for g in gateways if tables.listener_for(g, *place)][:1]
        or gateways[:1]
    )


def named_gateway(gateways: list[Parent], name: str) -> Parent:
    if not (fitting := [g for g in gateways if name in (g.item.key.path, g.item.key.name)]):
        hint = did_you_mean(name, (g.item.key.path for g in gateways))
        raise BadInput(f"There is no Gateway {name}. {shorten(hint, 500)}")
    return _only(fitting)


def _only(fitting: list[Parent]) -> Parent:
    if len(fitting) > 1:
        names = shorten(", ".join(g.item.key.path for g in fitting), 500)
        raise BadInput(f"Several Gateways could take it: {names}. Name one with --gateway.")
    return fitting[0]


def _about_listeners(tables: Tables, trace: Trace, request: Request) -> Iterator[str]:
    for each in trace.gateway.all_listeners():
        spec = each.spec
        if not each.is_usable and spec.port == request.port and covers(spec.hostname, request.host):
            cause = each.refusal or each.parent.refusal or next(iter(each.unresolved), None)
            yield f"The {each} cannot serve: {cause.message if cause else 'it has no class.'}"
    if not trace.listener:
        yield f"No listener takes {request.scheme} for {request.host} on port {request.port}."
    elif request.scheme == "https" and trace.listener is not tables.listener_for(
        trace.gateway, request.scheme, request.port, request.server_name or request.host
    ):
        yield (
            f"The TLS server name {request.server_name} does not lead to this listener, so a "
            "data plane may refuse the connection or answer 421."
        )


def _serve(analysis: Analysis, trace: Trace, match: Match, request: Request) -> None:
    if redirect := match.rule.redirect:
        trace.status, trace.location = redirect.status_code, location(redirect, match, request)
        return
    total = sum(backend.weight or 0 for backend in match.rule.backends)
    for backend in match.rule.backends:
        failure = why_failing(analysis, backend)
        if backend.weight is None:
            trace.notes.append(
                f"It is mirrored to {backend}{f', but {failure}' if failure else '.'}"
            )
        elif not backend.weight:
            trace.notes.append(f"{backend} has weight 0, and gets nothing.")
        elif failure:
            trace.notes.append(f"{backend.weight / total:.0%} of requests get 500: {failure}")
        else:
            trace.backends.append(backend)
            if backend.unchecked:
                trace.notes.append(f"Whether {backend} exists was not checked.")
    trace.status = 200 if trace.backends else 500
    if not total:
        trace.notes.append("The rule has neither a redirect nor a backend with a weight.")
    for each in match.rule.spec.filters:
        if rewrite := each.url_rewrite:
            path = _new_path(rewrite.path, match, request.path)
            trace.rewritten_path = path if rewrite.path else None
            trace.notes.append(f"It is rewritten to {rewrite.hostname or request.host}{path}.")
        elif each.type in ("ExtensionRef", "ExternalAuth", "CORS"):
            trace.notes.append(f"Its {each.type} filter may answer the request itself.")


def why_failing(analysis: Analysis, backend: Backend) -> str:
    if backend.problem:
        return backend.problem.message
    policy = analysis.policy_for(backend)
    return f"{policy.item.key}: {policy.refusal.message}" if policy and policy.refusal else ""


def location(redirect: specs.Redirect, match: Match, request: Request) -> str:
    scheme = redirect.scheme or request.scheme
    port = redirect.port or _USUAL_PORTS.get(redirect.scheme, request.port)
    host = redirect.hostname or (f"[{request.host}]" if ":" in request.host else request.host)
    authority = host if port == _USUAL_PORTS[scheme] else f"{host}:{port}"
    query = f"?{request.query}" if request.query else ""
    return f"{scheme}://{authority}{_new_path(redirect.path, match, request.path)}{query}"


def seen_path(match: Match, path: str) -> str:
    """What the backend gets."""
    for each in match.rule.spec.filters:
        if each.url_rewrite:
            return _new_path(each.url_rewrite.path, match, path)
    return path


def _new_path(change: specs.PathModifier | None, match: Match, path: str) -> str:
    if change is None:
        return path
    if change.type == "ReplaceFullPath":
        path = change.replace_full_path or ""
    else:
        path = (change.replace_prefix_match or "").rstrip("/") + path[len(match.path) :]
    return path if path.startswith("/") else f"/{path}"


def _runners_up(
    winner: Placed | None, candidates: Sequence[Placed], request: Request
) -> list[tuple[str, str]]:
    """Each other rule's nearest miss: the outranked first, then those that the path fits."""
    misses = []
    for each in candidates:
        if not each.match.fits_path(request.path):
            misses.append((2, each, f"the path is not {each.match.path_type} {each.match.path}"))
        elif unmet := each.match.unmet(request):
            misses.append((1, each, f"it needs {' and '.join(map(str, unmet))}"))
        elif winner:
            misses.append((0, each, f"it matches too, but loses to {advantage(winner, each)}"))
    reasons: dict[str, str] = {}
    for _, each, why in sorted(misses, key=lambda miss: (miss[0], miss[1].rank)):
        if not winner or each.match.rule is not winner.match.rule:
            reasons.setdefault(each.match.owner, why)
    return list(reasons.items())


def _unattached(analysis: Analysis, trace: Trace, request: Request) -> Iterator[tuple[str, str]]:
    """Routes that name the host, but are not on the listener."""
    for route in analysis.routes:
        if trace.listener and route in trace.listener.routes:
            continue
        if any(covers(name, request.host) for name in route.item.spec.hostnames):
            ours = [each for each in route.attachments if each.parent.gateway is trace.gateway]
            refusal = next((each.refusal for each in ours if each.refusal), None)
            why = f"it is not attached to this {'listener' if ours else 'Gateway'}"
            yield str(route.item.key), f"{why}. {refusal.message}" if refusal else why
