"""Each fault is a function that does its harm, holds it for a while, and undoes it."""

import base64
import json
import signal
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from tasks.runtime.store.connection import StoreError
from tasks.runtime.store.members import active_leader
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


def _stall(random):
    """Often past the leader lock's 6 s and the lease's 10 s."""
    time.sleep(random.choice([1, 2, 7, 12]))


def _active(world):
    with suppress(StoreError):
        name = active_leader(world.store) or ""
        return next((p for p in world.leaders if f"-{p.pid}@" in name), world.leaders[0])
    return world.leaders[0]


def _family(world, random):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(random.choice(world.workers).pid)
        return [parent, *parent.children()]
    return []


def _children(world, random):
    return _family(world, random)[1:]


def _freeze(processes, random):
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        if number == signal.SIGSTOP:
            _stall(random)


@fault("workers", respite=2)
def kill_worker(world, random):
    world.restart(random.choice(world.workers))


@fault("workers", 3)
def kill_child(world, random):
    for child in _children(world, random)[:1]:
        with suppress(psutil.NoSuchProcess):
            child.kill()


@fault("workers", 1)
def stop_worker(world, random):
    _freeze(_family(world, random), random)


@fault("children")
def stop_child(world, random):
    _freeze(_children(world, random), random)


@fault("leaders", 1, respite=6)
def kill_leader(world, _random):
    world.restart(_active(world))


@fault("leaders", 1)
def stop_leader(world, random):
    _freeze([_active(world)], random)


@fault("redis", 1)
def restart_redis(world, random):
    """It comes back with the state of a few seconds before."""
    server = world.primary()
    with suppress(StoreError):
        server.client.save()
    time.sleep(random.uniform(0, 3))
    world.restart(server.process)
    server.wait()


@fault("redis")
def flush_redis(world, _random):
    eventually(lambda: _tried(world.store.redis.flushall))


@fault("redis")
def redis_out_of_memory(world, random):
    client = world.primary().client
    eventually(lambda: _tried(client.config_set, "maxmemory", 1))
    time.sleep(random.uniform(0.5, 4))
    eventually(lambda: _tried(client.config_set, "maxmemory", 0))


@fault("redis")
def read_only_redis(world, random):
    client = world.primary().client
    eventually(lambda: _tried(client.config_set, "min-replicas-to-write", 9))
    time.sleep(random.uniform(0.5, 4))
    eventually(lambda: _tried(client.config_set, "min-replicas-to-write", 0))


@fault("redis")
def step_redis_clock_back(world, _random):
    """By a day: every deadline that Redis holds is then that much further away."""
    day, redis, key = 86_400_000, world.store.redis, world.store.key
    with suppress(StoreError):
        redis.pexpire(key("leader"), day)
        for pattern in (key("ledger:*:leases"), key("ledger:*:timers"), key("roster:*")):
            for deadlines in redis.keys(pattern):
                for member in redis.zrange(deadlines, 0, -1):
                    redis.zadd(deadlines, {member: day}, xx=True, incr=True)


@fault("redis", 1)
def sentinel_failover(world, _random):
    def has_replica():
        sentinel = world.store.redis.connection_pool.sentinel_manager
        replicas = sentinel.sentinels[0].sentinel_slaves("main")
        return any(r["flags"] == "slave" and r["master-link-status"] == "ok" for r in replicas)

    eventually(has_replica)
    old = world.primary()
    old.process.kill()
    eventually(lambda: _tried(world.primary) not in (None, old))
    old.process.start()
    old.wait()


@fault("api", 0.3)
def restart_api_server(world, _random):
    world.restart(world.sandbox.api.process)
    world.sandbox.api.wait()


def _misbehave(world, random, decide):
    world.proxy.decide = decide
    time.sleep(random.uniform(0.5, 2))
    world.proxy.decide = lambda *_: None


@fault("api")
def expire_watches(world, random):
    world.proxy.cut_watches()
    _misbehave(world, random, lambda _, path: 410 if "watch=true" in path else None)


@fault("api", 3)
def reply_429(world, random):
    _misbehave(world, random, lambda *_: 429 if random.random() < 0.5 else None)


@fault("api", 3)
def reply_500(world, random):
    _misbehave(world, random, lambda *_: 500 if random.random() < 0.5 else None)


@fault("api")
def hang_connections(world, random):
    _misbehave(world, random, lambda *_: "hang" if random.random() < 0.03 else None)


@fault("api", 5)
def lose_replies(world, random):
    _misbehave(world, random, lambda method, _: None if method == "GET" else "lose")


@fault("queue", 3)
def bad_messages(world, random):
    for message in random.sample(BAD_MESSAGES, len(BAD_MESSAGES)):
        _tried(world.store.redis.lpush, world.store.queue_key, message)


def _tried(call, *args):
    with suppress(StoreError):
        return call(*args)


def _message(task="kubetend.volumes.reconcile", body=([], {}, {}), headers=None, **envelope):
    properties = {
        "delivery_tag": str(uuid.uuid4()),
        "body_encoding": "base64",
        "delivery_info": {"exchange": "", "routing_key": "kubetend"},
    }
    return json.dumps(
        {
            "body": base64.b64encode(json.dumps(body).encode()).decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"task": task, "id": "no-such-ticket", **(headers or {})},
            "properties": properties,
            **envelope,
        }
    )


BAD_MESSAGES = [
    b"\xff\x00 not text",
    "not JSON",
    "[]",
    "{}",
    _message(properties={}),
    _message(properties={"delivery_tag": "tag", "body_encoding": "rot13"}),
    _message(body="not a triple"),
    _message(body=[1, 2, 3]),
    _message(headers={"eta": "soon"}),
    _message(headers={"id": None}),
    _message(headers={"id": ["a"]}),
    _message(headers={"timelimit": "long"}),
    _message(task=["not", "a", "name"]),
    _message(**{"content-type": "application/x-python-serialize"}),
    _message("kubetend.nothing.known"),
    _message(body=([{"not": "a key"}], {}, {})),
    _message(body=(["no/such"], {"surprise": 1}, {})),
    _message(body=(["statefulset/load/grow"], {"v": 1}, {})),
    _message(body=(["statefulset/load/grow"], {"v": 99}, {})),
]
