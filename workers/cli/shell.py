"""What a command gets: its flags, the runtime, and the way to the fleet."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec

import click

from tasks.runtime.context import Runtime
from tasks.runtime.settings import Settings
from workers.cli import render
from workers.cli.options import FLAGS
from workers.fleet.client import FleetClient
from workers.systems import read_settings

P = ParamSpec("P")


class Shell:
    def __init__(self, ctx: click.Context) -> None:
        self.flags: dict[str, Any] = ctx.meta.get(FLAGS, {})
        self.logs = True  # a command that logs nothing starts a tenth sooner without

    @cached_property
    def settings(self) -> Settings:
        settings = read_settings()
        if self.logs:
            from tasks.runtime.logs import configure_logging

            configure_logging(settings.log)
        return settings

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime(self.settings)

    @cached_property
    def fleet(self) -> FleetClient:
        return FleetClient(self.runtime)

    @property
    def namespace(self) -> str:
        return str(self.flags.get("namespace") or self.runtime.kube.transport.credentials.namespace)

    @property
    def scope(self) -> str | None:
        """The namespace, or None for -A."""
        return None if self.flags.get("all_namespaces") else self.namespace

    def show(self, data: Any, for_people: Callable[[], None]) -> None:
        """Print the result: `data` for -o json or yaml, else whatever `for_people` prints."""
        if (output := self.flags.get("output", "table")) == "table":
            for_people()
        else:
            render.document(data, output)


def pass_shell(command: Callable[Concatenate[Shell, P], None]) -> Callable[P, None]:
    @wraps(command)
    def with_shell(*args: P.args, **kwargs: P.kwargs) -> None:
        command(Shell(click.get_current_context()), *args, **kwargs)

    return with_shell
