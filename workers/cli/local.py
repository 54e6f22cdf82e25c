"""`sandbox` and `up`: a cluster or a fleet on this machine, until Ctrl-C."""

import os
import shlex
import sysconfig
from collections.abc import Mapping, Sequence

import click
from pydantic import SecretStr

from tasks.runtime.store import Store
from workers.cli import render
from workers.cli.options import cluster_options, setting_option
from workers.cli.serve import check_flower
from workers.cli.shell import Shell, pass_shell
from workers.cli.signals import stop_event
from workers.fleet import LocalFleet, wait_for_flower
from workers.sandbox import binaries
from workers.sandbox.cluster import NOTICE, Sandbox
from workers.sandbox.processes import Process, ProcessGroup, free_port, is_free
from workers.sandbox.servers import RedisServer


@click.command()
@pass_shell
def sandbox(shell: Shell) -> None:
    """Run a throwaway local cluster and Redis until Ctrl-C, and print what to export."""
    render.note(f"Starting the sandbox. {NOTICE}")
    with Sandbox(shell.settings.sandbox, pace=0.3) as cluster:
        cluster.install_crds()
        print_exports(cluster, cluster.exports)
        render.note("Ready. Paste those lines into another shell. Ctrl-C removes everything.")
        supervise(cluster.group.members)


@click.command()
@cluster_options
@setting_option("--port", "flower__port", metavar="PORT", help="Flower's port; by default 5555.")
@pass_shell
def up(shell: Shell) -> None:
    """Run a leader, a worker and Flower here, with an embedded Redis unless one is set."""
    settings = shell.settings
    shell.runtime.kube.read("reach the cluster", "/version")
    flower = settings.flower
    if "port" not in flower.model_fields_set and not is_free(flower.address, flower.port):
        flower = flower.model_copy(update={"port": free_port()})
    check_flower(flower)
    env = {**os.environ, "KUBETEND_FLOWER__PORT": str(flower.port)}
    with ProcessGroup() as group:
        if "redis_url" not in settings.model_fields_set:
            url = RedisServer(group, binaries.install(binaries.REDIS, settings.sandbox)).url
            settings = settings.model_copy(update={"redis_url": SecretStr(url)})
            env["KUBETEND_REDIS_URL"] = url
            render.note("Started an embedded Redis. To reach this fleet from another shell:")
            render.line(f"export KUBETEND_REDIS_URL={shlex.quote(url)}")
        store = Store(settings)
        store.redis.ping()
        fleet = LocalFleet(group, store, env, capture=False)
        address = f"http://{flower.address}:{flower.port}"
        fleet.start("leader")
        fleet.start("worker")
        wait_for_flower(fleet.start("flower"), address)
        fleet.wait()
        render.note(f"The fleet is up. Flower is at {address}. Ctrl-C stops it.")
        supervise(group.members)
        fleet.stop()


def print_exports(cluster: Sandbox, variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        render.line(f"export {name}={shlex.quote(value)}")
    programs = f"{cluster.binaries}{os.pathsep}{sysconfig.get_path('scripts')}"
    render.line(f'export PATH={shlex.quote(programs)}{os.pathsep}"$PATH"')


def supervise(processes: Sequence[Process]) -> None:
    """Return on Ctrl-C or SIGTERM; raise if a process ends first."""
    stop = stop_event()
    while not stop.wait(0.5):
        for process in processes:
            process.check()
