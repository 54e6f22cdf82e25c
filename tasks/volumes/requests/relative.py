"""Sizes such as `+10Gi` and `+50%`, and the note that keeps a repeated one from growing twice.

The note is written on the claims before the request, and removed once the command has seen the
job end. A command that finds its own request in it was interrupted, and asks for the same size.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from tasks.runtime.errors import BadInput
from tasks.runtime.kube import Kube
from tasks.runtime.values.objects import CLAIMS, Object, annotations_of
from tasks.runtime.values.quantity import format_bytes, parse_bytes
from tasks.volumes.annotations import read_record, record
from tasks.volumes.claims import capacity_bytes, requested_bytes
from tasks.volumes.rules import Plan
from tasks.volumes.statefulsets import templates_of
from tasks.volumes.steps import is_interrupted
from tasks.volumes.workloads.workload import Workload

NOTE = "kubetend.io/relative-request"

_PERCENT = re.compile(r"\+([0-9]{1,6}(?:\.[0-9]{1,6})?)%")
_MIB = 2**20


@dataclass(frozen=True)
class Note:
    target: str  # the key of the object that was named
    typed: str
    size: str
    answered: bool = False  # a command with --no-wait has ended, so only its job is left


def is_relative(text: str | None) -> bool:
    return bool(text and (text.startswith("+") or text.endswith("%")))


def grown(base: int, text: str) -> str:
    """A percentage is rounded up to a whole Mi."""
    if match := _PERCENT.fullmatch(text):
        return format_bytes(math.ceil(base * (1 + Fraction(match[1]) / 100) / _MIB) * _MIB)
    if text.endswith("%"):
        raise BadInput(f"{text!r} is not a relative size. Write one like +50% or +10Gi.")
    return format_bytes(base + parse_bytes(text))


def note_for(workload: Workload, volume: str, target: str, typed: str) -> tuple[Note, bool]:
    """What a relative size comes to, and whether that is what it came to before."""
    claims, job = workload.claims_by_volume()[volume], workload.job
    is_halfway = bool(job and job.phase in ("pending", "running", "stopped"))
    is_halfway = is_halfway or is_interrupted(workload.survey, Plan(), job)
    held = [capacity_bytes(claim) or requested_bytes(claim) for claim in claims]
    for note in filter(None, (read_record(claim, NOTE, Note) for claim in claims)):
        is_over = note.answered and not is_halfway and min(held) >= parse_bytes(note.size)
        if (note.target, note.typed) == (target, typed) and not is_over:
            return Note(target, typed, note.size), True
    held = held or [requested_bytes(templates_of(workload.subject)[volume])]
    return Note(target, typed, grown(min(held) if is_halfway else max(held), typed)), False


def as_annotation(note: Note | None) -> dict[str, str | None]:
    return {NOTE: record(note) if note else None}


def write_note(kube: Kube, claims: Iterable[Object], note: Note | None) -> None:
    marks = as_annotation(note)
    for claim in claims:
        if annotations_of(claim).get(NOTE) != marks[NOTE]:
            kube.patch(CLAIMS, claim, {"metadata": {"annotations": marks}})
