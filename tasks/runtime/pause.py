"""Which systems are paused. It is kept in a ConfigMap, so that it outlives Redis."""

import threading
import time
from collections.abc import Iterable

from tasks.runtime.clock import format_time
from tasks.runtime.errors import AlreadyExists, Conflict
from tasks.runtime.kube import Kube
from tasks.runtime.kube.permissions import Permission
from tasks.runtime.objects import CONFIG_MAPS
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

    def holds(self, system: str) -> bool:
        with self._lock:
            if (now := time.monotonic()) > self._expires:
                self._paused, self._expires = self.read(), now + CACHE_SECONDS
            return system in self._paused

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
        self._expires = 0.0
