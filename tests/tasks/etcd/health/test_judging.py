"""The rules about a whole cluster, on plain values."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks.etcd import latency, rules
from tasks.etcd.client.access import Access
from tasks.etcd.health.cluster import ClusterState
from tasks.etcd.health.divergence import by_hash
from tasks.etcd.health.membership import Membership
from tasks.etcd.health.space import growth_rate
from tasks.etcd.maintenance.rules import Busy, Run, is_due, require_safe, steps_left
from tasks.etcd.model import Answer, Detail, Endpoint, Hash, Member, Reading, Sample, Tally
from tasks.etcd.settings import Maintenance

MIB, GIB, NOW = 2**20, 2**30, 100_000
AT_REST = {"revision": 9, "applied_before": 5000}


def cluster(names="abc", asked=None, history=(), **overrides):
    """Members that `a` leads. A keyword that is a member's name changes its detail."""
    members = [Member(id=name, name=name, client_urls=[f"http://{name}"]) for name in names]
    usual = {
        "cluster_id": "1",
        "has_leader": True,
        "reads": True,
        "reading": Reading(at=NOW, started_at=1, tallies={}),
        "leader_id": "a",
        "members": members,
        "status_at": NOW,
        "raft_term": 2,
        "raft_index": 5000,
        "applied_index": 5000,
        "quota_bytes": 2 * GIB,
        "db_bytes": MIB,
        "db_bytes_in_use": MIB,
        **{name: value for name, value in overrides.items() if name not in names},
    }
    return [
        Endpoint(
            url=f"http://{name}",
            version="3.6.14",
            checked_at=NOW,
            history=history,
            detail=Detail(**{**usual, "member_id": name, **overrides.get(name, {})}),
        )
        for name in asked or names
    ]


def found(endpoints):
    return {f.code: f.severity for f in ClusterState("main", endpoints, NOW).findings}


def samples(*sizes, every=600, terms=None):
    terms = terms or [2] * len(sizes)
    return [
        Sample(at=NOW - every * (len(sizes) - 1 - n), db_bytes=size * MIB, raft_term=terms[n])
        for n, size in enumerate(sizes)
    ]


@pytest.mark.parametrize(
    ("endpoints", "expected"),
    [
        (cluster(), {}),
        (cluster("abcde", "abcd", active_peers=["a", "b", "c", "d"]), {"member-down": "warning"}),
        (cluster("abc", "ab", active_peers=["a", "b"]), {"member-down": "error"}),
        (cluster("abc", "ab", active_peers=["c"]), {"unchecked-member": "info"}),
        (cluster(c={"raft_index": 10, "applied_index": 10}), {"member-lagging": "warning"}),
        (cluster(c={"raft_index": 10, "applied_index": 10, "status_at": NOW - 5}), {}),
        (cluster(history=samples(1, 1, 1, terms=[2, 4, 7])), {"leader-flapping": "warning"}),
        (cluster(history=samples(1, 1, 1, terms=[2, 3, 5])), {}),
        (cluster(leaders_seen=9, started_at=NOW - 600), {"leader-flapping": "warning"}),
        (cluster(leaders_seen=900, started_at=1), {}),
        (cluster(history=samples(1, 1, every=2, terms=[2, 4])), {"leader-flapping": "warning"}),
        (cluster(c={"reads": False}), {"member-down": "error", "no-answer": "warning"}),
        (cluster(reading=None), {"latency-not-checked": "info"}),
        (cluster(**AT_REST, c={"revision": 8}), {"diverged": "critical"}),
        (cluster(**AT_REST, c={"revision": 8, "applied_before": 4999}), {}),
        (cluster(**AT_REST, c={"revision": 7, "applied_before": 4999}), {"diverged": "critical"}),
        (cluster(**AT_REST, c={"revision": 10, "raft_index": 5001}), {}),
        (cluster(**AT_REST, c={"revision": 8, "raft_term": 1}), {}),
        (cluster(db_bytes=400 * MIB, db_bytes_in_use=100 * MIB), {"fragmented": "warning"}),
        (cluster(db_bytes=40 * MIB, db_bytes_in_use=10 * MIB), {}),
        (cluster(history=samples(100, 200, 300)), {"quota-ahead": "warning"}),
        (cluster(history=samples(100, 101, 102)), {}),
        (cluster(certificate_expires=NOW + 29 * 86400), {"certificate-expiring": "warning"}),
        (cluster(certificate_expires=NOW + 31 * 86400), {}),
    ],
)
def test_findings(endpoints, expected):
    assert found(endpoints) == expected


@pytest.mark.parametrize(
    ("sizes", "mib_an_hour"),
    [((1, 2, 3), 6), ((1, 500, 500, 500), 0), ((1, 2, 900, 10, 11, 12), 6), ((1, 2), None)],
)
def test_growth_is_a_trend_since_the_last_defragmentation(sizes, mib_an_hour):
    rate = growth_rate(samples(*sizes))
    assert (rate and round(rate * 3600 / MIB)) == mib_an_hour


def test_a_member_that_is_ahead_is_not_told_to_delete_its_data():
    (finding,) = ClusterState("main", cluster(**AT_REST, c={"revision": 30}), NOW).findings
    assert (finding.code, "remove" in finding.action) == ("diverged", False)


def test_removal_is_advised_only_for_a_member_that_we_found_dead():
    def advice(*others):
        endpoints = [*cluster("abc", "ab", active_peers=["a", "b"]), *others]
        return {f.code: f.action for f in ClusterState("m", endpoints, NOW).findings}["member-down"]

    for url in ("http://c", "http://another-name"):
        assert "member remove c" in advice(Endpoint(url=url, error="connection refused"))
        assert "remove" not in advice(Endpoint(url=url, error="timed out", timed_out=True))
    assert "remove" not in advice()


def test_latency_is_that_of_the_last_minutes_and_of_this_process():
    def after(readings, at, slow, started_at=1):
        tallies = {"fsync": Tally(slow=slow, total=slow + at)}
        return latency.with_reading(
            readings, Reading(at=at, started_at=started_at, tallies=tallies)
        )

    readings, slow_at = (), []
    for at in range(0, 1000, 10):
        readings = after(readings, at, 500 if at < 100 else 550)
        if latency.FSYNC.is_passed(latency.recent(readings).get("fsync", Tally())):
            slow_at.append(at)
    assert (slow_at[0], 300 <= slow_at[-1] <= 400, len(readings) < 8) == (100, True, True)
    assert latency.recent(after(readings, 2000, 0, started_at=1500)) == {}


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        *(
            (url, True)
            for url in ("https://a", "http://127.0.0.2:1", "http://[::1]", "http://localhost")
        ),
        *((url, False) for url in ("http://a", "http://192.0.2.1", "http://localhost.example")),
    ],
)
def test_where_a_password_may_go(url, allowed):
    assert Access(None, None, None, "root", "secret").may_send_password(url) is allowed


def test_history_stays_short_however_often_we_check():
    endpoint, answer = (
        Endpoint(url="a"),
        Answer(version="3", detail=Detail(db_bytes=1, raft_term=1)),
    )
    for now in range(0, 86400, 30):
        endpoint = rules.after_answer(endpoint, answer, now)
    assert 80 < len(endpoint.history) < 100
    assert endpoint.history[-1].at == now


@pytest.mark.parametrize(
    ("values", "diverged"),
    [("111", ""), ("121", "b"), ("12", "ab"), ("123", "abc"), ("11222", "ab")],
)
def test_the_minority_has_diverged(values, diverged):
    hashes = {
        u: Hash(revision=9, compacted=1, value=v) for u, v in zip("abcde", values, strict=False)
    }
    assert by_hash(hashes).diverged == tuple(diverged)


def test_hashes_from_different_compactions_prove_nothing():
    result = by_hash({u: Hash(revision=9, compacted=n, value=n) for n, u in enumerate("ab")})
    assert (result.diverged, bool(result.error)) == ((), True)


def test_discovery_never_leaves_tls():
    (given,) = cluster(asked="a")
    assert Membership([given]).unasked_urls() == ["http://b", "http://c"]
    assert Membership([given.model_copy(update={"url": "https://a"})]).unasked_urls() == []


@given(st.lists(st.booleans(), min_size=1, max_size=5), st.randoms())
def test_any_plan_spares_clean_members_and_takes_the_leader_last(wasteful, random):
    names = "abcde"[: len(wasteful)]
    chosen = [name for name, waste in zip(names, wasteful, strict=True) if waste]
    endpoints = cluster(names, **{name: {"db_bytes": 50 * MIB} for name in chosen})
    random.shuffle(endpoints)
    plan = [(step.action, step.member_id) for step in steps_left(Membership(endpoints), Run())]
    hand_over = [("hand over", "a")] * (len(names) > 1)
    last = [*hand_over, ("defragment", "a")] if "a" in chosen else []
    assert plan == [("defragment", name) for name in chosen if name != "a"] + last


def test_a_member_that_is_catching_up_is_waited_for():
    with pytest.raises(Busy, match="behind"):
        require_safe(Membership(cluster(c={"applied_index": 1})), Run())


@pytest.mark.parametrize(
    ("when", "due"),
    [
        ("05 23:30", True),
        ("06 00:59", True),
        ("06 01:00", False),
        ("06 23:30", False),
        ("05 00:30", False),
    ],
)
def test_a_window_belongs_to_the_day_on_which_it_opens(when, due):
    saturday_night = Maintenance(allow=True, window="23:00-1:00", days="Sat")
    now = datetime.fromisoformat(f"2026-12-{when}").replace(tzinfo=UTC).timestamp()
    assert is_due(saturday_night, Membership(cluster(db_bytes=200 * MIB)), None, now) is due
    assert not is_due(saturday_night, Membership(cluster(db_bytes=90 * MIB)), None, now)
