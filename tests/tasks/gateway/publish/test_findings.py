"""What the operator is told about statuses, and that it goes when its cause does."""

import json

from tasks.gateway.kinds import KINDS
from tasks.gateway.tasks import RECONCILE, SYSTEM
from tasks.runtime.kube import client
from tests.support.systems import announce_settings, stored_findings
from tests.tasks.gateway.builders import OURS, THEIRS, document, entry, verdict


def found(rig):
    return {(f.code, f.severity, f.subject) for f in stored_findings(rig.fleet, SYSTEM)}


def test_a_lost_snapshot_is_an_error_until_the_next_publish(make_rig, cluster, own_redis):
    rig, route = make_rig({"controllers": [OURS]}, redis_url=own_redis.url), cluster.create()
    rig.publish(verdict(route), complete=True)
    own_redis.client.flushall()
    rig.lead()
    rig.resync()
    assert found(rig) == {("no-snapshot", "error", f"controller/{OURS.replace('/', ':')}")}
    assert "no-snapshot" in rig.fleet.invoke("findings", "-n", cluster.namespace).stdout
    rig.publish(verdict(route), complete=True)
    assert found(rig) == set()


def test_a_restart_of_redis_warns_until_a_complete_document(make_rig, cluster, monkeypatch):
    rig, route = make_rig({"controllers": [OURS]}), cluster.create()
    rig.publish(verdict(route), complete=True)
    monkeypatch.setattr(rig.runtime.store, "run_id", lambda: "another")
    rig.resync()
    assert [code for code, *_ in found(rig)] == ["not-pruning"]
    rig.publish(verdict(route), complete=True)
    assert found(rig) == set()


def test_stale_and_refused_statuses_go_with_their_objects_unwatched(make_rig, cluster):
    rig = make_rig({"controllers": [OURS]})
    edited, full = cluster.create(name="edited"), cluster.create(name="full")
    cluster.overwrite(full, parents=[entry(controller=THEIRS, name=f"g{n}") for n in range(32)])
    rig.publish(verdict(edited), verdict(full))
    cluster.edit(edited)
    rig.resync()
    assert found(rig) == {
        ("stale", "warning", f"httproute/{cluster.namespace}/edited"),
        ("refused", "error", f"httproute/{cluster.namespace}/full"),
    }
    cluster.delete(edited)
    cluster.delete(full)
    rig.resync()
    assert found(rig) == set()


def test_a_fight_is_one_finding_from_start_to_end(make_rig, cluster):
    rig, route = make_rig({"repair_burst": 1, "repair_interval": "1h"}), cluster.create()
    rig.publish(verdict(route))
    ours = cluster.status(route, "parents")
    seen = set()
    for _ in range(2):
        rig.see(cluster.overwrite(route, parents=[]))
        seen |= {(f.code, f.since) for f in stored_findings(rig.fleet, SYSTEM)}
    assert [code for code, _ in seen] == ["contested"]
    rig.see(cluster.overwrite(route, parents=ours))
    rig.runtime.ledger.wake([RECONCILE])
    rig.runtime.ledger.sweep([RECONCILE])
    rig.drain()
    assert found(rig) == set()


def test_commands_go_by_the_fleets_settings(rig, cluster, make_fleet):
    text = json.dumps(document(verdict(cluster.create())))
    shell = make_fleet(redis_prefix=rig.fleet.settings.redis_prefix)
    announce_settings(rig.fleet)
    assert shell.invoke("gateway", "publish", "-f-", "--no-wait", stdin=text).exit_code == 0
    assert f"{OURS}: revision 1" in shell.invoke("gateway", "status").stdout

    announce_settings(make_fleet(redis_prefix=rig.fleet.settings.redis_prefix, systems=["etcd"]))
    result = rig.fleet.invoke("gateway", "publish", "-f-", stdin=text)
    assert (result.exit_code, "switched off" in result.stderr) == (1, True)


def test_what_was_published_is_refused_once_its_crd_is_gone(make_rig, cluster, monkeypatch):
    rig = make_rig({"controllers": [OURS]})
    rig.publish(verdict(cluster.create()))
    # Other tests share the CRD, so the real server is asked for a resource that it lacks instead.
    path, routes = client._path, KINDS["HTTPRoute"].resource.plural
    monkeypatch.setattr(client, "_path", lambda *a, **k: path(*a, **k).replace(routes, "gone"))
    rig.resync()
    assert found(rig) == {("refused", "error", f"httproute/{cluster.namespace}/web")}
