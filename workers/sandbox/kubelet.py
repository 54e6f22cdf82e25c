"""A stand-in kubelet: it reports pods as running and ready, and runs nothing."""

import time
import zlib

from tasks.runtime.clock import format_time
from tasks.runtime.kube import Kube
from tasks.runtime.objects import PODS, Object, annotations_of, condition_of, is_terminating, uid_of

# Set to "false" on a pod to make it unready.
READY = "sandbox.kubetend.io/ready"


def run_pod(kube: Kube, pod: Object) -> None:
    if is_terminating(pod):
        if pod["metadata"].get("deletionGracePeriodSeconds"):
            kube.delete(PODS, pod, grace_seconds=0)
        return
    ready = annotations_of(pod).get(READY) != "false"
    if pod["status"]["phase"] == "Running" and ready == bool(condition_of(pod, "Ready")):
        return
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
