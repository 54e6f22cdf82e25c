"""Keeps one list-and-watch open."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import structlog

from tasks.runtime.errors import Expired, KubetendError, NotServed
from tasks.runtime.kube import Kube
from tasks.runtime.kube.stream import EventStream
from tasks.runtime.retry import Backoff, retry_after
from tasks.runtime.store.connection import StoreError
from tasks.runtime.system import Change, RetryAfter
from tasks.runtime.values import clock
from tasks.runtime.values.objects import Resource

log = structlog.get_logger()

_BACKOFF = Backoff(first=0.25, cap=10.0)
_CRD_POLL = 5.0
_HEALTHY_AFTER = 1.0


class Trouble(NamedTuple):
    error: str
    since: float


class Watcher(threading.Thread):
    """Hands every object to `handle`, then every change. It gives up only when stopped."""

    def __init__(
        self,
        kube: Kube,
        resource: Resource,
        handle: Callable[[Sequence[Change]], None],
        *,
        namespace: str | None = None,
        labels: str = "",
        fields: str = "",
        shared: RetryAfter | None = None,
    ) -> None:
        super().__init__(name=f"watch {resource.plural}", daemon=True)
        self._kube = kube
        self._resource = resource
        self._deliver = handle
        self._shared = shared
        self._namespace = namespace
        self._selectors: dict[str, Any] = {"labels": labels, "fields": fields}
        self._log = log.bind(resource=resource.plural, namespace=namespace)
        self._stopping = threading.Event()
        self._stream: EventStream | None = None
        self.trouble: Trouble | None = None  # why it sees no changes
        self._version = ""  # where to resume; empty means that a list is needed

    def stop(self) -> None:
        self._stopping.set()
        if stream := self._stream:
            stream.interrupt()

    def run(self) -> None:
        failures, reported = 0, ""
        while not self._stopping.is_set():
            opened, error = time.monotonic(), None
            try:
                if self._shared and (seconds := self._shared.remaining()):
                    self._stopping.wait(seconds)
                    continue
                if not self._version:
                    self._list()
                    opened, reported = time.monotonic(), ""
                self._follow()
            except Exception as caught:
                error = caught
            if isinstance(error, Expired | NotServed):
                self._version = ""
            if error and not isinstance(error, Expired | NotServed):
                self.trouble = Trouble(
                    str(error), self.trouble.since if self.trouble else clock.now()
                )
            elif error:
                self.trouble = None
            if error and str(error) != reported and not self._stopping.is_set():
                self._report(error)
                reported = str(error)
            lasted = self._version and time.monotonic() - opened > _HEALTHY_AFTER
            failures = 0 if lasted else failures + 1
            delay = _CRD_POLL if isinstance(error, NotServed) else _BACKOFF.delay(failures)
            if self._shared and retry_after(error):
                with suppress(StoreError):
                    self._shared.note(retry_after(error))
            self._stopping.wait(max(delay, retry_after(error)))

    def _list(self) -> None:
        for page in self._kube.pages(self._resource, self._namespace, **self._selectors):
            if self._stopping.is_set():
                return
            self._deliver([Change("LISTED", item) for item in page["items"]])
        self._version = page["metadata"]["resourceVersion"]

    def _follow(self) -> None:
        if self._stopping.is_set():
            return
        self._stream = self._kube.watch(
            self._resource, self._namespace, self._version, **self._selectors
        )
        self.trouble = None
        if self._stopping.is_set():  # stop() came before there was a stream to interrupt
            self._stream.interrupt()
        for events in self._stream:
            if self._stopping.is_set():
                return
            self._version = ""  # if the handler raises, only a list is sure to make up for it
            if changes := [
                Change(e["type"], e["object"]) for e in events if e["type"] != "BOOKMARK"
            ]:
                self._deliver(changes)
            self._version = events[-1]["object"]["metadata"]["resourceVersion"]

    def _report(self, error: Exception) -> None:
        if isinstance(error, NotServed):
            self._log.info("idle until its CRD is installed")
        elif isinstance(error, Expired):
            self._log.info("watch expired; listing again")
        elif isinstance(error, KubetendError | StoreError):
            self._log.warning("watch interrupted", error=error)
        else:
            self._log.error("watch handler crashed", exc_info=error)
