"""What the default fleet costs on a large cluster in which nothing changes."""

import time
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.speed.bench import Figures, Round
from benchmarks.speed.rig import parts
from benchmarks.speed.witness import CpuMeter, wait_until_idle
from tasks.runtime.context import Runtime
from tasks.runtime.system import EVERYTHING
from workers.local.fleet import LocalFleet
from workers.local.processes import ProcessGroup
from workers.sandbox.servers import ApiServer
from workers.systems import SYSTEMS, read_settings

# The server's own heartbeat, and a question about permissions, which stores nothing.
_NOT_WRITES = ("leases", "selfsubjectaccessreviews")
_IDLE_SECONDS = 20


def rest(this: Round) -> Figures:
    """An idle stretch, plus one run of each periodic job, spread over its interval."""
    sandbox, api = this.bench.sandbox, this.bench.large
    settings = read_settings({"redis_url": sandbox.redis.url, "kubeconfig": str(api.kubeconfig)})
    runtime = Runtime(settings)
    jobs = [job for system in SYSTEMS for job in system.jobs]

    def settle() -> None:
        while any((each := runtime.ledger.backlog(job)).queued or each.running for job in jobs):
            time.sleep(0.5)

    sandbox.redis.client.flushall()
    with ProcessGroup() as group:
        env = {**sandbox.environment(), "KUBECONFIG": str(api.kubeconfig)}
        fleet = LocalFleet(group, runtime.store, env)
        for role in ("leader", "worker"):
            fleet.start(role)
        fleet.wait()
        wait_until_idle(member.pid for member in fleet.members)
        settle()
        wait_until_idle(member.pid for member in fleet.members)
        writes = sum(_write_requests(api))
        meter = CpuMeter(parts(sandbox, fleet))
        time.sleep(_IDLE_SECONDS)
        shares = {f"idle {who}": spent / _IDLE_SECONDS for who, spent in meter.read().items()}
        idle = sum(shares.values())
        for periodic in (each for system in SYSTEMS for each in system.periodic):
            meter, started = CpuMeter(parts(sandbox, fleet)), time.monotonic()
            runtime.ledger.add(periodic.job, [EVERYTHING])
            settle()
            wait_until_idle(member.pid for member in fleet.members)  # a child may be replaced
            extra = sum(meter.read().values()) - idle * (time.monotonic() - started)
            shares[periodic.job.name] = max(0.0, extra) / periodic.interval(settings)
        return {
            "% of a core": 100 * sum(shares.values()),
            "writes": sum(_write_requests(api)) - writes,
            **{f"% for {name}": 100 * share for name, share in shares.items()},
        }


def _write_requests(api: ApiServer) -> Iterator[float]:
    """The API server's own counts, which include writes that change nothing."""
    text = api.kube.transport.send("read metrics", "GET", "/metrics").data.decode()
    lines = (line for line in text.splitlines() if line.startswith("apiserver_request_total{"))
    for family in text_string_to_metric_families("\n".join(lines)):
        for sample in family.samples:
            # CONNECT is a GET of a kubelet's statistics.
            reads = sample.labels["verb"] in ("GET", "LIST", "WATCH", "CONNECT")
            if not reads and sample.labels["resource"] not in _NOT_WRITES:
                yield sample.value
