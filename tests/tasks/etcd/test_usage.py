"""What fills etcd, and what `check` and `maintain` say about it."""

import base64
import json
import os
import random
from contextlib import suppress

import pytest

from tasks.etcd.client import etcd_pb2 as pb
from tasks.etcd.client import scan
from tasks.etcd.client.grpc import Connection
from tasks.etcd.usage import group_of
from tasks.runtime.errors import KubetendError, ServerError
from tasks.runtime.values.objects import CONFIG_MAPS, SECRETS
from tests.support.fleet import invoke
from tests.support.waiting import eventually
from tests.tasks.etcd.members import check, findings
from tests.tasks.etcd.writing import PLAIN, put
from workers.sandbox.servers import ApiServer

GO = ("--yes", "--accept-old-version", "--command-timeout=60s")


@pytest.mark.parametrize(
    ("key", "resource", "namespace"),
    [
        (b"/registry/secrets/shop/tls", "secrets", "shop"),
        (b"/registry/namespaces/shop", "namespaces", None),
        (b"/registry/minions/node.example", "nodes", None),
        (b"/registry/services/specs/shop/web", "services", "shop"),
        (b"/registry/services/endpoints/shop/web", "endpoints", "shop"),
        (b"/registry/cilium.io/ciliumendpoints/shop/web", "ciliumendpoints.cilium.io", "shop"),
        (b"/registry/cilium.io/ciliumnodes/a", "ciliumnodes.cilium.io", None),
        (b"/tenants/a/registry/pods/registry/web", "pods", "registry"),
        (b"/registry/", "(others)", None),
        (b"/calico/ipam/v2/host", "/calico/", None),
        (b"vault/token/s3cret", "vault/", None),
        (b"\xff/a", "\\xff/", None),
        (b"compact_rev_key", "(others)", None),
    ],
)
def test_keys_are_grouped(key, resource, namespace):
    assert group_of(key) == (resource, namespace)


def test_an_object_under_another_prefix_in_a_namespace_called_registry():
    assert group_of(b"/kubernetes.io/pods/registry/web", is_object=True) == ("pods", "registry")


def usage(*args):
    result = invoke("etcd", "usage", *args, "-ojson")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_pages_cover_any_keys_once_at_one_revision_and_count_few(plain, monkeypatch):
    monkeypatch.setattr(scan, "PAGE_KEYS", 2)
    monkeypatch.setattr(scan, "_WIDE", 8)
    choose = random.Random(1)
    keys = {bytes(choose.choices(b"\0/ab\xff", k=choose.randint(1, 6))) for _ in range(400)}
    with Connection(plain.url, PLAIN) as member:
        for key in keys:
            member.call(member.kv.Put, pb.Write(key=key), 60)
        read, counted = [], 0
        for number, page in enumerate(scan._pages(member, 60)):
            read += [entry.key for entry in page.entries]
            counted += page.count
            member.call(member.kv.Put, pb.Write(key=b"\xff\xfflate%d" % number), 60)
    assert read == sorted(keys)
    assert counted < 20 * len(keys), "reading on to the last key would count three times as many"


def test_secrets_that_fill_it_are_named_and_deleting_them_cures_it(member, group, etcd_binaries):
    etcd = member().start("--quota-backend-bytes=8000000").wait()
    api = ApiServer(group, etcd_binaries, etcd, "full", ["--etcd-count-metric-poll-period=1s"])
    api.wait()
    for number in range(150):
        api.kube.create(CONFIG_MAPS, {"metadata": {"name": f"c{number}", "namespace": "default"}})
    value, made = base64.b64encode(b"private-" * 8_000).decode(), []
    with suppress(KubetendError):
        while True:
            metadata = {"generateName": "s", "namespace": "kube-public"}
            made.append(api.kube.create(SECRETS, {"metadata": metadata, "data": {"k": value}}))
    given = ("--endpoint", etcd.url, "--command-timeout=60s")

    measured = usage(*given)
    secrets = measured["resources"][0]
    assert (secrets["resource"], secrets["namespaces"][0]["namespace"]) == (
        "secrets",
        "kube-public",
    )
    assert secrets["keys"] - len(made) in (0, 1), "the refused write may have been applied"
    assert 1 < secrets["bytes"] / (64_000 * secrets["keys"]) < 1.02
    assert measured["namespaces"][0]["namespace"] == "kube-public"
    parts = sum(measured[f"{part}_bytes"] for part in ("live", "history", "free"))
    assert parts == pytest.approx(measured["db_bytes"], rel=0.1)
    table = invoke("etcd", "usage", *given).stdout
    assert table.splitlines()[6].split()[::3] == ["secrets", "kube-public"]
    assert "private-" not in table + json.dumps(measured)

    through = ("--through-api-server", "--kubeconfig", api.kubeconfig)
    # The API server estimates sizes on a timer, so each answer may lag behind the writes.
    eventually(lambda: "MiB secrets" in invoke("etcd", "check", *through, "--window=0s").stdout)
    eventually(lambda: usage(*through)["api_server"]["resources"][0]["resource"] == "secrets")
    eventually(lambda: "\nsecrets " in invoke("etcd", "usage", *through).stdout)

    alarm = findings(check(*given)[1])["alarm"]
    assert "largest resource is secrets" in alarm["message"]
    assert "Deleting works under NOSPACE" in alarm["action"]
    full = invoke("etcd", "maintain", *given, *GO, "--compact")
    assert (full.exit_code, "largest resource is secrets" in full.stderr) == (1, True)
    try:
        for secret in made:
            api.kube.delete(SECRETS, secret)
    except ServerError:  # as the advice warns, if the file happens to grow past the quota
        assert usage(*given)["db_bytes"] >= 8_000_000
        etcd.etcdctl("del", "--prefix", f"/{api.name}/secrets/kube-public/")
    cured = invoke("etcd", "maintain", *given, *GO, "--compact")
    assert cured.exit_code == 0, cured.stderr


def test_maintain_fails_while_history_keeps_it_near_its_quota(member):
    etcd = member().start("--quota-backend-bytes=8000000").wait()
    while "near-quota" not in findings(check("--endpoint", etcd.url, "--no-hashes")[1]):
        assert put(etcd.url, PLAIN, [("k", os.urandom(10_000))] * 30)
    measured = usage("--endpoint", etcd.url)
    assert measured["history_bytes"] > 100 * measured["live_bytes"]
    result = invoke("etcd", "maintain", "--endpoint", etcd.url, *GO)
    assert (result.exit_code, "still fills" in result.stderr) == (1, True), result.stderr
    assert "is history. Run `kubetend etcd maintain --compact`" in result.stderr
    assert invoke("etcd", "maintain", "--endpoint", etcd.url, *GO, "--compact").exit_code == 0
