"""`rbac`: the roles for a fleet that is installed without the chart."""

import re

import click

from workers.cli import render
from workers.cli.options import cluster_options, output_option
from workers.cli.shell import Shell, pass_shell
from workers.rbac import Account, manifests


class AccountType(click.ParamType[Account]):
    name = "namespace/name"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> Account:
        pattern = r"(?:system:serviceaccount:)?([a-z0-9-]+)[/:]([a-z0-9.-]+)"
        if not (match := re.fullmatch(pattern, str(value))):
            self.fail(f"{value!r} is not NAMESPACE/NAME.", param, ctx)
        return Account(*match.groups())


@click.command()
@click.argument("account", type=AccountType(), metavar="NAMESPACE/SERVICEACCOUNT")
@cluster_options
@output_option
@pass_shell
def rbac(shell: Shell, account: Account) -> None:
    """Print the roles and bindings that these settings need, for one ServiceAccount.

    Unless `home_namespace` is set, the fleet's own records go in the account's namespace.

    \b
    Examples:
      kubetend rbac kubetend/kubetend --config kubetend.yaml | kubectl apply -f -
    """
    items = list(manifests(account.settings(shell.settings), account))
    roles = {"apiVersion": "v1", "kind": "List", "items": items}
    shell.show(roles, lambda: render.document(roles, "yaml"))
