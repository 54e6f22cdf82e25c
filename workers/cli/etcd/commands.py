"""`etcd`: check, measure, back up and repair etcd clusters."""

import sys
from pathlib import Path
from typing import Any

import click

from tasks.etcd import operations
from tasks.etcd.report import ClustersReport
from tasks.runtime.errors import Refused
from workers.cli import render
from workers.cli.etcd import options, output
from workers.cli.options import (
    DURATION,
    cluster_options,
    fail_on_option,
    output_option,
    wait_options,
)
from workers.cli.shell import Shell, pass_shell

_API_SERVER_WINDOW = 10.0


@click.group()
def etcd() -> None:
    """Check etcd, see what fills it, back it up, and do its routine repair."""


@etcd.command()
@click.argument("names", metavar="[CLUSTER]...", nargs=-1)
@options.endpoint_options
@click.option(
    "--hashes/--no-hashes",
    default=None,
    help="Compare the members' data. Each in turn holds up its writes, about 1s a GB. By default "
    "only with no fleet.",
)
@click.option(
    "--through-api-server",
    is_flag=True,
    help="Report what the API server tells of its etcd, as on managed clusters.",
)
@click.option(
    "--window",
    type=DURATION,
    help=f"With no fleet, how long to watch the metrics; by default {operations.WINDOW:g}s, or "
    f"{_API_SERVER_WINDOW:g}s through the API server.",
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
    window: float | None,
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
        options.refuse_target(names, (*target, "discover", "hashes"))
        window = _API_SERVER_WINDOW if window is None else window
        seen = shell.follow(operations.check_through_api_server(shell.runtime, window))
        shell.conclude(seen, fail_on, lambda: output.print_api_servers_view(seen.view))
        return
    if options.typed("timeout") and not options.typed("command_timeout"):
        target["command_timeout"] = timeout
    if direct := options.without_fleet(shell, names, **target):
        clusters, limit = direct
        here = operations.Check(limit, discover, hashes is not False, window, render.note)
        _conclude(shell, here.report(clusters), fail_on)
        return
    clusters, patience = options.of_the_fleet(shell, names), timeout if wait else None
    if report := shell.follow(
        operations.check_on_fleet(shell.fleet, clusters, bool(hashes), patience)
    ):
        _conclude(shell, report, fail_on)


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
    _conclude(shell, operations.status(shell.fleet, names), fail_on)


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
    operations.feature_named(feature)
    options.of_the_fleet(shell, ())
    answer = operations.supports(shell.fleet.runtime, feature, name)
    render.line(str(answer).lower())
    sys.exit(0 if answer else 1)


@etcd.command()
@click.argument("name", metavar="[CLUSTER]", required=False)
@options.endpoint_options
@click.option(
    "--through-api-server",
    is_flag=True,
    help="Show the API server's estimate for each resource, as on managed clusters.",
)
@cluster_options
@output_option
@pass_shell
def usage(
    shell: Shell, /, name: str | None, discover: bool, through_api_server: bool, **target: Any
) -> None:
    """List bytes and keys by resource and by namespace, largest first.

    It reads every key of one member from this machine, with no fleet, and shows no value.

    \b
    Examples:
      kubetend etcd usage --endpoint 10.0.0.1:2379 --cluster \\
          --cacert ca.crt --cert client.crt --key client.key
      kubetend etcd usage --through-api-server
    """
    if through_api_server:
        options.refuse_target(name, (*target, "discover"))
        estimate = operations.usage_through_api_server(shell.runtime)
        shell.show({"api_server": estimate}, lambda: output.print_estimate(estimate))
        return
    cluster, timeout = options.one_from_here(shell, name, **target)
    document = operations.usage(cluster, timeout, discover)
    shell.show(document, lambda: output.print_usage(document))


@etcd.command()
@click.argument("file", type=options.FILE)
@click.argument("name", metavar="[CLUSTER]", required=False)
@options.endpoint_options
@cluster_options
@output_option
@pass_shell
def snapshot(shell: Shell, /, file: Path, name: str | None, discover: bool, **target: Any) -> None:
    """Save a verified snapshot to a new FILE, also when the cluster is degraded.

    It holds every Secret, so only you may read it. It is taken from this machine, with no fleet.

    \b
    Examples:
      kubetend etcd snapshot today.db main --config settings.yaml
      kubetend etcd snapshot today.db --endpoint 10.0.0.1:2379 --cluster \\
          --cacert ca.crt --cert client.crt --key client.key
    """
    cluster, timeout = options.one_from_here(shell, name, **target)
    saved, line = operations.snapshot(cluster, file, timeout, discover)
    shell.show(saved, lambda: render.line(f"{cluster.name}: {line}"))


@etcd.command()
@click.argument("name", metavar="[CLUSTER]", required=False)
@options.endpoint_options
@click.option(
    "--snapshot",
    type=options.FILE,
    help="First save a snapshot to this file, or if it exists beside it, with the date.",
)
@click.option("--compact", is_flag=True, help="Drop all history first. It ends slow watches.")
@click.option(
    "--accept-old-version",
    is_flag=True,
    help="Go on although the version has a known defragmentation fault.",
)
@click.option("--dry-run", is_flag=True, help="Check the cluster, and only show the plan.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@wait_options("2h")
@cluster_options
@output_option
@pass_shell
def maintain(
    shell: Shell,
    /,
    name: str | None,
    discover: bool,
    snapshot: Path | None,
    compact: bool,
    accept_old_version: bool,
    dry_run: bool,
    yes: bool,
    wait: bool,
    timeout: float,
    **target: Any,
) -> None:
    """Free space safely: check, snapshot, compact, defragment member by member, and disarm.

    It refuses, and changes nothing, if a voter is down, a member is corrupt or has diverged, or
    the version has a known defragmentation fault. If it is interrupted, run it again. It exits 1
    if the cluster is still near its quota at the end. `kubetend pause etcd` holds it, unless you
    name endpoints.

    \b
    Examples:
      kubetend etcd maintain main --dry-run
      kubetend etcd maintain --endpoint 10.0.0.1:2379 --cluster --snapshot before.db --compact \\
          --cacert ca.crt --cert client.crt --key client.key
    """
    names = [name] if name else []
    direct = options.without_fleet(shell, names, **target)
    cluster = options.only(direct[0] if direct else options.of_the_fleet(shell, names))
    operations.require_allowed(cluster)
    accept = accept_old_version or cluster.maintenance.accept_old_version
    asked = operations.Run(dry_run=dry_run, compact=compact, accept_old_version=accept)

    def confirm() -> None:
        if not yes:
            through = "" if direct else f", through {shell.fleet.target}"
            shell.confirm("Go ahead?", target=f"etcd at {', '.join(cluster.endpoints)}{through}")

    if direct:
        obeys = target["standalone"] and not (options.typed("endpoints") or dry_run)
        pause = options.pause_to_obey(shell) if obeys else None
        here = operations.Here(cluster, direct[1], snapshot, discover, render.note, pause, timeout)
        run = shell.follow(operations.maintain_here(here, asked, confirm))
    else:
        shell.fleet.require("etcd", advice="pass --standalone")
        first = None
        if snapshot:
            first = operations.Here(*options.own_copy(shell, cluster), snapshot, False, render.note)
        run = shell.follow(
            operations.maintain_on_fleet(
                shell.fleet, cluster, asked, confirm, first, wait=wait, timeout=timeout
            )
        )
    result = run.model_dump(include={"state", "message", "plan", "log"})
    shell.show({"cluster": cluster.name, **result}, lambda: output.print_run(cluster.name, run))
    if run.state == "stopped":
        raise Refused(f"{cluster.name}: {run.message}")


def _conclude(shell: Shell, report: ClustersReport, fail_on: str) -> None:
    shell.conclude(report, fail_on, lambda: output.print_clusters(report.clusters))
