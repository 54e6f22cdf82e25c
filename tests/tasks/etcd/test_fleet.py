"""The jobs, on real Redis. Kubernetes is unreachable throughout, for they must not need it."""

import json
import os
import re

import pytest

from tasks.etcd.metrics import METRICS
from tasks.etcd.reconciler import stored_states
from tasks.etcd.tasks import CHECK, PROBE, SUPPORTS, SYSTEM, supports
from tasks.runtime.errors import BadInput
from tasks.runtime.store.members import Member, Roster
from tests.support.systems import announce_settings, stored_findings
from tests.support.waiting import eventually
from tests.tasks.etcd.members import FEATURE, check, verdict
from workers.celery_app.config import make_celery


@pytest.fixture
def fleet_for(make_fleet):
    def make(*urls, timeout=30, clusters=None, **settings):
        clusters = clusters or ([{"name": "main", "endpoints": list(urls)}] if urls else [])
        etcd = {"clusters": clusters, "timeout": timeout, "interval": "1h"}
        return make_fleet(systems=["etcd"], kubeconfig=os.devnull, etcd=etcd, **settings)

    return make


def state(fleet):
    (report,) = stored_states(fleet.runtime)
    return report.features[FEATURE], supports(fleet.runtime, FEATURE)


def after_a_check(fleet):
    assert fleet.run(CHECK, "*").verdict == "done"
    return state(fleet)


def test_we_agree_with_the_real_api_server(sandbox):
    said = rf'{FEATURE} feature is not supported by "(.*)" endpoint'
    complained_of = eventually(lambda: set(re.findall(said, sandbox.api.process.output())))
    (endpoint,) = check("--endpoint", sandbox.etcd.url)[1]["endpoints"]
    assert (complained_of, verdict(endpoint)) == ({endpoint["url"]}, "unsupported")


def test_a_no_stands_through_silence_until_an_upgrade(fleet_for, impostor):
    new, old = impostor().run("3.5.33"), impostor().run(None)
    fleet = fleet_for(new.url, old.url)
    assert state(fleet) == ("unknown", False)
    assert SYSTEM.summary(fleet.runtime) == "main: not checked yet"
    for version, expected in [
        (None, ("unknown", True)),
        ("3.5.12", ("unsupported", False)),
        (None, ("unsupported", False)),
        ("3.5.33", ("supported", True)),
    ]:
        old.run(version)
        assert after_a_check(fleet) == expected
    result = fleet.invoke("etcd", "status")
    assert result.exit_code == 0
    assert "restart-api-servers" in result.stdout


def test_a_no_leaves_with_its_endpoint(fleet_for, impostor):
    new, old = impostor().run("3.5.33"), impostor().run("3.5.12")
    before = fleet_for(new.url, old.url)
    before.run(CHECK, "*")
    old.run(None)
    assert after_a_check(before) == ("unsupported", False)

    after = fleet_for(new.url, redis_prefix=before.settings.redis_prefix)
    assert state(after) == ("supported", True)
    after.run(CHECK, "*")
    after.runtime.ledger.wake([PROBE])
    after.runtime.ledger.sweep([PROBE])
    after.drain()
    assert len(after.runtime.snapshots("etcd").all()) == 1
    assert not list(after.runtime.ledger.entries(PROBE))


def test_findings_come_with_the_fault_and_go_with_it_or_its_cluster(fleet_for, impostor):
    full = impostor({"/health": (503, {"health": "false", "reason": "ALARM NOSPACE"})}).run(
        "3.6.14"
    )
    other = impostor().run("3.6.14")
    fleet = fleet_for(full.url, other.url)

    def after_check(fleet):
        fleet.run(CHECK, "*")
        return {f.code: f for f in stored_findings(fleet, SYSTEM) if f.severity != "info"}

    (alarm,) = after_check(fleet).values()
    assert (alarm.code, alarm.severity, alarm.subject) == ("alarm", "critical", "etcd/main")
    assert full.url in alarm.message
    assert "etcdctl alarm disarm" in alarm.action
    del full.replies["/health"]
    assert not after_check(fleet)
    other.run(None)
    assert list(after_check(fleet)) == ["no-answer"]
    full.run(None)
    assert after_check(fleet)["unreachable"].severity == "critical"

    emptied = fleet_for(redis_prefix=fleet.settings.redis_prefix)
    assert not after_check(emptied)
    assert not any(metric.collect(emptied.runtime).samples for metric in METRICS)


def test_a_mistyped_cluster_is_answered_and_does_not_stay_failing(fleet_for, impostor):
    fleet = fleet_for(impostor().url)
    assert "Did you mean 'main'?" in fleet.run(CHECK, "mian").message
    assert not list(fleet.runtime.ledger.entries(CHECK))


def test_commands_learn_the_clusters_from_the_fleet(fleet_for, mutual, certificates):
    cert, key = certificates.client
    files = {"ca_file": certificates.ca, "cert_file": cert, "key_file": key}
    bare = mutual.url.removeprefix("https://")
    login = {"user": "root", "password": "hunter2"}
    fleet = fleet_for(clusters=[{"name": "main", "endpoints": [bare], **files, **login}])
    fleet.run(CHECK, "*")
    shared = announce_settings(fleet)
    assert "hunter2" not in shared
    assert str(key) not in shared
    shell = fleet_for(redis_prefix=fleet.settings.redis_prefix)
    assert f"main: {FEATURE} is unsupported" in shell.invoke("etcd", "status").stdout
    assert f"main: {FEATURE} unsupported" in shell.invoke("status").stdout


def test_reading_contacts_no_endpoint(fleet_for, impostor):
    servers = {"new": impostor().run("3.6.14"), "old": impostor().run("3.5.2")}
    fleet = fleet_for(clusters=[{"name": n, "endpoints": [s.url]} for n, s in servers.items()])
    fleet.run(CHECK, "new")
    assert servers["old"].asked == []
    fleet.run(PROBE, "*")
    for server in servers.values():
        server.asked.clear()

    answers = [fleet.invoke("etcd", "supports", FEATURE, *name) for name in (["new"], ["old"], [])]
    assert [(a.exit_code, a.stdout) for a in answers] == [(0, "true\n")] + [(1, "false\n")] * 2
    with pytest.raises(BadInput, match="'nwe' is not in the settings"):
        supports(fleet.runtime, FEATURE, "nwe")
    (cluster,) = json.loads(fleet.invoke("etcd", "status", "old", "-ojson").stdout)["clusters"]
    assert cluster["endpoints"][0]["age_seconds"] >= 0
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for metric in METRICS
        for sample in metric.collect(fleet.runtime).samples
    }
    assert samples["kubetend_etcd_feature", "old", FEATURE, "unsupported"] == 1
    assert samples["kubetend_etcd_feature", "new", FEATURE, "unsupported"] == 0
    assert samples["kubetend_etcd_findings", "old", "critical"] == 1
    assert samples["kubetend_etcd_silent_endpoints", "new"] == 0
    assert not any(server.asked for server in servers.values())


def test_an_endpoint_is_not_sent_again_while_it_is_probed(fleet_for, impostor):
    sent_meanwhile = []

    def version(_handler):
        if not sent_meanwhile:
            fleet.runtime.ledger.add(PROBE, [key])
            sent_meanwhile.append(list(fleet.messages))
        return 200, {"etcdserver": "3.6.14"}

    server = impostor({"/version": version})
    fleet = fleet_for(server.url)
    Roster(fleet.runtime.store, "worker").announce(Member("roomy", 16))
    (key,) = fleet.settings.etcd.clusters[0].urls
    fleet.run(PROBE, key)
    assert sent_meanwhile == [[]]
    assert server.asked.count("/version") == 2


def test_many_silent_clusters_share_one_slot_of_four(fleet_for, impostor):
    urls = [
        impostor({"/version": lambda h: h.server.closing.wait() and None}).url for _ in range(9)
    ]
    clusters = [{"name": f"c{n}", "endpoints": [url]} for n, url in enumerate(urls)]
    fleet = fleet_for(clusters=clusters, timeout=0.2)
    Roster(fleet.runtime.store, "worker").announce(Member("usual", 4))
    fleet.runtime.ledger.add(PROBE, [key for c in fleet.settings.etcd.clusters for key in c.urls])
    assert len(fleet.messages) == 1
    outcomes = [outcome for (task, _), outcome in fleet.drain().items() if task == PROBE.name]
    assert [(outcome.verdict, outcome.delay) for outcome in outcomes] == [("failed", 0.01)] * 9


def test_a_certificate_that_is_mounted_late_is_picked_up(fleet_for, mutual, certificates, tmp_path):
    cert, key = certificates.client
    ca = tmp_path / "ca.crt"
    files = {"ca_file": ca, "cert_file": cert, "key_file": key}
    fleet = fleet_for(clusters=[{"name": "main", "endpoints": [mutual.url], **files}])
    assert after_a_check(fleet) == ("unknown", False)
    assert f"Cannot read {ca}" in fleet.invoke("etcd", "status").stdout
    ca.write_bytes(certificates.ca.read_bytes())
    assert after_a_check(fleet) == ("unsupported", False)


def test_with_no_clusters_it_idles_and_no_key_can_name_an_address(fleet_for, impostor):
    fleet, server = fleet_for(), impostor().run("3.6.14")
    assert fleet.run(CHECK, "*").message == SYSTEM.summary(fleet.runtime)
    assert "idle" in SYSTEM.summary(fleet.runtime)
    assert [fleet.run(job, server.url).reason for job in SYSTEM.jobs] == ["ignored"] * 5
    assert server.asked == []


def test_real_processes_pick_up_a_late_member_with_no_trigger(fleet_for, member):
    late = member()
    fleet = fleet_for(late.url)
    assert fleet.invoke("etcd", "check").exit_code == 3
    fleet.start()
    eventually(lambda: any(entry.failures > 1 for _, entry in fleet.runtime.ledger.entries(PROBE)))
    assert state(fleet) == ("unknown", False)

    late.start()
    eventually(lambda: state(fleet) == ("unsupported", False))

    late.process.kill()
    result = fleet.invoke("etcd", "check", "-o", "json")
    (endpoint,) = json.loads(result.stdout)["clusters"][0]["endpoints"]
    assert (result.exit_code, verdict(endpoint)) == (1, "unsupported")
    assert endpoint["error"] == "connection refused"
    with make_celery(fleet.settings) as app:
        assert app.send_task(SUPPORTS.name, [FEATURE], ignore_result=False).get(60) is False
        with pytest.raises(Exception, match="Choose from: RequestWatchProgress"):
            app.send_task(SUPPORTS.name, ["Teleport"], ignore_result=False).get(60)
