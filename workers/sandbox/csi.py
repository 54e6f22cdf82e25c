"""A stand-in CSI driver: it takes claims through a real resizer's states, with no disk.

StorageClass parameters make it behave like less obliging drivers:

    maxSize     a larger request is infeasible
    roundTo     capacity is rounded up to a multiple of this
    offline     "true": the file system grows only once the pod is replaced

A VolumeAttributesClass with the parameter `infeasible` fails with that text.
"""

import math
import time
from contextlib import suppress

from tasks.runtime.clock import format_time
from tasks.runtime.errors import AlreadyExists
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    ATTRIBUTES_CLASSES,
    CLAIMS,
    PODS,
    STORAGE_CLASSES,
    VOLUMES,
    Object,
    annotations_of,
    dig,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.runtime.quantity import format_bytes, parse_bytes

DRIVER = "sandbox.csi.kubetend.io"
# Set on a claim to make the driver stall on it.
HOLD = "sandbox.kubetend.io/hold"


def install_classes(kube: Kube) -> None:
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    for metadata, expands in (
        ({"name": "standard", "annotations": default}, True),
        ({"name": "fixed"}, False),
    ):
        kube.create(
            STORAGE_CLASSES,
            {"metadata": metadata, "provisioner": DRIVER, "allowVolumeExpansion": expands},
        )
    for name, iops in (("silver", "3000"), ("gold", "16000")):
        kube.create(
            ATTRIBUTES_CLASSES,
            {"metadata": {"name": name}, "driverName": DRIVER, "parameters": {"iops": iops}},
        )


def serve_claim(kube: Kube, claim: Object) -> bool:
    class_name = claim["spec"].get("storageClassName")
    if not class_name or is_terminating(claim) or HOLD in annotations_of(claim):
        return False
    storage_class = kube.find(STORAGE_CLASSES, None, class_name)
    if not storage_class or storage_class["provisioner"] != DRIVER:
        return False
    parameters = storage_class.get("parameters", {})
    if claim["status"]["phase"] != "Bound":
        _provision(kube, claim, parameters)
    elif parse_bytes(_requested(claim)) > parse_bytes(claim["status"]["capacity"]["storage"]):
        return _resize(kube, claim, parameters)
    else:
        _retune(kube, claim)
    return False


def _requested(claim: Object) -> str:
    return str(claim["spec"]["resources"]["requests"]["storage"])


def _capacity(claim: Object, parameters: Object) -> Object:
    unit = parse_bytes(parameters.get("roundTo", "1"))
    return {"storage": format_bytes(math.ceil(parse_bytes(_requested(claim)) / unit) * unit)}


def _provision(kube: Kube, claim: Object, parameters: Object) -> None:
    name = f"pvc-{uid_of(claim)}"
    reference = {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid_of(claim)}
    spec = {
        "capacity": _capacity(claim, parameters),
        "accessModes": claim["spec"]["accessModes"],
        "volumeMode": claim["spec"].get("volumeMode"),
        "storageClassName": claim["spec"]["storageClassName"],
        "volumeAttributesClassName": claim["spec"].get("volumeAttributesClassName"),
        "claimRef": reference,
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }
    with suppress(AlreadyExists):
        kube.create(VOLUMES, {"metadata": {"name": name}, "spec": spec})


def _resize(kube: Kube, claim: Object, parameters: Object) -> bool:
    requested = _requested(claim)
    state = dig(claim, "status", "allocatedResourceStatuses", "storage")
    allocated = dig(claim, "status", "allocatedResources", "storage")

    def enter(state: str | None, condition: str = "", message: str = "", **status: Object) -> None:
        states = {"storage": state} if state else None
        _report(kube, claim, condition, message, allocatedResourceStatuses=states, **status)

    if state is None or allocated != requested:
        enter("ControllerResizeInProgress", "Resizing", allocatedResources={"storage": requested})
    elif state == "ControllerResizeInProgress":
        limit = parameters.get("maxSize")
        if limit and parse_bytes(requested) > parse_bytes(limit):
            message = f"{requested} is more than this driver's limit of {limit}"
            enter("ControllerResizeInfeasible", "ControllerResizeError", message)
        else:
            _change_volume(kube, claim, capacity=_capacity(claim, parameters))
            enter(
                "NodeResizePending", "FileSystemResizePending", f"mounted by {_user(kube, claim)}"
            )
    elif state == "NodeResizePending":
        user = _user(kube, claim)
        if not user:
            return True  # only a node that mounts the volume can grow its file system
        if parameters.get("offline") == "true" and user in str(claim["status"]["conditions"]):
            return True
        enter(None, capacity=_capacity(claim, parameters))
    return False


def _retune(kube: Kube, claim: Object) -> None:
    wanted = claim["spec"].get("volumeAttributesClassName")
    progress = claim["status"].get("modifyVolumeStatus") or {}
    if wanted == claim["status"].get("currentVolumeAttributesClassName"):
        if progress:  # a failed change was taken back
            _report(kube, claim, modifyVolumeStatus=None)
        return
    attributes = kube.find(ATTRIBUTES_CLASSES, None, wanted) if wanted else None

    def enter(status: str, condition: str = "", message: str = "") -> None:
        state = {"targetVolumeAttributesClassName": wanted, "status": status}
        if state != progress:
            _report(kube, claim, condition, message, modifyVolumeStatus=state)

    if attributes is None:
        enter("Pending")
    elif progress.get("targetVolumeAttributesClassName") != wanted:
        enter("InProgress", "ModifyingVolume")
    elif cause := attributes["parameters"].get("infeasible"):
        enter("Infeasible", "ModifyVolumeError", cause)
    else:
        _change_volume(kube, claim, volumeAttributesClassName=wanted)
        _report(kube, claim, modifyVolumeStatus=None, currentVolumeAttributesClassName=wanted)


def _user(kube: Kube, claim: Object) -> str:
    """The UID of the pod that mounts the claim."""
    for pod in kube.list(PODS, namespace_of(claim)):
        volumes = pod["spec"].get("volumes", [])
        if any(dig(v, "persistentVolumeClaim", "claimName") == name_of(claim) for v in volumes):
            return uid_of(pod)
    return ""


def _change_volume(kube: Kube, claim: Object, **spec: object) -> None:
    kube.patch(VOLUMES, kube.get(VOLUMES, None, claim["spec"]["volumeName"]), {"spec": spec})


def _report(
    kube: Kube, claim: Object, condition: str = "", message: str = "", **status: object
) -> None:
    now = format_time(time.time())
    entry = {"type": condition, "status": "True", "message": message, "lastTransitionTime": now}
    status["conditions"] = [entry] if condition else None
    kube.patch(CLAIMS, claim, {"status": status}, subresource="status")
