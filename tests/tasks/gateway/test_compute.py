"""Computed statuses, the audit, and the live check, against the real API server."""

import json

import pytest

from tasks.gateway import triggers
from tasks.gateway.tasks import AUDIT, COMPUTE, RECONCILE
from tasks.runtime.objects import SECRETS, SERVICES
from tasks.runtime.system import Change
from tests.support.certificates import pair, secret_body
from tests.support.waiting import eventually
from tests.tasks.gateway.builders import OURS, THEIRS, condition, entry, stored, verdict
from tests.tasks.gateway.conftest import BACKENDS

COMPUTING = {"controllers": [], "compute": [OURS]}
HTTPS = [
    {"name": "tls", "port": 443, "protocol": "HTTPS", "tls": {"certificateRefs": [{"name": "tls"}]}}
]


@pytest.fixture(autouse=True)
def _class(cluster):
    cluster.create("GatewayClass")


def reasons(holder):
    return {each["type"]: each["reason"] for each in holder["conditions"]}


def add(cluster, resource, name, **body):
    metadata = {"name": name, "namespace": cluster.namespace}
    return cluster.kube.create(resource, {"metadata": metadata, **body})


def test_computed_and_published_statuses_join_rest_and_outlive_redis(make_rig, cluster, own_redis):
    rig = make_rig(COMPUTING, redis_url=own_redis.url)
    gateway, route = cluster.create("Gateway", "edge"), cluster.create(**BACKENDS)
    rig.resync()
    assert reasons(cluster.status(route, "parents")[0])["ResolvedRefs"] == "BackendNotFound"
    programmed = {"conditions": [condition("Programmed")], "addresses": [{"value": "192.0.2.1"}]}
    rig.publish(verdict(gateway, **programmed), complete=True)
    before = cluster.read(gateway), cluster.read(route)
    assert list(reasons(before[0]["status"]).items()) >= [("Accepted", "Accepted")]
    assert reasons(before[0]["status"])["Programmed"] == "Ok"
    assert before[0]["status"]["listeners"][0]["attachedRoutes"] == 1
    assert rig.resync() == {}
    assert rig.fleet.invoke("gateway", "status").exit_code == 0

    own_redis.client.flushall()
    rig.lead()
    rig.publish(verdict(gateway, **programmed), complete=True)  # before anything is computed
    assert (cluster.read(gateway), cluster.read(route)) == before
    own_redis.client.flushall()
    rig.lead()
    assert rig.resync() == {}
    rig.see(cluster.overwrite(route, parents=[]))
    assert reasons(cluster.status(route, "parents")[0])["Accepted"] == "Accepted"

    cluster.delete(gateway)
    rig.resync()
    assert cluster.status(route, "parents") == []


def test_only_what_matters_asks_for_a_computation(make_rig, cluster):
    rig, seen = make_rig(COMPUTING), {}
    cluster.create("Gateway", "edge")
    route = cluster.create(**BACKENDS)
    triggers.on_specs(COMPUTE, seen, rig.runtime, [Change("ADDED", route)])
    assert str(rig.drain()["web"]) == "done: written"
    triggers.on_specs(COMPUTE, seen, rig.runtime, [Change("MODIFIED", cluster.read(route))])
    other, web = (add(cluster, SERVICES, n, spec={"ports": [{"port": 80}]}) for n in ("db", "web"))
    triggers.on_referenced(COMPUTE, rig.runtime, [Change("ADDED", other)])
    assert not rig.fleet.messages
    triggers.on_referenced(COMPUTE, rig.runtime, [Change("ADDED", web)])
    rig.drain()
    assert reasons(cluster.status(route, "parents")[0])["ResolvedRefs"] == "ResolvedRefs"


def test_a_fleet_computes_on_every_change(make_fleet, cluster):
    make_fleet(systems=["gateway"], gateway=COMPUTING).start()
    cluster.create("Gateway", "edge")
    route = cluster.create(**BACKENDS)

    def resolved():
        return [reasons(each)["ResolvedRefs"] for each in cluster.status(route, "parents") or []]

    eventually(lambda: resolved() == ["BackendNotFound"])
    add(cluster, SERVICES, "web", spec={"ports": [{"port": 80}]})
    eventually(lambda: resolved() == ["ResolvedRefs"])


@pytest.mark.parametrize(
    ("reads", "code", "reason"),
    [(False, "not-checked", "Pending"), (True, "certificate-expiry", "ResolvedRefs")],
)
def test_secrets_are_a_choice_and_never_reach_redis(
    make_rig, cluster, own_redis, reads, code, reason
):
    rig = make_rig({**COMPUTING, "audit": True, "read_secrets": reads}, redis_url=own_redis.url)
    secret = add(cluster, SECRETS, "tls", **secret_body(*pair("shop.example", days=2)))
    gateway = cluster.create("Gateway", "edge", listeners=HTTPS)
    cluster.create(parentRefs=[{"name": "edgy"}])
    rig.resync()
    assert reasons(cluster.status(gateway, "listeners")[0])["ResolvedRefs"] == reason
    assert {f.code for f in rig.fleet.run(AUDIT, "*").findings} >= {code, "no-parent"}
    redis = own_redis.client
    kept = str([redis.hgetall(key) for key in redis.scan_iter(_type="hash")])
    assert secret["data"]["tls.key"][40:80] not in kept
    off = make_rig(redis_url=own_redis.url, redis_prefix=rig.runtime.settings.redis_prefix)
    off.resync()
    assert off.runtime.findings.keys(AUDIT.name) == []


def test_a_live_check_compares_with_the_controllers_status(rig, cluster):
    cluster.create("Gateway", "edge")
    _, stale, wrong = (cluster.create(name=name, **BACKENDS) for name in ("a", "b", "c"))
    cluster.edit(cluster.overwrite(stale, parents=[entry()]))
    cluster.overwrite(wrong, parents=[entry(stored(), stored("ResolvedRefs"))])
    result = rig.fleet.invoke("gateway", "check", "-o", "json")
    found = {(f["subject"][-2:], f["code"]) for f in json.loads(result.stdout)["findings"]}
    assert found >= {("/a", "status-absent"), ("/b", "status-stale"), ("/c", "status-differs")}
    assert result.exit_code == 1


def test_files_over_the_cluster_show_what_a_change_takes_and_breaks(rig, cluster):
    gateway = cluster.create("Gateway", "edge")
    cluster.create(hostnames=["shop.example"], **BACKENDS)
    cluster.create(name="broken", parentRefs=[{"name": "gone"}])
    add(cluster, SERVICES, "web", spec={"ports": [{"port": 80}]})

    def after(obj):
        flags = ["-f", "-", "--live", "-n", cluster.namespace, "-o", "json"]
        result = rig.fleet.invoke("gateway", "check", *flags, stdin=json.dumps(obj))
        found = json.loads(result.stdout)["findings"]
        return result.exit_code, {f["code"] for f in found if f["severity"] != "info"}

    rule = {"matches": [{"path": {"value": "/cart"}}], **BACKENDS["rules"][0]}
    spec = {**BACKENDS, "hostnames": ["shop.example"], "rules": [rule]}
    assert after({"kind": "HTTPRoute", "metadata": {"name": "a"}, "spec": spec}) == (
        0,
        {"takeover"},
    )
    gateway["spec"]["listeners"][0]["hostname"] = "other.example"
    assert after(gateway) == (1, {"not-accepted", "traffic-lost"})
    traced = json.loads(rig.fleet.invoke("gateway", "trace", "shop.example", "-o", "json").stdout)
    assert (traced["status"], "no ready endpoint" in traced["notes"][0]) == (200, True)


def test_an_entry_goes_when_its_parent_is_anothers(make_rig, cluster):
    rig, route = make_rig({"controllers": [THEIRS]}), cluster.create()
    rig.publish(verdict(route), controller=THEIRS)
    assert len(cluster.status(route, "parents")) == 1
    cluster.create("Gateway", "edge")
    assert f"belongs to {OURS}" in rig.resync()["web"].message
    assert cluster.status(route, "parents") == []
    assert rig.runtime.findings.keys(RECONCILE.name)
