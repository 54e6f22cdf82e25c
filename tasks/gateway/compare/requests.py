"""Requests that reach each rule, and those that just miss it."""

import re
import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from tasks.gateway.check.traffic.matches import REGEX, Need
from tasks.gateway.check.traffic.regexes import ByStart, fits

_TOKEN = re.compile(
    r"(?P<open>\((\?(P?<\w+>|[-a-zA-Z]*:|<?[=!]|[-a-zA-Z]+(?=\))))?)"
    r"|(?P<count>[*+?]|\{(?P<least>\d{1,4})(,\d*)?\})[?+]?"
    r"|(?P<set>\[\^?\]?(\[:\w+:\]|\\.|[^\]\\])*+\]|\\[dDwWsS]|\.)"
    r"|(?P<edge>[$^]|\\[AbBzZ])|\\(?P<escaped>.)|[-\w/]+(?![*+?{])|.",
    re.DOTALL,
)
_CHARACTERS = "x1" + string.ascii_letters + string.digits + "-_./~"
_MOST_CHOICES = 12
_LONGEST = 1024
_MOST_OVERLAPS = 500  # for one host: every pattern may overlap every path


class Shape(NamedTuple):
    """What a rule asks of a request."""

    path: str
    is_regex: bool = False
    needs: tuple[Need, ...] = ()


class Probe(NamedTuple):
    """A request, less its scheme and host."""

    path: str
    needs: tuple[Need, ...] = ()  # each is exact


def probes(shapes: Iterable[Shape]) -> tuple[list[Probe], list[Probe]]:
    """What the rules name, and then their edges and overlaps."""
    named: dict[Probe, None] = {}
    patterns: ByStart[Probe] = ByStart()
    for shape in shapes:
        needs = tuple(map(_exact, shape.needs))
        if shape.is_regex:
            patterns.add(shape.path, Probe(shape.path, needs))
        for path in examples(shape.path) if shape.is_regex else (shape.path,):
            path = path if path.startswith("/") else f"/{path}"
            named[Probe(path)] = named[Probe(path, needs)] = None
    named[Probe("/")] = None
    edges: dict[Probe, None] = {}
    for path, needs in named:
        stem = path.rstrip("/")
        near = [f"{stem}/x"]
        if stem and not needs:
            near += [stem if stem != path else f"{stem}/", f"{stem}x", path.swapcase()]
        edges.update((Probe(each, needs), None) for each in near)
    edges.update(dict.fromkeys(islice(_overlaps(named, patterns), _MOST_OVERLAPS)))
    return list(named), [each for each in edges if each not in named]


def _overlaps(named: Iterable[Probe], patterns: ByStart[Probe]) -> Iterator[Probe]:
    """Paths below one rule's that fit another's pattern, since the sides rank such rules apart."""
    for path, needs in named:
        stem = path.rstrip("/")
        for pattern, its_needs in patterns.candidates(f"{stem}/") if stem else ():
            if not fits(pattern, f"{stem}/x"):  # which is an edge already
                below = (stem + end for end in _ends(pattern) if fits(pattern, stem + end))
                yield from (Probe(each, needs + its_needs) for each in islice(below, 1))


@lru_cache(maxsize=4096)
def _ends(pattern: str) -> tuple[str, ...]:
    """Its examples, each from every slash on."""
    ends = (text[at:] for text in examples(pattern) for at, c in enumerate(text) if c == "/")
    return tuple(dict.fromkeys(ends))[:_MOST_CHOICES]


def _exact(need: Need) -> Need:
    return (
        need._replace(type="Exact", value=examples(need.value)[0]) if need.type == REGEX else need
    )


@lru_cache(maxsize=4096)
def examples(pattern: str) -> tuple[str, ...]:
    """Texts meant to fit: with each alternative in turn, and with and without what is optional."""
    tokens = list(_TOKEN.finditer(pattern[:_LONGEST]))
    turns = range(min(pattern.count("|") + 2, _MOST_CHOICES))
    found = (_example(tokens, turn, is_full) for is_full in (True, False) for turn in turns)
    return tuple(dict.fromkeys(found))


def _example(tokens: list[re.Match[str]], turn: int, is_full: bool) -> str:
    # For each open group: how it began, and its alternatives, each a list of pieces.
    groups: list[tuple[str, list[list[str]]]] = [("", [[]])]

    def close() -> str:
        opening, choices = groups.pop()
        is_assertion = opening.endswith(("=", "!"))
        return "" if is_assertion else "".join(choices[turn % len(choices)])[:_LONGEST]

    for token in tokens:
        text, choices = token[0], groups[-1][1]
        if token["open"]:
            groups.append((text, [[]]))
        elif text == ")" and len(groups) > 1:
            closed = close()
            groups[-1][1][-1].append(closed)
        elif text == "|":
            choices.append([])
        elif token["count"] and choices[-1]:
            least = int(token["least"] or text[0] == "+")
            choices[-1][-1] = (choices[-1][-1] * max(least, is_full))[:_LONGEST]
        elif not token["edge"]:
            choices[-1].append(_member(text) if token["set"] else token["escaped"] or text)
    return close()


@lru_cache(maxsize=256)
def _member(character_set: str) -> str:
    return next((each for each in _CHARACTERS if fits(character_set, each)), "x")
