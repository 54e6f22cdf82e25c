"""A fleet with every writer switched on, and all the servers that it works with."""

import json
import os
import shutil
import threading
from contextlib import ExitStack, contextmanager

import psutil

from tasks.runtime.context import Runtime
from tasks.runtime.values.objects import NAMESPACES
from tasks.tenants.names import INGRESS_CLASSES
from tasks.volumes.deploys import policy
from tests.faults import release
from tests.faults.audit import AuditLog
from tests.faults.kubeconfig import Kubeconfig
from tests.faults.pipeline import Pipeline
from tests.faults.sentinel import ReplicatedRedis
from tests.support.data import upstream
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from tests.tasks.etcd.members import Member, start_all
from tests.tasks.tenants.objects import NGINX
from workers.local.processes import Process, ProcessGroup
from workers.sandbox.cluster import OWN_CRDS, Sandbox
from workers.sandbox.command import ADMISSION_POLICY_FLAGS
from workers.systems import read_settings

NAMESPACE, GIT_FIRST_NAMESPACE = "load", "git-first"
MOVE_NAMESPACES = ("moved-set", "moved-claim")
PUBLISHER, COMPUTED, GATEWAY = "example.com/edge", "example.com/computed", "shared"
TENANT, DOMAIN, HOST_NAMESPACE = "acme", "acme.example", "acme-default"
CLASS, ETCD = "nginx", "main"
INTERVAL = 6  # of every periodic job
SLOTS = 6  # for nine workloads
FLEET_USER = "fleet"
REFUSES = "refuses"  # a namespace's label: the resource that the fleet may not write, or "all"
_JOINED = b'"event": "cluster"'


class World(ExitStack):
    """With `old`, a commit, the fleet starts as that release, and a restart upgrades it.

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
        flags = [*self.audit.flags, *ADMISSION_POLICY_FLAGS]
        self.sandbox = self.enter_context(Sandbox(sandbox_settings, api_flags=flags))
        self.kube, binaries = self.sandbox.kube, self.sandbox.binaries
        self.tenant = self.sandbox.add_api_server(TENANT)
        self.sandbox.install_crds(upstream("crds", "gateway-api") or OWN_CRDS / "gateway-api")
        items = [*_admission_policy(), *policy.manifests(policy.served_version(self.kube))]
        policies = {"apiVersion": "v1", "kind": "List", "items": items}
        self.sandbox.kubectl("create", "-f-", stdin=json.dumps(policies))
        git_first = {"name": GIT_FIRST_NAMESPACE, "labels": {policy.NAMESPACE_LABEL: "true"}}
        self.kube.create(NAMESPACES, {"metadata": git_first})
        self.kube.create(NAMESPACES, {"metadata": {"name": NAMESPACE}})
        nginx = {"metadata": {"name": CLASS}, "spec": {"controller": NGINX}}
        self.kube.create(INGRESS_CLASSES, nginx)
        self.pipeline = Pipeline(self.sandbox)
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

    def _settings(self, kubeconfig):
        """The last release starts on these too."""
        tenant = {
            "name": TENANT,
            "kubeconfig": str(self.tenant.kubeconfig),
            "domains": DOMAIN,
            "classes": [CLASS],
            "endpoint_cidrs": ["10.244.7.0/24"],
            "copy_certificates": True,
            "gateways": [f"{NAMESPACE}/{GATEWAY}"],
        }
        folder = str(self.group.folder)
        etcd = {
            "name": ETCD,
            "endpoints": [member.url for member in self.etcd],
            "maintenance": {"allow": True, "accept_old_version": True, "snapshot_folder": folder},
        }
        usage = {"source": "kubelet", "interval": INTERVAL / 2, "horizon": 0}
        volumes = {"max_in_progress": SLOTS, "usage": usage, "stall_after": "20s"}
        gateway = {"controllers": [PUBLISHER], "compute": [COMPUTED]}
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
        settings = self._settings(kubeconfig)
        self.fleet = Fleet(self.sandbox, NAMESPACE, **settings)
        self.callback(self.fleet.group.close)
        self.kubeconfig = Kubeconfig(kubeconfig, self.tenant)
        self.callback(self.kubeconfig.other.close)
        # The users and the faults reach Redis directly, and their kubeconfig stays as it is.
        unswitched = str(shutil.copy(kubeconfig, kubeconfig.with_name("users")))
        own = {"redis_url": self.redis.url, "kubeconfig": unswitched}
        self.runtime = Runtime(read_settings(settings | own))
        self.store = self.runtime.store
        moving = {"KUBETEND_VOLUMES__MOVE__IMAGE": "example.com/kubetend:1"}  # unknown to `old`
        env = self.fleet.env | moving
        if not old:
            self.fleet.env.update(moving)
        else:
            self.fleet.env["PYTHONPATH"] = str(release.unpack(old, self.group.folder / "old"))
        self.fleet.start(leaders=leaders, workers=workers)
        self.fleet.env.clear()  # from here on, a process that starts is of this checkout
        self.fleet.env.update(env)
        self.leaders = self.fleet.processes.named("leader")
        self.workers = self.fleet.processes.named("worker")
        self.members = [*self.leaders, *self.workers]
        self.redis.take_backup(self.primary())

        self._began = dict.fromkeys(self.members, 0)  # where in its log each last started
        self._restarting, self._joining = threading.Lock(), threading.Lock()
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

    def restart_member(self, process, end=Process.kill):
        with self._joining, self._restarting:
            process.check()
            end(process)
            self._began[process] = process.log.stat().st_size
            process.start()

    @contextmanager
    def none_joining(self):
        """A process takes the cluster that its kubeconfig names when it starts, and rightly."""
        with self._joining:
            eventually(
                lambda: all(_JOINED in p.log.read_bytes()[n:] for p, n in self._began.items())
            )
            yield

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
    return [
        {"apiVersion": group, "kind": each, "metadata": {"name": REFUSES}, "spec": spec}
        for each, spec in specs.items()
    ]
