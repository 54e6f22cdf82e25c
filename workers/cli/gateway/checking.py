"""`gateway check` and `gateway trace`. The rules are imported late, to keep `publish` quick."""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from tasks.runtime.findings import reaches
from workers.cli.options import F, cluster_options, fail_on_option, namespace_option, output_option
from workers.cli.shell import Shell, pass_shell

if TYPE_CHECKING:
    from tasks.gateway.check.inventory import Inventory


def _source_options(command: F) -> F:
    for option in (
        output_option,
        cluster_options,
        namespace_option,
        click.option(
            "--secrets/--no-secrets",
            default=True,
            help="Whether to read, from a cluster, the Secrets that listeners name.",
        ),
        click.option("--live", is_flag=True, help="Lay the files over the cluster."),
        click.option(
            "-f",
            "--filename",
            "files",
            metavar="FILE",
            multiple=True,
            help="Manifests: a file, a folder, or - for standard input. By default, the cluster.",
        ),
    ):
        command = option(command)
    return command


def _read(
    shell: Shell, files: Sequence[str], live: bool, secrets: bool
) -> tuple[Inventory, Inventory | None]:
    """What to judge, and the cluster as it stands if files are laid over it."""
    from tasks.gateway.check import reading

    # The collector would go through every object again and again, and find nothing to free.
    gc.disable()
    for restore in (gc.enable, gc.freeze):  # called last to first
        click.get_current_context().call_on_close(restore)
    if files and not live:
        return reading.from_files(files, shell.flags.get("namespace", "default")), None
    cluster = reading.Cluster(shell.runtime, "" if secrets else "--no-secrets was given")
    standing = cluster.read()
    if not files:
        return standing, None
    return cluster.overlaid(standing, files, shell.namespace), standing


@click.command()
@fail_on_option("error")
@_source_options
@pass_shell
def check(shell: Shell, fail_on: str, files: Sequence[str], live: bool, secrets: bool) -> None:
    """Compute every Gateway API status, and say why a route does not work.

    It needs no fleet and writes nothing. With -f, -n is the namespace of manifests that name none.
    Without, it narrows the report.

    \b
    Examples:
      helm template shop ./chart | kubetend gateway check -f - -f gateway.yaml -n shop
      kubetend gateway check -f route.yaml --live
      kubetend gateway check -o json
    """
    from tasks.gateway.check import report
    from workers.cli.gateway.output import print_report

    inventory, before = _read(shell, files, live, secrets)
    result = report.check(inventory, time.time(), before)
    if not files and (namespace := shell.flags.get("namespace")):
        result = result.within(namespace)
    shell.show(result.as_json(), lambda: print_report(result))
    if any(reaches(fault.severity, fail_on) for fault in result.faults):
        sys.exit(1)


@click.command()
@click.argument("url")
@click.option("--gateway", metavar="NS/NAME", help="Needed if several would take the request.")
@click.option("-X", "--request", "method", metavar="METHOD", default="GET", help="By default GET.")
@click.option("-H", "--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="A header.")
@_source_options
@pass_shell
def trace(
    shell: Shell,
    url: str,
    gateway: str | None,
    method: str,
    headers: Sequence[str],
    files: Sequence[str],
    live: bool,
    secrets: bool,
) -> None:
    """Say which listener, route and rule take a request, and where it goes. It sends nothing.

    Exits 1 if the answer would be 404 or 500.

    \b
    Examples:
      kubetend gateway trace https://shop.example.com/cart
      kubetend gateway trace http://192.0.2.10:8080/ -H 'Host: shop.example.com' -X POST
      kubetend gateway trace tcp://edge:5432 --gateway infra/edge -f manifests/
    """
    from tasks.gateway.check.reading import Cluster
    from tasks.gateway.check.statuses.analysis import analyse
    from tasks.gateway.check.traffic.trace import follow, note_endpoints, parse_request
    from workers.cli.gateway.output import print_trace

    request = parse_request(url, method, headers)
    inventory, _ = _read(shell, files, live, secrets)
    result = follow(analyse(inventory), request, gateway)
    ready = inventory.ready
    if inventory.is_live:
        ready = Cluster(shell.runtime).readiness(inventory, (b.key for b in result.backends))
    note_endpoints(result, ready)
    shell.show(result.as_json(), lambda: print_trace(result))
    if result.status >= 400:
        sys.exit(1)
