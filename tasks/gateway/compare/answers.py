"""What a request gets, in one form for an Ingress and for a route."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tasks.gateway.check.inventory import Item, Key
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import redact

LOGIN, SOURCE_RANGE = "login", "source range"
CLIENT_CERTIFICATE, RATE_LIMIT = "client certificate", "rate limit"
PROTECTIONS = (LOGIN, SOURCE_RANGE, CLIENT_CERTIFICATE, RATE_LIMIT)
ENCRYPTED, PASSED_THROUGH = "over TLS", "with its TLS passed through"
UNKNOWN = 0  # in place of a status


class Target(NamedTuple):
    key: Key
    port: int | str  # a name, if the Service that would give its number was not read

    def __str__(self) -> str:
        return f"{self.key}:{self.port}" if self.port else str(self.key)


Shares = tuple[tuple[Target, float], ...]


def shares_of(weights: Iterable[tuple[Target, int]], total: int) -> Shares:
    """Sorted, so that equal splits are equal values."""
    summed: dict[Target, int] = {}
    for target, weight in weights:
        summed[target] = summed.get(target, 0) + weight
    ordered = sorted(summed, key=str) if len(summed) > 1 else summed
    return tuple((each, round(summed[each] / total, 6)) for each in ordered if summed[each])


class Quirk(NamedTuple):
    """Why ingress-nginx takes a request that the path, as it is written, does not describe."""

    item: Item[Any]
    text: str
    fix: str


@dataclass(slots=True, eq=False)
class Place:
    """A path of an Ingress, or a rule of a route."""

    item: Item[Any]
    part: str

    def __str__(self) -> str:
        item = self.item
        where = f" ({item.file}:{item.line})" if item.file else ""
        return f"{item.key} {self.part}".rstrip() + where

    def quirk(self, path: str) -> Quirk | None:
        return None


class Extension(NamedTuple):
    """A filter or a policy whose effect is the implementation's."""

    name: str
    may_provide: tuple[str, ...] = PROTECTIONS


class Answer(NamedTuple):
    status: int = 404  # 200 if any of it is forwarded
    shares: Shares = ()
    path: str = ""  # as the backend sees it
    location: str = ""
    host: str = ""  # the backend's Host header, if it is not the client's
    tls: str = ""
    protection: tuple[str, ...] = ()
    # The rest says where the answer comes from, and is not compared.
    place: Place | None = None
    doubt: str = ""  # what may rewrite or redirect it, unseen
    extensions: tuple[Extension, ...] = ()
    canary: Place | None = None
    failure: str = ""  # why a backend fails or, with 404, what the controller has rejected

    def is_like(self, other: "Answer") -> bool:
        return self[:7] == other[:7]

    def __str__(self) -> str:
        if self.location:
            return f"{self.status} to {redact(self.location)}"
        if self.status != 200:
            return f"{self.status}, {'not served' if self.status == 404 else 'an error'}"
        split = [f"{to} ({share * 100:g}%)" if share < 1 else str(to) for to, share in self.shares]
        parts = [" and ".join(split), self.tls, self.path and f"as {self.host}{self.path}"]
        guards = f", behind a {' and a '.join(self.protection)}" if self.protection else ""
        return " ".join(filter(None, parts)) + guards

    def as_json(self) -> Object:
        item = self.place.item if self.place else None
        return {
            "summary": str(self),
            "status": self.status or None,
            "backends": [
                {**to.key._asdict(), "port": to.port or None, "share": share}
                for to, share in self.shares
            ],
            "path": self.path or None,
            "location": redact(self.location) or None,
            "protection": list(self.protection),
            "object": item and item.key._asdict(),
            "rule": self.place and self.place.part,
            "file": item and item.file,
            "line": item and item.line,
        }


NOT_SERVED = Answer()
