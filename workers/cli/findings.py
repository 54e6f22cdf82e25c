"""`findings`: everything that is wrong, worst first."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from tasks.runtime.clock import format_duration, format_time
from tasks.runtime.findings import SEVERITIES, Finding, reaches
from tasks.runtime.store.connection import StoreError
from tasks.runtime.text import plural
from workers.cli import render
from workers.cli.options import config_option, fail_on_option, output_option, scope_options
from workers.cli.shell import Shell, pass_shell
from workers.fleet.client import FleetClient
from workers.fleet.findings import FLEET, concerns, current
from workers.systems import NAMES, enabled

_WATCH_EVERY = 2.0
_COLOURS = {"critical": "bright_red", "error": "red", "warning": "yellow", "info": None}
_UNCOUNTABLE = {"critical": "critical", "info": "info"}

Look = Callable[[], tuple[list[Finding], list[Finding]]]


@click.command()
@click.argument("systems", nargs=-1, type=click.Choice((*NAMES, FLEET)), metavar="[SYSTEM]...")
@fail_on_option("error")
@click.option("-w", "--watch", is_flag=True, help="Keep printing what appears and what goes.")
@config_option
@scope_options
@output_option
@pass_shell
def findings(shell: Shell, systems: Sequence[str], fail_on: str, watch: bool) -> None:
    """List what is wrong, worst first, each with its cause, its next step and its age.

    It reads only Redis, and covers every namespace unless you name one. A result that is missing
    or stale is a finding too, so an empty list means that everything was checked.

    \b
    Examples:
      kubetend findings
      kubetend findings routing volumes -n shop --fail-on warning
      kubetend findings --watch
    """
    look = partial(_look, shell, systems)
    shown, silenced = look()
    shell.show(_document(shown), lambda: _print(shown, len(silenced)))
    if watch:
        _watch(shell, look, shown)
    if any(reaches(finding.severity, fail_on) for finding in shown):
        raise SystemExit(1)


def _look(shell: Shell, names: Sequence[str]) -> tuple[list[Finding], list[Finding]]:
    fleet = FleetClient(shell.runtime)  # anew each time: the fleet's settings may change
    for name in set(names) - {FLEET}:
        fleet.require_running(name)
    systems = enabled(fleet.runtime.settings)
    namespace = shell.flags.get("namespace")
    if namespace:
        fleet.require_serving(namespace)

    def wanted(finding: Finding) -> bool:
        named = not names or finding.system in (*names, FLEET)
        return named and (not namespace or concerns(finding, namespace))

    shown, silenced = current(fleet.runtime, systems)
    return [*filter(wanted, shown)], [*filter(wanted, silenced)]


def _watch(shell: Shell, look: Look, shown: Sequence[Finding]) -> None:
    before, outage = _by_identity(shown), ""
    while True:
        time.sleep(_WATCH_EVERY)
        try:
            shown, _ = look()
        except StoreError as error:
            if not outage:
                outage = str(shell.runtime.store.explain(error))
                render.note(f"warning: the list is no longer current. {outage}")
            continue
        now = _by_identity(shown)
        if outage:
            render.note("Redis answers again.")
        if now.keys() != before.keys():
            shell.show(_document(shown), partial(_print_changes, before, now))
        before, outage = now, ""


def _by_identity(found: Sequence[Finding]) -> dict[object, Finding]:
    return {(f.system, f.code, f.subject, f.severity): f for f in found}


def _document(found: Sequence[Finding]) -> dict[str, Any]:
    return {"findings": [vars(f) | {"since": f.since and format_time(f.since)} for f in found]}


def _print(found: Sequence[Finding], silenced: int) -> None:
    for finding in found:
        _print_one(finding)
    counts = Counter(finding.severity for finding in found)
    summary = ", ".join(
        plural(counts[each], each, _UNCOUNTABLE.get(each)) for each in SEVERITIES if counts[each]
    )
    render.line((summary or "No findings") + (f"; {silenced:,} silenced." if silenced else "."))


def _print_one(finding: Finding) -> None:
    age = f"  for {format_duration(time.time() - finding.since)}" if finding.since else ""
    heading = f"{finding.severity:8}  {finding.system}  {finding.code}  {finding.subject}{age}"
    render.line(heading, fg=_COLOURS[finding.severity], bold=True)
    render.line(f"{'':10}{finding.message}")
    render.line(f"{'':10}next: {finding.action}")
    render.line()


def _print_changes(before: dict[object, Finding], now: dict[object, Finding]) -> None:
    render.line()
    for identity, gone in before.items():
        if identity not in now:
            render.line(f"{'gone':8}  {gone.system}  {gone.code}  {gone.subject}", fg="green")
    for identity, finding in now.items():
        if identity not in before:
            _print_one(finding)
