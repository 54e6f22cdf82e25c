"""`gateway`: check routes, compare them with Ingresses, trace a request, and publish statuses."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from tasks.gateway import operations
from workers.cli import options, render
from workers.cli.gateway import output
from workers.cli.options import F, cluster_options, fail_on_option, output_option
from workers.cli.shell import Shell, pass_shell

if TYPE_CHECKING:
    from tasks.runtime.reading.reader import Reader


@click.group()
def gateway() -> None:
    """Explain Gateway API routes, and publish statuses that stay true."""


def _source_options(command: F) -> F:
    secrets = "Whether to read, from a cluster, the Secrets that listeners name."
    for option in (
        cluster_options,
        options.scope_options,
        click.option("--secrets/--no-secrets", default=True, help=secrets),
        click.option("--live", is_flag=True, help="Lay the files over the cluster."),
        options.files_option("Manifests: a file, a folder, or - for standard input."),
    ):
        command = option(command)
    return command


def _reader(shell: Shell, files: Sequence[str], live: bool) -> "Reader":
    named = shell.flags.get("namespace")
    if not files:
        return shell.reader(namespace=None if shell.flags.get("all_namespaces") else named)
    shell.logs = live
    reader = shell.reader(files, live=live)
    reader.default_namespace = shell.namespace if live else named or "default"
    return reader


@gateway.command()
@fail_on_option("error")
@_source_options
@options.report_option
@pass_shell
def check(shell: Shell, fail_on: str, files: Sequence[str], live: bool, secrets: bool) -> None:
    """Compute every Gateway API status, and say why a route does not work.

    It needs no fleet and writes nothing. With -f, -n is the namespace of manifests that name none.
    Without, it reads the whole cluster, and -n narrows the report.

    \b
    Examples:
      helm template shop ./chart | kubetend gateway check -f - -f gateway.yaml -n shop
      kubetend gateway check -f route.yaml --live
      kubetend gateway check -o json
    """
    report = shell.follow(operations.check(_reader(shell, files, live), secrets))
    shell.conclude(report, fail_on, lambda: output.print_tree(report))


@gateway.command()
@click.option(
    "--requests", metavar="FILE", help="URLs, or ingress-nginx's access log, to add and to rank by."
)
@click.option("--gateway", metavar="NS/NAME", help="Compare only with this Gateway.")
@click.option("--ingress-class", metavar="NAME", help="Compare only the Ingresses of this class.")
@fail_on_option("warning")
@_source_options
@options.report_option
@pass_shell
def compare(
    shell: Shell,
    requests: str | None,
    gateway: str | None,
    ingress_class: str | None,
    fail_on: str,
    files: Sequence[str],
    live: bool,
    secrets: bool,
) -> None:
    """List the requests that routes would answer differently from Ingresses. Exits 1 on any.

    It derives requests from both sides' rules, and follows each on paper. It sends nothing and
    needs no fleet. Finding none is no proof: read what was not checked.

    \b
    Examples:
      kubetend gateway compare -f ingresses/ -f routes/
      kubetend gateway compare -f routes/ --live
      kubetend gateway compare --requests access.log -o json
    """
    reader = _reader(shell, files, live)
    report = shell.follow(operations.compare(reader, secrets, requests, gateway, ingress_class))
    shell.conclude(report, fail_on)


@gateway.command()
@click.argument("url")
@click.option("--gateway", metavar="NS/NAME", help="Needed if several would take the request.")
@click.option("--ingress", is_flag=True, help="Answer for the Ingresses, even if a route takes it.")
@click.option("--ingress-class", metavar="NAME", help="The same, for one class of them.")
@click.option("-X", "--request", "method", metavar="METHOD", default="GET", help="By default GET.")
@click.option("-H", "--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="A header.")
@_source_options
@output_option
@pass_shell
def trace(
    shell: Shell,
    url: str,
    gateway: str | None,
    ingress: bool,
    ingress_class: str | None,
    method: str,
    headers: Sequence[str],
    files: Sequence[str],
    live: bool,
    secrets: bool,
) -> None:
    """Say which listener, route and rule take a request, and where it goes. It sends nothing.

    If no route takes it, it answers for the Ingresses. Exits 1 if the answer would be 404 or 500,
    or if the controller has rejected the way to it.

    \b
    Examples:
      kubetend gateway trace https://shop.example.com/cart
      kubetend gateway trace http://192.0.2.10:8080/ -H 'Host: shop.example.com' -X POST
      kubetend gateway trace tcp://edge:5432 --gateway infra/edge -f manifests/
    """
    reader, request = _reader(shell, files, live), (url, method, headers)
    result = shell.follow(
        operations.trace(reader, secrets, request, gateway, ingress, ingress_class)
    )
    shell.show(result.as_json(), lambda: output.print_trace(result))
    sys.exit(int(result.fails))


@gateway.command()
@click.option(
    "-f", "--filename", metavar="FILE", required=True, help="YAML or JSON; - for standard input."
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and store nothing.")
@click.option("--partial", is_flag=True, help="Store the valid objects, and report the rest.")
@click.option("--reset-revision", is_flag=True, help="Store it even over a higher revision.")
@options.wait_options("5m")
@cluster_options
@output_option
@pass_shell
def publish(
    shell: Shell,
    filename: str,
    dry_run: bool,
    partial: bool,
    reset_revision: bool,
    wait: bool,
    timeout: float,
) -> None:
    """Store a controller's statuses, and have the fleet write and keep them.

    Exits 1 if the revision is outdated, or if an object is left out, stale, refused or late.

    \b
    Examples:
      kubetend gateway publish -f statuses.yaml --dry-run
      kubetend gateway publish -f statuses.yaml
      my-controller statuses | kubetend gateway publish -f - --no-wait
    """
    shell.logs = dry_run
    fleet = shell.fleet
    document = shell.follow(operations.read_document(fleet, filename, partial, reset_revision))
    if dry_run:
        result = operations.preview(fleet, document)
    else:
        result = shell.follow(operations.publish(fleet, document, timeout if wait else None))
    shell.show(result.json, lambda: output.print_published(result))
    sys.exit(int(result.fails or bool(document.rejected)))


@gateway.command()
@click.argument("controller", required=False)
@click.option("--all", "show_all", is_flag=True, help="List every object, those in sync too.")
@fail_on_option("warning")
@cluster_options
@output_option
@pass_shell
def status(shell: Shell, controller: str | None, show_all: bool, fail_on: str) -> None:
    """Compare each controller's snapshot with the cluster. Exits 0 if all is in sync.

    \b
    Examples:
      kubetend gateway status
      kubetend gateway status example.com/edge --all
    """
    report = operations.status(shell.fleet.runtime_or_own, controller)
    shell.conclude(report, fail_on, lambda: output.print_status(report, show_all))


@gateway.command()
@output_option
@pass_shell
def schema(shell: Shell) -> None:
    """Print the JSON Schema of the document that `publish` takes.

    \b
    Example:
      kubetend gateway schema > statuses.schema.json
    """
    options.refuse_context("the schema is the same everywhere")
    described = operations.json_schema()
    shell.show(described, lambda: render.document(described, "json"))
