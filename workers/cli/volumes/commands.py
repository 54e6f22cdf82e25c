"""`volumes plan|modify|status|cancel`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from typing import Any

import click

from tasks.runtime.errors import BadInput, Conflict, NotServed, Refused
from tasks.runtime.objects import REVISIONS, STATEFUL_SETS, annotations_of, name_of, namespace_of
from tasks.runtime.retry import read_modify_write
from tasks.runtime.store.connection import StoreError
from tasks.volumes import annotations
from tasks.volumes.annotations import Want
from tasks.volumes.keys import STATEFUL_SET, TIDB_CLUSTER, Key
from tasks.volumes.recreation import backups
from tasks.volumes.requests.report import Report
from tasks.volumes.requests.target import Proposal, Target
from tasks.volumes.requests.tidb_target import TidbTarget
from tasks.volumes.settings import VolumesSettings
from tasks.volumes.tasks import RECONCILE
from tasks.volumes.tidb import layout
from workers.cli import render
from workers.cli.options import (
    F,
    cluster_options,
    namespace_option,
    output_option,
    scope_options,
    wait_options,
)
from workers.cli.shell import Shell, pass_shell
from workers.cli.volumes.progress import Progress, temporary_fleet

_KINDS = {
    **dict.fromkeys(("statefulset", "statefulsets", "sts"), STATEFUL_SET),
    **dict.fromkeys(("tidbcluster", "tidbclusters", "tc"), TIDB_CLUSTER),
}


def _request_options(command: F) -> F:
    per_template: dict[str, Any] = {"multiple": True, "metavar": "TEMPLATE=CLASS"}
    decorators: list[Callable[[F], F]] = [
        click.argument("name", metavar="KIND/NAME"),
        click.argument("sizes", nargs=-1, metavar="[TEMPLATE=SIZE]..."),
        click.option("--attributes-class", help="Apply a VolumeAttributesClass.", **per_template),
        click.option("--storage-class", help="Move to another class's parameters.", **per_template),
        click.option(
            "--evict-leaders/--no-evict-leaders",
            default=None,
            help="Ask each pod to give up its leaders first, unless it grows. Remembered.",
        ),
        click.option("--allow-restart", is_flag=True, help="Restart a pod if its driver needs it."),
        click.option("--allow-owned", is_flag=True, help="Change a set that an operator owns."),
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
    """Grow or retune a StatefulSet's or TidbCluster's volumes online, pod by pod."""


@volumes.command()
@_request_options
@pass_shell
def plan(shell: Shell, /, name: str, **request: Any) -> None:
    """Show what a change would do. Writes nothing and needs no fleet.

    \b
    kubetend volumes plan statefulset/db data=20Gi
    kubetend volumes plan tidbcluster/basic --attributes-class tikv=gold
    """
    reports = _propose(_target(shell, name), **request).reports

    def for_people() -> None:
        _print_claims(reports)
        for report in reports:
            if report.edits:
                render.line(
                    f"Last, {report.name} is recreated under its pods. {report.message}".strip()
                )
            elif report.state == "done":
                render.line(f"{report.name} needs no change.")

    shell.show(_as_data(reports), for_people)


@volumes.command()
@_request_options
@click.option("--standalone", is_flag=True, help="Use a temporary fleet on this machine.")
@wait_options(timeout="1h")
@pass_shell
def modify(
    shell: Shell, /, name: str, standalone: bool, wait: bool, timeout: float, **request: Any
) -> None:
    """Change the volumes, and follow the progress. Running it again resumes.

    \b
    kubetend volumes modify statefulset/db data=20Gi logs=5Gi
    kubetend volumes modify statefulset/db --attributes-class data=gold --evict-leaders
    kubetend volumes modify statefulset/db data=20Gi --standalone
    """
    if standalone and not wait:
        raise BadInput("A --standalone fleet ends with this command. Leave out --no-wait.")
    target = _target(shell, name)
    with ExitStack() as stack:
        progress = Progress(shell, target, timeout)

        def reach_fleet() -> None:
            if target.needs_fleet and standalone and not progress.runtime:
                progress.runtime = stack.enter_context(temporary_fleet(shell, target.key))
            elif target.needs_fleet and not standalone:
                shell.fleet.require("volumes", advice="pass --standalone")
                progress.runtime = shell.runtime

        if target.is_being_recreated():
            reach_fleet()
            progress.await_recreation()
        proposal = _propose(target, **request)  # before a fleet is started for nothing
        if not standalone and not shell.settings.serves(target.key.namespace):
            raise Refused(f"The fleet does not serve {target.key}. See the `namespaces` setting.")
        if proposal.warning:
            render.note(f"warning: {proposal.warning}", fg="yellow")
        reach_fleet()
        read_modify_write(lambda: target.submit(_propose(target, **request)), on=Conflict)
        reports = progress.follow() if wait else target.observe()
    shell.show(_as_data(reports), lambda: _print_states(reports))


@volumes.command()
@click.argument("name", metavar="[KIND/NAME]", required=False)
@cluster_options
@scope_options
@output_option
@pass_shell
def status(shell: Shell, name: str | None) -> None:
    """Show requests and their progress, read from the cluster. Exits 1 if one cannot go on."""
    targets = [_target(shell, name)] if name else [_open(shell, key) for key in _requested(shell)]
    observed = (report for target in targets for report in target.observe(dry_runs=True))
    reports = [_with_last_pass(shell, report) for report in observed]

    def for_people() -> None:
        _print_claims(reports)
        _print_states(reports)
        if not reports:
            render.note("No volume change has been requested here.")

    shell.show(_as_data(reports), for_people)
    if any(report.state in ("stopped", "refused") for report in reports):
        raise SystemExit(1)


@volumes.command()
@click.argument("name", metavar="KIND/NAME")
@cluster_options
@namespace_option
@pass_shell
def cancel(shell: Shell, name: str) -> None:
    """Start no further pod, and release any eviction. Needs no fleet."""
    target = _target(shell, name)
    if target.cancel():
        render.line(f"Cancelled {target.key}. A change that the driver has begun will finish.")
    else:
        render.line(f"{target.key} has no change under way.")


def _target(shell: Shell, text: str) -> Target:
    kind, _, name = text.partition("/")
    kind = kind.lower().partition(".")[0]  # statefulset.apps/db, as kubectl prints it
    if kind not in _KINDS or not name or "/" in name:
        raise BadInput(f"{text!r} names no object. Write statefulset/NAME or tidbcluster/NAME.")
    return _open(shell, Key(_KINDS[kind], shell.namespace, name))


def _open(shell: Shell, key: Key) -> Target:
    kind = Target if key.kind == STATEFUL_SET else TidbTarget
    return kind(shell.runtime.kube, shell.settings.section(VolumesSettings), key)


def _with_last_pass(shell: Shell, report: Report) -> Report:
    """Only the fleet knows what a job is waiting for. Without it, the cluster's story stands."""
    if report.state in ("pending", "running", "recreating"):
        key = str(Key(STATEFUL_SET, report.namespace, report.name))
        with suppress(StoreError):
            last = shell.runtime.ledger.answers(RECONCILE, [key], since=0).get(key)
            if last and last.message:
                return replace(report, message=f"Last pass: {last.message}")
    return report


def _requested(shell: Shell) -> list[Key]:
    kube, places = shell.runtime.kube, set()
    driven = set()
    with suppress(NotServed):
        clusters = kube.list(layout.TIDB_CLUSTERS, shell.scope)
        driven = {(namespace_of(c), name_of(c)) for c in clusters if layout.is_driven(c)}
    for found in kube.list(STATEFUL_SETS, shell.scope):
        marks, member = annotations_of(found), layout.component_of(found)
        is_driven = member and (namespace_of(found), member.cluster) in driven
        if is_driven or annotations.JOB in marks or annotations.wants_in(marks):
            places.add((namespace_of(found), name_of(found)))
    for record in kube.list(REVISIONS, shell.scope, labels=backups.LABEL):
        places.add((namespace_of(record), annotations_of(record)[backups.STATEFUL_SET]))
    return [Key(STATEFUL_SET, *place) for place in sorted(places)]


def _propose(
    target: Target,
    sizes: Sequence[str],
    attributes_class: Sequence[str],
    storage_class: Sequence[str],
    evict_leaders: bool | None,
    allow_restart: bool,
    allow_owned: bool,
    delegate: bool,
) -> Proposal:
    given: dict[str, dict[str, str]] = {}
    pairs = {"size": sizes, "attributes_class": attributes_class, "storage_class": storage_class}
    for part, texts in pairs.items():
        for text in texts:
            template, equals, value = (piece.strip() for piece in text.partition("="))
            if not (template and equals and value):
                raise BadInput(f"{text!r} is not TEMPLATE=VALUE. Write one like data=20Gi.")
            if given.setdefault(template, {}).setdefault(part, value) != value:
                raise BadInput(f"{template} is given two values for one property. Give one.")
    options: dict[str, str | None] = {annotations.ALLOW_RESTART: "true" if allow_restart else None}
    if evict_leaders is not None:
        options[annotations.EVICT_LEADERS] = "true" if evict_leaders else None
    if allow_owned:
        options[annotations.ALLOW_OWNED] = "true"
    wants = {template: Want(**parts) for template, parts in given.items()}
    return target.propose(wants, options, delegate=delegate)


def _as_data(reports: Sequence[Report]) -> dict[str, Any]:
    return {"statefulSets": [asdict(report) for report in reports]}


def _print_claims(reports: Sequence[Report]) -> None:
    def both(first: str | None, second: str | None) -> str:
        return " ".join(filter(None, (first, second)))

    rows = [
        (
            claim["pod"],
            claim["claim"],
            both(claim["capacity"], claim["attributesClass"]),
            both(claim["targetSize"], claim["targetAttributesClass"]),
            claim["progress"],
        )
        for report in reports
        for claim in report.claims
    ]
    if rows:
        render.table(["pod", "claim", "now", "target", "progress"], rows)


def _print_states(reports: Sequence[Report]) -> None:
    for report in reports:
        heading = f"{STATEFUL_SET}/{report.namespace}/{report.name}: {report.state}."
        cancelled = report.state == "cancelled"
        message = "`kubetend volumes modify` starts it again." if cancelled else report.message
        render.line(f"{heading} {message}".strip())
