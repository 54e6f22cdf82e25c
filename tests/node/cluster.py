"""A control plane on loopback, whose one node is the guest."""

import json
import os
import shlex
import subprocess
import threading
from dataclasses import replace

import trustme

from tasks.runtime.values.objects import NAMESPACES, NODES, condition_of
from tests.node.machine import API_ADDRESS, Machine
from tests.node.storage import Storage
from tests.node.workloads import wait
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.sandbox.servers import ApiServer, Etcd
from workers.sandbox.stats import egress_flag
from workers.systems import read_settings

NODE = "guest"
IMPORTED = "The images are imported."
PACKAGES = (
    *(replace(p, keep=(*p.keep, "bin/kube-scheduler")) for p in binaries.CONTROL_PLANE),
    *binaries.REDIS,
    *binaries.HELM,
    binaries.Package(
        "kubernetes-node-1.34.3-h6950dcc_0.conda",
        "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        41_702_021,
        ("bin/kubelet", "bin/kube-proxy"),
    ),
)
# Answers the API server's CONNECT, and then leads to the kubelet whatever was asked for.
TUNNEL = r"""
sed -un '/^\r$/q'
printf 'HTTP/1.1 200 OK\r\n\r\n'
exec socat - TCP:127.0.0.1:$1
"""


class Cluster:
    def __init__(self, group):
        self.group = group
        self._importing = threading.Lock()
        self.binaries = binaries.install(PACKAGES, read_settings().sandbox, "node")
        self.machine = Machine(group, self.binaries)
        self._redis = RedisServer(group, self.binaries)  # for commands that have no fleet
        self._authority = trustme.CA()
        self._ca_file = self.machine.share / "ca.crt"
        self._authority.cert_pem.write_to_path(self._ca_file)
        self.api = self._start_api_server()
        self.kube = self.api.kube
        self._start_controllers()
        self._write_kubeconfig("kubelet", f"system:node:{NODE}", "system:nodes")
        self._write_kubeconfig("kube-proxy", "system:kube-proxy")
        self.machine.boot(self.api.port)
        self.storage = Storage(self.kube, self.machine)

    def wait_for_node(self):
        wait(lambda: self.machine.has_said("The driver is registered."))
        wait(lambda: condition_of(self.kube.get(NODES, None, NODE), "Ready"))

    def import_images(self):
        """Redis's and the Dockerfile's. That takes minutes, so scenarios share it."""
        with self._importing:
            if not self.machine.has_said(IMPORTED):
                self.machine.send_images("redis", "kubetend")
                wait(lambda: self.machine.has_said(IMPORTED))

    def create_namespace(self, name, labels=None):
        self.kube.create(NAMESPACES, {"metadata": {"name": name, "labels": labels}})

    def environment(self):
        """None of the user's own settings can lead a child process to another cluster."""
        own = ("KUBETEND_", "CELERY_", "HELM_")
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(own)},
            "PATH": f"{self.binaries}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self.api.kubeconfig),
            "KUBECACHEDIR": str(self.group.folder / "kubectl-cache"),
            "KUBETEND_REDIS_URL": self._redis.url,
        }

    def run(self, *argv):
        """The output of a command that must succeed."""
        done = subprocess.run(argv, env=self.environment(), capture_output=True, timeout=2700)
        assert not done.returncode, f"{shlex.join(map(str, argv))}: {done.stderr.decode()}"
        return done.stdout

    def shell(self, namespace, pod, script):
        return self.run("kubectl", "exec", "-n", namespace, pod, "--", "sh", "-c", script)

    def _certificate(self, path, *names, **subject):
        issued = self._authority.issue_cert(*names, **subject)
        issued.private_key_and_cert_chain_pem.write_to_path(path)
        return path

    def _start_api_server(self):
        folder = self.group.folder
        serving = self._certificate(folder / "api.pem", "127.0.0.1", API_ADDRESS, "10.96.0.1")
        client = self._certificate(
            folder / "client.pem", "api", common_name="api", organization_name="system:masters"
        )
        # The node's address exists only inside the guest.
        (folder / "tunnel").write_text(TUNNEL)
        tunnel = f"EXEC:sh {folder}/tunnel {self.machine.kubelet_port}"
        self.group.spawn("tunnel", ["socat", f"UNIX-LISTEN:{folder}/nodes.sock,fork", tunnel])
        flags = [
            f"--advertise-address={API_ADDRESS}",
            "--endpoint-reconciler-type=lease",
            "--authorization-mode=Node",
            f"--tls-cert-file={serving}",
            f"--tls-private-key-file={serving}",
            f"--client-ca-file={self._ca_file}",
            f"--kubelet-client-certificate={client}",
            f"--kubelet-client-key={client}",
            "--kubelet-preferred-address-types=InternalIP",
            egress_flag(folder),
        ]
        api = ApiServer(self.group, self.binaries, Etcd(self.group, self.binaries), "node", flags)
        self._authority.cert_pem.write_to_path(api.ca_file)
        api.wait()
        return api

    def _start_controllers(self):
        common = [f"--kubeconfig={self.api.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self.group.spawn("kube-scheduler", [self.binaries / "kube-scheduler", *common])
        flags = [
            f"--root-ca-file={self._ca_file}",
            "--node-monitor-grace-period=1h",
            f"--flex-volume-plugin-dir={self.api.folder / 'plugins'}",
        ]
        program = self.binaries / "kube-controller-manager"
        self.group.spawn(program.name, [program, *common, *flags])

    def _write_kubeconfig(self, program, user, group=None):
        share, pem = self.machine.share, f"{program}.pem"
        self._certificate(share / pem, NODE, common_name=user, organization_name=group)
        server = f"https://{API_ADDRESS}:{self.api.port}"
        config = {
            "current-context": "node",
            "contexts": [{"name": "node", "context": {"cluster": "node", "user": user}}],
            "clusters": [
                {"name": "node", "cluster": {"server": server, "certificate-authority": "ca.crt"}}
            ],
            "users": [{"name": user, "user": {"client-certificate": pem, "client-key": pem}}],
        }
        (share / f"{program}.conf").write_text(json.dumps(config))
