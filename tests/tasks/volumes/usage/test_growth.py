"""Growth on usage, through the real API server's node proxy and through a real Prometheus."""

import json
import time
from contextlib import suppress
from http import HTTPStatus
from itertools import count

import pytest

from tasks.runtime.objects import CLAIMS, NODES, STATEFUL_SETS, annotations_of
from tasks.volumes.annotations import job_of
from tasks.volumes.keys import Key
from tasks.volumes.tasks import SAMPLE
from tasks.volumes.usage import reconciler
from tests.support.systems import announce_settings
from tests.support.waiting import eventually
from tests.support.writes import Crash, intercept
from workers.local import binaries
from workers.local.processes import free_port
from workers.monitoring.server import serve
from workers.sandbox import samples, stats

MAX = {"max-size.kubetend.io/data": "10Gi"}
KUBELET = {"source": "kubelet", "timeout": 30}
BCRYPT_OF_SECRET = "$2b$04$FIXv9OoVxqtFzyNvwVu8s.LjSnvNfWhub3rAkZwhXNNRXzGQv8qHG"


@pytest.fixture
def on_a_node(kube, namespace, database):
    """Makes a running set of two 1Gi replicas, on a Node of its own."""
    nodes = []

    def make(name="db", annotations=MAX, fleet=None, usage=KUBELET, **settings):
        nodes.append(f"{namespace}-{name}")
        kube.create(NODES, stats.node(nodes[-1], f"192.0.2.{len(nodes)}"))
        template = samples.stateful_set(namespace, name)["spec"]["template"]
        template["spec"]["nodeName"] = nodes[-1]
        db = database(name, fleet, usage=usage, **settings)
        db.node = nodes[-1]
        return db.create(metadata={"annotations": annotations}, replicas=2, template=template)

    yield make
    for name in nodes:
        kube.delete(NODES, kube.get(NODES, None, name))


def use(db, amount, ordinal=0, **more):
    marks = {stats.USED: amount, **{getattr(stats, name.upper()): v for name, v in more.items()}}
    return db.annotate(marks, CLAIMS, f"data-{db.name}-{ordinal}")


def sample(db, worker=None):
    """The findings' severities, by code."""
    outcome = reconciler.run(worker or db.fleet.runtime, [], lambda _key: None)
    return {finding.code: finding.severity for finding in outcome.findings}


def is_growing(db):
    return bool((job := job_of(db.live())) and job.is_open)


def test_one_full_replica_grows_them_all_once_and_a_new_one_catches_up(on_a_node):
    db = use(on_a_node(), "700Mi")
    writes = intercept(db.fleet.runtime.kube)
    assert (sample(db), writes) == ({}, [])

    for ordinal in range(2):
        use(db, "850Mi" if ordinal else "1Mi", ordinal, reported_size="1Gi")
    sample(db)
    assert db.run().verdict == "done"
    assert db.capacities() == ["1280Mi"] * 2
    assert (db.uids(), db.template()["resources"]["requests"]) == (
        db.original_uids,
        {"storage": "1Gi"},
    )
    assert not [key for key in annotations_of(db.live()) if key.startswith("size.")]
    (event,) = db.events("GrowingOnUsage")
    assert event["message"] == "data-db-1 uses 87% of 973.4 MiB. Growing data to 1280Mi."

    # The kubelets go on reporting the old size, and Redis is emptied.
    redis = db.fleet.runtime.store.redis
    redis.delete(*redis.keys(db.fleet.runtime.store.key("*")))
    assert (sample(db), is_growing(db)) == ({"usage-unknown": "info"}, False)

    db.scale(3)
    sample(db)
    db.run()
    assert db.capacities() == ["1280Mi"] * 3

    use(db, "1200Mi", 1, reported_size=None)
    sample(db)
    assert job_of(db.live()).urgent
    db.run()
    assert db.capacities() == ["1600Mi"] * 3


def test_a_crash_after_any_write_grows_once(on_a_node):
    db = use(on_a_node(), "850Mi", reported_size="1Gi")
    for fatal in count(1):

        def crash(number, _action, fatal=fatal):
            if number == fatal:
                raise Crash

        worker = db.worker()
        intercept(worker.kube, after=crash)
        with suppress(Crash):
            sample(db, worker)
            db.run(worker=worker)
            break
    sample(db)
    assert (fatal > 2, is_growing(db), db.capacities()) == (True, False, ["1280Mi"] * 2)


def test_the_limit_holds_for_usage_and_for_every_other_request(on_a_node):
    db = use(on_a_node(annotations={"max-size.kubetend.io/data": "1100Mi"}), "900Mi")
    assert db.fleet.run(SAMPLE, "*").message == "sampled 2 claims, and started 1 job"
    db.run()
    assert db.capacities() == ["1100Mi"] * 2
    for used in ("910Mi", "920Mi"):
        assert [f.code for f in use(db, used).fleet.run(SAMPLE, "*").findings] == ["at-limit"]
    assert len(db.events("VolumeAtLimit")) == 1
    refused = db.command("plan", "data=2Gi")
    assert (refused.exit_code, "may not grow past 1100Mi" in refused.output) == (1, True)


def test_what_holds_growth_back_is_said(on_a_node):
    db = on_a_node(usage={**KUBELET, "budgets": {"standard": {"changes": 1}}})
    pause = db.fleet.runtime.pause
    pause.set(["volumes"], paused=True)
    sample(use(db, "850Mi"))
    assert not is_growing(db)
    pause.set(["volumes"], paused=False)
    sample(db)
    db.run()
    assert (sample(use(db, "1100Mi")), is_growing(db)) == ({"growth-held": "warning"}, False)
    assert "grow to 1600Mi in 23h" in db.fleet.invoke("volumes", "usage", "-n", db.namespace).stdout


def test_a_paced_job_hurries_and_a_cancelled_one_stays_cancelled(on_a_node):
    db = use(on_a_node().hold(0, 1), "850Mi", 1)
    sample(db)
    assert not job_of(db.live()).urgent
    sample(use(db, "970Mi", 1))
    assert job_of(db.live()).urgent
    assert db.command("cancel").exit_code == 0
    sample(db)
    assert (job_of(db.live()).phase, db.requests()) == ("cancelled", ["1Gi"] * 2)
    assert sample(db)["growth-held"] == "error"


def test_claims_that_have_not_opted_in_or_have_by_themselves(on_a_node):
    db = use(use(on_a_node(annotations={}), "850Mi"), "1Mi", 1, inodes_used="9900")
    assert sample(db) == {"filling": "warning", "out-of-inodes": "error"}
    db.annotate({"max-size.kubetend.io/dta": "2Gi"})
    assert sample(db)["growth-refused"] == "error"
    assert not is_growing(db)

    db.annotate({"kubetend.io/max-size": "5Gi", "kubetend.io/grow-by": "1Gi"}, CLAIMS, "data-db-0")
    sample(db)
    db.key = Key("persistentvolumeclaim", db.namespace, "data-db-0")
    db.run()
    assert db.capacities() == ["2Gi", "1Gi"]


def test_a_node_that_hangs_delays_no_other(on_a_node, kube):
    usage = {"source": "kubelet", "timeout": 4}
    stuck = use(on_a_node("hung", usage=usage), "900Mi")
    db = use(on_a_node(fleet=stuck.fleet), "900Mi")
    kube.patch(
        NODES, kube.get(NODES, None, stuck.node), {"metadata": {"annotations": {stats.HANGS: "1"}}}
    )
    settings = db.fleet.settings.volumes
    workloads = sorted(
        reconciler.find_workloads(kube, db.namespace), key=lambda w: w.key, reverse=True
    )
    order = [
        each.key.name for each, _ in reconciler.sample(db.fleet.runtime, workloads, settings, {})
    ]
    assert order == ["db", "hung"]
    assert eventually(lambda: (found := sample(db)) and is_growing(db) and found) == {
        "usage-unknown": "error"
    }
    assert not is_growing(stuck)


def test_the_command_works_with_no_fleet_and_forecasts_with_one(on_a_node, make_fleet, dead_port):
    db = use(on_a_node(), "487Mi")
    alone = make_fleet(redis_url=f"redis://127.0.0.1:{dead_port}")
    result = alone.invoke("volumes", "usage", "-n", db.namespace)
    assert result.exit_code == 0
    row = "data-db-0 1Gi 10Gi #####..... 50% .......... 0% - - grow at 80%"
    assert result.stdout.splitlines()[1].split()[1:] == row.split()
    assert "No fleet samples usage" in result.stderr

    for used in ("10Mi", "11Mi", "12Mi"):
        sample(use(db, used))
        time.sleep(1)  # the figures' times are in whole seconds
    announce_settings(db.fleet)
    shown = json.loads(db.fleet.invoke("volumes", "usage", "-n", db.namespace, "-ojson").stdout)
    first = shown["claims"][0]
    assert (shown["sampledByFleet"], first["usedBytes"]) == (True, 12 * 2**20)
    assert first["fullInSeconds"] > 0
    assert first["next"].startswith("grow at 80%, in about ")


def test_from_a_real_prometheus(on_a_node, kube, group, sandbox_settings, tmp_path):
    kubelet, port = free_port(), free_port()
    (password := tmp_path / "password").write_text("wrong\n")
    usage = {
        "source": "prometheus",
        "timeout": 30,
        "prometheus_url": f"http://127.0.0.1:{port}/",
        "prometheus_labels": {"cluster": 'our "own"'},
        "prometheus_user": "fleet",
        "prometheus_password_file": password,
    }
    db = use(on_a_node(usage=usage), "850Mi")
    assert "No answer from Prometheus" in db.fleet.run(SAMPLE, "*").message
    names = {
        "capacity_bytes": "capacityBytes",
        "used_bytes": "usedBytes",
        "available_bytes": "availableBytes",
    }

    def metrics():
        lines = [
            f'kubelet_volume_stats_{name}{{cluster="{cluster}",namespace="{db.namespace}",'
            f'persistentvolumeclaim="{volume["pvcRef"]["name"]}"}} {scale * volume[field]:e}\n'
            for volume in stats.volumes_on(kube, db.node)
            for name, field in names.items()
            for cluster, scale in ((r"our \"own\"", 1), ("another", 7))
        ]
        return HTTPStatus.OK, "".join(lines)

    serve("127.0.0.1", kubelet, {"/metrics": metrics})
    target = {"job_name": "kubelet", "static_configs": [{"targets": [f"127.0.0.1:{kubelet}"]}]}
    files = {
        "config.file": {"global": {"scrape_interval": "2s"}, "scrape_configs": [target]},
        "web.config.file": {"basic_auth_users": {"fleet": BCRYPT_OF_SECRET}},
    }
    for flag, content in files.items():
        (tmp_path / flag).write_text(json.dumps(content))
    group.spawn(
        "prometheus",
        [
            binaries.install(binaries.PROMETHEUS, sandbox_settings) / "prometheus",
            *(f"--{flag}={tmp_path / flag}" for flag in files),
            f"--storage.tsdb.path={tmp_path / 'samples'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ],
    )
    eventually(lambda: "HTTP 401" in db.fleet.run(SAMPLE, "*").message, every=0.3)
    password.write_text("secret\n")
    eventually(lambda: "started 1 job" in db.fleet.run(SAMPLE, "*").message, every=0.3)
    db.run()
    sample(db)
    assert (db.capacities(), is_growing(db)) == (["1280Mi"] * 2, False)
    assert (
        kube.get(STATEFUL_SETS, db.namespace, "db")["metadata"]["uid"]
        == db.original["metadata"]["uid"]
    )
