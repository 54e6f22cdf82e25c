"""How long a tenant's endpoint change takes to reach the host's copy, with many tenants.

    ./dev python -m benchmarks.tenants_endpoints [--tenants 50] [--servers 5] [--changes 300]

A real fleet watches every tenant. To fit on one machine, the tenants share `--servers` API
servers: each has its own client, watches and patrols, and a namespace that only it is served for.
A change is therefore seen by every tenant of its server, which a real fleet is spared.

The time runs from sending the change to the event on a watch of the host. Between changes, the same
write goes directly to a slice on the host. Exits 1 if the target is missed.
"""

import queue
import statistics
import sys
import time
from collections.abc import Sequence

import click

from benchmarks.tenants import backend, ingress
from tasks.runtime.kube import Kube
from tasks.runtime.system import Change
from tasks.runtime.values.objects import ENDPOINT_SLICES, NAMESPACES, Object, namespace_of
from tasks.tenants import names
from tasks.tenants.mirrors.kinds import MIRRORS
from workers.demo.stage import Stage
from workers.leader.watcher import Watcher
from workers.sandbox.cluster import Sandbox
from workers.systems import read_settings

WARM_UP_ROUNDS = 8  # so that each worker process has connected to each tenant
PAUSE = 0.1  # between writes, so that each finds the fleet idle
ALLOWANCE = 0.020


def open_site(kube: Kube, namespace: str, number: int) -> Object:
    """Returns the EndpointSlice."""
    kube.create(NAMESPACES, {"metadata": {"name": namespace}})
    objects = [ingress(number, namespace), *backend(namespace, "web", [f"10.{number}.0.1"])]
    return [kube.create(MIRRORS[obj["kind"].lower()].resource, obj) for obj in objects][-1]


def moved(kube: Kube, pods: Object, address: str) -> Object:
    endpoints = [{"addresses": [address], "conditions": {"ready": True}}]
    return kube.update(ENDPOINT_SLICES, {**pods, "endpoints": endpoints})


@click.command()
@click.option("--tenants", default=50, type=click.IntRange(1, 250))
@click.option("--servers", default=5, type=click.IntRange(min=1))
@click.option("--changes", default=300, type=click.IntRange(min=2))
def main(tenants: int, servers: int, changes: int) -> None:
    with Sandbox(read_settings().sandbox) as sandbox:
        pool = [sandbox.add_api_server(f"server-{number}") for number in range(servers)]
        for server in pool:
            server.wait()
        homes = [pool[number % servers] for number in range(tenants)]
        slices = [open_site(home.kube, f"ns{n}", n) for n, home in enumerate(homes)]
        direct = open_site(sandbox.kube, "direct", 255)
        clusters = [
            {
                "name": f"t{number}",
                "kubeconfig": str(home.kubeconfig),
                "domains": [f"app-{number}.acme.example"],
                "endpoint_cidrs": [f"10.{number}.0.0/16"],
            }
            for number, home in enumerate(homes)
        ]
        places = [names.host_namespace(f"t{number}", f"ns{number}") for number in range(tenants)]
        seen: queue.Queue[tuple[float, Object]] = queue.Queue()

        def note(batch: Sequence[Change]) -> None:
            for change in batch:
                seen.put((time.perf_counter(), change.object))

        watcher = Watcher(sandbox.kube, ENDPOINT_SLICES, note, labels=names.INSTALLATION)
        watcher.start()
        section = {"clusters": clusters, "timeout": 30}
        settings = {"systems": ["tenants"], "namespaces": places, "tenants": section}
        Stage(sandbox).start_fleet(settings, flower=False)
        waiting = set(places)
        while waiting:
            waiting.discard(namespace_of(seen.get(timeout=300)[1]))
        time.sleep(10)  # for the patrols that follow each watch's first list

        copied, written, warm_up = [], [], WARM_UP_ROUNDS * tenants
        for turn in range(warm_up + changes):
            number, ending = turn % tenants, f"{1 + turn // 250}.{1 + turn % 250}"
            address = f"10.{number}.{ending}"
            time.sleep(PAUSE * (turn >= warm_up))
            started = time.perf_counter()
            slices[number] = moved(homes[number].kube, slices[number], address)
            while (event := seen.get(timeout=120))[1]["endpoints"][0]["addresses"] != [address]:
                pass
            copied.append(event[0] - started)
            time.sleep(PAUSE * (turn >= warm_up))
            started = time.perf_counter()
            direct = moved(sandbox.kube, direct, f"10.255.{ending}")
            written.append(time.perf_counter() - started)
        watcher.stop()

    median, write = (statistics.median(times[warm_up:]) for times in (copied, written))
    slow, limit = statistics.quantiles(copied[warm_up:], n=20)[-1], 3 * write + ALLOWANCE
    click.echo(
        f"{tenants} tenants on {servers} API servers: p50 {median * 1e3:.1f} ms, "
        f"p95 {slow * 1e3:.1f} ms; a direct write {write * 1e3:.1f} ms"
    )
    click.echo(f"{'met' if median < limit else 'MISSED'}: p50 under {limit * 1e3:.1f} ms")
    sys.exit(median >= limit)


if __name__ == "__main__":
    main()
