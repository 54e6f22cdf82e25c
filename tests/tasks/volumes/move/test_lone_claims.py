"""A claim by itself, whose controller replaces a stopped pod at once under another name."""

import json
from contextlib import suppress

import pytest

from tasks.runtime.errors import AlreadyExists
from tasks.runtime.values.objects import CLAIMS, PODS, Resource, labels_of, name_of
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes.annotations import MOVES
from tasks.volumes.claims import is_bound
from tasks.volumes.rules import is_ready
from tests.support.waiting import eventually
from tests.tasks.volumes.move.moving import Moving
from workers.sandbox.samples import claim_template

CONTROLLERS = Resource("", "v1", "replicationcontrollers", "ReplicationController")


class Uploads(Moving):
    def __init__(self, kube, fleet, namespace, name):
        super().__init__(kube, fleet, namespace, "uploads")
        self.key = ObjectRef(CLAIMS.kind, namespace, "uploads")
        self.claim = {"apiVersion": "v1", "kind": CLAIMS.kind, **claim_template("uploads")}
        self.claim["metadata"]["namespace"] = namespace
        volume = {"name": "files", "persistentVolumeClaim": {"claimName": "uploads"}}
        self.spec = {"containers": [{"name": "web", "image": "web:1"}], "volumes": [volume]}

    def create(self):
        with suppress(AlreadyExists):
            self.kube.create(CLAIMS, self.claim)
        eventually(lambda: is_bound(self.claims()["uploads"]))
        return self

    def serve(self):
        template = {"metadata": {"labels": {"app": "web"}}, "spec": self.spec}
        metadata = {"namespace": self.namespace, "name": "web"}
        self.kube.create(CONTROLLERS, {"metadata": metadata, "spec": {"template": template}})
        eventually(lambda: any(map(is_ready, self.pods().values())))
        return self

    def claims(self):
        return self._all(CLAIMS)

    def pods(self):
        return self._all(PODS)

    def _all(self, resource):
        found = self.kube.list(resource, self.namespace)
        return {name_of(each): each for each in found if MOVES not in labels_of(each)}


@pytest.fixture
def uploads(moving):
    return moving(kind=Uploads)


def test_it_moves_with_a_crash_after_every_write_and_nothing_is_scaled(uploads, sandbox):
    uploads.create().serve().write(sandbox)

    uploads.move("512Mi", "--storage-class", "fixed").crash_after_every_write()

    uploads.assert_moved("512Mi")
    assert uploads.claims()["uploads"]["spec"]["storageClassName"] == "fixed"
    assert uploads.kube.get(CONTROLLERS, uploads.namespace, "web")["metadata"]["generation"] == 1
    assert len([name for name in uploads.history.close().deleted() if "web" in name]) == 1


def test_cancel_gives_the_disk_back(uploads, sandbox):
    uploads.create().serve().write(sandbox).move("512Mi").run_to("copying the rest")
    assert uploads.claims()["uploads"]["status"]["phase"] == "Lost"

    assert uploads.command("cancel").exit_code == 0
    uploads.await_writes().run()

    uploads.assert_unmoved()


def test_a_sync_that_creates_the_claim_again_gets_the_old_disk(uploads, sandbox):
    uploads.create().serve().write(sandbox).move("--storage-class", "fixed")
    uploads.crash_after(f"delete PersistentVolumeClaim {uploads.namespace}/uploads")
    eventually(lambda: not uploads.claims())

    uploads.create().await_writes()
    assert (uploads.disks(), uploads.writers.lost()) == (uploads.old_disks, {})
    uploads.run()

    uploads.assert_moved("1Gi")


def test_its_manifest_must_still_apply_and_its_pod_must_come_back(uploads, sandbox):
    sandbox.kubectl("apply", "-f-", stdin=json.dumps(uploads.claim))
    uploads.create()
    assert "managed by `kubectl apply`" in uploads.refusal("512Mi")
    metadata = {"namespace": uploads.namespace, "name": "once"}
    bare = uploads.kube.create(PODS, {"metadata": metadata, "spec": uploads.spec})
    assert "nothing would create that pod again" in uploads.refusal("512Mi", "--allow-owned")
    uploads.kube.delete(PODS, bare)
    (sandbox.disks.folder_of(uploads.disks()["uploads"]) / "photo").write_text("kept")

    outcome = uploads.move("512Mi", "--allow-owned").run()

    assert "Put the new values in its manifest" in outcome.message
    assert uploads.capacities() == ["512Mi"]
    assert (sandbox.disks.folder_of(uploads.disks()["uploads"]) / "photo").read_text() == "kept"


def test_a_replicas_claim_is_moved_through_its_set(moving):
    db = moving().create(replicas=1)
    result = db.fleet.invoke(
        "volumes", "move", "-n", db.namespace, "pvc/data-db-0", "512Mi", "--dry-run"
    )
    assert (result.exit_code, "statefulset/db" in result.stderr) == (1, True)
