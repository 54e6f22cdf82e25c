"""`gateway`: publish statuses, and see whether they stand."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click
import orjson

from tasks.gateway import publisher, reports, survey
from tasks.gateway.document import Document, read_file, require_configured
from tasks.gateway.jobs import ASSESS, RECONCILE
from tasks.gateway.schema import json_schema
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.survey import FINE, ObjectState
from tasks.runtime.context import Runtime
from tasks.runtime.text import plural, shorten
from workers.cli import render
from workers.cli.gateway.checking import check, trace
from workers.cli.gateway.progress import follow
from workers.cli.options import cluster_options, output_option, wait_options
from workers.cli.shell import Shell, pass_shell

_MOST_SHOWN = 50


@click.group()
def gateway() -> None:
    """Explain Gateway API routes, and publish statuses that stay true."""


gateway.add_command(check)
gateway.add_command(trace)


@gateway.command()
@click.option(
    "-f", "--filename", metavar="FILE", required=True, help="YAML or JSON; - for standard input."
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@click.option("--partial", is_flag=True, help="Store the valid objects, and report the rest.")
@click.option("--reset-revision", is_flag=True, help="Store it even over a higher revision.")
@wait_options("5m")
@cluster_options
@output_option
@pass_shell
def publish(
    shell: Shell,
    filename: str,
    dry_run: bool,
    partial: bool,
    reset_revision: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Store a controller's statuses, and have the fleet write and keep them.

    Exits 1 if the revision is outdated, or if an object is left out, stale, refused or late.

    \b
    Examples:
      kubetend gateway publish -f statuses.yaml --dry-run
      kubetend gateway publish -f statuses.yaml
      my-controller statuses | kubetend gateway publish -f - --no-wait
    """
    shell.logs = dry_run
    runtime = shell.fleet.runtime_or_own
    if "gateway" not in runtime.settings.systems:
        shell.fleet.require("gateway")
    document = read_file(filename, runtime.settings, partial=partial)
    document = replace(document, resets_revision=reset_revision)
    if document.rejected:
        for line in "\n".join(document.rejected).split("\n"):
            render.note(line, fg="red")
        render.note(f"{plural(len(document.rejected), 'object')} left out, so nothing is pruned.")
    if dry_run:
        _preview(shell, document)
    else:
        _publish(shell, runtime, document, wait, timeout)
    if document.rejected:
        sys.exit(1)


def _publish(
    shell: Shell, runtime: Runtime, document: Document, wait: bool, timeout: float
) -> None:
    receipt = publisher.publish(RECONCILE, ASSESS, runtime, document)
    stored = (
        f"Revision {document.revision} of {document.controller} "
        f"{'was already' if receipt.repeated else 'is'} stored: "
        f"{plural(len(document.verdicts), 'object')}, {len(receipt.queued):,} queued."
    )
    if not wait:
        shell.show(receipt.as_json(), lambda: render.line(stored))
        return
    render.note(stored)
    objects = reports.after_publish(runtime, receipt, follow(shell.fleet, receipt, timeout))
    settled = len(document.verdicts.keys() - {each.object for each in objects})

    def for_people() -> None:
        render.line(f"{reports.tally(objects, synced=settled)}.")
        _print_objects([each for each in objects if each.state not in FINE])

    problems = [{"object": f.object, "state": f.state, "detail": f.detail} for f in objects]
    shell.show({**receipt.as_json(), "synced": settled, "findings": problems}, for_people)
    if any(each.state not in (*FINE, "missing") for each in objects):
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
    runtime = shell.fleet.runtime_or_own
    if controller:
        require_configured(controller, runtime.settings)
    names = [controller] if controller else runtime.settings.section(GatewaySettings).controllers
    surveyed = [reports.status_of(runtime, name) for name in names]

    def for_people() -> None:
        if not names:
            render.line("The gateway system is idle: gateway.controllers is empty.")
        for index, report in enumerate(surveyed):
            if index:
                render.line()
            render.line(f"{report.controller}: {report.summary}")
            if report.advice:
                render.line(report.advice)
            listed = [f for f in report.objects if show_all or f.state not in FINE]
            _print_objects(listed, everything=show_all, repairs=True)

    shell.show({"controllers": [report.as_json() for report in surveyed]}, for_people)
    if not all(report.in_sync for report in surveyed):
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


def _preview(shell: Shell, document: Document) -> None:
    objects = survey.preview(shell.fleet.runtime, document)
    problems = [each for each in objects if each.state not in (*FINE, "pending")]
    changing = [each for each in objects if each.changes]

    def for_people() -> None:
        for each in changing:
            render.line(each.object, bold=True)
            for change in each.changes:
                for sign, side, colour in (("-", "old", "red"), ("+", "new", "green")):
                    if change[side] is not None:
                        render.line(f"  {sign} {change['path']}: {_brief(change[side])}", fg=colour)
        _print_objects(problems)
        render.line(
            f"Revision {document.revision} would write {plural(len(changing), 'object')}. "
            "Nothing was stored."
        )

    report = {"controllerName": document.controller, "revision": document.revision}
    shell.show({**report, "dryRun": True, "objects": [vars(f) for f in objects]}, for_people)
    if any(each.state != "missing" for each in problems):
        sys.exit(1)


def _print_objects(
    objects: Sequence[ObjectState], *, everything: bool = False, repairs: bool = False
) -> None:
    shown = sorted(objects, key=lambda f: f.state in FINE)[: None if everything else _MOST_SHOWN]
    columns = ["object", "state", *(["repairs"] if repairs else []), "detail"]
    if shown:
        render.table(columns, [[getattr(f, column) for column in columns] for f in shown])
    if hidden := len(objects) - len(shown):
        render.line(f"... and {hidden:,} more; `-o json` lists them all.")


def _brief(value: Any) -> str:
    if isinstance(value, dict) and "reason" in value:
        generation = value.get("observedGeneration", "none")
        message = f": {shorten(value['message'], 200)}" if value.get("message") else ""
        return f"{value['status']}, {value['reason']}, generation {generation}{message}"
    return orjson.dumps(value).decode()
