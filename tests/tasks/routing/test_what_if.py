"""What-if, and the differences between kube-proxy's versions and modes."""

import pytest

from tasks.routing.model.services import HEADLESS_LABEL, PROXY_NAME_LABEL
from tests.tasks.routing.objects import (
    answer,
    endpoint,
    endpoint_slice,
    node,
    run,
    service,
    three_nodes,
)

NODES = [*three_nodes(), node("a2", "zone-a")]
HINTED = [
    endpoint(n, on, zones=[f"zone-{on[0]}"]) for n, on in enumerate(["a", "a", "a2", *"bbcc"])
]
LOCAL = {"externalTrafficPolicy": "Local", "externalIPs": ["192.0.2.1"]}
INTERNAL = {"internalTrafficPolicy": "Local"}
UPGRADE = "--proxy-version 1.28 --upgrade-proxy 1.29"


def on(*hosts):
    return [endpoint(number, host) for number, host in enumerate(hosts)]


@pytest.mark.parametrize(
    ("spec", "endpoints", "flags", "effect"),
    [
        ({}, on("a", "a"), "--lose-node a", "down"),
        ({}, on("a", "a2"), "--lose-node a", None),
        ({}, on("a", "a2"), "--lose-zone zone-a", "down"),
        ({}, on("a", "b"), "--lose-node a --lose-zone zone-b", "down"),
        ({}, [endpoint(1), endpoint(2, "b", "unready")], "--lose-node a", "down"),
        ({}, [endpoint(1, state="unready")], "--lose-node a", None),
        ({"clusterIP": "None"}, on("a"), "--lose-node a", "down"),
        (INTERNAL, on("a", "b"), "--lose-node a", None),
        (
            {"trafficDistribution": "PreferClose"},
            [*HINTED, endpoint(9, "b", zones=["zone-b"])],
            "--lose-node a",
            "overload",
        ),
        (LOCAL, on("a"), UPGRADE, "drops"),
        (LOCAL, on("elsewhere"), UPGRADE, "down"),
        ({}, on("a"), "--upgrade-proxy 1.36", None),
    ],
)
def test_effects(spec, endpoints, flags, effect):
    objects = [*NODES, service(**spec), endpoint_slice(*endpoints)]
    found = answer(objects, "what-if", *flags.split())["services"]
    assert [each["effect"] for each in found] == [effect] * bool(effect)
    assert run(objects, "what-if", *flags.split()).exit_code == (effect == "down")


def test_single_points():
    objects = list(NODES)
    for name, hosts in {"one": ["b", "b"], "two": ["a", "a2"], "safe": ["a", "c"]}.items():
        objects += [service(name), endpoint_slice(*on(*hosts), owner=name)]
    assert [tuple(each.values()) for each in answer(objects, "what-if")["single_points"]] == [
        ("node", "b", ["shop/one"]),
        ("zone", "zone-a", ["shop/two"]),
        ("zone", "zone-b", ["shop/one"]),
    ]


@pytest.mark.parametrize(
    ("spec", "mode", "internal", "external"),
    [
        (LOCAL, "nftables", "forward", "drop"),
        (LOCAL, "ipvs", "forward", "forward"),
        (LOCAL | INTERNAL, "ipvs", "forward", "forward"),
        (INTERNAL, "ipvs", "reject", None),
    ],
)
def test_a_node_without_a_local_endpoint(spec, mode, internal, external):
    objects = [*NODES, service(**spec), endpoint_slice(*on("a"))]
    (row,) = answer(objects, "table", "--node", "b", "--proxy-mode", mode)
    assert row["internal"]["action"] == internal
    assert (row["external"] and row["external"]["action"]) == external


@pytest.mark.parametrize(
    ("labelled", "label", "actions"),
    [
        (0, HEADLESS_LABEL, {"new": "forward"}),
        (0, PROXY_NAME_LABEL, {}),
        (1, HEADLESS_LABEL, {"new": "reject", "old": "reject"}),
        (1, PROXY_NAME_LABEL, {"new": "forward", "old": "reject"}),
    ],
)
def test_from_1_36_each_label_hides_one_kind(labelled, label, actions):
    objects = [service(), endpoint_slice(endpoint(1)), node("old"), node("new", version="v1.36.0")]
    objects[labelled]["metadata"].setdefault("labels", {})[label] = ""
    assert {row["node"]: row["internal"]["action"] for row in answer(objects, "table")} == actions
