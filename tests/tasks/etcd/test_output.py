"""The documented JSON, on plain values."""

import json
from collections import Counter
from pathlib import Path

from tasks.etcd.api_server import Scrape, View
from tasks.etcd.health.cluster import ClusterState
from tasks.etcd.model import Comparison, Endpoint
from tests.support.golden import assert_golden
from tests.tasks.etcd.health.test_judging import GIB, NOW, cluster

GOLDEN = Path(__file__).parent / "golden"


def assert_pinned(name, document):
    assert_golden(GOLDEN / name, json.dumps(document, indent=1) + "\n")


def test_a_cluster_in_trouble():
    full = {"db_bytes": 2 * GIB, "alarms": ["NOSPACE"]}
    a, b = cluster("abc", "ab", active_peers=["a", "b"], b=full)
    endpoints = [
        a.model_copy(update={"version": "3.5.12"}),
        b,
        Endpoint(url="http://c", error="connection refused", checked_at=NOW),
    ]
    report = ClusterState("main", endpoints, NOW, comparison=Comparison(diverged=["http://b"]))
    assert_pinned("cluster.json", report.as_json())


def test_through_the_api_server():
    def scrape(at, count):
        names = ("etcd_request_duration_seconds_count", "etcd_request_errors_total")
        totals = {"apiserver_storage_size_bytes": 2 * GIB, **dict.fromkeys(names, count)}
        return Scrape(at, totals, Counter(pods=3), Counter(pods=GIB))

    assert_pinned("api-server.json", View(scrape(0, 1), scrape(10, 5), {"etcd": False}).as_json())
