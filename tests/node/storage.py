"""The controller half of the driver. It plays external-provisioner and external-resizer."""

from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, Conflict
from tasks.runtime.values.objects import CLAIMS, STORAGE_CLASSES, VOLUMES, Resource, dig, uid_of
from tasks.runtime.values.quantity import parse_bytes
from tests.node.machine import DISKS
from workers.leader.watcher import Watcher
from workers.sandbox import csi

DRIVER = "disk.node.kubetend.io"
CSI_DRIVERS = Resource("storage.k8s.io", "v1", "csidrivers", "CSIDriver", namespaced=False)


class Storage:
    def __init__(self, kube, machine):
        self._kube = kube
        self._machine = machine
        self._disks = {}  # by claim
        spec = {"attachRequired": False, "fsGroupPolicy": "File"}
        kube.create(CSI_DRIVERS, {"metadata": {"name": DRIVER}, "spec": spec})
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        metadata = {"name": "disk", "annotations": default}
        kube.create(
            STORAGE_CLASSES,
            {"metadata": metadata, "provisioner": DRIVER, "allowVolumeExpansion": True},
        )
        self.watcher = Watcher(kube, CLAIMS, self._serve)
        self.watcher.start()

    def _serve(self, changes):
        for claim in (change.object for change in changes):
            with suppress(Conflict, AlreadyExists):  # a newer version of the claim follows
                if not claim["spec"].get("volumeName"):
                    self._provision(claim)
                elif claim["status"]["phase"] == "Bound":
                    self._expand(claim)

    def _provision(self, claim):
        if uid_of(claim) not in self._disks:
            self._disks[uid_of(claim)] = DISKS[len(self._disks)]
        disk, size = self._disks[uid_of(claim)], claim["spec"]["resources"]["requests"]
        self._machine.resize(disk, parse_bytes(size["storage"]))
        spec = {
            "capacity": size,
            "accessModes": claim["spec"]["accessModes"],
            "storageClassName": "disk",
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": DRIVER, "volumeHandle": disk, "fsType": "ext4"},
        }
        self._kube.create(VOLUMES, {"metadata": {"name": f"pvc-{uid_of(claim)}"}, "spec": spec})

    def _expand(self, claim):
        """The resizer's writes are the sandbox's own, so a real kubelet must accept those."""
        wanted = parse_bytes(claim["spec"]["resources"]["requests"]["storage"])
        state = dig(claim, "status", "allocatedResourceStatuses", "storage") or ""
        if wanted > parse_bytes(claim["status"]["capacity"]["storage"]) and "Node" not in state:
            volume = self._kube.get(VOLUMES, None, claim["spec"]["volumeName"])
            self._machine.resize(volume["spec"]["csi"]["volumeHandle"], wanted)
            csi.grow_disk(self._kube, claim, {})
