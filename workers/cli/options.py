"""Flags that are accepted before or after a subcommand. `Shell` reads them back."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tasks.runtime.clock import parse_duration
from tasks.runtime.findings import THRESHOLDS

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


def _export(_ctx: click.Context, param: click.Parameter, value: str | Path | None) -> None:
    """A flag becomes its variable, which outranks the file and reaches child processes."""
    if value:
        text = str(value.absolute()) if isinstance(value, Path) else value
        os.environ[f"KUBETEND_{str(param.name).upper()}"] = text


def setting_option(*names: str, **attributes: Any) -> Callable[[F], F]:
    """A flag for a setting. Name a nested one like `flower__port`."""
    return click.option(*names, callback=_export, expose_value=False, **attributes)


def _shared(*names: str, **attributes: Any) -> Callable[[F], F]:
    return click.option(*names, callback=_remember, expose_value=False, **attributes)


def config_option(command: F) -> F:
    return setting_option("--config", type=_FILE, help="The settings file.")(command)


def cluster_options(command: F) -> F:
    command = setting_option("--context", help="The kubeconfig context.")(command)
    command = setting_option("--kubeconfig", type=_FILE, help="The kubeconfig file.")(command)
    return config_option(command)


def namespace_option(command: F) -> F:
    return _shared("-n", "--namespace", help="The namespace; by default the context's.")(command)


def scope_options(command: F) -> F:
    command = _shared("-A", "--all-namespaces", is_flag=True, help="Every namespace.")(command)
    return namespace_option(command)


def output_option(command: F) -> F:
    formats = click.Choice(["table", "json", "yaml"])
    return _shared("-o", "--output", type=formats, help="The format of the result.")(command)


def fail_on_option(default: str) -> Callable[[F], F]:
    return click.option(
        "--fail-on",
        type=click.Choice(THRESHOLDS),
        default=default,
        show_default=True,
        help="Exit 1 on a finding this severe, or worse.",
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
