"""The sandbox's real servers, each on a free loopback port."""

import secrets
import urllib.request
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import orjson

from tasks.runtime.errors import KubetendError
from tasks.runtime.kube import Kube, credentials
from tasks.runtime.settings import KubeSettings
from tasks.runtime.values.objects import NAMESPACES
from workers.local.processes import Process, ProcessGroup, free_port

CONTROLLERS = (
    "disruption",
    "endpointslice",
    "garbagecollector",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicationcontroller",
    "resourcequota",
    "serviceaccount",
    "statefulset",
)


class Etcd:
    """`peers` has every member's peer URL, and `number` says which this is. By default, alone."""

    def __init__(
        self,
        group: ProcessGroup,
        binaries: Path,
        peers: Sequence[str] = (),
        number: int = 0,
        flags: Sequence[str] = ("--heartbeat-interval=20", "--election-timeout=200"),
    ) -> None:
        self.url = local_url()
        peers = peers or [local_url()]
        self.process = group.spawn(
            "etcd",
            [
                binaries / "etcd",
                f"--name=etcd-{number}",
                f"--data-dir={group.folder / f'etcd-{secrets.token_hex(4)}'}",
                f"--listen-client-urls={self.url}",
                f"--advertise-client-urls={self.url}",
                f"--listen-peer-urls={peers[number]}",
                f"--initial-advertise-peer-urls={peers[number]}",
                f"--initial-cluster={','.join(f'etcd-{n}={url}' for n, url in enumerate(peers))}",
                "--unsafe-no-fsync",  # the data is thrown away anyway
                *flags,
            ],
            env={},  # etcd would also take ETCD_* variables as flags
        )
        if len(peers) == 1:
            self.wait()

    def wait(self) -> None:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.process.wait_until(lambda: direct.open(f"{self.url}/health", timeout=2).read())


def local_url() -> str:
    return f"http://127.0.0.1:{free_port()}"


class ApiServer:
    """A kube-apiserver. Several may share one etcd: each keeps its data under its own name."""

    def __init__(
        self, group: ProcessGroup, binaries: Path, etcd: Etcd, name: str, flags: Sequence[str] = ()
    ) -> None:
        self.name = name
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.folder = group.folder / name
        self.folder.mkdir()
        self.token = secrets.token_hex(16)
        self.ca_file = self.folder / "ca.crt"
        self.cert_file = self.folder / "server.pem"  # the certificate and its key
        signing_key, tokens = self.folder / "signing.key", self.folder / "tokens.csv"
        _write_certificates(self.ca_file, self.cert_file, signing_key)
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig(self.folder / "kubeconfig")
        unlimited = KubeSettings(qps=1e6, timeout=30)
        self.kube = Kube(partial(credentials.from_files, str(self.kubeconfig)), unlimited)
        self.process = group.spawn(
            f"kube-apiserver-{name}",
            [
                binaries / "kube-apiserver",
                f"--etcd-servers={etcd.url}",
                f"--etcd-prefix=/{name}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                f"--secure-port={self.port}",
                "--permit-address-sharing",
                f"--tls-cert-file={self.cert_file}",
                f"--tls-private-key-file={self.cert_file}",
                f"--token-auth-file={tokens}",
                "--authorization-mode=RBAC",
                f"--service-account-key-file={signing_key}",
                f"--service-account-signing-key-file={signing_key}",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--endpoint-reconciler-type=none",
                # This etcd has no progress requests, and some watches fail without them.
                "--feature-gates=WatchList=false",
                *flags,
            ],
        )

    def wait(self) -> None:
        self.process.wait_until(lambda: self.kube.transport.send("ask", "GET", "/readyz"))
        self.process.wait_until(lambda: self.kube.find(NAMESPACES, None, "default"))

    def write_kubeconfig(self, path: Path, *, token: str = "", url: str = "") -> Path:
        cluster = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token or self.token}}],
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": "user"}}],
        }
        path.write_bytes(orjson.dumps(document))
        return path


def start_controllers(group: ProcessGroup, binaries: Path, api: ApiServer) -> Process:
    return group.spawn(
        "kube-controller-manager",
        [
            binaries / "kube-controller-manager",
            f"--kubeconfig={api.kubeconfig}",
            f"--controllers={','.join(CONTROLLERS)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
            f"--flex-volume-plugin-dir={api.folder / 'plugins'}",
        ],
    )


def _write_certificates(ca_file: Path, cert_file: Path, signing_key: Path) -> None:
    try:
        import trustme
    except ImportError:
        raise KubetendError(
            "The sandbox needs the `sandbox` extra. Install kubetend again with [sandbox]."
        ) from None
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file)
    server = authority.issue_cert("127.0.0.1", "localhost")
    server.private_key_and_cert_chain_pem.write_to_path(cert_file)
    trustme.CA().private_key_pem.write_to_path(signing_key)
