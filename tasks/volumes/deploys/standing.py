"""What `modify` and growth on usage have asked of a StatefulSet's volume.

No manifest holds these annotations, so no sync undoes them. They are written on the set, and copied
to its claims, which outlive a `kubectl replace` of it. The copy with the highest number counts.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import Object, annotations_of
from tasks.runtime.values.quantity import parse_bytes
from tasks.volumes.annotations import Want, Wants, read_record, record, wants_in
from tasks.volumes.rules import Survey, size_in
from tasks.volumes.statefulsets import templates_of

REQUEST = "request.kubetend.io/"  # followed by a template's name


@dataclass(frozen=True)
class StandingRequest:
    number: int = 0
    typed: Want = field(default_factory=Want)  # given to `modify`
    # What the set's annotations asked then. They count again once they ask for something else.
    overrules: Want = field(default_factory=Want)
    grown: str | None = None  # the size that growth on usage reached
    confirmed: int = 0  # up to this many bytes, more than tenfold growth is meant
    evicts: bool = False  # what the set's annotation said, for when a replace has taken that

    def next(self, **changes: Any) -> "StandingRequest":
        return replace(self, number=self.number + 1, **changes)

    def with_typed(self, want: Want, annotated: Want) -> "StandingRequest":
        """Either kind of class replaces an earlier request for the other."""

        def laid_over(new: Want, old: Want) -> Want:
            classes = new if want.classes.given() else old
            return replace(classes, size=new.size if want.size else old.size)

        return replace(
            self, typed=laid_over(want, self.typed), overrules=laid_over(annotated, self.overrules)
        )

    def over(self, annotated: Want) -> Want:
        """The annotations' request, with what was typed."""
        size = self.typed.size
        if size is None or annotated.size not in (None, self.overrules.size):
            size = largest(size, annotated.size)
        return replace(self.typed if self.typed.classes.given() else annotated, size=size)


def largest(*sizes: str | None) -> str | None:
    """One that is no quantity wins, so that it is reported."""

    def as_bytes(size: str) -> float:
        with suppress(BadInput):
            return parse_bytes(size)
        return float("inf")

    return max((size for size in sizes if size is not None), key=as_bytes, default=None)


def requests_of(stateful_set: Object, claims: Iterable[Object]) -> dict[str, StandingRequest]:
    """By template."""
    holders, found = [stateful_set, *claims], {}
    annotated = wants_in(annotations_of(stateful_set))
    for name in templates_of(stateful_set):
        copies = (read_record(holder, REQUEST + name, StandingRequest) for holder in holders)
        if latest := max(filter(None, copies), key=lambda copy: copy.number, default=None):
            classes = annotated.get(name, Want()).classes
            if latest.typed.classes.given() and classes not in (Want(), latest.overrules.classes):
                latest = latest.next(typed=Want(latest.typed.size))
            found[name] = latest
    return found


def confirming(survey: Survey, wants: Wants) -> dict[str, StandingRequest]:
    """The set's next requests. A command submits them only once any leap has been confirmed."""
    found, requests = requests_of(survey.subject, survey.claims), {}
    for name in wants.keys() & templates_of(survey.subject).keys():
        last = found.get(name, StandingRequest())
        requests[name] = last.next(confirmed=size_in(name, wants[name]) or last.confirmed)
    return requests


def as_annotations(requests: Mapping[str, StandingRequest]) -> dict[str, str]:
    return {REQUEST + name: record(request) for name, request in requests.items()}


def is_held_by(obj: Object) -> bool:
    return any(key.startswith(REQUEST) for key in annotations_of(obj))
