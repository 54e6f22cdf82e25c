"""A stand-in kubelet: it reports pods as running and ready, and runs nothing."""

import time
import zlib

from tasks.runtime.clock import format_time
from tasks.runtime.kube import Kube
from tasks.runtime.objects import (
    CLAIMS,
    PODS,
    Object,
    annotations_of,
    condition_of,
    is_terminating,
    namespace_of,
    uid_of,
)
from tasks.volumes.claims import DriverError
from tasks.volumes.survey import claims_by_volume
from workers.sandbox import csi

# Set to "false" on a pod to make it unready.
READY = "sandbox.kubetend.io/ready"


def run_pod(kube: Kube, pod: Object) -> bool:
    if is_terminating(pod):
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            kube.delete(PODS, pod, grace_seconds=0)
        return False
    if pod["status"]["phase"] == "Pending" and (error := _mount_error(kube, pod)):
        csi.emit(kube, pod, "FailedMount", error, warning=True)
        return True
    ready = annotations_of(pod).get(READY) != "false"
    if pod["status"]["phase"] == "Running" and ready == bool(condition_of(pod, "Ready")):
        return False
    number = zlib.crc32(uid_of(pod).encode())
    address = f"10.{128 + (number >> 16) % 128}.{(number >> 8) % 256}.{number % 254 + 1}"
    condition = {
        "type": "Ready",
        "status": str(ready),
        "lastTransitionTime": format_time(time.time()),
    }
    status = {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": [condition],
    }
    kube.patch(PODS, pod, {"status": status}, subresource="status")
    return False


def _mount_error(kube: Kube, pod: Object) -> str:
    """Mounting repeats a failed expansion, and fails with it, unless a remount was the cure."""
    for name in claims_by_volume(pod["spec"]).values():
        claim = kube.find(CLAIMS, namespace_of(pod), name) or {}
        failed = condition_of(claim, "NodeResizeError")
        if failed and DriverError(failed.get("message", ""), on_node=True).breaks_mounts:
            cause = failed["message"].removeprefix("failed to expand pvc with ")
            volume = claim["spec"]["volumeName"]
            return (
                f'MountVolume.Setup failed while expanding volume for volume "{volume}" : {cause}'
            )
    return ""
