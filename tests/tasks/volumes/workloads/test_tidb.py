"""TidbCluster in both modes, with a stand-in for the operator's pod controller."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    STATEFUL_SETS,
    annotations_of,
    owners_of,
    uid_of,
)
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.tasks import RECONCILE
from tasks.volumes.tidb.layout import MODE, TIDB_CLUSTERS
from tests.support.waiting import eventually
from workers.sandbox import samples
from workers.sandbox.tidb import STUBBORN

DISK = {"requests": {"storage": "1Gi"}}
TIKV = {"tikv": {"replicas": 2, **DISK}}
GOLD = {"spec": {"tikv": {"volumeAttributesClassName": "gold"}}}
EXTRA = {"storageVolumes": [{"name": "log", "storageSize": "1Gi"}]}


class Cluster:
    def __init__(self, database, spec, drive, settings):
        self.tikv = database("basic-tikv", max_in_progress=10, **settings)
        self.kube, self.fleet, self.namespace = self.tikv.kube, self.tikv.fleet, self.tikv.namespace
        samples.create_tidb_cluster(self.kube, self.namespace, "basic", spec, drive=drive)
        self.sets = {c: database(f"basic-{c}", self.fleet).await_up() for c in spec}
        self.tikv = self.sets.get("tikv")

    def read(self):
        return self.kube.get(TIDB_CLUSTERS, self.namespace, "basic")

    def change(self, changes):
        self.tikv.change(TIDB_CLUSTERS, "basic", changes)
        return self.tikv

    def evicting(self):
        return [c["status"] for c in self.read()["status"]["tikv"].get("conditions", [])]

    def command(self, verb, *args):
        return self.fleet.invoke("volumes", verb, "-n", self.namespace, "tc/basic", *args)


@pytest.fixture
def cluster(database, install_crds):
    install_crds("tidb-operator")
    return lambda spec=TIKV, drive=True, **settings: Cluster(database, spec, drive, settings)


def test_drive_grows_every_component_and_one_error_stops_no_other(cluster):
    one = {"replicas": 1}
    spec = {name: {**one, **DISK, **EXTRA} for name in ("pd", "tikv")}
    spec |= {name: {**one, **EXTRA} for name in ("tidb", "ticdc", "tiproxy")}
    spec |= {
        "pump": {**one, **DISK},
        "tiflash": {**one, "storageClaims": [{"resources": DISK}] * 2},
    }
    tidb = cluster(spec)
    grown = json.loads(json.dumps(spec).replace("1Gi", "2Gi"))
    grown["pd"]["storageVolumes"].append({"name": "new", "storageSize": "1Gi"})
    tidb.change({"spec": grown})

    tidb.fleet.runtime.ledger.add(RECONCILE, [f"tidbcluster/{tidb.namespace}/basic"])
    assert len(tidb.fleet.drain()) == 8
    with ThreadPoolExecutor(3) as pool:
        outcomes = dict(
            zip(tidb.sets, pool.map(lambda db: db.run(), tidb.sets.values()), strict=True)
        )

    assert "Volume pd-new was added" in outcomes["pd"].message
    assert tidb.sets.pop("pd").capacities() == ["1Gi", "1Gi"]
    for db in tidb.sets.values():
        db.assert_whole()
        assert set(db.capacities()) == {"2Gi"}
        assert owners_of(db.live()) == owners_of(db.original)
    assert tidb.evicting() == [], "growth skips eviction"
    marks = annotations_of(tidb.tikv.claims()["tikv-basic-tikv-0"])
    for side in ("spec", "status"):
        fields = [
            marks[f"{side}.tidb.pingcap.com/{f}"]
            for f in ("revision", "storage-class", "storage-size")
        ]
        assert fields == ["1", "standard", "2Gi"]
    assert "cools down" in tidb.change(GOLD).run_to("cools down").message


def test_drive_evicts_each_store_and_waits_for_it_to_be_up(cluster):
    tidb = cluster()
    tikv = tidb.tikv.annotate({STUBBORN: "1"}, PODS, "basic-tikv-0")
    tidb.change(GOLD).run_to("leaders of basic-tikv-0")
    eventually(lambda: tidb.read()["status"]["tikv"].get("evictLeader"))
    assert "leaders of basic-tikv-0" in tikv.step().message
    assert (tidb.evicting(), tikv.asked()) == (["True"], ["basic-tikv-0"])

    tidb.change({"status": {"tikv": {"stores": {"1": {"state": "Down"}}}}})
    tikv.annotate({STUBBORN: None}, PODS, "basic-tikv-0").run_to("basic-tikv-0 to be Up")
    assert (tikv.attributes(), tikv.asked()) == (["gold", None], [])

    tidb.change({"status": {"tikv": {"stores": {"1": {"state": "Up"}}}}}).run()
    tikv.assert_whole()
    assert (tikv.attributes(), tidb.evicting()) == (["gold", "gold"], ["False"])


def test_drive_goes_on_with_a_warning_when_eviction_times_out(cluster):
    tidb = cluster({"tikv": {"replicas": 1, "evictLeaderTimeout": "1ms", **DISK}})
    tidb.tikv.annotate({STUBBORN: "1"}, PODS, "basic-tikv-0")
    tidb.change(GOLD).run()
    tidb.tikv.assert_whole()
    assert tidb.tikv.events("EvictionTimedOut")[0]["type"] == "Warning"


def test_drive_survives_a_crash_after_every_write(cluster):
    tidb = cluster()
    tikv = tidb.change(GOLD)
    assert tikv.crash_after_every_write().verdict == "done"
    tikv.assert_whole()
    assert (tikv.attributes(), tidb.evicting()) == (["gold", "gold"], ["False"])


def test_drive_gates(cluster):
    tidb = cluster({"tikv": {"replicas": 1, **DISK, **EXTRA}})
    tikv = tidb.change({**GOLD, "status": {"tikv": {"phase": "Scale"}}})
    assert "in phase Scale, not Normal" in tikv.run().message

    stalled = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
    relabelled = {"template": {"metadata": {"annotations": {"version": "2"}}}}
    tikv.change(STATEFUL_SETS, tikv.name, {"spec": stalled | relabelled})
    assert "is upgrading" in tidb.change({"status": {"tikv": {"phase": "Normal"}}}).run().message
    removed = tidb.change({"spec": {"tikv": {"storageVolumes": None}}})
    assert "tikv-log was removed" in removed.run().message
    assert (tikv.attributes(), uid_of(tikv.live())) == ([None, None], uid_of(tikv.original))


@pytest.mark.parametrize("how", ["cancel", "no longer driven"])
def test_drive_releases_the_eviction_when_it_is_called_off(cluster, how):
    tidb = cluster()
    tikv = tidb.tikv.annotate({STUBBORN: "1"}, PODS, "basic-tikv-0")
    tidb.change(GOLD).run_to("leaders of basic-tikv-0")
    if how == "cancel":
        assert tidb.command("cancel").exit_code == 0
    else:
        tidb.change({"metadata": {"annotations": {MODE: None}}})
    assert tikv.run().message == tikv.step().message == "Cancelled."
    assert (tikv.asked(), tidb.evicting(), tikv.attributes()) == ([], ["False"], [None, None])


def test_follow_edits_the_spec_alone_and_waits_for_real_capacity(cluster):
    tidb = cluster({"tikv": {"replicas": 1, **DISK, **EXTRA}}, drive=False)
    tikv, status = tidb.tikv, tidb.read()["status"]

    unfinished = tidb.command("modify", "tikv=2Gi", "tikv-log=3Gi", "--timeout=0")

    assert (unfinished.exit_code, "VolumeReplacing" in unfinished.stderr) == (1, True)
    assert tidb.read()["spec"]["tikv"]["storageVolumes"][0]["storageSize"] == "3Gi"
    assert tikv.step().verdict == "done"
    assert (tidb.read()["status"], tikv.live(), tikv.capacities()) == (
        status,
        tikv.original,
        ["1Gi"] * 2,
    )

    # What the operator would do.
    sizes = {"tikv": "2Gi", "tikv-log": "3Gi"}
    for name, size in sizes.items():
        request = {"spec": {"resources": {"requests": {"storage": size}}}}
        tikv.change(CLAIMS, f"{name}-basic-tikv-0", request)
    tidb.kube.delete(STATEFUL_SETS, tikv.live(), propagation="Orphan")
    eventually(lambda: tikv.live() is None)
    templates = [samples.claim_template(name, size) for name, size in sizes.items()]
    metadata = {key: tikv.original["metadata"][key] for key in ("name", "namespace", "labels")}
    spec = {**tikv.original["spec"], "volumeClaimTemplates": templates}
    tidb.kube.create(STATEFUL_SETS, {"metadata": metadata, "spec": spec})
    assert tidb.command("modify", "tikv=2Gi", "tikv-log=3Gi", "--timeout=60").exit_code == 0
    assert tikv.capacities() == ["2Gi", "3Gi"]


def test_follow_refusals(cluster):
    tidb = cluster({"tikv": {"replicas": 1, **DISK}}, drive=False)
    original = tidb.read()["spec"]["tikv"]
    for changes, args, text in [
        ({}, ["tikv=500Mi"], "would shrink"),
        ({}, ["tikv=lots"], "not a Kubernetes quantity"),
        ({}, ["tivk=2Gi"], "Did you mean 'tikv'?"),
        ({}, ["--storage-class=tikv=fixed"], "Pass --delegate"),
        ({"status": {"tikv": {"phase": "Upgrade"}}}, ["tikv=2Gi"], "not Normal"),
        ({"spec": {"enablePVCReplace": True}}, ["tikv=2Gi"], "replace the disks"),
        ({"spec": {"paused": True}}, ["tikv=2Gi"], "Unset spec.paused"),
    ]:
        tidb.change(changes)
        result = tidb.command("modify", *args)
        assert (result.exit_code != 0, text in result.stderr) == (True, True), result.stderr
        assert tidb.read()["spec"]["tikv"] == original


def test_follow_knows_what_an_attributes_class_does_to_the_operator(cluster):
    tidb = cluster(
        {"tikv": {"replicas": 1, **DISK, "volumeAttributesClassName": "silver"}}, drive=False
    )
    refused = tidb.command("plan", "--storage-class=tikv=fixed", "--delegate")
    assert (refused.exit_code, "would ignore a new storage class" in refused.stderr) == (1, True)
    assert "all pods at once" in tidb.command("plan", "tikv=2Gi").stderr
    tidb.change({"spec": {"tikv": {"storageClassName": "fixed"}}})
    assert "changing class" not in tidb.command("status").stdout


def test_drive_refuses_a_leap_in_the_spec_until_it_is_confirmed(cluster):
    tidb = cluster({"tikv": {"replicas": 1, **DISK}})
    tidb.change({"spec": {"tikv": {"requests": {"storage": "1Ti"}}}})
    assert "more than tenfold" in tidb.tikv.run().message
    tidb.tikv.key, key = ObjectRef("TidbCluster", tidb.tikv.namespace, "basic"), tidb.tikv.key
    tidb.tikv.ask("--yes").key = key
    tidb.tikv.run()
    assert tidb.tikv.capacities() == ["1Ti"]


def test_drive_growth_never_waits_for_a_store_that_is_down(cluster):
    tidb = cluster()
    down = {"status": {"tikv": {"stores": {"1": {"state": "Down"}, "2": {"state": "Down"}}}}}
    tidb.change({**down, "spec": {"tikv": {"requests": {"storage": "2Gi"}}}}).run()
    tidb.tikv.assert_whole()
    assert tidb.tikv.capacities() == ["2Gi", "2Gi"]


def test_follow_leaves_out_the_claims_of_a_scale_in(cluster):
    tidb = cluster(drive=False)
    tidb.tikv.scale(1)
    (report,) = json.loads(tidb.command("plan", "tikv=+1Gi", "-o", "json").stdout)["statefulSets"]
    assert [(c["claim"], c["targetSize"]) for c in report["claims"]] == [
        ("tikv-basic-tikv-0", "2Gi")
    ]
