"""How one message is run."""

import pytest

from tasks.runtime.errors import Refused, Throttled
from tasks.runtime.ledger.lease import current_claim
from tasks.runtime.outcome import done
from tasks.runtime.passes import PASSES, after_passes, run_message
from tasks.runtime.system import Job
from tasks.runtime.values.objects import CONFIG_MAPS
from tests.support.waiting import eventually


@pytest.fixture
def fleet(make_fleet):
    return make_fleet()


def deliver(fleet, job, *keys):
    fleet.runtime.ledger.add(job, keys)
    return run_message(fleet.runtime, job, fleet.messages.popleft()[1])


def test_each_key_of_a_message_ends_in_its_own_way(fleet):
    throttled = Throttled("slow down")
    throttled.retry_after = 42
    errors = {"no": Refused("no"), "busy": throttled, "bug": KeyError("redis://u:hunter2@h\x1b")}

    def run(_runtime, request):
        if request.key in errors:
            raise errors[request.key]
        return done(request.preloaded)

    job = Job("kubetend.test.run", run, "", batch=9, threads=2, preload=lambda *_: {"ok": "fine"})
    outcomes = deliver(fleet, job, "ok", *errors)

    verdicts = {key: outcome.verdict for key, outcome in outcomes.items()}
    assert verdicts == {"ok": "done", "no": "refused", "busy": "failed", "bug": "failed"}
    assert (outcomes["ok"].message, outcomes["busy"].delay) == ("fine", 42)
    assert "hunter2" not in outcomes["bug"].message
    assert (["test", "failed"], 2) in PASSES.stored(fleet.runtime.store)


def test_a_paused_system_runs_nothing(fleet):
    fleet.runtime.pause.set(["test"], paused=True)
    job = Job("kubetend.test.run", lambda *_: done(), "")
    assert deliver(fleet, job, "a")["a"].verdict == "wait"


def test_a_long_pass_renews_its_lease_and_cannot_write_once_it_is_lost(make_fleet, kube, namespace):
    fleet = make_fleet(worker={"lease": "2s"})
    store = fleet.runtime.store

    def run(runtime, _request):
        leases = store.key("ledger", job.name, "leases")
        first = store.redis.zrange(leases, 0, 0, withscores=True)
        eventually(lambda: store.redis.zrange(leases, 0, 0, withscores=True) != first)
        while not fleet.messages:
            store.redis.zadd(leases, {first[0][0]: 0})
            runtime.ledger.sweep([job])
        eventually(lambda: current_claim.get().lease.expires == 0)
        runtime.kube.create(CONFIG_MAPS, {"metadata": {"namespace": namespace, "name": "late"}})

    job = Job("kubetend.test.run", run, "")
    assert "claim ran out" in deliver(fleet, job, "a")["a"].message
    assert kube.find(CONFIG_MAPS, namespace, "late") is None
    assert [keys for *_, keys in fleet.messages] == [["a"]]


def test_a_last_step_follows_every_pass_and_its_failure_fails_them(fleet):
    ran = []

    def store():
        ran.append("stored")
        raise Throttled("no room")

    def preload(*_):
        after_passes(store)
        return {}

    def run(_runtime, request):
        ran.append(request.key)
        return done()

    job = Job("kubetend.test.run", run, "", batch=9, threads=2, preload=preload)
    outcomes = deliver(fleet, job, "a", "b", "c")

    assert (sorted(ran[:-1]), ran[-1]) == (["a", "b", "c"], "stored")
    assert [(o.verdict, o.message) for o in outcomes.values()] == [("failed", "no room")] * 3
