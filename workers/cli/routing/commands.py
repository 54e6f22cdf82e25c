"""`routing`: where a Service's traffic goes, from a live cluster or from a dump."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

import click

from tasks.routing import reconciler
from tasks.routing.audit import audit as audit_services
from tasks.routing.dump import read_dump
from tasks.routing.explain import explain as explain_service
from tasks.routing.findings import SEVERITIES, reaches
from tasks.routing.inventory import Inventory
from tasks.routing.model import Service
from tasks.routing.nodes import Nodes
from tasks.routing.profiles import parse_version
from tasks.routing.settings import RoutingSettings
from tasks.routing.table import rows
from tasks.routing.wording import listed
from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.objects import Object
from tasks.runtime.text import did_you_mean
from workers.cli import render
from workers.cli.options import F, cluster_options, namespace_option, output_option, scope_options
from workers.cli.routing import output
from workers.cli.shell import Shell, pass_shell

_MOST_CHOICES = 10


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
    namespace, name = _parse_reference(service, shell.flags.get("namespace"))
    if files:
        inventory = _read_files(files)
    else:
        namespace = namespace or shell.namespace
        inventory = reconciler.read_service(shell.runtime.kube, namespace, name)
    found = _find(inventory, namespace, name)
    nodes = _nodes(shell, inventory, minor, node)
    # Findings are about all nodes, whichever one is being explained.
    report = _audit(shell, inventory, [found], _nodes(shell, inventory, minor))
    answer = {
        **explain_service(found, inventory.slices_of(found), nodes),
        "findings": [finding for entry in report["services"] for finding in entry["findings"]],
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
        report = _stored_report(shell)
    else:
        inventory, services = _read(shell, files)
        report = _audit(shell, inventory, services, _nodes(shell, inventory, minor))
    spelled_out = show_all or fail_on == "info"
    shell.show(report, lambda: output.report(report, show_all=spelled_out))
    if any(report["counts"][each] and reaches(each, fail_on) for each in SEVERITIES):
        click.get_current_context().exit(1)


def _stored_report(shell: Shell) -> Object:
    if not (stored := reconciler.last_audit(shell.runtime)):
        raise Refused("The fleet has stored no audit yet. Leave out --last to run one here.")
    render.note(f"The fleet ran this audit {format_duration(stored.age)} ago.")
    return {**stored.data, "at": format_time(stored.at)}


def _audit(shell: Shell, inventory: Inventory, services: list[Service], nodes: Nodes) -> Object:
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
        if namespace and not inventory.in_namespace(namespace):
            advice = _suggest(namespace, {known for known, _ in inventory.services})
            raise BadInput(f"The dump has no Service in namespace {namespace!r}. {advice}")
        return inventory, inventory.in_namespace(namespace)
    scopes = shell.settings.scopes if everywhere else [shell.namespace]
    inventory = reconciler.read_cluster(shell.runtime.kube, scopes)
    if not everywhere and not (shell.flags.get("namespace") and inventory.services):
        found = "Reading only" if inventory.services else "There is no Service in"
        render.note(f"{found} namespace {shell.namespace}; -A reads all.")
    return inventory, inventory.in_namespace(None)


def _nodes(shell: Shell, inventory: Inventory, minor: int | None, only: str | None = None) -> Nodes:
    if not inventory.nodes:
        raise Refused("The cluster has no Nodes, so nothing routes traffic. Check the context.")
    if only is not None and only not in inventory.nodes:
        raise BadInput(f"There is no node {only!r}. {_suggest(only, set(inventory.nodes))}")
    if minor is None:
        minor = shell.settings.section(RoutingSettings).proxy_minor
    return Nodes([inventory.nodes[only]] if only else inventory.nodes.values(), minor)


def _parse_reference(text: str, flag: str | None) -> tuple[str | None, str]:
    prefix, _, name = text.rpartition("/")
    namespace = "" if prefix in ("svc", "service", "services") else prefix
    if not namespace:
        name, namespace, *_ = [*name.split("."), ""]
    if namespace and flag and namespace != flag:
        raise BadInput(f"{text!r} is in namespace {namespace}, but -n says {flag}. Give only one.")
    return namespace or flag, name


def _find(inventory: Inventory, namespace: str | None, name: str) -> Service:
    candidates = inventory.in_namespace(namespace)
    found = [service for service in candidates if service.name == name]
    if len(found) > 1:
        where = listed(service.namespace for service in found)
        raise BadInput(f"There is a Service {name!r} in {where}. Choose one with -n.")
    if not found:
        where = f"namespace {namespace}" if namespace else "the dump"
        advice = _suggest(name, {each.name for each in candidates}) if candidates else "Check -n."
        raise BadInput(f"There is no Service {name!r} in {where}. {advice}")
    return found[0]


def _suggest(word: str, known: set[str]) -> str:
    advice = did_you_mean(word, known)
    if advice.startswith("Choose") and len(known) > _MOST_CHOICES:
        return f"Choose from {listed(sorted(known), _MOST_CHOICES)}."
    return advice
