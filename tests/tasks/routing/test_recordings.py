"""Every row that a real kube-proxy programmed must be the row that we predict."""

import gzip
import json
from pathlib import Path

import pytest

from tasks.routing.inventory import Inventory
from tasks.routing.nodes import Nodes
from tasks.routing.routes import routes_of
from tasks.routing.rules import categorize_endpoints
from tests.support.data import upstream
from tests.support.fleet import invoke

ROOTS = filter(None, (Path(__file__).parent / "recordings", upstream("kube-proxy")))
RECORDINGS = {meta.parent.name: meta.parent for root in ROOTS for meta in root.glob("*/meta.json")}
KINDS = ("internal", "external", "external_from_node")

each_recording = pytest.mark.parametrize("name", sorted(RECORDINGS))


def read(name, part):
    return gzip.decompress((RECORDINGS[name] / f"{part}.json.gz").read_bytes())


def key(row):
    return row["namespace"], row["service"], row["port"], row.get("family", "IPv4"), row["node"]


def recorded(name):
    rows = json.loads(read(name, "verdicts"))
    return {key(row): [row[kind] for kind in KINDS] for row in rows if row["internal"]}


def predicted(name, *flags):
    result = invoke("routing", "table", "-f-", "-ojson", *flags, stdin=read(name, "cluster"))
    assert result.exit_code == 0, result.stderr
    return {key(row): [outcome(row[kind]) for kind in KINDS] for row in json.loads(result.stdout)}


def outcome(route):
    return route and (route["endpoints"] if route["action"] == "forward" else route["action"])


@each_recording
def test_every_row_matches(name):
    expected = recorded(name)
    assert len(expected) > 500
    assert predicted(name) == expected


@each_recording
def test_categories_hold_what_was_programmed(name):
    inventory = Inventory(json.loads(read(name, "cluster"))["items"])
    nodes, expected = Nodes(inventory.nodes.values()), recorded(name)
    for service in inventory.services.values():
        for routes in routes_of(service, inventory.slices_of(service), nodes):
            for group, policy, _ in routes.answers:
                endpoints = routes.pools(group.node, group.profile)[0].endpoints
                found = categorize_endpoints(endpoints, policy, group.node, group.profile)
                port = routes.port
                row = expected[
                    service.namespace, service.name, port.name, port.family, group.node.name
                ]
                programmed = {address for way in row if isinstance(way, list) for address in way}
                assert {endpoint.address for endpoint in found.reachable} == programmed
                assert found.has_any == (row[0] != "reject")


def test_the_flag_overrides_the_guess():
    assert read("1.26", "verdicts") != read("1.34", "verdicts")
    assert predicted("1.34", "--proxy-version=1.26") == recorded("1.26")
