"""What the commands show and do without a worker: dry runs, status and offboarding."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tasks.runtime.clock import format_time
from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Conflict
from tasks.runtime.objects import Object
from tasks.runtime.text import did_you_mean, redact
from tasks.tenants.cluster import TenantError
from tasks.tenants.directory import directory_of
from tasks.tenants.host import Host
from tasks.tenants.identity import IdentityChanged
from tasks.tenants.names import IngressKey
from tasks.tenants.survey import Survey
from tasks.tenants.tenant import Tenant

_TENANTS_AT_ONCE = 8


def entry(name: str, result: Object) -> Object:
    """One tenant in a command's output."""
    succeeded = result.get("lastSuccess")
    return {
        "name": name,
        "health": result.get("health", "unknown"),
        "error": result.get("error"),
        "lastSuccess": format_time(succeeded) if succeeded else None,
        "counts": result.get("counts"),
        "queued": result.get("queued", 0),
        "deleted": result.get("deleted", 0),
        "findings": result.get("findings", []),
    }


def dry_run(runtime: Runtime, chosen: Sequence[str]) -> Object:
    """Needs neither Redis nor a fleet."""
    tenants = directory_of(runtime).all_tenants()
    for name in chosen:
        if name not in tenants:
            raise BadInput(f"{name!r} is not a tenant. {did_you_mean(name, tenants)}")
    with ThreadPoolExecutor(_TENANTS_AT_ONCE) as pool:
        wanted = [tenants[name] for name in sorted(set(chosen) or tenants)]
        entries = list(pool.map(lambda tenant: _surveyed(runtime, tenant), wanted))
    return {
        "tenants": entries,
        "departed": departed(runtime, tenants) if tenants and not chosen else [],
    }


def departed(runtime: Runtime, tenants: Collection[str]) -> list[Object]:
    """The former tenants whose copies are still on the host."""
    found = Host(runtime).copies_by_tenant()
    return [{"name": n, "copies": len(found[n])} for n in sorted(found) if n not in tenants]


def remove_copies(runtime: Runtime, keys: Sequence[IngressKey]) -> list[IngressKey]:
    """Returns the keys of those that it deleted."""
    host, removed = Host(runtime), []
    for key in keys:
        with suppress(Conflict):
            if (copy := host.occupant(key)) and host.delete(key, copy):
                removed.append(key)
    return removed


def _surveyed(runtime: Runtime, tenant: Tenant) -> Object:
    try:
        survey = Survey(runtime, tenant, dry_run=True)
        survey.run()
    except (TenantError, IdentityChanged) as error:
        health = "stopped" if isinstance(error, IdentityChanged) else "failing"
        return entry(tenant.name, {"health": health, "error": redact(str(error))})
    findings = [finding.as_json() for finding in survey.findings]
    result = {"health": "healthy", "counts": survey.counts(), "findings": findings}
    return entry(tenant.name, result)
