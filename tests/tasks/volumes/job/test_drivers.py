"""Drivers that fail, disks that are full, and jobs that get nowhere."""

import pytest

from tasks.runtime.values.objects import CLAIMS, PODS, STATEFUL_SETS, labels_of
from tasks.volumes import survey
from tasks.volumes.annotations import ALLOW_RESTART, IN_PROGRESS, MODIFIED_UNDER, job_of
from tasks.volumes.tasks import RECONCILE
from tests.support.waiting import eventually
from tests.support.writes import intercept
from tests.tasks.volumes.database import GROW, KEEP
from workers.sandbox.csi import HOLD, PARAMETER
from workers.sandbox.kubelet import READY
from workers.sandbox.samples import claim_template

RESTART = {**GROW, **KEEP, ALLOW_RESTART: "true"}


@pytest.fixture(autouse=True)
def _events_at_once(monkeypatch):
    monkeypatch.setattr(survey, "_EVENTS_AFTER", -1)


@pytest.fixture
def failing(database, storage_class):
    def make(parameters, replicas=1, **settings):
        template = claim_template("data", storageClassName=storage_class(**parameters))
        return database(**settings).create(template, replicas=replicas)

    return make


@pytest.mark.parametrize(
    ("parameters", "code", "words"),
    [
        ({"controllerError": "Internal"}, "driver-error", "pool does not answer"),
        ({"controllerError": "ResourceExhausted"}, "driver-error", "quota is used up"),
        ({"controllerError": "FailedPrecondition"}, "needs-detach", "expands offline only"),
        ({"nodeError": "Internal"}, "driver-error", "Permission denied"),
    ],
)
def test_the_drivers_words_are_shown_and_no_pod_is_restarted(
    database, failing, parameters, code, words
):
    db = failing(parameters)
    assert words in db.annotate(RESTART).run_to_finding(code).message
    assert [f.code for f in database(restart_grace=0).step().findings] == [code]
    status, report = db.status()
    assert (status, words in report["claims"][0]["driverError"]) == (1, True)
    assert "--allow-restart" not in str(report)
    assert db.uids() == db.original_uids


def test_a_node_that_calls_it_infeasible_over_and_over_is_not_restarted(database, failing):
    db = failing({"nodeError": "OutOfRange"}).annotate(RESTART)
    db.run(lambda outcome: outcome.findings)
    found = database(restart_grace=0).step().findings
    assert all("cannot be that large" in finding.message for finding in found)
    assert "ask for less" not in " ".join(f"{f.message} {f.action}" for f in found).lower()
    # A pass that sees the moment in which it is infeasible stops the job too.
    assert {"driver-error", "job-stopped"} >= {finding.code for finding in found} != set()
    assert db.uids() == db.original_uids


def test_a_driver_that_needs_a_detach_finishes_by_the_advice(failing):
    db = failing({"controllerError": "FailedPrecondition"}, replicas=2)
    db.ask("data=2Gi", "--keep-template", "--urgent").run_to_finding("needs-detach")
    assert "finished when next used" in db.scale(0).run().message
    db.scale(2)
    eventually(lambda: db.capacities() == ["2Gi", "2Gi"])


def test_without_the_right_to_read_events_a_stalled_job_says_so(
    database, storage_class, as_the_fleet
):
    template = claim_template(
        "data", storageClassName=storage_class(controllerError="ResourceExhausted")
    )
    db = database(fleet=as_the_fleet(stall_after="1ms", read_events=False)).create(
        template, replicas=1
    )
    db.annotate(GROW).run_to("changing")
    assert "Events could not be read" in db.run_to_finding("job-stalled").message


def test_a_mistyped_size_is_lowered_while_the_driver_still_retries(failing):
    db = failing({"controllerError": "Internal"}, replicas=2, cooldown="1h")
    db.ask("data=200Ti", "--yes").run_to_finding("driver-error")
    db.ask("data=2Gi").run(lambda _: db.requests() == ["2Gi", "1Gi"])
    for name in db.claims():
        db.annotate({f"{PARAMETER}controllerError": ""}, CLAIMS, name)
    db.run()
    db.assert_whole()
    assert db.capacities() == ["2Gi", "2Gi"]


def test_no_healthy_pod_is_restarted_while_a_peer_is_down(database, failing):
    db = failing({"offline": "true"}, replicas=2, restart_grace="1h")
    db.annotate(RESTART).run_to_finding("needs-restart")
    db.make_unready(1).hold(1)
    eager = database(restart_grace=0)
    eager.run_to("db-1 to be ready before restarting db-0")
    assert db.uids() == db.original_uids
    db.hold(1, on=False).annotate({READY: None}, PODS, "db-1")
    eager.run()
    assert (db.capacities(), len(db.events("RestartingPod"))) == (["2Gi", "2Gi"], 2)


def test_a_pod_is_restarted_once_even_if_that_does_not_help(failing):
    db = failing({"nodeDelay": "1h"}, restart_grace=0).annotate(RESTART)
    db.run_to("restarting db-0")
    eventually(lambda: db.uids().get("db-0") not in (None, db.original_uids["db-0"]))
    # As when the resizer starts over, which makes the wait look newer than the pod.
    db.annotate({MODIFIED_UNDER: db.uids()["db-0"]}, CLAIMS, "data-db-0")
    writes = intercept(db.fleet.runtime.kube)
    assert (db.step().verdict, writes) == ("wait", [])


def test_an_unready_pod_goes_first_and_passes_one_whose_node_is_slow(failing):
    db = failing({"nodeDelay": "1h"}, replicas=3).make_unready(2).annotate(GROW)
    db.run_to("volumes of db-2")
    assert db.requests() == ["1Gi", "1Gi", "2Gi"]
    db.make_unready(1).run(lambda _: db.requests() == ["1Gi", "2Gi", "2Gi"])
    db.step()
    assert db.requests()[0] == "1Gi", "a healthy pod still waits its turn"


def test_an_unbound_claim_is_changed_when_it_binds_and_holds_up_no_other(database, kube):
    db = database().create(replicas=1)
    metadata = {"namespace": db.namespace, "name": "data-db-1", "annotations": {HOLD: "1"}}
    kube.create(CLAIMS, {**claim_template(""), "metadata": metadata})
    db.change(STATEFUL_SETS, "db", {"spec": {"replicas": 2}})
    outcome = db.ask("data=2Gi").run_to("data-db-1 to be bound")
    assert (db.requests(), [f.code for f in outcome.findings]) == (
        ["2Gi", "1Gi"],
        ["claim-unbound"],
    )
    db.hold(1, on=False).run()
    assert db.capacities() == ["2Gi", "2Gi"]


def test_urgent_passes_the_queue_and_changes_all_claims_at_once(database):
    first = database("first", max_in_progress=1).create(replicas=1).annotate(GROW)
    first.run_to("started")
    db = database(fleet=first.fleet).create().hold(0, 1, 2)
    assert db.ask("data=2Gi").step().reason == "queued"
    db.ask("--urgent").run_to("changing")
    assert db.requests() == ["2Gi"] * 3
    db.hold(0, 1, 2, on=False).run()
    db.assert_whole()
    assert "kubetend.io/urgent" not in db.live()["metadata"]["annotations"]


def test_a_stalled_job_gives_up_its_slot_and_queues_for_its_next_pod(database):
    stuck = database("stuck", max_in_progress=1, stall_after="1ms").create(replicas=2).hold(0)
    stuck.annotate({**GROW, **KEEP}).run(lambda _: stuck.events("VolumesStalled"))
    patient = database("stuck", max_in_progress=1)
    status, report = patient.status()
    assert (status, report["findings"][0]["code"]) == (1, "job-stalled")
    assert IN_PROGRESS not in labels_of(stuck.live())

    other = database(fleet=patient.fleet).create(replicas=1).annotate({**GROW, **KEEP})
    assert other.step().message == "started"
    patient.hold(0, on=False).run_to("queued")
    other.run()
    assert (patient.run().findings, patient.capacities()) == ((), ["2Gi", "2Gi"])


def test_only_the_first_in_line_polls_and_the_next_is_woken(database, monkeypatch):
    fleet = database(max_in_progress=1).fleet
    a, b, c = (database(n, fleet).create(replicas=1).annotate({**GROW, **KEEP}) for n in "abc")
    outcomes = [fleet.run(RECONCILE, str(db.key)) for db in (a.hold(0), b.hold(0), c)]
    assert [outcome.delay for outcome in outcomes[1:]] == [10, 600]

    requests, send = [], fleet.runtime.kube.transport.send
    monkeypatch.setattr(
        fleet.runtime.kube.transport, "send", lambda *a, **k: requests.append(a) or send(*a, **k)
    )
    assert c.step().reason == "queued"
    assert len(requests) <= 7

    assert a.command("cancel").exit_code == 0
    fleet.run(RECONCILE, str(a.key))
    assert (job_of(b.live()).phase, job_of(c.live())) == ("running", None)
