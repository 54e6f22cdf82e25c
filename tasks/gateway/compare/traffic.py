"""Compares the requests of `--requests`, and counts them toward their differences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl

from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.compare.comparison import Comparison, Sides
from tasks.gateway.compare.locations import Location
from tasks.gateway.compare.nginx import Nginx, upstream_name
from tasks.gateway.compare.routes import PORTS
from tasks.runtime.values.text import plural

_MOST_HOSTS = 20  # that one line of the log is tried on
# Dots, double slashes, and escapes of characters that a rule may name.
_UNNORMALISED = re.compile(r"//|/\.\.?(/|$)|%(2[d-f]|3\d|[46][1-9a-f]|[57][\da]|5f|7e)", re.I)


class Line(NamedTuple):
    """The log names neither scheme nor host: only the backend, and whether it redirected."""

    method: str
    scheme: str
    host: str
    path: str
    query: str
    upstream: str = ""


@dataclass
class Traffic:
    source: str
    lines: Counter[Line] = field(default_factory=Counter)
    unread: int = 0
    first_unread: int = 0  # its number


def count(comparison: Comparison, traffic: Traffic) -> int:
    """Returns how many were compared."""
    hosts: dict[str, dict[tuple[Nginx, str], None]] = defaultdict(dict)
    for each in (each for each in comparison.controllers if isinstance(each, Nginx)):
        for upstream, name in each.upstreams():
            hosts[upstream][each, comparison.example_of(name)] = None
    left: Counter[str] = Counter()
    for line, times in traffic.lines.items():
        if _UNNORMALISED.search(line.path):
            left["How dots, double slashes and escapes are resolved is the implementation's."] += (
                times
            )
        elif not line.host and len(hosts.get(line.upstream, ())) > _MOST_HOSTS:
            left[f"The log names no host, and over {_MOST_HOSTS} share the backend."] += times
        elif tried := list(_requests(comparison, line, hosts.get(line.upstream, {}))):
            shown = {
                d
                for sides, request in tried
                for d in comparison.judge(sides, request, is_given=True)
            }
            for difference in shown:
                difference.traffic += times
            if len({request.host for _, request in tried}) > 1:
                why = "It names none, so a request counts for each host that leads to its backend."
                comparison.skip(f"The hosts in {traffic.source}", why)
        else:
            left["No host that was compared leads there."] += times
    for why, times in left.items():
        comparison.skip(f"{plural(times, 'request')} of {traffic.source}", why)
    if traffic.unread:
        lines = plural(traffic.unread, "line")
        what = f"{lines} of {traffic.source}, from line {traffic.first_unread}"
        comparison.skip(what, "Neither a URL nor in the access log's default format.")
    return traffic.lines.total() - left.total()


def _requests(
    comparison: Comparison, line: Line, hosts: dict[tuple[Nginx, str], None]
) -> Iterator[tuple[Sides, Request]]:
    """A line of the log stands for each host on which its path leads to its backend."""
    if line.host:
        request = _request(line, line.scheme, line.host)
        yield from ((sides, request) for sides in comparison.sides(line.host))
        return
    for controller, host in hosts:
        scheme = line.scheme or ("https" if controller.expects_https(host) else "http")
        place = controller.answer(request := _request(line, scheme, host)).place
        backend = place.backend if isinstance(place, Location) else None
        if backend and upstream_name(backend) == line.upstream:
            yield from ((s, request) for s in comparison.sides(host) if s.controller is controller)


def _request(line: Line, scheme: str, host: str) -> Request:
    parameters = dict(reversed(parse_qsl(line.query, True))) if line.query else {}
    shown = "&".join(f"{name}=***" for name in parameters)  # a value may be a credential
    return Request(scheme, PORTS[scheme], host, line.path, line.method, {}, parameters, shown)
