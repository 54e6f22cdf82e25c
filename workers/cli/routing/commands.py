"""`routing`: where a Service's traffic goes, from a live cluster or from a dump."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import click

from tasks.routing import operations
from tasks.routing.operations import Reference
from tasks.routing.settings import Mode, RoutingSettings, parse_version
from tasks.runtime.reading.reader import Reader
from workers.cli import render
from workers.cli.options import (
    F,
    cluster_options,
    fail_on_option,
    files_option,
    namespace_option,
    output_option,
    scope_options,
)
from workers.cli.routing import output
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
    command = files_option("Read a dump or manifests, not a cluster; - is standard input.")(command)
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
      kubectl get nodes,ns,svc,endpointslices,pods,deploy,sts,ds,netpol,ing -A -o json > dump.json
      kubetend routing audit -f dump.json
      helm template my-chart | kubetend routing audit -f -
    """


@routing.command()
@click.argument("service")
@click.option("--from", "source", metavar="POD", help="Follow this pod's route and policies.")
@_node_option
@fail_on_option("never")
@_proxy_options
@_source_options
@namespace_option
@pass_shell
def explain(
    shell: Shell,
    service: str,
    source: str | None,
    node: str | None,
    fail_on: str,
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
    wanted = _reference(shell, files, service, strict=True)
    origin = _reference(shell, files, source) if source else None
    home = shell.flags.get("namespace") if files else wanted.namespace or shell.namespace
    reader = shell.reader(files, namespace=home, advice=operations.ADVICE)
    settings = _settings(shell, minor, mode)
    report = shell.follow(operations.explain(reader, settings, wanted, origin, node))
    shell.conclude(report, fail_on, lambda: output.explanation(report))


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
    settings = _settings(shell, minor, mode)
    rows, notes = shell.follow(operations.table(_reader(shell, files), settings, node))
    output.remarks(notes)
    output.stream(rows, shell.flags.get("output", "table"), output.routes)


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

    With neither flag, it lists every allowed pair of pods. With both, it exits 1 unless a
    connection is surely allowed. A POD may be deploy/NAME, sts/NAME or ds/NAME. Put pod/ or svc/
    before a name that both have.

    \b
      kubetend routing reach --from shop/cart-0 --to web.shop:80
      kubetend routing reach -f dump.json -o json
    """
    origin, wanted = (_reference(shell, files, t) if t else None for t in (source, target))
    reader = _reader(shell, files, quietly=bool(origin and wanted))
    rows, notes = shell.follow(operations.reach(reader, origin, wanted))
    if isinstance(rows, list):
        shell.show(rows, lambda: output.connections(rows))
    else:
        output.stream(rows, shell.flags.get("output", "table"), output.pairs)
    output.remarks(notes)
    if origin and wanted and not any(each["allowed"] for each in rows):
        raise SystemExit(1)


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
@fail_on_option("error")
@_proxy_options
@_source_options
@scope_options
@pass_shell
def what_if(
    shell: Shell,
    hosts: Sequence[str],
    zones: Sequence[str],
    upgrade: int | None,
    fail_on: str,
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
    reader, settings = _reader(shell, files), _settings(shell, minor, mode)
    report = shell.follow(operations.what_if(reader, settings, hosts, zones, upgrade))
    shell.conclude(report, fail_on, lambda: output.assumptions(report))


@routing.command()
@fail_on_option("error")
@click.option("--show-all", is_flag=True, help="List the silenced findings too.")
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
        report = shell.follow(operations.last_audit(shell.fleet))
    else:
        report = shell.follow(
            operations.audit(_reader(shell, files), _settings(shell, minor, mode))
        )
    report = report.silencing(shell.settings.is_silenced)
    shell.conclude(report, fail_on, lambda: output.assumptions(report, silenced=show_all))


def _reference(shell: Shell, files: Sequence[str], text: str, *, strict: bool = False) -> Reference:
    found = operations.parse_reference(text, shell.flags.get("namespace"), strict=strict)
    if files or found.namespace or found.is_address:
        return found
    return found._replace(namespace=shell.namespace)


def _reader(shell: Shell, files: Sequence[str], *, quietly: bool = False) -> Reader:
    chosen = None if shell.flags.get("all_namespaces") else shell.flags.get("namespace")
    namespace = chosen if files else shell.scope
    if namespace and not (chosen or quietly):
        render.note(f"Reading only namespace {namespace}; -A reads all.")
    return shell.reader(files, namespace=namespace, advice=operations.ADVICE)


def _settings(shell: Shell, minor: int | None, mode: Mode | None) -> RoutingSettings:
    flags = {"proxy_version": None if minor is None else f"1.{minor}", "proxy_mode": mode}
    given = {name: value for name, value in flags.items() if value}
    return shell.settings.section(RoutingSettings).model_copy(update=given)
