"""`etcd check --endpoint` against real etcd. Redis and Kubernetes are unreachable throughout."""

import os
import subprocess

import pytest

from tests.support.fleet import invoke
from tests.support.waiting import eventually
from tests.tasks.etcd.members import FEATURE, Certificates, check, findings

OTHER_ETCDS = [path for path in os.environ.get("KUBETEND_TEST_ETCD", "").split(os.pathsep) if path]


def test_a_plain_member(plain):
    status, cluster = check("--endpoint", plain.address)
    (endpoint,) = cluster["endpoints"]
    _, member_id, version, *_ = plain.etcdctl("endpoint", "status").stdout.split(", ")
    assert (status, cluster["features"]) == (1, {FEATURE: "unsupported"})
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
    rows = [line.split()[1:4] for line in result.stdout.splitlines()[1:3]]
    assert rows[0] == [plain.url, "3.4.16", "unsupported"]
    assert rows[1] == [f"http://127.0.0.1:{dead_port}", "-", "unknown"]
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
        assert (status, cluster["features"]) == (1, {FEATURE: "unknown"})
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
        assert cluster["features"] == {FEATURE: "unsupported"}
        assert cluster["endpoints"][0]["has_leader"] is True
        assert "cr et" not in str(cluster)
        return findings(cluster)

    assert not {"login-failed", "status-unavailable"} & logged_in_as("root:s3:cr et").keys()
    assert "rejects the password" in logged_in_as("root:cr et")["login-failed"]["message"]
    with_a_name = logged_in_as("root:s3:cr et", certificates.named_client)
    assert "CommonName" in with_a_name["status-unavailable"]["message"]


def test_a_user_is_harmless_with_auth_off(plain):
    _, cluster = check("--endpoint", plain.url, "--user", "root", "--password", "unused")
    assert "login-failed" not in findings(cluster)


def test_before_with_and_after_quorum(member):
    first, second = member(), member()
    first.start(others=[second])

    def cause():
        _, cluster = check("--endpoint", first.url, "--command-timeout", "300ms")
        assert cluster["features"] == {FEATURE: "unknown"}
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
    assert cluster["features"] == {FEATURE: "unsupported"}
    assert "unhealthy" not in findings(cluster)


def test_endpoints_of_two_clusters(plain, mutual, certificates):
    _, cluster = check("--endpoint", f"{plain.url},{mutual.url}", *certificates.flags())
    assert cluster["findings"][0]["id"] == "cluster-id-mismatch"


@pytest.mark.parametrize(("gateway", "finding"), [("true", "alarm"), ("false", "unhealthy")])
def test_a_nospace_alarm(member, gateway, finding):
    etcd = member().start("--quota-backend-bytes=400000", f"--enable-grpc-gateway={gateway}").wait()
    eventually(lambda: "space exceeded" in etcd.etcdctl("put", "k", stdin="x" * 100_000).stderr)
    _, cluster = check("--endpoint", etcd.url)
    (endpoint,) = cluster["endpoints"]
    assert findings(cluster)[finding]["severity"] == "critical"
    assert endpoint["alarms"] == (["NOSPACE"] if gateway == "true" else [])
    assert endpoint["quota_bytes"] == 400_000
    assert ("near-quota" in findings(cluster)) == (endpoint["db_bytes"] >= 320_000)


@pytest.mark.parametrize("program", [None, *OTHER_ETCDS])
def test_a_release_is_read_in_full_with_auth_on(member, program):
    etcd = member().start(program=program).wait().enable_auth("secret")
    printed = subprocess.check_output([etcd.process.argv[0], "--version"], text=True)
    _, cluster = check("--endpoint", etcd.url, "--user", "root:secret")
    (endpoint,) = cluster["endpoints"]
    assert f"etcd Version: {endpoint['version']}\n" in printed
    assert (endpoint["has_leader"], len(endpoint["members"])) == (True, 1)
    assert not {"login-failed", "status-unavailable"} & findings(cluster).keys()
