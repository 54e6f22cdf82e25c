"""The whole sandbox, as the demo and the tests use it."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from tasks.runtime.errors import KubetendError
from tasks.runtime.settings import SandboxSettings
from tasks.runtime.values.objects import Resource, condition_of
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.local.processes import ProcessGroup
from workers.sandbox import stats
from workers.sandbox.disks import Disks
from workers.sandbox.servers import ApiServer, Etcd, start_controllers
from workers.sandbox.standins import StandIns

NOTICE = (
    "etcd, kube-apiserver, kube-controller-manager and Redis are real. "
    "The kubelet and the CSI driver are stand-ins: no container runs, and disks are folders."
)
OWN_CRDS = Path(__file__).parent / "crds"

_CRDS = Resource(
    "apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", False
)
_SERVICE_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")


class Sandbox:
    """`pace` is how long each step of a stand-in takes."""

    def __init__(
        self, settings: SandboxSettings, *, pace: float = 0.0, api_flags: Sequence[str] = ()
    ) -> None:
        self.settings = settings
        packages = binaries.CONTROL_PLANE + binaries.REDIS + binaries.RSYNC
        self.binaries = binaries.install(packages, settings)
        self.group = ProcessGroup()
        try:
            self.etcd = Etcd(self.group, self.binaries)
            flags = [stats.egress_flag(self.group.folder), *api_flags]
            self.api = ApiServer(self.group, self.binaries, self.etcd, "sandbox", flags)
            self.redis = RedisServer(self.group, self.binaries)
            self.api.wait()
            self.kube = self.api.kube
            self.controllers = start_controllers(self.group, self.binaries, self.api)
            self.controllers.wait_until(
                lambda: self.kube.find(_SERVICE_ACCOUNTS, "default", "default")
            )
            self.disks = Disks(self.group.folder, self.binaries)
            self.stand_ins = StandIns(self.kube, pace, self.disks)
            self.kubelets = stats.Kubelets(
                self.group.folder, self.kube, self.api.cert_file, self.disks
            )
        except BaseException:
            self.group.close()
            raise

    @property
    def exports(self) -> dict[str, str]:
        return {"KUBECONFIG": str(self.api.kubeconfig), "KUBETEND_REDIS_URL": self.redis.url}

    def environment(self) -> dict[str, str]:
        """For child processes: none of the user's own settings can lead them to a real cluster."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("KUBETEND_", "CELERY_", "FLOWER_", "ETCDCTL_"))
        }
        path = f"{self.binaries}{os.pathsep}{os.environ.get('PATH', '')}"
        cache = str(self.group.folder / "kubectl-cache")
        return {**inherited, **self.exports, "PATH": path, "KUBECACHEDIR": cache}

    def add_api_server(self, name: str) -> ApiServer:
        """Another cluster, with no controllers. Call its `wait` before using it."""
        return ApiServer(self.group, self.binaries, self.etcd, name)

    def kubectl(self, *args: str | Path, stdin: str = "") -> str:
        finished = subprocess.run(
            [self.binaries / "kubectl", *args],
            input=stdin,
            env=self.environment(),
            capture_output=True,
            text=True,
            timeout=120,
        )
        if finished.returncode:
            raise KubetendError(f"kubectl {args[0]} failed: {finished.stderr.strip()}")
        return finished.stdout

    def install_crds(self, folder: Path = OWN_CRDS) -> None:
        """Install the CRDs in and below a folder, and wait until they are served."""
        files = [f"--filename={path}" for path in sorted(folder.rglob("*.yaml"))]
        applied = self.kubectl("apply", "--server-side", "--force-conflicts", "-o=name", *files)
        crds = [line.partition("/")[2] for line in applied.split() if line.startswith("custom")]
        self.api.process.wait_until(
            lambda: all(condition_of(self.kube.get(_CRDS, None, n), "Established") for n in crds)
        )

    def close(self) -> None:
        self.stand_ins.stop()
        self.kubelets.stop()
        self.group.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
