"""Times `routing audit` on a large dump against `json.load` of the same file.

    ./dev python -m benchmarks.routing
    ./dev python -m benchmarks.routing --growth    # ten times the objects, in one namespace

Each figure is the median CPU time of fresh processes, run in turn. The audit's covers the whole
command, from starting Python to printing the report; that of `json.load` covers only the call.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

from tasks.routing.model.services import SERVICE_LABEL, TOPOLOGY_MODE, ZONE_LABEL
from tasks.runtime.values.objects import Object

# Reading ten times the nodes costs something; asking each of them would cost ten times as much.
MOST_GROWTH = 2
MOST_FOR_TEN_TIMES = 11

_LOAD = """
import json, sys, time
with open(sys.argv[1]) as file:
    started = time.process_time()
    dump = json.load(file)
    print(time.process_time() - started)
"""


class Shape(NamedTuple):
    name: str
    services: int
    endpoints: int  # of each Service
    nodes: int
    indent: int | None = 4  # as kubectl prints
    policies: int = 0  # with any, each endpoint has its Pod too
    namespaces: int = 100
    limits: tuple[float, float] | None = None  # times json.load, and megabytes


SHAPES = (
    Shape("target", 5000, 10, 1000, limits=(10, 500)),
    Shape("target, no whitespace", 5000, 10, 1000, None),
    Shape("a tenth of the nodes", 5000, 10, 100),
    Shape("a pod on every node", 50, 1000, 1000),
    Shape("pods and policies", 5000, 10, 1000, policies=2000, limits=(8, 700)),
    Shape("those, in one namespace", 5000, 10, 1000, policies=2000, namespaces=1, limits=(8, 700)),
)


def _metadata(rng: random.Random, name: str, **fields: object) -> Object:
    return {
        "creationTimestamp": "2025-01-01T00:00:00Z",
        "name": name,
        "resourceVersion": str(rng.randrange(10**8)),
        "uid": str(uuid.UUID(int=rng.getrandbits(128))),
        **fields,
    }


def _node(rng: random.Random, number: int) -> Object:
    name = f"node-{number}"
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _metadata(rng, name, labels={ZONE_LABEL: f"zone-{number % 3}"}),
        "status": {
            "allocatable": {"cpu": "7910m", "memory": "31Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"kubeletVersion": "v1.34.3" if number % 5 else "v1.33.4"},
        },
    }


def _endpoint(rng: random.Random, serial: int, host: int, style: str) -> Object:
    ready, zone, node = rng.random() > 0.03, f"zone-{host % 3}", f"node-{host}"
    hints = {"forZones": [{"name": zone}]}
    if style == "node":
        hints["forNodes"] = [{"name": node}]
    return {
        "addresses": [f"10.{128 + (serial >> 16)}.{serial >> 8 & 255}.{serial & 255}"],
        "conditions": {"ready": ready, "serving": ready, "terminating": False},
        **({"hints": hints} if style in ("auto", "zone", "node") else {}),
        "nodeName": node,
        "targetRef": {
            "kind": "Pod",
            "name": f"pod-{serial}",
            "uid": str(uuid.UUID(int=rng.getrandbits(128))),
        },
        "zone": zone,
    }


def _pod(rng: random.Random, endpoint: Object, service: Object) -> Object:
    """Far smaller than a real one, which would favour the audit: it skips most fields."""
    labels = {**service["spec"]["selector"], "pod-template-hash": "5d4f8c7b9"}
    name, namespace = endpoint["targetRef"]["name"], service["metadata"]["namespace"]
    ports = [{"name": p["name"], "containerPort": p["port"]} for p in service["spec"]["ports"]]
    container = {"name": "app", "image": "example.com/app:1", "ports": ports}
    ready = endpoint["conditions"]["ready"]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _metadata(rng, name, namespace=namespace, labels=labels),
        "spec": {"containers": [container], "nodeName": endpoint["nodeName"]},
        "status": {
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [{"name": "app", "ready": ready, "state": {"running": {}}}],
            "phase": "Running",
            "podIP": endpoint["addresses"][0],
        },
    }


def _policy(rng: random.Random, service: Object, shape: Shape) -> Object:
    """It admits one other Service's pods, and lets its own call a third, and DNS."""
    client, server = (
        {
            "namespaceSelector": {},
            "podSelector": {"matchLabels": {"app": f"service-{rng.randrange(shape.services)}"}},
        }
        for _ in range(2)
    )
    dns = {"to": [{"namespaceSelector": {}}], "ports": [{"port": 53, "protocol": "UDP"}]}
    metadata = service["metadata"]
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": _metadata(rng, metadata["name"], namespace=metadata["namespace"]),
        "spec": {
            "podSelector": {"matchLabels": service["spec"]["selector"]},
            "ingress": [{"from": [client], "ports": [{"port": 80, "endPort": 81}]}],
            "egress": [{"to": [server], "ports": [{"port": "http"}]}, dns],
        },
    }


def _service(rng: random.Random, number: int, shape: Shape) -> list[Object]:
    """Three in five use hints or a Local policy, and one in four has two ports."""
    styles: dict[str, Object] = {
        "plain": {},
        "auto": {},
        "zone": {"trafficDistribution": "PreferClose"},
        "node": {"trafficDistribution": "PreferSameNode"},
        "internal": {"internalTrafficPolicy": "Local"},
        "external": {"type": "LoadBalancer", "externalTrafficPolicy": "Local"},
    }
    style = rng.choices(list(styles), (4, 1, 2, 1, 1, 1))[0]
    name, namespace = f"service-{number}", f"team-{number % shape.namespaces}"
    ports = [
        {"name": n, "port": 80 + i, "protocol": "TCP"} for i, n in enumerate(("http", "admin"))
    ]
    ports = ports[: 2 if number % 4 == 0 else 1]
    exposed = {"nodePort": 30000 + number % 2000} if style == "external" else {}
    annotations = {TOPOLOGY_MODE: "Auto"} if style == "auto" else {}
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _metadata(rng, name, namespace=namespace, annotations=annotations),
        "spec": {
            "clusterIP": f"10.96.{number >> 8}.{number & 255}",
            "ports": [port | exposed for port in ports],
            "selector": {"app": name},
            **styles[style],
        },
    }
    hosts = enumerate(rng.sample(range(shape.nodes), shape.endpoints), number * shape.endpoints)
    endpoints = [_endpoint(rng, serial, host, style) for serial, host in hosts]
    labels = {SERVICE_LABEL: name}
    pods = [_pod(rng, each, service) for each in endpoints] if shape.policies else []
    policies = [_policy(rng, service, shape)] if number < shape.policies else []
    return [service, *pods, *policies] + [
        {
            "addressType": "IPv4",
            "apiVersion": "discovery.k8s.io/v1",
            "endpoints": endpoints[start : start + 100],
            "kind": "EndpointSlice",
            "metadata": _metadata(rng, f"{name}-{start}", namespace=namespace, labels=labels),
            "ports": ports,
        }
        for start in range(0, len(endpoints), 100)
    ]


def write_dump(shape: Shape, path: Path) -> None:
    rng = random.Random(1)
    items = [_node(rng, number) for number in range(shape.nodes)]
    items += [obj for number in range(shape.services) for obj in _service(rng, number, shape)]
    dump = {"apiVersion": "v1", "items": items, "kind": "List"}
    path.write_text(json.dumps(dump, indent=shape.indent))


def _audit(path: Path, services: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    command = ["routing", "audit", "-f", str(path), "-o", "json", "--fail-on", "never"]
    with subprocess.Popen(
        [sys.executable, "-m", "workers", *command], stdout=subprocess.PIPE
    ) as child:
        assert child.stdout
        report = json.load(child.stdout)
        _, status, usage = os.wait4(child.pid, 0)
    assert (status, report["checked"]["services"]) == (0, services)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def _app(name: str, labels: Object, namespace: str = "shop", *, runs: bool = True) -> list[Object]:
    """A Service, its slice, and perhaps its pod."""
    metadata = {"namespace": namespace, "name": name}
    endpoint = {"addresses": ["10.1.0.1"], "targetRef": {"kind": "Pod", "name": name}}
    service = {
        "clusterIP": "10.96.0.1",
        "selector": labels,
        "ports": [{"port": 80, "targetPort": 8080}],
    }
    pod = {
        "kind": "Pod",
        "metadata": {**metadata, "labels": labels},
        "spec": {"containers": [{"ports": [{"containerPort": 8080}]}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }
    return [
        {"kind": "Service", "metadata": metadata, "spec": service},
        {
            "kind": "EndpointSlice",
            "metadata": {**metadata, "labels": {SERVICE_LABEL: name}},
            "addressType": "IPv4",
            "ports": [{"port": 8080}],
            "endpoints": [endpoint] * runs,
        },
        *[pod] * runs,
    ]


def _guard(name: str, namespace: str, own: Object, neighbour: Object) -> Object:
    peers, ports = [{"podSelector": neighbour}], [{"port": 8080}]
    spec = {
        "podSelector": own,
        "ingress": [{"from": peers, "ports": ports}],
        "egress": [{"to": peers, "ports": ports}],
    }
    return {
        "kind": "NetworkPolicy",
        "metadata": {"namespace": namespace, "name": name},
        "spec": spec,
    }


def _preview(number: int) -> list[Object]:
    """Every second one has no pod, and misses all the others by one label."""
    labels = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/instance": f"pr-{number}"}
    return _app(f"pr-{number}", labels, runs=number % 2 == 0)


def _by_expression(number: int) -> list[Object]:
    own, neighbour = (
        {
            "matchExpressions": [
                {"key": "app", "operator": "In", "values": [f"a{n}", f"a{n}-canary"]}
            ]
        }
        for n in (number, number + 1)
    )
    return [
        *_app(f"a{number}", {"app": f"a{number}"}),
        _guard(f"a{number}", "shop", own, neighbour),
    ]


def _tenant(number: int) -> list[Object]:
    web = {"matchLabels": {"app": "web"}}
    return [*_app("web", {"app": "web"}, f"t{number}"), _guard("web", f"t{number}", web, web)]


CROWDS = {"near misses": _preview, "matchExpressions": _by_expression, "a namespace each": _tenant}


def _compare_sizes(most: int, rounds: int) -> None:
    click.echo(f"{'Services':20}{most // 10:>10,}{most:>10,}{'ratio':>7}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for name, make in CROWDS.items():
            times = []
            for count in (most // 10, most):
                items = [_node(random.Random(1), 0), *(o for n in range(count) for o in make(n))]
                (path := Path(folder, "dump.json")).write_text(
                    json.dumps({"kind": "List", "items": items})
                )
                times.append(statistics.median(_audit(path, count)[0] for _ in range(rounds)))
            ratios.append(times[1] / times[0])
            click.echo(f"{name:20}{times[0]:8.2f} s{times[1]:8.2f} s{ratios[-1]:7.1f}")
    if max(ratios) > MOST_FOR_TEN_TIMES:
        raise click.ClickException("A target is missed.")


@click.command(help=__doc__)
@click.option("--rounds", default=3, show_default=True)
@click.option("--growth", "of_growth", is_flag=True, help="Compare two sizes of each crowd.")
@click.option("--services", default=20_000, show_default=True, help="The larger of those sizes.")
def main(rounds: int, of_growth: bool, services: int) -> None:
    if of_growth:
        _compare_sizes(services, rounds)
        return
    click.echo(f"{'dump':24}{'MB':>6}{'json.load':>11}{'audit':>9}{'ratio':>7}{'peak MB':>9}")
    times, missed = [], False
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "dump.json")
            with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts at its parent's
                apart.submit(write_dump, shape, path).result()
            load_command = [sys.executable, "-c", _LOAD, str(path)]
            samples = [
                (float(subprocess.check_output(load_command)), *_audit(path, shape.services))
                for _ in range(rounds)
            ]
            load, audit, peak = map(statistics.median, zip(*samples, strict=True))
            size = path.stat().st_size / 1e6
        times.append(audit)
        if shape.limits:
            missed |= audit / load > shape.limits[0] or peak > shape.limits[1]
        click.echo(
            f"{shape.name:24}{size:6.0f}{load:9.2f} s{audit:7.2f} s{audit / load:7.1f}{peak:9.0f}"
        )
    growth = times[0] / times[2]
    click.echo(f"Ten times the nodes cost {growth:.2f} times the CPU.")
    if missed or growth > MOST_GROWTH:
        raise click.ClickException("A target is missed.")


if __name__ == "__main__":
    main()
