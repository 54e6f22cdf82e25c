"""Which systems are paused. It is kept in a ConfigMap, so that it outlives Redis."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from tasks.runtime.errors import AlreadyExists, Conflict, Denied, KubetendError
from tasks.runtime.kube import Kube
from tasks.runtime.permissions import Permission
from tasks.runtime.retry import read_modify_write
from tasks.runtime.values import clock
from tasks.runtime.values.clock import format_time
from tasks.runtime.values.objects import CONFIG_MAPS, namespace_of

NAME = "kubetend-pause"
SELECTOR = f"metadata.name={NAME}"
# Each process trusts its last read this long, so a pause takes hold within this time.
CACHE_SECONDS = 1.0
_ASK_AGAIN_AFTER = 60.0

PERMISSION = Permission("", ("configmaps",), ("get", "list", "watch"), "home", names=(NAME,))


class Pause:
    """With `obey_all`, a pause in any namespace holds, as a local fleet needs."""

    def __init__(self, kube: Kube, namespace: str, *, obey_all: bool = False) -> None:
        self._obey_all = obey_all
        self._denied_until = 0.0
        self._kube = kube
        self._namespace = namespace
        self._lock = threading.Lock()
        self._paused: dict[str, str] = {}
        self._expires = 0.0
        self._renew_at = 0.0

    def holds(self, system: str) -> bool:
        now = time.monotonic()
        if now > self._expires:
            with self._lock:
                if time.monotonic() > self._expires:
                    self._refresh()
        elif now > self._renew_at and self._lock.acquire(blocking=False):
            threading.Thread(target=self._refresh_ahead, name="pause", daemon=True).start()
        return system in self._paused

    def _refresh(self) -> None:
        asked = time.monotonic()
        self._paused = self.read()
        # Early enough that, far from the server, passes need not wait for the next read.
        self._renew_at = asked + CACHE_SECONDS - min(2 * (time.monotonic() - asked), 0.5)
        self._expires = asked + CACHE_SECONDS

    def _refresh_ahead(self) -> None:
        try:
            self._renew_at = self._expires
            with suppress(KubetendError):  # the pass that finds it expired reports the error
                self._refresh()
        finally:
            self._lock.release()

    def read(self) -> dict[str, str]:
        """Each paused system, with the time at which it was paused."""
        return {system: at for held in self.records().values() for system, at in held.items()}

    @property
    def sees_all(self) -> bool:
        """Whether other namespaces count, and were readable when last asked."""
        return self._obey_all and time.monotonic() > self._denied_until

    def records(self) -> dict[str, dict[str, str]]:
        """The pauses that count, by namespace."""
        if self.sees_all:
            try:
                found = self._kube.list(CONFIG_MAPS, fields=SELECTOR)
                return {namespace_of(each): each["data"] for each in found if each.get("data")}
            except Denied:
                pass
        record = self._kube.find(CONFIG_MAPS, self._namespace, NAME) or {}
        if self.sees_all:  # only now: a server that has just started denies everything
            self._denied_until = time.monotonic() + _ASK_AGAIN_AFTER
        return {self._namespace: record["data"]} if record.get("data") else {}

    def set(self, systems: Iterable[str], *, paused: bool) -> None:
        data = dict.fromkeys(systems, format_time(clock.now()) if paused else None)

        def write() -> None:
            if record := self._kube.find(CONFIG_MAPS, self._namespace, NAME):
                held = record.get("data") or {}
                if changes := {name: at for name, at in data.items() if (name in held) != paused}:
                    self._kube.patch(CONFIG_MAPS, record, {"data": changes})
            elif paused:
                metadata = {"name": NAME, "namespace": self._namespace}
                try:
                    self._kube.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
                except AlreadyExists as error:
                    raise Conflict(str(error)) from error

        read_modify_write(write)
        with self._lock:
            self._expires = 0.0
