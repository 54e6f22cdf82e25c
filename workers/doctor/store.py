"""Is this Redis fit to hold the broker and the ledger? INFO answers where CONFIG is forbidden."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from redis.exceptions import AuthenticationError, ResponseError
from redis.sentinel import MasterNotFoundError

from tasks.runtime.context import Runtime
from tasks.runtime.errors import WrongCluster
from tasks.runtime.findings.finding import reaches
from tasks.runtime.fleet import findings
from tasks.runtime.fleet.client import Fleet
from tasks.runtime.store import acl
from tasks.runtime.store.connection import Store, StoreError, cause_of
from tasks.runtime.store.members import Roster, active_leader
from tasks.runtime.values.text import plural
from workers.doctor.check import Check
from workers.systems import enabled

_OLDEST = (6, 2)
_SAME_CLUSTER = "Use the context and the Redis of one cluster, with a fleet of this release."
_WRITING_SCRIPT = "return redis.call('SET', KEYS[1], 1, 'PX', 1)"


def check_store(runtime: Runtime) -> Iterator[Check]:
    store = runtime.store
    try:
        rights = [*_rights(store)]
        yield Check("redis", "ok", f"{store.address} answers")
        yield from rights
        yield from _configuration(store)
        yield _scripts(store)
        if rights[0].result == "ok":
            yield from _fleet(runtime)
    except StoreError as error:
        fix = "Start Redis, or correct KUBETEND_REDIS_URL. `kubetend up` brings its own."
        if isinstance(error, AuthenticationError):
            fix = "Put the right password in KUBETEND_REDIS_PASSWORD or in the URL."
        elif "certificate" in str(error):
            fix = "Use a host that the certificate names, and add ?ssl_ca_certs=FILE to the URL."
        elif isinstance(error, MasterNotFoundError):
            fix = "Check the Sentinels' addresses, the master's name and sentinel_password."
        elif isinstance(error, ResponseError):
            fix = _acl_fix(store)
        yield Check("redis", "unreachable", f"{store.address}: {cause_of(error)}", fix)


def _rights(store: Store) -> Iterator[Check]:
    if refusals := acl.refused_commands(store):
        fix = f"Use the master, with memory to spare. {_acl_fix(store)}"
        yield Check("redis commands", "failed", _first_of(refusals), fix)
    else:
        yield Check("redis commands", "ok", "every command and key is allowed")
    if refusals := acl.refused_channels(store):
        detail = f"no Flower, remote control or results of calls: {_first_of(refusals)}"
        yield Check("redis channels", "warning", detail, f"{_acl_fix(store)} Restart the workers.")
    else:
        yield Check("redis channels", "ok", "can publish and subscribe")


def _first_of(refusals: Sequence[str]) -> str:
    return "; ".join(refusals[:3]) + (f"; and {len(refusals) - 3} more" if refusals[3:] else "")


def _acl_fix(store: Store) -> str:
    return f"Use a Redis user made with `ACL SETUSER kubetend on >PASSWORD {acl.rules(store)}`."


def _configuration(store: Store) -> Iterator[Check]:
    try:
        yield from judge(store.redis.info())
    except ResponseError:
        detail = "not checked, because this user may not run INFO"
        fix = "See that it is 6.2 or newer, with `appendonly yes` and `noeviction`; or grant +info."
        yield Check("redis configuration", "warning", detail, fix)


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


def _fleet(runtime: Runtime) -> Iterator[Check]:
    store, fleet = runtime.store, Fleet(runtime, reports=True)
    try:
        fleet.require_same_cluster()
    except WrongCluster as error:
        yield Check("fleet's cluster", "failed", str(error), _SAME_CLUSTER)
        return
    if fleet.doubt:
        result: Literal["failed", "warning"] = "failed" if fleet.cluster else "warning"
        yield Check("fleet's cluster", result, fleet.doubt, _SAME_CLUSTER)
    elif fleet.cluster:
        yield Check("fleet's cluster", "ok", str(fleet.cluster))
    leader, workers = active_leader(store), Roster(store, "worker").live()
    detail = f"{'a' if leader else 'no'} leader, {plural(len(workers), 'worker')}"
    if not (leader and workers):
        fix = "Run `kubetend up`, or `kubetend leader` and `kubetend worker`."
        yield Check("fleet", "warning", detail, fix)
        return
    yield Check("fleet", "ok", detail)
    running = fleet.runtime
    found = findings.current(running, enabled(running.settings)).findings
    if serious := [finding for finding in found if reaches(finding.severity, "error")]:
        detail = f"{plural(len(serious), 'serious finding')}; the worst is {serious[0]}"
        yield Check("findings", "warning", detail, "Run `kubetend findings`.")
    else:
        yield Check("findings", "ok", "none is critical or an error")
