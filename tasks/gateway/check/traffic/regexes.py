"""Regular expressions as RE2 has them, which Envoy and traefik use."""

import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Generic, TypeVar

import re2

from tasks.gateway import codes
from tasks.gateway.check import specs
from tasks.gateway.check.faults import Problem
from tasks.gateway.check.model import Analysis

T = TypeVar("T")

REGEX = "RegularExpression"

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
# Python's dialect stands in for PCRE, once what only PCRE has is spelt in Python's way.
_FROM_PCRE = {
    r"\\\\": "x",
    r"\\Q.*?(\\E|$)|\\[pPgkxo]\{[^}]*\}|\\[gk]<\w+>|\\[CGHKNRVXceghpPz]": "x",
    r"\(\?(R|[-+]?\d+|&\w+|P>\w+)\)|\(\*[A-Z_]+\)": "x",
    r"\(\?[-imsxJU]+\)": "",
    r"\(\?(<\w+>|'\w+'|\||[-imsxJU]+:)": "(",
    r"\(\?<[=!]": "(?=",
}
_LITERAL = re.compile(r"(?:\(\?i\))?\^?((?:[-\w/~%:@,;=](?![*?{]))*)", re.ASCII)
_NESTING = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]?|[()|]", re.DOTALL)


class ByStart(Generic[T]):
    """Patterns by the text that they begin with, so that a path is not tried on them all."""

    def __init__(self) -> None:
        self._by_length: dict[int, dict[str, list[T]]] = {}

    def add(self, pattern: str, value: T) -> None:
        start = literal_start(pattern)
        self._by_length.setdefault(len(start), {}).setdefault(start, []).append(value)

    def candidates(self, text: str) -> list[T]:
        text = text.lower()
        return [v for size, starts in self._by_length.items() for v in starts.get(text[:size], ())]


def literal_start(pattern: str) -> str:
    """In lower case, what every text that fits begins with."""
    if "|" in pattern:
        depth = 0
        for token in _NESTING.findall(pattern):
            depth += (token == "(") - (token == ")")
            if token == r"\Q" or (token == "|" and depth <= 0):
                return ""
    found = _LITERAL.match(pattern)
    return found[1].lower() if found else ""


def is_refused(pattern: str) -> bool:
    return isinstance(_compiled(pattern), str)


@lru_cache(maxsize=64)  # a location is found, and then its groups are asked for
def search(pattern: str, text: str) -> Any:
    """The match, or None."""
    compiled = _compiled(pattern)
    return None if isinstance(compiled, str) else compiled.search(text)


def fits(pattern: str, text: str) -> bool:
    compiled = _compiled(pattern)
    return not isinstance(compiled, str) and bool(compiled.fullmatch(text))


def check(analysis: Analysis) -> None:
    for route in analysis.routes:
        for rule in route.rules:
            for problem in problems(rule.spec):
                analysis.faults.add(codes.BAD_REGEX, route.item, problem.at(str(rule)))


def problems(rule: specs.RuleSpec) -> Iterator[Problem]:
    for pattern in dict.fromkeys(_patterns(rule)):
        if not isinstance(why := _compiled(pattern), str):
            continue
        if _is_pcre(pattern):
            message = f"{pattern!r} takes PCRE. RE2, as in Envoy and traefik, refuses it: {why}."
            yield Problem("", message, "Write it without, unless your data plane is NGINX.", True)
        else:
            yield Problem("", f"{pattern!r} is no regular expression: {why}.", "Correct it.")


def _patterns(rule: specs.RuleSpec) -> Iterator[str]:
    for match in rule.matches:
        if isinstance(match, specs.HttpMatch):
            parts: tuple[Any, ...] = (match.path, *match.query_params, *match.headers)
        else:
            parts = match.headers
            if match.method.type == REGEX:
                yield from (match.method.service, match.method.method)
        for each in parts:
            if each.type == REGEX:
                yield each.value


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Any:
    """Or why RE2 refuses it."""
    try:
        return re2.compile(pattern, _OPTIONS)
    except re2.error as error:
        (why,) = error.args
        return why.decode(errors="replace") if isinstance(why, bytes) else str(why)


def _is_pcre(pattern: str) -> bool:
    for theirs, ours in _FROM_PCRE.items():
        pattern = re.sub(theirs, ours, pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(re.compile(pattern))
    except (re.error, OverflowError, RecursionError):
        return False
