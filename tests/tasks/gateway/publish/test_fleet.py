"""The whole path, with a leader and a worker as processes of their own."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from tasks.gateway.tasks import PUBLISH, RECONCILE
from tests.support.waiting import eventually
from tests.tasks.gateway.builders import THEIRS, condition, document, entry, parent, verdict

MANUAL = (Path(__file__).parents[4] / "docs" / "gateway-publishing.md").read_text()
CONTROLLER = "example.com/edge"


def test_a_fleet_keeps_what_is_published(make_fleet, cluster, own_redis, tmp_path):
    fleet = make_fleet(
        systems=["gateway"],
        gateway={"controllers": [CONTROLLER]},
        redis_url=own_redis.url,
        redis_prefix="kubetend",
    )
    routes = [cluster.create(name=f"r{n}") for n in range(8)]

    def revision(number):
        said = [parent(condition(message=str(number)))]
        verdicts = (verdict(route, parents=said) for route in routes)
        return document(*verdicts, revision=number, complete=True, controller=CONTROLLER)

    def all_say(message):
        found = [
            each["conditions"][0]["message"]
            for route in routes
            for each in cluster.status(route, "parents") or []
            if each["controllerName"] == CONTROLLER
        ]
        return found == [message] * len(routes)

    # What was stored while nothing ran is replayed by the first leader.
    PUBLISH.run(fleet.runtime, revision(1))
    store = fleet.runtime.store
    store.redis.delete(*store.redis.keys(store.key("ledger", "*")))
    fleet.start()
    eventually(lambda: all_say("1"))

    cluster.overwrite(routes[0], parents=[entry(controller=THEIRS)])
    eventually(lambda: all_say("1"))
    assert cluster.status(routes[0], "parents")[0]["controllerName"] == THEIRS

    # Many quick publishes, with the worker stopped in the middle of its writes.
    (worker,) = fleet.processes.named("worker")
    family = [psutil.Process(worker.pid), *psutil.Process(worker.pid).children()]
    PUBLISH.run(fleet.runtime, revision(2))
    eventually(lambda: not fleet.runtime.ledger.backlog(RECONCILE).queued, every=0.001)
    try:
        for process in family:
            process.send_signal(signal.SIGSTOP)
        for number in range(3, 20):
            PUBLISH.run(fleet.runtime, revision(number))
    finally:
        for process in family:
            process.send_signal(signal.SIGCONT)
    eventually(lambda: all_say("19"))

    # The command waits for the writes, and loads neither Celery nor the Kubernetes client.
    fleet.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = fleet.shell("gateway", "publish", "-f", "-", stdin=json.dumps(revision(20)))
    del fleet.env["PYTHONPROFILEIMPORTTIME"]
    assert (result.returncode, result.stdout) == (0, "8 in sync.\n")
    assert all_say("20")
    assert not re.findall(r"\| +(celery|kubernetes)$", result.stderr, re.MULTILINE)

    script = tmp_path / "publisher.py"
    script.write_text(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    env = {**fleet.env, "KUBETEND_REDIS_URL": own_redis.url}
    subprocess.run([sys.executable, script, cluster.namespace], env=env, check=True)
    eventually(lambda: all_say("Served by edge"))
