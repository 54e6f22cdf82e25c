"""The sandbox with its routes, and each contender's way to write their statuses."""

import os
import resource
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import orjson

from benchmarks.speed import statuses
from benchmarks.speed.witness import CpuMeter, Witness, wait_until_idle
from tasks.gateway.publish.copies import Copies
from tasks.runtime.context import Runtime
from tasks.runtime.values.objects import NAMESPACES, Object, Resource
from workers.local.fleet import KUBETEND, LocalFleet
from workers.local.processes import ProcessGroup, free_port
from workers.sandbox.cluster import Sandbox
from workers.systems import read_settings

ROUTES = Resource(statuses.GROUP, "v1", "httproutes", "HTTPRoute")


@dataclass(frozen=True)
class Site:
    """A namespace of routes."""

    namespace: str
    routes: list[Object]
    witness: Witness


@dataclass(frozen=True)
class Burst:
    message: str
    count: int
    seconds: float
    cpu: dict[str, float]  # seconds, by who spent them

    def figures(self, name: str) -> dict[str, float]:
        costs = {f"{name}: {who} ms each": 1000 * s / self.count for who, s in self.cpu.items()}
        return {f"{name}: a second": self.rate, **costs}

    @property
    def rate(self) -> float:
        return self.count / self.seconds


@dataclass(frozen=True)
class _Publish:
    command: subprocess.Popen[str]
    message: str
    started: float

    def check(self) -> None:
        if self.command.poll():
            raise RuntimeError(f"The publish failed: {self.command.communicate()[0]}")


class Rig:
    def __init__(self, sandbox: Sandbox, stack: ExitStack) -> None:
        self.sandbox = sandbox
        self._stack = stack
        self._sites: dict[int, Site] = {}
        self._kubeconfigs = {0.0: sandbox.api.kubeconfig}
        self._servers = {"server": [sandbox.api.process.pid, sandbox.etcd.process.pid]}
        self.runtime = Runtime(read_settings({"redis_url": sandbox.redis.url}))

    def site(self, size: int) -> Site:
        if size not in self._sites:
            kube, namespace = self.sandbox.kube, f"routes-{size}"
            kube.create(NAMESPACES, {"metadata": {"name": namespace}})

            def create(index: int) -> Object:
                return kube.create(ROUTES, statuses.route(namespace, index))

            with ThreadPoolExecutor(8) as pool:
                routes = list(pool.map(create, range(size)))
            witness = Witness(kube, ROUTES, namespace, statuses.message_of)
            self._sites[size] = Site(namespace, routes, self._stack.enter_context(witness))
        return self._sites[size]

    def bare(self, mode: str, site: Site, count: int, delay: float = 0.0) -> Burst:
        return self._rival("bare", site, count, delay, [mode], [str(count)])

    def kopf(self, site: Site) -> Burst:
        return self._rival("with_kopf", site, len(site.routes), 0.0, [], [])

    @contextmanager
    def fleet(self, site: Site, delay: float = 0.0) -> Iterator[LocalFleet]:
        """A new fleet with all five systems, idle after its first list, on an empty Redis."""
        self.sandbox.redis.client.flushall()
        with ProcessGroup() as group:
            fleet = LocalFleet(group, self.runtime.store, self._environment(site, delay))
            for role in ("leader", "worker"):
                fleet.start(role)
            fleet.wait()
            copies = Copies(self.runtime.store)
            while self.runtime.store.redis.hlen(copies.key) < len(site.routes):
                fleet.members[0].check()
                time.sleep(0.1)
            wait_until_idle(member.pid for member in fleet.members)
            yield fleet

    def publish(
        self, fleet: LocalFleet, site: Site, meanwhile: Callable[[str], None] = lambda _: None
    ) -> Burst:
        """From before the command's interpreter starts until the last write is seen."""
        count = len(site.routes)
        meter = CpuMeter({**parts(self.sandbox, fleet), **self._servers})
        spent = _cpu_of_ended_children()
        with self._publishing(site) as run:
            meanwhile(run.message)
            ended = site.witness.wait(run.message, count, run.check)
            run.command.wait()
            run.check()
        cpu = {"command": _cpu_of_ended_children() - spent, **meter.read()}
        return Burst(run.message, count, ended - run.started, cpu)

    @contextmanager
    def _publishing(self, site: Site) -> Iterator[_Publish]:
        message, path = _new_message(), self.sandbox.group.folder / "statuses.json"
        path.write_bytes(orjson.dumps(statuses.document(site.routes, message)))
        site.witness.forget()
        started = time.monotonic()
        with subprocess.Popen(
            [*KUBETEND, "gateway", "publish", "-f", path, "--timeout=20m"],
            env=self._environment(site, 0.0),  # it talks to Redis alone
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as command:
            yield _Publish(command, message, started)

    def kubetend(self, site: Site, delay: float = 0.0) -> Burst:
        with self.fleet(site, delay) as fleet:
            return self.publish(fleet, site)

    def _rival(
        self, module: str, site: Site, count: int, delay: float, before: list[str], after: list[str]
    ) -> Burst:
        """Timed from the line that it prints once it has started."""
        message = _new_message()
        argv = [*_python(module), *before, site.namespace, message, *after]
        site.witness.forget()
        with ProcessGroup() as group:
            process = group.spawn(module, argv, self._environment(site, delay))
            own = CpuMeter({"client": [process.pid]})
            process.wait_until(lambda: "started " in process.output())
            meter = CpuMeter(self._servers)
            ended = site.witness.wait(message, count, process.check)
            started, spent = map(float, process.output().partition("started ")[2].split()[:2])
            cpu = {"client": own.read()["client"] - spent, **meter.read()}
            return Burst(message, count, ended - started, cpu)

    def _environment(self, site: Site, delay: float) -> dict[str, str]:
        environment = {
            **self.sandbox.environment(),
            "KUBECONFIG": str(self._kubeconfig(delay)),
            "KUBETEND_NAMESPACES": site.namespace,
            "KUBETEND_GATEWAY__CONTROLLERS": statuses.CONTROLLER,
        }
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # the warm-up compiles every contender
        return environment

    def _kubeconfig(self, delay: float) -> Path:
        if delay not in self._kubeconfigs:
            api, port = self.sandbox.api, free_port()
            argv = [*_python("delay"), *map(str, (port, api.port, delay))]
            proxy = self.sandbox.group.spawn("delay", argv, os.environ)
            proxy.wait_until(lambda: _accepts(port))
            self._kubeconfigs[delay] = api.write_kubeconfig(
                api.folder / f"kubeconfig-{port}", url=f"https://127.0.0.1:{port}"
            )
        return self._kubeconfigs[delay]


def parts(sandbox: Sandbox, fleet: LocalFleet) -> dict[str, list[int]]:
    roles = {role: [each.pid for each in fleet.named(role)] for role in ("leader", "worker")}
    return {**roles, "Redis": [sandbox.redis.process.pid]}


def _python(module: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.speed.{module}"]


def _new_message() -> str:
    return f"Attached to edge ({uuid.uuid4().hex[:8]})"


def _cpu_of_ended_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _accepts(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)):
        return True
