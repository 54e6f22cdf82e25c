"""Quotas, mutating policies and owner checks, on a control plane that has them all."""

import json
import subprocess
from contextlib import suppress

import pytest
import yaml

from deploy.generate import ROOT
from tasks.runtime.errors import Conflict, Invalid, Vetoed
from tasks.runtime.objects import (
    CONFIG_MAPS,
    QUOTAS,
    STATEFUL_SETS,
    annotations_of,
    uid_of,
)
from tasks.volumes import policy, reconciler
from tasks.volumes.annotations import ALLOW_OWNED
from tests.support.waiting import eventually
from tests.tasks.volumes.database import GROW
from workers.local import binaries
from workers.sandbox import samples
from workers.sandbox.cluster import Sandbox
from workers.sandbox.command import ADMISSION_POLICY_FLAGS

SETS = "count/statefulsets.apps"
SIZE = "size.kubetend.io/data"


@pytest.fixture(scope="module")
def sandbox(sandbox_settings):
    flags = (
        *ADMISSION_POLICY_FLAGS,
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    )
    with Sandbox(sandbox_settings, api_flags=flags) as running:
        yield running


@pytest.fixture(scope="module")
def kube(sandbox):
    return sandbox.kube


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def probe(db):
    return db.kube.create(STATEFUL_SETS, samples.stateful_set(db.namespace, "probe"), dry_run=True)


def limit_sets(db, count):
    quota = {
        "metadata": {"namespace": db.namespace, "name": "sets"},
        "spec": {"hard": {SETS: str(count)}},
    }
    created = db.kube.create(QUOTAS, quota)

    def is_enforced():
        try:
            probe(db)
        except Vetoed as error:
            return "exceeded quota" in error.detail

    eventually(is_enforced)
    return created


def mutate_on_create(db, sandbox):
    mutating, binding = policy.manifests("v1beta1")
    mutating["metadata"]["name"] = binding["metadata"]["name"] = db.namespace
    mutating["spec"]["matchConstraints"]["resourceRules"][0]["operations"] = ["CREATE"]
    patch = '[JSONPatch{op: "add", path: "/spec/template/spec/hostname", value: "injected"}]'
    mutations = [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]
    mutating["spec"] |= {"matchConditions": [], "variables": [], "mutations": mutations}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": db.namespace}}
    binding["spec"] = {
        "policyName": db.namespace,
        "matchResources": {"namespaceSelector": selector},
    }
    sandbox.kubectl("apply", "-f-", stdin=as_list([mutating, binding]))
    eventually(lambda: "injected" in str(probe(db)))


def test_an_exceeded_quota_is_refused_before_the_delete(database):
    db = database().create(replicas=1)
    limit_sets(db, 0)
    assert "could not be created again" in db.annotate(GROW).run().message
    assert (uid_of(db.live()), db.requests()) == (uid_of(db.original), ["1Gi"])


def test_a_mutation_on_create_is_refused_before_the_delete(database, sandbox):
    db = database().create(replicas=1)
    mutate_on_create(db, sandbox)
    assert "would change spec.template" in db.annotate(GROW).run().message
    assert uid_of(db.live()) == uid_of(db.original)


def test_a_mutation_that_a_full_quota_hides_restarts_no_pod(database, sandbox):
    db = database().create(replicas=2)
    mutate_on_create(db, sandbox)
    quota = limit_sets(db, 1)
    db.annotate(GROW).leave_absent()
    db.kube.delete(QUOTAS, quota)  # the controller would take a moment to count again
    eventually(lambda: db.step().verdict != "failed")
    db.crash_after_every_write()
    eventually(
        lambda: db.live()["status"]["observedGeneration"] == db.live()["metadata"]["generation"]
    )
    db.assert_whole()


def test_an_owner_reference_that_we_could_not_restore_is_refused(
    database, kube, namespace, as_the_fleet
):
    owner = kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "operator"}})
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "operator", "uid": uid_of(owner)}
    owners = [{**reference, "controller": True, "blockOwnerDeletion": True}]
    fleet = as_the_fleet({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]})
    db = database(fleet=fleet).create(replicas=1, metadata={"ownerReferences": owners})
    assert "blockOwnerDeletion" in db.annotate({**GROW, ALLOW_OWNED: "true"}).run().message
    assert (uid_of(db.live()), db.requests()) == (uid_of(db.original), ["1Gi"])


def test_a_set_that_cannot_come_back_is_an_emergency(database, monkeypatch):
    monkeypatch.setattr(reconciler, "_HICCUP", 0)
    db = database().create(replicas=1).annotate(GROW)
    db.leave_absent()
    quota = limit_sets(db, 0)

    (finding,) = db.step().findings
    assert (finding.code, finding.severity) == ("statefulset-absent", "critical")
    assert [event["type"] for event in db.events("StatefulSetAbsent")] == ["Warning"]
    listed = db.fleet.invoke("volumes", "status", "-n", db.namespace)
    assert (listed.exit_code, "Emergency" in listed.stdout, "exceeded quota" in listed.stdout) == (
        1,
        True,
        True,
    )

    db.kube.delete(QUOTAS, quota)
    assert eventually(lambda: (outcome := db.step()).verdict != "failed" and outcome).findings == ()
    db.run()
    db.assert_whole()


@pytest.mark.parametrize("way", ["client-side", "server-side", "helm"])
def test_git_first_a_commit_is_all_it_takes(database, sandbox, sandbox_settings, tmp_path, way):
    db = database()
    printed = db.fleet.invoke("volumes", "policy").stdout
    sandbox.kubectl("apply", "-f-", stdin=printed)
    sandbox.kubectl("label", "namespace", db.namespace, f"{policy.NAMESPACE_LABEL}=true")
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: db, version: 1.0.0}")

    def helm(*args):
        command = [
            binaries.install(binaries.HELM, sandbox_settings) / "helm",
            *args,
            "-n",
            db.namespace,
        ]
        result = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    def sync(size):
        if way == "helm":
            (tmp_path / "chart/templates/db.yaml").write_text(db.manifest(size))
            helm("upgrade", "--install", "shop", tmp_path / "chart")
        else:
            sandbox.kubectl(
                "apply", f"--server-side={way == 'server-side'}", "-f-", stdin=db.manifest(size)
            )
        return annotations_of(db.live()).get(SIZE)

    def policy_is_active():
        larger = {"spec": {"volumeClaimTemplates": [samples.claim_template("data", "2Gi")]}}
        with suppress(Invalid, Conflict):
            return db.kube.patch(STATEFUL_SETS, db.live(), larger, dry_run=True)

    assert sync("1Gi") is None
    db.await_up()
    eventually(policy_is_active)
    assert [sync("200Ti"), sync("2Gi")] == ["200Ti", "2Gi"], "a mistake can be corrected"
    db.run()
    assert db.capacities() == ["2Gi", "2Gi"]
    db.ask("data=3Gi")
    assert [sync("2Gi"), sync("1Gi")] == ["3Gi", "3Gi"], "a sync or a revert takes nothing away"
    if way == "helm":
        helm("rollback", "shop", "1")
        helm("rollback", "shop", "3")
    db.run()
    db.assert_whole()
    assert (db.capacities(), uid_of(db.live())) == (["3Gi", "3Gi"], uid_of(db.original))


def test_the_chart_installs_the_same_policy(sandbox, sandbox_settings):
    sandbox.kubectl(
        "delete", "--ignore-not-found", "-f-", stdin=as_list(policy.manifests("v1beta1"))
    )
    helm = binaries.install(binaries.HELM, sandbox_settings) / "helm"
    command = [helm, "template", ROOT / "deploy/helm/kubetend", "--set=gitFirst.enabled=true"]
    command += ["--show-only=templates/git-first.yaml", "--dry-run=server"]
    rendered = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)
    assert rendered.returncode == 0, rendered.stderr
    assert list(yaml.safe_load_all(rendered.stdout)) == policy.manifests("v1beta1")
