"""Each system's last results.

`<prefix>:snapshots:<collection>` is a hash from a name to `{"v", "at", "data"}`. It never
expires; its system drops what it no longer reports on. Losing it means "unknown" until the next
pass.
"""

import time
from dataclasses import dataclass
from typing import Any

from tasks.runtime.store.connection import Store, decode, encode


@dataclass(frozen=True)
class Snapshot:
    at: float
    data: Any

    @property
    def age(self) -> float:
        return max(0.0, time.time() - self.at)


class Snapshots:
    def __init__(self, store: Store, collection: str) -> None:
        self._redis = store.redis
        self._key = store.key("snapshots", collection)

    def put(self, name: str, data: Any) -> None:
        self._redis.hset(self._key, name, encode({"at": time.time(), "data": data}))

    def get(self, name: str) -> Snapshot | None:
        text = self._redis.hget(self._key, name)
        return _snapshot(text) if text else None

    def all(self) -> dict[str, Snapshot]:
        return {name: _snapshot(text) for name, text in self._redis.hgetall(self._key).items()}

    def drop(self, *names: str) -> None:
        if names:
            self._redis.hdel(self._key, *names)


def _snapshot(text: str) -> Snapshot:
    stored = decode(text)
    return Snapshot(stored["at"], stored["data"])
