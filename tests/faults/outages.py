"""Harm that lasts until `kubetend findings` reports it, and the systems whose work it stops."""

import psutil

from tests.faults import harm

_ALL = ("volumes", "gateway", "tenants", "etcd", "routing")
_ON_THE_HOST = ("volumes", "gateway", "tenants", "routing")


def _answering(answer):
    return lambda world: harm.changed(world.proxy, "decide", answer)


def _workers(world):
    return harm.frozen([*(psutil.Process(each.pid) for each in world.workers), *world.children()])


OUTAGES = {
    "every leader frozen": (lambda world: harm.frozen(world.leaders), _ALL),
    "every worker frozen": (_workers, _ALL),
    "every child frozen": (lambda world: harm.frozen(world.children()), _ALL),
    "Redis read-only": (lambda w: harm.redis_configured(w, "min-replicas-to-write", 9), _ALL),
    "Redis out of memory": (lambda world: harm.redis_configured(world, "maxmemory", 1), _ALL),
    "Redis cut off from the fleet": (lambda w: harm.changed(w.redis.relay, "is_dark", True), _ALL),
    "every request fails": (_answering(lambda *_: 500), _ON_THE_HOST),
    "every write hangs": (
        _answering(lambda method, _: None if method == "GET" else "hang"),
        ("volumes", "gateway", "tenants"),
    ),
    "admission refuses": (
        lambda world: harm.admission_refusing(world, "all"),
        ("volumes", "gateway", "tenants"),
    ),
    "a quota refuses": (harm.quota_exhausted, ("volumes", "tenants")),
    "controller manager frozen": (lambda w: harm.frozen([w.sandbox.controllers]), ("volumes",)),
    "tenant's server frozen": (lambda world: harm.frozen([world.tenant.process]), ("tenants",)),
    "etcd member frozen": (lambda world: harm.frozen([world.etcd[0].process]), ("etcd",)),
}
