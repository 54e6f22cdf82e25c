"""The top-level command. It imports only click, so that `--help` is quick."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from tasks.runtime.errors import KubetendError
from tasks.runtime.values.text import did_you_mean, printable, redact
from workers.cli.options import cluster_options, output_option, refuse_context, scope_options

# Each command's module, and its line in the help.
COMMANDS = {
    "check": ("cli.check", "Find what is wrong, in the cluster or in files. Needs no fleet."),
    "demo": ("demo.command", "Show the whole product on a throwaway local cluster."),
    "sandbox": ("sandbox.command", "Run that cluster alone, until Ctrl-C."),
    "up": ("cli.up", "Run a leader, a worker and Flower here."),
    "worker": ("cli.serve", "Run a worker."),
    "leader": ("cli.serve", "Run a leader: the watches, beat and the ledger's sweep."),
    "flower": ("cli.serve", "Run Flower, which shows each task and its outcome."),
    "findings": ("cli.findings", "List what the fleet has found, worst first."),
    "status": ("cli.status", "Show the fleet and its systems."),
    "doctor": ("cli.doctor", "Check Redis, credentials, permissions and CRDs."),
    "pause": ("cli.pause", "Stop the fleet's writes, for some systems or all."),
    "resume": ("cli.pause", "Let the fleet write again."),
    "volumes": ("cli.volumes.commands", "Grow or retune a StatefulSet's or TidbCluster's volumes."),
    "gateway": ("cli.gateway.commands", "Publish Gateway API statuses and keep them true."),
    "tenants": (
        "cli.tenants.commands",
        "Keep tenants' Ingresses and their host copies in step.",
    ),
    "etcd": ("cli.etcd.commands", "Check etcd's health and features, and do its routine repair."),
    "routing": ("cli.routing.commands", "Explain where a Service's traffic goes, and why."),
    "rbac": ("cli.rbac", "Print the roles that these settings need."),
    "completion": ("cli.completion", "Print the script that completes commands in a shell."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if not ctx.resilient_parsing:
                ctx.fail(f"No such command {cmd_name!r}. {did_you_mean(cmd_name, COMMANDS)}")
            return None
        module = import_module(f"workers.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """From the table, where a group would import every command to read its help."""
        commands = [
            CompletionItem(name, help=line)
            for name, (_, line) in COMMANDS.items()
            if name.startswith(incomplete)
        ]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except Exception as error:
            expected = _as_expected(ctx, error)
            # Later lines are indented, so that quoted text cannot pass for a line of ours.
            text = printable(redact(str(expected)), multiline=True).replace("\n", "\n       ")
            click.echo(f"error: {text}", err=True)
            ctx.exit(expected.exit_code)


def _as_expected(ctx: click.Context, error: Exception) -> KubetendError:
    if isinstance(error, KubetendError):
        return error
    if type(error).__module__.startswith(("redis.", "kombu.")):
        from workers.cli.shell import Shell

        return Shell(ctx).runtime.store.explain(error)
    raise error


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kubetend")
@cluster_options
@scope_options
@output_option
def kubetend() -> None:
    """Celery workers that tend Kubernetes clusters.

    \b
    Exit status: 0 done or clean; 1 refused, failed or findings; 2 bad usage or input;
    3 Kubernetes, Redis or the fleet is unreachable.
    """
    command = click.get_current_context().invoked_subcommand
    if command in ("demo", "sandbox", "completion"):
        refuse_context(f"`{command}` uses no cluster of yours")


def main() -> None:
    as_plugin = Path(sys.argv[0]).name == "kubectl-tend"
    kubetend(prog_name="kubectl tend" if as_plugin else "kubetend")
