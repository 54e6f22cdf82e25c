"""What a Redis user must be allowed, and a trial of it that changes nothing."""

from collections.abc import Iterable, Sequence

from redis.exceptions import NoPermissionError, ResponseError

from tasks.runtime.store.connection import Store, cause_of

Command = Sequence[str]

# Every command that we, Celery or Flower send, with arguments that suit it. K stands for a key.
_COMMANDS = (
    *("PING", "SELECT 0", "TIME", "EXISTS K", "DEL K", "UNLINK K"),
    *("EXPIRE K 1", "PEXPIRE K 1", "PTTL K", "GET K", "MGET K", "SET K 1", "SETEX K 1 1"),
    *("HGET K a", "HMGET K a", "HGETALL K", "HKEYS K", "HVALS K", "HLEN K", "HSCAN K 0"),
    *("HSET K a 1", "HSETNX K a 1", "HDEL K a", "HINCRBY K a 1", "HINCRBYFLOAT K a 1"),
    *("LLEN K", "LRANGE K 0 0", "LPUSH K a", "RPUSH K a", "RPOP K", "BRPOP K 1"),
    *("SMEMBERS K", "SCARD K", "SADD K a", "SREM K a"),
    *("ZCARD K", "ZSCORE K a", "ZRANGE K 0 0", "ZRANGEBYSCORE K 0 0", "ZRANDMEMBER K"),
    *("ZADD K 1 a", "ZREM K a", "ZREMRANGEBYSCORE K 0 0", "ZPOPMIN K"),
    *("EVAL return 1 K", "EVALSHA 0 1 K", "SCRIPT LOAD return", "SCRIPT EXISTS 0"),
)
_TRANSACTIONS = ("multi", "exec", "discard", "watch", "unwatch")
_PUBSUB = ("publish", "subscribe", "unsubscribe", "psubscribe", "punsubscribe")
_RESULTS = "celery-task-meta-*"


def rules(store: Store) -> str:
    """The least that a fleet needs, as `ACL SETUSER` takes it."""
    keys = [*_keys(store), *_optional_keys(store)]
    if store.broker_prefix:  # then every key begins with it
        keys = [store.key("*")]
    commands = ("|".join(c.split()[: 1 + c.startswith("SCRIPT")]).lower() for c in _COMMANDS)
    return " ".join(
        [
            *(f"~{pattern}" for pattern in keys),
            *(f"&{pattern}" for pattern in _channels(store)),
            *(f"+{name}" for name in (*commands, *_TRANSACTIONS, *_PUBSUB)),
        ]
    )


def refused_commands(store: Store) -> list[str]:
    """Why Redis refuses what no work can be done without: its ACL, its memory or its role."""
    scratch = store.key("trial")
    commands = [[scratch if word == "K" else word for word in c.split()] for c in _COMMANDS]
    commands += (["DEL", pattern] for pattern in _keys(store))
    return _causes(_refusals(store, commands))


def refused_channels(store: Store) -> list[str]:
    """Why it will never allow what only Flower, `celery inspect` and the results of calls need.

    A worker does without these until it reconnects, so being full or read-only must not count.
    """
    commands = [["DEL", pattern] for pattern in _optional_keys(store)]
    for pattern in _channels(store):
        commands += [["PSUBSCRIBE", pattern], ["PUBLISH", pattern, ""]]
    return _causes(filter(_is_lasting, _refusals(store, commands)))


def _is_lasting(error: ResponseError) -> bool:
    return isinstance(error, NoPermissionError) or "unknown command" in str(error)


def _causes(errors: Iterable[ResponseError]) -> list[str]:
    return list(dict.fromkeys(map(cause_of, errors)))


def _keys(store: Store) -> list[str]:
    return [store.key("*"), store.queue_key, store.broker_prefix + "_kombu.*"]


def _optional_keys(store: Store) -> list[str]:
    return [store.broker_prefix + name for name in ("celeryev.*", "*.celery.pidbox", _RESULTS)]


def _channels(store: Store) -> list[str]:
    fanout = f"{store.broker_prefix}/{store.address.db}."
    return [f"{fanout}celeryev/*", f"{fanout}celery.pidbox", store.broker_prefix + _RESULTS]


def _refusals(store: Store, commands: Iterable[Command]) -> list[ResponseError]:
    """Redis checks each command as a transaction queues it, and the transaction is discarded."""
    pool, queued, refusals = store.redis.connection_pool, [*commands, ["DISCARD"]], []
    connection = pool.get_connection()
    try:
        connection.send_command("MULTI")
        try:
            connection.read_response()
        except ResponseError as error:
            return [error]
        connection.send_packed_command(connection.pack_commands(queued))
        for _ in queued:
            try:
                connection.read_response()
            except ResponseError as error:
                refusals.append(error)
        if refusals:
            connection.disconnect()  # DISCARD may be among them
    except BaseException:
        connection.disconnect()
        raise
    finally:
        pool.release(connection)
    return refusals
