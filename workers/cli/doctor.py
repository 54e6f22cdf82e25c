"""`doctor`: is everything in place for a fleet with these settings?"""

from collections.abc import Sequence

import click

from tasks.runtime.errors import KubetendError, Unreachable
from tasks.runtime.text import plural, redact
from workers.cli import render
from workers.cli.options import cluster_options, output_option
from workers.cli.rbac import AccountType
from workers.cli.shell import Shell, pass_shell
from workers.doctor.cluster import check_cluster
from workers.doctor.files import check_files
from workers.doctor.finding import Finding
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
    findings = [
        *check_store(shell.runtime.store),
        *check_cluster(shell.runtime.kube, settings, account),
        *check_files(settings),
    ]
    shell.show({"checks": [vars(each) for each in findings]}, lambda: _print(findings))
    if failed := [each.result for each in findings if each.result in ("failed", "unreachable")]:
        error = Unreachable if "unreachable" in failed else KubetendError
        raise error(f"{plural(len(failed), 'check')} failed. Apply the fixes and run this again.")


def _print(findings: Sequence[Finding]) -> None:
    results = max(len(each.result) for each in findings)
    checks = max(len(each.check) for each in findings)
    for each in findings:
        line = f"{each.result:{results}}   {each.check:{checks}}   {redact(each.detail)}"
        render.line(line, fg=_COLOURS[each.result])
        if each.fix:
            render.line(f"{'':{results + checks + 6}}fix: {each.fix}")
