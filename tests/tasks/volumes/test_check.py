"""`kubetend check volumes`, and that the default fleet finds the same."""

import json
from pathlib import Path

import pytest

from tasks.runtime.values.objects import CLAIMS, CRON_JOBS, NODES, PODS, STATEFUL_SETS
from tasks.volumes.tasks import RESYNC, SAMPLE
from tasks.volumes.usage import reconciler as usage
from tests.support.fleet import invoke
from tests.support.golden import assert_golden
from tests.support.waiting import eventually
from workers.sandbox import samples, stats

GOLDEN = Path(__file__).parent / "golden"


def checked(db, *args):
    result = db.fleet.invoke("check", "volumes", "-n", db.namespace, "-o", "json", *args)
    return result.exit_code, json.loads(result.stdout)


def by_code(report):
    return sorted((each["code"], each["subject"].rpartition("/")[2]) for each in report["findings"])


def test_it_finds_requests_and_waste_and_so_does_the_default_fleet(database, kube):
    db = database().create().scale(1).annotate({"size.kubetend.io/data": "1Ti"})
    retained = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}
    gone = database("gone", db.fleet).create(replicas=2, **retained)
    kube.delete(STATEFUL_SETS, gone.live())
    metadata = {"namespace": db.namespace, "name": "nightly"}
    kube.create(CLAIMS, {**samples.claim_template(""), "metadata": metadata})
    pod = {
        "restartPolicy": "Never",
        "containers": [{"name": "c", "image": "c"}],
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "nightly"}}],
    }
    job = {"schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    kube.create(CRON_JOBS, {"metadata": metadata, "spec": job})
    eventually(lambda: not gone.pods() and samples.is_up(kube, db.namespace, "db"))

    status, report = checked(db)

    expected = [
        ("claim-unused", "data-db-1"),
        ("claim-unused", "data-gone-0"),
        ("job-refused", "db"),
    ]
    assert (status, by_code(report)) == (1, expected)
    scaled, deleted = (each["message"] for each in report["findings"][1:])
    assert "2 claims left by a scale-down of StatefulSet db: data-db-1, data-db-2" in scaled
    assert "of the former StatefulSet gone" in deleted
    assert "That is 2 GiB, and the oldest is " in deleted
    assert [each["what"] for each in report["notChecked"]] == [
        "How full 1 disk is",
        "Other namespaces",
    ]

    for task in (RESYNC, SAMPLE):
        db.fleet.run(task, "*")
    listed = json.loads(db.fleet.invoke("findings", "volumes", "-o", "json").stdout)
    listed["findings"] = [each for each in listed["findings"] if each["system"] == "volumes"]
    assert by_code(listed) == expected
    assert "How full the disks are" in [each["what"] for each in listed["notChecked"]]


@pytest.mark.parametrize("most_lists", [0, 50])
def test_the_fleet_reads_pods_only_where_a_claim_may_be_unused(
    database, kube, monkeypatch, most_lists
):
    db, listed = database().create(replicas=1), []
    runtime, pages = db.fleet.runtime, db.fleet.runtime.kube.pages

    def noted(resource, *args, **options):
        listed.append(resource)
        return pages(resource, *args, **options)

    def unused():
        listed.clear()
        return [f.subject for f in usage.run(runtime, [], print).findings], PODS in listed

    monkeypatch.setattr(usage, "_MOST_LISTS", most_lists)
    monkeypatch.setattr(runtime.kube, "pages", noted)
    assert unused() == ([], False)

    metadata = {"namespace": db.namespace, "name": "scratch"}
    kube.create(CLAIMS, {**samples.claim_template(""), "metadata": metadata})
    eventually(lambda: unused() == ([f"persistentvolumeclaim/{db.namespace}/scratch"], True))
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "scratch"}}]
    spec = {"containers": [{"name": "c", "image": "c"}], "volumes": volumes}
    kube.create(PODS, {"metadata": metadata, "spec": spec})
    assert unused() == ([], True)


def test_disks_are_judged_where_their_kubelet_answers(database, kube, namespace):
    node = kube.create(NODES, stats.node(namespace, "192.0.2.99"))
    pod = samples.stateful_set(namespace, "db")["spec"]["template"]
    pod["spec"]["nodeName"] = namespace
    templates = samples.claim_template("data", "100Gi"), samples.claim_template("wal")
    db = database().create(*templates, replicas=1, template=pod)
    db.annotate({stats.USED: "970Mi"}, CLAIMS, "wal-db-0")
    try:
        status, report = checked(db)
    finally:
        kube.delete(NODES, node)
    assert (status, by_code(report)) == (1, [("filling", "wal-db-0"), ("mostly-empty", "db")])


def test_manifests_are_checked_with_their_places(tmp_path):
    wrong = samples.stateful_set("shop", "db")
    wrong["metadata"]["annotations"] = {"size.kubetend.io/dta": "2Gi"}
    broken = {
        "kind": "StatefulSet",
        "metadata": {"name": "x"},
        "spec": {"volumeClaimTemplates": [1]},
    }
    (path := tmp_path / "db.json").write_text(f"{json.dumps(broken)}\n{json.dumps(wrong)}\n")
    result = invoke("check", "volumes", "-f", path, "-o", "json")
    report = json.loads(result.stdout)
    ((finding,), unchecked) = report["findings"], [each["what"] for each in report["notChecked"]]
    assert (result.exit_code, finding["line"], "Did you mean 'data'" in finding["message"]) == (
        1,
        2,
        True,
    )
    assert f"{path}:1" in unchecked


def test_files_with_nothing_to_check_are_no_pass(tmp_path):
    (path := tmp_path / "map.yaml").write_text(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    )
    result = invoke("check", "volumes", "-f", path)
    assert (result.exit_code, result.stdout.splitlines()[0]) == (1, "Nothing could be checked.")


def test_the_documented_output_of_plan_and_status(database):
    db = database().create(replicas=2)
    shown = [db.command("plan", "data=2Gi", *flags).stdout for flags in ((), ("-o", "json"))]
    db.ask("data=2Gi").run()
    shown += [db.command("status", *flags).stdout for flags in ((), ("-o", "json"))]
    assert_golden(GOLDEN / "plan_and_status.txt", "".join(shown).replace(db.namespace, "shop"))
