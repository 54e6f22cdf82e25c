"""Reads what a routing command's flags ask for, from a dump or from the cluster."""

from collections.abc import Sequence

from tasks.routing import lookup
from tasks.routing.inputs.cluster import NETWORK_POLICIES, ROUTES, ClusterReader
from tasks.routing.inputs.dump import read_dump
from tasks.routing.inputs.inventory import Inventory
from tasks.routing.lookup import Reference
from tasks.routing.model import Service
from tasks.routing.nodes import Nodes
from tasks.routing.profiles import Mode
from tasks.routing.settings import RoutingSettings
from tasks.runtime.collector import collector_paused
from tasks.runtime.objects import NAMESPACES, PODS, SERVICES
from workers.cli import render
from workers.cli.shell import Shell


def chosen_namespace(shell: Shell) -> str | None:
    return None if shell.flags.get("all_namespaces") else shell.flags.get("namespace")


def reference(shell: Shell, files: Sequence[str], text: str, *, strict: bool = False) -> Reference:
    found = lookup.parse_reference(text, shell.flags.get("namespace"), strict=strict)
    if files or found.namespace or found.is_address:
        return found
    return found._replace(namespace=shell.namespace)


def nodes(
    shell: Shell,
    inventory: Inventory,
    minor: int | None,
    mode: Mode | None,
    only: str | None = None,
) -> Nodes:
    settings = shell.settings.section(RoutingSettings)
    minor = settings.proxy_minor if minor is None else minor
    return lookup.nodes(inventory, minor, mode or settings.proxy_mode, only)


def services(
    shell: Shell, files: Sequence[str], *, causes: bool = False
) -> tuple[Inventory, list[Service]]:
    if files:
        inventory = _dump(files)
        return inventory, lookup.services_of_dump(inventory, chosen_namespace(shell))
    reader, scopes = _reader(shell), _scopes(shell)
    reader.require(ROUTES, scopes)
    if causes:
        reader.causes(scopes)
    inventory = reader.inventory
    if not shell.flags.get("all_namespaces") and not (
        chosen_namespace(shell) and inventory.services
    ):
        found = "Reading only" if inventory.services else "There is no Service in"
        render.note(f"{found} namespace {shell.namespace}; -A reads all.")
    return inventory, inventory.in_namespace(None)


def one_service(
    shell: Shell, files: Sequence[str], wanted: Reference, client: Reference | None
) -> Inventory:
    if files:
        return _dump(files)
    reader = _reader(shell)
    if wanted.is_address:
        reader.attempt([SERVICES], [wanted.namespace, shell.namespace])
        found = lookup.service(reader.inventory, wanted)
        wanted = wanted._replace(namespace=found.namespace, name=found.name)
    reader.service(wanted.namespace or shell.namespace, wanted.name)
    if client:
        reader.require([PODS, NETWORK_POLICIES], [client.namespace, wanted.namespace])
    reader.causes([wanted.namespace])
    return reader.inventory


def pods(shell: Shell, files: Sequence[str], ends: Sequence[Reference]) -> Inventory:
    if files:
        return _dump(files, routes=False)
    reader = _reader(shell)
    if any(end.is_address for end in ends):  # it may be anyone's
        reader.attempt([PODS, NETWORK_POLICIES, *ROUTES], [None])
    scopes: list[str | None] = [end.namespace for end in ends if end.namespace]
    if len(ends) < 2 or not scopes:
        scopes += _scopes(shell)
        if not shell.flags.get("all_namespaces"):
            render.note(f"Listing the pods of namespace {shell.namespace}; -A reads all.")
    reader.require([PODS, NETWORK_POLICIES], scopes)
    reader.attempt(ROUTES if ends else (), scopes)
    reader.attempt([NAMESPACES], [None])
    return reader.inventory


def _scopes(shell: Shell) -> Sequence[str | None]:
    return shell.settings.scopes if shell.flags.get("all_namespaces") else [shell.namespace]


def _reader(shell: Shell) -> ClusterReader:
    reader = ClusterReader(shell.runtime.kube)
    reader.network()
    return reader


def _dump(files: Sequence[str], *, routes: bool = True) -> Inventory:
    with collector_paused():
        return read_dump(files, routes=routes)
