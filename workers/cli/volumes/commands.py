"""`volumes plan|modify|status|cancel|policy|usage`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import click
import yaml

from tasks.runtime.errors import BadInput, Conflict, KubetendError
from tasks.runtime.retry import read_modify_write
from tasks.runtime.store.connection import StoreError
from tasks.volumes import annotations
from tasks.volumes import policy as git_first
from tasks.volumes.annotations import Want, Wants
from tasks.volumes.keys import Key
from tasks.volumes.requests.report import Report
from tasks.volumes.requests.selection import Selection
from tasks.volumes.requests.target import ONLY_VOLUME, Annotations, Proposal, Target
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tasks import RECONCILE
from workers.cli import render
from workers.cli.options import (
    F,
    cluster_options,
    namespace_option,
    output_option,
    scope_options,
    wait_options,
)
from workers.cli.prompts import confirm
from workers.cli.shell import Shell, pass_shell
from workers.cli.volumes import output
from workers.cli.volumes.progress import Progress
from workers.cli.volumes.standalone import temporary_fleet
from workers.cli.volumes.usage import usage

_selector_option = click.option("-l", "--selector", help="The StatefulSets with these labels.")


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
            help="Change only the claims, and never recreate the set. Remembered.",
        ),
        click.option("--urgent", is_flag=True, help="Pass the queue; change all claims at once."),
        click.option(
            "--evict-leaders/--no-evict-leaders",
            default=None,
            help="Ask each pod to give up its leaders first, unless it grows. Remembered.",
        ),
        click.option("--allow-restart", is_flag=True, help="Restart a pod if its driver needs it."),
        click.option("--allow-owned", is_flag=True, help="Recreate a set that an operator owns."),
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
    """Grow or retune volumes online: a StatefulSet's, a Deployment's, a TidbCluster's, or one."""


volumes.add_command(usage)


@volumes.command()
@_request_options
@pass_shell
def plan(shell: Shell, /, delegate: bool, **request: Any) -> None:
    """Show what a change would do. Writes nothing and needs no fleet.

    \b
    kubetend volumes plan statefulset/db data=20Gi
    kubetend volumes plan tidbcluster/basic --attributes-class tikv=gold
    """
    typed, options = _parse(shell, _selection(shell), **request)
    proposals = [t.propose(t.resolve(w), options, delegate=delegate) for t, w in typed.items()]
    reports = [report for proposal in proposals for report in proposal.reports]
    shell.show(output.as_data(reports), lambda: output.print_plans(reports))
    _warn(proposals)


@volumes.command()
@_request_options
@click.option("--standalone", is_flag=True, help="Use a temporary fleet on this machine.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before growing more than tenfold.")
@wait_options(timeout="1h")
@pass_shell
def modify(
    shell: Shell,
    /,
    standalone: bool,
    yes: bool,
    wait: bool,
    timeout: float,
    delegate: bool,
    **request: Any,
) -> None:
    """Change the volumes, and follow the progress. Running it again resumes.

    \b
    kubetend volumes modify statefulset/db data=20Gi logs=5Gi
    kubetend volumes modify statefulset/db data=+50% --keep-template --urgent
    kubetend volumes modify pvc/uploads +10Gi
    kubetend volumes modify -l tier=db --attributes-class data=gold --evict-leaders
    kubetend volumes modify statefulset/db data=20Gi --standalone
    """
    if standalone and not wait:
        raise BadInput("A --standalone fleet ends with this command. Leave out --no-wait.")
    typed, options = _parse(shell, _selection(shell, own_settings=standalone), **request)
    served = [target.key for target in typed if target.needs_fleet]
    progress = Progress(timeout)
    with ExitStack() as stack:

        def reach_fleet() -> None:
            if served and not progress.fleet and standalone:
                progress.fleet = stack.enter_context(temporary_fleet(shell, served))
            elif served and not progress.fleet:
                shell.fleet.require(
                    "volumes", namespace=shell.namespace, advice="pass --standalone"
                )
                progress.fleet = shell.fleet

        def propose(target: Target) -> Proposal:
            return target.propose(asked[target], options, delegate=delegate)

        def submit(target: Target) -> None:
            target.submit(propose(target))

        if recreating := [target for target in typed if target.is_being_recreated()]:
            reach_fleet()
            progress.await_recreation(recreating)
        asked = {target: target.resolve(wants) for target, wants in typed.items()}
        proposals = [propose(target) for target in asked]  # before a fleet is started for nothing
        _warn(proposals)
        if not yes:
            _confirm_leaps(proposals)
        reach_fleet()
        for target in asked:
            read_modify_write(partial(submit, target), on=Conflict)
        if wait:
            reports = progress.follow(asked)
        else:
            if progress.fleet:  # no watch reports a change to a claim
                progress.fleet.runtime.ledger.add(RECONCILE, map(str, served))
            reports = [report for target in asked for report in target.observe()]
    shell.show(output.as_data(reports), lambda: output.print_states(reports))


@volumes.command()
@click.argument("names", metavar="[KIND/NAME]...", nargs=-1)
@_selector_option
@cluster_options
@scope_options
@output_option
@pass_shell
def status(shell: Shell, names: Sequence[str], selector: str | None) -> None:
    """Show requests and their progress, read from the cluster. Exits 1 if one cannot go on."""
    selection = _selection(shell)
    if names:
        keys = list(_choose(shell, selection, names, selector, {}))
    else:
        scope = shell.scope
        keys = selection.labelled(scope, selector) if selector else selection.requested(scope)
    if len(names) == len(keys) == 1:
        reports = selection.open(keys[0]).observe(dry_runs=True)
    else:
        reports = list(selection.reports(keys))
    reports = _with_last_passes(shell, reports)

    def for_people() -> None:
        output.print_claims(reports)
        output.print_states(reports)
        if not reports:
            render.note("No volume change has been requested here.")

    shell.show(output.as_data(reports), for_people)
    if any(report.is_stuck for report in reports):
        raise SystemExit(1)


@volumes.command()
@click.argument("names", metavar="KIND/NAME...", nargs=-1)
@_selector_option
@cluster_options
@namespace_option
@pass_shell
def cancel(shell: Shell, names: Sequence[str], selector: str | None) -> None:
    """Start no further pod, and release any eviction. Needs no fleet."""
    selection = _selection(shell, own_settings=True)
    for key in _choose(shell, selection, names, selector, {}):
        if selection.open(key).cancel():
            render.line(f"Cancelled {key}. A change that the driver has begun will finish.")
        else:
            render.line(f"{key} has no change under way.")


@volumes.command()
@click.option(
    "--api-version",
    type=click.Choice(git_first.VERSIONS),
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
    manifests = git_first.manifests(api_version or git_first.served_version(shell.runtime.kube))
    click.echo(yaml.safe_dump_all(manifests, sort_keys=False), nl=False)


def _selection(shell: Shell, *, own_settings: bool = False) -> Selection:
    """Judges by the fleet's settings where there is a fleet, since it does the work."""
    settings = shell.settings
    if not own_settings:
        with suppress(StoreError, KubetendError):
            settings = shell.fleet.runtime.settings
    return Selection(shell.runtime.kube, settings.section(VolumesSettings))


def _choose(
    shell: Shell, selection: Selection, names: Sequence[str], selector: str | None, wants: Wants
) -> dict[Key, Wants]:
    if bool(names) == bool(selector):
        raise BadInput("Name an object, such as statefulset/db, or give -l SELECTOR, but not both.")
    if selector:
        return dict.fromkeys(selection.labelled(shell.namespace, selector), wants)
    return selection.named(shell.namespace, names, wants)


def _parse(
    shell: Shell,
    selection: Selection,
    words: Sequence[str],
    selector: str | None,
    attributes_class: Sequence[str],
    storage_class: Sequence[str],
    keep_template: bool | None,
    urgent: bool,
    evict_leaders: bool | None,
    allow_restart: bool,
    allow_owned: bool,
) -> tuple[Mapping[Target, Wants], Annotations]:
    # Without a selector, the first word is an object even if it is misspelt.
    names = [w for n, w in enumerate(words) if "=" not in w and ("/" in w or not (n or selector))]
    sizes = [word for word in words if word not in names]
    given: dict[str, dict[str, str]] = {}
    pairs = {"size": sizes, "attributes_class": attributes_class, "storage_class": storage_class}
    for part, texts in pairs.items():
        for text in texts:
            template, equals, value = (piece.strip() for piece in text.partition("="))
            if part == "size" and not equals and text.lstrip("+")[:1].isdigit():
                template, value = ONLY_VOLUME, template
            elif not (template and value):
                raise BadInput(f"{text!r} is not TEMPLATE=VALUE. Write one like data=20Gi.")
            if given.setdefault(template, {}).setdefault(part, value) != value:
                raise BadInput(
                    f"{template or 'It'} is given two values for one property. Give one."
                )
    options: dict[str, str | None] = {
        annotations.ALLOW_RESTART: "true" if allow_restart else None,
        annotations.URGENT: "true" if urgent else None,
    }
    if keep_template is not None:
        options[annotations.TEMPLATE] = "keep" if keep_template else "recreate"
    if evict_leaders is not None:
        options[annotations.EVICT_LEADERS] = "true" if evict_leaders else None
    if allow_owned:
        options[annotations.ALLOW_OWNED] = "true"
    wants = {template: Want(**parts) for template, parts in given.items()}
    chosen = _choose(shell, selection, names, selector, wants)
    return {selection.open(key): its for key, its in chosen.items()}, options


def _warn(proposals: Sequence[Proposal]) -> None:
    for proposal in proposals:
        for warning in proposal.warnings:
            render.note(f"warning: {warning}", fg="yellow")


def _confirm_leaps(proposals: Sequence[Proposal]) -> None:
    leaps = [leap for proposal in proposals for leap in proposal.leaps]
    if leaps and sys.stdin.isatty():
        render.note(f"This grows more than tenfold, and cannot be undone: {', '.join(leaps)}.")
        confirm("Go on?")


def _with_last_passes(shell: Shell, reports: list[Report]) -> list[Report]:
    """Only the fleet knows what a job is waiting for. Without it, the cluster's story stands."""
    keys = [str(r.key) for r in reports if r.state in ("pending", "running", "recreating")]
    last = {}
    with suppress(StoreError):
        answers = shell.runtime.ledger.answers(RECONCILE, keys, since=0)
        last = {key: f"Last pass: {a.message}" for key, a in answers.items() if a.message}
    return [replace(r, message=last.get(str(r.key), r.message)) for r in reports]
