"""What the gateway's commands report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

from tasks.gateway import codes
from tasks.gateway.kinds import controller_ref, ref_at
from tasks.gateway.publish.intent import Head
from tasks.gateway.publish.survey import ObjectState as ObjectState
from tasks.gateway.publish.survey import State
from tasks.runtime.findings.finding import Finding, Severity
from tasks.runtime.findings.report import Report
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration, format_time
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import plural

if TYPE_CHECKING:  # the rules are imported late, to keep `publish` quick
    from tasks.gateway.check import model as model
    from tasks.gateway.check.rules import CheckReport as CheckReport
    from tasks.gateway.check.traffic.trace import Trace as Trace
    from tasks.gateway.compare.rules import CompareReport as CompareReport
    from tasks.gateway.compare.trace import IngressTrace as IngressTrace


@dataclass(frozen=True)
class ControllerStatus:
    controller: str
    head: Head | None
    objects: list[ObjectState]
    pruning: bool
    computed: bool
    advice: str

    @property
    def summary(self) -> str:
        if not self.head:
            return f"computed. {tally(self.objects)}." if self.computed else "no snapshot"
        age = format_duration(clock.now() - self.head.at)
        summary = f"revision {self.head.revision}, published {age} ago. {tally(self.objects)}."
        repairs = sum(each.repairs for each in self.objects)
        return f"{summary} {plural(repairs, 'overwrite')} repaired." if repairs else summary

    def findings(self) -> Iterator[Finding]:
        if not self.head:
            yield from about_snapshot(self.controller, None, "", self.computed)
        for each in self.objects:
            if each.state in codes.CODES:
                message = f"{self.controller}: {each.detail}"
                yield codes.CODES[each.state].about(ref_at(each.object), message)
        if late := [each for each in self.objects if each.state in ("pending", "missing")]:
            message = f"{plural(len(late), 'object')}, such as {late[0].object}: {late[0].detail}."
            action = "List them with --all. `kubetend status` tells why a write waits."
            yield codes.OUT_OF_SYNC.about(controller_ref(self.controller), message, action)

    def as_json(self) -> Object:
        counts = Counter(each.state for each in self.objects)
        return {
            "controllerName": self.controller,
            "revision": self.head and self.head.revision,
            "publishedAt": self.head and format_time(self.head.at),
            "pruning": self.pruning,
            "summary": self.summary,
            "advice": self.advice,
            "counts": {state: counts[state] for state in get_args(State)},
            "objects": [vars(each) for each in self.objects],
        }


@dataclass(frozen=True, kw_only=True)
class StatusReport(Report):
    controllers: Sequence[ControllerStatus]

    def fields(self) -> Object:
        return {"controllers": [each.as_json() for each in self.controllers]}


@dataclass(frozen=True)
class Published:
    """What a publish did, or in a dry run would do."""

    summary: str
    json: Object
    fails: bool
    objects: Sequence[ObjectState] = ()  # those worth a line


def about_snapshot(controller: str, head: Head | None, run: str, computes: bool) -> list[Finding]:
    subject = controller_ref(controller)
    if head is None:
        loss = "Programmed is not kept" if computes else "No status is repaired"
        cause = f"{controller} has published nothing, or Redis lost it. {loss}."
        action = "Have it publish again. The cluster is left as it is."
        severity: Severity = "info" if computes else "error"
        return [codes.NO_SNAPSHOT.about(subject, cause, action, severity=severity)]
    if not computes and head.complete_at and head.complete_run != run:
        cause = f"Redis has restarted, so {controller}'s snapshot may be old, and is not applied."
        return [codes.NOT_PRUNING.about(subject, cause, "Publish a complete document again.")]
    return []


def tally(objects: Sequence[ObjectState], synced: int = 0) -> str:
    counts = Counter(each.state for each in objects)
    first = f"{synced + counts.pop('synced', 0):,} in sync"
    return ", ".join([first, *(f"{count:,} {state}" for state, count in sorted(counts.items()))])
