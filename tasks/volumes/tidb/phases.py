"""The annotations and phases that TiDB Operator gives a claim."""

from tasks.runtime.values.clock import format_time, parse_time
from tasks.runtime.values.objects import Object, annotations_of
from tasks.runtime.values.quantity import format_bytes
from tasks.volumes.annotations import Want
from tasks.volumes.claims import ClaimChange, class_of, requested_bytes

SPEC = "spec.tidb.pingcap.com/"
STATUS = "status.tidb.pingcap.com/"
CHANGED_AT = f"{STATUS}last-transition-timestamp"
_FIELDS = ("revision", "storage-class", "storage-size")


def changed_at(claim: Object) -> float | None:
    return parse_time(annotations_of(claim).get(CHANGED_AT))


def marks_at_start(change: ClaimChange, want: Want, now: float) -> dict[str, str]:
    revision = annotations_of(change.claim).get(f"{SPEC}revision", "")
    storage_class = want.storage_class or class_of(change.claim) or ""
    return {
        f"{SPEC}revision": str(int(revision) + 1 if revision.isdecimal() else 1),
        f"{SPEC}storage-class": storage_class,
        f"{SPEC}storage-size": format_bytes(change.size or requested_bytes(change.claim)),
        CHANGED_AT: format_time(now),
    }


def marks_at_end(claim: Object) -> dict[str, str]:
    marks = annotations_of(claim)
    if marks.get(f"{SPEC}revision") in (None, marks.get(f"{STATUS}revision")):
        return {}
    return {STATUS + field: marks[SPEC + field] for field in _FIELDS if SPEC + field in marks}


def phase_of(change: ClaimChange, cooldown: float, now: float) -> str:
    if change.obstacle or change.awaits_binding:
        return "CannotModify"
    if change.in_flight or marks_at_end(change.claim):
        return "Modifying"
    if change.finished:
        return "Modified"
    last = changed_at(change.claim)
    return "Pending" if last is not None and now - last < cooldown else "Preparing"
