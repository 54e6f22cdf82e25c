"""What a node writes while a claim grows. The real one and the stand-in must match a recording."""

import json
import re
from itertools import chain
from pathlib import Path

from tasks.runtime.values.objects import (
    CLAIMS,
    EVENTS,
    PODS,
    condition_of,
    dig,
    name_of,
    namespace_of,
)
from tests.node.workloads import CLAIM, DATA, busybox, wait
from tests.support.edits import edit
from workers.sandbox.csi import PARAMETER

RECORDING = Path(__file__).with_name("recording.json")
# The gRPC code with which the driver answers NodeExpandVolume.
CODES = ("OK", "FailedPrecondition", "Internal")
LARGER = {"storage": "128Mi"}
ABOUT_GROWTH = re.compile("Resiz|FailedMount")


def recorded():
    return json.loads(RECORDING.read_text())


def observe(kube, namespace, code):
    """Grows a mounted claim. If that fails, it replaces the pod, to see what a restart does."""
    place = {"namespace": namespace, "name": code.lower()}
    # The stand-in learns its fault from an annotation, and the real driver from a file.
    fault = {} if code == "OK" else {f"{PARAMETER}nodeError": code}
    kube.create(CLAIMS, {"metadata": {**place, "annotations": fault}, "spec": CLAIM})

    def get(resource):
        return kube.find(resource, *place.values())

    def start_pod(script):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": place["name"]}}]
        # As a hook, so that the pod is not ready before the script has run.
        hook = {"postStart": {"exec": {"command": ["sh", "-c", script]}}}
        spec = busybox("exec sleep inf", volumeMounts=DATA, lifecycle=hook)
        return kube.create(PODS, {"metadata": place, "spec": {**spec, "volumes": volumes}})

    def events():
        found = kube.list(EVENTS, namespace, fields=f"involvedObject.name={place['name']}")
        return sorted({describe(event) for event in found if ABOUT_GROWTH.search(event["reason"])})

    def has(words):
        return any(event.startswith(words) for event in events())

    def has_grown():
        told = has("PersistentVolumeClaim Normal FileSystemResizeSuccessful")
        is_written = get(CLAIMS)["status"]["capacity"] == LARGER  # a kubelet tells first
        return told and is_written and condition_of(get(PODS), "Ready")

    first = start_pod(f"echo {code} >/data/fault" if fault else ":")
    wait(lambda: condition_of(get(PODS), "Ready") and get(CLAIMS)["status"]["phase"] == "Bound")
    before = get(CLAIMS)
    edit(kube, CLAIMS, before, {"spec": {"resources": {"requests": LARGER}}})
    if fault:
        wait(lambda: condition_of(get(CLAIMS), "NodeResizeError"))
        kube.delete(PODS, first)
        wait(lambda: not get(PODS))
        start_pod(":")
    wait(lambda: has_grown() or has("Pod Warning FailedMount"))

    seen = {
        "statuses": statuses_between(kube, before, get(CLAIMS)),
        "events": events(),
        "pod": get(PODS)["status"]["phase"],
    }
    kube.delete(PODS, get(PODS))
    return json.loads(json.dumps(seen).replace(before["spec"]["volumeName"], "VOLUME"))


def describe(event):
    """A kubelet ends some messages with its node's name, and the sandbox's pods have no node."""
    message = event["message"].removesuffix(f" {event['source'].get('host')}")
    return f"{event['involvedObject']['kind']} {event['type']} {event['reason']}: {message}"


def statuses_between(kube, first, last):
    """Each status that the claim had, less its times and immediate repeats."""
    version, only = first["metadata"]["resourceVersion"], f"metadata.name={name_of(first)}"
    changes = chain.from_iterable(kube.watch(CLAIMS, namespace_of(first), version, fields=only))
    statuses = []
    for claim in (change["object"] for change in changes if change["type"] == "MODIFIED"):
        status = claim["status"]
        brief = {
            "state": dig(status, "allocatedResourceStatuses", "storage"),
            "allocated": dig(status, "allocatedResources", "storage"),
            "capacity": status["capacity"]["storage"],
            "conditions": {c["type"]: c.get("message", "") for c in status.get("conditions", [])},
        }
        if statuses[-1:] != [brief]:
            statuses.append(brief)
        if claim["metadata"]["resourceVersion"] == last["metadata"]["resourceVersion"]:
            break
    return statuses
