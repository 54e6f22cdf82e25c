"""Which controller a parent belongs to, without asking the API server for every write.

`<prefix>:gateway:owners` is a hash from the address of a ListenerSet, a Gateway or a class to its
`parents.link_of`, or "" if it does not exist. The watch keeps it, and the resync empties it.
Losing it costs one GET for each.
"""

from collections.abc import Callable, Mapping
from functools import cache

from tasks.gateway.kinds import CLASSES, kind_at
from tasks.gateway.publish.parents import link_of
from tasks.runtime.context import Runtime
from tasks.runtime.errors import NotServed
from tasks.runtime.store.connection import set_all
from tasks.runtime.values.dns import is_name


class Owners:
    """Remembers what it has read, so make a new one for each message."""

    def __init__(self, runtime: Runtime, *, read_only: bool = False) -> None:
        self._runtime = runtime
        self._redis = runtime.store.redis
        self._key = runtime.store.key("gateway", "owners")
        self._read = cache(self._from_cluster)
        self._recall = self._read if read_only else cache(self._from_redis)

    def other_than(self, controller: str, parent: str) -> str:
        """The other controller that a parent belongs to, if any. Only the cluster can say so."""
        if _follow(parent, self._recall) in ("", controller):
            return ""
        owner = _follow(parent, self._read)
        return "" if owner == controller else owner

    def update(self, links: Mapping[str, str]) -> bool:
        """Returns whether a pass may have relied on a link that now leads elsewhere."""
        before = self._redis.hmget(self._key, list(links))
        set_all(self._redis, self._key, links.items())
        pairs = zip(before, links.values(), strict=True)
        return any(new and old not in (None, new) for old, new in pairs)

    def forget(self) -> None:
        self._redis.unlink(self._key)

    def _from_redis(self, where: str) -> str:
        if (link := self._redis.hget(self._key, where)) is None:
            link = self._read(where)
            if not self._redis.hsetnx(self._key, where, link):  # the watch came first
                link = self._redis.hget(self._key, where)
        return str(link or "")

    def _from_cluster(self, where: str) -> str:
        kind = kind_at(where)
        namespace, _, name = where.partition("/")[2].rpartition("/")
        is_served = is_name(namespace) and self._runtime.settings.serves(namespace)
        if not is_name(name) or (kind.resource.namespaced and not is_served):
            return ""
        try:
            found = self._runtime.kube.find(kind.resource, namespace, name)
        except NotServed:
            return ""
        return link_of(found) if found else ""


def _follow(where: str, link_at: Callable[[str], str]) -> str:
    while where and kind_at(where) is not CLASSES:
        where = link_at(where)
    return where and link_at(where)
