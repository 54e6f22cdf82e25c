"""HTTPRoutes, against a real host and real tenants."""

import pytest

from tasks.tenants import names
from tasks.tenants.mirrors.kinds import HTTP_ROUTE
from tasks.tenants.tasks import UPWARD
from tests.tasks.tenants.objects import EXTENSION, copy_of, route, service, spec, tenant
from tests.tasks.tenants.world import at_once

ROUTES = names.HTTP_ROUTES
MIRRORING = {
    "type": "RequestMirror",
    "requestMirror": {"backendRef": {"name": "db", "namespace": "other", "port": 80}},
}


@pytest.fixture
def routed(world, gateway_api):
    world.allow(gateways=["infra/edge"], allow_wildcards=True)


def entry(parent, generation, status="True", message="Accepted"):
    condition = {
        "type": "Accepted",
        "status": status,
        "reason": "Accepted",
        "message": message,
        "observedGeneration": generation,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    return {"parentRef": parent, "controllerName": "x.example/y", "conditions": [condition]}


def set_status(kube, obj, *parents):
    return kube.update(ROUTES, {**obj, "status": {"parents": [*parents]}}, subresource="status")


@pytest.mark.parametrize(
    ("original", "reason"),
    [
        (route("acme.example", backend={"namespace": "default"}), None),
        (route(), "HostlessRule"),
        (route("bank.example"), "Domain"),
        (route("x`) || Host(`bank.example`) || Host(`.acme.example"), "Domain"),
        (route("acme.example", matches=[{"headers": [{"name": "a", "value": "`)"}]}]), "Match"),
        (route("*.acme.example"), "Wildcard"),
        (route("acme.example", gateway="infra/inner"), "Gateway"),
        (route("acme.example", backend={"namespace": "other"}), "Reference"),
        (route("acme.example", backend={"group": "traefik.io", "kind": "X"}), "Reference"),
        (route("acme.example", backend={"name": "api@internal"}), "Reference"),
        (route("acme.example", filters=[MIRRORING]), "Reference"),
        (route("acme.example", filters=[EXTENSION]), "Filter"),
        (route("acme.example", backend={"filters": [EXTENSION]}), "Filter"),
        (route("acme.example", filters=[{"type": "ExternalAuth"}]), "Filter"),
    ],
)
def test_policy(original, reason):
    owner = tenant(gateways=["infra/edge"], allow_hostless_rules=True)
    refusal = HTTP_ROUTE.refusal(owner, original)
    assert (refusal and refusal.reason) == (reason and f"{reason}NotAllowed")
    if not reason:
        assert copy_of(original, owner)["spec"] == route("acme.example")["spec"]


def test_a_route_is_copied_with_its_service_and_its_status_comes_back(world, a, routed):
    both = route(a.domain)
    [edge], [own] = both["spec"]["parentRefs"], route(gateway="default/own")["spec"]["parentRefs"]
    a.put(service(), both)
    both["spec"]["parentRefs"] = [own, edge]
    set_status(a.kube, a.put(both), entry(own, 2))
    a.sync("httproute")
    assert (a.copy_of("httproute")["spec"]["parentRefs"], bool(a.copy_of("service"))) == ([edge], 1)

    set_status(world.host, a.copy_of("httproute"), entry(edge, 1, "False", "lost to bank/login"))
    world.fleet.run(UPWARD, f"{a.name}/default/httproute/web")
    kept, brought = a.original("httproute")["status"]["parents"]
    assert (kept, brought["conditions"][0]["observedGeneration"]) == (entry(own, 2), 2)
    assert "bank" not in str(brought)
    a.patrol()
    assert a.found() == {("web", "backend")}

    both["spec"]["parentRefs"] = [own]
    a.put(both)
    assert a.sync("httproute").message == "deleted the copy"
    assert a.original("httproute")["status"]["parents"] == [kept]
    assert a.copy_of("service") is None


def test_a_gateway_that_leaves_the_policy_is_a_refusal(world, a, routed):
    a.put(route(a.domain))
    a.sync("httproute")
    copy = a.copy_of("httproute")
    world.allow(gateways=["infra/other"])
    for _ in "12":
        a.patrol()
    assert (a.notice("httproute")[:17], a.copy_of("httproute")) == ("GatewayNotAllowed", copy)


def test_routes_and_ingresses_share_one_arbitration(world, a, b, routed):
    a.put(route(f"*.one.{world.shared_domain}"))
    assert a.sync("httproute").verdict == "done"
    b.add(body=spec(f"x.y.one.{world.shared_domain}"))
    assert b.down().reason == "HostTaken"
    for name in ("n1", "n2", "n3"):
        host = f"{name}.{world.shared_domain}"
        a.put(route(host, name=name))
        b.add(name, spec(host))
        at_once(world, f"{a.name}/default/httproute/{name}", b.key(name))
        for _ in "12":
            a.sync("httproute", name)
            b.down(name)
        assert [a.copy_of("httproute", name), b.copy(name)].count(None) == 1


def test_without_gateways_routes_are_ignored_and_that_is_said_once(world, a, gateway_api):
    a.put(route(a.domain), route(a.domain, name="second"))
    a.patrol()
    assert [code for code, _ in a.findings()] == ["ignored"]
    assert (a.sync("httproute").reason, a.copy_of("httproute")) == ("ignored", None)
