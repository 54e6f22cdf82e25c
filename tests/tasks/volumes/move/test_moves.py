"""A move from the user's side."""

import json

from tasks.runtime.values.objects import CLAIMS, PODS, annotations_of, labels_of, owners_of
from tasks.volumes.annotations import IN_PROGRESS
from tasks.volumes.move.records import find_record
from tasks.volumes.tasks import RECONCILE, RESYNC
from tests.support.waiting import eventually
from tests.support.writes import intercept
from tests.tasks.volumes.move.moving import IMAGE
from workers.sandbox.samples import claim_template
from workers.sandbox.stats import USED


def codes(outcome):
    return [finding.code for finding in outcome.findings or ()]


def test_a_set_shrinks_one_replica_at_a_time_with_the_fleets_own_rights(
    moving, sandbox, as_the_fleet, node, pod_template
):
    db = moving().create(replicas=2, template=pod_template(nodeName=node)).write(sandbox)
    marks = {"labels": {"backup": "daily"}, "annotations": {"note": "ours", USED: "100Mi"}}
    db.change(CLAIMS, "data-db-1", {"metadata": marks})
    (db.folder() / "table").write_bytes(b"x" * 2**20)

    plan = db.command("move", "data=512Mi", "--dry-run").stdout
    assert plan.splitlines()[1].split() == [
        *("db-1", "data-db-1", "1Gi", "standard", "512Mi", "standard", "100", "MiB", "pending")
    ]
    for said in ("one at a time: db-1, then db-0", "old disks, 2Gi in all", "data's size to 512Mi"):
        assert said in plan
    assert db.record() is None

    outcome = db.move("data=512Mi").run(worker=as_the_fleet(**IMAGE).runtime)

    db.assert_moved("512Mi")
    assert db.most_down(2) == 1
    assert (db.folder() / "table").read_bytes() == b"x" * 2**20
    assert sorted(path.name for path in db.folder().iterdir()) == ["journal", "table"]
    claim = db.claims()["data-db-1"]
    assert (labels_of(claim)["backup"], annotations_of(claim)["note"]) == ("daily", "ours")
    assert [owner["kind"] for owner in owners_of(claim)] == ["StatefulSet"]
    assert (db.live()["spec"], db.live()["metadata"]["generation"]) == (db.original["spec"], 1)
    assert codes(outcome) == ["old-disks-kept"]
    assert "2 old disks, 2Gi in all" in outcome.findings[0].message
    assert "old-disks-kept" in db.fleet.invoke("check", "volumes", "-n", db.namespace).stdout
    exit_code, status = db.status()
    assert (exit_code, status["state"], status["claims"][1]["usedBytes"] > 2**20) == (
        0,
        "done",
        True,
    )

    writes = intercept(db.fleet.runtime.kube)
    assert db.fleet.run(RESYNC, "*").message == "queued 1"
    assert (db.step().verdict, writes) == ("done", [])
    assert "needs no move" in db.try_move("data=512Mi").stdout

    assert db.command("move", "--release-old").exit_code == 1, "it asks first"
    assert db.command("move", "--release-old", "--dry-run").exit_code == 0
    assert len(db.volumes()) == 4
    assert "Released 2 old disks" in db.command("move", "--release-old", "--yes").stdout
    eventually(lambda: db.volumes().keys() == set(db.disks().values()))
    assert (db.record(), codes(db.step()), db.writers.lost()) == (None, [], {})


def test_all_claims_of_a_pod_share_one_hold_and_leave_a_class_that_cannot_expand(moving, sandbox):
    templates = (claim_template(name, storageClassName="fixed") for name in ("data", "logs"))
    db = moving().create(*templates, replicas=1).write(sandbox)
    for request in (["data=2Gi"], ["data=1Mi"], ["--storage-class", "data=standard"]):
        assert "kubetend volumes move" in db.command("plan", *request).stderr

    db.move("data=2Gi", "logs=2Gi", "--storage-class", "data=standard").run()

    db.assert_moved("2Gi")
    assert [c["spec"]["storageClassName"] for c in db.claims().values()] == ["standard", "fixed"]
    assert db.history.close().deleted().count("db-0") == 1


def test_one_command_moves_with_a_temporary_fleet_and_shows_each_step(db):
    result = db.command("move", "512Mi", "--standalone", "--yes", "-o", "json")

    assert result.exit_code == 0, result.stderr
    assert json.loads(result.stdout)["statefulSets"][0]["state"] == "done"
    assert "Kept until you pass --release-old" in result.stderr
    assert "db-0  data-db-0  done, 512Mi standard, " in result.stderr
    db.assert_moved("512Mi")


def test_it_asks_first_and_needs_an_image(db, moving):
    off = moving(move={})
    assert "volumes.move.image" in off.refusal("data=512Mi")
    assert "volumes.move.image" in off.command("move", "data=512Mi", "--dry-run").stderr
    declined = db.command("move", "data=512Mi", "--standalone")
    assert (declined.exit_code, "pass --yes" in declined.stderr, db.record()) == (1, True, None)

    db.move("data=512Mi")
    assert "switched off" in off.step().message
    assert db.record().phase == "pending"


def test_no_floor_grows_a_shrunk_claim_back(moving, sandbox):
    db = moving().create(replicas=1).annotate({"size.kubetend.io/data": "4Gi"})
    db.run()
    db.ask("data=8Gi").run()
    db.write(sandbox).move("data=512Mi")
    assert "is being moved" in db.command("plan", "data=9Gi").stderr

    assert codes(db.run()) == ["old-disks-kept"], "nor is the larger template a finding"

    db.assert_moved("512Mi")
    db.annotate({"size.kubetend.io/data": "2Gi"}).run()
    assert db.capacities() == ["2Gi"], "a new request counts"


def test_cancel_needs_no_fleet_to_bring_the_replica_back_and_the_move_can_be_taken_up(db):
    db.move("data=512Mi").run_to("copying the rest")

    assert "Cancelled" in db.command("cancel").stdout
    eventually(lambda: db.pods() and db.uids()["db-0"] != db.original_uids["db-0"])
    db.await_writes()
    db.run()

    db.assert_unmoved()
    assert db.record() is None


def test_a_pause_stops_no_further_replica_and_leaves_none_down(moving, sandbox):
    db = moving().create(replicas=2).write(sandbox).move("data=512Mi")
    db.run_to("copying the rest")
    assert db.fleet.invoke("pause", "volumes").exit_code == 0

    db.run(lambda outcome: outcome.reason == "paused")

    db.assert_tidy()
    assert db.capacities() == ["1Gi", "512Mi"]


def test_a_move_waits_for_a_slot_and_holds_one(moving, database, sandbox):
    db = moving(max_in_progress=1).create(replicas=1).write(sandbox)
    other = database("cache", fleet=db.fleet).create(replicas=1)
    other.hold(0).annotate({"size.kubetend.io/data": "2Gi"}).run_to("started")

    assert db.move("data=512Mi").step().reason == "queued"
    other.hold(0, on=False).run()
    db.run_to_stage("copying")

    assert IN_PROGRESS in labels_of(find_record(db.kube, db.key).object)
    assert other.annotate({"size.kubetend.io/data": "3Gi"}).step().reason == "queued"
    assert db.fleet.run(RECONCILE, str(db.key)).verdict == "wait"


def test_a_pod_gives_up_its_leaders_before_it_is_stopped(db):
    db.answers_evictions = False
    db.move("data=512Mi", "--evict-leaders").run_to("evicting the leaders of db-0")
    assert "leaders" in db.step().message
    assert (db.asked(), db.uids()) == (["db-0"], db.original_uids)

    db.answer_evictions()
    db.run()

    db.assert_moved("512Mi")


def test_the_bytes_copied_come_from_the_movers_log(moving, sandbox, node, pod_template):
    db = moving().create(replicas=1, template=pod_template(nodeName=node)).write(sandbox)
    db.move("data=512Mi").run(lambda _: any("warm" in p["metadata"]["name"] for p in db.own(PODS)))
    eventually(lambda: [pod["status"]["phase"] for pod in db.own(PODS)] == ["Succeeded"])
    (mover,) = db.own(PODS)
    name = mover["metadata"]["name"]
    assert sandbox.disks.log_of(db.namespace, name).read_text().startswith("copied ")
    assert db.kube.last_log_line(mover, "mover").startswith("copied ")
