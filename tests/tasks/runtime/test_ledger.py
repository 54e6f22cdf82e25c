"""The ledger on real Redis."""

import uuid
from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tasks.runtime.ledger.ledger import Ledger, Result
from tasks.runtime.outcome import done, failed, refused, wait
from tasks.runtime.settings import Settings
from tasks.runtime.store.connection import Store
from tasks.runtime.store.members import Member, Roster
from tasks.runtime.system import Job
from tests.support.celery_queue import CeleryQueue

JOB = Job("kubetend.test.run", None, "", batch=3, share=0.5, lane=lambda key: key[0])
WINDOW = 2


class Bench:
    """A ledger whose deadlines the test brings forward."""

    def __init__(self, url):
        self.store = Store(Settings(redis_url=url, redis_prefix=f"test-{uuid.uuid4().hex}"))
        self.redis = self.store.redis
        self.ledger = Ledger(self.store, 3600)
        self._queue, self._taken = CeleryQueue(self.store), []
        self.announce()

    @property
    def broker(self):
        """The messages, moved from Redis to a list, where a test may lose or repeat them."""
        while self._queue:
            self._taken.append(self._queue.popleft()[1:])
        return self._taken

    def announce(self):
        Roster(self.store, "worker").announce(Member("worker", slots=4))

    def expire(self, part):
        key = self.store.key("ledger", JOB.name, part)
        for member in self.redis.zrange(key, 0, -1):
            self.redis.zadd(key, {member: 0})
        self.ledger.sweep([JOB])

    def take(self):
        ticket, _ = self.broker.pop(0)
        return ticket, self.ledger.claim(JOB, ticket)

    def run(self, outcome):
        ticket, claimed = self.take()
        assert self.ledger.finish(JOB, ticket, dict.fromkeys(claimed, Result(outcome)))
        return claimed

    def leftovers(self):
        keys = self.redis.keys(self.store.key("ledger", "*"))
        return [key for key in keys if self.redis.pttl(key) == -1]


@pytest.fixture
def bench(own_redis, lasting_members):
    return Bench(own_redis.url)


def test_duplicates_collapse_and_a_finished_key_leaves_nothing(bench):
    bench.ledger.add(JOB, ["a1", "a1"])
    bench.ledger.add(JOB, ["a1"])
    assert [keys for _, keys in bench.broker] == [["a1"]]
    bench.run(done())
    assert (bench.broker, bench.leftovers()) == ([], [])


def test_a_backlog_is_sent_in_batches_and_leaves_room_for_other_lanes(bench):
    bench.ledger.add(JOB, [f"a{n:02}" for n in range(20)])
    bench.ledger.add(JOB, ["b"])
    assert [len(keys) for _, keys in bench.broker] == [3, 3, 1]
    assert bench.ledger.backlog(JOB).queued == 21


def test_a_lane_that_only_fails_gets_one_slot(bench):
    bench.ledger.add(JOB, [f"a{n:02}" for n in range(20)])
    bench.run(failed("down", at_least=60))
    assert len(bench.broker) == 1
    bench.run(done())
    assert len(bench.broker) == WINDOW


def test_only_failures_are_counted(bench):
    bench.ledger.add(JOB, ["a"])
    counted = []
    for outcome in (failed("x"), failed("x"), wait(60, "x"), done()):
        counted.append(bench.run(outcome)["a"])
        bench.expire("timers")
    assert counted == [0, 1, 2, 0]


def test_a_sweep_tells_the_shortest_wait_that_has_ended(bench):
    for key, delay in (("a", 30), ("b", 20)):
        bench.ledger.add(JOB, [key])
        bench.run(wait(delay, "x"))
    assert bench.ledger.sweep([JOB]) > 3600
    bench.ledger.wake([JOB])
    assert bench.ledger.sweep([JOB]) == 20


def test_a_refused_key_returns_only_when_it_is_added(bench):
    since = bench.ledger.add(JOB, ["a"])
    assert bench.ledger.answers(JOB, ["a"], since) == {}
    bench.run(refused("no"))
    bench.ledger.wake([JOB])
    bench.ledger.sweep([JOB])
    assert (bench.broker, bench.ledger.answers(JOB, ["a"], since)) == ([], {"a": refused("no")})
    bench.ledger.add(JOB, ["a"])
    assert len(bench.broker) == 1


@pytest.mark.parametrize(("stamp", "runs_again"), [("uid@1", False), ("uid@2", True), ("", True)])
@pytest.mark.parametrize("during_the_pass", [True, False])
def test_only_the_echo_of_its_own_write_is_ignored(bench, stamp, runs_again, during_the_pass):
    bench.ledger.add(JOB, ["a"])
    ticket, _ = bench.take()
    steps = [
        lambda: bench.ledger.finish(JOB, ticket, {"a": Result(done(), ["uid@1"])}),
        lambda: bench.ledger.notice(JOB, [("a", stamp)]),
    ]
    for step in reversed(steps) if during_the_pass else steps:
        step()
    assert bool(bench.broker) == runs_again


def test_a_message_is_not_repeated_while_it_waits_in_the_broker(bench):
    bench.ledger.add(JOB, ["a"])
    queue = CeleryQueue(bench.store)
    (first,) = queue
    bench.expire("leases")
    assert list(queue) == [first]
    bench.redis.delete(bench.store.queue_key)
    bench.expire("leases")
    assert [keys for *_, keys in queue] == [["a"]]


def test_a_key_that_keeps_killing_its_worker_backs_off_and_is_reported(bench):
    bench.ledger.add(JOB, ["a"])
    for _ in range(3):
        bench.take()
        bench.expire("leases")
    assert bench.broker == []
    assert "died or stalled 3 times" in dict(bench.ledger.entries(JOB))["a"].last.message


PATROL = replace(JOB, name="kubetend.test.patrol", batch=1, lane=lambda key: key)
OTHER = Job("kubetend.other.run", None, "")


def finish(bench, job, outcome):
    ticket, keys = bench.broker.pop(0)
    assert list(bench.ledger.claim(job, ticket)) == keys
    bench.ledger.finish(job, ticket, dict.fromkeys(keys, Result(outcome)))


def test_200_hung_lanes_leave_a_slot_to_other_systems(bench):
    bench.ledger.add(PATROL, [f"t{n:03}" for n in range(200)])
    bench.ledger.add(JOB, ["a"])
    bench.ledger.add(OTHER, ["volume"])
    assert [keys for _, keys in bench.broker][3:] == [["volume"]], "three of four slots, in all"

    finish(bench, PATROL, failed("hung"))
    assert bench.broker[-1][1] == ["a"], "the system's jobs take turns"


def test_lanes_that_failed_last_time_leave_a_slot_to_healthy_ones(bench):
    hung = [f"t{n:02}" for n in range(20)]
    bench.ledger.add(PATROL, hung)
    for _ in hung:
        finish(bench, PATROL, failed("hung", at_least=60))
    bench.redis.delete(*bench.redis.keys("*:failing:*"))  # as after a minute in the backlog
    bench.ledger.add(PATROL, hung)
    assert len(bench.broker) == 2
    bench.ledger.add(PATROL, ["healthy"])
    assert bench.broker[2][1] == ["healthy"]


def test_bursts_in_some_lanes_delay_another_by_a_message_each(bench):
    bench.ledger.add(JOB, [f"{lane}{n:03}" for lane in "abcd" for n in range(100)])
    bench.ledger.add(JOB, ["z"])
    assert any("z" in bench.run(done()) for _ in range(3 + 4 + 2))


@pytest.mark.parametrize("part", ["leases", "timers"])
def test_a_deadline_from_before_the_clock_stepped_back_is_brought_near(bench, part):
    bench.ledger.add(JOB, ["a"])
    bench.run(wait(60, "soon")) if part == "timers" else bench.take()
    key = bench.store.key("ledger", JOB.name, part)
    ((member, deadline),) = bench.redis.zrange(key, 0, -1, withscores=True)
    bench.ledger.sweep([JOB])
    assert bench.redis.zscore(key, member) == deadline

    bench.redis.zincrby(key, 86_400_000, member)
    bench.ledger.sweep([JOB])
    assert deadline <= bench.redis.zscore(key, member) < deadline + 60_000


def test_any_interleaving_keeps_the_promises(own_redis, lasting_members):
    keys = st.sampled_from(["a1", "a2", "a3", "a4", "a5", "a/ü:6", "b1", "b2"])
    outcomes = st.sampled_from([done(), wait(60, "w"), failed("f", at_least=60), refused("r")])

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.bench = Bench(own_redis.url)
            self.ledger = self.bench.ledger
            self.owed = set()  # keys that must still get a pass
            self.running = {}  # ticket -> keys, for claims that hold
            self.stalled = {}  # the same, for claims that have expired

        @rule(added=st.lists(keys, min_size=1))
        def add(self, added):
            self.ledger.add(JOB, added)
            self.owed.update(added)

        @rule(index=st.integers(0, 9), fate=st.sampled_from(["once", "once", "twice", "lost"]))
        def deliver(self, index, fate):
            if not (broker := self.bench.broker):
                return
            ticket, _ = message = broker.pop(index % len(broker))
            if fate == "twice":
                broker.append(message)
            if fate != "lost" and (claimed := set(self.ledger.claim(JOB, ticket))):
                assert not claimed & set().union(*self.running.values()), "a key runs twice at once"
                assert claimed <= self.owed, "a key runs that nobody asked for"
                self.owed -= claimed
                self.running[ticket] = claimed

        @precondition(lambda self: self.running)
        @rule(index=st.integers(0, 9), endings=st.tuples(outcomes, outcomes, outcomes))
        def finish(self, index, endings):
            ticket = list(self.running)[index % len(self.running)]
            claimed = sorted(self.running.pop(ticket))
            results = dict(zip(claimed, map(Result, endings), strict=False))
            assert self.ledger.renew(JOB, ticket)
            assert self.ledger.finish(JOB, ticket, results)
            self.owed |= {k for k, r in results.items() if r.outcome.verdict in ("wait", "failed")}

        @precondition(lambda self: self.stalled)
        @rule()
        def finish_late(self):
            ticket, claimed = self.stalled.popitem()
            assert not self.ledger.renew(JOB, ticket)
            assert not self.ledger.finish(JOB, ticket, dict.fromkeys(claimed, Result(done())))

        @rule()
        def leases_run_out(self):
            self.owed.update(*self.running.values())
            self.stalled |= self.running
            self.running = {}
            self.bench.expire("leases")

        @rule()
        def timers_run_out(self):
            self.bench.expire("timers")

        @invariant()
        def no_lane_exceeds_its_window(self):
            flying = self.bench.redis.hvals(self.bench.store.key("ledger", JOB.name, "flying"))
            assert all(0 < int(count) <= WINDOW for count in flying)
            assert sum(map(int, flying)) <= 3
            assert all(len(keys) <= JOB.batch for _, keys in self.bench.broker)

        def teardown(self):
            self.leases_run_out()
            self.timers_run_out()
            while self.bench.broker:
                ticket, claimed = self.bench.take()
                self.owed -= claimed.keys()
                self.ledger.finish(JOB, ticket, dict.fromkeys(claimed, Result(done())))
            assert self.owed == set(), "a key was lost"
            assert self.bench.leftovers() == []

    run_state_machine_as_test(Machine, settings=settings(max_examples=80, stateful_step_count=40))
