"""One claim measured against its target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tasks.runtime.values.clock import format_time, parse_time
from tasks.runtime.values.objects import Object, annotations_of, condition_of, dig, name_of
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.volumes.annotations import (
    EARLIER_CHANGES,
    MODIFIED_AT,
    MODIFIED_UNDER,
    REQUESTED_ATTRIBUTES,
    REQUESTED_SIZE,
)

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
PROTECTION = "kubernetes.io/pvc-protection"
# CSI gives FailedPrecondition for a volume that is in use. Older drivers say it in words.
_IN_USE = re.compile(r"FailedPrecondition|\bdetach|\bunattached\b|\boffline\b", re.IGNORECASE)
_MOST_CHANGES = 100  # that a budget can count


def requested_bytes(claim_or_template: Object) -> int:
    return parse_bytes(dig(claim_or_template, "spec", "resources", "requests", "storage") or 0)


def capacity_bytes(claim: Object) -> int:
    return parse_bytes(dig(claim, "status", "capacity", "storage") or 0)


def class_of(claim_or_template: Object) -> str | None:
    """As in Kubernetes, the beta annotation outranks the field."""
    named: str | None = claim_or_template["spec"].get("storageClassName")
    return annotations_of(claim_or_template).get(BETA_CLASS, named)


def is_bound(claim: Object) -> bool:
    return bool(dig(claim, "status", "phase") == "Bound")


def modified_at(claim: Object) -> float:
    """When we last sent this claim a change; 0 if never."""
    return parse_time(annotations_of(claim).get(MODIFIED_AT)) or 0.0


def changes_of(claim: Object) -> tuple[float, ...]:
    """When we sent this claim each of its last changes, oldest first."""
    earlier = map(parse_time, annotations_of(claim).get(EARLIER_CHANGES, "").split(","))
    return tuple(filter(None, (*earlier, modified_at(claim))))


def marks_for(claim: Object, spec: Object, pod_uid: str | None, now: float) -> Object:
    """The annotations that go with a change to the claim's spec, in the same write."""
    sent = {
        REQUESTED_SIZE: dig(spec, "resources", "requests", "storage"),
        REQUESTED_ATTRIBUTES: spec.get("volumeAttributesClassName"),
        EARLIER_CHANGES: ",".join(map(format_time, changes_of(claim)[1 - _MOST_CHANGES :])),
    }
    marks = {key: value for key, value in sent.items() if value}
    return {**marks, MODIFIED_AT: format_time(now), MODIFIED_UNDER: pod_uid}


def last_seen(event: Object) -> float:
    times = dig(event, "series", "lastObservedTime"), event.get("lastTimestamp")
    return parse_time(next(filter(None, times), event["metadata"]["creationTimestamp"])) or 0.0


@dataclass(frozen=True)
class DriverError:
    text: str
    on_node: bool

    @property
    def needs_detach(self) -> bool:
        return not self.on_node and bool(_IN_USE.search(self.text))

    @property
    def needs_remount(self) -> bool:
        return self.on_node and "FailedPrecondition" in self.text

    @property
    def breaks_mounts(self) -> bool:
        """A new pod would repeat the failing expansion as it mounts, and never start."""
        return self.on_node and not self.needs_remount


@dataclass(frozen=True)
class ClaimChange:
    """Progress is read from the claim's real status, never from annotations."""

    claim: Object
    template: str
    size: int | None = None
    attributes_class: str | None = None
    leftover: bool = False  # its ordinal was scaled away, so nothing mounts it
    obstacle: str = ""  # why it cannot be changed
    events: Sequence[Object] = ()  # the driver's Warnings about it, newest first

    @property
    def name(self) -> str:
        return name_of(self.claim)

    @property
    def bound(self) -> bool:
        return is_bound(self.claim)

    @property
    def awaits_binding(self) -> bool:
        """A leftover may never be bound. It is changed when a pod takes it into use."""
        return bool(self.patch) and not (self.bound or self.leftover)

    @property
    def current_attributes_class(self) -> str | None:
        return dig(self.claim, "status", "currentVolumeAttributesClassName") or None

    @property
    def patch(self) -> Object:
        """What is still to be sent to the claim's spec."""
        spec: Object = {}
        if self.size and (self.size > self._held or self._lowers):
            spec["resources"] = {"requests": {"storage": format_bytes(self.size)}}
        if self.attributes_class not in (None, self.claim["spec"].get("volumeAttributesClassName")):
            spec["volumeAttributesClassName"] = self.attributes_class
        return spec

    @property
    def grows(self) -> bool:
        return "resources" in self.patch or self._resizing

    @property
    def in_flight(self) -> bool:
        return self._resizing or self._retuning

    @property
    def finished(self) -> bool:
        return not ((self.patch and self.bound) or self.awaits_binding or self.in_flight)

    @property
    def failure(self) -> str:
        """The driver's last word on a change that is still the one we want."""
        patch = self.patch
        if "resources" not in patch and self._resize_failure:
            return self._resize_failure
        return "" if "volumeAttributesClassName" in patch else self._retune_failure

    @property
    def recovers(self) -> bool:
        """Whether the patch replaces a request that the driver rejected, or a mistyped one."""
        return self._lowers or bool(self.patch and (self._resize_failure or self._retune_failure))

    @property
    def driver_error(self) -> DriverError | None:
        """What the driver says of the change in flight, even if it is still retrying."""
        if not self.in_flight:
            return None
        errors = [
            DriverError(c.get("message") or c["type"], on_node=c["type"].startswith("Node"))
            for c in dig(self.claim, "status", "conditions") or []
            if c["type"].endswith("Error") and c["status"] == "True"
            if not (c["type"].startswith("Controller") and self.disk_grown)
        ]
        for event in self.events:
            from_pod = event["involvedObject"]["kind"] == "Pod"
            # The resizer's Events from before the disk grew are about a fault that is over.
            if from_pod or last_seen(event) > (self.awaits_file_system_since or 0):
                errors.append(DriverError(event.get("message", ""), from_pod or self.disk_grown))
                break
        return max(errors, key=lambda error: error.breaks_mounts, default=None)

    @property
    def disk_grown(self) -> bool:
        return self._resize_state.startswith("Node") or self.awaits_file_system_since is not None

    @property
    def awaits_file_system_since(self) -> float | None:
        pending = condition_of(self.claim, "FileSystemResizePending")
        return (parse_time(pending.get("lastTransitionTime")) or 0.0) if pending else None

    @property
    def progress(self) -> str:
        if self.obstacle or self.failure:
            return "failed" if self.failure else "cannot change"
        if self._resizing:
            return (
                "growing disk" if self.awaits_file_system_since is None else "growing file system"
            )
        if self._retuning:
            return "changing attributes"
        if self.patch:
            return "pending" if self.bound else "waiting to be bound"
        return "grows when mounted" if self._grows_when_mounted else "done"

    @property
    def _short(self) -> bool:
        capacity = capacity_bytes(self.claim)
        if not (self.size and self.bound and requested_bytes(self.claim) > capacity):
            return False
        return self.size > capacity or self._is_our_request

    @property
    def _held(self) -> int:
        return max(requested_bytes(self.claim), capacity_bytes(self.claim))

    @property
    def _is_our_request(self) -> bool:
        """Claims that 0.1.0 changed carry only the time."""
        if sent := annotations_of(self.claim).get(REQUESTED_SIZE):
            return sent == format_bytes(requested_bytes(self.claim))
        return bool(modified_at(self.claim))

    @property
    def _lowers(self) -> bool:
        """Someone else's larger request stands, unless the driver has rejected it."""
        between = capacity_bytes(self.claim) < (self.size or 0) < requested_bytes(self.claim)
        may = self._is_our_request or bool(self._resize_failure)
        return between and may and not self.disk_grown

    @property
    def _resize_state(self) -> str:
        return dig(self.claim, "status", "allocatedResourceStatuses", "storage") or ""

    @property
    def _grows_when_mounted(self) -> bool:
        return self._short and self.leftover and self.awaits_file_system_since is not None

    @property
    def _resizing(self) -> bool:
        return self._short and not self._grows_when_mounted

    @property
    def _retuning(self) -> bool:
        if not (self.attributes_class and self.bound):
            return False
        sent = self.claim["spec"].get("volumeAttributesClassName") or None
        state = dig(self.claim, "status", "modifyVolumeStatus", "status")
        return sent != self.current_attributes_class or state == "InProgress"

    @property
    def _resize_failure(self) -> str:
        state = self._resize_state
        if not (self._short and state.endswith(("Infeasible", "Failed"))):
            return ""
        tried = dig(self.claim, "status", "allocatedResources", "storage")
        on_disk = state.startswith("Controller")
        if on_disk and tried and parse_bytes(tried) != requested_bytes(self.claim):
            return ""  # the verdict is on an earlier request
        return self._message("ControllerResizeError" if on_disk else "NodeResizeError") or state

    @property
    def _retune_failure(self) -> str:
        state = dig(self.claim, "status", "modifyVolumeStatus") or {}
        sent = self.claim["spec"].get("volumeAttributesClassName")
        is_current = self.attributes_class and state.get("targetVolumeAttributesClassName") == sent
        if not is_current or state.get("status") != "Infeasible":
            return ""
        return self._message("ModifyVolumeError") or "Infeasible"

    def _message(self, condition_type: str) -> str:
        return str((condition_of(self.claim, condition_type) or {}).get("message") or "")
