import json
import subprocess
import time
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from tasks.runtime.errors import BadInput
from tasks.runtime.findings.finding import Code
from tasks.runtime.findings.report import Report
from tasks.runtime.fleet import findings
from tasks.runtime.outcome import done, failed, refused, wait
from tasks.runtime.store.members import LeaderLock, Member, Roster
from tasks.runtime.store.schedule import Schedule
from tasks.runtime.values.refs import ObjectRef
from tests.support.operations import job_of, run_keys, samples
from tests.support.systems import announce_settings
from workers.celery_app.registration import _results
from workers.local.fleet import KUBETEND
from workers.monitoring.exporter import Exporter
from workers.systems import enabled

DONE = done()
FULL = Code("etcd", "full", "critical", "").about(
    ObjectRef("etcd", "", "main"), "No space \x1b[2J.", "Free some."
)
DEAD = Code("routing", "dead", "error", "").about(
    ObjectRef("Service", "shop", "web"), "No pod.", "Start one."
)
SLOW = Code("routing", "slow", "warning", "").about(
    ObjectRef("Service", "bank", "api"), "Far away.", "Move it."
)


@pytest.fixture
def healthy(make_fleet, lasting_members):
    """A fleet that Redis shows as live and up to date, whose passes the test runs."""

    def make(**settings):
        fleet = make_fleet(systems=["etcd", "routing"], namespaces=[], **settings)
        store = fleet.runtime.store
        LeaderLock(store, "leader").acquire()
        Roster(store, "worker").announce(Member("worker", 4))
        announce_settings(fleet)
        for periodic in (each for system in enabled(fleet.settings) for each in system.periodic):
            Schedule(store).note_success(periodic.job.name)
        return fleet

    return make


def report(fleet, system, *found, key="key", outcome=DONE):
    return run_keys(fleet, job_of(system, lambda *_: outcome.with_findings(found)), [key])


def listed(fleet, *args):
    result = fleet.invoke("findings", "-o", "json", *args)
    return result.exit_code, [each["code"] for each in json.loads(result.stdout)["findings"]]


def test_a_healthy_fleet_has_none_and_says_what_it_does_not_check(healthy):
    result = healthy().invoke("findings")
    lines = result.stdout.splitlines()
    assert (result.exit_code, lines[0]) == (0, "No findings. Checked: routing.")
    assert lines[2] == "Not checked:"
    assert "  volumes: Everything. The system is switched off. Add it to `systems`." in lines


def test_a_namespace_that_does_not_exist_is_no_pass(healthy):
    result = healthy().invoke("findings", "-n", "absent")
    assert (result.exit_code, "no namespace absent" in result.stderr) == (1, True)


def test_worst_first_from_redis_alone(healthy):
    fleet = healthy()
    report(fleet, "routing", SLOW, DEAD)
    report(fleet, "etcd", FULL)
    config = json.loads(Path(fleet.env.pop("KUBETEND_CONFIG")).read_text())
    fleet.env |= {
        f"KUBETEND_{name.upper()}": config[name] for name in ("redis_url", "redis_prefix")
    }
    fleet.env["KUBECONFIG"] = "/nonexistent"

    first = json.loads(fleet.invoke("findings", "-o", "json").stdout)["findings"][0]
    assert list(first)[:7] == [
        "system",
        "code",
        "severity",
        "subject",
        "message",
        "action",
        "since",
    ]
    assert listed(fleet) == (1, ["full", "dead", "slow"])
    assert listed(fleet, "routing") == (1, ["dead", "slow"])
    assert listed(fleet, "-n", "bank") == (1, ["full", "slow"]), "etcd's trouble is everyone's"
    assert listed(fleet, "routing", "-n", "bank") == (0, ["slow"])
    assert listed(fleet, "routing", "-n", "bank", "--fail-on", "warning")[0] == 1
    assert listed(fleet, "--fail-on", "never")[0] == 0
    lines = fleet.invoke("findings").stdout.splitlines()
    assert lines[0].startswith("critical  etcd  full  etcd/main  for ")
    assert [line.strip() for line in lines[1:3]] == [r"No space \x1b[2J.", "next: Free some."]
    assert "1 critical, 1 error, 1 warning. Checked: routing." in lines
    assert "switched off" in fleet.invoke("findings", "volumes").stderr

    status = fleet.invoke("status", "-o", "json")
    worst = {each["name"]: each["worst"] for each in json.loads(status.stdout)["systems"]}
    assert (status.exit_code, worst["etcd"], worst["routing"]) == (0, "critical", "error")
    scrape = samples(Exporter(fleet.runtime, "leader").page()[1])
    assert scrape["kubetend_findings", "full", "critical", "etcd"] == 1


def test_a_finding_keeps_its_age_is_logged_once_and_goes_with_its_cause(healthy):
    fleet, job = healthy(), job_of("routing", None)

    def stored():
        return dict(fleet.runtime.findings.of(job.name)).get("key", [])

    with capture_logs() as logs:
        report(fleet, "routing", DEAD, SLOW)
        first = stored()
        report(fleet, "routing", DEAD, SLOW)
    assert [each["code"] for each in logs if each["event"] == "finding"] == ["dead"]
    for outcome in (wait(60, "busy"), failed("cannot look")):
        run_keys(fleet, job_of("routing", lambda *_, outcome=outcome: outcome), ["key"])
    assert stored() == first
    assert listed(fleet)[1] == ["dead", "failing", "slow"]
    run_keys(fleet, job_of("routing", lambda *_: done()), ["key"])
    assert listed(fleet) == (0, [])


def test_a_result_in_flower_begins_with_the_worst_finding(healthy):
    fleet = healthy()
    outcomes = {"quiet": done("fine")} | report(fleet, "routing", SLOW, DEAD)
    assert list(_results(fleet.runtime, outcomes).items()) == [
        ("key", "error dead: service/shop/web: No pod. | done"),
        ("quiet", "done: fine"),
    ]


def test_an_empty_redis_is_not_a_clean_list(make_fleet):
    fleet = make_fleet(systems=["routing"], namespaces=[])
    expected = (1, ["no-leader", "no-worker", "no-result"])
    assert listed(fleet) == listed(fleet, "routing", "-n", "default") == expected


def test_a_periodic_job_is_stale_after_three_of_the_fleets_intervals(healthy, clock):
    fleet, now = healthy(), clock.now()
    Schedule(fleet.runtime.store).announce({"kubetend.routing.audit": 50})
    clock.advance(149)
    assert listed(fleet) == (0, [])
    clock.advance(2)
    assert listed(fleet) == (1, ["stale-result"])
    fleet.runtime.findings.record(
        findings.FLEET, {"leader": Report(findings=[findings.paused("routing", "home", now)])}
    )
    assert listed(fleet) == (0, ["paused"])


def test_keys_that_fail_or_are_refused_are_findings_unless_they_have_their_own(healthy):
    fleet = healthy()
    run_keys(fleet, job_of("routing", lambda *_: refused("no")), ["service/default/a"])
    report(fleet, "routing", SLOW, outcome=failed("explained"))
    seen = []
    for _ in range(3):
        run_keys(fleet, job_of("routing", lambda *_: failed("down")), ["service/default/b"])
        seen.append(listed(fleet, "-n", "default"))
    assert seen == [(0, ["refused", "failing"])] * 2 + [(1, ["failing", "refused"])]
    assert listed(fleet)[1] == ["failing", "slow", "refused"]


def test_workers_that_take_nothing(healthy):
    fleet, job = healthy(), job_of("routing", None)

    store = fleet.runtime.store
    fleet.runtime.ledger.add(job, ["sent", "ready"])
    store.redis.zadd(store.key("ledger", job.name, "ready:"), {"ready": (time.time() - 600) * 1000})
    store.redis.sadd(store.key("ledger", job.name, "lanes"), "")
    assert listed(fleet) == (1, ["not-consuming", "backlog"])


@pytest.mark.parametrize(
    ("silence", "left"),
    [
        ({}, []),
        ({"subjects": ["service/shop/*"]}, ["refused"]),
        ({"until": "2999-01-01"}, []),
        ({"until": "2020-01-01"}, ["refused", "refused"]),
        ({"code": "failing"}, ["refused", "refused"]),
    ],
)
def test_the_fleets_silences_hold_in_any_shell(healthy, make_fleet, silence, left):
    fleet = healthy(silences=[{"code": "refused", "system": "routing", **silence}])
    keys = ["service/shop/a", "service/bank/b"]
    run_keys(fleet, job_of("routing", lambda *_: refused("no")), keys)
    laptop = make_fleet(redis_prefix=fleet.settings.redis_prefix)
    assert listed(laptop)[1] == left
    assert ("silenced" in laptop.invoke("findings").stdout) == (len(left) < 2)


def test_a_mistyped_silence_is_refused(make_fleet):
    with pytest.raises(BadInput, match="Did you mean 'stale-result'"):
        make_fleet(silences=[{"code": "stale-results"}])


def test_watch_prints_what_appears_and_what_goes(make_fleet):
    fleet = make_fleet(systems=["routing"])
    command = [*KUBETEND, "findings", "--watch"]
    with subprocess.Popen(command, env=fleet.env, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert any("2 critical" in line for line in watch.stdout)
            report(fleet, "routing", DEAD)
            assert any("service/shop/web" in line for line in watch.stdout)
            report(fleet, "routing")
            assert any(line.startswith("gone") and "dead" in line for line in watch.stdout)
        finally:
            watch.kill()
