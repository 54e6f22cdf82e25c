"""What format 1 stored must open in every later release. Never edit the files in `1/`.

`redis.json` is the demo's Redis, with its worker frozen and one route overwritten.
"""

import json
from functools import partial
from pathlib import Path

import pytest

from tasks.gateway.publish.reconciler import NO_LEADER
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.tasks import RECONCILE
from tasks.runtime.values.objects import REVISIONS
from tasks.volumes.annotations import job_of
from tasks.volumes.recreation.backups import read_backups
from tests.support.waiting import eventually

STORED = Path(__file__).parent / "1"
STORED_AT = 1_798_192_460.0
CONTROLLER = "example.com/edge"
# Settings that the stored results belong to. With no leader, nothing is checked or patrolled.
ETCD = {"clusters": [{"name": "sandbox", "endpoints": ["http://127.0.0.1:45479"]}]}
TENANTS = {"clusters": [{"name": "acme", "kubeconfig": "absent", "domains": ["acme.example"]}]}


@pytest.fixture
def restored(restore_redis):
    return partial(restore_redis, STORED / "redis.json", gateway={"controllers": [CONTROLLER]})


def test_status_reads_every_systems_results(restored, monkeypatch):
    fleet = restored(etcd=ETCD, tenants=TENANTS)
    monkeypatch.setattr(
        "tasks.runtime.values.clock.now", lambda: STORED_AT
    )  # an old result is shown as unknown
    shown = fleet.invoke("status").stdout
    for text in (
        "2 done",
        "example.com/edge: revision 1, 3 objects",
        "1 tenant: 1 healthy",
        "sandbox: RequestWatchProgress unsupported, 4 findings",
        "4 Services on 3 nodes: 1 error, 2 warnings, 1 silenced",
        "The host login.bank.example is not allowed",
    ):
        assert text in shown


def test_the_gateway_snapshot_is_whole(restored):
    snapshot = Snapshot(restored().runtime.store, CONTROLLER)
    found = {where: rest for where, *rest in snapshot.with_copies(snapshot.addresses())}
    assert len(found) == 3
    for intent, copy in found.values():
        assert intent.verdict["uid"] == intent.note.uid == copy["metadata"]["uid"]
    assert found["HTTPRoute/storefront/web"][0].note.repairs == 1
    assert snapshot.gateways()["Gateway/storefront/edge"].startswith("Service/storefront/")


def test_a_worker_runs_the_queued_message(restored):
    fleet = restored()
    # As if Redis had not restarted since: a verdict from before a restart is never written.
    store = fleet.runtime.store
    verdicts = store.key("gateway", "verdicts", CONTROLLER)
    for where, text in store.redis.hgetall(verdicts).items():
        store.redis.hset(verdicts, where, json.dumps({**json.loads(text), "run": store.run_id()}))
    fleet.processes.start("worker")
    key = f"HTTPRoute/storefront/cart@{CONTROLLER}"
    answers = eventually(lambda: fleet.runtime.ledger.answers(RECONCILE, [key], since=0))
    assert answers[key].message == NO_LEADER.message, "it got as far as the write"


def test_a_statefulsets_record_and_job_are_whole(kube, namespace):
    text = (STORED / "record.json").read_text()
    stored = json.loads(text.replace('"namespace": "default"', f'"namespace": "{namespace}"'))
    kube.create(REVISIONS, stored)
    (record,) = read_backups(kube, namespace, "db")
    assert record.predecessor == stored["data"]["statefulSet"]
    assert record.templates[0]["spec"]["resources"]["requests"] == {"storage": "50Gi"}
    assert (len(record.dependents), record.successor) == (3, None)
    job = job_of(record.predecessor)
    assert (job.phase, job.request) == ("done", {"size.kubetend.io/data": "20Gi"})
