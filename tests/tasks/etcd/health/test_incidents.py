"""What people are paged for, staged on real members."""

import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest

from tasks.etcd import checks
from tasks.etcd.client import hashes
from tasks.etcd.health.cluster import ClusterState
from tasks.etcd.settings import Cluster
from tasks.etcd.tasks import CHECK, COMPARE, SYSTEM
from tests.support.fleet import invoke
from tests.support.systems import stored_findings
from tests.support.waiting import eventually
from tests.tasks.etcd.members import NEWER, Member, check, endpoints, findings, start_all
from tests.tasks.etcd.trouble import SlowLink, defragmenting, frozen, hung_disk, slow_disk
from tests.tasks.etcd.writing import PLAIN, Writers, put

GO = ("--yes", "--accept-old-version", "--command-timeout=60s")
SOON = "--command-timeout=1s"


@pytest.fixture(scope="module", params=NEWER)
def program(request):
    return request.param


@pytest.fixture(scope="module")
def shared_trio(shared_group, etcd_binaries, program):
    members = [Member(shared_group, etcd_binaries) for _ in range(3)]
    return start_all(members, program=program, fsync=True)


@pytest.fixture
def trio(shared_trio):
    """All up, with the leader first."""
    eventually(lambda: check(*endpoints(shared_trio), "--no-hashes")[1]["may_lose"] == 1)
    roles = {e["url"]: e["role"] for e in check(*endpoints(shared_trio))[1]["endpoints"]}
    return sorted(shared_trio, key=lambda each: roles[each.url] != "leader")


def fleet_of(make_fleet, members, timeout=30, **cluster):
    clusters = [{"name": "main", "endpoints": [each.url for each in members], **cluster}]
    etcd = {"clusters": clusters, "timeout": timeout}
    return make_fleet(systems=["etcd"], kubeconfig=os.devnull, etcd=etcd)


def fleets_findings(fleet):
    fleet.run(CHECK, "*")
    return {finding.code: finding for finding in stored_findings(fleet, SYSTEM)}


def test_a_member_that_lost_writes(member, program, make_fleet, tmp_path):
    source, old, new = member().start(program=program).wait(), tmp_path / "old", tmp_path / "new"
    for file, count in ((old, 1), (new, 20)):
        assert put(source.url, PLAIN, ((f"/registry/secrets/s{n}", b"v") for n in range(count)))
        assert invoke("etcd", "snapshot", file, "--endpoint", source.url).exit_code == 0
    trio = first, _, behind = [member() for _ in range(3)]
    for each, file in zip(trio, (new, new, old), strict=True):
        each.restore(file, others=trio)
    start_all(trio, program=program)

    for change in (["get", "a"], ["put", "a", "1"], ["compact", "20"]):
        first.etcdctl(*change).check_returncode()
        status, cluster = check(*endpoints(trio), "--no-hashes", "--fail-on=critical")
        diverged = findings(cluster)["diverged"]
        assert (status, diverged["endpoints"]) == (1, [behind.url]), change
        assert f"{behind.name} has lost writes" in diverged["message"]
    with Writers([first], PLAIN, every=0.01):
        assert "diverged" in findings(check(*endpoints(trio), "--no-hashes")[1])
    assert fleets_findings(fleet_of(make_fleet, trio))["diverged"].severity == "critical"

    saved = tmp_path / "saved"
    refused = invoke("etcd", "maintain", *endpoints(trio[::-1]), *GO, "--snapshot", saved)
    assert (refused.exit_code, "has diverged" in refused.stderr) == (1, True)
    assert b"/registry/secrets/s19" in saved.read_bytes(), "it is from the majority"


def test_members_under_load_never_seem_diverged(trio):
    cluster = Cluster(name="c", endpoints=[each.url for each in trio])
    with Writers(trio, PLAIN, every=0.001):
        for _ in range(5):
            asked = checks.ask_all(cluster, PLAIN, 60, discover=False)
            assert "diverged" not in {
                finding.code for finding in ClusterState("c", asked, 0).findings
            }
        assert check(*endpoints(trio))[1]["hashes_compared"]


@pytest.mark.parametrize("stall", [frozen, defragmenting, hung_disk])
def test_a_stalled_voter_is_busy_and_may_not_be_counted_on(trio, stall, make_fleet):
    stalled = trio[2]
    with stall(stalled):

        def once_the_others_answer_in_time():
            status, cluster = check(*endpoints(trio), SOON, "--fail-on=error", "--no-hashes")
            return [e["reads"] for e in cluster["endpoints"][:2]] == [True] * 2 and (
                status,
                cluster,
            )

        status, cluster = eventually(once_the_others_answer_in_time)
        in_the_fleet = fleets_findings(fleet_of(make_fleet, trio, timeout=1))
    down = findings(cluster)["member-down"]
    assert (status, cluster["may_lose"], down["severity"]) == (1, 0, "error")
    assert f"read: {stalled.name}. 2 of 3 voters are up; one more loss" in down["message"]
    assert "remove" not in json.dumps(cluster["findings"])
    assert in_the_fleet["member-down"].severity == "error"


def test_a_voter_that_was_not_asked_is_not_called_up(trio):
    _, cluster = check("--endpoint", trio[0].url)
    assert (cluster["health"] != "healthy", cluster["may_lose"]) == (True, None)


def test_no_member_answering_is_critical(member, dead_port, certificates):
    alone = member(certificates).start().wait()
    with frozen(alone):
        urls = f"{alone.url},127.0.0.1:{dead_port}"
        status, cluster = check(
            "--endpoint", urls, *certificates.flags(), SOON, "--fail-on=critical"
        )
    assert (status, cluster["health"]) == (1, "unhealthy")
    assert cluster["findings"][0]["id"] == "unreachable"
    assert "though it connected" in cluster["endpoints"][0]["error"]


def test_a_slow_disk_is_found_while_it_is_slow(trio, make_fleet):
    def slow():
        found = check(*endpoints(trio), "--no-hashes")[1]["findings"]
        return [url for each in found if each["id"] == "slow-disk" for url in each["endpoints"]]

    fleet = fleet_of(make_fleet, trio)
    assert "slow-disk" not in fleets_findings(fleet)
    with slow_disk(trio[2], 0.1):
        assert trio[2].url in slow(), "although nobody writes"
    assert "slow-disk" in fleets_findings(fleet), "the fleet looks back to its last check"
    eventually(lambda: not slow())


def test_slow_applies(member, program):
    etcd = member().start("--experimental-warning-apply-duration=1ns", program=program).wait()
    assert etcd.name in findings(check("--endpoint", etcd.url)[1])["slow-applies"]["message"]


def test_a_slow_peer(member, program):
    trio = near, _, far = [member() for _ in range(3)]
    listen = f"--listen-peer-urls={far.peer}"
    with SlowLink(int(far.peer.rpartition(":")[2]), 1.2) as link:
        far.peer = link.url
        for each in trio:
            each.start(*[listen] * (each is far), others=trio, program=program)
        near.wait()
        seen = [checks.Endpoint(url=near.url)]

        def finding():
            seen[0] = checks.ask(seen[0], PLAIN, 60)
            return [f.message for f in ClusterState("c", seen, 0).findings if f.code == "slow-peer"]

        (message,) = eventually(finding, every=0.5)
    assert f"from {near.name} to {far.name}" in message


def test_frequent_elections(trio):
    ids = [each["member_id"] for each in check(*endpoints(trio))[1]["endpoints"]]
    for turn in range(4):
        trio[turn % 2].etcdctl("move-leader", ids[1 - turn % 2]).check_returncode()
    assert "leader-flapping" in findings(check(*endpoints(trio))[1])


def test_hashes_are_taken_one_at_a_time(trio, monkeypatch):
    events, real = [], hashes._hash

    def watched(*args):
        events.append("begins")
        taken = real(*args)
        events.append("ends")
        return taken

    monkeypatch.setattr(hashes, "_hash", watched)
    assert check(*endpoints(trio))[1]["hashes_compared"]
    assert events == ["begins", "ends"] * 3


def test_the_fleet_hashes_only_in_the_window(trio, make_fleet):
    def hashed(hours):
        times = (datetime.now(UTC) + timedelta(hours=hours + edge) for edge in (-1, 1))
        window = "-".join(f"{time:%H:%M}" for time in times)
        fleet = fleet_of(make_fleet, trio, maintenance={"window": window})
        fleet.run(CHECK, "*")
        return fleet, bool(fleet.runtime.snapshots("etcd-hashes").all())

    assert hashed(0)[1]
    fleet, outside = hashed(3)
    assert not outside
    assert fleet.run(COMPARE, "main").message == "0 members diverged", "unless it is asked to"


def test_a_restart_after_a_compaction_does_not_stop_maintain(trio):
    for _ in range(2):
        assert put(trio[0].url, PLAIN, [("k", b"1"), ("k", b"2")])
        trio[0].etcdctl("del", "k").check_returncode()
        revision = re.search(r'"revision":(\d+)', trio[0].etcdctl("get", "k", "-wjson").stdout)[1]
        trio[0].etcdctl("compact", "--physical", revision).check_returncode()
    trio[2].process.stop()
    trio[2].process.start()
    trio[2].wait()
    for order in (trio, trio[::-1]):
        result = invoke("etcd", "maintain", *endpoints(order), *GO, "--dry-run", "-ojson")
        assert result.exit_code == 0, result.stderr
        assert "their data agrees" in result.stdout


def test_a_password_needs_tls_to_leave_this_host(member, monkeypatch):
    etcd = member().start().wait().enable_auth("secret")
    monkeypatch.setattr("tasks.etcd.client.access._is_local", lambda _host: False)
    given = ("--endpoint", etcd.url, "--user=root:secret")
    assert "in the clear" in findings(check(*given)[1])["login-failed"]["message"]
    assert "login-failed" not in findings(check(*given, "--insecure-transport")[1])
