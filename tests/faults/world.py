"""A fleet with every writer switched on, and all the servers that it works with."""

import json
import os
import threading
from contextlib import ExitStack

import psutil

from tasks.runtime.context import Runtime
from tasks.runtime.objects import NAMESPACES
from tests.faults import release
from tests.faults.audit import AuditLog
from tests.faults.pipeline import Pipeline
from tests.faults.sentinel import ReplicatedRedis
from tests.support.data import upstream
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.tasks.etcd.members import Member, start_all
from workers.local.processes import ProcessGroup
from workers.sandbox.cluster import OWN_CRDS, Sandbox
from workers.systems import read_settings

NAMESPACE = "load"
PUBLISHER, COMPUTED, GATEWAY = "example.com/edge", "example.com/computed", "shared"
TENANT, DOMAIN, HOST_NAMESPACE = "acme", "acme.example", "acme-default"
ETCD = "main"
INTERVAL = 6  # of every periodic job
FLEET_USER = "fleet"
REFUSES = "refuses"  # a namespace's label: the resource that the fleet may not write, or "all"
POOL_FAILURES = ("celery/concurrency/asynpool.py", "Could not start worker processes")


class World(ExitStack):
    """With `old`, a commit, the fleet starts as that release, and `upgrade` replaces it.

    `timeout` is the lease and the limit of a request. A short one lets work go on in a storm.
    """

    def __init__(self, sandbox_settings, *, leaders=2, workers=3, old=None, timeout=10):
        super().__init__()
        self._timeout = timeout
        try:
            self._start_servers(sandbox_settings)
            self._start_fleet(leaders, workers, old)
        except BaseException:
            self.close()
            raise

    def _start_servers(self, sandbox_settings):
        self.group = self.enter_context(ProcessGroup())
        self.audit = AuditLog(self.group.folder)
        self.sandbox = self.enter_context(Sandbox(sandbox_settings, api_flags=self.audit.flags))
        self.kube, binaries = self.sandbox.kube, self.sandbox.binaries
        self.tenant = self.sandbox.add_api_server(TENANT)
        self.sandbox.install_crds(upstream("crds", "gateway-api") or OWN_CRDS / "gateway-api")
        self.sandbox.kubectl("create", "-f-", stdin=json.dumps(_admission_policy()))
        self.kube.create(NAMESPACES, {"metadata": {"name": NAMESPACE}})
        self.pipeline = Pipeline(self.kube)
        self.proxy = Proxy(self.sandbox.api)
        self.callback(self.proxy.close)
        self.redis = ReplicatedRedis(self.group, binaries)
        self.callback(self.redis.relay.close)
        newer = os.environ.get("KUBETEND_TEST_ETCD", "").partition(os.pathsep)[0]
        trio = [Member(self.group, binaries) for _ in range(3)]
        self.etcd = start_all(trio, "--logger=zap", program=newer, fsync=True)
        self.tenant.wait()
        routes = upstream("crds", "gateway-api", "gateway.networking.k8s.io_httproutes.yaml")
        routes = routes or OWN_CRDS / "gateway-api/kinds.yaml"
        self.sandbox.kubectl("create", "--kubeconfig", self.tenant.kubeconfig, "-f", routes)

    def _settings(self, kubeconfig, *, new):
        """Without `new`, only those that 0.1.0 knows."""
        tenant = {"name": TENANT, "kubeconfig": str(self.tenant.kubeconfig), "domains": DOMAIN}
        etcd = {"name": ETCD, "endpoints": [member.url for member in self.etcd]}
        volumes, gateway = {"max_in_progress": 4}, {"controllers": [PUBLISHER]}
        if new:
            usage = {"source": "kubelet", "interval": INTERVAL / 2, "horizon": 0}
            volumes |= {"usage": usage, "stall_after": "20s"}
            gateway |= {"compute": [COMPUTED]}
            tenant |= {"endpoint_cidrs": ["10.244.7.0/24"], "copy_certificates": True}
            tenant |= {"gateways": [f"{NAMESPACE}/{GATEWAY}"]}
            folder = str(self.group.folder)
            etcd["maintenance"] = {
                "allow": True,
                "accept_old_version": True,
                "snapshot_folder": folder,
            }
        return {
            "redis_url": self.redis.relayed_url,
            "redis_prefix": "kubetend",
            "kubeconfig": str(kubeconfig),
            "namespaces": [],
            "home_namespace": NAMESPACE,
            "worker": {"concurrency": 3, "lease": self._timeout},
            "kube": {"timeout": self._timeout},
            "volumes": {"interval": INTERVAL, **volumes},
            "gateway": {"interval": INTERVAL, **gateway},
            "tenants": {"interval": INTERVAL, "clusters": [tenant]},
            "etcd": {"interval": INTERVAL, "clusters": [etcd]},
            "routing": {"interval": INTERVAL},
        }

    def _start_fleet(self, leaders, workers, old):
        kubeconfig = self.group.folder / "kubeconfig"
        self.sandbox.api.write_kubeconfig(kubeconfig, token=self._token(), url=self.proxy.url)
        settings = self._settings(kubeconfig, new=True)
        self.fleet = Fleet(self.sandbox, NAMESPACE, **settings)
        self.callback(self.fleet.group.close)
        # The users and the faults reach Redis directly.
        self.runtime = Runtime(read_settings(settings | {"redis_url": self.redis.url}))
        self.store = self.runtime.store
        env = dict(self.fleet.env)
        if old:
            config = self.group.folder / "old.yaml"
            config.write_text(json.dumps(self._settings(kubeconfig, new=False)))
            self.fleet.env["KUBETEND_CONFIG"] = str(config)
            self.fleet.env["PYTHONPATH"] = str(release.unpack(old, self.group.folder / "old"))
        self.fleet.start(leaders=leaders, workers=workers)
        self.fleet.env.clear()  # from here on, a process that starts is of this checkout
        self.fleet.env.update(env)
        self.leaders = self.fleet.processes.named("leader")
        self.workers = self.fleet.processes.named("worker")
        self.members = [*self.leaders, *self.workers]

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
                self._revive()

    def _revive(self):
        """As a kubelet would, but of the workers only one whose pool broke over a killed child."""
        for worker in (worker for worker in self.workers if not worker.running):
            last = worker.output().splitlines()[-1]
            if "Unrecoverable" in last and any(text in last for text in POOL_FAILURES):
                self.crashes += 1
                worker.start()
        if not self.sandbox.controllers.running:  # it gives up on an API server that is away
            self.sandbox.controllers.start()

    def _token(self):
        """A user of its own, so that the audit log tells the fleet's writes from the load's."""
        kubectl = self.sandbox.kubectl
        kubectl("create", "serviceaccount", FLEET_USER)
        role = ["--clusterrole=cluster-admin", f"--serviceaccount=default:{FLEET_USER}"]
        kubectl("create", "clusterrolebinding", FLEET_USER, *role)
        return kubectl("create", "token", FLEET_USER, "--duration=24h").strip()

    def restart(self, process):
        with self._restarting:
            self._revive()
            process.check()  # one that had ended by itself is a finding
            process.kill()
            process.start()

    def upgrade(self, process):
        with self._restarting:
            process.stop()
            process.start()

    def check(self):
        with self._restarting:
            self._revive()
            for process in self.members:
                process.check()

    def primary(self):
        return self.redis.servers[self.store.redis.connection_pool.get_master_address()[1]]

    def children(self):
        return [child for each in self.workers for child in psutil.Process(each.pid).children()]


def _admission_policy():
    kind, group = "ValidatingAdmissionPolicy", "admissionregistration.k8s.io/v1"
    writes = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "scope": "Namespaced"}
    labelled = {"matchExpressions": [{"key": REFUSES, "operator": "Exists"}]}
    refused = f"namespaceObject.metadata.labels['{REFUSES}'] in ['all', request.resource.resource]"
    allowed = f"!(request.userInfo.username.endsWith(':{FLEET_USER}') && {refused})"
    specs = {
        kind: {
            "matchConstraints": {
                "resourceRules": [{**writes, "operations": ["CREATE", "UPDATE", "DELETE"]}],
                "namespaceSelector": labelled,
            },
            "validations": [{"expression": allowed, "reason": "Forbidden", "message": "not now"}],
        },
        f"{kind}Binding": {"policyName": REFUSES, "validationActions": ["Deny"]},
    }
    items = [
        {"apiVersion": group, "kind": each, "metadata": {"name": REFUSES}, "spec": spec}
        for each, spec in specs.items()
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}
