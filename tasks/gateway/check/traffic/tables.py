"""A Gateway's listeners and their matches, indexed so that no lookup reads every route."""

from collections import defaultdict
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

from tasks.gateway.check.hosts import patterns_over
from tasks.gateway.check.model import Analysis, Listener, Parent, Route
from tasks.gateway.check.statuses.routes import hosts_on
from tasks.gateway.check.traffic.matches import (
    EXACT,
    PREFIX,
    REGEX,
    Match,
    Need,
    Request,
    host_rank,
    matches_of,
)
from tasks.gateway.check.traffic.regexes import ByStart

PROTOCOLS = {
    "http": ("HTTP", "TCP"),
    "https": ("HTTPS", "TLS", "TCP"),
    "tls": ("TLS", "HTTPS", "TCP"),
    "tcp": ("TCP",),
    "udp": ("UDP",),
}

_ByNeeds = dict[frozenset[Need], Match]  # of equal matches, the one that wins


class Placed(NamedTuple):
    """A match under one of its route's hostnames."""

    pattern: str
    match: Match

    @property
    def rank(self) -> tuple[int, ...]:
        return host_rank(self.pattern) + self.match.rank


class Table:
    """One listener's matches."""

    def __init__(self) -> None:
        self.placed: list[tuple[Placed, str]] = []  # with the hosts that are left to each
        self._paths: dict[str, dict[tuple[str, str], _ByNeeds]] = defaultdict(dict)
        self._regexes: dict[str, ByStart[Match]] = defaultdict(ByStart)

    def add(self, pattern: str, host: str, match: Match) -> None:
        self.placed.append((Placed(pattern, match), host))
        alike = self._paths[pattern].setdefault((match.path_type, match.path), {})
        if match.needs not in alike or match.rank < alike[match.needs].rank:
            alike[match.needs] = match
        if match.has_regex:
            self._regexes[pattern].add(match.path if match.path_type == REGEX else "", match)

    def first_covering(
        self, host: str, path_type: str, path: str, needs: frozenset[Need]
    ) -> Placed | None:
        """The best match that takes every request of that description."""
        places = [(PREFIX, "")] if path_type == REGEX else _prefixes(path)
        if path_type != PREFIX:
            places.append((path_type, path))
        for pattern in patterns_over(host):
            if paths := self._paths.get(pattern):
                best = None
                for at in places:
                    for match in _within(paths[at], needs) if at in paths else ():
                        if best is None or match.rank < best.rank:
                            best = match
                if best:
                    return Placed(pattern, best)
        return None

    def winner(self, request: Request) -> Placed | None:
        given = _method(request.method)
        if request.headers or request.parameters:
            given = given.union(
                (Need("header", name, EXACT, value) for name, value in request.headers.items()),
                (Need("query", name, EXACT, value) for name, value in request.parameters.items()),
            )
        plain = self.first_covering(request.host, EXACT, request.path, given)
        if not self._regexes:
            return plain
        found = [
            Placed(pattern, match)
            for pattern in patterns_over(request.host)
            if pattern in self._regexes
            for match in self._regexes[pattern].candidates(request.path)
            if match.fits_path(request.path) and not match.unmet(request)
        ]
        return min([*found, plain] if plain else found, key=lambda each: each.rank, default=None)


class Tables:
    """Of the listeners that can serve."""

    def __init__(self, analysis: Analysis) -> None:
        self.of: dict[Listener, Table] = {}
        self.listener_for = cache(self._listener_for)
        self._listeners: dict[tuple[Parent, int, str, str], Listener] = {}
        matches: dict[Route, list[Match]] = {
            route: [
                m for rule in route.rules if not rule.dropped for m in matches_of(route, rule, n)
            ]
            for n, route in enumerate(analysis.routes)
        }
        built: dict[tuple[object, ...], Table] = {}
        for gateway in analysis.gateways:
            for listener in (each for each in gateway.all_listeners() if each.is_usable):
                spec = listener.spec
                self._listeners[gateway, spec.port, spec.protocol, spec.hostname] = listener
                # Listeners that differ only in port or protocol often have the same routes.
                contents = (spec.hostname, *listener.routes)
                if contents in built:
                    self.of[listener] = built[contents]
                    continue
                self.of[listener] = built[contents] = table = Table()
                for route in listener.routes:
                    for pattern, host in hosts_on(listener, route).items():
                        for match in matches[route]:
                            table.add(pattern, host, match)

    def _listener_for(self, gateway: Parent, scheme: str, port: int, host: str) -> Listener | None:
        for pattern in patterns_over(host):
            for protocol in PROTOCOLS[scheme]:
                if listener := self._listeners.get((gateway, port, protocol, pattern)):
                    return listener
        return None

    def winner(self, gateway: Parent, request: Request) -> Placed | None:
        listener = self.listener_for(gateway, request.scheme, request.port, request.host)
        return self.of[listener].winner(request) if listener else None


@lru_cache(maxsize=16)
def _method(name: str) -> frozenset[Need]:
    return frozenset([Need("method", "", EXACT, name)])


def _prefixes(path: str) -> list[tuple[str, str]]:
    places = [(PREFIX, path)]
    while path:
        path = path.rpartition("/")[0]
        places.append((PREFIX, path))
    return places


def _within(matches: _ByNeeds, needs: frozenset[Need]) -> list[Match]:
    """Those that need no more than that, found by whichever way is shorter."""
    if len(matches) <= 2 ** len(needs):
        return [match for own, match in matches.items() if own <= needs]
    subsets = (frozenset(c) for size in range(len(needs) + 1) for c in combinations(needs, size))
    return [matches[subset] for subset in subsets if subset in matches]
