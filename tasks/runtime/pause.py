"""Which systems are paused. It is kept in a ConfigMap, so that it outlives Redis."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from tasks.runtime.clock import format_time
from tasks.runtime.errors import AlreadyExists, Conflict, KubetendError
from tasks.runtime.kube import Kube
from tasks.runtime.objects import CONFIG_MAPS
from tasks.runtime.permissions import Permission
from tasks.runtime.retry import read_modify_write

NAME = "kubetend-pause"
# Each process trusts its last read this long, so a pause takes hold within this time.
CACHE_SECONDS = 1.0

PERMISSION = Permission("", ("configmaps",), ("get", "list", "watch"), "home", names=(NAME,))


class Pause:
    def __init__(self, kube: Kube, namespace: str) -> None:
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
        record = self._kube.find(CONFIG_MAPS, self._namespace, NAME) or {}
        return record.get("data") or {}

    def set(self, systems: Iterable[str], *, paused: bool) -> None:
        data = dict.fromkeys(systems, format_time(time.time()) if paused else None)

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
