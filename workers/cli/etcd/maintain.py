"""`etcd maintain`: shows the plan, asks, and follows the run, here or on the fleet."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from tasks.etcd import tasks
from tasks.etcd.maintenance import job
from tasks.etcd.maintenance.rules import Run
from tasks.etcd.settings import Cluster, EtcdSettings
from tasks.runtime.errors import BadInput, KubetendError, Refused
from tasks.runtime.passes import PAUSED
from tasks.runtime.store.connection import StoreError
from workers.cli import render
from workers.cli.etcd import options
from workers.cli.options import cluster_options, output_option, wait_options
from workers.cli.prompts import confirm
from workers.cli.shell import Shell, pass_shell

Runner = Callable[[Run], Iterator[Run]]  # yields the run as it goes on


@click.command()
@click.argument("name", metavar="[CLUSTER]", required=False)
@options.endpoint_options
@click.option("--snapshot", type=options.FILE, help="First save a snapshot to this file.")
@click.option("--compact", is_flag=True, help="Drop all history first. It ends slow watches.")
@click.option(
    "--accept-old-version",
    is_flag=True,
    help="Go on although the version has a known defragmentation fault.",
)
@click.option("--dry-run", is_flag=True, help="Check the cluster, and only show the plan.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@wait_options("2h")
@cluster_options
@output_option
@pass_shell
def maintain(
    shell: Shell,
    /,
    name: str | None,
    discover: bool,
    snapshot: Path | None,
    compact: bool,
    accept_old_version: bool,
    dry_run: bool,
    yes: bool,
    wait: bool,
    timeout: float,
    **target: Any,
) -> None:
    """Free space safely: check, snapshot, compact, defragment member by member, and disarm.

    It refuses, and changes nothing, if a voter is down, a member is corrupt or has diverged, or
    the version has a known defragmentation fault. If it is interrupted, run it again.

    \b
    Examples:
      kubetend etcd maintain main --dry-run
      kubetend etcd maintain --endpoint 10.0.0.1:2379 --cluster --snapshot before.db --compact \\
          --cacert ca.crt --cert client.crt --key client.key
    """
    names = [name] if name else []
    direct = options.without_fleet(shell, names, **target)
    cluster = _only(direct[0] if direct else options.of_the_fleet(shell, names))
    job.require_allowed(cluster)
    accept = accept_old_version or cluster.maintenance.accept_old_version
    request = partial(Run, compact=compact, accept_old_version=accept)
    first: Runner | None = None
    if direct:
        snapshot = snapshot or cluster.snapshot_file
        runner: Runner = partial(_here, cluster, direct[1], snapshot, discover)
    else:
        shell.fleet.require("etcd", advice="pass --standalone")
        runner = partial(_on_the_fleet, shell, cluster.name, timeout)
        if snapshot:  # a worker writes only where its settings say
            limit = shell.settings.section(EtcdSettings).timeout
            first = partial(_here, _own_copy(shell, cluster), limit, snapshot, False)

    if not direct and not dry_run and (run := job.under_way(shell.runtime, cluster.name)):
        render.note(
            f"Maintenance of {cluster.name} is already under way, as it was asked for then."
        )
    else:
        run = _follow((first or runner)(request(dry_run=True)))
        _print_plan(cluster, run, snapshot)
        if run.state == "done" and run.plan and not dry_run:
            if not yes:
                confirm("Go ahead?")
            run = _follow(_until_saved(first(request()))) if first else request()
    if run.state == "running" and (direct or wait):
        run = _follow(runner(run), shown=len(run.log))
    elif run.state == "running":
        _submit(shell, cluster.name, run)
        render.note("The fleet goes on. See `kubetend status`, or Flower.")
    result = {
        "cluster": cluster.name,
        **run.model_dump(include={"state", "message", "plan", "log"}),
    }
    shell.show(result, lambda: _print_result(cluster, run))
    if run.state == "stopped":
        raise Refused(f"{cluster.name}: {run.message}")


def _only(clusters: list[Cluster]) -> Cluster:
    if len(clusters) > 1:
        raise BadInput(f"Name the cluster to maintain: {', '.join(c.name for c in clusters)}.")
    return clusters[0]


def _own_copy(shell: Shell, cluster: Cluster) -> Cluster:
    for own in shell.settings.section(EtcdSettings).clusters:
        if own.name == cluster.name:
            return own
    raise BadInput(
        f"--snapshot is taken from this machine, whose settings lack cluster {cluster.name}. "
        "Pass --config, or set maintenance.snapshot_folder for the fleet to take it."
    )


def _here(
    cluster: Cluster, timeout: float, snapshot: Path | None, discover: bool, run: Run
) -> Iterator[Run]:
    from tasks.etcd.maintenance.steps import Maintainer  # late: `etcd status` needs no gRPC

    maintainer = Maintainer(cluster, timeout, snapshot, discover, lambda r: render.note(r.message))
    run = run.but(snapshot=bool(snapshot))
    while run.state == "running":
        if run.busy_since or not run.changed_nothing:
            time.sleep(job.SETTLE)
        yield (run := maintainer.advance(run))


def _until_saved(runs: Iterator[Run]) -> Iterator[Run]:
    for run in runs:
        yield run
        if run.saved:
            return


def _submit(shell: Shell, name: str, run: Run) -> int:
    job.request(shell.runtime, name, run)
    return shell.runtime.ledger.add(tasks.MAINTAIN, [name])


def _on_the_fleet(shell: Shell, name: str, timeout: float, run: Run) -> Iterator[Run]:
    since = _submit(shell, name, run)
    for answers in shell.fleet.follow(tasks.MAINTAIN, [name], since, timeout, patience=timeout):
        try:
            stored = job.latest(shell.runtime, name)
        except StoreError:
            continue
        if not stored or stored.id != run.id:
            raise KubetendError(
                f"The fleet no longer has this request for {name}: Redis lost it, or another "
                "replaced it. Run this again; it goes on from the members' present state."
            )
        last = answers.get(name)
        held = last and (last.verdict == "failed" or last.reason == PAUSED.reason)
        yield stored.but(message=last.message) if last and held else stored
        if stored.state != "running":
            return
    raise KubetendError(f"{name} is not finished after {timeout:g} s. The fleet goes on.")


def _follow(runs: Iterator[Run], shown: int = 0) -> Run:
    said = ""
    for run in runs:
        for line in run.log[shown:] if not run.dry_run else ():
            render.note(line)
        if run.state == "running" and run.message not in (said, ""):
            render.note(run.message)
        shown, said = len(run.log), run.message
    return run


def _print_plan(cluster: Cluster, run: Run, snapshot: Path | None) -> None:
    if run.plan:
        render.note(f"The plan for {cluster.name}:", bold=True)
    for number, step in enumerate(run.plan, 1):
        render.note(f"  {number}. {step}")
    if run.plan and snapshot and snapshot.exists():
        render.note(f"The snapshot replaces {snapshot}.")


def _print_result(cluster: Cluster, run: Run) -> None:
    if run.state == "done":
        planned = "Nothing was changed." if run.plan else "Nothing needs doing."
        render.line(f"{cluster.name}: {planned if run.dry_run else run.message}")
