"""Revisions, pruning, and what happens when Redis forgets."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tasks.gateway.kinds import address_of
from tasks.gateway.publish.copies import Copies
from tasks.gateway.publish.snapshot import Snapshot
from tasks.gateway.tasks import SYSTEM
from tasks.runtime.errors import BadInput, Refused
from tests.support.systems import stored_findings
from tests.tasks.gateway.builders import OURS, THEIRS, condition, entry, parent, stored, verdict


def controllers(cluster, route):
    return [each["controllerName"] for each in cluster.status(route, "parents") or []]


def test_a_refused_document_leaves_the_snapshot_standing(rig, cluster):
    route = cluster.create()
    snapshot, other = Snapshot(rig.runtime.store, OURS), verdict(route, parents=[])
    rig.store(verdict(route), revision=5)
    assert rig.store(verdict(route), revision=5)["repeated"]
    before = snapshot.head(), snapshot.intents([address_of(route)])
    with pytest.raises(Refused, match="older"):
        rig.store(other, revision=4)
    with pytest.raises(Refused, match="other content"):
        rig.store(other, revision=5)
    with pytest.raises(BadInput, match="twice"):
        rig.store(other, other, revision=6)
    assert (snapshot.head(), snapshot.intents([address_of(route)])) == before


def test_concurrent_publishes_leave_the_newest_whole(rig, cluster):
    routes = [cluster.create(name=f"r{n}") for n in range(3)]

    def publish(revision):
        said = [parent(condition(message=str(revision)))]
        with suppress(Refused):
            rig.store(*(verdict(r, parents=said) for r in routes), revision=revision, complete=True)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(publish, range(1, 11)))
    rig.drain()
    assert [cluster.message(route) for route in routes] == ["10"] * 3
    assert rig.requests.count("PUT") == 3


def test_only_a_complete_document_prunes_and_only_our_entries(rig, cluster):
    shared = cluster.overwrite(cluster.create(name="shared"), parents=[entry(controller=THEIRS)])
    alone, kept = cluster.create(name="alone"), cluster.create(name="kept")
    policy = cluster.create("BackendTLSPolicy")
    rig.publish(*map(verdict, (shared, alone, kept, policy)), complete=True)
    rig.publish(verdict(kept), revision=2)
    rig.resync()
    assert controllers(cluster, shared) == [THEIRS, OURS]
    rig.publish(verdict(kept), revision=3, complete=True)
    assert [controllers(cluster, each) for each in (shared, alone, kept)] == [[THEIRS], [], [OURS]]
    assert cluster.status(policy) == {"ancestors": []}


def test_entries_that_we_never_published_are_pruned_unless_newer(rig, cluster):
    def leftover(name, generation=1):
        entries = [entry(stored(generation=generation))]
        return cluster.overwrite(cluster.create(name=name), parents=entries)

    unseen = leftover("unseen")
    time.sleep(1)  # creation times are whole seconds
    seen, ahead = leftover("seen"), leftover("ahead", generation=2)
    rig.see(seen, ahead)
    rig.publish(complete=True)
    assert controllers(cluster, seen) == []
    later = leftover("later")
    rig.see(later)
    rig.resync()
    assert [controllers(cluster, each) for each in (unseen, ahead, later)] == [[], [OURS], [OURS]]


def test_a_lost_snapshot_changes_nothing(make_rig, cluster, own_redis):
    rig, route = make_rig(redis_url=own_redis.url), cluster.create()
    rig.publish(verdict(route), complete=True)
    before = cluster.read(route)
    rig.runtime.store.redis.flushall()
    rig.lead()
    rig.see(before, type="LISTED")
    rig.resync()
    status = rig.fleet.invoke("gateway", "status", OURS)
    assert (status.exit_code, "publish again" in status.stdout) == (1, True)
    rig.publish(revision=2)  # a partial document says nothing about the rest
    rig.resync()
    assert cluster.read(route) == before


def test_a_snapshot_that_a_restart_brings_back_removes_nothing(make_rig, cluster, own_redis):
    rig = make_rig(redis_url=own_redis.url)
    old, new = (
        cluster.create(name="old", parentRefs=[{"name": "edge"}, {"name": "second"}]),
        cluster.create(name="new"),
    )
    time.sleep(1)  # so that both are older than every document
    rig.publish(verdict(old), complete=True)
    own_redis.client.save()
    both = [parent(), parent(name="second")]
    rig.publish(verdict(old, parents=both), verdict(new), revision=2, complete=True)
    own_redis.process.kill()
    own_redis.process.start()
    own_redis.wait()

    rig.publish(revision=3)
    rig.resync()
    assert [controllers(cluster, each) for each in (old, new)] == [[OURS, OURS], [OURS]]
    assert "is not applied" in rig.fleet.invoke("gateway", "status", OURS).stdout
    rig.publish(verdict(old), revision=4, complete=True)
    assert [controllers(cluster, each) for each in (old, new)] == [[OURS], []]


def test_older_data_overwrites_no_status_until_it_is_published_again(make_rig, cluster, own_redis):
    rig = make_rig({"controllers": [OURS]}, redis_url=own_redis.url)
    changed, same = cluster.create(name="changed"), cluster.create(name="same")
    rig.publish(verdict(changed), verdict(same), complete=True)
    own_redis.client.save()
    newer = verdict(changed, parents=[parent(condition(message="newer"))]), verdict(same)
    rig.publish(*newer, revision=2, complete=True)
    own_redis.process.kill()
    own_redis.process.start()
    own_redis.wait()

    rig.lead()
    rig.see(cluster.read(changed), cluster.read(same), type="LISTED")
    rig.resync()
    assert cluster.message(changed) == "newer"
    errors = [f for f in stored_findings(rig.fleet, SYSTEM) if f.severity == "error"]
    assert [(f.code, f.subject.rpartition("/")[2]) for f in errors] == [("unconfirmed", "changed")]
    status = rig.fleet.invoke("gateway", "status")
    assert (status.exit_code, "1 in sync, 1 unconfirmed" in status.stdout) == (1, True)

    rig.see(cluster.overwrite(same, parents=[]))
    assert controllers(cluster, same) == []
    rig.publish(*newer, revision=2, complete=True)
    assert (cluster.message(changed), controllers(cluster, same)) == ("newer", [OURS])
    assert stored_findings(rig.fleet, SYSTEM) == []


def test_redis_forgets_objects_that_are_gone(rig, cluster):
    routes = [cluster.create(name=name) for name in ("noticed", "unnoticed")]
    rig.publish(*map(verdict, routes), complete=True)
    rig.see(*map(cluster.read, routes))
    for route in routes:
        cluster.delete(route)
    rig.see(routes[0], type="DELETED")
    store = rig.runtime.store
    assert Copies(store).addresses() == [address_of(routes[1])]
    rig.resync()
    rig.publish(revision=2, complete=True)
    rig.publish(revision=3, complete=True)
    assert store.redis.keys(store.key("gateway", "*")) == [store.key("gateway", "head", OURS)]
