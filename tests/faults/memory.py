"""What must not grow with time."""

import psutil

from tasks.runtime.passes import PASSES


def footprint(world):
    """Each process's resident and private MiB. Redis keys that expire are left out."""
    redis = world.store.redis
    lasting = [key for key in redis.scan_iter(count=1000) if redis.ttl(key) == -1]
    processes = {f"{each.name} {each.pid}": psutil.Process(each.pid) for each in world.members}
    processes |= {f"child {child.pid}": child for child in world.children()}
    memory = {name: process.memory_full_info() for name, process in processes.items()}
    return {
        "passes": int(sum(count for _, count in PASSES.stored(world.store))),
        "redis_keys": len(lasting),
        "redis_kib": sum(redis.memory_usage(key, samples=0) or 0 for key in lasting) // 1024,
        "rss": {name: round(each.rss / 2**20, 1) for name, each in memory.items()},
        "private": {name: round(each.uss / 2**20, 1) for name, each in memory.items()},
    }
