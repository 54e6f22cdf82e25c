from dataclasses import replace

from tasks.runtime.metrics import Gauge
from tasks.runtime.outcome import done, failed, refused
from tasks.runtime.store.members import LeaderLock, Member, Roster
from tests.support.operations import job_of, run_keys, samples
from workers.monitoring.exporter import Exporter
from workers.systems import SYSTEMS

ENDINGS = {"a": done(), "b": done(), "c": failed("no"), "d": refused("never")}


def scrape(fleet, name):
    return samples(Exporter(fleet.runtime, name).page()[1])


def lead(fleet, name):
    store = fleet.runtime.store
    assert LeaderLock(store, name).acquire()
    store.redis.persist(store.key("leader"))


def test_the_active_leader_reports_for_the_fleet_and_a_standby_adds_nothing(
    make_fleet, lasting_members
):
    fleet = make_fleet()
    job = job_of("gateway", lambda _runtime, request: ENDINGS[request.key])
    run_keys(fleet, job, ENDINGS)
    run_keys(fleet, job, ["c"])
    fleet.runtime.ledger.add(job, ["x", "y", "z"])
    fleet.runtime.pause.set(["routing"], paused=True)
    lead(fleet, "active")
    for name in ("one", "two"):
        Roster(fleet.runtime.store, "worker").announce(Member(name, 4))

    found = scrape(fleet, "active")

    expected = {
        ("kubetend_leader",): 1,
        ("kubetend_kubernetes_up",): 1,
        ("kubetend_workers",): 2,
        ("kubetend_worker_slots",): 8,
        ("kubetend_queue_depth", "gateway"): 3,
        ("kubetend_queue_depth", "etcd"): 0,
        ("kubetend_failing_keys", "failed", "gateway"): 1,
        ("kubetend_failing_keys", "refused", "gateway"): 1,
        ("kubetend_failing_keys", "failed", "etcd"): 0,
        ("kubetend_passes_total", "done", "gateway"): 2,
        ("kubetend_passes_total", "failed", "gateway"): 2,
        ("kubetend_retries_total", "gateway"): 1,
        ("kubetend_pass_duration_seconds_count", "gateway"): 5,
        ("kubetend_paused", "routing"): 1,
        ("kubetend_paused", "gateway"): 0,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found["kubetend_queue_age_seconds", "gateway"] > 0
    assert found["kubetend_last_success_timestamp_seconds", "gateway"] > 0
    assert scrape(fleet, "standby") == {("kubetend_leader",): 0, ("kubetend_redis_up",): 1}


def test_every_system_is_scraped_even_without_kubernetes(make_fleet, sandbox, dead_port, tmp_path):
    dead = sandbox.api.write_kubeconfig(tmp_path / "dead", url=f"https://127.0.0.1:{dead_port}")
    fleet = make_fleet(kubeconfig=str(dead))
    lead(fleet, "active")
    text = Exporter(fleet.runtime, "active").page()[1]
    assert samples(text)["kubetend_kubernetes_up",] == 0
    for metric in (metric for system in SYSTEMS for metric in system.metrics):
        assert text.count(f"# TYPE {metric.exposed_name} ") == 1


def test_one_broken_metric_does_not_take_the_others(make_fleet, monkeypatch):
    broken = Gauge("broken", "Always fails.", read=lambda _runtime: 1 / 0)
    systems = [replace(SYSTEMS[0], metrics=[broken])]
    monkeypatch.setattr("workers.monitoring.exporter.enabled", lambda _settings: systems)
    fleet = make_fleet()
    lead(fleet, "active")
    assert scrape(fleet, "active")["kubetend_workers",] == 0
