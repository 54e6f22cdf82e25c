"""When each periodic job last succeeded.

`<prefix>:schedule` is a hash from a task's name to `{"v", "interval"}`, as the leader runs it, and
`<prefix>:succeeded` one from its name to a time. They never expire. Losing them makes every
result missing, until the new term has run the jobs.
"""

from collections.abc import Mapping

from tasks.runtime.store.connection import Store, decode, encode, set_all
from tasks.runtime.values import clock


class Schedule:
    def __init__(self, store: Store) -> None:
        self._redis = store.redis
        self._intervals, self._successes = store.key("schedule"), store.key("succeeded")

    def announce(self, intervals: Mapping[str, float]) -> None:
        fields = ((task, encode({"interval": each})) for task, each in intervals.items())
        set_all(self._redis, self._intervals, fields)

    def intervals(self) -> dict[str, float]:
        stored = self._redis.hgetall(self._intervals)
        return {task: decode(text)["interval"] for task, text in stored.items()}

    def note_success(self, task: str) -> None:
        self._redis.hset(self._successes, task, clock.now())

    def successes(self) -> dict[str, float]:
        return {task: float(at) for task, at in self._redis.hgetall(self._successes).items()}
