"""What a command gets: its flags, the runtime, and the way to the fleet."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec

import click

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, Refused, Unreachable
from tasks.runtime.logs import configure_logging
from tasks.runtime.outcome import Outcome
from tasks.runtime.settings import Settings
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.system import Job
from tasks.runtime.text import plural
from workers.cli import render
from workers.cli.options import FLAGS
from workers.systems import read_settings

P = ParamSpec("P")

_POLL = 0.1


class Shell:
    def __init__(self, ctx: click.Context) -> None:
        self.flags: dict[str, Any] = ctx.meta.get(FLAGS, {})

    @cached_property
    def settings(self) -> Settings:
        settings = read_settings()
        configure_logging(settings.log)
        return settings

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime(self.settings)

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

    def require_fleet(self, system: str, advice: str = "") -> None:
        if system not in self.settings.systems:
            raise Refused(f"The {system} system is switched off. Add it to the `systems` setting.")
        store = self.runtime.store
        live = {"leader": active_leader(store), "worker": Roster(store, "worker").live()}
        if missing := [role for role, found in live.items() if not found]:
            raise Unreachable(
                f"The fleet on Redis at {store.address} has no live {' and no '.join(missing)}. "
                f"Start one with `kubetend up`{advice and ', or ' + advice}."
            )

    def trigger(self, job: Job, keys: Sequence[str], timeout: float) -> dict[str, Outcome]:
        """Have the fleet give each key a pass, and wait for how those ended."""
        self.require_fleet(job.system)
        return self.wait_for(job, keys, self.runtime.ledger.add(job, keys), timeout)

    def wait_for(
        self, job: Job, keys: Sequence[str], since: int, timeout: float
    ) -> dict[str, Outcome]:
        deadline = time.monotonic() + timeout
        answers: dict[str, Outcome] = {}
        while True:
            pending = [key for key in keys if key not in answers]
            answers |= self.runtime.ledger.answers(job, pending, since)
            if answers.keys() >= set(keys):
                return answers
            if time.monotonic() > deadline:
                self.require_fleet(job.system)
                raise KubetendError(
                    f"{job.name} has not answered for {plural(len(pending), 'key')} after "
                    f"{timeout:g} s. The fleet goes on; see `kubetend status`."
                )
            time.sleep(_POLL)


def pass_shell(command: Callable[Concatenate[Shell, P], None]) -> Callable[P, None]:
    @wraps(command)
    def with_shell(*args: P.args, **kwargs: P.kwargs) -> None:
        command(Shell(click.get_current_context()), *args, **kwargs)

    return with_shell
