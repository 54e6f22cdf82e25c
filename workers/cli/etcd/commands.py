"""`etcd`: which features each etcd cluster supports."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from pydantic import ValidationError

from tasks.etcd import reconciler, rules, tasks
from tasks.etcd.advisories import AS_OF
from tasks.etcd.findings import format_size
from tasks.etcd.model import Endpoint
from tasks.etcd.report import Report
from tasks.etcd.settings import TIMEOUT, Cluster, EtcdSettings
from tasks.runtime.clock import format_duration
from tasks.runtime.errors import BadInput
from tasks.runtime.settings import Settings
from tasks.runtime.text import plural
from workers.cli import render
from workers.cli.options import DURATION, F, cluster_options, output_option, wait_options
from workers.cli.shell import Shell, pass_shell

_FILE = click.Path(dir_okay=False, path_type=Path)
_COLOURS = {"critical": "red", "error": "red", "warning": "yellow"}
_LONGEST_TIMEOUT = 3600


def _etcdctl_option(name: str, *aliases: str, **attributes: Any) -> Callable[[F], F]:
    variable = "ETCDCTL_" + name.upper().replace("-", "_")
    return click.option(f"--{name}", *aliases, envvar=variable, show_envvar=True, **attributes)


@click.group()
def etcd() -> None:
    """Check which features etcd supports."""


@etcd.command()
@click.argument("names", metavar="[CLUSTER]...", nargs=-1)
@_etcdctl_option(
    "endpoints",
    "--endpoint",
    multiple=True,
    metavar="URL,...",
    help="Check these, as one cluster, with no fleet. A bare HOST:PORT will do.",
)
@_etcdctl_option("cacert", "ca_file", type=_FILE, help="etcd's CA.")
@_etcdctl_option("cert", "cert_file", type=_FILE, help="The client certificate.")
@_etcdctl_option("key", "key_file", type=_FILE, help="Its key.")
@_etcdctl_option("insecure-skip-tls-verify", is_flag=True, help="Accept any server certificate.")
@_etcdctl_option("user", metavar="NAME[:PASSWORD]", help="The etcd user.")
@_etcdctl_option("password", help="The password. Asked for if it is left out.")
@_etcdctl_option(
    "command-timeout",
    type=DURATION,
    help=f"With no fleet, how long an endpoint may take: by default --timeout, else {TIMEOUT:g}s.",
)
@click.option("--standalone", is_flag=True, help="Check configured clusters with no fleet.")
@wait_options("2m")
@cluster_options
@output_option
@pass_shell
def check(
    shell: Shell,
    /,
    names: tuple[str, ...],
    endpoints: tuple[str, ...],
    command_timeout: float | None,
    standalone: bool,
    wait: bool,
    timeout: float,
    **credentials: Any,
) -> None:
    """Ask every endpoint now: the configured ones through the fleet, or those given.

    Exits 0 if every feature is supported and no finding is worse than info.

    \b
    Examples:
      kubetend etcd check
      kubetend etcd check main -o json
      kubetend etcd check --endpoint 10.0.0.1:2379,10.0.0.2:2379 \\
          --cacert ca.crt --cert client.crt --key client.key
    """
    if _typed("timeout") and not _typed("command_timeout"):
        command_timeout = timeout
    if _typed("endpoints") and names:
        raise click.UsageError("Give a cluster's name or --endpoint, not both.")
    wants_configured = names or standalone or _typed("config")
    if _typed("endpoints") or (endpoints and not wants_configured):
        if not _typed("endpoints"):
            render.note("Checking ETCDCTL_ENDPOINTS. Unset it to check the configured clusters.")
        given = _given_cluster(endpoints, **credentials)
        _finish(shell, reconciler.fresh_reports([given], _limit(command_timeout, TIMEOUT)))
        return
    if any(map(_typed, credentials)):
        raise click.UsageError(
            "Certificates and users go with --endpoint. Configured clusters use their settings."
        )
    if standalone:
        clusters = _configured(shell.settings, names)
        limit = _limit(command_timeout, shell.settings.section(EtcdSettings).timeout)
        _finish(shell, reconciler.fresh_reports(clusters, limit))
        return
    clusters = _of_the_fleet(shell, names)
    shell.fleet.require("etcd", advice="check from here with --standalone")
    keys = reconciler.keys_of(clusters)
    since = shell.runtime.ledger.add(tasks.PROBE, keys)
    render.note(f"Asked the fleet to check {plural(len(keys), 'endpoint')}.")
    if wait:
        shell.fleet.wait_for(tasks.PROBE, keys, since, timeout)
        shell.fleet.wait_for(tasks.ASSESS, [c.name for c in clusters], since, timeout)
        _finish(shell, reconciler.stored_reports(shell.fleet.runtime, *names))


@etcd.command()
@click.argument("names", metavar="[CLUSTER]...", nargs=-1)
@cluster_options
@output_option
@pass_shell
def status(shell: Shell, names: tuple[str, ...]) -> None:
    """Show the fleet's last results and their age, without contacting etcd.

    \b
    Example:
      kubetend etcd status main
    """
    _of_the_fleet(shell, names)
    _finish(shell, reconciler.stored_reports(shell.fleet.runtime, *names))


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
    _of_the_fleet(shell, ())
    answer = tasks.supports(shell.fleet.runtime, feature, name)
    render.line(str(answer).lower())
    sys.exit(0 if answer else 1)


def _typed(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is ParameterSource.COMMANDLINE


def _limit(given: float | None, default: float) -> float:
    if given is not None and not 0 < given <= _LONGEST_TIMEOUT:
        raise click.UsageError("Give a timeout above 0s and no longer than 1h.")
    return given or default


def _of_the_fleet(shell: Shell, names: Sequence[str]) -> list[Cluster]:
    settings = shell.fleet.runtime_or_own.settings
    if "etcd" not in settings.systems:
        shell.fleet.require("etcd", advice="use `kubetend etcd check --standalone`")
    return _configured(settings, names)


def _configured(settings: Settings, names: Sequence[str]) -> list[Cluster]:
    section = settings.section(EtcdSettings)
    if not section.clusters:
        raise BadInput(
            "The settings list no etcd.clusters. Add some to the fleet's settings, name a file "
            "with --config, or run `kubetend etcd check --endpoint URL`."
        )
    return section.named(*names)


def _given_cluster(
    endpoints: Sequence[str], user: str | None, password: str | None, **tls: Any
) -> Cluster:
    if not user and not _typed("password"):
        password = None  # etcdctl also ignores a stray ETCDCTL_PASSWORD
    if user and password is None:
        user, colon, password = user.partition(":")
        if not colon:
            if not sys.stdin.isatty():
                raise BadInput(f"User {user!r} has no password. Set ETCDCTL_PASSWORD.")
            password = click.prompt("Password", hide_input=True, err=True)
    values = {"name": "command-line", "endpoints": list(endpoints), **tls}
    try:
        return Cluster.model_validate({**values, "user": user, "password": password})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = "no endpoint is given" if problem["type"] == "too_short" else problem["msg"]
        raise BadInput(f"Cannot check etcd: {cause.removeprefix('Value error, ')}.") from None


def _finish(shell: Shell, reports: Sequence[Report]) -> None:
    document = {"clusters": [report.as_json() for report in reports], "advisories_as_of": AS_OF}
    shell.show(document, lambda: _print(reports))
    if any(report.problems for report in reports):
        sys.exit(1)


def _print(reports: Sequence[Report]) -> None:
    features = [feature.name for feature in rules.FEATURES]
    render.table(
        ["cluster", "endpoint", "version", *features, "size", "quota", "age"],
        [
            (report.name, *_row(report, endpoint))
            for report in reports
            for endpoint in report.endpoints
        ],
    )
    for report in reports:
        render.line()
        for feature, verdict in report.features.items():
            render.line(f"{report.name}: {feature} is {verdict}", bold=True)
        for seen in report.observations:
            finding = seen.finding
            heading = f"  {finding.severity} {finding.code}: {finding.message}"
            render.line(heading, fg=_COLOURS.get(finding.severity))
            if urls := report.affected(seen):
                render.line(f"    On: {urls}")
            render.line(f"    {finding.action}")
            if seen.source:
                render.line(f"    {seen.source}", dim=True)
    render.line()
    render.line(f"Version advice is as of {AS_OF}.", dim=True)


def _row(report: Report, endpoint: Endpoint) -> list[str | None]:
    age = report.since(endpoint.checked_at)
    sizes = (endpoint.detail.db_bytes, endpoint.detail.quota_bytes)
    return [
        endpoint.url,
        endpoint.version,
        *(rules.endpoint_support(feature, endpoint) for feature in rules.FEATURES),
        *(format_size(size).replace(" ", "") if size and size > 0 else None for size in sizes),
        None if age is None else format_duration(age),
    ]
