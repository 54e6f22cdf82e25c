"""Leaders, workers and Flower as real processes, on the volumes job."""

import base64
import json
import signal
import subprocess
import urllib.request

import psutil
import pytest

from tasks.runtime.store.members import active_leader
from tasks.runtime.values.objects import CLAIMS, PODS
from tasks.volumes.annotations import job_of
from tasks.volumes.tasks import RECONCILE
from tests.support.history import History
from tests.support.waiting import all_gone, eventually
from tests.tasks.volumes.database import GROW, Database, most_pods_in_flight
from workers.local.fleet import KUBETEND, wait_for_flower
from workers.local.processes import free_port
from workers.sandbox.csi import HOLD


@pytest.fixture
def database(kube, make_fleet, namespace):
    return lambda **settings: Database(kube, make_fleet(systems=["volumes"], **settings), namespace)


def is_done(db, size="2Gi"):
    job = (live := db.live()) and job_of(live)
    return job and job.phase == "done" and size in job.request.values()


def test_one_command_grows_a_statefulset(database, kube, namespace):
    db = database(flower={"basic_auth": "oncall:secret"}).create()
    fleet, port = db.fleet, free_port()
    assert fleet.invoke("status").exit_code == 3
    assert "--standalone" in db.command("modify", "data=10Gi").stderr
    wait_for_flower(fleet.processes.start("flower", f"--port={port}"), f"http://127.0.0.1:{port}")
    fleet.start(workers=2)
    claims, pods = History(kube, CLAIMS, namespace), History(kube, PODS, namespace)

    result = fleet.shell("volumes", "modify", "-n", namespace, "statefulset/db", "data=10Gi")

    assert result.returncode == 0, result.stderr
    assert "db-2  data-db-2  done, 10Gi" in result.stderr
    db.assert_whole()
    assert most_pods_in_flight(claims.close()) == 1
    assert claims.deleted() + pods.close().deleted() == []
    db.scale(4)
    eventually(lambda: db.capacities() == ["10Gi"] * 4 and job_of(db.live()).phase == "done")
    reasons = {event["reason"] for event in db.events()}
    assert reasons == {"VolumesStarted", "ModifyingVolume", "VolumesModified"}
    eventually(lambda: "1 done" in fleet.invoke("status").stdout)
    assert len(json.loads(fleet.invoke("-o", "json", "status").stdout)["workers"]) == 2

    login = {"Authorization": "Basic " + base64.b64encode(b"oncall:secret").decode()}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/tasks", headers=login)

    def flower_shows_it():
        tasks = json.load(urllib.request.urlopen(request)).values()
        return any(str(db.key) in t["args"] and "done: Changed" in str(t["result"]) for t in tasks)

    eventually(flower_shows_it)


def test_a_standby_takes_over_and_a_leader_that_lost_the_lock_stops(database, sandbox):
    db = database().create(replicas=1)
    fleet = db.fleet.start(leaders=3)
    store = fleet.runtime.store

    def active(other_than=None):
        name = active_leader(store) or ""
        leaders = fleet.processes.named("leader")
        return next((p for p in leaders if f"-{p.pid}@" in name and p is not other_than), None)

    def connections(process):
        found = psutil.Process(process.pid).net_connections()
        return sum(c.status == "ESTABLISHED" and c.raddr.port == sandbox.api.port for c in found)

    first = eventually(active)
    eventually(lambda: connections(first) >= 3)
    watching = connections(first)
    first.send_signal(signal.SIGSTOP)
    second = eventually(lambda: active(other_than=first))
    first.send_signal(signal.SIGCONT)
    eventually(lambda: "no longer leading" in first.output() and connections(first) < watching)

    assert second.stop() == 0
    assert f"-{second.pid}@" not in (active_leader(store) or ""), "a clean stop frees the lock"
    eventually(active).kill()
    db.annotate(GROW)
    eventually(lambda: is_done(db))


def test_the_fleet_outlives_redis_and_its_own_workers(database, own_redis):
    db = database(redis_url=own_redis.url, worker={"lease": "3s", "concurrency": 2})
    fleet = db.fleet
    db.create(replicas=2).annotate(GROW).leave_absent()
    fleet.processes.start("leader")
    eventually(lambda: fleet.runtime.ledger.backlog(RECONCILE).queued)
    own_redis.client.flushall()  # while the StatefulSet is absent
    worker = fleet.processes.start("worker")
    eventually(lambda: is_done(db))
    db.assert_whole()

    db.annotate({HOLD: "1"}, CLAIMS, "data-db-1").annotate({"size.kubetend.io/data": "3Gi"})
    eventually(lambda: db.capacities()[0] == "3Gi")
    own_redis.process.kill()
    own_redis.process.start()
    db.annotate({HOLD: None}, CLAIMS, "data-db-1")
    eventually(lambda: is_done(db, "3Gi"))

    db.annotate({"size.kubetend.io/data": "4Gi"})
    eventually(lambda: fleet.runtime.ledger.backlog(RECONCILE).running, every=0.002)
    worker.kill()
    fleet.processes.start("worker")
    eventually(lambda: is_done(db, "4Gi"))
    db.assert_whole()


def test_two_fleets_on_separate_redis_servers(database, own_redis, kube, namespace):
    db = database().create()
    db.fleet.start()
    database(redis_url=own_redis.url).fleet.start()
    claims = History(kube, CLAIMS, namespace)
    db.annotate(GROW)
    eventually(lambda: is_done(db) and not db.records())
    db.assert_whole()
    assert most_pods_in_flight(claims.close()) == 1


def test_standalone_serves_one_object_and_resumes(database, kube, namespace):
    db = database().create(replicas=2).annotate({HOLD: "1"}, CLAIMS, "data-db-1")
    other = Database(kube, db.fleet, namespace, "other").create(replicas=1).annotate(GROW)
    args = [
        "volumes",
        "modify",
        "-n",
        namespace,
        "sts/db",
        "data=2Gi",
        "--standalone",
        "--no-keep-template",
    ]

    command = psutil.Popen([*KUBETEND, *args], env=db.fleet.env, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: db.capacities()[0] == "2Gi")
        children = command.children(recursive=True)
    finally:
        command.kill()
        command.wait()
    eventually(lambda: all_gone(children))

    db.annotate({HOLD: None}, CLAIMS, "data-db-1").leave_absent()
    result = db.fleet.shell(*args)

    assert result.returncode == 0, result.stderr
    db.assert_whole()
    assert other.capacities() == ["1Gi"]
