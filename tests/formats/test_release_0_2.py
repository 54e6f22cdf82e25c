"""What 0.2.0 stored must open in every later release. Never edit the files in `1/0.2.0/`.

They are the Redis and the objects of a fleet with every system on, whose worker was frozen: after
growth on usage and git first, halfway through a job that recreates, and with one job queued.
"""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tasks.etcd.maintenance import job as maintenance
from tasks.gateway.publish.snapshot import Snapshot
from tasks.runtime.pause import Pause
from tasks.runtime.values.objects import CLAIMS, CONFIG_MAPS, STATEFUL_SETS, annotations_of, uid_of
from tasks.volumes.annotations import job_of
from tasks.volumes.claims import changes_of
from tasks.volumes.job.queue import Queue
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.usage import growth
from tasks.volumes.usage import reconciler as usage
from tasks.volumes.usage.disks import assess
from tests.support.waiting import eventually
from tests.tasks.volumes.database import Database
from workers.sandbox.csi import HOLD

STORED = Path(__file__).parent / "1" / "0.2.0"
STORED_AT = 1_798_560_335.0
OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each
    for each in json.loads((STORED / "cluster.json").read_text())
}
SETTINGS = {
    "gateway": {"controllers": ["example.com/edge"], "compute": ["example.com/computed"]},
    "etcd": {"clusters": [{"name": "sandbox", "endpoints": ["http://127.0.0.1:41039"]}]},
    "tenants": {"clusters": [{"name": "acme", "kubeconfig": "absent", "domains": ["a.example"]}]},
}


@pytest.fixture
def restored(restore_redis, monkeypatch):
    fleet = restore_redis(STORED / "redis.json", **SETTINGS)
    monkeypatch.setattr(
        "tasks.runtime.values.clock.now", lambda: STORED_AT
    )  # an old result is shown as unknown
    return fleet


def test_status_and_findings_read_every_systems_results(restored):
    shown = restored.invoke("status").stdout
    for text in ("2 in progress", "revision 1, 3 objects", "1 tenant: 1 healthy", "sandbox: "):
        assert text in shown
    found = json.loads(restored.invoke("findings", "-o", "json").stdout)["findings"]
    assert {each["system"] for each in found} >= {"gateway", "tenants", "etcd", "routing"}


def test_the_other_values_are_whole(restored):
    runtime = restored.runtime
    assert usage.stored(runtime).get("shop").data["uploads"].figures.used == 850 * 2**20
    assert Queue(runtime).keys() == ["statefulset/shop/queued"]
    assert maintenance.latest(runtime, "sandbox").dry_run
    assert len(Snapshot(runtime.store, "example.com/computed").computed_addresses()) == 2


def test_a_pause_still_holds(kube, namespace):
    stored = OBJECTS["ConfigMap", "kubetend-pause"]
    metadata = {"namespace": namespace, "name": "kubetend-pause"}
    kube.create(CONFIG_MAPS, {"metadata": metadata, "data": stored["data"]})
    assert Pause(kube, namespace).holds("etcd")


@pytest.fixture
def left(kube, make_fleet, namespace):
    """A running set with the annotations and claim sizes that 0.2.0 left on its namesake."""

    def marks(stored, live):
        return {
            key: value.replace(uid_of(stored), uid_of(live))
            for key, value in annotations_of(stored).items()
            if "kubetend.io/" in key and key != HOLD
        }

    def make(name):
        db = Database(kube, make_fleet(systems=["volumes"]), namespace, name).create(replicas=2)
        for claim_name, claim in db.claims().items():
            stored = OBJECTS[CLAIMS.kind, claim_name]
            spec = {"resources": stored["spec"]["resources"]}
            metadata = {"annotations": marks(stored, claim)}
            db.change(CLAIMS, claim_name, {"metadata": metadata, "spec": spec})
        eventually(lambda: db.capacities() == db.requests())
        return db.annotate(marks(OBJECTS[STATEFUL_SETS.kind, name], db.live()))

    return make


def test_a_job_that_began_as_a_recreation_ends_as_one(left):
    db = left("recreated")
    db.run()
    db.assert_whole()
    assert db.template()["resources"]["requests"] == {"storage": "2Gi"}


def test_a_job_that_had_not_begun_keeps_the_template(left):
    db = left("queued")
    db.run()
    assert (db.capacities(), uid_of(db.live())) == (["2Gi", "2Gi"], uid_of(db.original))


def test_a_set_that_the_old_policy_left_is_reported_and_not_recreated(left):
    db = left("committed")
    (finding,) = db.run().findings
    assert (finding.code, "install it anew" in finding.action) == ("depends-on-policy", True)
    assert uid_of(db.live()) == uid_of(db.original)


def test_the_record_of_growth_still_counts_and_new_replicas_catch_up(left, kube):
    db = left("fills").scale(3)
    (workload,) = db.groups()
    (assessment,) = assess(workload, {}, VolumesSettings(), STORED_AT)
    assert assessment.grown.file_systems["data-fills-0"] == (1_041_529_569, 10_000)
    assert assessment.disks[0].changes == changes_of(db.claims()["data-fills-0"]) != ()
    growth.grow(kube, workload, [assessment], lambda _key: None)
    db.run()
    assert db.capacities() == ["1280Mi"] * 3


def test_a_growth_that_was_stopped_goes_on_when_modify_is_run_as_advised(left):
    db = left("fills").scale(3)
    stopped = replace(job_of(db.live()), phase="stopped", message="A quota refused.")
    db.change(STATEFUL_SETS, db.name, {"metadata": stopped.metadata(db.live())})
    assert db.run().verdict == "refused"
    db.ask().run()
    assert (db.capacities(), uid_of(db.live())) == (["1280Mi"] * 3, uid_of(db.original))
