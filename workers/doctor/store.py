"""Is this Redis fit to hold the broker and the ledger? INFO answers where CONFIG is forbidden."""

from collections.abc import Iterator, Mapping
from typing import Any

from redis.exceptions import AuthenticationError, ResponseError
from redis.sentinel import MasterNotFoundError

from tasks.runtime.store.connection import Store, StoreError, cause_of
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.text import plural
from workers.doctor.check import Check

_OLDEST = (6, 2)
_WRITING_SCRIPT = "return redis.call('SET', KEYS[1], 1, 'PX', 1)"


def check_store(store: Store) -> Iterator[Check]:
    try:
        info = store.redis.info()
        yield Check("redis", "ok", f"{store.address} answers")
        yield from judge(info)
        yield _scripts(store)
        yield _fleet(store)
    except StoreError as error:
        fix = "Start Redis, or correct KUBETEND_REDIS_URL. `kubetend up` brings its own."
        if isinstance(error, AuthenticationError):
            fix = "Put the right password in KUBETEND_REDIS_PASSWORD or in the URL."
        elif "certificate" in str(error):
            fix = "Use a host that the certificate names, and add ?ssl_ca_certs=FILE to the URL."
        elif isinstance(error, MasterNotFoundError):
            fix = "Check the Sentinels' addresses, the master's name and sentinel_password."
        elif isinstance(error, ResponseError):
            fix = "Allow this Redis user the commands INFO and EVAL, and kubetend's keys."
        yield Check("redis", "unreachable", f"{store.address}: {cause_of(error)}", fix)


def judge(info: Mapping[str, Any]) -> Iterator[Check]:
    version = str(info.get("redis_version", "0"))
    if tuple(int(part) for part in version.split(".")[:2]) < _OLDEST:
        yield Check("redis version", "failed", version, "Upgrade to Redis 6.2 or newer.")
    elif info.get("cluster_enabled"):
        fix = "Use a single Redis, or Sentinel."
        yield Check("redis version", "failed", f"{version} in cluster mode", fix)
    else:
        yield Check("redis version", "ok", version)

    if info.get("aof_enabled"):
        yield Check("redis persistence", "ok", "append-only file")
    else:
        detail = "no append-only file: a restart can forget published Gateway statuses"
        yield Check("redis persistence", "warning", detail, "Set `appendonly yes` in redis.conf.")

    if (policy := info.get("maxmemory_policy", "noeviction")) == "noeviction":
        yield Check("redis eviction", "ok", policy)
    else:
        fix = "Set `maxmemory-policy noeviction` in redis.conf."
        yield Check("redis eviction", "failed", f"{policy} may drop queued work", fix)


def _scripts(store: Store) -> Check:
    try:
        store.redis.eval(_WRITING_SCRIPT, 1, store.key("doctor"))
    except ResponseError as error:
        fix = "Use the master, with memory to spare, as a user who may run EVAL."
        return Check("redis scripts", "failed", str(error), fix)
    return Check("redis scripts", "ok", "can run and write")


def _fleet(store: Store) -> Check:
    leader, workers = active_leader(store), Roster(store, "worker").live()
    detail = f"{'a' if leader else 'no'} leader, {plural(len(workers), 'worker')}"
    if leader and workers:
        return Check("fleet", "ok", detail)
    fix = "Run `kubetend up`, or `kubetend leader` and `kubetend worker`."
    return Check("fleet", "warning", detail, fix)
