"""What a patrol of unchanged Ingresses and their backends costs, beside listing both sides.

    ./dev python -m benchmarks.tenants [--ingresses 10000] [--per-service 50] [--pace]

A real host and a real tenant are filled to a tenth of the size and measured, then filled and
measured again. Each measurement is a fresh process. Exits 1 if a target is missed.

With --pace, a real fleet instead copies one tenant's Ingresses, before and while another hangs.
"""

import base64
import multiprocessing
import re
import signal
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import click
import orjson
import trustme

from tasks.runtime.context import Runtime
from tasks.runtime.logs import configure_logging
from tasks.runtime.passes import run_message
from tasks.runtime.values.objects import INGRESSES, NAMESPACES, Object
from tasks.tenants import names, rules
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.mirrors import acme
from tasks.tenants.mirrors.kinds import MIRRORS
from tasks.tenants.state import State
from tasks.tenants.tasks import PATROL
from workers.demo.stage import Stage
from workers.sandbox.cluster import Sandbox
from workers.sandbox.servers import ApiServer
from workers.systems import read_settings

TENANT = "acme"
PER_NAMESPACE = 500
ROUNDS = 5
PACE_SAMPLES = 50


def ingress(number: int, namespace: str, service: str = "web") -> Object:
    host = f"app-{number}.acme.example"
    backend = {"service": {"name": service, "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    return {
        "kind": "Ingress",
        "metadata": {
            "name": f"app-{number}",
            "namespace": namespace,
            "labels": {"app": f"app-{number}", "tier": "web"},
            "annotations": {"cert-manager.io/cluster-issuer": "public"},
        },
        "spec": {
            "rules": [{"host": host, "http": {"paths": paths}}],
            "tls": [{"hosts": [host], "secretName": service}],
        },
    }


def backend(namespace: str, name: str, addresses: list[str]) -> list[Object]:
    """A Service and its EndpointSlice."""
    metadata = {"name": name, "namespace": namespace}
    service = {"metadata": metadata, "spec": {"ports": [{"port": 80, "targetPort": 8080}]}}
    pods = {
        "metadata": {**metadata, "labels": {names.SERVICE_NAME: name}},
        "addressType": "IPv4",
        "ports": [{"port": 8080}],
        "endpoints": [{"addresses": [each], "conditions": {"ready": True}} for each in addresses],
    }
    return [{"kind": "Service", **service}, {"kind": "EndpointSlice", **pods}]


def fill(
    sandbox: Sandbox, server: ApiServer, values: Object, numbers: range, per_service: int
) -> None:
    runtime = Runtime(read_settings(values))
    directory = directory_of(runtime)
    tenant = directory.tenants()[TENANT]
    cluster_uid, host = directory.connect(tenant).identity(), sandbox.kube
    authority = trustme.CA()

    def add_site(number: int) -> None:
        namespace, position = f"ns-{number // PER_NAMESPACE}", number % PER_NAMESPACE
        name = f"web-{position // per_service}"
        objects = [ingress(number, namespace, name)]
        if position % per_service == 0:
            objects += backend(namespace, name, [f"10.244.0.{last}" for last in (1, 2, 3)])
            issued = authority.issue_cert("*.acme.example")
            pems = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
            data = {key: base64.b64encode(pem.bytes()).decode() for key, pem in pems.items()}
            secret = {"kind": "Secret", "type": "kubernetes.io/tls", "data": data}
            objects.append({**secret, "metadata": {"name": name, "namespace": namespace}})
        for obj in objects:
            mirror = MIRRORS[obj["kind"].lower()]
            made = acme.without_issuer(server.kube.create(mirror.resource, obj))
            host.create(mirror.resource, mirror.wanted(tenant, made, None, cluster_uid))

    for number in numbers:
        if number % PER_NAMESPACE == 0:
            name = f"ns-{number // PER_NAMESPACE}"
            original = server.kube.create(NAMESPACES, {"metadata": {"name": name}})
            host.create(NAMESPACES, rules.new_namespace(tenant, original))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_site, numbers))


def measure(values: Object) -> dict[str, float]:
    """Medians of interleaved rounds, after one that opens the connections and sets the pin."""
    runtime = Runtime(read_settings(values), patient=False)
    configure_logging(runtime.settings.log)
    directory = directory_of(runtime)
    tenant = directory.tenants()[TENANT]
    clients = (runtime.kube, directory.connect(tenant).kube)
    resources = [mirror.resource for mirror in MIRRORS.values() if mirror.is_on(tenant.policy)]
    listing, patrolling = [], []
    for _ in range(ROUNDS + 1):
        started = time.process_time()
        listed = sum(len(p["items"]) for k in clients for each in resources for p in k.pages(each))
        listing.append(time.process_time() - started)
        started = time.process_time()
        runtime.ledger.add(PATROL, [TENANT])
        message = orjson.loads(runtime.store.redis.lpop(runtime.store.queue_key))
        outcome = run_message(runtime, PATROL, message["headers"]["id"])[TENANT]
        patrolling.append(time.process_time() - started)
        result = State(runtime).result(TENANT)
        if outcome.verdict != "done" or result.findings:
            raise RuntimeError(f"The patrol was not quiet: {outcome} {result.findings[:1]}")
        # Each cluster also has the Service `kubernetes`.
        if listed - 2 != 2 * sum(result.copied.values()):
            raise RuntimeError("The patrol did not see every object.")
    # Unlike ru_maxrss, this does not carry the parent's peak over into the child.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {
        "listing": statistics.median(listing[1:]),
        "patrol": statistics.median(patrolling[1:]),
        "peak_mb": int(peak) * 1024 / 1e6,
        "tasks": runtime.store.redis.llen(runtime.store.queue_key),
    }


def count_writes(*servers: ApiServer) -> int:
    """The servers' own count of requests, accepted or not, to change what a patrol might."""
    line = re.compile(
        r'^apiserver_request_total\{.*resource="(?:ingresses|namespaces|services|'
        r'endpointslices|secrets)".*'
        r'verb="(?:POST|PUT|PATCH|APPLY|DELETE)".* (\d+)$',
        re.MULTILINE,
    )
    texts = (s.kube.transport.send("read metrics", "GET", "/metrics").data for s in servers)
    return sum(int(count) for text in texts for count in line.findall(text.decode()))


def measure_pace(sandbox: Sandbox) -> None:
    live, doomed = servers = [sandbox.add_api_server(name) for name in (TENANT, "doomed")]
    clusters = [
        {"name": each.name, "kubeconfig": str(each.kubeconfig), "domains": [f"{each.name}.example"]}
        for each in servers
    ]
    for server in servers:
        server.wait()
    for number in range(PACE_SAMPLES):
        metadata = {"name": f"app-{number}", "namespace": "default"}
        spec = {"rules": [{"host": f"app-{number}.doomed.example"}]}
        doomed.kube.create(INGRESSES, {"metadata": metadata, "spec": spec})
    stage = Stage(sandbox)
    section = {"interval": "5s", "clusters": clusters}
    stage.start_fleet({"systems": ["tenants"], "tenants": section}, flower=False)

    def copies() -> list[Object]:
        return list(sandbox.kube.list(INGRESSES, "doomed-default"))

    def seconds_to_copy(number: int) -> float:
        time.sleep(0.25)
        started = time.monotonic()
        live.kube.create(INGRESSES, ingress(number, "default"))
        while not sandbox.kube.find(INGRESSES, f"{TENANT}-default", f"app-{number}"):
            time.sleep(0.01)
        return time.monotonic() - started

    def report(when: str, first: int) -> None:
        times = [seconds_to_copy(first + number) for number in range(PACE_SAMPLES)]
        click.echo(f"{when}: median {statistics.median(times):.3f} s, slowest {max(times):.3f} s")

    stage.wait_until("the first copies", lambda: len(copies()) == PACE_SAMPLES)
    report("warming up", 0)
    report("both tenants answer", PACE_SAMPLES)
    doomed.process.send_signal(signal.SIGSTOP)
    try:
        for copy in copies():  # so that the hung tenant has passes waiting in both directions
            sandbox.kube.patch(INGRESSES, copy, {"metadata": {"labels": {"bent": "yes"}}})
        report("the other tenant hangs", 2 * PACE_SAMPLES)
    finally:
        doomed.process.send_signal(signal.SIGCONT)


@click.command()
@click.option("--pace", is_flag=True, help="Measure event-to-copy time beside a hung tenant.")
@click.option("--ingresses", default=10_000, type=click.IntRange(min=10))
@click.option(
    "--per-service",
    default=50,
    type=click.IntRange(min=1),
    help="Ingresses that share a Service and a Secret.",
)
def main(ingresses: int, per_service: int, pace: bool) -> None:
    rows = []
    with Sandbox(read_settings().sandbox) as sandbox:
        if pace:
            measure_pace(sandbox)
            return
        server = sandbox.add_api_server(TENANT)
        server.wait()
        cluster = {"name": TENANT, "kubeconfig": server.kubeconfig, "domains": ["acme.example"]}
        cluster |= {"endpoint_cidrs": ["10.244.0.0/16"], "copy_certificates": True}
        values = {
            "redis_url": sandbox.redis.url,
            "kubeconfig": str(sandbox.api.kubeconfig),
            "kube": {"timeout": 60},
            "log": {"level": "warning"},
            "tenants": {"clusters": [cluster], "timeout": 60},
        }
        for numbers in (range(ingresses // 10), range(ingresses // 10, ingresses)):
            fill(sandbox, server, values, numbers, per_service)
            before = count_writes(sandbox.api, server)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                row = pool.submit(measure, values).result()
            row["writes"] = count_writes(sandbox.api, server) - before
            rows.append(row)
            click.echo(
                f"{numbers.stop:,} Ingresses: listing {row['listing']:.3f} s of CPU, patrol "
                f"{row['patrol']:.3f} s, peak {row['peak_mb']:.0f} MB, {row['writes']} writes, "
                f"{row['tasks']} per-object tasks"
            )
    small, large = rows
    cost, growth = large["patrol"] / large["listing"], large["patrol"] / small["patrol"]
    targets = {
        f"patrol / listing: {cost:.2f}, at most 2": cost <= 2,
        f"CPU for ten times the objects: {growth:.1f} times, at most 12": growth <= 12,
        f"peak memory: {large['peak_mb']:.0f} MB, under 200": large["peak_mb"] < 200,
        "no write and no per-object task": not any(row["writes"] or row["tasks"] for row in rows),
    }
    for target, met in targets.items():
        click.echo(f"{'met' if met else 'MISSED'}: {target}")
    sys.exit(0 if all(targets.values()) else 1)


if __name__ == "__main__":
    main()
