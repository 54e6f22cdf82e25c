"""`up`: a fleet on this machine, until Ctrl-C."""

import os
import shlex

import click
from pydantic import SecretStr

from tasks.runtime.store.connection import Store
from workers.cli import render
from workers.cli.options import cluster_options, setting_option
from workers.cli.serve import check_flower
from workers.cli.shell import Shell, pass_shell
from workers.cli.signals import supervise
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.local.fleet import LocalFleet, wait_for_flower
from workers.local.processes import ProcessGroup, free_port, is_free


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
        env |= shell.begin_local_fleet(store)
        fleet = LocalFleet(group, store, env, capture=False)
        address = f"http://{flower.address}:{flower.port}"
        fleet.start("leader")
        fleet.start("worker")
        wait_for_flower(fleet.start("flower"), address)
        fleet.wait()
        render.note(f"The fleet is up. Flower is at {address}. Ctrl-C stops it.")
        supervise(group.members)
        fleet.stop()
