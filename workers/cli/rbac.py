"""`rbac`: the roles for a fleet that is installed without the chart."""

import re

import click

from tasks.tenants.permissions import in_tenant
from tasks.tenants.settings import TenantsSettings
from workers.cli import render
from workers.cli.options import cluster_options, output_option, refuse_context
from workers.cli.shell import Shell, pass_shell
from workers.rbac import Account, cluster_wide, manifests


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
@click.option(
    "--tenant",
    metavar="[NAME]",
    is_flag=False,
    flag_value="",
    help="Print the roles for that tenant's own cluster; with no name, enough for any tenant.",
)
@cluster_options
@output_option
@pass_shell
def rbac(shell: Shell, account: Account, tenant: str | None) -> None:
    """Print the roles and bindings that these settings need, for one ServiceAccount.

    Unless `home_namespace` is set, the fleet's own records go in the account's namespace.

    \b
    Examples:
      kubetend rbac kubetend/kubetend --config kubetend.yaml | kubectl apply -f -
      kubetend rbac kube-system/kubetend --tenant acme | kubectl --context acme apply -f -
    """
    refuse_context("the roles follow from the settings alone")
    if tenant is None:
        items = list(manifests(account.settings(shell.settings), account))
    else:
        policies = shell.settings.section(TenantsSettings).policies_of(tenant)
        items = cluster_wide(in_tenant(policies), account)
    roles = {"apiVersion": "v1", "kind": "List", "items": items}
    shell.show(roles, lambda: render.document(roles, "yaml"))
