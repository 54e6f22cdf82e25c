"""What a fleet with every feature on costs when nothing changes."""

import time
from collections.abc import Iterator
from functools import cache

import orjson
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.speed import statuses
from benchmarks.speed.rig import Rig, Site
from benchmarks.speed.witness import CpuMeter, wait_until_idle
from benchmarks.tenants import backend, ingress
from tasks.gateway.kinds import CLASSES, GATEWAYS
from tasks.runtime.objects import NAMESPACES, NODES, STATEFUL_SETS, Object
from tasks.runtime.system import EVERYTHING
from tasks.tenants.mirrors.kinds import MIRRORS
from workers.sandbox import samples, stats
from workers.systems import SYSTEMS, read_settings

# The server's own heartbeat, and a question about permissions, which stores nothing.
_NOT_WRITES = ("leases", "selfsubjectaccessreviews")


def at_rest(rig: Rig, site: Site, seconds: float) -> dict[str, float]:
    """An idle stretch, plus one run of each slower periodic job, spread over its interval."""
    values = _switch_everything_on(rig, site.namespace)
    config = rig.sandbox.group.folder / "everything.json"
    config.write_bytes(orjson.dumps(values))
    settings, ledger = read_settings(values), rig.runtime.ledger
    jobs = [job for system in SYSTEMS for job in system.jobs]

    def settle() -> None:
        while any((each := ledger.backlog(job)).queued or each.running for job in jobs):
            time.sleep(0.5)

    served = f"{site.namespace},acme-shop"
    env = {"KUBETEND_CONFIG": str(config), "KUBETEND_NAMESPACES": served}
    with rig.fleet(site, env=env) as fleet:
        settle()
        wait_until_idle(member.pid for member in fleet.members)
        writes = sum(_write_requests(rig))
        meter = CpuMeter(rig.parts(fleet))
        time.sleep(seconds)
        shares = {f"idle {who}": spent / seconds for who, spent in meter.read().items()}
        idle = sum(shares.values())
        for periodic in (each for system in SYSTEMS for each in system.periodic):
            if (interval := periodic.interval(settings)) > 60:
                meter, started = CpuMeter(rig.parts(fleet)), time.monotonic()
                ledger.add(periodic.job, [EVERYTHING])
                settle()
                extra = sum(meter.read().values()) - idle * (time.monotonic() - started)
                shares[periodic.job.name] = max(0.0, extra) / interval
        return {
            "rest: % of a core": 100 * sum(shares.values()),
            "rest: writes": sum(_write_requests(rig)) - writes,
            **{f"rest: % for {name}": 100 * share for name, share in shares.items()},
        }


@cache
def _switch_everything_on(rig: Rig, namespace: str) -> Object:
    """Gives each feature something to tend, and returns the settings."""
    sandbox, kube = rig.sandbox, rig.sandbox.kube
    spec: Object = {"controllerName": statuses.CONTROLLER}
    kube.create(CLASSES.resource, {"metadata": {"name": "edge"}, "spec": spec})
    spec = {
        "gatewayClassName": "edge",
        "listeners": [{"name": "http", "port": 80, "protocol": "HTTP"}],
    }
    kube.create(
        GATEWAYS.resource, {"metadata": {"name": "edge", "namespace": namespace}, "spec": spec}
    )
    for obj in backend(namespace, statuses.SERVICE, ["10.244.1.1"]):
        kube.create(MIRRORS[obj["kind"].lower()].resource, obj)
    database = samples.stateful_set(namespace, "resting", replicas=3)
    database["metadata"]["annotations"] = {"max-size.kubetend.io/data": "100Gi"}
    database["spec"]["template"]["spec"]["nodeName"] = "node"
    kube.create(NODES, stats.node("node", "192.0.2.10"))
    kube.create(STATEFUL_SETS, database)
    sandbox.controllers.wait_until(lambda: samples.is_up(kube, namespace, "resting"))
    tenant = sandbox.add_api_server("acme")
    tenant.wait()
    tenant.kube.create(NAMESPACES, {"metadata": {"name": "shop"}})
    for obj in (*backend("shop", "web", ["10.244.0.1"]), *(ingress(n, "shop") for n in range(20))):
        tenant.kube.create(MIRRORS[obj["kind"].lower()].resource, obj)
    policy = {"domains": ["acme.example"], "endpoint_cidrs": ["10.244.0.0/24"]}
    policy |= {"copy_certificates": True, "gateways": [f"{namespace}/edge"]}
    return {
        "volumes": {"usage": {"source": "kubelet"}},
        "gateway": {"compute": [statuses.CONTROLLER], "audit": True, "read_secrets": True},
        "tenants": {"clusters": [{"name": "acme", "kubeconfig": str(tenant.kubeconfig), **policy}]},
        "etcd": {"clusters": [{"name": "main", "endpoints": [sandbox.etcd.url]}]},
    }


def _write_requests(rig: Rig) -> Iterator[float]:
    """The API server's own counts, which include writes that change nothing."""
    text = rig.sandbox.kube.transport.send("read metrics", "GET", "/metrics").data.decode()
    lines = (line for line in text.splitlines() if line.startswith("apiserver_request_total{"))
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            # CONNECT is a GET of a kubelet's statistics.
            reads = sample.labels["verb"] in ("GET", "LIST", "WATCH", "CONNECT")
            if not reads and sample.labels["resource"] not in _NOT_WRITES:
                yield sample.value
