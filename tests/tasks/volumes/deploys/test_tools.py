"""After anything that kubetend does, yesterday's manifest applies: on real Argo CD and Helm.

One real fleet with default settings, a source of usage and a mover's image serves every test here.
"""

import json
from contextlib import suppress

import pytest

from deploy.generate import ROOT
from tasks.runtime.errors import KubetendError
from tasks.runtime.values.objects import (
    CLAIMS,
    NODES,
    PODS,
    annotations_of,
    dig,
    is_terminating,
    uid_of,
)
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes.annotations import MANIFEST_APPLIER, job_of
from tasks.volumes.claims import requested_bytes
from tasks.volumes.deploys import policy
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.tasks import RECONCILE
from tests.support.fleet import Fleet
from tests.support.waiting import eventually
from tests.tasks.volumes.database import Database
from tests.tasks.volumes.deploys.tools import ArgoCD, Helm, Kubectl, as_list, start_argo_cd
from tests.tasks.volumes.move.moving import IMAGE, Moving
from workers.sandbox import samples, stats
from workers.sandbox.cluster import Sandbox
from workers.sandbox.command import ADMISSION_POLICY_FLAGS
from workers.sandbox.csi import HOLD

TOOLS = {
    "argo-cd": (ArgoCD,),
    "helm-3": (Helm, 3),
    "helm-4": (Helm, 4),
    "kubectl": (Kubectl,),
    "server-side": (Kubectl, "--server-side"),
    "argo-cd-server-side": (ArgoCD, "ServerSideApply=true"),
}
THE_THREE = pytest.mark.parametrize("tool", list(TOOLS)[:3], indirect=True)
NODE = "node"


@pytest.fixture(scope="module")
def sandbox(sandbox_settings):
    with Sandbox(sandbox_settings, api_flags=ADMISSION_POLICY_FLAGS) as running:
        running.kube.create(NODES, stats.node(NODE, "192.0.2.1"))
        running.kubectl("apply", "-f-", stdin=as_list(policy.manifests("v1beta1")))
        with start_argo_cd(running):
            yield running


@pytest.fixture(scope="module")
def kube(sandbox):
    return sandbox.kube


@pytest.fixture(scope="module")
def fleet(sandbox):
    usage = {"source": "kubelet", "interval": "1s", "timeout": 30}
    volumes = {"usage": usage, **IMAGE}
    running = Fleet(sandbox, "default", namespaces=[], systems=["volumes"], volumes=volumes)
    yield running.start()
    running.close()


@pytest.fixture
def tool(request, sandbox, namespace, tmp_path):
    kind, *options = TOOLS[request.param]
    yield (made := kind(sandbox, namespace, tmp_path, *options))
    if kind is ArgoCD:
        made.close()


@pytest.fixture
def db(kube, fleet, namespace):
    return Database(kube, fleet, namespace)


def stateful_set(db, size="1Gi", annotations=None, replicas=2):
    manifest = json.loads(db.manifest(size, annotations, replicas=replicas))
    manifest["spec"]["template"]["spec"]["nodeName"] = NODE
    # Without these, Argo CD's diff for server-side apply never shows a StatefulSet as Synced.
    manifest["spec"]["volumeClaimTemplates"][0] |= {"apiVersion": "v1", "kind": CLAIMS.kind}
    return manifest


def claim(db, size, annotations=None):
    metadata = {"namespace": db.namespace, "name": "uploads", "annotations": annotations or {}}
    template = samples.claim_template("", size)
    return {"apiVersion": "v1", "kind": CLAIMS.kind, **template, "metadata": metadata}


@pytest.fixture
def label(sandbox, kube, namespace):
    """Switches git first on or off, and waits until admission has heard of it."""
    probe = samples.claim_template("", "2Gi", storageClassName="none")
    kube.create(CLAIMS, {**probe, "metadata": {"namespace": namespace, "name": "probe"}})

    def is_on():
        smaller = json.dumps({"spec": {"resources": {"requests": {"storage": "1Gi"}}}})
        with suppress(KubetendError):
            return sandbox.kubectl(
                "patch", "-n", namespace, "pvc/probe", "--dry-run=server", "-p", smaller
            )

    def switch(on=True):
        value = "=true" if on else "-"
        sandbox.kubectl("label", "namespace", namespace, policy.NAMESPACE_LABEL + value)
        eventually(lambda: bool(is_on()) == on)

    return switch


def reaches(db, *sizes):
    def has_ended():
        job = (live := db.live()) and job_of(live)
        is_bound = all("capacity" in each["status"] for each in db.claims().values())
        return is_bound and db.capacities() == [*sizes] and live and not (job and job.is_open)

    eventually(has_ended)


def codes(db):
    found = db.fleet.runtime.findings.of(RECONCILE.name)
    return [f.code for key, each in found if key == str(db.key) for f in each]


def template_size(db):
    """None while the set is being recreated."""
    if (live := db.live()) and not db.records():
        return format_bytes(requested_bytes(templates_of(live)["data"]))
    return None


@THE_THREE
@pytest.mark.parametrize("way", ["modify", "usage"])
def test_growth_beside_a_manifest_that_knows_nothing_of_it(tool, db, way):
    def manifest(size, **spec):
        marks = {"size.kubetend.io/data": size, "max-size.kubetend.io/data": "10Gi"}
        return stateful_set(db, annotations=marks, **spec)

    tool.deploy(manifest("1Gi"))
    db.await_up().hold(1)
    if way == "modify":
        db.ask("data=1280Mi")
    else:
        db.annotate({stats.USED: "850Mi"}, CLAIMS, "data-db-0")
    eventually(lambda: db.requests() == ["1280Mi"] * 2)
    tool.again()
    db.hold(1, on=False)
    reaches(db, "1280Mi", "1280Mi")

    tool.deploy(manifest("2Gi"))
    reaches(db, "2Gi", "2Gi")
    tool.roll_back()
    tool.force()
    assert (db.uids(), uid_of(db.live())) == (db.original_uids, uid_of(db.original))
    eventually(tool.is_in_sync)

    if isinstance(tool, ArgoCD):  # it would heal a scale by hand
        tool.deploy(manifest("1Gi", replicas=3))
    else:
        db.scale(3)
    reaches(db, "2Gi", "2Gi", "1280Mi")


@pytest.fixture
def moving(kube, fleet, namespace):
    yield (made := Moving(kube, fleet, namespace))
    made.close()


@pytest.mark.parametrize("tool", ["argo-cd", "helm-4"], indirect=True)
def test_deploys_during_a_move_and_after_it(tool, moving, sandbox):
    db = moving
    tool.deploy(stateful_set(db, annotations={"size.kubetend.io/data": "1Gi"}))
    db.await_up().write(sandbox).answers_evictions = False

    # The handshake stops the move after the warm copy, and HOLD keeps the last copy from starting.
    db.move("data=512Mi", "--evict-leaders")
    eventually(lambda: db.asked() == ["db-1"])
    tool.again()
    db.annotate({HOLD: "1"}, CLAIMS, "data-db-1")
    eventually(lambda: db.answer_evictions() or is_terminating(db.pods()["db-1"]))
    tool.again()
    tool.force()
    db.annotate({HOLD: None}, CLAIMS, "data-db-1")
    eventually(lambda: db.answer_evictions() or db.record().phase == "done")
    tool.again()
    tool.force()

    eventually(tool.is_in_sync)
    eventually(lambda: db.step().verdict == "done")  # the manifest's 1Gi grows nothing back
    db.assert_moved("512Mi")
    assert (db.most_down(2), uid_of(db.live())) == (1, uid_of(db.original))


@THE_THREE
def test_git_first_ends_with_the_manifests_template(tool, db, label):
    label()
    tool.deploy(stateful_set(db))
    db.await_up()
    tool.deploy(stateful_set(db, "2Gi"))
    eventually(lambda: template_size(db) == "2Gi")
    db.assert_whole()
    assert (db.capacities(), MANIFEST_APPLIER in annotations_of(db.live())) == (["2Gi"] * 2, False)
    eventually(tool.is_in_sync)
    tool.again()

    tool.deploy(stateful_set(db, "3Gi"))
    eventually(lambda: template_size(db) == "3Gi")
    tool.roll_back()
    eventually(lambda: codes(db) == ["depends-on-policy"])
    tool.force()
    assert (db.uids(), db.capacities()) == (db.original_uids, ["3Gi"] * 2)

    tool.deploy(stateful_set(db, "3Gi"))
    eventually(lambda: codes(db) == [] and tool.is_in_sync())
    label(on=False)
    tool.deploy(stateful_set(db, "3Gi", replicas=3))
    tool.force()
    assert db.original_uids.items() <= db.uids().items()
    eventually(lambda: len(db.claims()) == 3)
    assert "kubetend.io/modified-at" not in annotations_of(db.claims()["data-db-2"])
    assert db.requests() == ["3Gi"] * 3, "the new replica was born at that size"


@pytest.mark.parametrize("tool", TOOLS, indirect=True)
def test_a_revert_spares_the_claims_that_have_not_begun(tool, db, label):
    label()
    tool.deploy(stateful_set(db))
    db.await_up().hold(0)
    tool.deploy(stateful_set(db, "1Ti"))
    eventually(lambda: "job-refused" in codes(db))
    tool.deploy(stateful_set(db, "9Gi"))
    eventually(lambda: db.requests() == ["9Gi", "1Gi"])

    tool.deploy(stateful_set(db))

    eventually(lambda: codes(db) == ["job-interrupted"])
    db.hold(0, on=False)
    reaches(db, "9Gi", "1Gi")
    assert uid_of(db.live()) == uid_of(db.original)
    eventually(tool.is_in_sync)


@THE_THREE
def test_a_lone_claim_grows_only_where_its_old_size_is_admitted(tool, db, kube, label):
    def live():
        return kube.get(CLAIMS, db.namespace, "uploads")

    def capacity():
        return dig(live(), "status", "capacity", "storage")

    def volumes(*args):
        return db.fleet.invoke("volumes", *args, "-n", db.namespace)

    opts_in = {"kubetend.io/max-size": "10Gi"}
    tool.deploy(claim(db, "1Gi", opts_in))
    volume = {"name": "files", "persistentVolumeClaim": {"claimName": "uploads"}}
    spec = {"nodeName": NODE, "containers": [{"name": "web", "image": "web"}], "volumes": [volume]}
    kube.create(PODS, {"metadata": {"namespace": db.namespace, "name": "web"}, "spec": spec})
    eventually(capacity)
    original = uid_of(live())
    manager = "Argo CD" if isinstance(tool, ArgoCD) else "Helm"
    for refused in (volumes("modify", "pvc/uploads", "2Gi"), volumes("usage", "--fresh")):
        assert refused.exit_code == 1
        for text in (f"managed by {manager}", "volumes policy", "--allow-owned"):
            assert text in refused.output

    label()
    db.annotate({stats.USED: "850Mi"}, CLAIMS, "uploads")
    eventually(lambda: capacity() == "1280Mi")
    modified = volumes("modify", "pvc/uploads", "2Gi")
    assert modified.exit_code == 0, modified.output
    tool.again()
    tool.deploy(claim(db, "3Gi", opts_in))
    eventually(lambda: capacity() == "3Gi")
    tool.roll_back()
    tool.force()
    assert (uid_of(live()), "deletionTimestamp" in live()["metadata"]) == (original, False)


def test_uninstalling_the_chart_leaves_the_policy_and_says_so(sandbox, namespace, tmp_path):
    """Last, since the chart takes the policies over."""
    helm = Helm(sandbox, namespace, tmp_path, 4).helm
    chart = ROOT / "deploy/helm/kubetend"
    helm(
        "install",
        "kubetend",
        chart,
        "--set=gitFirst.enabled=true",
        "--take-ownership",
        "--force-conflicts",
    )
    said = helm("uninstall", "kubetend")
    assert "kept due to the resource policy" in said
    for wanted in policy.manifests("v1beta1"):
        name = wanted["metadata"]["name"]
        assert f"[{wanted['kind']}] {name}" in said
        kept = json.loads(sandbox.kubectl("get", wanted["kind"], name, "-ojson"))["spec"]
        assert kept.get("mutations") == wanted["spec"].get("mutations")
