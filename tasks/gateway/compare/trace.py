"""Follows one request through the Ingresses, for `gateway trace`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from tasks.gateway.check.traffic.matches import Request
from tasks.gateway.compare.answers import UNKNOWN, Answer
from tasks.gateway.compare.comparison import naming
from tasks.gateway.compare.controller import Controller
from tasks.gateway.compare.routes import PORTS
from tasks.runtime.errors import BadInput
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import shorten

_MOST_LEFT_OUT = 5


@dataclass
class IngressTrace:
    is_ingress: ClassVar[Literal[True]] = True
    class_name: str
    model: str
    answer: Answer
    request: Request
    notes: list[str] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return self.answer.status >= 400 or self.answer.status == UNKNOWN

    def as_json(self) -> Object:
        """With every field of a route's trace."""
        told = self.answer.as_json()
        place = {"match": told["rule"], "file": told["file"], "line": told["line"]}
        return {
            "status": told["status"],
            "backends": [
                {**each, "weight": round(each["share"] * 100)} for each in told["backends"]
            ],
            "location": told["location"],
            "rewrittenPath": told["path"] if told["path"] != self.request.path else None,
            "rejections": [],
            "gateway": None,
            "listener": None,
            "rule": told["object"] and {**told["object"], "index": None, "ruleName": None, **place},
            "runnersUp": [],
            "notes": self.notes,
            "ingressClass": self.class_name or None,
            "protection": told["protection"],
        }


def follow(controllers: Sequence[Controller], request: Request) -> list[IngressTrace]:
    """For each class that serves it, or else for one that does not."""
    if request.scheme not in PORTS:
        return []
    traces = [
        _trace(each, request) for each in naming(controllers, request.host) or controllers[:1]
    ]
    return [each for each in traces if each.answer.status != 404] or traces[:1]


def only(traces: list[IngressTrace], left_out: list[str]) -> IngressTrace:
    if len(traces) > 1:
        names = shorten(", ".join(each.class_name or "(none)" for each in traces), 500)
        raise BadInput(f"Several classes serve it: {names}. Name one with --ingress-class.")
    if not traces:
        why = shorten(" ".join(left_out), 500) or "Give one with -f, and an http or https URL."
        raise BadInput(f"There is no Ingress to trace through. {why}")
    traces[0].notes += left_out[:_MOST_LEFT_OUT]
    return traces[0]


def _trace(controller: Controller, request: Request) -> IngressTrace:
    name, is_nginx, _, _ = controller.ingress_class
    answer, notes = controller.answer(request), []
    if answer.doubt:
        notes.append(f"{answer.doubt} may change the answer, and was not checked.")
    if answer.status == 404:
        answer = answer._replace(place=None)
    if place := answer.place:
        if answer.status != UNKNOWN and (quirk := place.quirk(request.path)):
            notes.append(quirk.text)
        notes += [
            f"The annotation {each} was not checked." for each in place.item.spec.options.unchecked
        ]
        if request.scheme == "https" and not controller.has_tls(request.host):
            notes.append("No Ingress gives the host a certificate, so it gets the default one.")
    if answer.canary:
        notes.append(f"{answer.canary} splits this backend's requests.")
    model = "ingress-nginx with its default settings" if is_nginx else "the Ingress specification"
    return IngressTrace(name, model, answer, request, notes)
