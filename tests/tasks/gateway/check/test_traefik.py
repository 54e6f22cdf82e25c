"""Seeded random routes, judged by the rules and by a real traefik: statuses, then requests.

KUBETEND_TRAEFIK_SEEDS=20 pytest -n0 -s tests/tasks/gateway/check/test_traefik.py runs more seeds,
and prints a tally. docs/internals/gateway.md explains each named difference.
"""

import os
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tasks.gateway.check.reading import in_the_fleet
from tasks.gateway.check.statuses.analysis import analyse
from tasks.gateway.check.statuses.conditions import statuses
from tasks.gateway.check.traffic.matches import host_rank
from tasks.gateway.check.traffic.tables import Tables
from tasks.gateway.check.traffic.trace import follow, parse_request
from tasks.gateway.kinds import KINDS
from tasks.runtime.values.hostnames import covers
from tasks.runtime.values.objects import ENDPOINT_SLICES, SERVICES
from tests.support.data import recorded
from tests.support.waiting import eventually
from workers.sandbox.edge import POD_PORT, Edge

SEEDS = int(os.environ.get("KUBETEND_TRAEFIK_SEEDS", "2"))
PODS = {f"s{n}": f"10.244.9.{n + 1}" for n in range(6)}
HOSTS = ["a.shop.test", "b.shop.test", "x.a.shop.test", "blog.test", "other.invalid"]
PATHS = ["/", "/a", "/a/", "/a/b", "/ab", "/c"]
LISTENERS = [
    {"name": "shop", "port": 80, "protocol": "HTTP", "hostname": "*.shop.test"},
    {"name": "blog", "port": 80, "protocol": "HTTP", "hostname": "blog.test"},
]


def random_route(rng):
    def sometimes(chance, **fields):
        return fields if rng.random() < chance else {}

    def rule():
        match = {
            "path": {
                "type": rng.choice(["Exact", "PathPrefix", "PathPrefix"]),
                "value": rng.choice(PATHS),
            },
            **sometimes(0.2, method="POST"),
            **sometimes(0.2, headers=[{"name": "X-Env", "value": "beta"}]),
            **sometimes(0.2, queryParams=[{"name": "v", "value": "2"}]),
        }
        if rng.random() < 0.15:
            redirect = {"hostname": "new.test", "statusCode": rng.choice([301, 302])}
            redirect |= sometimes(0.5, scheme="https") | sometimes(0.3, port=8443)
            return {
                "matches": [match],
                "filters": [{"type": "RequestRedirect", "requestRedirect": redirect}],
            }
        backend = {"name": rng.choice([*PODS, "absent"]), "port": 80}
        backend |= sometimes(0.05, port=81) | sometimes(0.05, namespace="default")
        return {"matches": [match], "backendRefs": [backend]}

    parent = {"name": "edge", **sometimes(0.3, sectionName=rng.choice(["shop", "blog", "typo"]))}
    return {
        "parentRefs": [parent | sometimes(0.1, port=rng.choice([80, 81]))],
        "rules": [rule() for _ in range(rng.randint(1, 3))],
        **sometimes(0.8, hostnames=rng.sample([*HOSTS, "*.shop.test"], rng.randint(1, 2))),
    }


def verdicts(status):
    """For each type, the reasons of the route's entries."""
    found = [each for entry in status.get("parents", []) for each in entry["conditions"]]
    return {t: {c["reason"] for c in found if c["type"] == t} for t in ("Accepted", "ResolvedRefs")}


def status_difference(route, ours, theirs):
    if ours == theirs:
        return "same"
    failures = {each.problem.reason for each in route.backends() if each.problem}
    if ours["Accepted"] == theirs["Accepted"] and failures >= theirs["ResolvedRefs"] != set():
        return "which of several failures"
    return f"unexplained: {ours} {theirs} {route.item.live['spec']}"


def request_difference(analysis, request, reply):
    def agrees(trace):
        served = trace.backends[0].key.name if trace.backends else reply.text
        return (trace.status, served, trace.location) == (reply.status, reply.text, reply.location)

    trace = follow(analysis, request)
    if agrees(trace):
        return "same"
    if reply.location and agrees(
        replace(trace, location=str(trace.location).removeprefix("http:"))
    ):
        return "Location without a scheme"
    table = Tables(analysis).of[trace.listener] if trace.listener else None
    for placed, host in table.placed if table else ():
        match = placed.match
        if (
            covers(host, request.host)
            and match.fits_path(request.path)
            and not match.unmet(request)
        ):
            backends = [b.key.name for b in match.rule.backends if not b.problem]
            status = (
                match.rule.redirect.status_code if match.rule.redirect else 200 if backends else 500
            )
            if status != reply.status or (backends and backends != [reply.text]):
                continue
            winner = table.winner(request)
            if host_rank(placed.pattern) != host_rank(winner.pattern):
                return "rank of hostnames"
            if match.rank[:5] == winner.match.rank[:5] and match.rule is not winner.match.rule:
                return "ties"
            if match.rule is not winner.match.rule:
                return "rank of matches"
    return (
        f"unexplained: {request} {reply} {trace.as_json()['rule']} {trace.status} {trace.location}"
    )


@pytest.mark.parametrize("_crds", recorded("crds/gateway-api", lambda path: {"upstream": path}))
def test_traefik_agrees_but_for_known_differences(
    _crds, make_rig, cluster, sandbox, group, sandbox_settings
):
    kube, tally = cluster.kube, Counter()
    rig = make_rig(namespaces=[cluster.namespace, "default"])
    cluster.create("GatewayClass", controllerName="traefik.io/gateway-controller")
    gateway = cluster.create("Gateway", "edge", listeners=LISTENERS)
    with Edge(group, list(PODS.values())) as edge:
        for name, address in PODS.items():
            labels = {"kubernetes.io/service-name": name}
            named = {"metadata": {"name": name, "namespace": cluster.namespace, "labels": labels}}
            kube.create(SERVICES, {**named, "spec": {"ports": [{"name": "http", "port": 80}]}})
            points = [{"addresses": [address], "conditions": {"ready": True}}]
            ports = [{"name": "http", "port": POD_PORT}]
            kube.create(
                ENDPOINT_SLICES,
                {**named, "addressType": "IPv4", "endpoints": points, "ports": ports},
            )
            edge.run_pod(address, name)
        edge.start_traefik(sandbox.api, sandbox_settings, routes=True)
        for seed in range(SEEDS):
            with ExitStack() as cleanup:
                rng = random.Random(seed)
                # Traefik applies a whole configuration at once, so the last route vouches for all.
                last = {
                    "matches": [{"path": {"type": "Exact", "value": f"/{seed}"}}],
                    "filters": [
                        {"type": "RequestRedirect", "requestRedirect": {"hostname": "last.test"}}
                    ],
                }
                specs = [
                    *(random_route(rng) for _ in range(10)),
                    {"hostnames": ["last.shop.test"], "rules": [last]},
                ]
                for n, spec in enumerate(specs):
                    route = cluster.create(name=f"r{seed}-{n:02}", **spec)
                    cleanup.callback(kube.delete, KINDS["HTTPRoute"].resource, route)
                compare(rig, cluster, edge, gateway, seed, rng, tally)
    print(*(f"{count:6} {name}" for name, count in sorted(tally.items())), sep="\n")
    assert not [name for name in tally if "unexplained" in name]
    assert tally["request: same"] > 0.6 * 100 * SEEDS


def compare(rig, cluster, edge, gateway, seed, rng, tally):
    def settled():
        analysis = analyse(in_the_fleet(rig.runtime).inventory)
        return all("status" in route.item.live for route in analysis.routes) and analysis

    eventually(settled)
    eventually(lambda: f"last.test/{seed}" in str(edge.get("last.shop.test", f"/{seed}").location))
    analysis = settled()
    computed = {each.item: each.body for each in statuses(analysis)}
    for route in analysis.routes:
        ours, theirs = verdicts(computed[route.item]), verdicts(route.item.live["status"])
        tally[f"status: {status_difference(route, ours, theirs)}"] += 1
    written = cluster.status(gateway, "listeners")
    for ours, theirs in zip(analysis.gateways[0].listeners, written, strict=True):
        difference = theirs["attachedRoutes"] - len(ours.routes)
        tally[f"attachedRoutes: {f'unexplained: {difference:+}' if difference else 'same'}"] += 1
    for _ in range(100):
        host, method = rng.choice(HOSTS), rng.choice(["GET", "POST"])
        path = rng.choice([*PATHS, "/a/b/c"]) + rng.choice(["", "?v=2"])
        headers = rng.choice([{}, {"x-env": "beta"}])
        request = parse_request(
            f"http://{host}{path}", method, [f"{k}: {v}" for k, v in headers.items()]
        )
        reply = edge.get(host, path, method=method, headers=headers)
        tally[f"request: {request_difference(analysis, request, reply)}"] += 1
