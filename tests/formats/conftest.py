import json

import pytest


@pytest.fixture
def restore_redis(make_fleet, own_redis):
    """A fleet with these settings, on a Redis that holds a sample."""

    def restore(sample, **settings):
        fleet = make_fleet(
            redis_url=own_redis.url, redis_prefix="kubetend", namespaces=[], **settings
        )
        redis = fleet.runtime.store.redis
        write = {
            "string": redis.set,
            "hash": lambda key, value: redis.hset(key, mapping=value),
            "list": lambda key, value: redis.rpush(key, *value),
            "set": lambda key, value: redis.sadd(key, *value),
            "zset": redis.zadd,
        }
        for key, typed in json.loads(sample.read_text()).items():
            ((kind, value),) = typed.items()
            write[kind](key, value)
        return fleet

    return restore
