"""Every kind of route's matches in one form, with the API's order of precedence."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tasks.gateway.check import specs
from tasks.gateway.check.model import Route, Rule
from tasks.gateway.check.traffic.regexes import REGEX as REGEX
from tasks.gateway.check.traffic.regexes import fits

EXACT, PREFIX = "Exact", "PathPrefix"
# Where a regular expression ranks is the implementation's choice.
_PATH_RANKS = {EXACT: 0, REGEX: 1, PREFIX: 2}
_ANY = (specs.HttpMatch(),)

# What each place of a rank stands for, from the side of the match that wins there.
CRITERIA = (
    "an exact hostname",
    "a longer hostname",
    "a more exact type of path",
    "a longer path or service",
    "a method",
    "more headers",
    "more query parameters",
    "the older route, or at equal age the first by name",
    "the earlier rule",
)


@dataclass(slots=True)
class Request:
    scheme: str
    port: int
    host: str
    path: str = "/"
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)  # by lower-case name
    parameters: Mapping[str, str] = field(default_factory=dict)
    query: str = ""
    server_name: str = ""  # for TLS, where a Host header differs from it

    def __str__(self) -> str:
        url = f"{self.scheme}://{self.host}:{self.port}{self.path}"
        headers = "".join(f" -H '{name}: {value}'" for name, value in self.headers.items())
        return f"{self.method} {url}{'?' if self.query else ''}{self.query}{headers}"


class Need(NamedTuple):
    """A condition on something other than the path."""

    part: str  # method, header or query
    name: str
    type: str
    value: str

    def __str__(self) -> str:
        if self.part == "method":
            return f"method {self.value}"
        return f"{self.part} {self.name}{'~' if self.type == REGEX else '='}{self.value}"

    def is_met(self, request: Request) -> bool:
        if self.part == "method":
            return request.method == self.value
        given = (request.headers if self.part == "header" else request.parameters).get(self.name)
        if given is None:
            return False
        return fits(self.value, given) if self.type == REGEX else given == self.value


class Match(NamedTuple):
    rank: tuple[int, ...]  # the lowest wins. CRITERIA names its places, after the hostname's two
    route: Route
    rule: Rule
    path_type: str
    path: str  # a prefix has no trailing slash
    needs: frozenset[Need]

    def __str__(self) -> str:
        return ", ".join([f"{self.path_type} {self.path or '/'}", *map(str, sorted(self.needs))])

    @property
    def owner(self) -> str:
        return f"{self.route.item.key} {self.rule}"

    @property
    def has_regex(self) -> bool:
        return self.path_type == REGEX or any(need.type == REGEX for need in self.needs)

    def fits_path(self, path: str) -> bool:
        if self.path_type == REGEX:
            return fits(self.path, path)
        return path == self.path or (self.path_type == PREFIX and path.startswith(f"{self.path}/"))

    def unmet(self, request: Request) -> list[Need]:
        return sorted(need for need in self.needs if not need.is_met(request))


def host_rank(pattern: str) -> tuple[int, int]:
    return int(not pattern or pattern[0] == "*"), -len(pattern)


def matches_of(route: Route, rule: Rule, age: int) -> Iterator[Match]:
    """`age` is the route's place among all routes. A stream's rule matches everything."""
    for spec in rule.spec.matches or _ANY:
        headers = _needs("header", spec.headers) if spec.headers else []
        if isinstance(spec, specs.GrpcMatch) or route.item.key.kind == "GRPCRoute":
            call = spec.method if isinstance(spec, specs.GrpcMatch) else specs.MethodMatch()
            rank = (0, -len(call.service), -len(call.method), -len(headers), 0, age, rule.index)
            yield Match(rank, route, rule, *_grpc_path(call), frozenset(headers))
            continue
        type = spec.path.type
        path = spec.path.value.rstrip("/") if type == PREFIX else spec.path.value
        method = [Need("method", "", EXACT, spec.method)] if spec.method else []
        query = _needs("query", spec.query_params) if spec.query_params else []
        counts = (-len(path), -len(method), -len(headers), -len(query))
        rank = (_PATH_RANKS[type], *counts, age, rule.index)
        yield Match(rank, route, rule, type, path, frozenset(method + headers + query))


def _needs(part: str, specified: Iterable[specs.ValueMatch]) -> list[Need]:
    first: dict[str, Need] = {}
    for each in specified:
        name = each.name.lower() if part == "header" else each.name
        first.setdefault(name, Need(part, name, each.type, each.value))
    return list(first.values())


def _grpc_path(call: specs.MethodMatch) -> tuple[str, str]:
    if call.type == REGEX or (call.method and not call.service):
        return REGEX, f"/(?:{call.service or '[^/]+'})/(?:{call.method or '[^/]+'})"
    if call.method:
        return EXACT, f"/{call.service}/{call.method}"
    return PREFIX, f"/{call.service}".rstrip("/")
