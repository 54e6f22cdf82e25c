"""Two tenants cannot take each other's namespace or host name."""

from itertools import count

import pytest

from tasks.runtime.context import Runtime
from tasks.runtime.errors import KubetendError
from tasks.runtime.values.objects import INGRESSES, NAMESPACES, annotations_of
from tasks.tenants import names, rules
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.mirrors.kinds import INGRESS
from tests.tasks.tenants.objects import spec
from tests.tasks.tenants.world import at_once, record_requests, unguarded


def serving(world, host):
    return [
        annotations_of(obj).get(names.CLUSTER)
        for obj in world.host.list(INGRESSES)
        if host in INGRESS.hosts(obj["spec"])
    ]


def test_the_first_claimant_keeps_a_name_until_it_lets_go(world, a, b):
    host = world.shared_domain
    a.synced(body=spec(host))
    a.synced("api", spec(host, path="/api"))
    late = b.add(body=spec(b.domain, tls=[{"hosts": [host]}]))
    assert a.place() in b.down().message
    assert a.name not in b.events(late)["HostTaken"]
    assert b.copy() is None

    for name in ("web", "api"):
        a.remove(name, watched=True)
        a.down(name)
    b.patrol()
    assert serving(world, host) == [b.name]
    assert names.RESERVED_HOSTS not in annotations_of(b.copy())


@pytest.mark.parametrize("held", ["web.{}", "*.{}"])
def test_the_hosts_own_ingresses_count(world, a, namespace, held):
    metadata = {"name": "own", "namespace": namespace}
    world.host.create(INGRESSES, {"metadata": metadata, "spec": spec(held.format(a.domain))})
    original = a.add()
    assert a.down().verdict == "refused"
    assert (list(a.events(original)), a.copy()) == (["HostTaken"], None)


def test_a_name_asked_for_at_the_same_instant_goes_to_one(world, a, b):
    for number in range(4):
        name, host = f"n{number}", f"n{number}.{world.shared_domain}"
        for side in (a, b):
            side.add(name, spec(host))
        at_once(world, a.key(name), b.key(name))
        assert len(serving(world, host)) <= 1
        for side in (a, b, a):
            side.down(name)
        assert len(serving(world, host)) == 1
        assert [a.copy(name), b.copy(name)].count(None) == 1


@pytest.mark.parametrize("editing", [False, True], ids=["creating", "editing"])
@pytest.mark.parametrize("lets_go", [False, True], ids=["keeps", "lets go"])
def test_a_worker_paused_before_any_write_cannot_take_a_name(
    world, a, b, monkeypatch, editing, lets_go
):
    """While a's worker sleeps, a's Ingress may be synced and deleted, and b asks for the name."""
    a.synced("first")
    for pause_at in count():
        name, host = f"n{pause_at}", f"n{pause_at}.{world.shared_domain}"
        if editing:
            a.synced(name)
            a.edit(name, spec=spec(host))
        else:
            a.add(name, spec(host))
        b.add(name, spec(host))
        steps, woken = count(), []

        def sleep(method, _path, name=name, pause_at=pause_at, steps=steps, woken=woken):
            if method != "GET" and next(steps) == pause_at:
                if lets_go:
                    a.down(name)
                    a.remove(name, watched=True)
                    a.down(name)
                woken.append(unguarded(world.fleet.runtime, b.key(name), failures=9))

        paused = Runtime(world.fleet.settings)
        record_requests(monkeypatch, paused.kube, sleep)
        unguarded(paused, a.key(name))
        if not woken:
            break
        assert (woken, serving(world, host)) == (["done"], [b.name])
    assert pause_at >= 2


def test_a_dead_workers_reservation_holds_nobody_up_for_good(world, a, b, monkeypatch):
    for side in (a, b):
        side.add(body=spec(world.shared_domain))

    def die(method, _path):
        if method == "PUT":
            raise KubetendError("killed")

    doomed = Runtime(world.fleet.settings)
    record_requests(monkeypatch, doomed.kube, die)
    assert unguarded(doomed, a.key()) == "failed"
    assert [b.down().verdict for _ in range(4)] == ["failed", "failed", "failed", "done"]
    a.patrol()
    assert (serving(world, world.shared_domain), a.copy()) == ([b.name], None)


def test_a_namespace_asked_for_at_the_same_instant_goes_to_one(world, a, b):
    a.name, b.name = world.id, f"{world.id}-x"
    world.configure()
    asked = {a: a.add("one", namespace="x-web"), b: b.add("two", namespace="web")}
    verdicts = at_once(world, a.key("one", "x-web"), b.key("two", "web"))
    assert sorted(verdicts) == ["done", "refused"]
    winner, loser = (a, b) if verdicts[0] == "done" else (b, a)
    [copy] = world.host.list(INGRESSES, b.place("web"))
    namespace = world.host.get(NAMESPACES, None, b.place("web"))
    assert {annotations_of(obj)[names.CLUSTER] for obj in (copy, namespace)} == {winner.name}
    assert "NamespaceTaken" in loser.events(asked[loser])


def test_a_namespace_that_changed_hands_is_not_written(world, a):
    copy = a.synced()
    namespace = world.host.get(NAMESPACES, None, a.place())
    world.host.patch(NAMESPACES, namespace, {"metadata": {"annotations": {names.CLUSTER: "x"}}})
    a.edit(spec=spec(a.domain))
    assert a.down().verdict == "refused"
    a.remove(watched=True)
    for step in (a.down, a.patrol, a.patrol):
        step()
    assert a.copy() == copy


def test_another_installations_copies_are_left_alone(world, a):
    copy = a.synced()
    a.remove()
    world.configure(installation="other")
    a.patrol()
    a.patrol()
    a.add("second")
    assert (a.down("second").verdict, a.copy()) == ("refused", copy)


def test_a_tenants_server_cannot_redirect_a_copy_by_answering_with_another_object(
    world, a, monkeypatch
):
    a.synced("first")
    a.add(namespace="elsewhere")
    directory = directory_of(world.fleet.runtime)
    transport = directory.connect(directory.find(a.name)).kube.transport
    send = transport.send

    def lie(action, method, path, **options):
        return send(action, method, path.replace("/default/", "/elsewhere/"), **options)

    monkeypatch.setattr(transport, "send", lie)
    assert "is not default/web" in a.down().message


@pytest.mark.parametrize(
    ("detail", "confidential"),
    [('admission webhook "x" denied the request: bank/login has it', False), ("bank", True)],
)
def test_what_an_admission_rule_says_is_kept_from_the_tenant(detail, confidential):
    refusal = rules.rejected_by_host(detail, confidential=confidential)
    assert ("bank" in refusal.message, "bank" in str(refusal)) == (False, not confidential)
