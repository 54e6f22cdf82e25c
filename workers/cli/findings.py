"""`findings`: everything that the fleet has found, worst first."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import click

from tasks.runtime.errors import Unauthorized, Unreachable
from tasks.runtime.findings.finding import Finding
from tasks.runtime.findings.report import NotChecked, Report
from tasks.runtime.fleet.findings import FLEET, current
from tasks.runtime.fleet.report import impatient
from tasks.runtime.store.connection import StoreError
from workers.cli import printing, render
from workers.cli.options import cluster_options, fail_on_option, output_option, scope_options
from workers.cli.shell import Shell, pass_shell
from workers.systems import NAMES, enabled

_WATCH_EVERY = 2.0


@click.command()
@click.argument("systems", nargs=-1, type=click.Choice((*NAMES, FLEET)), metavar="[SYSTEM]...")
@fail_on_option("error")
@click.option("-w", "--watch", is_flag=True, help="Keep printing what appears and what goes.")
@cluster_options
@scope_options
@output_option
@pass_shell
def findings(shell: Shell, systems: Sequence[str], fail_on: str, watch: bool) -> None:
    """List what is wrong, worst first, each with its cause, its next step and its age.

    It needs only Redis, and covers every namespace unless you name one. A result that is missing
    or stale is a finding too, and the list ends with what the fleet does not check.

    \b
    Examples:
      kubetend findings
      kubetend findings routing volumes -n shop --fail-on warning
      kubetend findings --watch
    """
    look = partial(_look, shell, systems)
    report = look()
    if namespace := shell.flags.get("namespace"):
        _require_namespace(shell, namespace)
    shell.show(report.as_json(), lambda: printing.print_report(report))
    if watch:
        _watch(shell, look, report)
    if report.fails(fail_on):
        raise SystemExit(1)


def _look(shell: Shell, names: Sequence[str]) -> Report:
    fleet = shell.fleet_for_reports
    fleet.refresh()  # under --watch, its settings may change, or another fleet take the address
    for name in set(names) - {FLEET}:
        fleet.require_running(name)
    settings = fleet.runtime.settings
    if namespace := shell.flags.get("namespace"):
        fleet.require_serving(namespace)
    report = current(fleet.runtime, enabled(settings))
    gaps = [
        NotChecked(name, "Everything", "The system is switched off.", "Add it to `systems`.")
        for name in NAMES
        if name not in settings.systems
    ]
    if settings.namespaces and not namespace:
        why = f"The fleet serves only {', '.join(settings.namespaces)}."
        gaps.append(NotChecked(FLEET, "Other namespaces", why, "Add them to `namespaces`."))
    wanted = {FLEET, *(names or NAMES)}
    return replace(
        report,
        findings=[f for f in report.findings if f.system in wanted],
        silenced=[f for f in report.silenced if f.system in wanted],
        not_checked=[gap for gap in (*report.not_checked, *gaps) if gap.system in wanted],
        checked=[name for name in report.checked if name in wanted],
    ).within(namespace)


def _require_namespace(shell: Shell, namespace: str) -> None:
    """Where the shell can ask: the findings themselves must come while Kubernetes is down."""
    from tasks.runtime.reading.reader import require_namespace

    with suppress(Unreachable, Unauthorized):
        require_namespace(impatient(shell.runtime).kube, namespace)


def _watch(shell: Shell, look: Callable[[], Report], report: Report) -> None:
    before, outage = _by_identity(report.findings), ""
    while True:
        time.sleep(_WATCH_EVERY)
        try:
            report = look()
        except StoreError as error:
            if not outage:
                outage = str(shell.runtime.store.explain(error))
                render.note(f"warning: the list is no longer current. {outage}")
            continue
        now = _by_identity(report.findings)
        if outage:
            render.note("Redis answers again.")
        if now.keys() != before.keys():
            shell.show(report.as_json(), partial(_print_changes, before, now))
        before, outage = now, ""


def _by_identity(found: Sequence[Finding]) -> dict[object, Finding]:
    return {(f.system, f.code, f.subject, f.severity): f for f in found}


def _print_changes(before: dict[object, Finding], now: dict[object, Finding]) -> None:
    render.line()
    for identity, gone in before.items():
        if identity not in now:
            render.line(f"{'gone':8}  {gone.system}  {gone.code}  {gone.subject}", fg="green")
    for identity, finding in now.items():
        if identity not in before:
            printing.print_finding(finding)
