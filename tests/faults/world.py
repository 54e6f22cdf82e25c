"""Two leaders and three workers, with Redis under Sentinel and the API server behind a proxy."""

import json
import threading
from contextlib import ExitStack

import psutil

from tasks.runtime.objects import NAMESPACES
from tests.faults.audit import AuditLog
from tests.support.data import upstream
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from workers.local.embedded_redis import RedisServer
from workers.local.processes import ProcessGroup, free_port
from workers.sandbox.cluster import OWN_CRDS, Sandbox

NAMESPACE = "load"
CONTROLLER = "example.com/edge"
TENANT = "acme"
FLEET_USER = "fleet"
POOL_FAILURES = ("celery/concurrency/asynpool.py", "Could not start worker processes")


class World(ExitStack):
    def __init__(self, sandbox_settings):
        super().__init__()
        try:
            self._build(sandbox_settings)
        except BaseException:
            self.close()
            raise

    def _build(self, sandbox_settings):
        self.group = self.enter_context(ProcessGroup())
        self.audit = AuditLog(self.group.folder)
        self.sandbox = self.enter_context(Sandbox(sandbox_settings, api_flags=self.audit.flags))
        self.kube = self.sandbox.kube
        self.tenant = self.sandbox.add_api_server(TENANT)
        self.sandbox.install_crds(upstream("crds", "gateway-api") or OWN_CRDS / "gateway-api")
        self.kube.create(NAMESPACES, {"metadata": {"name": NAMESPACE}})
        self.proxy = Proxy(self.sandbox.api)
        self.callback(self.proxy.close)
        self.tenant.wait()

        kubeconfig = self.group.folder / "kubeconfig"
        self.sandbox.api.write_kubeconfig(kubeconfig, token=self._token(), url=self.proxy.url)
        tenant = {"name": TENANT, "kubeconfig": self.tenant.kubeconfig, "domains": "acme.example"}
        self.fleet = Fleet(
            self.sandbox,
            NAMESPACE,
            redis_url=self._start_redis(),
            redis_prefix="kubetend",
            kubeconfig=str(kubeconfig),
            namespaces=[],
            volumes={"interval": "3s"},
            gateway={"controllers": [CONTROLLER], "interval": "3s"},
            tenants={"interval": "3s", "clusters": [tenant]},
            etcd={
                "interval": "3s",
                "clusters": [{"name": "main", "endpoints": [self.sandbox.etcd.url]}],
            },
            routing={"interval": "3s"},
        )
        self.callback(self.fleet.group.close)
        self.fleet.start(leaders=2, workers=3)
        self.store = self.fleet.runtime.store
        self.leaders = self.fleet.processes.named("leader")
        self.workers = self.fleet.processes.named("worker")

        self.crashes = 0
        self._restarting = threading.Lock()
        closed = threading.Event()
        supervisor = threading.Thread(target=self._supervise, args=(closed,))
        supervisor.start()
        self.callback(supervisor.join)
        self.callback(closed.set)

    def _supervise(self, closed):
        while not closed.wait(0.5):
            with self._restarting:
                self._revive_workers()

    def _revive_workers(self):
        """As a kubelet would, but only for a worker whose pool broke over a killed child."""
        for worker in (worker for worker in self.workers if not worker.running):
            last = worker.output().splitlines()[-1]
            if "Unrecoverable" in last and any(text in last for text in POOL_FAILURES):
                self.crashes += 1
                worker.start()

    def _token(self):
        """A user of its own, so that the audit log tells the fleet's writes from the load's."""
        kubectl = self.sandbox.kubectl
        kubectl("create", "serviceaccount", FLEET_USER)
        role = ["--clusterrole=cluster-admin", f"--serviceaccount=default:{FLEET_USER}"]
        kubectl("create", "clusterrolebinding", FLEET_USER, *role)
        return kubectl("create", "token", FLEET_USER, "--duration=24h").strip()

    def _start_redis(self):
        password, binaries = "fault-run", self.sandbox.binaries
        common = [f"masterauth {password}", "repl-diskless-sync-delay 0"]
        first = RedisServer(self.group, binaries, common, password)
        second = RedisServer(
            self.group, binaries, [*common, f"replicaof 127.0.0.1 {first.port}"], password
        )
        self.redis_servers = {server.port: server for server in (first, second)}
        port, config = free_port(), self.group.folder / "sentinel.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\ndir {json.dumps(str(self.group.folder))}\n"
            f"sentinel monitor main 127.0.0.1 {first.port} 1\n"
            f"sentinel auth-pass main {password}\n"
            "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 4000\n"
        )
        self.group.spawn("sentinel", [binaries / "redis-server", config, "--sentinel"])
        return f"sentinel://:{password}@127.0.0.1:{port}/main"

    def restart(self, process):
        with self._restarting:
            self._revive_workers()
            process.check()  # one that had ended by itself is a finding
            process.kill()
            process.start()

    def check(self):
        with self._restarting:
            self._revive_workers()
            for process in [*self.leaders, *self.workers, self.sandbox.controllers]:
                process.check()

    def primary(self):
        return self.redis_servers[self.store.redis.connection_pool.get_master_address()[1]]

    def footprint(self):
        """What must not grow with time. Keys that expire are bounded by their lifetime."""
        redis = self.store.redis
        lasting = [key for key in redis.scan_iter(count=1000) if redis.ttl(key) == -1]
        parents = [psutil.Process(process.pid) for process in self.leaders + self.workers]
        processes = parents + [child for parent in parents for child in parent.children()]
        return {
            "redis_keys": len(lasting),
            "redis_kb": sum(redis.memory_usage(key, samples=0) or 0 for key in lasting) // 1024,
            "rss_mb": sum(process.memory_info().rss for process in processes) // 2**20,
        }
