"""`routing`: where a Service's traffic goes, from a live cluster or from a dump."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

import click

from tasks.routing import lookup, reconciler
from tasks.routing.audit import audit as audit_services
from tasks.routing.dump import read_dump
from tasks.routing.explain import explain as explain_service
from tasks.routing.inventory import Inventory
from tasks.routing.model import Service
from tasks.routing.nodes import Nodes
from tasks.routing.profiles import parse_version
from tasks.routing.report import SEVERITIES, Audit
from tasks.routing.settings import RoutingSettings
from tasks.routing.table import rows
from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.errors import Refused
from tasks.runtime.store.snapshots import Snapshot
from workers.cli import render
from workers.cli.options import F, cluster_options, namespace_option, output_option, scope_options
from workers.cli.routing import output
from workers.cli.shell import Shell, pass_shell


def _minor(_ctx: click.Context, _param: click.Parameter, version: str | None) -> int | None:
    try:
        return None if version is None else parse_version(version)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _source_options(command: F) -> F:
    command = click.option(
        "--proxy-version",
        "minor",
        metavar="VERSION",
        callback=_minor,
        help="kube-proxy's version, such as 1.34. By default each node's kubelet version.",
    )(command)
    command = click.option(
        "-f",
        "--filename",
        "files",
        metavar="DUMP",
        multiple=True,
        help="Read this dump instead of a cluster; - is standard input. May be repeated.",
    )(command)
    return cluster_options(output_option(command))


_node_option: Callable[[Any], Any] = click.option(
    "--node", metavar="NODE", help="Answer for this node alone."
)


@click.group()
def routing() -> None:
    """Explain where a Service's traffic goes, and why.

    The answers are what kube-proxy should program. No command needs the fleet, and with -f none
    needs a cluster:

    \b
      kubectl get nodes,services,endpointslices -A -o json > dump.json
      kubetend routing audit -f dump.json
    """


@routing.command()
@click.argument("service")
@_node_option
@_source_options
@namespace_option
@pass_shell
def explain(
    shell: Shell, service: str, node: str | None, files: Sequence[str], minor: int | None
) -> None:
    """Say where each node sends a Service's traffic, and why.

    SERVICE is NAME, service/NAME, NAMESPACE/NAME or NAME.NAMESPACE.

    \b
      kubetend routing explain web -n shop
      kubetend routing explain shop/web --node node-1 -f dump.json
    """
    namespace, name = lookup.parse_reference(service, shell.flags.get("namespace"))
    if files:
        inventory = _read_files(files)
    else:
        namespace = namespace or shell.namespace
        inventory = reconciler.read_service(shell.runtime.kube, namespace, name)
    found = lookup.service(inventory, namespace, name)
    nodes = _nodes(shell, inventory, minor, node)
    # Findings are about all nodes, whichever one is being explained.
    report = _audit(shell, inventory, [found], _nodes(shell, inventory, minor))
    answer = {
        **explain_service(found, inventory.slices_of(found), nodes),
        "findings": [finding for entry in report.services for finding in entry.findings],
        "notes": nodes.version_notes(),
    }
    shell.show(answer, lambda: output.explanation(answer, len(inventory.nodes)))


@routing.command()
@_node_option
@_source_options
@scope_options
@pass_shell
def table(shell: Shell, node: str | None, files: Sequence[str], minor: int | None) -> None:
    """List the route of every proxied port on every node. Exits 0 whatever the rows say.

    \b
      kubetend routing table -n shop
      kubetend routing table -f dump.json --proxy-version 1.34 -o json
    """
    inventory, services = _read(shell, files)
    nodes = _nodes(shell, inventory, minor, node)
    for note in nodes.version_notes():
        render.note(note)
    output.table(rows(inventory, services, nodes), shell.flags.get("output", "table"))


@routing.command()
@click.option(
    "--fail-on",
    type=click.Choice([*SEVERITIES, "never"]),
    default="error",
    show_default=True,
    help="Exit 1 if a finding that is not silenced is at least this severe.",
)
@click.option("--show-all", is_flag=True, help="Spell out info and silenced findings too.")
@click.option("--last", is_flag=True, help="Show the fleet's last audit, from Redis.")
@_source_options
@scope_options
@pass_shell
def audit(
    shell: Shell, fail_on: str, show_all: bool, last: bool, files: Sequence[str], minor: int | None
) -> None:
    """Find black holes, hints without effect and overloaded zones.

    To silence findings, list their codes in the Service's annotation routing.kubetend.io/silence.

    \b
      kubetend routing audit -A
      kubetend routing audit -f dump.json --fail-on warning
    """
    if last:
        if files or minor is not None or shell.flags.get("namespace"):
            raise click.UsageError("--last shows a stored report: omit -f, -n and --proxy-version.")
        stored = _last_audit(shell)
        report, when = stored.data, {"at": format_time(stored.at)}
    else:
        inventory, services = _read(shell, files)
        report, when = _audit(shell, inventory, services, _nodes(shell, inventory, minor)), {}
    spelled_out = show_all or fail_on == "info"
    shell.show({**vars(report), **when}, lambda: output.report(report, show_all=spelled_out))
    if report.reaches(fail_on):
        click.get_current_context().exit(1)


def _last_audit(shell: Shell) -> Snapshot[Audit]:
    if not (stored := reconciler.last_audit(shell.runtime)):
        if "routing" not in shell.fleet.runtime.settings.systems:
            shell.fleet.require("routing", advice="leave out --last")
        raise Refused("The fleet has stored no audit yet. Leave out --last to run one here.")
    render.note(f"The fleet ran this audit {format_duration(stored.age)} ago.")
    return stored


def _audit(shell: Shell, inventory: Inventory, services: list[Service], nodes: Nodes) -> Audit:
    overload = shell.settings.section(RoutingSettings).overload_factor
    return audit_services(inventory, services, nodes, overload)


def _read_files(files: Sequence[str]) -> Inventory:
    # A dump becomes millions of objects and no cycle, which the collector would scan in vain.
    gc.disable()
    try:
        return read_dump(files)
    finally:
        gc.enable()


def _read(shell: Shell, files: Sequence[str]) -> tuple[Inventory, list[Service]]:
    everywhere = shell.flags.get("all_namespaces")
    if files:
        inventory = _read_files(files)
        namespace = None if everywhere else shell.flags.get("namespace")
        return inventory, lookup.services_of_dump(inventory, namespace)
    scopes = shell.settings.scopes if everywhere else [shell.namespace]
    inventory = reconciler.read_cluster(shell.runtime.kube, scopes)
    if not everywhere and not (shell.flags.get("namespace") and inventory.services):
        found = "Reading only" if inventory.services else "There is no Service in"
        render.note(f"{found} namespace {shell.namespace}; -A reads all.")
    return inventory, inventory.in_namespace(None)


def _nodes(shell: Shell, inventory: Inventory, minor: int | None, only: str | None = None) -> Nodes:
    if minor is None:
        minor = shell.settings.section(RoutingSettings).proxy_minor
    return lookup.nodes(inventory, minor, only)
