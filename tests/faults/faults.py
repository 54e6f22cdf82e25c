"""Each fault is a function that does its harm, holds it for a while, and undoes it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import active_leader
from tasks.runtime.values.objects import CLAIMS, PODS, is_terminating
from tests.faults import harm
from tests.faults.harm import insist, tried
from tests.faults.messages import BAD_MESSAGES
from tests.support.waiting import eventually

FAULTS = {}


class Fault(NamedTuple):
    inject: Callable
    victim: str  # no two faults have one victim at once
    weight: float
    respite: float  # seconds in which that victim is then left alone


def fault(victim, weight=2, respite=0):
    def register(function):
        FAULTS[function.__name__.replace("_", " ")] = Fault(function, victim, weight, respite)
        return function

    return register


def _hold(harmed, random, longest=3):
    with harmed:
        time.sleep(random.uniform(0.5, longest))


def _freeze(processes, random):
    """Often past the leader lock's 6 s and the lease's 10 s."""
    with harm.frozen(processes):
        time.sleep(random.choice([1, 1, 2, 2, 7, 12]))


# The fleet


def _active(world):
    name = tried(active_leader, world.store) or ""
    return next((p for p in world.leaders if f"-{p.pid}@" in name), world.leaders[0])


def _family(world, random):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(random.choice(world.workers).pid)
        return [parent, *parent.children()]
    return []


@fault("workers", 0.5, respite=4)
def kill_worker(world, random):
    world.restart_member(random.choice(world.workers))


@fault("workers", 3, respite=2)
def kill_child(world, random):
    for child in _family(world, random)[1:2]:
        with suppress(psutil.NoSuchProcess):
            child.kill()


@fault("workers", 1)
def stop_worker(world, random):
    _freeze(_family(world, random), random)


@fault("children", 1, respite=8)
def stop_child(world, random):
    _freeze(_family(world, random)[1:], random)


@fault("leaders", 0.5, respite=12)
def kill_leader(world, _random):
    world.restart_member(_active(world))


@fault("leaders", 0.5, respite=6)
def stop_leader(world, random):
    _freeze([_active(world)], random)


@fault("queue", 1, respite=5)
def bad_messages(world, random):
    for message in random.sample(BAD_MESSAGES, len(BAD_MESSAGES)):
        tried(world.store.redis.lpush, world.store.queue_key, message)


# Redis


@fault("redis", 1, respite=4)
def restart_redis(world, random):
    """It comes back with the state of a few seconds before."""
    server = eventually(lambda: tried(world.primary))
    tried(server.client.save)
    time.sleep(random.uniform(0, 3))
    world.restart(server.process)
    server.wait()


@fault("redis", respite=4)
def restore_redis(world, random):
    """From a backup that an earlier one of these faults took, or from the run's first."""
    server = eventually(lambda: tried(world.primary))
    older = random.choice(world.redis.backups)
    tried(world.redis.take_backup, server)
    with harm.killed(server.process):
        world.redis.dump_of(server).write_bytes(older)
    server.wait()


@fault("redis", respite=3)
def flush_redis(world, _random):
    insist(world.store.redis.flushall)


@fault("redis", respite=4)
def redis_out_of_memory(world, random):
    _hold(harm.redis_configured(world, "maxmemory", 1), random)


@fault("redis", respite=4)
def read_only_redis(world, random):
    _hold(harm.redis_configured(world, "min-replicas-to-write", 9), random)


@fault("redis", respite=2)
def step_redis_clock_back(world, _random):
    """By a day: every deadline that Redis holds is then that much further away."""
    day, redis, key = 86_400_000, world.store.redis, world.store.key
    with suppress(StoreError):
        redis.pexpire(key("leader"), day)
        for pattern in (key("ledger:*:leases"), key("ledger:*:timers"), key("roster:*")):
            for deadlines in redis.keys(pattern):
                for member in redis.zrange(deadlines, 0, -1):
                    redis.zadd(deadlines, {member: day}, xx=True, incr=True)


@fault("redis", 1, respite=6)
def sentinel_failover(world, _random):
    def has_replica():
        sentinel = world.store.redis.connection_pool.sentinel_manager
        replicas = sentinel.sentinels[0].sentinel_slaves("main")
        return any(r["flags"] == "slave" and r["master-link-status"] == "ok" for r in replicas)

    eventually(lambda: tried(has_replica))
    old = eventually(lambda: tried(world.primary))
    with harm.killed(old.process):
        eventually(lambda: tried(world.primary) not in (None, old))
    old.wait()


@fault("redis", 1, respite=12)
def half_open_redis(world, _random):
    world.redis.relay.forget_connections()


@fault("redis", respite=3)
def slow_redis(world, random):
    """The slowest is past the timeout, so commands take effect although they fail."""
    _hold(harm.changed(world.redis.relay, "delay", random.choice([0.05, 0.5, 4])), random)


# The host cluster


@fault("api", 0.1, respite=5)
def restart_api_server(world, _random):
    world.restart(world.sandbox.api.process)
    world.sandbox.api.wait()


def _misbehave(world, random, decide):
    _hold(harm.changed(world.proxy, "decide", decide), random, longest=1.5)


@fault("api", respite=1)
def expire_watches(world, random):
    world.proxy.cut_watches()
    _misbehave(world, random, lambda _, path: 410 if "watch=true" in path else None)


@fault("api", 3, respite=1)
def reply_429(world, random):
    _misbehave(world, random, lambda *_: 429 if random.random() < 0.5 else None)


@fault("api", 3, respite=1)
def reply_500(world, random):
    _misbehave(world, random, lambda *_: 500 if random.random() < 0.5 else None)


@fault("api", respite=1)
def hang_connections(world, random):
    _misbehave(world, random, lambda *_: "hang" if random.random() < 0.02 else None)


@fault("api", 5, respite=0.5)
def lose_replies(world, random):
    _misbehave(world, random, lambda method, _: None if method == "GET" else "lose")


@fault("controllers", 0.5, respite=10)
def kill_controller_manager(world, _random):
    world.restart(world.sandbox.controllers)


@fault("controllers", 1, respite=6)
def stop_controller_manager(world, random):
    _freeze([world.sandbox.controllers], random)


@fault("admission", respite=4)
def admission_refuses(world, random):
    resources = ["all", "statefulsets", "persistentvolumeclaims", "controllerrevisions", "pods"]
    _hold(harm.admission_refusing(world, random.choice(resources)), random)


@fault("admission", respite=4)
def quota_refuses(world, random):
    _hold(harm.quota_exhausted(world), random)


# The neighbours


def _repeat(action, random, every):
    until = time.monotonic() + random.uniform(0.5, 3)
    while time.monotonic() < until:
        action()
        time.sleep(every)


@fault("pipeline", respite=1)
def pipeline_keeps_applying(world, random):
    _repeat(world.pipeline.apply, random, 0.1)


@fault("pipeline", respite=1)
def sync_replaces(world, random):
    _repeat(world.pipeline.replace, random, 0.3)


@fault("pipeline", respite=1)
def forced_apply(world, random):
    _repeat(world.pipeline.force, random, 1)


@fault("finalizers", respite=2)
def strip_finalizers(world, random):
    """As someone does who sees an object stuck in Terminating."""

    def strip():
        world.pipeline.strip_finalizers()
        for resource in (PODS, CLAIMS):
            for stuck in filter(is_terminating, world.kube.list(resource)):
                world.kube.patch(resource, stuck, {"metadata": {"finalizers": None}})

    _repeat(lambda: tried(strip), random, 0.2)


@fault("kubeconfig", 1, respite=8)
def switch_kubeconfig(world, random):
    """A new child reads the file, and so does any process whose connection breaks."""
    kubeconfig = world.kubeconfig
    switch = random.choice([kubeconfig.with_another_context, kubeconfig.with_another_server])
    with world.none_joining(), switch():
        kill_child(world, random)
        world.proxy.cut_watches()
        time.sleep(random.uniform(2, 4))


# The tenant and etcd


@fault("tenant", 0.15, respite=10)
def kill_tenant_server(world, _random):
    world.restart(world.tenant.process)
    world.tenant.wait()


@fault("tenant", 1, respite=6)
def stop_tenant_server(world, random):
    _freeze([world.tenant.process], random)


def _member(world, random):
    """If possible, one in the middle of a defragmentation."""
    until = time.monotonic() + 3
    while time.monotonic() < until:
        if busy := [member for member in world.etcd if member.is_defragmenting]:
            return busy[0]
        time.sleep(0.01)
    return random.choice(world.etcd)


@fault("etcd", 1, respite=6)
def kill_etcd_member(world, random):
    member = _member(world, random)
    _hold(harm.killed(member.process), random)
    member.wait()


@fault("etcd", 1, respite=6)
def stop_etcd_member(world, random):
    _freeze([_member(world, random).process], random)
