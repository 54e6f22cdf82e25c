"""`status`: the fleet and its systems on one screen."""

from typing import Any

import click

from tasks.runtime.context import Runtime
from tasks.runtime.leases import Roster, active_leader
from tasks.runtime.system import System
from tasks.runtime.text import plural
from workers.cli import render
from workers.cli.options import cluster_options, output_option
from workers.cli.shell import Shell, pass_shell
from workers.systems import enabled

_MOST_FAILING_SHOWN = 10


@click.command()
@cluster_options
@output_option
@pass_shell
def status(shell: Shell) -> None:
    """Show the fleet and its systems. Exits 0 exactly when a leader and a worker are live."""
    store = shell.runtime.store
    leader = active_leader(store)
    report: dict[str, Any] = {
        "leader": leader,
        "standby": [m.name for m in Roster(store, "leader").live() if m.name != leader],
        "workers": [vars(member) for member in Roster(store, "worker").live()],
        "systems": [_describe(shell.runtime, system) for system in enabled(shell.settings)],
    }
    shell.show(report, lambda: _print(report))
    shell.require_fleet(shell.settings.systems[0])


def _describe(runtime: Runtime, system: System) -> dict[str, Any]:
    backlogs = [runtime.ledger.backlog(job) for job in system.jobs]
    failing = [
        {
            "task": job.name,
            "key": key,
            "outcome": entry.last.verdict,
            "failures": entry.failures,
            "error": entry.last.message,
        }
        for job in system.jobs
        for key, entry in runtime.ledger.entries(job)
        if entry.last and entry.last.verdict in ("failed", "refused")
    ]
    return {
        "name": system.name,
        "summary": system.summary(runtime),
        "queued": sum(backlog.queued for backlog in backlogs),
        "running": sum(backlog.running for backlog in backlogs),
        "failing": failing,
    }


def _print(report: dict[str, Any]) -> None:
    standby = f" (standby: {', '.join(report['standby'])})" if report["standby"] else ""
    slots = sum(worker["slots"] for worker in report["workers"])
    render.line(f"Leader:  {report['leader'] or 'none'}{standby}")
    render.line(f"Workers: {len(report['workers'])}, with {plural(slots, 'slot')}")
    render.line()
    render.table(
        ["system", "queued", "running", "failing", "summary"],
        [
            (s["name"], s["queued"], s["running"], len(s["failing"]), s["summary"])
            for s in report["systems"]
        ],
    )
    if failing := [each for system in report["systems"] for each in system["failing"]]:
        render.line()
        render.table(
            ["task", "key", "outcome", "error"],
            [
                (f["task"], f["key"], f["outcome"], f["error"])
                for f in failing[:_MOST_FAILING_SHOWN]
            ],
        )
        if hidden := failing[_MOST_FAILING_SHOWN:]:
            render.line(f"... and {len(hidden):,} more; `-o json` lists them all.")
