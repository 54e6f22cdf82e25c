"""A stand-in kubelet: it reports pods as running and ready. Only movers are really run."""

import zlib

from tasks.runtime.kube import Kube
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import (
    CLAIMS,
    PODS,
    Object,
    annotations_of,
    condition_of,
    is_terminating,
    namespace_of,
    uid_of,
)
from tasks.volumes.claims import DriverError, is_bound
from tasks.volumes.survey import claims_by_volume, has_ended
from workers.sandbox import csi
from workers.sandbox.disks import is_mover

# Set to "false" on a pod to make it unready.
READY = "sandbox.kubetend.io/ready"
# Set on a new pod to keep it Pending, as an init container would.
INITIALISING = "sandbox.kubetend.io/initialising"


def run_pod(kube: Kube, pod: Object) -> bool:
    if is_terminating(pod):
        if pod["metadata"].get("finalizers") and not has_ended(pod):  # it stays to be seen
            ended = {"phase": "Failed", "conditions": [{"type": "Ready", "status": "False"}]}
            kube.patch(PODS, pod, {"status": ended}, subresource="status")
        elif pod["metadata"].get("deletionGracePeriodSeconds"):
            kube.delete(PODS, pod, grace_seconds=0)
        return False
    if is_mover(pod):
        return False
    if pod["status"]["phase"] == "Pending" and _awaits_volumes(kube, pod):
        return True
    if INITIALISING in annotations_of(pod):
        return False
    ready = annotations_of(pod).get(READY) != "false"
    if pod["status"]["phase"] == "Running" and ready == bool(condition_of(pod, "Ready")):
        return False
    number = zlib.crc32(uid_of(pod).encode())
    address = f"10.{128 + (number >> 16) % 128}.{(number >> 8) % 256}.{number % 254 + 1}"
    condition = {
        "type": "Ready",
        "status": str(ready),
        "lastTransitionTime": format_time(clock.now()),
    }
    status = {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [condition],
    }
    kube.patch(PODS, pod, {"status": status}, subresource="status")
    return False


def _awaits_volumes(kube: Kube, pod: Object) -> bool:
    for name in claims_by_volume(pod["spec"]).values():
        claim = kube.find(CLAIMS, namespace_of(pod), name)
        if not claim or is_terminating(claim):
            error = f"error processing PVC {namespace_of(pod)}/{name}: it is gone"
        elif claim["spec"].get("volumeName") and not is_bound(claim):
            return True  # with no Event: a scheduler would keep the pod from its kubelet
        else:
            error = _mount_error(claim)
        if error:
            csi.emit(kube, pod, "FailedMount", error, warning=True)
            return True
    return False


def _mount_error(claim: Object) -> str:
    """Mounting repeats a failed expansion, and fails with it, unless a remount was the cure."""
    failed = condition_of(claim, "NodeResizeError")
    if not (failed and DriverError(failed.get("message", ""), on_node=True).breaks_mounts):
        return ""
    cause = failed["message"].removeprefix("failed to expand pvc with ")
    volume = claim["spec"]["volumeName"]
    return f'MountVolume.Setup failed while expanding volume for volume "{volume}" : {cause}'
