"""`tenants`: patrol, inspect and offboard tenant clusters."""

import uuid
from collections.abc import Sequence

import click

from tasks.runtime.errors import KubetendError
from tasks.runtime.values.text import plural
from tasks.tenants import operations
from workers.cli import render
from workers.cli.options import cluster_options, fail_on_option, output_option, wait_options
from workers.cli.shell import Shell, pass_shell
from workers.cli.tenants.output import print_patrol, print_status

_MOST_LISTED = 20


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
@fail_on_option(None)
@wait_options("3m")
@cluster_options
@output_option
@pass_shell
def patrol(
    shell: Shell,
    chosen: tuple[str, ...],
    dry_run: bool,
    max_deletions: int | None,
    fail_on: str,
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
    chosen = tuple(dict.fromkeys(map(operations.checked_tenant, chosen)))
    if report := (
        operations.dry_run(shell.runtime, chosen)
        if dry_run
        else operations.patrol(shell.fleet, chosen, max_deletions, timeout if wait else None)
    ):
        shell.conclude(report, fail_on, lambda: print_patrol(report))
    else:
        render.note("Asked for a patrol. `kubetend tenants status` shows the result.")


@tenants.command()
@fail_on_option(None)
@cluster_options
@output_option
@pass_shell
def status(shell: Shell, fail_on: str) -> None:
    """Show each tenant's health, counts and last successful patrol.

    Exits 1 if a tenant is failing, stopped or capped, has departed and left copies, or has a site
    that is withheld, more open than it asked, or under another owner's name.

    \b
    Example:
      kubetend tenants status -o json
    """
    report = operations.status(shell.runtime, shell.fleet)
    shell.conclude(report, fail_on, lambda: print_status(report))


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

    def confirm(keys: Sequence[operations.Key]) -> None:
        for key in keys[:_MOST_LISTED]:
            render.note(f"  {key._replace(namespace=key.host_namespace).local}")
        if hidden := keys[_MOST_LISTED:]:
            render.note(f"  ... and {len(hidden):,} more")
        question = f"Delete {plural(len(keys), 'copy', 'copies')} of tenant {name} from the host?"
        shell.confirm(question, "Nothing was deleted.")

    removed, left = operations.offboard(shell.runtime, shell.fleet, name, None if yes else confirm)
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
    operations.repin(shell.fleet.runtime_or_own, name, str(uid))
    render.line(f"Tenant {name} is now the cluster {uid}.")
    render.note(f"`kubetend tenants patrol {name} --dry-run` shows what the next patrols change.")
