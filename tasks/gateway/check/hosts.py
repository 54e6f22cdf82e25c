"""Looks host names up by their wildcards, instead of comparing every pair."""

from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")


@lru_cache(maxsize=4096)
def patterns_over(host: str) -> tuple[str, ...]:
    """Every pattern that covers a name or a wildcard, the most specific first. "" covers all."""
    patterns, rest = [host] if host else [], host.removeprefix("*.")
    while rest := rest.partition(".")[2]:
        patterns.append(f"*.{rest}")
    return (*patterns, "")


class HostIndex(Generic[T]):
    """Remembers the first holder of each name."""

    def __init__(self) -> None:
        self._at: dict[str, T] = {}
        self._under: dict[str, T] = {}

    def add(self, host: str, holder: T) -> None:
        self._at.setdefault(host, holder)
        for pattern in patterns_over(host):
            self._under.setdefault(pattern, holder)

    def intersecting(self, host: str) -> T | None:
        above = (self._at[pattern] for pattern in patterns_over(host) if pattern in self._at)
        return self._under.get(host) or next(above, None)
