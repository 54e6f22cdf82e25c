"""Workers that die, stall or race, at every write of a job."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from tasks.runtime.values.objects import CLAIMS, STATEFUL_SETS, annotations_of, uid_of
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import job_of
from tasks.volumes.job.queue import Queue
from tasks.volumes.keys import CLAIM
from tasks.volumes.recreation.rules import PROVISIONAL, RETAIN_ALL, RETENTION
from tests.support.history import History
from tests.support.waiting import eventually
from tests.support.writes import Crash, intercept
from tests.tasks.volumes.database import GROW, RETUNE, most_pods_in_flight
from workers.sandbox.samples import claim_template

DELETE_BOTH = {RETENTION: {"whenDeleted": "Delete", "whenScaled": "Delete"}}


@pytest.fixture
def at_every_write(database):
    """Runs a trial for write 1, 2, 3 and so on, until the job has no such write."""
    fleet = database(max_in_progress=100).fleet

    def run(trial):
        def one(number):
            db = database(f"db{number:02}", fleet).create(replicas=2, **DELETE_BOTH)
            reached = trial(db.annotate(RETUNE), number)
            db.assert_whole()
            assert db.attributes()[:2] == ["gold", "gold"]
            assert db.template()["volumeAttributesClassName"] == "gold"
            return reached

        with ThreadPoolExecutor(4) as pool:
            for first in count(1, 4):
                if not all(list(pool.map(one, range(first, first + 4)))):
                    assert first > 16, "the job should make about twenty writes"
                    return

    return run


def test_a_crash_after_any_write(at_every_write):
    def trial(db, fatal):
        def crash(number, _action):
            if number == fatal:
                raise Crash

        worker = db.worker()
        writes = intercept(worker.kube, after=crash)
        with suppress(Crash):
            db.run(worker=worker)
        db.run()
        return len(writes) >= fatal

    at_every_write(trial)


def test_a_worker_that_stalls_before_any_write_until_another_has_finished(at_every_write):
    def trial(db, stalled):
        def stall(number, _action):
            if number == stalled:
                db.fleet.runtime.store.redis.delete(admission)
                db.run()
                db.scale(3)  # so that a stale spec would cost a claim

        admission = db.fleet.runtime.store.key("volumes", "admission")  # as if it had expired
        worker = db.worker()
        writes = intercept(worker.kube, before=stall)
        db.run(worker=worker)
        return len(writes) >= stalled

    at_every_write(trial)


@pytest.mark.parametrize("path", ["keep", "urgent", "restart", "stalled", "applied"])
def test_a_crash_after_every_write_of_the_other_paths(database, storage_class, sandbox, path):
    db = database(restart_grace=0, stall_after="1ms" if path == "stalled" else "1h")
    parameters = {"restart": {"offline": "true"}, "stalled": {"nodeDelay": "1s"}}.get(path, {})
    if path == "applied":
        sandbox.kubectl("apply", "-f-", stdin=db.manifest())
        db.await_up()
    else:
        db.create(claim_template("data", storageClassName=storage_class(**parameters)), replicas=2)
    flags = {
        "urgent": ["--urgent"],
        "restart": ["--allow-restart"],
        "applied": ["--no-keep-template"],
    }
    db.ask("data=2Gi", *flags.get(path, []))

    assert db.crash_after_every_write().verdict == "done"

    if path == "restart":
        db.original_uids |= {name: uid_of(pod) for name, pod in db.pods().items()}
    db.assert_whole(**({RETENTION: RETAIN_ALL} if path == "applied" else {}))
    assert db.capacities() == ["2Gi", "2Gi"]


def test_a_crash_after_every_write_to_a_lone_claim(database):
    db = database().create(replicas=2)
    db.key = ObjectRef(CLAIM, db.namespace, "data-db-1")
    assert db.ask("2Gi").crash_after_every_write().verdict == "done"
    assert db.capacities() == ["1Gi", "2Gi"]


def stall_before_create(db, meanwhile):
    """Runs a worker whose create of the new StatefulSet is sent only after `meanwhile`."""
    pending = [meanwhile]

    def stall(_number, action):
        if action.startswith("create StatefulSet") and pending:
            pending.pop()()

    worker = db.worker()
    intercept(worker.kube, before=stall)
    db.run(lambda _outcome: not pending, worker=worker)


def test_a_late_create_in_the_gap_of_the_next_job_is_corrected(database):
    db = database().create(replicas=1, **DELETE_BOTH).annotate(GROW)

    def next_job():
        db.run()
        db.scale(2).annotate({"size.kubetend.io/data": "3Gi"}).leave_absent()

    stall_before_create(db, next_job)
    outcome = db.run()

    assert "created again with other templates" in outcome.message
    assert {name: uid_of(c) for name, c in db.claims().items()}.items() <= db.original_uids.items()
    assert db.capacities() == ["3Gi", "3Gi"]
    assert db.live()["spec"]["replicas"] == 2
    assert db.live()["spec"][RETENTION] == DELETE_BOTH[RETENTION]


def test_a_late_create_after_the_owner_deleted_the_set_is_withdrawn(database, kube):
    db = database().create(replicas=1).annotate(GROW)

    def finish_and_delete():
        db.run()
        kube.delete(STATEFUL_SETS, db.live())
        eventually(lambda: db.uids() == {})

    stall_before_create(db, finish_and_delete)
    assert PROVISIONAL in annotations_of(db.live())
    assert "withdrew" in db.run().message
    eventually(lambda: db.live() is None and db.pods() == {})


@pytest.mark.parametrize(
    "moment",
    ["patch PersistentVolumeClaim", "create ControllerRevision", "releasing", "recreated"],
)
def test_a_set_that_its_owner_deletes_is_not_brought_back(database, sandbox, moment):
    db = database().create(replicas=2).annotate(GROW)
    if moment == "releasing":
        db.run_to("releasing its claims")
    elif moment == "recreated":
        db.run_to("created the new")
        db.crash_after("patch ControllerRevision")
    else:
        db.crash_after(moment)
    sandbox.kubectl("delete", "-n", db.namespace, "statefulset/db")
    outcome = db.run()
    assert (outcome.verdict, db.live()) == ("done", None)
    if moment in ("create ControllerRevision", "releasing"):  # it could have been our delete
        [finding] = outcome.findings
        assert finding.message in " ".join(db.command("status").output.split())
        sandbox.kubectl(*re.findall("`kubectl (.*?)`", finding.action)[1].split())
        outcome = db.run()
    assert (db.live(), db.records(), bool(outcome.findings)) == (None, [], False)


def test_a_backup_in_doubt_holds_no_slot_and_gives_way_to_a_new_set(database, kube):
    db = database(max_in_progress=1).create(replicas=1).annotate(GROW)
    db.run_to("releasing its claims")
    kube.delete(STATEFUL_SETS, db.live())
    db.run()
    with Queue(db.fleet.runtime).slot(db.key) as waiting:
        assert (len(db.records()), waiting) == (1, None)

    db.create(replicas=1).run()
    assert (db.records(), job_of(db.live())) == ([], None)


def test_workers_with_no_lock_between_them_finish_one_job(database, kube):
    """A duplicated task, or fleets that share no Redis."""
    db = database().create(**DELETE_BOTH)
    claims, sets = History(kube, CLAIMS, db.namespace), History(kube, STATEFUL_SETS, db.namespace)
    rivals = [database(), database(), db]
    db.annotate(RETUNE)
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda rival: rival.run().verdict, rivals))
    assert outcomes == ["done"] * 3
    db.run()
    db.assert_whole()
    assert most_pods_in_flight(claims.close()) == 1
    assert sets.close().deleted() == ["db"]
