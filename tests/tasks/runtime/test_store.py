"""Restarts, ACLs and a clock that steps back, on real Redis."""

import pytest

from tasks.runtime.settings import Settings
from tasks.runtime.store import acl
from tasks.runtime.store.connection import Store
from tasks.runtime.store.members import LEADER_TTL, LeaderLock, Member, Roster, active_leader
from tests.support.fleet import add_redis_user

EVERYTHING = "~* &* +@all"
DAY_MS = 86_400_000


def store_for(server, rules=EVERYTHING):
    return Store(Settings(redis_url=add_redis_user(server, rules)))


@pytest.mark.parametrize("first", [EVERYTHING, f"{EVERYTHING} -@dangerous"])
def test_users_with_and_without_info_agree_on_a_restart(own_redis, first):
    def ids():
        users = (first, EVERYTHING, f"{EVERYTHING} -@dangerous", first)
        return {store_for(own_redis, rules).run_id() for rules in users}

    before = ids()
    own_redis.client.save()
    own_redis.process.kill()
    own_redis.process.start()
    own_redis.wait()
    assert own_redis.client.exists("kubetend:run"), "the data survived"
    after = ids()
    assert len(before) == len(after) == 1
    assert before != after


def test_the_run_id_that_the_first_release_stored_still_holds(own_redis):
    assert store_for(own_redis).run_id() == own_redis.client.info("server")["run_id"]


@pytest.mark.parametrize(
    ("rules", "commands", "channels"),
    [
        (f"{EVERYTHING} -@dangerous", "", ""),
        ("~* +@all", "", "channel"),
        (f"{EVERYTHING} -zpopmin", "zpopmin", ""),
        (f"{EVERYTHING} -@scripting", "eval", ""),
        (f"{EVERYTHING} -multi", "multi", "multi"),
        (f"{EVERYTHING} -discard", "discard", "discard"),
        ("~kubetend:* &* +@all", "key", "key"),
    ],
)
def test_the_trial_names_what_is_refused_and_changes_nothing(own_redis, rules, commands, channels):
    store = store_for(own_redis, rules)
    own_redis.client.lpush(store.queue_key, "a message")
    for refusals, expected in (
        (acl.refused_commands(store), commands),
        (acl.refused_channels(store), channels),
    ):
        assert bool(refusals) == bool(expected)
        assert expected in " ".join(refusals)
    assert own_redis.client.keys() == [store.queue_key]
    assert store.redis.ping() is True


def test_a_dead_leader_does_not_keep_the_lock_after_the_clock_steps_back(own_redis):
    store = store_for(own_redis)
    assert LeaderLock(store, "dead").acquire()
    store.redis.pexpire(store.key("leader"), DAY_MS)
    assert active_leader(store) is None
    assert not LeaderLock(store, "standby").acquire(), "its holder may be alive"
    assert store.redis.pttl(store.key("leader")) <= LEADER_TTL * 1000


def test_nor_does_a_dead_worker_stay_on_the_roster(own_redis):
    store = store_for(own_redis)
    roster, key = Roster(store, "worker"), store.key("roster", "worker")
    roster.announce(Member("dead", 4))
    store.redis.zincrby(key, DAY_MS, store.redis.zrange(key, 0, 0)[0])
    assert roster.live() == []
    roster.announce(Member("alive", 4))
    assert store.redis.zcard(key) == 1


@pytest.mark.parametrize(
    "command",
    ["CONFIG SET maxmemory 1", "CONFIG SET min-replicas-to-write 1", "REPLICAOF 127.0.0.1 {port}"],
)
def test_a_full_or_read_only_redis_switches_no_channel_off(own_redis, dead_port, command):
    store = store_for(own_redis)
    own_redis.client.execute_command(*command.format(port=dead_port).split())
    assert (bool(acl.refused_commands(store)), acl.refused_channels(store)) == (True, [])
