"""Cases that others judged: netpol-analyzer's verdicts, and faults met on call."""

import gzip
import json

import pytest

from tests.support.data import recorded
from tests.support.fleet import invoke
from tests.tasks.routing.objects import as_list

ON_CALL = {
    "all-nodes-excluded-from-lb": ["load-balancer-no-node"],
    "all-replicas-on-one-node": [],
    "cluster-info-dump": ["no-endpoints"],
    "headless-no-ready-pod": ["headless-no-ready-pod"],
    "load-balancer-pending": ["load-balancer-pending"],
    "network-policy-denies-all": ["policy-blocks-port"],
    "reused-ip-terminating-first": ["no-ready-endpoints"],
    "selector-misses-pods": ["selector-mismatch"],
    "slice-left-after-selector-removed": ["slice-unmaintained", "stale-endpoint"],
    "target-port-name": ["slices-unusable"],
    "target-port-number": ["target-port-undeclared"],
}


def verdicts(path):
    return {case["name"]: case for case in json.loads(gzip.decompress(path.read_bytes()))}


def dumps(folder):
    return {name: next(folder.glob(f"{name}.*")) for name in ON_CALL}


def by_pair(rows):
    return sorted(rows, key=lambda row: (row["from"], row["to"]))


@pytest.mark.parametrize("case", recorded("cases/network-policy/cases.json.gz", verdicts))
def test_every_verdict_holds(case):
    result = invoke("routing", "reach", "-f-", "-ojson", stdin=json.dumps(as_list(case["items"])))
    assert result.exit_code == 0, result.stderr
    assert by_pair(json.loads(result.stdout)) == by_pair(case["allowed"])


@pytest.mark.parametrize("path", recorded("cases/on-call", dumps))
def test_audit_and_explain_name_the_cause(path):
    report = json.loads(invoke("routing", "audit", "-f", path, "-ojson").stdout)
    found = [finding for entry in report["services"] for finding in entry["findings"]]
    assert [finding["code"] for finding in found] == ON_CALL[path.stem]
    text = invoke("routing", "explain", "shop/web", "-f", path).stdout
    assert all(code in text for code in ON_CALL[path.stem])
