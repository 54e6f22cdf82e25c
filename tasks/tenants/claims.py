"""The names that only one owner on the host may have, and which of them collide.

A claim is a host name, a wildcard, or the joined name of a backend.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Generic, TypeVar

from tasks.runtime.values.hostnames import wildcard_over
from tasks.tenants.tenant import Tenant

T = TypeVar("T")

# Stands for the requests that no named host matches. Only one owner can have those.
CATCH_ALL = "*"
# A route's wildcard stands for any number of labels, and an Ingress's for one.
_ANY_DEPTH = "**."
_SEPARATORS = re.compile(r"[^a-z0-9]+")


def at_any_depth(host: str) -> str:
    return f"*{host}" if host.startswith("*.") else host


def shown(claim: str) -> str:
    return claim.replace("**", "*").rpartition(":")[2]


def joined(kind: str, *parts: object) -> str:
    """Controllers name a backend `namespace-service-port`, which two owners' can share."""
    return f"{kind}:{_SEPARATORS.sub('-', '-'.join(map(str, parts)))}"


def is_joined(claim: str) -> bool:
    return ":" in claim


def is_covered(tenant: Tenant, host: str) -> bool:
    return f".{host}".endswith(tenant.domain_endings)


def could_collide(tenant: Tenant, claim: str) -> bool:
    """Whether the tenant's name and policy admit a claim that collides with this one."""
    if is_joined(claim):
        return shown(claim).startswith(_joined_prefix(tenant))
    if claim == CATCH_ALL:
        return tenant.policy.allow_hostless_rules or tenant.policy.allow_default_backend
    if claim.startswith(_ANY_DEPTH) and any(e.endswith(claim[2:]) for e in tenant.domain_endings):
        return True
    return is_covered(tenant, claim) or any(
        wildcard_over(ending[1:]) == claim for ending in tenant.domain_endings
    )


def could_share(one: Tenant, other: Tenant) -> bool:
    """Whether two tenants' names or domains let them have one backend name or host name."""
    shorter, longer = sorted(map(_joined_prefix, (one, other)), key=len)
    pairs = product(one.domain_endings, other.domain_endings)
    return one.name != other.name and (
        longer.startswith(shorter) or any(a.endswith(b) or b.endswith(a) for a, b in pairs)
    )


class ClaimIndex(Generic[T]):
    """Who has which claims. A wildcard collides with the names that it matches."""

    def __init__(self) -> None:
        self._by_claim: dict[str, list[T]] = defaultdict(list)
        self._by_wildcard: dict[str, list[T]] = defaultdict(list)

    def add(self, claims: Iterable[str], holder: T) -> None:
        for claim in claims:
            self._by_claim[claim].append(holder)
            for wildcard in _wildcards_over(claim):
                self._by_wildcard[wildcard].append(holder)

    def colliding(self, claims: Iterable[str]) -> list[tuple[str, T]]:
        return [(claim, holder) for claim in sorted(claims) for holder in self._holders(claim)]

    def _holders(self, claim: str) -> Iterator[T]:
        yield from self._by_wildcard.get(claim, ())
        for wider in (claim, *_wildcards_over(claim)):
            yield from self._by_claim.get(wider, ())


def _wildcards_over(claim: str) -> list[str]:
    """Every other claim that matches all that this one does."""
    labels = claim.split(".")
    deep = (_ANY_DEPTH + ".".join(labels[start:]) for start in range(1, len(labels)))
    one = [wildcard_over(claim)] if labels[1:] and not claim.startswith("*") else []
    return [wildcard for wildcard in (*one, *deep) if wildcard != claim]


def _joined_prefix(tenant: Tenant) -> str:
    return _SEPARATORS.sub("-", tenant.namespace_prefix)
