"""`etcd`: how each etcd cluster is doing, and which features it supports."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from tasks.etcd import checks, reconciler, rules, tasks
from tasks.etcd.advisories import AS_OF
from tasks.etcd.report import Report
from tasks.runtime.findings import reaches
from tasks.runtime.text import plural
from workers.cli import render
from workers.cli.etcd import options, output
from workers.cli.etcd.maintain import maintain
from workers.cli.options import (
    DURATION,
    cluster_options,
    fail_on_option,
    output_option,
    wait_options,
)
from workers.cli.shell import Shell, pass_shell


@click.group()
def etcd() -> None:
    """Check etcd's health and features, and do its routine repair."""


etcd.add_command(maintain)


@etcd.command()
@click.argument("names", metavar="[CLUSTER]...", nargs=-1)
@options.endpoint_options
@click.option(
    "--hashes/--no-hashes",
    default=None,
    help="Compare the members' data, which reads all of it. By default only with no fleet.",
)
@click.option(
    "--through-api-server",
    is_flag=True,
    help="Report what the API server tells of its etcd, as on managed clusters.",
)
@click.option(
    "--window",
    type=DURATION,
    default="10s",
    show_default=True,
    help="With --through-api-server, how long to watch growth and errors.",
)
@fail_on_option("warning")
@wait_options("2m")
@cluster_options
@output_option
@pass_shell
def check(
    shell: Shell,
    /,
    names: tuple[str, ...],
    discover: bool,
    hashes: bool | None,
    through_api_server: bool,
    window: float,
    fail_on: str,
    wait: bool,
    timeout: float,
    **target: Any,
) -> None:
    """Ask every endpoint now: the configured ones through the fleet, or those given.

    With no fleet, --timeout stands in for --command-timeout.

    \b
    Examples:
      kubetend etcd check
      kubetend etcd check main --fail-on error -o json
      kubetend etcd check --endpoint 10.0.0.1:2379 --cluster \\
          --cacert ca.crt --cert client.crt --key client.key
      kubetend etcd check --through-api-server
    """
    if through_api_server:
        if names or any(map(options.typed, (*target, "discover", "hashes"))):
            raise click.UsageError(
                "--through-api-server takes no cluster, endpoint or certificate."
            )
        _check_through_api_server(shell, window, fail_on)
        return
    if options.typed("timeout") and not options.typed("command_timeout"):
        target["command_timeout"] = timeout
    if direct := options.without_fleet(shell, names, **target):
        reports = checks.fresh_reports(*direct, discover=discover, compare=hashes is not False)
        _finish(shell, reports, fail_on)
        return
    clusters = options.of_the_fleet(shell, names)
    shell.fleet.require("etcd", advice="check from here with --standalone")
    keys, names = reconciler.keys_of(clusters), tuple(cluster.name for cluster in clusters)
    since = shell.runtime.ledger.add(tasks.PROBE, keys)
    shell.runtime.ledger.add(tasks.COMPARE, compared := names if hashes else ())
    render.note(f"Asked the fleet to check {plural(len(keys), 'endpoint')}.")
    if wait:
        for job, awaited in ((tasks.PROBE, keys), (tasks.COMPARE, compared), (tasks.ASSESS, names)):
            shell.fleet.wait_for(job, awaited, since, timeout)
        _finish(shell, reconciler.stored_reports(shell.fleet.runtime, *names), fail_on)


@etcd.command()
@click.argument("names", metavar="[CLUSTER]...", nargs=-1)
@fail_on_option("warning")
@cluster_options
@output_option
@pass_shell
def status(shell: Shell, names: tuple[str, ...], fail_on: str) -> None:
    """Show the fleet's last results and their age, without contacting etcd.

    \b
    Example:
      kubetend etcd status main
    """
    options.of_the_fleet(shell, names)
    _finish(shell, reconciler.stored_reports(shell.fleet.runtime, *names), fail_on)


@etcd.command()
@click.argument("feature")
@click.argument("name", metavar="[CLUSTER]", required=False)
@cluster_options
@pass_shell
def supports(shell: Shell, feature: str, name: str | None) -> None:
    """Print true, and exit 0, if some endpoint last said yes and none no.

    \b
    Example:
      kubetend etcd supports RequestWatchProgress main
    """
    rules.feature_named(feature)
    options.of_the_fleet(shell, ())
    answer = tasks.supports(shell.fleet.runtime, feature, name)
    render.line(str(answer).lower())
    sys.exit(0 if answer else 1)


def _check_through_api_server(shell: Shell, window: float, fail_on: str) -> None:
    from tasks.etcd.api_server import look  # late, for the metrics parser

    render.note(f"Watching the API server's metrics for {window:g} s.")
    view = look(shell.runtime.kube, window)
    document = view.as_json()
    shell.show({"api_server": document}, lambda: output.print_api_servers_view(document))
    if any(reaches(finding.severity, fail_on) for finding in view.findings):
        sys.exit(1)


def _finish(shell: Shell, reports: Sequence[Report], fail_on: str) -> None:
    document = {"clusters": [report.as_json() for report in reports], "advisories_as_of": AS_OF}
    shell.show(document, lambda: output.print_reports(reports))
    if any(report.fails(fail_on) for report in reports):
        sys.exit(1)
