"""Computed statuses, the audit, and the live check, against the real API server."""

import json

import pytest

from tasks.gateway.compute import triggers
from tasks.gateway.kinds import KINDS
from tasks.gateway.tasks import AUDIT, COMPUTE, RECONCILE
from tasks.runtime.errors import Denied
from tasks.runtime.system import Change
from tasks.runtime.values.objects import SECRETS, SERVICES
from tests.support.certificates import pair, secret_body
from tests.support.data import recorded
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


def test_after_a_restart_only_the_computed_half_is_written_again(make_rig, cluster, monkeypatch):
    rig, gateway = make_rig(COMPUTING), cluster.create("Gateway", "edge")
    route = cluster.create(**BACKENDS)
    rig.resync()
    rig.publish(verdict(gateway, conditions=[condition("Programmed")]))
    monkeypatch.setattr(rig.runtime.store, "run_id", lambda: "another")
    cluster.overwrite(gateway, conditions=[{**stored("Programmed"), "reason": "Newer"}])
    rig.see(cluster.overwrite(route, parents=[]))
    assert cluster.status(route, "parents") == []
    rig.resync()
    assert reasons(cluster.status(route, "parents")[0])["Accepted"] == "Accepted"
    assert reasons(cluster.status(gateway)).items() > {("Programmed", "Newer"), ("Accepted",) * 2}
    assert rig.runtime.findings.keys(RECONCILE.name) == [f"Gateway/{cluster.namespace}/edge@{OURS}"]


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
    [(False, "no-parent", "Pending"), (True, "certificate-expiry", "ResolvedRefs")],
)
def test_secrets_are_a_choice_and_never_reach_redis(
    make_rig, cluster, own_redis, reads, code, reason
):
    rig = make_rig({**COMPUTING, "read_secrets": reads}, redis_url=own_redis.url)
    secret = add(cluster, SECRETS, "tls", **secret_body(*pair("shop.example", days=2)))
    gateway = cluster.create("Gateway", "edge", listeners=HTTPS)
    cluster.create(parentRefs=[{"name": "edgy"}])
    rig.resync()
    assert reasons(cluster.status(gateway, "listeners")[0])["ResolvedRefs"] == reason
    audited = rig.fleet.run(AUDIT, "*")
    assert {f.code for f in audited.findings} >= {code, "no-parent"}
    assert [gap.what for gap in audited.not_checked] == [f"Secret {cluster.namespace}/tls"][reads:]
    redis = own_redis.client
    kept = str([redis.hgetall(key) for key in redis.scan_iter(_type="hash")])
    assert secret["data"]["tls.key"][40:80] not in kept
    prefix = rig.runtime.settings.redis_prefix
    off = make_rig({"audit": False}, redis_url=own_redis.url, redis_prefix=prefix)
    off.fleet.run(AUDIT, "*")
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


def test_what_may_not_be_read_is_unknown_and_not_taken_to_exist(make_rig, cluster, monkeypatch):
    rig, custom = make_rig(COMPUTING), {"group": "apps", "kind": "Deployment", "name": "unseen"}
    gateway = cluster.create("Gateway", "edge", infrastructure={"parametersRef": custom})
    route = cluster.create(rules=[{"backendRefs": [custom]}])
    find = rig.runtime.kube.find

    def find_unless_custom(resource, *name):
        if resource.group == "apps":
            raise Denied("no")
        return find(resource, *name)

    monkeypatch.setattr(rig.runtime.kube, "find", find_unless_custom)
    rig.resync()
    assert reasons(cluster.status(gateway))["Accepted"] == "Pending"
    assert reasons(cluster.status(route, "parents")[0])["ResolvedRefs"] == "Pending"


def test_the_default_fleet_finds_what_check_finds(make_fleet, cluster):
    fleet = make_fleet(systems=["gateway"])
    cluster.create(parentRefs=[{"name": "gone"}])
    result = fleet.invoke("check", "gateway", "-n", cluster.namespace, "-o", "json")
    found = {(f["code"], f["subject"]) for f in json.loads(result.stdout)["findings"]}
    assert ("no-parent", f"httproute/{cluster.namespace}/web") in found
    assert {(f.code, f.subject) for f in fleet.run(AUDIT, "*").findings} >= found
    assert result.exit_code == 1
    assert fleet.invoke("gateway", "check", "-n", "no-such-namespace").exit_code == 1


def test_what_the_controller_has_rejected_is_an_error(rig, cluster):
    gateway, route = cluster.create("Gateway", "edge"), cluster.create(**BACKENDS)
    add(cluster, SERVICES, "web", spec={"ports": [{"port": 80}]})
    no = stored(status="False", reason="PortUnavailable")

    def verdicts():
        report = json.loads(rig.fleet.invoke("gateway", "check", "-o", "json").stdout)
        traced = rig.fleet.invoke("gateway", "trace", "shop.example")
        errors = [
            f["subject"].split("/")[0] for f in report["findings"] if f["severity"] == "error"
        ]
        return errors, traced.exit_code, "PortUnavailable" in traced.stdout

    cluster.overwrite(route, parents=[entry(no)])
    assert verdicts() == (["httproute"], 1, True)
    cluster.overwrite(gateway, conditions=[no])
    assert verdicts() == (["gateway"], 1, True)
    cluster.overwrite(gateway, conditions=[stored()])
    cluster.overwrite(route, parents=[entry()])
    assert verdicts() == ([], 0, False)


@pytest.mark.parametrize("_crds", recorded("crds/gateway-api", lambda path: {"upstream": path}))
def test_live_asks_the_server_and_stores_nothing(_crds, rig, cluster):
    cluster.create("Gateway", "edge")
    standing = cluster.create(**BACKENDS)

    def refusals(name, header):
        rules = [{"matches": [{"headers": [{"name": header, "value": "a"}]}]}]
        route = standing | {"metadata": {"name": name}, "spec": BACKENDS | {"rules": rules}}
        flags = ["-f", "-", "--live", "-n", cluster.namespace, "-o", "json"]
        result = rig.fleet.invoke("gateway", "check", *flags, stdin=json.dumps(route))
        return [
            f["message"] for f in json.loads(result.stdout)["findings"] if f["code"] == "invalid"
        ]

    assert refusals("web", "X-Env") == refusals("new", "X-Env") == []
    assert "headers[0].name" in refusals("web", "X Env")[0]
    assert list(cluster.kube.list(KINDS["HTTPRoute"].resource, cluster.namespace)) == [standing]
