"""The Gateway API's own conformance cases, as far as they can be judged without a data plane."""

import json
import runpy
from functools import cache
from urllib.parse import urlsplit

import pytest

from tasks.gateway.check.reading import Reading
from tasks.gateway.check.traffic.trace import follow, parse_request
from tasks.runtime.operation import complete
from tasks.runtime.reading.reader import Reader
from tests.support.data import recorded, upstream

FOLDER = "cases/gateway-conformance"
CASES = recorded(
    FOLDER, lambda p: {c["name"]: c for c in json.loads((p / "cases.json").read_text())}
)


@cache
def certificates():
    return list(runpy.run_path(upstream(FOLDER, "base/certificates.py"))["objects"]())


def is_about(entry, wanted, namespace):
    reference = {"namespace": namespace, **(entry.get("parentRef") or entry["ancestorRef"])}
    return wanted.items() <= reference.items()


def assert_status(status, claim):
    holders = [status]
    if "listener" in claim:
        holders = [each for each in status["listeners"] if each["name"] == claim["listener"]]
    for name in ("parent", "ancestor"):
        if name in claim:
            holders = [
                e for e in status[f"{name}s"] if is_about(e, claim[name], claim["namespace"])
            ]
    if claim.get("notAccepted"):
        holders = holders if "parent" in claim else status["parents"]
        assert all(each["conditions"][0]["status"] == "False" for each in holders), claim
    elif "condition" in claim:
        found = [condition for each in holders for condition in each["conditions"]]
        assert any(claim["condition"].items() <= each.items() for each in found), (claim, found)
    elif "supportedKinds" in claim:
        kinds = {each["kind"] for each in holders[0]["supportedKinds"]}
        assert kinds >= set(claim["supportedKinds"]), claim
    else:
        (count,) = claim.keys() & {"attachedRoutes", "attachedListenerSets"}
        assert holders[0].get(count, 0) == claim[count], claim


def assert_request(analysis, sent):
    host = sent.get("host") or "192.0.2.1"
    headers = [f"{k}: {v}" for k, v in {"Host": host, **sent.get("headers", {})}.items()]
    url = f"{sent['scheme']}://{host.partition(':')[0]}:{sent['port']}{sent['path']}"
    trace = follow(analysis, parse_request(url, sent["method"], headers), sent["gateway"])
    expected = sent["expect"]
    assert trace.status == expected.get("status", 200), sent
    if "backend" in expected:
        assert [each.key.path for each in trace.backends] == [expected["backend"]], sent
    if "location" in expected:
        to = urlsplit(trace.location)
        port = to.port or {"http": 80, "https": 443}[to.scheme]
        found = {"scheme": to.scheme, "host": to.hostname, "port": port, "path": to.path}
        assert expected["location"].items() <= found.items(), sent


@pytest.mark.parametrize("case", CASES)
def test_conformance(case, tmp_path):
    (tmp_path / "certificates.json").write_text(json.dumps(certificates()))
    paths = [upstream(FOLDER, "base/manifests.yaml"), tmp_path, upstream(FOLDER, case["manifest"])]
    reading = Reading(reader := Reader(None, files=paths))
    complete(reader.read())
    result = reading.report()
    objects = {(o["kind"], o["namespace"], o["name"]): o for o in result.as_json()["objects"]}
    for claim in case["status"]:
        assert_status(objects[claim["kind"], claim["namespace"], claim["name"]]["status"], claim)
    for sent in case["requests"]:
        assert_request(result.analysis, sent)
    # An API server accepts every one of these manifests.
    assert not [
        f for f in result.findings if f.code in ("invalid", "unknown-field", "rule-dropped")
    ]
