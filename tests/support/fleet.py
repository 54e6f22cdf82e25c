"""A fleet under test: its settings, an in-process runtime, and real processes on demand."""

import gc
import json
import os
import subprocess
import uuid
from unittest import mock

from click.testing import CliRunner

from tasks.runtime.context import Runtime
from tasks.runtime.passes import run_message
from tasks.runtime.store import acl
from tasks.runtime.store.connection import Store
from tests.support.celery_queue import CeleryQueue
from workers.cli.main import kubetend
from workers.local.fleet import KUBETEND, LocalFleet
from workers.local.processes import ProcessGroup
from workers.systems import SYSTEMS, read_settings

JOBS = {job.name: job for system in SYSTEMS for job in system.jobs}


class Fleet:
    """Real processes cost seconds to start, so most tests use `run` and `invoke` instead."""

    def __init__(self, sandbox, namespace, **overrides):
        values = {
            "redis_url": sandbox.redis.url,
            "redis_prefix": f"test-{uuid.uuid4().hex[:8]}",
            "kubeconfig": str(sandbox.api.kubeconfig),
            "namespaces": [namespace],
            "home_namespace": namespace,
            "worker": {"concurrency": 2},
            **overrides,
        }
        self.settings = read_settings(values)
        if "redis_url" not in overrides:
            # Every test proves the published ACL. Its own runtime may also look around.
            rules = acl.rules(Store(self.settings))
            looking = add_redis_user(sandbox.redis, f"{rules} +keys +scan +type +ttl +persist")
            self.settings = read_settings(values | {"redis_url": looking})
            values["redis_url"] = add_redis_user(sandbox.redis, rules)
        self.runtime = Runtime(self.settings, patient=False)
        self.messages = CeleryQueue(self.runtime.store)
        self.group = ProcessGroup()
        config = self.group.folder / "kubetend.yaml"
        config.write_text(json.dumps(values, default=str))
        self.env = {**sandbox.environment(), "KUBETEND_CONFIG": str(config)}
        del self.env["KUBETEND_REDIS_URL"]
        self.processes = LocalFleet(self.group, self.runtime.store, self.env)

    def start(self, leaders=1, workers=1):
        for role in ["leader"] * leaders + ["worker"] * workers:
            self.processes.start(role)
        self.processes.wait()
        return self

    def run(self, job, key):
        """Give a key a pass in this process, through the real ledger, and return its outcome."""
        self.runtime.ledger.add(job, [key])
        return self.drain()[job.name, key]

    def drain(self):
        """Run what the ledger has sent, and whatever that sends. The last outcome of each key."""
        outcomes = {}
        while self.messages:
            task, ticket, _keys = self.messages.popleft()
            for key, outcome in run_message(self.runtime, JOBS[task], ticket).items():
                outcomes[task, key] = outcome
        return outcomes

    def invoke(self, *args, stdin=None):
        """Run a command in this process. The result has exit_code, stdout and stderr."""
        return invoke(*args, stdin=stdin, env=self.env)

    def shell(self, *args, stdin=None):
        """Run a command as a process of its own."""
        return subprocess.run(
            [*KUBETEND, *args], env=self.env, input=stdin, capture_output=True, text=True
        )

    def close(self):
        for process in self.processes.members:  # pytest shows this if the test failed
            print(f"--- {process.name} {process.pid}\n{process.output()[-6000:]}")
        self.group.close()


def add_redis_user(server, rules):
    """The URL of a new user with these ACL rules."""
    name = uuid.uuid4().hex
    server.client.execute_command("ACL SETUSER", name, "on", ">secret", *rules.split())
    return f"redis://{name}:secret@127.0.0.1:{server.port}/0"


def invoke(*args, stdin=None, env=None):
    # Flags are exported to the environment, which must not leak into the next test.
    with mock.patch.dict(os.environ, env or {}, clear=bool(env)):
        result = CliRunner().invoke(
            kubetend, [*map(str, args)], input=stdin, catch_exceptions=False
        )
    gc.enable()  # a command that reads objects leaves it off
    return result
