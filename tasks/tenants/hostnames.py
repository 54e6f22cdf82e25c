"""The host names that Ingresses serve, and which of them collide."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from tasks.runtime.objects import Object
from tasks.tenants.tenant import Tenant

T = TypeVar("T")

# Stands for the requests that no named host matches. Only one owner can have those.
CATCH_ALL = "*"


def served_by(spec: Object) -> set[str]:
    hosts = {rule.get("host") or CATCH_ALL for rule in spec.get("rules") or ()} or {CATCH_ALL}
    for entry in spec.get("tls") or ():
        hosts.update(entry.get("hosts") or ())
    return hosts


def is_covered(tenant: Tenant, host: str) -> bool:
    return f".{host}".endswith(tenant.domain_endings)


def could_collide(tenant: Tenant, host: str) -> bool:
    """Whether the tenant's policy admits a name that collides with this one."""
    if host == CATCH_ALL:
        return tenant.policy.allow_hostless_rules or tenant.policy.allow_default_backend
    return is_covered(tenant, host) or any(
        _wildcard_over(ending[1:]) == host for ending in tenant.domain_endings
    )


class HostIndex(Generic[T]):
    """Who has which names. A wildcard collides with the names that it matches."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[T]] = defaultdict(list)
        self._by_wildcard: dict[str, list[T]] = defaultdict(list)

    def add(self, hosts: Iterable[str], holder: T) -> None:
        for host in hosts:
            self._by_name[host].append(holder)
            if host != CATCH_ALL:
                self._by_wildcard[_wildcard_over(host)].append(holder)

    def colliding(self, hosts: Iterable[str]) -> list[tuple[str, T]]:
        return [(host, holder) for host in sorted(hosts) for holder in self._holders(host)]

    def _holders(self, host: str) -> list[T]:
        if host.startswith("*."):
            return self._by_wildcard.get(host, [])
        return self._by_name.get(host, []) + self._by_name.get(_wildcard_over(host), [])


def _wildcard_over(host: str) -> str:
    return f"*.{host.partition('.')[2]}"
