"""One round of each comparison of a read-only command."""

import os
from functools import partial
from pathlib import Path

import yaml

from benchmarks.speed.bench import Cost, Figures, Round
from benchmarks.speed.objects import Size, write_dump
from workers.local.fleet import KUBETEND

_API = "gateway.networking.k8s.io/v1"
_LIMITS = Size(nodes=5000, pods=150_000, services=10_000)
_KINDS = "namespaces,nodes,services,endpointslices,deployments,pods"
# kubectl wants an address even with --local. No port has this number.
_NO_CLUSTER = {"KUBECONFIG": os.devnull, "KUBERNETES_MASTER": "http://127.0.0.1:99999"}


def manifests(this: Round) -> Figures:
    def write(path: Path) -> None:
        path.write_text(yaml.dump_all(_routes(this.scaled(5000)), Dumper=yaml.CSafeDumper))

    path = this.bench.file("routes.yaml", write)
    ours = [*KUBETEND, "gateway", "check", "-f", path, "--fail-on=never"]
    theirs = [this.bench.kubectl, "label", "--local", "-f", path, "a=b", "-o", "name"]
    costs = this.in_turn(
        kubetend=lambda: Cost.of(ours, _NO_CLUSTER), kubectl=lambda: Cost.of(theirs, _NO_CLUSTER)
    )
    return {"CPU / kubectl's": costs["kubetend"].cpu / costs["kubectl"].cpu, **_figures(costs)}


def dump(this: Round) -> Figures:
    def check(name: str, part: float) -> Cost:
        path = this.bench.file(name, partial(write_dump, _LIMITS.times(this.bench.scale * part)))
        return Cost.of([*KUBETEND, "check", "-f", path, "--fail-on=never"], _NO_CLUSTER)

    costs = this.in_turn(
        whole=lambda: check("whole.json", 1), tenth=lambda: check("tenth.json", 0.1)
    )
    return {
        "CPU / a tenth's": costs["whole"].cpu / costs["tenth"].cpu,
        "whole: file's megabytes": (this.bench.folder / "whole.json").stat().st_size / 1e6,
        **_figures(costs),
    }


def cluster(this: Round) -> Figures:
    """kubectl lists only the kinds that the cluster is filled with. The check asks for more."""
    bench = this.bench
    env = {**bench.sandbox.environment(), "KUBECONFIG": str(bench.large.kubeconfig)}
    costs = this.in_turn(
        kubetend=lambda: Cost.of([*KUBETEND, "check", "-A", "--fail-on=never"], env),
        kubectl=lambda: Cost.of([bench.kubectl, "get", _KINDS, "-A", "-o", "json"], env),
    )
    ours, theirs = costs["kubetend"], costs["kubectl"]
    return {
        "time / kubectl's": ours.seconds / theirs.seconds,
        "memory / kubectl's": ours.megabytes / theirs.megabytes,
        **_figures(costs),
    }


def _figures(costs: dict[str, Cost]) -> Figures:
    return {key: value for name, cost in costs.items() for key, value in cost.figures(name).items()}


def _routes(routes):
    """Two rules and a Service for each route, on two listeners. One route in 50 is broken."""

    def made(kind, namespace, name, spec, version=_API):
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    listeners = [
        {
            "name": f"p{port}",
            "port": port,
            "protocol": "HTTP",
            "allowedRoutes": {"namespaces": {"from": "All"}},
        }
        for port in (80, 8080)
    ]
    yield made("Gateway", "infra", "edge", {"gatewayClassName": "edge", "listeners": listeners})
    for n in range(routes):
        namespace, name = f"team-{n % 50}", f"app-{n}"
        yield made("Service", namespace, name, {"ports": [{"port": 80}]}, "v1")
        rules = [
            {
                "matches": [{"path": {"type": "PathPrefix", "value": f"/{name}{path}"}}],
                "backendRefs": [{"name": name if n % 50 else f"{name}x", "port": 80}],
            }
            for path in ("/api", "")
        ]
        spec = {"parentRefs": [{"name": "edge", "namespace": "infra"}], "rules": rules}
        yield made("HTTPRoute", namespace, name, {**spec, "hostnames": [f"h{n // 20}.example.com"]})
