"""One claim measured against its target."""

from dataclasses import dataclass

from tasks.runtime.clock import parse_time
from tasks.runtime.objects import Object, condition_of, dig, name_of
from tasks.runtime.quantity import format_bytes, parse_bytes


def requested_bytes(claim_or_template: Object) -> int:
    return parse_bytes(dig(claim_or_template, "spec", "resources", "requests", "storage") or 0)


def capacity_bytes(claim: Object) -> int:
    return parse_bytes(dig(claim, "status", "capacity", "storage") or 0)


@dataclass(frozen=True)
class ClaimChange:
    """Progress is read from the claim's real status, never from annotations."""

    claim: Object
    template: str
    size: int | None = None
    attributes_class: str | None = None
    leftover: bool = False  # its ordinal was scaled away, so nothing mounts it
    obstacle: str = ""  # why it cannot be changed

    @property
    def name(self) -> str:
        return name_of(self.claim)

    @property
    def bound(self) -> bool:
        return bool(dig(self.claim, "status", "phase") == "Bound")

    @property
    def current_attributes_class(self) -> str | None:
        return dig(self.claim, "status", "currentVolumeAttributesClassName") or None

    @property
    def patch(self) -> Object:
        """What is still to be sent to the claim's spec."""
        spec: Object = {}
        if self.size and self.size > capacity_bytes(self.claim):
            requested = requested_bytes(self.claim)
            # A request may be lowered only to recover from one that the driver rejected.
            if requested < self.size or (requested > self.size and self._resize_failure):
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
        return not (self.patch or self.in_flight)

    @property
    def failure(self) -> str:
        """The driver's last word on a change that is still the one we want."""
        patch = self.patch
        if "resources" not in patch and self._resize_failure:
            return self._resize_failure
        return "" if "volumeAttributesClassName" in patch else self._retune_failure

    @property
    def recovers(self) -> bool:
        """Whether the patch replaces a request that the driver rejected."""
        return bool(self.patch and (self._resize_failure or self._retune_failure))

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
            return "pending"
        return "grows when mounted" if self._grows_when_mounted else "done"

    @property
    def _short(self) -> bool:
        wanted = bool(self.size) and self.bound
        return wanted and requested_bytes(self.claim) > capacity_bytes(self.claim)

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
        state = dig(self.claim, "status", "allocatedResourceStatuses", "storage") or ""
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
