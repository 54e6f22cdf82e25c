"""`pause` and `resume`: stop and restart the fleet's writes."""

import time
from collections.abc import Callable, Sequence

import click

from tasks.runtime.context import Runtime
from tasks.runtime.errors import BadInput, KubetendError
from tasks.runtime.pause import CACHE_SECONDS, NAME
from tasks.runtime.store.connection import StoreError
from workers.cli import render
from workers.cli.options import F, cluster_options, output_option, setting_option, wait_options
from workers.cli.shell import Shell, pass_shell
from workers.fleet import running_settings
from workers.systems import NAMES, SYSTEMS

_POLL = 0.05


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
    """A runtime whose home is the fleet's, and whether a worker vouches for that."""
    settings = shell.settings
    if namespace := shell.flags.get("namespace"):  # given before the subcommand
        settings = settings.model_copy(update={"home_namespace": namespace})
    try:
        running = running_settings.adopt(shell.runtime.store, settings)
    except StoreError:
        running = None
    named = "home_namespace" in settings.model_fields_set
    if running and named and running.home_namespace != settings.home_namespace:
        raise BadInput(
            f"The fleet on Redis at {shell.runtime.store.address} keeps its pause in namespace "
            f"{running.home_namespace}, not {settings.home_namespace}. A pause covers every "
            f"namespace that the fleet serves: pass -n {running.home_namespace}."
        )
    return Runtime(running or settings), running is not None


def _show(shell: Shell, runtime: Runtime, confirmed: bool) -> None:
    paused, home = runtime.pause.read(), runtime.settings.home_namespace
    rows = [(name, "paused" if name in paused else "on", paused.get(name)) for name in NAMES]
    shell.show(
        {"namespace": home, "paused": paused},
        lambda: render.table(["system", "state", "since"], rows),
    )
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
