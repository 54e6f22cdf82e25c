"""Sets of ports, as sorted ranges that do not touch."""

from collections.abc import Iterable
from typing import NamedTuple

from tasks.runtime.values.objects import Object

LAST = 65535


class Range(NamedTuple):
    protocol: str
    first: int
    last: int


Ports = tuple[Range, ...]
ALL: Ports = tuple(Range(protocol, 1, LAST) for protocol in ("SCTP", "TCP", "UDP"))


def single(protocol: str, number: int) -> Ports:
    return (Range(protocol, number, number),)


def union(ranges: Iterable[Range]) -> Ports:
    merged: list[Range] = []
    for each in sorted(ranges):
        if merged and merged[-1].protocol == each.protocol and each.first <= merged[-1].last + 1:
            merged[-1] = merged[-1]._replace(last=max(merged[-1].last, each.last))
        else:
            merged.append(each)
    return tuple(merged)


def common(ours: Ports, theirs: Ports) -> Ports:
    return tuple(
        Range(a.protocol, max(a.first, b.first), min(a.last, b.last))
        for a in ours
        for b in theirs
        if a.protocol == b.protocol and a.first <= b.last and b.first <= a.last
    )


def without(ours: Ports, theirs: Ports) -> Ports:
    for protocol, first, last in theirs:
        others = tuple(each for each in ALL if each.protocol != protocol)
        ours = common(
            ours, (*others, Range(protocol, 1, first - 1), Range(protocol, last + 1, LAST))
        )
    return tuple(each for each in ours if each.first <= each.last)


def as_json(ports: Ports) -> Object | str:
    by_protocol: Object = {}
    for protocol, first, last in ports:
        by_protocol.setdefault(protocol, []).append([first, last])
    return "all" if ports == ALL else by_protocol


def in_words(ports: Object | str) -> str:
    """Of what `as_json` gives."""
    if isinstance(ports, str):
        return "all ports"
    ranges = (
        f"{first}{'' if first == last else f'-{last}'}/{protocol}"
        for protocol, found in ports.items()
        for first, last in found
    )
    return ",".join(ranges) or "no port"
