"""The per-object passes, against a real host and real tenants."""

import pytest

from tasks.runtime.values.objects import INGRESSES, NAMESPACES, SECRETS, SERVICES, Resource, uid_of
from tasks.tenants import names
from tasks.tenants.tasks import DOWNWARD, PATROL, UPWARD
from tests.support.waiting import eventually
from tests.tasks.tenants.objects import ADDRESS, spec
from tests.tasks.tenants.world import record_requests, writes

QUOTAS = Resource("", "v1", "resourcequotas", "ResourceQuota")


def test_a_copy_is_created_updated_and_deleted(world, a):
    created = a.synced(labels={"app": "shop", "app.kubernetes.io/name": "shop"})
    assert created["spec"] == a.get()["spec"]
    assert created["metadata"]["labels"].keys() == {"app", names.INSTALLATION, names.OWNER}
    assert created["metadata"]["annotations"][names.UID] == uid_of(a.get())
    assert world.host.get(NAMESPACES, None, a.place())["metadata"]["annotations"] == {
        names.CLUSTER: a.name,
        names.NAMESPACE: "default",
        names.UID: uid_of(a.kube.get(NAMESPACES, None, "default")),
    }

    a.edit(spec=spec(f"new.{a.domain}"), metadata={"labels": {"app": None}})
    assert a.down().message == "updated the copy"
    assert (uid_of(a.copy()), a.copy()["spec"]) == (uid_of(created), a.get()["spec"])
    assert "app" not in a.copy()["metadata"]["labels"]

    gone = a.get()
    a.remove()
    world.notify(world.watches()[1], "DELETED", gone)
    assert a.copy() is None


def test_a_second_pass_writes_nothing(world, a, monkeypatch):
    a.synced()
    original, sent = a.get(), record_requests(monkeypatch, world.fleet.runtime.kube)
    assert (a.down().verdict, a.up().verdict) == ("done", "done")
    assert (writes(sent), a.get()) == ([], original)


def test_status_and_transparent_keys_go_up_and_never_down(world, a):
    key = f"{names.TRANSPARENCY}/zone"
    a.synced(labels={key: "mine"})
    assert key not in a.copy()["metadata"]["labels"]
    a.bend(metadata={"labels": {key: "east"}, "annotations": {key: "west"}})
    world.notify(world.watches()[0], "MODIFIED", a.bend(status=ADDRESS))
    for side in (a.get(), a.copy()):
        assert side["status"] == ADDRESS
        assert side["metadata"]["labels"][key] == "east"
        assert side["metadata"]["annotations"][key] == "west"
    assert names.UID not in a.get()["metadata"]["annotations"]


def test_a_copy_deleted_on_the_host_is_made_again(world, a):
    first = a.synced()
    world.host.delete(INGRESSES, first)
    world.notify(world.watches()[0], "DELETED", first)
    assert uid_of(a.copy()) != uid_of(first)


def test_a_recreated_ingress_replaces_its_copy_once_the_deletion_was_seen(world, a):
    first, old = a.synced(), a.get()
    a.remove()
    new = a.add()
    assert (a.down().verdict, a.up().verdict, a.copy()) == ("refused", "refused", first)
    world.notify(world.watches()[1], "DELETED", old)
    assert a.copy()["metadata"]["annotations"][names.UID] == uid_of(new)


def test_a_host_event_cannot_evade_the_patrols_cap(world, a):
    copy = a.synced()
    a.remove()
    world.notify(world.watches()[0], "MODIFIED", copy)
    assert a.copy() == copy


def test_a_false_note_in_redis_deletes_nothing(world, a):
    copy = a.synced()
    world.state.note_deleted(a.name, [uid_of(a.get())])
    a.down()
    assert a.copy() == copy


def test_the_hosts_default_class_survives_an_update(world, a):
    made = world.add_class("x.example/y", default=True)
    a.synced()
    world.host.delete(names.INGRESS_CLASSES, made)
    a.edit(spec=spec(f"new.{a.domain}"))
    a.down()
    assert a.copy()["spec"] == spec(f"new.{a.domain}", ingressClassName=world.id)


def test_a_refusal_is_an_event_and_keeps_the_last_good_copy(a):
    copy = a.synced()
    edited = a.edit(spec=spec("bank.example"))
    assert a.down().verdict == "refused"
    assert "bank.example" in a.events(edited)["DomainNotAllowed"]
    assert a.copy() == copy


def test_dropped_annotations_and_missing_backends_are_events(world, a):
    world.configure(check_certificates=True)
    buffers = "nginx.org/proxy-buffers"
    body = spec(a.domain, tls=[{"hosts": [a.domain], "secretName": "cert"}])
    assert buffers not in a.synced(body=body, annotations={buffers: "x"})["metadata"]["annotations"]
    said = a.events(a.get())
    assert buffers in said["AnnotationsNotAllowed"]
    assert "Secret cert, Service web" in said["BackendMissing"]

    world.host.create(SECRETS, {"metadata": {"name": "cert", "namespace": a.place()}})
    metadata = {"name": "web", "namespace": a.place()}
    world.host.create(SERVICES, {"metadata": metadata, "spec": {"clusterIP": "None"}})
    a.patrol()
    assert a.found() == {("web", "backend"), ("web", "dropped")}
    assert "Service web has no port 80" in a.events(a.get())["BackendUnusable"]
    assert "Secret cert is no key pair" in a.events(a.get())["BackendUnusable"]


def test_what_the_host_rejects_is_an_event_and_leaves_no_placeholder(world, a):
    a.synced("first")
    metadata = {"name": "one", "namespace": a.place()}
    hard = {"count/ingresses.networking.k8s.io": "1"}
    world.host.create(QUOTAS, {"metadata": metadata, "spec": {"hard": hard}})
    eventually(lambda: world.host.get(QUOTAS, a.place(), "one")["status"].get("used"))
    probe = a.add(body=spec(world.shared_domain))
    assert a.down().verdict == "refused"
    assert "quota" in a.events(probe)["RejectedByHost"]
    assert a.copy() is None


def test_an_unmarked_ingress_is_never_adopted_or_deleted(world, a):
    a.synced("first")
    metadata = {"name": "web", "namespace": a.place()}
    theirs = world.host.create(INGRESSES, {"metadata": metadata, "spec": spec("host.example")})
    original = a.add()
    assert a.down().verdict == "refused"
    assert "NameTaken" in a.events(original)
    a.remove(watched=True)
    for step in (a.down, a.patrol, a.patrol):
        step()
    assert a.copy() == theirs


def test_only_served_host_namespaces_are_written(world, a):
    world.configure(fleet={"namespaces": [a.place("served")]})
    a.add()
    a.add(namespace="served")
    a.down()
    a.patrol()
    assert a.copy() is None
    assert a.copy(namespace="served")


@pytest.mark.parametrize("job", [DOWNWARD, UPWARD, PATROL], ids=lambda job: job.name)
def test_jobs_take_everything_and_ignore_nonsense(world, a, job):
    a.add()
    assert world.fleet.run(job, "../x").reason == "ignored"
    assert world.fleet.run(job, "*").verdict == "done"
    assert a.copy()
