"""The pods and claims that a move creates. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tasks.runtime.values.objects import Object, annotations_of, dig, name_of, owners_of, uid_of
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.volumes import annotations
from tasks.volumes.claims import BETA_CLASS, class_of
from tasks.volumes.move.state import Disk
from tasks.volumes.survey import claims_by_volume

Task = Literal["measure", "warm", "final"]

COMMAND = ["python", "-m", "tasks.volumes.move.mover"]
CONTAINER = "mover"

# What root needs to read and reproduce anyone's files. The baseline level allows them all.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"]
_MOVER_LABELS = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_MOVER_ANNOTATIONS = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
_RESOURCES = {
    "requests": {"cpu": "100m", "memory": "128Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}
# These tell of one binding, or of what we did to one disk.
_NOT_INHERITED = (
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    annotations.JOB,
    annotations.IN_PROGRESS,
    annotations.NUDGED_AT,
    annotations.REQUESTED_SIZE,
)


@dataclass(frozen=True)
class Copy:
    source: str | None  # claims; a task mounts only those that it needs
    target: str | None
    most_bytes: int


def taken_from(pod: Object, claims: Sequence[str]) -> Object:
    """The part of a mover's spec that follows the workload: its node, and its identity."""
    spec, node = pod["spec"], pod["spec"].get("nodeName")
    kept = "tolerations", "serviceAccountName", "imagePullSecrets", "hostUsers"
    taken = {key: spec[key] for key in kept if key in spec}
    if node:  # by affinity, since a class that waits for its first consumer needs the scheduler
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        taken["affinity"] = {"nodeAffinity": required}
    return {"node": node, "spec": {**taken, "securityContext": _identity(pod, claims)}}


def _identity(pod: Object, claims: Sequence[str]) -> Object:
    """The one user that writes these claims. With several, or none known, it takes root."""
    spec, shared = pod["spec"], pod["spec"].get("securityContext") or {}
    volumes = {volume for volume, claim in claims_by_volume(spec).items() if claim in claims}
    containers = [*(spec.get("initContainers") or ()), *spec["containers"]]
    writers = [
        c for c in containers if any(m["name"] in volumes for m in c.get("volumeMounts") or ())
    ]
    kinds = "initContainerStatuses", "containerStatuses"
    ran_as = {
        s["name"]: dig(s, "user", "linux") for k in kinds for s in dig(pod, "status", k) or ()
    }

    def context_of(container: Object) -> Object:
        seen = ran_as.get(container["name"]) or {}
        from_image = {"runAsUser": seen.get("uid"), "runAsGroup": seen.get("gid")}
        return {**from_image, **shared, **(container.get("securityContext") or {})}

    contexts = [context_of(container) for container in writers or containers]
    label = {"seLinuxOptions": contexts[-1].get("seLinuxOptions")}
    if len(users := {context["runAsUser"] for context in contexts}) > 1 or not all(users):
        return label
    kept = "runAsUser", "runAsGroup", "supplementalGroups", "fsGroup"
    # The kubelet applies fsGroup to the new disk alone, because the old one is mounted read-only.
    once = {"fsGroupChangePolicy": "OnRootMismatch"}
    return {**label, **{key: contexts[-1].get(key) for key in kept}, "runAsNonRoot": True, **once}


def mover(
    metadata: Object,
    image: str,
    task: Task,
    copies: Sequence[Copy],
    taken: Object | None,
    notes: str = "",
) -> Object:
    spec = dict(taken["spec"] if taken else {})
    identity = {"runAsUser": 0, **spec.get("securityContext", {})}
    args, volumes, mounts = [task, "--notes", f".kubetend-{notes}"], [], []
    for number, copy in enumerate(copies):
        paths = copy.source and f"/old/{number}", copy.target and f"/new/{number}"
        args += ["--volume", *(path or "" for path in paths), str(copy.most_bytes)]
        for side, claim in (("old", copy.source), ("new", copy.target)):
            if claim:
                common = {"readOnly": side == "old"}
                source = {"persistentVolumeClaim": {"claimName": claim, **common}}
                volumes.append({"name": f"{side}-{number}", **source})
                mounts.append(
                    {"name": f"{side}-{number}", "mountPath": f"/{side}/{number}", **common}
                )
    container = {
        "name": CONTAINER,
        "image": image,
        "command": COMMAND,
        "args": [*args, "--report", "/dev/termination-log"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
        "resources": _RESOURCES,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {
                "drop": ["ALL"],
                "add": [] if identity["runAsUser"] else _CAPABILITIES,
            },
        },
    }
    labels = {**_MOVER_LABELS, **metadata["labels"]}
    return {
        "metadata": {**metadata, "labels": labels, "annotations": _MOVER_ANNOTATIONS},
        "spec": {
            **spec,
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {**identity, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": volumes,
        },
    }


def inheritance(claim: Object) -> Object:
    """What a claim of the same name takes over. Its data source is history by now."""
    metadata = claim["metadata"]

    def inherited(marks: Mapping[str, str]) -> dict[str, str]:
        return {key: value for key, value in marks.items() if not key.startswith(_NOT_INHERITED)}

    kept = "accessModes", "resources", "volumeMode", "volumeAttributesClassName"
    spec = {key: claim["spec"][key] for key in kept if claim["spec"].get(key)}
    beta = {key: value for key, value in annotations_of(claim).items() if key == BETA_CLASS}
    return {
        "metadata": {
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "labels": inherited(metadata.get("labels") or {}),
            "annotations": inherited(annotations_of(claim)) | beta,
            "ownerReferences": owners_of(claim),
        },
        "spec": {**spec, "storageClassName": class_of(claim) or ""},
    }


def temporary_claim(metadata: Object, disk: Disk) -> Object:
    return {"metadata": metadata, "spec": _new_spec(disk)}


def loan_claim(metadata: Object, disk: Disk) -> Object:
    """For the old disk. It asks for little, since a quota counts what a claim asks for."""
    size = format_bytes(min(2**30, parse_bytes(disk.old.capacity)))
    spec = {"resources": {"requests": {"storage": size}}, "volumeName": disk.old.name}
    return {"metadata": metadata, "spec": {**disk.claim["spec"], **spec}}


def claim_on(disk: Disk, volume: str, stateful_set: Object | None) -> Object:
    """The claim under its own name, on its old disk or its new one."""
    metadata, spec = dict(disk.claim["metadata"]), disk.claim["spec"]
    # The collector would delete a claim whose owner has been replaced since.
    live = {uid_of(stateful_set)} if stateful_set else set()
    metadata["ownerReferences"] = [
        owner
        for owner in owners_of(disk.claim)
        if owner["kind"] not in ("StatefulSet", "Pod") or owner["uid"] in live
    ]
    if volume != disk.old.name:
        marks = {k: v for k, v in annotations_of(disk.claim).items() if k != BETA_CLASS}
        metadata["annotations"] = {**marks, annotations.MOVED_FROM: disk.old.name}
        spec = _new_spec(disk)
    return {"metadata": metadata, "spec": {**spec, "volumeName": volume}}


def _new_spec(disk: Disk) -> Object:
    spec = {**disk.claim["spec"], "resources": {"requests": {"storage": disk.size}}}
    if disk.storage_class != class_of(disk.claim):  # the attributes would override the new class's
        spec.pop("volumeAttributesClassName", None)
    return {**spec, "storageClassName": disk.storage_class or ""}


def reference_to(claim: Object, *, any_uid: bool = False) -> Object:
    """A volume's `claimRef`, for a merge patch. Cleared, it would let any claim take the disk."""
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": claim["metadata"]["namespace"],
        "name": name_of(claim),
        "uid": None if any_uid else uid_of(claim),
        "resourceVersion": None,
    }
