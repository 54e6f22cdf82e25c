"""A stand-in CSI driver, resizer and node, which write what real ones were seen to.

StorageClass parameters make it behave like less obliging drivers. An annotation
`sandbox.kubetend.io/<parameter>` on a claim overrides one.

    maxSize          a larger request is infeasible
    roundTo          capacity is rounded up to a multiple of this
    zone             where its disks are made
    nodeDelay        how long the node takes to notice a grown disk, such as 60s
    controllerError  FailedPrecondition: it grows only disks that no pod names
                     ResourceExhausted: it fails with Events alone
                     Internal: it fails with a condition too
    nodeError        FailedPrecondition: the file system grows once the pod is replaced
                     Internal: it fails, and so does the next pod's mount
                     OutOfRange: it is infeasible for a moment, over and over
    offline          "true" is short for nodeError: FailedPrecondition

A VolumeAttributesClass with the parameter `infeasible` fails with that text.
"""

import math
import zlib
from collections.abc import Mapping
from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time, parse_duration, parse_time
from tasks.runtime.values.objects import (
    ATTRIBUTES_CLASSES,
    CLAIMS,
    EVENTS,
    PODS,
    STORAGE_CLASSES,
    VOLUMES,
    Object,
    annotations_of,
    condition_of,
    dig,
    is_terminating,
    name_of,
    namespace_of,
    uid_of,
)
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.volumes.claims import class_of
from tasks.volumes.survey import claims_of_pod

DRIVER = "sandbox.csi.kubetend.io"
# Set on a claim to make the driver stall on it. No mover mounts it meanwhile.
HOLD = "sandbox.kubetend.io/hold"
PARAMETER = "sandbox.kubetend.io/"
ZONE = "topology.kubernetes.io/zone"

_GROWN_UNDER = "sandbox.kubetend.io/grown-under"  # on a volume: the pod that had it mounted
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_RESTART = "Waiting for user to (re-)start a pod to finish file system resize of volume on node."
_CONTROLLER_ERRORS = {
    "FailedPrecondition": "volume is attached; this driver expands offline only",
    "ResourceExhausted": "the account's storage quota is used up",
    "Internal": "the storage pool does not answer",
}
_NODE_ERRORS = {
    "FailedPrecondition": "cannot grow a mounted file system",
    "Internal": "resize2fs: Permission denied to resize filesystem",
    "OutOfRange": "the file system cannot be that large",
}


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
        with suppress(NotServed):  # before Kubernetes 1.34, they are behind a feature gate
            kube.create(
                ATTRIBUTES_CLASSES,
                {"metadata": {"name": name}, "driverName": DRIVER, "parameters": {"iops": iops}},
            )


def serve_claim(kube: Kube, claim: Object, node_delay: float = 0.0) -> bool:
    class_name = class_of(claim)
    if not class_name or is_terminating(claim) or HOLD in annotations_of(claim):
        return False
    storage_class = kube.find(STORAGE_CLASSES, None, class_name)
    if not storage_class or storage_class["provisioner"] != DRIVER:
        return False
    overrides = {key.removeprefix(PARAMETER): value for key, value in annotations_of(claim).items()}
    parameters = {"nodeDelay": str(node_delay), **storage_class.get("parameters", {}), **overrides}
    if claim["status"]["phase"] != "Bound":
        # The binder first looks for a volume that is reserved for it. No scheduler runs here.
        is_asked = _PROVISIONER in annotations_of(claim)
        is_due = is_asked or storage_class["volumeBindingMode"] == "WaitForFirstConsumer"
        if is_due and not claim["spec"].get("volumeName"):
            _provision(kube, claim, storage_class, parameters)
    elif _state(claim).startswith("Node"):  # no second expansion starts before this one ends
        return _grow_file_system(kube, claim, parameters)
    elif parse_bytes(_requested(claim)) > parse_bytes(claim["status"]["capacity"]["storage"]):
        return grow_disk(kube, claim, parameters)
    else:
        _retune(kube, claim)
    return False


def _requested(claim: Object) -> str:
    return str(claim["spec"]["resources"]["requests"]["storage"])


def _capacity(claim: Object, parameters: Object) -> Object:
    unit = parse_bytes(parameters.get("roundTo", "1"))
    return {"storage": format_bytes(math.ceil(parse_bytes(_requested(claim)) / unit) * unit)}


def _provision(kube: Kube, claim: Object, storage_class: Object, parameters: Object) -> None:
    name = f"pvc-{uid_of(claim)}"
    reference = {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid_of(claim)}
    spec = {
        "capacity": _capacity(claim, parameters),
        "accessModes": claim["spec"]["accessModes"],
        "volumeMode": claim["spec"].get("volumeMode"),
        "storageClassName": class_of(claim),
        "volumeAttributesClassName": claim["spec"].get("volumeAttributesClassName"),
        "claimRef": reference,
        "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }
    if zone := parameters.get("zone"):
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    metadata = {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}}
    with suppress(AlreadyExists):
        kube.create(VOLUMES, {"metadata": metadata, "spec": spec})


def _state(claim: Object) -> str:
    if dig(claim, "status", "allocatedResources"):
        return dig(claim, "status", "allocatedResourceStatuses", "storage") or ""
    # Before Kubernetes 1.32, the server drops both fields and only the conditions tell.
    if condition_of(claim, "FileSystemResizePending"):
        return "NodeResizeInProgress"
    return "ControllerResizeInProgress" if condition_of(claim, "Resizing") else ""


def grow_disk(kube: Kube, claim: Object, parameters: Object) -> bool:
    requested, volume = _requested(claim), claim["spec"]["volumeName"]
    allocated = {"storage": requested}
    if not _state(claim) or claim["status"].get("allocatedResources", allocated) != allocated:
        _enter(
            kube,
            claim,
            "ControllerResizeInProgress",
            {"Resizing": ""},
            allocatedResources=allocated,
        )
        emit(kube, claim, "Resizing", f"External resizer is resizing volume {volume}")
        return False
    if _state(claim) != "ControllerResizeInProgress":
        return False
    pod, code = _user(kube, claim), parameters.get("controllerError")
    state, cause = _state(claim), _CONTROLLER_ERRORS.get(code or "")
    if (limit := parameters.get("maxSize")) and parse_bytes(requested) > parse_bytes(limit):
        state, code = "ControllerResizeInfeasible", "OutOfRange"
        cause = f"{requested} is more than this driver's limit of {limit}"
    if cause and (pod or code != "FailedPrecondition"):
        error = f"rpc error: code = {code} desc = {cause}"
        message = f'resize volume "{volume}" by resizer "{DRIVER}" failed: {error}'
        emit(kube, claim, "VolumeResizeFailed", message, warning=True)
        if code != "ResourceExhausted":
            _enter(
                kube, claim, state, {"ControllerResizeError": f"failed to expand pvc with {error}"}
            )
        return code == "FailedPrecondition"
    changes = {
        "metadata": {"annotations": {_GROWN_UNDER: pod and uid_of(pod)}},
        "spec": {"capacity": _capacity(claim, parameters)},
    }
    kube.patch(VOLUMES, kube.get(VOLUMES, None, volume), changes)
    conditions = {"ControllerResizeError": None, "FileSystemResizePending": _RESTART}
    _enter(kube, claim, "NodeResizePending", conditions)
    emit(kube, claim, "FileSystemResizeRequired", "Require file system resize of volume on node")
    return False


def _grow_file_system(kube: Kube, claim: Object, parameters: Object) -> bool:
    if not (pod := _user(kube, claim)):
        return True  # only a node that mounts the volume can grow its file system
    code = (
        "FailedPrecondition" if parameters.get("offline") == "true" else parameters.get("nodeError")
    )
    pending = condition_of(claim, "FileSystemResizePending") or {}
    if _state(claim) == "NodeResizeInfeasible":  # the resizer starts over
        others = [c for c in claim["status"]["conditions"] if c is not pending]
        claim = {**claim, "status": {**claim["status"], "conditions": others}}
        _enter(kube, claim, "NodeResizePending", {"FileSystemResizePending": _RESTART})
        return False
    if _state(claim) == "NodeResizePending":
        delay = max(parse_duration(parameters["nodeDelay"]), 2 if code == "OutOfRange" else 0)
        if clock.now() - (parse_time(pending.get("lastTransitionTime")) or 0) < delay:
            return True
        _enter(kube, claim, "NodeResizeInProgress", {})
        return False
    volume = kube.get(VOLUMES, None, claim["spec"]["volumeName"])
    is_remounted = annotations_of(volume).get(_GROWN_UNDER) != uid_of(pod)
    if code in _NODE_ERRORS and not (code == "FailedPrecondition" and is_remounted):
        error = (
            "Expander.NodeExpand failed to expand the volume : "
            f"rpc error: code = {code} desc = {_NODE_ERRORS[code]}"
        )
        message = (
            f'NodeExpandVolume.NodeExpandVolume failed for volume "{name_of(volume)}" : {error}'
        )
        if code != "FailedPrecondition":  # a kubelet only logs that one
            emit(kube, pod, "VolumeResizeFailed", message, warning=True)
        state = "NodeResizeInfeasible" if code == "OutOfRange" else _state(claim)
        _enter(kube, claim, state, {"NodeResizeError": f"failed to expand pvc with {error}"})
        return code == "FailedPrecondition"
    _report(kube, claim, allocatedResourceStatuses=None, capacity=volume["spec"]["capacity"])
    message = f'MountVolume.NodeExpandVolume succeeded for volume "{name_of(volume)}"'
    for about in (pod, claim):
        emit(kube, about, "FileSystemResizeSuccessful", message)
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


def _change_volume(kube: Kube, claim: Object, **spec: object) -> None:
    kube.patch(VOLUMES, kube.get(VOLUMES, None, claim["spec"]["volumeName"]), {"spec": spec})


def _user(kube: Kube, claim: Object) -> Object | None:
    pods = kube.list(PODS, namespace_of(claim))
    return next((p for p in pods if name_of(claim) in claims_of_pod(p)), None)


def _enter(
    kube: Kube, claim: Object, state: str, messages: Mapping[str, str | None], **status: object
) -> None:
    """Conditions accumulate, and one that is there keeps its first message. None removes one."""
    had = {c["type"]: c for c in claim["status"].get("conditions") or []}
    added = {
        kind: _condition(kind, text or "") for kind, text in messages.items() if kind not in had
    }
    conditions = [c for kind, c in (had | added).items() if messages.get(kind, "") is not None]
    status |= {"allocatedResourceStatuses": {"storage": state}, "conditions": conditions}
    kube.patch(CLAIMS, claim, {"status": status}, subresource="status")


def _report(
    kube: Kube, claim: Object, condition: str = "", message: str = "", **status: object
) -> None:
    status["conditions"] = [_condition(condition, message)] if condition else None
    kube.patch(CLAIMS, claim, {"status": status}, subresource="status")


def _condition(kind: str, message: str) -> Object:
    now = format_time(clock.now())
    return {"type": kind, "status": "True", "message": message, "lastTransitionTime": now}


def emit(kube: Kube, about: Object, reason: str, message: str, *, warning: bool = False) -> None:
    """One Event for each version of the object, however often a step repeats."""
    version, now = about["metadata"]["resourceVersion"], format_time(clock.now())
    place = {"namespace": namespace_of(about), "name": name_of(about)}
    event = {
        "metadata": {**place, "name": f"{name_of(about)}.{version}.{zlib.crc32(message.encode())}"},
        "involvedObject": {
            **place,
            "apiVersion": "v1",
            "kind": about["kind"],
            "uid": uid_of(about),
        },
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message,
        "source": {"component": DRIVER},
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
    with suppress(AlreadyExists):
        kube.create(EVENTS, event)
