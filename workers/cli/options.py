"""Flags that are accepted before or after a subcommand. `Shell` reads them back."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tasks.runtime.findings.finding import THRESHOLDS
from tasks.runtime.values.clock import parse_duration

F = TypeVar("F", bound=Callable[..., Any])

FLAGS = "kubetend.flags"
_FILE = click.Path(dir_okay=False, path_type=Path)


class DurationType(click.ParamType[float]):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return parse_duration(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = DurationType()


def _remember(ctx: click.Context, param: click.Parameter, value: Any) -> None:
    if value:
        ctx.meta.setdefault(FLAGS, {})[param.name] = value


def _export(ctx: click.Context, param: click.Parameter, value: str | Path | None) -> None:
    """A flag becomes its variable, which outranks the file and reaches child processes."""
    if value == "" and not ctx.resilient_parsing:  # as from a variable that is not set
        raise click.BadParameter("it is empty. Give it a value, or leave it out.")
    if value:
        _remember(ctx, param, value)
        text = str(value.absolute()) if isinstance(value, Path) else value
        os.environ[f"KUBETEND_{str(param.name).upper()}"] = text


def setting_option(*names: str, **attributes: Any) -> Callable[[F], F]:
    """A flag for a setting. Name a nested one like `flower__port`."""
    return click.option(*names, callback=_export, expose_value=False, **attributes)


def _shared(*names: str, **attributes: Any) -> Callable[[F], F]:
    return click.option(*names, callback=_remember, expose_value=False, **attributes)


def cluster_options(command: F) -> F:
    command = setting_option("--context", help="The kubeconfig context.")(command)
    command = setting_option("--kubeconfig", type=_FILE, help="The kubeconfig file.")(command)
    return setting_option("--config", type=_FILE, help="The settings file.")(command)


def refuse_context(why: str) -> None:
    """For whatever uses neither a cluster nor the fleet, where --context would choose nothing."""
    if "context" in click.get_current_context().meta.get(FLAGS, {}):
        raise click.UsageError(f"--context has no effect: {why}. Leave it out.")


def namespace_option(command: F) -> F:
    return _shared("-n", "--namespace", help="The namespace; by default the context's.")(command)


def scope_options(command: F) -> F:
    command = _shared("-A", "--all-namespaces", is_flag=True, help="Every namespace.")(command)
    return namespace_option(command)


def output_option(command: F) -> F:
    formats = click.Choice(["table", "json", "yaml"])
    return _shared("-o", "--output", type=formats, help="The format of the result.")(command)


def report_option(command: F) -> F:
    """`-o`, for a command that judges files and may run in CI."""
    formats = click.Choice(["table", "json", "yaml", "sarif", "github"])
    return _shared("-o", "--output", type=formats, help="The format of the result.")(command)


def files_option(help: str) -> Callable[[F], F]:
    skipped = "Paths in a folder to leave out, such as docs or '*.test.yaml'."
    files = click.option("-f", "--filename", "files", metavar="FILE", multiple=True, help=help)
    exclude = _shared("--exclude", metavar="PATTERN", multiple=True, help=skipped)
    return lambda command: files(exclude(command))


def fail_on_option(default: str | None) -> Callable[[F], F]:
    """With no default, the command has a rule of its own for when the flag is left out."""
    return click.option(
        "--fail-on",
        type=click.Choice(THRESHOLDS),
        default=default,
        show_default=True,
        help="Exit 1 on a finding this severe, or worse"
        + ("." if default else ", and on no other."),
    )


def wait_options(timeout: str) -> Callable[[F], F]:
    """Passes `wait` and `timeout` to a command that triggers the fleet."""

    def decorate(command: F) -> F:
        command = click.option(
            "--timeout",
            type=DURATION,
            default=timeout,
            show_default=True,
            help="How long to wait. The fleet goes on afterwards.",
        )(command)
        return click.option("--wait/--no-wait", default=True, help="Wait for the answer.")(command)

    return decorate
