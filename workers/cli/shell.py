"""What a command gets: its flags, the runtime, and the way to the fleet."""

import gc
from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import click

from tasks.runtime.context import Runtime
from tasks.runtime.errors import Denied, Refused
from tasks.runtime.findings.report import Report
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.settings import Settings
from tasks.runtime.store.cluster import claim
from tasks.runtime.store.connection import Store
from workers.cli import ci, printing, render
from workers.cli.options import FLAGS, refuse_context
from workers.cli.silences import silences_beside
from workers.systems import read_settings

if TYPE_CHECKING:
    from tasks.runtime.pause import Pause
    from tasks.runtime.reading.reader import Reader

P = ParamSpec("P")


class Shell:
    def __init__(self, ctx: click.Context) -> None:
        self.flags: dict[str, Any] = ctx.meta.get(FLAGS, {})
        self._reader: Reader | None = None  # until what it has noted is reported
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
        runtime = Runtime(self.settings)
        if "context" in self.flags:  # one that does not exist is an error, whatever follows
            runtime.pin.credentials()
        return runtime

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self.runtime, _warn)

    @cached_property
    def fleet_for_reports(self) -> Fleet:
        """For a command that changes nothing, and must answer while Kubernetes does not."""
        return Fleet(self.runtime, _warn, reports=True)

    def installed_pause(self) -> "Pause":
        """For work that runs here, and must obey the cluster's own fleet. Refuses to go blind."""
        from tasks.runtime.pause import NAME, Pause  # late, like the Kubernetes client

        settings, named = self.settings, self.settings.model_fields_set
        cluster, _ = self.runtime.kube.identify()
        obey_all = self._obeys_all_pauses
        pause = Pause(self.runtime.kube, settings.home_namespace, obey_all=obey_all)
        unseen = Refused(
            f"You may not read the ConfigMaps {NAME} of {cluster}, so an installed fleet may be "
            "paused unseen. Set KUBETEND_HOME_NAMESPACE to that fleet's namespace, or to one of "
            "yours if none is installed, and see that you may get that ConfigMap there."
        )
        try:
            records = pause.records()
        except Denied as error:
            raise unseen from error
        if obey_all and not pause.sees_all and "home_namespace" not in named:
            raise unseen
        for namespace, held in records.items():
            render.note(
                f"Paused in namespace {namespace}: {', '.join(held)}. That work holds here too, "
                f"until `kubetend resume -n {namespace}`.",
                fg="yellow",
            )
        return pause

    @property
    def _obeys_all_pauses(self) -> bool:
        settings = self.settings
        return settings.obey_all_pauses or "obey_all_pauses" not in settings.model_fields_set

    def begin_local_fleet(self, store: Store) -> dict[str, str]:
        """Gives that Redis to this shell's cluster. Returns the variables for the new members."""
        self.installed_pause()
        cluster, _ = self.runtime.kube.identify()
        claim(store, cluster)
        render.note(f"The fleet serves {cluster}.")
        variables = {"KUBETEND_OBEY_ALL_PAUSES": str(self._obeys_all_pauses)}
        return variables | ({"KUBETEND_CONTEXT": cluster.context} if cluster.context else {})

    def confirm(
        self, question: str, untouched: str = "Nothing was changed.", *, target: str = ""
    ) -> None:
        """Names the target, by default this shell's cluster, and asks. Raises Refused on a no."""
        render.note(f"Target: {target or self.runtime.kube.identify()[0]}", bold=True)
        try:
            agreed = click.confirm(question, err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise Refused(f"{untouched} Answer yes, or pass --yes.")

    @property
    def namespace(self) -> str:
        return str(self.flags.get("namespace") or self.runtime.kube.transport.credentials.namespace)

    @property
    def scope(self) -> str | None:
        """The namespace, or None for -A."""
        return None if self.flags.get("all_namespaces") else self.namespace

    def show(self, data: Any, for_people: Callable[[], None]) -> None:
        """Print the result: `data` for -o json or yaml, else whatever `for_people` prints."""
        if self._reader:  # the command does not judge, but its answer may rest on part of the files
            printing.warn_of(self._reader.finished(Report()))
        if (output := self.flags.get("output", "table")) == "table":
            for_people()
        else:
            render.document(data, output)

    def reader(
        self,
        files: Sequence[str] = (),
        *,
        namespace: str | None = None,
        live: bool = False,
        advice: str = "Correct the file.",
    ) -> "Reader":
        """Of the cluster; or of the files, which `live` lays over it."""
        from tasks.runtime.reading.reader import Reader

        gc.disable()  # the command needs what it reads until it ends, so a search finds nothing
        is_offline = files and not live
        if is_offline:
            refuse_context("with -f, only the files are read")
        self._reader = Reader(
            None if is_offline else self.runtime.kube,
            [None] if is_offline else self.settings.scopes,
            files=files,
            namespace=namespace,
            advice=advice,
            exclude=self.flags.get("exclude", ()),
        )
        return self._reader

    follow = staticmethod(printing.follow)

    def conclude(
        self, report: Report, fail_on: str, before: Callable[[], None] = lambda: None
    ) -> None:
        """Ends a command that judges. `before` prints its own results, above the findings."""
        if reader := self._reader:
            self._reader, report = None, reader.finished(report)
            for silence in silences_beside(reader.files):
                report = report.silencing(silence.covers)
        report = report.silencing(self.settings.is_silenced).folded()
        if writer := ci.WRITERS.get(output := self.flags.get("output", "table")):
            writer(report)
        elif output == "table":
            before()
            printing.print_report(report)
        else:
            render.document(report.as_json(), output)
        if report.fails(fail_on) or not report.checked:
            raise SystemExit(1)


def _warn(doubt: str) -> None:
    render.note(f"warning: {doubt}", fg="yellow")


def pass_shell(command: Callable[Concatenate[Shell, P], None]) -> Callable[P, None]:
    @wraps(command)
    def with_shell(*args: P.args, **kwargs: P.kwargs) -> None:
        command(Shell(click.get_current_context()), *args, **kwargs)

    return with_shell
