"""`pause` and `resume`: stop and restart the fleet's writes."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import click

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, Forbidden, KubetendError
from tasks.runtime.fleet import running_settings
from tasks.runtime.pause import CACHE_SECONDS, NAME
from tasks.runtime.store.connection import StoreError
from tasks.runtime.values.objects import DEPLOYMENTS, namespace_of
from workers.cli import render
from workers.cli.options import F, cluster_options, output_option, setting_option, wait_options
from workers.cli.shell import Shell, pass_shell
from workers.systems import NAMES, SYSTEMS

_POLL = 0.05
_WORKERS = "app.kubernetes.io/name=kubetend,app.kubernetes.io/component=worker"


def _options(command: F) -> F:
    decorators: list[Callable[[F], F]] = [
        output_option,
        setting_option(
            "-n",
            "--namespace",
            "home_namespace",
            metavar="NAME",
            help="Where the fleet is installed. Needed only when Redis is out of reach.",
        ),
        cluster_options,
        click.argument("systems", nargs=-1, type=click.Choice(NAMES), metavar="[SYSTEM]..."),
    ]
    for decorate in decorators:
        command = decorate(command)
    return command


@click.command()
@_options
@wait_options("2m")
@pass_shell
def pause(shell: Shell, systems: Sequence[str], wait: bool, timeout: float) -> None:
    """Stop the writes of the named systems, or of all, and wait for the passes in hand.

    The pause is kept in the cluster, so it outlives Redis and every process. A StatefulSet that
    is halfway through recreation is still finished.

    \b
    Examples:
      kubetend pause
      kubetend pause volumes tenants -n kubetend
    """
    runtime, confirmed = _fleet_runtime(shell)
    if not confirmed and shell.flags.keys() & {"namespace", "home_namespace"}:
        _require_installed_there(runtime)
    runtime.pause.set(systems or NAMES, paused=True)
    _show(shell, runtime, confirmed)
    if wait:
        time.sleep(CACHE_SECONDS)
        if confirmed:
            _wait_for_passes(runtime, systems or NAMES, timeout)


@click.command()
@_options
@pass_shell
def resume(shell: Shell, systems: Sequence[str]) -> None:
    """Let the named systems, or all, write again. They catch up on what they missed.

    \b
    Examples:
      kubetend resume
      kubetend resume volumes -n kubetend
    """
    runtime, confirmed = _fleet_runtime(shell)
    runtime.pause.set(systems or NAMES, paused=False)
    _show(shell, runtime, confirmed)


def _fleet_runtime(shell: Shell) -> tuple[Runtime, bool]:
    """A runtime whose home is where to write, and whether a worker vouches that it is read."""
    settings, address = shell.settings, shell.runtime.store.address
    if namespace := shell.flags.get("namespace"):  # given before the subcommand
        settings = settings.model_copy(update={"home_namespace": namespace})
    try:
        shell.fleet.require_same_cluster()
        running = running_settings.adopt(shell.runtime.store, settings)
    except StoreError:
        running = None
    named = "home_namespace" in settings.model_fields_set
    if not (running or named):
        raise BadInput(
            f"No worker on Redis at {address} says in which namespace the fleet keeps its pause. "
            "Name it with -n: the chart's own namespace, or `default` for a fleet outside a pod."
        )
    if running and named and running.home_namespace != settings.home_namespace:
        if running.obey_all_pauses:  # a local fleet, beside the installed one that is meant
            return shell.runtime.with_settings(settings), False
        raise BadInput(
            f"The fleet on Redis at {address} keeps its pause in namespace "
            f"{running.home_namespace}, not {settings.home_namespace}. A pause covers every "
            f"namespace that the fleet serves: pass -n {running.home_namespace}."
        )
    return shell.runtime.with_settings(running or settings), running is not None


def _require_installed_there(runtime: Runtime) -> None:
    """-n is easily taken for the namespace whose objects are to be left alone."""
    home, installed = runtime.settings.home_namespace, set()
    with suppress(Forbidden):
        installed = set(map(namespace_of, runtime.kube.list(DEPLOYMENTS, labels=_WORKERS)))
    if installed and home not in installed:
        raise BadInput(
            f"The chart is installed in {', '.join(sorted(installed))}, and no fleet of it reads a "
            f"pause in {home}. Pass that namespace to -n; for a fleet that was installed another "
            "way, set KUBETEND_HOME_NAMESPACE instead."
        )


def _show(shell: Shell, runtime: Runtime, confirmed: bool) -> None:
    records, home = runtime.pause.records(), runtime.settings.home_namespace
    paused = {system: at for held in records.values() for system, at in held.items()}
    cluster, _ = runtime.kube.identify()
    rows = [(name, "paused" if name in paused else "on", paused.get(name)) for name in NAMES]

    def for_people() -> None:
        render.line(f"Namespace {home} of {cluster}:")
        render.table(["system", "state", "since"], rows)

    shell.show({"cluster": vars(cluster), "namespace": home, "paused": paused}, for_people)
    for namespace in records.keys() - {home}:
        render.note(f"The fleet also obeys the pause in namespace {namespace}.")
    if not confirmed:
        render.note(
            f"warning: no worker on Redis at {runtime.store.address} confirms that the fleet reads "
            f"ConfigMap {home}/{NAME}. If it is installed in another namespace, name that with -n."
        )


def _wait_for_passes(runtime: Runtime, names: Sequence[str], timeout: float) -> None:
    """Any pass that begins from now on sees the pause, so each job need be idle only once."""
    deadline = time.monotonic() + timeout
    busy = [job for system in SYSTEMS if system.name in names for job in system.jobs]
    while busy := [job for job in busy if runtime.ledger.backlog(job).running]:
        if time.monotonic() > deadline:
            raise KubetendError(
                f"The pause is recorded, but {busy[0].name} is still running after {timeout:g} s. "
                "Watch it end with `kubetend status`."
            )
        time.sleep(_POLL)
