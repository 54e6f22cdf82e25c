"""What the patrol repairs, and what it must never delete."""

import pytest

from tasks.runtime.values.objects import CONFIG_MAPS, INGRESSES, NAMESPACES, Resource, uid_of
from tasks.tenants import names
from tasks.tenants.clusters.directory import directory_of
from tasks.tenants.result import PatrolResult
from tasks.tenants.tasks import DOWNWARD, PATROL, SYSTEM
from tests.tasks.tenants.objects import ADDRESS, spec
from tests.tasks.tenants.world import record_requests, writes

ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")


def tenant_client(world, side):
    directory = directory_of(world.fleet.runtime)
    return directory.connect(directory.find(side.name)).kube


def samples(world):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for metric in SYSTEM.metrics
        for sample in metric.collect(world.fleet.runtime).samples
    }


def test_every_kind_of_drift_is_found_and_repaired(world, a, monkeypatch):
    world.configure(check_backends=False)
    kinds = ["spec", "metadata", "status", "transparent", "orphan", "uid-mismatch"]
    for name in [*kinds, "fine"]:
        a.synced(name)
    a.add("missing")
    a.bend("spec", spec=spec(f"bent.{a.domain}"))
    a.bend("metadata", metadata={"labels": {"planted": "1"}})
    a.bend("status", status=ADDRESS)
    a.bend("transparent", metadata={"annotations": {f"{names.TRANSPARENCY}/x": "1"}})
    a.remove("orphan")
    a.remove("uid-mismatch")
    reborn = a.add("uid-mismatch")

    assert a.patrol().message == "7 Ingresses, 5 queued, 0 deleted"
    assert a.found() == {(kind, kind) for kind in [*kinds, "missing"]}
    assert samples(world)["syncer_checker_missmatch_count", "UWMetaMissMatchedIngresses"] == 1
    assert a.patrol().message == "7 Ingresses, 0 queued, 2 deleted"
    assert a.copy("orphan") is None
    assert a.copy("uid-mismatch")["metadata"]["annotations"][names.UID] == uid_of(reborn)
    assert a.copy("spec")["spec"] == a.get("spec")["spec"]
    assert a.get("status")["status"] == ADDRESS
    remedies = "syncer_checker_remedy_count_total"
    assert samples(world)[remedies, "DeletedOrphanSuperControlPlaneIngresses"] == 2

    clients = (world.fleet.runtime.kube, tenant_client(world, a))
    sent = [record_requests(monkeypatch, client) for client in clients]
    world.fleet.runtime.ledger.add(PATROL, [a.name])
    assert list(world.fleet.drain()) == [(PATROL.name, a.name)]
    assert (a.found(), [*map(writes, sent)]) == (set(), [[], []])


def test_a_refusal_is_queued_once(world, a):
    refused = a.add(body=spec("bank.example"))
    assert [a.patrol().message.split(", ")[1] for _ in "12"] == ["1 queued", "0 queued"]
    assert "DomainNotAllowed" in a.events(refused)
    assert a.found() == {("web", "refused")}


def test_sightings_must_be_consecutive(a, dead_port):
    a.synced()
    a.remove()
    a.patrol()
    a.lead_to(url=f"https://127.0.0.1:{dead_port}")
    assert a.patrol().verdict == "failed"
    a.lead_to()
    a.patrol()
    assert a.copy()
    a.patrol()
    assert a.copy() is None


def test_the_cap_stops_a_patrol_and_says_how_to_go_on(world, a):
    world.configure(max_deletions=1)
    for name in "wxyz":
        a.synced(name)
        a.remove(name)
    a.patrol()
    outcome = a.patrol()
    assert (outcome.verdict, len(a.copies()), a.result().health) == ("refused", 3, "capped")
    assert f"kubetend tenants patrol {a.name} --max-deletions 3" in outcome.message
    world.state.allow(a.name, 3)
    assert (a.patrol().verdict, a.copies()) == ("done", {})
    assert world.state.allowance(a.name) is None


def test_a_late_delete_spares_a_new_copy(world, a, monkeypatch):
    old = a.synced()
    a.remove()
    a.patrol()

    def replace_it(method, _path):
        if method == "DELETE":
            world.host.delete(INGRESSES, old)
            marks = {k: old["metadata"][k] for k in ("name", "namespace", "labels", "annotations")}
            world.host.create(INGRESSES, {"metadata": marks, "spec": old["spec"]})

    record_requests(monkeypatch, world.fleet.runtime.kube, replace_it)
    assert a.patrol().message.endswith("0 deleted")
    assert uid_of(a.copy()) != uid_of(old)


@pytest.mark.parametrize("fault", ["down", "hangs", "403", "404", "replaced", "garbled"])
def test_a_broken_tenant_loses_nothing(world, a, b, fault, own_redis, dead_port, silent_url):
    world.configure(fleet={"redis_url": own_redis.url})
    copy, original = a.synced(), a.get()
    if fault == "403":
        metadata = {"name": world.id, "namespace": "default"}
        account = a.kube.create(ACCOUNTS, {"metadata": metadata})
        a.lead_to(token=a.kube.post(ACCOUNTS, account, "token", {"spec": {}})["status"]["token"])
    elif fault == "replaced":
        a.lead_to(b.server)
    elif fault == "garbled":
        a.kubeconfig.write_text("clusters: [")
    else:
        urls = {"down": f"https://127.0.0.1:{dead_port}", "hangs": silent_url}
        a.lead_to(url=urls.get(fault, f"{a.server.url}/wrong"))
    world.configure(fleet={"redis_url": own_redis.url}, timeout=0.2 if fault == "hangs" else 30)

    for _ in range(2):
        own_redis.client.flushall()
        # The worst that Redis could say: the Ingress was deleted, and its copy sighted before.
        world.state.note_deleted(a.name, [uid_of(original)])
        assert a.down().verdict != "done"
        world.state.results.put(a.name, PatrolResult(sighted=[uid_of(copy)]))
        assert a.patrol().verdict != "done"
    assert a.copy() == copy
    assert a.name in a.result().error
    assert a.server.token not in a.result().error

    if fault != "hangs":  # that timeout is too short for a real server; test_fleet.py covers it
        assert b.synced()


def test_the_pin_outlives_its_configmap_and_repin_goes_on(world, a, b, namespace):
    copy = a.synced()
    [pin] = world.host.list(CONFIG_MAPS, namespace, labels=names.INSTALLATION)
    world.host.delete(CONFIG_MAPS, pin)
    a.lead_to(b.server)
    b.add("newcomer", spec(a.domain))
    uid = uid_of(b.kube.get(NAMESPACES, None, "kube-system"))
    for _ in "12":
        assert f"`kubetend tenants repin {a.name} {uid}`" in a.patrol().message
    assert a.down("newcomer").verdict == "refused"
    assert (a.copies(), a.result().health) == ({"web": uid_of(copy)}, "stopped")

    assert world.fleet.invoke("tenants", "repin", a.name, uid).exit_code == 0
    a.patrol()
    a.patrol()
    assert a.copies().keys() == {"newcomer"}


def test_a_cluster_swapped_in_mid_pass_deletes_nothing(world, a, b, monkeypatch):
    copy = a.synced()
    world.state.note_deleted(a.name, [uid_of(a.get())])
    client = tenant_client(world, a)
    identities = iter([a.kube, b.kube])

    def swapped(action, method, path, **options):
        server = next(identities) if path.endswith("kube-system") else b.kube
        return server.transport.send(action, method, path, **options)

    monkeypatch.setattr(client.transport, "send", swapped)
    assert "is not the cluster that it was" in a.down().message
    assert a.copy() == copy


def test_passes_for_a_tenant_that_is_down_ask_nothing_until_it_is_back(
    world, a, dead_port, monkeypatch
):
    a.synced()
    a.patrol()
    succeeded = a.result().last_success
    a.lead_to(url=f"https://127.0.0.1:{dead_port}")
    a.patrol()
    assert (a.result().last_success, a.result().counts["copies"]) == (succeeded, 1)
    assert samples(world)["syncer_virtual_cluster_health", "unhealth"] == 1

    sent = record_requests(monkeypatch, tenant_client(world, a))
    a.add("later")
    assert world.state.begin_probe(60)  # as another dead tenant's patrol would
    assert (a.down("later").verdict, a.up().verdict, a.patrol().verdict) == ("failed",) * 3
    assert sent == []

    world.state.end_probe()
    a.lead_to()
    a.patrol()
    assert a.copy("later")
    assert DOWNWARD.lane(a.key()) == PATROL.lane(a.name) == a.name


def test_a_patrol_past_its_deadline_deletes_nothing(world, a):
    a.synced()
    a.remove()
    world.configure(deadline="1us")
    assert all("`tenants.deadline`" in a.patrol().message for _ in "12")
    assert a.copy()


def test_with_no_tenants_nothing_happens(world, a, monkeypatch):
    copy = a.synced()
    fleet = world.configure(clusters=[])
    sent = record_requests(monkeypatch, fleet.runtime.kube)
    assert (fleet.run(PATROL, "*").message, world.watches()) == ("0 tenants", [])
    assert [path for _, path in sent if "kubetend-pause" not in path] == []
    assert SYSTEM.summary(fleet.runtime).startswith("idle")
    assert not [key for key in samples(world) if "missmatch" in key[0]]
    assert a.copy() == copy
