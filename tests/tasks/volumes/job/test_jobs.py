"""Jobs on a plain StatefulSet, against the real control plane."""

import json

import pytest

from tasks.runtime.errors import Denied
from tasks.runtime.kube.transport import api_error
from tasks.runtime.values.objects import BUDGETS, CLAIMS, PODS, QUOTAS, dig, uid_of
from tasks.volumes.annotations import ALLOW_RESTART, MODIFIED_AT
from tasks.volumes.tasks import RECONCILE, RESYNC
from tests.support.history import History
from tests.support.waiting import eventually
from tests.support.writes import intercept
from tests.tasks.volumes.database import GROW, RETUNE, most_pods_in_flight
from workers.sandbox.csi import HOLD
from workers.sandbox.kubelet import READY
from workers.sandbox.samples import claim_template


def test_several_templates_change_pod_by_pod_with_size_and_class_in_one_write(database, kube):
    db = database().create(claim_template("data"), claim_template("logs"), replicas=2)
    history = History(kube, CLAIMS, db.namespace)
    writes = intercept(db.fleet.runtime.kube)

    db.annotate({**GROW, **RETUNE, "size.kubetend.io/logs": "3Gi"}).run()

    db.assert_whole()
    assert db.capacities() == ["2Gi", "2Gi", "3Gi", "3Gi"]
    assert db.attributes() == ["gold", "gold", None, None]
    assert db.template()["volumeAttributesClassName"] == "gold"
    assert most_pods_in_flight(history.close()) == 1
    assert sum(write.startswith("patch PersistentVolumeClaim") for write in writes) == 4
    assert not any(write.startswith("patch Pod") for write in writes), "growth skips eviction"

    writes.clear()
    assert db.fleet.run(RESYNC, "*").message == "queued 1"
    assert db.step().verdict == "done"
    assert writes == []
    result = db.events("VolumesModified")[0]["message"]
    assert result in db.command("status").stdout
    assert "volumeClaimTemplates[logs].spec.resources.requests.storage to 3Gi" in result


def test_plan_shows_the_change_and_writes_nothing(database):
    db = database().create(replicas=2)
    before = db.live(), db.claims()

    table = db.command("plan", "data=20Gi")
    report = json.loads(db.command("plan", "data=20Gi", "-o", "json").stdout)["statefulSets"][0]

    assert table.stdout.splitlines()[1].split() == ["db-0", "data-db-0", "1Gi", "20Gi", "pending"]
    assert [claim["targetSize"] for claim in report["claims"]] == ["20Gi", "20Gi"]
    assert "needs no change" in db.command("plan", "data=1024Mi").stdout
    assert (db.live(), db.claims(), db.events()) == (*before, [])


def test_bad_requests_are_refused_before_any_write(database, attributes_class, storage_class):
    db = database().create(
        claim_template("data", "2Gi"), claim_template("wal", storageClassName="fixed"), replicas=1
    )
    before = db.live(), db.claims()
    for args, status, text in [
        (["data=1Gi"], 1, "would shrink data from 2Gi"),
        (["data=2G"], 1, "would shrink"),
        (["dta=4Gi"], 1, "Did you mean 'data'?"),
        (["data=4GB"], 2, "Write 4Gi"),
        (["data"], 2, "like data=20Gi"),
        (["data=3Gi", "data=4Gi"], 2, "two values"),
        ([], 2, "Say what"),
        (["wal=4Gi"], 1, "cannot expand"),
        (["--attributes-class=data=glod"], 1, "Did you mean 'gold'?"),
        ([f"--attributes-class=data={attributes_class(driver='x.io')}"], 1, "same driver"),
        (["--storage-class=data=nope"], 1, "no StorageClass 'nope'"),
        ([f"--storage-class=data={storage_class()}"], 1, "Create a VolumeAttributesClass named"),
    ]:
        result = db.command("modify", "--standalone", *args)
        assert (result.exit_code, text in result.stderr) == (status, True), result.stderr
    assert (db.live(), db.claims()) == before


def test_a_quota_that_fits_each_claim_but_not_all_is_refused(database, kube):
    db = database().create()
    metadata = {"namespace": db.namespace, "name": "disks"}
    kube.create(QUOTAS, {"metadata": metadata, "spec": {"hard": {"requests.storage": "5Gi"}}})
    eventually(lambda: dig(kube.get(QUOTAS, db.namespace, "disks"), "status", "used"))
    assert "need 3Gi more, but quota disks has 2Gi" in db.annotate(GROW).run().message
    assert db.capacities() == ["1Gi"] * 3


def test_a_bad_annotation_gets_one_event_and_no_retry(database):
    db = database().create(replicas=1).annotate({"size.kubetend.io/data": "4GB\x1b[2J"})
    for _ in range(3):
        assert db.fleet.run(RECONCILE, str(db.key)).verdict == "refused"
    assert dict(db.fleet.runtime.ledger.entries(RECONCILE))[str(db.key)].state == "refused"
    (event,) = db.events()
    assert "is not a Kubernetes quantity" in event["message"]
    status = db.command("status")
    assert (status.exit_code, "\x1b" in status.stdout + event["message"]) == (1, False)


def test_a_class_change_goes_through_the_attributes_class_of_that_name(
    database, storage_class, attributes_class
):
    fast = storage_class("fast")
    attributes_class("fast")
    db = database(keep_template=False).create(replicas=1)
    assert "do not move" in db.annotate({"storage-class.kubetend.io/data": fast}).run().message
    db.assert_whole()
    assert (db.attributes(), db.template()["storageClassName"]) == ([fast], fast)
    assert db.scale(2).step().message == "the volumes are as requested"


def test_capacity_that_the_driver_rounds_up_counts_as_done(database, storage_class):
    db = database().create(claim_template("data", storageClassName=storage_class(roundTo="4Gi")))
    db.annotate({"size.kubetend.io/data": "5Gi"}).run()
    db.assert_whole()
    assert db.capacities() == ["8Gi"] * 3


def test_an_infeasible_size_stops_the_job_until_less_is_asked(database, storage_class):
    template = claim_template("data", storageClassName=storage_class(maxSize="6Gi"))
    db = database().create(template, replicas=2)

    outcome = db.annotate({"size.kubetend.io/data": "10Gi"}).run()

    assert outcome.verdict == "refused"
    assert "more than this driver's limit of 6Gi" in outcome.message
    assert dig(db.claims()["data-db-1"], "spec", "resources", "requests", "storage") == "1Gi"
    assert "for more than 1Gi" in db.annotate({"size.kubetend.io/data": "1Gi"}).run().message
    db.annotate({"size.kubetend.io/data": "5Gi"}).run()
    db.assert_whole()
    assert db.capacities() == ["5Gi", "5Gi"]


def test_a_new_target_finishes_the_pod_in_flight_first(database, kube):
    db = database().create(replicas=2).annotate({HOLD: "1"}, CLAIMS, "data-db-1")
    history = History(kube, CLAIMS, db.namespace)
    db.annotate(GROW).run_to("volumes of db-1")

    db.annotate({"size.kubetend.io/data": "3Gi"}).run_to("volumes of db-1")
    db.annotate({HOLD: None}, CLAIMS, "data-db-1").run()

    db.assert_whole()
    assert db.capacities() == ["3Gi", "3Gi"]
    assert most_pods_in_flight(history.close()) == 1


def test_the_cooldown_delays_a_second_change(database):
    db = database(cooldown="1h").create(replicas=1)
    db.annotate(GROW).run()
    assert db.annotate({"size.kubetend.io/data": "3Gi"}).run_to("cools down").delay > 3000
    assert db.capacities() == ["2Gi"]
    db.annotate({MODIFIED_AT: "2020-01-01T00:00:00Z"}, CLAIMS, "data-db-0").run()
    assert db.capacities() == ["3Gi"]


def test_the_cap_is_counted_in_the_cluster(database):
    first = database("first", max_in_progress=1).create(replicas=1).annotate(GROW)
    # Another Redis prefix, as after a flush.
    second = database("second", max_in_progress=1).create(replicas=1).annotate(GROW)
    assert first.step().message == "started"
    assert "1 job in progress" in second.fleet.run(RECONCILE, str(second.key)).message
    assert "pending. Last pass: queued" in second.command("status").stdout
    first.run()
    second.run()
    second.assert_whole()


def test_a_pod_is_restarted_only_by_opt_in_and_within_its_budget(database, kube, storage_class):
    template = claim_template("data", storageClassName=storage_class(offline="true"))
    db = database(restart_grace=0).create(template, replicas=1).annotate(GROW)
    assert "see --allow-restart" in db.run_to_finding("needs-restart").action
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    budget = kube.create(
        BUDGETS, {"metadata": {"namespace": db.namespace, "name": "db"}, "spec": spec}
    )

    assert "disruption budget" in db.annotate({ALLOW_RESTART: "true"}).run_to("to restart").message
    assert db.uids() == db.original_uids
    kube.delete(BUDGETS, budget)
    db.run()

    assert db.capacities() == ["2Gi"]
    assert uid_of(db.pods()["db-0"]) != db.original_uids["db-0"]
    assert len(db.events("RestartingPod")) == 1


def test_growth_does_not_wait_for_a_pod_that_a_full_disk_has_crashed(database):
    db = database().create(replicas=2).annotate({READY: "false"}, PODS, "db-0")
    db.annotate({**GROW, "kubetend.io/evict-leaders": "true"}).run()
    db.assert_whole()


def test_eviction_asks_waits_modifies_releases_and_awaits_readiness(database):
    db = database().create(replicas=2).annotate(RETUNE)
    db.answers_evictions = False
    db.run_to("leaders of db-0")
    assert "leaders of db-0" in db.step().message
    assert (db.asked(), db.attributes()) == (["db-0"], [None, None])

    db.annotate({READY: "false"}, PODS, "db-0")
    eventually(lambda: db.live()["status"].get("readyReplicas") == 1)
    db.answers_evictions = True
    db.run_to("db-0 to be ready")
    assert (db.asked(), db.attributes()) == ([], ["gold", None])

    db.annotate({READY: None}, PODS, "db-0").run()
    db.assert_whole()


@pytest.mark.parametrize("ending", ["timeout", "failure", "cancel", "annotation removed"])
def test_eviction_is_released_however_the_job_ends(database, attributes_class, ending):
    db = database(eviction_timeout="1ms" if ending == "timeout" else "1h").create(replicas=2)
    request = "attributes-class.kubetend.io/data"
    db.annotate({**RETUNE, request: attributes_class(infeasible="no such IOPS")})
    db.answers_evictions = ending == "failure"
    db.run_to("leaders of db-0")
    if ending == "cancel":
        assert "Cancelled" in db.command("cancel").stdout
        assert db.asked() == []
    elif ending == "annotation removed":
        db.annotate({request: None})

    message = {"timeout": "did not answer", "failure": "no such IOPS"}.get(ending, "Cancelled")
    assert message in db.run().message
    assert message in db.step().message, "it stays ended"
    assert (db.asked(), db.attributes()) == ([], [None, None])
    assert uid_of(db.live()) == uid_of(db.original)


def test_the_denial_of_an_api_server_that_is_starting_does_not_stop_a_job(database):
    db = database().create(replicas=1).annotate(GROW)
    worker = db.worker()

    def deny(_number, action):
        if action.startswith("patch PersistentVolumeClaim"):
            raise api_error(action, 403, {"message": 'User "fleet" cannot patch resource'})

    intercept(worker.kube, before=deny)
    with pytest.raises(Denied):
        db.run(worker=worker)
    db.run()
    db.assert_whole()


def test_a_pause_holds_a_job_but_never_a_recreation(database):
    db = database().create(replicas=1).annotate(GROW)
    pause = db.fleet.runtime.pause
    pause.set(["volumes"], paused=True)
    assert "paused" in db.step().message
    pause.set(["volumes"], paused=False)
    db.leave_absent()

    pause.set(["volumes"], paused=True)
    db.run_to("paused")

    assert (db.template()["resources"]["requests"]["storage"], db.records()) == ("2Gi", [])
