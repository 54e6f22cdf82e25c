"""The temporary fleet of `--standalone`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import orjson
from pydantic import SecretStr

from tasks.runtime.fleet.client import Fleet
from tasks.runtime.values.refs import ObjectRef
from workers.cli import render
from workers.cli.shell import Shell
from workers.local import binaries
from workers.local.embedded_redis import RedisServer
from workers.local.fleet import LocalFleet
from workers.local.processes import ProcessGroup


@contextmanager
def temporary_fleet(shell: Shell, keys: Sequence[ObjectRef]) -> Iterator[Fleet]:
    """A Redis, a leader and a worker that serve these objects. Jobs live in the cluster."""
    render.note("Starting a temporary fleet. If this is interrupted, run the same command again.")
    with ProcessGroup() as group:
        redis = RedisServer(group, binaries.install(binaries.REDIS, shell.settings.sandbox))
        settings = shell.settings.model_copy(update={"redis_url": SecretStr(redis.url)})
        # Only these carry over: the rest, such as ports, may belong to an installed fleet.
        kept = {"kubeconfig", "context", "home_namespace", "kube", "volumes", "redis_prefix"}
        values = settings.model_dump(mode="json", include=kept)
        values |= {
            "redis_url": redis.url,
            "systems": ["volumes"],
            "namespaces": sorted({key.namespace for key in keys}),
        }
        values["volumes"]["only"] = ",".join(map(str, keys))
        config = group.folder / "kubetend.yaml"
        config.write_bytes(orjson.dumps(values))
        env = {
            name: value for name, value in os.environ.items() if not name.startswith("KUBETEND_")
        }
        runtime = shell.runtime.with_settings(settings)
        env |= shell.begin_local_fleet(runtime.store)
        fleet = LocalFleet(group, runtime.store, {**env, "KUBETEND_CONFIG": str(config)})
        fleet.start("leader")
        fleet.start("worker", "--concurrency=1")
        fleet.wait()
        yield Fleet(runtime)
