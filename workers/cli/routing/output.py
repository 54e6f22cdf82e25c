"""Routing's answers as people read them."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import click
import orjson

from tasks.routing.report import Answer, Explanation, in_words, listed
from tasks.runtime.values.batches import batches
from tasks.runtime.values.objects import Object
from tasks.runtime.values.text import plural
from workers.cli import printing, render

_WIDTH = 100
_ROWS_AT_ONCE = 20_000
_MOST_GROUPS = 12
_MOST_ENDPOINTS = 8
_OUTCOMES = {
    "forward": ("forwarded to", "green"),
    "drop": ("dropped, so clients time out", "red"),
    "reject": ("rejected, so clients see a refused connection", "red"),
    "ambiguous": ("ambiguous; it may go to", "yellow"),
}


def explanation(report: Explanation) -> None:
    answer = dict(report.results)
    name = f"{answer['namespace']}/{answer['service']}"
    if not answer["proxied"]:
        _paragraph(f"kube-proxy writes no rules for {name}: {answer['reason']}.")
        if answer["selects"]:
            _paragraph(f"It selects {listed(answer['selects'], 10)}.")
        for each in answer["dns_endpoints"]:
            state = "ready" if each["ready"] else "not ready, so not in DNS"
            render.line(f"  {_at(each['address'], each['pod'])}: {state}")
    elif count := len({(port["port"], port["protocol"]) for port in answer["ports"]}):
        render.line(f"{name} is a {answer['type']} Service with {plural(count, 'port')}.")
    for port in answer["ports"]:
        _port(answer, port, report.node_count)
    if client := answer["from"]:
        render.line()
        render.line(" on ".join(filter(None, (f"From {client['pod']}", client["node"]))), bold=True)
        if client["dns_problem"]:
            _paragraph(client["dns_problem"], 2)
        connections(client["connections"], 2)
        if not client["connections"]:
            render.line("  No endpoint is reached, so no policy has a say.")
    render.line()
    assumptions(report, silenced=True)


def _port(answer: Object, port: Object, node_count: int) -> None:
    render.line()
    title = " ".join(filter(None, ("Port", port["port"], f"{port['number']}/{port['protocol']}")))
    render.line(f"{title}, {port['family']}", bold=True)

    def section(heading: str, groups: Sequence[Object]) -> None:
        _paragraph(heading, 2)
        for group in groups[:_MOST_GROUPS]:
            _group(group, node_count)
        if hidden := sum(len(group["nodes"]) for group in groups[_MOST_GROUPS:]):
            render.line(f"    ... and {plural(hidden, 'more node')}; see --node or -o json.")

    policy = f"internalTrafficPolicy: {answer['internal_policy']}"
    section(f"To the cluster IP {port['cluster_address']} ({policy})", port["internal"])
    if port["external"]:
        doors = [f"node port {port['node_port']}"] if port["node_port"] else []
        heading = (
            f"From outside to {listed(doors + port['external_addresses'])} "
            f"(externalTrafficPolicy: {answer['external_policy']})"
        )
        if port["external"] == port["internal"]:
            section(f"{heading}: the same.", [])
        else:
            section(heading, port["external"])
        if port["external_from_node"] != port["external"]:
            heading = "From a node itself to those addresses, where Local does not apply"
            if port["external_from_node"] == port["internal"]:
                section(f"{heading}: as to the cluster IP.", [])
            else:
                section(heading, port["external_from_node"])
    for skipped in port["skipped_slices"]:
        addresses = listed(skipped["addresses"])
        _paragraph(f"Never used: {addresses}. Slice {skipped['slice']} {skipped['reason']}.", 2)


def _group(group: Object, node_count: int) -> None:
    nodes, endpoints, places = group["nodes"], group["endpoints"], group["places"]
    who = listed(nodes, 4)
    if len(nodes) == node_count > 1:
        who = f"all {node_count:,} nodes"
    elif len(group["zones"]) == 1 and group["zones"][0]:
        who += f" ({group['zones'][0]})"
    outcome, colour = _OUTCOMES[group["action"]]
    render.line(f"    On {who}: {outcome}", fg=colour)
    for address in endpoints[:_MOST_ENDPOINTS]:
        render.line(f"        {_at(address, places[address])}")
    if hidden := endpoints[_MOST_ENDPOINTS:]:
        render.line(f"        ... and {len(hidden):,} more")
    _paragraph(f"Why: {group['reason']}", 6, hanging=2)
    for each in group["left_out"]:
        addresses = listed(_at(address, places[address]) for address in each["endpoints"])
        _paragraph(f"Left out, {each['reason']}: {addresses}", 6, hanging=2)


def _at(address: str, place: str) -> str:
    return f"{address} ({place})" if place else address


def connections(found: Sequence[Object], indent: int = 0) -> None:
    for each in found:
        outcome = f"allowed on {in_words(each['ports'])}"
        if each["allowed"] is None:
            outcome = f"in doubt on {in_words(each['asked'])}"
        elif not each["allowed"]:
            outcome = f"denied on {in_words(each['asked'])}"
        elif each["asked"] not in ("all", each["ports"]):
            outcome += f" only, of {in_words(each['asked'])}"
        colour = {True: "green", False: "red", None: "yellow"}[each["allowed"]]
        render.line(f"{' ' * indent}{each['from']} to {each['to']}: {outcome}", fg=colour)
        for side in ("egress", "ingress"):
            _paragraph(f"{side.title()}: {each[side]['reason']}", indent + 2, hanging=2)
    for doubt in dict.fromkeys(doubt for each in found for doubt in each["doubts"]):
        _paragraph(doubt, indent)


def assumptions(report: Answer, *, silenced: bool = False) -> None:
    for note in report.notes:
        _paragraph(note)
    if report.notes:
        render.line()
    for finding in report.silenced if silenced else ():
        printing.print_finding(replace(finding, code=f"{finding.code} (silenced)"))


def remarks(notes: Sequence[str]) -> None:
    for note in notes:
        render.note(note)


def _paragraph(text: str, indent: int = 0, *, hanging: int = 0) -> None:
    for line in textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    ):
        render.line(line)


def stream(
    rows: Iterable[Object], output: str, for_people: Callable[[Sequence[Object]], None]
) -> None:
    """Printed in batches, so that memory does not grow with the table."""
    printed = False
    for batch in batches(rows, _ROWS_AT_ONCE):
        if output == "json":
            opening = b",\n" if printed else b"[\n"
            click.echo(opening + b",\n".join(map(orjson.dumps, batch)), nl=False)
        elif output == "yaml":
            render.document(batch, output)
        else:
            for_people(batch)
        printed = True
    if output == "json" and printed:
        click.echo(b"\n]")
    elif output != "table" and not printed:
        render.document([], output)


def pairs(rows: Sequence[Object]) -> None:
    render.table(
        ["from", "to", "ports", "in doubt"],
        [[r["from"], r["to"], in_words(r["ports"]), " ".join(r.get("doubts", ()))] for r in rows],
    )


def routes(rows: Sequence[Object]) -> None:
    headers = ["namespace", "service", "port", "family", "node"]
    render.table(
        [*headers, "internal", "rule", "external"],
        [
            [
                *(row[name] for name in headers),
                _cell(row["internal"]),
                row["internal"]["rule"],
                row["external"] and _cell(row["external"]),
            ]
            for row in rows
        ],
    )


def _cell(route: Object) -> str:
    endpoints = route["endpoints"]
    if route["action"] != "forward":
        return str(route["action"])
    return ",".join(endpoints[:3]) + (f",+{len(endpoints) - 3}" if endpoints[3:] else "")
