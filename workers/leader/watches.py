"""Keeps open whichever watches one system declares at present."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import structlog

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.store.connection import StoreError
from tasks.runtime.system import Change, Handler, Watch
from tasks.runtime.values import clock
from workers.leader.watcher import Trouble, Watcher

log = structlog.get_logger()

_REVIEW_EVERY = 2.0

# What is watched, and the code that handles it. Handlers are made anew at each declaration, so
# they cannot be compared themselves.
_Identity = tuple[Watch, tuple[object, ...]]


class Watches(threading.Thread):
    """Watches that differ only in their handlers share one stream."""

    def __init__(
        self,
        runtime: Runtime,
        declare: Callable[[Runtime], Iterable[Watch]],
        ended: threading.Event,
    ) -> None:
        super().__init__(name="watches", daemon=True)
        self._runtime = runtime
        self._declare = declare
        self._ended = ended
        self._running: dict[_Identity, list[Watcher]] = {}
        self._trouble: Trouble | None = None

    def troubles(self) -> Iterator[tuple[str, Trouble]]:
        """By resource. Watches on other clusters are left to the system that knows them."""
        if self._trouble:
            yield "all", self._trouble
        for (watch, _), watchers in list(self._running.items()):
            troubles = (watcher.trouble for watcher in watchers)
            if not watch.cluster and (trouble := next(filter(None, troubles), None)):
                yield watch.resource.plural, trouble

    def run(self) -> None:
        while not self._ended.is_set():
            try:
                self._follow(self._declare(self._runtime))
                self._trouble = None
            except Exception as error:
                if isinstance(error, KubetendError | StoreError):
                    log.warning("watches not reviewed", error=error)
                else:
                    log.error("watches not reviewed", exc_info=error)
                since = self._trouble.since if self._trouble else clock.now()
                self._trouble = Trouble(str(error), since)
            self._ended.wait(_REVIEW_EVERY)
        self._follow(())

    def _follow(self, declared: Iterable[Watch]) -> None:
        handlers: dict[Watch, list[Handler]] = defaultdict(list)
        for watch in declared:
            handlers[watch].append(watch.handle)
        wanted = {(watch, tuple(map(_code_of, each))) for watch, each in handlers.items()}
        for identity in self._running.keys() - wanted:
            for watcher in self._running.pop(identity):
                watcher.stop()
        for identity in wanted - self._running.keys():
            self._running[identity] = list(self._start(identity[0], handlers[identity[0]]))

    def _start(self, watch: Watch, handlers: Sequence[Handler]) -> Iterator[Watcher]:
        def deliver(changes: Sequence[Change]) -> None:
            for handle in handlers:
                handle(self._runtime, changes)

        scopes = watch.namespaces or self._runtime.settings.scopes
        for namespace in scopes if watch.resource.namespaced else [None]:
            watcher = Watcher(
                watch.cluster or self._runtime.kube,
                watch.resource,
                deliver,
                namespace=namespace,
                labels=watch.labels,
                fields=watch.fields,
                shared=watch.retry_after,
            )
            watcher.start()
            yield watcher


def _code_of(handler: Handler) -> object:
    function = handler.func if isinstance(handler, partial) else handler
    return getattr(function, "__code__", type(function))
