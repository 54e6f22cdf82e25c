"""Passes against the real API server."""

import json
import threading
import time
from dataclasses import replace

import pytest

from tasks.gateway.kinds import KINDS, Kind, address_of, key_for
from tasks.gateway.publish import observer
from tasks.gateway.publish.reconciler import DELAYED_REPAIRS, NO_LEADER, REPAIRS, SUPERSEDED
from tasks.gateway.tasks import RECONCILE, RESYNC, SYSTEM
from tasks.runtime.errors import Conflict
from tasks.runtime.passes import PAUSED, run_message
from tasks.runtime.store.members import Member, Roster
from tasks.runtime.system import Change
from tasks.runtime.values.objects import EVENTS, SERVICES, Resource
from tests.support.waiting import eventually
from tests.tasks.gateway.builders import (
    OURS,
    THEIRS,
    THEN,
    condition,
    entry,
    parent,
    stored,
    verdict,
)


def saying(route, message, **fields):
    return verdict(route, parents=[parent(condition(message=message, **fields))])


def test_every_kind_is_written_once_and_then_never_again(rig, cluster):
    objects = [
        cluster.create(kind, "edge" if kind == "Gateway" else kind.lower()) for kind in KINDS
    ]
    listener = {"name": "http", "supportedKinds": [{"kind": "HTTPRoute"}]}
    extras = {
        "GatewayClass": {"supportedFeatures": [{"name": "HTTPRoute"}]},
        "Gateway": {
            "addresses": [{"value": "192.0.2.1"}, {"type": "Hostname", "value": "lb.example"}],
            "listeners": [{**listener, "conditions": [condition()]}, {"name": "bare"}],
            "attachedListenerSets": 1,
        },
        "ListenerSet": {"listeners": [listener]},
    }
    verdicts = [verdict(obj, **extras.get(obj["kind"], {})) for obj in objects]
    outcomes = rig.publish(*verdicts, complete=True)
    assert [str(outcome) for outcome in outcomes.values()] == ["done: written"] * len(KINDS)
    for obj in objects:
        status, shared = cluster.status(obj), KINDS[obj["kind"]].entries
        first = (status[shared.field][0] if shared else status)["conditions"][0]
        assert first.items() >= {**condition(), "observedGeneration": 1}.items()

    rig.requests.clear()
    rig.publish(*verdicts, complete=True)  # with no copies, so each is read
    assert set(rig.requests) == {"GET"}
    assert rig.see(*map(cluster.read, objects), type="LISTED") == {}
    assert rig.resync() == {}
    assert rig.publish(*verdicts, complete=True, revision=2) == {}
    assert set(rig.requests) == {"GET"}


def test_a_write_starts_from_the_watchs_copy_and_harms_nothing_else(rig, cluster):
    route = cluster.create()
    rig.see(route)
    rig.publish(verdict(route))
    assert rig.requests == ["PUT"]
    after = cluster.read(route)
    assert after["spec"] == route["spec"]
    assert route["metadata"]["managedFields"][0] in after["metadata"]["managedFields"]
    rig.publish(verdict(route))  # before the watch has seen the write
    assert rig.requests == ["PUT", "GET"]


def test_an_outdated_copy_decides_nothing(rig, cluster):
    route = cluster.create()
    rig.see(route)
    route = cluster.edit(route)
    assert rig.publish(saying(route, "one"))["web"].verdict == "done"  # the copy says stale

    rig.see(cluster.read(route))
    cluster.overwrite(route, parents=[])
    rig.resync()  # the copy says in sync
    assert cluster.message(route) == "one"

    rig.see(cluster.read(route))
    cluster.overwrite(route, parents=[entry(controller=THEIRS)])
    rig.requests.clear()
    rig.publish(saying(route, "two"), revision=2)  # the copy lacks their entry
    assert rig.requests == ["PUT", "GET", "PUT"]
    assert [p["controllerName"] for p in cluster.status(route, "parents")] == [THEIRS, OURS]


@pytest.mark.parametrize("from_copy", [False, True])
@pytest.mark.parametrize("word", ["generation", "UID"])
def test_a_verdict_that_goes_stale_at_the_last_moment_is_not_written(rig, cluster, word, from_copy):
    route = cluster.create()
    if from_copy:
        rig.see(route)

    def outdate():
        if word == "generation":
            cluster.edit(route)
        else:
            cluster.delete(route)
            cluster.create()

    rig.before["PUT"] = outdate
    outcome = rig.publish(verdict(route))["web"]
    assert str(outcome).startswith(f"refused: stale: published for {word}")
    assert cluster.status(route) is None


def test_a_verdict_waits_for_its_generation(rig, cluster):
    route = cluster.create()
    assert rig.publish(verdict(route, observedGeneration=2))["web"].verdict == "refused"
    assert str(rig.see(cluster.edit(route))["web"]) == "done: written"


@pytest.mark.parametrize("moment", ["GET", "PUT"])
def test_a_deleted_object_is_done(rig, cluster, moment):
    route = cluster.create()
    rig.before[moment] = lambda: cluster.delete(route)
    assert str(rig.publish(verdict(route))["web"]) == "done: it does not exist"
    assert rig.requests.count("PUT") == (moment == "PUT")


@pytest.mark.parametrize(("moment", "writes"), [("GET", 1), ("PUT", 2)])
def test_a_publish_during_a_pass_is_what_stands(rig, cluster, moment, writes):
    route = cluster.create()
    rig.before[moment] = lambda: [rig.store(saying(route, str(n)), revision=n) for n in (2, 3, 4)]
    rig.publish(saying(route, "1"))
    assert (cluster.message(route), rig.requests.count("PUT")) == ("4", writes)


def test_the_transition_time_moves_only_with_the_status(rig, cluster):
    route = cluster.overwrite(cluster.create(), parents=[entry()])

    def since():
        return cluster.status(route, "parents")[0]["conditions"][0]["lastTransitionTime"]

    rig.publish(saying(cluster.edit(route), "reworded", reason="Other"))
    assert (cluster.message(route), since()) == ("reworded", THEN)
    rig.publish(saying(cluster.read(route), "no", status="False"), revision=2)
    assert since() != THEN


def test_a_type_that_we_wrote_is_retired_and_a_foreign_one_stays(rig, cluster):
    obj = cluster.overwrite(cluster.create("NginxGateway"), conditions=[stored("a.example/Dns")])
    rig.publish(verdict(obj, conditions=[condition("Old"), condition()]))
    rig.publish(verdict(obj), revision=2)
    assert [c["type"] for c in cluster.status(obj, "conditions")] == ["a.example/Dns", "Accepted"]


def test_a_racing_writer_loses_nothing(rig, cluster):
    routes = [cluster.create(name=f"r{n}") for n in range(3)]
    resource, rounds = KINDS["HTTPRoute"].resource, 7

    def append(route, n):
        """An entry of its own, and a condition of its own inside our entry."""
        live = cluster.read(route)
        parents = [*live["status"]["parents"], entry(controller=THEIRS, name=f"g{n}")]
        parents[0]["conditions"].append(stored(f"a.example/T{n}"))
        cluster.kube.update(
            resource, {**live, "status": {"parents": parents}}, subresource="status"
        )

    def race():
        for n in range(rounds):
            for route in routes:
                while True:
                    try:
                        append(route, n)
                        break
                    except Conflict:
                        continue

    rig.publish(*(saying(route, "0") for route in routes), revision=0)
    racer, revision = threading.Thread(target=race), 0
    racer.start()
    while racer.is_alive() or revision < 2:
        revision += 1
        rig.see(*map(cluster.read, routes))
        rig.publish(*(saying(route, str(revision)) for route in routes), revision=revision)
    rig.resync()
    for route in routes:
        ours, *theirs = cluster.status(route, "parents")
        assert [each["parentRef"]["name"] for each in theirs] == [f"g{n}" for n in range(rounds)]
        assert all(each["conditions"] == [stored()] for each in theirs)
        assert ours["conditions"][1:] == [stored(f"a.example/T{n}") for n in range(rounds)]
        assert cluster.message(route) == str(revision)


def test_four_conflicts_hand_the_key_to_the_ledger(rig, cluster):
    route = cluster.create()

    def interfere():
        cluster.overwrite(route, parents=[entry(controller=THEIRS, name=f"g{len(rig.requests)}")])
        rig.before["PUT"] = interfere

    rig.before["PUT"] = interfere
    assert rig.publish(saying(route, "mine"))["web"].verdict == "failed"
    assert rig.requests == ["GET", "PUT"] * 4
    rig.before.clear()
    rig.runtime.ledger.wake([RECONCILE])
    rig.runtime.ledger.sweep([RECONCILE])
    rig.drain()
    assert cluster.message(route) == "mine"


def test_a_denied_write_is_reported_without_a_retry(make_rig, cluster, sandbox, tmp_path):
    inside = ("-n", cluster.namespace)
    sandbox.kubectl("create", "serviceaccount", "reader", *inside)
    sandbox.kubectl("create", "role", "r", "--verb=get", "--resource=configmaps,gateways", *inside)
    account = f"--serviceaccount={cluster.namespace}:reader"
    sandbox.kubectl("create", "rolebinding", "r", "--role=r", account, *inside)
    token = sandbox.kubectl("create", "token", "reader", *inside).strip()
    config = sandbox.api.write_kubeconfig(tmp_path / "config", token=token)
    rig, route = make_rig(kubeconfig=str(config)), cluster.create()
    rig.see(route)
    outcome = rig.publish(verdict(route))["web"]
    assert (outcome.verdict, rig.requests) == ("failed", ["PUT"])
    assert "httproutes/status" in outcome.message


def test_a_kind_that_is_not_served_is_an_error(rig, cluster, monkeypatch):
    route = cluster.create("UDPRoute")
    absent = Kind(Resource("absent.example", None, "udproutes", "UDPRoute"), "route")
    monkeypatch.setitem(KINDS, "UDPRoute", absent)
    outcome = rig.publish(verdict(route))["web"]
    assert outcome.verdict == "failed"
    assert "CRD" in outcome.message
    assert rig.fleet.run(RESYNC, "*").verdict == "done"


def test_what_an_older_crd_rejects_or_drops_is_refused(
    rig, cluster, sandbox, tmp_path, monkeypatch
):
    group = f"{cluster.namespace}.example"
    condition_schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    conditions = {"type": "array", "maxItems": 1, "items": condition_schema}
    status = {"type": "object", "properties": {"conditions": conditions}}
    version = {"name": "v1alpha2", "served": True, "storage": True, "subresources": {"status": {}}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"status": status}}}
    names = {"kind": "ListenerSet", "plural": "listenersets"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"listenersets.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    }
    (tmp_path / "crd.yaml").write_text(json.dumps(crd))
    sandbox.install_crds(tmp_path)
    older = Kind(Resource(group, None, "listenersets", "ListenerSet"), "listenerSet")
    monkeypatch.setitem(KINDS, "ListenerSet", older)
    eventually(lambda: cluster.kube.serves(older.resource))
    obj = cluster.create("ListenerSet")

    rejected = rig.publish(verdict(obj, conditions=[condition("A"), condition("B")]))["web"]
    assert (rejected.verdict, rig.requests) == ("refused", ["GET", "PUT"])
    assert "Too many" in rejected.message
    dropped = rig.publish(verdict(obj, listeners=[{"name": "http"}]), revision=2)["web"]
    assert (dropped.verdict, "did not keep" in dropped.message) == ("refused", True)
    assert rig.see(cluster.read(obj)) == {}  # its echo starts no loop


def test_nothing_is_written_without_a_leader_or_while_paused(rig, cluster):
    route = cluster.create()
    rig.before["GET"] = lambda: rig.lead(active=False)
    assert rig.publish(saying(route, "1"))["web"] == NO_LEADER
    rig.lead()
    rig.runtime.pause.set(["gateway"], paused=True)
    assert rig.publish(saying(route, "2"), revision=2)["web"] == PAUSED
    assert cluster.status(route) is None
    rig.runtime.pause.set(["gateway"], paused=False)
    rig.resync()
    assert cluster.message(route) == "2"


@pytest.mark.parametrize("change", ["leader", "revision"])
def test_the_writes_of_one_message_share_a_check_only_briefly(rig, cluster, change):
    routes = [cluster.create(name=f"r{n}") for n in range(2)]
    rig.see(*routes)
    job = replace(RECONCILE, threads=1)

    def meanwhile():
        if change == "leader":
            rig.lead(active=False)
        else:
            rig.store(*(saying(route, "2") for route in routes), revision=2)
        time.sleep(0.1)

    Roster(rig.runtime.store, "worker").announce(Member("the test", 1))  # so, one message
    rig.store(*(saying(route, "1") for route in routes))
    rig.before["PUT"] = meanwhile
    first, second = run_message(rig.runtime, job, rig.fleet.messages.popleft()[1]).values()
    assert (first.verdict, rig.requests) == ("done", ["PUT"])
    assert second == (NO_LEADER if change == "leader" else SUPERSEDED)


def test_a_fight_is_slowed_counted_and_announced(make_rig, cluster):
    rig, route = make_rig({"repair_burst": 2, "repair_interval": "1h"}), cluster.create()
    rig.publish(verdict(route))
    outcomes = [rig.see(cluster.overwrite(route, parents=[]))["web"] for _ in range(3)]
    assert [outcome.message.split(":")[0] for outcome in outcomes] == [
        "repaired",
        "repaired",
        "contested",
    ]
    assert cluster.message(route) is None
    assert REPAIRS.stored(rig.runtime.store) == [([OURS], 2)]
    assert DELAYED_REPAIRS.stored(rig.runtime.store) == [([OURS], 1)]
    reasons = [event["reason"] for event in cluster.kube.list(EVENTS, cluster.namespace)]
    assert reasons == ["StatusContested"]
    assert "1 contested" in rig.fleet.invoke("gateway", "status", OURS).stdout
    rig.publish(saying(route, "news"), revision=2)  # a new verdict is no repair
    assert cluster.message(route) == "news"


def test_only_our_class_and_what_belongs_to_it_are_written(rig, cluster):
    gateway, listeners = cluster.create("Gateway", "edge"), cluster.create("ListenerSet")
    assert "does not exist" in rig.publish(verdict(gateway))["edge"].message
    theirs = cluster.create("GatewayClass", controllerName=THEIRS)
    outcomes = rig.publish(*map(verdict, (theirs, gateway, listeners)), revision=2)
    assert [f"names {THEIRS}" in outcome.message for outcome in outcomes.values()] == [True] * 3
    assert "PUT" not in rig.requests


def test_a_gateway_is_written_when_its_class_appears_even_with_classes_off(make_rig, cluster):
    rig, gateway = make_rig({"gateway_class_status": False}), cluster.create("Gateway")
    rig.publish(verdict(gateway))
    ours = cluster.create("GatewayClass")
    rig.store(verdict(ours), revision=2)
    observer.on_classes(RECONCILE, rig.runtime, [Change("ADDED", ours)])
    assert str(rig.drain()["web"]) == "done: written"
    assert "skipped" in rig.fleet.run(RECONCILE, key_for(address_of(ours), OURS)).message
    assert cluster.read(ours) == ours
    granted = [name for rule in SYSTEM.permissions(rig.runtime.settings) for name in rule.resources]
    assert "gatewayclasses/status" not in granted


def test_addresses_follow_a_service(make_rig, cluster, kube):
    rig = make_rig({"fallback_addresses": ["192.0.2.50"]})
    cluster.create("GatewayClass")
    gateway, ignored = cluster.create("Gateway"), cluster.create("Gateway", "ignored")
    follow = {"service": {"name": "lb"}}
    rig.publish(verdict(gateway, **follow), verdict(ignored, ignored=True, **follow))

    def after(change):
        observer.on_services(RECONCILE, rig.runtime, [change])
        rig.drain()
        assert not cluster.status(ignored, "addresses")
        return [each["value"] for each in cluster.status(gateway, "addresses")]

    assert SERVICES in [watch.resource for watch in SYSTEM.watches(rig.runtime)]
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    metadata = {"name": "lb", "namespace": cluster.namespace}
    service = kube.create(SERVICES, {"metadata": metadata, "spec": spec})
    assert after(Change("ADDED", service)) == []
    status = {"loadBalancer": {"ingress": [{"hostname": "lb.example"}, {"ip": "192.0.2.8"}]}}
    service = kube.patch(SERVICES, service, {"status": status}, subresource="status")
    assert after(Change("MODIFIED", service)) == ["192.0.2.8", "lb.example"]
    kube.delete(SERVICES, service)
    assert after(Change("DELETED", service)) == ["192.0.2.50"]
    assert REPAIRS.stored(rig.runtime.store) == []


def test_bad_keys_are_answered_and_forgotten(rig, cluster):
    here = f"HTTPRoute/{cluster.namespace}/web"
    keys = ["web", here, f"{here}@example.com/other", f"HTTPRoute/web@{OURS}"]
    keys += [f"HTTPRoute/elsewhere/web@{OURS}", f"Pod/{cluster.namespace}/web@{OURS}"]
    assert {rig.fleet.run(RECONCILE, key).reason for key in keys} == {"ignored"}
    assert not list(rig.runtime.ledger.entries(RECONCILE))
    assert rig.fleet.run(RESYNC, "web").reason == "ignored"
    assert rig.requests == []
    assert rig.fleet.run(RECONCILE, "*").verdict == "done"


def test_without_controllers_it_idles(make_rig):
    rig = make_rig({"controllers": [], "audit": False})
    assert "idle" in SYSTEM.summary(rig.runtime)
    assert "idle" in rig.fleet.run(RESYNC, "*").message
    assert not [*SYSTEM.watches(rig.runtime), *SYSTEM.permissions(rig.runtime.settings)]


def test_only_parents_in_the_spec_have_our_entry(rig, cluster):
    route = cluster.create()
    outcome = rig.publish(verdict(route, parents=[parent(), parent(name="other")]))["web"]
    assert (outcome.verdict, "other is not in its spec" in outcome.message) == ("refused", True)
    assert [each["parentRef"]["name"] for each in cluster.status(route, "parents")] == ["edge"]
    moved = {"spec": {"parentRefs": [{"name": "third"}]}}
    rig.see(cluster.kube.patch(KINDS["HTTPRoute"].resource, cluster.read(route), moved))
    assert cluster.status(route, "parents") == []


def test_a_status_is_taken_as_kubernetes_marshals_it(rig, cluster):
    route = cluster.create()
    status = {"parents": [entry(controller=THEIRS), entry(stored(message="mine"))]}
    rig.publish({**route, "status": status})
    assert (cluster.message(route), len(cluster.status(route, "parents"))) == ("mine", 1)
    outdated = {**cluster.edit(route), "status": status}
    assert rig.publish(outdated, revision=2)["web"].reason == "stale"


def test_external_ips_stand_in_and_no_address_is_a_warning(rig, cluster, kube):
    cluster.create("GatewayClass")
    gateway = cluster.create("Gateway")
    outcome = rig.publish(verdict(gateway, service={"name": "lb"}))["web"]
    assert [finding.code for finding in outcome.findings] == ["no-address"]
    spec = {"externalIPs": ["203.0.113.77"], "ports": [{"port": 80}]}
    kube.create(
        SERVICES, {"metadata": {"name": "lb", "namespace": cluster.namespace}, "spec": spec}
    )
    assert not rig.resync()["web"].findings
    assert cluster.status(gateway, "addresses") == [{"type": "IPAddress", "value": "203.0.113.77"}]
