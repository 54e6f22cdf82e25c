"""What the operator is told about tenants, and that it goes when its cause does."""

import pytest

from tasks.runtime.system import Request, RetryAfter
from tasks.tenants.state import State
from tasks.tenants.tasks import DOWNWARD, PATROL, SYSTEM, UPWARD
from tests.support.proxy import Proxy
from tests.support.systems import announce_settings, stored_findings
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import spec
from tests.tasks.tenants.world import token_with
from workers.leader.watcher import Watcher


def found(world):
    return {(f.code, f.severity, f.subject) for f in stored_findings(world.fleet, SYSTEM)}


def unfinished(world):
    return [key for job in SYSTEM.jobs for key, _ in world.fleet.runtime.ledger.entries(job)]


def test_a_broken_tenant_is_an_error_until_it_is_back(world, a, b):
    assert (a.patrol().verdict, found(world)) == ("done", set())
    a.lead_to(b.server)
    a.patrol()
    assert found(world) == {("stopped", "error", f"tenant/{a.name}")}
    a.kubeconfig.unlink()
    a.patrol()
    assert found(world) == {("failing", "error", f"tenant/{a.name}")}
    a.lead_to()
    a.patrol()
    assert found(world) == set()


def test_a_refusal_is_reported_once_and_goes_with_its_ingress_unwatched(world, a):
    a.add(body=spec("bank.example"))
    a.patrol()
    assert a.patrol().message == "1 Ingress, 0 queued, 0 deleted"
    (finding,) = stored_findings(world.fleet, SYSTEM)
    assert (finding.code, finding.subject) == ("refused", f"ingress/{a.place()}/web")
    a.remove()
    a.patrol()
    assert (found(world), unfinished(world)) == (set(), [])


def test_a_deleted_orphan_leaves_no_refusal_behind(world, a):
    a.synced()
    a.remove()
    assert a.down().verdict == "refused"
    a.patrol()
    assert [f.code for f in stored_findings(world.fleet, SYSTEM)] == ["orphan"]
    a.patrol()
    assert (a.copy(), found(world), unfinished(world)) == (None, set(), [])


def test_a_tenant_whose_patrol_never_runs_is_a_finding(world, a, b, monkeypatch):
    a.patrol()
    monkeypatch.setattr(world.fleet.runtime.ledger, "add", lambda *_: 0)
    PATROL.run(world.fleet.runtime, Request("*"))
    assert found(world) == {("not-patrolled", "warning", f"tenant/{b.name}")}
    monkeypatch.undo()
    b.patrol()
    assert found(world) == set()


def test_a_departed_tenant_leaves_one_finding_and_no_series_or_key(world, a, b):
    a.synced()
    a.add("grab", spec("bank.example"))
    b.synced()
    world.fleet.run(PATROL, "*")
    same_redis = {"redis_prefix": world.fleet.settings.redis_prefix}
    fleet = world.configure(fleet=same_redis, clusters=[b.settings()], check_backends=False)
    fleet.run(PATROL, "*")
    assert (found(world), unfinished(world)) == ({("departed", "warning", f"tenant/{a.name}")}, [])
    series = [s for m in SYSTEM.metrics for s in m.collect(fleet.runtime).samples]
    assert {s.labels.get("vc_name") or s.labels.get("tenant") for s in series} == {None, b.name}
    assert fleet.invoke("tenants", "offboard", a.name, "-y").exit_code == 0
    assert found(world) == set()


def test_a_retry_after_holds_all_of_that_tenants_keys_and_no_others(world, a, b):
    a.synced()
    proxy = Proxy(a.server, lambda *_: 429)
    try:
        a.lead_to(url=proxy.url)
        fleet = world.configure()
        throttled = a.down()
        assert (throttled.verdict, throttled.delay >= 1) == ("failed", True)
        world.state.mark_busy(a.name, 60)  # the proxy's one second is too short for a slow machine
        proxy.requests.clear()
        held = [fleet.run(DOWNWARD, a.key("other")), fleet.run(UPWARD, a.key()), a.patrol()]
        assert [(o.reason, o.delay > 30) for o in held] == [("throttled", True)] * 3
        assert proxy.requests == []
        assert b.synced()
    finally:
        proxy.close()


@pytest.mark.parametrize("first", ["down", "patrol"])
def test_any_pass_notes_a_retry_after(world, a, first, monkeypatch):
    noted = []
    monkeypatch.setattr(State, "mark_busy", lambda _, *args: noted.append(args))
    proxy = Proxy(a.server, lambda *_: 429)
    try:
        a.lead_to(url=proxy.url)
        assert getattr(a, first)().delay >= 1
    finally:
        proxy.close()
    assert noted == [(a.name, 1)]


def test_a_watch_heeds_a_retry_after_and_tells_the_passes_of_its_own(world, a):
    proxy = Proxy(a.server, lambda *_: 429)
    a.lead_to(url=proxy.url)
    watch, noted, asked = world.watches()[1], [], []
    assert watch.retry_after.remaining() == 0
    world.state.mark_busy(a.name, 60)
    assert watch.retry_after.remaining() > 30

    def remaining():
        asked.append(len(proxy.requests))
        return 0.01 if len(asked) < 3 else 0

    shared = RetryAfter(remaining, noted.append)
    watcher = Watcher(watch.cluster, watch.resource, print, shared=shared)
    watcher.start()
    try:
        assert eventually(lambda: noted)[0] == 1
        assert asked[:3] == [0, 0, 0]
    finally:
        watcher.stop()
        proxy.close()


def test_the_hosts_rbac_denial_is_retried_and_kept_from_the_tenant(world, a, sandbox, tmp_path):
    a.synced("first")
    reading = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    token = token_with(world.host, world.id, reading)
    kubeconfig = sandbox.api.write_kubeconfig(tmp_path / "host", token=token)
    world.configure(fleet={"kubeconfig": str(kubeconfig)})
    original = a.add()
    eventually(lambda: "cannot create" in a.down().message)
    assert (a.down().verdict, a.events(original)) == ("failed", {})


def test_a_shell_without_the_settings_asks_the_fleet(world, a, make_fleet):
    a.synced()
    announce_settings(world.fleet)
    shell = make_fleet(redis_prefix=world.fleet.settings.redis_prefix, namespaces=[])
    assert "not patrolled yet" in shell.invoke("status").stdout
    a.patrol()
    assert "still a tenant" in shell.invoke("tenants", "offboard", a.name, "-y").stderr
    assert a.copy()
