"""What fills a database, by Kubernetes resource and namespace. No I/O."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tasks.etcd.model import Detail
from tasks.runtime.values.text import format_size, shorten

OTHERS = "(others)"
# The API server deletes by a transaction, which 3.4.16 refuses once the file has passed its quota.
DELETING = "Deleting works under NOSPACE (an old etcd may need a larger quota first)"

_MOST_GROUPS = 100_000  # pairs of resource and namespace; further ones count as OTHERS
_LONGEST_NAME = 320
# How an API server's values begin: protobuf, encrypted, JSON and CBOR.
_OBJECT_MARKS = (b"k8s\0", b"k8s:enc:", b'{"apiVersion"', b'{"kind"', b"\xd9\xd9\xf7")
# Resources that are stored under an older name.
_STORED_AS = {
    "controllers": "replicationcontrollers",
    "ingress": "ingresses",
    "minions": "nodes",
    "services/endpoints": "endpoints",
    "services/specs": "services",
}


@dataclass
class Amount:
    bytes: int = 0  # of keys and their current values
    keys: int = 0


@dataclass
class Usage:
    url: str  # the member that was read
    detail: Detail
    revision: int = 0
    groups: dict[tuple[str, str | None], Amount] = field(default_factory=dict)

    def add(self, key: bytes, value: bytes) -> None:
        group = group_of(key, is_object=value.startswith(_OBJECT_MARKS))
        if group not in self.groups and len(self.groups) >= _MOST_GROUPS:
            group = (OTHERS, None)
        amount = self.groups.setdefault(group, Amount())
        amount.bytes += len(key) + len(value)
        amount.keys += 1

    @property
    def live_bytes(self) -> int:
        return sum(amount.bytes for amount in self.groups.values())

    @property
    def history_bytes(self) -> int:
        """With etcd's own overhead, which cannot be told apart from outside."""
        return max(0, (self.detail.db_bytes or 0) - self.detail.waste - self.live_bytes)

    @property
    def largest(self) -> str:
        return describe_largest({row["resource"]: row["bytes"] for row in self._resources()})

    def as_json(self) -> dict[str, Any]:
        return {
            "endpoint": self.url,
            "revision": self.revision,
            "db_bytes": self.detail.db_bytes,
            "quota_bytes": self.detail.quota_bytes,
            "live_bytes": self.live_bytes,
            "history_bytes": self.history_bytes,
            "free_bytes": self.detail.waste,
            "keys": sum(amount.keys for amount in self.groups.values()),
            "resources": self._resources(),
            "namespaces": self._namespaces(),
        }

    def _resources(self) -> list[dict[str, Any]]:
        parts: dict[str, dict[str | None, Amount]] = defaultdict(dict)
        for (resource, namespace), amount in self.groups.items():
            parts[resource][namespace] = amount
        return _rows(parts, "resource", "namespace")

    def _namespaces(self) -> list[dict[str, Any]]:
        parts: dict[str, dict[str | None, Amount]] = defaultdict(dict)
        for (resource, namespace), amount in self.groups.items():
            if namespace:
                parts[namespace][resource] = amount
        return _rows(parts, "namespace", "resource")


def _rows(
    parts: Mapping[str, Mapping[str | None, Amount]], outer: str, inner: str
) -> list[dict[str, Any]]:
    def largest_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return sorted(rows, key=lambda row: -row["bytes"])

    return largest_first(
        [
            {
                outer: name,
                "bytes": sum(amount.bytes for amount in amounts.values()),
                "keys": sum(amount.keys for amount in amounts.values()),
                f"{inner}s": largest_first(
                    [{inner: part, **vars(amount)} for part, amount in amounts.items() if part]
                ),
            }
            for name, amounts in parts.items()
        ]
    )


def group_of(key: bytes, *, is_object: bool = False) -> tuple[str, str | None]:
    """The resource and namespace. Another program's keys are grouped by their first folder.

    An API server's keys are PREFIX/[GROUP/]RESOURCE/[NAMESPACE/]NAME. The prefix is /registry, or
    else taken to be one folder.
    """
    text = key.decode(errors="backslashreplace")
    first, slash, rest = text.removeprefix("/").partition("/")
    _, found, below = text.partition("/registry/")
    if found and ("/" in below or not is_object or first == "registry"):  # or it is a namespace
        rest = below
    elif not (is_object and rest):
        folder = text[: text.startswith("/") + len(first) + 1]
        return shorten(folder, _LONGEST_NAME) if slash else OTHERS, None
    resource, *names = rest.split("/")
    if len(names) > 1 and "." in resource:
        resource = f"{names.pop(0)}.{resource}"
    elif len(names) > 1 and f"{resource}/{names[0]}" in _STORED_AS:
        resource = f"{resource}/{names.pop(0)}"
    namespace = shorten(names[0], _LONGEST_NAME) if len(names) > 1 else None
    return shorten(_STORED_AS.get(resource, resource), _LONGEST_NAME) or OTHERS, namespace


def describe_largest(sizes: Mapping[str, int]) -> str:
    """A sentence with a space before it, or nothing if no size is known."""
    if not any(sizes.values()):
        return ""
    resource = max(sizes, key=lambda name: sizes[name])
    share = sizes[resource] / sum(sizes.values())
    return (
        f" The largest resource is {resource}, with {format_size(sizes[resource])}: "
        f"{share:.0%} of the live data."
    )
