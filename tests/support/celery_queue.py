"""Celery's queue in Redis, for tests that take a worker's place."""

import json
from collections.abc import Sequence


class CeleryQueue(Sequence):
    """The ledger's messages, oldest first, each as its task, ticket and keys."""

    def __init__(self, store):
        self._redis, self._key = store.redis, store.queue_key

    def __len__(self):
        return self._redis.llen(self._key)

    def __getitem__(self, index):
        return [_opened(text) for text in reversed(self._redis.lrange(self._key, 0, -1))][index]

    def popleft(self):
        return _opened(self._redis.rpop(self._key))


def _opened(text):
    message = json.loads(text)
    return message["headers"]["task"], message["headers"]["id"], json.loads(message["body"])[0]
