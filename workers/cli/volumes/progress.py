"""Follows a volume change from the shell, on the fleet or on a temporary one."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import orjson
from pydantic import SecretStr

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError, Refused, Transient
from tasks.runtime.objects import Object
from tasks.runtime.store.connection import StoreError
from tasks.volumes.keys import Key
from tasks.volumes.requests.report import Report
from tasks.volumes.requests.target import Target
from tasks.volumes.tasks import RECONCILE
from workers.cli import render
from workers.cli.shell import Shell
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.local.fleet import LocalFleet
from workers.local.processes import ProcessGroup

_QUICKEST_POLL, _SLOWEST_POLL = 0.2, 3.0
# The claims' own lines say these already.
_ROUTINE = ("started", "changing", "evicting", "finished", "recreat", "created", "the old")


class Progress:
    def __init__(self, shell: Shell, target: Target, timeout: float) -> None:
        self._shell = shell
        self._target = target
        self._timeout = timeout
        self._started = time.monotonic()
        self._shown: dict[str, str] = {}
        self._claims: dict[str, list[Object]] = {}  # as last reported, by StatefulSet
        self.runtime: Runtime | None = None  # the fleet's, once there is one

    def await_recreation(self) -> None:
        render.note(f"{self._target.key} is being recreated; that is finished first.")
        self._poll(lambda: not self._target.is_being_recreated())

    def follow(self) -> list[Report]:
        keys = self._target.set_keys
        since = self.runtime.ledger.add(RECONCILE, keys) if self.runtime else 0
        reports: list[Report] = []

        def has_ended() -> bool:
            reports[:] = self._target.observe()
            for report in reports:
                self._show(report)
            answers = self.runtime.ledger.answers(RECONCILE, keys, since) if self.runtime else {}
            for key, answer in answers.items():
                if answer.verdict == "refused":
                    raise Refused(f"{key}: {answer.message}")
                if answer.verdict != "done" and not answer.message.startswith(_ROUTINE):
                    self._say(key, answer.message)
            return all(report.state == "done" for report in reports)

        self._poll(has_ended)
        return reports

    def _show(self, report: Report) -> None:
        if report.state == "recreating":
            # That begins only when the claims are done, which the last poll may have missed.
            claims = [_finished(claim) for claim in self._claims.pop(report.name, [])]
        else:
            claims = self._claims[report.name] = report.claims
        for claim in claims:
            if claim["progress"] != "pending":
                state = " ".join(filter(None, (claim["capacity"], claim["attributesClass"])))
                progress = f"done, {state}" if claim["progress"] == "done" else claim["progress"]
                self._say(
                    claim["claim"], f"{claim['pod'] or '(no pod)'}  {claim['claim']}  {progress}"
                )
        if report.state == "recreating":
            self._say(report.name, f"{report.name}  recreating the StatefulSet under its pods")
        elif report.state in ("stopped", "cancelled", "refused"):
            raise Refused(f"statefulset/{report.namespace}/{report.name}: {report.message}")

    def _say(self, subject: str, text: str) -> None:
        if self._shown.get(subject) != text:
            self._shown[subject] = text
            render.note(f"{time.monotonic() - self._started:5.1f}s  {text}")

    def _poll(self, has_ended: Callable[[], bool]) -> None:
        while True:
            try:
                if has_ended():
                    return
            except (Transient, StoreError) as error:  # the job outlives an outage, so we do too
                self._say("outage", str(error))
            elapsed = time.monotonic() - self._started
            if elapsed > self._timeout:
                if self.runtime is self._shell.runtime:
                    self._shell.fleet.require("volumes")
                raise KubetendError(
                    f"{self._target.key} is not finished after {self._timeout:g} s. Nothing was "
                    "undone: see `kubetend volumes status`, or run this command again."
                )
            time.sleep(min(max(elapsed / 60, _QUICKEST_POLL), _SLOWEST_POLL))


def _finished(claim: Object) -> Object:
    if claim["progress"] == "done" or not claim["pod"]:
        return claim
    return claim | {
        "progress": "done",
        "capacity": claim["targetSize"] or claim["capacity"],
        "attributesClass": claim["targetAttributesClass"] or claim["attributesClass"],
    }


@contextmanager
def temporary_fleet(shell: Shell, key: Key) -> Iterator[Runtime]:
    """A Redis, a leader and a worker that serve one object. The job's state is in the cluster."""
    render.note("Starting a temporary fleet. If this is interrupted, run the same command again.")
    with ProcessGroup() as group:
        redis = RedisServer(group, binaries.install(binaries.REDIS, shell.settings.sandbox))
        settings = shell.settings.model_copy(update={"redis_url": SecretStr(redis.url)})
        # Only these carry over: the rest, such as ports, may belong to an installed fleet.
        kept = {"kubeconfig", "context", "home_namespace", "kube", "volumes", "redis_prefix"}
        values = settings.model_dump(mode="json", include=kept)
        values |= {"redis_url": redis.url, "systems": ["volumes"], "namespaces": [key.namespace]}
        values["volumes"]["only"] = str(key)
        config = group.folder / "kubetend.yaml"
        config.write_bytes(orjson.dumps(values))
        env = {
            name: value for name, value in os.environ.items() if not name.startswith("KUBETEND_")
        }
        runtime = Runtime(settings)
        fleet = LocalFleet(group, runtime.store, {**env, "KUBETEND_CONFIG": str(config)})
        fleet.start("leader")
        fleet.start("worker", "--concurrency=1")
        fleet.wait()
        yield runtime
