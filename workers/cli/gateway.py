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
from tasks.gateway.kinds import key_for, kind_at
from tasks.gateway.reconciler import STALE
from tasks.gateway.schema import json_schema
from tasks.gateway.settings import GatewaySettings
from tasks.gateway.snapshot import Snapshot
from tasks.gateway.survey import Finding
from tasks.gateway.tasks import RECONCILE
from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.errors import KubetendError, Refused, Unreachable
from tasks.runtime.outcome import Outcome
from tasks.runtime.passes import PAUSED
from tasks.runtime.text import plural, shorten
from workers.cli import render
from workers.cli.options import cluster_options, output_option, wait_options
from workers.cli.shell import Shell, pass_shell

_POLL, _POLL_OF_A_BACKLOG = 0.1, 0.5
_POLLED_AT_ONCE = 200
_RETRIES_AWAITED = 5.0  # seconds that a failed write gets to succeed before it is reported
_SILENCE_AWAITED = 15.0  # seconds without progress, enough for another leader to take over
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
    findings = _findings(shell, receipt, _await_writes(shell, receipt, timeout))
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


def _await_writes(shell: Shell, receipt: publisher.Receipt, timeout: float) -> dict[str, Outcome]:
    """The last outcome of each queued object that has had a pass."""
    _require_fleet(shell)
    keys = {key_for(where, receipt.document.controller): where for where in receipt.queued}
    outcomes: dict[str, Outcome] = {}
    failed_at: dict[str, float] = {}
    pending = dict.fromkeys(keys)
    deadline = time.monotonic() + timeout
    check_fleet_at = time.monotonic() + _SILENCE_AWAITED
    hidden = not (keys and sys.stderr.isatty())
    bar: Any = click.progressbar(
        length=len(keys), label="Writing", show_pos=True, file=sys.stderr, hidden=hidden
    )
    with bar:
        while pending and (now := time.monotonic()) < deadline:
            time.sleep(_POLL if len(pending) <= _POLLED_AT_ONCE else _POLL_OF_A_BACKLOG)
            answers = _poll(shell, list(pending), receipt.since)
            for key, outcome in answers.items():
                outcomes[keys[key]] = outcome
                if outcome.message == PAUSED.message:
                    raise Refused(
                        "The gateway system is paused. The revision is stored, and "
                        "`kubetend resume` writes it."
                    )
                retrying = outcome.verdict == "wait" or (
                    outcome.verdict == "failed"
                    and now - failed_at.setdefault(key, now) < _RETRIES_AWAITED
                )
                if not retrying:
                    del pending[key]
                    check_fleet_at = now + _SILENCE_AWAITED
            bar.update(len(keys) - len(pending) - bar.pos)
            if now > check_fleet_at:
                _require_fleet(shell)
    return outcomes


def _poll(shell: Shell, keys: Sequence[str], since: int) -> dict[str, Outcome]:
    """Keys run roughly in order, so stop at the first stretch that has no answer."""
    answers: dict[str, Outcome] = {}
    for start in range(0, len(keys), _POLLED_AT_ONCE):
        stretch = keys[start : start + _POLLED_AT_ONCE]
        if not (found := shell.runtime.ledger.answers(RECONCILE, stretch, since)):
            break
        answers |= found
    return answers


def _require_fleet(shell: Shell) -> None:
    try:
        shell.require_fleet("gateway")
    except Unreachable as error:
        raise Unreachable(f"{error} It will then write the stored revision.") from error


def _findings(
    shell: Shell, receipt: publisher.Receipt, outcomes: dict[str, Outcome]
) -> list[Finding]:
    """The objects that did not end in sync."""
    document = receipt.document
    snapshot = Snapshot(shell.runtime.store, document.controller)
    finished = [where for where, outcome in outcomes.items() if outcome.verdict == "done"]
    # A pass that finds its object leaves a note.
    unnoted = snapshot.without_notes(where for where in finished if where in document.verdicts)
    head = snapshot.head()
    if head is None or head.revision < document.revision:
        raise KubetendError(f"Redis lost revision {document.revision} meanwhile: publish again.")
    findings = [Finding(where, "missing", "it does not exist") for where in unnoted]
    settings = shell.settings.section(GatewaySettings)
    findings += [
        Finding(where, "skipped", "gateway.gateway_class_status is off")
        for where in document.verdicts
        if not settings.writes(kind_at(where))
    ]
    for where in receipt.queued:
        outcome = outcomes.get(where, Outcome("wait", "not written yet; the fleet goes on"))
        if outcome.message.startswith(STALE):
            findings.append(Finding(where, "stale", outcome.message.removeprefix(STALE)))
        elif outcome.verdict != "done":
            state: survey.State = "pending" if outcome.verdict == "wait" else "refused"
            findings.append(Finding(where, state, outcome.message))
    return sorted(findings, key=lambda finding: finding.object)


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
