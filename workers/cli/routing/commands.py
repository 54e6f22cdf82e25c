"""`routing`: where a Service's traffic goes, from a live cluster or from a dump."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import click

from tasks.routing import lookup, notes, reconciler
from tasks.routing import reach as reachability
from tasks.routing.audit import Checks
from tasks.routing.audit import audit as audit_services
from tasks.routing.explain import explain as explain_service
from tasks.routing.model import Service
from tasks.routing.profiles import Mode, parse_version
from tasks.routing.report import SEVERITIES, Audit
from tasks.routing.settings import RoutingSettings
from tasks.routing.table import rows
from tasks.routing.what_if import DOWN, Change, single_points
from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.errors import Refused
from tasks.runtime.store.snapshots import Snapshot
from workers.cli import render
from workers.cli.options import F, cluster_options, namespace_option, output_option, scope_options
from workers.cli.routing import output, reading
from workers.cli.shell import Shell, pass_shell


def _minor(_ctx: click.Context, _param: click.Parameter, version: str | None) -> int | None:
    try:
        return None if version is None else parse_version(version)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _proxy_options(command: F) -> F:
    command = click.option(
        "--proxy-mode",
        "mode",
        type=click.Choice(get_args(Mode)),
        help="kube-proxy's mode. By default the setting routing.proxy_mode, which is iptables.",
    )(command)
    return click.option(
        "--proxy-version",
        "minor",
        metavar="VERSION",
        callback=_minor,
        help="kube-proxy's version, such as 1.34. By default each node's kubelet version.",
    )(command)


def _source_options(command: F) -> F:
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
      kubectl get nodes,ns,svc,endpointslices,pods,netpol,ing -A -o json > dump.json
      kubetend routing audit -f dump.json
    """


@routing.command()
@click.argument("service")
@click.option("--from", "source", metavar="POD", help="Follow this pod's route and policies.")
@_node_option
@_proxy_options
@_source_options
@namespace_option
@pass_shell
def explain(
    shell: Shell,
    service: str,
    source: str | None,
    node: str | None,
    files: Sequence[str],
    minor: int | None,
    mode: Mode | None,
) -> None:
    """Say where each node sends a Service's traffic, and why.

    SERVICE is NAME, service/NAME, NAMESPACE/NAME, NAME.NAMESPACE or an IP address, with or
    without :PORT.

    \b
      kubetend routing explain web -n shop
      kubetend routing explain web.shop:80 --from shop/cart-0
      kubetend routing explain shop/web --node node-1 -f dump.json
    """
    if source and node:
        raise click.UsageError("--from answers for the pod's own node: omit --node.")
    wanted = reading.reference(shell, files, service, strict=True)
    origin = reading.reference(shell, files, source) if source else None
    inventory = reading.one_service(shell, files, wanted, origin)
    found = lookup.service(inventory, wanted)
    client = origin and lookup.pod(inventory, origin)
    if client and not (node := client.node):
        raise Refused(f"{client.key} is on no node, so it has no route. Use `routing reach`.")
    nodes = reading.nodes(shell, inventory, minor, mode, node)
    # Findings are about all nodes, whichever one is being explained.
    checks = Checks(inventory, reading.nodes(shell, inventory, minor, mode), _overload(shell))
    answer = {
        **explain_service(inventory, lookup.narrowed(found, wanted), nodes, client),
        "findings": checks.findings(found),
        "notes": [
            *notes.on_routes(inventory, [found], nodes),
            *notes.on_causes(inventory, [found.namespace]),
        ],
    }
    shell.show(answer, lambda: output.explanation(answer, len(inventory.nodes or nodes.by_name)))


@routing.command()
@_node_option
@_proxy_options
@_source_options
@scope_options
@pass_shell
def table(
    shell: Shell, node: str | None, files: Sequence[str], minor: int | None, mode: Mode | None
) -> None:
    """List the route of every proxied port on every node. Exits 0 whatever the rows say.

    \b
      kubetend routing table -n shop
      kubetend routing table -f dump.json --proxy-version 1.34 -o json
    """
    inventory, services = reading.services(shell, files)
    lookup.require_nodes(inventory)
    nodes = reading.nodes(shell, inventory, minor, mode, node)
    for note in notes.on_routes(inventory, services, nodes):
        render.note(note)
    output.stream(rows(inventory, services, nodes), _format(shell), output.routes)


@routing.command()
@click.option("--from", "source", metavar="POD|IP", help="The client. By default every pod.")
@click.option(
    "--to",
    "target",
    metavar="POD|SERVICE",
    help="The server, with or without :PORT. By default every pod.",
)
@_source_options
@scope_options
@pass_shell
def reach(shell: Shell, source: str | None, target: str | None, files: Sequence[str]) -> None:
    """Say what NetworkPolicies allow, and which rule decides.

    With neither flag, it lists every allowed pair of pods. With both, it exits 1 if no
    connection is allowed. Put pod/ or svc/ before a name that both have.

    \b
      kubetend routing reach --from shop/cart-0 --to web.shop:80
      kubetend routing reach -f dump.json -o json
    """
    origin, wanted = (reading.reference(shell, files, t) if t else None for t in (source, target))
    inventory = reading.pods(shell, files, [each for each in (origin, wanted) if each])
    remarks = list(notes.on_policies(inventory))
    if not (origin or wanted):
        pods = lookup.pods_in(inventory, reading.chosen_namespace(shell))
        for note in (*remarks, *reachability.doubts_about_all(inventory, pods)):
            render.note(note)
        output.stream(reachability.allowed_pairs(inventory, pods), _format(shell), output.pairs)
        return
    client = origin and lookup.pod(inventory, origin)
    server = wanted and lookup.pod_or_service(inventory, wanted)
    found = reachability.connections(inventory, client, server, wanted.port if wanted else None)
    shell.show(found, lambda: output.connections(found))
    if (
        client
        and isinstance(server, Service)
        and (problem := reachability.dns_problem(inventory, client))
    ):
        remarks.append(problem)
    for note in remarks:
        render.note(note)
    if client and server and not any(each["allowed"] for each in found):
        click.get_current_context().exit(1)


@routing.command("what-if")
@click.option("--lose-node", "hosts", metavar="NODE", multiple=True, help="May be repeated.")
@click.option("--lose-zone", "zones", metavar="ZONE", multiple=True, help="May be repeated.")
@click.option(
    "--upgrade-proxy",
    "upgrade",
    metavar="VERSION",
    callback=_minor,
    help="The version that every node's kube-proxy would have.",
)
@_proxy_options
@_source_options
@scope_options
@pass_shell
def what_if(
    shell: Shell,
    hosts: Sequence[str],
    zones: Sequence[str],
    upgrade: int | None,
    files: Sequence[str],
    minor: int | None,
    mode: Mode | None,
) -> None:
    """List the Services that a lost node or zone, or an upgrade, would harm.

    Exits 1 if one would stop answering. With no change given, it lists the single nodes and
    zones whose loss takes a Service down, and exits 0.

    \b
      kubetend routing what-if -A --lose-zone zone-a
      kubetend routing what-if -f dump.json
    """
    inventory, services = reading.services(shell, files)
    lookup.require_nodes(inventory)
    nodes = reading.nodes(shell, inventory, minor, mode)
    remarks = list(notes.on_routes(inventory, services, nodes))
    if not (hosts or zones) and upgrade is None:
        points = single_points(inventory, services)
        shell.show(
            {"single_points": points, "notes": remarks},
            lambda: output.single_points(points, remarks),
        )
        return
    change = Change(nodes, _overload(shell), lost_nodes=hosts, lost_zones=zones, minor=upgrade)
    effects = change.effects(inventory, services)
    remarks += change.notes
    answer = {"lost_nodes": sorted(change.lost), "services": effects, "notes": remarks}
    shell.show(answer, lambda: output.effects(effects, remarks))
    if any(each["effect"] == DOWN for each in effects):
        click.get_current_context().exit(1)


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
@_proxy_options
@_source_options
@scope_options
@pass_shell
def audit(
    shell: Shell,
    fail_on: str,
    show_all: bool,
    last: bool,
    files: Sequence[str],
    minor: int | None,
    mode: Mode | None,
) -> None:
    """Find the Services that do not answer, or soon may not, and name the cause.

    To silence findings, list their codes in the Service's annotation routing.kubetend.io/silence.

    \b
      kubetend routing audit -A
      kubetend routing audit -f dump.json --fail-on warning
    """
    if last:
        if files or mode or minor is not None or shell.flags.get("namespace"):
            raise click.UsageError("--last shows a stored report: omit -f, -n and --proxy-*.")
        stored = _last_audit(shell)
        report, when = stored.data, {"at": format_time(stored.at)}
    else:
        inventory, services = reading.services(shell, files, causes=True)
        nodes, namespace = (
            reading.nodes(shell, inventory, minor, mode),
            reading.chosen_namespace(shell),
        )
        report, when = audit_services(inventory, services, nodes, _overload(shell), namespace), {}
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


def _overload(shell: Shell) -> float:
    return shell.settings.section(RoutingSettings).overload_factor


def _format(shell: Shell) -> str:
    return str(shell.flags.get("output", "table"))
