"""How long one sample of many claims takes: `python -m benchmarks.sampling --help`."""

import time
from concurrent.futures import ThreadPoolExecutor

import click

from tasks.runtime.context import Runtime
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import CLAIMS, NODES, PODS
from tasks.volumes.usage import reconciler
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.local.processes import ProcessGroup
from workers.sandbox import samples, stats
from workers.sandbox.disks import Disks
from workers.sandbox.servers import ApiServer, Etcd
from workers.systems import read_settings

GIB = 2**30


def address_of(number):
    return f"198.18.{number // 250}.{number % 250 + 1}"  # never dialled: see workers.sandbox.stats


class Kubelets(stats.Kubelets):
    """They answer from memory after 100 ms, or not at all."""

    def summary(self, address):
        self.closing.wait(60 if address in self.hung else 0.1)
        figures = {"capacityBytes": GIB, "usedBytes": GIB // 2, "availableBytes": GIB // 2}
        volumes = [
            {
                **figures,
                "time": format_time(time.time()),
                "pvcRef": {"namespace": "default", "name": name},
            }
            for name in self.claims[address]
        ]
        return {"pods": [{"volume": volumes}]}


def add_node(kube, number, claims):
    """One pod on it mounts all of its claims."""
    kube.create(NODES, stats.node(f"node-{number}", address_of(number)))
    for name in claims:
        metadata = {
            "namespace": "default",
            "name": name,
            "annotations": {"kubetend.io/max-size": "9Gi"},
        }
        claim = kube.create(CLAIMS, {**samples.claim_template(name), "metadata": metadata})
        bound = {"phase": "Bound", "capacity": {"storage": "1Gi"}}
        kube.patch(CLAIMS, claim, {"status": bound}, subresource="status")
    spec = {
        "nodeName": f"node-{number}",
        "containers": [{"name": "main", "image": "database:1"}],
        "volumes": [{"name": n, "persistentVolumeClaim": {"claimName": n}} for n in claims],
    }
    pod = kube.create(
        PODS, {"metadata": {"namespace": "default", "name": f"pod-{number}"}, "spec": spec}
    )
    kube.patch(PODS, pod, {"status": {"phase": "Running"}}, subresource="status")


@click.command()
@click.option("--nodes", default=500, show_default=True, help="Each has ten claims.")
@click.option("--hung", default=50, show_default=True, help="Nodes that hang in the last round.")
def main(nodes, hung):
    """Sample through a real API server's node proxy, from stand-in kubelets."""
    programs = binaries.install(binaries.CONTROL_PLANE + binaries.REDIS, read_settings().sandbox)
    with ProcessGroup() as group:
        flags = [stats.egress_flag(group.folder), "--disable-admission-plugins=ServiceAccount"]
        api = ApiServer(group, programs, Etcd(group, programs), "sampling", flags)
        api.wait()
        kubelets = Kubelets(
            group.folder, api.kube, api.cert_file, Disks(group.folder, group.folder)
        )
        kubelets.claims = {
            address_of(n): [f"data-{n}-{c}" for c in range(10)] for n in range(nodes)
        }
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(add_node, [api.kube] * nodes, range(nodes), kubelets.claims.values()))
        values = {"kubeconfig": str(api.kubeconfig), "volumes": {"usage": {"source": "kubelet"}}}
        runtime = Runtime(read_settings({**values, "redis_url": RedisServer(group, programs).url}))
        for hanging in (0, 0, 0, hung):
            kubelets.hung = {address_of(n) for n in range(hanging)}
            started = time.monotonic()
            outcome = reconciler.run(runtime, [], lambda _key: None)
            click.echo(
                f"{hanging} nodes hang: {outcome.message}, in {time.monotonic() - started:.1f} s"
            )
        kubelets.stop()


if __name__ == "__main__":
    main()
