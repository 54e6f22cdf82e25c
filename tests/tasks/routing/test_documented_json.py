"""The JSON that programs read. Fields may be added, and sentences reworded."""

import json
from pathlib import Path

import pytest

from tests.support.golden import assert_golden
from tests.tasks.routing.objects import (
    answer,
    endpoint,
    endpoint_slice,
    node,
    pod,
    policy,
    service,
    three_nodes,
)

CLUSTER = [
    *three_nodes(),
    node("d"),
    service(internalTrafficPolicy="Local"),
    endpoint_slice(endpoint(1), endpoint(2, "b", "unready")),
    pod(ports=[80]),
    pod("cart", {"app": "cart"}, ()),
    service("idle", annotations={"routing.kubetend.io/silence": "all"}),
    endpoint_slice(owner="idle"),
    policy(selects={"app": "cart"}, egress=[{"ports": [{"port": 80}]}]),
]
FINDING = dict.fromkeys(["code", "severity", "silenced", "ports", "nodes", "policy"])
ROUTE = dict.fromkeys(["action", "endpoints", "rule", "nodes", "places"])
PATHS = dict.fromkeys(["internal", "external", "external_from_node"], ROUTE)
SIDE = dict.fromkeys(["allowed", "policies", "rules"])
PAIR = dict.fromkeys(["from", "to", "ports", "allowed", "asked"]) | {
    "egress": SIDE,
    "ingress": SIDE,
}
NAMED = dict.fromkeys(["namespace", "service"])
DOCUMENTED = {
    "audit": {
        "checked": None,
        "counts": dict.fromkeys(["error", "warning", "info", "silenced"]),
        "cluster": FINDING,
        "services": {**NAMED, "uid": None, "findings": FINDING},
    },
    "explain idle": {"proxied": None, "findings": FINDING},
    "explain web --from cart": {
        "findings": FINDING,
        "ports": {**PATHS, "endpoints": None, "skipped_slices": None},
        "from": {"pod": None, "node": None, "connections": PAIR},
    },
    "reach": PAIR,
    "reach --from cart --to web": PAIR,
    "table --node b": {**NAMED, **PATHS, "port": None, "node": None, "proxy_version": None},
    "what-if": {"single_points": None},
    "what-if --lose-node a": {"lost_nodes": None, "services": {**NAMED, "effect": None}},
}


def only(fields, value):
    if isinstance(value, list):
        return [only(fields, each) for each in value]
    if fields is None or value is None:
        return value
    return {name: only(inner, value[name]) for name, inner in fields.items() if name in value}


@pytest.mark.parametrize("command", DOCUMENTED)
def test_documented_fields_keep_their_values(command):
    found = only(DOCUMENTED[command], answer(CLUSTER, *command.split()))
    name = command.replace("--", "").replace(" ", "-")
    assert_golden(Path(__file__).parent / f"golden/{name}.json", json.dumps(found, indent=1) + "\n")
