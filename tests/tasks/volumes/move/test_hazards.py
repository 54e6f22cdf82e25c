"""What is refused before anything changes, and what ends a move with the old disk intact."""

import json

import pytest

from tasks.runtime.values.objects import (
    BUDGETS,
    CLAIMS,
    NAMESPACES,
    NODES,
    PODS,
    QUOTAS,
    STATEFUL_SETS,
    STORAGE_CLASSES,
    dig,
    is_terminating,
    name_of,
)
from tests.support.edits import edit
from tests.support.waiting import eventually
from workers.sandbox.csi import DRIVER, HOLD, ZONE
from workers.sandbox.kubelet import READY
from workers.sandbox.samples import claim_template
from workers.sandbox.stats import USED

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def create(db, resource, name, spec):
    return db.kube.create(
        resource, {"metadata": {"namespace": db.namespace, "name": name}, "spec": spec}
    )


def stopped(db):
    outcome = db.run()
    assert (outcome.verdict, [f.code for f in outcome.findings]) == ("refused", ["job-stopped"])
    db.assert_unmoved()
    return outcome.message


def test_refusals_name_their_cause(moving, node, pod_template):
    block = claim_template("raw", volumeMode="Block")
    db = moving().create(
        claim_template("data"), block, replicas=2, template=pod_template(nodeName=node)
    )

    assert "raw block" in db.refusal("raw=512Mi")
    assert "Did you mean" in db.refusal("dta=512Mi")
    assert "no StorageClass 'standart'" in db.refusal("--storage-class", "data=standart")
    for words in (["data=+1Gi"], ["data=much"], [], ["512Mi"], ["data=1Gi", "--release-old"]):
        assert db.try_move(*words).exit_code == 2, words

    db.annotate({USED: "450Mi"}, CLAIMS, "data-db-0")
    assert "holds 450 MiB, which does not fit in 512Mi" in (said := db.refusal("data=512Mi"))
    assert "at least 563Mi" in said

    topology = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    elsewhere = {"metadata": {"name": db.namespace}, "provisioner": DRIVER}
    db.kube.create(STORAGE_CLASSES, {**elsewhere, "allowedTopologies": topology})
    assert "no disk in the zone" in db.refusal("--storage-class", f"data={db.namespace}")

    budget = create(db, BUDGETS, "all", {"maxUnavailable": 0, "selector": {}})
    assert "budget all allows no eviction" in db.refusal("data=600Mi")
    db.kube.delete(BUDGETS, budget)

    quota = create(db, QUOTAS, "disks", {"hard": {"requests.storage": "4500Mi"}})
    eventually(lambda: dig(db.kube.get(QUOTAS, db.namespace, "disks"), "status", "used"))
    assert "need 600Mi more, but quota disks has 404Mi" in db.refusal("data=600Mi")
    db.kube.delete(QUOTAS, quota)

    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-1"}}
    backup = create(db, PODS, "backup", pod_template(volumes=[volume])["spec"])
    assert "shared with pod backup" in db.refusal("data=600Mi")
    db.kube.delete(PODS, backup)

    db.make_unready(0)
    assert "while pod db-0 is not ready" in db.refusal("data=600Mi")

    operated = {"app.kubernetes.io/managed-by": "strimzi-cluster-operator"}
    db.change(CLAIMS, "data-db-1", {"metadata": {"labels": operated}})
    assert "data-db-1 belongs to strimzi" in db.refusal("data=600Mi")
    db.change(STATEFUL_SETS, "db", {"metadata": {"labels": operated}})
    assert "It belongs to strimzi" in db.refusal("data=600Mi")


def test_a_set_that_has_yet_to_roll_is_refused(moving):
    db = moving().create(replicas=1, updateStrategy={"type": "OnDelete"})
    db.change(
        STATEFUL_SETS, "db", {"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}
    )
    eventually(lambda: db.live()["status"]["observedGeneration"] == 2)
    assert "has yet to be rolled" in db.refusal("data=512Mi")


def test_the_mover_takes_the_workloads_place_and_identity_under_pod_security(
    moving, sandbox, node, pod_template, namespace, kube
):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.patch(NAMESPACES, kube.get(NAMESPACES, None, namespace), {"metadata": {"labels": labels}})
    anyone = pod_template({"securityContext": RESTRICTED})
    anyone["metadata"]["labels"] = {"app": "anyone"}
    unknown = moving(name="anyone").create(replicas=1, template=anyone)
    assert "one `runAsUser`" in unknown.refusal("512Mi")
    kube.delete(STATEFUL_SETS, unknown.live())
    eventually(lambda: not list(kube.list(PODS, namespace)) + list(kube.list(CLAIMS, namespace)))

    identity, tolerations = {"runAsUser": 999, "fsGroup": 999}, [{"operator": "Exists"}]
    placed = {"nodeName": node, "securityContext": identity, "tolerations": tolerations}
    template = pod_template({"securityContext": RESTRICTED}, **placed)
    db = moving().create(replicas=1, template=template).write(sandbox)
    db.move("512Mi").run_to("copying data-db-0")
    mover = eventually(
        lambda: db.step() and next((p for p in db.own(PODS) if "warm" in name_of(p)), None)
    )

    spec = mover["spec"]
    assert identity.items() <= spec["securityContext"].items()
    assert (node in json.dumps(spec["affinity"]), spec["tolerations"]) == (True, tolerations)
    assert mover["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert "app" not in mover["metadata"]["labels"], "no Service or budget may count it"
    assert (len(spec["containers"]), mover["metadata"].get("ownerReferences")) == (1, None)
    source = spec["volumes"][0]["persistentVolumeClaim"]
    assert source == {"claimName": "data-db-0", "readOnly": True}, "or fsGroup would alter it"

    (secret := db.folder() / "private").mkdir(0o000)
    (db.folder() / "lost+found").mkdir(0o000)
    assert "private" in stopped(db)
    secret.rmdir()
    db.move().run()
    db.assert_moved("512Mi")


def test_every_replica_is_measured_before_any_is_stopped(moving, sandbox):
    db = moving().create(replicas=2).write(sandbox)
    (db.folder("data-db-0") / "table").write_bytes(b"x" * 2**20)

    assert "measured first" in db.command("move", "1Mi", "--dry-run").stdout
    assert "data-db-0 holds 1" in stopped(db.move("1Mi"))

    assert db.uids() == db.original_uids
    assert db.status()[0] == 1
    assert "Cancelled" in db.command("cancel").stdout
    assert (db.step().findings, db.record()) == ((), None)


def test_data_that_outgrows_the_new_size_during_the_copy_brings_the_old_disk_back(db):
    db.move("1Mi").run_to_stage("holding")
    (db.folder() / "table").write_bytes(b"x" * 2**20)
    assert "does not fit" in stopped(db)


def test_a_disk_that_lands_in_another_zone_is_dropped(
    moving, sandbox, node, pod_template, storage_class
):
    db = moving().create(replicas=1, template=pod_template(nodeName=node)).write(sandbox)
    assert "another zone" in stopped(db.move("--storage-class", storage_class(zone="b")))


def test_a_mover_that_never_starts_ends_the_move_and_deletes_nothing(moving, sandbox, clock):
    db = moving(stall_after="1h").create(replicas=1).write(sandbox)
    db.move("512Mi").run_to_stage("holding")
    db.annotate({HOLD: "1"}, CLAIMS, "data-db-0")
    db.run(lambda _: any("final" in name_of(pod) for pod in db.own(PODS)))
    clock.advance(7200)
    db.run_to_stage("undoing")
    assert "did not start" in stopped(db)


def test_a_mover_that_is_killed_is_run_again(db):
    db.move("512Mi").run_to_stage("holding")
    db.annotate({HOLD: "1"}, CLAIMS, "data-db-0")
    db.run(lambda _: any("final" in name_of(pod) for pod in db.own(PODS)))
    (mover,) = (pod for pod in db.own(PODS) if "final" in name_of(pod))
    evicted = {"status": {"phase": "Failed", "message": "The node was low on memory."}}
    edit(db.kube, PODS, mover, evicted, "status")
    db.annotate({HOLD: None}, CLAIMS, "data-db-0").run()

    db.assert_moved("512Mi")
    assert "low on memory" in db.events("MoveSetBack")[0]["message"]


def test_the_hold_is_given_up_when_a_peer_falls(moving, sandbox):
    db = moving().create(replicas=2).write(sandbox)
    create(db, BUDGETS, "one", {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "db"}}})
    eventually(lambda: db.kube.get(BUDGETS, db.namespace, "one")["status"]["disruptionsAllowed"])
    db.move("512Mi").run_to("copying the rest")

    db.make_unready(0).run_to("waiting to stop db-1: pod db-0 is not ready")

    assert not is_terminating(db.pods()["db-1"])
    assert db.disks() == db.old_disks
    db.annotate({READY: None}, PODS, "db-0").run()
    db.assert_moved("512Mi")


def test_nothing_is_switched_on_a_node_that_does_not_answer(moving, sandbox, node, pod_template):
    db = moving().create(replicas=1, template=pod_template(nodeName=node)).write(sandbox)
    db.move("512Mi").run_to("stopping pod")
    unknown = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    edit(db.kube, NODES, {"metadata": {"name": node}}, unknown, "status")
    assert "is not ready" in stopped(db)


def test_a_disk_for_one_pod_only_is_copied_while_that_is_down(moving, sandbox):
    template = claim_template("data", accessModes=["ReadWriteOncePod"])
    db = moving().create(template, replicas=1).write(sandbox)
    assert "down for the whole copy" in db.command("move", "512Mi", "--dry-run").stdout

    db.move("512Mi").run()

    db.assert_moved("512Mi")
    for state in db.history.close().states():
        pods = [p for p in state.values() if '"claimName": "data-db-0"' in json.dumps(p)]
        assert sum(p["status"]["phase"] in ("Pending", "Running") for p in pods) <= 1


@pytest.mark.parametrize("stage", ["copying", "holding"])
def test_a_replica_that_is_scaled_away_keeps_its_disk(moving, sandbox, stage):
    db = moving().create(replicas=2).write(sandbox)
    db.move("512Mi").run(lambda _: db.stage() == stage and db.own(CLAIMS))
    db.change(STATEFUL_SETS, "db", {"spec": {"replicas": 1}})

    assert "No replica uses data-db-1" in db.run().message

    eventually(lambda: list(db.pods()) == ["db-0"])
    db.assert_tidy()
    assert db.capacities() == ["512Mi", "1Gi"]
