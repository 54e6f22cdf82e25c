"""`tenants`: patrol, inspect and offboard tenant clusters."""

import sys
import uuid

import click

from tasks.runtime.errors import KubetendError, Refused
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import EVERYTHING
from tasks.runtime.text import plural
from tasks.tenants import names, offboarding
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.clusters.host import Host
from tasks.tenants.clusters.identity import Pin
from tasks.tenants.differences import DOWNWARD_KINDS, UPWARD_KINDS
from tasks.tenants.patrols import reports
from tasks.tenants.state import State
from tasks.tenants.tasks import DOWNWARD, PATROL, UPWARD
from workers.cli import render
from workers.cli.options import cluster_options, output_option, wait_options
from workers.cli.prompts import confirm
from workers.cli.shell import Shell, pass_shell
from workers.cli.tenants.output import print_patrol, print_status

_MOST_LISTED = 20
_ROSTER_TIMEOUT = 60.0


@click.group()
def tenants() -> None:
    """Keep tenants' sites and their host copies consistent."""


@tenants.command()
@click.argument("chosen", metavar="[NAME]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Only print the drift. Needs no fleet.")
@click.option(
    "--max-deletions",
    type=click.IntRange(min=0),
    metavar="N",
    help="Replace the named tenants' deletion cap, once.",
)
@wait_options("3m")
@cluster_options
@output_option
@pass_shell
def patrol(
    shell: Shell,
    chosen: tuple[str, ...],
    dry_run: bool,
    max_deletions: int | None,
    wait: bool,
    timeout: float,
) -> None:
    """Compare tenants' objects with their copies, and repair the differences.

    A stale copy is deleted by the second patrol in a row that finds it. Exits 1 if a tenant
    fails, an object is refused, or a dry run finds drift.

    \b
    Examples:
      kubetend tenants patrol --dry-run
      kubetend tenants patrol acme
      kubetend tenants patrol acme --max-deletions 40
    """
    if max_deletions is not None and (dry_run or not chosen):
        raise click.UsageError("--max-deletions needs a tenant's name, and no --dry-run.")
    chosen = tuple(dict.fromkeys(map(names.checked_tenant, chosen)))
    if dry_run:
        report = reports.dry_run(shell.runtime, chosen)
        shell.show(report.as_json(), lambda: print_patrol(report))
        sys.exit(int(report.troubled))

    shell.fleet.require("tenants", advice="use --dry-run")
    state = State(shell.runtime)
    if max_deletions is not None:
        for name in chosen:
            state.allow(name, max_deletions)
    since = shell.runtime.ledger.add(PATROL, chosen or [EVERYTHING])
    if not wait:
        render.note("Asked for a patrol. `kubetend tenants status` shows the result.")
        return
    if not chosen:
        reports.require_done(shell.fleet.wait_for(PATROL, [EVERYTHING], since, timeout)[EVERYTHING])
    outcomes = shell.fleet.wait_for(PATROL, chosen or state.roster() or [], since, timeout)
    report = reports.after_patrols(shell.fleet.runtime, outcomes, of_all=not chosen)
    shell.show(report.as_json(), lambda: print_patrol(report))
    failures = {
        key: outcome
        for job, kinds in ((DOWNWARD, DOWNWARD_KINDS), (UPWARD, UPWARD_KINDS))
        for key, outcome in shell.fleet.wait_for(
            job, report.keys_with(kinds), since, timeout
        ).items()
        if outcome.verdict != "done"
    }
    for key, outcome in failures.items():
        render.note(f"{key} is not repaired: {outcome.message}", fg="red")
    sys.exit(1 if failures or report.troubled else 0)


@tenants.command()
@cluster_options
@output_option
@pass_shell
def status(shell: Shell) -> None:
    """Show each tenant's health, counts and last successful patrol.

    Exits 1 if a tenant is failing, stopped or capped, has departed and left copies, or has a site
    that is served more openly than it asked.

    \b
    Example:
      kubetend tenants status -o json
    """
    report = reports.status(shell.fleet.runtime, directory_of(shell.runtime).all_tenants())
    shell.show(report.as_json(), lambda: print_status(report))
    sys.exit(int(report.troubled))


@tenants.command()
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@cluster_options
@output_option
@pass_shell
def offboard(shell: Shell, name: str, yes: bool) -> None:
    """Delete a departed tenant's copies and its identity pin.

    Its host namespaces stay, since they may hold more than copies.

    \b
    Example:
      kubetend tenants offboard acme
    """
    _require_departed(shell, names.checked_tenant(name))
    runtime = shell.fleet.runtime
    host = Host(runtime)
    keys = host.copies_by_tenant().get(name, [])
    if host.unreadable:
        kinds = ", ".join(sorted(host.unreadable))
        render.note(f"You may not list {kinds}, so any copies of those stay.", fg="yellow")
    if keys and not yes:
        for key in keys[:_MOST_LISTED]:
            render.note(f"  {key._replace(namespace=key.host_namespace).local}")
        if hidden := keys[_MOST_LISTED:]:
            render.note(f"  ... and {len(hidden):,} more")
        confirm(
            f"Delete {plural(len(keys), 'copy', 'copies')} of tenant {name} from the host?",
            "Nothing was deleted.",
        )
        _require_departed(shell, name)  # the question may have been open for long
    removed, left = offboarding.offboard(runtime, name, keys)
    shell.show(
        {"name": name, "deleted": list(map(str, removed)), "left": list(map(str, left))},
        lambda: render.line(f"Deleted {plural(len(removed), 'copy', 'copies')} of tenant {name}."),
    )
    if left:
        raise KubetendError(
            f"{plural(len(left), 'copy is', 'copies are')} left, such as {left[0]}. Check for "
            "finalizers, and that the host namespace is the tenant's; then run this again."
        )


@tenants.command()
@click.argument("name")
@click.argument("uid", type=click.UUID)
@cluster_options
@pass_shell
def repin(shell: Shell, name: str, uid: uuid.UUID) -> None:
    """Accept a rebuilt cluster as the tenant. UID is that of its kube-system namespace.

    Patrols then delete the copies of objects that the new cluster lacks, so restore those first.

    \b
    Example:
      kubetend tenants repin acme 0b5e4c1e-6d0a-4a53-9b0c-6f3f0d8e2a11
    """
    Pin(shell.fleet.runtime_or_own, names.checked_tenant(name)).move(str(uid))
    render.line(f"Tenant {name} is now the cluster {uid}.")
    render.note(f"`kubetend tenants patrol {name} --dry-run` shows what the next patrols change.")


def _require_departed(shell: Shell, name: str) -> None:
    """A running fleet is asked too, in case this shell has other settings."""
    runtime = shell.runtime
    present = name in directory_of(runtime).all_tenants()
    if not present and "tenants" in shell.fleet.runtime.settings.systems:
        if live := active_leader(runtime.store) and Roster(runtime.store, "worker").live():
            patrol = shell.fleet.trigger(PATROL, [EVERYTHING], _ROSTER_TIMEOUT)[EVERYTHING]
            reports.require_done(patrol)
        if live or shell.fleet.confirmed:
            roster = State(runtime).roster()
            present = roster is None or name in roster
    if present:
        raise Refused(
            f"{name} is still a tenant, so its copies would be made again. First remove it from "
            "`tenants.clusters`, or delete its VirtualCluster."
        )
