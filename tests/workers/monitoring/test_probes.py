import signal
import socket
import time
from types import SimpleNamespace

import psutil
import pytest

from tasks.runtime.store.connection import QUEUE
from tests.support.fleet import JOBS
from tests.support.operations import fetch, samples
from tests.support.waiting import eventually
from workers.celery_app.config import make_celery
from workers.local.processes import free_port
from workers.monitoring.probes import LeaderHealth, WorkerHealth

AWAY = None


@pytest.mark.parametrize(
    ("beating", "consuming", "full", "waiting", "stuck", "ready"),
    [
        pytest.param(True, False, False, 0, "", True, id="idle"),
        pytest.param(True, True, False, 9, "", True, id="working through a backlog"),
        pytest.param(True, False, True, 9, "", True, id="every slot in a long pass"),
        pytest.param(False, False, False, AWAY, "", False, id="Redis is away"),
        pytest.param(True, False, False, 9, "messages have waited", True, id="deaf"),
        pytest.param(False, False, False, 0, "no heartbeat", False, id="hung"),
    ],
)
def test_a_worker_after_two_minutes(monkeypatch, beating, consuming, full, waiting, stuck, ready):
    now = 0
    monkeypatch.setattr("workers.monitoring.probes.monotonic", lambda: now)
    health = WorkerHealth(None, 60, lambda: full)
    for now in range(120):
        if beating:
            health.on_heartbeat()
        if consuming:
            health.on_message()
        health.judge(now, waiting)
    assert health.stuck.startswith(stuck)
    assert bool(health.stuck) == bool(stuck)
    assert (not health.unready) == ready


def test_a_worker_has_time_to_reconnect_after_a_long_outage():
    health = WorkerHealth(None, 60, lambda: False)
    back = time.monotonic() + 3600
    health.judge(back, AWAY)
    health.judge(back + 59, 9)
    assert not health.stuck
    health.judge(back + 61, 9)
    assert health.stuck


def test_a_leader_is_stuck_only_when_its_loop_stands():
    health = LeaderHealth(None, 60, SimpleNamespace(alive_at=100, problem=""))
    health.judge(101, AWAY)
    assert (health.stuck, health.unready) == ("", "Redis does not answer")
    health.judge(161, 0)
    assert health.stuck == "the loop has stood for 61 s"


def test_real_probes_outlast_an_outage_and_notice_a_deaf_worker(make_fleet, own_redis):
    leader, worker, stall = free_port(), free_port(), 4
    monitoring = {"leader_port": leader, "worker_port": worker, "stall_after": stall}
    fleet = make_fleet(redis_url=own_redis.url, monitoring=monitoring, systems=["etcd"]).start()

    def both(path):
        return {fetch(port, path)[0] for port in (leader, worker)}

    eventually(lambda: both("/readyz") == {200})

    own_redis.process.kill()
    eventually(lambda: both("/readyz") == {503})
    time.sleep(stall + 1)
    assert both("/livez") == {200}
    scrape = samples(fetch(leader, "/metrics")[1])
    assert scrape == {("kubetend_leader",): 0, ("kubetend_redis_up",): 0}

    own_redis.process.start()
    own_redis.wait()
    eventually(lambda: both("/readyz") == {200})

    with make_celery(fleet.settings) as app:
        eventually(lambda: app.control.cancel_consumer(QUEUE, reply=True, limit=1))

        def noticed():
            app.send_task("kubetend.etcd.check")
            return "messages have waited" in fetch(worker, "/livez")[1]

        eventually(noticed, every=0.5)
        assert fetch(worker, "/livez")[0] == 503
        app.control.add_consumer(QUEUE)
        eventually(lambda: both("/livez") == {200})


@pytest.mark.parametrize("role", ["leader", "worker"])
def test_a_port_in_use_is_an_error_without_a_traceback(make_fleet, role):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = make_fleet().shell(role, "--port", str(taken.getsockname()[1]))
    assert result.returncode == 1
    assert "Choose another --port" in result.stderr
    assert "Traceback" not in result.stderr


def test_sigterm_finishes_the_pass_in_hand_and_nothing_listens_by_default(make_fleet):
    with socket.create_server(("127.0.0.1", 0)) as slow:
        slow.settimeout(90)
        cluster = {"name": "slow", "endpoints": [f"http://127.0.0.1:{slow.getsockname()[1]}"]}
        fleet = make_fleet(systems=["etcd"], etcd={"clusters": [cluster], "timeout": 30}).start()
        leader, worker = fleet.processes.members
        for process in (leader, worker):
            states = {each.status for each in psutil.Process(process.pid).net_connections()}
            assert psutil.CONN_LISTEN not in states

        with slow.accept()[0] as asked:  # a pass is now waiting for this endpoint's answer
            worker.send_signal(signal.SIGTERM)
            time.sleep(1)
            assert worker.running
            asked.sendall(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")
    eventually(lambda: not worker.running)
    assert worker.stop() == 0
    entries = dict(fleet.runtime.ledger.entries(JOBS["kubetend.etcd.probe"]))
    assert [(entry.failures, "503" in entry.last.message) for entry in entries.values()] == [
        (1, True)
    ]
