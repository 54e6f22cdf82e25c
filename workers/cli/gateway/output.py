"""Prints a check as a tree and a list of findings, and a trace as its steps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from tasks.gateway.check.faults import Problem
from tasks.gateway.check.model import Backend, Listener, Parent, Route
from tasks.gateway.check.report import Report
from tasks.gateway.check.traffic.trace import Trace
from tasks.runtime.text import plural, printable
from workers.cli import render

_COLOURS = {"error": "red", "warning": "yellow"}


class _Node(NamedTuple):
    text: str
    children: Sequence["_Node"] = ()


def print_report(report: Report) -> None:
    tree = _Tree(report.namespace)
    roots = [tree.parent(gateway) for gateway in report.analysis.gateways]
    if strays := [
        tree.route(r) for r in report.analysis.routes if not r.attachments and tree.shows(r)
    ]:
        roots.append(_Node("Without a Gateway", strays))
    for root in roots:
        render.line(root.text, bold=True)
        click.echo("".join(f"{printable(line)}\n" for line in _lines(root.children, "")))
    for fault in report.faults:
        place = f" ({fault.file}:{fault.line})" if fault.file else ""
        heading = f"{fault.severity} {fault.code}: {fault.subject}{place}"
        render.line(heading, fg=_COLOURS.get(fault.severity))
        render.line(f"  {fault.message}")
        render.line(f"  Fix: {fault.action}")
    counts = Counter(fault.severity for fault in report.faults)
    gateways, routes = report.analysis.gateways, list(filter(tree.shows, report.analysis.routes))
    if report.faults:
        render.line()
    render.line(
        f"{plural(len(gateways), 'Gateway')} and {plural(len(routes), 'route')}: "
        f"{plural(counts['error'], 'error')}, {plural(counts['warning'], 'warning')}. "
        "Only a data plane can say whether they are programmed."
    )


def print_trace(trace: Trace) -> None:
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
    steps += [("Backend", f"{backend}, weight {backend.weight}") for backend in trace.backends]
    steps += [("Not taken", f"{who}: {why}") for who, why in trace.runners_up]
    steps += [("Note", note) for note in trace.notes]
    for label, text in steps:
        render.line(f"{label + ':':<11}{text}")


class _Tree(NamedTuple):
    namespace: str | None

    def shows(self, route: Route) -> bool:
        return self.namespace in (None, route.item.key.namespace)

    def parent(self, parent: Parent) -> _Node:
        children = [*map(self.listener, parent.listeners), *map(self.parent, parent.sets)]
        children += [
            self.route(route, refusal) for route, refusal in parent.rejected if self.shows(route)
        ]
        text = str(parent.item.key)
        if not parent.owner:
            text += f", class {parent.item.spec.gateway_class_name}"
        return _Node(text + _marks(parent.refusal, parent.unresolved), children)

    def listener(self, listener: Listener) -> _Node:
        text = f"listener {_described(listener)}{_marks(listener.refusal, *listener.unresolved)}"
        return _Node(text, [self.route(route) for route in listener.routes if self.shows(route)])

    def route(self, route: Route, refusal: Problem | None = None) -> _Node:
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


def _described(listener: Listener) -> str:
    spec = listener.spec
    return f"{spec.name}, {spec.protocol} {spec.hostname or '*'}:{spec.port}"


def _backend(backend: Backend) -> str:
    role = " (mirror)" if backend.weight is None else f" (weight {backend.weight})"
    state = " [not checked]" if backend.unchecked else _marks(backend.problem)
    return f"{backend}{'' if backend.weight == 1 else role}{state}"


def _marks(*problems: Problem | None) -> str:
    return "".join(f" [{reason}]" for reason in dict.fromkeys(p.reason for p in problems if p))


def _lines(nodes: Sequence[_Node], indent: str) -> Iterator[str]:
    for number, node in enumerate(nodes, 1):
        is_last = number == len(nodes)
        yield f"{indent}{'`- ' if is_last else '|- '}{node.text}"
        yield from _lines(node.children, indent + ("   " if is_last else "|  "))
