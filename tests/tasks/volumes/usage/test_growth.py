"""Growth on usage, through the real API server's node proxy and through a real Prometheus."""

import json
import time
from contextlib import suppress
from http import HTTPStatus
from itertools import count

import pytest

from tasks.runtime.values.objects import CLAIMS, NODES, PODS, QUOTAS, STATEFUL_SETS, annotations_of
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.tasks import SAMPLE
from tasks.volumes.usage import reconciler
from tests.support.systems import announce_settings
from tests.support.waiting import eventually
from tests.support.writes import Crash, intercept
from workers.local import binaries
from workers.local.processes import free_port
from workers.monitoring.server import serve
from workers.sandbox import samples, stats
from workers.sandbox.csi import HOLD, PARAMETER
from workers.sandbox.kubelet import INITIALISING

MAX = {"max-size.kubetend.io/data": "10Gi"}
WASTE = ("claim-unused", "mostly-empty")
KUBELET = {"source": "kubelet", "timeout": 30}
BCRYPT_OF_SECRET = "$2b$04$FIXv9OoVxqtFzyNvwVu8s.LjSnvNfWhub3rAkZwhXNNRXzGQv8qHG"


@pytest.fixture
def on_a_node(kube, namespace, database):
    """Makes a running set of two 1Gi replicas, on a Node of its own."""
    nodes = []

    def make(name="db", annotations=MAX, fleet=None, usage=KUBELET, claim=None, **settings):
        nodes.append(f"{namespace}-{name}")
        kube.create(NODES, stats.node(nodes[-1], f"192.0.2.{len(nodes)}"))
        template = samples.stateful_set(namespace, name)["spec"]["template"]
        template["spec"]["nodeName"] = nodes[-1]
        db = database(name, fleet, usage=usage, **settings)
        db.node = nodes[-1]
        data = samples.claim_template("data", **claim or {})
        return db.create(data, metadata={"annotations": annotations}, replicas=2, template=template)

    yield make
    for name in nodes:
        kube.delete(NODES, kube.get(NODES, None, name))


def use(db, amount, ordinal=0, **more):
    marks = {stats.USED: amount, **{getattr(stats, name.upper()): v for name, v in more.items()}}
    return db.annotate(marks, CLAIMS, f"data-{db.name}-{ordinal}")


def sample(db, worker=None):
    """The findings' severities, by code."""
    outcome = reconciler.run(worker or db.fleet.runtime, [], lambda _key: None)
    return {
        finding.code: finding.severity for finding in outcome.findings if finding.code not in WASTE
    }


def is_growing(db):
    return len({*db.requests(), *db.capacities()}) > 1


def usage_command(db):
    announce_settings(db.fleet)
    return db.fleet.invoke("volumes", "usage", "-n", db.namespace, "--fresh")


def test_one_full_replica_grows_them_all_once_and_a_new_one_catches_up(on_a_node, sandbox):
    db = use(on_a_node(), "700Mi")
    pod = db.live()["spec"]["template"]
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
    assert event["message"] == "data-db-1 uses 87% of 973.4 MiB. Growing it to 1280Mi."

    # The kubelets go on reporting the old size, and Redis is emptied.
    redis = db.fleet.runtime.store.redis
    redis.delete(*redis.keys(db.fleet.runtime.store.key("*")))
    assert (sample(db), is_growing(db)) == ({"usage-unknown": "info"}, False)

    db.replace(sandbox, annotations=MAX, replicas=3, template=pod)
    db.await_up().run()
    assert db.capacities() == ["1280Mi"] * 3

    use(db, "1200Mi", 1, reported_size=None)
    eventually(lambda: sample(db) is not None and is_growing(db), every=0.3)
    assert db.requests() == ["1280Mi", "1600Mi", "1280Mi"]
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
    assert [f.code for f in use(db, "970Mi").fleet.run(SAMPLE, "*").findings] == ["growth-held"]
    held = usage_command(db)
    assert (is_growing(db), held.exit_code, "paused" in held.stdout) == (False, 1, True)
    use(db, "850Mi")
    pause.set(["volumes"], paused=False)
    sample(db)
    db.run()
    assert (sample(use(db, "1100Mi")), is_growing(db)) == ({"growth-held": "warning"}, False)
    assert "grow to 1600Mi in 23h" in usage_command(db).stdout
    assert usage_command(use(db, "1210Mi")).exit_code == 1


@pytest.mark.parametrize("peer", ["stuck", "failed", "unbound", "cancelled"])
def test_no_peer_holds_a_full_disk_up(on_a_node, kube, peer):
    db = on_a_node()
    if peer == "unbound":
        metadata = {"namespace": db.namespace, "name": "data-db-2", "annotations": {HOLD: "1"}}
        kube.create(CLAIMS, {**samples.claim_template(""), "metadata": metadata})
        db.change(STATEFUL_SETS, "db", {"spec": {"replicas": 3}})
    else:
        fault = {f"{PARAMETER}maxSize": "1Gi"} if peer == "failed" else {HOLD: "1"}
        db.annotate(fault, CLAIMS, "data-db-1")
    sample(use(db, "850Mi"))
    db.run_to({"failed": "cannot change", "unbound": "to be bound"}.get(peer, "volumes of db-1"))
    if peer == "cancelled":
        assert db.command("cancel").exit_code == 0
    use(db, "1216Mi")
    eventually(lambda: sample(db) is not None and db.requests()[0] == "1600Mi", every=0.3)
    if peer == "failed":
        assert sample(use(db, "970Mi", 1))["growth-held"] == "error"


def test_the_step_is_the_filling_disks_and_unused_claims_stay(on_a_node):
    db = on_a_node().scale(4).scale(3)
    db.change(CLAIMS, "data-db-0", {"spec": {"resources": {"requests": {"storage": "6Gi"}}}})
    eventually(lambda: db.capacities()[0] == "6Gi")
    sample(use(db, "850Mi", 1))
    db.run()
    assert db.capacities() == ["6Gi", "1280Mi", "1280Mi", "1Gi"]

    use(db, "5Gi")
    eventually(lambda: sample(db) is not None and db.requests()[0] != "6Gi", every=0.3)
    db.run()
    assert db.requests() == ["7680Mi", "1280Mi", "1280Mi", "1Gi"], "nor do peers follow that one"


def test_under_a_tight_quota_the_fullest_claim_goes_first(on_a_node, kube):
    first = use(on_a_node("a"), "850Mi")
    db = use(use(on_a_node(fleet=first.fleet), "900Mi"), "970Mi", 1)
    metadata = {"namespace": db.namespace, "name": "disks"}
    kube.create(QUOTAS, {"metadata": metadata, "spec": {"hard": {"requests.storage": "4352Mi"}}})
    eventually(lambda: kube.get(QUOTAS, db.namespace, "disks")["status"].get("used"))
    assert sample(db) == {"growth-held": "error"}
    assert (first.requests(), db.requests()) == (["1Gi", "1Gi"], ["1Gi", "1280Mi"])
    held = usage_command(db)
    assert (held.exit_code, "its quota has only" in held.stdout) == (1, True)


@pytest.mark.parametrize(
    ("claim", "cause"),
    [({"storageClassName": "fixed"}, "cannot expand"), ({"volumeMode": "Block"}, "raw block")],
)
def test_what_can_never_grow_is_said_as_soon_as_it_opts_in(on_a_node, claim, cause):
    db = on_a_node(claim=claim)
    assert sample(db) == {"growth-refused": "error"}
    shown = usage_command(db)
    assert (shown.exit_code, cause in shown.stdout, "data-db-0" in shown.stdout) == (1, True, True)


def test_an_initialising_pods_ephemeral_volume_is_mounted(on_a_node, kube):
    db = on_a_node()
    volumes = [
        {
            "name": "db-9",
            "ephemeral": {"volumeClaimTemplate": {"spec": samples.claim_template("")["spec"]}},
        }
    ]
    spec = {"nodeName": db.node, "containers": [{"name": "c", "image": "c"}], "volumes": volumes}
    marks = {"kubetend.io/max-size": "5Gi", stats.USED: "970Mi"}
    metadata = {"namespace": db.namespace, "name": "job-db-9", "annotations": marks}
    kube.create(CLAIMS, {**samples.claim_template(""), "metadata": metadata})
    metadata = {"namespace": db.namespace, "name": "job", "annotations": {INITIALISING: "1"}}
    kube.create(PODS, {"metadata": metadata, "spec": spec})
    eventually(lambda: db.claims()["job-db-9"]["status"]["phase"] == "Bound")
    sample(db)
    db.key = ObjectRef("PersistentVolumeClaim", db.namespace, "job-db-9")
    db.run()
    assert db.status(kind="persistentVolumeClaims")[1]["claims"][0]["pod"] == "job"
    assert (db.capacities()[2], kube.get(PODS, db.namespace, "job")["status"]["phase"]) == (
        "1280Mi",
        "Pending",
    )


def test_claims_that_have_not_opted_in_or_have_by_themselves(on_a_node):
    db = use(use(on_a_node(annotations={}), "850Mi"), "1Mi", 1, inodes_used="9900")
    assert sample(db) == {"filling": "warning", "out-of-inodes": "error"}
    db.annotate({"max-size.kubetend.io/dta": "2Gi"})
    assert sample(db)["growth-refused"] == "error"
    assert not is_growing(db)

    db.annotate({"kubetend.io/max-size": "5Gi", "kubetend.io/grow-by": "1Gi"}, CLAIMS, "data-db-0")
    sample(db)
    db.key = ObjectRef("PersistentVolumeClaim", db.namespace, "data-db-0")
    db.run()
    assert db.capacities() == ["2Gi", "1Gi"]


def test_a_node_that_hangs_delays_no_other(on_a_node, kube):
    usage = {"source": "kubelet", "timeout": 4}
    stuck = use(on_a_node("hung", usage=usage), "900Mi")
    db = use(on_a_node(fleet=stuck.fleet), "900Mi")
    db.annotate({stats.HANGS: "1"}, NODES, stuck.node)
    settings = db.fleet.settings.volumes
    workloads = sorted(db.groups(), key=lambda w: w.key, reverse=True)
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
