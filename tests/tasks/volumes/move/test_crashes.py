"""Whatever is killed or stripped, and whenever, every acknowledged write survives."""

from contextlib import suppress

import pytest

from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    STATEFUL_SETS,
    VOLUMES,
    dig,
    is_terminating,
    uid_of,
)
from tasks.volumes.claims import is_bound
from tests.support.edits import edit
from tests.support.waiting import eventually
from tests.support.writes import Crash, intercept
from workers.sandbox.samples import claim_template

# The writes of one hold, in order. After each, the replica could be started by someone else.
HOLD = [
    ("patch Pod", 1),  # the finalizer
    ("create eviction", 1),
    ("create Pod", 1),  # the final copy
    ("patch PersistentVolume ", 1),  # the new disk is retained
    ("patch ControllerRevision", 1),  # the proof
    ("delete Pod", 1),
    ("patch PersistentVolume ", 2),  # the old one is reserved
    ("delete PersistentVolumeClaim", 1),  # the temporary one
    ("delete PersistentVolumeClaim", 2),
    ("patch PersistentVolumeClaim", 1),  # its protection
    ("create PersistentVolumeClaim", 1),
    ("patch PersistentVolume ", 3),  # the new one is bound
    ("patch PersistentVolume ", 4),  # the old one is kept
]


def run_to_write(db, action, count, then):
    """From the start of the hold."""
    worker = db.worker()

    def after(_number, taken):
        if taken.startswith(action) and sum(w.startswith(action) for w in writes) == count:
            then()

    writes = intercept(worker.kube, after=after)
    with suppress(Crash):
        db.run(worker=worker)
    assert sum(write.startswith(action) for write in writes) >= count, writes


def crash():
    raise Crash


def strip_and_let_it_write(db):
    """The replica gets as far as it can without us."""
    held = db.pods()["db-0"]
    db.strip()
    if not is_terminating(held):
        return

    def has_come_to_rest():
        pod, claim = db.pods().get("db-0"), db.claims().get("data-db-0")
        if not (pod and claim) or uid_of(pod) == uid_of(held):
            return False
        volume = db.volumes().get(claim["spec"].get("volumeName"))
        is_mountable = dig(volume, "spec", "claimRef", "uid") == uid_of(claim)
        return uid_of(pod) in db.writers.pods or (volume and not is_mountable)

    eventually(has_come_to_rest)


def test_a_crash_after_every_write(moving, sandbox):
    templates = claim_template("data"), claim_template("logs")
    db = moving().create(*templates, replicas=2).write(sandbox)

    db.move("data=512Mi", "logs=512Mi").crash_after_every_write()

    db.assert_moved("512Mi")
    assert db.most_down(2) == 1


@pytest.mark.parametrize(("action", "count"), HOLD)
def test_the_finalizer_is_stripped_after_each_write_of_a_hold(
    moving, sandbox, node, pod_template, action, count
):
    db = moving().create(replicas=1, template=pod_template(nodeName=node)).write(sandbox)
    db.annotate({"note": "ours"}, CLAIMS, "data-db-0").move("data=512Mi").run_to_stage("holding")

    # The pass that was under way goes on with what it had read.
    run_to_write(db, action, count, lambda: strip_and_let_it_write(db))

    db.assert_moved("512Mi")
    assert db.claims()["data-db-0"]["metadata"]["annotations"]["note"] == "ours"


def test_a_pod_that_starts_just_before_its_claim_is_deleted_loses_nothing(
    moving, sandbox, node, pod_template
):
    db = moving().create(replicas=1, template=pod_template(nodeName=node)).write(sandbox)
    db.move("data=512Mi").run_to_stage("switching")
    run_to_write(db, "delete Pod", 1, lambda: strip_and_let_it_write(db))

    db.assert_moved("512Mi")
    assert db.history.close().deleted().count("db-0") == 3, "it was stopped to restore its claim"


def test_a_second_shrink_is_fenced_although_the_old_disk_is_smaller_than_the_template(db):
    db.move("data=512Mi").run()
    assert db.command("move", "--release-old", "--yes").exit_code == 0
    db.old_disks = db.await_writes().disks()
    db.move("data=256Mi").run_to_stage("holding")

    run_to_write(db, "delete PersistentVolumeClaim", 2, crash)
    strip_and_let_it_write(db)
    assert (db.disks(), db.writers.lost()) == (db.old_disks, {})
    db.run()

    db.assert_moved("256Mi")


def test_a_strangers_claim_is_critical_and_deleting_it_brings_the_data_back(db):
    db.move("data=512Mi").run_to_stage("holding")
    run_to_write(db, "delete PersistentVolumeClaim", 2, crash)
    eventually(lambda: not db.claims())
    # It is too large for the reserved disk.
    stranger = claim_template("data-db-0", "5Gi")
    stranger["metadata"]["namespace"] = db.namespace
    stranger = db.kube.create(CLAIMS, stranger)
    eventually(lambda: is_bound(db.claims()["data-db-0"]))

    found = db.run_to_finding("claim-replaced")
    assert (found.severity, db.old_disks["data-db-0"] in found.message) == ("critical", True)
    for _ in range(3):
        db.step()
    assert is_terminating(db.pods()["db-0"]), "the replica does not start on the empty disk"
    assert db.status()[0] == 1
    db.kube.delete(CLAIMS, stranger)
    db.run()

    db.assert_moved("512Mi")


def test_a_hold_that_no_fleet_finishes_is_a_finding(db, clock):
    db.move("data=512Mi").run_to("copying the rest")
    assert db.status()[0] == 0
    clock.advance(180)
    exit_code, status = db.status()
    assert (exit_code, [f["code"] for f in status["findings"]]) == (1, ["replica-held"])
    assert "replica-held" in db.fleet.invoke("check", "volumes", "-n", db.namespace).stdout


@pytest.mark.parametrize("stage", ["copying", "holding", "switching"])
def test_deleting_the_set_and_its_claims_midway_deletes_no_data(db, stage):
    db.move("data=512Mi").run(lambda _: db.stage() == stage and db.own(CLAIMS))
    journal = db.folder() / "journal"
    db.kube.delete(STATEFUL_SETS, db.live())
    eventually(lambda: all(map(is_terminating, db.claims().values())))

    outcome = db.run()

    assert (outcome.verdict, "deleted" in outcome.message) == ("refused", True)
    eventually(lambda: not (db.pods() or db.own(PODS) or db.own(CLAIMS)))
    assert journal.exists()
    assert "old-disks-kept" in [finding.code for finding in outcome.findings]


def test_a_record_cannot_name_another_namespaces_volume(db):
    db.move("data=512Mi").run_to_stage("copying")
    volume = db.volumes()[db.old_disks["data-db-0"]]
    edit(
        db.kube,
        VOLUMES,
        volume,
        {"spec": {"claimRef": {"namespace": "default"}, "persistentVolumeReclaimPolicy": "Retain"}},
    )
    writes = intercept(db.fleet.runtime.kube)

    outcome = db.run()

    assert (outcome.verdict, "no longer reserved" in outcome.message) == ("failed", True)
    assert not any(write.startswith("patch PersistentVolume ") for write in writes)
