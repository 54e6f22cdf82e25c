"""What an object's annotations ask for, and what they record of a job."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal, TypeVar

import orjson
from pydantic import TypeAdapter

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.values.objects import CLAIMS, Object, annotations_of, uid_of
from tasks.runtime.values.quantity import parse_bytes

FORMAT = 1

T = TypeVar("T")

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
TEMPLATE_PATH = "volumeClaimTemplates["  # begins each edit that a recreation asks of a manifest

# Written by the git-first policy while a manifest's template differs from the live one.
MANIFEST_SIZE = "manifest-size.kubetend.io/"  # followed by the template's name
MANIFEST_APPLIER = "kubetend.io/manifest-applier"  # the field manager that sent it

# Written by us.
JOB = "kubetend.io/volumes-job"
IN_PROGRESS = "kubetend.io/volumes-in-progress"  # a label, so that jobs can be counted
MOVES = "kubetend.io/moves"  # a label on all that belongs to a move: a hash of its object's key
NUDGED_AT = "kubetend.io/nudged-at"
MODIFIED_AT = "kubetend.io/modified-at"  # on a claim
EARLIER_CHANGES = "kubetend.io/modified-before"  # on a claim: the times before that, for budgets
MODIFIED_UNDER = "kubetend.io/modified-under"  # on a claim: the UID of its pod at that time
MOVED_FROM = "kubetend.io/moved-from"  # on a claim: the volume that it had before
# On a claim: what we last sent. They outlive a `kubectl replace` of the StatefulSet.
REQUESTED_SIZE = "kubetend.io/requested-size"
REQUESTED_ATTRIBUTES = "kubetend.io/requested-attributes-class"


@dataclass(frozen=True)
class Want:
    """What one template should become, as it was typed. None leaves that property alone."""

    size: str | None = None
    attributes_class: str | None = None
    storage_class: str | None = None

    @property
    def classes(self) -> "Want":
        return replace(self, size=None)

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


def is_for_manifests(key: str) -> bool:
    options = ALLOW_OWNED, ALLOW_RESTART, EVICT_LEADERS, URGENT, TEMPLATE
    return key in options or key.startswith(tuple(PREFIXES.values()))


def opted_in(obj: Object, option: str) -> bool:
    return annotations_of(obj).get(option, "").strip().lower() == "true"


def keeps_template(stateful_set: Object, *, default: bool) -> bool:
    given = annotations_of(stateful_set).get(TEMPLATE, "").strip().lower()
    if given not in ("", "keep", "recreate"):
        raise BadInput(f"Its annotation {TEMPLATE} is {given!r}. Write keep or recreate.")
    return given == "keep" if given else default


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


def record(value: Any, owner: Object | None = None) -> str:
    """A dataclass as the text of an annotation. With an `owner`, it counts on no other object."""
    stamp = {"uid": uid_of(owner)} if owner else {}
    return orjson.dumps({"v": FORMAT, **stamp, **asdict(value)}).decode()


def read_record(obj: Object, key: str, shape: type[T]) -> T | None:
    """None also for an annotation that was mangled, or copied from the object that owns it."""
    try:
        stored = orjson.loads(annotations_of(obj)[key])
        if stored["v"] > FORMAT:
            raise Refused(f"Its annotation {key} is from a newer kubetend. Upgrade this one.")
        if "uid" in stored and stored["uid"] != uid_of(obj):
            return None
        value: T = _adapter(shape).validate_python(stored)  # type: ignore[arg-type]
    except (KeyError, TypeError, ValueError):
        return None
    return value


_adapter = cache(TypeAdapter)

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
    # A direct job carries its own request and keeps the template. A lone claim has no other kind.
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
    def has_failed_alone(self) -> bool:
        """It had its own request, so it is not mended when the annotations are met."""
        return self.direct and self.phase == "stopped"

    @property
    def recreates(self) -> bool:
        """Whether it is under way, and has told the user that the template will change."""
        return self.phase == "running" and TEMPLATE_PATH in self.message

    @property
    def finished_requests(self) -> dict[str, str]:
        return self.fulfilled | (self.request if self.phase == "done" else {})

    def blocks(self, request: Mapping[str, str]) -> bool:
        """A job that was stopped or cancelled stays so until something else is asked."""
        return self.phase in ("stopped", "cancelled") and self.request == request

    def metadata(self, subject: Object) -> Object:
        """The merge patch for `metadata` that records this state."""
        holds_slot = self.phase == "running" and not self.stalled
        return {
            "annotations": {JOB: record(self, subject), NUDGED_AT: None},
            "labels": {IN_PROGRESS: "true" if holds_slot else None},
        }


def job_of(subject: Object) -> JobState | None:
    return read_record(subject, JOB, JobState)


def next_job(subject: Object, phase: Phase, request: Mapping[str, str], **fields: Any) -> JobState:
    """A new state that remembers what the object's earlier jobs did."""
    last = job_of(subject) or JobState("done")
    fulfilled = dict(sorted(last.finished_requests.items() & annotations_of(subject).items()))
    history: dict[str, Any] = {"fulfilled": fulfilled, "raised_from": last.raised_from}
    return JobState(phase, dict(request), **(history | fields))


def direct_job(claim: Object, wants: Wants, *, urgent: bool = False) -> JobState:
    """A running job keeps its slot, and takes up the new request."""
    if (job := job_of(claim)) and job.phase == "running":
        return replace(job, request=as_annotations(wants), urgent=urgent)
    return next_job(claim, "pending", as_annotations(wants), direct=True, urgent=urgent)


def reopening(live: Object, wants: Wants) -> dict[str, str]:
    """Asking from the shell restarts a job that has ended, and applies a finished class anew."""
    job = job_of(live)
    classes = as_annotations({name: want.classes for name, want in wants.items()})
    if job is None or job.phase != "running":
        if job and job.phase == "done" and not classes:
            return {}
        job = next_job(live, "pending", {})
    fulfilled = {key: value for key, value in job.fulfilled.items() if key not in classes}
    job = replace(job, fulfilled=fulfilled, direct=False)
    return {JOB: job.metadata(live)["annotations"][JOB]}


def annotated(obj: Object, changes: Mapping[str, str | None]) -> Object:
    result = copy.deepcopy(obj)
    merged = {**annotations_of(obj), **changes}
    if kept := {key: value for key, value in merged.items() if value is not None}:
        result["metadata"]["annotations"] = kept
    else:
        result["metadata"].pop("annotations", None)
    return result
