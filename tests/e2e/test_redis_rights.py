"""Real fleets under the ACLs that managed Redis services grant."""

import json
import re
from pathlib import Path

from tasks.runtime.store.members import Roster
from tasks.runtime.store.schedule import Schedule
from tests.support.fleet import add_redis_user
from tests.support.operations import fetch
from tests.support.waiting import eventually
from workers.celery_app.config import make_celery
from workers.local.fleet import wait_for_flower
from workers.local.processes import free_port

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()
OFTEN = {"systems": ["routing"], "routing": {"interval": "1s"}}


def runs_periodic_jobs(fleet):
    schedule = Schedule(fleet.runtime.store)
    before = schedule.successes()
    for _ in range(2):  # one may be the run with which a term begins
        before = eventually(lambda old=before: (new := schedule.successes()) != old and new)


def checks(fleet):
    found = json.loads(fleet.invoke("doctor", "-o", "json").stdout)["checks"]
    return {each["check"]: each for each in found}


def test_everything_works_under_exactly_the_published_acl(make_fleet, own_redis):
    (rules,) = re.findall(r">PASSWORD ([^`]+)```", REFERENCE)
    url, port = add_redis_user(own_redis, rules), free_port()
    fleet = make_fleet(
        redis_url=url,
        redis_prefix="kubetend",
        systems=["routing", "etcd"],
        routing={"interval": "1s"},
    )
    fleet.env["CELERY_BROKER_URL"] = fleet.env["CELERY_RESULT_BACKEND"] = "memory://"
    wait_for_flower(fleet.processes.start("flower", f"--port={port}"), f"http://127.0.0.1:{port}")
    runs_periodic_jobs(fleet.start())

    worker = Roster(fleet.runtime.store, "worker").live()[0].name
    eventually(lambda: "broker_url" in fetch(port, f"/worker/{worker}")[1], every=0.5)
    eventually(lambda: "flower_events_total{" in fetch(port, "/metrics")[1], every=0.5)
    assert fetch(port, "/broker")[0] == 200
    with make_celery(fleet.settings) as app:
        assert app.send_task("kubetend.etcd.supports", ["RequestWatchProgress"]).get(60) is False
    found = checks(fleet)
    assert [found[f"redis {each}"]["result"] for each in ("commands", "channels")] == ["ok", "ok"]
    assert "CELERY_BROKER_URL is ignored" in fleet.processes.named("worker")[0].output()
    fleet.processes.stop()

    denied = {entry["object"] for entry in own_redis.client.acl_log(100)}
    assert denied <= {"info", "client|setinfo"}, "both are optional"


def test_without_channels_work_is_done_and_a_leader_that_cannot_work_says_so(make_fleet, own_redis):
    url, port = add_redis_user(own_redis, "~* +@all -@dangerous"), free_port()
    fleet = make_fleet(redis_url=url, monitoring={"leader_port": port}, **OFTEN).start()
    user = fleet.runtime.store.address.username
    runs_periodic_jobs(fleet)
    assert checks(fleet)["redis channels"]["result"] == "warning"

    own_redis.client.execute_command("ACL SETUSER", user, "-evalsha")
    eventually(lambda: "evalsha" in fetch(port, "/readyz")[1])
    assert (fetch(port, "/readyz")[0], fetch(port, "/livez")[0]) == (503, 200)
    eventually(lambda: fleet.invoke("status").exit_code == 3)
    assert checks(fleet)["redis commands"]["result"] == "failed"

    own_redis.client.execute_command("ACL SETUSER", user, "+evalsha", "-lpush")
    eventually(lambda: "lpush" in fetch(port, "/readyz")[1])
    eventually(lambda: "has no live leader" in fleet.invoke("status").stderr)

    (fix,) = re.findall(">PASSWORD (.*)`", checks(fleet)["redis commands"]["fix"])
    own_redis.client.execute_command("ACL SETUSER", user, "resetkeys", *fix.split())
    runs_periodic_jobs(fleet)
    eventually(lambda: fetch(port, "/readyz")[0] == 200)
