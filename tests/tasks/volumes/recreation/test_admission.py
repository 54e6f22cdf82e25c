"""Quotas, mutating policies and owner checks, on a control plane that has them all."""

import subprocess
from contextlib import suppress

import pytest
import yaml

from deploy.generate import ROOT
from tasks.runtime.errors import KubetendError, Vetoed
from tasks.runtime.values.objects import (
    CLAIMS,
    CONFIG_MAPS,
    QUOTAS,
    STATEFUL_SETS,
    uid_of,
)
from tasks.volumes import reconciler
from tasks.volumes.annotations import ALLOW_OWNED
from tasks.volumes.deploys import policy
from tests.support.waiting import eventually
from tests.support.writes import intercept
from tests.tasks.volumes.database import GROW, KEEP
from tests.tasks.volumes.deploys.tools import as_list
from workers.local import binaries
from workers.sandbox import samples
from workers.sandbox.cluster import Sandbox
from workers.sandbox.command import ADMISSION_POLICY_FLAGS

SETS = "count/statefulsets.apps"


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
    mutating, binding, *_ = policy.manifests("v1beta1")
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


def test_the_chart_installs_the_same_policy(sandbox, sandbox_settings):
    sandbox.kubectl(
        "delete", "--ignore-not-found", "-f-", stdin=as_list(policy.manifests("v1beta1"))
    )
    helm = binaries.install(binaries.HELM, sandbox_settings) / "helm"
    command = [helm, "template", ROOT / "deploy/helm/kubetend", "--set=gitFirst.enabled=true"]
    command += ["--show-only=templates/git-first.yaml", "--dry-run=server"]
    rendered = subprocess.run(command, env=sandbox.environment(), capture_output=True, text=True)
    assert rendered.returncode == 0, rendered.stderr
    installed, printed = list(yaml.safe_load_all(rendered.stdout)), policy.manifests("v1beta1")
    assert sorted(installed, key=str) == sorted(printed, key=str)


@pytest.fixture
def git_first(database, sandbox):
    """A set that `kubectl apply` has just raised from 1Gi to 2Gi."""

    def make(**changes):
        db = database()
        sandbox.kubectl("apply", "-f-", stdin=db.fleet.invoke("volumes", "policy").stdout)
        sandbox.kubectl("label", "namespace", db.namespace, f"{policy.NAMESPACE_LABEL}=true")
        sandbox.kubectl("apply", "-f-", stdin=db.manifest(replicas=1))
        db.await_up().change(STATEFUL_SETS, "db", changes)

        def is_admitted():
            with suppress(KubetendError):
                return sandbox.kubectl("apply", "-f-", stdin=db.manifest("2Gi", replicas=1))

        eventually(is_admitted)
        return db

    return make


def test_git_first_survives_a_crash_after_every_write(git_first):
    db = git_first()
    assert eventually(lambda: db.crash_after_every_write()).findings == ()
    db.assert_whole()
    assert (db.capacities(), db.template()["resources"]) == (
        ["2Gi"],
        {"requests": {"storage": "2Gi"}},
    )


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        ("finalizers", "finalizer example.com/backup"),
        ("annotations", "Remove its annotation kubetend.io/template"),
    ],
)
def test_git_first_grows_a_set_that_it_cannot_recreate_and_says_so(git_first, obstacle, cause):
    db = git_first(metadata={obstacle: {"finalizers": ["example.com/backup"]}.get(obstacle, KEEP)})
    (finding,) = db.run().findings
    assert (finding.code, cause in finding.action) == ("depends-on-policy", True)
    assert (db.capacities(), db.status()[1]["findings"][0]["code"]) == (["2Gi"], finding.code)
    writes = intercept(db.fleet.runtime.kube)
    assert (db.step().findings, writes) == ((finding,), [])

    freed = {"finalizers": None, "annotations": dict.fromkeys(KEEP)}
    db.change(STATEFUL_SETS, "db", {"metadata": freed})
    assert db.run().findings == ()
    assert db.template()["resources"] == {"requests": {"storage": "2Gi"}}


def test_git_first_stays_cancelled_and_takes_only_its_own_size_into_the_template(git_first):
    db = git_first()
    assert "Cancelled" in db.command("cancel").stdout
    assert ([f.code for f in db.run().findings], db.requests()) == (["depends-on-policy"], ["1Gi"])
    db.ask("data=5Gi").run()
    assert (db.capacities(), db.template()["resources"]) == (
        ["5Gi"],
        {"requests": {"storage": "2Gi"}},
    )


def test_the_claim_policy_lets_only_the_asker_lower_an_unfinished_growth(git_first):
    db = git_first()
    db.run()

    def ask_by_hand(size):
        db.change(CLAIMS, "data-db-0", {"spec": {"resources": {"requests": {"storage": size}}}})
        return db.requests()[0]

    db.hold(0)
    assert [ask_by_hand(size) for size in ("9Gi", "3Gi", "2Gi")] == ["9Gi", "3Gi", "3Gi"]
    db.ask("data=8Gi").run_to("volumes of db-0")
    assert ask_by_hand("4Gi") == "8Gi"
    db.ask("data=5Gi").run(lambda _: db.requests() == ["5Gi"])
