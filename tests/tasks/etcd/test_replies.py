"""Replies that the sandbox's etcd cannot give: newer versions, and servers that are not etcd."""

import json
import os
import threading

import pytest

from tests.support.data import recorded
from tests.support.waiting import eventually
from tests.tasks.etcd.members import FEATURE, check, findings

STATUS = "/v3/maintenance/status"
HEALTHY = {"header": {"cluster_id": str(2**64 - 1), "member_id": "10"}, "leader": "10"}

RECORDED = recorded(
    "cases/etcd-replies",
    lambda folder: {p.stem: (p.stem, json.loads(p.read_text())) for p in sorted(folder.iterdir())},
)


def stream(head, chunk, pause):
    def reply(handler):
        handler.wfile.write(head)
        while not handler.server.closing.wait(pause):
            handler.wfile.write(chunk)

    return reply


def test_a_current_member_is_clean(impostor):
    server = impostor({STATUS: (200, {**HEALTHY, "dbSize": "4096", "dbSizeQuota": "8192"})})
    status, cluster = check("--endpoint", server.run("3.6.14").url)
    (endpoint,) = cluster["endpoints"]
    assert (status, cluster["features"], cluster["findings"]) == (0, {FEATURE: "supported"}, [])
    assert (endpoint["cluster_id"], endpoint["quota_bytes"]) == ("f" * 16, 8192)


@pytest.mark.parametrize("recording", RECORDED)
def test_recorded_replies(impostor, recording):
    version, replies = recording
    setups = {}
    for label, reply in replies.items():
        setup, _, path = label.rpartition(" ")
        if reply["status"] and isinstance(reply["body"], str):
            setups.setdefault(setup.strip(), {})[path] = reply["status"], reply["body"]
    setups.pop("plain metricsport", None)  # not a client port
    usual = 200, {"etcdserver": version}  # most set-ups did not record it again
    release = tuple(map(int, version.split(".")))
    supported = (3, 4, 31) <= release < (3, 5, 0) or release >= (3, 5, 13)
    for setup, paths in setups.items():
        _, cluster = check("--endpoint", impostor({"/version": usual, **paths}).url)
        assert cluster["features"] == {FEATURE: "supported" if supported else "unsupported"}, setup
        found = findings(cluster)
        assert ("alarm" in found) == (setup == "plain full")
        assert ("status-unavailable" in found) == (paths.get(STATUS, [404])[0] != 200)
        assert not {"unhealthy", "no-leader"} & found.keys()


def test_a_status_that_needs_root_is_read_with_the_token(impostor):
    def log_in(handler):
        assert json.loads(handler.body) == {"name": "root", "password": "a:b"}
        return 200, {"token": "abc.1"}

    def status(handler):
        allowed = handler.headers["Authorization"] == "abc.1"
        return (200, HEALTHY) if allowed else (403, {"message": "etcdserver: permission denied"})

    url = impostor({"/v3/auth/authenticate": log_in, STATUS: status}).run("3.6.14").url
    variables = {**os.environ, "ETCDCTL_USER": "root", "ETCDCTL_PASSWORD": "a:b"}
    assert check("--endpoint", url, env=variables)[1]["findings"] == []
    status, anonymous = check("--endpoint", url)
    assert status == 0
    assert "permission denied" in findings(anonymous)["status-unavailable"]["message"]


def test_an_error_page_that_repeats_the_password_is_not_quoted(impostor):
    server = impostor({"/v3/auth/authenticate": lambda handler: (400, handler.body.decode())})
    _, cluster = check("--endpoint", server.run("3.6.14").url, "--user", "root:hunter2")
    assert "login-failed" in findings(cluster)
    assert "hunter2" not in str(cluster)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, "<html>Welcome</html>"), "HTML instead of etcd's JSON"),
        ((502, "<html>Bad gateway</html>"), "HTTP 502: an HTML page"),
        ((404, "404 page not found\n"), "HTTP 404: 404 page not found"),
        ((200, ""), "instead of etcd's JSON"),
        ((200, [1]), "instead of etcd's JSON"),
        ((200, "[" * 50_000), "instead of etcd's JSON"),
        ((200, {"etcdserver": 3.5}), "instead of etcd's JSON"),
        ((200, {"major": "1", "minor": "34"}), "instead of etcd's JSON"),
        (stream(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 8192, 0), "longer than 64 KiB"),
        (stream(b"SSH-2.0-OpenSSH\r\n", b"", 1), "not valid HTTP"),
        (lambda _handler: None, "closed the connection"),
    ],
)
def test_what_is_not_etcd_gives_unknown_with_the_cause(impostor, reply, cause):
    status, cluster = check("--endpoint", impostor({"/version": reply}).url)
    assert (status, cluster["features"]) == (1, {FEATURE: "unknown"})
    assert cause in findings(cluster)["no-answer"]["message"]


@pytest.mark.parametrize(
    "reply",
    [
        stream(b"", b"", 1),
        stream(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x", 0.02),
        stream(b"HTTP/1.1 200 OK\r\n\r\n", b" ", 0.02),
    ],
    ids=["silent", "endless header", "endless body"],
)
def test_a_slow_server_is_cut_off_and_leaves_no_thread(impostor, reply):
    _, cluster = check("--endpoint", impostor({"/version": reply}).url, "--command-timeout=200ms")
    assert "timed out after 0.2 s" in cluster["endpoints"][0]["error"]
    eventually(lambda: "etcd" not in {thread.name for thread in threading.enumerate()})


@pytest.mark.parametrize(
    "reply",
    [
        (200, {**HEALTHY, "dbSize": "9" * 30}),
        (200, {"header": None}),
        (200, "etcd_server_quota_backend_bytes NaN\netcd_server_has_leader {"),
    ],
)
def test_broken_detail_does_not_cost_the_verdict(impostor, reply):
    paths = [STATUS, "/metrics", "/health", "/v3/cluster/member/list"]
    status, cluster = check("--endpoint", impostor(dict.fromkeys(paths, reply)).run("3.6.14").url)
    assert (status, list(findings(cluster))) == (0, ["status-unavailable"])


def test_an_empty_version_is_an_answer(impostor):
    _, cluster = check("--endpoint", impostor().run("").url)
    assert cluster["features"] == {FEATURE: "unsupported"}


def test_no_redirect_proxy_or_member_list_leads_elsewhere(impostor):
    elsewhere = impostor().run("3.6.14")
    moved = f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere.url}/version\r\n\r\n".encode()
    redirecting = impostor({"/version": lambda handler: handler.wfile.write(moved) and None})
    members = {"members": [{"ID": "11", "clientURLs": [elsewhere.url]}]}
    listing = impostor({STATUS: (200, HEALTHY), "/v3/cluster/member/list": (200, members)})
    env = {**os.environ, "http_proxy": elsewhere.url, "no_proxy": "", "NO_PROXY": ""}
    _, cluster = check("--endpoint", redirecting.url, env=env)
    assert "redirects (HTTP 307)" in cluster["endpoints"][0]["error"]
    _, cluster = check("--endpoint", listing.run("3.6.14").url, env=env)
    assert elsewhere.url in findings(cluster)["unchecked-member"]["message"]
    assert elsewhere.asked == []


def test_endpoints_are_probed_at_once(impostor):
    all_asked = threading.Barrier(5, timeout=30)

    def version(_handler):
        all_asked.wait()
        return 200, {"etcdserver": "3.6.14"}

    urls = [impostor({"/version": version}).url for _ in range(5)]
    _, cluster = check("--endpoint", ",".join(urls))
    assert [endpoint["url"] for endpoint in cluster["endpoints"]] == urls
    assert cluster["features"] == {FEATURE: "supported"}
