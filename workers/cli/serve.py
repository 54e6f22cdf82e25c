"""`worker`, `leader` and `flower`: the fleet's three processes."""

import ipaddress
import os

import click

from tasks.runtime.errors import BadInput, KubetendError
from tasks.runtime.settings import FlowerSettings
from tasks.runtime.store.members import node_name
from workers.celery_app import flower_view
from workers.cli.options import cluster_options, setting_option
from workers.cli.shell import Shell, pass_shell
from workers.cli.signals import stop_event
from workers.local.processes import is_free
from workers.systems import enabled


@click.command()
@cluster_options
@setting_option("-c", "--concurrency", "worker__concurrency", metavar="N", help="Child processes.")
@setting_option("--port", "monitoring__worker_port", metavar="PORT", help="Serve probes here.")
def worker() -> None:
    """Run a worker. Start as many as you like; SIGTERM finishes the passes in hand."""
    from workers.app import app
    from workers.celery_app.worker import run_worker

    raise SystemExit(run_worker(app))


@click.command()
@cluster_options
@setting_option(
    "--port", "monitoring__leader_port", metavar="PORT", help="Serve metrics and probes here."
)
@pass_shell
def leader(shell: Shell) -> None:
    """Run a leader. Of several, the one that holds the lock runs the watches and beat."""
    stop = stop_event()
    systems = enabled(shell.settings)

    from tasks.runtime.fleet import membership
    from workers.app import app, runtime
    from workers.leader.election import Leader

    membership.join(runtime())
    candidate = Leader(app, runtime(), systems)
    monitoring = shell.settings.monitoring
    if monitoring.leader_port:
        from workers.monitoring.exporter import Exporter
        from workers.monitoring.probes import LeaderHealth
        from workers.monitoring.server import serve

        health = LeaderHealth(runtime().store, monitoring.stall_after, candidate)
        exporter = Exporter(runtime(), node_name("leader"))
        pages = {**health.start(), "/metrics": exporter.page}
        serve(monitoring.address, monitoring.leader_port, pages)
    candidate.run(stop)


@click.command()
@cluster_options
@setting_option("--address", "flower__address", metavar="IP", help="By default 127.0.0.1.")
@setting_option("--port", "flower__port", metavar="PORT", help="By default 5555.")
@pass_shell
def flower(shell: Shell) -> None:
    """Run Flower. Any address but loopback requires KUBETEND_FLOWER__BASIC_AUTH."""
    settings = shell.settings.flower
    check_flower(settings)
    if "context" in shell.flags:
        shell.fleet.require_same_cluster()
    if settings.basic_auth:  # not as a flag, which `ps` would show
        os.environ["FLOWER_BASIC_AUTH"] = settings.basic_auth.get_secret_value()

    from workers.app import app

    app.start(
        [
            "--quiet",
            "flower",
            f"--address={settings.address}",
            f"--port={settings.port}",
            f"--max-tasks={settings.max_tasks}",
            f"--conf={flower_view.__file__}",  # and so never a flowerconfig.py from this folder
        ]
    )


def check_flower(settings: FlowerSettings) -> None:
    if not _is_loopback(settings.address) and not settings.basic_auth:
        raise BadInput(
            f"Flower on {settings.address!r} would be open to the network. "
            "Set KUBETEND_FLOWER__BASIC_AUTH=user:password, or use 127.0.0.1."
        )
    if not is_free(settings.address, settings.port):
        raise KubetendError(f"Flower's port {settings.port} is in use. Choose another with --port.")


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"
