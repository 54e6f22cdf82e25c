"""`kubetend check`, as someone with a kubeconfig and nothing else."""

import json
from collections import Counter

import pytest

from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import SERVICES, STATEFUL_SETS
from tests.support.fleet import invoke
from tests.support.waiting import eventually
from workers.sandbox import samples


@pytest.fixture
def check(sandbox, kube, namespace, tmp_path):
    """Runs it on a namespace with two faults, with the right to list these resources there."""
    manifest = samples.stateful_set(namespace, "db", replicas=1)
    manifest["metadata"]["annotations"] = {"size.kubetend.io/dta": "2Gi"}
    kube.create(STATEFUL_SETS, manifest)
    spec = {"selector": {"app": "bd"}, "ports": [{"port": 5432}]}
    kube.create(SERVICES, {"metadata": {"namespace": namespace, "name": "db"}, "spec": spec})
    eventually(lambda: samples.is_up(kube, namespace, "db"))
    where = "-n", namespace
    sandbox.kubectl("create", "serviceaccount", *where, "viewer")
    token = sandbox.kubectl("create", "token", *where, "viewer").strip()
    kubeconfig = sandbox.api.write_kubeconfig(tmp_path / "viewer", token=token)

    def run(resources, *args):
        if resources:
            sandbox.kubectl("create", "role", *where, "r", "--verb=list", f"--resource={resources}")
            account = f"--serviceaccount={namespace}:viewer"
            sandbox.kubectl("create", "rolebinding", *where, "r", "--role=r", account)
            user = f"--as=system:serviceaccount:{namespace}:viewer"
            eventually(lambda: "list" in sandbox.kubectl("auth", "can-i", "--list", *where, user))
        return invoke("check", "--kubeconfig", kubeconfig, *where, *args)

    return run


def test_one_list_from_one_reading_of_each_kind(check, monkeypatch):
    lists, pages = Counter(), Kube.pages

    def counted(kube, resource, namespace=None, **options):
        lists[resource.kind, namespace] += 1
        return pages(kube, resource, namespace, **options)

    monkeypatch.setattr(Kube, "pages", counted)
    result = check("sts,pvc,pods,services,endpointslices,deployments", "-o", "json")

    report = json.loads(result.stdout)
    errors = {(f["system"], f["code"]) for f in report["findings"] if f["severity"] == "error"}
    assert errors == {("volumes", "job-refused"), ("routing", "selector-mismatch")}
    assert (result.exit_code, report["findings"][0]["severity"]) == (1, "error")
    assert all({"system", "what", "why"} <= each.keys() for each in report["notChecked"])
    assert "Nodes" in str(report["notChecked"])
    assert {count for (kind, _), count in lists.items() if kind in ("Pod", "StatefulSet")} == {1}


def test_with_no_right_at_all_it_is_no_pass_and_says_what_to_grant(check):
    result = check("")
    assert (result.exit_code, "Grant `list` on statefulsets.apps." in result.stdout) == (1, True)
    assert "No findings" not in result.stdout


def test_an_unreachable_cluster_is_exit_status_3(sandbox, dead_port, tmp_path):
    path = sandbox.api.write_kubeconfig(tmp_path / "dead", url=f"https://127.0.0.1:{dead_port}")
    assert invoke("check", "-A", "--kubeconfig", path).exit_code == 3
