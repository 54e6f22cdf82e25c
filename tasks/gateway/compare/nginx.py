"""How ingress-nginx 1.15.1 answers a request, with its default settings."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

from tasks.gateway.check.traffic import regexes
from tasks.gateway.check.traffic.matches import EXACT, REGEX, Need, Request
from tasks.gateway.compare import locations
from tasks.gateway.compare.annotations import Canary
from tasks.gateway.compare.answers import (
    CLIENT_CERTIFICATE,
    ENCRYPTED,
    LOGIN,
    NOT_SERVED,
    PASSED_THROUGH,
    PROTECTIONS,
    UNKNOWN,
    Answer,
    Place,
    Shares,
    Target,
    shares_of,
)
from tasks.gateway.compare.controller import Controller, doubt_of
from tasks.gateway.compare.ingresses import IngressClass, Ingresses
from tasks.gateway.compare.locations import Location, Server
from tasks.gateway.compare.requests import Shape
from tasks.runtime.values.hostnames import covers_one_label, wildcard_over

_ACME = "/.well-known/acme-challenge"  # exempt from logins and from the redirect to HTTPS
_GROUP = re.compile(r"\$([1-9])")
_PLAIN = re.compile(r"[-\w./]*", re.ASCII)
_UNESCAPED = "/!$&'()*+,;=:@[]"


def normalised(path: str) -> str:
    """As nginx matches it: decoded, with dots and double slashes resolved."""
    if "%" not in path and "//" not in path and "/." not in path:
        return path
    path = unquote(path, errors="replace")
    resolved = posixpath.normpath("/" + path.lstrip("/"))
    return resolved.rstrip("/") + "/" if path.endswith(("/", "/.", "/..")) else resolved


class _Host:
    """One server's locations, indexed so that no request reads them all."""

    def __init__(self, server: Server, known: Ingresses) -> None:
        self.locations = server.locations
        self.exact: dict[str, Location] = {}
        self.prefixes: dict[str, Location] = {}
        self.patterns: regexes.ByStart[tuple[int, Location]] = regexes.ByStart()
        self.forwards: dict[Location, Answer] = {}
        self.is_regex = bool(server.locations[0].regex_by)
        self.app_root = next((each for each in self.locations if each.options.app_root), None)
        self.passes_through = any(each.spec.options.passthrough for each in server.ingresses)
        self.forces_https = any(each.options.force_ssl_redirect for each in self.locations)
        # These annotations act on the whole host.
        wide = (
            e
            for e in server.ingresses
            if e.spec.options.doubt.endswith(("server-snippet", "app-root"))
        )
        doubt, certificate = next(map(doubt_of, wide), ""), server.asks_for_certificate
        for number, each in enumerate(self.locations):
            if self.is_regex:
                self.patterns.add(each.path, (number, each))
            else:
                (self.exact if each.is_exact else self.prefixes).setdefault(each.path, each)
            self.forwards[each] = _forward(each, known, doubt, certificate=certificate)

    def find(self, path: str) -> tuple[Location, int] | None:
        """With 301 if the path lacks the location's slash, UNKNOWN if RE2 cannot tell, or 200."""
        if self.is_regex:
            for _, each in sorted(self.patterns.candidates(path)):
                if each.is_literal:
                    return each, 200
                if regexes.is_refused(pattern := f"(?i)^{each.path}"):
                    return each, UNKNOWN
                if regexes.search(pattern, path):
                    return each, 200
            return None
        if found := self.exact.get(path) or self.prefixes.get(path):
            return found, 200
        if found := self.exact.get(f"{path}/") or self.prefixes.get(f"{path}/"):
            return found, 301
        while path and not found:
            path = path.rpartition("/")[0]
            found = self.prefixes.get(f"{path}/")
        return (found, 200) if found else None


def _forward(location: Location, known: Ingresses, doubt: str, *, certificate: bool) -> Answer:
    """All that does not depend on the request."""
    options, doubt = location.options, doubt_of(location.item) or doubt
    if not location.backend:
        return Answer(place=location, doubt=doubt)
    guards = {*options.protection, *[CLIENT_CERTIFICATE] * certificate}
    if location.path.startswith(_ACME):
        guards.discard(LOGIN)
    return Answer(
        200,
        ((known.resolve(location.backend, by_target_port=True), 1.0),),
        host=options.upstream_vhost,
        tls=ENCRYPTED if options.backend_tls else "",
        protection=tuple(each for each in PROTECTIONS if each in guards) if guards else (),
        place=location,
        doubt=doubt,
    )


class Nginx(Controller):
    def __init__(self, ingress_class: IngressClass, known: Ingresses) -> None:
        super().__init__(ingress_class)
        self._known = known
        servers, self._canaries = locations.build(ingress_class.ingresses)
        self.hosts: dict[str, _Host] = {name: _Host(s, known) for name, s in servers.items()}
        self._www: dict[str, tuple[str, Location]] = {}  # by the name that is redirected
        for name, server in servers.items():
            specs = [each.spec for each in server.ingresses]
            # Any `tls` section gives a host a certificate, if only the default one.
            if name and any(spec.tls_hosts is not None for spec in specs):
                self._secured.add(name)
            aliases = next((spec.options.aliases for spec in specs if spec.options.aliases), ())
            others = [each for each in aliases if each not in self.hosts]
            other = name[4:] if name.startswith("www.") else f"www.{name}"
            asker = next((e for e in server.locations if e.options.from_to_www), None)
            if asker and name and other not in servers:
                self._www[other] = name, asker
                others.append(other)
            for each in others:
                self.hosts[each] = self.hosts[name]
                if any(covers_one_label(n, each) for spec in specs for n in spec.tls_hosts or ()):
                    self._secured.add(each)

    def expects_https(self, host: str) -> bool:
        found = self._host(host)
        return self.has_tls(host) or bool(found and (found.forces_https or found.passes_through))

    def upstreams(self) -> Iterator[tuple[str, str]]:
        """Each name that the access log has for a backend, with a host that leads to it."""
        for name, host in self.hosts.items():
            for each in host.locations if name not in self._www else ():
                if each.backend:
                    yield upstream_name(each.backend), name

    def shapes(self, host: str) -> Iterator[Shape]:
        found = self._host(host)
        for each in found.locations if found else ():
            # Of a prefix's two locations, the exact one has the path as it was written.
            path = each.part.removeprefix("path ") if each.part.startswith("path ") else "/"
            yield Shape(path, each.is_pattern)
            canary = each.backend and self._canaries.get(each.backend)
            if canary and (rule := canary[0].spec.options.canary):
                yield from (Shape(path, each.is_pattern, (need,)) for need in _needs(rule))

    def answer(self, request: Request) -> Answer:
        if www := self._www.get(request.host):
            url = f"{request.scheme}://{www[0]}:{request.port}{_uri(request).removesuffix('/')}"
            return Answer(308, location=url, place=Place(www[1].item, "from-to-www-redirect"))
        if not (host := self._host(request.host)):
            return NOT_SERVED
        if host.passes_through and request.scheme == "https":
            root = host.forwards[host.locations[-1]]
            if root.shares:
                return Answer(200, root.shares, tls=PASSED_THROUGH, place=root.place)
        path = normalised(request.path)
        if path == "/" and host.app_root:
            url = f"{request.scheme}://{request.host}{host.app_root.options.app_root}"
            return Answer(302, location=url, place=Place(host.app_root.item, "app-root"))
        if not (found := host.find(path)):
            return NOT_SERVED
        location, status = found
        if status == UNKNOWN:
            doubt = f"The path {location.path} of {location.item.key}, which RE2 cannot run,"
            return Answer(UNKNOWN, place=location, doubt=doubt)
        if status == 301:
            url = f"{request.scheme}://{request.host}{_escaped(path)}/{_query(request)}"
            return Answer(301, location=url, place=location)
        return self._in_location(location, host.forwards[location], request, path)

    def _host(self, name: str) -> _Host | None:
        hosts = self.hosts
        return hosts.get(name) or hosts.get(wildcard_over(name)) or hosts.get("")

    def _in_location(self, location: Location, base: Answer, request: Request, path: str) -> Answer:
        """In nginx's order: `return`, `rewrite`, the redirect to HTTPS, access, and the proxy."""
        options, seen = location.options, request.path
        if options.redirect:
            status, url = options.redirect
            return Answer(status, location=url, place=location, doubt=base.doubt)
        if location.rewrites:
            seen = _rewritten(location, path)
            if options.rewrite_target.startswith(("http://", "https://")):
                url = seen + _query(request)
                return Answer(302, location=url, place=location, doubt=base.doubt)
            if not seen:
                return Answer(500, place=location)
        protection = base.protection
        if request.scheme == "http":
            is_asked = options.force_ssl_redirect or (
                options.ssl_redirect and self.has_tls(request.host)
            )
            if is_asked and not location.path.startswith(_ACME):
                uri = (
                    _uri(request)
                    if options.preserve_trailing_slash
                    else _uri(request).removesuffix("/")
                )
                url = f"https://{request.host}{uri}"
                return Answer(308, (), "", url, "", "", protection, location, base.doubt)
            if CLIENT_CERTIFICATE in protection:
                protection = tuple(each for each in protection if each != CLIENT_CERTIFICATE)
        if not location.backend:
            return base
        answer = Answer(
            200, base.shares, seen, "", base.host, base.tls, protection, location, base.doubt
        )
        return self._split(answer, location.backend, request) if self._canaries else answer

    def _split(self, answer: Answer, backend: Target, request: Request) -> Answer:
        found = self._canaries.get(backend)
        if not found or not (rule := found[0].spec.options.canary):
            return answer
        place = Place(found[0], "canary")
        if rule.header in request.headers and rule.pattern and regexes.is_refused(rule.pattern):
            doubt = f"The header pattern of {found[0].key}, which RE2 cannot run,"
            return Answer(UNKNOWN, place=place, doubt=doubt)
        weight, other = _weight(rule, request), self._known.resolve(found[1], by_target_port=True)
        weights = [(answer.shares[0][0], rule.total - weight), (other, weight)]
        shares: Shares = shares_of(weights, rule.total)
        return answer._replace(shares=shares, canary=place)


def upstream_name(backend: Target) -> str:
    return f"{backend.key.namespace}-{backend.key.name}-{backend.port}"


def _query(request: Request) -> str:
    return request.query and f"?{request.query}"


def _uri(request: Request) -> str:
    return request.path + _query(request)


def _escaped(path: str) -> str:
    return path if _PLAIN.fullmatch(path) else quote(path, _UNESCAPED, errors="replace")


def _rewritten(location: Location, path: str) -> str:
    target = location.options.rewrite_target
    if "$" not in target:
        return target
    match = regexes.search(f"(?i)^{location.path}", path)
    groups = dict(enumerate(match.groups(), 1)) if match else {}
    return _escaped(_GROUP.sub(lambda number: groups.get(int(number[1])) or "", target))


def _needs(canary: Canary) -> Iterator[Need]:
    if canary.header and (canary.value or canary.pattern):
        type = EXACT if canary.value else REGEX
        yield Need("header", canary.header, type, canary.value or canary.pattern)
    for word in ("always", "never"):
        if canary.header and not (canary.value or canary.pattern):
            yield Need("header", canary.header, EXACT, word)
        if canary.cookie:
            yield Need("header", "cookie", EXACT, f"{canary.cookie}={word}")


def _weight(canary: Canary, request: Request) -> int:
    """By its header, then by its cookie, then by chance."""
    words = {"always": canary.total, "never": 0}
    if (given := request.headers.get(canary.header)) is not None:
        if canary.value or canary.pattern:
            if given == canary.value if canary.value else regexes.search(canary.pattern, given):
                return canary.total
        elif given in words:
            return words[given]
    cookies = (each.strip().partition("=") for each in request.headers.get("cookie", "").split(";"))
    said = next((value for name, _, value in cookies if name.lower() == canary.cookie.lower()), "")
    return words.get(said, canary.weight)
