"""`check`: every read-only check, once, with no fleet."""

from collections.abc import Sequence

import click

from tasks.runtime.checking import check_systems
from workers.cli.options import (
    cluster_options,
    fail_on_option,
    files_option,
    report_option,
    scope_options,
)
from workers.cli.shell import Shell, pass_shell
from workers.systems import NAMES, named


@click.command()
@click.argument("systems", nargs=-1, type=click.Choice(NAMES), metavar="[SYSTEM]...")
@files_option("Manifests or a dump: a file, a folder, or - for standard input.")
@fail_on_option("error")
@cluster_options
@scope_options
@report_option
@pass_shell
def check(shell: Shell, systems: Sequence[str], files: Sequence[str], fail_on: str) -> None:
    """Find what is wrong, in the cluster or in files, and list it worst first.

    It takes only the right to read: no fleet, no Redis and no settings. It changes nothing, and
    ends with what it could not check. Like kubectl, it covers the context's namespace by default.

    \b
    Examples:
      kubetend check -A
      kubetend check routing volumes -n shop --fail-on warning
      kubetend check -f . --exclude docs -o github
    """
    namespace = shell.flags.get("namespace") if files else shell.scope
    reader = shell.reader(files, namespace=namespace)
    report = shell.follow(check_systems(shell.runtime, named(systems or NAMES), reader))
    shell.conclude(report, fail_on)
