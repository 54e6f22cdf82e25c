"""Removes what a departed tenant has left on the host."""

from collections.abc import Sequence
from contextlib import suppress

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Conflict, Refused
from tasks.runtime.text import did_you_mean
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.names import Key
from tasks.tenants.state import State
from tasks.tenants.tasks import PATROL


def offboard(runtime: Runtime, name: str, keys: Sequence[Key]) -> tuple[list[Key], list[Key]]:
    """Returns the copies that it deleted and those that are left. With none left, the pin goes."""
    host, removed = Host(runtime), []
    for key in keys:
        with suppress(Conflict):
            if (copy := host.occupant(key)) and host.delete(key, copy):
                removed.append(key)
    found = host.copies_by_tenant()
    if name not in found:
        results = State(runtime).results
        if not (Pin(runtime, name).remove() or keys or results.get(name)):
            raise Refused(f"The host has nothing of a tenant {name!r}. {did_you_mean(name, found)}")
        results.drop(name)
        runtime.findings.drop(PATROL.name, [name])
    return removed, found.get(name, [])
