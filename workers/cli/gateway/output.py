"""Prints a check's tree, a trace's steps, and the states of published statuses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import orjson

from tasks.runtime.values.text import printable, shorten
from workers.cli import render

if TYPE_CHECKING:
    from tasks.gateway.report import (
        CheckReport,
        IngressTrace,
        Published,
        StatusReport,
        Trace,
        model,
    )

_MOST_SHOWN = 50


class _Node(NamedTuple):
    text: str
    children: Sequence[_Node] = ()


def print_tree(report: CheckReport) -> None:
    tree = _Tree(report.namespace)
    roots = [tree.parent(gateway) for gateway in report.analysis.gateways]
    if strays := [
        tree.route(r) for r in report.analysis.routes if not r.attachments and tree.shows(r)
    ]:
        roots.append(_Node("Without a Gateway", strays))
    for root in roots:
        render.line(root.text, bold=True)
        click.echo("".join(f"{printable(line)}\n" for line in _lines(root.children, "")))


def print_status(report: StatusReport, show_all: bool) -> None:
    for each in report.controllers:
        render.line(f"{each.controller}: {each.summary}")
        if each.head and each.advice:  # otherwise it is a finding
            render.line(each.advice)
        if show_all and each.objects:
            rows = [(f.object, f.state, f.repairs, f.detail) for f in each.objects]
            render.table(["object", "state", "repairs", "detail"], rows)
        render.line()


def print_published(result: Published) -> None:
    for each in (each for each in result.objects if each.changes):
        render.line(each.object, bold=True)
        for change in each.changes:
            for sign, side, colour in (("-", "old", "red"), ("+", "new", "green")):
                if change[side] is not None:
                    render.line(f"  {sign} {change['path']}: {_brief(change[side])}", fg=colour)
    listed = [f for f in result.objects if not (f.changes and f.state == "pending")]
    if rows := [(f.object, f.state, f.detail) for f in listed]:
        render.table(["object", "state", "detail"], rows[:_MOST_SHOWN])
    if hidden := len(rows[_MOST_SHOWN:]):
        render.line(f"... and {hidden:,} more; `-o json` lists them all.")
    render.line(result.summary)


def _brief(value: Any) -> str:
    if isinstance(value, dict) and "reason" in value:
        generation = value.get("observedGeneration", "none")
        message = f": {shorten(value['message'], 200)}" if value.get("message") else ""
        return f"{value['status']}, {value['reason']}, generation {generation}{message}"
    return orjson.dumps(value).decode()


def print_trace(trace: Trace | IngressTrace) -> None:
    steps = _ingress_steps(trace) if trace.is_ingress is True else _route_steps(trace)
    for label, text in (*steps, *(("Note", note) for note in trace.notes)):
        render.line(f"{label + ':':<11}{text}")


def _ingress_steps(trace: IngressTrace) -> list[tuple[str, str]]:
    answer = trace.answer
    steps = [("Class", f"{trace.class_name or 'none'}, by the rules of {trace.model}")]
    steps += [("Rule", str(answer.place))] if answer.place else []
    outcome = f"200, forwarded to {answer}" if answer.status == 200 else str(answer)
    return [*steps, ("Status", outcome if answer.status else "not checked")]


def _route_steps(trace: Trace) -> list[tuple[str, str]]:
    steps = [("Gateway", trace.gateway.item.key.path)]
    if listener := trace.listener:
        owner = f", of {listener.parent.item.key}" if listener.parent.owner else ""
        steps.append(("Listener", _described(listener) + owner))
    if match := trace.match:
        item = match.route.item
        steps.append(
            ("Route", f"{item.key} ({item.file}:{item.line})" if item.file else str(item.key))
        )
        steps.append(("Rule", f"{match.rule}: {match}"))
    outcome = {200: "forwarded", 404: "nothing matches", 500: "no usable backend"}
    steps.append(
        ("Status", f"{trace.status}, {outcome.get(trace.status) or f'to {trace.location}'}")
    )
    if trace.rejections:
        steps[-1] = ("Status", f"not served. By the API's rules alone: {steps[-1][1]}")
    steps += [("Rejected", text) for text in trace.rejections]
    steps += [("Backend", f"{backend}, weight {backend.weight}") for backend in trace.backends]
    steps += [("Not taken", f"{who}: {why}") for who, why in trace.runners_up]
    return steps


class _Tree:
    def __init__(self, namespace: str | None) -> None:
        self.namespace = namespace
        self.route = cache(self._route)  # most routes stand under several listeners

    def shows(self, route: model.Route) -> bool:
        return self.namespace in (None, route.item.key.namespace)

    def parent(self, parent: model.Parent) -> _Node:
        children = [*map(self.listener, parent.listeners), *map(self.parent, parent.sets)]
        children += [
            self.route(route, refusal) for route, refusal in parent.rejected if self.shows(route)
        ]
        text = str(parent.item.key)
        if not parent.owner:
            text += f", class {parent.item.spec.gateway_class_name}"
        return _Node(text + _marks(parent.refusal, parent.unresolved), children)

    def listener(self, listener: model.Listener) -> _Node:
        text = f"listener {_described(listener)}{_marks(listener.refusal, *listener.unresolved)}"
        return _Node(text, [self.route(route) for route in listener.routes if self.shows(route)])

    def _route(self, route: model.Route, refusal: model.Problem | None = None) -> _Node:
        rules = [
            _Node(
                f"{rule} -> "
                + (
                    ", ".join(map(_backend, rule.backends))
                    or ("redirect" if rule.redirect else "nothing")
                )
                + _marks(rule.dropped)
            )
            for rule in route.rules
        ]
        text = " ".join([str(route.item.key), *route.item.spec.hostnames])
        return _Node(text + _marks(refusal), rules)


def _described(listener: model.Listener) -> str:
    spec = listener.spec
    return f"{spec.name}, {spec.protocol} {spec.hostname or '*'}:{spec.port}"


def _backend(backend: model.Backend) -> str:
    role = " (mirror)" if backend.weight is None else f" (weight {backend.weight})"
    state = " [not checked]" if backend.unchecked else _marks(backend.problem)
    return f"{backend}{'' if backend.weight == 1 else role}{state}"


def _marks(*problems: model.Problem | None) -> str:
    return "".join(f" [{reason}]" for reason in dict.fromkeys(p.reason for p in problems if p))


def _lines(nodes: Sequence[_Node], indent: str) -> Iterator[str]:
    for number, node in enumerate(nodes, 1):
        is_last = number == len(nodes)
        yield f"{indent}{'`- ' if is_last else '|- '}{node.text}"
        if node.children:
            yield from _lines(node.children, indent + ("   " if is_last else "|  "))
