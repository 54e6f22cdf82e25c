"""`doctor`: is everything in place for a fleet with these settings?"""

from collections.abc import Sequence

import click

from tasks.runtime.errors import KubetendError, Unreachable
from tasks.runtime.values.text import plural, redact
from workers.cli import render
from workers.cli.options import cluster_options, output_option
from workers.cli.rbac import AccountType
from workers.cli.shell import Shell, pass_shell
from workers.doctor.check import Check
from workers.doctor.cluster import check_cluster
from workers.doctor.files import check_files
from workers.doctor.store import check_store
from workers.rbac import Account

_COLOURS = {"ok": None, "warning": "yellow", "failed": "red", "unreachable": "red"}


@click.command()
@click.option(
    "--as",
    "account",
    type=AccountType(),
    help="Check this ServiceAccount's permissions instead of your own.",
)
@cluster_options
@output_option
@pass_shell
def doctor(shell: Shell, account: Account | None) -> None:
    """Check Redis, credentials, permissions and CRDs, and name each fix. Warnings still exit 0.

    \b
    Examples:
      kubetend doctor
      kubetend doctor --config kubetend.yaml --as kubetend/kubetend
    """
    settings = account.settings(shell.settings) if account else shell.settings
    checks = [
        *check_store(shell.runtime),
        *check_cluster(shell.runtime.kube, settings, account),
        *check_files(settings),
    ]
    shell.show({"checks": [vars(each) for each in checks]}, lambda: _print(checks))
    if failed := [each.result for each in checks if each.result in ("failed", "unreachable")]:
        error = Unreachable if "unreachable" in failed else KubetendError
        raise error(f"{plural(len(failed), 'check')} failed. Apply the fixes and run this again.")


def _print(checks: Sequence[Check]) -> None:
    results = max(len(each.result) for each in checks)
    names = max(len(each.check) for each in checks)
    for each in checks:
        line = f"{each.result:{results}}   {each.check:{names}}   {redact(each.detail)}"
        render.line(line, fg=_COLOURS[each.result])
        if each.fix:
            render.line(f"{'':{results + names + 6}}fix: {each.fix}")
