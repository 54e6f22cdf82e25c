"""Pods that run in the guest."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from tasks.runtime.values.objects import CLAIMS, PODS, STATEFUL_SETS, condition_of, name_of, uid_of
from tasks.runtime.values.quantity import parse_bytes
from tests.support.waiting import eventually

BLOCK = 4096
# The checksums go to the pod's log, so they do not share the disk's fate.
WRITE = f"""
set -eo pipefail
while sleep 3; do
  head -c {BLOCK} /dev/urandom | tee -a /data/blocks | sha256sum
  sync /data/blocks
done
"""
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "64Mi"}}}
DATA = [{"name": "data", "mountPath": "/data"}]


def wait(check):
    """Emulation on a busy machine is very slow."""
    return eventually(check, timeout=1800, every=0.5)


def busybox(script, **container):
    container |= {
        "name": "main",
        "image": "localhost/busybox:test",
        "command": ["sh", "-c", script],
    }
    return {
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
    }


def ready_pods(kube, namespace, count):
    def all_ready():
        pods = [pod for pod in kube.list(PODS, namespace) if condition_of(pod, "Ready")]
        return len(pods) == count and pods

    return wait(all_ready)


class Writers:
    """The StatefulSet `db`, whose pods keep appending random blocks to their disks."""

    def __init__(self, cluster, namespace, replicas, annotations=None, **pod):
        self._cluster, self._kube, self._namespace = cluster, cluster.kube, namespace
        labels = {"app": "db"}
        pod = busybox(WRITE, volumeMounts=DATA) | pod
        spec = {
            "replicas": replicas,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM}],
        }
        metadata = {"namespace": namespace, "name": "db", "annotations": annotations}
        self._kube.create(STATEFUL_SETS, {"metadata": metadata, "spec": spec})
        self._pods = {name_of(p): uid_of(p) for p in ready_pods(self._kube, namespace, replicas)}
        for pod in self._pods:
            self._wait_for_block(pod)

    def requests(self):
        return [parse_bytes(c["spec"]["resources"]["requests"]["storage"]) for c in self._claims()]

    def capacities(self):
        return [parse_bytes(claim["status"]["capacity"]["storage"]) for claim in self._claims()]

    def have_condition(self, kind):
        return all(condition_of(claim, kind) for claim in self._claims())

    def shell(self, pod, script):
        return self._cluster.shell(self._namespace, pod, script)

    def check(self, size):
        """The first containers still write, to file systems of this size, and lost nothing."""
        for name, uid in self._pods.items():
            sums = self._wait_for_block(name)
            pod = self._kube.get(PODS, self._namespace, name)
            assert (uid_of(pod), pod["status"]["containerStatuses"][0]["restartCount"]) == (uid, 0)
            assert self._stored(name, size)[: len(sums)] == sums, name
            print(f"{self._namespace}/{name}: {len(sums)} blocks are right, on {size >> 20}Mi")

    def follow(self):
        """By pod, a future of all that it acknowledges until it ends."""
        pool = ThreadPoolExecutor(len(self._pods))
        return {pod: pool.submit(self._sums, pod, "--follow") for pod in self._pods}

    def check_replaced(self, size, followed):
        """Each disk has the first pod's blocks, at most one unacknowledged, then the second's."""
        for name, uid in self._pods.items():
            first, second = followed[name].result(), self._wait_for_block(name)
            assert uid_of(self._kube.get(PODS, self._namespace, name)) != uid
            found = self._stored(name, size)
            start = found.index(second[0])
            assert (found[: len(first)], start - len(first) in (0, 1)) == (first, True), name
            assert found[start : start + len(second)] == second, name
            count = f"{len(first)} + {len(second)}"
            print(f"{self._namespace}/{name}: {count} blocks are right, on {size >> 20}Mi")

    def _stored(self, pod, size):
        """The checksums of its blocks, on a file system that must have this size."""
        blocks, unit = map(int, self.shell(pod, "stat -f -c '%b %S' /data").split())
        assert 0.8 * size < blocks * unit <= size, f"{pod} has {blocks * unit} bytes"
        # From the disk, not from the guest's page cache.
        data = self.shell(pod, f"dd if=/data/blocks iflag=direct bs={BLOCK}")
        found = (data[at : at + BLOCK] for at in range(0, len(data), BLOCK))
        return [hashlib.sha256(block).hexdigest() for block in found]

    def _claims(self):
        return self._kube.list(CLAIMS, self._namespace, labels="app=db")

    def _sums(self, pod, *flags):
        log = self._cluster.run("kubectl", "logs", "-n", self._namespace, pod, *flags)
        return [line.split()[0] for line in log.decode().splitlines()]

    def _wait_for_block(self, pod):
        before = len(self._sums(pod))
        return eventually(lambda: (sums := self._sums(pod))[before:] and sums, 300, every=5)
