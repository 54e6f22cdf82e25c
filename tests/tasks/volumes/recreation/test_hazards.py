"""The ten ways in which recreating a StatefulSet has been seen to do harm."""

import json
import re
import subprocess
from functools import partial

import pytest

from tasks.runtime.values.objects import (
    CLAIMS,
    CONFIG_MAPS,
    PODS,
    REVISIONS,
    STATEFUL_SETS,
    dig,
    is_terminating,
    owners_of,
    uid_of,
)
from tasks.volumes.annotations import ALLOW_OWNED
from tasks.volumes.recreation import reconciler as recreation
from tasks.volumes.recreation.rules import RETAIN_ALL, RETAINED, RETENTION
from tests.support.edits import edit
from tests.support.history import History
from tests.support.waiting import eventually
from tests.support.writes import Crash, intercept
from tests.tasks.volumes.database import GROW
from workers.local import binaries
from workers.sandbox import samples

NEW_IMAGE = {"template": {"spec": {"containers": [{"name": "main", "image": "database:2"}]}}}


def test_1_back_to_back_jobs_never_orphan_a_set_that_is_still_adopting(database):
    db = database().create()

    def check_adopted(_number, action):
        if action.startswith("delete StatefulSet"):
            for pod in db.pods().values():
                assert [owner["uid"] for owner in owners_of(pod)] == [uid_of(db.live())]
            assert not any(map(owners_of, db.claims().values()))

    writes = intercept(db.fleet.runtime.kube, before=check_adopted)
    for size in range(2, 7):
        db.annotate({**GROW, "size.kubetend.io/data": f"{size}Gi"}).run_to("created the new")
    db.run()
    db.assert_whole()
    assert db.capacities() == ["6Gi"] * 3
    assert sum(write.startswith("delete StatefulSet") for write in writes) >= 5


def test_1_a_revision_that_the_controller_overlooked_gets_adopted(database, kube, monkeypatch):
    monkeypatch.setattr(recreation, "_NUDGE_EVERY", 0.5)
    db = database().create(replicas=1).annotate(GROW)
    db.run_to("changing")
    (revision,) = kube.list(REVISIONS, db.namespace)
    edit(kube, REVISIONS, revision, {"metadata": {"ownerReferences": None}})
    db.run()
    db.assert_whole()


def test_2_retention_delete_still_works_afterwards(database, kube):
    db = database().create(replicas=2)
    db.annotate(GROW).run()
    db.assert_whole()
    kube.delete(STATEFUL_SETS, db.live())
    eventually(lambda: db.uids() == {})


def test_3_a_scale_just_before_the_delete_and_the_first_ordinal_are_kept(database):
    retention = {"whenDeleted": "Delete", "whenScaled": "Delete"}
    db = database().create(replicas=1, ordinals={"start": 5}, **{RETENTION: retention})
    db.annotate(GROW).crash_after("create ControllerRevision")
    db.scale(2).run()
    db.assert_whole()
    assert (list(db.pods()), db.capacities()) == (["db-5", "db-6"], ["2Gi", "2Gi"])


def test_4_helm_keeps_its_fields(database, sandbox, sandbox_settings, tmp_path):
    db = database()
    program = binaries.install(binaries.HELM, sandbox_settings) / "helm"
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: db, version: 1.0.0}")

    def helm(size, **spec):
        manifest = samples.stateful_set(
            db.namespace, "db", samples.claim_template("data", size), **spec
        )
        (tmp_path / "templates" / "db.yaml").write_text(json.dumps(manifest))
        command = [program, "upgrade", "--install", "shop", tmp_path, "-n", db.namespace]
        return subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)

    assert helm("1Gi").returncode == 0
    assert "store's quota, stays behind" in db.await_up().command("plan", "data=2Gi").stdout
    assert "managed by Helm" in db.command("plan", "data=2Gi", "--no-keep-template").stderr
    result = db.annotate(GROW).run().message
    db.assert_whole(**{RETENTION: RETAIN_ALL})

    assert "Helm release shop, set volumeClaimTemplates[data].spec.resources" in result
    assert helm("1Gi").returncode != 0
    upgrade = helm("2Gi", replicas=4, **{RETENTION: {"whenDeleted": "Retain"}})
    assert upgrade.returncode == 0, upgrade.stderr


def test_5_a_partitioned_rollout_is_finished_first(database):
    db = database().create(replicas=2, updateStrategy={"rollingUpdate": {"partition": 2}})
    db.change(STATEFUL_SETS, "db", {"spec": NEW_IMAGE})
    db.annotate(GROW).run_to("finish the rollout")
    assert (db.capacities(), uid_of(db.live())) == (["2Gi", "2Gi"], uid_of(db.original))

    db.change(
        STATEFUL_SETS, "db", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}
    )
    assert db.run().verdict == "done"
    assert uid_of(db.live()) != uid_of(db.original)


def test_6_on_delete_does_not_block(database):
    db = database().create(replicas=2, updateStrategy={"type": "OnDelete"})
    db.change(STATEFUL_SETS, "db", {"spec": NEW_IMAGE})
    db.await_up().annotate(GROW).run()
    db.assert_whole()


def test_7_a_scaled_down_claim_grows_too(database):
    db = database().create(replicas=2).scale(1)
    db.annotate(GROW).run()
    db.assert_whole()
    assert "grows when mounted" in db.command("status").stdout
    db.scale(2)
    eventually(lambda: db.capacities() == ["2Gi", "2Gi"])


def test_8_a_pod_lost_in_the_gap_comes_back_on_its_claim(database, kube):
    db = database().create(replicas=2).annotate(GROW)
    db.leave_absent()
    kube.delete(PODS, db.pods()["db-1"])
    db.run()
    eventually(lambda: "db-1" in db.pods())
    assert uid_of(db.claims()["data-db-1"]) == db.original_uids["data-db-1"]


def test_8_a_set_that_another_applier_recreates_is_not_deleted_again(database, kube):
    db = database().create(replicas=2).annotate(GROW)
    db.leave_absent()
    manifest = samples.stateful_set(db.namespace, "db", replicas=2)
    manifest["metadata"]["annotations"] = GROW
    theirs = kube.create(STATEFUL_SETS, manifest)

    assert "created again with other templates" in db.run().message
    assert db.step().verdict == "refused"
    assert (uid_of(db.live()), db.uids(), db.records()) == (uid_of(theirs), db.original_uids, [])


@pytest.mark.parametrize("owner_survives", [True, False])
def test_9_only_an_owner_that_still_exists_is_restored(database, kube, namespace, owner_survives):
    owner = kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "operator"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "controller": True}
    references = [{**reference, "uid": uid_of(owner)}]
    db = database().create(replicas=1, metadata={"ownerReferences": references})
    assert "controlled by ConfigMap operator" in db.annotate(GROW).run().message
    history = History(kube, CLAIMS, namespace)
    db.annotate({ALLOW_OWNED: "true"}).leave_absent()
    if not owner_survives:
        kube.delete(CONFIG_MAPS, owner)
    db.run()
    db.assert_whole(**{RETENTION: RETAIN_ALL})
    assert dig(db.live(), "metadata", "ownerReferences") == (references if owner_survives else None)
    assert history.close().deleted() == []


@pytest.mark.parametrize("seen", [True, False])
def test_10_a_stripped_orphan_finalizer_costs_no_claim(database, kube, sandbox, seen):
    """`kubectl replace` strips it too. The set comes back once its deletion is known to be ours."""
    db = database().create(replicas=3).scale(2).annotate(GROW)
    claims = {name: uid_of(claim) for name, claim in db.claims().items()}

    def strip(_number, action):
        if action.startswith("delete StatefulSet"):
            if seen:
                db.step(db.worker())
            db.change(STATEFUL_SETS, "db", {"metadata": {"finalizers": None}})
            raise Crash

    def stop_the_collector(_number, action):
        """One that sees the finalizer at all may still orphan the pods."""
        if action.startswith("delete StatefulSet"):
            sandbox.controllers.kill()

    intercept((worker := db.worker()).kube, before=stop_the_collector, after=strip)
    try:
        with pytest.raises(Crash):
            db.run(worker=worker)
    finally:
        if not sandbox.controllers.running:
            sandbox.controllers.start()
    eventually(lambda: db.pods() == {})
    db.run()
    if not seen:
        [finding] = db.step().findings
        assert (finding.code, db.live()) == ("deleted-during-recreation", None)
        sandbox.kubectl(*re.findall("`kubectl (.*?)`", finding.action)[0].split())
        db.run()

    assert (db.live() is not None, db.records()) == (True, [])
    assert len(db.events("PodsRestarted")) == 1
    assert {name: uid_of(claim) for name, claim in db.claims().items()} == claims
    assert not any(map(is_terminating, db.claims().values()))


@pytest.mark.parametrize("change", ["cancel", "scale", "lost backup"])
def test_10_retention_is_put_back_if_the_set_changes_before_its_delete(database, kube, change):
    db = database().create(replicas=1).annotate(GROW)
    db.run_to("releasing its claims")
    assert db.live()["spec"][RETENTION] == RETAIN_ALL
    if change == "cancel":
        assert "Cancelled" in db.command("cancel").stdout
    elif change == "scale":
        db.scale(2)
    else:
        kube.delete(REVISIONS, db.records()[0].object)
    db.run_to("changed before")
    live = db.live()
    assert (uid_of(live), live["spec"][RETENTION]["whenDeleted"]) == (uid_of(db.original), "Delete")
    assert RETAINED not in live["metadata"]["annotations"]
    assert (db.run().verdict, db.records()) == ("done", [])


def test_10_a_sync_that_undoes_the_retention_delays_the_delete(database, sandbox):
    """The manifest applies without force throughout, and keeps its fields."""
    db = database(stall_after=0.001)
    apply = partial(sandbox.kubectl, "apply", "--server-side", "-f-")
    apply(stdin=db.manifest(annotations=GROW))
    db.await_up().run_to("releasing its claims")
    apply(stdin=db.manifest(annotations=GROW))

    assert "keeps setting whenDeleted back" in db.run_to_finding("recreation-stuck").message
    assert uid_of(db.live()) == uid_of(db.original)
    db.run()
    db.assert_whole(**{RETENTION: RETAIN_ALL})


@pytest.mark.parametrize("flags", [["--server-side"], []])
def test_10_a_deploy_that_asks_for_retain_meanwhile_is_not_undone(database, sandbox, flags):
    db = database()
    apply = partial(sandbox.kubectl, "apply", *flags, "-f-")
    apply(stdin=db.manifest(annotations=GROW))
    db.await_up().run_to("releasing its claims")
    apply(stdin=db.manifest(annotations=GROW, **{RETENTION: RETAIN_ALL}))

    db.run_to("changed before")
    assert db.live()["spec"][RETENTION] == RETAIN_ALL
    db.run()
    db.assert_whole(**{RETENTION: RETAIN_ALL})


def test_10_a_claim_left_from_the_days_of_delete_is_released_too(database):
    db = database().create(replicas=2).scale(1)
    db.change(STATEFUL_SETS, "db", {"spec": {RETENTION: RETAIN_ALL}})
    assert owners_of(db.await_up().claims()["data-db-1"])
    db.annotate(GROW).crash_after("create ControllerRevision")
    assert not any(map(owners_of, db.claims().values()))


def test_a_set_that_does_not_go_is_reported_after_stall_after(database):
    db = database(stall_after=0.001).create(replicas=1).annotate(GROW)
    db.crash_after("create ControllerRevision")
    db.change(STATEFUL_SETS, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    saved = db.records()[-1]
    db.kube.delete(STATEFUL_SETS, db.live(), propagation="Orphan")

    assert [finding.code for finding in db.step().findings] == ["recreation-stuck"]
    assert "recreation is not finished" in db.command("status").stdout
    assert recreation.resume(db.kube, db.live(), [saved], patience=3600).findings is None
    db.change(STATEFUL_SETS, "db", {"metadata": {"finalizers": None}})
