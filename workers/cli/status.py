"""`status`: the fleet and its systems on one screen."""

from itertools import chain, zip_longest
from typing import Any

import click

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.findings.finding import reaches
from tasks.runtime.fleet import findings, report
from tasks.runtime.identity import Identity
from tasks.runtime.passes import LAST_SUCCESS
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import System
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_duration, format_time
from tasks.runtime.values.text import plural
from workers.cli import render
from workers.cli.options import cluster_options, output_option
from workers.cli.shell import Shell, pass_shell
from workers.systems import SYSTEMS, enabled

_MOST_FAILING_SHOWN = 10
_FAILING_FIELDS = ("task", "key", "outcome", "failures", "error")


@click.command()
@cluster_options
@output_option
@pass_shell
def status(shell: Shell) -> None:
    """Show the fleet and its systems. Exits 0 exactly when a leader and a worker are live.

    \b
    Examples:
      kubetend status
      kubetend status -o json | jq '.systems[].failing'
    """
    store, client = shell.runtime.store, shell.fleet_for_reports
    runtime = report.impatient(client.runtime)
    found = findings.current(runtime, enabled(runtime.settings)).findings
    worst = {finding.system: finding.severity for finding in reversed(found)}
    if client.cluster and client.doubt:
        paused, why_unknown = None, "They are kept in the fleet's cluster."
    else:
        paused, why_unknown = report.pauses(runtime)
    leader = active_leader(store)
    succeeded = {name: at for (name,), at in LAST_SUCCESS.stored(store)}
    fleet: dict[str, Any] = {
        "cluster": client.cluster and vars(client.cluster),
        "leader": leader,
        "standby": [m.name for m in Roster(store, "leader").live() if m.name != leader],
        "workers": [vars(member) for member in Roster(store, "worker").live()],
        "systems": [
            _describe(runtime, s, paused, succeeded.get(s.name)) | {"worst": worst.get(s.name)}
            for s in SYSTEMS
        ],
    }
    shell.show(fleet, lambda: _print(fleet, client.cluster, succeeded))
    if serious := sum(reaches(finding.severity, "error") for finding in found):
        render.note(f"warning: `kubetend findings` lists {plural(serious, 'serious finding')}.")
    if why_unknown:
        render.note(f"warning: pauses are unknown. {why_unknown}")
    client.require_live()


def _describe(
    runtime: Runtime, system: System, paused: dict[str, str] | None, succeeded: float | None
) -> dict[str, Any]:
    if system.name not in runtime.settings.systems:
        state = "off"
    elif paused is None:
        state = "unknown"
    else:
        state = "paused" if system.name in paused else "on"
    backlog = report.backlog_of(runtime, system)
    failing = sorted(report.failing_in(runtime, system), key=lambda f: (f.outcome, f.task, f.key))
    return {
        "name": system.name,
        "state": state,
        "summary": "not in the `systems` setting" if state == "off" else _summary(runtime, system),
        "queued": backlog.queued,
        "running": backlog.running,
        "last_success": format_time(succeeded) if succeeded else None,
        "failing": [{name: getattr(each, name) for name in _FAILING_FIELDS} for each in failing],
    }


def _summary(runtime: Runtime, system: System) -> str:
    try:
        return system.summary(runtime)
    except KubetendError as error:
        return str(error)


def _print(fleet: dict[str, Any], cluster: Identity | None, succeeded: dict[str, float]) -> None:
    standby = f" (standby: {', '.join(fleet['standby'])})" if fleet["standby"] else ""
    slots = sum(worker["slots"] for worker in fleet["workers"])
    ago = {name: f"{format_duration(clock.now() - at)} ago" for name, at in succeeded.items()}
    render.line(f"Cluster: {cluster or 'unknown'}")
    render.line(f"Leader:  {fleet['leader'] or 'none'}{standby}")
    render.line(f"Workers: {len(fleet['workers'])}, with {plural(slots, 'slot')}")
    render.line()
    render.table(
        ["system", "state", "queued", "running", "failing", "success", "worst", "summary"],
        [
            (
                *(system[field] for field in ("name", "state", "queued", "running")),
                len(system["failing"]),
                ago.get(system["name"]),
                system["worst"],
                system["summary"],
            )
            for system in fleet["systems"]
        ],
    )
    # The systems take turns, so that a flood in one hides no other.
    in_turns = zip_longest(*(system["failing"] for system in fleet["systems"]))
    if failing := [each for each in chain.from_iterable(in_turns) if each]:
        shown = sorted(failing[:_MOST_FAILING_SHOWN], key=lambda each: each["task"])
        render.line()
        render.table(
            ["task", "key", "outcome", "error"],
            [(each["task"], each["key"], each["outcome"], each["error"]) for each in shown],
        )
        if hidden := len(failing) - len(shown):
            render.line(f"... and {hidden:,} more; `-o json` lists them all.")
