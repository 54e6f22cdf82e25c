"""What a StatefulSet's annotations ask for, and what they record of a job."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

import orjson

from tasks.runtime.errors import Refused
from tasks.runtime.objects import Object, annotations_of, uid_of

FORMAT = 1

# A request: these prefixes are followed by a template's name.
SIZE = "size.kubetend.io/"
ATTRIBUTES_CLASS = "attributes-class.kubetend.io/"
STORAGE_CLASS = "storage-class.kubetend.io/"
PREFIXES = {"size": SIZE, "attributes_class": ATTRIBUTES_CLASS, "storage_class": STORAGE_CLASS}

# Its options, each "true" or absent.
ALLOW_OWNED = "kubetend.io/allow-owned"
ALLOW_RESTART = "kubetend.io/allow-restart"
EVICT_LEADERS = "kubetend.io/evict-leaders"

# Written by us.
JOB = "kubetend.io/volumes-job"
IN_PROGRESS = "kubetend.io/volumes-in-progress"  # a label, so that jobs can be counted
NUDGED_AT = "kubetend.io/nudged-at"
MODIFIED_AT = "kubetend.io/modified-at"  # on a claim
MODIFIED_UNDER = "kubetend.io/modified-under"  # on a claim: the UID of its pod at that time


@dataclass(frozen=True)
class Want:
    """What one template should become, as it was typed. None leaves that property alone."""

    size: str | None = None
    attributes_class: str | None = None
    storage_class: str | None = None

    def given(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __str__(self) -> str:
        labels = {"size": "", "attributes_class": "attributes class ", "storage_class": "class "}
        return " and ".join(labels[name] + value for name, value in self.given().items())


Wants = Mapping[str, Want]


def wants_in(annotations: Mapping[str, str]) -> dict[str, Want]:
    found: dict[str, dict[str, str]] = {}
    for key, value in sorted(annotations.items()):
        for name, prefix in PREFIXES.items():
            if key.startswith(prefix):
                found.setdefault(key.removeprefix(prefix), {})[name] = value.strip()
    return {template: Want(**given) for template, given in found.items()}


def as_annotations(wants: Wants) -> dict[str, str]:
    return {
        PREFIXES[name] + template: value
        for template, want in wants.items()
        for name, value in want.given().items()
    }


def describe(wants: Wants) -> str:
    return ", ".join(f"{template} to {want}" for template, want in wants.items())


def opted_in(obj: Object, option: str) -> bool:
    return annotations_of(obj).get(option, "").strip().lower() == "true"


Phase = Literal["running", "done", "stopped", "cancelled"]


@dataclass(frozen=True)
class JobState:
    """A job's state while it runs, and its result afterwards."""

    phase: Phase
    request: dict[str, str] = field(default_factory=dict)
    started: float = 0.0
    evicts: bool = False  # whether finished pods must recover before the next one's turn
    message: str = ""

    def blocks(self, request: Mapping[str, str]) -> bool:
        """A job that was stopped or cancelled stays so until something else is asked."""
        return self.phase in ("stopped", "cancelled") and self.request == request

    def metadata(self, stateful_set: Object) -> Object:
        """The merge patch for `metadata` that records this state."""
        stored = {"v": FORMAT, "uid": uid_of(stateful_set), **asdict(self)}
        return {
            "annotations": {JOB: orjson.dumps(stored).decode(), NUDGED_AT: None},
            "labels": {IN_PROGRESS: "true" if self.phase == "running" else None},
        }


def job_of(stateful_set: Object) -> JobState | None:
    """None also for an annotation that was mangled, or copied from another object."""
    try:
        stored = orjson.loads(annotations_of(stateful_set)[JOB])
        if stored["v"] > FORMAT:
            raise Refused(f"Its annotation {JOB} is from a newer kubetend. Upgrade this one.")
        if stored["uid"] != uid_of(stateful_set):
            return None
        return JobState(
            stored["phase"],
            dict(stored["request"]),
            float(stored["started"]),
            bool(stored["evicts"]),
            str(stored["message"]),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
