"""Each system's last results.

`<prefix>:snapshots:<collection>` is a hash from a name to `{"v", "at", "data"}`. It never
expires; its system drops what it no longer reports on. Losing it means "unknown" until the next
pass.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from tasks.runtime.store.connection import Store, decode, encode
from tasks.runtime.values import clock

T = TypeVar("T")


@dataclass(frozen=True)
class Snapshot(Generic[T]):
    at: float
    data: T

    @property
    def age(self) -> float:
        return max(0.0, clock.now() - self.at)


class Snapshots(Generic[T]):
    """`shape` is a dataclass or a pydantic model. Give each field that you add a default."""

    def __init__(self, store: Store, collection: str, shape: Any = Any) -> None:
        self._redis = store.redis
        self._key = store.key("snapshots", collection)
        self._shape: TypeAdapter[T] = _adapter(shape)

    def put(self, name: str, data: T) -> None:
        plain = self._shape.dump_python(data, mode="json", by_alias=True)
        self._redis.hset(self._key, name, encode({"at": clock.now(), "data": plain}))

    def get(self, name: str) -> Snapshot[T] | None:
        text = self._redis.hget(self._key, name)
        return self._parse(text) if text else None

    def all(self) -> dict[str, Snapshot[T]]:
        return {name: self._parse(text) for name, text in self._redis.hgetall(self._key).items()}

    def drop(self, *names: str) -> None:
        if names:
            self._redis.hdel(self._key, *names)

    def keep_only(self, names: Iterable[str]) -> None:
        self.drop(*set(self._redis.hkeys(self._key)).difference(names))

    def _parse(self, text: str) -> Snapshot[T]:
        stored = decode(text)
        return Snapshot(stored["at"], self._shape.validate_python(stored["data"]))


_adapter = cache(TypeAdapter)
