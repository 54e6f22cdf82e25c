"""The flags that name endpoints and their credentials, as etcdctl's do."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource
from pydantic import ValidationError

from tasks.etcd.settings import TIMEOUT, Cluster, EtcdSettings
from tasks.runtime.errors import BadInput, NoCluster, Unreachable
from tasks.runtime.settings import Settings
from workers.cli import render
from workers.cli.options import DURATION, F, refuse_context
from workers.cli.shell import Shell

if TYPE_CHECKING:
    from tasks.runtime.pause import Pause

FILE = click.Path(dir_okay=False, path_type=Path)
_LONGEST_TIMEOUT = 3600


def _etcdctl_option(name: str, *aliases: str, **attributes: Any) -> Callable[[F], F]:
    variable = "ETCDCTL_" + name.upper().replace("-", "_")
    return click.option(f"--{name}", *aliases, envvar=variable, show_envvar=True, **attributes)


def endpoint_options(command: F) -> F:
    options: list[Callable[[F], F]] = [
        _etcdctl_option(
            "endpoints",
            "--endpoint",
            multiple=True,
            metavar="URL,...",
            help="Use these, as one cluster, with no fleet. A bare HOST:PORT will do.",
        ),
        _etcdctl_option("cacert", "ca_file", type=FILE, help="etcd's CA."),
        _etcdctl_option("cert", "cert_file", type=FILE, help="The client certificate."),
        _etcdctl_option("key", "key_file", type=FILE, help="Its key."),
        _etcdctl_option(
            "insecure-skip-tls-verify", is_flag=True, help="Accept any server certificate."
        ),
        _etcdctl_option(
            "insecure-transport", is_flag=True, help="Send the password to other hosts without TLS."
        ),
        _etcdctl_option("user", metavar="NAME[:PASSWORD]", help="The etcd user."),
        _etcdctl_option("password", help="The password. Asked for if it is left out."),
        _etcdctl_option(
            "command-timeout",
            type=DURATION,
            help=f"With no fleet, how long an endpoint's check may take; by default {TIMEOUT:g}s.",
        ),
        click.option(
            "--cluster",
            "discover",
            is_flag=True,
            help="With no fleet, also ask the members that the endpoints list.",
        ),
        click.option("--standalone", is_flag=True, help="Use configured clusters with no fleet."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def typed(parameter: str) -> bool:
    source = click.get_current_context().get_parameter_source(parameter)
    return source is ParameterSource.COMMANDLINE


def without_fleet(
    shell: Shell,
    names: Sequence[str],
    endpoints: Sequence[str],
    standalone: bool,
    command_timeout: float | None,
    **credentials: Any,
) -> tuple[list[Cluster], float] | None:
    """The clusters to contact from here, and the timeout. None leaves it to the fleet."""
    if command_timeout is not None and not 0 < command_timeout <= _LONGEST_TIMEOUT:
        raise click.UsageError("Give a timeout above 0s and no longer than 1h.")
    if typed("endpoints") and names:
        raise click.UsageError("Give a cluster's name or --endpoint, not both.")
    if typed("endpoints") or (endpoints and not (names or standalone or typed("config"))):
        refuse_context("the endpoints alone say which etcd this is")
        if not typed("endpoints"):
            render.note("Using ETCDCTL_ENDPOINTS. Unset it to use the configured clusters.")
        return [_given_cluster(endpoints, **credentials)], command_timeout or TIMEOUT
    if any(map(typed, credentials)):
        raise click.UsageError(
            "Certificates and users go with --endpoint. Configured clusters use their settings."
        )
    if standalone:
        refuse_context("with --standalone, the settings alone say which etcd this is")
        timeout = command_timeout or shell.settings.section(EtcdSettings).timeout
        return configured(shell.settings, names), timeout
    if typed("discover"):
        raise click.UsageError("--cluster goes with --endpoint or --standalone.")
    return None


def one_from_here(shell: Shell, name: str | None, **target: Any) -> tuple[Cluster, float]:
    """For commands that never use the fleet: a configured cluster needs no --standalone."""
    names = [name] if name else []
    if not target["endpoints"] or name or typed("config"):
        target["standalone"] = True
    clusters, timeout = without_fleet(shell, names, **target) or ([], 0)
    return only(clusters), timeout


def only(clusters: Sequence[Cluster]) -> Cluster:
    if len(clusters) != 1:
        raise BadInput(f"Name one cluster: {', '.join(cluster.name for cluster in clusters)}.")
    return clusters[0]


def refuse_target(names: object, parameters: Iterable[str]) -> None:
    if names or any(map(typed, parameters)):
        raise click.UsageError("--through-api-server takes no cluster, endpoint or certificate.")


def of_the_fleet(shell: Shell, names: Sequence[str]) -> list[Cluster]:
    settings = shell.fleet.runtime_or_own.settings
    if "etcd" not in settings.systems:
        shell.fleet.require("etcd", advice="pass --standalone")
    return configured(settings, names)


def configured(settings: Settings, names: Sequence[str]) -> list[Cluster]:
    section = settings.section(EtcdSettings)
    if not section.clusters:
        raise BadInput(
            "The settings list no etcd.clusters. Add some to the fleet's settings, name a file "
            "with --config, or pass --endpoint URL."
        )
    return section.named(*names)


def own_copy(shell: Shell, cluster: Cluster) -> tuple[Cluster, float]:
    """The fleet's cluster with this shell's credentials, and the timeout."""
    section = shell.settings.section(EtcdSettings)
    for own in section.clusters:
        if own.name == cluster.name:
            return own, section.timeout
    raise BadInput(
        f"--snapshot is taken from this machine, whose settings lack cluster {cluster.name}. "
        "Pass --config, or set maintenance.snapshot_folder for the fleet to take it."
    )


def pause_to_obey(shell: Shell) -> "Pause | None":
    try:
        return shell.installed_pause()
    except NoCluster:
        return None
    except Unreachable as error:
        raise Unreachable(
            f"Cannot see whether etcd is paused. {error} To go on regardless, pass --kubeconfig "
            f"{os.devnull}."
        ) from error


def _given_cluster(
    endpoints: Sequence[str], user: str | None, password: str | None, **tls: Any
) -> Cluster:
    if not user and not typed("password"):
        password = None  # etcdctl also ignores a stray ETCDCTL_PASSWORD
    if user and password is None:
        user, colon, password = user.partition(":")
        if not colon:
            if not sys.stdin.isatty():
                raise BadInput(f"User {user!r} has no password. Set ETCDCTL_PASSWORD.")
            password = click.prompt("Password", hide_input=True, err=True)
    # Whoever names the endpoints and holds the credentials has allowed it.
    values = {"name": "command-line", "endpoints": [*endpoints], "maintenance": {"allow": True}}
    try:
        return Cluster.model_validate({**values, **tls, "user": user, "password": password})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = "no endpoint is given" if problem["type"] == "too_short" else problem["msg"]
        raise BadInput(f"Cannot use etcd: {cause.removeprefix('Value error, ')}.") from None
