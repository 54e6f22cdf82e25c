"""What an object's annotations ask for, and what they record of a job."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.objects import CLAIMS, Object, annotations_of, uid_of
from tasks.runtime.quantity import parse_bytes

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
URGENT = "kubetend.io/urgent"  # removed when the job is done

TEMPLATE = "kubetend.io/template"  # "keep" or "recreate"

# Written by us.
JOB = "kubetend.io/volumes-job"
IN_PROGRESS = "kubetend.io/volumes-in-progress"  # a label, so that jobs can be counted
NUDGED_AT = "kubetend.io/nudged-at"
MODIFIED_AT = "kubetend.io/modified-at"  # on a claim
MODIFIED_UNDER = "kubetend.io/modified-under"  # on a claim: the UID of its pod at that time
# On a claim: what we last sent. They outlive a `kubectl replace` of the StatefulSet.
REQUESTED_SIZE = "kubetend.io/requested-size"
REQUESTED_ATTRIBUTES = "kubetend.io/requested-attributes-class"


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


def option_key(subject: Object, option: str, template: str) -> str:
    """The annotation for `max-size`, `grow-at` or `grow-by`. A claim has no templates to name."""
    is_claim = subject.get("kind") == CLAIMS.kind
    return f"kubetend.io/{option}" if is_claim else f"{option}.kubetend.io/{template}"


def size_limit(subject: Object, template: str) -> int | None:
    key = option_key(subject, "max-size", template)
    try:
        return parse_bytes(annotations_of(subject)[key]) if key in annotations_of(subject) else None
    except BadInput as error:
        raise BadInput(f"Its annotation {key}: {error}") from None


Phase = Literal["pending", "running", "done", "stopped", "cancelled"]


@dataclass(frozen=True)
class JobState:
    """A job's state while it runs, and its result afterwards. Give each new field a default."""

    phase: Phase
    request: dict[str, str] = field(default_factory=dict)
    started: float = 0.0
    evicts: bool = False  # whether finished pods must recover before the next one's turn
    message: str = ""
    reason: str = ""  # why it was cancelled, or what it waited for when it stalled
    # A direct job carries its own request, in place of the annotations, and keeps the template.
    direct: bool = False
    urgent: bool = False
    stalled: float = 0.0  # when it gave up its slot
    resumed: float = 0.0  # when it last got one back
    restarted: dict[str, str] = field(default_factory=dict)  # the UID to evict, by pod name
    # These two pass from job to job.
    fulfilled: dict[str, str] = field(default_factory=dict)  # requests that earlier jobs finished
    raised_from: dict[str, int] = field(default_factory=dict)  # a template's bytes before we did

    @property
    def is_open(self) -> bool:
        return self.phase in ("pending", "running")

    @property
    def finished_requests(self) -> dict[str, str]:
        return self.fulfilled | (self.request if self.phase == "done" else {})

    def blocks(self, request: Mapping[str, str]) -> bool:
        """A job that was stopped or cancelled stays so until something else is asked."""
        return self.phase in ("stopped", "cancelled") and self.request == request

    def metadata(self, subject: Object) -> Object:
        """The merge patch for `metadata` that records this state."""
        stored = {"v": FORMAT, "uid": uid_of(subject), **asdict(self)}
        holds_slot = self.phase == "running" and not self.stalled
        return {
            "annotations": {JOB: orjson.dumps(stored).decode(), NUDGED_AT: None},
            "labels": {IN_PROGRESS: "true" if holds_slot else None},
        }


_JOB_STATE = TypeAdapter(JobState)


def job_of(subject: Object) -> JobState | None:
    """None also for an annotation that was mangled, or copied from another object."""
    try:
        stored = orjson.loads(annotations_of(subject)[JOB])
        if stored["v"] > FORMAT:
            raise Refused(f"Its annotation {JOB} is from a newer kubetend. Upgrade this one.")
        return _JOB_STATE.validate_python(stored) if stored["uid"] == uid_of(subject) else None
    except (KeyError, TypeError, ValueError):
        return None


def next_job(subject: Object, phase: Phase, request: Mapping[str, str], **fields: Any) -> JobState:
    """A new state that remembers what the object's earlier jobs did."""
    last = job_of(subject) or JobState("done")
    fulfilled = dict(sorted(last.finished_requests.items() & annotations_of(subject).items()))
    history: dict[str, Any] = {"fulfilled": fulfilled, "raised_from": last.raised_from}
    return JobState(phase, dict(request), **(history | fields))


def direct_job(subject: Object, wants: Wants, *, urgent: bool = False) -> JobState:
    """Store this on a StatefulSet or a claim to change claims with no `size.` annotation."""
    return next_job(subject, "pending", as_annotations(wants), direct=True, urgent=urgent)
