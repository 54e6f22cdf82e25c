"""`gateway`: publish statuses, and see whether they stand."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import click
import orjson

from tasks.gateway import publisher, survey
from tasks.gateway.document import Document, read_file, require_configured
from tasks.gateway.schema import json_schema
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.gateway.survey import Finding
from tasks.gateway.tasks import RECONCILE
from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.errors import Refused
from tasks.runtime.text import plural, shorten
from workers.cli import render
from workers.cli.gateway.progress import follow
from workers.cli.options import cluster_options, output_option, wait_options
from workers.cli.shell import Shell, pass_shell

_MOST_SHOWN = 50
_FINE = ("synced", "skipped")


@click.group()
def gateway() -> None:
    """Publish Gateway API statuses and keep them true."""


@gateway.command()
@click.option(
    "-f", "--filename", metavar="FILE", required=True, help="YAML or JSON; - for standard input."
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@wait_options("5m")
@cluster_options
@output_option
@pass_shell
def publish(shell: Shell, filename: str, dry_run: bool, wait: bool, timeout: float) -> None:
    """Store a controller's statuses, and have the fleet write and keep them.

    Exits 1 if the revision is outdated, or if an object is stale, refused or not written in time.

    \b
    Examples:
      kubetend gateway publish -f statuses.yaml --dry-run
      kubetend gateway publish -f statuses.yaml
      my-controller statuses | kubetend gateway publish -f - --no-wait
    """
    if "gateway" not in shell.settings.systems:
        raise Refused("The gateway system is switched off. Add it to the `systems` setting.")
    document = read_file(filename, shell.settings)
    if dry_run:
        _preview(shell, document)
        return
    receipt = publisher.publish(RECONCILE, shell.runtime, document)
    stored = (
        f"Revision {document.revision} of {document.controller} "
        f"{'was already' if receipt.repeated else 'is'} stored: "
        f"{plural(len(document.verdicts), 'object')}, {len(receipt.queued):,} queued."
    )
    if not wait:
        shell.show(receipt.as_json(), lambda: render.line(stored))
        return
    render.note(stored)
    findings = follow(shell, receipt, timeout)
    settled = len(document.verdicts.keys() - {finding.object for finding in findings})

    def for_people() -> None:
        render.line(f"{_tally(findings, synced=settled)}.")
        _print_findings([finding for finding in findings if finding.state not in _FINE])

    problems = [{"object": f.object, "state": f.state, "detail": f.detail} for f in findings]
    shell.show({**receipt.as_json(), "synced": settled, "findings": problems}, for_people)
    if any(finding.state not in (*_FINE, "missing") for finding in findings):
        sys.exit(1)


@gateway.command()
@click.argument("controller", required=False)
@click.option("--all", "show_all", is_flag=True, help="List every object, those in sync too.")
@cluster_options
@output_option
@pass_shell
def status(shell: Shell, controller: str | None, show_all: bool) -> None:
    """Compare each controller's snapshot with the cluster. Exits 0 if all is in sync.

    \b
    Examples:
      kubetend gateway status
      kubetend gateway status example.com/edge --all
    """
    if controller:
        require_configured(controller, shell.settings)
    names = [controller] if controller else shell.settings.section(GatewaySettings).controllers
    surveyed = [_survey(shell, name) for name in names]

    def for_people() -> None:
        if not names:
            render.line("The gateway system is idle: gateway.controllers is empty.")
        for index, (report, findings) in enumerate(surveyed):
            if index:
                render.line()
            render.line(f"{report['controllerName']}: {report['summary']}")
            if report["advice"]:
                render.line(report["advice"])
            listed = [f for f in findings if show_all or f.state not in _FINE]
            _print_findings(listed, everything=show_all, repairs=True)

    shell.show({"controllers": [report for report, _ in surveyed]}, for_people)
    for report, findings in surveyed:
        if report["revision"] is None or any(f.state not in _FINE for f in findings):
            sys.exit(1)


@gateway.command()
@output_option
@pass_shell
def schema(shell: Shell) -> None:
    """Print the JSON Schema of the document that `publish` takes.

    \b
    Example:
      kubetend gateway schema > statuses.schema.json
    """
    described = json_schema()
    shell.show(described, lambda: render.document(described, "json"))


def _survey(shell: Shell, controller: str) -> tuple[dict[str, Any], list[Finding]]:
    snapshot = Snapshot(shell.runtime.store, controller)
    head = snapshot.head()
    findings = survey.survey(RECONCILE, shell.runtime, snapshot, head) if head else []
    pruning = bool(head and head.complete_run == shell.runtime.store.run_id())
    summary = "no snapshot"
    advice = "None was published, or Redis lost it: publish again. The cluster is left as it is."
    if head:
        age = format_duration(time.time() - head.at)
        summary = f"revision {head.revision}, published {age} ago. {_tally(findings)}."
        if repairs := sum(finding.repairs for finding in findings):
            summary += f" {plural(repairs, 'overwrite')} repaired."
        advice = ""
        if head.complete_at and not pruning:
            advice = "Redis has restarted since, so nothing is removed: publish again, complete."
    counts = Counter(finding.state for finding in findings)
    report = {
        "controllerName": controller,
        "revision": head and head.revision,
        "publishedAt": head and format_time(head.at),
        "pruning": pruning,
        "summary": summary,
        "advice": advice,
        "counts": {state: counts[state] for state in get_args(survey.State)},
        "objects": [vars(finding) for finding in findings],
    }
    return report, findings


def _preview(shell: Shell, document: Document) -> None:
    findings = survey.preview(shell.runtime, document)
    problems = [finding for finding in findings if finding.state not in (*_FINE, "pending")]
    changing = [finding for finding in findings if finding.changes]

    def for_people() -> None:
        for finding in changing:
            render.line(finding.object, bold=True)
            for change in finding.changes:
                for sign, side, colour in (("-", "old", "red"), ("+", "new", "green")):
                    if change[side] is not None:
                        render.line(f"  {sign} {change['path']}: {_brief(change[side])}", fg=colour)
        _print_findings(problems)
        render.line(
            f"Revision {document.revision} would write {plural(len(changing), 'object')}. "
            "Nothing was stored."
        )

    report = {"controllerName": document.controller, "revision": document.revision}
    shell.show({**report, "dryRun": True, "objects": [vars(f) for f in findings]}, for_people)
    if any(finding.state != "missing" for finding in problems):
        sys.exit(1)


def _tally(findings: Sequence[Finding], synced: int = 0) -> str:
    counts = Counter(finding.state for finding in findings)
    first = f"{synced + counts.pop('synced', 0):,} in sync"
    return ", ".join([first, *(f"{count:,} {state}" for state, count in sorted(counts.items()))])


def _print_findings(
    findings: Sequence[Finding], *, everything: bool = False, repairs: bool = False
) -> None:
    shown = sorted(findings, key=lambda f: f.state in _FINE)[: None if everything else _MOST_SHOWN]
    columns = ["object", "state", *(["repairs"] if repairs else []), "detail"]
    if shown:
        render.table(columns, [[getattr(f, column) for column in columns] for f in shown])
    if hidden := len(findings) - len(shown):
        render.line(f"... and {hidden:,} more; `-o json` lists them all.")


def _brief(value: Any) -> str:
    if isinstance(value, dict) and "reason" in value:
        generation = value.get("observedGeneration", "none")
        message = f": {shorten(value['message'], 200)}" if value.get("message") else ""
        return f"{value['status']}, {value['reason']}, generation {generation}{message}"
    return orjson.dumps(value).decode()
