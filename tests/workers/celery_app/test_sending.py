"""Every task can be sent with `celery call` and through Flower's API."""

import json
import subprocess
import sys

import pytest

from tasks.runtime.errors import BadInput
from tasks.runtime.settings import FlowerSettings
from tests.support.fleet import JOBS
from tests.support.operations import fetch
from tests.support.waiting import eventually
from workers.cli.serve import check_flower
from workers.local.fleet import wait_for_flower
from workers.local.processes import free_port
from workers.systems import SYSTEMS

LOGIN = "admin:petal"
CONTROLLER = "example.com/edge"
ARGUMENTS = {
    "kubetend.etcd.supports": ["RequestWatchProgress"],
    "kubetend.gateway.publish": [{"controllerName": CONTROLLER, "revision": 1, "objects": []}],
}
TASKS = [task.name for system in SYSTEMS for task in (*system.jobs, *system.calls)]
# Celery's own command line, once for each task, in one process because starting is slow.
CELERY_CALL = """
import json, sys
from celery.bin.celery import celery
for name, args in json.load(sys.stdin).items():
    celery(["-A", "workers.app", "call", name, "--args", json.dumps(args)], standalone_mode=False)
"""


def test_every_task_runs_from_celery_call_and_from_flower(make_fleet, install_crds):
    install_crds("gateway-api")
    port = free_port()
    flower = {"port": port, "basic_auth": LOGIN}
    fleet = make_fleet(flower=flower, gateway={"controllers": [CONTROLLER]})
    wait_for_flower(fleet.processes.start("flower"), f"http://127.0.0.1:{port}")
    fleet.start()
    arguments = {name: ARGUMENTS.get(name, []) for name in TASKS}

    def api(path, body=None):
        status, text = fetch(port, f"/api/{path}", body=body, login=LOGIN)
        assert status == 200, text
        return json.loads(text)

    ids = subprocess.check_output(
        [sys.executable, "-c", CELERY_CALL], input=json.dumps(arguments), env=fleet.env, text=True
    ).split()
    for name, args in arguments.items():
        ids.append(api(f"task/async-apply/{name}", {"args": args})["task-id"])

    def ended():
        tasks = api("tasks")
        found = [tasks.get(each, {}) for each in ids]
        return all(task.get("state") in ("SUCCESS", "FAILURE") for task in found) and found

    results = [(task["name"], task["exception"]) for task in eventually(ended, every=0.2)]
    assert results == [(name, None) for name in TASKS * 2]

    def passes():  # a job's own task only hands its key to the ledger
        tasks = api("tasks").values()
        return {task["name"] for task in tasks if "done" in (task["result"] or "")}

    eventually(lambda: passes() >= JOBS.keys(), every=0.2)
    answer = api("task/apply/kubetend.etcd.supports", {"args": ["RequestWatchProgress"]})
    assert answer["result"] is False
    assert fetch(port, f"/api/task/async-apply/{TASKS[0]}", body={})[0] == 401


def test_flower_refuses_to_start_open_or_with_half_a_password(make_fleet):
    fleet = make_fleet()
    fleet.env["KUBETEND_FLOWER__BASIC_AUTH"] = "admin:pass,word"
    result = fleet.invoke("status")
    assert (result.exit_code, "a comma begins another user" in result.stderr) == (2, True)
    with pytest.raises(BadInput, match="open to the network"):
        check_flower(FlowerSettings(address="0.0.0.0"))
