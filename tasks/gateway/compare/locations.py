"""The servers and locations that ingress-nginx 1.15.1 writes for a class of Ingresses."""

import re
from dataclasses import dataclass, field, replace

from tasks.gateway.check.traffic import regexes
from tasks.gateway.compare.annotations import Options
from tasks.gateway.compare.answers import CLIENT_CERTIFICATE, Place, Quirk, Target
from tasks.gateway.compare.ingresses import EXACT, Ingress

_LITERAL = re.compile(r"[-\w/]*", re.ASCII)
_SPECIAL = re.compile(r"[*(\[{$^|+?\\]")


@dataclass(slots=True, eq=False)
class Location(Place):
    path: str
    is_exact: bool
    backend: Target | None  # None is the controller's own 404
    options: Options
    is_filler: bool = False  # the `/` that a host gets until a rule names it
    regex_by: Ingress | None = None  # the Ingress that made it a regular expression

    @property
    def rewrites(self) -> bool:
        return self.options.rewrite_target not in ("", self.path)

    @property
    def is_pattern(self) -> bool:
        return bool(self.regex_by and _SPECIAL.search(self.path))

    @property
    def is_literal(self) -> bool:
        return bool(_LITERAL.fullmatch(self.path))

    def quirk(self, path: str) -> Quirk | None:
        stem = self.path.rstrip("/")
        if self.is_pattern:
            is_as_written = regexes.fits(self.path, path)
        else:
            is_as_written = path == self.path or (not self.is_exact and path.startswith(f"{stem}/"))
        if is_as_written:
            return None
        if self.regex_by:
            return Quirk(
                self.regex_by,
                f"With the use-regex or rewrite-target of {self.regex_by.key}, each of the host's "
                "paths is a regular expression, in any case and open at its end.",
                "If clients rely on that, match a RegularExpression like `(?i)/path.*`.",
            )
        return Quirk(
            self.item,
            "nginx redirects a path that lacks only its last slash.",
            f"If clients rely on that, add an Exact match for {stem} with a RequestRedirect.",
        )


@dataclass(slots=True, eq=False)
class Server:
    locations: list[Location] = field(default_factory=list)  # in the end, the longest first
    by_path: dict[str, Location] = field(default_factory=dict)  # the first of each
    ingresses: dict[Ingress, None] = field(default_factory=dict)

    def add(self, location: Location) -> None:
        """The controller compares a path only with the first location of that text."""
        first = self.by_path.setdefault(location.path, location)
        if first is location or first.is_exact != location.is_exact:
            self.locations.append(location)
        elif first.is_filler:
            self.locations[0] = self.by_path["/"] = location

    def finish(self) -> None:
        """Splits each prefix into an exact location and one that ends in a slash."""
        self.locations.sort(key=lambda each: (len(each.path), each.path), reverse=True)
        exact = {each.path for each in self.locations if each.is_exact}
        written = []
        for each in self.locations:
            if each.path == "/" or each.is_exact or each.rewrites or each.options.use_regex:
                written.append(each)
                continue
            path, each.path = each.path, each.path.removesuffix("/") + "/"
            written.append(each)
            if path not in exact:
                written.append(replace(each, path=path, is_exact=True))
        self.locations = written
        if cause := next((e for e in written if e.rewrites or e.options.use_regex), None):
            for each in written:
                each.regex_by = cause.item

    @property
    def asks_for_certificate(self) -> bool:
        return any(CLIENT_CERTIFICATE in each.spec.options.protection for each in self.ingresses)


def build(
    ingresses: list[Ingress],
) -> tuple[dict[str, Server], dict[Target, tuple[Ingress, Target]]]:
    """By host, with "" for the default server; and for each backend, its canary."""
    owners: dict[Target, Ingress] = {}  # the first to name a backend says whether it is a canary
    servers: dict[str, Server] = {}
    for ingress in ingresses:
        for each in ingress.spec.paths:
            owners.setdefault(each.backend, ingress)
        if not ingress.spec.options.canary:
            _add_servers(servers, ingress)
    for ingress in ingresses:
        for host, path, type, backend in ingress.spec.paths:
            is_served = backend.key.kind == "Service" and not owners[backend].spec.options.canary
            if is_served and (server := servers.get(host) or servers.get("")):
                # The controller reads ImplementationSpecific as Prefix.
                options = ingress.spec.options
                server.add(Location(ingress, f"path {path}", path, type == EXACT, backend, options))
    canaries = _canaries(ingresses, servers, owners)
    for server in servers.values():
        server.finish()
    return servers, canaries


def _add_servers(servers: dict[str, Server], ingress: Ingress) -> None:
    spec, default = ingress.spec, ingress.spec.default_backend
    default = default if default and default.key.kind == "Service" else None
    for host in spec.hosts:
        if host not in servers:
            # A host's `/` has the annotations of its first Ingress, even if that lacks the path.
            backend, options = (
                (default, spec.options) if host else (None, Options(ssl_redirect=False))
            )
            part = "defaultBackend" if backend else "host"
            servers[host] = Server()
            servers[host].add(Location(ingress, part, "/", False, backend, options, is_filler=True))
        servers[host].ingresses[ingress] = None
    if default and not spec.hosts:
        options = Options(ssl_redirect=False, protection=spec.options.protection)
        options.upstream_vhost, options.backend_tls = (
            spec.options.upstream_vhost,
            spec.options.backend_tls,
        )
        catch_all = Location(ingress, "defaultBackend", "/", False, default, options)
        servers.setdefault("", Server()).add(catch_all)


def _canaries(
    ingresses: list[Ingress], servers: dict[str, Server], owners: dict[Target, Ingress]
) -> dict[Target, tuple[Ingress, Target]]:
    """A canary splits a backend, and so every path and host that leads to it."""
    wanted = [p for each in ingresses if each.spec.options.canary for p in each.spec.paths]
    backends = {
        (host, each.path, each.is_exact): each.backend
        for host in {path.host for path in wanted} & servers.keys()
        for each in reversed(servers[host].locations)
    }
    found: dict[Target, tuple[Ingress, Target]] = {}
    unmatched = set()
    for host, path, type, backend in wanted:
        if primary := backends.get((host, path, type == EXACT)):
            found.setdefault(primary, (owners[backend], backend))
        elif host in servers:
            unmatched.add(backend)
    return {
        primary: (owner, backend)
        for primary, (owner, backend) in found.items()
        if owner.spec.options.canary and backend not in unmatched
    }
