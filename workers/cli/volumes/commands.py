"""`volumes plan|modify|move|status|cancel|usage|policy`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any

import click
import yaml

from tasks.runtime.errors import BadInput, Refused
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.store.connection import StoreError
from tasks.runtime.values.refs import ObjectRef
from tasks.volumes import operations
from tasks.volumes.operations import Change
from tasks.volumes.report import RequestsReport
from workers.cli import render
from workers.cli.options import (
    F,
    cluster_options,
    fail_on_option,
    namespace_option,
    output_option,
    refuse_context,
    scope_options,
    wait_options,
)
from workers.cli.shell import Shell, pass_shell
from workers.cli.volumes import output
from workers.cli.volumes.standalone import temporary_fleet

_selector_option = click.option("-l", "--selector", help="The sets and claims with these labels.")


def _request_options(command: F) -> F:
    per_template: dict[str, Any] = {"multiple": True, "metavar": "TEMPLATE=CLASS"}
    decorators: list[Callable[[F], F]] = [
        click.argument("words", nargs=-1, metavar="KIND/NAME... [TEMPLATE=SIZE]..."),
        _selector_option,
        click.option("--attributes-class", help="Apply a VolumeAttributesClass.", **per_template),
        click.option("--storage-class", help="Apply another class's parameters.", **per_template),
        click.option(
            "--keep-template/--no-keep-template",
            default=None,
            help="Change only the claims (the default), or recreate the set too. Remembered.",
        ),
        click.option("--urgent", is_flag=True, help="Pass the queue; change all claims at once."),
        click.option(
            "--evict-leaders/--no-evict-leaders",
            default=None,
            help="Ask each pod to give up its leaders first, unless it grows. Remembered.",
        ),
        click.option("--allow-restart", is_flag=True, help="Restart a pod if its driver needs it."),
        click.option(
            "--allow-owned",
            is_flag=True,
            help="Grow a claim, or recreate a set, although its manager may then fail. Remembered.",
        ),
        click.option("--delegate", is_flag=True, help="TiDB Operator has a cloud delegate."),
        cluster_options,
        namespace_option,
        output_option,
    ]
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


@click.group()
@cluster_options
@scope_options
def volumes() -> None:
    """Grow, retune or move volumes: a StatefulSet's, a Deployment's, a TidbCluster's, or one."""


@volumes.command()
@_request_options
@pass_shell
def plan(shell: Shell, /, **request: Any) -> None:
    """Show what a change would do. Writes nothing and needs no fleet.

    \b
    kubetend volumes plan statefulset/db data=20Gi
    kubetend volumes plan tidbcluster/basic --attributes-class tikv=gold
    """
    report = shell.follow(operations.plan(shell.runtime, shell.fleet, _change(shell, **request)))
    shell.show(report.as_json(), lambda: output.print_plans(report.statuses))


@volumes.command()
@_request_options
@click.option("--standalone", is_flag=True, help="Use a temporary fleet on this machine.")
@click.option("-y", "--yes", is_flag=True, help="Confirm growth by more than tenfold.")
@wait_options(timeout="1h")
@pass_shell
def modify(
    shell: Shell,
    /,
    standalone: bool,
    yes: bool,
    wait: bool,
    timeout: float,
    **request: Any,
) -> None:
    """Change the volumes, and follow the progress. Running it again resumes.

    \b
    kubetend volumes modify statefulset/db data=20Gi logs=5Gi
    kubetend volumes modify statefulset/db data=+50% --urgent
    kubetend volumes modify pvc/uploads +10Gi
    kubetend volumes modify -l tier=db --attributes-class data=gold --evict-leaders
    kubetend volumes modify statefulset/db data=20Gi --standalone
    """

    def confirm(leaps: str) -> None:
        if not (yes or sys.stdin.isatty()):
            raise Refused(f"{leaps} Nothing was changed. If it is meant, pass --yes.")
        if not yes:
            render.note(leaps)
            shell.confirm("Go on?")

    def show(report: RequestsReport) -> None:
        shell.show(report.as_json(), lambda: output.print_result(report))

    with _fleets(shell, standalone=standalone, wait=wait) as reach_fleet:
        fleet, change = None if standalone else shell.fleet, _change(shell, **request)
        steps = reach_fleet, confirm, show
        shell.follow(
            operations.modify(shell.runtime, fleet, change, *steps, wait=wait, timeout=timeout)
        )


@volumes.command()
@click.argument("words", nargs=-1, required=True, metavar="KIND/NAME [TEMPLATE=SIZE]...")
@click.option("--storage-class", multiple=True, metavar="TEMPLATE=CLASS", help="The new class.")
@click.option("--release-old", is_flag=True, help="Let go of the disks that moves have kept.")
@click.option("--evict-leaders", is_flag=True, help="Ask each pod to give up its leaders first.")
@click.option("--allow-owned", is_flag=True, help="Move a claim although its deploy may then fail.")
@click.option("--urgent", is_flag=True, help="Pass the queue.")
@click.option("--dry-run", is_flag=True, help="Show the plan. Writes nothing and needs no fleet.")
@click.option("--standalone", is_flag=True, help="Use a temporary fleet on this machine.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@wait_options(timeout="24h")
@cluster_options
@namespace_option
@output_option
@pass_shell
def move(
    shell: Shell,
    /,
    release_old: bool,
    dry_run: bool,
    standalone: bool,
    yes: bool,
    wait: bool,
    timeout: float,
    **request: Any,
) -> None:
    """Shrink volumes or change their class, by copying them one replica at a time.

    Each replica is down while its last changes are copied. Running it again resumes.

    \b
    kubetend volumes move statefulset/db data=20Gi
    kubetend volumes move statefulset/db --storage-class data=gp3
    kubetend volumes move statefulset/db --release-old
    """
    classes = [c if "=" in c else f"={c}" for c in request.pop("storage_class")]
    change = _change(shell, selector=None, attributes_class=(), storage_class=classes, **request)

    def confirm(plan: RequestsReport) -> None:
        with redirect_stdout(sys.stderr):
            output.print_plans(plan.statuses)
        _ask(shell, yes=yes)

    def may_release(what: str) -> bool:
        render.note(what)
        _ask(shell, yes=yes or dry_run)
        return not dry_run

    if release_old:
        if change.values:
            raise BadInput("--release-old moves nothing. Leave out the size and the class.")
        said = operations.release_old(shell.runtime, change, may_release)
        shell.show({"message": said}, lambda: render.line(said))
        return
    with _fleets(shell, standalone=standalone, wait=wait) as reach_fleet:
        fleet, steps = (
            None if standalone else shell.fleet,
            (reach_fleet, None if dry_run else confirm),
        )
        report = shell.follow(
            operations.move(shell.runtime, fleet, change, *steps, wait=wait, timeout=timeout)
        )
    if dry_run:
        shell.show(report.as_json(), lambda: output.print_plans(report.statuses))
    else:
        shell.show(report.as_json(), lambda: output.print_result(report))


@volumes.command()
@click.argument("names", metavar="[KIND/NAME]...", nargs=-1)
@_selector_option
@fail_on_option("error")
@cluster_options
@scope_options
@output_option
@pass_shell
def status(shell: Shell, names: Sequence[str], selector: str | None, fail_on: str) -> None:
    """Show requests and their progress, read from the cluster. Exits 1 if one cannot go on."""
    reader, change = shell.reader(namespace=shell.scope), Change(shell.namespace, names, selector)
    report = shell.follow(operations.status(shell.runtime, shell.fleet, reader, change))
    shell.conclude(report, fail_on, lambda: output.print_statuses(report.statuses))


@volumes.command()
@click.argument("names", metavar="KIND/NAME...", nargs=-1)
@_selector_option
@cluster_options
@namespace_option
@pass_shell
def cancel(shell: Shell, names: Sequence[str], selector: str | None) -> None:
    """Start no further pod, and release any eviction or hold. Needs no fleet."""
    for key, had_one in operations.cancel(shell.runtime, Change(shell.namespace, names, selector)):
        if had_one:
            render.line(f"Cancelled {key}. A change to a disk that has begun will finish.")
        else:
            render.line(f"{key} has no change under way.")


@volumes.command()
@click.option("--fresh", is_flag=True, help="Ask the source now, not the fleet's last samples.")
@fail_on_option("error")
@scope_options
@cluster_options
@output_option
@pass_shell
def usage(shell: Shell, fresh: bool, fail_on: str) -> None:
    """Show how full each claim is, and what kubetend will do and when. It changes nothing.

    With no fleet that samples usage, it asks your settings' Prometheus or else the kubelets, and
    has no forecast. Exits 1 if it finds an error, such as a full disk that is held.

    \b
    Examples:
      kubetend volumes usage -A
      kubetend volumes usage -n shop -o json
    """
    reader = shell.reader(namespace=shell.scope)
    report = shell.follow(operations.usage(shell.runtime, shell.fleet, reader, fresh=fresh))
    shell.conclude(report, fail_on, lambda: output.print_usage(report.rows))


@volumes.command()
@click.option(
    "--api-version",
    type=click.Choice(operations.POLICY_VERSIONS),
    help="The policy's version; by default the one that the cluster serves.",
)
@cluster_options
@pass_shell
def policy(shell: Shell, api_version: str | None) -> None:
    """Print the admission policy with which raising a size in a manifest is all it takes.

    \b
    kubetend volumes policy | kubectl apply -f -
    kubectl label namespace shop kubetend.io/git-first=true
    """
    if api_version:
        refuse_context("with --api-version, no cluster is asked")
    manifests = operations.git_first_policy(lambda: shell.runtime, api_version)
    click.echo(yaml.safe_dump_all(manifests, sort_keys=False), nl=False)


def _ask(shell: Shell, *, yes: bool) -> None:
    if not yes:
        shell.confirm("Go on?")


@contextmanager
def _fleets(
    shell: Shell, *, standalone: bool, wait: bool
) -> Iterator[Callable[[Sequence[ObjectRef]], Fleet]]:
    """Yields the way to a fleet that serves some objects. A temporary one ends with the block."""
    if standalone and not wait:
        raise BadInput("A --standalone fleet ends with this command. Leave out --no-wait.")
    if not standalone:
        with suppress(StoreError):  # some targets need no fleet
            shell.fleet.require_same_cluster()
    with ExitStack() as stack:

        def reach_fleet(served: Sequence[ObjectRef]) -> Fleet:
            if standalone:
                return stack.enter_context(temporary_fleet(shell, served))
            shell.fleet.require("volumes", namespace=shell.namespace, advice="pass --standalone")
            return shell.fleet

        yield reach_fleet


def _change(
    shell: Shell,
    words: Sequence[str],
    selector: str | None,
    attributes_class: Sequence[str],
    storage_class: Sequence[str],
    **options: Any,
) -> Change:
    # Without a selector, the first word is an object even if it is misspelt.
    names = [w for n, w in enumerate(words) if "=" not in w and ("/" in w or not (n or selector))]
    sizes = [word for word in words if word not in names]
    given: dict[str, dict[str, str]] = {}
    pairs = {"size": sizes, "attributes_class": attributes_class, "storage_class": storage_class}
    for part, texts in pairs.items():
        for text in texts:
            template, equals, value = (piece.strip() for piece in text.partition("="))
            if part == "size" and not equals and text.lstrip("+")[:1].isdigit():
                template, value = operations.ONLY_VOLUME, template
            elif not (value and (template or part == "storage_class")):
                raise BadInput(f"{text!r} is not TEMPLATE=VALUE. Write one like data=20Gi.")
            if given.setdefault(template, {}).setdefault(part, value) != value:
                raise BadInput(
                    f"{template or 'It'} is given two values for one property. Give one."
                )
    return Change(shell.namespace, names, selector, given, **options)
