"""`etcd check --endpoint` against real etcd. Redis and Kubernetes are unreachable throughout."""

import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.fleet import invoke
from tests.support.waiting import eventually
from tests.tasks.etcd.members import (
    EVERY_ETCD,
    NEWER,
    Certificates,
    check,
    endpoints,
    findings,
    start_all,
    verdict,
)
from tests.tasks.etcd.writing import fill


def test_a_plain_member(plain):
    status, cluster = check("--endpoint", plain.address)
    (endpoint,) = cluster["endpoints"]
    _, member_id, version, *_ = plain.etcdctl("endpoint", "status").stdout.split(", ")
    assert (status, verdict(cluster)) == (1, "unsupported")
    assert (endpoint["url"], endpoint["version"]) == (plain.url, version)
    assert (endpoint["member_id"], endpoint["has_leader"]) == (member_id, True)
    assert 0 < endpoint["db_bytes"] < endpoint["quota_bytes"] == 2 * 2**30
    assert list(findings(cluster)) == [
        "feature-unsupported",
        "below-production-minimum",
        "defragmentation-corruption",
        "end-of-life",
    ]


def test_the_table_says_what_to_do(plain, dead_port):
    result = invoke("etcd", "check", "--endpoint", f"{plain.url},127.0.0.1:{dead_port}")
    headline, _, _, *rows = result.stdout.splitlines()
    assert headline == f"command-line: degraded; the leader is {plain.name}; its only voter is up"
    assert rows[0].split()[:5] == [plain.name, plain.url, "3.4.16", "leader", "0"]
    assert rows[1].split()[:4] == ["-", f"http://127.0.0.1:{dead_port}", "-", "silent"]
    assert "No answer: connection refused." in result.stdout
    assert "then restart the API servers" in result.stdout


def test_mutual_tls_from_flags_and_from_etcdctls_variables(mutual, certificates):
    cert, key = certificates.client
    given = {"ENDPOINTS": mutual.address, "CACERT": certificates.ca, "CERT": cert, "KEY": key}
    variables = {**os.environ, **{f"ETCDCTL_{name}": str(v) for name, v in given.items()}}
    for _, cluster in (
        check("--endpoint", mutual.address, *certificates.flags()),
        check("--endpoint", mutual.url, *certificates.flags()[2:], "--insecure-skip-tls-verify"),
        check(env=variables),
    ):
        (endpoint,) = cluster["endpoints"]
        assert (endpoint["url"], endpoint["has_leader"]) == (mutual.url, True)


def test_tls_mistakes_give_unknown_with_the_cause(mutual, plain, certificates, tmp_path):
    stranger = Certificates(tmp_path / "stranger")
    for url, flags, cause in [
        (mutual.url, stranger.flags(), "its certificate is not trusted"),
        (mutual.url, [], "its certificate is not trusted"),
        (mutual.url, ["--cacert", certificates.ca], "client certificate"),
        (mutual.url, certificates.flags(stranger.client), "client certificate"),
        (mutual.url.replace("127.0.0.1", "localhost"), certificates.flags(), "Hostname mismatch"),
        (mutual.address, [], "https://"),
        (plain.address, certificates.flags(), "http://"),
    ]:
        status, cluster = check("--endpoint", url, *flags)
        assert (status, verdict(cluster)) == (1, "unknown")
        assert cause in cluster["endpoints"][0]["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_ca_as_windows_saves_it(mutual, certificates, tmp_path, encoding):
    ca = tmp_path / "ca.crt"
    ca.write_text(f"# Zoë's CA\n{certificates.ca.read_text()}", encoding, newline="\r\n")
    _, cluster = check("--endpoint", mutual.url, *certificates.flags(), "--cacert", ca)
    assert cluster["endpoints"][0]["error"] is None


def test_auth_with_mutual_tls(member, certificates):
    etcd = member(certificates).start().wait().enable_auth("s3:cr et")
    assert etcd.etcdctl("get", "key").returncode != 0

    def logged_in_as(user, pair=None):
        _, cluster = check("--endpoint", etcd.url, *certificates.flags(pair), "--user", user)
        assert verdict(cluster) == "unsupported"
        assert cluster["endpoints"][0]["has_leader"] is True
        assert "cr et" not in str(cluster)
        return findings(cluster)

    assert not {"login-failed", "status-unavailable"} & logged_in_as("root:s3:cr et").keys()
    assert "rejects the password" in logged_in_as("root:cr et")["login-failed"]["message"]
    with_a_name = logged_in_as("root:s3:cr et", certificates.named_client)
    assert not {"login-failed", "status-unavailable"} & with_a_name.keys()


def test_a_user_is_harmless_with_auth_off(plain):
    _, cluster = check("--endpoint", plain.url, "--user", "root", "--password", "unused")
    assert "login-failed" not in findings(cluster)


def test_before_with_and_after_quorum(member):
    first, second = member(), member()
    first.start(others=[second])

    def cause():
        _, cluster = check("--endpoint", first.url, "--command-timeout", "300ms")
        assert verdict(cluster) == "unknown"
        return cluster["endpoints"][0]["error"]

    eventually(lambda: "never had quorum" in cause())

    second.start(others=[first]).wait()
    first.wait()
    assert second.url in findings(check("--endpoint", first.url)[1])["unchecked-member"]["message"]
    _, whole = check("--endpoint", first.url, "--endpoint", second.url)
    assert not {"unchecked-member", "cluster-id-mismatch"} & findings(whole).keys()

    second.process.kill()
    eventually(lambda: "no-leader" in findings(check("--endpoint", first.url)[1]))
    _, cluster = check("--endpoint", first.url)
    assert verdict(cluster) == "unsupported"
    assert "unhealthy" not in findings(cluster)


def test_endpoints_of_two_clusters(plain, mutual, certificates):
    _, cluster = check("--endpoint", f"{plain.url},{mutual.url}", *certificates.flags())
    assert cluster["findings"][0]["id"] == "cluster-id-mismatch"


def test_a_nospace_alarm_names_its_member_and_the_step_that_is_left(member):
    etcd = member().start("--quota-backend-bytes=4000000", "--enable-grpc-gateway=false").wait()
    fill(etcd, size=10_000)  # small values leave few free pages, so defragmenting cannot help
    status, cluster = check("--endpoint", etcd.url, "--fail-on", "critical")
    (endpoint,) = cluster["endpoints"]
    assert (status, cluster["health"], endpoint["alarms"]) == (1, "unhealthy", ["NOSPACE"])
    assert endpoint["quota_bytes"] == 4_000_000
    assert f"raised by {etcd.name}" in findings(cluster)["alarm"]["message"]
    assert "--compact" in findings(cluster)["alarm"]["action"]

    etcd.etcdctl("compact", "--physical", str(endpoint["revision"])).check_returncode()
    etcd.etcdctl("defrag").check_returncode()
    assert "Only the disarm" in findings(check("--endpoint", etcd.url)[1])["alarm"]["action"]


def test_fail_on_tells_advice_from_trouble(mutual, certificates):
    given = ["--endpoint", mutual.url, *certificates.flags()]
    assert [check(*given, *more)[0] for more in ([], ["--fail-on", "error"])] == [1, 0]
    assert check(*given)[1]["health"] == "healthy"


@pytest.mark.parametrize("program", NEWER)
def test_a_port_that_speaks_only_grpc(member, certificates, program):
    etcd = member(certificates).start(program=program, grpc_only=True).wait().enable_auth("s")
    _, cluster = check("--endpoint", etcd.url, *certificates.flags(), "--user", "root:s")
    assert (verdict(cluster), cluster["health"]) == ("supported", "healthy")
    assert cluster["features"]["RangeStream"] == "unsupported"
    assert "feature-unsupported" not in findings(cluster)


def test_certificates_that_are_about_to_expire(member, tmp_path):
    soon = Certificates(tmp_path / "soon", not_after=datetime.now(UTC) + timedelta(days=1))
    etcd = member(soon).start().wait()
    for flags in (soon.flags(), [*soon.flags()[2:], "--insecure-skip-tls-verify"]):
        _, cluster = check("--endpoint", etcd.url, *flags)
        expiring = [f["message"] for f in cluster["findings"] if f["id"] == "certificate-expiring"]
        assert [message.split()[1] for message in expiring] == ["server's", "client"]


@pytest.mark.parametrize("program", EVERY_ETCD)
def test_three_members_with_a_learner_a_loss_and_diverged_data(member, program):
    trio = first, _, last = start_all([member() for _ in range(3)], program=program)
    first.etcdctl("put", "mode", "first-value").check_returncode()
    _, cluster = check("--endpoint", first.url, "--cluster")
    assert (cluster["health"], cluster["may_lose"], cluster["hashes_compared"]) == (
        "healthy",
        1,
        True,
    )
    assert sorted(e["role"] for e in cluster["endpoints"]) == ["follower", "follower", "leader"]

    learner = member()
    add = ["member", "add", learner.name, "--learner", f"--peer-urls={learner.peer}"]
    eventually(lambda: first.etcdctl(*add).returncode == 0, every=0.5)
    assert "learner-not-started" in findings(check(*endpoints(trio))[1])
    learner.start("--initial-cluster-state=existing", others=trio, program=program)

    def about_the_learner():
        _, cluster = check(*endpoints([*trio, learner]), "--command-timeout=2s")
        return findings(cluster).get("learner-not-promoted", {"message": ""})["message"]

    eventually(lambda: "has caught up" in about_the_learner(), every=0.5)

    last.process.stop()
    eventually(lambda: "member-down" in findings(check("--endpoint", first.url)[1]))
    eventually(lambda: check(*endpoints(trio))[1]["may_lose"] == 0)
    down = findings(check(*endpoints(trio))[1])["member-down"]
    assert down["severity"] == "error"
    assert f"{last.name}. 2 of 3 voters are up; one more loss ends quorum" in down["message"]
    refused = invoke("etcd", "maintain", *endpoints(trio), "--yes", "--accept-old-version")
    assert (refused.exit_code, "Every voter must be up" in refused.stderr) == (1, True)

    last.database.write_bytes(last.database.read_bytes().replace(b"first-value", b"other-value"))
    last.process.start()
    last.wait()
    status, cluster = check(*endpoints(trio), "--fail-on=critical")
    assert (status, findings(cluster)["diverged"]["endpoints"]) == (1, [last.url])
    assert "diverged" not in findings(check(*endpoints(trio), "--no-hashes")[1])
    refused = invoke("etcd", "maintain", *endpoints(trio), "--yes", "--accept-old-version")
    assert refused.exit_code == 1
    assert "has diverged" in refused.stderr
    assert "Nothing was changed" in refused.stderr


@pytest.mark.parametrize("program", EVERY_ETCD)
def test_a_release_is_read_in_full_with_auth_on(member, program):
    etcd = member().start(program=program).wait().enable_auth("secret")
    printed = subprocess.check_output([etcd.process.argv[0], "--version"], text=True)
    _, cluster = check("--endpoint", etcd.url, "--user", "root:secret")
    (endpoint,) = cluster["endpoints"]
    assert f"etcd Version: {endpoint['version']}\n" in printed
    assert (endpoint["has_leader"], len(endpoint["members"])) == (True, 1)
    assert not {"login-failed", "status-unavailable"} & findings(cluster).keys()
