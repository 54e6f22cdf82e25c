"""`tenants`: patrol, inspect and offboard tenant clusters."""

import sys
import uuid
from collections.abc import Sequence

import click

from tasks.runtime.errors import BadInput, KubetendError, Refused
from tasks.runtime.objects import Object
from tasks.runtime.outcome import Outcome
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import EVERYTHING
from tasks.runtime.text import did_you_mean, plural
from tasks.tenants import names, reports
from tasks.tenants.directory import directory_of
from tasks.tenants.host import Host
from tasks.tenants.identity import Pin
from tasks.tenants.records import Records
from tasks.tenants.survey import DOWNWARD_KINDS, KINDS, UPWARD_KINDS
from tasks.tenants.tasks import DOWNWARD, PATROL, UPWARD
from workers.cli import render
from workers.cli.options import cluster_options, output_option, wait_options
from workers.cli.shell import Shell, pass_shell
from workers.cli.tenants.output import print_patrol, print_status

_MOST_LISTED = 20
_ROSTER_TIMEOUT = 60.0


@click.group()
def tenants() -> None:
    """Keep tenants' Ingresses and their host copies consistent."""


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
    """Compare tenants' Ingresses with their copies, and repair the differences.

    A stale copy is deleted by the second patrol in a row that finds it. Exits 1 if a tenant
    fails, an Ingress is refused, or a dry run finds drift.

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
        shell.show(report, lambda: print_patrol(report))
        bad_kinds = [kind for kind in KINDS if kind != "backend"]
        sys.exit(1 if report["departed"] or _has_trouble(report, bad_kinds) else 0)

    shell.fleet.require("tenants", advice="use --dry-run")
    records = Records(shell.runtime)
    if max_deletions is not None:
        for name in chosen:
            records.allow(name, max_deletions)
    since = shell.runtime.ledger.add(PATROL, chosen or [EVERYTHING])
    if not wait:
        render.note("Asked for a patrol. `kubetend tenants status` shows the result.")
        return
    report = _await_patrol(shell, chosen, since, timeout)
    shell.show(report, lambda: print_patrol(report))
    failures = _await_repairs(shell, report, since, timeout)
    for key, outcome in failures.items():
        render.note(f"{key} is not repaired: {outcome.message}", fg="red")
    sys.exit(1 if failures or _has_trouble(report, ["refused"]) else 0)


@tenants.command()
@cluster_options
@output_option
@pass_shell
def status(shell: Shell) -> None:
    """Show each tenant's health, counts and last successful patrol.

    Exits 1 if a tenant is failing, stopped or capped, or has departed and left copies.

    \b
    Example:
      kubetend tenants status -o json
    """
    runtime = shell.runtime
    records = Records(runtime)
    known = {*directory_of(runtime).all_tenants(), *(records.roster() or ())}
    report = {
        "tenants": [reports.entry(name, records.result(name)) for name in sorted(known)],
        "departed": reports.departed(runtime, known),
    }
    shell.show(report, lambda: print_status(report))
    sys.exit(1 if report["departed"] or _has_trouble(report, []) else 0)


@tenants.command()
@click.argument("name")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@cluster_options
@output_option
@pass_shell
def offboard(shell: Shell, name: str, yes: bool) -> None:
    """Delete a departed tenant's copies and its identity pin.

    Its host namespaces stay, since they may hold more than Ingresses.

    \b
    Example:
      kubetend tenants offboard acme
    """
    runtime = shell.runtime
    _require_departed(shell, names.checked_tenant(name))
    found = Host(runtime).copies_by_tenant()
    keys = found.get(name, [])
    if keys and not yes:
        for key in keys[:_MOST_LISTED]:
            render.note(f"  {names.host_namespace(name, key.namespace)}/{key.name}")
        if hidden := keys[_MOST_LISTED:]:
            render.note(f"  ... and {len(hidden):,} more")
        _confirm(f"Delete {plural(len(keys), 'copy', 'copies')} of tenant {name} from the host?")
        _require_departed(shell, name)  # the question may have been open for long
    removed = reports.remove_copies(runtime, keys)
    left = Host(runtime).copies_by_tenant().get(name, [])
    if not left:
        records = Records(runtime)
        if not (Pin(runtime, name).remove() or keys or records.result(name)):
            raise Refused(f"The host has nothing of a tenant {name!r}. {did_you_mean(name, found)}")
        records.results.drop(name)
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

    Patrols then delete the copies of Ingresses that the new cluster lacks, so restore those first.

    \b
    Example:
      kubetend tenants repin acme 0b5e4c1e-6d0a-4a53-9b0c-6f3f0d8e2a11
    """
    Pin(shell.runtime, names.checked_tenant(name)).move(str(uid))
    render.line(f"Tenant {name} is now the cluster {uid}.")
    render.note(f"`kubetend tenants patrol {name} --dry-run` shows what the next patrols change.")


def _await_patrol(shell: Shell, chosen: Sequence[str], since: int, timeout: float) -> Object:
    """The fleet says who the tenants are: this shell may have other settings, or none."""
    records = Records(shell.runtime)
    if not chosen:
        _require_done(shell.fleet.wait_for(PATROL, [EVERYTHING], since, timeout)[EVERYTHING])
    outcomes = shell.fleet.wait_for(PATROL, chosen or records.roster() or [], since, timeout)
    roster, entries = records.roster(), []
    for name, outcome in sorted(outcomes.items()):
        if outcome.verdict == "wait":
            _require_done(outcome)
        if roster is not None and name not in roster and outcome.verdict != "failed":
            raise BadInput(
                f"{name!r} is not one of the fleet's tenants. {did_you_mean(name, roster)}"
            )
        result = records.result(name)
        if not result or (outcome.verdict != "done" and not result["error"]):
            error = outcome.message or "Redis lost the result. Patrol again."
            result = {"health": "failing", "error": error}
        entries.append(reports.entry(name, result))
    gone = reports.departed(shell.runtime, roster) if roster and not chosen else []
    return {"tenants": entries, "departed": gone}


def _await_repairs(shell: Shell, report: Object, since: int, timeout: float) -> dict[str, Outcome]:
    failures: dict[str, Outcome] = {}
    for job, kinds in ((DOWNWARD, DOWNWARD_KINDS), (UPWARD, UPWARD_KINDS)):
        keys = {
            f"{tenant['name']}/{finding['namespace']}/{finding['name']}"
            for tenant in report["tenants"]
            for finding in tenant["findings"]
            if finding["kind"] in kinds
        }
        outcomes = shell.fleet.wait_for(job, sorted(keys), since, timeout)
        failures |= {key: o for key, o in outcomes.items() if o.verdict != "done"}
    return failures


def _require_done(outcome: Outcome) -> None:
    if outcome.verdict != "done":
        raise KubetendError(f"The fleet did not patrol: {outcome.message}")


def _require_departed(shell: Shell, name: str) -> None:
    """A running fleet is asked too, in case this shell has other settings."""
    runtime = shell.runtime
    present = name in directory_of(runtime).all_tenants()
    if not present and active_leader(runtime.store) and Roster(runtime.store, "worker").live():
        _require_done(shell.fleet.trigger(PATROL, [EVERYTHING], _ROSTER_TIMEOUT)[EVERYTHING])
        roster = Records(runtime).roster()
        present = roster is None or name in roster
    if present:
        raise Refused(
            f"{name} is still a tenant, so its copies would be made again. First remove it from "
            "`tenants.clusters`, or delete its VirtualCluster."
        )


def _confirm(question: str) -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise Refused("Nothing was deleted. Answer yes, or pass --yes.")


def _has_trouble(report: Object, kinds: Sequence[str]) -> bool:
    return any(
        tenant["error"] or any((tenant["counts"] or {}).get(kind) for kind in kinds)
        for tenant in report["tenants"]
    )
