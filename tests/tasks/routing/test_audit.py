import pytest

from tasks.routing.model.services import SILENCE, TOPOLOGY_MODE
from tests.tasks.routing.objects import (
    audit_of,
    endpoint,
    endpoint_slice,
    node,
    service,
    three_nodes,
)

AUTO = {"annotations": {TOPOLOGY_MODE: "Auto"}}
CLOSE = {"trafficDistribution": "PreferClose"}
NODE_PORT = {
    "type": "NodePort",
    "externalTrafficPolicy": "Local",
    "ports": [{"name": "http", "port": 80, "nodePort": 30080}],
}
BALANCER = {**NODE_PORT, "type": "LoadBalancer", "ingress": [{"ip": "192.0.2.1"}]}


def spread(hosts, *, hinted=True):
    return [endpoint(n, on, zones=[f"zone-{on}"] * hinted) for n, on in enumerate(hosts)]


def findings(spec, endpoints, *more, nodes=None, minor=None):
    slices = [] if endpoints is None else [endpoint_slice(*endpoints)]
    report = audit_of([*(nodes or three_nodes()), service(**spec), *slices, *more], minor)
    return {f["code"]: f for entry in report["services"] for f in entry["findings"]}


@pytest.mark.parametrize(
    ("spec", "endpoints"),
    [
        ({}, [endpoint(1), endpoint(2, state="unready"), endpoint(3, state="draining")]),
        ({"clusterIP": "None"}, None),
        ({"type": "ExternalName", "externalName": "example.com", "clusterIP": ""}, None),
        ({"internalTrafficPolicy": "Local"}, spread("abc", hinted=False)),
        (CLOSE, spread("abbcc")),
        (AUTO, spread("abc")),
        ({"annotations": {TOPOLOGY_MODE: "Disabled"}}, [endpoint(1)]),
        ({}, [endpoint(1), endpoint(1)]),
    ],
)
def test_a_sound_service_has_no_finding(spec, endpoints):
    assert findings(spec, endpoints) == {}


@pytest.mark.parametrize(
    ("spec", "endpoints", "code", "words"),
    [
        ({}, [endpoint(1, state="unready")], "no-ready-endpoints", "of 1 endpoint, none is ready"),
        ({}, [endpoint(1, "z", "gone"), endpoint(1, "z")], "no-ready-endpoints", "hides a ready"),
        ({}, [], "no-endpoints", "has no endpoints"),
        ({}, None, "no-slices", "the dump is incomplete"),
        ({"selector": None}, None, "no-slices", "no selector"),
        ({"ports": [{"name": "web", "port": 80}]}, [endpoint(1)], "slices-unusable", "named web"),
        ({"clusterIP": "fd00::1"}, [endpoint(1)], "slices-unusable", "IPv4 addresses, not IPv6"),
        ({"internalTrafficPolicy": "Local"}, [endpoint(1)], "internal-local-drop", "(b and c)"),
        (NODE_PORT, [endpoint(1)], "external-local-drop", "No health check"),
        (BALANCER, [endpoint(1)], "external-local-balanced", "health check should"),
        (
            {**BALANCER, "externalIPs": ["192.0.2.9"]},
            [endpoint(1)],
            "external-local-drop",
            "2 nodes",
        ),
        (BALANCER, [endpoint(1, "lost")], "external-black-hole", "on every node"),
        ({}, [endpoint(1, state="draining")], "terminating-fallback", "3 nodes"),
        (AUTO, spread("ab", hinted=False), "hints-missing", "cannot cover 3 zones. Run 3"),
        (AUTO, spread("aaaabbbbccc", hinted=False), "hints-missing", "to their CPU. Run 12"),
        (AUTO, spread("abc", hinted=False), "hints-missing", "nothing here prevents them"),
        ({**AUTO, "selector": None}, [endpoint(1)], "hints-missing", "no selector"),
        ({"annotations": {TOPOLOGY_MODE: "AUTO"}}, [endpoint(1)], "hints-missing", "Auto and auto"),
        ({"trafficDistribution": "Near"}, [endpoint(1)], "hints-missing", "only PreferClose"),
        (CLOSE, [{**endpoint(1), "zone": None}], "hints-missing", "on a have no zone"),
        (CLOSE, [*spread("ab"), endpoint(9)], "hints-ignored", "Check 10.1.0.9:8080"),
        ({**CLOSE, "internalTrafficPolicy": "Local"}, spread("abc"), "hints-ignored", "Local"),
        (CLOSE, spread("ab"), "hints-fallback", "1 node (c)"),
        (CLOSE, spread("abbbbcccc"), "zone-overload", "zone-a has 1 of 9 ready endpoints"),
        (CLOSE, spread("abbbbcccc"), "zone-overload", "33% of the traffic, 3.0 times"),
        (
            {"annotations": {SILENCE: "no-endpoint"}},
            [endpoint(1)],
            "unknown-silence",
            "'no-endpoints'",
        ),
    ],
)
def test_each_fault_gives_one_finding_with_its_cause(spec, endpoints, code, words):
    found = findings(spec, endpoints)
    assert list(found) == [code]
    assert words in found[code]["message"]


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([*three_nodes(), node("d")], "Set it on d"),
        ([*three_nodes(), node("d", "zone-a", cpu="0")], "no allocatable CPU is reported by d"),
        ([node("a", "zone-a"), node("b", "zone-a")], "fewer than two zones"),
        ([*three_nodes(), node("d", "zone-a", cpu="16000m")], "in proportion to their CPU"),
        (
            [*three_nodes(), node("d", labels={"node-role.kubernetes.io/control-plane": ""})],
            "nothing here prevents them",
        ),
    ],
)
def test_missing_hints_are_traced_to_the_nodes(nodes, words):
    found = findings(AUTO, spread("abc", hinted=False), nodes=nodes)
    assert words in found["hints-missing"]["message"]


def test_hints_that_an_old_proxy_ignores():
    assert "before 1.31" in findings(CLOSE, spread("abc"), minor=30)["hints-ignored"]["message"]
    by_node = [endpoint(n, on, nodes=[on]) for n, on in enumerate("abc")]
    assert "from 1.34" in findings(CLOSE, by_node, minor=33)["hints-ignored"]["message"]
    assert findings(CLOSE, by_node, minor=34) == {}


def test_a_small_zone_is_not_overloaded_by_its_few_clients():
    nodes = [node("a", "zone-a", cpu="2"), node("b", "zone-b", cpu="16")]
    assert findings(CLOSE, spread("abbbbbbbb"), nodes=nodes) == {}


def test_conflicting_slices_are_named():
    stale = endpoint_slice(endpoint(1, state="gone"), name="stale")
    message = findings({}, [endpoint(1)], stale)["ambiguous-duplicate"]["message"]
    assert "stale and web-1 disagree about 10.1.0.1:8080" in message


def test_ports_share_a_finding_and_a_lone_one_is_named():
    ports = [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]
    assert findings({"ports": ports}, [])["no-endpoints"]["ports"] == ["admin", "http"]
    lone = findings({"ports": ports}, [endpoint(1)])["slices-unusable"]
    assert lone["message"].startswith("Port admin: ")
    dual = findings({"clusterIPs": ["10.96.0.1", "fd00::1"]}, [endpoint(1)])["slices-unusable"]
    assert dual["message"].startswith("Port http (IPv6): ")


@pytest.mark.parametrize(
    ("annotation", "errors"),
    [("no-ready-endpoints", 0), ("no-slices, No-Ready-Endpoints", 0), ("*", 0), ("no-slices", 1)],
)
def test_a_silenced_finding_is_kept_but_not_counted(annotation, errors):
    slices = endpoint_slice(endpoint(1, state="unready"))
    report = audit_of([node("a"), service(annotations={SILENCE: annotation}), slices])
    assert report["counts"] == {
        "critical": 0,
        "error": errors,
        "warning": 0,
        "info": 0,
        "silenced": 1 - errors,
    }


def test_nodes_without_a_zone_are_reported_once_where_zones_matter():
    def cluster(*objects):
        return [(f["nodes"], f["silenced"]) for f in audit_of(objects)["cluster"]]

    assert cluster(node("a"), service()) == []
    assert cluster(node("a"), service(**CLOSE)) == [(["a"], False)]
    assert cluster(*three_nodes(), node("x"), node("y")) == [(["x", "y"], False)]
    assert cluster(*three_nodes(), node("x", annotations={SILENCE: "all"})) == [(["x"], True)]
