"""Disks grow under pods that keep writing. The fleet runs outside the guest."""

import json
import subprocess
import time
from contextlib import contextmanager

import psutil
from pydantic import SecretStr

from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from tasks.runtime.values.objects import STATEFUL_SETS, dig
from tests.node.workloads import Writers, wait
from workers.local.embedded_redis import RedisServer
from workers.local.fleet import KUBETEND, LocalFleet

MI = 1 << 20


class Fleet:
    """A leader and a worker that serve one namespace."""

    def __init__(self, cluster, namespace, volumes):
        redis = RedisServer(cluster.group, cluster.binaries)
        config = cluster.group.folder / f"{namespace}.json"
        scope = {"systems": ["volumes"], "namespaces": [namespace], "home_namespace": namespace}
        config.write_text(json.dumps({**scope, "volumes": volumes}))
        own = {"KUBETEND_REDIS_URL": redis.url, "KUBETEND_CONFIG": str(config)}
        self._env, self._namespace = cluster.environment() | own, namespace
        store = Store(Settings(redis_url=SecretStr(redis.url)))
        self.processes = LocalFleet(cluster.group, store, self._env)
        self.processes.start("leader")
        self._worker = self.processes.start("worker", "--concurrency=1")
        self.processes.wait()

    def command(self, *args, exits=0):
        argv = [*KUBETEND, *args, "-n", self._namespace]
        done = subprocess.run(argv, env=self._env, capture_output=True, text=True, timeout=2700)
        assert done.returncode == exits, done
        return done.stdout

    def kill_and_replace_worker(self):
        for process in psutil.Process(self._worker.pid).children(recursive=True):
            process.kill()
        self._worker.kill()
        self._worker.start()


@contextmanager
def running_fleet(cluster, namespace, **volumes):
    fleet = Fleet(cluster, namespace, volumes)
    try:
        yield fleet
    finally:
        fleet.processes.stop()


def command(cluster):
    cluster.create_namespace("command")
    writers = Writers(cluster, "command", replicas=2)
    modify = ("volumes", "modify", "statefulset/db", "data=128Mi", "--no-keep-template")
    with running_fleet(cluster, "command") as fleet:
        fleet.command(*modify, "--no-wait")
        wait(lambda: 128 * MI in writers.requests())
        fleet.kill_and_replace_worker()
        assert 64 * MI in writers.requests(), "the kill came too late to be midway"
        wait(lambda: template_size(cluster, "command") == "128Mi")
        fleet.command(*modify)
    writers.check(128 * MI)


def usage(cluster):
    cluster.create_namespace("usage")
    writers = Writers(cluster, "usage", 2, {"max-size.kubetend.io/data": "1Gi"})
    writers.shell("db-0", "fallocate -l 47M /data/ballast")
    with running_fleet(cluster, "usage", usage={"source": "kubelet", "interval": "10s"}) as fleet:
        size = wait(lambda: max(writers.requests()) > 64 * MI and max(writers.requests()))
        fleet.kill_and_replace_worker()
        assert 64 * MI in writers.capacities(), "the kill came too late to be midway"
        wait(lambda: writers.capacities() == [size, size])
        # The kubelet goes on reporting the old, full file system for up to two minutes.
        time.sleep(130)
        assert writers.requests() == [size, size], "it grew twice"
        print(fleet.command("volumes", "usage"))
    assert template_size(cluster, "usage") == "64Mi"
    writers.check(size)


def failing(cluster):
    """Even a job that may restart pods leaves this one alone, and ends once the driver is cured."""
    cluster.create_namespace("failing")
    writers = Writers(cluster, "failing", replicas=1)
    writers.shell("db-0", "echo Internal >/data/fault")
    modify = ("volumes", "modify", "statefulset/db", "data=128Mi")
    with running_fleet(cluster, "failing", restart_grace="5s") as fleet:
        fleet.command(*modify, "--no-wait")
        wait(lambda: writers.have_condition("NodeResizeError"))
        # Only now, because so short a grace would end before the kubelet had tried.
        fleet.command(*modify, "--no-wait", "--allow-restart")
        time.sleep(45)
        assert "resize2fs: Permission denied" in fleet.command(
            "volumes", "status", "-ojson", exits=1
        )
        assert "driver-error" in fleet.command("findings", "-ojson", exits=1)
        writers.check(64 * MI)
        writers.shell("db-0", "rm /data/fault")
        fleet.command(*modify, "--allow-restart")
    writers.check(128 * MI)


def template_size(cluster, namespace):
    """None while the set is being recreated."""
    if found := cluster.kube.find(STATEFUL_SETS, namespace, "db"):
        return dig(
            found["spec"]["volumeClaimTemplates"][0], "spec", "resources", "requests", "storage"
        )
    return None
