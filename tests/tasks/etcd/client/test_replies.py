"""Replies that the sandbox's etcd cannot give: newer versions, and servers that are not etcd."""

import json
import os
import threading

import pytest

from tasks.etcd.client import etcd_pb2 as pb
from tests.support.data import recorded
from tests.support.waiting import eventually
from tests.tasks.etcd.members import check, findings, verdict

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


def test_a_version_alone_gives_a_verdict(impostor):
    status, cluster = check("--endpoint", impostor().run("3.6.14").url)
    assert (status, verdict(cluster), cluster["health"]) == (0, "supported", "unknown")
    assert list(findings(cluster)) == ["status-unavailable"]


@pytest.mark.parametrize("recording", RECORDED)
def test_recorded_replies_when_the_status_is_refused(impostor, recording):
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
        assert verdict(cluster) == ("supported" if supported else "unsupported"), setup
        assert (cluster["health"] == "unhealthy") == (setup == "plain full"), setup


def test_the_quota_in_the_status_of_3_6():
    assert pb.MemberStatus.FromString(bytes([12 << 3, 0x80, 0x40])).quota_bytes == 8192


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
    assert (status, verdict(cluster)) == (1, "unknown")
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
        (200, "etcd_mvcc_db_total_size_in_bytes 1e30"),
        (200, {"health": None}),
        (200, "etcd_server_quota_backend_bytes NaN\netcd_server_has_leader {"),
    ],
)
def test_broken_detail_does_not_cost_the_verdict(impostor, reply):
    paths = ["/metrics", "/health"]
    status, cluster = check("--endpoint", impostor(dict.fromkeys(paths, reply)).run("3.6.14").url)
    assert (status, list(findings(cluster))) == (0, ["status-unavailable"])


def test_an_empty_version_is_an_answer(impostor):
    _, cluster = check("--endpoint", impostor().run("").url)
    assert verdict(cluster) == "unsupported"


def test_no_redirect_proxy_or_member_list_leads_elsewhere(impostor, member):
    elsewhere = impostor().run("3.6.14")
    moved = f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere.url}/version\r\n\r\n".encode()
    redirecting = impostor({"/version": lambda handler: handler.wfile.write(moved) and None})
    listing = member().start(f"--advertise-client-urls={elsewhere.url}").wait()
    env = {**os.environ, "http_proxy": elsewhere.url, "no_proxy": "", "NO_PROXY": ""}
    _, cluster = check("--endpoint", redirecting.url, env=env)
    assert "redirects (HTTP 307)" in cluster["endpoints"][0]["error"]
    _, cluster = check("--endpoint", listing.url, env=env)
    assert cluster["endpoints"][0]["members"][0]["client_urls"] == [elsewhere.url]
    assert elsewhere.asked == []


def test_endpoints_are_probed_at_once(impostor):
    all_asked = threading.Barrier(5, timeout=30)

    def version(_handler):
        all_asked.wait()
        return 200, {"etcdserver": "3.6.14"}

    urls = [impostor({"/version": version}).url for _ in range(5)]
    _, cluster = check("--endpoint", ",".join(urls))
    assert [endpoint["url"] for endpoint in cluster["endpoints"]] == urls
    assert verdict(cluster) == "supported"
