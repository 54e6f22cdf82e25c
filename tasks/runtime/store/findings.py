"""What each key's last pass found.

`<prefix>:findings:<task>` is a hash from a key to `{"v", "findings"}`. A key with no findings has
no field. It never expires. Losing it resets the findings' ages, and until the periodic jobs have
run again their results are reported as missing.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace

from tasks.runtime.batches import REDIS_BATCH, batches
from tasks.runtime.findings import Finding
from tasks.runtime.store.connection import Store, decode, encode

_FIELDS = [field.name for field in fields(Finding)]


class StoredFindings:
    def __init__(self, store: Store) -> None:
        self._store = store

    def record(self, task: str, found: Mapping[str, Sequence[Finding]]) -> list[Finding]:
        """Replace these keys' findings. Returns those that are new, or have changed severity."""
        if not found:
            return []
        redis, name, now = self._store.redis, self._name(task), time.time()
        news = []
        with redis.pipeline(transaction=False) as pipeline:
            for (key, findings), text in zip(found.items(), redis.hmget(name, found), strict=True):
                before = _parse(text) if text else []
                since = {(f.code, f.subject): f.since for f in before}
                known = {(f.code, f.subject, f.severity) for f in before}
                dated = [
                    replace(f, since=since.get((f.code, f.subject)) or f.since or now)
                    for f in findings
                ]
                news += [f for f in dated if (f.code, f.subject, f.severity) not in known]
                if dated and dated != before:
                    pipeline.hset(name, key, encode({"findings": dated}))
                elif text and not dated:
                    pipeline.hdel(name, key)
            pipeline.execute()
        return news

    def of(self, task: str) -> Iterator[tuple[str, list[Finding]]]:
        for key, text in self._store.redis.hscan_iter(self._name(task), count=REDIS_BATCH):
            yield key, _parse(text)

    def keys(self, task: str) -> list[str]:
        """A resync gives these a pass too, so that a deleted object's findings go."""
        return list(self._store.redis.hkeys(self._name(task)))

    def drop(self, task: str, keys: Iterable[str]) -> None:
        for batch in batches(keys):
            self._store.redis.hdel(self._name(task), *batch)

    def _name(self, task: str) -> str:
        return self._store.key("findings", task)


def _parse(text: str) -> list[Finding]:
    return [Finding(*(each[name] for name in _FIELDS)) for each in decode(text)["findings"]]
