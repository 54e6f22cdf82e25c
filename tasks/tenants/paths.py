"""The requests that a site takes, and whether one site would answer in another's absence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from tasks.tenants import claims
from tasks.tenants.claims import CATCH_ALL, ClaimIndex

T = TypeVar("T")

# What a request must get past: annotations with their values, and a route's filters.
Restrictions = frozenset[tuple[str, str]]
Match = Literal["exact", "prefix", "pattern"]

_PATTERN = re.compile(r"[\\^$*+?()\[\]{}|]")


@dataclass(frozen=True)
class Path:
    host: str  # as a claim
    path: str
    match: Match  # a pattern is taken to match everything, and to outrank everything
    restrictions: Restrictions = field(default=frozenset(), compare=False)

    def __str__(self) -> str:
        return claims.shown(self.host) + (self.path or "/")

    @property
    def stem(self) -> str:
        """How its requests begin. Some controllers compare characters, not whole segments."""
        return "" if self.match == "pattern" else self.path.rstrip("/")

    def answers_for(self, absent: "Path") -> bool:
        """Whether it would take requests that `absent` restricts, without those restrictions.

        Their hosts must meet. A longer path of the same host outranks `absent` in any case.
        """
        if absent.restrictions <= self.restrictions:
            return False
        if "pattern" in (self.match, absent.match) or self.stem == absent.stem:
            return True
        if self.match == "prefix" and absent.stem.startswith(self.stem):
            return True
        is_wider = self.host != absent.host and self.host.startswith("*")
        return is_wider and absent.match == "prefix" and self.stem.startswith(absent.stem)


def looks_like_pattern(path: str) -> bool:
    return bool(_PATTERN.search(path))


class PathIndex(Generic[T]):
    """Paths by host, each with whose it is."""

    def __init__(self) -> None:
        self._by_host: ClaimIndex[tuple[Path, T]] = ClaimIndex()
        self._all: list[tuple[Path, T]] = []

    def add(self, path: Path, holder: T) -> None:
        self._by_host.add([path.host], (path, holder))
        self._all.append((path, holder))

    def answering_for(self, absent: Path) -> Iterator[tuple[Path, T]]:
        found = (each for _, each in self._by_host.colliding({absent.host, CATCH_ALL}))
        return (each for each in found if each[0].answers_for(absent))

    def answered_by(self, path: Path) -> Iterator[tuple[Path, T]]:
        same_host = (each for _, each in self._by_host.colliding([path.host]))
        found = self._all if path.host == CATCH_ALL else same_host
        return (each for each in found if path.answers_for(each[0]))
