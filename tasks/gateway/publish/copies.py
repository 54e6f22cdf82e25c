"""The watch's copies. A write may start from one, since it carries the resourceVersion.

`<prefix>:gateway:copies` is a hash from an object's address to the object. It does not expire, and
the resync drops those that are gone. Losing it costs one GET per write.
"""

from collections.abc import Iterable, Mapping

from tasks.runtime.store.connection import Store, decode, encode, set_all
from tasks.runtime.values.batches import batches
from tasks.runtime.values.objects import Object


class Copies:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self.key = store.key("gateway", "copies")

    def addresses(self) -> list[str]:
        return list(self._redis.hkeys(self.key))

    def get(self, addresses: Iterable[str]) -> dict[str, Object]:
        return {
            where: decode(text)["object"]
            for batch in batches(addresses)
            for where, text in zip(batch, self._redis.hmget(self.key, batch), strict=True)
            if text
        }

    def put(self, objects: Mapping[str, Object]) -> None:
        set_all(self._redis, self.key, ((where, _copy(obj)) for where, obj in objects.items()))

    def offer(self, where: str, obj: Object) -> None:
        """Fill a gap, but never replace what the watch has seen."""
        self._redis.hsetnx(self.key, where, _copy(obj))

    def drop(self, addresses: Iterable[str]) -> None:
        for batch in batches(addresses):
            self._redis.hdel(self.key, *batch)


def _copy(obj: Object) -> str:
    # The server keeps its own managedFields when a write has none.
    metadata = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    return encode({"object": {**obj, "metadata": metadata}})
