"""What can be named, and which claims belong to it."""

import json
import os
import pty
import subprocess

import pytest

from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, PODS, QUOTAS, Resource
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.claims import BETA_CLASS
from tasks.volumes.keys import CLAIM
from tasks.volumes.tasks import RECONCILE
from tests.support.waiting import eventually
from tests.tasks.volumes.database import GROW, KEEP
from workers.local.fleet import KUBETEND
from workers.sandbox.samples import claim_template

DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")


@pytest.fixture
def make_claim(kube, namespace):
    def make(name, labels=None, **spec):
        metadata = {"namespace": namespace, "name": name, "labels": labels}
        kube.create(CLAIMS, {**claim_template("", **spec), "metadata": metadata})
        eventually(lambda: kube.get(CLAIMS, namespace, name)["status"]["phase"] == "Bound")

    return make


def mounting(claim):
    volume = {"name": "files", "persistentVolumeClaim": {"claimName": claim}}
    return {"containers": [{"name": "main", "image": "x"}], "volumes": [volume]}


def targets(result):
    assert result.exit_code == 0, result.stderr
    reports = [report for each in json.loads(result.stdout).values() for report in each]
    return {claim["claim"]: claim["targetSize"] for r in reports for claim in r["claims"]}


def test_a_claim_is_not_ours_by_its_name_alone(database, kube, make_claim):
    db = database().create(replicas=1)
    make_claim("data-db-7", storageClassName="fixed")
    make_claim("data-db-20261201", {"app": "db"})
    make_claim("data-db-8", {"app": "db"})
    kube.create(
        PODS,
        {"metadata": {"namespace": db.namespace, "name": "audit"}, "spec": mounting("data-db-8")},
    )
    assert db.command("plan", "data=2Gi").stdout.count("is left alone") == 3
    assert db.annotate({**GROW, **KEEP}).run().verdict == "done"
    assert db.requests() == ["2Gi", "1Gi", "1Gi", "1Gi"]


def test_the_class_in_the_beta_annotation_is_honoured(database):
    template = claim_template("data", storageClassName=None)
    template["metadata"]["annotations"] = {BETA_CLASS: "standard"}
    db = database().create(template, replicas=1)
    db.annotate(GROW).run()
    assert db.capacities() == ["2Gi"]


def test_a_deployments_claim_grows_with_the_rights_of_the_first_release(
    database, kube, make_claim, as_the_fleet
):
    db = database()
    make_claim("uploads")
    pod = {"metadata": {"labels": {"app": "web"}}, "spec": mounting("uploads")}
    metadata = {"namespace": db.namespace, "name": "web"}
    kube.create(
        DEPLOYMENTS,
        {
            "metadata": metadata,
            "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": pod},
        },
    )
    kube.create(PODS, {**pod, "metadata": metadata})

    def volumes(*args):
        return db.fleet.invoke("volumes", "-n", db.namespace, *args)

    for words in (
        ["deploy/web", "files=+1Gi"],
        ["deploy/web", "2Gi"],
        ["pvc/uploads", "data=+100%"],
    ):
        assert targets(volumes("plan", *words, "-o", "json")) == {"uploads": "2Gi"}
    assert "Did you mean 'files'" in volumes("plan", "deploy/web", "file=2Gi").stderr
    assert "would shrink" in volumes("plan", "pvc/uploads", "1Mi").stderr

    db.key = ObjectRef(CLAIM, db.namespace, "uploads")
    assert db.ask("+1Gi").run(worker=as_the_fleet().runtime).message == "Changed storage to 2Gi."
    assert kube.get(CLAIMS, db.namespace, "uploads")["status"]["capacity"] == {"storage": "2Gi"}
    assert "uploads: done" in volumes("status").stdout


def test_a_selector_and_relative_sizes_that_a_rerun_does_not_compound(database):
    db = database().create(replicas=2, labels={"app": "db", "tier": "db"})
    database("big", db.fleet).create(
        claim_template("data", "10Gi"), replicas=1, labels={"app": "big", "tier": "db"}
    )

    def plan(*args):
        return db.fleet.invoke("volumes", "plan", "-n", db.namespace, "-o", "json", *args)

    expected = {"data-big-0": "15Gi", "data-db-0": "1536Mi", "data-db-1": "1536Mi"}
    assert targets(plan("-l", "tier=db", "data=+50%")) == expected
    assert targets(plan("sts/db", "sts/big", "+50%")) == expected
    assert "No StatefulSet" in plan("-l", "tier=web", "data=2Gi").stderr
    db.hold(1).ask("data=+50%").run_to("volumes of db-1")
    assert targets(plan("-l", "tier=db", "data=+50%")) == expected


def test_a_terminal_confirms_growth_by_more_than_ten_times(database):
    db = database().create(replicas=1)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    command = [*KUBETEND, "volumes", "modify", "-n", db.namespace, "sts/db", "data=11Gi"]
    result = subprocess.run(
        command, env=db.fleet.env, stdin=terminal, capture_output=True, text=True
    )
    os.close(keyboard)
    os.close(terminal)
    assert (result.returncode, "data-db-0 from 1Gi to 11Gi" in result.stderr) == (1, True)
    assert db.live() == db.original


def test_more_than_tenfold_is_refused_until_it_is_confirmed_or_allowed(database):
    db = database().create(replicas=1)
    refused = db.command("modify", "data=11Gi")
    assert (refused.exit_code, "pass --yes" in refused.stderr) == (1, True)
    assert "more than tenfold" in db.command("plan", "data=11Gi").stderr
    assert db.live() == db.original

    assert "more than tenfold" in db.annotate({"size.kubetend.io/data": "11Gi"}).run().message
    db.ask("--yes").run()
    db.scale(2).run()
    assert db.capacities() == ["11Gi"] * 2, "a new replica may follow its peers"
    assert "more than tenfold" in db.annotate({"size.kubetend.io/data": "1Ti"}).run().message
    db.annotate({"max-size.kubetend.io/data": "2Ti"}).run()
    assert db.capacities() == ["1Ti"] * 2


@pytest.mark.parametrize("named", ["statefulset/db", "pvc/data-db-0"])
def test_an_interrupted_relative_request_never_grows_twice(database, sandbox, named):
    db = database().create(replicas=1).hold(0)
    db.fleet.start()

    def modify(*args):
        return db.fleet.invoke("volumes", "modify", "-n", db.namespace, named, "+1Gi", *args)

    assert "not finished" in modify("--timeout=0").stderr
    db.hold(0, on=False)
    eventually(lambda: db.capacities() == ["2Gi"])
    db.replace(sandbox, replicas=1)
    again = modify()
    assert (again.exit_code, "still means 2Gi" in again.stderr) == (0, True)
    assert (db.capacities(), modify().exit_code, db.capacities()) == (["2Gi"], 0, ["3Gi"])


def test_an_operators_claims_grow_as_a_group_once_that_is_allowed(database, kube, sandbox):
    db = database()
    labels = {"strimzi.io/cluster": "events"}
    for number in range(2):
        metadata = {"namespace": db.namespace, "name": f"data-db-{number}", "labels": labels}
        claim = {
            "apiVersion": "v1",
            "kind": CLAIMS.kind,
            **claim_template(""),
            "metadata": metadata,
        }
        by = "--field-manager=strimzi-cluster-operator"
        sandbox.kubectl("create", by, "-f-", stdin=json.dumps(claim))
    eventually(lambda: all(c["status"]["phase"] == "Bound" for c in db.claims().values()))

    def plan(*args):
        where = "-n", db.namespace, "-l", "strimzi.io/cluster=events"
        return db.fleet.invoke("volumes", "plan", *where, "-o", "json", *args)

    refused = plan("2Gi")
    assert refused.exit_code == 1
    for text in ("strimzi-cluster-operator", "Kafka events", "volumes policy", "--allow-owned"):
        assert text in refused.stderr
    assert targets(plan("+1Gi", "--allow-owned")) == {"data-db-0": "2Gi", "data-db-1": "2Gi"}

    quota = {"metadata": metadata, "spec": {"hard": {"requests.storage": "3Gi"}}}
    kube.create(QUOTAS, quota)
    eventually(lambda: "need 2Gi more" in plan("2Gi", "--allow-owned").stderr)
    db.key = ObjectRef(CLAIM, db.namespace, "data-db-0")
    assert "Kafka events" in db.ask("2Gi", "--allow-owned").run().message


def test_a_selector_takes_claims_beside_sets_only_for_a_size_with_no_name(database, make_claim):
    db = database().create(replicas=1)
    make_claim("backups", {"app": "db"})

    def plan(size):
        return targets(
            db.fleet.invoke("volumes", "plan", "-n", db.namespace, "-lapp=db", size, "-ojson")
        )

    assert plan("data=2Gi") == {"data-db-0": "2Gi"}
    assert plan("2Gi") == {"data-db-0": "2Gi", "backups": "2Gi"}


def test_a_claim_that_changes_under_a_dry_run_is_read_again(database, monkeypatch):
    db = database().create(replicas=1)
    patch, writes = Kube.patch, [{"touched": "once"}]

    def after_another_writer(kube, resource, obj, changes, **options):
        if options.get("dry_run") and writes:
            db.annotate(writes.pop(), CLAIMS, "data-db-0")
        return patch(kube, resource, obj, changes, **options)

    monkeypatch.setattr(Kube, "patch", after_another_writer)
    assert (db.command("plan", "data=2Gi").exit_code, writes) == (0, [])


def test_one_objects_error_hides_no_other(database):
    db = database().create(replicas=1).annotate(GROW)
    database("bad", db.fleet).create(replicas=0).annotate({"kubetend.io/volumes-job": '{"v": 99}'})
    result = db.fleet.invoke("volumes", "status", "-n", db.namespace, "-o", "json")
    states = {
        report["name"]: report["state"] for report in json.loads(result.stdout)["statefulSets"]
    }
    assert (result.exit_code, states) == (1, {"bad": "unknown", "db": "pending"})


@pytest.mark.parametrize("settings", [{"systems": ["routing"]}, {"namespaces": ["other"]}])
def test_modify_refuses_at_once_what_the_fleet_would_never_serve(database, make_fleet, settings):
    db = database(fleet=make_fleet(**settings)).create(replicas=0)
    result = db.command("modify", "data=2Gi")
    assert (result.exit_code, "--standalone" in result.stderr) == (1, True)
    assert db.live() == db.original


@pytest.mark.parametrize("key", ["db", "statefulset/elsewhere/db", "statefulset/{}/..", "pod/{}/x"])
def test_a_key_that_can_never_succeed_does_not_stay(database, key):
    db = database()
    assert db.fleet.run(RECONCILE, key.format(db.namespace)).reason == "ignored"
    assert list(db.fleet.runtime.ledger.entries(RECONCILE)) == []


def test_a_cluster_without_admission_policies_is_shown_the_annotations(database):
    fleet = database().fleet
    refused = fleet.invoke("volumes", "policy")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "size.kubetend.io/TEMPLATE: 20Gi" in refused.stderr
    assert "k8s.io/v1\n" in fleet.invoke("volumes", "policy", "--api-version=v1").stdout
